//! Modes and features, `requires`, and values keyed by mode.

use super::values::{find, width};
use crate::diagnostics::{Mistakes, Span, quoted};
use crate::limits;
use crate::model::{Feature, Label, PerMode, Requires, positions};
use crate::names::Module;
use crate::schema::{self, ByMode, Declared, Field, Keyed, Names, TableOr, Text};

/// The modes, of which there is at least one, and the features.
pub struct Modes<'m> {
    modes: Vec<Label>,
    features: Vec<Feature>,
    mistakes: &'m Mistakes,
}

/// A mode or a feature, as written.
struct Declaration<'a> {
    name: Text<'a>,
    doc: String,
    implies: &'a [Field<String>],
}

impl<'m> Modes<'m> {
    pub fn resolve(
        modes: &Field<Declared<schema::Mode>>,
        features: &Field<Declared<schema::Feature>>,
        mistakes: &'m Mistakes,
    ) -> Option<Self> {
        let mut modes = declarations(modes, |mode| (mode.doc.prose(), &[]))?;
        let mut features =
            declarations(features, |each| (each.doc.prose(), each.implies.value.as_deref().unwrap_or(&[])))?;
        if modes.is_empty() {
            let name = Text { text: "default", span: Span::default() };
            modes.push(Declaration { name, doc: String::new(), implies: &[] });
        }
        // They share a namespace, since `requires` lists both.
        let mut seen = Vec::new();
        let modes = labels(&mut modes, limits::MODES, "modes", &mut seen, mistakes)?;
        let labels = labels(&mut features, limits::FEATURES, "features", &mut seen, mistakes)?;
        let direct = features.iter().enumerate().map(|(at, feature)| {
            let named = |name: &Field<String>| find(name.text()?, "feature", labels.iter(), mistakes);
            feature.implies.iter().filter_map(named).fold(1 << at, |mask, other| mask | 1 << other)
        });
        let implied = transitive_closure(direct.collect());
        let features = labels.into_iter().zip(implied).map(|(label, implies)| Feature { label, implies });
        Some(Self { modes, features: features.collect(), mistakes })
    }

    pub fn finish(self) -> (Vec<Label>, Vec<Feature>) {
        (self.modes, self.features)
    }

    pub fn count(&self) -> usize {
        self.modes.len()
    }

    /// A bit for each mode.
    pub fn all(&self) -> u16 {
        u16::MAX >> (16 - self.modes.len())
    }

    pub fn feature_named(&self, name: Text<'_>) -> Option<usize> {
        find(name, "feature", self.features.iter().map(|feature| &feature.label), self.mistakes)
    }

    /// A mistake gives no modes, so that nothing more is asked of the owner.
    pub fn requires(&self, list: &Field<Names>) -> Requires {
        let Self { modes, features, mistakes } = self;
        let known = modes.iter().chain(features.iter().map(|feature| &feature.label));
        let mut requires = Requires::default();
        let mut sound = list.given == list.value.is_some();
        for name in list.value.iter().flatten() {
            match name.text().and_then(|name| find(name, "mode or feature", known.clone(), mistakes)) {
                Some(mode) if mode < modes.len() => requires.modes |= 1 << mode,
                Some(feature) => requires.features |= features[feature - modes.len()].implies,
                None => sound = false,
            }
        }
        if requires.modes == 0 {
            requires.modes = self.all();
        }
        if sound { requires } else { Requires::default() }
    }

    /// Reads a value that may be a table keyed by mode, which must then list each mode in `needed`.
    pub fn in_each<'f, T, U: Clone>(
        &self,
        field: &'f Keyed<T>,
        needed: u16,
        read: impl Fn(&'f Field<T>) -> Option<U>,
    ) -> PerMode<Option<U>> {
        let Self { modes, mistakes, .. } = self;
        let mut values = vec![None; modes.len()];
        let mut missing = needed;
        let table = match &field.value {
            Some(ByMode::Table(table)) => table,
            Some(ByMode::Other(one)) => return vec![read(one); modes.len()],
            None => return values,
        };
        for (key, value) in table {
            let value = read(value);
            match key.text().and_then(|key| find(key, "mode", modes.iter(), mistakes)) {
                Some(mode) => (values[mode], missing) = (value, missing & !(1 << mode)),
                None => missing = 0,
            }
        }
        if missing != 0 {
            let names = quoted(positions(missing).map(|mode| &*modes[mode].name));
            let help = "list every mode in which this exists, or give one value for all";
            mistakes.add(field.span, format!("`{}` has no value for mode {names}", field.key), help);
        }
        values
    }

    /// Reads a key of the whole machine, which may be left out.
    pub fn in_each_or_default<T, U: Clone + Default>(
        &self,
        field: &Keyed<T>,
        read: impl Fn(&Field<T>) -> Option<U>,
    ) -> PerMode<U> {
        self.in_each(field, self.all(), read).into_iter().map(Option::unwrap_or_default).collect()
    }

    /// The `bits` of a register or view. A mode in which it does not exist gets its greatest width.
    pub fn widths(&self, field: &Keyed<i64>, needed: u16) -> Option<PerMode<u16>> {
        let widths = self.in_each(field, needed, |bits| width(bits, self.mistakes));
        let greatest = widths.iter().flatten().max()?;
        let or_greatest =
            |(mode, width): (usize, &Option<u16>)| width.or((needed >> mode & 1 == 0).then_some(*greatest));
        widths.iter().enumerate().map(or_greatest).collect()
    }

    /// Words that place a message in one mode, if there is a choice.
    pub fn in_mode(&self, mode: usize) -> String {
        match &self.modes[..] {
            [_] => String::new(),
            modes => format!(" in mode `{}`", modes[mode].name),
        }
    }

    /// Words that confine a message to a set of features, if it has any.
    pub fn with_just(&self, features: u64) -> String {
        let names = quoted(positions(features).map(|at| &*self.features[at].label.name));
        if names.is_empty() { names } else { format!(" with just {names}") }
    }
}

/// `details` gives the prose and the implied names of one that is written as a table.
fn declarations<T>(
    field: &Field<Declared<T>>,
    details: fn(&T) -> (String, &[Field<String>]),
) -> Option<Vec<Declaration<'_>>> {
    let declare = |name, (doc, implies)| Some(Declaration { name: Field::text(name)?, doc, implies });
    match &field.value {
        None => Some(Vec::new()),
        Some(TableOr::Other(names)) => {
            names.value.as_ref()?.iter().map(|name| declare(name, Default::default())).collect()
        }
        Some(TableOr::Table(table)) => table
            .iter()
            .map(|(name, value)| match value.value.as_ref()? {
                TableOr::Table(table) => declare(name, details(table)),
                TableOr::Other(doc) => declare(name, (doc.prose(), &[])),
            })
            .collect(),
    }
}

/// Drops from `list` each whose name has been `seen`.
fn labels<'a>(
    list: &mut Vec<Declaration<'a>>,
    limit: usize,
    what: &str,
    seen: &mut Vec<Text<'a>>,
    mistakes: &Mistakes,
) -> Option<Vec<Label>> {
    if let Some(extra) = list.get(limit) {
        mistakes.within_limit(list.len(), limit, what, extra.name.span)?;
    }
    list.retain(|&Declaration { name, .. }| {
        let first = seen.iter().find(|first| first.text == name.text).copied();
        seen.push(name);
        first.inspect(|first| mistakes.declared_twice(name.text, name.span, first.span)).is_none()
    });
    let mut idents = Module::of_constants();
    let label =
        |each: &Declaration<'_>| idents.label(each.name.text, each.name.span, each.doc.clone(), mistakes);
    Some(list.iter().map(label).collect())
}

/// Warshall's algorithm, on a mask for each feature of those that it implies.
fn transitive_closure(mut implied: Vec<u64>) -> Vec<u64> {
    for through in 0..implied.len() {
        let further = implied[through];
        implied.iter_mut().filter(|mask| **mask >> through & 1 != 0).for_each(|mask| *mask |= further);
    }
    implied
}

#[cfg(test)]
mod tests {
    use super::transitive_closure;

    #[test]
    fn implications_are_followed_in_either_direction_and_round_a_cycle() {
        assert_eq!(transitive_closure(vec![0b011, 0b110, 0b100]), [0b111, 0b110, 0b100]);
        assert_eq!(transitive_closure(vec![0b001, 0b011, 0b110]), [0b001, 0b011, 0b111]);
        assert_eq!(transitive_closure(vec![0b011, 0b110, 0b101]), [0b111; 3]);
    }
}

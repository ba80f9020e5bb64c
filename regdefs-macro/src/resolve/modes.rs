//! Modes and features, `requires`, and values keyed by mode.

use super::resolver::Resolver;
use crate::diagnostics::{Span, quoted};
use crate::limits;
use crate::model::{Feature, Label, PerMode, Requires, positions};
use crate::names::Module;
use crate::schema::{ByMode, Declared, Description, Field, Keyed, Names, TableOr, Text};

/// A mode or a feature, as written.
struct Declaration<'a> {
    name: Text<'a>,
    doc: String,
    implies: &'a [Field<String>],
}

impl Resolver<'_> {
    pub(super) fn modes_and_features(&mut self, root: &Description) -> Option<()> {
        let mut modes = declarations(&root.modes, |mode| (mode.doc.prose(), &[]))?;
        let mut features = declarations(&root.features, |each| {
            (each.doc.prose(), each.implies.value.as_deref().unwrap_or(&[]))
        })?;
        if modes.is_empty() {
            let name = Text { text: "default", span: Span::default() };
            modes.push(Declaration { name, doc: String::new(), implies: &[] });
        }
        // They share a namespace, since `requires` lists both.
        let mut seen = Vec::new();
        self.model.modes = self.labels(&mut modes, limits::MODES, "modes", &mut seen)?;
        let labels = self.labels(&mut features, limits::FEATURES, "features", &mut seen)?;
        for (at, (label, feature)) in labels.iter().zip(features).enumerate() {
            let implied =
                feature.implies.iter().filter_map(|name| self.find(name.text()?, "feature", labels.iter()));
            let implies = implied.fold(1 << at, |mask, other| mask | 1 << other);
            self.model.features.push(Feature { label: label.clone(), implies });
        }
        self.close_implications();
        Some(())
    }

    /// Drops from `list` each whose name has been `seen`.
    fn labels<'a>(
        &self,
        list: &mut Vec<Declaration<'a>>,
        limit: usize,
        what: &str,
        seen: &mut Vec<Text<'a>>,
    ) -> Option<Vec<Label>> {
        if let Some(extra) = list.get(limit) {
            self.within_limit(list.len(), limit, what, extra.name.span)?;
        }
        list.retain(|&Declaration { name, .. }| {
            let first = seen.iter().find(|first| first.text == name.text).copied();
            seen.push(name);
            first.inspect(|first| self.declared_twice(name.text, name.span, first.span)).is_none()
        });
        let mut idents = Module::of_constants();
        Some(
            list.iter()
                .map(|each| idents.label(each.name.text, each.name.span, each.doc.clone(), self.mistakes))
                .collect(),
        )
    }

    fn close_implications(&mut self) {
        for through in 0..self.model.features.len() {
            let further = self.model.features[through].implies;
            let impliers =
                self.model.features.iter_mut().filter(|feature| feature.implies >> through & 1 != 0);
            impliers.for_each(|feature| feature.implies |= further);
        }
    }

    /// The position of `name` among `known`.
    pub(super) fn find<'l>(
        &self,
        name: Text<'_>,
        what: &str,
        known: impl Iterator<Item = &'l Label> + Clone,
    ) -> Option<usize> {
        let found = known.clone().position(|label| label.name == name.text);
        if found.is_none() {
            self.mistakes.unknown(name.span, what, name.text, known.map(|label| &*label.name));
        }
        found
    }

    pub(super) fn all_modes(&self) -> u16 {
        u16::MAX >> (16 - self.model.modes.len())
    }

    /// A mistake gives no modes, so that nothing more is asked of the owner.
    pub(super) fn requires(&self, list: &Field<Names>) -> Requires {
        let (modes, features) = (&self.model.modes, &self.model.features);
        let known = modes.iter().chain(features.iter().map(|feature| &feature.label));
        let (mut requires, mut sound) = (Requires::default(), list.given == list.value.is_some());
        for name in list.value.iter().flatten() {
            match name.text().and_then(|name| self.find(name, "mode or feature", known.clone())) {
                Some(mode) if mode < modes.len() => requires.modes |= 1 << mode,
                Some(feature) => requires.features |= features[feature - modes.len()].implies,
                None => sound = false,
            }
        }
        if requires.modes == 0 {
            requires.modes = self.all_modes();
        }
        if sound { requires } else { Requires::default() }
    }

    /// Reads a value that may be a table keyed by mode, which must then list each mode in `needed`.
    pub(super) fn per_mode<'f, T, U: Clone>(
        &self,
        field: &'f Keyed<T>,
        needed: u16,
        read: impl Fn(&'f Field<T>) -> Option<U>,
    ) -> PerMode<Option<U>> {
        let modes = &self.model.modes;
        let (mut values, mut missing) = (vec![None; modes.len()], needed);
        let table = match &field.value {
            Some(ByMode::Table(table)) => table,
            Some(ByMode::Other(one)) => return vec![read(one); modes.len()],
            None => return values,
        };
        for (key, value) in table {
            let value = read(value);
            match key.text().and_then(|key| self.find(key, "mode", modes.iter())) {
                Some(mode) => (values[mode], missing) = (value, missing & !(1 << mode)),
                None => missing = 0,
            }
        }
        if missing != 0 {
            let names = quoted(positions(missing).map(|mode| &*modes[mode].name));
            let help = "list every mode in which this exists, or give one value for all";
            self.mistakes.add(field.span, format!("`{}` has no value for mode {names}", field.key), help);
        }
        values
    }

    /// Words that place a message in one mode, if there is a choice.
    pub(super) fn in_mode(&self, mode: usize) -> String {
        match &self.model.modes[..] {
            [_] => String::new(),
            modes => format!(" in mode `{}`", modes[mode].name),
        }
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

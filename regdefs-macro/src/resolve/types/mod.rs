//! `[types]`: gives each type its places, its default class and its slot, in each mode.

mod placements;
mod table;

use self::placements::MAX_BITS;
pub use self::table::Types;
use super::modes::Modes;
use super::scope::{Scope, Symbol};
use super::values::{alignment, number};
use crate::diagnostics::Mistakes;
use crate::limits;
use crate::model::{Layout, Placement, Requires, Type, positions};
use crate::names::Module;
use crate::schema::{Field, OneOrMore, Table, Text, TypeEntry};

pub fn resolve<'m>(
    table: &Field<Table<OneOrMore<TypeEntry>>>,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    mistakes: &'m Mistakes,
) -> Option<Types<'m>> {
    let mut types = Vec::new();
    let mut idents = Module::of_constants();
    for (name, entries) in table.entries() {
        mistakes.within_limit(types.len() + 1, limits::TYPES, "types", name.span)?;
        let written = WrittenType { name, entries: entries.values().collect(), modes, scope, mistakes };
        types.push(written.resolve(&mut idents));
    }
    if types.is_empty() {
        let banks = 0..scope.banks().members.len();
        types.extend(banks.map(|bank| bank_type(bank, modes, scope, &mut idents, mistakes)));
    }
    Some(Types::new(types, mistakes))
}

/// The entries of one type, and what their names are looked up in.
struct WrittenType<'a> {
    name: Text<'a>,
    entries: Vec<&'a TypeEntry>,
    modes: &'a Modes<'a>,
    scope: &'a Scope<'a>,
    mistakes: &'a Mistakes,
}

impl WrittenType<'_> {
    fn resolve(&self, idents: &mut Module) -> Type {
        let &Self { name, ref entries, modes, scope, mistakes } = self;
        let doc = once(entries, |entry| &entry.doc, mistakes).map(Field::prose).unwrap_or_default();
        let scalable = once(entries, |entry| &entry.scalable, mistakes).is_some_and(Field::is_true);

        let mut layouts = Vec::from_iter((0..modes.count()).map(|_| Layout::default()));
        let mut exists_in = 0;
        let mut sound = true;
        for entry in entries {
            match placements::add(entry, scalable, &mut layouts, modes, scope, mistakes) {
                Some(modes) => exists_in |= modes,
                None => sound = false,
            }
        }
        if sound && layouts.iter().all(|layout| layout.placements.is_empty()) {
            let help = "`in` needs a start that meets `align`, with enough adjacent registers of its bank to hold `bits`";
            let help = if scalable { format!("{help}, all of them scalable") } else { help.into() };
            mistakes.add(name.span, format!("type `{}` fits nowhere", name.text), help);
        }
        self.add_default_classes(exists_in, &mut layouts);
        self.add_slots(exists_in, &mut layouts);
        Type { label: idents.label(name.text, name.span, doc, mistakes), scalable, layouts }
    }

    /// The last entry that gives a class speaks for the whole type. An earlier one holds while its features are on.
    fn add_default_classes(&self, exists_in: u16, layouts: &mut [Layout]) {
        let givers = Vec::from_iter(self.entries.iter().filter(|entry| entry.class.given));
        for (at, entry) in givers.iter().enumerate() {
            let mut requires = Requires { modes: exists_in, features: 0 };
            if let Some(next) = givers.get(at + 1) {
                requires = self.modes.requires(&entry.requires);
                if requires.features == 0 && requires.modes != 0 {
                    once(&[entry, next], |entry| &entry.class, self.mistakes);
                }
            }
            let classes = self
                .modes
                .in_each(&entry.class, requires.modes, |class| self.default_class(class.text()?, layouts));
            for mode in positions(requires.modes) {
                layouts[mode].classes.extend(classes[mode].map(|class| (requires.features, class)));
            }
        }
    }

    fn default_class(&self, name: Text<'_>, layouts: &[Layout]) -> Option<usize> {
        let Symbol::Class(class) = self.scope.symbol(name)? else {
            let help = "name one from `[classes]`";
            return self.mistakes.report(name.span, format!("`{}` is not a class", name.text), help);
        };
        let members = self.scope.classes()[class].members?;
        let mut placements = layouts.iter().flat_map(|layout| &layout.placements).peekable();
        if placements.peek().is_some() && placements.all(|placement| (placement.starts & members).is_empty())
        {
            let message = format!("the type has no start in its default class `{}`", name.text);
            return self.mistakes.report(name.span, message, "name a class that overlaps `in`");
        }
        Some(class)
    }

    /// A mode in which the type does not exist gets its greatest size.
    fn add_slots(&self, exists_in: u16, layouts: &mut [Layout]) {
        let &Self { ref entries, modes, mistakes, .. } = self;
        let no_number = Field::default();
        let bytes = once(entries, |entry| &entry.slot_bytes, mistakes).unwrap_or(&no_number);
        let align = once(entries, |entry| &entry.slot_align, mistakes).unwrap_or(&no_number);
        let member_align = once(entries, |entry| &entry.member_align, mistakes).unwrap_or(&no_number);
        let member_aligns = modes.in_each(member_align, exists_in, |align| alignment(align, mistakes));
        let bytes = modes.in_each(bytes, exists_in, |n| Some((number(n, 1..=MAX_BITS, mistakes)?, n.span)));
        let aligns = modes.in_each(align, exists_in, |align| alignment(align, mistakes));
        let greatest = layouts.iter().map(|layout| layout.bits).max().unwrap_or(0);
        for (mode, layout) in layouts.iter_mut().enumerate() {
            if let Some((bytes, at)) = bytes[mode].filter(|&(bytes, _)| bytes < layout.bits.div_ceil(8)) {
                let message = format!("a slot of {bytes} bytes cannot hold {} bits", layout.bits);
                mistakes.add(at, message, format!("write at least {}", layout.bits.div_ceil(8)));
            }
            layout.bits = if layout.bits == 0 { greatest } else { layout.bits };
            set_slot(layout, bytes[mode].map(|(bytes, _)| bytes), aligns[mode]);
            layout.member_align = member_aligns[mode];
        }
    }
}

/// A key of the whole type, from the one entry that gives it.
fn once<'e, T>(
    entries: &[&'e TypeEntry],
    key: fn(&TypeEntry) -> &Field<T>,
    mistakes: &Mistakes,
) -> Option<&'e Field<T>> {
    let mut given = entries.iter().map(|entry| key(entry)).filter(|field| field.given);
    let first = given.next()?;
    for again in given {
        let message = format!("`{}` is given twice", first.key);
        let help = "it is for the whole type: keep one";
        mistakes.conflict(again.span, message, first.span, "it is first given here", help);
    }
    Some(first)
}

/// With no `[types]`, each bank has a type of its own name, which fills one of its widest registers.
fn bank_type(
    bank: usize,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    idents: &mut Module,
    mistakes: &Mistakes,
) -> Type {
    let items = scope.items();
    let regs = scope.banks().members[bank].unwrap_or_default();
    let scalable = regs.iter().any(|reg| items[reg].scalable);
    let layout = |mode| {
        let usable =
            || regs.iter().filter(|&reg| items.exists_in(reg, mode) && items[reg].scalable == scalable);
        let width = |reg: usize| u32::from(items[reg].bits[mode]);
        let bits = usable().map(width).max().or(regs.iter().map(width).max()).unwrap_or(0);
        let starts = usable().filter(|&reg| width(reg) == bits).collect();
        let placement =
            Placement { features: 0, starts, span: 1, part_bits: 0, last_bits: bits, named_only: false };
        let mut layout = Layout { bits, placements: vec![placement], ..Layout::default() };
        set_slot(&mut layout, None, None);
        layout
    };
    let name = &items.kinds()[bank].name;
    let span = scope.symbols().declared_at(name).unwrap_or_default();
    let label = idents.label(name, span, "A value that fills one register of its bank.".into(), mistakes);
    Type { label, scalable, layouts: (0..modes.count()).map(layout).collect() }
}

/// By default a slot is just large enough, and aligned to the largest power of two that divides its size.
fn set_slot(layout: &mut Layout, bytes: Option<u32>, align: Option<u32>) {
    layout.slot_bytes = bytes.unwrap_or(layout.bits.div_ceil(8)).max(1);
    layout.slot_align = align.unwrap_or(1 << layout.slot_bytes.trailing_zeros());
}

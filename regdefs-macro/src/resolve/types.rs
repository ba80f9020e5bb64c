//! `[types]`: turns each entry into sets of starts, one set for each span.

use super::lists::Views;
use super::resolver::Resolver;
use super::scope::Symbol;
use crate::diagnostics::Span;
use crate::limits;
use crate::model::{Label, Layout, Placement, Requires, Type, positions};
use crate::names::Module;
use crate::schema::{Field, Keyed, OneOrMore, Table, Text, TypeEntry};
use crate::set::Set;

const MAX_BITS: i64 = limits::NUMBER * limits::RUN as i64;

/// What one entry asks for in one mode.
struct Demand {
    mode: usize,
    bits: u32,
    span: Option<usize>,
    features: u64,
    scalable: bool,
    named_only: bool,
}

impl Resolver<'_> {
    pub(super) fn types(&mut self, types: &Field<Table<OneOrMore<TypeEntry>>>) -> Option<()> {
        let mut idents = Module::of_constants();
        for (name, entries) in types.entries() {
            self.within_limit(self.model.types.len() + 1, limits::TYPES, "types", name.span)?;
            let ty = self.value_type(name, &Vec::from_iter(entries.values()), &mut idents);
            self.model.types.push(ty);
        }
        if self.model.types.is_empty() {
            self.model.types =
                (0..self.scope.banks.len()).map(|bank| self.bank_type(bank, &mut idents)).collect();
        }
        Some(())
    }

    pub(super) fn byte_order(&mut self, big_endian: &Keyed<bool>) {
        let flags = self.per_mode(big_endian, self.all_modes(), |flag| flag.value);
        self.model.big_endian = flags.into_iter().map(Option::unwrap_or_default).collect();
    }

    fn value_type(&self, name: Text<'_>, entries: &[&TypeEntry], idents: &mut Module) -> Type {
        let doc = self.once(entries, |entry| &entry.doc).map(Field::prose).unwrap_or_default();
        let scalable = self.once(entries, |entry| &entry.scalable).is_some_and(Field::is_true);

        let mut layouts: Vec<_> = self.model.modes.iter().map(|_| Layout::default()).collect();
        let (mut modes, mut sound) = (0, true);
        for entry in entries {
            let placed = self.place(entry, scalable, &mut layouts);
            (modes, sound) = (modes | placed.unwrap_or(0), sound && placed.is_some());
        }
        if sound && layouts.iter().all(|layout| layout.placements.is_empty()) {
            let help = "`in` needs a start that meets `align`, with enough adjacent registers of its bank to hold `bits`";
            let help = if scalable { format!("{help}, all of them scalable") } else { help.into() };
            self.mistakes.add(name.span, format!("type `{}` fits nowhere", name.text), help);
        }

        self.default_classes(entries, modes, &mut layouts);
        let no_number = Field::default();
        let bytes = self.once(entries, |entry| &entry.slot_bytes).unwrap_or(&no_number);
        let align = self.once(entries, |entry| &entry.slot_align).unwrap_or(&no_number);
        let bytes = self.per_mode(bytes, modes, |n| Some((self.number(n, 1..=MAX_BITS)?, n.span)));
        let aligns = self.per_mode(align, modes, |align| self.alignment(align));
        let greatest = layouts.iter().map(|layout| layout.bits).max().unwrap_or(0);
        for (mode, layout) in layouts.iter_mut().enumerate() {
            if let Some((bytes, at)) = bytes[mode].filter(|&(bytes, _)| bytes < layout.bits.div_ceil(8)) {
                let message = format!("a slot of {bytes} bytes cannot hold {} bits", layout.bits);
                self.mistakes.add(at, message, format!("write at least {}", layout.bits.div_ceil(8)));
            }
            layout.bits = if layout.bits == 0 { greatest } else { layout.bits };
            set_slot(layout, bytes[mode].map(|(bytes, _)| bytes), aligns[mode]);
        }
        Type { label: idents.label(name.text, name.span, doc, self.mistakes), scalable, layouts }
    }

    /// A key of the whole type, from the one entry that gives it.
    fn once<'e, T>(
        &self,
        entries: &[&'e TypeEntry],
        key: fn(&TypeEntry) -> &Field<T>,
    ) -> Option<&'e Field<T>> {
        let mut given = entries.iter().map(|entry| key(entry)).filter(|field| field.given);
        let first = given.next()?;
        for again in given {
            let (message, help) =
                (format!("`{}` is given twice", first.key), "it is for the whole type: keep one");
            self.mistakes.conflict(again.span, message, first.span, "it is first given here", help);
        }
        Some(first)
    }

    /// Adds one entry's placements, and returns the modes in which the entry exists.
    fn place(&self, entry: &TypeEntry, scalable: bool, layouts: &mut [Layout]) -> Option<u16> {
        let requires = self.requires(&entry.requires);
        let number =
            |field, most| self.per_mode(field, requires.modes, |n| self.number::<i64, usize>(n, 1..=most));
        let (bits, spans) = (number(&entry.bits, MAX_BITS), number(&entry.span, limits::RUN as i64));
        let aligns = number(&entry.align, limits::REGISTERS as i64);
        let starts = self.per_mode(&entry.starts, requires.modes, |list| self.set(list, Views::First));

        for (mode, layout) in layouts.iter_mut().enumerate().filter(|&(mode, _)| requires.has_mode(mode)) {
            let span = if entry.span.given { Some(spans[mode]?) } else { None };
            let (features, named_only) = (requires.features, entry.named_only.is_true());
            let demand = Demand { mode, bits: bits[mode]? as u32, span, scalable, features, named_only };
            let (first, at) = (layout.placements.len(), entry.starts.span);
            let aligned =
                |&start: &usize| self.scope.position_in_bank[start].is_multiple_of(aligns[mode].unwrap_or(1));
            for start in starts[mode]?.iter().filter(aligned) {
                self.spend(1 + layout.placements.len() - first, at)?;
                let Some(new) = self.placement_at(start, &demand, at) else { continue };
                let shape =
                    |placement: &Placement| (placement.span, placement.part_bits, placement.last_bits);
                match layout.placements[first..].iter_mut().find(|old| shape(old) == shape(&new)) {
                    Some(old) => old.starts.put(start, true),
                    None => layout.placements.push(new),
                }
            }
            layout.bits = layout.bits.max(demand.bits);
        }
        (requires.modes != 0).then_some(requires.modes)
    }

    /// A given span shares the bits equally. Otherwise each register is filled in turn.
    fn placement_at(&self, start: usize, demand: &Demand, at: Span) -> Option<Placement> {
        let Demand { mode, bits, span, scalable, features, named_only } = *demand;
        let regs = &self.model.registers()[start..];
        let (mut left, mut part_bits) = (bits, 0);
        for (taken, reg) in (1..=span.unwrap_or(limits::RUN)).zip(regs) {
            self.spend(1, at)?;
            if reg.kind != regs[0].kind || !reg.requires.has_mode(mode) || (scalable && !reg.scalable) {
                return None;
            }
            let width = u32::from(*reg.bits.get(mode)?);
            let held = left.min(width).min(span.map_or(width, |span| bits.div_ceil(span as u32)));
            left -= held;
            if left == 0 && span.is_none_or(|span| span == taken) {
                let starts = Set::from_iter([start]);
                return Some(Placement {
                    features,
                    starts,
                    span: taken,
                    part_bits,
                    last_bits: held,
                    named_only,
                });
            }
            part_bits = part_bits.max(held);
        }
        None
    }

    /// The last entry that gives a class speaks for the whole type. An earlier one holds while its features are on.
    fn default_classes(&self, entries: &[&TypeEntry], modes: u16, layouts: &mut [Layout]) {
        let givers = Vec::from_iter(entries.iter().filter(|entry| entry.class.given));
        for (at, entry) in givers.iter().enumerate() {
            let mut requires = Requires { modes, features: 0 };
            if let Some(next) = givers.get(at + 1) {
                requires = self.requires(&entry.requires);
                if requires.features == 0 && requires.modes != 0 {
                    self.once(&[entry, next], |entry| &entry.class);
                }
            }
            let classes = self
                .per_mode(&entry.class, requires.modes, |class| self.default_class(class.text()?, layouts));
            for mode in positions(requires.modes) {
                layouts[mode].classes.extend(classes[mode].map(|class| (requires.features, class)));
            }
        }
    }

    fn default_class(&self, name: Text<'_>, layouts: &[Layout]) -> Option<usize> {
        let Symbol::Class(class) = self.symbol(name)? else {
            let help = "name one from `[classes]`";
            return self.mistakes.report(name.span, format!("`{}` is not a class", name.text), help);
        };
        let members = self.scope.classes[class]?;
        let mut placements = layouts.iter().flat_map(|layout| &layout.placements).peekable();
        if placements.peek().is_some() && placements.all(|placement| (placement.starts & members).is_empty())
        {
            let message = format!("the type has no start in its default class `{}`", name.text);
            return self.mistakes.report(name.span, message, "name a class that overlaps `in`");
        }
        Some(class)
    }

    pub(super) fn alignment(&self, field: &Field<i64>) -> Option<u32> {
        let bytes: u32 = self.number(field, 1..=1 << 16)?;
        if !bytes.is_power_of_two() {
            let help = format!("write a number of bytes such as {}", bytes.next_power_of_two());
            return self.mistakes.report(field.span, format!("`{}` is not a power of two", field.key), help);
        }
        Some(bytes)
    }

    /// With no `[types]`, each bank has a type of its own name, which fills one of its widest registers.
    fn bank_type(&self, bank: usize, idents: &mut Module) -> Type {
        let regs = self.scope.banks[bank].unwrap_or_default();
        let reg = |index: usize| &self.model.items[index];
        let scalable = regs.iter().any(|index| reg(index).scalable);
        let layout = |mode| {
            let usable =
                || regs.iter().filter(|&at| reg(at).requires.has_mode(mode) && reg(at).scalable == scalable);
            let width = |index| u32::from(reg(index).bits[mode]);
            let bits = usable().map(width).max().or(regs.iter().map(width).max()).unwrap_or(0);
            let starts = usable().filter(|&index| width(index) == bits).collect();
            let placements = vec![Placement {
                features: 0,
                starts,
                span: 1,
                part_bits: 0,
                last_bits: bits,
                named_only: false,
            }];
            let mut layout = Layout { bits, placements, ..Layout::default() };
            set_slot(&mut layout, None, None);
            layout
        };
        let Label { name, .. } = &self.model.kinds[bank];
        let span = self.scope.symbols.get(name).map_or(Span::default(), |&(_, span)| span);
        let label =
            idents.label(name, span, "A value that fills one register of its bank.".into(), self.mistakes);
        Type { label, scalable, layouts: (0..self.model.modes.len()).map(layout).collect() }
    }
}

/// By default a slot is just large enough, and aligned to the largest power of two that divides its size.
fn set_slot(layout: &mut Layout, bytes: Option<u32>, align: Option<u32>) {
    layout.slot_bytes = bytes.unwrap_or(layout.bits.div_ceil(8)).max(1);
    layout.slot_align = align.unwrap_or(1 << layout.slot_bytes.trailing_zeros());
}

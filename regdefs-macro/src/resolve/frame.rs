//! Registers with a special job: `[frame]` and `[constants]`.

use super::lists::Views;
use super::resolver::Resolver;
use super::scope::Symbol;
use crate::diagnostics::Span;
use crate::limits;
use crate::model::{Frame, PerMode, StackRules};
use crate::schema::{self, Field, Keyed, Names, Table};
use crate::set::Set;

/// As a description and as Rust spell them. The first is the default.
const ANCHORS: [(&str, &str); 3] = [("record", "Record"), ("top", "Top"), ("bottom", "Bottom")];

impl Resolver<'_> {
    pub(super) fn frame(&mut self, keys: &schema::Frame) {
        let modes = self.all_modes();
        let (stack, hard) = (self.pointer(&keys.stack_pointer), self.pointer(&keys.frame_pointer));
        let (arg, soft) = (self.pointer(&keys.arg_pointer), self.pointer(&keys.virtual_frame_pointer));
        let link = self.pointer(&keys.return_address);
        let aligns = self.per_mode(&keys.stack_align, modes, |align| self.alignment(align));
        let [biases, pushed] = [&keys.stack_bias, &keys.return_address_bytes]
            .map(|field| self.per_mode(field, modes, |bytes| self.number(bytes, 0..=limits::NUMBER)));
        let anchors = self.per_mode(&keys.anchor, modes, |name| self.anchor(name));
        let eliminations = self.per_mode(&keys.eliminations, modes, |list| {
            Some(list.value.as_ref()?.iter().filter_map(|pair| self.elimination(pair)).collect())
        });
        let reach = self.reach(&keys.reach);
        let pushes = self.per_mode(&keys.pushed, modes, |list| self.set(list, Views::Whole));
        let [spare, together] = [&keys.address_registers, &keys.saved_together]
            .map(|field| self.per_mode(field, modes, |list| self.items(list)));
        if keys.reach.given && !keys.address_registers.given {
            let help = "list the registers that may hold the address of a slot that is out of reach";
            self.mistakes.add(keys.reach.span, "`reach` needs `address_registers`", help);
        }

        for (mode, eliminations) in eliminations.into_iter().enumerate() {
            let (stack_pointer, frame_pointer) = (stack[mode], hard[mode]);
            let (arg_pointer, virtual_frame_pointer) = (arg[mode], soft[mode]);
            self.check_apart(&[
                (stack_pointer, &keys.stack_pointer),
                (frame_pointer, &keys.frame_pointer),
                (link[mode], &keys.return_address),
            ]);
            let real = [stack_pointer, frame_pointer];
            let each_way = || {
                let virtuals =
                    [arg_pointer, virtual_frame_pointer].into_iter().filter(|from| !real.contains(from));
                virtuals.flat_map(|from| real.into_iter().filter_map(move |to| from.zip(to))).collect()
            };
            let pointer_bytes =
                stack_pointer.map_or(1, |item| u32::from(self.model.items[item].bits[mode]).div_ceil(8));
            let [spare, together] = [&spare, &together].map(|lists| {
                let listed = lists[mode].iter().flatten().copied();
                Vec::from_iter(listed.filter(|&(item, _)| self.model.items[item].requires.has_mode(mode)))
            });
            self.check_address_registers(&spare, real, mode);
            self.check_saved_together(&together);
            self.model.frames.push(Frame {
                stack_pointer,
                frame_pointer,
                arg_pointer,
                virtual_frame_pointer,
                return_address: link[mode],
                eliminations: eliminations.unwrap_or_else(each_way),
                stack_align: aligns[mode].unwrap_or(pointer_bytes.next_power_of_two()),
                stack_bias: biases[mode].unwrap_or(0),
                return_address_bytes: pushed[mode].unwrap_or(link[mode].map_or(pointer_bytes, |_| 0)),
                anchor: anchors[mode].unwrap_or(ANCHORS[0].1),
                reach: reach[mode].clone(),
                address_registers: spare.iter().map(|&(item, _)| item).collect(),
                pushed: pushes[mode].unwrap_or_default(),
                saved_together: together.iter().map(|&(item, _)| item).collect(),
            });
        }
    }

    /// The keys of a convention that concern frames, each from the table of its lineage that gives it.
    pub(super) fn stack_rules(
        &self,
        [red_zone_bytes, probe_bytes, frame_pointer_within]: [&Keyed<i64>; 3],
        prologue_first: &Keyed<bool>,
        modes: u16,
    ) -> PerMode<StackRules> {
        let [red_zones, limits] = [red_zone_bytes, frame_pointer_within]
            .map(|field| self.per_mode(field, modes, |bytes| self.number(bytes, 0..=limits::NUMBER)));
        let probes = self.per_mode(probe_bytes, modes, |bytes| self.alignment(bytes));
        let firsts = self.per_mode(prologue_first, modes, |flag| flag.value);
        let rules = |mode: usize| StackRules {
            red_zone_bytes: red_zones[mode].unwrap_or(0),
            probe_bytes: probes[mode],
            frame_pointer_within: limits[mode],
            prologue_first: firsts[mode].unwrap_or(false),
        };
        (0..self.model.modes.len()).map(rules).collect()
    }

    /// The registers and views that a list names, each as itself.
    fn items(&self, list: &Field<Names>) -> Option<Vec<(usize, Span)>> {
        let mut items = Vec::new();
        for name in list.value.as_ref()?.iter().filter_map(Field::text) {
            self.look_up(name, |symbol| match self.scope.meaning(symbol) {
                Some(Symbol::Item(item)) => {
                    items.extend((!self.scope.broken[item]).then_some((item, name.span)))
                }
                Some(_) => {
                    let message = format!("`{}` is a class or bank, not a register", name.text);
                    self.mistakes.add(name.span, message, "name registers or views; a range will do");
                }
                None => {}
            });
            self.within_limit(items.len(), limits::REGISTERS, "registers in the list", name.span)?;
        }
        Some(items)
    }

    fn check_address_registers(&self, listed: &[(usize, Span)], pointers: [Option<usize>; 2], mode: usize) {
        let item = |at: usize| &self.model.items[at];
        let taken: Set = pointers.into_iter().flatten().flat_map(|at| item(at).registers()).collect();
        let address_bits = pointers[0].map_or(0, |stack_pointer| item(stack_pointer).bits[mode]);
        for &(at, span) in listed {
            let name = &item(at).label.name;
            if item(at).registers().any(|reg| taken.contains(reg)) {
                let message = format!("`{name}` is the stack or frame pointer{}", self.in_mode(mode));
                self.mistakes.add(span, message, "remove it from `address_registers`");
            } else if item(at).bits[mode] < address_bits {
                let message = format!("`{name}` is narrower than the stack pointer{}", self.in_mode(mode));
                self.mistakes.add(
                    span,
                    message,
                    "name a register, or a view of a run, that holds an address",
                );
            }
        }
    }

    fn check_saved_together(&self, listed: &[(usize, Span)]) {
        let mut seen = Set::default();
        for &(at, span) in listed {
            let item = &self.model.items[at];
            let (name, regs) = (&item.label.name, Set::from_iter(item.registers()));
            if item.count < 2 {
                let help = "name a view of the run that is saved as one";
                self.mistakes.add(span, format!("`{name}` is not a view of several registers"), help);
            } else if !(seen & regs).is_empty() {
                let help = "a register is saved with one run only";
                self.mistakes.add(
                    span,
                    format!("`{name}` overlaps an earlier view in `saved_together`"),
                    help,
                );
            }
            seen = seen | regs;
        }
    }

    /// The register or view that a key names in each mode, where it must exist.
    fn pointer(&self, field: &Keyed<String>) -> Vec<Option<usize>> {
        let items = self.per_mode(field, self.all_modes(), |name| self.item(name.text()?));
        let present = |(mode, item): (usize, Option<usize>)| {
            let found = &self.model.items[item?];
            if found.requires.has_mode(mode) {
                return item;
            }
            let message = format!("`{}` does not exist{}", found.label.name, self.in_mode(mode));
            self.mistakes.report(field.span, message, format!("key `{}` by mode", field.key))
        };
        items.into_iter().enumerate().map(present).collect()
    }

    /// Each of these jobs needs its register to keep a value of its own.
    fn check_apart(&self, jobs: &[(Option<usize>, &Keyed<String>)]) {
        let mut taken = Vec::<(usize, &Keyed<String>)>::new();
        for &(item, key) in jobs {
            for reg in item.into_iter().flat_map(|item| self.model.items[item].registers()) {
                if let Some((_, other)) = taken.iter().find(|(other, _)| *other == reg) {
                    let name = &self.model.items[reg].label.name;
                    let message =
                        format!("`{name}` cannot be both the `{}` and the `{}`", other.key, key.key);
                    let help =
                        "name another register, or leave the key out if the machine has no such register";
                    self.mistakes.conflict(
                        key.span,
                        message,
                        other.span,
                        "its other job is given here",
                        help,
                    );
                }
                taken.push((reg, key));
            }
        }
    }

    fn anchor(&self, field: &Field<String>) -> Option<&'static str> {
        let name = field.text()?;
        let found = ANCHORS.iter().find(|anchor| anchor.0 == name.text);
        if found.is_none() {
            self.mistakes.unknown(name.span, "anchor", name.text, ANCHORS.map(|anchor| anchor.0));
        }
        Some(found?.1)
    }

    fn elimination(&self, pair: &Field<Names>) -> Option<(usize, usize)> {
        let help = "write the virtual register and its replacement, like `[\"arg\", \"sp\"]`";
        let [from, to] = &pair.value.as_ref()?[..] else {
            return self.mistakes.report(pair.span, "an elimination has two names", help);
        };
        let [from, to] = [from, to].map(|name| self.item(name.text()?));
        if from? == to? {
            return self.mistakes.report(pair.span, "a register cannot replace itself", help);
        }
        from.zip(to)
    }

    pub(super) fn constants(&mut self, constants: &Field<Table<i64>>) {
        let mut named_at = vec![None; self.model.register_count];
        for (name, value) in constants.entries() {
            let mut symbols = Vec::new();
            self.look_up(name, |symbol| symbols.extend(self.scope.meaning(symbol)));
            for symbol in symbols {
                let reg = match symbol {
                    Symbol::Item(reg) if reg < self.model.register_count => reg,
                    _ => {
                        let help = "name each constant register, not a view, bank or class";
                        self.mistakes.add(name.span, format!("`{}` is not a register", name.text), help);
                        continue;
                    }
                };
                if let Some(first) = named_at[reg].replace(name.span) {
                    let message = format!("`{}` is made constant twice", self.model.items[reg].label.name);
                    self.mistakes.conflict(name.span, message, first, "it is first given here", "remove one");
                }
                self.model.constants.extend(value.value.map(|value| (reg, value)));
            }
        }
        self.model.constants.sort_unstable();
    }

    /// The registers whose job keeps them from being allocated.
    pub(super) fn fixed_by_job(&self, mode: usize) -> Set {
        let frame = &self.model.frames[mode];
        let virtuals = [frame.arg_pointer, frame.virtual_frame_pointer].into_iter();
        let pointers =
            virtuals.filter(|&pointer| pointer != frame.frame_pointer).chain([frame.stack_pointer]);
        let pointers = pointers.flatten().flat_map(|item| self.model.items[item].registers());
        pointers.chain(self.model.constants.iter().map(|&(reg, _)| reg)).collect()
    }
}

//! `[allocation]` and `[conventions]`, folded into one set of rules per convention and mode.

use super::lists::Views;
use super::passing::{self, Resolved, Sequence};
use super::resolver::Resolver;
use crate::diagnostics::Span;
use crate::limits;
use crate::model::{Convention, Label, PerMode, Requires, Rules, positions};
use crate::names::Module;
use crate::schema::{self, ByMode, Description, Field, Keyed, Names};
use crate::set::Set;

/// The keys that `[allocation]` and a convention share.
struct Allocation {
    fixed: PerMode<Option<Set>>,
    order: PerMode<Option<Sequence>>,
    strict_order: PerMode<Option<bool>>,
}

/// One table of `keeps`.
#[derive(Clone, Copy)]
struct Keep {
    regs: Set,
    bits: u16,
    span: Span,
}

/// A convention, then each that it extends.
struct Lineage<'a>(Vec<&'a schema::Convention>);

impl Lineage<'_> {
    /// A key, from the first that gives it.
    fn get<T>(&self, key: fn(&schema::Convention) -> &Field<T>) -> &Field<T> {
        self.0.iter().map(|table| key(table)).find(|field| field.given).unwrap_or(key(self.0[0]))
    }
}

impl Resolver<'_> {
    pub(super) fn conventions(&mut self, root: &Description) -> Option<()> {
        let schema::Allocation { fixed, order, strict_order, .. } = &root.allocation;
        let shared = self.allocation(fixed, order, strict_order, self.all_modes());
        let (mut idents, mut labels, mut tables) = (Module::of_constants(), Vec::new(), Vec::new());
        for (name, table) in root.conventions.entries() {
            self.within_limit(labels.len() + 1, limits::CONVENTIONS, "conventions", name.span)?;
            let table = table.value.as_ref()?;
            labels.push(idents.label(name.text, name.span, table.doc.prose(), self.mistakes));
            tables.push(table);
        }
        let default = schema::Convention::default();
        if labels.is_empty() {
            let doc = "Calls destroy every register.".into();
            labels.push(idents.label("default", Span::default(), doc, self.mistakes));
            tables.push(&default);
        }
        for (at, label) in labels.iter().enumerate() {
            let lineage = self.lineage(at, &labels, &tables);
            let requires = self.requires(lineage.get(|c| &c.requires));
            let rules = self.rules(&lineage, requires, &shared);
            self.model.conventions.push(Convention { label: label.clone(), requires, rules });
        }
        Some(())
    }

    fn lineage<'a>(&self, at: usize, labels: &[Label], tables: &[&'a schema::Convention]) -> Lineage<'a> {
        let mut chain = vec![at];
        while let Some(name) = tables[chain[chain.len() - 1]].extends.text()
            && let Some(base) = self.find(name, "convention", labels.iter())
        {
            if chain.contains(&base) {
                // Each convention of a cycle comes here; the first declared speaks for all.
                if chain.iter().all(|&other| base <= other) {
                    let message = format!("convention `{}` extends itself", name.text);
                    self.mistakes.add(name.span, message, "remove one `extends`");
                }
                break;
            }
            chain.push(base);
        }
        Lineage(chain.into_iter().map(|at| tables[at]).collect())
    }

    fn allocation(
        &self,
        fixed: &Keyed<Names>,
        order: &Keyed<Names>,
        strict: &Keyed<bool>,
        modes: u16,
    ) -> Allocation {
        Allocation {
            fixed: self.per_mode(fixed, modes, |list| self.set(list, Views::Whole)),
            order: self.per_mode(order, modes, |list| self.sequence(list, Views::Whole)),
            strict_order: self.per_mode(strict, modes, |flag| flag.value),
        }
    }

    fn rules(&self, keys: &Lineage<'_>, requires: Requires, shared: &Allocation) -> PerMode<Rules> {
        let (modes, everything) = (requires.modes, Set::from_iter(0..self.model.register_count));
        let (fixed, order) = (keys.get(|c| &c.fixed), keys.get(|c| &c.order));
        let own = self.allocation(fixed, order, keys.get(|c| &c.strict_order), modes);
        let call_used = self.per_mode(keys.get(|c| &c.call_used), modes, |list| {
            Some((self.set(list, Views::Whole)?, list.span))
        });
        let keeps = self.per_mode(keys.get(|c| &c.keeps), 0, |list| {
            Some(list.each().iter().filter_map(|table| self.keep(table)).collect::<Vec<_>>())
        });
        let passing_keys = passing::Keys {
            args: keys.get(|c| &c.args),
            returns: keys.get(|c| &c.returns),
            stack_slot: keys.get(|c| &c.stack_slot),
            pointer: keys.get(|c| &c.pointer),
            result_pointer: keys.get(|c| &c.result_pointer),
            callee_pops: keys.get(|c| &c.callee_pops),
        };
        let passing = self.passing(&passing_keys, modes);
        let args = Vec::from_iter(passing.iter().map(|resolved| resolved.args.clone()));
        let aligns = self.per_mode(keys.get(|c| &c.stack_align), modes, |align| self.alignment(align));
        let homes = self.per_mode(keys.get(|c| &c.home_bytes), modes, |n| self.number(n, 0..=limits::NUMBER));
        let sizes = [
            keys.get(|c| &c.red_zone_bytes),
            keys.get(|c| &c.probe_bytes),
            keys.get(|c| &c.frame_pointer_within),
        ];
        let stacks = self.stack_rules(sizes, keys.get(|c| &c.prologue_first), modes);

        let registers = |sequence: Option<&Sequence>| -> Vec<usize> {
            sequence.into_iter().flatten().map(|&(reg, _)| reg).collect()
        };
        let rules_in = |(mode, Resolved { passing, args, returns }): (usize, Resolved)| {
            let mut order = registers(own.order[mode].as_ref().or(shared.order[mode].as_ref()));
            order.extend((everything - order.iter().copied().collect()).iter());
            let keeps = keeps[mode].iter().flatten().filter(|_| requires.has_mode(mode));
            let keeps: Vec<_> = keeps.filter_map(|keep| keep[mode]).collect();
            let kept = keeps.iter().fold(Set::default(), |all, keep| all | keep.regs);
            let listed = [own.fixed[mode], shared.fixed[mode]].into_iter().flatten();
            Rules {
                fixed: listed.fold(self.fixed_by_job(mode), |all, regs| all | regs),
                call_used: call_used[mode].map_or(everything - kept, |(regs, _)| regs),
                keeps: self.partly_kept(&keeps, call_used[mode], mode),
                order,
                strict_order: own.strict_order[mode].or(shared.strict_order[mode]).unwrap_or(false),
                args: registers(Some(&args)),
                returns: registers(Some(&returns)),
                stack_align: aligns[mode].unwrap_or(self.model.frames[mode].stack_align),
                home_bytes: homes[mode].unwrap_or(0),
                stack: stacks[mode],
                passing,
            }
        };
        let rules: Vec<_> = passing.into_iter().enumerate().map(rules_in).collect();
        let keyed = matches!(keys.get(|c| &c.args).value, Some(ByMode::Table(_)));
        self.check_args(&args, requires, &rules, keyed);
        rules
    }

    fn keep(&self, table: &Field<schema::Keep>) -> Option<PerMode<Option<Keep>>> {
        let schema::Keep { regs, bits } = table.value.as_ref()?;
        let regs = self.per_mode(regs, 0, |list| self.set(list, Views::Whole));
        let bits = self.per_mode(bits, 0, |bits| self.number(bits, 1..=limits::NUMBER));
        let keep =
            |(regs, bits): (Option<_>, Option<_>)| Some(Keep { regs: regs?, bits: bits?, span: table.span });
        Some(regs.into_iter().zip(bits).map(keep).collect())
    }

    /// Leaves out each register that is kept whole after all.
    fn partly_kept(&self, keeps: &[Keep], call_used: Option<(Set, Span)>, mode: usize) -> Vec<(Set, u16)> {
        let (mut result, mut earlier) = (Vec::new(), Vec::from_iter(call_used));
        for &Keep { regs, bits, span } in keeps {
            if self.spend(earlier.len() + regs.len(), span).is_none() {
                break;
            }
            let clash = earlier.iter().find_map(|&(other, at)| Some(((other & regs).iter().next()?, at)));
            if let Some((reg, other)) = clash {
                let name = &self.model.items[reg].label.name;
                let message = format!("what a call does to `{name}` is said twice{}", self.in_mode(mode));
                let help = "list a partly kept register once in `keeps`, and not in `call_used`";
                self.mistakes.conflict(span, message, other, "it is also listed here", help);
            }
            earlier.push((regs, span));
            let mut partly = Set::default();
            for reg in regs.iter().map(|reg| &self.model.items[reg]).filter(|reg| reg.requires.has_mode(mode))
            {
                if bits > reg.bits[mode] {
                    let (name, width) = (&reg.label.name, reg.bits[mode]);
                    let message = format!("`{name}` has only {width} bits to keep{}", self.in_mode(mode));
                    self.mistakes.add(span, message, "lower `bits`; a register kept whole needs no entry");
                }
                partly.put(reg.first, bits < reg.bits[mode] || reg.scalable);
            }
            result.push((partly, bits));
        }
        result
    }

    /// An argument must be allocatable in some mode to which its list applies.
    fn check_args(&self, args: &[Sequence], requires: Requires, rules: &[Rules], keyed: bool) {
        let modes = || positions(requires.modes);
        for mode in modes() {
            for &(reg, span) in &args[mode] {
                let item = &self.model.items[reg];
                let usable = |mode: usize| item.requires.has_mode(mode) && !rules[mode].fixed.contains(reg);
                if !usable(mode) && (keyed || !modes().any(usable)) {
                    let place = if keyed { self.in_mode(mode) } else { String::new() };
                    let message = format!("argument register `{}` is always fixed{place}", item.label.name);
                    let help = "pass the argument in another register, or make this one allocatable";
                    self.mistakes.add(span, message, help);
                }
            }
        }
    }
}

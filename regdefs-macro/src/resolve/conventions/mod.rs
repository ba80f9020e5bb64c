//! `[allocation]` and `[conventions]`, folded into one set of rules per convention and mode.

mod effects;
mod fitting;
mod keeps;
mod lineage;
mod passing;
mod variadic_saves;
mod written;

use self::effects::place;
use self::lineage::Lineage;
use self::passing::Resolved;
use super::modes::Modes;
use super::scope::{Scope, Sequence, ViewAs};
use super::types::Types;
use super::values::{alignment, amount};
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::model::{Convention, Frame, PerMode, Rules, StackRules, positions};
use crate::names::Module;
use crate::schema::{self, ByMode, Description, Keyed, Names};
use crate::set::Set;

pub fn resolve(
    Description { allocation, conventions, .. }: &Description,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    types: &Types<'_>,
    frames: &[Frame],
    fixed_by_job: &[Set],
    mistakes: &Mistakes,
) -> Option<Vec<Convention>> {
    let schema::Allocation { fixed, order, strict_order, .. } = allocation;
    let shared = Allocation::read(fixed, order, strict_order, modes.all(), modes, scope);
    let mut idents = Module::of_constants();
    let mut labels = Vec::new();
    let mut tables = Vec::new();
    for (name, table) in conventions.entries() {
        mistakes.within_limit(labels.len() + 1, limits::CONVENTIONS, "conventions", name.span)?;
        let table = table.value.as_ref()?;
        labels.push(idents.label(name.text, name.span, table.doc.prose(), mistakes));
        tables.push(table);
    }
    let default = schema::Convention::default();
    if labels.is_empty() {
        let doc = "Calls destroy every register.".into();
        labels.push(idents.label("default", Span::default(), doc, mistakes));
        tables.push(&default);
    }

    let reader = ConventionReader { shared, modes, scope, types, frames, fixed_by_job, mistakes };
    let convention = |at: usize| {
        let keys = Lineage::of(at, &labels, &tables, mistakes);
        let requires = modes.requires(keys.get(|c| &c.requires));
        Convention { label: labels[at].clone(), requires, rules: reader.rules(&keys, requires.modes) }
    };
    Some((0..labels.len()).map(convention).collect())
}

/// The keys that `[allocation]` and a convention share.
struct Allocation {
    fixed: PerMode<Option<Set>>,
    order: PerMode<Option<Sequence>>,
    strict_order: PerMode<Option<bool>>,
}

impl Allocation {
    fn read(
        fixed: &Keyed<Names>,
        order: &Keyed<Names>,
        strict_order: &Keyed<bool>,
        exists_in: u16,
        modes: &Modes<'_>,
        scope: &Scope<'_>,
    ) -> Self {
        Self {
            fixed: modes.in_each(fixed, exists_in, |list| scope.set(list, ViewAs::Whole)),
            order: modes.in_each(order, exists_in, |list| scope.sequence(list, ViewAs::Whole)),
            strict_order: modes.in_each(strict_order, exists_in, |flag| flag.value),
        }
    }
}

struct ConventionReader<'a> {
    /// What `[allocation]` says for every convention.
    shared: Allocation,
    modes: &'a Modes<'a>,
    scope: &'a Scope<'a>,
    types: &'a Types<'a>,
    frames: &'a [Frame],
    fixed_by_job: &'a [Set],
    mistakes: &'a Mistakes,
}

impl ConventionReader<'_> {
    fn rules(&self, keys: &Lineage<'_>, exists_in: u16) -> PerMode<Rules> {
        let &Self { ref shared, modes, scope, types, frames, fixed_by_job, mistakes } = self;
        let fixed = keys.get(|c| &c.fixed);
        let order = keys.get(|c| &c.order);
        let own = Allocation::read(fixed, order, keys.get(|c| &c.strict_order), exists_in, modes, scope);
        let call_used = modes.in_each(keys.get(|c| &c.call_used), exists_in, |list| {
            Some((scope.set(list, ViewAs::Whole)?, list.span))
        });
        let keeps = keeps::read(keys.get(|c| &c.keeps), exists_in, modes, scope, mistakes);
        let passing = passing::resolve(keys, exists_in, modes, scope, types, frames, mistakes);
        let args = Vec::from_iter(passing.iter().map(|resolved| resolved.args.clone()));
        let aligns =
            modes.in_each(keys.get(|c| &c.stack_align), exists_in, |align| alignment(align, mistakes));
        let homes = modes.in_each(keys.get(|c| &c.home_bytes), exists_in, |bytes| amount(bytes, mistakes));
        let stacks = stack_rules(keys, exists_in, modes, mistakes);

        let everything = scope.items().all_registers();
        let registers = |sequence: &Sequence| Vec::from_iter(sequence.iter().map(|&(reg, _)| reg));
        let rules_in = |(mode, Resolved { passing, args, returns }): (usize, Resolved)| {
            let mut order =
                own.order[mode].as_ref().or(shared.order[mode].as_ref()).map_or(Vec::new(), registers);
            order.extend((everything - order.iter().copied().collect()).iter());
            let kept = keeps[mode].iter().fold(Set::default(), |all, keep| all | keep.regs);
            let listed = [own.fixed[mode], shared.fixed[mode]].into_iter().flatten();
            Rules {
                fixed: listed.fold(fixed_by_job[mode], |all, regs| all | regs),
                call_used: call_used[mode].map_or(everything - kept, |(regs, _)| regs),
                keeps: keeps::partly_kept(
                    &keeps[mode],
                    call_used[mode],
                    mode,
                    modes,
                    scope.items(),
                    mistakes,
                ),
                order,
                strict_order: own.strict_order[mode].or(shared.strict_order[mode]).unwrap_or(false),
                args: registers(&args),
                returns: registers(&returns),
                stack_align: aligns[mode].unwrap_or(frames[mode].stack_align),
                home_bytes: homes[mode].unwrap_or(0),
                stack: stacks[mode],
                passing,
            }
        };
        let rules = Vec::from_iter(passing.into_iter().enumerate().map(rules_in));
        let is_keyed = matches!(keys.get(|c| &c.args).value, Some(ByMode::Table(_)));
        self.check_pointers(keys.own(), exists_in);
        self.check_args(&args, is_keyed, exists_in, &rules);
        rules
    }

    /// Refuses the keys that concern a pointer which none of the convention's modes has.
    fn check_pointers(&self, keys: &schema::Convention, exists_in: u16) {
        // A pointer that could not be read is not missing.
        if exists_in == 0 || !self.mistakes.is_empty() {
            return;
        }
        let frames = || positions(exists_in).map(|mode| &self.frames[mode]);
        if keys.frame_pointer_within.given && frames().all(|frame| frame.frame_pointer.is_none()) {
            let message = "there is no frame pointer to keep within reach";
            self.mistakes.add(keys.frame_pointer_within.span, message, "name a `frame_pointer` in `[frame]`");
        }
        if frames().all(|frame| frame.stack_pointer.is_none()) {
            let given = [place(&keys.red_zone_bytes), place(&keys.probe_bytes), place(&keys.prologue_first)];
            for (key, span) in given.into_iter().flatten() {
                self.mistakes.add(span, format!("`{key}` needs a `stack_pointer`"), "name one in `[frame]`");
            }
        }
    }

    /// An argument must be allocatable in some mode to which its list applies.
    fn check_args(&self, args: &[Sequence], is_keyed: bool, exists_in: u16, rules: &[Rules]) {
        let items = self.scope.items();
        for mode in positions(exists_in) {
            for &(reg, span) in &args[mode] {
                let is_usable = |mode: usize| items.exists_in(reg, mode) && !rules[mode].fixed.contains(reg);
                if !is_usable(mode) && (is_keyed || !positions(exists_in).any(is_usable)) {
                    let place = if is_keyed { self.modes.in_mode(mode) } else { String::new() };
                    let message = format!("argument register `{}` is always fixed{place}", items.name(reg));
                    let help = "pass the argument in another register, or make this one allocatable";
                    self.mistakes.add(span, message, help);
                }
            }
        }
    }
}

/// The keys of a convention that concern frames.
fn stack_rules(
    keys: &Lineage<'_>,
    exists_in: u16,
    modes: &Modes<'_>,
    mistakes: &Mistakes,
) -> PerMode<StackRules> {
    let [red_zones, limits] = [keys.get(|c| &c.red_zone_bytes), keys.get(|c| &c.frame_pointer_within)]
        .map(|field| modes.in_each(field, exists_in, |bytes| amount(bytes, mistakes)));
    let probes = modes.in_each(keys.get(|c| &c.probe_bytes), exists_in, |bytes| alignment(bytes, mistakes));
    let firsts = modes.in_each(keys.get(|c| &c.prologue_first), exists_in, |flag| flag.value);
    let rules = |mode: usize| StackRules {
        red_zone_bytes: red_zones[mode].unwrap_or(0),
        probe_bytes: probes[mode],
        frame_pointer_within: limits[mode],
        prologue_first: firsts[mode].unwrap_or(false),
    };
    (0..modes.count()).map(rules).collect()
}

//! A convention's `args` and `returns`, and the keys about the stack and the pointer to a result.
//!
//! Promises: wherever a rule may put a value, either the value fits whole or the rule has a type for its parts.

use super::lists::Views;
use super::resolver::Resolver;
use crate::diagnostics::{Span, quoted};
use crate::limits;
use crate::model::{Carried, Fill, Only, Overflow, PassRule, Passing, PerMode, Places, ResultPointer};
use crate::schema::{self, Field, Keyed, Names, TableOr};
use crate::set::Set;

/// Registers in the order written, each with the name that brought it in.
pub type Sequence = Vec<(usize, Span)>;

const ONLY: [(&str, Only); 4] = [
    ("named", Only::Named),
    ("unnamed", Only::Unnamed),
    ("variadic", Only::Variadic),
    ("not_variadic", Only::NotVariadic),
];
const FILL: [(&str, Fill); 4] =
    [("up", Fill::Up), ("down", Fill::Down), ("gaps", Fill::Gaps), ("position", Fill::Position)];
const OVERFLOW: [(&str, Overflow); 3] =
    [("next", Overflow::Next), ("close", Overflow::Close), ("split", Overflow::Split)];

/// The keys of a convention that this file reads, each from the nearest that gives it.
pub struct Keys<'a> {
    pub args: &'a Keyed<schema::Places>,
    pub returns: &'a Keyed<schema::Places>,
    pub stack_slot: &'a Keyed<i64>,
    pub pointer: &'a Keyed<String>,
    pub result_pointer: &'a Field<schema::ResultPointer>,
    pub callee_pops: &'a Field<TableOr<schema::CalleePops, bool>>,
}

/// What one mode makes of the keys, and the starts that the queries `args` and `returns` list.
#[derive(Default)]
pub struct Resolved {
    pub passing: Passing,
    pub args: Sequence,
    pub returns: Sequence,
}

/// `args` or `returns` with its names resolved.
#[derive(Clone)]
enum Written<'a> {
    List { starts: Sequence, covered: Set },
    Rules(Vec<WrittenRule<'a>>),
}

/// A rule, less what depends on the mode.
#[derive(Clone)]
struct WrittenRule<'a> {
    keys: &'a schema::PassRule,
    rule: PassRule,
    regs: Sequence,
    types: Vec<(usize, Span)>,
    count_in: Option<usize>,
}

impl Resolver<'_> {
    pub(super) fn passing(&self, keys: &Keys<'_>, modes: u16) -> PerMode<Resolved> {
        let args = self.per_mode(keys.args, modes, |list| self.written(list));
        let returns = self.per_mode(keys.returns, modes, |list| self.written(list));
        let slots = self.per_mode(keys.stack_slot, modes, |bytes| self.alignment(bytes));
        let pointers = self.per_mode(keys.pointer, modes, |name| self.type_named(name));
        let result = keys.result_pointer.value.as_ref();
        let result_pointer = result.and_then(|keys| self.result_pointer(&keys.place)).unwrap_or_default();
        let callee_pops = keys.callee_pops.value.as_ref().and_then(|pops| match pops {
            TableOr::Other(flag) => flag.is_true().then_some(u64::MAX),
            TableOr::Table(table) => self.number(&table.result_bits, 0..=i64::MAX),
        });
        let in_mode = |mode: usize| {
            if modes >> mode & 1 == 0 {
                return Resolved::default();
            }
            let word_bits = self.word_bits(mode);
            let pointer = pointers[mode].unwrap_or_else(|| self.usual_pointer(word_bits, mode));
            if let (Some(keys), ResultPointer::Reg(reg)) = (result, result_pointer) {
                self.check_fits(pointer, reg, mode, keys.place.span);
            }
            let (arg_places, args) = self.places(args[mode].as_ref(), pointer, mode);
            let (return_places, returns) = self.places(returns[mode].as_ref(), pointer, mode);
            let passing = Passing {
                args: arg_places,
                returns: return_places,
                stack_slot: slots[mode].unwrap_or(word_bits.div_ceil(8).next_power_of_two()),
                pointer,
                result_pointer,
                returns_pointer: result.is_some_and(|keys| keys.returned.is_true()),
                pops_pointer: result.is_some_and(|keys| keys.popped.is_true()),
                callee_pops,
            };
            Resolved { passing, args, returns }
        };
        (0..self.model.modes.len()).map(in_mode).collect()
    }

    fn written<'a>(&self, list: &'a Field<schema::Places>) -> Option<Written<'a>> {
        let (mut names, mut rules, mut tables) = (Names::new(), Vec::new(), 0);
        for element in list.value.as_ref()? {
            match element.value.as_ref()? {
                TableOr::Other(name) => names.push(name.clone()),
                TableOr::Table(keys) => {
                    tables += 1;
                    self.within_limit(tables, limits::PASS_RULES, "rules for passing values", element.span)?;
                    rules.push(self.written_rule(keys));
                }
            }
        }
        if rules.is_empty() {
            let names = Field { span: list.span, key: list.key.clone(), given: true, value: Some(names) };
            let starts = self.sequence(&names, Views::First)?;
            return Some(Written::List { starts, covered: self.set(&names, Views::Whole)? });
        }
        if let Some(name) = names.first() {
            let help = "move the name into a rule's `regs`";
            return self.mistakes.report(name.span, format!("`{}` mixes names with rules", list.key), help);
        }
        rules.into_iter().collect::<Option<_>>().map(Written::Rules)
    }

    fn written_rule<'a>(&self, keys: &'a schema::PassRule) -> Option<WrittenRule<'a>> {
        let sequence = |list| given(list, |list| self.sequence(list, Views::Whole));
        let (regs, copies) = (sequence(&keys.regs), sequence(&keys.copy_in));
        let types = given(&keys.types, |list| self.types_named(list));
        let after = given(&keys.after, |list| self.types_named(list));
        let only = given(&keys.only, |word| self.choice(word, &ONLY));
        let fill = given(&keys.fill, |word| self.choice(word, &FILL));
        let overflow = given(&keys.overflow, |word| self.choice(word, &OVERFLOW));
        let align = given(&keys.align, |number| self.register_alignment(number));
        let stack_slot = given(&keys.stack_slot, |bytes| self.alignment(bytes));
        let stack_align = given(&keys.stack_align, |bytes| self.alignment(bytes));
        let count_in = given(&keys.count_in, |name| self.item(name.text()?));
        self.check_keys(keys, fill.flatten(), overflow.flatten())?;

        let (regs, copies) = (regs?.unwrap_or_default(), copies?.unwrap_or_default());
        if keys.copy_in.given && copies.len() != regs.len() {
            let message = format!("`copy_in` has {} registers for {} in `regs`", copies.len(), regs.len());
            return self.mistakes.report(keys.copy_in.span, message, "list one for each");
        }
        let firsts = |list: &[(usize, Span)]| Vec::from_iter(list.iter().map(|&(first, _)| first));
        let rule = PassRule {
            only: only?.unwrap_or_default(),
            after: after?.as_deref().map(firsts),
            regs: firsts(&regs),
            copies: firsts(&copies),
            fill: fill?.unwrap_or_default(),
            overflow: if regs.is_empty() { Overflow::Close } else { overflow?.unwrap_or_default() },
            align: align?.unwrap_or(1),
            by_reference: keys.by_reference.is_true(),
            stack_slot: stack_slot?,
            stack_align: stack_align?,
            ..PassRule::default()
        };
        let all_types = || (0..self.model.types.len()).map(|ty| (ty, keys.regs.span)).collect();
        Some(WrittenRule { keys, rule, regs, types: types?.unwrap_or_else(all_types), count_in: count_in? })
    }

    /// Refuses keys that would have no effect together.
    fn check_keys(
        &self,
        keys: &schema::PassRule,
        fill: Option<Fill>,
        overflow: Option<Overflow>,
    ) -> Option<()> {
        fn place<T>(field: &Field<T>) -> Option<(&str, Span)> {
            field.given.then_some((&field.key, field.span))
        }
        let about_regs = place(&keys.fill).or(place(&keys.overflow)).or(place(&keys.align));
        let about_regs = about_regs.or(place(&keys.copy_in)).or(place(&keys.count_in));
        let about_place = place(&keys.regs).or(place(&keys.stack_slot)).or(place(&keys.stack_align));
        if let Some((key, at)) = about_place.filter(|_| keys.by_reference.is_true()) {
            let help = "remove it: the address is passed as any pointer is";
            return self.mistakes.report(at, format!("`{key}` does not go with `by_reference`"), help);
        }
        if let Some((key, at)) = about_regs.filter(|_| !keys.regs.given) {
            return self.mistakes.report(at, format!("`{key}` needs `regs`"), "add `regs`, or remove it");
        }
        if overflow == Some(Overflow::Split) && fill.is_some_and(|fill| fill != Fill::Up) {
            let message = "only registers that fill upwards can split a value with the stack";
            return self.mistakes.report(keys.overflow.span, message, "remove `fill`, or write \"close\"");
        }
        Some(())
    }

    fn places(&self, written: Option<&Written<'_>>, pointer: usize, mode: usize) -> (Places, Sequence) {
        match written {
            None => Default::default(),
            Some(Written::List { starts, covered }) => (Places::List(*covered), starts.clone()),
            Some(Written::Rules(written)) => {
                let rules =
                    Vec::from_iter(written.iter().filter_map(|rule| self.rule_in(rule, pointer, mode)));
                let (mut starts, mut seen) = (Sequence::new(), Set::default());
                for (reg, span) in rules.iter().flat_map(|(_, starts)| starts.iter().copied()) {
                    starts.extend((!seen.contains(reg)).then_some((reg, span)));
                    seen.put(reg, true);
                }
                (Places::Rules(rules.into_iter().map(|(rule, _)| rule).collect()), starts)
            }
        }
    }

    /// The rule in one mode, and the registers at which its values start, in the order that it takes them.
    fn rule_in(
        &self,
        written: &WrittenRule<'_>,
        pointer: usize,
        mode: usize,
    ) -> Option<(PassRule, Sequence)> {
        let WrittenRule { keys, regs, types, count_in, .. } = written;
        let mut rule = written.rule.clone();
        let exists = |reg: usize| self.model.items[reg].requires.has_mode(mode);
        rule.copies =
            rule.regs.iter().zip(rule.copies).filter(|pair| exists(*pair.0)).map(|pair| pair.1).collect();
        rule.regs.retain(|&reg| exists(reg));
        let regs = Sequence::from_iter(regs.iter().copied().filter(|&(reg, _)| exists(reg)));
        let width = |reg: usize| self.model.items[reg].bits[mode];
        rule.reg_bits = rule.regs.first().map_or(0, |&reg| width(reg));
        if let Some(&(reg, at)) = regs.iter().find(|&&(reg, _)| width(reg) != rule.reg_bits) {
            let (name, first) = (&self.model.items[reg].label.name, &self.model.items[regs[0].0].label.name);
            let message = format!("`{name}` and `{first}` differ in width{}", self.in_mode(mode));
            return self.mistakes.report(at, message, "give each width a rule of its own");
        }
        for &(ty, at) in types.iter().filter(|&&(ty, _)| self.has_type(ty, mode)) {
            if rule.by_reference && ty == pointer {
                let at = if keys.types.given { at } else { keys.by_reference.span };
                let help = "list the other types in `types`";
                return self.mistakes.report(at, "a pointer cannot itself be passed by reference", help);
            }
            rule.types.push(self.carried(&rule, ty, mode, at)?);
            rule.copies.iter().for_each(|&reg| self.check_fits(ty, reg, mode, keys.copy_in.span));
        }
        if let &Some(item) = count_in {
            let item = &self.model.items[item];
            let Some(ty) = self.type_filling(item.bits[mode].into(), &[item.first], mode) else {
                let message = format!("no type fills `{}`{}", item.label.name, self.in_mode(mode));
                return self.mistakes.report(keys.count_in.span, message, "declare one, to hold the count");
            };
            rule.count_in = Some((item.first, ty));
        }
        let is_start = |at: usize| rule.types.iter().any(|carried| can_start(&rule, carried.length, at));
        let mut starts = Sequence::from_iter((0..regs.len()).filter(|&at| is_start(at)).map(|at| regs[at]));
        if rule.fill == Fill::Down {
            starts.reverse();
        }
        Some((rule, starts))
    }

    /// How many of a rule's registers a type takes, and what its parts are passed as.
    fn carried(&self, rule: &PassRule, ty: usize, mode: usize, at: Span) -> Option<Carried> {
        let PassRule { regs, reg_bits, .. } = rule;
        if regs.is_empty() {
            return Some(Carried { ty, length: 1, part: None });
        }
        let (name, layout) = (&self.model.types[ty].label.name, &self.model.types[ty].layouts[mode]);
        self.spend(regs.len() * (layout.placements.len() + limits::RUN), at)?;
        let own_span = regs.iter().find_map(|&reg| self.span_at(ty, reg, mode));
        let length = own_span.unwrap_or(layout.bits.div_ceil(u32::from(*reg_bits).max(1)) as usize);
        let may_split = rule.overflow == Overflow::Split && length > 1;
        if length > limits::RUN || (length > regs.len() && !may_split) {
            let message = format!("type `{name}` takes {length} of these registers{}", self.in_mode(mode));
            return self.mistakes.report(
                at,
                message,
                "list more registers, or leave the type out of the rule",
            );
        }
        if length > 1 && (rule.fill == Fill::Position || !rule.copies.is_empty()) {
            let message = format!("type `{name}` takes several registers{}", self.in_mode(mode));
            let help = "`copy_in` and `fill = \"position\"` are for values of one register";
            return self.mistakes.report(at, message, help);
        }
        let is_whole = |run: &[usize]| {
            run.is_sorted_by(|a, b| a + 1 == *b) && self.span_at(ty, run[0], mode) == Some(length)
        };
        // Counting downwards, a member of a group may lie at any position.
        let is_used = |at: usize| rule.fill == Fill::Down || can_start(rule, length, at);
        let needs_parts =
            may_split || regs.windows(length).enumerate().any(|(at, run)| is_used(at) && !is_whole(run));
        let bits = layout.bits.min((*reg_bits).into());
        let is_even = bits * length as u32 == layout.bits && !self.model.types[ty].scalable;
        // A run that is whole here may depend on a feature, so it gets parts too where there is a type for them.
        let part =
            (is_even && (needs_parts || length > 1)).then(|| self.type_filling(bits, regs, mode)).flatten();
        if needs_parts && part.is_none() {
            let message =
                format!("type `{name}` does not fit everywhere in these registers{}", self.in_mode(mode));
            let help = match is_even {
                true => format!(
                    "set `align`, or declare a type of {bits} bits that fits each, to pass it in parts"
                ),
                false => "set `align`, or leave the type out of the rule".into(),
            };
            return self.mistakes.report(at, message, help);
        }
        Some(Carried { ty, length, part })
    }

    /// The first type of so many bits that fits each of these registers by itself, whatever the features.
    fn type_filling(&self, bits: u32, regs: &[usize], mode: usize) -> Option<usize> {
        self.model.types.iter().position(|ty| {
            let layout = &ty.layouts[mode];
            let singles = layout.placements.iter().filter(|each| each.span == 1 && each.features == 0);
            let starts = || singles.fold(Set::default(), |all, each| all | each.starts);
            layout.bits == bits && !ty.scalable && Set::from_iter(regs.iter().copied()).is_subset(&starts())
        })
    }

    fn span_at(&self, ty: usize, start: usize, mode: usize) -> Option<usize> {
        let placements = &self.model.types[ty].layouts[mode].placements;
        placements.iter().find(|placement| placement.starts.contains(start)).map(|placement| placement.span)
    }

    fn has_type(&self, ty: usize, mode: usize) -> bool {
        !self.model.types[ty].layouts[mode].placements.is_empty()
    }

    fn check_fits(&self, ty: usize, reg: usize, mode: usize, at: Span) {
        if self.has_type(ty, mode) && self.span_at(ty, reg, mode).is_none() {
            let (ty, reg) = (&self.model.types[ty].label.name, &self.model.items[reg].label.name);
            let message = format!("type `{ty}` does not fit `{reg}`{}", self.in_mode(mode));
            self.mistakes.add(at, message, "name another register, or add this one to the type's `in`");
        }
    }

    /// The width of the stack pointer, or else of the first register.
    fn word_bits(&self, mode: usize) -> u32 {
        let item = self.model.items.get(self.model.frames[mode].stack_pointer.unwrap_or(0));
        item.and_then(|item| item.bits.get(mode)).map_or(8, |&bits| bits.into())
    }

    /// The first of the narrowest types that hold a word, as far as there are any.
    fn usual_pointer(&self, word_bits: u32, mode: usize) -> usize {
        let rank = |&at: &usize| {
            let ty = &self.model.types[at];
            (
                !self.has_type(at, mode),
                ty.scalable,
                ty.layouts[mode].bits < word_bits,
                ty.layouts[mode].bits.abs_diff(word_bits),
            )
        };
        (0..self.model.types.len()).min_by_key(rank).unwrap_or(0)
    }

    fn result_pointer(&self, place: &Field<String>) -> Option<ResultPointer> {
        match place.text()? {
            name if name.text == "stack" => Some(ResultPointer::Stack),
            name => Some(ResultPointer::Reg(self.model.items[self.item(name)?].first)),
        }
    }

    fn type_named(&self, name: &Field<String>) -> Option<usize> {
        self.find(name.text()?, "type", self.model.types.iter().map(|ty| &ty.label))
    }

    fn types_named(&self, list: &Field<Names>) -> Option<Vec<(usize, Span)>> {
        let names = list.value.as_ref()?;
        self.spend(names.len() * self.model.types.len(), list.span)?;
        // Looking all of them up first reports each unknown one.
        Vec::from_iter(names.iter().map(|name| Some((self.type_named(name)?, name.span))))
            .into_iter()
            .collect()
    }

    fn choice<T: Copy>(&self, word: &Field<String>, choices: &[(&str, T)]) -> Option<T> {
        let text = word.text()?.text;
        let found = choices.iter().find(|choice| choice.0 == text);
        found.map(|choice| choice.1).or_else(|| {
            let help = format!("write one of {}", quoted(choices.iter().map(|choice| choice.0)));
            self.mistakes.report(word.span, format!("`{}` cannot be `{text}`", word.key), help)
        })
    }

    fn register_alignment(&self, field: &Field<i64>) -> Option<usize> {
        let align: usize = self.number(field, 1..=limits::RUN as i64)?;
        if !align.is_power_of_two() {
            return self.mistakes.report(field.span, "`align` is not a power of two", "write 2, 4 or 8");
        }
        Some(align)
    }
}

/// `Some(None)` for a key that is not written, and `None` for one with a mistake.
fn given<T, U>(field: &Field<T>, read: impl FnOnce(&Field<T>) -> Option<U>) -> Option<Option<U>> {
    if field.given { read(field).map(Some) } else { Some(None) }
}

/// Whether a value of so many registers may start at a position of the rule's list.
fn can_start(rule: &PassRule, length: usize, at: usize) -> bool {
    let align = if rule.fill == Fill::Down { rule.align } else { rule.align.min(length.next_power_of_two()) };
    at.is_multiple_of(align) && (at + length <= rule.regs.len() || rule.overflow == Overflow::Split)
}

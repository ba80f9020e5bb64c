//! How a convention passes values: `args` and `returns`, and the keys about the stack and the pointer to a result.

use super::fitting::Fitter;
use super::lineage::Lineage;
use super::{effects, variadic_saves, written};
use crate::diagnostics::Mistakes;
use crate::model::{Frame, Passing, PerMode, ResultPointer, Type, positions};
use crate::resolve::modes::Modes;
use crate::resolve::scope::{Items, Scope, Sequence};
use crate::resolve::types::Types;
use crate::resolve::values::{alignment, amount, given, number};
use crate::schema::{Field, TableOr};

/// What one mode makes of the keys, and the starts that the queries `args` and `returns` list.
#[derive(Default)]
pub struct Resolved {
    pub passing: Passing,
    pub args: Sequence,
    pub returns: Sequence,
}

pub fn resolve(
    keys: &Lineage<'_>,
    exists_in: u16,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    types: &Types<'_>,
    frames: &[Frame],
    mistakes: &Mistakes,
) -> PerMode<Resolved> {
    let read = |field, is_for_results| {
        modes.in_each(field, exists_in, |list| {
            written::read(list, scope, types, mistakes)
                .inspect(|it| effects::check_rules(it, is_for_results, mistakes))
        })
    };
    let args = read(keys.get(|c| &c.args), false);
    let returns = read(keys.get(|c| &c.returns), true);
    let slots = modes.in_each(keys.get(|c| &c.stack_slot), exists_in, |bytes| alignment(bytes, mistakes));
    let pointers = modes.in_each(keys.get(|c| &c.pointer), exists_in, |name| types.named(name));
    let result = keys.get(|c| &c.result_pointer).value.as_ref();
    let result_pointer = result.and_then(|keys| result_pointer(&keys.place, scope)).unwrap_or_default();
    let pops = keys.get(|c| &c.callee_pops).value.as_ref();
    let callee_pops = pops.and_then(|pops| match pops {
        TableOr::Other(flag) => flag.is_true().then_some(u64::MAX),
        TableOr::Table(table) => {
            Some(given(&table.result_bits, |bits| number(bits, 0..=i64::MAX, mistakes))?.unwrap_or(u64::MAX))
        }
    });
    let max_groups =
        modes.in_each(keys.get(|c| &c.max_group_bytes), exists_in, |bytes| amount(bytes, mistakes));
    let extra_homes =
        modes.in_each(keys.get(|c| &c.extra_home_bytes), exists_in, |bytes| amount(bytes, mistakes));
    let saves = modes.in_each(keys.get(|c| &c.variadic_saves), exists_in, |lists| {
        variadic_saves::read(lists, scope, types, mistakes)
    });
    let in_mode = |mode: usize| {
        if exists_in >> mode & 1 == 0 {
            return Resolved::default();
        }
        let word_bits = word_bits(&frames[mode], scope.items(), mode);
        let pointer = pointers[mode].unwrap_or_else(|| usual_pointer(types, word_bits, mode));
        let fitter = Fitter::new(mode, pointer, modes, scope.items(), types, mistakes);
        if let (Some(keys), ResultPointer::Reg(reg)) = (result, result_pointer) {
            fitter.check_fits(pointer, reg, keys.place.span);
        }
        let (arg_places, args) = fitter.places(args[mode].as_ref());
        let (return_places, returns) = fitter.places(returns[mode].as_ref());
        let passing = Passing {
            args: arg_places,
            returns: return_places,
            stack_slot: slots[mode].unwrap_or(word_bits.div_ceil(8).next_power_of_two()),
            pointer,
            result_pointer,
            returns_pointer: result.is_some_and(|keys| keys.returned.is_true()),
            pops_pointer: result.is_some_and(|keys| keys.popped.is_true()),
            callee_pops,
            pops_aligned: matches!(pops, Some(TableOr::Table(table)) if table.aligned.is_true()),
            max_group_bytes: max_groups[mode],
            extra_home_bytes: extra_homes[mode].unwrap_or(0),
            variadic_saves: variadic_saves::fit(
                saves[mode].as_deref().unwrap_or(&[]),
                pointer,
                mode,
                &fitter,
                scope.items(),
                types,
                mistakes,
            ),
        };
        // Rules that could not be read list no registers.
        if let Some(saves) =
            saves[mode].as_ref().filter(|_| keys.own().variadic_saves.given && mistakes.is_empty())
        {
            variadic_saves::check_against_args(saves, &passing.args, mode, scope.items(), mistakes);
        }
        Resolved { passing, args, returns }
    };
    let resolved = PerMode::from_iter((0..modes.count()).map(in_mode));
    let is_read = |mode: usize| returns[mode].is_some() == keys.get(|c| &c.returns).given;
    if let Some(keys) = keys.own().result_pointer.value.as_ref().filter(|_| positions(exists_in).all(is_read))
    {
        effects::check_result_pointer(
            keys,
            positions(exists_in).map(|mode| &resolved[mode].passing),
            mistakes,
        );
    }
    resolved
}

fn result_pointer(place: &Field<String>, scope: &Scope<'_>) -> Option<ResultPointer> {
    match place.text()? {
        name if name.text == "stack" => Some(ResultPointer::Stack),
        name => Some(ResultPointer::Reg(scope.items()[scope.item(name)?].first)),
    }
}

/// The width of the stack pointer, or else of the first register.
fn word_bits(frame: &Frame, items: &Items, mode: usize) -> u32 {
    let item = items.get(frame.stack_pointer.unwrap_or(0));
    item.and_then(|item| item.bits.get(mode)).map_or(8, |&bits| bits.into())
}

/// The first of the narrowest types that hold a word, as far as there are any.
fn usual_pointer(types: &[Type], word_bits: u32, mode: usize) -> usize {
    let rank = |&at: &usize| {
        let ty = &types[at];
        let bits = types[at].layouts[mode].bits;
        (!ty.exists_in(mode), ty.scalable, bits < word_bits, bits.abs_diff(word_bits))
    };
    (0..types.len()).min_by_key(rank).unwrap_or(0)
}

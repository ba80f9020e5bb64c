//! Gives each value a preferred and an alternate class, by the description's costs.
//!
//! A class costs, at each mention that does not accept all of it, the price of getting the value to
//! where the operand wants it, times the block's frequency. The cheapest is preferred; the largest that
//! contains it and still beats memory is the alternate. Most values ask only for their type's default
//! class, and are passed over.

use alloc::vec::Vec;

use super::file::{EMPTY_SET, File, SetId};
use super::mask::Mask;
use super::program::{NONE, Op, Program, Step, ValueData, refill};
use crate::{Target, Type};

#[derive(Default)]
pub struct Buffers {
    /// Each value's first demand.
    heads: Vec<u32>,
    demands: Vec<Demand>,
    costs: Vec<f32>,
}

/// How often a value is wanted in one set.
#[derive(Clone, Copy)]
struct Demand {
    set: SetId,
    /// Whether it is written there, and whether memory will do.
    flags: u8,
    frequency: f32,
    next: u32,
}

pub fn choose<const W: usize>(target: &Target<W>, file: &File, program: &mut Program, buffers: &mut Buffers) {
    collect(program, buffers);
    let Buffers { heads, demands, costs } = buffers;
    for (value, &head) in program.values.iter_mut().zip(&*heads).filter(|(_, head)| **head != NONE) {
        let demands =
            || core::iter::successors(demands.get(head as usize), |demand| demands.get(demand.next as usize));
        let (info, prices) = (&file.types[value.ty.index()], Prices { target, file, ty: value.ty });
        let unasked = file.widened::<W>(info.unasked);
        let candidates = || {
            let classes = info.classes.iter().map(|&(set, _)| (set, file.widened::<W>(set)));
            classes.filter(move |&(_, starts)| (starts - unasked).is_empty())
        };
        costs.clear();
        costs.extend(candidates().map(|(_, starts)| {
            demands().map(|demand| demand.frequency * prices.of(starts, demand)).sum::<f32>()
        }));
        let ranked = || candidates().zip(&*costs).map(|((set, starts), &cost)| (set, starts, cost));
        let default = file.widened::<W>(info.default);
        let liking = |starts: Mask<W>| ((starts - default).is_empty(), starts.len());
        let best = ranked().min_by(|a, b| a.2.total_cmp(&b.2).then_with(|| liking(b.1).cmp(&liking(a.1))));
        let Some((preferred, starts, _)) = best else { continue };
        value.preferred = preferred;
        if !value.is(ValueData::CONSTANT) {
            let in_memory: f32 =
                demands().map(|demand| demand.frequency * prices.memory(starts, demand.flags)).sum();
            let others = ranked().filter(|other| other.2 < in_memory && (starts - other.1).is_empty());
            value.alternate = others.max_by_key(|other| other.1.len()).map_or(preferred, |other| other.0);
        }
    }
}

fn collect(program: &Program, Buffers { heads, demands, .. }: &mut Buffers) {
    refill(heads, program.values.len(), NONE);
    demands.clear();
    for block in 0..program.block_count() {
        let frequency = program.blocks[block].frequency;
        for step in program.steps[program.steps_of(block)].iter().filter(|step| !step.is(Step::TIED_COPY)) {
            for op in step.use_ops().chain(step.def_ops()).map(|point| &program.ops[point]) {
                let is_tied_def = op.is(Op::DEF) && op.is(Op::TIED);
                let rule =
                    if is_tied_def { &program.ops[step.first_op as usize + op.set as usize] } else { op };
                if !program.values[op.value as usize].is(ValueData::MIXED)
                    || rule.is(Op::OUTSIDE)
                    || rule.set == EMPTY_SET
                {
                    continue;
                }
                let (head, flags) = (
                    &mut heads[op.value as usize],
                    op.flags & Op::DEF | rule.flags & (Op::OR_MEMORY | Op::FIXED),
                );
                let mut index = *head;
                while demands
                    .get(index as usize)
                    .is_some_and(|known| (known.set, known.flags) != (rule.set, flags))
                {
                    index = demands[index as usize].next;
                }
                match demands.get_mut(index as usize) {
                    Some(known) => known.frequency += frequency,
                    None => {
                        let next = core::mem::replace(head, demands.len() as u32);
                        demands.push(Demand { set: rule.set, flags, frequency, next });
                    }
                }
            }
        }
    }
}

struct Prices<'a, const W: usize> {
    target: &'a Target<W>,
    file: &'a File,
    ty: Type,
}

/// The price of a load or store that needs an intermediate register.
const INDIRECT: u32 = 10;

impl<const W: usize> Prices<'_, W> {
    /// The worst price of meeting a demand from these starts, judged by the first and last that miss it.
    fn of(&self, starts: Mask<W>, demand: &Demand) -> f32 {
        let wanted = self.file.widened::<W>(demand.set);
        let (missing, Some(there)) = (starts - wanted, wanted.first()) else { return 0.0 };
        let price = |here| {
            let [here, there] = [here, there].map(|rank: u16| self.file.regs[rank as usize]);
            let (from, to) = if demand.flags & Op::DEF != 0 { (there, here) } else { (here, there) };
            let by_memory = || {
                self.target.store_cost(self.ty, from).unwrap_or(INDIRECT)
                    + self.target.load_cost(self.ty, to).unwrap_or(INDIRECT)
            };
            self.target.move_cost(self.ty, from, to).unwrap_or_else(by_memory)
        };
        let worst =
            missing.first().into_iter().chain(missing.into_iter().last()).map(price).max().unwrap_or(0)
                as f32;
        // Hints deal with a fixed register inside the class; a class of its own would only crowd it.
        if demand.flags & Op::FIXED != 0 && starts.has(there) { (worst - 2.0).max(0.0) } else { worst }
    }

    fn memory(&self, starts: Mask<W>, flags: u8) -> f32 {
        let Some(reg) = starts.first().map(|rank| self.file.regs[rank as usize]) else { return 0.0 };
        let cost = if flags & Op::DEF != 0 {
            self.target.store_cost(self.ty, reg)
        } else {
            self.target.load_cost(self.ty, reg)
        };
        cost.unwrap_or(INDIRECT) as f32 * if flags & Op::OR_MEMORY != 0 { 0.5 } else { 1.0 }
    }
}

//! Gives each value a preferred and an alternate class, by the description's costs, as GCC's cost pass does.
//!
//! Needs: only the lowered function. Promises: the alternate contains the preferred. Both are advice.
//!
//! A class costs, at each occurrence that does not accept all of it, the price of getting the value to where the
//! operand wants it, times the block's frequency. The cheapest is preferred; the largest that contains it and
//! still beats memory is the alternate. Most values ask only for their type's default class, and are passed over.

use alloc::vec::Vec;

use crate::allocator::lir::{InstFlags, Lir, OpFlags, ValueFlags, ValueId};
use crate::allocator::regfile::{Mask, RegisterFile, SetId, TypeInfo};
use crate::allocator::table::{PackedOption, Table, indices};

indices! { ClassUseId = "demand"; }

#[derive(Default)]
pub struct Classes {
    /// Only the entries of mixed values mean anything.
    choices: Table<ValueId, ClassChoice>,
    first_demands: Table<ValueId, PackedOption<ClassUseId>>,
    demands: Table<ClassUseId, ClassUse>,
    /// The candidates of the value in hand, with their costs.
    costs: Vec<(SetId, f32)>,
}

/// Two sets of starts. The alternate contains the preferred.
#[derive(Clone, Copy, Default)]
pub struct ClassChoice {
    pub preferred: SetId,
    pub alternate: SetId,
}

/// How often a value is wanted in one set.
#[derive(Clone, Copy)]
struct ClassUse {
    starts: SetId,
    /// Whether it is written there, whether the set is a fixed register, and whether memory will do.
    flags: OpFlags,
    frequency: f32,
    next: PackedOption<ClassUseId>,
}

impl Classes {
    #[inline]
    pub fn of(&self, file: &RegisterFile, lir: &Lir, value: ValueId) -> ClassChoice {
        let info = &lir.values[value];
        match info.default {
            _ if info.is(ValueFlags::MIXED) => self.choices[value],
            SetId::EMPTY => usual(file.ty(info.ty)),
            default => ClassChoice { preferred: default, alternate: default },
        }
    }

    pub fn choose<const W: usize>(&mut self, file: &RegisterFile, lir: &Lir) {
        if !lir.has_mixed {
            return;
        }
        self.collect(lir);
        self.choices.grow(lir.values.len(), ClassChoice::default());
        for (value, info) in lir.values.entries().filter(|(_, info)| info.is(ValueFlags::MIXED)) {
            self.choices[value] =
                self.cheapest::<W>(file, value, file.ty(info.ty), info.is(ValueFlags::CONSTANT));
        }
    }

    fn collect(&mut self, lir: &Lir) {
        self.first_demands.refill(lir.values.len(), None.into());
        self.demands.clear();
        for block in lir.all_blocks().iter() {
            let frequency = lir.blocks[block].frequency;
            let insts = lir.insts_of(block).iter().filter(|inst| !inst.is(InstFlags::TIED_COPY));
            for op in insts.flat_map(|inst| &lir.ops[inst.points()]) {
                if op.starts == SetId::EMPTY
                    || op.is(OpFlags::IMMEDIATE)
                    || !lir.values[op.value].is(ValueFlags::MIXED)
                {
                    continue;
                }
                let flags = op.flags & (OpFlags::DEF | OpFlags::FIXED | OpFlags::OR_MEMORY);
                let mut known = self.first_demands[op.value].expand();
                while let Some(id) = known
                    .filter(|&id| (self.demands[id].starts, self.demands[id].flags) != (op.starts, flags))
                {
                    known = self.demands[id].next.expand();
                }
                match known {
                    Some(id) => self.demands[id].frequency += frequency,
                    None => {
                        let demand = ClassUse {
                            starts: op.starts,
                            flags,
                            frequency,
                            next: self.first_demands[op.value],
                        };
                        self.first_demands[op.value] = self.demands.push(demand).into();
                    }
                }
            }
        }
    }

    fn cheapest<const W: usize>(
        &mut self,
        file: &RegisterFile,
        value: ValueId,
        ty: &TypeInfo,
        is_constant: bool,
    ) -> ClassChoice {
        let all = &self.demands;
        let first = self.first_demands[value].expand();
        let demands = || core::iter::successors(first, |&id| all[id].next.expand()).map(|id| &all[id]);
        let default = file.set::<W>(ty.default);
        let unasked = file.set::<W>(ty.unasked);
        // Registers that are entered only on request make a class only as some operand gives it.
        let is_open =
            |&set: &SetId| (file.set(set) - unasked).is_empty() || demands().any(|it| it.starts == set);
        self.costs.clear();
        self.costs.extend(ty.classes.iter().map(|&(set, _)| set).filter(is_open).map(|set| {
            (
                set,
                demands()
                    .map(|demand| {
                        demand.frequency
                            * price(ty, file.set::<W>(set), file.set(demand.starts), demand.flags)
                    })
                    .sum(),
            )
        }));
        let liking = |set: SetId| ((file.set(set) - default).is_empty(), file.set::<W>(set).len());
        let best =
            self.costs.iter().min_by(|a, b| a.1.total_cmp(&b.1).then_with(|| liking(b.0).cmp(&liking(a.0))));
        let Some(&(preferred, _)) = best else { return usual(ty) };

        let prices = ty.costs.usual();
        let in_memory = |demand: &ClassUse| match (
            demand.flags.contains(OpFlags::DEF),
            demand.flags.contains(OpFlags::OR_MEMORY),
        ) {
            _ if is_constant => prices.remat(),
            (false, false) => prices.load,
            (false, true) => prices.read_in_memory(),
            (true, false) => prices.store,
            (true, true) => prices.write_in_memory(),
        };
        let in_memory: f32 = demands().map(|demand| demand.frequency * in_memory(demand)).sum();
        // What lies outside both the default class and the preferred one is for waiting, not for work.
        let least = file.set::<W>(preferred);
        let most = default | file.set(preferred);
        let is_wider = |set: Mask<W>| (least - set).is_empty() && (set - most).is_empty();
        let wider = self.costs.iter().filter(|&&(set, cost)| cost < in_memory && is_wider(file.set(set)));
        let alternate =
            wider.max_by_key(|(set, _)| file.set::<W>(*set).len()).map_or(preferred, |&(set, _)| set);
        ClassChoice { preferred, alternate }
    }
}

#[inline]
fn usual(ty: &TypeInfo) -> ClassChoice {
    let starts = if ty.default == SetId::EMPTY { ty.unasked } else { ty.default };
    ClassChoice { preferred: starts, alternate: starts }
}

/// The worst price of meeting a demand from these starts, judged by the first and the last that miss it.
fn price<const W: usize>(ty: &TypeInfo, starts: Mask<W>, wanted: Mask<W>, flags: OpFlags) -> f32 {
    let missing = starts - wanted;
    let (Some(first), Some(last), Some(there)) = (missing.first(), missing.last(), wanted.first()) else {
        return 0.0;
    };
    let one_way = |here| {
        if flags.contains(OpFlags::DEF) {
            ty.costs.transfer(there, here)
        } else {
            ty.costs.transfer(here, there)
        }
    };
    let worst = one_way(first).max(one_way(last));
    // The plan and the walk aim at a fixed register inside the class; a class of its own would only crowd it.
    if flags.contains(OpFlags::FIXED) && starts.has(there) {
        (worst - ty.costs.usual().copy).max(0.0)
    } else {
        worst
    }
}

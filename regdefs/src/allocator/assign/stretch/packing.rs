//! Gives each stay of a stretch a run that no other has at the same time.
//!
//! This colours an interval graph whose nodes have lists of colours. Taking the stays by their starts never fails
//! where all have one class and one width; elsewhere a short backtracking search may miss a packing.

use alloc::vec::Vec;

use super::stays::{Stay, StayId, Stays};
use crate::allocator::assign::choice::Chooser;
use crate::allocator::regfile::{Mask, Rank};

/// How many starts each search may try, for each stay.
const TRIES_PER_STAY: usize = 32;

#[derive(Default)]
pub struct Packing {
    order: Vec<StayId>,
    tries_left: usize,
}

impl Packing {
    /// Returns whether every stay has a start.
    pub fn pack<const W: usize>(&mut self, chooser: &Chooser<'_, W>, stays: &mut Stays<W>) -> bool {
        self.order.clear();
        self.order.extend(stays.all.keys().iter());
        // The first order moves the least, and the second takes the most constrained first.
        [true, false].into_iter().any(|moves_little| {
            self.order.sort_unstable_by_key(|&id| {
                let stay = &stays.all[id];
                let is_in_place = moves_little && place_of_input(chooser, stay, stay.starts).is_some();
                (stay.starts.len() > 1, !is_in_place, stay.starts.len(), stay.from, id)
            });
            self.tries_left = TRIES_PER_STAY * self.order.len();
            self.pack_from(0, chooser, stays)
        })
    }

    /// On failure, leaves the stays from this position on without starts.
    fn pack_from<const W: usize>(
        &mut self,
        at: usize,
        chooser: &Chooser<'_, W>,
        stays: &mut Stays<W>,
    ) -> bool {
        let Some(&id) = self.order.get(at) else { return true };
        let (facts, stay) = (chooser.facts, stays.all[id]);
        let rivals = stays.all.iter().filter(|other| other.from <= stay.to && stay.from <= other.to);
        let room = !rivals.fold(Mask::EMPTY, |all, other| all | other.taken(facts));
        let mut open = facts.fitting(stay.last, facts.fitting(stay.first, stay.starts, room), room);
        while self.tries_left > 0
            && let Some(start) = best_start(chooser, stays, &stay, open)
        {
            self.tries_left -= 1;
            stays.all[id].start = Some(start);
            if self.pack_from(at + 1, chooser, stays) {
                return true;
            }
            open -= Mask::of(start);
        }
        stays.all[id].start = None;
        false
    }
}

fn place_of_input<const W: usize>(chooser: &Chooser<'_, W>, stay: &Stay<W>, open: Mask<W>) -> Option<Rank> {
    open.member(chooser.state.registers.location(stay.first)).filter(|_| stay.is_brought)
}

fn best_start<const W: usize>(
    chooser: &Chooser<'_, W>,
    stays: &Stays<W>,
    stay: &Stay<W>,
    open: Mask<W>,
) -> Option<Rank> {
    let (facts, registers) = (chooser.facts, &chooser.state.registers);
    if let Some(start) = place_of_input(chooser, stay, open) {
        return Some(start);
    }
    // The registers whose values are needed after the stretch.
    let mut kept = registers.occupied();
    for other in stays.all.iter().filter(|other| other.is_brought) {
        match registers.location(other.first).expand() {
            Some(start) if other.ends_first => kept -= registers.run_at(start),
            None if !other.ends_first && !other.is_written => kept |= other.taken(facts),
            _ => {}
        }
    }
    let free = facts.fitting(stay.last, open, !kept);
    let chosen = chooser.choose(stay.last, None.into(), free, stays.now).map(|(start, _)| start);
    chosen.or_else(|| {
        let victim = chooser
            .victim(stay.last, open, kept & registers.occupied(), stays.now, |reg| registers.holder(reg));
        victim.map(|(start, _)| start)
    })
}

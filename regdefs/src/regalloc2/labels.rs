//! Answers `debug_value_labels` with `Output::debug_locations`.
//!
//! It reads the finished output, since there an edge's edits may come before its jump.

use ::regalloc2 as peer;
use peer::{MachineEnv, Output, PReg, ProgPoint};

use super::check::{read, rules};
use super::input::Adapter;
use crate::{Locations, Place, Slot, Value};

pub fn write(function: &impl peer::Function, env: &MachineEnv, output: &mut Output) {
    let labels = function.debug_value_labels();
    if labels.is_empty() {
        return;
    }
    let labels_of = |vreg: u32| {
        let from = &labels[labels.partition_point(|label| label.0.vreg() < vreg as usize)..];
        from.iter().take_while(move |label| label.0.vreg() == vreg as usize)
    };
    // Locations may always be left out, so they are no reason to fail.
    let Ok((allocation, slots)) = read(function, env, output) else { return };
    let (adapter, has_label) =
        (Adapter::new(function, env), |value: Value, _| labels_of(value.index).next().is_some());
    let (target, leeway) = rules(function, env);
    let locations = Locations::find(&target, &adapter, &allocation, Some(leeway), has_label);
    let found = &mut output.debug_locations;
    for stay in locations.iter().flat_map(Locations::ranges) {
        let alloc = match stay.place {
            Place::Reg(reg) => peer::Allocation::reg(PReg::from_index(reg.index())),
            Place::Slot(Slot::Client(index)) => peer::Allocation::reg(PReg::from_index(index as usize)),
            Place::Slot(Slot::Spill(slot)) => slots[slot as usize],
            Place::Constant(_) | Place::Nowhere => continue,
        };
        let first = peer::Inst(stay.insts[0].0);
        let last = peer::Inst(stay.insts[stay.insts.len() - 1].0);
        for &(_, start, end, label) in labels_of(stay.value.index) {
            let start = start.max(first);
            let end = end.min(last.next());
            if start < end {
                found.push((label, ProgPoint::before(start), ProgPoint::after(end.prev()), alloc));
            }
        }
    }
    // A label has one place at a time: the one that it came to first.
    found.sort_unstable();
    let mut latest = None;
    found.retain_mut(|(label, from, to, _)| {
        if let Some((_, end)) = latest.filter(|&(known, _): &(u32, ProgPoint)| known == *label) {
            *from = end.next().max(*from);
        }
        if from < to {
            latest = Some((*label, *to));
        }
        from < to
    });
}

//! Runs the edits of random parallel moves, and looks at what each place then has.

use alloc::{collections::BTreeMap, vec::Vec};

use super::{Anchor, Edits, Location, Moment, Move, Router, RoutingMover, SlotId, Staying, Ways};
use crate::allocator::analysis::Facts;
use crate::allocator::fixture::{analysed, value};
use crate::allocator::lir::ValueId;
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, Span};
use crate::{Edit, Inst, Place, Reg, Slot};

const VALUES: &str = "%0:i64, %1:i32, %2:i32, %3:i64, %4:i32, %5:i32, %6:i32, %7:i32 = op; ret";

/// The registers of a run, or the words of a slot.
fn cells(place: Place, words: usize) -> impl Iterator<Item = (Place, usize)> {
    (0..words).map(move |word| match place {
        Place::Reg(start) => (Place::Reg(Reg::from_index(start.index() + word)), 0),
        slot => (slot, word),
    })
}

fn place(facts: &Facts, location: Location) -> Place {
    match location {
        Location::Reg(start) => Place::Reg(facts.file.reg(start)),
        Location::Slot(slot) => Place::Slot(Slot::Spill(slot.as_u32())),
        other => unreachable!("no move here has {other:?}"),
    }
}

/// Puts most values in registers, while there are any, and the rest in slots of their own.
fn scatter(facts: &Facts, values: &[ValueId], rng: &mut fastrand::Rng) -> Vec<Location> {
    let mut room = !Mask::<2>::EMPTY;
    let mut slots = Vec::from_iter((0..values.len()).map(SlotId::new));
    rng.shuffle(&mut slots);
    let locate = |(&value, slot)| {
        let free = Vec::from_iter(facts.fitting(value, facts.file.set(facts.type_of(value).starts), room));
        let start = rng.choice(free).filter(|_| rng.u8(..4) > 0);
        room -= start.map_or(Mask::EMPTY, |start| facts.run(value, start));
        start.map_or(Location::Slot(slot), Location::Reg)
    };
    values.iter().zip(slots).map(locate).collect()
}

#[test]
fn every_value_arrives_whatever_cycles_runs_and_banks_are_in_the_way() {
    let facts = &analysed(VALUES);
    let mut mover = RoutingMover::default();
    let mut parked = 0;
    let values = Vec::from_iter((0..8).map(|number| value(facts, number)));
    let words = |ty| facts.file.ty(facts.file.type_id(ty).unwrap()).shape.bytes as usize / 4;
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut edits = Edits::default();
        values
            .iter()
            .for_each(|&value| _ = edits.slots.add([facts.lir.values[value].ty; 2], Span::default()));
        let [before, after] = [(); 2].map(|()| scatter(facts, &values, &mut rng));
        let mut starts = Mask::<2>::EMPTY;
        let mut holders = [ValueId::default(); 128];
        for ((&value, &from), &to) in values.iter().zip(&before).zip(&after) {
            match from {
                _ if from != to => mover.request(Move::new(value, from, to)),
                Location::Reg(start) => (starts, holders[start.index()]) = (starts | Mask::of(start), value),
                _ => {}
            }
        }
        let moment = Moment { anchor: Anchor::Before(Inst(0)), points: Span::default(), frequency: 1.0 };
        let router = Router { ways: Ways::regardless(facts), moment, edits: &mut edits };
        mover.flush(router, Staying { starts, holders: &holders, avoided: Mask::of(Rank::new(0)) }).unwrap();

        let contents = |locations: &[Location]| {
            let of = |(&value, &at)| {
                cells(place(facts, at), words(facts.client(value).ty))
                    .zip((0..).map(move |word| (value, word)))
            };
            BTreeMap::from_iter(values.iter().zip(locations).flat_map(of))
        };
        let mut state = contents(&before);
        for (ty, from, to) in edits
            .log
            .entries()
            .iter()
            .map(|entry| Edit::ends(entry.made.edit::<2>(facts, |slot| Slot::Spill(slot.as_u32()))))
        {
            let read = Vec::from_iter(cells(from, words(ty)).map(|cell| state[&cell]));
            state.extend(cells(to, words(ty)).zip(read));
        }
        assert!(contents(&after).iter().all(|(cell, held)| state.get(cell) == Some(held)), "seed {seed}");
        parked += usize::from(edits.slots.all().len() > values.len());
    }
    assert!(parked > 100, "only {parked} of the moves needed a slot of their own");
}

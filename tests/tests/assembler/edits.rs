//! Assembles each form of every edit that a description permits, in each mode and with each set of features.

use std::collections::HashSet;

use regdefs::{Address, Edit, Offset, RegSet, Slot, Target};
use regdefs_machines::assembly::{self, Direction, Output};

use crate::machines::{Isa, for_each_machine};

for_each_machine!(assemble_all);

fn assemble_all<const W: usize>(isa: &Isa<W>) {
    for target in targets(isa) {
        let slot = Address { base: target.frame_pointer().unwrap(), offset: Offset::default() };
        let forms = permitted(&target).into_iter().flat_map(|edit| {
            let rule = edit.rule(&target).unwrap();
            let sparing = rule.sparing_cost.map(|_| (edit, rule.destroys));
            [(edit, RegSet::EMPTY)].into_iter().chain(sparing)
        });
        let (header, mut texts) =
            isa.write_each(&target, forms, |out, (edit, live)| write(out, edit, slot, live));
        assert!(!texts.is_empty() && texts.iter().all(|text| !text.is_empty()));
        let mut seen = HashSet::new();
        texts.retain(|text| seen.insert(text.clone()));
        let complaints = isa.complaints(&target, &(header + &texts.concat()));
        assert!(complaints.is_empty(), "{target:?}\n{complaints:.2000}");
    }
}

/// Every mode with every set of features, each under the first convention that it allows.
fn targets<const W: usize>(isa: &Isa<W>) -> Vec<Target<W>> {
    let machine = isa.syntax.machine();
    let mut targets = Vec::new();
    for mode in machine.modes() {
        let bare = machine.conventions().find_map(|convention| machine.target(mode, convention)).unwrap();
        assert!(machine.features().all(|feature| !bare.has_feature(feature)));
        for chosen in 0..1 << machine.feature_count() {
            let features = machine.features().filter(|feature| chosen >> feature.index() & 1 != 0);
            let target = features.fold(bare, Target::with);
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
    }
    targets
}

/// `slot` is where the edit's slot is, if it has one. A constant is 5.
pub fn write<const W: usize>(
    out: &mut Output<'_, W>,
    edit: Edit,
    slot: Address,
    live: RegSet<W>,
) -> assembly::Result {
    out.set_live(live);
    match edit {
        Edit::Move { ty, from, to } => out.copy(ty, to, from),
        Edit::Load { ty, to, .. } => out.access(Direction::Load, ty, to, slot),
        Edit::Store { ty, from, .. } => out.access(Direction::Store, ty, from, slot),
        Edit::Remat { value, to } => out.constant(value.ty, to, 5),
    }
}

/// Fixed registers count too, since an operand may name one.
pub fn permitted<const W: usize>(target: &Target<W>) -> Vec<Edit> {
    let slot = Slot::Spill(0);
    let mut edits = Vec::new();
    for ty in target.machine().types() {
        edits.extend(target.loadable(ty).iter().map(|to| Edit::Load { ty, from: slot, to }));
        edits.extend(target.storable(ty).iter().map(|from| Edit::Store { ty, from, to: slot }));
        for from in target.fits(ty) {
            edits.extend(target.move_destinations(ty, from).iter().map(|to| Edit::Move { ty, from, to }));
        }
    }
    edits
}

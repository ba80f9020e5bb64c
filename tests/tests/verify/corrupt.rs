//! The checker accepts right allocations, and rejects them once corrupted in any way.

use regdefs::{
    Allocation, AllocationParts, Edit, Inst, Locations, Place, Reg, Root, Slot, Target, Type, check, text,
};

use crate::case::Case;
use crate::execute::execute_steps;
use crate::program::Program;
use crate::rng::Rng;
use crate::targets::{TOY, for_each_seed, toy::registers as r};

/// `right` must pass. With each replacement made in it, it must fail with the message that follows.
#[track_caller]
pub fn rejects(right: &str, corruptions: &[(&str, &str, &str)]) {
    let verdict = |text: &str| {
        let parsed = text::parse(&TOY, text).unwrap_or_else(|mistake| panic!("{mistake}\n{text}"));
        check(&TOY, &Program::of(&parsed.function), &parsed.allocation.unwrap())
            .map_err(|fault| fault.to_string())
    };
    assert_eq!(verdict(right), Ok(()));
    for (old, new, message) in corruptions {
        assert!(right.contains(old), "the text lacks `{old}`");
        let verdict = verdict(&right.replace(old, new));
        assert!(
            verdict.as_ref().is_err_and(|fault| fault.contains(message)),
            "`{old}` to `{new}`: {verdict:?}"
        );
    }
}

#[test]
fn a_constraint_that_is_not_met() {
    let right = "
        + slot0 4 align 4
        + used r0, r1, r2, r3
        %a:i32 @r2 [r2], %b:i32 in LOW [r1], %c:i32 in memory [slot0], %d:i32 in client0 [client0] = op
        %e:i32 tied 2 [r2], %f:i64 [r0] = op %a [r2], @sp [sp]
        %g:i8 [r3] = op %c or memory [slot0]
        ret";
    rejects(
        right,
        &[
            ("@r2 [r2]", "@r2 [r3]", "inst0, operand 0: r3 is not allowed for %0"),
            ("LOW [r1]", "LOW [r3]", "inst0, operand 1: r3 is not allowed"),
            ("in memory [slot0]", "in memory [r3]", "inst0, operand 2: r3 is not allowed"),
            ("client0 [client0]", "client0 [client1]", "inst0, operand 3: its place is not allowed"),
            ("tied 2 [r2]", "tied 2 [r3]", "inst1, operand 0: it is not where operand 2 is"),
            ("i64 [r0]", "i64 [r5]", "i64 does not fit at r5"),
            ("i64 [r0]", "i64 in LOW [r3]", "r3 is not allowed"),
            ("@sp [sp]", "@sp [zero]", "not in the register that it names"),
            ("@sp [sp]", "@r3 [r3]", "its register must be fixed"),
            ("i8 [r3]", "i8 [sp]", "sp is not allowed"),
            ("i8 [r3]", "i8 [v0]", "i8 does not fit at v0"),
            ("i8 [r3]", "i8 [none]", "it has no place"),
            ("i8 [r3]", "i8 @zero [zero]", "constant register"),
            (" or memory", "", "inst2, operand 1: its place is not allowed"),
        ],
    );
}

#[test]
fn operands_that_overlap() {
    let right = "
        + used r0, r1, r2, r3
        %a:i32 [r0], %b:i32 [r1], %p:i64 [r2] = op
        %c:i32 [r0] = op %a [r0], %a [r0], %b [r1]
        %d:i32 tied 1 [r0] = op %c [r0], %c [r0]
        %e:i32 [r0], %e [r0] = op
        ret";
    rejects(
        right,
        &[
            ("%b:i32 [r1]", "%b:i32 [r3]", "inst0, operand 2: it overlaps operand 1"),
            ("%c:i32 [r0]", "%c:i32 early [r0]", "overlaps"),
            ("%a [r0], %b", "%a late [r0], %b", "overlaps"),
            ("tied 1", "tied 1 early", "overlaps"),
            (", %e [r0]", ", %e [r1]", "writes the same value elsewhere"),
        ],
    );
}

#[test]
fn a_value_that_is_overwritten_or_stale() {
    let right = "
        + slot0 4 align 4
        + used r0, r1, r2
        %a:i32 [r0] = op
        %b:i32 [r1] = op
        inc mod %a [r0]
        + after store i32 slot0 <- r0
        op !clobbers(r0)
        + before load i32 r2 <- slot0
        ret %a [r2], %b [r1]";
    rejects(
        right,
        &[
            ("%b:i32 [r1]", "%b:i32 [r0]", "does not reach this place"),
            (
                "clobbers(r0)",
                "clobbers(r1)",
                "inst4, operand 1: %1 from inst1 does not reach this place, which is overwritten at or beside inst3",
            ),
            (
                "inc mod %a [r0]\n        + after store i32 slot0 <- r0",
                "+ before store i32 slot0 <- r0\ninc mod %a [r0]",
                "%0 from inst2",
            ),
            ("+ before load i32 r2 <- slot0", "", "%0 from inst2 does not reach"),
            ("+ after store i32 slot0 <- r0", "", "%0 from inst2 does not reach"),
            ("store i32", "store i8", "%0 from inst2 does not reach"),
            ("ret %a [r2], %b [r1]", "ret %a [r1], %b [r2]", "does not reach"),
        ],
    );
}

#[test]
fn a_wrong_edge_or_loop() {
    let right = "
        + used r0, r1, r2, r3
        %a:i32 [r0], %b:i32 [r1], %c:i32 [r3] = op
        jump -> loop(%a, %b)
        loop(%x:i32, %y:i32):
        op %c [r3], %x [r0]
        br -> loop(%y, %x), exit
        + edge 0 move i32 r2 <- r0
        + edge 0 move i32 r0 <- r1
        + edge 0 move i32 r1 <- r2
        exit:
        ret %y [r1]";
    rejects(
        right,
        &[
            ("+ edge 0 move i32 r1 <- r2", "", "does not reach"),
            ("+ edge 0 move i32 r1 <- r2", "+ edge 1 move i32 r1 <- r2", "does not reach"),
            ("r2 <- r0\n", "r2 <- r0\n+ edge 0 move i32 r3 <- r0\n", "inst2, operand 0: %2 from inst0"),
            ("loop(%a, %b)", "loop(%b, %a)", "does not reach"),
            ("loop(%a, %b)", "loop(%a)", "block0, edge 0: the arguments do not match"),
            ("ret %y [r1]", "ret %y [r1]\n+ after move i32 r2 <- r0", "an edit follows a terminator"),
        ],
    );
}

#[test]
fn a_value_may_be_garbage_only_where_it_is_undefined() {
    let right = "
        + slot0 4 align 4
        + used r0
        br -> set, skip
        set:
        %a:i32 [r0] = op
        + after store i32 slot0 <- r0
        jump -> join
        skip:
        nop
        jump -> join
        join:
        + before load i32 r0 <- slot0
        ret %a [r0]";
    rejects(right, &[("nop", "%a [r0] = op", "%0 from inst3 does not reach")]);
}

#[test]
fn a_call_or_clobber_that_is_ignored() {
    let right = "
        + saves r4:32, lr:32, v1:64
        + used r0, r1, r4, v1
        %a:i32 [r4], %b:i32 [r1], %d:f64 [v1] = op
        %c:i32 @r0 [r0] = call %b [r1]
        ret %a [r4], %d [v1]";
    rejects(
        right,
        &[
            ("call %b [r1]", "call %b [r1] !call(greedy)", "%0 from inst0 does not reach"),
            ("%d:f64", "%d:v128", "%2 from inst0 does not reach"),
            ("@r0 [r0]", "[r0]", "inst1, operand 0: it lies in what the instruction destroys"),
            (
                "call %b [r1]",
                "call %b late [r1]",
                "inst1, operand 1: it lies in what the instruction destroys",
            ),
            ("ret %a", "op !clobbers(r5)\nret %a", "r5 is destroyed but not saved"),
            ("r4:32, ", "", "r4 is destroyed but not saved"),
            ("lr:32, ", "", "lr is destroyed but not saved"),
            ("v1:64", "v1:32", "v1 is saved at 32 bits, not 64"),
            ("v1:64", "v1:64, v2:64", "v2 is saved without need"),
            ("used r0, r1", "used r0", "r1 is missing from the used registers"),
            ("used r0, r1", "used r0, r1, r2", "r2 is listed as used"),
            ("used r0, r1", "used r1, r0", "in order"),
        ],
    );
    rejects(
        "+ saves r4:32, lr:32\ncall !call(greedy)\nret",
        &[("r4:32, ", "", "r4 is destroyed but not saved")],
    );
}

#[test]
fn an_edit_that_is_no_instruction() {
    let right = "
        .const %k:i32 in LOW
        + slot0 8 align 8
        + slot1 8 align 8
        + used r0, r1, r2, r3
        %p:i64 [r0] = op
        + after move i64 r2 <- r0
        + after store i64 slot0 <- r2
        + before remat r1 <- %k
        ret %k [r1]";
    rejects(
        right,
        &[
            ("r2 <- r0", "r1 <- r0", "inst0: edit 0 after it: its source and destination overlap"),
            ("move i64 r2", "move i64 v0", "i64 does not fit at v0"),
            ("move i64 r2", "move i32 sp", "it touches sp"),
            ("store i64 slot0 <- r2", "store i32 slot0 <- r5", "edit 1 after it: no one instruction does it"),
            ("store i64 slot0", "store i64 slot2", "slot 2 is out of range"),
            ("store i64 slot0", "store i64 client0", "it touches a client slot"),
            ("slot0 8 align 8", "slot0 4 align 8", "too small or misaligned"),
            ("slot0 8 align 8", "slot0 8 align 1", "too small or misaligned"),
            ("move i64 r2 <- r0", "load i64 r2 <- slot1", "a slot that is never written"),
            ("remat r1", "remat r2", "not a constant that can be made in r2"),
            ("remat r1", "remat r0", "constant %0 does not reach"),
            ("ret %k [r1]", "ret mod %k [r1]", "it changes a constant"),
            ("ret %k [r1]", "ret %k [r4]", "constant %0 is never put here"),
            (".const %k:i32 in LOW", "%k:i32 [r1] = op", "not a constant"),
            ("ret %k [r1]", "ret %k [const %k]", "its place is not allowed"),
        ],
    );
}

#[test]
fn a_copy_that_is_wrongly_deleted_or_propagated() {
    let right = "
        .const %k:i32
        .const %j:i32
        + used r0, r1, r2
        %a:i32 [r0], %p:i64 [r1] = op
        %b:i32 [none] = copy %a [none] !deleted
        %low:i8 [none] = copy %p [none] !deleted
        %c:i32 [none] = copy %k [none] !deleted
        nop
        ret %a [r0], %b [r0], %low [r1], %c or const [const %k]";
    rejects(
        right,
        &[
            ("nop", "inc mod %a [r0]", "does not reach"),
            ("%low [r1]", "%low [r2]", "does not reach"),
            ("= copy %a", "= neg %a", "inst1: it is deleted, but is not a copy"),
            ("[const %k]", "[const %j]", "constant %0 does not reach"),
            ("%a [none] !deleted", "%a [none]", "it has no place"),
        ],
    );
}

#[test]
fn a_wrong_part_swap_or_borrowed_place() {
    let right = "
        + used r0, r1, r2, r3
        %p:i64 part 0 fresh [r0] = op
        %p part 1 [r1] = op
        %a:i32 [r2], %b:i32 @sp [sp] = op
        + after move i32 r3 <- sp
        op %a commutes 1 [r3], %b [r2] !swapped
        + before store i32 client0 <- r2
        op %a in client0 [client0]
        ret %p [r0]";
    rejects(
        right,
        &[
            ("part 1 [r1]", "part 1 [r2]", "does not reach"),
            ("part 1 [r1]", "part 2 [r2]", "no such part"),
            (" !swapped", "", "does not reach"),
            (" commutes 1", "", "it is swapped, but has no commuting uses"),
            ("+ after move", "+ before move", "inst3: edit 0 before it: it touches sp"),
            ("ret %p", "op %a in client0 [client0]\nret %p", "overwritten at or beside inst4"),
        ],
    );
}

#[test]
fn a_copy_of_a_part_that_is_wrongly_deleted() {
    let right = "
        + used r0, r1, r2, r3
        %a:i32 [r0], %b:i32 [r1] = op
        %p:i64 part 0 fresh [r0] = copy %a [r0] !deleted
        %p part 1 [r1] = copy %b [r1] !deleted
        %q:i64 [r2] = copy %p part 0 span 2 [r0]
        %high:i8 [r3] = copy %q part 1 [r3] !deleted
        nop
        ret %p [r0], %high [r3]";
    rejects(
        right,
        &[
            ("copy %b [r1]", "copy %b [r2]", "inst2: it is a deleted copy of a part, but"),
            ("copy %b [r1]", "copy %a [r1]", "%0 from inst0 does not reach"),
            ("%q part 1 [r3]", "%q part 0 [r3]", "does not reach"),
            ("nop", "inc mod %b [r1]", "does not reach"),
            ("nop", "op !clobbers(r0)", "does not reach"),
            ("span 2", "span 3", "no such part"),
            ("span 2", "span 0", "no such part"),
            (
                "%q:i64 [r2] = copy %p part 0 span 2 [r0]",
                "%q:i64 [r2] = op\nop %q part 0 span 2 in LOW [r1]",
                "not allowed",
            ),
        ],
    );
}

const SHRINK_WRAPPED: &str = "
    + slot0 4 align 4
    + saves r4:32, lr:32
    + prologue slow
    + used r0, r1, r4
    %a:i32 [r0] = early
    br -> slow, exit
    + edge 0 move i32 r1 <- r0
    slow:
    + before move i32 r4 <- r1
    + before store i32 slot0 <- r4
    call
    br -> exit, stop
    + edge 0 load i32 r0 <- slot0
    stop:
    ret %a [r4]
    exit:
    late
    ret %a [r0]";

#[test]
fn a_frame_that_is_needed_outside_its_region() {
    let wrong_when_run = [
        ("late", "call", "inst5: it is a call outside"),
        ("late", "late !clobbers(r4)", "inst5: r4 is saved, but is written outside"),
        ("late", "%b:i32 [r4] = late", "inst5, operand 0: r4 is saved, but"),
        ("late", "%b:i32 in memory [slot0] = late", "a spill slot is named outside"),
        ("r1 <- r0\n", "r1 <- r0\n+ edge 0 move i32 r4 <- r0\n", "block0, edge 0: r4 is saved, but"),
        ("r1 <- r0\n", "r1 <- r0\n+ edge 0 store i32 slot0 <- r0\n", "a spill slot is named outside"),
        ("prologue slow", "prologue stop", "outside the framed region"),
        ("-> exit, stop", "-> exit, stop, slow\n+ edge 2 move i32 r1 <- r4", "lies on a cycle"),
    ];
    rejects(SHRINK_WRAPPED, &wrong_when_run);
    let runs = |text: &str| {
        let parsed = text::parse(&TOY, text).unwrap();
        let program = Program::of(&parsed.function);
        let allocation = parsed.allocation.unwrap();
        let printed = text::print(&TOY, &program, Some(&allocation)).to_string();
        assert_eq!(text::parse(&TOY, &printed).unwrap().allocation.unwrap(), allocation);
        (0..32).all(|path| execute_steps(&TOY, &Case::of(program.clone()), &allocation, None, path).is_ok())
    };
    assert!(runs(SHRINK_WRAPPED));
    for (old, new, _) in wrong_when_run {
        assert!(!runs(&SHRINK_WRAPPED.replace(old, new)), "`{old}` to `{new}`");
    }

    // Only the framed path defines the value, so only the epilogue stands between its def and its use.
    let carried_out = "
        + saves r4:32
        + used r4
        br -> slow, exit
        slow:
        %a:i32 [r4] = op
        jump -> exit
        exit:
        ret %a [r4]";
    let late = "+ prologue slow\n+ used";
    rejects(
        carried_out,
        &[
            ("+ used", late, "overwritten at or beside block1, edge 0"),
            ("ret %a [r4]", "ret %a [r4]\ndead:\nret\n+ prologue dead", "is never reached"),
        ],
    );
    assert!(runs(carried_out) && !runs(&carried_out.replace("+ used", late)));
}

#[test]
fn locations_name_the_places_that_hold_a_whole_value() {
    let parsed = text::parse(
        &TOY,
        "
        + slot0 8 align 8
        + used r0, r1, r2, r3
        %p:i64 [r0] = op
        + after store i64 slot0 <- r0
        op %p [r0]
        %low:i32 [none] = copy %p [none] !deleted
        op %low [r0]
        + before load i64 r2 <- slot0
        ret %p [r2]",
    )
    .unwrap();
    let locations =
        Locations::new(&TOY, &Program::of(&parsed.function), parsed.allocation.as_ref().unwrap()).unwrap();
    let at = |name, inst| Vec::from_iter(locations.at(parsed.value(name).unwrap(), Inst(inst)));
    let r0 = Place::Reg(r::R0.any());
    let r2 = Place::Reg(r::R2.any());
    let slot = Place::Slot(Slot::Spill(0));
    assert_eq!(
        [0, 1, 3, 4, 5].map(|inst| at("p", inst)),
        [vec![], vec![r0, slot], vec![slot], vec![r2], vec![]]
    );
    assert_eq!([2, 3, 4].map(|inst| at("low", inst)), [vec![], vec![r0], vec![]]);
    let stays =
        Vec::from_iter(locations.ranges_of(parsed.value("p").unwrap()).map(|stay| (stay.place, stay.insts)));
    assert_eq!(stays, [(r0, &[Inst(1)][..]), (r2, &[Inst(4)]), (slot, &[Inst(1), Inst(2), Inst(3)])]);
}

/// Some corruptions are harmless, so the interpreter says which are not.
#[test]
fn no_random_corruption_that_breaks_the_code_is_accepted() {
    let seen = for_each_seed!(264, |Trial { target, generator, seed, judge, .. }| {
        let case = generator.sound().case();
        let program = &case.program;
        let rng = &mut Rng::new(!seed);
        let right = AllocationParts::from(
            judge.allocators[1].1.run(target, program).map_err(|error| error.to_string())?,
        );
        for _ in 0..6 {
            let mut parts = right.clone();
            corrupt(target, &mut parts, rng);
            let allocation = Allocation::from(parts);
            if let Err(fault) = check(target, program, &allocation) {
                let is_runnable = fault.to_string().contains("does not reach");
                if is_runnable && execute_steps(target, &case, &allocation, None, 0).is_err() {
                    judge.note("confirmed");
                }
                continue;
            }
            let locations = Locations::new(target, program, &allocation).ok();
            (0..2)
                .try_for_each(|path| execute_steps(target, &case, &allocation, locations.as_ref(), path))
                .map_err(|fault| {
                format!("accepted, but {fault}\n{:#}", text::print(target, program, Some(&allocation)))
            })?;
        }
        Ok(())
    });
    let confirmed = seen["confirmed"];
    assert!(
        confirmed >= crate::seeds(264).count() / 2,
        "the interpreter confirmed only {confirmed} rejections"
    );
}

fn corrupt<const W: usize>(target: &Target<W>, parts: &mut AllocationParts, rng: &mut Rng) {
    let reg =
        rng.choose(parts.used.clone()).filter(|_| !rng.one_in(8)).unwrap_or(Reg::from_index(rng.below(1100)));
    let slot = match rng.one_in(4) {
        true => Slot::Client(rng.below(8) as u32),
        false => Slot::Spill(rng.below(parts.slots.len() + 1) as u32),
    };
    let maps = parts.insts.iter_mut().map(|inst| &mut inst.stack_map).filter(|map| !map.is_empty());
    if let Some(map) = rng.choose(maps).filter(|_| rng.one_in(3)) {
        let at = rng.below(map.len());
        let moved = Root { place: rng.pick(&[Place::Reg(reg), Place::Slot(slot)]), ..map[at] };
        match rng.below(3) {
            0 => _ = map.remove(at),
            1 => map[at] = moved,
            _ => map.push(moved),
        }
        return;
    }
    let ty = Type::from_index(rng.below(target.machine().type_count() + 1));
    if rng.one_in(4) {
        let Some(inst) = rng.choose(&mut parts.insts) else { return };
        match rng.below(6) {
            0 => inst.deleted ^= true,
            1 => inst.swapped ^= true,
            2 => _ = inst.places.pop(),
            _ => {
                let place =
                    rng.pick(&[Place::Reg(reg), Place::Reg(reg), Place::Slot(slot), Place::Constant(0)]);
                rng.choose(&mut inst.places).into_iter().for_each(|old| *old = place);
            }
        }
        return;
    }
    let lists = parts.insts.iter_mut().flat_map(|inst| [&mut inst.before, &mut inst.after]);
    let Some(list) =
        rng.choose(lists.chain(parts.edges.iter_mut().flatten()).filter(|list| !list.is_empty()))
    else {
        parts.saves.pop();
        return;
    };
    let at = rng.below(list.len());
    match (rng.below(6), &mut list[at]) {
        (0, _) => _ = list.remove(at),
        (1, _) => rng.shuffle(list),
        (2, Edit::Move { ty: old, .. } | Edit::Load { ty: old, .. } | Edit::Store { ty: old, .. }) => {
            *old = ty
        }
        (3, Edit::Load { from: old, .. } | Edit::Store { to: old, .. }) => *old = slot,
        (4, Edit::Move { from, .. }) | (_, Edit::Store { from, .. }) => *from = reg,
        (_, Edit::Move { to, .. } | Edit::Load { to, .. } | Edit::Remat { to, .. }) => *to = reg,
    }
}

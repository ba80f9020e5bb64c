//! Checks that no value is needed in a register [on request](Target::on_request) without a request.
//!
//! Needs: the code is otherwise right. Promises: a value that is read from such a register, moved through it or left
//! to wait in it belongs to a family with a request. A *family* is the values that copies, block arguments, ties and
//! commuting pairs join, since an allocator may give those one place. A *request* is a constraint that allows such a
//! register, or a type whose values go there unasked. A family with a value that may be undefined is not judged.

use alloc::vec::Vec;

use super::error::{CheckError, require};
use super::flow::Solution;
use super::program::{Action, Program};
use crate::function::insts;
use crate::{Allocation, Class, Constraint, Function, Operand, Place, RegSet, Site, Target, Value};

pub(super) fn check<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    allocation: &Allocation,
    program: &Program,
    solution: &mut Solution<'_>,
) -> Result<(), CheckError> {
    let guarded = target.on_request() & allocation.used().iter().copied().collect();
    if guarded.is_empty() {
        return Ok(());
    }
    let mut families = Families::new(program.values.count());
    note_types(target, function, program, &mut families);
    for inst in insts(function) {
        let operands = Vec::from_iter(function.operands(inst));
        note_operands(target, &operands, allocation.places(inst), &mut families);
    }
    for action in program.listing.actions() {
        if let Action::Rename(renames) = action {
            program.listing.renames(renames).iter().for_each(|rename| families.join(rename.to, rename.from));
        }
    }
    // An undefined value is traced to wherever the last user of its place has been.
    solution.maybe_undefined(program).into_iter().for_each(|value| families.request(value));
    for need in solution.tracer.needs().all() {
        let Some(reg) = program.cells.reg(need.cell).filter(|&reg| guarded.contains(reg)) else { continue };
        require!(
            families.has_request(need.value),
            Site::Function,
            "%{} is in {}, which a value enters only on request, but no operand of it or of a copy asks for that",
            need.value,
            target.machine().name(reg)
        );
    }
    Ok(())
}

/// The requests of types, and of the classes in which constants are made.
fn note_types<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    program: &Program,
    families: &mut Families,
) {
    let enters_unasked =
        |ty| target.unasked_starts(ty).iter().any(|start| is_request(target, target.run(ty, start)));
    let by_type = Vec::from_iter(target.machine().types().map(enters_unasked));
    for index in 0..program.values.count() as u32 {
        let Some(ty) = program.values.ty(index) else { continue };
        let class = function.constant(Value::new(index, ty));
        if by_type[ty.index()] || class.is_some_and(|class| class_is_request(target, class)) {
            families.request(index);
        }
    }
}

fn note_operands<const W: usize>(
    target: &Target<W>,
    operands: &[Operand],
    places: &[Place],
    families: &mut Families,
) {
    for (operand, &place) in operands.iter().zip(places) {
        let Some(value) = operand.value else { continue };
        let (is_asked, tie) = match (operand.constraint, place) {
            (Constraint::Reg(_), _) => (is_request(target, operand.named_registers(target)), None),
            (Constraint::Class(class), _) => (class_is_request(target, class), None),
            // A wider def may reach a register that its use does not.
            (Constraint::Tied(to), Place::Reg(start)) => {
                (is_request(target, target.run(value.ty, start)), Some(to))
            }
            (Constraint::Tied(to), _) => (false, Some(to)),
            _ => (false, None),
        };
        if is_asked {
            families.request(value.index);
        }
        let partners = [tie, operand.wished_tie().map(|wish| wish.0), operand.commuting_partner()];
        for partner in partners.into_iter().filter_map(|at| operands.get(usize::from(at?))?.value) {
            families.join(value.index, partner.index);
        }
    }
}

fn is_request<const W: usize>(target: &Target<W>, allowed: RegSet<W>) -> bool {
    !allowed.is_disjoint(target.on_request())
}

fn class_is_request<const W: usize>(target: &Target<W>, class: Class) -> bool {
    target.machine().owns_class(class) && is_request(target, target.machine().members(class))
}

/// A union-find forest of values, in which those with a request hang from one extra root.
struct Families {
    /// A parent's number is never lower than its child's, so that root is the last.
    parents: Vec<u32>,
}

impl Families {
    fn new(value_count: usize) -> Self {
        Self { parents: (0..=value_count as u32).collect() }
    }

    fn requester(&self) -> u32 {
        self.parents.len() as u32 - 1
    }

    fn request(&mut self, value: u32) {
        self.join(value, self.requester());
    }

    fn has_request(&mut self, value: u32) -> bool {
        self.root(value) == self.requester()
    }

    fn join(&mut self, a: u32, b: u32) {
        let a = self.root(a);
        let b = self.root(b);
        self.parents[a.min(b) as usize] = a.max(b);
    }

    fn root(&mut self, mut value: u32) -> u32 {
        while self.parents[value as usize] != value {
            let grandparent = self.parents[self.parents[value as usize] as usize];
            self.parents[value as usize] = grandparent;
            value = grandparent;
        }
        value
    }
}

//! Checks one edit by itself.
//!
//! Needs: the loans of the instruction beside it. Promises: the target has the edit, its type fits both ends, and
//! it may touch them. Whether it moves the right value is for the flow to say.

use super::client_slots::Visitor;
use super::loans::Loans;
use super::places::Places;
use crate::check::error::{CheckError, require};
use crate::check::program::Pieces;
use crate::check::subject::Subject;
use crate::{Edit, Function, Site};

/// Gives its destination and its source.
#[inline]
pub fn check<const W: usize>(
    &Subject { target, function, .. }: &Subject<'_, W, impl Function>,
    places: &mut Places<'_, W>,
    loans: &mut Loans<'_, W>,
    edit: Edit,
    site: Site,
) -> Result<(Pieces, Pieces), CheckError> {
    let (ty, source, destination) = edit.ends();
    let to = places.find(ty, destination, site)?;
    loans.touch(places, ty, to, Visitor::Store, site)?;
    let from = places.find(ty, source, site)?;
    loans.touch(places, ty, from, Visitor::Reader, site)?;
    let exists = match edit {
        Edit::Move { from: a, to: b, .. } => {
            let apart = a.index() + from.len() <= b.index() || b.index() + to.len() <= a.index();
            require!(apart, site, "its source and destination overlap");
            target.move_cost(ty, a, b).is_some()
        }
        Edit::Load { to, .. } => target.load_cost(ty, to).is_some(),
        Edit::Store { from, .. } => target.store_cost(ty, from).is_some(),
        Edit::Remat { value, to: reg } => {
            let machine = target.machine();
            let of_address = || function.address(value).map(|_| target.default_class(value.ty));
            let class = function.constant(value).or_else(of_address).filter(|&it| machine.owns_class(it));
            let within = class.is_some_and(|class| places.lies_in(to, machine.members(class)));
            require!(within, site, "{value} is not a constant that can be made in {}", machine.name(reg));
            true
        }
    };
    require!(exists, site, "no one instruction does it");
    Ok((to, from))
}

//! Turns the moves that the walk asks for into edits that the machine has.

mod log;
mod parallel;
mod request;
mod route;
mod routed;
mod slots;
#[cfg(test)]
mod tests;
mod ways;

pub use self::log::{Edits, LoggedEdit, Moment, held};
pub use self::parallel::{Emitter, Mover};
pub use self::request::{Location, Move, Purpose};
pub use self::route::Router;
pub use self::routed::{RoutingMover, Staying};
pub use self::slots::{SlotId, Slots};
pub use self::ways::Ways;
pub use super::flags::Anchor;

//! Turns the moves that the walk asks for into edits that the machine has.

mod log;
mod parallel;
mod route;
mod routed;
mod slots;
#[cfg(test)]
mod tests;
mod ways;

pub use self::log::{EditLog, LoggedEdit, Moment, Purpose, held};
pub use self::parallel::{Emitter, Mover};
pub use self::route::{Location, Move, Router};
pub use self::routed::{RoutingMover, Staying};
pub use self::slots::{SlotId, Slots};
pub use self::ways::Ways;
pub use super::flags::Anchor;

/// What moves write to: the edits, and the slots that those name.
#[derive(Default)]
pub struct Edits {
    pub log: EditLog,
    pub slots: Slots,
}

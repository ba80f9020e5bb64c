//! Values in memory: where each waits, where it is stored, and which slots can be one.

mod backing;
mod sharing;
mod stores;

pub use self::backing::Backing;
pub use self::sharing::SlotSharing;
pub use self::stores::{DefSite, StorePlacer, Walked};

//! What a random function may contain, and how thickly.

use crate::rng::Rng;

macro_rules! features {
    ($($(#[$doc:meta])* $name:ident: $kind:ident $odds:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Feature { $($(#[$doc])* $name,)* }

        /// Each with its kind, and one in how many chances it takes where it is thickest.
        const TABLE: &[(Kind, usize)] = &[$((Kind::$kind, $odds),)*];
    };
}

#[derive(Clone, Copy)]
enum Kind {
    /// Any compiler's code has it.
    Plain,
    Special,
    /// It may make the function break a rule.
    Risky,
}

features! {
    Constants: Plain 5,
    Copies: Plain 3,
    Calls: Plain 5,
    Clobbers: Plain 6,
    Classes: Plain 3,
    FixedRegisters: Plain 4,
    Ties: Plain 2,
    Frequencies: Special 1,
    Reassignment: Special 2,
    /// Values that are read where they may have had no def.
    Undefined: Special 12,
    UnreachableBlocks: Special 8,
    LoopsToEntry: Special 1,
    /// Types that take several registers.
    Runs: Special 1,
    Parts: Special 4,
    PartCopies: Special 3,
    Memory: Special 4,
    /// Operands in client slots, and in registers that are not allocatable.
    Borrowing: Special 10,
    /// Late uses and early defs.
    Moments: Special 3,
    Commuting: Special 1,
    Alternatives: Special 1,
    Flags: Special 3,
    Homes: Special 1,
    NamedHomes: Special 2,
    References: Special 1,
    DerivedPointers: Special 3,
    Anywhere: Special 4,
    EdgeDefs: Special 1,
    EdgeClobbers: Special 2,
    UnsplittableEdges: Special 1,
    StackArguments: Special 1,
    TailCalls: Special 1,
    Popping: Special 2,
    Addresses: Special 1,
    ReturnsTwice: Special 2,
    DynamicFrames: Special 4,
    /// Edges that cannot be split, whether or not they would need code.
    RiskyEdges: Risky 1,
    /// References that may be undefined at a safepoint, or be read late from where no root may be.
    RiskyReferences: Risky 1,
    /// Locals that are too small for a tied def, and other values tied into homes.
    RiskySlots: Risky 1,
}

/// By feature, one in how many chances it takes; 0 for never.
pub struct Odds([usize; TABLE.len()]);

impl Odds {
    pub const RISKY: [Feature; 3] = [Feature::RiskyEdges, Feature::RiskyReferences, Feature::RiskySlots];

    /// A fifth of all functions have no special feature, and another fifth have few.
    pub fn draw(rng: &mut Rng) -> Self {
        let eighths = rng.pick(&[0, 1, 3, 4, 6]);
        let mut odds = Self(std::array::from_fn(|feature| {
            let (kind, thickest) = TABLE[feature];
            let is_drawn = match kind {
                Kind::Plain => !rng.one_in(4),
                Kind::Special => rng.below(8) < eighths,
                Kind::Risky => rng.below(32) < eighths,
            };
            if is_drawn { thickest * rng.pick(&[1, 1, 2, 4]) } else { 0 }
        }));
        for (feature, needed) in [
            (Feature::ReturnsTwice, Feature::Calls),
            (Feature::DerivedPointers, Feature::References),
            (Feature::PartCopies, Feature::Runs),
            (Feature::RiskyEdges, Feature::EdgeDefs),
            (Feature::RiskyReferences, Feature::References),
            (Feature::RiskySlots, Feature::Borrowing),
        ] {
            if odds.of(feature) > 0 && odds.of(needed) == 0 {
                odds.set(needed, TABLE[needed as usize].1);
            }
        }
        odds
    }

    pub fn of(&self, feature: Feature) -> usize {
        self.0[feature as usize]
    }

    pub fn set(&mut self, feature: Feature, odds: usize) {
        self.0[feature as usize] = odds;
    }
}

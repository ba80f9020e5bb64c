//! Cuts an edit into single machine instructions, for a client with its own encoder.
//!
//! Needs: an edit that the target has. Promises: each instruction names its registers by the view that holds its
//! bits, has its own address, and reads no register that an earlier one has overwritten. On 32-bit x86:
//!
//! ```text
//! load i64 rax <- [rax+8]        load edx <- [rax+12]
//!                                load eax <- [rax+8]
//! ```

use crate::{
    Address, Code, EditRule, Function, Listing, Offset, Reg, RegSet, SlotAccess, Target, Type, Value,
};

/// One machine instruction of an edit, or else other [`Code`]. See [`Listing::lowered`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Lowered<'a> {
    /// Copies a register.
    Move { from: Reg, to: Reg, piece: Piece },
    /// Loads one. The address is within the description's `reach`.
    Load { from: Address, to: Reg, piece: Piece },
    /// Stores one, likewise.
    Store { from: Reg, to: Address, piece: Piece },
    /// Computes the address of a slot that is out of reach, or makes an [address](Function::address). It may be at
    /// any distance. It must leave the flags alone if they are live.
    Address { address: Address, to: Reg },
    /// Lowers the stack pointer by so many bytes, and stores a register at the bottom of them, or above the home
    /// space if there is a [back chain](Target::has_back_chain). The addresses that follow allow for this.
    Borrow { reg: Reg, bytes: u32 },
    /// Undoes that.
    GiveBack { reg: Reg, bytes: u32 },
    /// Makes a constant in the run that starts at `to`, in the sparing form if `spares`.
    Remat { value: Value, to: Reg, spares: bool },
    /// What is no edit.
    Other(Code<'a>),
}

/// The share of a value that one instruction carries.
///
/// Its registers go by their narrowest view that holds it, or else by the first of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    /// The type of the whole value.
    pub ty: Type,
    /// The size of the share; the least size, if the type is scalable.
    pub bits: u32,
    /// How many registers it takes. In a move, that is at the end with fewer.
    pub span: usize,
    /// Whether the usual form would destroy a live register, so that the sparing form is needed.
    pub spares: bool,
    /// Whether the address register takes no offset, and must step past this piece for the next.
    pub advances: bool,
}

impl<'a, F: Function> Listing<'a, F> {
    /// The code in order, with each edit as single machine instructions, and beside each the registers that are
    /// [live](Self::with_live) there.
    pub fn lowered<const W: usize>(
        &self,
        target: &Target<W>,
    ) -> impl Iterator<Item = (Lowered<'a>, RegSet<W>)> {
        let with_address = |lowered| match lowered {
            Lowered::Remat { value, to, .. } => self.address(value, to).map_or(lowered, |access| {
                let to = target.view(value.ty, to).unwrap_or(to);
                Lowered::Address { address: access.address, to }
            }),
            _ => lowered,
        };
        self.with_live(target)
            .flat_map(move |(code, live)| code.lowered(target, live).map(move |it| (with_address(it), live)))
    }
}

impl<'a> Code<'a> {
    /// The single instructions of an edit, where these registers are live. Other code comes back as it is.
    ///
    /// It serves for a client's own copies, loads and stores too: the runs of a move may overlap, and a load may
    /// overwrite its base.
    pub fn lowered<const W: usize>(
        self,
        target: &Target<W>,
        live: RegSet<W>,
    ) -> impl Iterator<Item = Lowered<'a>> {
        let cut = Cut::of(self, target, live);
        let access = match self {
            Self::Load { from: access, .. } | Self::Store { to: access, .. } => Some(access),
            _ => None,
        };
        let approach = access.map_or(Approach::default(), |access| Approach::to(access, target));
        let whole = match self {
            _ if cut.is_some() => None,
            Self::Remat { value, to } => Some(Lowered::Remat {
                value,
                to,
                spares: target.constant_rule(value.ty, to).must_spare(live),
            }),
            other => Some(Lowered::Other(other)),
        };
        let pieces =
            (0..cut.map_or(0, |cut| cut.count)).filter_map(move |turn| Some(cut?.piece(target, turn)));
        approach.before().chain(whole).chain(pieces).chain(approach.after())
    }
}

impl SlotAccess {
    /// The instructions that go before an access, the address that it then has, and the one that goes after it.
    /// For an operand of the client's own that is in a slot.
    pub fn lowered<const W: usize>(
        self,
        target: &Target<W>,
    ) -> (impl Iterator<Item = Lowered<'static>> + use<W>, Address, Option<Lowered<'static>>) {
        let approach = Approach::to(self, target);
        (approach.before(), self.near(), approach.after())
    }

    fn near(self) -> Address {
        self.through.map_or(self.address, |base| Address { base, offset: Offset::default() })
    }
}

/// What it takes to bring a slot within reach.
#[derive(Clone, Copy, Default)]
struct Approach {
    borrowed: Option<(Reg, u32)>,
    computed: Option<(Address, Reg)>,
}

impl Approach {
    fn to<const W: usize>(access: SlotAccess, target: &Target<W>) -> Self {
        let Some(reg) = access.through else { return Self::default() };
        if !access.is_borrowed {
            return Self { borrowed: None, computed: Some((access.address, reg)) };
        }
        // Slots may lie in the red zone.
        let linkage = if target.has_back_chain() { target.home_bytes() } else { 0 };
        let bytes =
            (target.bits(reg) / 8 + target.red_zone_bytes() + linkage).next_multiple_of(target.stack_align());
        let has_moved = target.stack_pointer() == Some(access.address.base);
        let address = access.address + Offset::of(if has_moved { bytes.into() } else { 0 });
        Self { borrowed: Some((reg, bytes)), computed: Some((address, reg)) }
    }

    fn before<'a>(self) -> impl Iterator<Item = Lowered<'a>> {
        let borrow = self.borrowed.map(|(reg, bytes)| Lowered::Borrow { reg, bytes });
        borrow.into_iter().chain(self.computed.map(|(address, to)| Lowered::Address { address, to }))
    }

    fn after<'a>(self) -> Option<Lowered<'a>> {
        self.borrowed.map(|(reg, bytes)| Lowered::GiveBack { reg, bytes })
    }
}

#[derive(Clone, Copy)]
enum Ends {
    Move { from: Reg, to: Reg },
    Load { from: Address, to: Reg },
    Store { from: Reg, to: Address },
}

/// How a move, load or store is divided.
#[derive(Clone, Copy)]
struct Cut {
    ty: Type,
    ends: Ends,
    /// The start of the end with fewer registers, by which the pieces are measured, and how many it has.
    start: Reg,
    span: usize,
    at_once: usize,
    count: usize,
    spares: bool,
    advances: bool,
}

impl Cut {
    fn of<const W: usize>(code: Code<'_>, target: &Target<W>, live: RegSet<W>) -> Option<Self> {
        let (ty, ends, start, rule) = match code {
            Code::Move { ty, from, to } => {
                let start = if target.span(ty, to) < target.span(ty, from) { to } else { from };
                (ty, Ends::Move { from, to }, start, target.move_rule(ty, from, to))
            }
            Code::Load { ty, from, to } => {
                (ty, Ends::Load { from: from.near(), to }, to, target.load_rule(ty, to))
            }
            Code::Store { ty, from, to } => {
                (ty, Ends::Store { from, to: to.near() }, from, target.store_rule(ty, from))
            }
            _ => return None,
        };
        let span = target.span(ty, start).max(1);
        let at_once = rule.map_or(1, |rule| rule.at_once.into());
        let advances = match ends {
            Ends::Load { from: address, .. } | Ends::Store { to: address, .. } => {
                span > at_once && !target.reaches(ty, start, address) && address.offset == Offset::default()
            }
            Ends::Move { .. } => false,
        };
        let spares = rule.as_ref().is_some_and(|rule| EditRule::must_spare(rule, live));
        Some(Self { ty, ends, start, span, at_once, count: span.div_ceil(at_once), spares, advances })
    }

    /// The instruction that comes at this turn.
    fn piece<'a, const W: usize>(self, target: &Target<W>, turn: usize) -> Lowered<'a> {
        let Self { ty, start, spares, .. } = self;
        let first = self.position(turn) * self.at_once;
        let span = self.at_once.min(self.span - first);
        let (skipped, bits) = target.part_bits(ty, start, first, span);
        let piece = Piece { ty, bits, span, spares, advances: self.advances && turn + 1 < self.count };

        let view = |end: Reg| {
            let ratio = if end == start { 1 } else { target.span(ty, end) / self.span };
            target.part_view(ty, end, first * ratio, span * ratio)
        };
        let further = |address: Address| match self.advances || skipped == 0 {
            true => address,
            false => address + Offset::sized(skipped / 8, target.slot_shape(ty).scalable),
        };
        match self.ends {
            Ends::Move { from, to } => Lowered::Move { from: view(from), to: view(to), piece },
            Ends::Load { from, to } => Lowered::Load { from: further(from), to: view(to), piece },
            Ends::Store { from, to } => Lowered::Store { from: view(from), to: further(to), piece },
        }
    }

    /// Which piece goes at this turn, so that nothing is overwritten while it is still needed.
    fn position(self, turn: usize) -> usize {
        let within =
            |start: Reg, reg: Reg| reg.index().checked_sub(start.index()).filter(|&at| at < self.span);
        match self.ends {
            Ends::Move { from, to } if within(from, to).is_some() => self.count - 1 - turn,
            Ends::Load { from, to } if !self.advances => match within(to, from.base) {
                Some(base) => (turn + base / self.at_once + 1) % self.count,
                None => turn,
            },
            _ => turn,
        }
    }
}

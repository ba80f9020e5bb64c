//! The layout of the data that `machine!` emits. Only generated code names these types.

pub use super::catalog::{Catalog, Column, KindData, Names};
pub use crate::Anchor;
use crate::{Reg, RegSet, SlotShape};

/// Any of `modes` and all of `features`, each a bit mask.
#[derive(Clone, Copy)]
pub struct Requires {
    pub modes: u16,
    pub features: u64,
}

pub struct Tables<const W: usize> {
    pub catalog: &'static Catalog,
    /// The registers that exist under each distinct requirement.
    pub groups: &'static [(Requires, RegSet<W>)],
    pub mode_names: Names,
    pub modes: &'static [ModeData<W>],
    pub feature_names: Names,
    /// Per feature, its own bit and those that it implies.
    pub features: &'static [u64],
    pub class_names: Names,
    pub classes: &'static [[u64; W]],
    pub general_class: Option<u16>,
    pub all_class: u16,
    /// These three are symmetric, so each holds only the lower triangle, row by row.
    pub subunion: Column,
    pub intersection: Column,
    pub superunion: Column,
    pub type_names: Names,
    pub convention_names: Names,
    pub conventions: &'static [Requires],
    /// Each distinct allocation order, and its inverse.
    pub orders: &'static [(Column, Column)],
    pub constants: &'static [(usize, i64)],
    pub narrowings: &'static [Narrowing<W>],
}

/// Registers that have only so many bits while a feature is off.
pub struct Narrowing<const W: usize> {
    pub regs: RegSet<W>,
    /// The feature's own bit.
    pub feature: u64,
    pub bits: u32,
}

/// Columns have a row per item.
pub struct ModeData<const W: usize> {
    pub bits: Column,
    pub offset: Column,
    pub encoding: Column,
    pub dwarf: Column,
    pub by_dwarf: Column,
    pub types: &'static [TypeData<W>],
    pub conventions: &'static [ConventionData<W>],
    /// A later rule overrides an earlier one.
    pub moves: &'static [MoveRule<W>],
    pub big_endian: bool,
    pub on_request: RegSet<W>,
    pub never_saved: RegSet<W>,
    pub stack_pointer: Option<Reg>,
    pub frame_pointer: Option<Reg>,
    pub arg_pointer: Option<Reg>,
    pub virtual_frame_pointer: Option<Reg>,
    pub return_address: Option<Reg>,
    pub eliminations: &'static [(Reg, Reg)],
    pub anchor: Anchor,
    pub stack_bias: u32,
    pub return_address_bytes: u32,
    pub frame: FrameData<W>,
}

pub struct FrameData<const W: usize> {
    /// Empty if every offset is in reach.
    pub reach: &'static [Reach<W>],
    /// The greatest offset in bytes that every form with any such offset takes.
    pub short_offset: i32,
    pub address_registers: &'static [Reg],
    pub pushed: RegSet<W>,
    pub saved_together: &'static [Reg],
    /// The registers of those views.
    pub in_saved_runs: RegSet<W>,
    pub save_multiple: &'static [SaveForm],
    /// Each with its offset in the caller's frame. Those that are packed into a word have the same.
    pub save_area: &'static [(Reg, u32)],
    pub link: bool,
    pub back_chain: bool,
    pub window: RegSet<W>,
    pub cfa_offset: u32,
    pub max_bytes: u32,
}

/// An instruction that saves several registers.
pub struct SaveForm {
    /// From the lowest address up.
    pub regs: &'static [Reg],
    pub most: u8,
    pub consecutive: bool,
    /// `None` for a push.
    pub max_offset: Option<u32>,
    pub writeback: u32,
}

/// One form of address that loads and stores have.
pub struct Reach<const W: usize> {
    pub features: u64,
    /// A bit per type.
    pub types: [u64; 4],
    pub regs: RegSet<W>,
    pub bases: RegSet<W>,
    /// The range is empty if the form takes no offset.
    pub least: i32,
    pub greatest: i32,
    pub step: u32,
    pub scalable: bool,
    /// If it takes every value that starts in `regs`, at any offset, the size of the largest.
    pub widest: Option<u32>,
}

pub struct StackRules {
    pub red_zone_bytes: u32,
    pub probe_bytes: Option<u32>,
    pub frame_pointer_within: Option<u32>,
    pub prologue_first: bool,
}

pub struct TypeData<const W: usize> {
    pub bits: u32,
    pub slot: SlotShape,
    pub member_align: Option<u32>,
    /// Default classes, each with the features that it needs. The first whose features are on wins.
    pub classes: &'static [(u64, u16)],
    /// The first placement whose features are on and that has a start decides the span there.
    pub placements: &'static [Placement<W>],
}

pub struct Placement<const W: usize> {
    pub features: u64,
    pub starts: RegSet<W>,
    pub span: usize,
    /// The most bits that any register of the run but the last holds, and what the last holds.
    pub part_bits: u32,
    pub last_bits: u32,
    /// No class offers these starts.
    pub named_only: bool,
}

pub struct ConventionData<const W: usize> {
    pub fixed: RegSet<W>,
    pub call_used: RegSet<W>,
    pub keeps: &'static [(RegSet<W>, u16)],
    /// A position in [`Tables::orders`].
    pub order: usize,
    pub strict_order: bool,
    pub args: Column,
    pub returns: Column,
    pub stack_align: u32,
    pub home_bytes: u32,
    pub stack: StackRules,
    pub passing: PassingData<W>,
}

pub struct PassingData<const W: usize> {
    pub args: Places<W>,
    pub returns: Places<W>,
    pub stack_slot: u32,
    /// A type.
    pub pointer: usize,
    pub result_pointer: ResultPointer,
    pub returns_pointer: bool,
    pub pops_pointer: bool,
    /// The most bits of results with which a callee pops its arguments.
    pub callee_pops: Option<u64>,
    pub pops_aligned: bool,
    pub extra_home_bytes: u32,
    pub max_group_bytes: Option<u32>,
    pub variadic_saves: &'static [SavedArgs],
}

/// Argument registers that a variadic function stores one after another, for `va_arg`.
pub struct SavedArgs {
    pub regs: Column,
    pub ty: usize,
    /// The offset of the first in a local. `None` if they end where the arguments on the stack start.
    pub at: Option<u32>,
}

#[derive(Clone, Copy)]
pub enum Places<const W: usize> {
    /// The registers that a plain list covers, with each view whole.
    List(RegSet<W>),
    Rules {
        rules: &'static [PassRule],
        /// Per type, registers of which it takes just the first that is free, unless the call is variadic.
        usual: &'static [Column],
        /// What the shortest list with [`Fill::Offset`] holds, or 0 if there is none.
        offset_bytes: u32,
    },
}

/// `docs/format.md` says what the keys of these names mean.
pub struct PassRule {
    /// Per type, how many of `regs` it takes, if the rule is for it.
    pub lengths: Column,
    /// Per type, the type of its parts, unless it is whole wherever it goes.
    pub parts: Column,
    /// The bit of each [`Only`] that must hold.
    pub only: u8,
    pub after: Option<Column>,
    pub regs: Column,
    pub reg_bytes: u16,
    pub fill: Fill,
    pub align: usize,
    pub power_of_two: bool,
    pub overflow: Overflow,
    pub by_reference: bool,
    pub stack_slot: Option<u32>,
    pub stack_align: Option<u32>,
    /// Empty, or a register for each of `regs`.
    pub copies: Column,
    /// A register and a type.
    pub count_in: Option<(usize, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Only {
    Named = 1,
    Unnamed = 2,
    Variadic = 4,
    NotVariadic = 8,
    Leading = 16,
    Alone = 32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fill {
    Up,
    Down,
    Gaps,
    Position,
    Offset,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    Next,
    Close,
    Split,
}

#[derive(Clone, Copy)]
pub enum ResultPointer {
    First,
    Stack,
    Reg(usize),
}

pub struct MoveRule<const W: usize> {
    pub features: u64,
    /// A bit per type.
    pub types: [u64; 4],
    pub from: End<W>,
    pub to: End<W>,
    pub cost: Option<u32>,
    pub destroys: RegSet<W>,
    pub sparing_cost: Option<u32>,
    pub at_once: u8,
}

pub enum End<const W: usize> {
    Regs(RegSet<W>),
    Memory,
    Constant,
}

/// The register `first` if `view` is 0, else the view of that number, counting from 1.
#[inline]
pub const fn reg<K>(first: usize, count: usize, view: usize) -> Reg<K> {
    Reg::pack(first, count, view)
}

//! A description with every name resolved. Holding a `Model` means that every check passed.
//!
//! Things refer to each other by position. A `PerMode` has an entry for every mode, even one in
//! which its owner does not exist.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use crate::set::Set;

pub type PerMode<T> = Vec<T>;

/// The modes or features in a bit mask.
pub fn positions(mask: impl Into<u64>) -> impl Iterator<Item = usize> + Clone {
    let mask = mask.into();
    (0..(u64::BITS - mask.leading_zeros()) as usize).filter(move |at| mask >> at & 1 != 0)
}

#[derive(Debug, PartialEq)]
pub struct Model {
    pub doc: String,
    pub modes: Vec<Label>,
    pub features: Vec<Feature>,
    /// Banks, then kinds of view.
    pub kinds: Vec<Label>,
    /// The first `register_count` are the registers, and the rest are views.
    pub items: Vec<Item>,
    pub register_count: usize,
    pub aliases: Vec<Alias>,
    pub classes: Vec<Class>,
    pub types: Vec<Type>,
    pub conventions: Vec<Convention>,
    pub frames: PerMode<Frame>,
    pub moves: PerMode<Vec<MoveRule>>,
    pub big_endian: PerMode<bool>,
    pub on_request: PerMode<Set>,
    pub never_saved: PerMode<Set>,
    pub narrowings: Vec<Narrowing>,
    /// A register and the value that it reads as.
    pub constants: Vec<(usize, i64)>,
}

impl Model {
    /// A hash of all that a handle or a register's number can stand for. It is neither 0 nor `u16::MAX`.
    pub fn fingerprint(&self) -> u16 {
        let labels: [Vec<_>; 6] = [
            self.items.iter().map(|item| &item.label.name).collect(),
            self.classes.iter().map(|class| &class.label.name).collect(),
            self.types.iter().map(|ty| &ty.label.name).collect(),
            self.conventions.iter().map(|convention| &convention.label.name).collect(),
            self.modes.iter().map(|mode| &mode.name).collect(),
            self.features.iter().map(|feature| &feature.label.name).collect(),
        ];
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(labels);
        1 + (hash % u64::from(u16::MAX - 1)) as u16
    }

    /// The class of this name or alias.
    pub fn class(&self, name: &str) -> Option<usize> {
        let by_alias = || match self.aliases.iter().find(|alias| alias.label.name == name)?.of {
            Aliased::Class(class) => Some(class),
            Aliased::Item(_) => None,
        };
        self.classes.iter().position(|class| class.label.name == name).or_else(by_alias)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Label {
    /// As the description spells it. It holds no white space or control character.
    pub name: String,
    /// The Rust identifier made from it.
    pub ident: String,
    /// The author's prose, unescaped; often empty.
    pub doc: String,
}

#[derive(Debug, PartialEq)]
pub struct Feature {
    pub label: Label,
    /// A bit for itself and for each feature that it implies, however indirectly.
    pub implies: u64,
}

/// Any of `modes` and all of `features`, each a bit mask. Implied features are included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Requires {
    pub modes: u16,
    pub features: u64,
}

impl Requires {
    pub fn has_mode(self, mode: usize) -> bool {
        self.modes >> mode & 1 != 0
    }

    pub fn and(self, other: Self) -> Self {
        Self { modes: self.modes & other.modes, features: self.features | other.features }
    }
}

/// A register or a view.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Item {
    pub label: Label,
    pub printed: String,
    pub kind: usize,
    pub first: usize,
    pub count: usize,
    /// It has no constant.
    pub hidden: bool,
    pub scalable: bool,
    /// It is a view such as `ah`, which is not where a value in its register lies.
    pub upper: bool,
    /// A view's includes its registers'.
    pub requires: Requires,
    pub bits: PerMode<u16>,
    pub offset: PerMode<u16>,
    pub encoding: PerMode<Option<u16>>,
    pub dwarf: PerMode<Option<u16>>,
}

impl Item {
    pub fn registers(&self) -> Range<usize> {
        self.first..self.first + self.count
    }
}

/// Registers that have only so many bits while a feature is off.
#[derive(Debug, PartialEq)]
pub struct Narrowing {
    pub regs: Set,
    pub feature: usize,
    pub bits: u16,
}

#[derive(Debug, PartialEq)]
pub struct Alias {
    pub label: Label,
    pub of: Aliased,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aliased {
    Item(usize),
    Class(usize),
}

#[derive(Debug, PartialEq)]
pub struct Class {
    pub label: Label,
    pub members: Set,
}

#[derive(Debug, PartialEq)]
pub struct Type {
    pub label: Label,
    pub scalable: bool,
    pub layouts: PerMode<Layout>,
}

impl Type {
    /// Those of every mode.
    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.layouts.iter().flat_map(|layout| &layout.placements)
    }

    pub fn exists_in(&self, mode: usize) -> bool {
        !self.layouts[mode].placements.is_empty()
    }

    /// How many registers it takes from this start, by the first placement that has the start.
    pub fn span_at(&self, start: usize, mode: usize) -> Option<usize> {
        let placements = &self.layouts[mode].placements;
        placements.iter().find(|placement| placement.starts.contains(start)).map(|placement| placement.span)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Layout {
    pub bits: u32,
    pub slot_bytes: u32,
    pub slot_align: u32,
    /// The alignment in a C struct, if the description gives it.
    pub member_align: Option<u32>,
    /// Default classes, each with the features that it needs. The first whose features are on wins.
    pub classes: Vec<(u64, usize)>,
    /// At each start, the first whose features are on and whose run exists wins.
    pub placements: Vec<Placement>,
}

#[derive(Debug, PartialEq)]
pub struct Placement {
    pub features: u64,
    pub starts: Set,
    pub span: usize,
    /// The most bits that any register of the run but the last holds, and what the last holds.
    pub part_bits: u32,
    pub last_bits: u32,
    /// No class offers these starts.
    pub named_only: bool,
}

#[derive(Debug, PartialEq)]
pub struct Convention {
    pub label: Label,
    pub requires: Requires,
    pub rules: PerMode<Rules>,
}

/// A convention in one mode, with `[allocation]` and `[frame]` folded in.
#[derive(Debug, PartialEq)]
pub struct Rules {
    /// Absent registers are not here unless listed.
    pub fixed: Set,
    pub call_used: Set,
    /// Registers of which only so many low bits survive.
    pub keeps: Vec<(Set, u16)>,
    /// Every register, once.
    pub order: Vec<usize>,
    pub strict_order: bool,
    pub args: Vec<usize>,
    pub returns: Vec<usize>,
    pub stack_align: u32,
    pub home_bytes: u32,
    pub stack: StackRules,
    pub passing: Passing,
}

/// What a convention asks of a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StackRules {
    pub red_zone_bytes: u32,
    pub probe_bytes: Option<u32>,
    pub frame_pointer_within: Option<u32>,
    pub prologue_first: bool,
}

/// The pointers are items, since one may be a view.
#[derive(Debug, PartialEq)]
pub struct Frame {
    pub stack_pointer: Option<usize>,
    pub frame_pointer: Option<usize>,
    pub arg_pointer: Option<usize>,
    pub virtual_frame_pointer: Option<usize>,
    pub return_address: Option<usize>,
    pub eliminations: Vec<(usize, usize)>,
    pub stack_align: u32,
    pub stack_bias: u32,
    pub return_address_bytes: u32,
    /// The name of a variant of `regdefs::Anchor`.
    pub anchor: &'static str,
    pub reach: Vec<Reach>,
    /// These two lists hold items.
    pub address_registers: Vec<usize>,
    pub saved_together: Vec<usize>,
    pub pushed: Set,
    pub save_multiple: Vec<SaveForm>,
    pub save_area: Vec<FixedSave>,
    pub link: bool,
    pub back_chain: bool,
    pub window: Set,
    pub cfa_offset: u32,
    pub max_bytes: u32,
}

/// An instruction that saves several registers.
#[derive(Clone, Debug, PartialEq)]
pub struct SaveForm {
    /// Items, from the lowest address up.
    pub regs: Vec<usize>,
    pub most: u8,
    pub consecutive: bool,
    /// `None` for a push.
    pub max_offset: Option<u32>,
    pub writeback: u32,
}

/// An item's place in the caller's frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FixedSave {
    pub item: usize,
    pub offset: u32,
    pub bytes: u32,
}

/// One form of address that loads and stores have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    pub features: u64,
    /// Positions of types, not of registers.
    pub types: Set,
    pub regs: Set,
    pub bases: Set,
    /// The least and the greatest, if it takes any.
    pub offsets: Option<(i32, i32)>,
    pub step: u32,
    pub scalable: bool,
}

/// A later rule overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MoveRule {
    pub features: u64,
    /// Positions of types, not of registers.
    pub types: Set,
    pub from: End,
    pub to: End,
    /// `None` if no single instruction does it.
    pub cost: Option<u32>,
    pub destroys: Set,
    /// The cost of another form, which destroys nothing.
    pub sparing_cost: Option<u32>,
    /// How many registers of a run one instruction takes.
    pub at_once: u8,
}

impl MoveRule {
    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Regs(Set),
    Memory,
    /// Only ever a source.
    Constant,
}

/// How a convention passes values in one mode.
#[derive(Debug, Default, PartialEq)]
pub struct Passing {
    pub args: Places,
    pub returns: Places,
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
    pub variadic_saves: Vec<SavedArgs>,
}

/// Argument registers that a variadic function stores one after another.
#[derive(Debug, PartialEq)]
pub struct SavedArgs {
    pub regs: Vec<usize>,
    pub ty: usize,
    /// The offset of the first in a local. `None` if they end where the arguments on the stack start.
    pub at: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub enum Places {
    /// The registers that a plain list covers, with each view whole.
    List(Set),
    Rules(Vec<PassRule>),
}

impl Default for Places {
    fn default() -> Self {
        Self::List(Set::default())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PassRule {
    pub types: Vec<Carried>,
    /// All of these must hold.
    pub only: Vec<Only>,
    /// Types.
    pub after: Option<Vec<usize>>,
    pub regs: Vec<usize>,
    pub reg_bits: u16,
    pub fill: Fill,
    pub align: usize,
    pub power_of_two: bool,
    pub overflow: Overflow,
    pub by_reference: bool,
    pub stack_slot: Option<u32>,
    pub stack_align: Option<u32>,
    /// Empty, or a register for each of `regs`.
    pub copies: Vec<usize>,
    /// A register and a type.
    pub count_in: Option<(usize, usize)>,
}

impl PassRule {
    /// How many bytes its registers hold, if it fills them by offset.
    pub fn offset_bytes(&self) -> Option<u32> {
        let bytes = self.regs.len() as u32 * u32::from(self.reg_bits.div_ceil(8));
        (self.fill == Fill::Offset && bytes > 0).then_some(bytes)
    }
}

/// A type, how many of a rule's registers it takes, and the type of its parts if it may need any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Carried {
    pub ty: usize,
    pub length: usize,
    pub part: Option<usize>,
}

// The variants of these four are named as in `regdefs::tables`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Only {
    Named,
    Unnamed,
    Variadic,
    NotVariadic,
    Leading,
    Alone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fill {
    #[default]
    Up,
    Down,
    Gaps,
    Position,
    Offset,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Overflow {
    #[default]
    Next,
    Close,
    Split,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ResultPointer {
    #[default]
    First,
    Stack,
    Reg(usize),
}

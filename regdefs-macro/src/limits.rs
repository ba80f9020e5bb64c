//! How large a description may be. `docs/format.md` states the same figures.

pub const FILE_BYTES: usize = 4 << 20;
pub const REGISTERS: usize = 1024;
/// `Reg` has 14 bits for a view's number.
pub const VIEWS: usize = 8192;
pub const ALIASES: usize = 8192;
/// Not counting `NO_REGS` and `ALL_REGS` where they are added.
pub const CLASSES: usize = 255;
pub const TYPES: usize = 255;
/// Banks and kinds of view together.
pub const KINDS: usize = 255;
pub const MODES: usize = 16;
pub const FEATURES: usize = 64;
pub const CONVENTIONS: usize = 64;
pub const MOVES: usize = 1024;
/// Forms of address.
pub const REACH: usize = 256;
/// In `save_multiple`, or in `save_area`.
pub const SAVE_ENTRIES: usize = 32;
/// Registers that one instruction saves.
pub const SAVED_AT_ONCE: i64 = 64;
/// In one `args` or `returns`.
pub const PASS_RULES: usize = 64;
/// Moves between a start and memory.
pub const DETOUR: usize = 8;
/// TOML tables, inline ones included.
pub const TABLES: usize = 50_000;
/// Registers under one view or one value.
pub const RUN: usize = 64;
pub const NAME_CHARS: usize = 100;
/// A width, encoding or DWARF number. The next number stands for "none" in the tables.
pub const NUMBER: i64 = 0xfffe;
/// Steps of checking, each a few nanoseconds to a microsecond: a short text can ask for very many.
pub const WORK: usize = 20_000_000;
/// Pairs of characters compared, in one build, to guess what unknown names were meant to be.
pub const GUESSING: usize = 20_000_000;
/// Mistakes shown in one build.
pub const MISTAKES: usize = 100;

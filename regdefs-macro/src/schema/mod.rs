//! The description as written: a struct for each TOML table, and a field for each key.
//!
//! `docs/format.md` says what the keys mean. A value of the wrong shape is reported and leaves only
//! its own `Field` empty, so that one build shows every mistake.

mod field;
mod reader;
mod syntax;

use toml::de::DeValue;

use crate::diagnostics::Mistakes;
pub use field::{ByMode, Field, Keyed, OneOrMore, Required, Table, TableOr, Text};
use reader::{FromToml, Reader, table};

/// `None` if the text is not TOML.
pub fn read(text: &str, mistakes: &Mistakes) -> Option<Description> {
    let document = syntax::parse(text, mistakes)?;
    Description::read(Reader::new(document.get_ref(), mistakes))
}

pub type Names = Vec<Field<String>>;
/// `false` is `None`.
pub type NumberOrFalse = Option<i64>;

table! {
    pub struct Description {
        pub doc: Field<String>,
        pub modes: Field<Declared<Mode>>,
        pub features: Field<Declared<Feature>>,
        pub big_endian: Keyed<bool>,
        pub registers: Required<OneOrMore<Registers>>,
        pub views: Field<OneOrMore<Views>>,
        pub aliases: Field<Table<OneOrMore<String>>>,
        pub docs: Field<Table<String>>,
        pub constants: Field<Table<i64>>,
        pub classes: Field<Table<TableOr<Class, Names>>>,
        pub types: Field<Table<OneOrMore<TypeEntry>>>,
        pub allocation: Allocation,
        pub frame: Frame,
        pub moves: Field<OneOrMore<Move>>,
        pub conventions: Field<Table<Convention>>,
    }
}

/// A table from each name to its details or prose, or just a list of names.
pub type Declared<T> = TableOr<Table<TableOr<T, String>>, Names>;

table! {
    pub struct Mode {
        pub doc: Field<String>,
    }
}

table! {
    pub struct Feature {
        pub doc: Field<String>,
        pub implies: Field<Names>,
    }
}

/// The keys that `[[registers]]` and `[[views]]` share.
#[derive(Clone, Copy)]
pub struct ItemKeys<'a> {
    pub names: &'a Field<Names>,
    pub encoding: &'a Keyed<OneOrMore<NumberOrFalse>>,
    pub dwarf: &'a Keyed<OneOrMore<NumberOrFalse>>,
    pub printed: &'a Field<OneOrMore<String>>,
    pub shares_encoding: &'a Field<bool>,
    pub hidden: &'a Field<bool>,
    pub doc: &'a Field<String>,
}

/// Adds the shared keys to a struct.
macro_rules! with_item_keys {
    (pub struct $name:ident { $($own:tt)* }) => {
        table! {
            pub struct $name {
                $($own)*
                names: Required<Names>,
                encoding: Keyed<OneOrMore<NumberOrFalse>>,
                dwarf: Keyed<OneOrMore<NumberOrFalse>>,
                printed: Field<OneOrMore<String>>,
                shares_encoding: Field<bool>,
                hidden: Field<bool>,
                doc: Field<String>,
                pub requires: Field<Names>,
            }
        }

        impl $name {
            pub fn item_keys(&self) -> ItemKeys<'_> {
                let Self { names, encoding, dwarf, printed, shares_encoding, hidden, doc, .. } = self;
                ItemKeys { names, encoding, dwarf, printed, shares_encoding, hidden, doc }
            }
        }
    };
}

with_item_keys! {
    pub struct Registers {
        pub bank: Required<String>,
        pub bits: Required<ByMode<i64>>,
        pub bits_without: Field<Table<i64>>,
        pub scalable: Field<bool>,
    }
}

with_item_keys! {
    pub struct Views {
        pub kind: Required<String>,
        pub of: Required<Names>,
        pub bits: Keyed<i64>,
        pub offset: Keyed<i64>,
    }
}

table! {
    pub struct Class {
        pub regs: Required<Names>,
        pub doc: Field<String>,
    }
}

table! {
    pub struct TypeEntry {
        pub bits: Required<ByMode<i64>>,
        pub starts as "in": Required<ByMode<Names>>,
        pub align: Keyed<i64>,
        pub span: Keyed<i64>,
        pub named_only: Field<bool>,
        pub requires: Field<Names>,
        // The rest describe the whole type, and may stand in any one of its entries.
        pub doc: Field<String>,
        pub scalable: Field<bool>,
        pub class: Keyed<String>,
        pub slot_bytes: Keyed<i64>,
        pub slot_align: Keyed<i64>,
        pub member_align: Keyed<i64>,
    }
}

table! {
    pub struct Allocation {
        pub fixed: Keyed<Names>,
        pub on_request: Keyed<Names>,
        pub never_saved: Keyed<Names>,
        pub order: Keyed<Names>,
        pub strict_order: Keyed<bool>,
    }
}

table! {
    pub struct Frame {
        pub stack_pointer: Keyed<String>,
        pub frame_pointer: Keyed<String>,
        pub arg_pointer: Keyed<String>,
        pub virtual_frame_pointer: Keyed<String>,
        pub return_address: Keyed<String>,
        pub stack_align: Keyed<i64>,
        pub stack_bias: Keyed<i64>,
        pub return_address_bytes: Keyed<i64>,
        pub anchor: Keyed<String>,
        pub eliminations: Keyed<Vec<Field<Names>>>,
        pub reach: Field<OneOrMore<Reach>>,
        pub address_registers: Keyed<Names>,
        pub pushed: Keyed<Names>,
        pub saved_together: Keyed<Names>,
        pub save_multiple: Field<OneOrMore<SaveMultiple>>,
        pub save_area: Field<OneOrMore<SaveArea>>,
        pub link: Keyed<bool>,
        pub back_chain: Keyed<bool>,
        pub window: Keyed<Names>,
        pub cfa_offset: Keyed<i64>,
        pub max_bytes: Keyed<i64>,
    }
}

table! {
    pub struct SaveMultiple {
        pub regs: Required<ByMode<Names>>,
        pub most: Field<i64>,
        pub consecutive: Field<bool>,
        pub max_offset: Field<i64>,
        pub writeback: Field<i64>,
    }
}

table! {
    pub struct SaveArea {
        pub regs: Required<ByMode<Names>>,
        pub offset: Required<ByMode<i64>>,
        pub packed: Field<bool>,
    }
}

table! {
    pub struct Reach {
        pub offsets: Required<Vec<Field<i64>>>,
        pub step: Field<i64>,
        pub scalable: Field<bool>,
        pub types: Field<Names>,
        pub regs: Field<Names>,
        pub base: Field<Names>,
        pub requires: Field<Names>,
    }
}

table! {
    pub struct Move {
        pub from: Required<ByMode<End>>,
        pub to: Required<ByMode<End>>,
        pub cost: Required<ByMode<NumberOrFalse>>,
        pub destroys: Keyed<Names>,
        pub sparing_cost: Keyed<i64>,
        pub at_once: Field<i64>,
        pub both_ways: Field<bool>,
        pub types: Field<Names>,
        pub requires: Field<Names>,
    }
}

/// `"memory"`, `"constant"`, or registers.
pub enum End {
    Text(String),
    Other(Field<Names>),
}

impl FromToml for End {
    fn read(reader: Reader<'_>) -> Option<Self> {
        match reader.value? {
            DeValue::String(_) => String::read(reader).map(Self::Text),
            _ => Field::read(reader).map(Self::Other),
        }
    }
}

table! {
    #[derive(Default)]
    pub struct Convention {
        pub doc: Field<String>,
        pub requires: Field<Names>,
        pub extends: Field<String>,
        pub call_used: Keyed<Names>,
        pub keeps: Keyed<OneOrMore<Keep>>,
        pub args: Keyed<Places>,
        pub returns: Keyed<Places>,
        pub fixed: Keyed<Names>,
        pub order: Keyed<Names>,
        pub strict_order: Keyed<bool>,
        pub stack_align: Keyed<i64>,
        pub home_bytes: Keyed<i64>,
        pub extra_home_bytes: Keyed<i64>,
        pub max_group_bytes: Keyed<i64>,
        pub red_zone_bytes: Keyed<i64>,
        pub probe_bytes: Keyed<i64>,
        pub frame_pointer_within: Keyed<i64>,
        pub prologue_first: Keyed<bool>,
        pub stack_slot: Keyed<i64>,
        pub pointer: Keyed<String>,
        pub result_pointer: Field<ResultPointer>,
        pub callee_pops: Field<TableOr<CalleePops, bool>>,
        pub variadic_saves: Keyed<Vec<Field<SavedArgs>>>,
    }
}

table! {
    pub struct Keep {
        pub regs: Required<ByMode<Names>>,
        pub bits: Required<ByMode<i64>>,
    }
}

/// Names of registers, or else rules.
pub type Places = Vec<Field<TableOr<PassRule, String>>>;

table! {
    pub struct PassRule {
        pub types: Field<Names>,
        pub only: Field<OneOrMore<String>>,
        pub after: Field<Names>,
        pub regs: Field<Names>,
        pub fill: Field<String>,
        pub align: Field<i64>,
        pub power_of_two: Field<bool>,
        pub overflow: Field<String>,
        pub by_reference: Field<bool>,
        pub stack_slot: Field<i64>,
        pub stack_align: Field<i64>,
        pub copy_in: Field<Names>,
        pub count_in: Field<String>,
    }
}

table! {
    pub struct ResultPointer {
        pub place as "in": Field<String>,
        pub returned: Field<bool>,
        pub popped: Field<bool>,
    }
}

table! {
    pub struct CalleePops {
        pub result_bits: Field<i64>,
        pub aligned: Field<bool>,
    }
}

table! {
    pub struct SavedArgs {
        pub regs: Required<Names>,
        pub ty as "type": Field<String>,
        pub at: Field<i64>,
    }
}

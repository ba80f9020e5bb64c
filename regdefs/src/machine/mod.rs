//! Queries that hold in every mode: names, banks, classes and how classes relate.

use core::fmt;

pub(crate) mod address;
pub(crate) mod arguments;
#[doc(hidden)]
mod catalog;
pub(crate) mod edit_rules;
mod hardware;
pub(crate) mod ids;
pub(crate) mod memory;
mod placements;
pub(crate) mod reach;
pub(crate) mod reg;
pub(crate) mod set;
#[doc(hidden)]
pub mod tables;
pub(crate) mod targets;
mod views;

use self::tables::{Column, Tables};
use crate::{Class, Convention, Feature, Kind, Mode, Reg, RegSet, Type};

/// A compiled description: the `MACHINE` of a module made by [`machine!`](crate::machine).
///
/// `W` is the number of words in its sets. A query panics if given a register, class or other
/// handle that the machine does not have.
#[derive(Clone, Copy)]
pub struct Machine<const W: usize>(pub(crate) &'static Tables<W>);

macro_rules! named {
    ($($id:ident $what:literal in $names:ident, $($list:ident).+ $([$first:literal].$field:ident)?:
       $find:ident, $name:ident, $count:ident, $all:ident, $at:ident, $owns:ident, $position:ident;)*) => {
        impl<const W: usize> Machine<W> {$(
            #[doc = concat!("The ", $what, " of this name.")]
            pub const fn $find(self, name: &str) -> Option<$id> {
                match self.0.$names.find(name) {
                    Some(index) => self.$at(index as usize),
                    None => None,
                }
            }

            #[doc = concat!("The ", $what, " at this position, equal to its constant.")]
            #[inline]
            pub const fn $at(self, index: usize) -> Option<$id> {
                if index < self.$count() { Some($id::in_machine(self.fingerprint(), index as u16)) } else { None }
            }

            #[doc = concat!("Whether the ", $what, " is this machine's: in range, and not made by another.")]
            #[inline]
            pub const fn $owns(self, id: $id) -> bool {
                id.index() < self.$count() && !id.is_foreign_to(self.fingerprint())
            }

            /// Where its rows are in the tables.
            #[inline]
            pub(crate) const fn $position(self, id: $id) -> usize {
                assert!(!id.is_foreign_to(self.fingerprint()), concat!("this ", $what, " belongs to another machine"));
                id.index()
            }

            #[doc = concat!("The name of a ", $what, " in the description.")]
            pub const fn $name(self, id: $id) -> &'static str {
                self.0.$names.text[self.$position(id)]
            }

            #[doc = concat!("One more than the highest index of a ", $what, ".")]
            pub const fn $count(self) -> usize {
                self.0.$($list).+$([$first].$field)?.len()
            }

            #[doc = concat!("Every ", $what, ", in order.")]
            pub fn $all(self) -> impl DoubleEndedIterator<Item = $id> + ExactSizeIterator + Clone {
                (0..self.$count()).map(move |index| $id::in_machine(self.fingerprint(), index as u16))
            }
        )*}
    };
}

impl<const W: usize> Machine<W> {
    /// For generated code.
    #[doc(hidden)]
    pub const fn from_tables(tables: &'static Tables<W>) -> Self {
        Self(tables)
    }

    /// The register or view with this name, alias or unambiguous printed name.
    pub const fn register(self, name: &str) -> Option<Reg> {
        match self.0.catalog.names.find(name) {
            Some(item) => Some(self.0.catalog.reg(item as usize)),
            None => None,
        }
    }

    /// The name of a register or view in the description.
    pub const fn name<K: Kind>(self, reg: Reg<K>) -> &'static str {
        self.0.catalog.name(reg)
    }

    /// The printed name of a register or view, such as `%st(1)`.
    pub const fn printed<K: Kind>(self, reg: Reg<K>) -> &'static str {
        self.0.catalog.printed(reg)
    }

    /// Whether two registers, or the registers of two views, are in one bank.
    #[inline]
    pub const fn same_bank<A: Kind, B: Kind>(self, a: Reg<A>, b: Reg<B>) -> bool {
        self.0.catalog.expect_own::<A>();
        self.0.catalog.expect_own::<B>();
        self.0.catalog.kind.at(a.index()) == self.0.catalog.kind.at(b.index())
    }

    /// Whether a value in its register lies elsewhere than in this view, as `ah` is above `al`.
    ///
    /// A view at an offset is not upper if no other part of its register has a lower name: PowerPC keeps
    /// scalars in `f1`, the high half of `vs1`.
    #[inline]
    pub const fn is_upper<K: Kind>(self, reg: Reg<K>) -> bool {
        self.0.catalog.upper.at(self.0.catalog.item(reg)) != 0
    }

    /// How many registers there are, not counting views.
    #[inline]
    pub const fn register_count(self) -> usize {
        self.0.catalog.register_count
    }

    /// The set of all registers. The class `ALL_REGS` may be declared with fewer.
    pub const fn registers(self) -> RegSet<W> {
        let mut words = [u64::MAX; W];
        words[W - 1] >>= 64 * W - self.register_count();
        RegSet::from_words(words)
    }

    /// Every view, in order of declaration.
    pub fn views(self) -> impl DoubleEndedIterator<Item = Reg> + ExactSizeIterator + Clone {
        let catalog = self.0.catalog;
        (catalog.register_count..catalog.first.len()).map(|item| catalog.reg(item))
    }

    /// The registers of a class. GCC's `reg_class_contents`.
    #[inline]
    pub const fn members(self, class: Class) -> RegSet<W> {
        RegSet::from_words(self.0.classes[self.class_position(class)])
    }

    /// Whether every register of `a` is in `b`. GCC's `reg_class_subclasses`.
    pub const fn is_subclass(self, a: Class, b: Class) -> bool {
        self.members(a).is_subset(self.members(b))
    }

    /// The largest class within the union of two; the first, on a tie. GCC's `reg_class_subunion`.
    pub const fn subunion(self, a: Class, b: Class) -> Class {
        self.related(self.0.subunion, a, b).expect("the empty class is within every set")
    }

    /// The largest class within both of two; the first, on a tie.
    pub const fn intersection(self, a: Class, b: Class) -> Class {
        self.related(self.0.intersection, a, b).expect("the empty class is within every set")
    }

    /// The smallest class around the union of two; the first, on a tie. GCC's `reg_class_superunion`.
    pub const fn superunion(self, a: Class, b: Class) -> Option<Class> {
        self.related(self.0.superunion, a, b)
    }

    const fn related(self, triangle: Column, a: Class, b: Class) -> Option<Class> {
        let a = self.class_position(a);
        let b = self.class_position(b);
        let (row, column) = if a < b { (b, a) } else { (a, b) };
        self.listed_class(triangle.get(row * (row + 1) / 2 + column))
    }

    /// The type that an entry of the tables names.
    #[inline]
    pub(crate) const fn listed_type(self, entry: usize) -> Type {
        Type::in_machine(self.fingerprint(), entry as u16)
    }

    /// The class that an entry of the tables names, if any.
    pub(crate) const fn listed_class(self, entry: Option<u16>) -> Option<Class> {
        match entry {
            Some(index) => self.class_at(index as usize),
            None => None,
        }
    }

    #[inline]
    pub(crate) const fn fingerprint(self) -> u16 {
        self.0.catalog.fingerprint
    }
}

named! {
    Class "class" in class_names, classes:
        class, class_name, class_count, classes, class_at, owns_class, class_position;
    Type "type" in type_names, modes[0].types:
        value_type, type_name, type_count, types, type_at, owns_type, type_position;
    Convention "convention" in convention_names, conventions:
        convention, convention_name, convention_count, conventions, convention_at, owns_convention, convention_position;
    Mode "mode" in mode_names, modes:
        mode, mode_name, mode_count, modes, mode_at, owns_mode, mode_position;
    Feature "feature" in feature_names, features:
        feature, feature_name, feature_count, features, feature_at, owns_feature, feature_position;
}

/// Two machines are equal when they come from the same use of the macro.
impl<const W: usize> PartialEq for Machine<W> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.0, other.0)
    }
}

impl<const W: usize> Eq for Machine<W> {}

impl<const W: usize> fmt::Debug for Machine<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Machine({} registers, {} classes)", self.register_count(), self.class_count())
    }
}

//! Registers and views, with the bank or kind of view in the Rust type.
//!
//! A plain `Reg` is only a number. A typed one reaches its machine's tables through its kind's
//! associated constants, so `encoding` and `name` need no machine argument and are `const`.

use core::{cmp::Ordering, fmt, hash, marker::PhantomData, num::NonZeroU32, str::FromStr};

use super::catalog::{Catalog, KindData};

/// The kind that all machines share. Each machine's module has its own `kind` module too.
pub mod kind {
    /// Any register or view of any machine.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Any {}
}

/// What a [`Reg`] may be: [`kind::Any`], or a [`MachineKind`].
pub trait Kind: PartialEq + 'static {
    #[doc(hidden)]
    const IN_MACHINE: Option<(&'static Catalog, usize)>;
}

/// A bank or a kind of view of one machine. [`machine!`](crate::machine) implements it.
pub trait MachineKind: PartialEq + 'static {
    #[doc(hidden)]
    const CATALOG: &'static Catalog;
    #[doc(hidden)]
    const INDEX: usize;
}

impl Kind for kind::Any {
    const IN_MACHINE: Option<(&'static Catalog, usize)> = None;
}

impl<K: MachineKind> Kind for K {
    const IN_MACHINE: Option<(&'static Catalog, usize)> = Some((K::CATALOG, K::INDEX));
}

/// A register, or a view: a name for part of a register or for a run of them.
///
/// A view is never equal to a register, even after [`any`](Self::any); compare their
/// [`index`](Self::index)es to learn whether they start at the same place.
#[derive(PartialEq)]
pub struct Reg<K = kind::Any> {
    /// From the top: 11 bits of first register, 14 of view number, 7 of count.
    packed: NonZeroU32,
    kind: PhantomData<fn() -> K>,
}

const INDEX_SHIFT: u32 = 21;
const VIEW_SHIFT: u32 = 7;
const MAX_INDEX: usize = (u32::MAX >> INDEX_SHIFT) as usize;

impl Reg {
    /// The register of this number. Registers are numbered in order of declaration.
    #[inline]
    pub const fn from_index(index: usize) -> Self {
        // Saturating keeps an index that is out of range out of range.
        Self::pack(if index > MAX_INDEX { MAX_INDEX } else { index }, 1, 0)
    }
}

impl<K> Reg<K> {
    #[inline]
    pub(crate) const fn pack(first: usize, count: usize, view: usize) -> Self {
        let packed = NonZeroU32::new((first << INDEX_SHIFT | view << VIEW_SHIFT | count) as u32);
        Self { packed: packed.expect("a run is never empty"), kind: PhantomData }
    }

    #[inline]
    pub(crate) const fn view(self) -> usize {
        (self.packed.get() as usize & ((1 << INDEX_SHIFT) - 1)) >> VIEW_SHIFT
    }

    /// The register's number, which is its bit in every set. For a view, that of its first register.
    #[inline]
    pub const fn index(self) -> usize {
        (self.packed.get() >> INDEX_SHIFT) as usize
    }

    /// How many consecutive registers it covers.
    #[inline]
    pub const fn count(self) -> usize {
        self.packed.get() as usize & ((1 << VIEW_SHIFT) - 1)
    }

    /// Whether it is a view rather than a register.
    #[inline]
    pub const fn is_view(self) -> bool {
        self.view() != 0
    }

    /// The registers that it covers.
    pub fn registers(self) -> impl DoubleEndedIterator<Item = Reg> + ExactSizeIterator + Clone {
        (self.index()..self.index() + self.count()).map(Reg::from_index)
    }

    /// The same register or view, with its kind dropped from the type.
    #[inline]
    pub const fn any(self) -> Reg {
        Reg { packed: self.packed, kind: PhantomData }
    }
}

impl<K: Kind> Reg<K> {
    /// The `To` that starts where this does, if any: `ax` gives `al`, and `al` gives `ax`.
    ///
    /// One that already is a `To` stays itself. Otherwise, of several, the first declared wins, but `al`
    /// wins over `ah`. The answer is the same in every mode; [`Target::view_as`](crate::Target::view_as) gives
    /// only what its mode has.
    ///
    /// A typed register of another machine gives `None`.
    #[inline]
    pub const fn to<To: Kind>(self) -> Option<Reg<To>> {
        let same = Some(Reg { packed: self.packed, kind: PhantomData });
        let Some((catalog, kind)) = To::IN_MACHINE else { return same };
        if let Some((own, _)) = K::IN_MACHINE
            && own.fingerprint != catalog.fingerprint
        {
            return None;
        }
        if !catalog.has(self.any()) {
            return None;
        }
        if catalog.kind.at(catalog.item(self.any())) == kind {
            return same;
        }
        match catalog.kinds[kind].starting_at.get(self.index()) {
            Some(item) => Some(catalog.reg(item as usize)),
            None => None,
        }
    }
}

impl<K: MachineKind> Reg<K> {
    const KIND: &'static KindData = &K::CATALOG.kinds[K::INDEX];

    /// Every register and view of this kind, in order of declaration.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> + Clone {
        let items = 0..K::CATALOG.kind.len();
        items.filter(|&item| K::CATALOG.kind.at(item) == K::INDEX).map(|item| K::CATALOG.reg(item))
    }

    /// Its name in the description.
    pub const fn name(self) -> &'static str {
        K::CATALOG.name(self)
    }

    /// Its printed name, such as `%st(1)`, which `Display` also writes.
    pub const fn printed(self) -> &'static str {
        K::CATALOG.printed(self)
    }

    /// The one of this kind with this name, alias or unambiguous printed name.
    pub const fn from_name(name: &str) -> Option<Self> {
        match K::CATALOG.names.find(name) {
            Some(item) if K::CATALOG.kind.at(item as usize) == K::INDEX => {
                Some(K::CATALOG.reg(item as usize))
            }
            _ => None,
        }
    }

    /// Its number in machine code.
    ///
    /// # Panics
    /// Where [`try_encoding`](Self::try_encoding) gives `None`.
    #[inline]
    #[track_caller]
    pub const fn encoding(self) -> u16 {
        self.try_encoding().expect("this register has no encoding, or one that depends on the mode")
    }

    /// Its number in machine code, if it has one and all modes agree on it. Otherwise see
    /// [`Target::encoding`](crate::Target::encoding).
    #[inline]
    pub const fn try_encoding(self) -> Option<u16> {
        K::CATALOG.encoding.get(K::CATALOG.item(self))
    }

    /// The one of this kind with this encoding. Of several that share it, the first declared.
    #[inline]
    pub const fn from_encoding(encoding: u16) -> Option<Self> {
        match K::CATALOG.encoding.find(Self::KIND.by_encoding, encoding) {
            Some(item) => Some(K::CATALOG.reg(item)),
            None => None,
        }
    }
}

impl Catalog {
    #[inline]
    pub(crate) const fn expect_own<K: Kind>(&self) {
        if let Some((catalog, _)) = K::IN_MACHINE {
            assert!(catalog.fingerprint == self.fingerprint, "this register belongs to another machine");
        }
    }

    /// Whether it is one of this machine's, as far as the numbers in a plain `Reg` tell.
    #[inline]
    pub(crate) const fn has(&self, reg: Reg) -> bool {
        let item = self.item(reg);
        match reg.view() {
            0 => item < self.register_count,
            _ => {
                item < self.first.len()
                    && self.first.at(item) == reg.index()
                    && self.count.at(item) == reg.count()
            }
        }
    }

    #[inline]
    pub(crate) const fn item<K: Kind>(&self, reg: Reg<K>) -> usize {
        self.expect_own::<K>();
        match reg.view() {
            0 => reg.index(),
            view => self.register_count + view - 1,
        }
    }

    #[inline]
    pub(crate) const fn reg<K>(&self, item: usize) -> Reg<K> {
        let view = (item + 1).saturating_sub(self.register_count);
        Reg::pack(self.first.at(item), self.count.at(item), view)
    }

    pub(crate) const fn name<K: Kind>(&self, reg: Reg<K>) -> &'static str {
        self.names.text[self.item(reg)]
    }

    pub(crate) const fn printed<K: Kind>(&self, reg: Reg<K>) -> &'static str {
        self.names.text[self.printed.at(self.item(reg))]
    }
}

/// The error of parsing a typed register from a name that its kind does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnknownName {
    kind: &'static str,
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no `{}` register has this name", self.kind)
    }
}

impl core::error::Error for UnknownName {}

impl<K: MachineKind> FromStr for Reg<K> {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        Self::from_name(name).ok_or(UnknownName { kind: Self::KIND.name })
    }
}

impl<K: MachineKind> fmt::Display for Reg<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.printed())
    }
}

impl<K: Kind> fmt::Debug for Reg<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (K::IN_MACHINE, self.view()) {
            (Some((catalog, _)), _) => f.pad(catalog.name(*self)),
            (None, 0) => write!(f, "Reg({})", self.index()),
            (None, view) => write!(f, "Reg({}..{}, view {view})", self.index(), self.index() + self.count()),
        }
    }
}

impl<K: MachineKind> From<Reg<K>> for Reg {
    fn from(reg: Reg<K>) -> Self {
        reg.any()
    }
}

impl<K: MachineKind> PartialEq<Reg<K>> for Reg {
    fn eq(&self, other: &Reg<K>) -> bool {
        self.packed == other.packed
    }
}

impl<K: MachineKind> PartialEq<Reg> for Reg<K> {
    fn eq(&self, other: &Reg) -> bool {
        self.packed == other.packed
    }
}

// Deriving the rest would make every generated kind derive them too, which costs build time.
// `PartialEq` alone is derived, since that is what lets a constant be a pattern.

impl<K> Clone for Reg<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Reg<K> {}

impl<K: Kind> Eq for Reg<K> {}

impl<K: Kind> PartialOrd for Reg<K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K: Kind> Ord for Reg<K> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.packed.cmp(&other.packed)
    }
}

impl<K> hash::Hash for Reg<K> {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        self.packed.hash(state);
    }
}

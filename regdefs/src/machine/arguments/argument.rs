//! Where one argument or result is.

use crate::machine::tables::Column;
use crate::{Reg, Type};

/// Where an argument, or a part of one, is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArgPlace {
    /// In the run that starts at this register.
    Reg(Reg),
    /// This many bytes into the arguments on the stack, counting any home space.
    Stack(u32),
}

/// Some or all of an [`Argument`], in a place where its type fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ArgPart {
    /// The type that the part is passed as.
    pub ty: Type,
    /// Where it is.
    pub place: ArgPlace,
}

/// How one argument or result is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    pub(super) ty: Type,
    pub(super) first: ArgPart,
    pub(super) rest: Rest,
    pub(super) copy: Option<Reg>,
    pub(super) reference: Option<u32>,
    pub(super) is_packed: bool,
}

/// The parts after the first: those in registers, then those on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rest {
    pub regs: Column,
    pub on_stack: u16,
    pub part_bytes: u16,
    pub offset: u32,
}

impl Argument {
    #[inline]
    pub(super) const fn whole(ty: Type, place: ArgPlace) -> Self {
        let rest = Rest { regs: Column(&[]), on_stack: 0, part_bytes: 0, offset: 0 };
        Self { ty, first: ArgPart { ty, place }, rest, copy: None, reference: None, is_packed: false }
    }

    /// Its type in the signature.
    #[inline]
    pub const fn ty(&self) -> Type {
        self.ty
    }

    /// Where its first part is; or its address, if it is passed [by reference](Self::by_reference).
    #[inline]
    pub const fn start(&self) -> ArgPlace {
        self.first.place
    }

    /// Whether the value itself lies at [`start`](Self::start), so that one operand can name it.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.reference.is_none() && self.first.ty == self.ty && !self.is_packed
    }

    /// Whether it is a member of a group on the stack, and has less room there than a slot of its type. Thumb-1's
    /// bytes do. An edit would touch its neighbours, so it takes a load or a store of its own size.
    #[inline]
    pub const fn is_packed(&self) -> bool {
        self.is_packed
    }

    /// What is passed, in the order of memory: the value itself, or its address, or one part for each register's
    /// worth if its type does not fit where it goes.
    #[inline]
    pub fn parts(&self) -> impl ExactSizeIterator<Item = ArgPart> + Clone + use<> {
        let Self { first, rest: Rest { regs, on_stack, part_bytes, offset }, .. } = *self;
        (0..1 + regs.len() + usize::from(on_stack)).map(move |index| {
            let place = match index.checked_sub(1) {
                None => first.place,
                Some(index) if index < regs.len() => ArgPlace::Reg(Reg::from_index(regs.at(index))),
                Some(index) => ArgPlace::Stack(offset + (index - regs.len()) as u32 * u32::from(part_bytes)),
            };
            ArgPart { place, ..first }
        })
    }

    /// The type of each of its [`parts`](Self::parts).
    #[cfg(feature = "alloc")]
    #[inline]
    pub(crate) const fn part_type(&self) -> Type {
        self.first.ty
    }

    /// If the value is in the caller's memory, its offset from the address that is passed. Only a result after
    /// the first has an offset other than 0.
    #[inline]
    pub const fn by_reference(&self) -> Option<u32> {
        self.reference
    }

    /// A second register in which the caller puts it, as for a float in a variadic call on Win64.
    #[inline]
    pub const fn copy(&self) -> Option<Reg> {
        self.copy
    }

    /// Whether all of the value is in registers.
    #[inline]
    pub const fn is_in_registers(&self) -> bool {
        self.reference.is_none() && self.rest.on_stack == 0 && matches!(self.first.place, ArgPlace::Reg(_))
    }
}

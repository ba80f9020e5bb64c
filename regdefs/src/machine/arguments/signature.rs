//! What a function takes and gives, as far as a calling convention cares.

use core::{fmt, ops::Range};

use crate::Type;

/// The types of a function's arguments and results. For a variadic function, those of one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature<'a> {
    pub(super) arguments: &'a [Type],
    pub(super) results: &'a [Type],
    /// How many arguments are named, if the function is variadic.
    pub(super) named: Option<usize>,
    pub(super) groups: &'a [Range<usize>],
    pub(super) fills_memory: bool,
}

impl<'a> Signature<'a> {
    /// A function that is not variadic. Its results go all in registers or all in memory.
    #[inline]
    pub const fn new(arguments: &'a [Type], results: &'a [Type]) -> Self {
        Self { arguments, results, named: None, groups: &[], fills_memory: false }
    }

    /// A function that writes its result, such as a large struct, to memory whose address the caller passes.
    /// That address is not among `arguments`.
    #[inline]
    pub const fn with_result_in_memory(arguments: &'a [Type]) -> Self {
        Self { fills_memory: true, ..Self::new(arguments, &[]) }
    }

    /// The function is variadic, and names only so many of the first arguments.
    #[inline]
    #[must_use]
    pub const fn variadic(self, named: usize) -> Self {
        Self { named: Some(named), ..self }
    }

    /// The arguments at each range of positions are the members of one struct. Such a group goes wholly in
    /// registers or wholly on the stack, unless the convention splits values of its types between the two. On the
    /// stack its members lie as a C struct's do.
    pub const fn with_groups(self, groups: &'a [Range<usize>]) -> Result<Self, BadGroup> {
        let mut earliest = 0;
        each!(index in 0..groups.len() => {
            let Range { start, end } = groups[index];
            if start < earliest || end <= start || end > self.arguments.len() {
                return Err(BadGroup { index });
            }
            earliest = end;
        });
        Ok(Self { groups, ..self })
    }

    /// The types of the arguments.
    #[inline]
    pub const fn arguments(&self) -> &'a [Type] {
        self.arguments
    }

    /// The types of the results.
    #[inline]
    pub const fn results(&self) -> &'a [Type] {
        self.results
    }

    /// How many arguments are named, if the function is variadic.
    #[inline]
    pub const fn named(&self) -> Option<usize> {
        self.named
    }

    /// Whether it was made by [`with_result_in_memory`](Self::with_result_in_memory).
    #[inline]
    pub const fn has_result_in_memory(&self) -> bool {
        self.fills_memory
    }
}

/// The error of [`Signature::with_groups`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadGroup {
    index: usize,
}

impl fmt::Display for BadGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "group {} is empty, starts before the previous one ends, or ends past the arguments",
            self.index
        )
    }
}

impl core::error::Error for BadGroup {}

//! Writes an allocated function as assembly for GNU as, with its unwind tables.
//!
//! You write your own instructions, each as a template. A [`Writer`] fills in their operands, and writes all the
//! rest: labels, edits, prologues, epilogues and directives. `docs/assembly.md` in the repository is the guide.
//!
//! ```
//! # #[cfg(feature = "x86")] {
//! use regdefs::{Allocator, Block, text};
//! use regdefs_machines::assembly::{Writer, X86};
//! use regdefs_machines::x86::{self, conventions, modes};
//!
//! let target = x86::target(modes::M64, conventions::SYSV);
//! let f = text::parse(&target, r#"
//!     %a:i64 @rdi = args
//!     %b:i64 = "leaq 8({1}), {0}" %a
//!     ret %b @rax
//! "#).unwrap().function;
//! let mut allocator = Allocator::default();
//! let (allocation, frame) = allocator.run_with_frame(&target, &f, &f.frame_options()).unwrap();
//! let listing = frame.code(&target, &f, allocation, [Block(0)]).unwrap();
//!
//! let mut file = String::new();
//! Writer::new(X86, &target, &mut file).function("plus_eight", &listing).unwrap();
//! assert!(file.contains("\tleaq 8(%rdi), %rax\n\tret\n"));
//! # }
//! ```

/// Writes instructions, each with its arguments, and gives the first error.
macro_rules! emit {
    ($out:expr, $($line:literal $(, $argument:expr)*);+) => {
        Ok(())$(.and_then(|()| $out.instruction(format_args!($line $(, $argument)*))))+
    };
}

mod body;
mod copies;
mod edits;
mod error;
mod loans;
mod machines;
mod names;
#[cfg(any(
    feature = "loongarch",
    feature = "mips",
    feature = "powerpc",
    feature = "riscv",
    feature = "s390x"
))]
mod offsets;
mod output;
mod steps;
mod syntax;
mod template;
mod unwind;

use core::fmt;

use regdefs::{Code, Function, Listing, Target};

pub use body::Body;
pub use error::{Error, Result};
#[allow(unused_imports, reason = "it is empty if no machine's feature is on")]
pub use machines::exports::*;
pub use output::Output;
pub use syntax::{Direction, Syntax};

/// The object format that the assembler will write, which decides the directives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// For Linux, the BSDs and bare machines.
    Elf,
    /// For Windows, whose conventions then get SEH directives in place of DWARF's.
    Coff,
    /// For Apple's systems.
    MachO,
}

/// Writes functions to one assembly file.
pub struct Writer<'a, const W: usize> {
    syntax: &'a dyn Syntax<W>,
    target: &'a Target<W>,
    sink: &'a mut dyn fmt::Write,
    format: Format,
    has_header: bool,
}

impl<'a, const W: usize> Writer<'a, W> {
    /// The syntax must be that of the target's machine.
    pub fn new(syntax: &'a dyn Syntax<W>, target: &'a Target<W>, sink: &'a mut dyn fmt::Write) -> Self {
        Self { syntax, target, sink, format: syntax.format(target), has_header: false }
    }

    /// Replaces the usual format, which is COFF for the conventions of Windows and for the Z80, and else ELF.
    #[must_use]
    pub fn with_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Defines a global function. The name of each instruction is its [template](Body::template).
    ///
    /// # Errors
    /// If a template is wrong, the machine has no way to write something, or the sink fails. Part of the function
    /// has been written by then.
    pub fn function<F: Function>(&mut self, symbol: &str, listing: &Listing<'_, F>) -> Result {
        self.function_with(symbol, listing, |body, code| body.write(code))
    }

    /// As [`function`](Self::function), but `write` is called for each code. It writes those that it knows
    /// better, and passes the others to [`Body::write`].
    ///
    /// # Errors
    /// Likewise, and those of `write`.
    pub fn function_with<'l, F: Function>(
        &mut self,
        symbol: &str,
        listing: &Listing<'l, F>,
        write: impl FnMut(&mut Body<'_, 'l, F, W>, Code<'l>) -> Result,
    ) -> Result {
        names::check_symbol(symbol)?;
        let mut out = self.output(symbol)?;
        out.start_function(listing.frame())?;
        Body::new(out, listing).write_all(write)
    }

    /// Writes code that was not allocated, such as a trampoline, through the same [`Output`]. It gets no label and
    /// no unwind table. `name` keeps its local labels apart from those of other code.
    ///
    /// # Errors
    /// Those of `write`.
    pub fn other_code(&mut self, name: &str, write: impl FnOnce(&mut Output<'_, W>) -> Result) -> Result {
        let mut out = self.output(name)?;
        write(&mut out)?;
        out.place_literals()
    }

    fn output<'s>(&'s mut self, symbol: &'s str) -> Result<Output<'s, W>> {
        if self.syntax.machine() != self.target.machine() {
            return Err(Error::new("the syntax is for another machine than the target's"));
        }
        let mut out = Output::new(self.syntax, self.target, self.sink, self.format, symbol);
        if !core::mem::replace(&mut self.has_header, true) {
            out.start_file()?;
        }
        Ok(out)
    }
}

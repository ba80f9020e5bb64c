//! Holds the bundled descriptions against real assemblers. docs/machines.md lists the programs that this needs.

mod edits;
mod encodings;
mod flags;
mod frames;
mod isa;
mod m68k_programs;
mod tools;

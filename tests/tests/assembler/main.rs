//! Holds the bundled descriptions and the assembly writer against real assemblers. `.ci/run` lists the programs that
//! this needs.

mod edits;
mod encodings;
mod example;
mod flags;
mod frames;
mod m68k_programs;
mod machines;
mod tail_calls;
mod tools;
mod vectors;
mod windows;

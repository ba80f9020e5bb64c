//! What each value holds by the function's own meaning, whatever the allocation does.

use regdefs::{Function, Value};

use super::bytes::{self, Bytes, UNKNOWN};
use crate::program::Program;

pub struct Meaning<'a> {
    program: &'a Program,
    /// By value.
    values: Vec<Contents>,
    /// Counts the writes.
    clock: u64,
}

#[derive(Clone, Default)]
pub struct Contents {
    pub bytes: Bytes,
    /// Whether it has had a def, and did not merely get what an undefined reference had.
    pub is_defined: bool,
    written_at: u64,
}

impl<'a> Meaning<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, values: vec![Contents::default(); program.value_count()], clock: 0 }
    }

    pub fn contents(&self, value: Value) -> &Contents {
        &self.values[value.index as usize]
    }

    pub fn bytes(&self, value: Value, size: usize) -> Bytes {
        let mut bytes = self.contents(value).bytes.clone();
        bytes.resize(size, UNKNOWN);
        bytes
    }

    /// Whether a value that gets this one's bits counts as defined.
    pub fn passes_a_def(&self, source: Value) -> bool {
        self.contents(source).is_defined || !self.program.is_moved(source)
    }

    pub fn set(&mut self, value: Value, bytes: Bytes, is_defined: bool) {
        self.clock += 1;
        self.values[value.index as usize] = Contents { bytes, is_defined, written_at: self.clock };
    }

    /// Moves every object.
    pub fn relocate_references(&mut self) {
        for &index in self.program.references.iter().chain(self.program.bases.keys()) {
            if let Some(contents) = self.values.get_mut(index as usize) {
                bytes::relocate(&mut contents.bytes);
            }
        }
    }

    pub fn now(&self) -> u64 {
        self.clock
    }

    /// Makes each value that has been written since then hold anything at all.
    pub fn forget_since(&mut self, then: u64) {
        self.values.iter_mut().filter(|it| it.written_at > then).for_each(|it| it.bytes.clear());
    }
}

//! The refinements of an instruction that a [`Builder`] has just added.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Builder, EdgeData, InstData, append};
use crate::{Block, Convention, HomeAccess, Inst, Reg, Safepoint, Transfer, Value};

/// Says more about the instruction that a [`Builder`] has just added.
#[derive(Debug)]
pub struct InstBuilder<'a> {
    pub(super) builder: &'a mut Builder,
    pub(super) inst: Inst,
}

impl InstBuilder<'_> {
    /// The instruction.
    pub fn id(self) -> Inst {
        self.inst
    }

    /// It is a [copy](crate::Function::is_copy).
    pub fn copy(mut self) -> Self {
        self.data().is_copy = true;
        self
    }

    /// It only [receives the function's arguments](crate::Function::is_entry).
    pub fn entry(mut self) -> Self {
        self.data().is_entry = Some(true);
        self
    }

    /// It is a call under this convention.
    pub fn call(mut self, convention: Convention) -> Self {
        self.data().call = Some(convention);
        self
    }

    /// It [returns twice](crate::Function::returns_twice), as `setjmp` does.
    pub fn returns_twice(mut self) -> Self {
        self.data().returns_twice = true;
        self
    }

    /// It [destroys](crate::Function::clobbers) this [`RegSet`](crate::RegSet), beside any given so far.
    pub fn clobbers(mut self, set: impl AsRef<[u64]>) -> Self {
        for (word, &bits) in set.as_ref().iter().enumerate() {
            self.add_clobbers(word, bits);
        }
        self
    }

    /// It [destroys](crate::Function::clobbers) these registers or views, beside any given so far.
    pub fn clobbers_regs<K>(mut self, regs: impl IntoIterator<Item = Reg<K>>) -> Self {
        for reg in regs.into_iter().flat_map(Reg::registers) {
            self.add_clobbers(reg.index() / 64, 1 << (reg.index() % 64));
        }
        self
    }

    fn add_clobbers(&mut self, word: usize, bits: u64) {
        let words = &mut self.builder.insts[self.inst.0 as usize].clobbers;
        add_bits(&mut self.builder.clobbers, words, word, bits);
    }

    /// It [reads](HomeAccess::Reads) the homes.
    pub fn reads_homes(mut self) -> Self {
        if self.data().home_access == HomeAccess::None {
            self.data().home_access = HomeAccess::Reads;
        }
        self
    }

    /// It reads and [writes](HomeAccess::Writes) the homes.
    pub fn writes_homes(mut self) -> Self {
        self.data().home_access = HomeAccess::Writes;
        self
    }

    /// It is a [safepoint](crate::Function::safepoint) of this kind.
    pub fn safepoint(mut self, safepoint: Safepoint) -> Self {
        self.data().safepoint = Some(safepoint);
        self
    }

    /// It passes control on in this way, as [`Builder::frame_options`] will say.
    pub fn transfer(self, transfer: Transfer) -> Self {
        self.builder.transfers.push((self.inst, transfer));
        self
    }

    /// It ends its block.
    pub fn terminator(mut self) -> Self {
        self.data().is_terminator = true;
        self
    }

    /// It ends its block, and has this successor after those given so far.
    pub fn to(self, block: Block, args: impl IntoIterator<Item = Value>) -> Self {
        self.edge(block, args, true)
    }

    /// As [`to`](Self::to), by an edge that [cannot be split](crate::Function::can_split).
    pub fn to_unsplittable(self, block: Block, args: impl IntoIterator<Item = Value>) -> Self {
        self.edge(block, args, false)
    }

    /// The edge that was given last [destroys](crate::Function::edge_clobbers) this [`RegSet`](crate::RegSet),
    /// beside any given for it so far.
    ///
    /// # Panics
    /// If the instruction has no successor yet.
    pub fn edge_clobbers(self, set: impl AsRef<[u64]>) -> Self {
        let is_branch = self.builder.insts[self.inst.0 as usize].is_terminator;
        let latest = self.builder.current().edges.clone().last().filter(|_| is_branch);
        let edge = &mut self.builder.edges[latest.expect("`edge_clobbers` follows the edge's `to`") as usize];
        for (word, &bits) in set.as_ref().iter().enumerate() {
            add_bits(&mut self.builder.clobbers, &mut edge.clobbers, word, bits);
        }
        self
    }

    pub(crate) fn edge(mut self, to: Block, args: impl IntoIterator<Item = Value>, can_split: bool) -> Self {
        let is_first = !self.data().is_terminator || self.builder.current().edges.is_empty();
        let args = append(&mut self.builder.lists, args);
        let added = append(&mut self.builder.edges, [EdgeData { to, args, clobbers: 0..0, can_split }]);
        let edges = &mut self.builder.current().edges;
        *edges = if is_first { added } else { edges.start..added.end };
        self.terminator()
    }

    fn data(&mut self) -> &mut InstData {
        &mut self.builder.insts[self.inst.0 as usize]
    }
}

/// Adds to one word of a set that lies in a pool. The set moves to the pool's end, where it can grow.
fn add_bits(pool: &mut Vec<u64>, set: &mut Range<u32>, word: usize, bits: u64) {
    let known = set.len();
    if set.end as usize != pool.len() {
        pool.extend_from_within(set.start as usize..set.end as usize);
    }
    let start = pool.len() - known;
    pool.resize(start + known.max(word + 1), 0);
    pool[start + word] |= bits;
    *set = start as u32..pool.len() as u32;
}

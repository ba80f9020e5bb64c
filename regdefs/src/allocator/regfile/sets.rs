//! The sets of registers that a register file knows, each under a small number.

use alloc::{vec, vec::Vec};

use super::mask::{Mask, Rank, bits};
use crate::allocator::table::{EntityRef, indices, out_of_range};

indices! {
    /// A set of ranks. No decision depends on its number.
    SetId = "set";
}

impl SetId {
    pub const EMPTY: Self = Self(0);
}

#[derive(Default)]
pub struct Sets {
    /// The width of every set: 2 or 16 words.
    words: usize,
    all: Vec<u64>,
    /// Each set's first word again, for functions whose types all lie there.
    first_words: Vec<u64>,
}

impl Sets {
    pub fn new(registers: usize) -> Self {
        let words = if registers <= 128 { 2 } else { 16 };
        Self { words, all: vec![0; words], first_words: vec![0] }
    }

    pub fn words(&self) -> usize {
        self.words
    }

    /// Needs: `W` is 1 or [`words`](Self::words).
    #[inline]
    pub fn get<const W: usize>(&self, id: SetId) -> Mask<W> {
        let sets = if W == 1 { &self.first_words } else { &self.all }.as_chunks().0;
        Mask(*sets.get(id.index()).unwrap_or_else(|| out_of_range()))
    }

    /// The members in order, for code that is not compiled for one width.
    pub fn members(&self, id: SetId) -> impl Iterator<Item = Rank> {
        let words = self.words_of(id).iter().enumerate();
        words.flat_map(|(index, &word)| bits(word).map(move |bit| Rank::new(index * 64 + bit)))
    }

    pub fn contains(&self, id: SetId, rank: Rank) -> bool {
        self.words_of(id)[rank.index() / 64] >> (rank.index() % 64) & 1 != 0
    }

    pub fn words_of(&self, id: SetId) -> &[u64] {
        &self.all[id.index() * self.words..][..self.words]
    }

    /// The number that the next set will get.
    pub fn next_id(&self) -> SetId {
        SetId::new(self.first_words.len())
    }

    pub fn add(&mut self, ranks: impl IntoIterator<Item = Rank>) -> SetId {
        let (id, first) = (self.next_id(), self.all.len());
        self.all.resize(first + self.words, 0);
        ranks.into_iter().for_each(|rank| self.all[first + rank.index() / 64] |= 1 << (rank.index() % 64));
        self.first_words.push(self.all[first]);
        id
    }

    /// Like [`add`](Self::add), but gives the number of an equal set among `known` if there is one, and else
    /// lists the new set there.
    pub fn intern(&mut self, known: &mut Vec<SetId>, ranks: impl IntoIterator<Item = Rank>) -> SetId {
        let new = self.add(ranks);
        let mut candidates = [SetId::EMPTY].into_iter().chain(known.iter().copied());
        let Some(equal) = candidates.find(|&other| self.words_of(other) == self.words_of(new)) else {
            known.push(new);
            return new;
        };
        self.first_words.pop();
        self.all.truncate(new.index() * self.words);
        equal
    }
}

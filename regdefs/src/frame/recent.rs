//! Remembers the frames of recent functions that keep nothing on the stack but their saves.
//!
//! An emulator's traces are short and much alike, so working out the same few prologues again would cost a tenth of
//! each translation. Such a frame depends only on the target and on a [`Likeness`].

use alloc::{borrow::ToOwned, vec::Vec};

use super::laid_out::Frame;
use super::needs::FrameNeeds;
use super::options::FrameOptions;
use super::pointers::Pointers;
use crate::{Allocation, Anchor, Save};

const REMEMBERED_FRAMES: usize = 32;
/// Frames are remembered for machines whose sets have at most so many words.
const WORDS: usize = 2;

#[derive(Default)]
pub struct RecentFrames {
    /// Tells the target of the entries from any other.
    target_stamp: u64,
    /// The likeness of each entry.
    likenesses: Vec<Likeness>,
    /// The allocation's saves, and the frame without its slots. Those beyond `likenesses` are only spare memory.
    entries: Vec<(Vec<Save>, Frame)>,
    /// The entry to replace next, once all are taken.
    oldest: usize,
}

/// All but the saves that such a frame depends on.
#[derive(Clone, Copy, PartialEq)]
pub struct Likeness {
    named: [u64; WORDS],
    callees: u64,
    outgoing_bytes: i64,
    pushed_bytes: i64,
    popped_bytes: u32,
    probe_bytes: Option<u32>,
    anchor: Option<Anchor>,
    red_zone: bool,
}

impl Likeness {
    /// `None` if the frame depends on more.
    #[inline]
    pub fn of<const W: usize>(
        pointers: &Pointers<'_, W>,
        needs: &FrameNeeds<W>,
        allocation: &Allocation,
    ) -> Option<Self> {
        // Each option is named, so that a new one cannot be forgotten. The unused ones are in `pointers` and `needs`.
        let FrameOptions {
            client_slots: _,
            outgoing_bytes: _,
            named_outgoing_bytes: _,
            dynamic: _,
            frame_pointer: _,
            base_pointer: _,
            address_register: _,
            return_address_bytes: _,
            anchor,
            probe_bytes,
            red_zone,
            popped_bytes,
            transfers,
        } = *pointers.options;
        let is_simple = W <= WORDS
            && pointers.is_bare()
            && needs.is_estimate
            && transfers.is_empty()
            && allocation.slots().is_empty();
        let words = needs.named.words();
        is_simple.then(|| Self {
            named: core::array::from_fn(|word| words.get(word).copied().unwrap_or(0)),
            callees: needs.callees,
            outgoing_bytes: needs.outgoing_bytes,
            pushed_bytes: pointers.pushed.bytes,
            popped_bytes,
            probe_bytes,
            anchor,
            red_zone,
        })
    }
}

impl RecentFrames {
    #[inline]
    pub fn find(&self, target_stamp: u64, likeness: &Likeness, saves: &[Save]) -> Option<&Frame> {
        let is_same = |&(at, known): &(usize, &Likeness)| {
            known.named[0] == likeness.named[0] && known == likeness && self.entries[at].0 == saves
        };
        let (at, _) = self.likenesses.iter().enumerate().find(is_same)?;
        (target_stamp == self.target_stamp).then(|| &self.entries[at].1)
    }

    pub fn remember(&mut self, target_stamp: u64, likeness: Likeness, saves: &[Save], frame: &Frame) {
        if target_stamp != self.target_stamp {
            self.target_stamp = target_stamp;
            self.likenesses.clear();
        }
        let mut at = self.likenesses.len();
        if at < REMEMBERED_FRAMES {
            self.likenesses.push(likeness);
        } else {
            at = self.oldest;
            self.oldest = (at + 1) % REMEMBERED_FRAMES;
            self.likenesses[at] = likeness;
        }
        if at == self.entries.len() {
            self.entries.push((Vec::new(), Frame::empty()));
        }
        let (known_saves, known_frame) = &mut self.entries[at];
        saves.clone_into(known_saves);
        known_frame.copy_shape(frame);
    }
}

//! Finds an order of low pressure for one block, within its dependences.
//!
//! The block is listed from the bottom up. Of the nodes whose dependents are all placed, the next is the
//! one that adds least to the live values; on a tie the one that became ready last, which finishes one
//! expression before it starts another.

use alloc::{collections::BinaryHeap, vec, vec::Vec};
use core::{mem, ops::Range};

const NONE: u32 = u32::MAX;

/// A node for each instruction of a block, in order. Nodes read and write numbered *resources*.
#[derive(Default)]
pub struct DependenceGraph {
    nodes: Vec<Node>,
    versions: Vec<Version>,
    /// By resource, its latest version.
    latest: Vec<u32>,
    /// Each node's predecessors, and the versions that it reads.
    earlier: Vec<u32>,
    reads: Vec<Read>,
}

struct Node {
    earlier: Range<usize>,
    reads: Range<usize>,
    /// How many dependents are not yet placed.
    waiting: u32,
    /// How much the pressure falls if it is placed next.
    gain: i64,
    ready_at: u32,
}

/// What a resource holds between two writes.
struct Version {
    resource: usize,
    writer: u32,
    last_read: u32,
    /// 0 once it is live.
    weight: i64,
}

struct Read {
    node: u32,
    version: u32,
    previous: u32,
}

impl DependenceGraph {
    pub fn new(resources: usize) -> Self {
        Self { latest: vec![NONE; resources], ..Self::default() }
    }

    /// The next node reads a resource, which adds `weight` to the pressure while it is live.
    pub fn read(&mut self, resource: usize, weight: i64) {
        if self.latest[resource] == NONE {
            self.add_version(resource, NONE, weight);
        }
        let node = self.nodes.len() as u32;
        let index = self.latest[resource];
        let version = &mut self.versions[index as usize];
        if readers(&self.reads, version).next() != Some(node) {
            self.earlier.extend(Some(version.writer).filter(|&writer| writer != NONE));
            self.reads.push(Read { node, version: index, previous: version.last_read });
            version.last_read = self.reads.len() as u32 - 1;
        }
    }

    /// The next node writes a resource, after all its reads.
    pub fn write(&mut self, resource: usize, weight: i64) {
        let node = self.nodes.len() as u32;
        if let Some(old) = self.versions.get(self.latest[resource] as usize) {
            self.earlier.extend(readers(&self.reads, old).chain([old.writer]).filter(|&other| other < node));
        }
        self.add_version(resource, node, weight);
    }

    /// Ends the next node, which must also follow these.
    pub fn add_node(&mut self, after: impl Iterator<Item = u32>) {
        self.earlier.extend(after);
        let (first_earlier, first_read) =
            self.nodes.last().map_or((0, 0), |it| (it.earlier.end, it.reads.end));
        let earlier = first_earlier..self.earlier.len();
        let reads = first_read..self.reads.len();
        self.earlier[earlier.clone()].sort_unstable();
        self.earlier[earlier.clone()].iter().for_each(|&other| self.nodes[other as usize].waiting += 1);
        let gain = self.reads[first_read..].iter().map(|it| -self.versions[it.version as usize].weight).sum();
        self.nodes.push(Node { earlier, reads, waiting: 0, gain, ready_at: 0 });
    }

    /// The new order of the nodes, which it takes out. Needs: the last node follows all others.
    pub fn take_order(&mut self, lives_on: impl Fn(usize) -> bool) -> Vec<u32> {
        let mut order = Vec::new();
        let mut ready = BinaryHeap::new();
        let mut clock = 0;
        for version in 0..self.versions.len() {
            let resource = self.versions[version].resource;
            if lives_on(resource) && self.latest[resource] as usize == version {
                self.make_live(version, &mut ready);
            }
        }
        ready.push((0, 0, self.nodes.len() as u32 - 1));
        // A node's gain only rises, so its latest entry comes out first, and the others find it placed.
        while let Some((_, _, at)) = ready.pop() {
            let node = &mut self.nodes[at as usize];
            if mem::replace(&mut node.waiting, NONE) == NONE {
                continue;
            }
            order.push(at);
            let reads = node.reads.clone();
            let earlier = node.earlier.clone();
            reads.for_each(|read| self.make_live(self.reads[read].version as usize, &mut ready));
            for &at in &self.earlier[earlier] {
                let node = &mut self.nodes[at as usize];
                node.waiting -= 1;
                if node.waiting == 0 {
                    clock += 1;
                    node.ready_at = clock;
                    ready.push((node.gain, clock, at));
                }
            }
        }
        self.versions.iter().for_each(|version| self.latest[version.resource] = NONE);
        *self = Self { latest: mem::take(&mut self.latest), ..Self::default() };
        order.reverse();
        order
    }

    fn add_version(&mut self, resource: usize, writer: u32, weight: i64) {
        self.latest[resource] = self.versions.len() as u32;
        self.versions.push(Version { resource, writer, last_read: NONE, weight });
    }

    /// Its other readers now add nothing, and its writer ends its life.
    fn make_live(&mut self, version: usize, ready: &mut BinaryHeap<(i64, u32, u32)>) {
        let version = &mut self.versions[version];
        let weight = mem::take(&mut version.weight);
        if weight == 0 {
            return;
        }
        for at in readers(&self.reads, version).chain([version.writer]).filter(|&at| at != NONE) {
            let node = &mut self.nodes[at as usize];
            node.gain += weight;
            if node.waiting == 0 {
                ready.push((node.gain, node.ready_at, at));
            }
        }
    }
}

fn readers(reads: &[Read], version: &Version) -> impl Iterator<Item = u32> {
    let last = reads.get(version.last_read as usize);
    core::iter::successors(last, |read| reads.get(read.previous as usize)).map(|read| read.node)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The order of nodes that each read and write these resources. The last follows all others.
    fn order(nodes: &[(&[usize], &[usize])]) -> Vec<u32> {
        let mut graph = DependenceGraph::new(4);
        for (at, (reads, writes)) in (0..).zip(nodes) {
            reads.iter().for_each(|&resource| graph.read(resource, 1));
            writes.iter().for_each(|&resource| graph.write(resource, 1));
            graph.add_node(0..if at + 1 == nodes.len() as u32 { at } else { 0 });
        }
        graph.take_order(|_| false)
    }

    #[test]
    fn a_value_is_used_before_the_next_is_made() {
        assert_eq!(order(&[(&[], &[0]), (&[], &[1]), (&[0], &[]), (&[1], &[]), (&[], &[])]), [0, 2, 1, 3, 4]);
    }

    #[test]
    fn a_write_waits_for_the_reads_of_what_it_replaces() {
        let nodes: [(&[usize], &[usize]); 5] =
            [(&[], &[0]), (&[0], &[1]), (&[], &[0]), (&[0], &[]), (&[1], &[])];
        assert_eq!(order(&nodes), [0, 1, 2, 3, 4]);
    }
}

//! A traversal on the CPU: Dijkstra's algorithm, which takes all the vertices of one key together.

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_read_unaligned};
use smallvec::SmallVec;

use super::radix_heap::RadixHeap;
use super::{Advance, port};
use crate::abi;
use crate::codegen::{Machine, Recorder, STRIP, Tape};
use crate::data::Column;
use crate::error::Fault;
use crate::ops::sparse::live::HostLayers;
use crate::ops::sparse::product::HostRows;
use crate::ops::support::prelude::*;

/// A pass follows about this many edges before its loop may pause.
const EDGES_A_PASS: usize = 1 << 16;
/// Taking up a frontier costs about as much as following this many edges.
const EDGES_A_FRONTIER: usize = 16;

/// What one pass leaves to the next.
pub(super) struct Progress {
    /// The vertices that have yet to make offers, by key. One stays listed under a key that it has since improved on.
    pending: RadixHeap,
    offer: Tape,
    /// The offer's inputs, with nothing in the edge's place. The first is the key of the latest frontier.
    inputs: Vec<u64>,
    first_bad_entry: Option<usize>,
}

/// Makes offers for some time. Returns `None` if the traversal is then over.
pub(super) fn advance(
    op: &Advance,
    node: &CpuNode<'_>,
    keys: &mut Column,
    progress: Option<Progress>,
) -> Result<Option<Progress>, Cause> {
    match keys.dtype().size() {
        8 => Search::<u64>::new(op, node, cast_slice_mut(keys.bytes_mut()), progress).run(),
        _ => Search::<u32>::new(op, node, cast_slice_mut(keys.bytes_mut()), progress).run(),
    }
}

impl Progress {
    fn start(op: &Advance, node: &CpuNode<'_>, keys: impl Iterator<Item = u64>) -> Self {
        let scalars = (port::FIRST_SCALAR..node.inputs.len()).map(|port| bits_at(node.column(port), 0));
        let inputs = Vec::from_iter([0, 0].into_iter().chain(scalars));
        let recorder = Recorder::default();
        let mut registers = Vec::from_iter((0..inputs.len()).map(|input| recorder.uniform(0, input)));
        registers[1] = recorder.load(1, size_of::<u64>());
        let offer = recorder.finish(&[op.offer.emit(&recorder, &registers)]);

        let (mut pending, unreached) = (RadixHeap::new(), op.keys.unreached_bits());
        for (key, vertex) in keys.zip(0..).filter(|&(key, _)| key < unreached) {
            pending.push(key, vertex);
        }
        Self { pending, offer, inputs, first_bad_entry: None }
    }

    /// The offers along edges of these values.
    fn offers(&self, values: &[u64]) -> Batch<u64> {
        let sources = [cast_slice(&self.inputs), cast_slice(values)];
        let mut machine = Machine::new(&self.offer, &sources, values.len(), 1);
        machine.run(0..values.len());
        Batch::from_slice(machine.output(0))
    }
}

/// Most frontiers of a road graph fit without an allocation.
type Batch<T> = SmallVec<[T; 16]>;

fn bits_at(column: &Column, index: usize) -> u64 {
    let (width, mut word) = (column.dtype().size(), [0; 8]);
    word[..width].copy_from_slice(&column.bytes()[index * width..][..width]);
    u64::from_le_bytes(word)
}

struct Search<'a, K> {
    op: &'a Advance,
    node: &'a CpuNode<'a>,
    outgoing: HostRows<'a>,
    layers: HostLayers<'a>,
    keys: &'a mut [K],
    unreached: u64,
    progress: Progress,
}

impl<'a, K: Pod + Into<u64>> Search<'a, K> {
    fn new(op: &'a Advance, node: &'a CpuNode<'a>, keys: &'a mut [K], progress: Option<Progress>) -> Self {
        let progress = progress.unwrap_or_else(|| Progress::start(op, node, keys.iter().map(|&key| key.into())));
        let outgoing = HostRows::of(&node.inputs[port::OUTGOING]);
        let layers = HostLayers::of(&node.inputs[port::OUTGOING]);
        Self { op, node, outgoing, layers, keys, unreached: op.keys.unreached_bits(), progress }
    }

    fn key_of(&self, vertex: u32) -> u64 {
        self.keys[vertex as usize].into()
    }

    fn run(mut self) -> Result<Option<Progress>, Cause> {
        let [limit, target] = [port::LIMIT, port::TARGET].map(|port| bits_at(self.node.column(port), 0));
        let (mut spent, mut frontier) = (0, Vec::new());
        while let Some(key) = self.progress.pending.pop_least(&mut frontier) {
            let is_past_target = self.keys.get(target as usize).is_some_and(|&at_target| key > at_target.into());
            let is_past_bad_key = self.progress.first_bad_entry.is_some() && key > self.progress.inputs[0];
            if key > limit || is_past_target || is_past_bad_key {
                break;
            }
            self.progress.inputs[0] = key;
            spent += EDGES_A_FRONTIER + frontier.len();
            frontier.retain(|&vertex| self.key_of(vertex) == key);
            let edges = frontier.iter().map(|&vertex| self.outgoing.entries(vertex as usize).len()).sum::<usize>();
            if edges > 0 {
                self.expand(&frontier, key, edges);
            }
            spent += edges;
            if spent > EDGES_A_PASS {
                return Ok(Some(self.progress));
            }
        }
        self.progress.first_bad_entry.map_or(Ok(None), |entry| Err(Fault::BadOffer.at(entry)))
    }

    fn expand(&mut self, frontier: &[u32], key: u64, edges: usize) {
        let outgoing = self.outgoing;
        let mut entries = frontier.iter().flat_map(|&vertex| outgoing.entries(vertex as usize));
        if self.op.edge_width().is_none() {
            let offered = self.progress.offers(&[0])[0];
            if self.op.may_pull && (key..self.unreached).contains(&offered) && self.pulling_pays(edges, offered) {
                return self.pull(key, offered);
            }
            return entries.for_each(|entry| self.relax(entry, key, offered));
        }
        let layers = self.layers;
        let value_at = |entry: usize| {
            let (values, index) = layers.value_place(layers.locate(entry as u32));
            bits_at(values, index)
        };
        for _ in 0..edges.div_ceil(STRIP) {
            let batch = Batch::from_iter(entries.by_ref().take(STRIP));
            let offers = self.progress.offers(&Batch::from_iter(batch.iter().map(|&entry| value_at(entry))));
            batch.into_iter().zip(offers).for_each(|(entry, offered)| self.relax(entry, key, offered));
        }
    }

    #[inline]
    fn relax(&mut self, entry: usize, source_key: u64, offered: u64) {
        let end = self.layers.index_at(entry as u32);
        let key = if self.op.subtracts() { (self.key_of(end) - offered).max(source_key) } else { offered };
        // Only NaN has a key beyond the unreached one.
        if key < source_key || key > self.unreached {
            let first = self.progress.first_bad_entry.get_or_insert(entry);
            *first = entry.min(*first);
        } else if key < self.key_of(end).min(self.unreached) {
            self.improve(end, key);
        }
    }

    fn improve(&mut self, vertex: u32, key: u64) {
        self.keys[vertex as usize] = pod_read_unaligned(&key.to_le_bytes()[..size_of::<K>()]);
        self.progress.pending.push(key, vertex);
    }

    /// The vertices that could gain from this offer.
    fn waiting_for(&self, offered: u64) -> impl Iterator<Item = usize> {
        (0..self.keys.len()).filter(move |&vertex| self.keys[vertex].into() > offered)
    }

    /// By the rule of `kernels/sparse/graph/rounds.cuh`.
    fn pulling_pays(&self, edges: usize, offered: u64) -> bool {
        let unexplored = || self.waiting_for(offered).map(|vertex| self.outgoing.entries(vertex).len()).sum::<usize>();
        edges > self.keys.len() && edges > unexplored() / abi::PULL_DIVISOR as usize
    }

    fn pull(&mut self, key: u64, offered: u64) {
        let incoming = HostRows::of(&self.node.inputs[port::INCOMING]);
        let layers = HostLayers::of(&self.node.inputs[port::INCOMING]);
        let is_found =
            |&vertex: &usize| incoming.entries(vertex).any(|entry| self.key_of(layers.index_at(entry as u32)) == key);
        let found = Vec::from_iter(self.waiting_for(offered).filter(is_found));
        found.into_iter().for_each(|vertex| self.improve(vertex as u32, offered));
    }
}

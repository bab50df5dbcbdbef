//! Running totals, and joining them across a warp, a block and a grid.

use super::THREADS;
use crate::codegen::{Emitter, Memory, Ptx, Register, Type, Variable};
use crate::ops::expression::formula::term::{Emitted, TotalTerm};
use crate::ops::expression::formula::total::Join;

const WARP: usize = 32;
const WARPS: usize = THREADS / WARP;
/// A word goes between blocks as two tile states, each of which has half of it under the launch's tag.
pub(super) const STATES_A_WORD: usize = 2;

impl TotalTerm {
    pub(in super::super) fn join(self) -> Join {
        self.total.join(self.dtype)
    }
}

/// One running total for each of a stage's totals, as their words one after another.
pub(super) struct Running<'a> {
    ptx: &'a Ptx,
    totals: Vec<TotalTerm>,
    words: Vec<Variable<'a>>,
}

impl<'a> Running<'a> {
    pub fn zeros(ptx: &'a Ptx, totals: &[TotalTerm]) -> Self {
        let words = totals.iter().map(|total| total.join().words()).sum();
        Self {
            ptx,
            totals: totals.into(),
            words: (0..words).map(|_| ptx.variable(ptx.literal(Type::U64, 0))).collect(),
        }
    }

    pub fn get(&self) -> Vec<Register<'a>> {
        self.words.iter().map(|word| word.get()).collect()
    }

    pub fn set(&self, words: &[Register<'a>]) {
        self.words.iter().zip(words).for_each(|(variable, &word)| variable.set(word));
    }

    /// Each total, with its part of these words.
    pub fn split<'w, T>(&self, mut words: &'w [T]) -> Vec<(TotalTerm, &'w [T])> {
        let part = |&total: &TotalTerm| (total, words.split_off(..total.join().words()).expect("each has its words"));
        self.totals.iter().map(part).collect()
    }

    fn joined(&self, left: &[Register<'a>], right: &[Register<'a>]) -> Vec<Register<'a>> {
        let pairs = self.split(left).into_iter().zip(self.split(right));
        pairs.flat_map(|((total, left), (_, right))| total.join().emit(left, right)).collect()
    }

    pub fn add(&self, words: &[Register<'a>]) {
        self.set(&self.joined(&self.get(), words));
    }

    pub fn add_element(&self, element: &Emitted<'a>) {
        self.add(&Vec::from_iter(self.totals.iter().flat_map(|&total| element.member(total))));
    }

    /// Becomes the total of a power of two of neighbours, which are joined in pairs.
    pub fn set_to_tree(&self, mut neighbours: Vec<Vec<Register<'a>>>) {
        while neighbours.len() > 1 {
            neighbours = neighbours.chunks(2).map(|pair| self.joined(&pair[0], &pair[1])).collect();
        }
        self.set(&neighbours[0]);
    }

    /// Takes in the total of the lane that is this far away. The whole warp calls it.
    pub fn add_neighbour(&self, distance: Register<'a>) {
        self.add(&Vec::from_iter(self.get().into_iter().map(|word| self.ptx.exchange(word, distance))));
    }

    fn join_lanes(&self, lanes: usize) {
        (0..lanes.ilog2()).for_each(|level| self.add_neighbour(self.ptx.literal(Type::U32, 1 << level)));
    }

    /// Gives every thread the block's total, given each warp's. Contains a barrier.
    fn join_warps(&self) {
        let (ptx, thread) = (self.ptx, self.ptx.thread());
        let shared = Vec::from_iter(self.words.iter().map(|_| ptx.shared(WARPS)));
        ptx.when((thread % WARP as u64).eq(0), || {
            shared.iter().zip(self.get()).for_each(|(warps, word)| warps.store(thread / WARP as u64, word));
        });
        ptx.barrier();
        self.set(&Vec::from_iter(shared.iter().map(|warps| warps.load(thread % WARPS as u64))));
        self.join_lanes(WARPS);
    }

    /// Gives the last block's first thread the grid's total. Once the whole of that block has returned, every other block
    /// has done its work.
    ///
    /// Each block posts its total as tile states, which the last block polls. That saves the fence and the atomic that
    /// counting arrivals would take. Only the last block waits, so the others can always make progress.
    pub fn join_grid(&self, states: Memory<'a>, tag: Register<'a>, most_blocks: usize) {
        let (ptx, blocks) = (self.ptx, self.ptx.block_count());
        // With no totals, a block still posts one word, to say that it has finished.
        let words = self.words.len().max(1);
        let mail = Mail { ptx, states: states.between_blocks(), stamp: tag.to(Type::U64) << 33 };
        self.join_lanes(WARP);
        self.join_warps();
        ptx.when_uniform(blocks.gt(1), || {
            ptx.when(ptx.thread().eq(0), || {
                let own = self.get().into_iter().chain([ptx.literal(Type::U64, 0)]).take(words);
                own.enumerate().for_each(|(index, word)| mail.post(index, word));
            });
            ptx.when_uniform((ptx.block() + 1).eq(blocks), || {
                let blocks_a_thread = most_blocks / THREADS;
                self.set_to_tree(mail.collect(words, blocks_a_thread));
                self.join_lanes(WARP);
                ptx.when_uniform(blocks.gt((WARP * blocks_a_thread) as u64), || self.join_warps());
            });
        });
    }

    /// Gives the totals' terms their values.
    pub fn finish(&self, emitted: &mut Emitted<'a>) {
        self.split(&self.get()).into_iter().for_each(|(total, words)| emitted.set_total(total, words[0]));
    }
}

/// The words that blocks post for the last one.
struct Mail<'a> {
    ptx: &'a Ptx,
    states: Memory<'a>,
    /// The upper half of a tile state that this launch has written.
    stamp: Register<'a>,
}

impl<'a> Mail<'a> {
    fn states_of(&self, word: usize, block: Register<'a>) -> Memory<'a> {
        self.states.at((self.ptx.block_count() * word as u64 + block) * STATES_A_WORD as u64)
    }

    fn post(&self, index: usize, word: Register<'a>) {
        self.states_of(index, self.ptx.block())
            .store_run(&[self.stamp | (word & 0xffff_ffff), self.stamp | (word >> 32)]);
    }

    /// Waits for the words of this thread's share of neighbouring blocks. Those beyond the grid are zeros.
    fn collect(&self, words: usize, blocks_a_thread: usize) -> Vec<Vec<Register<'a>>> {
        const MOST_IN_FLIGHT: usize = 8;
        let first = self.ptx.thread() * blocks_a_thread as u64;
        let wanted = Vec::from_iter(
            (0..blocks_a_thread).flat_map(|block| (0..words).map(move |word| (word, first + block as u64))),
        );
        let received = Vec::from_iter(wanted.chunks(MOST_IN_FLIGHT).flat_map(|batch| self.await_all(batch)));
        received.chunks(words).map(<[_]>::to_vec).collect()
    }

    /// Takes pairs of a word's index and a block.
    fn await_all(&self, wanted: &[(usize, Register<'a>)]) -> Vec<Register<'a>> {
        const POLLS_BETWEEN_CHECKS: u64 = 32;
        let ptx = self.ptx;
        let words = Vec::from_iter(wanted.iter().map(|_| ptx.variable(self.stamp)));
        let polls = ptx.variable(ptx.literal(Type::U32, 0));
        ptx.repeat_until(|| {
            let loads = Vec::from_iter(wanted.iter().map(|&(index, block)| {
                let exists = block.lt(ptx.block_count());
                (exists, self.states_of(index, block).load_run(STATES_A_WORD, Some(exists)))
            }));
            let is_done = ptx.variable(ptx.literal(Type::Bool, 1));
            for (word, (exists, halves)) in words.iter().zip(loads) {
                let [low, high] = [halves[0], halves[1]];
                word.set((low & 0xffff_ffff) | (high << 32));
                is_done.set(is_done.get() & (!exists | (((low ^ self.stamp) | (high ^ self.stamp)) >> 32).eq(0)));
            }
            // A block that has seen another stream's failure skips, and never posts.
            polls.set(polls.get() + 1);
            ptx.when((polls.get() % POLLS_BETWEEN_CHECKS).eq(0), || is_done.set(is_done.get() | ptx.is_abandoned()));
            is_done.get()
        });
        words.into_iter().map(Variable::get).collect()
    }
}

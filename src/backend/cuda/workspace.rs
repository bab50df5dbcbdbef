//! An instance's own memory, and the addresses that one run's pointers stand for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::binding::Binding;
use super::memory::Block;
use crate::abi;
use crate::backend::Job;
use crate::error::Excess;
use crate::launch::{Arguments, Buffer, Patch, Pointer};
use crate::plan::{Footprint, Storage};

const LOOP_WORDS: usize = abi::MAILBOX_LOOP_WORDS as usize;
const EXCESS_WORDS: usize = abi::EXCESS_WORDS as usize;

/// The control block, the look-back states and the arena, in one allocation.
pub(super) struct Workspace {
    pub block: Block,
    pub footprint: Footprint,
    /// Launches since the control block and look-back states were cleared, each of which used up a tag. `None` means
    /// that they must be cleared before the next run.
    pub launches: Option<usize>,
}

/// Pinned words that the run's last block writes: the failure, then the lengths and reports. Zero means "not yet".
/// Two more follow them, for [`Buffer::Permit`] and [`Buffer::Verdict`], and then the excess of a failure.
pub(super) struct Mailbox {
    pub block: Block,
    pub expected: usize,
}

impl Mailbox {
    pub fn bytes_for(job: &Job) -> usize {
        (1 + job.lowered.published_words() + LOOP_WORDS + EXCESS_WORDS) * size_of::<u64>()
    }

    /// Makes it ready for a run that writes this many words.
    pub fn expect(&mut self, words: usize) {
        self.expected = words;
        self.all_words().iter().for_each(|word| word.store(0, Relaxed));
    }

    pub fn words(&self) -> &[AtomicU64] {
        &self.all_words()[..self.expected]
    }

    /// Tells the run's loops to pause, or lets them go on for at least 100 ms. Unless this is called again by then, they
    /// pause by themselves.
    pub fn permit_loops(&self, may_go_on: bool) {
        const POLLS: u64 = 100_000_000 / abi::POLL_INTERVAL_NANOSECONDS as u64;
        self.permit().store(if may_go_on { POLLS } else { 0 }, Relaxed);
    }

    fn permit(&self) -> &AtomicU64 {
        &self.all_words()[self.expected]
    }

    pub fn verdict(&self) -> &AtomicU64 {
        &self.all_words()[self.expected + 1]
    }

    /// The offending value and its limit, for a published failure that has them.
    pub fn excess(&self) -> Option<Excess> {
        Excess::decode(std::array::from_fn(|word| self.all_words()[self.expected + LOOP_WORDS + word].load(Relaxed)))
    }

    fn all_words(&self) -> &[AtomicU64] {
        // SAFETY: the block has room for this many aligned words, and the host and device only access them atomically.
        unsafe {
            std::slice::from_raw_parts(self.block.host_pointer().cast(), self.expected + LOOP_WORDS + EXCESS_WORDS)
        }
    }
}

/// Turns one run's pointers into addresses.
#[derive(Clone, Copy)]
pub(super) struct Addresses<'a> {
    pub job: &'a Job,
    pub binding: &'a Binding,
    pub workspace: &'a Workspace,
    pub mailbox: &'a Mailbox,
    /// Absent on streams.
    pub graph: Option<InGraph<'a>>,
}

/// What only the kernels of a CUDA graph are given.
#[derive(Clone, Copy)]
pub(super) struct InGraph<'a> {
    /// The handle of each conditional node.
    pub conditionals: &'a [u64],
    pub blockers: u64,
    pub unrolled_pass: u64,
}

impl Addresses<'_> {
    /// `None` for a scalar input that stays on the host.
    fn of(&self, pointer: Pointer) -> Option<u64> {
        let footprint = self.workspace.footprint;
        let in_workspace = |offset: usize| self.workspace.block.address + offset as u64;
        let start = match pointer.buffer {
            Buffer::Input { input, part } => self.binding.input(self.job, input, part)?.address(),
            Buffer::Made(buffer) => match self.job.lowered.storage[buffer] {
                Storage::Arena { offset } => in_workspace(footprint.arena_offset() + offset),
                Storage::Result(index) => self.binding.result(index),
            },
            Buffer::Control => in_workspace(0),
            Buffer::Lengths => in_workspace(abi::CONTROL_HEADER_BYTES as usize),
            Buffer::Reports => in_workspace(
                abi::CONTROL_HEADER_BYTES as usize + self.job.lowered.first_report_word() * size_of::<u32>(),
            ),
            Buffer::Counters => in_workspace(self.job.lowered.counters_offset()),
            Buffer::States => in_workspace(footprint.states_offset()),
            Buffer::Mailbox => self.mailbox.block.address,
            Buffer::Permit => self.mailbox.permit().as_ptr().addr() as u64,
            Buffer::Verdict if self.graph.is_none() => self.mailbox.verdict().as_ptr().addr() as u64,
            Buffer::Verdict => 0,
            Buffer::Blockers => self.graph.map_or(0, |graph| graph.blockers),
            Buffer::UnrolledPass => self.graph.map_or(0, |graph| graph.unrolled_pass),
            Buffer::Conditional(number) => self.graph.map_or(0, |graph| graph.conditionals[number]),
        };
        Some(start + pointer.offset as u64)
    }

    /// Copies the arguments to `filled`, with this run's addresses and host scalars patched in.
    pub fn fill_in(&self, arguments: &Arguments, filled: &mut Vec<u8>) {
        filled.clone_from(&arguments.bytes);
        for &(at, patch @ (Patch::Address(pointer) | Patch::Scalar(pointer))) in &arguments.patches {
            match (self.of(pointer), patch, pointer.buffer) {
                (Some(address), ..) => filled[at..at + 8].copy_from_slice(&address.to_ne_bytes()),
                (None, Patch::Scalar(_), Buffer::Input { input, .. }) => {
                    let element = self.job.inputs[input].values().bytes();
                    filled[at + 8..][..element.len()].copy_from_slice(element);
                }
                _ => unreachable!("ops pass a scalar as a scalar, not by its address"),
            }
        }
    }
}

//! The op that does a part of a traversal in each pass of its loop. `kernels/sparse/graph/traversal.cuh` is its kernel.

mod cpu;
mod radix_heap;

use std::sync::Arc;

use super::keys::{Goal, Keys};
use crate::abi;
use crate::codegen::{Emitter, Type, fill_holes};
use crate::data::DType;
use crate::graph::{CpuScratch, Generates, Resumable};
use crate::kernels::{Edges, Freedom, PagedChanges, TraversalArgs, by_width};
use crate::launch::{Derived, GeneratedKernel, Kernel, Launch, Target};
use crate::ops::expression::Inline;
use crate::ops::support::prelude::*;

const NARROW_TEMPLATE: &str = include_str!(concat!(env!("OUT_DIR"), "/traversal_u32.template.ptx"));
const WIDE_TEMPLATE: &str = include_str!(concat!(env!("OUT_DIR"), "/traversal_u64.template.ptx"));

/// The numbers of the operands. The results are the next `KEYS` and `HAS_STARTED`, and whether the traversal is over.
mod port {
    pub const KEYS: usize = 0;
    /// A `u64` that is zero only in the first pass.
    pub const HAS_STARTED: usize = 1;
    pub const OUTGOING: usize = 2;
    pub const INCOMING: usize = 3;
    pub const VERTICES: usize = 4;
    pub const LIMIT: usize = 5;
    /// Out of range if there is none.
    pub const TARGET: usize = 6;
    pub const FIRST_SCALAR: usize = 7;
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Advance {
    pub keys: Keys,
    /// Its inputs are a key, an edge's value, and the scalars.
    pub offer: Inline,
    pub may_speculate: bool,
    pub may_pull: bool,
    /// Whether its kernel can read a live matrix that has not been merged.
    pub reads_deltas: bool,
    pub kernel: Derived<GeneratedKernel>,
}

impl Edges {
    fn of(matrix: &DeviceValue) -> Self {
        Self { offsets: matrix.parts[0], ends: matrix.parts[1], paged: PagedChanges::of(matrix) }
    }
}

impl Advance {
    pub fn subtracts(&self) -> bool {
        self.keys.goal == Goal::Peel
    }

    /// The bytes of an edge's value, if the offer reads that.
    pub fn edge_width(&self) -> Option<usize> {
        self.offer.type_of(1).map(DType::size)
    }

    fn key_width(&self) -> usize {
        self.keys.unreached().dtype.size()
    }

    /// A block for each multiprocessor but a few, which are left so that short runs need not wait for a launch to end.
    fn grid(&self, target: Target, work: usize) -> Grid {
        const WORK_A_BLOCK: usize = 4096;
        const STATIC_SHARED_BYTES: usize = 1024;
        let blocks = work.div_ceil(WORK_A_BLOCK).min(target.multiprocessors - target.multiprocessors / 32);
        let warp_bytes = abi::FRONTIER_VERTICES as usize * 2 * self.key_width();
        let warps =
            (abi::TRAVERSAL_THREADS as usize / 32).min((target.shared_bytes - STATIC_SHARED_BYTES) / warp_bytes);
        Grid::new(blocks, 32 * warps as u32).with_shared(warps * warp_bytes)
    }
}

impl Operation for Advance {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Indexed
    }

    fn for_live(&self) -> Option<Arc<dyn Operation>> {
        Some(Arc::new(Self { offer: self.offer.clone(), reads_deltas: true, kernel: Derived::default(), ..*self }))
    }

    fn as_resumable(&self) -> Option<&dyn Resumable> {
        Some(self)
    }

    fn may_overwrite(&self, result: usize, port: usize) -> bool {
        (result, port) == (0, port::KEYS)
    }

    fn as_generating(self: Arc<Self>) -> Option<Arc<dyn Generates>> {
        Some(self)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[port::KEYS], inputs[port::HAS_STARTED], Spec::scalar(DType::Bool)])
    }

    /// The loop sees to it that the result is the operand's own memory.
    fn lower(&self, node: &mut Lowering<'_>) {
        let inputs = node.inputs;
        let (outgoing, incoming) = (&inputs[port::OUTGOING], &inputs[port::INCOMING]);
        let keys = node.allocate(inputs[port::KEYS].len).values();
        let [will_have_started, is_over] = [(); 2].map(|()| node.allocate(Length::Known(1)).values());
        let (vertices, edges) =
            (inputs[port::VERTICES].spec.capacity, outgoing.spec.capacity.max(incoming.spec.capacity));
        // Only rows of more than one chunk are cut, so each chunk has half its edges on average.
        let most_chunks = 2 * edges.div_ceil(abi::CHUNK_EDGES as usize);
        let [stamps, pile, next_pile] = [(); 3].map(|()| node.scratch(vertices * size_of::<u32>()));
        let scalar =
            |number: usize| inputs.get(port::FIRST_SCALAR + number).map(DeviceValue::scalar).unwrap_or_default();
        let first_window = if self.may_speculate { self.keys.first_window() } else { 0 };
        let args = TraversalArgs {
            outgoing: Edges::of(outgoing),
            incoming: Edges::of(incoming),
            edge_values: outgoing.values(),
            vertices: inputs[port::VERTICES].len,
            keys,
            unreached: self.keys.unreached_bits(),
            limit: inputs[port::LIMIT].scalar(),
            target: inputs[port::TARGET].scalar(),
            scalars: std::array::from_fn(scalar),
            freedom: Freedom { first_window, may_speculate: self.may_speculate, may_pull: self.may_pull },
            has_started: inputs[port::HAS_STARTED].scalar(),
            will_have_started,
            is_over,
            counters: node.counters(abi::TRAVERSAL_COUNTER_WORDS as usize),
            saved: node.scratch(abi::TRAVERSAL_ROUND_BYTES as usize),
            expanded: node.scratch(vertices * self.key_width()),
            stamps,
            piles: [pile, next_pile],
            chunks: node.scratch(most_chunks * abi::TRAVERSAL_CHUNK_BYTES as usize),
        };
        let grid = self.grid(node.target, vertices + edges);
        let template = Launch::new(by_width!(traverse, self.key_width()), grid, args);
        node.push(Launch { kernel: Kernel::Generated(self.kernel.0.clone()), ..template });
    }

    fn run_on_cpu(&self, _: &CpuNode<'_>) -> Result<Values, Cause> {
        unreachable!("it is resumed instead")
    }
}

impl Resumable for Advance {
    fn resume_on_cpu(&self, node: OwningNode<'_>, scratch: &mut CpuScratch) -> Result<Values, Cause> {
        let (mut keys, node) = node.take_values(port::KEYS);
        let progress = scratch.take().map(|progress| *progress.downcast().expect("the last pass left it"));
        *scratch = cpu::advance(self, &node, &mut keys, progress)?.map(|progress| Box::new(progress) as _);
        node.results([keys, vec![1u64].into(), vec![scratch.is_none()].into()])
    }
}

impl Generates for Advance {
    fn kernel(&self) -> &GeneratedKernel {
        &self.kernel
    }

    fn ptx(&self, target: Target) -> String {
        let template = if self.key_width() == 8 { WIDE_TEMPLATE } else { NARROW_TEMPLATE };
        fill_holes(template, target, |ptx, hole, operands| match hole {
            "offer" => self.offer.emit(ptx, operands),
            "edge_width" => ptx.literal(Type::U64, self.edge_width().unwrap_or(0) as u64),
            "reads_deltas" => ptx.literal(Type::U64, self.reads_deltas.into()),
            "subtracts" => ptx.literal(Type::U64, self.subtracts().into()),
            _ => unreachable!("the kernel has no hole {hole}"),
        })
    }
}

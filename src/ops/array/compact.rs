//! Keeping some entries, in order.

use bytemuck::cast_slice_mut;
use rayon::prelude::*;
use smallvec::SmallVec;

use super::mark::MarkNonzero;
use crate::abi;
use crate::data::{Array, Column, DType, Element, Value, with_bits};
use crate::kernels::{self, CompactArgs, Compaction, Move, Room, by_type};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{Counted, GRAIN, InGrains, Piece, Threshold, common_capacity, flagged};

impl Graph {
    /// The flagged elements, in order.
    pub fn compact<T: Element>(
        &mut self,
        array: impl IntoExpr<Data = Array<T>>,
        flags: impl IntoExpr<Data = Array<bool>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::compact(), (array, flags))
    }

    /// As [`compact`](Self::compact), given where each element goes. `positions` must be the exclusive
    /// [`scan`](Self::scan) of `flags`.
    pub fn compact_at<T: Element>(
        &mut self,
        array: impl IntoExpr<Data = Array<T>>,
        flags: impl IntoExpr<Data = Array<bool>>,
        positions: impl IntoExpr<Data = Array<u32>>,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::compact_at(), (array, flags, positions))
    }
}

declare_ops! {
    compact(), arity 2 => Compact(KeepBy::Flags);
    compact_at(), arity 3 => Compact(KeepBy::FlagsAndPositions);
}

/// Each of these also gives the grid for a kernel built on `compact`.
impl Compaction {
    /// Counts in `kept_len` what is kept of `len` entries, of which there can be `capacity`. It moves nothing.
    pub(crate) fn counting(node: &mut Lowering<'_>, len: Length, capacity: usize, kept_len: Length) -> (Self, Grid) {
        let (threads, most) = (abi::COMPACT_THREADS, abi::COMPACT_ITEMS);
        // A lone tile needs no ticket and no look-back. Once there are several, shorter ones share out the reads.
        let is_one_tile = capacity <= (threads * most) as usize;
        let tile = threads * if is_one_tile { most } else { node.items_for(capacity, threads, 1, most).max(2) };
        let blocks = capacity.div_ceil(tile as usize);
        let (tiles, out_len) = (node.tiles(blocks), kept_len.counted_word());
        let compaction =
            Self { len, arrays: Default::default(), positions: None, tiles, tile, out_len, room: Room::default() };
        (compaction, Grid::new(blocks, threads))
    }

    /// Makes the node's next result of what is kept of `source`.
    pub(crate) fn of(node: &mut Lowering<'_>, source: &DeviceValue) -> (Self, Grid) {
        let kept_len = node.counted_length();
        let kept = node.allocate(kept_len);
        Self::between(node, source, &kept)
    }

    /// Fills `kept`, which has a counted length, with what is kept of `source`.
    pub(crate) fn between(node: &mut Lowering<'_>, source: &DeviceValue, kept: &DeviceValue) -> (Self, Grid) {
        let (mut compaction, grid) = Self::counting(node, source.len, source.spec.capacity, kept.len);
        compaction.room = node.room();
        for (part, (dtype, _)) in source.spec.parts().into_iter().enumerate() {
            compaction.arrays[part] = Move::new(source.parts[part], kept.parts[part], dtype.size());
        }
        (compaction, grid)
    }
}

impl Lowering<'_> {
    /// Keeps the entries whose criteria are true, or are numbers with a magnitude above `threshold`.
    pub(crate) fn compact(&mut self, (compaction, grid): (Compaction, Grid), criteria: &DeviceValue, threshold: f64) {
        let (criteria, dtype) = (criteria.values(), criteria.spec.dtype);
        let kernel = if dtype == DType::Bool { kernels::compact::BOOL } else { by_type!(compact, dtype) };
        self.launch(kernel, grid, CompactArgs { compaction, criteria, threshold, dtype: dtype as u32 });
    }
}

/// The flagged entries of each of `source`'s columns.
pub(crate) fn compact_on_cpu(source: &Value, flags: &Column) -> Piece {
    let flags = flags.bytes();
    let count = |flags: &[u8]| flags.iter().map(|&flag| u32::from(flag)).sum::<u32>() as usize;
    let counts: Vec<_> = flags.par_chunks(GRAIN).in_grains(1).map(count).collect();
    let mut kept: Piece =
        source.columns().iter().map(|column| Column::blank(column.dtype(), counts.iter().sum(), None)).collect();
    let mut unwritten = Vec::from_iter(kept.iter_mut().map(|column| (column.dtype().size(), column.bytes_mut())));
    let places = Vec::from_iter(counts.iter().map(|count| {
        let parts = unwritten.iter_mut().map(|(width, rest)| rest.split_off_mut(..count * *width));
        parts.collect::<Option<SmallVec<[_; 3]>>>().expect("the flags were counted")
    }));
    places.into_par_iter().zip(flags.par_chunks(GRAIN)).enumerate().in_grains(1).for_each(|(chunk, (places, flags))| {
        let indices = flagged(chunk * GRAIN, flags);
        for (place, column) in places.into_iter().zip(source.columns()) {
            with_bits!(column.dtype(), B => {
                let from = column.bits::<B>();
                cast_slice_mut(place).iter_mut().zip(&indices).for_each(|(to, &index): (&mut B, _)| *to = from[index as usize]);
            });
        }
    });
    kept
}

/// What follows the array among a compaction's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum KeepBy {
    Flags,
    FlagsAndPositions,
    /// Values, which flag their entries as `mark_nonzero` with this threshold would.
    Values(Threshold),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Compact(pub KeepBy);

impl Operation for Compact {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::Reservable
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_array()?;
        if let KeepBy::Values(_) = self.0 { inputs[1].expect_numbers() } else { inputs[1].expect_flags() }?;
        inputs[2..].iter().try_for_each(Spec::expect_indices)?;
        Ok(smallvec![inputs[0].with_capacity(common_capacity(inputs))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (array, criteria) = (&node.inputs[0], &node.inputs[1]);
        node.common_length(node.inputs);
        let positions =
            node.inputs.get(2).map(|given| node.require_positions(given, Counted::Flags(criteria.values())));
        let (mut compaction, grid) = Compaction::of(node, array);
        compaction.positions = positions;
        let threshold = if let KeepBy::Values(threshold) = self.0 { threshold.get() } else { 0.0 };
        node.compact((compaction, grid), criteria, threshold);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.common_length(0..node.inputs.len())?;
        let flags = match self.0 {
            KeepBy::Values(threshold) => MarkNonzero { threshold }.flags_on_cpu(node.column(1)),
            _ => node.column(1).clone(),
        };
        if self.0 == KeepBy::FlagsAndPositions {
            node.require_positions(2, flags.bytes())?;
        }
        node.results(compact_on_cpu(&node.inputs[0], &flags))
    }
}

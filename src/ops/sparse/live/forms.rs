//! The ops that make each form of a live matrix. All three results have the spec of its `Csr`.
//!
//! The first two are *views*. A view starts with offsets and the base's columns, and ends with the base's values, as a
//! `Csr` does, with the delta's arrays in between. A matrix that is just its base is that `Csr` in every form.

use smallvec::SmallVec;

use super::LiveParts;
use super::host::{HostLayers, merged_rows, part};
use crate::abi;
use crate::data::{Contents, Kind, Value};
use crate::kernels::{self, Changes, IndexLiveArgs, Layers, MergeLiveArgs, Move, PagedChanges};
use crate::launch::DeltaSizes;
use crate::ops::support::prelude::*;

impl DeviceValue {
    /// Whether it is a view, and not a plain matrix.
    pub(in crate::ops::sparse) fn is_live(&self) -> bool {
        self.delta.is_some()
    }
}

impl Changes {
    pub(in crate::ops::sparse) fn of(matrix: &DeviceValue) -> Self {
        let Some(delta) = matrix.delta else { return Self::default() };
        let [rows, cols, values, links] =
            [part::ROWS, part::COLS, part::VALUES, part::LINKS].map(|part| Some(matrix.parts[part]));
        Self { rows, cols, values, links, len: delta.changes, net: delta.net }
    }
}

impl Layers {
    pub(in crate::ops::sparse) fn of(matrix: &DeviceValue) -> Self {
        let base_rows = matrix.delta.map_or(matrix.spec.shape[0], |delta| delta.base_rows);
        let (offsets, cols, values) = (matrix.parts[0], matrix.parts[1], matrix.values());
        Self { offsets, cols, values, base_rows, changes: Changes::of(matrix) }
    }
}

impl PagedChanges {
    /// For a matrix that is plain or indexed.
    pub(in crate::ops::sparse) fn of(matrix: &DeviceValue) -> Self {
        Self { changes: Changes::of(matrix), pages: matrix.is_live().then(|| matrix.parts[part::PAGES]) }
    }
}

impl Lowering<'_> {
    /// The grid for a `RANKED_KERNEL`.
    pub(super) fn ranked_grid(&self, count: usize, blocks_per_sm: u32) -> Grid {
        let blocks = count.div_ceil((abi::RANKED_THREADS * abi::RANKED_ITEMS) as usize);
        self.resident_grid(blocks, blocks_per_sm, abi::RANKED_THREADS)
    }
}

/// Its operands are the [`LiveParts`], which are a run's inputs.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Overlay;

impl Operation for Overlay {
    fn makes_live(&self) -> Option<LiveForm> {
        Some(LiveForm::Layers)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let parts = LiveParts::of(inputs);
        Ok(smallvec![parts.changes.with_kind(Kind::Csr).with_capacity(parts.entries.capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let LiveParts { base, changes, links, entries } = LiveParts::of(node.inputs);
        let len = |value: &DeviceValue| value.len.known().expect("the host knows an input's length") as u32;
        let spec = node.output_specs[0];
        if len(changes) == 0 && base.spec.shape == spec.shape {
            return node.describe(DeviceValue { spec, ..base.clone() });
        }
        let parts = [&base.parts[..2], &changes.parts, &links.parts, &base.parts[2..]].concat();
        let (net, base_rows) = (len(entries).wrapping_sub(len(base)), base.spec.shape[0]);
        let delta = Some(DeltaSizes { changes: len(changes), net, base_rows });
        node.describe(DeviceValue { delta, ..DeviceValue::new(spec, parts, entries.len) });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let LiveParts { base, changes, links, .. } = LiveParts::of(node.inputs);
        if changes.is_empty() && base.spec().shape == changes.spec().shape {
            return Ok(smallvec![base.clone()]);
        }
        let columns = [&base.columns()[..2], changes.columns(), links.columns(), &base.columns()[2..]].concat();
        Ok(smallvec![Value::new(node.output_specs[0], Contents::Host(columns.into()))])
    }
}

/// Gives a view the merged matrix's offsets in place of the base's, and on a GPU the pages too.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Index;

impl Operation for Index {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Layers
    }

    fn makes_live(&self) -> Option<LiveForm> {
        Some(LiveForm::Indexed)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[0]])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let mut view = node.inputs[0].clone();
        if view.is_live() {
            let offset_count = view.spec.shape[0] as usize + 1;
            let page_count = view.spec.capacity.div_ceil(1 << abi::PAGE_BITS) + 1;
            let offsets = node.result_part((offset_count + page_count) * size_of::<u32>());
            let pages = offsets.plus(offset_count * size_of::<u32>());
            let args = IndexLiveArgs { matrix: Layers::of(&view), offsets, pages, offset_count, page_count };
            let grid = node.ranked_grid(offset_count.max(page_count), abi::RANKED_BLOCKS_PER_SM);
            node.launch(kernels::INDEX_LIVE, grid, args);
            view.parts[0] = offsets;
            view.parts.insert(part::PAGES, pages);
        }
        node.describe(view);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let view = &node.inputs[0];
        if !HostLayers::of(view).is_live() {
            return Ok(smallvec![view.clone()]);
        }
        let mut columns = SmallVec::from(view.columns());
        columns[0] = HostLayers::of(view).offsets(view.spec().shape[0]).into();
        Ok(smallvec![Value::new(*view.spec(), Contents::Host(columns))])
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct MergeLayers;

impl Operation for MergeLayers {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Indexed
    }

    fn makes_live(&self) -> Option<LiveForm> {
        Some(LiveForm::Merged)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[0]])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (view, spec) = (&node.inputs[0], node.output_specs[0]);
        if !view.is_live() {
            node.alias([view.parts[0], view.parts[1], view.values()], view.len);
            return;
        }
        let (starts, bytes) = spec.packed();
        let cols = node.result_part(bytes - starts[1]);
        let merged = node.alias([view.parts[0], cols, cols.plus(starts[2] - starts[1])], view.len);
        let (paged, values) = (PagedChanges::of(view), Move::values(view, &merged));
        let args = MergeLiveArgs { paged, base_cols: view.parts[1], cols, values, len: spec.capacity as u32 };
        node.launch(kernels::MERGE_LIVE, node.ranked_grid(spec.capacity, abi::RANKED_BLOCKS_PER_SM), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let view = &node.inputs[0];
        let rows = 0..view.spec().shape[0] as usize;
        Ok(smallvec![if HostLayers::of(view).is_live() { merged_rows(view, rows) } else { view.clone() }])
    }
}

//! The ops that make a live matrix's next delta: after a batch, and after a compaction.

mod batch;
mod cpu;

pub use self::batch::Batch;
use self::batch::LISTS;
use super::host::HostLayers;
use super::{LiveInput, LiveParts, LivePorts, MOST_CHANGES};
use crate::abi;
use crate::data::{Coo, Kind, Number, with_number};
use crate::error::{Error, Fault, Rule};
use crate::kernels::{
    self, BatchList, Changes, GrowingCount, Layers, MakeEditsArgs, NewChanges, RebaseEditsArgs, SpliceArgs,
    SumEditsArgs,
};
use crate::ops::support::Reduce;
use crate::ops::support::prelude::*;

impl Graph {
    /// Declares that each run applies a batch to a live matrix, as an [`update`](Self::update): all of it if the run
    /// succeeds, and otherwise none. The graph's other ops read the matrix as it was before.
    ///
    /// The matrix grows to any larger shape that a part of the batch has. The run fails if an entry lies outside its own
    /// part's shape, or if the matrix would have more entries than its bound allows.
    #[doc(alias("insert", "delete", "apply"))]
    pub fn edit<T: Number>(&mut self, matrix: LiveInput<T>, batch: Batch<T>) -> Result<()> {
        if batch.has_repeated_part {
            let mistake = "a batch takes each of its parts once; join two lists with `concat_entries`";
            return Err(Error::at("edit", Cause::Invalid(mistake.into())));
        }
        let (inputs, has) = (matrix.ports.inputs, batch.lists.each_ref().map(Option::is_some));
        let lists = Vec::from_iter(batch.lists.into_iter().flatten());
        self.all_or_nothing(|graph| {
            let op = Op::new("edit", 2 + lists.len(), Decomposition::of(has, edit));
            let delta: (Port, Port, Port) = graph.apply(op, (matrix, Node::<Coo<T>>::new(inputs.changes), lists))?;
            graph.update_all([(inputs.changes, delta.0), (inputs.links, delta.1), (inputs.entries, delta.2)])
        })
    }

    /// Gives a live matrix a new base, which must be its `Csr` as of some time since it last got one.
    pub(crate) fn rebase(&mut self, matrix: LivePorts, base: Port) -> Result<()> {
        let LivePorts { inputs, merged } = matrix;
        let changes = self.step_by(Op::new("rebase", 3, Rebase), &[merged, inputs.changes, base])?;
        self.update_all([(inputs.base, base), (inputs.changes, changes), (inputs.links, changes.sibling(1))])
    }

    fn update_all(&mut self, updates: [(Port, Port); 3]) -> Result<()> {
        updates.into_iter().try_for_each(|(input, value)| self.push(Op::update(), &[input, value]).map(drop))
    }
}

/// It is expanded with the bounds of its operands, so the first tells the limits of the matrix.
fn edit(has: [bool; LISTS], steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let (bound, mut sorted) = (steps.spec(operands[0]), Ports::from(&operands[..2]));
    for &list in &operands[2..] {
        let spec = steps.spec(list);
        if !spec.shape.fits_in(bound.shape) {
            return Err(Cause::LargerThanBound { shape: spec.shape, bound: bound.shape }.into());
        }
        let mut sort = match spec.kind {
            // Deletions may have values of a type that has no sum.
            Kind::Triplets if !spec.dtype.is_number() => Op::analyse(),
            Kind::Triplets => Op::coalesce(Reduce::Sum),
            _ => Op::to_coo(),
        };
        sort.prepares_operand = true;
        sorted.push(steps.step_by(sort, &[list])?);
    }
    steps.push(Op::step(sorted.len(), Edit { has, most_entries: bound.capacity }), &sorted)
}

/// Its operands are the matrix, its changes, and a `Coo` for each list that it has. It gives the last three [`LiveParts`].
#[derive(Debug, PartialEq, Eq, Hash)]
struct Edit {
    has: [bool; LISTS],
    most_entries: usize,
}

impl Edit {
    fn lists<'a, V>(&self, operands: &'a [V]) -> [Option<&'a V>; LISTS] {
        let mut given = operands[2..].iter();
        self.has.map(|is_given| if is_given { given.next() } else { None })
    }
}

/// Room for this many changes. Powers of two keep a growing delta to a few sizes of block, which the cache then has.
fn room_for(changes: usize) -> usize {
    changes.next_power_of_two().min(MOST_CHANGES)
}

impl Operation for Edit {
    fn reads_live(&self, port: usize) -> LiveForm {
        if port == 0 { LiveForm::Layers } else { LiveForm::Merged }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let edits: usize = inputs[2..].iter().map(|list| list.capacity).sum();
        if edits > i32::MAX as usize {
            return Err(Cause::LongerThanBound { len: edits, bound: i32::MAX as usize });
        }
        let [rows, cols] = [0, 1].map(|axis| inputs.iter().map(|matrix| matrix.shape[axis]).fold(0, u32::max));
        let matrix =
            inputs[0].with_shape((rows, cols)).with_capacity(self.most_entries.min(inputs[0].capacity + edits));
        let parts = LiveParts::like(matrix, room_for(inputs[1].capacity + edits));
        Ok(smallvec![parts.changes, parts.links, parts.entries])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, dtype) = (&node.inputs[0], node.inputs[0].spec.dtype);
        let capacity = node.inputs[2..].iter().map(|list| list.spec.capacity).sum::<usize>();
        let len = node.counted_length();
        let entries = node.scratch_value(node.output_specs[0].with_capacity(capacity), len);
        let edits = Edits::new(node, &entries);
        let list = |list: &DeviceValue| BatchList {
            rows: Some(list.parts[0]),
            cols: Some(list.parts[1]),
            values: Some(list.values()),
            len: list.len,
        };
        let args = MakeEditsArgs {
            matrix: Layers::of(matrix),
            lists: self.lists(node.inputs).map(|given| given.map(list).unwrap_or_default()),
            edits: edits.changes,
            effects: edits.effects,
            edit_count: len.counted_word(),
            dtype: dtype as u32,
        };
        let lanes = capacity * abi::FEW_EDITS_LANES as usize;
        let is_few = lanes <= node.target.multiprocessors * (abi::INDEX_BLOCKS_PER_SM * abi::INDEX_THREADS) as usize;
        let (kernel, threads) =
            if is_few { (kernels::MAKE_FEW_EDITS, lanes) } else { (kernels::MAKE_MANY_EDITS, capacity) };
        node.launch(kernel, node.index_grid(threads), args);
        edits.splice(node, Changes::of(matrix));
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = &node.inputs[0];
        let (mut columns, net) = with_number!(matrix.spec().dtype, T => {
            cpu::apply::<T>(HostLayers::of(matrix), self.lists(node.inputs)).into_columns()
        });
        let entries = matrix.columns()[1].len() as i64 + net;
        for (len, spec) in [(entries as usize, node.output_specs[2]), (columns[0].len(), node.output_specs[0])] {
            if len > spec.capacity {
                return Err(Fault::BeyondCapacity.with(spec.capacity, Rule::Size.broken_by(len, spec.capacity)));
            }
        }
        let mut results = node.results(columns.drain(..).chain([Vec::<u32>::new().into()]))?;
        results[2] = results[2].viewed_as(node.output_specs[2].with_capacity(entries as usize));
        Ok(results)
    }
}

/// Its operands are the matrix, its changes and the new base. It gives the changes that are left, and their links.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Rebase;

impl Operation for Rebase {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Layers
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let parts = LiveParts::like(inputs[0], room_for(inputs[1].capacity));
        Ok(smallvec![parts.changes, parts.links])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let [matrix, changes, base] = [0, 1, 2].map(|port| &node.inputs[port]);
        let edits = Edits::new(node, changes);
        let args = RebaseEditsArgs {
            changes: Changes::of(matrix),
            base: Layers::of(base),
            links: edits.changes.links,
            effects: edits.effects,
            width: matrix.spec.dtype.size(),
        };
        node.launch(kernels::REBASE_CHANGES, node.index_grid(edits.capacity), args);
        edits.splice(node, Changes::default());
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let [old, base] = [0, 2].map(|port| HostLayers::of(&node.inputs[port]));
        let (columns, _) = with_number!(node.inputs[0].spec().dtype, T => cpu::rebase::<T>(old, base).into_columns());
        node.results(columns)
    }
}

impl NewChanges {
    fn of(entries: &DeviceValue, links: Pointer) -> Self {
        Self { rows: entries.parts[0], cols: entries.parts[1], values: entries.values(), links }
    }
}

/// Edits on the device, as `kernels/sparse/live/edit.cu` has them.
struct Edits {
    changes: NewChanges,
    effects: Pointer,
    len: Length,
    capacity: usize,
}

impl Edits {
    /// One for each entry of this `Coo`, with room for their links and effects.
    fn new(node: &mut Lowering<'_>, entries: &DeviceValue) -> Self {
        let capacity = entries.spec.capacity;
        let links = node.scratch(capacity * abi::LINK_WORDS as usize * size_of::<u32>());
        let effects = node.scratch(capacity * abi::EFFECT_BYTES as usize);
        Self { changes: NewChanges::of(entries, links), effects, len: entries.len, capacity }
    }

    /// Makes the node's results: the `old` delta with these edits, and the count of entries if that is one of them.
    fn splice(self, node: &mut Lowering<'_>, old: Changes) {
        let Self { effects, len, .. } = self;
        let count = |old: usize, next: &DeviceValue| GrowingCount {
            old: old as u32,
            most: next.spec.capacity as u32,
            next: next.len.word(),
        };
        let change_count = node.counted_length();
        let (changes, links) = (node.allocate(change_count), node.allocate(change_count));
        let mut entries = GrowingCount::default();
        if node.output_specs.len() > 2 {
            let entry_count = node.counted_length();
            entries = count(node.inputs[0].spec.capacity, &node.allocate(entry_count));
        }

        let sums = node.scratch((self.capacity + 1) * abi::EDIT_SUMS_BYTES as usize);
        let ends = node.scratch((self.capacity + 1) * size_of::<u32>());
        let (tiles, grid) = node.lines_grid(self.capacity);
        let args =
            SumEditsArgs { effects, len, tiles, sums, ends, entries, changes: count(old.len as usize, &changes) };
        node.launch(kernels::COUNT_EDITS, grid, args).later_checks = 1;

        let args = SpliceArgs {
            old,
            edits: self.changes,
            next: NewChanges::of(&changes, links.values()),
            sums,
            ends,
            edit_count: len,
            next_len: change_count,
            width: changes.spec.dtype.size(),
        };
        let grid = node.ranked_grid(changes.spec.capacity, abi::RANKED_BLOCKS_PER_SM - 1);
        node.launch(kernels::SPLICE_EDITS, grid, args);
    }
}

//! A merge's kernels, and the size of their tiles.

use super::{Merge, Rule};
use crate::abi;
use crate::launch::{Argument, Arguments, DeviceValue, Grid, Length, Lowering, Pointer};
use crate::ops::support::{Keys, Move};

/// One operand's keys.
#[derive(Clone, Copy)]
pub(super) struct Side {
    keys: Keys,
    len: Length,
    capacity: usize,
}

impl Side {
    pub fn of(keys: &DeviceValue) -> Self {
        Self { keys: Keys::of(keys), len: keys.len, capacity: keys.spec.capacity }
    }
}

/// The kernels' `Operands`, and the grid that covers them.
pub(super) struct Operands {
    sides: [Side; 2],
    splits: Option<Pointer>,
    items: u32,
    pairs: bool,
    pub grid: Grid,
}

impl Operands {
    /// Cuts a merge into tiles that stage `value_bytes` for each entry, and launches the search for their edges if that
    /// is worth a kernel.
    pub fn partition(node: &mut Lowering<'_>, sides: [Side; 2], value_bytes: usize, pairs: bool) -> Self {
        let entries = sides[0].capacity + sides[1].capacity;
        let entry_bytes = sides[0].keys.bytes() + value_bytes + size_of::<u16>();
        let threads = abi::MERGE_THREADS;
        // Two items less leave room for the spare entries and for rounding up to an odd number.
        let most = abi::MERGE_MAX_ITEMS.min((node.target.shared_bytes / (threads as usize * entry_bytes) - 2) as u32);
        // One tile needs no search, ticket or look-back.
        let one_tile = entries.div_ceil(threads as usize);
        let items =
            if one_tile <= most as usize { one_tile as u32 } else { node.items_for(entries, threads, 1, most) } | 1;
        let tile = (items * threads) as usize;
        let blocks = entries.div_ceil(tile);
        let grid = Grid::new(blocks, threads).with_shared((tile + abi::MERGE_SPARE_ENTRIES as usize) * entry_bytes);

        // Within a wave or two, tiles all search at once and that is quicker than a launch. Later ones would stall.
        let searches_first = blocks > 2 * node.target.multiprocessors * abi::MERGE_BLOCKS_PER_SM as usize;
        let splits = searches_first.then(|| node.scratch((blocks + 1) * size_of::<[u32; 2]>()));
        let operands = Self { sides, splits, items, pairs, grid };
        if searches_first {
            node.launch(("merge_partition", operands.form()), operands.edge_grid(), &[&operands]);
        }
        operands
    }

    fn edges(&self) -> usize {
        self.grid.blocks as usize + 1
    }

    /// The grid for a search at each edge of a tile.
    fn edge_grid(&self) -> Grid {
        let per_block = (abi::PARTITION_THREADS / abi::PARTITION_LANES) as usize;
        Grid::new(self.edges().div_ceil(per_block), abi::PARTITION_THREADS)
    }

    pub fn form(&self) -> &'static str {
        self.sides[0].keys.form()
    }
}

impl Argument for Operands {
    fn write(&self, arguments: &mut Arguments) {
        let [a, b] = &self.sides;
        arguments.push_struct(&[&a.keys, &b.keys, &a.len, &b.len, &self.splits, &self.items, &self.pairs]);
    }
}

/// The kernels' `Combiner`.
pub(super) struct Combiner<'a> {
    merge: &'a Merge,
    operands: &'a [DeviceValue],
    pub reads_b: bool,
}

impl<'a> Combiner<'a> {
    pub fn of(merge: &'a Merge, operands: &'a [DeviceValue]) -> Self {
        Self { merge, operands, reads_b: matches!(merge.rule, Rule::Apply(_)) }
    }
}

impl Argument for Combiner<'_> {
    fn write(&self, arguments: &mut Arguments) {
        let (merge, [a, _]) = (self.merge, self.merge.sides(self.operands));
        let op = if let Rule::Apply(op) = merge.rule { op as u32 } else { 0 };
        let [a_factor, b_factor, factor] = merge.factors(self.operands).map(|factor| factor.map(DeviceValue::scalar));
        let fused = u32::from(a_factor.is_some()) * abi::FUSED_SCALE_A
            + u32::from(b_factor.is_some()) * abi::FUSED_SCALE_B
            + u32::from(factor.is_some()) * abi::FUSED_SCALE_RESULT
            + u32::from(merge.prune.is_some()) * abi::FUSED_PRUNE
            + u32::from(!self.reads_b) * abi::FUSED_MASK;
        let (dtype, threshold) = (a[a.len() - 1].spec.dtype as u32, merge.prune.unwrap_or(0.0));
        arguments.push_struct(&[&dtype, &op, &merge.keep(), &fused, &threshold, &a_factor, &b_factor, &factor]);
    }
}

pub(super) fn merge(merge: &Merge, node: &mut Lowering<'_>) {
    let [a, b] = merge.sides(node.inputs);
    node.common_length(a);
    node.common_length(b);
    let (a_values, b_values) = (&a[a.len() - 1], &b[b.len() - 1]);
    let dtype = a_values.spec.dtype;

    let len = node.counted_length();
    let keys = node.allocate(len);
    let values = if merge.keyed { node.allocate(len) } else { keys.clone() };

    let operands = Operands::partition(node, [Side::of(&a[0]), Side::of(&b[0])], dtype.size(), true);
    let tiles = node.tiles(operands.grid.blocks as usize);
    let combiner = Combiner::of(merge, node.inputs);
    let b_values = combiner.reads_b.then(|| b_values.values());
    let (keys, values) = (Keys::of(&keys), Move::values(a_values, &values));
    let fields: [&dyn Argument; 7] = [&operands, &tiles, &keys, &values, &b_values, &len.word(), &combiner];
    let continues = operands.splits.is_some();
    let Some((mask, inside)) = merge.mask(node.inputs) else {
        node.launch(("merge", operands.form()), operands.grid, &fields).continues = continues;
        return;
    };

    let starts = operands.splits.map(|_| node.scratch(operands.edges() * size_of::<u32>()));
    let mask: [&dyn Argument; 4] = [&Keys::of(mask), &mask.len, &starts, &inside];
    if starts.is_some() {
        node.launch("mask_partition", operands.edge_grid(), &[&fields, &mask]).continues = true;
    }
    node.launch("masked_merge", operands.grid, &[&fields, &mask]).continues = continues;
}

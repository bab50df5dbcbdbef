//! Launching the product of a sliced matrix and a vector.

use crate::abi;
use crate::data::{DType, Tables};
use crate::kernels::{FoldPartialsArgs, Layout, SlicedArgs, by_type};
use crate::launch::ScalarArgument;
use crate::ops::support::Segments;
use crate::ops::support::prelude::*;

/// Shared memory that the hubs leave to the cache, through which the entries pass.
const CACHE_BYTES: usize = 32 << 10;

pub(crate) struct Operands {
    /// `None` if every entry has the value `uniform`.
    pub values: Option<Pointer>,
    pub uniform: ScalarArgument,
    pub x: Pointer,
    pub y: Pointer,
}

impl Lowering<'_> {
    /// Computes the product, if the matrix is sliced. Returns the rows that are left to a `Csr`'s kernels, unless the host
    /// knows that there are none. If only the device knows the layout, both are launched, and one finds nothing to do.
    pub(in crate::ops::sparse) fn multiply_slices(
        &mut self,
        matrix: &DeviceValue,
        operands: Operands,
    ) -> Option<Segments> {
        let (rows, is_sliced) = (Segments::of_rows(matrix), matrix.is_sliced.and_then(Length::known));
        if is_sliced == Some(0) || !matrix.spec.can_be_sliced() {
            return Some(rows);
        }
        let (layout, dtype, entries) = (Layout::of(matrix), self.output_specs[0].dtype, matrix.spec.capacity);
        let counted = |word: u32| Length::Counted(layout.word(word as usize));
        let Tables { most_long_rows, partial_ends, .. } = Tables::new(entries);
        let most_partials = most_long_rows + entries / abi::FOLD_WIDTH as usize;

        let most_hubs = abi::MOST_HUBS as usize;
        let shared_bytes = (most_hubs * size_of::<f32>()).min(self.target.shared_bytes - CACHE_BYTES) / 16 * 16;
        let Operands { values, uniform, x, y } = operands;
        let (hubs, partials) = (self.scratch(most_hubs * dtype.size()), self.scratch(most_partials * size_of::<f64>()));
        let shared_hubs = (shared_bytes / dtype.size()) as u32;
        let args = SlicedArgs { layout, codes: matrix.parts[1], values, uniform, x, hubs, shared_hubs, partials, y };
        let kernel = match values {
            Some(_) => by_type!(sliced_spmv, dtype, [F32, F64]),
            None => by_type!(sliced_spmv_uniform, dtype, [F32, F64]),
        };
        self.launch(by_type!(gather_hubs, dtype, [F32, F64]), self.index_grid(most_hubs), args);
        self.launch(
            kernel,
            Grid::new(self.target.multiprocessors, abi::SLICED_THREADS).with_shared(shared_bytes),
            args,
        );

        let long_rows = Segments {
            ends: layout.word(partial_ends),
            count: counted(abi::LAYOUT_LONG_ROWS_WORD),
            most_segments: most_long_rows.min(rows.most_segments),
            len: counted(abi::LAYOUT_PARTIALS_WORD),
            capacity: most_partials,
            longest: rows.longest.div_ceil(abi::FOLD_WIDTH as usize),
        };
        let kernels = [by_type!(fold_partials, dtype, [F32, F64]), by_type!(fold_longest_partials, dtype, [F32, F64])];
        long_rows.fold(self, DType::F64, kernels, |long_rows| FoldPartialsArgs { long_rows, layout, partials, y });

        let (count, len) = (counted(abi::LAYOUT_PLAIN_ROWS_WORD), counted(abi::LAYOUT_PLAIN_ENTRIES_WORD));
        is_sliced.is_none().then_some(Segments { count, len, ..rows })
    }
}

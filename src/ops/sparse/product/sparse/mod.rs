//! A sparse matrix times another.
//!
//! On a GPU, rows are counted and then filled. A row of few terms is sorted by one warp. A longer one has its columns
//! found by a block, and its values then summed as a mask's are: in chunks, each of which reads only its own terms. A
//! row for which A has very many entries has its terms sorted instead.

mod cpu;
mod wide_rows;

use self::wide_rows::WideRoom;
use super::semiring::{Semiring, by_ring};
use crate::abi;
use crate::data::{Csr, DType, Primitive, Sparse};
use crate::kernels::{
    self, ChunksArgs, Factors, LineCounts, LongRowColsArgs, MaskRows, Rows, ShortRowsArgs, SumCountsArgs, WideRows,
    WorkList,
};
use crate::ops::sparse::merge::Keep;
use crate::ops::support::prelude::*;

impl Graph {
    /// The matrix product A·B, of operands in any format.
    ///
    /// It has an entry wherever there is a term, so stored zeros take part and sums that cancel stay stored. An entry's
    /// terms are joined left to right along A's row. Its size is a [reservation](Self::reserve).
    #[doc(alias("spgemm", "mxm", "mm"))]
    pub fn matmul<T: Primitive>(
        &mut self,
        a: impl Source<Data: Sparse<Element = T>>,
        b: impl Source<Data: Sparse<Element = T>>,
        semiring: Semiring,
    ) -> Result<Node<Csr<T>>> {
        self.apply(Op::matmul(semiring), (a, b))
    }

    /// The entries of [`matmul`](Self::matmul) inside or outside the pattern of `mask`. No others are summed or stored.
    pub fn matmul_masked<T: Primitive>(
        &mut self,
        a: impl Source<Data: Sparse<Element = T>>,
        b: impl Source<Data: Sparse<Element = T>>,
        semiring: Semiring,
        mask: impl Source<Data: Sparse>,
        keep: Keep,
    ) -> Result<Node<Csr<T>>> {
        self.apply(Op::matmul_masked(semiring, keep), (a, b, mask))
    }
}

declare_ops! {
    matmul(semiring: Semiring), arity 2 => Matmul { semiring, keep: None }.into_decomposition();
    matmul_masked(semiring: Semiring, keep: Keep), arity 3 => Matmul { semiring, keep: Some(keep) }.into_decomposition();
}

/// As a step, it takes only `Csr`s. Inside a mask it gives a value for each of the mask's entries, and whether that has
/// any terms. Its last operand is a [`WideRoom`], if the bounds allow wide rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Matmul {
    semiring: Semiring,
    keep: Option<Keep>,
}

impl Matmul {
    fn into_decomposition(self) -> Decomposition {
        Decomposition::of(self, Self::add_steps).with_dimensions("ik,kj,ij->ij")
    }

    fn add_steps(self, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
        let mut operands = operands.iter().map(|&matrix| steps.as_csr(matrix)).collect::<Result<Ports>>()?;
        let measured = &operands[..if self.keep == Some(Keep::Inside) { 3 } else { 2 }];
        if WideRoom::most_for(&Vec::from_iter(measured.iter().map(|&matrix| steps.spec(matrix)))) > 0 {
            operands.push(steps.step(WideRoom, measured)?);
        }
        let product = steps.step(self, &operands)?;
        if self.keep != Some(Keep::Inside) {
            return Ok(smallvec![product]);
        }
        let everywhere = steps.step_by(Op::with_values(), &[operands[2], product])?;
        Ok(smallvec![steps.step_by(Op::filter(), &[everywhere, product.sibling(1)])?])
    }

    fn matrices(self) -> usize {
        2 + usize::from(self.keep.is_some())
    }

    fn factors(self, node: &Lowering<'_>) -> Factors {
        Factors::of(node, self.semiring.on(node.inputs[0].spec.dtype).into())
    }

    fn wide_room(self, node: &Lowering<'_>) -> usize {
        node.inputs.get(self.matrices()).map_or(0, |room| room.spec.capacity)
    }

    /// The arguments and the grid to sum the positions of `pattern`, in up to this many rows.
    fn chunks(
        self,
        node: &mut Lowering<'_>,
        (pattern, rows): (&DeviceValue, usize),
        values: Pointer,
    ) -> (ChunksArgs, Grid) {
        let most = rows.min(pattern.spec.capacity) + pattern.spec.capacity / abi::CHUNK_ENTRIES as usize;
        let chunks = WorkList { items: node.scratch(most * size_of::<[u32; 2]>()), count: node.counters(1) };
        let (factors, offsets, cols) = (self.factors(node), pattern.parts[0], pattern.parts[1]);
        let grid = node.resident_grid(most, abi::CHUNK_BLOCKS_PER_SM, abi::CHUNK_THREADS);
        (
            ChunksArgs {
                factors,
                offsets,
                cols,
                chunks,
                ticket: node.counters(1),
                values,
                has_terms: None,
                wide: WideRows::default(),
                lists_long_rows: false,
            },
            grid,
        )
    }

    fn lower_inside(self, node: &mut Lowering<'_>) {
        let (mask, ring) = (&node.inputs[2], self.semiring.on(node.inputs[0].spec.dtype));
        let (rows, [values, has_terms]) =
            (mask.spec.shape[0] as usize, [(); 2].map(|()| node.allocate(mask.len).values()));
        let (args, grid) = self.chunks(node, (mask, rows), values);
        let args = ChunksArgs { has_terms: Some(has_terms), ..args };
        for lists_long_rows in [true, false] {
            node.launch(
                by_ring!(list_chunks, ring, [F32, F64]),
                node.index_grid(rows),
                ChunksArgs { lists_long_rows, ..args },
            );
        }
        let masks = [MaskRows::default(), MaskRows::of(mask)];
        let wide_terms = wide_rows::sort_terms(node, (args.factors, ring), self.wide_room(node), masks);
        let wide = wide_terms.map(|sorted| sorted.wide).unwrap_or_default();
        let args = ChunksArgs { wide, ..args };
        let grid = node.resident_grid(grid.blocks as usize, abi::MASK_BLOCKS_PER_SM, grid.threads);
        node.launch(by_ring!(sum_masked_chunks, ring, [F32, F64]), grid, args);
        if let Some(sorted) = wide_terms {
            wide_rows::sum_runs(node, ring, sorted, &args);
        }
    }

    fn lower_whole(self, node: &mut Lowering<'_>) {
        let (a, len, factors) = (node.inputs[0].spec, node.counted_length(), self.factors(node));
        let (product, rows, ring) = (node.allocate(len), a.shape[0] as usize, self.semiring.on(a.dtype));
        let (offsets, cols, values, most_long) =
            (product.parts[0], product.parts[1], product.values(), rows.min(a.capacity));
        let (excluded, counts) = (
            self.keep.map(|_| MaskRows::of(&node.inputs[2])).unwrap_or_default(),
            node.scratch(rows * size_of::<u32>()),
        );
        let long_rows = WorkList { items: node.scratch(most_long * size_of::<u32>()), count: node.counters(1) };
        let (chunks, chunks_grid) = self.chunks(node, (&product, most_long), values);

        let wide_terms =
            wide_rows::sort_terms(node, (factors, ring), self.wide_room(node), [excluded, MaskRows::default()]);

        let wide = wide_terms.map(|sorted| sorted.wide).unwrap_or_default();
        let short = ShortRowsArgs { factors, excluded, wide, counts, long_rows, offsets, cols, values };
        let warps = abi::SHORT_ROW_THREADS as usize / 32;
        let short_grid = node.resident_grid(rows.div_ceil(warps), abi::SHORT_ROW_BLOCKS_PER_SM, abi::SHORT_ROW_THREADS);
        let (ticket, chunk_list) = (node.counters(1), chunks.chunks);
        let long = LongRowColsArgs {
            factors,
            excluded,
            rows: long_rows,
            ticket,
            counts: Some(counts),
            offsets,
            cols,
            chunks: chunk_list,
        };
        let long_grid = node.resident_grid(most_long, abi::LONG_ROW_BLOCKS_PER_SM, abi::LONG_ROW_THREADS);
        let (lines, lines_grid) = LineCounts::new(node, (Length::Known(rows), rows), offsets, len);

        node.launch(kernels::COUNT_SHORT_ROWS, short_grid, short);
        node.launch(kernels::LONG_ROW_COLS, long_grid, long);
        node.launch(kernels::SUM_COUNTS, lines_grid, SumCountsArgs { lines, counts });
        node.launch(by_ring!(fill_short_rows, ring, [F32, F64]), short_grid, short);
        let long = LongRowColsArgs { counts: None, ticket: node.counters(1), ..long };
        node.launch(kernels::LONG_ROW_COLS, long_grid, long);
        node.launch(by_ring!(sum_chunks, ring, [F32, F64]), chunks_grid, chunks);
        if let Some(sorted) = wide_terms {
            wide_rows::sum_runs(node, ring, sorted, &chunks);
        }
    }
}

impl Factors {
    fn of(node: &Lowering<'_>, semiring: kernels::Semiring) -> Self {
        let (a, b) = (&node.inputs[0], &node.inputs[1]);
        Self { a: Rows::of(a), b: Rows::of(b), rows: a.spec.shape[0], semiring }
    }
}

impl MaskRows {
    fn of(matrix: &DeviceValue) -> Self {
        Self { offsets: Some(matrix.parts[0]), cols: Some(matrix.parts[1]) }
    }
}

impl Operation for Matmul {
    fn sizing(&self, inputs: &[Spec]) -> Sizing {
        if self.keep == Some(Keep::Inside) {
            Sizing::WorstCase
        } else {
            Sizing::Reserved((inputs[0].capacity + inputs[1].capacity).max(4096))
        }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (a, b) = (inputs[0], inputs[1]);
        a.expect_primitive_values().and(b.expect(b.kind, a.dtype))?;
        if a.shape[1] != b.shape[0] {
            return Err(Cause::InnerMismatch(a.shape, b.shape));
        }
        let product =
            a.with_shape((a.shape[0], b.shape[1])).with_capacity(a.capacity * b.capacity.min(b.shape[1] as usize));
        inputs[2..self.matrices()].iter().try_for_each(|mask| product.expect_same_shape(mask))?;
        Ok(match self.keep {
            Some(Keep::Inside) => [a.dtype, DType::Bool].map(|dtype| Spec::array(dtype, inputs[2].capacity)).into(),
            _ => smallvec![product.without_repeats()],
        })
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        if self.keep == Some(Keep::Inside) { self.lower_inside(node) } else { self.lower_whole(node) }
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let ring = self.semiring.on(node.input_specs[0].dtype);
        if self.keep == Some(Keep::Inside) {
            cpu::inside(node, ring)
        } else {
            cpu::whole(node, ring, self.keep.is_some())
        }
    }
}

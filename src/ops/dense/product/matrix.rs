//! The product of two dense matrices.

use super::cpu;
use crate::abi;
use crate::data::{DType, Dense, Real, Value};
use crate::kernels::{GemmArgs, GemmFactor, by_type};
use crate::launch::Launch;
use crate::ops::expression::{Extent, IntoExpr};
use crate::ops::support::prelude::*;

/// Which factors of a [`gemm`](Graph::gemm) are transposed. None is copied for that on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transposed {
    /// A·B.
    Neither,
    /// Aᵀ·B.
    Left,
    /// A·Bᵀ.
    Right,
    /// Aᵀ·Bᵀ.
    Both,
}

impl Graph {
    /// The product of two dense matrices. Arithmetic on each element of it, such as a bias and a ReLU, joins its kernel.
    ///
    /// ```
    /// use sparsedag::{Array, Dense, Graph, Node, Result, Transposed};
    ///
    /// type Matrix = Node<Dense<f32>>;
    ///
    /// fn layer(graph: &mut Graph, x: Matrix, weights: Matrix, bias: Node<Array<f32>>) -> Result<Matrix> {
    ///     let product = graph.gemm(x, weights, Transposed::Neither)?;
    ///     graph.eval((product + bias.per_col()).maximum(0.0))
    /// }
    /// ```
    ///
    /// The run may count either factor's rows, except those of a transposed `b`: they are the result's columns, which the
    /// host must know. Each 1,024 terms are added left to right by fused multiply-adds in `T`, and then so are those sums.
    #[doc(alias("mm", "linear", "dense_matmul"))]
    pub fn gemm<T: Real>(
        &mut self,
        a: impl IntoExpr<Data = Dense<T>>,
        b: impl IntoExpr<Data = Dense<T>>,
        transposed: Transposed,
    ) -> Result<Node<Dense<T>>> {
        self.apply(Op::gemm(transposed), (a, b))
    }
}

declare_ops! {
    gemm(transposed: Transposed), arity 2 => Decomposition::of(transposed, gemm);
}

fn gemm(transposed: Transposed, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let dtype = steps.spec(operands[0]).dtype;
    operands.iter().try_for_each(|&factor| steps.spec(factor).expect_dense_matrix(dtype))?;
    let transposed = [Transposed::Left, Transposed::Right].map(|side| [side, Transposed::Both].contains(&transposed));
    let extent = steps.step(Extent::Matrices { transposed }, operands)?;
    Ok(smallvec![steps.step(Gemm { transposed }, &[extent, operands[0], operands[1]])?])
}

/// Its operands are the product's extent, and the two factors. The extent has checked their sizes, so it cannot fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gemm {
    pub(super) transposed: [bool; 2],
}

impl GemmFactor {
    /// Also returns the number of terms in each line.
    fn of(matrix: &DeviceValue, lines_are_rows: bool) -> (Self, Length) {
        let (elements, row_len) = (matrix.values(), matrix.spec.row_len());
        let (rows, cols) = (matrix.len, Length::Known(row_len));
        match lines_are_rows {
            true => (Self { elements, lines: rows, line_stride: row_len as u32, term_stride: 1 }, cols),
            false => (Self { elements, lines: cols, line_stride: 1, term_stride: row_len as u32 }, rows),
        }
    }
}

/// The shape of tile that suits a product, and how many cover it.
fn tiling(product: &Spec, resident_blocks: usize) -> (u32, usize) {
    let (rows, cols) = (product.capacity, product.row_len());
    let (short, long) = (abi::GEMM_SHORT_SIDE as usize, abi::GEMM_LONG_BYTES as usize / product.dtype.size());
    let (tile, tile_rows, tile_cols) = if rows.min(cols) > short {
        (abi::GEMM_LARGE, long, long)
    } else if rows > resident_blocks * 2 * short {
        // Small tiles would take more than two waves.
        (abi::GEMM_TALL, 2 * long, short)
    } else {
        (abi::GEMM_SMALL, short, short)
    };
    (tile, rows.div_ceil(tile_rows) * cols.div_ceil(tile_cols))
}

impl Gemm {
    pub(super) const OPERANDS: usize = 3;

    /// Allocates the result, and adds the launches that `launch_of` makes of each grid and its arguments.
    pub(super) fn lower_by(self, node: &mut Lowering<'_>, launch_of: impl Fn(Grid, GemmArgs) -> Launch) {
        const MOST_BLOCKS: usize = 1 << 20;
        let [extent, a, b] = [0, 1, 2].map(|port| &node.inputs[port]);
        let (left, terms) = GemmFactor::of(a, !self.transposed[0]);
        let (right, _) = GemmFactor::of(b, self.transposed[1]);
        let DeviceValue { spec, parts, .. } = node.allocate(extent.len);

        let resident_blocks = node.target.multiprocessors * abi::GEMM_BLOCKS_PER_SM as usize;
        let (tile, tiles) = tiling(&spec, resident_blocks);
        let chunks = terms.known().unwrap_or(a.spec.capacity).div_ceil(abi::GEMM_CHUNK as usize);
        let spreads_chunks = chunks > 1 && tiles < resident_blocks;
        let chunk_sums = spreads_chunks.then(|| node.scratch(chunks * spec.elements() * spec.dtype.size()));
        let mut launch = |blocks: usize, adds_chunk_sums| {
            let operands = Default::default();
            let args = GemmArgs { left, right, terms, out: parts[0], chunk_sums, adds_chunk_sums, tile, operands };
            node.push(launch_of(Grid::new(blocks.min(MOST_BLOCKS), abi::GEMM_THREADS), args));
        };
        launch(if spreads_chunks { tiles * chunks } else { tiles }, false);
        if spreads_chunks {
            launch(spec.elements().div_ceil(abi::GEMM_THREADS as usize), true);
        }
    }
}

impl Operation for Gemm {
    fn needs_exact_sizes(&self) -> bool {
        self.transposed[1]
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[0].with_dtype(inputs[1].dtype)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let kernel = by_type!(gemm, node.output_specs[0].dtype, [F32, F64]);
        self.lower_by(node, |grid, args| Launch::new(kernel, grid, args));
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (spec, factors) = (node.output_specs[0], [&node.inputs[1], &node.inputs[2]]);
        let product = match spec.dtype {
            DType::F32 => cpu::multiply(factors, self.transposed, f32::mul_add).into(),
            _ => cpu::multiply(factors, self.transposed, f64::mul_add).into(),
        };
        Ok(smallvec![Value::from_columns(spec.with_capacity(node.inputs[0].len()), [product])])
    }
}

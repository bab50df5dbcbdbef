//! The product of two dense matrices, at a pattern's positions only.

use super::semiring::{Ring, Semiring, by_ring, with_fixed_ring};
use crate::abi;
use crate::data::{Dense, Kind, Primitive, Sparse};
use crate::kernels::SddmmArgs;
use crate::ops::expression::{Axis, IntoExpr};
use crate::ops::support::prelude::*;
use crate::ops::support::{GRAIN, column_in_chunks, fold_halves};

const TEAM: usize = abi::SDDMM_TEAM as usize;
const TURN: usize = abi::SDDMM_TURN as usize;

impl Graph {
    /// X·Yᵀ at the positions that `pattern` stores: entry (i, j) is the product of row i of `x` and row j of `y`. The
    /// pattern's values are not read.
    ///
    /// Each four terms in turn go to one of eight running sums. The upper half of those then joins the lower, until one
    /// is left.
    #[doc(alias("sampled_addmm", "edge_dot"))]
    pub fn sddmm<M: Sparse, T: Primitive>(
        &mut self,
        pattern: impl Source<Data = M>,
        x: impl IntoExpr<Data = Dense<T>>,
        y: impl IntoExpr<Data = Dense<T>>,
        semiring: Semiring,
    ) -> Result<Node<M::Of<T>>> {
        self.apply(Op::sddmm(semiring), (pattern, x, y))
    }
}

declare_ops! {
    sddmm(semiring: Semiring), arity 3 => Decomposition::of(semiring, sddmm).with_dimensions("rc,r,c->rc");
}

fn sddmm(semiring: Semiring, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    steps.spec(operands[0]).expect_sparse()?;
    let pattern = steps.tree_of(operands[0]);
    let coordinates =
        [steps.port_of_tree(pattern.coordinates(Axis::Rows))?, steps.port_of_tree(pattern.coordinates(Axis::Cols))?];
    let values = steps.step(Sddmm(semiring), &[operands, &coordinates].concat())?;
    Ok(smallvec![steps.step_by(Op::with_values(), &[operands[0], values])?])
}

/// As a step, it also takes each entry's row and column, and gives the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Sddmm(Semiring);

impl Operation for Sddmm {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (x, y) = (inputs[1], inputs[2]);
        x.expect(Kind::Dense, x.dtype).and(x.expect_primitive_values()).and(y.expect(Kind::Dense, x.dtype))?;
        x.expect_same_shape(&y)?;
        Ok(smallvec![Spec::array(x.dtype, inputs[0].capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let ([pattern, x, y, rows, cols], ring) = (node.inputs, self.0.on(node.inputs[1].spec.dtype)) else {
            unreachable!("it has five operands")
        };
        node.require_length(x, pattern.spec.shape[0] as usize);
        node.require_length(y, pattern.spec.shape[1] as usize);
        let (out, width) = (node.allocate(pattern.len).values(), x.spec.row_len() as u32);
        let [rows, cols, x, y] = [rows, cols, x, y].map(|array| array.values());
        let args = SddmmArgs { rows, cols, len: pattern.len, x, y, out, width, semiring: ring.into() };
        node.launch(by_ring!(sddmm, ring, [F16, BF16, F32, F64]), node.index_grid(pattern.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        (0..2).try_for_each(|axis| node.require_length(1 + axis, node.input_specs[0].shape[axis] as usize))?;
        let (dtype, width) = (node.column(1).dtype(), node.input_specs[1].row_len());
        let multiply = with_fixed_ring!(self.0.on(dtype), Self::multiply_entries);
        let fill = |first, out: &mut [u8]| multiply(*self, node, first, out);
        node.results([column_in_chunks(dtype, node.column(3).len(), GRAIN / width.max(1), &fill)])
    }
}

impl Sddmm {
    /// Fills `out` with the values of the entries from `first` on.
    fn multiply_entries<const CASE: usize>(self, node: &CpuNode<'_>, first: usize, out: &mut [u8]) {
        let ([x, y], spec) = ([1, 2].map(|port| node.column(port).bytes()), node.input_specs[1]);
        let [rows, cols] = [3, 4].map(|port| &node.column(port).as_slice::<u32>()[first..]);
        let (ring, width) = (self.0.on(spec.dtype).fixed::<CASE>(), spec.row_len());
        for (out, (&row, &col)) in out.chunks_exact_mut(ring.width()).zip(rows.iter().zip(cols)) {
            let (x, y) = (ring.slice(x, row as usize * width, width), ring.slice(y, col as usize * width, width));
            let mut sums = [ring.zero(); TEAM];
            let (x, y) = (x.chunks_exact(TURN * ring.width()), y.chunks_exact(TURN * ring.width()));
            let rest = (x.remainder(), y.remainder());
            for (turn, factors) in x.zip(y).enumerate() {
                add_terms(ring, &mut sums[turn % TEAM], factors, TURN);
            }
            add_terms(ring, &mut sums[width / TURN % TEAM], rest, width % TURN);
            ring.store(out, 0, fold_halves(sums, |lower, upper| ring.plus(lower, upper)));
        }
    }
}

#[inline(always)]
fn add_terms(ring: Ring, sum: &mut u64, (x, y): (&[u8], &[u8]), count: usize) {
    for k in 0..count {
        *sum = ring.plus(*sum, ring.times(ring.load(x, k), ring.load(y, k)));
    }
}

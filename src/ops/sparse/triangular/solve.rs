//! Forward and back substitution.

use super::order::{find_positions, positions_in};
use super::{HostTriangle, order_of};
use crate::abi;
use crate::data::{Array, Column, DType, Kind, Real, Side, Sparse, Triangle};
use crate::error::{Fault, Rule};
use crate::graph::{Agree, Cut, Fit};
use crate::kernels::{DeviceTriangle, SolveArgs, by_type};
use crate::ops::expression::{Axis, Function, IntoExpr, Size, Tree};
use crate::ops::support::prelude::*;
use crate::ops::support::{check_each, fold_halves};

/// What a triangular solve divides each row by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Diagonal {
    /// The matrix's own diagonal. A missing or zero entry there fails the run.
    Stored,
    /// One, whatever is stored there.
    Unit,
}

impl Graph {
    /// The `x` for which one triangle of a square matrix, with its diagonal, times `x` is `b`. Any format but
    /// [`Csr`](crate::Csr) is first [converted](Self::to_csr).
    ///
    /// With [`Lower`](crate::Lower) or [`Upper`](crate::Upper), `order` is that triangle's
    /// [analysis](Self::analyse_triangle), which can be kept for any matrix of the same pattern.
    ///
    /// ```
    /// # use sparsedag::{Array, Csr, Diagonal, Executor, Lower};
    /// # #[tokio::main] async fn main() -> sparsedag::Result<()> {
    /// let executor = Executor::new()?;
    /// let l = Csr::new((2, 2), vec![0, 1, 3], vec![0, 0, 1], vec![2.0, 1.0, 4.0])?;
    /// let analysis = executor.call(&l, |graph, l| graph.analyse_triangle(l, Lower)).await?;
    ///
    /// let x = executor.call((&l, &analysis, &Array::new(vec![2.0, 9.0])?), |graph, (l, analysis, b)| {
    ///     graph.solve_triangular(l, analysis, b, Lower, Diagonal::Stored)
    /// });
    /// assert_eq!(x.await?.to_host().await?.as_slice(), [1.0, 2.0]);
    /// # Ok(()) }
    /// ```
    ///
    /// The other triangle's analysis does not compile, and nor does an array of levels.
    ///
    /// ```compile_fail,E0271
    /// # use sparsedag::{Array, Csr, Diagonal, Graph, Lower, Node, Result, Upper};
    /// fn solve(graph: &mut Graph, a: Node<Csr<f64>>, b: Node<Array<f64>>) -> Result<Node<Array<f64>>> {
    ///     let analysis = graph.analyse_triangle(a, Lower)?;
    ///     graph.solve_triangular(a, analysis, b, Upper, Diagonal::Stored)
    /// }
    /// ```
    ///
    /// With a [`Triangle`], `order` is an array of your own: every row once, each after those that it depends on. Each run
    /// checks either kind, and every valid order gives the same bits: a row's products are taken in `f64`, outermost
    /// first. Up to 256 are subtracted one by one, and more are first summed in pieces.
    pub fn solve_triangular<T: Real, S: Side>(
        &mut self,
        matrix: impl Source<Data: Sparse<Element = T>>,
        order: impl IntoExpr<Data = S::Order>,
        b: impl IntoExpr<Data = Array<T>>,
        side: S,
        diagonal: Diagonal,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::solve_triangular(side.into(), diagonal), (matrix, order, b))
    }
}

declare_ops! {
    solve_triangular(triangle: Triangle, diagonal: Diagonal), arity 3 =>
        Decomposition::of(Solve { triangle, diagonal }, Solve::add_steps);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Solve {
    triangle: Triangle,
    diagonal: Diagonal,
}

impl Solve {
    fn add_steps(self, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
        let operands = [steps.as_csr(operands[0])?, operands[1], operands[2]];
        let is_counted = steps.spec(operands[0]).has_counted_shape();
        Ok(smallvec![if is_counted { self.solve_padded(steps, operands) } else { steps.step(self, &operands) }?])
    }

    /// Solves a system of counted shape. Each row of its padding becomes the equation 1 · x = 0, and is solved last.
    fn solve_padded(self, steps: &mut Graph, [matrix, order, b]: [Port; 3]) -> Result<Port> {
        let spec = steps.spec(matrix);
        spec.expect_real_values()?;
        steps.spec(order).expect_indices()?;
        steps.spec(b).expect(Kind::Array, spec.dtype)?;
        let matrix = steps.uncount(matrix)?;
        let [height, width] = steps.counts_of(matrix)?;
        let count = steps.step(Agree(4), &[height, width, order, b])?;
        let square = (0..2).try_fold(matrix.value, |matrix, axis| steps.step(Fit { axis }, &[matrix, count]))?;

        let [square, order, b] = [square, order, b].map(|port| steps.tree_of(port));
        let [zero, one] = [0.0, 1.0].map(|number| Tree::constant::<f64>(number).converted(spec.dtype));
        let rows = square.each_line(Axis::Rows);
        let len = steps.tree_of(count).size(Size::Len);
        let is_padding = len.with(Function::AtMost, &rows);
        let listed = order.at(&rows);
        let listed = listed.out_of_range(&len.with(Function::AtMost, &listed), Rule::Row, [&listed, &len]);
        let order = is_padding.select(&rows, &listed);
        let b = is_padding.select(&zero, &b.at(&rows));

        let eye = steps.apply(Op::sparse_eye(), (square.clone(), one))?;
        let pivots = steps.apply(Op::filter(), (steps.tree_of(eye), is_padding))?;
        let padded = steps.apply(Op::add(), (square, steps.tree_of(pivots)))?;
        let x = steps.apply(Op::step(3, self), (steps.tree_of(padded), order, b))?;
        steps.step(Cut, &[x, count])
    }

    /// One thread gains nothing from the order, so it is only checked.
    fn on_cpu<T: Real>(&self, node: &CpuNode<'_>) -> Result<Column, Cause> {
        let triangle = HostTriangle::new(&node.inputs[0], self.triangle);
        let (values, b) = (node.column(0).as_slice::<T>(), node.column(2).as_slice::<T>());
        let positions = positions_in(node.column(1).as_slice())?;
        let pivot = |row| match self.diagonal {
            Diagonal::Stored => triangle.diagonal(row).map(|entry| values[entry].widen()),
            Diagonal::Unit => Some(1.0),
        };
        check_each(b.len(), |row| match pivot(row) {
            None => Some(Fault::MissingPivot),
            Some(0.0) => Some(Fault::ZeroPivot),
            _ => triangle
                .dependencies(row)
                .any(|(_, col)| positions[col] > positions[row])
                .then_some(Fault::PrematureRow),
        })?;

        let mut x = b.to_vec();
        for row in triangle.rows() {
            let products = triangle.dependencies(row).map(|(entry, col)| values[entry].widen() * x[col].widen());
            let rest = if triangle.is_long(row) {
                subtract_in_pieces(b[row].widen(), products)
            } else {
                products.fold(b[row].widen(), |rest, product| rest - product)
            };
            x[row] = T::narrow(rest / pivot(row).expect("every row has a pivot"));
        }
        Ok(x.into())
    }
}

/// Subtracts a long row's products in the order of the GPU, where a warp sums each piece.
fn subtract_in_pieces(mut rest: f64, products: impl Iterator<Item = f64>) -> f64 {
    let mut products = products.peekable();
    while products.peek().is_some() {
        let mut sums = [0.0; 32];
        for (i, product) in products.by_ref().take(abi::SOLVE_PIECE as usize).enumerate() {
            sums[i % sums.len()] += product;
        }
        rest -= fold_halves(sums, |lower, upper| lower + upper);
    }
    rest
}

impl Operation for Solve {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (matrix, rows) = (inputs[0], order_of(&inputs[0])?);
        matrix.expect_real_values()?;
        inputs[1].expect_indices()?;
        inputs[2].expect(Kind::Array, matrix.dtype)?;
        Ok(smallvec![Spec::array(matrix.dtype, rows)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let [matrix, order, b] = [0, 1, 2].map(|port| &node.inputs[port]);
        let (triangle, dtype) = (DeviceTriangle::of(matrix, self.triangle), matrix.spec.dtype);
        let rows = triangle.rows as usize;
        node.require_length(order, rows);
        node.require_length(b, rows);

        let bytes = rows * (dtype.size() + size_of::<u32>());
        let solved = node.scratch(bytes);
        let (order, positions) = (order.values(), solved.plus(rows * dtype.size()));
        node.fill_words(solved, bytes / size_of::<u32>(), u32::MAX);
        find_positions(node, order, positions, triangle.rows);

        let (x, ticket) = (node.allocate(Length::Known(rows)).values(), node.counters(1));
        let (values, b, unit_diagonal) = (matrix.values(), b.values(), self.diagonal == Diagonal::Unit);
        let (long_rows, grid) = triangle.share_out(node, Some(order), abi::SOLVE_PIECE, abi::SOLVE_BLOCKS_PER_SM);
        let args = SolveArgs { triangle, values, b, order, positions, solved, x, ticket, long_rows, unit_diagonal };
        node.launch(by_type!(solve, dtype, [F32, F64]), grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = node.inputs[0].spec();
        (1..3).try_for_each(|port| node.require_length(port, matrix.shape[0] as usize))?;
        node.results([if matrix.dtype == DType::F32 { self.on_cpu::<f32>(node) } else { self.on_cpu::<f64>(node) }?])
    }
}

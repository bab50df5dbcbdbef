//! Forward and back substitution.

use super::{HostTriangle, Triangle, order_of};
use crate::abi;
use crate::data::{Array, Column, DType, Kind, Real, Sparse};
use crate::error::{Fault, Rule};
use crate::graph::{Agree, Cut, Fit};
use crate::kernels::{self, DeviceTriangle, InvertArgs, SolveArgs, by_type};
use crate::ops::expression::{Axis, Function, IntoExpr, Size, Tree};
use crate::ops::support::check_each;
use crate::ops::support::prelude::*;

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
    /// `order` is the analysis: every row once, each after those that it depends on. The fastest is the `rows` of
    /// [`group_by_level`](Self::group_by_level), which can be kept for any matrix of the same pattern. Each run checks
    /// it, and every valid order gives the same bits: a row's products are subtracted in `f64`, outermost first.
    ///
    /// ```
    /// # use sparsedag::{Array, Bound, Csr, Diagonal, Executor, Graph, Triangle};
    /// # #[tokio::main] async fn main() -> sparsedag::Result<()> {
    /// let executor = Executor::new()?;
    /// let l = Csr::new((2, 2), vec![0, 1, 3], vec![0, 0, 1], vec![2.0, 1.0, 4.0])?;
    ///
    /// let mut analysis = Graph::new();
    /// let pattern = analysis.input::<Csr<f64>>("L", l.bound());
    /// let levels = analysis.levels(pattern, Triangle::Lower)?;
    /// let groups = analysis.group_by_level(levels)?;
    /// let rows = analysis.output("rows", groups.rows)?;
    /// let rows = executor.compile(&analysis).await?.run().bind(pattern, &l).await?.get(rows)?;
    ///
    /// let mut solve = Graph::new();
    /// let matrix = solve.input::<Csr<f64>>("L", l.bound());
    /// let (order, b) = (solve.input("order", Bound::array(2)), solve.input("b", Bound::array(2)));
    /// let x = solve.solve_triangular(matrix, order, b, Triangle::Lower, Diagonal::Stored)?;
    /// let x = solve.output("x", x)?;
    /// let plan = executor.compile(&solve).await?;
    ///
    /// let run = plan.run().bind(matrix, &l).bind(order, &rows).bind(b, &Array::new(vec![2.0, 9.0])?);
    /// assert_eq!(run.to_host().await?.host(x)?.as_slice(), [1.0, 2.0]);
    /// # Ok(()) }
    /// ```
    pub fn solve_triangular<T: Real>(
        &mut self,
        matrix: impl Source<Data: Sparse<Element = T>>,
        order: impl IntoExpr<Data = Array<u32>>,
        b: impl IntoExpr<Data = Array<T>>,
        triangle: Triangle,
        diagonal: Diagonal,
    ) -> Result<Node<Array<T>>> {
        self.apply(Op::solve_triangular(triangle, diagonal), (matrix, order, b))
    }
}

declare_ops! {
    solve_triangular(triangle: Triangle, diagonal: Diagonal), arity 3 =>
        Decomposition::of(Solve { triangle, diagonal }, Solve::add_steps);
}

/// The position of each row in `order`, which must be a permutation.
fn positions_in(order: &[u32]) -> Result<Vec<u32>, Cause> {
    let mut positions = vec![u32::MAX; order.len()];
    for (position, &row) in order.iter().enumerate() {
        let outside = || Fault::OutOfRange.with(position, Rule::Row.broken_by(row, order.len()));
        let place = positions.get_mut(row as usize).ok_or_else(outside)?;
        if std::mem::replace(place, position as u32) != u32::MAX {
            return Err(Fault::RepeatedRow.at(position));
        }
    }
    Ok(positions)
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
            let rest = products.fold(b[row].widen(), |rest, product| rest - product);
            x[row] = T::narrow(rest / pivot(row).expect("every row has a pivot"));
        }
        Ok(x.into())
    }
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
        node.launch(kernels::INVERT_ORDER, node.map_grid(rows), InvertArgs { order, positions, rows: triangle.rows });

        let (x, ticket) = (node.allocate(Length::Known(rows)).values(), node.counters(1));
        let (values, b, unit_diagonal) = (matrix.values(), b.values(), self.diagonal == Diagonal::Unit);
        // The terms of a row must be subtracted in turn, so it is all one piece.
        let (long_rows, grid) = triangle.share_out(node, Some(order), u32::MAX, abi::SOLVE_BLOCKS_PER_SM);
        let args = SolveArgs { triangle, values, b, order, positions, solved, x, ticket, long_rows, unit_diagonal };
        node.launch(by_type!(solve, dtype, [F32, F64]), grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = node.inputs[0].spec();
        (1..3).try_for_each(|port| node.require_length(port, matrix.shape[0] as usize))?;
        node.results([if matrix.dtype == DType::F32 { self.on_cpu::<f32>(node) } else { self.on_cpu::<f64>(node) }?])
    }
}

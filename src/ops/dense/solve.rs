//! Small dense systems, and least squares.
//!
//! The columns of A and B stand side by side in a table, each scaled to a greatest magnitude of 1. Modified Gram–Schmidt
//! takes each column of A out of all the later ones, which is backward stable because B's columns take part (Björck,
//! "Solving linear least squares problems by Gram–Schmidt orthogonalization", 1967). The shares that it takes out make a
//! triangle with ones on its diagonal, and back substitution gives X. All of that is done in `f64`.

use crate::abi;
use crate::data::{Column, DType, Data, Dense, Kind, Real, Value};
use crate::kernels::{DenseSolveArgs, by_type};
use crate::ops::expression::IntoExpr;
use crate::ops::support::Full;
use crate::ops::support::prelude::*;

const MOST_SIDE: usize = abi::DENSE_SOLVE_SIDE as usize;

impl Graph {
    /// The x for which A·x = b, or else one that makes ‖b − A·x‖ least, for a matrix of at most 512 rows and columns. `b`
    /// is an [`Array`](crate::Array), or a [`Dense`] with a column for each of up to 512 right sides.
    ///
    /// A singular matrix is no error: a column that depends on the ones before it, to the precision of `T`, gets zero in x.
    #[doc(alias("lstsq", "least_squares", "inverse"))]
    pub fn solve_dense<T: Real, D: Full + Data<Element = T>>(
        &mut self,
        a: impl IntoExpr<Data = Dense<T>>,
        b: impl IntoExpr<Data = D>,
    ) -> Result<Node<D>> {
        self.apply(Op::solve_dense(), (a, b))
    }
}

declare_ops! {
    solve_dense(), arity 2 => SolveDense;
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SolveDense;

/// A scaled column is dependent once its norm is at most this for each equation.
fn precision(dtype: DType) -> f64 {
    2.0 * if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

/// Each column of a matrix over its greatest magnitude, and that magnitude.
fn scaled_columns<T: Real>(matrix: &Value) -> impl Iterator<Item = (Vec<f64>, f64)> {
    let (elements, width) = (matrix.values().as_slice::<T>(), matrix.spec().row_len());
    (0..width).map(move |col| {
        let column = || elements.iter().skip(col).step_by(width).map(|element| element.widen());
        let greatest = column().map(f64::abs).fold(0.0, f64::max);
        let scale = if greatest == 0.0 { 1.0 } else { greatest };
        (column().map(|element| element / scale).collect(), scale)
    })
}

fn solve_on_cpu<T: Real>(a: &Value, b: &Value) -> Column {
    let (mut columns, scales): (Vec<_>, Vec<_>) = scaled_columns::<T>(a).chain(scaled_columns::<T>(b)).unzip();
    let (unknowns, width, negligible) = (a.spec().row_len(), columns.len(), a.len() as f64 * precision(T::DTYPE));
    let mut triangle = vec![vec![0.0; width]; unknowns];
    for (pivot, shares) in triangle.iter_mut().enumerate() {
        let (taken_out, later) = columns[pivot..].split_first_mut().expect("each unknown has a column");
        let squares = dot(taken_out, taken_out);
        for (column, share) in later.iter_mut().zip(&mut shares[pivot + 1..]) {
            *share = if squares <= negligible * negligible { 0.0 } else { dot(taken_out, column) / squares };
            column.iter_mut().zip(&*taken_out).for_each(|(element, part)| *element -= *share * part);
        }
    }
    for known in (0..unknowns).rev() {
        let (earlier, solved) = triangle.split_at_mut(known);
        for row in earlier {
            (unknowns..width).for_each(|col| row[col] -= row[known] * solved[0][col]);
        }
    }
    let positions = (0..unknowns).flat_map(|row| (unknowns..width).map(move |col| (row, col)));
    Vec::from_iter(positions.map(|(row, col)| T::narrow(triangle[row][col] * scales[col] / scales[row]))).into()
}

impl Operation for SolveDense {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (a, b) = (inputs[0], inputs[1]);
        a.expect_dense_matrix(a.dtype)?;
        b.expect(if b.kind == Kind::Dense { Kind::Dense } else { Kind::Array }, a.dtype)?;
        if a.capacity.max(a.row_len()).max(b.row_len()) > MOST_SIDE {
            let limit = format!("it takes at most {MOST_SIDE} equations, unknowns and right sides");
            return Err(Cause::Invalid(format!("{limit}, and is given {a} and {b}")));
        }
        Ok(smallvec![b.with_dtype(a.dtype).with_capacity(a.row_len())])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        const MOST_SHARED_BYTES: usize = 40 << 10;
        let (a, b) = (&node.inputs[0], &node.inputs[1]);
        let (unknowns, right_sides) = (a.spec.row_len(), b.spec.row_len());
        let equations = node.common_length(node.inputs);
        let table_bytes = (a.spec.capacity + unknowns + 1) * (unknowns + right_sides) * size_of::<f64>();
        let table = (table_bytes > MOST_SHARED_BYTES).then(|| node.scratch(table_bytes));
        let args = DenseSolveArgs {
            a: a.values(),
            b: b.values(),
            x: node.allocate(Length::Known(unknowns)).values(),
            table,
            equations,
            unknowns: unknowns as u32,
            right_sides: right_sides as u32,
            precision: precision(a.spec.dtype),
        };
        let grid = Grid::new(1, abi::DENSE_SOLVE_SIDE).with_shared(if table.is_none() { table_bytes } else { 0 });
        node.launch(by_type!(solve_dense, a.spec.dtype, [F32, F64]), grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.common_length(0..2)?;
        let solve = if node.column(0).dtype() == DType::F32 { solve_on_cpu::<f32> } else { solve_on_cpu::<f64> };
        node.results([solve(&node.inputs[0], &node.inputs[1])])
    }
}

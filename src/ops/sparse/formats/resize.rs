//! Giving a matrix another shape.

use super::shape::IntoShape;
use crate::data::{Kind, Sparse, Value};
use crate::graph::Uncounted;
use crate::ops::expression::{Axis, Function, Size};
use crate::ops::support::check_range;
use crate::ops::support::prelude::*;

impl Graph {
    /// The same entries in another shape. An entry outside it fails the run.
    ///
    /// Use it to give a matrix a shape that the host knows, if a run counts its own, as after a selection. That is needed
    /// by [`keys`](Self::keys), by [`to_dense`](Self::to_dense) for the columns, by custom ops, and for a matrix that a
    /// loop carries or a branch returns.
    pub fn with_shape<M: Sparse>(&mut self, matrix: impl Source<Data = M>, shape: impl IntoShape) -> Result<Node<M>> {
        self.apply_shaped(Op::with_shape(), shape, |like| (matrix, like))
    }

    /// As [`with_shape`](Self::with_shape), but it crops the matrix: entries outside the shape are dropped.
    pub fn resize<M: Sparse>(&mut self, matrix: impl Source<Data = M>, shape: impl IntoShape) -> Result<Node<M>> {
        self.apply_shaped(Op::resize(), shape, |like| (matrix, like))
    }
}

declare_ops! {
    /// Its ports are the matrix, and any matrix of the shape wanted.
    with_shape(), arity 2 => Decomposition::of(Outside::Fails, reshape);
    /// Its ports are the matrix, and any matrix of the shape wanted.
    resize(), arity 2 => Decomposition::of(Outside::IsDropped, reshape);
}

/// What happens to an entry outside the new shape.
#[derive(Clone, Copy, PartialEq)]
enum Outside {
    Fails,
    IsDropped,
}

fn reshape(outside: Outside, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    operands.iter().try_for_each(|&operand| steps.spec(operand).expect_sparse())?;
    let matrix = steps.uncount(operands[0])?.value;
    let like = steps.uncount(operands[1])?;
    let [rows, cols] = steps.counts_of(like)?;
    let keep = (outside == Outside::IsDropped).then(|| is_inside(steps, matrix, operands[1])).transpose()?;
    let reshape = Reshape { is_transposed: steps.spec(matrix).kind == Kind::Csc, checks: outside == Outside::Fails };
    let value = steps.as_entries(matrix, |steps, entries| {
        let kept = keep.map_or(Ok(entries), |keep| steps.step_by(Op::filter(), &[entries, keep]))?;
        steps.step(reshape, &[kept, rows, cols])
    })?;
    Ok(smallvec![steps.recount(Uncounted { value, ..like })?])
}

/// For each entry of `matrix`, whether it lies within the shape of `like`.
fn is_inside(steps: &mut Graph, matrix: Port, like: Port) -> Result<Port> {
    let [matrix, like] = [matrix, like].map(|port| steps.tree_of(port));
    let [rows, cols] =
        [Axis::Rows, Axis::Cols].map(|axis| matrix.coordinates(axis).with(Function::Less, &like.size(Size::Of(axis))));
    steps.port_of_tree(rows.with(Function::And, &cols))
}

/// Gives a list of entries another shape. Its other operands are arrays as long as the new rows and the new columns, and
/// the result is padded to their capacities.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Reshape {
    /// Whether the entries are an expanded `Csc`, which has its columns first.
    pub is_transposed: bool,
    /// If it does not, the entries must be known to lie within the shape.
    pub checks: bool,
}

impl Reshape {
    /// Which parts of the entries hold the rows, the columns and the values.
    fn parts(&self) -> [usize; 3] {
        if self.is_transposed { [1, 0, 2] } else { [0, 1, 2] }
    }
}

impl Operation for Reshape {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let [rows, cols] = [1, 2].map(|port| inputs[port].capacity as u32);
        Ok(smallvec![inputs[0].with_shape(if self.is_transposed { (cols, rows) } else { (rows, cols) })])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let DeviceValue { spec, parts, len, .. } = &node.inputs[0];
        node.alias(parts.clone(), *len);
        if self.checks {
            let entries = DeviceValue::new(*spec, self.parts().map(|part| parts[part]), *len);
            node.require_entries(&entries, [node.inputs[1].len, node.inputs[2].len], true);
        }
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let columns = node.inputs[0].columns();
        if self.checks {
            let spec = node.input_specs[0].with_shape([1, 2].map(|port| node.inputs[port].len() as u32).into());
            check_range(&Value::from_columns(spec, self.parts().map(|part| columns[part].clone())))?;
        }
        node.results(columns.iter().cloned())
    }
}

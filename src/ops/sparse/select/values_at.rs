//! Looking positions up in a matrix.

use rayon::prelude::*;

use crate::data::{Array, Column, Kind, Scalar, Sparse, with_bits};
use crate::error::Excess;
use crate::kernels::{self, Changes, MatrixShape, Move, ValuesAtArgs};
use crate::ops::expression::IntoExpr;
use crate::ops::sparse::formats::coalesce::Coalesce;
use crate::ops::sparse::live::{HostLayers, Stored};
use crate::ops::support::prelude::*;
use crate::ops::support::{GRAIN, InGrains, check_limits, common_capacity};

impl Graph {
    /// The value at each of these positions, or `absent` where the matrix has no entry. A position outside its shape
    /// fails the run.
    #[doc(alias("lookup", "extract_element"))]
    pub fn values_at<M: Sparse>(
        &mut self,
        matrix: impl Source<Data = M>,
        rows: impl IntoExpr<Data = Array<u32>>,
        cols: impl IntoExpr<Data = Array<u32>>,
        absent: impl IntoExpr<Data = Scalar<M::Element>>,
    ) -> Result<Node<Array<M::Element>>> {
        self.apply(Op::values_at(), (matrix, rows, cols, absent))
    }
}

declare_ops! {
    values_at(), arity 4 => Decomposition::new(values_at);
}

fn values_at(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let &[matrix, mut rows, cols, absent] = operands else { unreachable!("the ports were counted") };
    if steps.spec(matrix).has_counted_shape() {
        // The lookup would accept a position in the padding, so `triplets` checks them against the true shape first.
        let checked = steps.step_by(Op::triplets(), &[rows, cols, rows, matrix])?;
        rows = steps.step_by(Op::values(), &[checked])?;
    }
    let padded = steps.uncount(matrix)?.value;
    Ok(smallvec![steps.step(ValuesAt, &[padded, rows, cols, absent])?])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ValuesAt;

/// The ports of the wanted lines, and of the indices within them.
fn ports(matrix: &Spec) -> [usize; 2] {
    if matrix.kind == Kind::Csc { [2, 1] } else { [1, 2] }
}

impl Operation for ValuesAt {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Layers
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        inputs[1..3].iter().try_for_each(Spec::expect_indices)?;
        inputs[3].expect(Kind::Scalar, inputs[0].dtype)?;
        Ok(smallvec![Spec::array(inputs[0].dtype, common_capacity(&inputs[1..3]))])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        Coalesce::before(*self, inputs)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, len) = (&node.inputs[0], node.common_length(&node.inputs[1..3]));
        let (found, (line_count, line_len)) = (node.allocate(len), matrix.spec.lines());
        let [lines, indices] = ports(&matrix.spec).map(|port| node.inputs[port].values());
        let (rows, cols) = matrix.spec.shape.matrix();
        let args = ValuesAtArgs {
            stored_lines: matrix.parts[0],
            stored_indices: matrix.parts[1],
            stored: matrix.len,
            changes: Changes::of(matrix),
            lines,
            indices,
            len,
            values: Move::values(matrix, &found),
            absent: node.inputs[3].scalar(),
            line_count,
            stored_line_count: matrix.delta.map_or(line_count, |delta| delta.base_rows),
            line_len,
            is_compressed: matrix.spec.is_compressed(),
            shape: MatrixShape { rows, cols, is_flipped: matrix.spec.kind == Kind::Csc },
        };
        node.launch(kernels::VALUES_AT, node.index_grid(found.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (spec, len) = (node.inputs[0].spec(), node.common_length(1..3)?);
        let [stored_lines, stored] = [0, 1].map(|part| node.inputs[0].columns()[part].as_slice::<u32>());
        let [lines, indices] = ports(spec).map(|port| node.column(port).as_slice::<u32>());
        let [rows, cols] = [1, 2].map(|port| node.column(port).as_slice::<u32>());
        let shape = spec.shape.matrix();
        check_limits(len, |i| Excess::of_position((rows[i], cols[i]), shape))?;
        let layers = HostLayers::of(&node.inputs[0]);
        let start = |line: u32| match spec.is_compressed() {
            true => layers.base_start(line) as usize,
            false => stored_lines.partition_point(|&other| other < line),
        };
        let entry = |i: usize| {
            let first = start(lines[i]);
            let in_base = || Some(first + stored[first..start(lines[i] + 1)].binary_search(&indices[i]).ok()?);
            layers.changed(lines[i], indices[i]).unwrap_or_else(|| in_base().map(|entry| Stored::Base(entry as u32)))
        };
        let entries: Vec<_> = (0..len).into_par_iter().in_grains(GRAIN).map(entry).collect();
        node.results([with_bits!(spec.dtype, B => {
            let absent = node.column(3).bits::<B>()[0];
            Column::from_bits(spec.dtype, entries.iter().map(|entry| entry.map_or(absent, |entry| layers.value::<B>(entry))).collect())
        })])
    }
}

//! Selecting a triangle, a diagonal or any other range of diagonals.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::{RangeBounds, RangeInclusive};

use rayon::prelude::*;

use crate::data::{Kind, Sparse};
use crate::kernels::{self, BandArgs, Compaction};
use crate::ops::array::compact_on_cpu;
use crate::ops::sparse::formats::convert::Convert;
use crate::ops::support::prelude::*;
use crate::ops::support::{GRAIN, InGrains};

impl Graph {
    /// The entries whose column minus row lies in `diagonals`, in the same format.
    ///
    /// `..=0` is the lower triangle, `1..` the strictly upper one, `0..=0` the diagonal and `-1..=1` the tridiagonal.
    #[doc(alias("tril", "triu", "triangle"))]
    pub fn band<M: Sparse>(
        &mut self,
        matrix: impl Source<Data = M>,
        diagonals: impl RangeBounds<i64>,
    ) -> Result<Node<M>> {
        self.apply(Op::band(diagonals), matrix)
    }
}

declare_ops! {
    band(diagonals: impl RangeBounds<i64>), arity 1 => Band::new(diagonals);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Band(RangeInclusive<i64>);

impl Band {
    fn new(diagonals: impl RangeBounds<i64>) -> Self {
        let included = |bound: std::ops::Bound<&i64>, inward, unbounded| match bound {
            Included(&diagonal) => diagonal,
            Excluded(diagonal) => diagonal.saturating_add(inward),
            Unbounded => unbounded,
        };
        Self(included(diagonals.start_bound(), 1, i64::MIN)..=included(diagonals.end_bound(), -1, i64::MAX))
    }
}

impl Operation for Band {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::Reservable
    }

    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        Ok(smallvec![inputs[0]])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        // A `Csc` is expanded to its transpose, whose diagonals have the opposite signs.
        let mirrored = Self(self.0.end().saturating_neg()..=self.0.start().saturating_neg());
        Convert::around(if inputs[0].kind == Kind::Csc { mirrored } else { self.clone() }, &inputs[0])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, (least, greatest)) = (&node.inputs[0], self.0.clone().into_inner());
        node.require_in_range(matrix);
        let (compaction, grid) = Compaction::of(node, matrix);
        let args = BandArgs { compaction, rows: matrix.parts[0], cols: matrix.parts[1], least, greatest };
        node.launch(kernels::BAND, grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = &node.inputs[0];
        node.require_in_range(0)?;
        let (rows, cols): (&[u32], &[u32]) = (matrix.columns()[0].as_slice(), matrix.columns()[1].as_slice());
        let is_kept = |i: usize| self.0.contains(&(i64::from(cols[i]) - i64::from(rows[i])));
        let flags: Vec<_> = (0..rows.len()).into_par_iter().in_grains(GRAIN).map(is_kept).collect();
        node.results(compact_on_cpu(matrix, &flags.into()))
    }
}

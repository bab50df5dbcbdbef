//! A matrix's entries and sizes, as expressions.

use super::convert::Convert;
use super::lines_at::LinesAt;
use crate::data::{Array, DType, Kind, Matrix, Scalar};
use crate::graph::{AxisLength, Input};
use crate::ops::expression::{Axis, Expr, HasTree, Size, Tree};
use crate::ops::sparse::prepared::Unprepare;
use crate::ops::support::prelude::*;

macro_rules! methods {
    ($($receiver:ident),*) => {$(
        impl<M: Matrix> $receiver<M> {
            /// Each entry's value, in the order that they are stored in, or for a prepared matrix row by row.
            pub fn values(&self) -> Expr<Array<M::Element>> {
                Expr::of(self.tree().entry_values())
            }

            /// Each entry's row.
            pub fn rows(&self) -> Expr<Array<u32>> {
                Expr::of(self.tree().coordinates(Axis::Rows))
            }

            /// Each entry's column.
            pub fn cols(&self) -> Expr<Array<u32>> {
                Expr::of(self.tree().coordinates(Axis::Cols))
            }

            /// The number of entries.
            #[doc(alias = "nnz")]
            pub fn len(&self) -> Expr<Scalar<u32>> {
                Expr::of(self.tree().size(Size::Len))
            }

            /// The number of rows.
            pub fn row_count(&self) -> Expr<Scalar<u32>> {
                Expr::of(self.tree().size(Size::Of(Axis::Rows)))
            }

            /// The number of columns.
            pub fn col_count(&self) -> Expr<Scalar<u32>> {
                Expr::of(self.tree().size(Size::Of(Axis::Cols)))
            }

            /// Both of those, for an op that takes a shape.
            pub fn shape(&self) -> (Expr<Scalar<u32>>, Expr<Scalar<u32>>) {
                (self.row_count(), self.col_count())
            }

            /// 0, 1, 2 and so on, one for each row. `m.each_row().fill(1.0)` is a vector of ones.
            pub fn each_row(&self) -> Expr<Array<u32>> {
                Expr::of(self.tree().each_line(Axis::Rows))
            }

            /// The same for each column.
            pub fn each_col(&self) -> Expr<Array<u32>> {
                Expr::of(self.tree().each_line(Axis::Cols))
            }
        }
    )*};
}

methods!(Input, Node, Expr);

impl Tree {
    pub(crate) fn entry_values(&self) -> Self {
        Self::array_from(Op::values(), self.dtype, [self.clone()])
    }

    pub(crate) fn coordinates(&self, axis: Axis) -> Self {
        let part = usize::from((axis == Axis::Cols) != (self.kind == Kind::Csc));
        Self::array_from(Op::step(1, Coordinate { part }), DType::U32, [self.clone()])
    }

    pub(crate) fn each_line(&self, axis: Axis) -> Self {
        Self::array_from(Op::step(1, AxisLength { axis: axis as usize }), DType::U32, [self.clone()]).indices()
    }
}

/// Each entry's line (part 0), or its index within the line (part 1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Coordinate {
    part: usize,
}

impl Operation for Coordinate {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        Ok(smallvec![Spec::array(DType::U32, inputs[0].capacity)])
    }

    /// Other ops can share the expansion that gives a compressed matrix's lines, and the check of triplets.
    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        if inputs[0].kind == Kind::Prepared {
            return Decomposition::preparing(*self, [(0, Op::step(1, Unprepare))]);
        }
        if inputs[0].kind == Kind::Triplets {
            return Some(Decomposition::of(self.part, |part, steps, operands| {
                Ok(smallvec![steps.step(CheckedCoordinates, operands)?.sibling(part)])
            }));
        }
        (self.part == 0 && inputs[0].is_compressed()).then(|| {
            Decomposition::of(*self, |coordinate, steps, operands| {
                let expanded = steps.step(Convert::Expand, operands)?;
                steps.push(Op::step(1, coordinate), &[expanded])
            })
        })
    }

    fn for_some_elements(&self, operand: Kind) -> Option<Op> {
        (self.part == 0 && matches!(operand, Kind::Csr | Kind::Csc)).then(LinesAt::op)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let matrix = &node.inputs[0];
        node.alias([matrix.parts[self.part]], matrix.len);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.results([node.inputs[0].columns()[self.part].clone()])
    }
}

/// The rows and the columns of triplets, which must be in range.
#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedCoordinates;

impl Operation for CheckedCoordinates {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![Spec::array(DType::U32, inputs[0].capacity); 2])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let matrix = &node.inputs[0];
        matrix.parts[..2].iter().for_each(|&part| _ = node.alias([part], matrix.len));
        node.require_in_range(matrix);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.require_in_range(0)?;
        node.results(node.inputs[0].columns()[..2].iter().cloned())
    }
}

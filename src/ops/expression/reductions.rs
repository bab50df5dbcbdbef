//! Reductions to a scalar, or along a dense array's rows or columns.

use std::marker::PhantomData;

use super::formula::Total;
use super::tree::What;
use super::{Axis, Expr, Function, HasTree, IntoExpr, Size, Tree};
use crate::data::{Array, DType, Dense, Element, Float, IntOrFloat, Kind, Scalar, power_of_two};
use crate::error::Fault;
use crate::graph::{Input, Node};
use crate::ops::support::Full;

/// The rows or the columns of a [`Dense`], to reduce each to one value.
#[derive(Clone, Debug)]
#[must_use]
pub struct Lines<D>(Reduced, PhantomData<fn() -> D>);

macro_rules! reductions {
    ($($receiver:ident -> $result:ident),*) => {$(
        impl<T: IntOrFloat, D: Full<Element = T>> $receiver<D> {
            /// The sum, or 0 of nothing. Floats add up in `f64`, in an order that depends only on how many there are.
            pub fn sum(&self) -> Expr<$result<T>> {
                Expr::of(Reduced::from(self).sum())
            }

            /// The sum of the products with `other`'s elements, which for floats are taken in `f64`.
            pub fn dot(&self, other: impl IntoExpr<Data = D>) -> Expr<$result<T>> {
                Expr::of(Reduced::from(self).dot(&other.into_tree()))
            }

            /// The least element, or NaN if any is. −0 is less than 0. If there is none the run fails.
            pub fn min(&self) -> Expr<$result<T>> {
                Expr::of(Reduced::from(self).min())
            }

            /// The greatest element, or NaN if any is. If there is none the run fails.
            pub fn max(&self) -> Expr<$result<T>> {
                Expr::of(Reduced::from(self).max())
            }

            /// The index of the first least element, where NaN is the greatest. If there is none the run fails.
            pub fn argmin(&self) -> Expr<$result<u32>> {
                Expr::of(Reduced::from(self).place_of(Total::ArgMin))
            }

            /// The index of the first greatest element, where NaN is the greatest. If there is none the run fails.
            pub fn argmax(&self) -> Expr<$result<u32>> {
                Expr::of(Reduced::from(self).place_of(Total::ArgMax))
            }

            /// The sum of the magnitudes.
            pub fn l1_norm(&self) -> Expr<$result<T>> {
                Expr::of(Reduced::from(self).map(Tree::magnitude).sum())
            }

            /// The greatest magnitude, or 0 of nothing.
            #[doc(alias = "inf_norm")]
            pub fn max_norm(&self) -> Expr<$result<T>> {
                Expr::of(Reduced::from(self).max_norm())
            }
        }

        impl<T: Float, D: Full<Element = T>> $receiver<D> {
            /// The Euclidean norm. Nothing overflows or underflows on the way to it.
            #[doc(alias = "l2_norm")]
            pub fn norm(&self) -> Expr<$result<T>> {
                Expr::of(Reduced::from(self).norm())
            }
        }

        impl<D: Full<Element = bool>> $receiver<D> {
            /// Whether any is true.
            pub fn any(&self) -> Expr<$result<bool>> {
                Expr::of(Reduced::from(self).greatest())
            }

            /// Whether none is false.
            pub fn all(&self) -> Expr<$result<bool>> {
                Expr::of(Reduced::from(self).least())
            }

            /// How many are true.
            pub fn count(&self) -> Expr<$result<u32>> {
                Expr::of(Reduced::from(self).total(Total::IntegerSum, None).converted(DType::U32))
            }
        }
    )*};
}

reductions!(Input -> Scalar, Node -> Scalar, Expr -> Scalar, Lines -> Array);

macro_rules! by_line {
    ($($receiver:ident),*) => {$(
        impl<T: Element> $receiver<Dense<T>> {
            /// For a reduction of each row, as in `m.by_row().sum()`.
            pub fn by_row(&self) -> Lines<Dense<T>> {
                Lines(Reduced::lines(self.tree(), Axis::Rows), PhantomData)
            }

            /// For a reduction of each column: of the elements at one place in every row.
            pub fn by_col(&self) -> Lines<Dense<T>> {
                Lines(Reduced::lines(self.tree(), Axis::Cols), PhantomData)
            }
        }
    )*};
}

by_line!(Input, Node, Expr);

/// Elements to reduce: all to one value, or each of their lines to one.
#[derive(Clone, Debug)]
pub(crate) struct Reduced {
    elements: Tree,
    each: Option<Axis>,
}

impl<H: HasTree> From<&H> for Reduced {
    fn from(whole: &H) -> Self {
        Self::whole(whole.tree())
    }
}

impl<D> From<&Lines<D>> for Reduced {
    fn from(lines: &Lines<D>) -> Self {
        lines.0.clone()
    }
}

impl Reduced {
    pub fn whole(elements: Tree) -> Self {
        Self { elements, each: None }
    }

    pub fn lines(elements: Tree, axis: Axis) -> Self {
        Self { elements, each: Some(axis) }
    }

    fn map(&self, change: impl FnOnce(&Tree) -> Tree) -> Self {
        Self { elements: change(&self.elements), each: self.each }
    }

    fn total(&self, total: Total, other: Option<&Tree>) -> Tree {
        let (a, b) = (&self.elements, other.unwrap_or(&self.elements));
        let (dtype, operands) = (total.result_type(a.dtype), [a.clone(), b.clone(), Tree::extent_of(&[a, b])]);
        Tree::new(
            What::Total(total, self.each),
            if self.each.is_some() { Kind::Array } else { Kind::Scalar },
            dtype,
            operands,
        )
    }

    fn sum(&self) -> Tree {
        let dtype = self.elements.dtype;
        self.total(if dtype.is_float() { Total::Sum } else { Total::IntegerSum }, None).converted(dtype)
    }

    pub fn dot(&self, other: &Tree) -> Tree {
        if !other.dtype.is_float() {
            return self.map(|elements| elements.with(Function::Mul, other)).sum();
        }
        let (settled, other) = (self.map(|elements| elements.settled_by(other)), other.settled_by(&self.elements));
        settled.total(Total::Dot, Some(&other)).converted(other.dtype)
    }

    /// Squares of narrower types always fit in `f64`. Its own are summed at three scales, of which one fits.
    fn norm(&self) -> Tree {
        let scale = |exponent| Tree::constant(power_of_two(exponent));
        let plain = self.total(Total::Dot, None).mapped(Function::Sqrt);
        if self.elements.dtype != DType::F64 {
            return plain.converted(self.elements.dtype);
        }
        let [shrunk, grown] = [-600, 600].map(|exponent| {
            let squares = self.map(|elements| elements.with(Function::Mul, &scale(exponent))).total(Total::Dot, None);
            squares.mapped(Function::Sqrt).with(Function::Mul, &scale(-exponent))
        });
        let unless_large = plain.with(Function::Less, &scale(-400)).select(&grown, &plain);
        plain.with(Function::Equal, &Tree::constant(f64::INFINITY)).select(&shrunk, &unless_large)
    }

    /// Unchecked: of no elements it is 0 for unsigned types, and otherwise meaningless.
    pub fn greatest(&self) -> Tree {
        self.total(Total::Greatest, None)
    }

    fn least(&self) -> Tree {
        self.map(Tree::mirrored).greatest().mirrored()
    }

    pub fn has_no_members(&self) -> Tree {
        let lacks = |axis| self.elements.size(Size::Of(axis)).is_zero();
        match self.each {
            None if self.elements.kind == Kind::Array => self.elements.size(Size::Len).is_zero(),
            None => lacks(Axis::Rows).with(Function::Or, &lacks(Axis::Cols)),
            Some(Axis::Rows) => lacks(Axis::Cols).with(Function::And, &lacks(Axis::Rows).inverted()),
            Some(Axis::Cols) => lacks(Axis::Rows).with(Function::And, &lacks(Axis::Cols).inverted()),
        }
    }

    fn unless_empty(&self, result: Tree) -> Tree {
        result.failing(&self.has_no_members(), Fault::Empty)
    }

    fn min(&self) -> Tree {
        self.unless_empty(self.least())
    }

    pub fn max(&self) -> Tree {
        self.unless_empty(self.greatest())
    }

    fn max_norm(&self) -> Tree {
        self.has_no_members().select(&Tree::of_bits(self.elements.dtype, 0), &self.map(Tree::magnitude).greatest())
    }

    /// The place in its line of the first element that a total prefers.
    fn place_of(&self, total: Total) -> Tree {
        let places = match self.each {
            None => self.elements.indices(),
            Some(Axis::Rows) => self.elements.lines(Axis::Cols),
            Some(Axis::Cols) => self.elements.lines(Axis::Rows),
        };
        self.unless_empty(self.total(total, Some(&places)))
    }
}

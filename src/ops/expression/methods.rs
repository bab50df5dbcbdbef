//! The elementwise methods that handles and expressions share.

use super::{Axis, Elementwise, Expr, Function, HasTree, IntoExpr, Pairs, Size};
use crate::data::{Array, Data, Dense, Element, Float, IntOrFloat, Primitive, Scalar};
use crate::error::Fault;
use crate::graph::{Input, Node};
use crate::ops::support::Full;

/// What an operator makes of a `D` and an `R`.
type Paired<D, R> = <D as Pairs<<R as IntoExpr>::Data>>::Wider;
type Flags<D> = <D as Data>::Of<bool>;

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident: |$a:ident, $b:ident| $tree:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name<R: IntoExpr>(&self, other: R) -> Expr<Flags<Paired<D, R>>>
        where
            D: Pairs<R::Data>,
        {
            let ($a, $b) = (&self.tree(), &other.into_tree());
            Expr::of($tree)
        }
    )*};
}

macro_rules! binary_functions {
    ($($(#[$doc:meta])* $name:ident = $function:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name<R: IntoExpr>(&self, other: R) -> Expr<Paired<D, R>>
        where
            D: Pairs<R::Data>,
        {
            Expr::of(self.tree().with(Function::$function, &other.into_tree()))
        }
    )*};
}

macro_rules! unary_functions {
    ($($(#[$doc:meta])* $name:ident = $function:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> Expr<D> {
            Expr::of(self.tree().mapped(Function::$function))
        }
    )*};
}

macro_rules! methods {
    ($($receiver:ident),*) => {$(
        impl<D: Elementwise<Element: Primitive>> $receiver<D> {
            comparisons! {
                /// `==`, by which NaN equals nothing.
                eq: |a, b| a.with(Function::Equal, b);
                /// `!=`.
                ne: |a, b| a.with(Function::Equal, b).inverted();
                /// `<`.
                lt: |a, b| a.with(Function::Less, b);
                /// `<=`.
                le: |a, b| a.with(Function::AtMost, b);
                /// `>`.
                gt: |a, b| b.with(Function::Less, a);
                /// `>=`.
                ge: |a, b| b.with(Function::AtMost, a);
            }

            /// The same values. The run fails with [`Unmet`](crate::Fault::Unmet) at the first for which `holds` is
            /// false. One flag can stand for all, as in `ranked.state.require(ranked.converged)`. As with any node, it is
            /// computed only if an output needs it.
            #[doc(alias("assert", "check"))]
            pub fn require<H: IntoExpr>(&self, holds: H) -> Expr<D>
            where
                Flags<D>: Pairs<H::Data, Wider = Flags<D>>,
            {
                Expr::of(self.tree().failing(&holds.into_tree().inverted(), Fault::Unmet))
            }

            /// As a `T`. To a float it rounds once, to an integer it drops the fraction, and to `bool` it is true unless
            /// zero. A value that does not fit fails the run: one beyond an integer's range, NaN as an integer, or a
            /// finite one that a float would hold as infinity.
            pub fn cast<T: Primitive>(&self) -> Expr<D::Of<T>> {
                Expr::of(self.tree().cast(T::DTYPE))
            }

            /// The nearest float of type `T`. Unlike [`cast`](Self::cast) it never fails, and overflows to infinity.
            pub fn round_to<T: Float>(&self) -> Expr<D::Of<T>> {
                Expr::of(self.tree().converted(T::DTYPE))
            }
        }

        impl<D: Elementwise<Element: IntOrFloat>> $receiver<D> {
            binary_functions! {
                /// The lesser of each pair, or NaN if either is. −0 is less than 0.
                minimum = Min;
                /// The greater of each pair, or NaN if either is.
                maximum = Max;
            }

            /// The magnitude. That of the least signed integer wraps to itself.
            pub fn abs(&self) -> Expr<D> {
                Expr::of(self.tree().magnitude())
            }
        }

        impl<D: Elementwise<Element: Float>> $receiver<D> {
            unary_functions! {
                /// The square root, correctly rounded.
                sqrt = Sqrt;
                /// e to this power. Like `log`, `tanh`, `sin`, `cos` and `pow`, it is within 1 ulp, and in `f64` within 2.
                exp = Exp;
                /// The natural logarithm.
                #[doc(alias = "ln")]
                log = Log;
                /// The hyperbolic tangent.
                tanh = Tanh;
                /// The sine of an angle in radians, however large.
                sin = Sin;
                /// The cosine.
                cos = Cos;
            }

            binary_functions! {
                /// This to the power of `other`, with the special cases of IEEE 754.
                pow = Pow;
            }

            /// Whether it is neither infinite nor NaN.
            pub fn is_finite(&self) -> Expr<Flags<D>> {
                Expr::of(self.tree().is_finite())
            }
        }

        impl<D: Elementwise<Element = bool>> $receiver<D> {
            /// `if_true` where this holds, and elsewhere `if_false`. A value on the side that is not taken never fails
            /// the run, though an array that is read by `at`, `per_row` or `per_col` is taken whole or not at all.
            #[doc(alias = "where")]
            pub fn select<T: Primitive, A, B>(&self, if_true: A, if_false: B) -> Expr<<D::Of<T> as Pairs<Paired<A::Data, B>>>::Wider>
            where
                A: IntoExpr<Data: Pairs<B::Data, Element = T>>,
                B: IntoExpr,
                D::Of<T>: Pairs<Paired<A::Data, B>>,
            {
                Expr::of(self.tree().select(&if_true.into_tree(), &if_false.into_tree()))
            }
        }

        impl<D: Full> $receiver<D> {
            /// Each element's index. A `Dense` counts them row after row.
            #[doc(alias("iota", "arange"))]
            pub fn indices(&self) -> Expr<D::Of<u32>> {
                Expr::of(self.tree().indices())
            }

            /// As many copies of `value` as this has elements, in the same shape.
            #[doc(alias("full_like", "zeros_like"))]
            pub fn fill<T: Primitive>(&self, value: impl IntoExpr<Data = Scalar<T>>) -> Expr<D::Of<T>> {
                Expr::of(self.tree().filled_with(value.into_tree()))
            }
        }

        impl<T: Element> $receiver<Array<T>> {
            /// The number of elements.
            pub fn len(&self) -> Expr<Scalar<u32>> {
                Expr::of(self.tree().size(Size::Len))
            }
        }

        impl<T: Primitive> $receiver<Array<T>> {
            /// The element at each of these indices. One out of range fails the run.
            #[doc(alias("gather", "take"))]
            pub fn at<I: Elementwise<Element = u32>>(&self, indices: impl IntoExpr<Data = I>) -> Expr<I::Of<T>> {
                Expr::of(self.tree().at(&indices.into_tree()))
            }

            /// A value for each row of the [`Dense`] that it is paired with, as in `m / m.by_row().sum().per_row()`.
            pub fn per_row(&self) -> Expr<Dense<T>> {
                Expr::of(self.tree().per_line(Axis::Rows))
            }

            /// A value for each element of a row of the [`Dense`] that it is paired with.
            pub fn per_col(&self) -> Expr<Dense<T>> {
                Expr::of(self.tree().per_line(Axis::Cols))
            }
        }

        impl<T: Element> $receiver<Dense<T>> {
            /// The number of rows.
            pub fn row_count(&self) -> Expr<Scalar<u32>> {
                Expr::of(self.tree().size(Size::Of(Axis::Rows)))
            }

            /// The number of elements in a row.
            pub fn col_count(&self) -> Expr<Scalar<u32>> {
                Expr::of(self.tree().size(Size::Of(Axis::Cols)))
            }

            /// Each element's row.
            pub fn rows(&self) -> Expr<Dense<u32>> {
                Expr::of(self.tree().lines(Axis::Rows))
            }

            /// Each element's place in its row.
            pub fn cols(&self) -> Expr<Dense<u32>> {
                Expr::of(self.tree().lines(Axis::Cols))
            }
        }
    )*};
}

methods!(Input, Node, Expr);

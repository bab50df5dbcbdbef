//! The containers that expressions take.

use crate::data::{Array, Data, Dense, Element, Scalar};

/// A container that an [`Expr`](crate::Expr) can stand for: [`Scalar`], [`Array`] or [`Dense`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Scalar`, an `Array` or a `Dense`",
    note = "for a sparse matrix, use its `values()`, `rows()` and `cols()`, or an op such as `Graph::add`"
)]
pub trait Elementwise: Data {}

/// A container that an operator can pair with `Other`: one of the same type, or a [`Scalar`] on either side.
#[diagnostic::on_unimplemented(
    message = "an operator cannot pair `{Self}` with `{Other}`",
    note = "element types never convert silently: use `cast`",
    note = "an `Array` pairs with a `Dense` through `per_row` or `per_col`",
    note = "for a sparse matrix, use its `values()`, or an op such as `Graph::add`"
)]
pub trait Pairs<Other: Data>: Elementwise {
    /// The one of the two that is not a scalar, if either is not.
    type Wider: Elementwise<Element = Self::Element>;
}

impl<T: Element> Elementwise for Scalar<T> {}

impl<T: Element> Pairs<Self> for Scalar<T> {
    type Wider = Self;
}

macro_rules! full {
    ($($name:ident),*) => {$(
        impl<T: Element> Elementwise for $name<T> {}

        impl<T: Element> Pairs<Self> for $name<T> {
            type Wider = Self;
        }

        impl<T: Element> Pairs<Scalar<T>> for $name<T> {
            type Wider = Self;
        }

        impl<T: Element> Pairs<$name<T>> for Scalar<T> {
            type Wider = $name<T>;
        }
    )*};
}

full!(Array, Dense);

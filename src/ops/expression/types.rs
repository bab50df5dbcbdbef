//! The element types and containers that expressions take.

use half::{bf16, f16};

use crate::data::{Array, Data, Dense, Element, Real, Scalar};

/// A type that expressions can hold: `bool`, or a [`Numeric`] one.
#[diagnostic::on_unimplemented(
    message = "expressions cannot hold `{Self}`",
    note = "they hold `bool`, the integers, `f16`, `bf16`, `f32` and `f64`; `Graph::cast` converts"
)]
pub trait Primitive: Element {}

/// A type that expressions do arithmetic in: an integer of 8 to 64 bits, or a [`Float`]. Merges do theirs in a
/// [`Number`](crate::Number), which can be complex but not unsigned.
#[diagnostic::on_unimplemented(
    message = "expressions do no arithmetic in `{Self}`",
    note = "they do in the integers, `f16`, `bf16`, `f32` and `f64`; `cast` converts"
)]
pub trait Numeric: Primitive {}

/// `f16`, `bf16`, `f32` or `f64`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a float", note = "`cast` converts, as in `x.cast::<f32>()`")]
pub trait Float: Numeric {}

/// An integer of 8 to 64 bits.
pub trait Integer: Numeric {}

/// A type that has `&`, `|`, `^` and `!`: `bool`, or an [`Integer`].
pub trait Bitwise: Primitive {}

impl Bitwise for bool {}
impl<T: Integer> Bitwise for T {}

impl Primitive for bool {}
impl<T: Numeric> Primitive for T {}

macro_rules! integers {
    ($($name:ident),*) => {$(
        impl Integer for $name {}
        impl Numeric for $name {}
    )*};
}

integers!(u8, u16, u32, u64, i8, i16, i32, i64);

impl<T: Float> Numeric for T {}

impl Float for f16 {}
impl Float for bf16 {}
impl<T: Real> Float for T {}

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

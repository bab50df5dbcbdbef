//! The classes of element types that ops take. Each trait implies those above it:
//!
//! ```text
//!          Element
//!         /       \
//!    Primitive     \
//!    /       \      \
//! Bitwise IntOrFloat Number
//!    \     /      \   /
//!    Integer      Float
//!                   |
//!                  Real
//! ```

mod arithmetic;
mod unbounded;

use bytemuck::Pod;
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

pub(crate) use self::arithmetic::Arithmetic;
pub(crate) use self::unbounded::power_of_two;
use super::{DType, Element, Key};

/// A type that expressions and products take: `bool`, an [`Integer`] or a [`Float`].
#[diagnostic::on_unimplemented(
    message = "expressions cannot hold `{Self}`",
    note = "they hold `bool`, the integers, `f16`, `bf16`, `f32` and `f64`; `Graph::cast` converts"
)]
pub trait Primitive: Element {}

/// A type that has `&`, `|`, `^` and `!`: `bool`, or an [`Integer`].
pub trait Bitwise: Primitive {}

/// An [`Integer`] or a [`Float`]. Expressions do arithmetic in these, and `sort` orders them.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither an integer nor a float", note = "`cast` converts")]
pub trait IntOrFloat: Primitive {}

/// An integer of 8 to 64 bits, signed or not.
pub trait Integer: IntOrFloat + Bitwise {}

/// A type that merges and reductions do arithmetic in: a [`Float`], an integer of 32 or 64 bits, or a complex type.
#[diagnostic::on_unimplemented(
    message = "this op does no arithmetic in `{Self}`",
    note = "it takes the floats, the complex types, and integers of 32 or 64 bits; `Graph::cast` converts"
)]
#[expect(private_bounds, reason = "that seals it")]
pub trait Number: Element + Pod + Arithmetic {}

/// `f16`, `bf16`, `f32` or `f64`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a float", note = "`cast` converts, as in `x.cast::<f32>()`")]
pub trait Float: IntOrFloat + Number {}

/// A [`Float`] that is precise enough for solvers: `f32` or `f64`.
#[expect(private_bounds, reason = "that seals it")]
pub trait Real: Float + Arithmetic<Wide = f64> + From<f32> + Into<f64> {}

/// A type that arrays can be sorted and merged by: `u32`, `i32`, `u64`, `i64` or [`Key`].
#[diagnostic::on_unimplemented(
    message = "arrays cannot be sorted or merged by `{Self}`",
    note = "the key types are `u32`, `i32`, `u64`, `i64` and `Key`"
)]
pub trait SortKey: Element + Ord + Pod {}

/// An integer type that offsets and indices can come in: `u32`, `i32`, `u64`, `i64`, or on the host `usize`.
#[expect(private_bounds, reason = "that seals it")]
pub trait IndexType: Narrow {}

/// Converts to this crate's own index type.
pub(crate) trait Narrow: Copy + TryInto<u32> + Into<crate::error::Number> {}

/// A type that [`Graph::scan`](crate::Graph::scan) can sum: `u32`, `i32`, `u64`, `i64`, or `bool`, which counts in `u32`.
pub trait Summable: Element {
    /// The type of the sums.
    type Sum: Element;
}

/// Implements the traits on the right for each type on the left.
macro_rules! classes {
    ($($($ty:ty),* => $classes:tt;)*) => { $($(classes!($ty: $classes);)*)* };
    ($ty:ty: [$($class:ident $({ $member:item })?),*]) => { $(impl $class for $ty { $($member)? })* };
}

classes! {
    bool => [Primitive, Bitwise, Summable { type Sum = u32; }];
    u8, i8, u16, i16, u32, i32, u64, i64 => [Primitive, Bitwise, IntOrFloat, Integer];
    u32, i32, u64, i64 => [Number, SortKey, IndexType, Narrow, Summable { type Sum = Self; }];
    f16, bf16, f32, f64 => [Primitive, IntOrFloat, Number, Float];
    f32, f64 => [Real];
    Complex32, Complex64 => [Number];
    Key => [SortKey];
    usize => [IndexType, Narrow];
}

impl DType {
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    pub(crate) fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    pub(crate) fn is_primitive(self) -> bool {
        self == Self::Bool || self.is_integer() || self.is_float()
    }

    pub(crate) fn is_index(self) -> bool {
        matches!(self, Self::U32 | Self::I32 | Self::U64 | Self::I64)
    }

    pub(crate) fn is_number(self) -> bool {
        self.is_float() || self.is_index() || self.is_complex()
    }

    pub(crate) fn is_sort_key(self) -> bool {
        self.is_index() || self == Self::Key
    }

    /// The [`Number`] type whose kernels this one uses. Unsigned sums and products wrap as signed ones do.
    pub(crate) fn signed(self) -> Self {
        match self {
            Self::U32 => Self::I32,
            Self::U64 => Self::I64,
            other => other,
        }
    }
}

/// Evaluates `$body` with `$T` naming the [`Number`] type `$dtype`.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::data::with_type!($T = match ($dtype) {
            $crate::DType::F16 => ::half::f16,
            $crate::DType::BF16 => ::half::bf16,
            $crate::DType::F32 => f32,
            $crate::DType::F64 => f64,
            $crate::DType::U32 => u32,
            $crate::DType::I32 => i32,
            $crate::DType::U64 => u64,
            $crate::DType::I64 => i64,
            $crate::DType::C64 => ::num_complex::Complex32,
            $crate::DType::C128 => ::num_complex::Complex64,
        } in $body)
    };
}
pub(crate) use with_number;

//! The kernels under `kernels/` and the structs that they take, as `build.rs` declares them to Rust.
//!
//! | In CUDA | Here |
//! |---|---|
//! | `KERNEL(concat, ConcatArgs, …)` | `CONCAT: KernelOf<ConcatArgs>` |
//! | `KERNEL(scan_u32, …)`, whose name ends in an element type | `scan::U32` |
//! | A field of `u32`, `i32`, `u64`, `i64`, `usize`, `f64` or `Length`, a struct, or an array of one of these | The same |
//! | `Flag` | `bool` |
//! | `T*`, `Nullable<T>` | `Pointer`, `Option<Pointer>` |
//! | `Scalar` | `ScalarArgument` |

use crate::launch::{Arguments, Grid, KernelArgument, KernelOf, Launch, Length, Pointer, ScalarArgument};

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

/// A launch that does nothing.
pub(crate) fn idle() -> Launch {
    Launch::new(PUBLISH, Grid::new(1, 1), ())
}

/// The kernel of a family for a `DType`, which is one of those listed, or else any number type.
macro_rules! by_type {
    ($family:ident, $dtype:expr) => {
        $crate::kernels::by_type!($family, $dtype.signed(), [F16, BF16, F32, F64, I32, I64, C64, C128])
    };
    ($family:ident, $dtype:expr, [$($ty:ident),*]) => {
        match $dtype {
            $($crate::data::DType::$ty => $crate::kernels::$family::$ty,)*
            other => unreachable!("`infer` refuses {other}"),
        }
    };
}

/// The kernel of a family for integers of 4 or 8 bytes.
macro_rules! by_width {
    ($family:ident, $bytes:expr) => {
        if $bytes == 8 { $crate::kernels::$family::U64 } else { $crate::kernels::$family::U32 }
    };
}

pub(crate) use {by_type, by_width};

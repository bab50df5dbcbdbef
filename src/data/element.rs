//! The types that an array can hold.

use std::fmt::{self, Debug};

use bytemuck::{Pod, Zeroable, cast_slice, cast_vec};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use super::words::Words;
use super::{E4M3, E5M2};
use crate::abi;

/// A type that an array can hold.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be held in a container",
    note = "the element types are `bool`, the integers of 8 to 64 bits, and the float and complex types",
    note = "`usize` is not one: convert to `u32` or `u64`"
)]
#[expect(private_bounds, reason = "that seals it")]
pub trait Element: Stored + Copy + Debug + PartialEq + Send + Sync + 'static {
    /// This type's name at run time.
    const DTYPE: DType;
}

/// Moves vectors in and out of untyped storage without a copy.
pub(crate) trait Stored: Sized {
    fn into_words(elements: Vec<Self>) -> Words;
    fn from_words(words: Words) -> Vec<Self>;
    fn view(bytes: &[u8]) -> &[Self];
}

macro_rules! elements {
    ($($variant:ident = $code:ident, $ty:ty, $name:literal $(, $words:ident)?;)*) => {
        /// An [`Element`] type, named at run time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u32)]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($ty), "`")] $variant = abi::$code,)*
        }

        impl DType {
            /// Bytes an element.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$ty>(),)* }
            }

            pub(crate) const fn alignment(self) -> usize {
                match self { $(Self::$variant => align_of::<$ty>(),)* }
            }

            pub(crate) fn from_code(code: u32) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|&dtype| dtype as u32 == code)
            }

            /// The short name, such as `f32`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }

        $(
            impl Element for $ty {
                const DTYPE: DType = DType::$variant;
            }

            $(impl Stored for $ty {
                fn into_words(elements: Vec<Self>) -> Words {
                    Words::$words(cast_vec(elements))
                }

                fn from_words(words: Words) -> Vec<Self> {
                    match words {
                        Words::$words(words) => cast_vec(words),
                        other => Self::view(other.bytes()).to_vec(),
                    }
                }

                fn view(bytes: &[u8]) -> &[Self] {
                    cast_slice(bytes)
                }
            })?
        )*
    };
}

elements! {
    Bool = DTYPE_BOOL, bool, "bool";
    U8 = DTYPE_U8, u8, "u8", U8;
    U16 = DTYPE_U16, u16, "u16", U16;
    U32 = DTYPE_U32, u32, "u32", U32;
    U64 = DTYPE_U64, u64, "u64", U64;
    I8 = DTYPE_I8, i8, "i8", U8;
    I16 = DTYPE_I16, i16, "i16", U16;
    I32 = DTYPE_I32, i32, "i32", U32;
    I64 = DTYPE_I64, i64, "i64", U64;
    E4M3 = DTYPE_E4M3, E4M3, "e4m3", U8;
    E5M2 = DTYPE_E5M2, E5M2, "e5m2", U8;
    F16 = DTYPE_F16, f16, "f16", U16;
    BF16 = DTYPE_BF16, bf16, "bf16", U16;
    F32 = DTYPE_F32, f32, "f32", U32;
    F64 = DTYPE_F64, f64, "f64", U64;
    C64 = DTYPE_C64, Complex32, "c64", U32;
    C128 = DTYPE_C128, Complex64, "c128", U64;
    Key = DTYPE_KEY, Key, "key", U64;
}

// Not every byte is a `bool`, so this one type is checked on the way out.
impl Stored for bool {
    fn into_words(elements: Vec<Self>) -> Words {
        Words::U8(elements.into_iter().map(u8::from).collect())
    }

    fn from_words(words: Words) -> Vec<Self> {
        u8::from_words(words).into_iter().map(|byte| byte != 0).collect()
    }

    fn view(bytes: &[u8]) -> &[Self] {
        bytemuck::checked::cast_slice(bytes)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Evaluates `$body` with `$T` naming the type that a value picks at run time.
macro_rules! with_type {
    ($T:ident = match ($value:expr) { $($case:pat => $ty:ty,)* } in $body:expr) => {
        match $value {
            $($case => {
                type $T = $ty;
                $body
            })*
            other => unreachable!("no type is listed for {other:?}"),
        }
    };
}
pub(crate) use with_type;

/// A matrix position packed into one integer that sorts by row, then by column.
///
/// Only [`Graph::keys`](crate::Graph::keys) makes keys. An array of them remembers the matrix's shape, so a sort
/// looks only at the bits that the shape uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Key(pub(crate) u64);

impl From<Key> for u64 {
    /// The row, shifted left by as many bits as the last column needs, plus the column.
    fn from(key: Key) -> Self {
        key.0
    }
}

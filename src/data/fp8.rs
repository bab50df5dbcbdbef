//! The 8-bit floats of the Open Compute Project. They are for storage: cast them to compute.

use std::fmt;

use bytemuck::{Pod, Zeroable};

use super::NarrowFloat;

macro_rules! eight_bit_floats {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            /// The greatest finite value.
            pub const MAX: Self = Self(NarrowFloat::$name.greatest() as u8);

            /// The value that has these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// Its sign, exponent and mantissa.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest value, or `None` where [`Graph::cast`](crate::Graph::cast) would find it out of range.
            pub fn from_f64(value: f64) -> Option<Self> {
                NarrowFloat::$name.encode(value).map(|bits| Self(bits as u8))
            }
        }

        impl From<$name> for f64 {
            fn from(value: $name) -> Self {
                NarrowFloat::$name.decode(value.0.into())
            }
        }

        impl From<$name> for f32 {
            fn from(value: $name) -> Self {
                f64::from(value) as f32
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                f64::from(*self) == f64::from(*other)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f64::from(*self).fmt(f)
            }
        }
    )*};
}

eight_bit_floats! {
    /// An 8-bit float with 4 bits of exponent and 3 of mantissa. It reaches ±448, and has NaN but no infinities.
    E4M3;
    /// An 8-bit float with 5 bits of exponent and 2 of mantissa. It reaches ±57,344, and has NaN and infinities.
    E5M2;
}

//! The memory behind a host array.

use bytemuck::cast_slice;

/// A vector of any element type, kept as the integers that share its alignment.
#[derive(Clone)]
pub(crate) enum Words {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
    U64(Vec<u64>),
}

macro_rules! for_any_width {
    ($words:expr, $vector:ident => $body:expr) => {
        match $words {
            Words::U8($vector) => $body,
            Words::U16($vector) => $body,
            Words::U32($vector) => $body,
            Words::U64($vector) => $body,
        }
    };
}
pub(super) use for_any_width;

impl Words {
    pub(super) fn bytes(&self) -> &[u8] {
        for_any_width!(self, words => cast_slice(words))
    }
}

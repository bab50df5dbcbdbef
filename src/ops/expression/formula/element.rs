//! Elements of every primitive type in generated code. A `bool` is a flag, and any other element is its bits, padded with
//! zeros. For arithmetic it becomes a *number*: a register of a type that holds its value exactly.

use crate::codegen::{Register, Type};
use crate::data::{DType, power_of_two};
use crate::ops::support::Ranking;

pub(super) fn from_bits(dtype: DType, bits: Register<'_>) -> Register<'_> {
    if dtype == DType::Bool { bits.to(Type::Bool) } else { bits }
}

pub(super) fn to_bits(element: Register<'_>) -> Register<'_> {
    if element.ty() == Type::Bool { element.to(Type::U32) } else { element }
}

fn number_type(dtype: DType) -> Type {
    match dtype {
        DType::I8 | DType::I16 | DType::I32 => Type::I32,
        DType::I64 => Type::I64,
        DType::F16 | DType::BF16 | DType::F32 => Type::F32,
        DType::F64 => Type::F64,
        _ => Type::holding(dtype.size()),
    }
}

pub(super) fn to_number(dtype: DType, element: Register<'_>) -> Register<'_> {
    match dtype {
        DType::I8 | DType::I16 => {
            let padding = 32 - 8 * dtype.size() as u64;
            (element << padding).viewed_as(Type::I32) >> padding
        }
        DType::F16 => element.widened_from_half(),
        DType::BF16 => (element << 16).viewed_as(Type::F32),
        _ => to_bits(element).viewed_as(number_type(dtype)),
    }
}

/// Converts a number of any type. A float rounds once, and an integer wraps.
pub(super) fn from_number(dtype: DType, number: Register<'_>) -> Register<'_> {
    match dtype {
        DType::Bool => number.to(Type::Bool),
        DType::F16 => rounded_to_odd(number).narrowed_to_half(),
        DType::BF16 => {
            let single = rounded_to_odd(number);
            let bits = single.bits();
            ((bits + ((bits >> 16) & 1) + 0x7fff) >> 16).unless(single.is_nan(), (bits >> 16) | 0x40)
        }
        _ if dtype.size() < 4 => number.to(number_type(dtype)).bits() & Ranking::of(dtype).all_bits,
        _ => number.to(number_type(dtype)).bits(),
    }
}

/// An `F32` whose last bit is set if any were cut off. Rounding that to fewer bits is the same as rounding the number.
fn rounded_to_odd(number: Register<'_>) -> Register<'_> {
    let wide = match number.ty() {
        Type::F32 => return number,
        Type::U64 | Type::I64 => {
            let marked = (number & !0xfff) | ((number & 0xfff).to(Type::Bool).to(number.ty()) << 11);
            number.to(Type::F64).abs().lt(power_of_two(53)).select(number, marked).to(Type::F64)
        }
        _ => number.to(Type::F64),
    };
    let nearest = wide.to(Type::F32);
    let rounded_up = wide.abs().lt(nearest.to(Type::F64).abs());
    let is_inexact = !nearest.to(Type::F64).eq(wide);
    ((nearest.bits() - rounded_up.to(Type::U32)) | is_inexact.to(Type::U32)).viewed_as(Type::F32)
}

/// As [`Ranking::rank`].
pub(super) fn rank(dtype: DType, element: Register<'_>) -> Register<'_> {
    let (Ranking { all_bits, sign, infinity }, bits) = (Ranking::of(dtype), to_bits(element));
    if !dtype.is_float() {
        return bits ^ sign;
    }
    let is_nan = if dtype.size() < 4 { (bits & (sign - 1)).gt(infinity) } else { to_number(dtype, bits).is_nan() };
    (bits ^ bits.lt(sign).select(bits.constant(sign), all_bits)).unless(is_nan, all_bits)
}

/// As [`Ranking::sorting_rank`].
pub(super) fn sorting_rank(dtype: DType, element: Register<'_>) -> Register<'_> {
    // Adding zero turns −0 into 0, and changes no other number.
    rank(dtype, if dtype.is_float() { from_number(dtype, to_number(dtype, element) + 0.0) } else { element })
}

/// Undoes [`rank`].
pub(super) fn of_rank(dtype: DType, rank: Register<'_>) -> Register<'_> {
    let Ranking { all_bits, sign, .. } = Ranking::of(dtype);
    let flipped = rank.constant(sign);
    from_bits(dtype, rank ^ if dtype.is_float() { flipped.unless(rank.lt(sign), all_bits) } else { flipped })
}

//! One operator on the bits of one element of any primitive type. `kernels/expression/function.cuh` is its twin.

use half::{bf16, f16};

use super::elementary::{exp, log, pow, tanh};
use crate::abi;
use crate::data::{DType, Encoding, Exact};
use crate::ops::support::Ranking;

/// None of them fails: an integer divided by zero is zero, and a conversion wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub(crate) enum Function {
    Add = abi::FUNCTION_ADD,
    Sub = abi::FUNCTION_SUB,
    Mul = abi::FUNCTION_MUL,
    Div = abi::FUNCTION_DIV,
    Rem = abi::FUNCTION_REM,
    Min = abi::FUNCTION_MIN,
    Max = abi::FUNCTION_MAX,
    Less = abi::FUNCTION_LESS,
    AtMost = abi::FUNCTION_AT_MOST,
    Equal = abi::FUNCTION_EQUAL,
    And = abi::FUNCTION_AND,
    Or = abi::FUNCTION_OR,
    Xor = abi::FUNCTION_XOR,
    /// The first argument where the third is true, and elsewhere the second.
    Select = abi::FUNCTION_SELECT,
    Copy = abi::FUNCTION_COPY,
    Convert = abi::FUNCTION_CONVERT,
    Sqrt = abi::FUNCTION_SQRT,
    /// It is computed in `f64`, and then rounded.
    ReciprocalSqrt = abi::FUNCTION_RSQRT,
    Exp = abi::FUNCTION_EXP,
    Log = abi::FUNCTION_LOG,
    Tanh = abi::FUNCTION_TANH,
    Pow = abi::FUNCTION_POW,
    /// A count that is negative, or at least the width, shifts every bit out.
    Shl = abi::FUNCTION_SHL,
    Shr = abi::FUNCTION_SHR,
}

pub(crate) fn float_in(dtype: DType, bits: u64) -> f64 {
    match dtype {
        DType::F64 => f64::from_bits(bits),
        DType::F32 => f32::from_bits(bits as u32).into(),
        DType::F16 => f16::from_bits(bits as u16).into(),
        _ => bf16::from_bits(bits as u16).into(),
    }
}

/// The nearest float, which may be infinite.
pub(crate) fn float_bits(dtype: DType, value: Exact) -> u64 {
    match (dtype, value) {
        (DType::F64, _) => value.nearest().to_bits(),
        (DType::F32, Exact::Float(float)) => (float as f32).to_bits().into(),
        _ => Encoding::of(dtype).encode(value).unwrap_or_else(|| {
            let ranking = Ranking::of(dtype);
            if value.nearest() < 0.0 { ranking.least() } else { ranking.infinity }
        }),
    }
}

fn integer_in(ranking: Ranking, bits: u64) -> i128 {
    i128::from(bits ^ ranking.sign) - i128::from(ranking.sign)
}

impl Function {
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Less | Self::AtMost | Self::Equal)
    }

    /// The function from arguments of type `from` to a result of type `to`.
    pub fn on_bits(self, from: DType, to: DType) -> impl Fn([u64; 3]) -> u64 {
        let (ranking, all_bits) = (Ranking::of(from), Ranking::of(to).all_bits);
        let greater =
            move |a, b, order: &dyn Fn(u64) -> u64| if ranking.rank(order(b)) > ranking.rank(order(a)) { b } else { a };
        move |[a, b, c]| match self {
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Copy => a,
            Self::Select => [b, a][c as usize],
            Self::Max => greater(a, b, &|bits| bits),
            Self::Min => greater(a, b, &|bits| ranking.mirrored(bits)),
            Self::Less | Self::AtMost | Self::Equal if ranking.is_nan(a) || ranking.is_nan(b) => 0,
            Self::Less => (ranking.sorting_rank(a) < ranking.sorting_rank(b)).into(),
            Self::AtMost => (ranking.sorting_rank(a) <= ranking.sorting_rank(b)).into(),
            Self::Equal => (ranking.sorting_rank(a) == ranking.sorting_rank(b)).into(),
            Self::Convert if from.is_float() => convert(Exact::Float(float_in(from, a)), to) & all_bits,
            Self::Convert => convert(Exact::Integer(integer_in(ranking, a)), to) & all_bits,
            // With 53 bits, rounding to f64 first never changes how +, −, ×, ÷ or a square root rounds to a narrower type.
            _ if from.is_float() => float_bits(to, Exact::Float(self.of_floats(float_in(from, a), float_in(from, b)))),
            _ => self.of_integers(integer_in(ranking, a), integer_in(ranking, b)) as u64 & all_bits,
        }
    }

    /// The same for many, with loops of their own for the commonest.
    pub(super) fn on_rows(self, [from, to]: [DType; 2], arguments: [&[u64]; 3], results: &mut [u64]) {
        fn each([a, b, c]: [&[u64]; 3], results: &mut [u64], function: impl Fn([u64; 3]) -> u64) {
            results.iter_mut().zip(a).zip(b).zip(c).for_each(|(((result, &a), &b), &c)| *result = function([a, b, c]));
        }
        let (single, double) = (|bits: u64| f32::from_bits(bits as u32), f64::from_bits);
        match (self, from) {
            (Self::Add, DType::F32) => each(arguments, results, |[a, b, _]| (single(a) + single(b)).to_bits().into()),
            (Self::Sub, DType::F32) => each(arguments, results, |[a, b, _]| (single(a) - single(b)).to_bits().into()),
            (Self::Mul, DType::F32) => each(arguments, results, |[a, b, _]| (single(a) * single(b)).to_bits().into()),
            (Self::Add, DType::F64) => each(arguments, results, |[a, b, _]| (double(a) + double(b)).to_bits()),
            (Self::Sub, DType::F64) => each(arguments, results, |[a, b, _]| (double(a) - double(b)).to_bits()),
            (Self::Mul, DType::F64) => each(arguments, results, |[a, b, _]| (double(a) * double(b)).to_bits()),
            _ => each(arguments, results, self.on_bits(from, to)),
        }
    }

    fn of_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Rem => a % b,
            Self::Sqrt => a.sqrt(),
            Self::ReciprocalSqrt => a.sqrt().recip(),
            Self::Exp => exp(a),
            Self::Log => log(a),
            Self::Tanh => tanh(a),
            _ => pow(a, b),
        }
    }

    fn of_integers(self, a: i128, b: i128) -> i128 {
        let count = u32::try_from(b).unwrap_or(u32::MAX);
        match self {
            Self::Shl => a.unbounded_shl(count),
            Self::Shr => a.unbounded_shr(count),
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a.wrapping_mul(b),
            Self::Div => a.checked_div(b).unwrap_or(0),
            _ => a.checked_rem(b).unwrap_or(0),
        }
    }
}

fn convert(value: Exact, to: DType) -> u64 {
    match value {
        _ if to.is_float() => float_bits(to, value),
        _ if to == DType::Bool => (value.nearest() != 0.0).into(),
        Exact::Integer(integer) => integer as u64,
        Exact::Float(float) if float < 0.0 => float as i64 as u64,
        Exact::Float(float) => float as u64,
    }
}

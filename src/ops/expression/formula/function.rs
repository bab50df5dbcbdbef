//! One operator on elements of any primitive type, for both backends.

use super::element::{from_bits, from_number, of_rank, rank, to_bits, to_number};
use crate::codegen::{Emitter, Machine, Recorder, Register, Type, math};
use crate::data::DType;

/// None of them fails. Where an integer is divided by zero or does not fit, a separate check fails the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
    Less,
    AtMost,
    Equal,
    And,
    Or,
    Xor,
    /// A count that is negative, or at least the width, shifts every bit out.
    Shl,
    Shr,
    /// The first argument where the third is true, and elsewhere the second.
    Select,
    Copy,
    Convert,
    /// An unsigned integer that orders as the element does, in which NaN is the greatest.
    Rank,
    OfRank,
    Sqrt,
    /// It is computed in `f64`, and then rounded.
    ReciprocalSqrt,
    Exp,
    Log,
    Tanh,
    Pow,
    Sin,
    Cos,
}

impl Function {
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Less | Self::AtMost | Self::Equal)
    }

    /// Roughly the instructions that it takes on a GPU.
    pub(super) fn weight(self) -> usize {
        match self {
            Self::Pow | Self::Sin | Self::Cos => 150,
            Self::Exp | Self::Log | Self::Tanh => 75,
            Self::Div | Self::Rem | Self::Sqrt | Self::ReciprocalSqrt => 20,
            _ => 2,
        }
    }

    /// Emits the function from arguments of type `from` to a result of type `to`.
    ///
    /// 16-bit floats are computed in `f32`. With over twice their bits, rounding to that first never changes how +, −, ×,
    /// ÷ or a square root rounds.
    pub(super) fn emit<'a>(self, [from, to]: [DType; 2], [a, b, c]: [Register<'a>; 3]) -> Register<'a> {
        let (x, y) = (|| to_number(from, a), || to_number(from, b));
        let count = || b.min(64).to(Type::U32);
        let number = match self {
            Self::And => return a & b,
            Self::Or => return a | b,
            Self::Xor => return a ^ b,
            Self::Copy => return a,
            Self::Rank => return rank(from, a),
            Self::OfRank => return of_rank(to, a),
            Self::Select => return c.select(a, b),
            Self::Min | Self::Max => return self.extreme([a, b], [x(), y()]),
            Self::Less => x().lt(y()),
            Self::AtMost => x().le(y()),
            Self::Equal => x().eq(y()),
            Self::Convert => x(),
            Self::Add => x() + y(),
            Self::Sub => x() - y(),
            Self::Mul => x() * y(),
            Self::Div if from.is_float() => x() / y(),
            Self::Rem if from.is_float() => x() % y(),
            Self::Div | Self::Rem => self.of_integers(x(), y()),
            Self::Shl => x() << count(),
            Self::Shr => x() >> count(),
            Self::Sqrt => x().sqrt(),
            Self::ReciprocalSqrt => {
                let root = x().to(Type::F64).sqrt();
                root.constant(1.0) / root
            }
            Self::Exp => math::exp(x()),
            Self::Log => math::log(x()),
            Self::Tanh => math::tanh(x()),
            Self::Pow => math::pow(x(), y()),
            Self::Sin => math::sin(x()),
            Self::Cos => math::cos(x()),
        };
        from_number(to, number)
    }

    /// Takes two elements, and the same as numbers.
    fn extreme<'a>(self, [a, b]: [Register<'a>; 2], [x, y]: [Register<'a>; 2]) -> Register<'a> {
        let prefers_a = if self == Self::Min { x.lt(y) } else { y.lt(x) };
        if !x.ty().is_float() {
            return prefers_a.select(a, b);
        }
        // Equal floats differ at most in the sign of zero.
        (prefers_a | x.is_nan()).select(a, b).unless(x.eq(y), if self == Self::Min { a | b } else { a & b })
    }

    /// The backends differ on a divisor of 0, and on the least integer over −1, so neither reaches them.
    fn of_integers<'a>(self, x: Register<'a>, y: Register<'a>) -> Register<'a> {
        let is_signed = matches!(x.ty(), Type::I32 | Type::I64);
        let is_minus_one = is_signed.then(|| (!y).eq(0));
        let divisor = y.unless(is_minus_one.map_or(y.eq(0), |is_minus_one| is_minus_one | y.eq(0)), 1);
        match (self, is_minus_one) {
            (Self::Rem, _) => x % divisor,
            (_, Some(is_minus_one)) => (x / divisor).unless(is_minus_one, x.constant(0) - x),
            (_, None) => x / divisor,
        }
    }

    /// The function of literals, as bits.
    pub fn of_literals(self, types: [DType; 2], arguments: [(DType, u64); 3]) -> u64 {
        let recorder = Recorder::default();
        let literal =
            |(dtype, bits): (DType, u64)| from_bits(dtype, recorder.literal(Type::holding(dtype.size()), bits));
        let tape = recorder.finish(&[to_bits(self.emit(types, arguments.map(literal))).to(Type::U64)]);
        let mut machine = Machine::new(&tape, &[], 1, 1);
        machine.run(0..1);
        machine.output(0)[0]
    }
}

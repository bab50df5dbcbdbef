//! The value that passed a limit, and that limit. Kernels report them as `kernels/core/excess.cuh` describes.

use std::fmt;

use crate::abi;
use crate::data::{Class, DType, Encoding, Exact};

macro_rules! rules {
    ($($name:ident = $code:ident,)*) => {
        /// What a value is, which also tells how it must compare with its limit.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u32)]
        pub(crate) enum Rule {
            $($name = abi::$code,)*
        }

        impl Rule {
            fn from_code(code: u32) -> Option<Self> {
                [$(Self::$name),*].into_iter().find(|&rule| rule as u32 == code)
            }
        }
    };
}

rules! {
    Index = RULE_INDEX,
    Row = RULE_ROW,
    Column = RULE_COLUMN,
    Value = RULE_VALUE,
    End = RULE_END,
    RowsNeeded = RULE_ROWS_NEEDED,
    Steps = RULE_STEPS,
    Equal = RULE_EQUAL,
    AtLeast = RULE_AT_LEAST,
    Above = RULE_ABOVE,
    Type = RULE_TYPE,
    Size = RULE_SIZE,
}

/// One element of any real type. Unlike an [`Exact`], it is aligned loosely enough to be part of an error.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    bits: u64,
    dtype: DType,
}

impl Number {
    /// Bits beyond the type's are ignored.
    pub fn of_bits(dtype: DType, bits: u64) -> Self {
        Self { bits: bits & u64::MAX >> (64 - 8 * Encoding::of(dtype).bytes), dtype }
    }

    fn exact(self) -> Exact {
        Encoding::of(self.dtype).decode(self.bits)
    }

    fn integer(self) -> Option<i128> {
        if let Exact::Integer(integer) = self.exact() { Some(integer) } else { None }
    }

    fn is_negative(self) -> bool {
        self.exact().nearest() < 0.0
    }
}

/// An integer must fit in an `i64` or a `u64`.
impl From<Exact> for Number {
    fn from(value: Exact) -> Self {
        match value {
            Exact::Integer(integer) => Self::of_bits(if integer < 0 { DType::I64 } else { DType::U64 }, integer as u64),
            Exact::Float(float) => Self::of_bits(DType::F64, float.to_bits()),
        }
    }
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl From<$ty> for Number {
            fn from(integer: $ty) -> Self {
                Exact::Integer(integer as i128).into()
            }
        }
    )*};
}

integers!(u32, i32, u64, i64, usize);

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.exact() {
            Exact::Integer(integer) => write!(f, "{integer}"),
            // As an `f64`, since a narrower type's shortest digits can lie on the other side of the limit.
            Exact::Float(float) => write!(f, "{float:?}"),
        }
    }
}

/// A value, and the limit that it passed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Excess {
    rule: Rule,
    value: Number,
    /// For [`Rule::Type`], the type's code.
    limit: Number,
}

impl Rule {
    pub fn broken_by(self, value: impl Into<Number>, limit: impl Into<Number>) -> Excess {
        Excess { rule: self, value: value.into(), limit: limit.into() }
    }

    /// `None` if the value is below the limit.
    pub fn unless_below(self, value: u32, limit: usize) -> Option<Excess> {
        (value as usize >= limit).then(|| self.broken_by(value, limit))
    }
}

impl Excess {
    pub fn of_type(value: Exact, dtype: DType) -> Self {
        Rule::Type.broken_by(value, dtype as u32)
    }

    /// `None` for a position within the shape. If both its halves are outside, the row is reported.
    pub fn of_position((row, col): (u32, u32), (rows, cols): (u32, u32)) -> Option<Self> {
        Rule::Row.unless_below(row, rows as usize).or_else(|| Rule::Column.unless_below(col, cols as usize))
    }

    /// What a kernel wrote. `None` if it has an unknown code.
    pub fn decode([value, limit, codes]: [u64; abi::EXCESS_WORDS as usize]) -> Option<Self> {
        let [rule, value_type, limit_type, ..] = codes.to_le_bytes().map(u32::from);
        let number = |code, bits| Some(Number::of_bits(DType::from_code(code)?, bits));
        Some(Rule::from_code(rule)?.broken_by(number(value_type, value)?, number(limit_type, limit)?))
    }

    /// The type that the value does not fit in, with its least and greatest finite values.
    fn type_range(&self) -> Option<(DType, [Number; 2])> {
        let dtype = DType::from_code(self.limit.bits as u32).filter(|_| self.rule == Rule::Type)?;
        let either_sign = |greatest: f64| [-greatest, greatest].map(|end| Exact::Float(end).into());
        let range = match Encoding::of(dtype).class {
            Class::Bool => [0, 1].map(Number::from),
            Class::Integer { least, greatest } => [least.into(), greatest.into()],
            Class::Narrow(float) => either_sign(float.decode(float.greatest())),
            Class::Double => either_sign(f64::MAX),
        };
        Some((dtype, range))
    }

    pub fn value(&self) -> Option<i128> {
        self.value.integer()
    }

    pub fn limit(&self) -> Option<i128> {
        let nearer_end =
            |(_, [least, greatest]): (_, [Number; 2])| if self.value.is_negative() { least } else { greatest };
        self.type_range().map_or(self.limit, nearer_end).integer()
    }
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, value, limit } = *self;
        if let Some((dtype, [least, greatest])) = self.type_range() {
            return write!(f, "{value} does not fit in {dtype}, which holds {least} to {greatest}");
        }
        let below = if value.is_negative() { "at least 0 and below" } else { "below" };
        match rule {
            Rule::Index => write!(f, "the index is {value}, but must be {below} {limit}"),
            Rule::Row => write!(f, "the row is {value}, but must be {below} {limit}"),
            Rule::Column => write!(f, "the column is {value}, but must be {below} {limit}"),
            Rule::Value | Rule::Type => write!(f, "it is {value}, but must be {below} {limit}"),
            Rule::End => write!(f, "the range's end is {value}, but must be at most {limit}"),
            Rule::Size => write!(f, "the variable would grow to {value}, but its input's bound is {limit}"),
            Rule::RowsNeeded => write!(f, "the source's length is {limit}, but must be at least {value}"),
            // The count stops there.
            Rule::Steps if value.bits == u64::MAX => {
                write!(f, "the range has {value} steps or more, and the capacity is {limit}")
            }
            Rule::Steps => write!(f, "the range has {value} steps, and the capacity is {limit}"),
            Rule::Equal => write!(f, "it is {value}, but must be {limit}"),
            Rule::AtLeast => write!(f, "it is {value}, but must be at least {limit}"),
            Rule::Above => write!(f, "it is {value}, but must be above {limit}"),
        }
    }
}

/// The part of a cause that gives the value and the limit, if it has them. It takes no part in comparing causes.
#[derive(Clone, Copy, Debug, Default)]
#[expect(unnameable_types, reason = "only the message and the accessors are public")]
pub struct Detail(pub(super) Option<Excess>);

impl PartialEq for Detail {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |excess| write!(f, ": {excess}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_s_words_are_read_at_their_types_widths() {
        let codes = u64::from(abi::RULE_INDEX | abi::DTYPE_I32 << 8 | abi::DTYPE_U32 << 16);
        let excess = Excess::decode([0xdead_beef_ffff_fffe, 0xdead_beef_0000_000a, codes]).unwrap();
        assert_eq!(excess.to_string(), "the index is -2, but must be at least 0 and below 10");
        assert!(Excess::decode([0, 0, 255]).is_none());
    }
}

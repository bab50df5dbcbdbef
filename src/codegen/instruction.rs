//! The instruction set that both backends implement.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Bool,
    U32,
    I32,
    U64,
    I64,
    F32,
    F64,
}

impl Type {
    /// The unsigned type that holds an element of this many bytes.
    pub fn holding(bytes: usize) -> Self {
        if bytes == 8 { Self::U64 } else { Self::U32 }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub(super) fn is_unsigned(self) -> bool {
        matches!(self, Self::U32 | Self::U64)
    }

    pub(super) fn bytes(self) -> usize {
        if matches!(self, Self::U64 | Self::I64 | Self::F64) { 8 } else { 4 }
    }
}

/// Integers wrap, and floats round to nearest. Operands have one type unless the variant says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Opcode {
    Literal(u64),
    Add,
    Sub,
    Mul,
    /// The upper half of the product of two `U64`s.
    MulHigh,
    /// a × b + c, rounded once.
    MulAdd,
    /// By Horner's rule, with `MulAdd`. The coefficients are the bits of `f64`s, from the constant term's on. Each is
    /// rounded to the operand's type.
    Polynomial(&'static [u64]),
    /// An integer divided by 0, or the least one by −1, may give anything.
    Div,
    Rem,
    Neg,
    Abs,
    Sqrt,
    /// To the nearest whole number, with ties to even.
    Round,
    And,
    Or,
    Xor,
    /// The count is a `U32`. One that is at least the width shifts every bit out.
    Shl,
    Shr,
    Less,
    AtMost,
    Equal,
    /// The first operand where the third, a `Bool`, is true. Otherwise the second.
    Select,
    /// As Rust's `as`, except that NaN may become any integer.
    Convert,
    /// An `F32` from the bits of an `f16`, in a `U32`.
    FromHalf,
    ToHalf,
    /// The table's entry at a `U32` index, which must be in range.
    Table(&'static [u64]),
}

/// A register as an instruction names it. A register's bits can be read as any type of their size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    pub(super) number: usize,
    pub(super) ty: Type,
}

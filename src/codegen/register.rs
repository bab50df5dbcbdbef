//! The typed builder: Rust's operators on registers emit instructions.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use super::instruction::{Opcode, Operand, Type};

/// Where instructions go.
pub(crate) trait Emitter {
    /// Adds an instruction, and returns the number of the new register that holds its result.
    fn emit(&self, opcode: Opcode, result: Type, operands: &[Operand]) -> usize;

    /// Calls `emit`, whose instructions may be skipped where `flag` is set. Their registers then hold anything.
    fn skippable(&self, flag: Operand, emit: &mut dyn FnMut());

    fn literal(&self, ty: Type, bits: u64) -> Register<'_>
    where
        Self: Sized,
    {
        Register::new(self, ty, self.emit(Opcode::Literal(bits), ty, &[]))
    }
}

/// A number or a flag that the generated code computes. It is written once, and never changes.
#[derive(Clone, Copy)]
pub(crate) struct Register<'a> {
    emitter: &'a dyn Emitter,
    pub(super) operand: Operand,
}

/// A register, or a literal that takes the type of the register beside it.
pub(crate) trait IntoRegister<'a> {
    fn like(self, other: Register<'a>) -> Register<'a>;

    /// The exponent of an integer literal that is a power of two.
    fn logarithm(&self) -> Option<u64> {
        None
    }
}

impl<'a> IntoRegister<'a> for Register<'a> {
    fn like(self, other: Self) -> Self {
        assert_eq!(self.ty(), other.ty(), "an instruction's operands must have one type");
        self
    }
}

impl<'a> IntoRegister<'a> for u64 {
    fn like(self, other: Register<'a>) -> Register<'a> {
        assert!(!other.ty().is_float(), "a float takes a float literal");
        other.apply(Opcode::Literal(self), other.ty(), &[])
    }

    fn logarithm(&self) -> Option<u64> {
        self.is_power_of_two().then(|| self.ilog2().into())
    }
}

impl<'a> IntoRegister<'a> for f64 {
    fn like(self, other: Register<'a>) -> Register<'a> {
        assert!(other.ty().is_float(), "an integer takes an integer literal");
        let bits = if other.ty() == Type::F32 { (self as f32).to_bits().into() } else { self.to_bits() };
        other.apply(Opcode::Literal(bits), other.ty(), &[])
    }
}

impl<'a> Register<'a> {
    pub(super) fn new(emitter: &'a dyn Emitter, ty: Type, number: usize) -> Self {
        Self { emitter, operand: Operand { number, ty } }
    }

    fn apply(self, opcode: Opcode, result: Type, operands: &[Operand]) -> Self {
        Self::new(self.emitter, result, self.emitter.emit(opcode, result, operands))
    }

    fn unary(self, opcode: Opcode, result: Type) -> Self {
        self.apply(opcode, result, &[self.operand])
    }

    fn binary(self, opcode: Opcode, result: Type, other: impl IntoRegister<'a>) -> Self {
        self.apply(opcode, result, &[self.operand, other.like(self).operand])
    }

    pub fn ty(self) -> Type {
        self.operand.ty
    }

    /// A literal of this register's type.
    pub fn constant(self, value: impl IntoRegister<'a>) -> Self {
        value.like(self)
    }

    /// The same bits as another type of the same size. It costs nothing.
    pub fn viewed_as(self, ty: Type) -> Self {
        assert!(ty.bytes() == self.ty().bytes() && (ty == Type::Bool) == (self.ty() == Type::Bool));
        Self::new(self.emitter, ty, self.operand.number)
    }

    pub fn bits(self) -> Self {
        self.viewed_as(Type::holding(self.ty().bytes()))
    }

    /// Converts as Rust's `as` does. A number is true unless it is zero.
    pub fn to(self, ty: Type) -> Self {
        let from = self.ty();
        match (from, ty) {
            _ if from == ty => self,
            (_, Type::Bool) if from.is_float() => !self.eq(0.0),
            (_, Type::Bool) => !self.eq(0),
            (Type::Bool, Type::U32) => self.unary(Opcode::Convert, ty),
            (Type::Bool, _) => self.to(Type::U32).to(ty),
            _ if from.bytes() == ty.bytes() && !from.is_float() && !ty.is_float() => self.viewed_as(ty),
            _ => self.unary(Opcode::Convert, ty),
        }
    }

    pub fn widened_from_half(self) -> Self {
        self.unary(Opcode::FromHalf, Type::F32)
    }

    pub fn narrowed_to_half(self) -> Self {
        self.unary(Opcode::ToHalf, Type::U32)
    }

    pub fn lt(self, other: impl IntoRegister<'a>) -> Self {
        self.binary(Opcode::Less, Type::Bool, other)
    }

    pub fn le(self, other: impl IntoRegister<'a>) -> Self {
        self.binary(Opcode::AtMost, Type::Bool, other)
    }

    pub fn gt(self, other: impl IntoRegister<'a>) -> Self {
        other.like(self).lt(self)
    }

    pub fn eq(self, other: impl IntoRegister<'a>) -> Self {
        self.binary(Opcode::Equal, Type::Bool, other)
    }

    pub fn is_nan(self) -> Self {
        !self.eq(self)
    }

    /// `if_true` where this flag is set, and elsewhere `if_false`.
    pub fn select(self, if_true: Self, if_false: impl IntoRegister<'a>) -> Self {
        let if_false = if_false.like(if_true);
        if if_true.ty() == Type::Bool {
            return (self & if_true) | (!self & if_false);
        }
        self.apply(Opcode::Select, if_true.ty(), &[if_true.operand, if_false.operand, self.operand])
    }

    /// This value, but `other` where `condition` holds.
    pub fn unless(self, condition: Self, other: impl IntoRegister<'a>) -> Self {
        condition.select(other.like(self), self)
    }

    /// This value where it `is_valid`, and elsewhere that of `otherwise`, which costs little if no element needs it.
    pub fn valid_or_else(self, is_valid: Self, otherwise: impl Fn() -> Self) -> Self {
        let mut other = self;
        self.emitter.skippable(is_valid.operand, &mut || other = otherwise());
        is_valid.select(self, other)
    }

    /// Of two integers.
    pub fn min(self, other: impl IntoRegister<'a>) -> Self {
        let other = other.like(self);
        self.unless(other.lt(self), other)
    }

    /// Of two integers.
    pub fn max(self, other: impl IntoRegister<'a>) -> Self {
        let other = other.like(self);
        self.unless(self.lt(other), other)
    }

    pub fn mul_add(self, factor: impl IntoRegister<'a>, addend: impl IntoRegister<'a>) -> Self {
        self.apply(Opcode::MulAdd, self.ty(), &[self.operand, factor.like(self).operand, addend.like(self).operand])
    }

    /// The coefficients start with the constant term's.
    pub fn polynomial(self, coefficients: &'static [f64]) -> Self {
        self.unary(Opcode::Polynomial(bytemuck::cast_slice(coefficients)), self.ty())
    }

    pub fn mul_high(self, other: Self) -> Self {
        self.binary(Opcode::MulHigh, Type::U64, other)
    }

    pub fn abs(self) -> Self {
        self.unary(Opcode::Abs, self.ty())
    }

    pub fn sqrt(self) -> Self {
        self.unary(Opcode::Sqrt, self.ty())
    }

    pub fn round(self) -> Self {
        self.unary(Opcode::Round, self.ty())
    }

    /// Whether a float's sign bit is set, as that of −0 is.
    pub fn is_sign_negative(self) -> Self {
        self.viewed_as(if self.ty() == Type::F32 { Type::I32 } else { Type::I64 }).lt(0)
    }

    /// The entry of `table` at this index.
    pub fn look_up_in(self, table: &'static [u64]) -> Self {
        self.unary(Opcode::Table(table), Type::U64)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $opcode:ident),*) => {$(
        impl<'a, R: IntoRegister<'a>> $name<R> for Register<'a> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.binary(Opcode::$opcode, self.ty(), other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

/// The driver does not turn a division by a power of two into a shift.
impl<'a, R: IntoRegister<'a>> Div<R> for Register<'a> {
    type Output = Self;

    fn div(self, divisor: R) -> Self {
        let shift = divisor.logarithm().filter(|_| self.ty().is_unsigned());
        shift.map_or_else(|| self.binary(Opcode::Div, self.ty(), divisor), |shift| self.shr(shift))
    }
}

impl<'a, R: IntoRegister<'a>> Rem<R> for Register<'a> {
    type Output = Self;

    fn rem(self, divisor: R) -> Self {
        let mask = divisor.logarithm().filter(|_| self.ty().is_unsigned()).map(|bits| !u64::MAX.shl(bits));
        mask.map_or_else(|| self.binary(Opcode::Rem, self.ty(), divisor), |mask| self.bitand(mask))
    }
}

macro_rules! shifts {
    ($($name:ident $method:ident),*) => {$(
        impl<'a, R: IntoRegister<'a>> $name<R> for Register<'a> {
            type Output = Self;

            fn $method(self, count: R) -> Self {
                let any_count = Self::new(self.emitter, Type::U32, 0);
                self.apply(Opcode::$name, self.ty(), &[self.operand, count.like(any_count).operand])
            }
        }
    )*};
}

shifts!(Shl shl, Shr shr);

impl Neg for Register<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Opcode::Neg, self.ty())
    }
}

impl Not for Register<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ if self.ty() == Type::Bool { 1 } else { u64::MAX >> (64 - 8 * self.ty().bytes()) }
    }
}

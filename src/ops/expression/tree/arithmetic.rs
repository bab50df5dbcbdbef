//! The operators that are made of simpler functions, and the range checks of casts.

use super::Tree;
use crate::data::{Class, DType, Encoding};
use crate::error::{Fault, Rule};
use crate::ops::expression::formula::Function;
use crate::ops::support::Ranking;

impl Tree {
    pub fn is_zero(&self) -> Self {
        self.with(Function::Equal, &Self::of_bits(self.dtype, 0))
    }

    fn flipping(&self, bits: u64) -> Self {
        self.with(Function::Xor, &Self::of_bits(self.dtype, bits))
    }

    pub fn operator(&self, function: Function, right: &Self) -> Self {
        let result = self.with(function, right);
        let divides = matches!(function, Function::Div | Function::Rem) && self.dtype.is_integer();
        if divides { result.failing(&right.is_zero(), Fault::DivisionByZero) } else { result }
    }

    pub fn inverted(&self) -> Self {
        self.flipping(Ranking::of(self.dtype).all_bits)
    }

    /// See [`Ranking::mirrored`].
    pub fn mirrored(&self) -> Self {
        self.flipping(Ranking::of(self.dtype).mirrored(0))
    }

    /// See [`Function::Rank`]. It is a `u32` or a `u64`, whichever holds the element.
    pub fn rank(&self) -> Self {
        let dtype = if self.dtype.size() == 8 { DType::U64 } else { DType::U32 };
        if dtype == self.dtype { self.clone() } else { Self::apply(Function::Rank, dtype, &[self]) }
    }

    /// Undoes [`Self::rank`].
    pub fn of_rank(&self, dtype: DType) -> Self {
        if dtype == self.dtype { self.clone() } else { Self::apply(Function::OfRank, dtype, &[self]) }
    }

    pub fn negated(&self) -> Self {
        if self.dtype.is_float() { self.mirrored() } else { Self::of_bits(self.dtype, 0).with(Function::Sub, self) }
    }

    pub fn magnitude(&self) -> Self {
        match Ranking::of(self.dtype).sign {
            0 => self.clone(),
            sign if self.dtype.is_float() => self.with(Function::And, &Self::of_bits(self.dtype, sign - 1)),
            _ => self.with(Function::Max, &self.negated()),
        }
    }

    pub fn is_finite(&self) -> Self {
        if !self.dtype.is_float() {
            return Self::constant(true);
        }
        self.magnitude().with(Function::Less, &Self::of_bits(self.dtype, Ranking::of(self.dtype).infinity))
    }

    /// Converts to `dtype`, and fails where a value does not fit in it.
    pub fn cast(&self, dtype: DType) -> Self {
        let misfits = match Encoding::of(dtype).class {
            Class::Integer { least, greatest } => self.is_within(least, greatest).inverted(),
            _ => self.overflows(dtype),
        };
        self.converted(dtype).out_of_range(&misfits, Rule::Type, [self, &Self::constant(dtype as u32)])
    }

    /// Where a finite value would become infinite as a `dtype`.
    fn overflows(&self, dtype: DType) -> Self {
        let becomes_infinite = |value: &Self| value.converted(dtype).is_finite().inverted();
        let ranking = Ranking::of(self.dtype);
        let greatest_finite = if self.dtype.is_float() { ranking.infinity - 1 } else { ranking.greatest() };
        // A type whose greatest value fits needs no check.
        if becomes_infinite(&Self::of_bits(self.dtype, greatest_finite)).literal_bits() == Some(0) {
            return Self::constant(false);
        }
        self.is_finite().with(Function::And, &becomes_infinite(self))
    }

    /// Where a value, without its fraction, lies in this range of integers.
    fn is_within(&self, least: i64, greatest: u64) -> Self {
        if self.dtype.is_float() {
            let (wide, bound) = (self.converted(DType::F64), Self::constant::<f64>);
            // The f64 just below −2⁶³ is further off than 1.
            let below = if least == i64::MIN { (least as f64).next_down() } else { least as f64 - 1.0 };
            bound(below)
                .with(Function::Less, &wide)
                .with(Function::And, &wide.with(Function::Less, &bound(greatest as f64 + 1.0)))
        } else {
            let Class::Integer { least: own_least, greatest: own_greatest } = Encoding::of(self.dtype).class else {
                return Self::constant(true);
            };
            let bound = |bits| Self::of_bits(self.dtype, bits);
            let above = (least > own_least).then(|| bound(least as u64).with(Function::AtMost, self));
            let below = (greatest < own_greatest).then(|| self.with(Function::AtMost, &bound(greatest)));
            let sides = above.into_iter().chain(below);
            sides.reduce(|above, below| above.with(Function::And, &below)).unwrap_or_else(|| Self::constant(true))
        }
    }
}

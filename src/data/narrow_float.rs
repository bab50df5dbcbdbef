//! The bits of floats narrower than `f64`. `kernels/support/encoding.cuh` is its twin: the two agree to the bit.

use super::number::power_of_two;

/// A binary float of at most 32 bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NarrowFloat {
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
    /// Without infinities the last exponent holds numbers too, and all ones is the only NaN.
    pub has_infinity: bool,
}

impl NarrowFloat {
    pub const E4M3: Self = Self { exponent_bits: 4, mantissa_bits: 3, has_infinity: false };
    pub const E5M2: Self = Self::ieee(5, 2);

    pub const fn ieee(exponent_bits: u32, mantissa_bits: u32) -> Self {
        Self { exponent_bits, mantissa_bits, has_infinity: true }
    }

    pub const fn sign_bit(self) -> u32 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    pub const fn nan(self) -> u32 {
        self.sign_bit() - 1
    }

    /// The bits of the greatest finite value.
    pub const fn greatest(self) -> u32 {
        self.nan() - if self.has_infinity { 1 << self.mantissa_bits } else { 1 }
    }

    /// The exponent of the least normal value.
    pub fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    pub fn decode(self, bits: u32) -> f64 {
        let code = bits & self.nan();
        let magnitude = if code <= self.greatest() {
            let doublings = (code >> self.mantissa_bits).saturating_sub(1);
            let unit = power_of_two(self.least_exponent() + doublings as i32 - self.mantissa_bits as i32);
            f64::from(code - (doublings << self.mantissa_bits)) * unit
        } else if self.has_infinity && code == self.greatest() + 1 {
            f64::INFINITY
        } else {
            f64::NAN
        };
        if code == bits { magnitude } else { -magnitude }
    }

    /// The bits of the greatest value that is not above `value`, which is zero or a positive number in range.
    pub fn encode_floor(self, value: f64) -> u32 {
        let nearest = self.encode(value).expect("the value is in range");
        nearest - u32::from(self.decode(nearest) > value)
    }

    /// Rounds to nearest, and ties to even. `None` beyond the greatest value, unless that is an infinity it can hold.
    pub fn encode(self, value: f64) -> Option<u32> {
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        if value.is_nan() {
            return Some(self.nan());
        }
        if value.is_infinite() {
            return self.has_infinity.then_some(sign | (self.greatest() + 1));
        }
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).max(self.least_exponent());
        if exponent > i32::from(i8::MAX) {
            return None;
        }
        let units = (value.abs() * power_of_two(self.mantissa_bits as i32 - exponent)).round_ties_even() as u32;
        // The leading one of a normal number, and a carry from rounding, both add to the exponent.
        let code = (((exponent - self.least_exponent()) as u32) << self.mantissa_bits) + units;
        (code <= self.greatest()).then_some(sign | code)
    }
}

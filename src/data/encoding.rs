//! How each element type stores a real number, as data: one routine then converts between any two types.
//! `kernels/support/encoding.cuh` is its twin: the two agree to the bit.

use super::{DType, NarrowFloat};

/// The value of an element of any real type.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Exact {
    Integer(i128),
    Float(f64),
}

/// A type's values, and their bits in the low end of a `u64`. A complex type has the encoding of its two parts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Encoding {
    pub dtype: DType,
    pub bytes: usize,
    pub class: Class,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Class {
    Bool,
    Integer { least: i64, greatest: u64 },
    Narrow(NarrowFloat),
    Double,
}

impl Encoding {
    pub fn of(dtype: DType) -> Self {
        let bytes = if dtype.is_complex() { dtype.size() / 2 } else { dtype.size() };
        let spare_bits = u64::BITS - 8 * bytes as u32;
        let class = match dtype {
            DType::Bool => Class::Bool,
            DType::U8 | DType::U16 | DType::U32 | DType::U64 | DType::Key => {
                Class::Integer { least: 0, greatest: u64::MAX >> spare_bits }
            }
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
                Class::Integer { least: i64::MIN >> spare_bits, greatest: i64::MAX as u64 >> spare_bits }
            }
            DType::E4M3 => Class::Narrow(NarrowFloat::E4M3),
            DType::E5M2 => Class::Narrow(NarrowFloat::E5M2),
            DType::F16 => Class::Narrow(NarrowFloat::ieee(5, 10)),
            DType::BF16 => Class::Narrow(NarrowFloat::ieee(8, 7)),
            DType::F32 | DType::C64 => Class::Narrow(NarrowFloat::ieee(8, 23)),
            DType::F64 | DType::C128 => Class::Double,
        };
        Self { dtype, bytes, class }
    }

    /// The bits of element `index` of these bytes.
    pub fn read(self, bytes: &[u8], index: usize) -> u64 {
        let element = &bytes[index * self.bytes..][..self.bytes];
        element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    pub fn decode(self, bits: u64) -> Exact {
        match self.class {
            Class::Integer { least, greatest } if bits > greatest => {
                Exact::Integer(i128::from(bits) + 2 * i128::from(least))
            }
            Class::Bool | Class::Integer { .. } => Exact::Integer(bits.into()),
            Class::Narrow(float) => Exact::Float(float.decode(bits as u32)),
            Class::Double => Exact::Float(f64::from_bits(bits)),
        }
    }

    /// What a float type would hold for `value`. `None` for any other type, or if it is out of range.
    pub fn rounded(self, value: Exact) -> Option<f64> {
        let is_float = matches!(self.class, Class::Narrow(_) | Class::Double);
        self.encode(value).filter(|_| is_float).map(|bits| self.decode(bits).nearest())
    }

    /// Floats round once, integers drop the fraction, and `bool` is true unless zero. `None` if it is out of range.
    pub fn encode(self, value: Exact) -> Option<u64> {
        match (self.class, value) {
            (Class::Bool, _) => Some((value.nearest() != 0.0).into()),
            (Class::Integer { .. }, Exact::Float(float)) if float.is_nan() => None,
            (Class::Integer { .. }, Exact::Float(float)) => self.encode(Exact::Integer(float as i128)),
            (Class::Integer { least, greatest }, Exact::Integer(integer)) => {
                (least.into()..=greatest.into()).contains(&integer).then_some(integer as u64)
            }
            (Class::Narrow(narrow), _) => narrow.encode(value.sticky()).map(u64::from),
            (Class::Double, _) => Some(value.nearest().to_bits()),
        }
    }
}

impl Exact {
    pub fn nearest(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    /// The least integer that is not below it, held to just beyond the range of every integer type.
    pub fn ceiling(self) -> i128 {
        match self {
            Self::Integer(integer) => integer,
            Self::Float(float) => (float.ceil() as i128).clamp(-1 << 65, 1 << 65),
        }
    }

    /// An `f64` that rounds to fewer bits as this value does: the bits that it has no room for leave a mark.
    fn sticky(self) -> f64 {
        match self {
            Self::Integer(integer) if integer.unsigned_abs() >> 53 != 0 => {
                ((integer & !0xfff) | i128::from(integer & 0xfff != 0) << 11) as f64
            }
            _ => self.nearest(),
        }
    }
}

impl DType {
    pub(crate) fn is_integer(self) -> bool {
        self != Self::Key && matches!(Encoding::of(self).class, Class::Integer { .. })
    }
}

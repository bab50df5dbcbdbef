//! Elements whose type is known only at run time. Each argument mirrors the struct of its name in
//! `kernels/core/encoding.cuh` or `generate.cuh`.

use rayon::prelude::*;

use super::checks::GRAIN;
use crate::abi;
use crate::data::{Class, Column, DType, Encoding, Exact, NarrowFloat};
use crate::error::{Cause, Fault};
use crate::graph::CpuNode;
use crate::launch::{Argument, Arguments, DeviceValue, Length, Pointer};

impl Argument for Encoding {
    fn write(&self, arguments: &mut Arguments) {
        let unused = NarrowFloat::E4M3;
        let (kind, least, greatest, float) = match self.class {
            Class::Bool => (abi::ENCODING_BOOL, 0, 1, unused),
            Class::Integer { least, greatest } => (abi::ENCODING_INTEGER, least as u64, greatest, unused),
            Class::Narrow(float) => (abi::ENCODING_NARROW, 0, float.greatest().into(), float),
            Class::Double => (abi::ENCODING_DOUBLE, 0, 0, unused),
        };
        #[rustfmt::skip]
        arguments.push_struct(&[
            &least, &greatest, &kind, &(self.bytes as u32),
            &float.sign_bit(), &float.mantissa_bits, &(float.least_exponent() as u32), &float.has_infinity,
        ]);
    }
}

pub(crate) struct Sink {
    pub data: Pointer,
    pub width: usize,
}

impl Sink {
    pub fn of(value: &DeviceValue) -> Self {
        Self { data: value.values(), width: value.spec.dtype.size() }
    }
}

impl Argument for Sink {
    fn write(&self, arguments: &mut Arguments) {
        arguments.push_struct(&[&self.data, &(self.width as u64)]);
    }
}

pub(crate) struct Count {
    pub rows: Length,
    pub row_len: usize,
}

impl Count {
    pub fn of(value: &DeviceValue) -> Self {
        Self { rows: value.len, row_len: value.spec.row_len() }
    }
}

impl Argument for Count {
    fn write(&self, arguments: &mut Arguments) {
        arguments.push_struct(&[&self.rows, &(self.row_len as u64)]);
    }
}

/// A scalar operand of any real type.
pub(crate) struct Given<'a>(pub &'a DeviceValue);

impl Argument for Given<'_> {
    fn write(&self, arguments: &mut Arguments) {
        arguments.push_struct(&[&self.0.scalar(), &Encoding::of(self.0.spec.dtype)]);
    }
}

impl CpuNode<'_> {
    /// The value of a scalar operand of any real type, which must be finite.
    pub(crate) fn given(&self, port: usize) -> Result<Exact, Cause> {
        let encoding = Encoding::of(self.column(port).dtype());
        let value = encoding.decode(encoding.read(self.column(port).bytes(), 0));
        if value.nearest().is_finite() { Ok(value) } else { Err(Fault::NotFinite.at(port)) }
    }
}

/// A column whose element `i` has the low bits of `bits(i)`. It fails at the first for which that is `None`.
pub(crate) fn encoded_column(
    dtype: DType,
    len: usize,
    bits: &(dyn Fn(usize) -> Option<u128> + Sync),
) -> Result<Column, Cause> {
    let (mut column, width) = (Column::blank(dtype, len, None), dtype.size());
    let elements = column.bytes_mut().par_chunks_mut(width).with_min_len(GRAIN).enumerate();
    let first_bad = elements.position_first(|(i, element)| {
        bits(i).map(|bits| element.copy_from_slice(&bits.to_le_bytes()[..width])).is_none()
    });
    first_bad.map_or(Ok(column), |index| Err(Fault::OutOfRange.at(index)))
}

//! Elements whose type is known only at run time, as kernels take them and on the CPU.

use bytemuck::Pod;
use rayon::prelude::*;

use super::grains::{GRAIN, InGrains};
use crate::abi;
use crate::data::{Class, Column, DType, Encoding, Exact, NarrowFloat};
use crate::error::{Cause, Excess, Fault};
use crate::graph::CpuNode;
use crate::kernels::{self, Count, Given};
use crate::launch::DeviceValue;

impl From<Encoding> for kernels::Encoding {
    fn from(encoding: Encoding) -> Self {
        let unused = NarrowFloat::E4M3;
        let (kind, least, greatest, float) = match encoding.class {
            Class::Bool => (abi::ENCODING_BOOL, 0, 1, unused),
            Class::Integer { least, greatest } => (abi::ENCODING_INTEGER, least, greatest, unused),
            Class::Narrow(float) => (abi::ENCODING_NARROW, 0, float.greatest().into(), float),
            Class::Double => (abi::ENCODING_DOUBLE, 0, 0, unused),
        };
        Self {
            least,
            greatest,
            kind,
            bytes: encoding.bytes as u32,
            dtype: encoding.dtype as u32,
            sign_bit: float.sign_bit(),
            mantissa_bits: float.mantissa_bits,
            least_exponent: float.least_exponent(),
            has_infinity: float.has_infinity,
        }
    }
}

impl Count {
    pub fn of(value: &DeviceValue) -> Self {
        Self { rows: value.len, row_len: value.spec.row_len() }
    }
}

impl Given {
    /// A scalar operand of any real type.
    pub fn of(operand: &DeviceValue) -> Self {
        Self { scalar: operand.scalar(), encoding: Encoding::of(operand.spec.dtype).into() }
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

/// A column whose element `i` has the low bits of `bits(i)`. It fails at the first for which that is a value that does not fit.
pub(crate) fn encoded_column(
    dtype: DType,
    len: usize,
    bits: &(dyn Fn(usize) -> Result<u128, Exact> + Sync),
) -> Result<Column, Cause> {
    let (mut column, width) = (Column::blank(dtype, len, None), dtype.size());
    let elements = column.bytes_mut().par_chunks_mut(width).enumerate().in_grains(GRAIN);
    let first_bad = elements.find_map_first(|(i, element)| {
        let value = bits(i).map(|bits| element.copy_from_slice(&bits.to_le_bytes()[..width])).err()?;
        Some(Fault::OutOfRange.with(i, Excess::of_type(value, dtype)))
    });
    first_bad.map_or(Ok(column), Err)
}

/// A column of elements of at most eight bytes, each the low end of these bits.
pub(crate) fn column_of_bits(dtype: DType, bits: &[u64]) -> Column {
    let mut column = Column::blank(dtype, bits.len(), None);
    write_bits(column.bytes_mut(), dtype.size(), bits);
    column
}

pub(crate) fn write_bits(elements: &mut [u8], width: usize, bits: &[u64]) {
    fn write<const WIDTH: usize>(elements: &mut [u8], bits: &[u64]) {
        for (element, bits) in elements.as_chunks_mut::<WIDTH>().0.iter_mut().zip(bits) {
            element.copy_from_slice(&bits.to_le_bytes()[..WIDTH]);
        }
    }
    [write::<1>, write::<2>, write::<4>, write::<8>][width.ilog2() as usize](elements, bits);
}

/// Fills `bits` with the elements from `first` on.
pub(crate) fn read_bits(column: &Column, first: usize, bits: &mut [u64]) {
    fn read<B: Pod + Into<u64>>(column: &Column, first: usize, bits: &mut [u64]) {
        bits.iter_mut().zip(&column.bits::<B>()[first..]).for_each(|(bits, &element)| *bits = element.into());
    }
    [read::<u8>, read::<u16>, read::<u32>, read::<u64>][column.dtype().size().ilog2() as usize](column, first, bits);
}

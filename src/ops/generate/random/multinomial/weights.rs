//! Rows of weights of any real type, at any scale. `kernels/generate/random/weights.cuh` is its twin.

use rayon::prelude::*;

use super::is_batch;
use crate::data::{DType, Encoding, Spec, Value};
use crate::error::{Cause, Fault};
use crate::kernels::{Count, Weights};
use crate::launch::{DeviceValue, Length};
use crate::ops::support::{GRAIN, InGrains, check_each};

/// The rows, and the categories in each, of weights that fill their capacity.
fn rows_and_categories(weights: &Spec) -> (usize, usize) {
    let shape = weights.dimensions();
    let (&categories, batch) = shape.split_last().expect("an array has a dimension");
    (batch.iter().map(|&size| size as usize).product(), categories as usize)
}

/// Weights on the device.
pub(super) struct DeviceWeights {
    pub argument: Weights,
    pub most_rows: usize,
    pub most_categories: usize,
}

impl DeviceWeights {
    pub fn of(operand: &DeviceValue) -> Self {
        let (most_rows, most_categories) = rows_and_categories(&operand.spec);
        let (rows, categories) = if is_batch(&operand.spec) {
            let row_len = rows_and_categories(&operand.spec.with_capacity(1)).0;
            (Count { rows: operand.len, row_len }, Length::Known(most_categories))
        } else {
            (Count { rows: Length::Known(1), row_len: 1 }, operand.len)
        };
        let (data, encoding) = (operand.values(), Encoding::of(operand.spec.dtype).into());
        Self { argument: Weights { data, encoding, rows, categories }, most_rows, most_categories }
    }
}

/// mantissa × 2^exponent, but for a constant factor. Both are zero for zero; otherwise the mantissa's top bit is set.
#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub mantissa: u64,
    pub exponent: u32,
}

/// Weights on the host, all finite and none negative.
pub(super) struct HostWeights<'a> {
    bytes: &'a [u8],
    encoding: Encoding,
    rows: usize,
    categories: usize,
}

impl<'a> HostWeights<'a> {
    pub fn checked(operand: &'a Value) -> Result<Self, Cause> {
        let (rows, categories) = rows_and_categories(operand.spec());
        let (bytes, encoding) = (operand.values().bytes(), Encoding::of(operand.spec().dtype));
        let weights = Self { bytes, encoding, rows, categories };
        let is_valid = |i| (0.0..f64::INFINITY).contains(&weights.value(i));
        check_each(rows * categories, |i| (!is_valid(i)).then_some(Fault::BadWeight))?;
        Ok(weights)
    }

    #[inline]
    fn value(&self, i: usize) -> f64 {
        match self.encoding.dtype {
            DType::F32 => f32::from_le_bytes(self.bytes.as_chunks().0[i]).into(),
            DType::F64 => f64::from_le_bytes(self.bytes.as_chunks().0[i]),
            _ => self.encoding.decode(self.encoding.read(self.bytes, i)).nearest(),
        }
    }

    /// The bits that the number of categories takes.
    pub fn category_bits(&self) -> u32 {
        usize::BITS - self.categories.leading_zeros()
    }

    /// Each category of a row, with its weight.
    pub fn row(&self, row: usize) -> impl ParallelIterator<Item = (usize, Weight)> {
        let categories = (0..self.categories).into_par_iter().in_grains(GRAIN);
        categories.map(move |category| (category, self.weight(row * self.categories + category)))
    }

    fn weight(&self, i: usize) -> Weight {
        let bits = self.value(i).abs().to_bits();
        let field = (bits >> 52).max(1);
        let digits = bits - ((field - 1) << 52);
        let Some(top) = digits.checked_ilog2() else { return Weight::default() };
        Weight { mantissa: digits << (63 - top), exponent: field as u32 + top + 1 }
    }

    /// Has `draw` fill each row's draws, unless it returns `None` for want of positive weights.
    pub fn draw_from_each_row(
        &self,
        draws: u32,
        draw: impl Fn(usize, &mut [u32]) -> Option<()> + Sync,
    ) -> Result<Vec<u32>, Cause> {
        let mut drawn = vec![0; self.rows * draws as usize];
        let rows = drawn.par_chunks_mut(draws.max(1) as usize).enumerate().in_grains(1);
        let short = rows.find_map_first(|(row, drawn)| draw(row, drawn).is_none().then_some(row));
        short.map_or(Ok(drawn), |row| Err(Fault::TooFewWeights.at(row)))
    }
}

//! What ops demand of their operands: types when a graph is built, and the rest when it runs.

use std::cmp::Ordering;
use std::ops::Range;

use rayon::prelude::*;

use super::grains::{GRAIN, InGrains};
use super::host_keys::HostKeys;
use super::vectorised::vectorised;
use crate::data::{DType, Kind, Order, Spec, Value};
use crate::error::{Cause, Excess, Fault, Rule};
use crate::graph::CpuNode;
use crate::kernels::{self, CheckEntriesArgs, CheckOrderArgs, CheckPositionsArgs, Keys};
use crate::launch::{DeviceValue, Length, Lowering, Pointer};

impl Spec {
    fn require(&self, holds: bool, expected: &str) -> Result<(), Cause> {
        if holds { Ok(()) } else { Err(self.mismatch(expected)) }
    }

    pub(crate) fn expect_array(&self) -> Result<(), Cause> {
        self.require(self.kind == Kind::Array, "an Array")
    }

    pub(crate) fn expect_full(&self) -> Result<(), Cause> {
        self.require(matches!(self.kind, Kind::Array | Kind::Dense), "an Array or a Dense")
    }

    pub(crate) fn expect_keys(&self) -> Result<(), Cause> {
        self.require(self.kind == Kind::Array && self.dtype.is_sort_key(), "an Array of u32, i32, u64, i64 or key")
    }

    pub(crate) fn expect_numbers(&self) -> Result<(), Cause> {
        self.expect_array()?;
        self.expect_number_values()
    }

    pub(crate) fn expect_flags(&self) -> Result<(), Cause> {
        self.expect(Kind::Array, DType::Bool)
    }

    pub(crate) fn expect_entries(&self) -> Result<(), Cause> {
        self.require(matches!(self.kind, Kind::Triplets | Kind::Coo), "Triplets or Coo")
    }

    pub(crate) fn expect_number_values(&self) -> Result<(), Cause> {
        self.require(self.dtype.is_number(), "values of f16, bf16, f32, f64, u32, i32, u64, i64, c64 or c128")
    }

    pub(crate) fn expect_numeric_values(&self) -> Result<(), Cause> {
        self.require(
            self.dtype.is_integer() || self.dtype.is_float(),
            "values of an integer type, f16, bf16, f32 or f64",
        )
    }

    pub(crate) fn expect_primitive_values(&self) -> Result<(), Cause> {
        self.require(self.dtype.is_primitive(), "values of bool, an integer type, f16, bf16, f32 or f64")
    }

    /// An array that can be a matrix's values.
    pub(crate) fn expect_entry_values(&self) -> Result<(), Cause> {
        self.expect_array()?;
        self.require(self.dtype != DType::Key, "values other than keys")
    }

    pub(crate) fn expect_indices(&self) -> Result<(), Cause> {
        self.expect(Kind::Array, DType::U32)
    }

    pub(crate) fn expect_compressed(&self) -> Result<(), Cause> {
        self.require(self.is_compressed(), "a Csr or a Csc")
    }

    pub(crate) fn expect_csr(&self) -> Result<(), Cause> {
        self.require(self.kind == Kind::Csr, "a Csr")
    }

    pub(crate) fn expect_real_values(&self) -> Result<(), Cause> {
        self.require(matches!(self.dtype, DType::F32 | DType::F64), "values of f32 or f64")
    }

    /// A `Dense` of two dimensions, whose type must be `f32` or `f64`.
    pub(crate) fn expect_dense_matrix(&self, dtype: DType) -> Result<(), Cause> {
        self.expect(Kind::Dense, dtype).and(self.expect_real_values())?;
        let not_flat = || Cause::Invalid(format!("a dense matrix has two dimensions, not {}", self.dimensions()));
        (self.shape.len() == 1).then_some(()).ok_or_else(not_flat)
    }

    pub(crate) fn expect_ordered_values(&self) -> Result<(), Cause> {
        self.require(!self.dtype.is_complex(), "values that have an order")
    }

    /// Numbers, which must not be complex if what combines them `compares` them.
    pub(crate) fn expect_combinable(&self, compares: bool) -> Result<(), Cause> {
        self.expect_number_values()?;
        if compares { self.expect_ordered_values() } else { Ok(()) }
    }

    /// Each value must be one real number, as an `Encoding` reads and writes them.
    pub(crate) fn expect_encodable(&self) -> Result<(), Cause> {
        self.require(!self.dtype.is_complex() && self.dtype != DType::Key, "values that are floats, integers or bool")
    }

    pub(crate) fn expect_given(&self) -> Result<(), Cause> {
        self.expect(Kind::Scalar, self.dtype)?;
        self.expect_encodable()
    }
}

/// The capacity of arrays that must turn out equally long.
pub(crate) fn common_capacity(arrays: &[Spec]) -> usize {
    arrays.iter().map(|spec| spec.capacity).min().unwrap_or(0)
}

/// The magnitude up to which entries are dropped. It holds an `f64`'s bits, so that ops can derive `Eq` and `Hash`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Threshold(u64);

impl Threshold {
    pub fn new(threshold: f64) -> Self {
        Self(threshold.to_bits())
    }

    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }

    pub fn check(self) -> Result<(), Cause> {
        if self.get().is_nan() { Err(Cause::Invalid("the threshold is NaN".into())) } else { Ok(()) }
    }
}

/// Fails as the first chunk of `0..len` does that fails.
fn check_chunks(len: usize, cause_in: &(dyn Fn(Range<usize>) -> Option<Cause> + Sync)) -> Result<(), Cause> {
    let starts = (0..len).into_par_iter().step_by(GRAIN).in_grains(1);
    starts.find_map_first(|start| cause_in(start..len.min(start + GRAIN))).map_or(Ok(()), Err)
}

/// Unlike a search, this is vectorised. So checks use it to pass over a chunk that has nothing to find.
fn has_any<T>(items: impl Iterator<Item = T>, test: impl Fn(T) -> bool) -> bool {
    vectorised(
        #[inline(always)]
        || items.fold(false, |any, item| any | test(item)),
    )
}

fn reaches(values: &[u32], limit: usize) -> bool {
    u32::try_from(limit).is_ok_and(|limit| has_any(values.iter(), |&value| value >= limit))
}

/// Fails at the first of `len` entries that has a fault.
pub(crate) fn check_each(len: usize, fault_of: impl Fn(usize) -> Option<Fault> + Sync) -> Result<(), Cause> {
    check_chunks(len, &|mut chunk| chunk.find_map(|index| Some(fault_of(index)?.at(index))))
}

/// Fails at the first of `len` entries that is out of range.
pub(crate) fn check_limits(len: usize, excess_of: impl Fn(usize) -> Option<Excess> + Sync) -> Result<(), Cause> {
    check_chunks(len, &|mut chunk| chunk.find_map(|index| Some(Fault::OutOfRange.with(index, excess_of(index)?))))
}

/// Fails at the first of these values that is not below `limit`.
pub(crate) fn check_below(rule: Rule, values: &[u32], limit: usize) -> Result<(), Cause> {
    check_chunks(values.len(), &|mut chunk| {
        reaches(&values[chunk.clone()], limit).then_some(())?;
        chunk.find_map(|index| Some(Fault::OutOfRange.with(index, rule.unless_below(values[index], limit)?)))
    })
}

/// Fails at the first entry of a matrix on the host that lies outside its shape.
pub(crate) fn check_range(matrix: &Value) -> Result<(), Cause> {
    check_chunks(matrix.len(), &|chunk| {
        let indices = |axis: usize| &matrix.columns()[axis].as_slice()[chunk.clone()];
        (0..2).any(|axis| reaches(indices(axis), matrix.spec().shape[axis] as usize)).then_some(())?;
        matrix.first_outside(chunk).map(|(index, excess)| Fault::OutOfRange.with(index, excess))
    })
}

/// What a scan should have counted.
#[derive(Clone, Copy)]
pub(crate) enum Counted {
    Flags(Pointer),
    /// The runs of these keys, or with tags only those that hold both.
    Runs(Keys, Option<Pointer>),
}

fn known_shape(matrix: &DeviceValue) -> [Length; 2] {
    [0, 1].map(|axis| Length::Known(matrix.spec.shape[axis] as usize))
}

impl Lowering<'_> {
    /// Checks that a matrix's entries lie within its shape. Only triplets can lie outside, so others cost nothing.
    pub(crate) fn require_in_range(&mut self, matrix: &DeviceValue) {
        if matrix.spec.kind == Kind::Triplets {
            self.require_entries(matrix, known_shape(matrix), true);
        }
    }

    /// Checks that triplets are in range, sorted and without repeats.
    pub(crate) fn require_sorted(&mut self, matrix: &DeviceValue) {
        self.require_entries(matrix, known_shape(matrix), false);
    }

    /// Checks that a list of entries lies within `shape`, and unless `any_order`, that it is sorted without repeats.
    pub(crate) fn require_entries(&mut self, entries: &DeviceValue, shape: [Length; 2], any_order: bool) {
        let DeviceValue { spec, parts, len, .. } = entries;
        let [row_count, col_count] = shape;
        let args = CheckEntriesArgs { rows: parts[0], cols: parts[1], len: *len, row_count, col_count, any_order };
        self.launch(kernels::CHECK_ENTRIES, self.map_grid(spec.capacity), args);
    }

    /// Checks that the keys have this order unless that is proved, and that tags never fall within a run.
    pub(crate) fn require_order(&mut self, keys: &DeviceValue, order: Order, tags: Option<Pointer>) {
        if keys.spec.order < order || tags.is_some() {
            let args = CheckOrderArgs { keys: Keys::of(keys), len: keys.len, tags, unique: order == Order::Unique };
            self.launch(kernels::CHECK_ORDER, self.map_grid(keys.spec.capacity), args);
        }
    }

    pub(crate) fn require_positions(&mut self, positions: &DeviceValue, counted: Counted) -> Pointer {
        let (flags, keys) = match counted {
            Counted::Flags(flags) => (Some(flags), Keys::default()),
            Counted::Runs(keys, tags) => (tags, keys),
        };
        let args = CheckPositionsArgs { positions: positions.values(), len: positions.len, flags, keys };
        self.launch(kernels::CHECK_POSITIONS, self.map_grid(positions.spec.capacity), args);
        positions.values()
    }
}

impl CpuNode<'_> {
    pub(crate) fn require_in_range(&self, port: usize) -> Result<(), Cause> {
        if self.input_specs[port].kind == Kind::Triplets { check_range(&self.inputs[port]) } else { Ok(()) }
    }

    pub(crate) fn require_order(&self, port: usize, order: Order, tags: Option<&[u8]>) -> Result<(), Cause> {
        if self.input_specs[port].order >= order && tags.is_none() {
            return Ok(());
        }
        let keys = HostKeys::of(&self.inputs[port]);
        let fault_of = |i: usize| match keys.get(i.checked_sub(1)?).cmp(&keys.get(i)) {
            Ordering::Less => None,
            Ordering::Greater => Some(Fault::Unsorted),
            _ if order == Order::Unique => Some(Fault::Duplicate),
            _ => tags.filter(|tags| tags[i - 1] > tags[i]).map(|_| Fault::TagOrder),
        };
        check_chunks(keys.len(), &|mut chunk| {
            let (mut suspects, may_repeat) = (vec![0; chunk.len()], order != Order::Unique);
            keys.compare_neighbours(chunk.start, &mut suspects, false, move |a, b| (a > b) | (a == b) & !may_repeat);
            let mut is_suspect = has_any(suspects.iter(), |&flag| flag != 0);
            if let Some(tags) = tags {
                let first = chunk.start.max(1);
                keys.mark_starts(first, &mut suspects[..chunk.end - first]);
                let entries = tags[first - 1..].iter().zip(&tags[first..chunk.end]).zip(&suspects);
                is_suspect |= has_any(entries, |((before, tag), &starts)| (before > tag) & (starts == 0));
            }
            is_suspect.then(|| chunk.find_map(|i| Some(fault_of(i)?.at(i))))?
        })
    }

    /// Checks that an operand is the exclusive scan of `flags`.
    pub(crate) fn require_positions(&self, port: usize, flags: &[u8]) -> Result<(), Cause> {
        let positions: &[u32] = self.column(port).as_slice();
        let after = |position: u32, flag: u8| position.wrapping_add(flag.into());
        check_chunks(positions.len(), &|mut chunk| {
            let first = chunk.start.max(1);
            let steps = positions[first - 1..].iter().zip(&flags[first - 1..]).zip(&positions[first..chunk.end]);
            let is_suspect = has_any(steps, |((&before, &flag), &position)| position != after(before, flag));
            (is_suspect || positions[0] != 0).then_some(())?;
            chunk.find_map(|i| {
                let expected = i.checked_sub(1).map_or(0, |before| after(positions[before], flags[before]));
                (positions[i] != expected)
                    .then(|| Fault::BadPosition.with(i, Rule::Equal.broken_by(positions[i], expected)))
            })
        })
    }
}

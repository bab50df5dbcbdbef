//! Stable radix sort, on only the bits that the keys use.

mod cpu;
mod device;
mod joint;

pub(crate) use self::cpu::sorted_order;
pub(crate) use self::device::{Pairs, Sort};
pub(crate) use self::joint::Buckets;
use crate::data::{Array, DType, Element, Order, SortKey};
use crate::error::Rule;
use crate::kernels::{Keys, MatrixShape};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{HostKeys, Keyed, check_limits, common_capacity, pick};

impl Graph {
    /// Sorts keys into ascending order, and moves each value with its key. Equal keys keep their order.
    pub fn sort_pairs<K: SortKey, T: Element>(
        &mut self,
        keys: impl IntoExpr<Data = Array<K>>,
        values: impl IntoExpr<Data = Array<T>>,
    ) -> Result<Keyed<K, T>> {
        self.apply(Op::sort_pairs(), (keys, values))
    }

    /// As [`sort_pairs`](Self::sort_pairs), and faster, for `u32` or `u64` keys below 2<sup>`bits`</sup>.
    /// A larger key fails the run.
    pub fn sort_pairs_on_bits<K: SortKey, T: Element>(
        &mut self,
        keys: impl IntoExpr<Data = Array<K>>,
        values: impl IntoExpr<Data = Array<T>>,
        bits: u32,
    ) -> Result<Keyed<K, T>> {
        self.apply(Op::sort_pairs_on_bits(bits), (keys, values))
    }
}

declare_ops! {
    sort_pairs(), arity 2 => SortPairs { bits: None };
    sort_pairs_on_bits(bits: u32), arity 2 => SortPairs { bits: Some(bits) };
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct SortPairs {
    pub bits: Option<u32>,
}

impl SortPairs {
    /// The sort of an array of keys, with values of `value_bytes` each.
    pub(crate) fn of(&self, keys: &DeviceValue, values: Pointer, value_bytes: usize) -> Sort {
        let (row_bits, col_bits) = keys.spec.shape.index_bits();
        let all_bits =
            if keys.spec.dtype == DType::Key { row_bits + col_bits } else { 8 * keys.spec.dtype.size() as u32 };
        let (bits, len, capacity) = (self.bits.unwrap_or(all_bits), keys.len, keys.spec.capacity);
        let limits = (1, u64::MAX.unbounded_shr(u64::BITS - bits));
        Sort {
            keys: Keys::of(keys),
            values,
            value_bytes,
            len,
            capacity,
            bits: 0..bits,
            limits,
            shape: MatrixShape::default(),
            is_tagged: false,
            idle_bits: 0,
        }
    }

    /// The [`sorted_order`] of keys that must fit in the bits.
    pub(crate) fn order_on_cpu(&self, keys: HostKeys<'_>) -> Result<Vec<u32>, Cause> {
        if let Some(bits) = self.bits {
            let excess_of = |key: u64| (key.unbounded_shr(bits) != 0).then(|| Rule::Value.broken_by(key, 1u64 << bits));
            check_limits(keys.len(), |i| excess_of(keys.get(i)))?;
        }
        Ok(sorted_order(keys))
    }
}

impl Operation for SortPairs {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (keys, values, capacity) = (inputs[0], inputs[1], common_capacity(inputs));
        keys.expect_keys()?;
        values.expect_array()?;
        if let Some(bits) = self.bits {
            if !matches!(keys.dtype, DType::U32 | DType::U64) {
                return Err(keys.mismatch("an Array of u32 or u64"));
            }
            if bits as usize > 8 * keys.dtype.size() {
                return Err(Cause::Invalid(format!("a {} has fewer than {bits} bits", keys.dtype)));
            }
        }
        Ok(smallvec![
            keys.with_capacity(capacity).with_order(keys.order.max(Order::Sorted)),
            values.with_capacity(capacity).with_order(Order::Unknown),
        ])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (keys, values, len) = (&node.inputs[0], &node.inputs[1], node.common_length(node.inputs));
        let (sorted_keys, sorted_values) = (node.allocate(len), node.allocate(len));
        let sort =
            Sort { capacity: sorted_keys.spec.capacity, ..self.of(keys, values.values(), values.spec.dtype.size()) };
        let spare = if sort.moves_once(node) { sort.as_spare(&sorted_values) } else { sort.scratch(node) };
        sort.lower(node, (Keys::of(&sorted_keys), sorted_values.values()), spare);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.common_length(0..2)?;
        let order = self.order_on_cpu(HostKeys::of(&node.inputs[0]))?;
        node.results([pick(node.column(0), &order), pick(node.column(1), &order)])
    }
}

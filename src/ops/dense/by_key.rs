//! Reducing dense rows by key. Only the keys and the rows' addresses are sorted; each row is read once, where it lies.

use crate::data::{Array, DType, Dense, Kind, Number, Order, SortKey, Value};
use crate::kernels::Keys;
use crate::ops::array::{SortPairs, group_on_cpu, reduce_on_cpu};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{HostKeys, Join, Joined, Reduce, Segments, common_capacity, join_on_cpu, pick, scale_on_cpu};

/// Keys, and a row for each.
type KeyedRows<K, T> = (Node<Array<K>>, Node<Dense<T>>);

impl Graph {
    /// Each distinct key in ascending order, with its rows reduced element by element.
    ///
    /// Each of the one or more operands is keys in any order, and a row for each. They count as one list, so a sum rounds
    /// once however many operands hold its key. A [`scale`](Self::scale) of the rows by an input or a constant costs no pass of its own.
    pub fn reduce_by_key<K: SortKey, T: Number>(
        &mut self,
        operands: &[(impl IntoExpr<Data = Array<K>> + Clone, impl IntoExpr<Data = Dense<T>> + Clone)],
        reduce: Reduce,
    ) -> Result<KeyedRows<K, T>> {
        self.apply(Op::reduce_by_key(operands.len(), reduce), operands)
    }

    /// As [`reduce_by_key`](Self::reduce_by_key), and faster, for `u32` or `u64` keys below 2<sup>`bits`</sup>.
    /// A larger key fails the run, with its index in the whole list.
    pub fn reduce_by_key_on_bits<K: SortKey, T: Number>(
        &mut self,
        operands: &[(impl IntoExpr<Data = Array<K>> + Clone, impl IntoExpr<Data = Dense<T>> + Clone)],
        reduce: Reduce,
        bits: u32,
    ) -> Result<KeyedRows<K, T>> {
        self.apply(Op::reduce_by_key_on_bits(operands.len(), reduce, bits), operands)
    }
}

declare_ops! {
    /// Its ports are the keys and then the rows of each of its `operands` in turn.
    reduce_by_key(operands: usize, reduce: Reduce), arity operands.saturating_mul(2) =>
        ReduceByKey { operands, reduce, bits: None, scaled: false };
    reduce_by_key_on_bits(operands: usize, reduce: Reduce, bits: u32), arity operands.saturating_mul(2) =>
        ReduceByKey { operands, reduce, bits: Some(bits), scaled: false };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ReduceByKey {
    operands: usize,
    reduce: Reduce,
    bits: Option<u32>,
    /// Whether a scale of the rows was folded in. Its factor is the last operand.
    scaled: bool,
}

impl ReduceByKey {
    /// This reduction with a scale after it, unless it has one.
    pub fn scaled(self) -> Option<Self> {
        (!self.scaled).then_some(Self { scaled: true, ..self })
    }

    fn sort(&self) -> SortPairs {
        SortPairs { bits: self.bits }
    }

    /// The keys and rows of each operand in turn, and the factor.
    fn split<'a, T>(&self, ports: &'a [T]) -> (&'a [T], Option<&'a T>) {
        (&ports[..2 * self.operands], ports.get(2 * self.operands))
    }
}

impl Operation for ReduceByKey {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (inputs, _) = self.split(inputs);
        let &[keys, rows] = inputs.first_chunk().ok_or(Cause::MissingPort(0))?;
        self.sort().infer(&[keys, Spec::array(DType::U64, 0)])?;
        self.reduce.check(&rows)?;
        for operand in inputs.chunks(2) {
            operand[0].expect(Kind::Array, keys.dtype)?;
            operand[1].expect(Kind::Dense, rows.dtype)?;
            keys.expect_same_shape(&operand[0])?;
            rows.expect_same_shape(&operand[1])?;
        }
        let capacity = inputs.chunks(2).map(common_capacity).sum();
        Ok(smallvec![keys.with_capacity(capacity).with_order(Order::Unique), rows.with_capacity(capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (inputs, factor) = self.split(node.inputs);
        let operands = Vec::from_iter(inputs.chunks(2).map(|operand| Joined {
            len: node.common_length(operand),
            capacity: operand[0].spec.capacity,
            arrays: [Some(operand[0].values()), Some(operand[1].values()), None],
        }));
        let count = node.counted_length();
        let (keys, rows) = (node.allocate(count), node.allocate(count));
        let (capacity, key_bytes) = (keys.spec.capacity, keys.spec.dtype.size());
        let [all_keys, addresses, order, ends] = [key_bytes, size_of::<u64>(), size_of::<u64>(), size_of::<u32>()]
            .map(|width| node.scratch(capacity * width));

        let row_bytes = rows.spec.row_len() * rows.spec.dtype.size();
        let join = Join { copies: [Some((all_keys, key_bytes)), None, None], addresses: Some((addresses, row_bytes)) };
        let len = join.lower(node, &operands);
        let sort = self.sort().of(&DeviceValue::new(keys.spec, [all_keys], len), addresses, size_of::<u64>());
        let spare = sort.scratch(node);
        sort.lower_grouping(node, (order, spare), (Keys::of(&keys), ends, count));
        let members = (order, factor.map(DeviceValue::scalar));
        Segments::behind(&rows, ends, len, capacity).reduce_rows(node, members, self.reduce, &rows);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (inputs, factor) = self.split(node.inputs);
        (0..inputs.len()).step_by(2).try_for_each(|port| node.common_length(port..port + 2).map(drop))?;
        let joined = |first| join_on_cpu(&Vec::from_iter(inputs[first..].iter().step_by(2).map(Value::values)));
        let (keys, rows) = (Value::from_columns(node.output_specs[0], [joined(0)]), node.output_specs[1]);
        let order = self.sort().order_on_cpu(HostKeys::of(&keys))?;
        let (ends, samples) = group_on_cpu(HostKeys::of(&keys), &order);
        let reduced = reduce_on_cpu(self.reduce, &ends, &joined(1), Some(&order), rows.row_len());
        let reduced = factor.map_or(reduced.clone(), |factor| scale_on_cpu(&reduced, factor.values(), None));
        Ok(smallvec![
            Value::from_columns(*keys.spec(), [pick(keys.values(), &samples)]),
            Value::from_columns(rows.with_capacity(ends.len()), [reduced]),
        ])
    }
}

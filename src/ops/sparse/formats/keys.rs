//! Taking a matrix apart into keys and values, and putting one together.

use rayon::prelude::*;

use super::convert::Convert;
use crate::data::{Array, Column, Coo, DType, Element, Key, Kind, Order, Sparse, Value};
use crate::kernels::{self, Keys, Move, PackArgs, UnpackArgs};
use crate::ops::expression::IntoExpr;
use crate::ops::sparse::prepared::PlainValues;
use crate::ops::support::prelude::*;
use crate::ops::support::{GRAIN, InGrains, Keyed, check_range, common_capacity};

impl Graph {
    /// Each entry's position as one [`Key`], in the order that they are stored in. An entry out of range fails the run.
    pub fn keys(&mut self, matrix: impl Source<Data: Sparse>) -> Result<Node<Array<Key>>> {
        self.apply(Op::keys(), matrix)
    }

    /// Each entry's value, in the order that they are stored in. Nothing is copied.
    pub fn values<M: Sparse>(&mut self, matrix: impl Source<Data = M>) -> Result<Node<Array<M::Element>>> {
        self.apply(Op::values(), matrix)
    }

    /// Each key's row, and each key's column.
    pub fn coordinates(&mut self, keys: impl IntoExpr<Data = Array<Key>>) -> Result<Keyed<u32, u32>> {
        self.apply(Op::coordinates(), keys)
    }

    /// The matrix with these keys and values. A key out of order or repeated fails the run.
    pub fn coo<T: Element>(
        &mut self,
        keys: impl IntoExpr<Data = Array<Key>>,
        values: impl IntoExpr<Data = Array<T>>,
    ) -> Result<Node<Coo<T>>> {
        self.apply(Op::coo(), (keys, values))
    }
}

declare_ops! {
    keys(), arity 1 => KeysOf;
    values(), arity 1 => ValuesOf;
    coordinates(), arity 1 => Coordinates;
    coo(), arity 2 => ToCoo;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KeysOf;

impl Operation for KeysOf {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let matrix = inputs[0];
        matrix.expect_sparse()?;
        let order = if matrix.kind == Kind::Coo { Order::Unique } else { Order::Unknown };
        Ok(smallvec![Spec { kind: Kind::Array, dtype: DType::Key, order, ..matrix }])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        // Making a `Coo` of a `Csc` would reorder its entries.
        Convert::before(*self, inputs, if inputs[0].kind == Kind::Csc { Kind::Triplets } else { Kind::Coo })
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let DeviceValue { spec, parts, len, .. } = &node.inputs[0];
        let keys = node.allocate(*len).values();
        let ((row_count, col_count), (_, col_bits)) = (spec.shape.matrix(), spec.shape.index_bits());
        let args = PackArgs { rows: parts[0], cols: parts[1], len: *len, keys, row_count, col_count, col_bits };
        node.launch(kernels::PACK_KEYS, node.map_grid(spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let matrix = &node.inputs[0];
        check_range(matrix)?;
        let (rows, cols): (&[u32], &[u32]) = (matrix.columns()[0].as_slice(), matrix.columns()[1].as_slice());
        let (_, col_bits) = matrix.spec().shape.index_bits();
        let key = |i: usize| Key(u64::from(rows[i]) << col_bits | u64::from(cols[i]));
        node.results([(0..rows.len()).into_par_iter().in_grains(GRAIN).map(key).collect::<Vec<_>>().into()])
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ValuesOf;

impl Operation for ValuesOf {
    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        let steps = Decomposition::new(|steps, operands| steps.push(Op::step(1, PlainValues), operands));
        (inputs[0].kind == Kind::Prepared).then_some(steps)
    }

    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_sparse()?;
        Ok(smallvec![Spec::array(inputs[0].dtype, inputs[0].capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        node.alias([node.inputs[0].values()], node.inputs[0].len);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.results([node.column(0).clone()])
    }
}

fn unpack(node: &mut Lowering<'_>, keys: &DeviceValue, coordinates: Keys, values: Move) {
    let args = UnpackArgs { keys: keys.values(), len: keys.len, coordinates, values };
    node.launch(kernels::UNPACK_KEYS, node.map_grid(keys.spec.capacity), args);
}

fn unpack_on_cpu(keys: &Value) -> [Column; 2] {
    let (_, col_bits) = keys.spec().shape.index_bits();
    let split = |key: &Key| ((key.0 >> col_bits) as u32, (key.0 & ((1 << col_bits) - 1)) as u32);
    let (rows, cols): (Vec<_>, Vec<_>) = keys.values().as_slice().par_iter().in_grains(GRAIN).map(split).unzip();
    [rows.into(), cols.into()]
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Coordinates;

impl Operation for Coordinates {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect(Kind::Array, DType::Key)?;
        let indices = Spec::array(DType::U32, inputs[0].capacity);
        Ok(smallvec![indices.with_order(inputs[0].order.min(Order::Sorted)), indices])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let keys = &node.inputs[0];
        let (rows, cols) = (node.allocate(keys.len).values(), node.allocate(keys.len).values());
        unpack(node, keys, Keys::coordinates(rows, cols, keys.spec.shape.index_bits().1), Move::default());
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.results(unpack_on_cpu(&node.inputs[0]))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ToCoo;

impl Operation for ToCoo {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (keys, values) = (inputs[0], inputs[1]);
        keys.expect(Kind::Array, DType::Key)?;
        values.expect_entry_values()?;
        let capacity = common_capacity(inputs);
        Ok(smallvec![Spec { kind: Kind::Coo, dtype: values.dtype, capacity, order: Order::Unknown, ..keys }])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (keys, values, len) = (&node.inputs[0], &node.inputs[1], node.common_length(node.inputs));
        node.require_order(keys, Order::Unique, None);
        let matrix = node.allocate(len);
        unpack(node, keys, Keys::of(&matrix), Move::values(values, &matrix));
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.common_length(0..2)?;
        node.require_order(0, Order::Unique, None)?;
        node.results(unpack_on_cpu(&node.inputs[0]).into_iter().chain([node.column(1).clone()]))
    }
}

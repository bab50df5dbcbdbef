//! Putting values into the slots of an array that indices name.

use std::borrow::Cow;

use bytemuck::{Pod, cast_slice_mut, pod_read_unaligned};

use super::segments::group_on_cpu;
use super::sort::{Sort, sorted_order};
use crate::abi;
use crate::data::{Arithmetic, Array, Column, DType, Kind, Order, Primitive, with_number};
use crate::error::Rule;
use crate::kernels::{self, Keys, Move, NamedSlots, ScatterElementsArgs};
use crate::launch::ScalarArgument;
use crate::ops::expression::{IntoExpr, Pairs};
use crate::ops::support::prelude::*;
use crate::ops::support::{HostKeys, Ranking, Reduce, Segments, SlotSums, check_below};

impl Graph {
    /// A copy of `base` in which each of `values` has gone to the slot that its index names. One scalar can stand for
    /// them all. An index out of range fails the run.
    ///
    /// | `reduce` | A slot that is named gets |
    /// |---|---|
    /// | `Sum` | Its own value plus the [sum](Reduce::Sum) of the others, rounded once. For `bool`, whether any is true |
    /// | `Min`, `Max` | The least or greatest of its own and the others, or NaN if any is. −0 is less than 0 |
    /// | `First`, `Last` | The first or the last that is sent there |
    #[doc(alias("index_add", "index_put", "scatter_add", "scatter_reduce"))]
    pub fn scatter<T: Primitive, V: IntoExpr>(
        &mut self,
        base: impl IntoExpr<Data = Array<T>>,
        indices: impl IntoExpr<Data = Array<u32>>,
        values: V,
        reduce: Reduce,
    ) -> Result<Node<Array<T>>>
    where
        Array<T>: Pairs<V::Data>,
    {
        self.apply(Op::scatter(reduce), (base, indices, values))
    }
}

declare_ops! {
    scatter(reduce: Reduce), arity 3 => Scatter(reduce);
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scatter(Reduce);

impl Scatter {
    fn reduce_for(&self, dtype: DType) -> Reduce {
        if (self.0, dtype) == (Reduce::Sum, DType::Bool) { Reduce::Max } else { self.0 }
    }

    /// Whether the result depends on the order in which values meet, which atomics would leave to chance.
    fn needs_order(&self, dtype: DType) -> bool {
        self.0 == Reduce::Sum && dtype.is_float()
    }
}

/// The ports of a scatter's operands that must be equally long.
fn paired_ports(values: &Spec) -> std::ops::Range<usize> {
    1..if values.kind == Kind::Scalar { 2 } else { 3 }
}

impl NamedSlots {
    fn of(node: &mut Lowering<'_>) -> Self {
        let len = node.common_length(&node.inputs[paired_ports(&node.inputs[2].spec)]);
        Self { indices: node.inputs[1].values(), len, slot_count: node.inputs[0].len }
    }

    fn check(self, node: &mut Lowering<'_>) {
        node.launch(kernels::CHECK_SLOTS, node.map_grid(node.inputs[1].spec.capacity), self);
    }
}

fn check_on_cpu(node: &CpuNode<'_>, slot_count: usize) -> Result<(), Cause> {
    node.common_length(paired_ports(&node.input_specs[2]))?;
    check_below(Rule::Index, node.column(1).as_slice(), slot_count)
}

/// Makes a scatter's checks of its base, indices and values, and gives the indices.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct CheckSlots;

impl Operation for CheckSlots {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[1]])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let named = NamedSlots::of(node);
        node.alias(node.inputs[1].parts.clone(), named.len);
        named.check(node);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        check_on_cpu(node, node.inputs[0].len())?;
        Ok(smallvec![node.inputs[1].clone()])
    }
}

fn add_in_order(node: &mut Lowering<'_>, result: &DeviceValue, len: Length) {
    const INDEX: usize = size_of::<u32>();
    let (indices, operand, width) = (&node.inputs[1], &node.inputs[2], result.spec.dtype.size());
    let (capacity, mut values) = (indices.spec.capacity, operand.values());
    if operand.spec.kind == Kind::Scalar {
        values = node.scratch(capacity * width);
        node.fill_all(Move::to(values, width), capacity, operand.scalar());
    }
    let bits = result.spec.capacity.next_power_of_two().ilog2();
    let sort = Sort::of_words(indices.values(), (values, width), len, capacity, bits);
    let (most_segments, count) = (capacity.min(result.spec.capacity), node.counted_length());
    let (slots, ends) = (node.scratch(most_segments * INDEX), node.scratch(most_segments * INDEX));
    let (sorted, spare) = (node.scratch(capacity * width), sort.scratch(node));
    sort.lower_grouping(node, (sorted, spare), (Keys::unsigned(slots, INDEX), ends, count));
    Segments { ends, count, most_segments, len, capacity, longest: capacity }
        .add_values_to(node, sorted, result, slots);
}

fn add_in_order_on_cpu(slots: &mut Column, indices: &[u32], values: &Column) {
    /// With this many slots for each index, sorting the indices costs less than a sum for every slot.
    const SPARSE: usize = 16;
    let mut named = None;
    let mut places = Cow::from(indices);
    if slots.len() > SPARSE * indices.len() {
        let order = sorted_order(HostKeys::Narrow(indices, 0));
        let (ends, samples) = group_on_cpu(HostKeys::Narrow(indices, 0), &order);
        let (places, mut start) = (places.to_mut(), 0);
        for (place, end) in (0..).zip(ends) {
            order[start..end as usize].iter().for_each(|&i| places[i as usize] = place);
            start = end as usize;
        }
        named = Some(Vec::from_iter(samples.into_iter().map(|sample| indices[sample as usize] as usize)));
    }
    with_number!(slots.dtype(), T => {
        let (slots, values) = (cast_slice_mut::<_, T>(slots.bytes_mut()), values.as_slice::<T>());
        let mut sums = SlotSums::new(named.as_ref().map_or(slots.len(), Vec::len));
        sums.add(places.iter().enumerate().map(|(i, &place)| (place, values[i.min(values.len() - 1)].widen())));
        for (place, sum) in sums.finish().enumerate() {
            let slot = &mut slots[named.as_ref().map_or(place, |named| named[place])];
            *slot = sum.map_or(*slot, |sum| T::narrow(slot.widen().plus(sum)));
        }
    });
}

/// For any reduction but a sum of floats. One value can stand for all.
fn meet_on_cpu(slots: &mut Column, indices: &[u32], values: &Column, reduce: Reduce) {
    fn meet<B: Pod + Into<u64>>(slots: &mut [B], indices: &[u32], values: &[B], reduce: Reduce, ranking: Ranking) {
        let entries = indices.iter().enumerate().map(|(i, &index)| (index, values[i.min(values.len() - 1)]));
        match reduce {
            Reduce::Sum => send(slots, entries, u64::wrapping_add),
            Reduce::Min => send(slots, entries, |value, slot| ranking.lesser(value, slot)),
            Reduce::Max => send(slots, entries, |value, slot| ranking.greater(value, slot)),
            // Going backwards leaves the first.
            Reduce::First => send(slots, entries.rev(), |value, _| value),
            Reduce::Last => send(slots, entries, |value, _| value),
        }
    }
    fn send<B: Pod + Into<u64>>(
        slots: &mut [B],
        entries: impl Iterator<Item = (u32, B)>,
        meet: impl Fn(u64, u64) -> u64,
    ) {
        for (index, value) in entries {
            let slot = &mut slots[index as usize];
            *slot = pod_read_unaligned(&meet(value.into(), (*slot).into()).to_le_bytes()[..size_of::<B>()]);
        }
    }
    let (ranking, width, slots) = (Ranking::of(slots.dtype()), slots.dtype().size(), slots.bytes_mut());
    match width {
        1 => meet::<u8>(slots, indices, values.bits(), reduce, ranking),
        2 => meet::<u16>(cast_slice_mut(slots), indices, values.bits(), reduce, ranking),
        4 => meet::<u32>(cast_slice_mut(slots), indices, values.bits(), reduce, ranking),
        _ => meet::<u64>(cast_slice_mut(slots), indices, values.bits(), reduce, ranking),
    }
}

impl Operation for Scatter {
    fn may_overwrite(&self, _: usize, port: usize) -> bool {
        port == 0
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (base, values) = (inputs[0], inputs[2]);
        base.expect_array()?;
        base.expect_primitive_values()?;
        inputs[1].expect_indices()?;
        values.expect(if values.kind == Kind::Scalar { Kind::Scalar } else { Kind::Array }, base.dtype)?;
        Ok(smallvec![base.with_order(Order::Unknown)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let [base, indices, values] = [0, 1, 2].map(|port| &node.inputs[port]);
        let (dtype, is_scalar) = (base.spec.dtype, values.spec.kind == Kind::Scalar);
        let (result, reduce) = (node.allocate_copy(base, &[]), self.reduce_for(dtype));
        let named = NamedSlots::of(node);
        if self.needs_order(dtype) {
            named.check(node);
            return add_in_order(node, &result, named.len);
        }
        let stages: &[u32] = match reduce {
            Reduce::First | Reduce::Last if !is_scalar => {
                &[abi::SCATTER_UNCLAIM, abi::SCATTER_CLAIM, abi::SCATTER_PLACE]
            }
            Reduce::First | Reduce::Last => &[abi::SCATTER_PLACE],
            _ => &[abi::SCATTER_REDUCE],
        };
        let args = ScatterElementsArgs {
            named,
            values: if is_scalar { values.scalar() } else { ScalarArgument::At(values.values()) },
            slots: result.values(),
            claims: (stages.len() > 1).then(|| node.scratch(base.spec.capacity * size_of::<u32>())),
            value_stride: u32::from(!is_scalar),
            dtype: dtype as u32,
            width: dtype.size() as u32,
            reduce: reduce as u32,
            stage: 0,
        };
        for &stage in stages {
            node.launch(
                kernels::SCATTER_ELEMENTS,
                node.map_grid(indices.spec.capacity),
                ScatterElementsArgs { stage, ..args },
            );
        }
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.consumed_by(self)
    }

    fn consume_on_cpu(&self, node: OwningNode<'_>) -> Result<Values, Cause> {
        let (mut slots, node) = node.take_values(0);
        check_on_cpu(&node, slots.len())?;
        let (indices, values) = (node.column(1).as_slice::<u32>(), node.column(2));
        if self.needs_order(slots.dtype()) {
            add_in_order_on_cpu(&mut slots, indices, values);
        } else {
            meet_on_cpu(&mut slots, indices, values, self.reduce_for(values.dtype()));
        }
        node.results([slots])
    }
}

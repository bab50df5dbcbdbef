//! Flagging entries, for a scan and a compaction to act on.

use crate::data::{Arithmetic, Array, Column, DType, Number, Order, SortKey, with_number};
use crate::kernels::{self, Keys, MarkNonzeroArgs, MarkRunsArgs};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{GRAIN, HostKeys, Threshold, column_in_chunks, common_capacity, vectorised};

impl Graph {
    /// Flags the first key, and each that differs from the one before.
    pub fn mark_unique<K: SortKey>(&mut self, keys: impl IntoExpr<Data = Array<K>>) -> Result<Node<Array<bool>>> {
        self.apply(Op::mark_unique(), keys)
    }

    /// Flags the first entry of each run of equal keys that holds both tags.
    ///
    /// The keys must be sorted, with false tags first in each run, as sorting a
    /// [`concat_tagged`](Self::concat_tagged) leaves them.
    pub fn mark_intersections<K: SortKey>(
        &mut self,
        keys: impl IntoExpr<Data = Array<K>>,
        tags: impl IntoExpr<Data = Array<bool>>,
    ) -> Result<Node<Array<bool>>> {
        self.apply(Op::mark_intersections(), (keys, tags))
    }

    /// Flags what [`prune`](Self::prune) keeps: NaN, and values whose magnitude is above `threshold`.
    pub fn mark_nonzero<T: Number>(
        &mut self,
        values: impl IntoExpr<Data = Array<T>>,
        threshold: f64,
    ) -> Result<Node<Array<bool>>> {
        self.apply(Op::mark_nonzero(threshold), values)
    }
}

declare_ops! {
    mark_unique(), arity 1 => MarkRuns { intersections: false };
    mark_intersections(), arity 2 => MarkRuns { intersections: true };
    mark_nonzero(threshold: f64), arity 1 => MarkNonzero { threshold: Threshold::new(threshold) };
}

/// Flags the start of each run of equal keys, or with `tags` of each run that holds both.
pub(super) fn mark_runs_on_cpu(keys: HostKeys<'_>, tags: Option<&[u8]>) -> Column {
    column_in_chunks(DType::Bool, keys.len(), GRAIN, &|first, flags| match tags {
        Some(tags) => keys.mark_intersections(tags, first, flags),
        None => keys.mark_starts(first, flags),
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct MarkRuns {
    pub intersections: bool,
}

impl Operation for MarkRuns {
    fn is_light(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_keys()?;
        inputs[1..].iter().try_for_each(Spec::expect_flags)?;
        Ok(smallvec![Spec::array(DType::Bool, common_capacity(inputs))])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (keys, tags) = (&node.inputs[0], node.inputs.get(1).map(DeviceValue::values));
        let len = node.common_length(node.inputs);
        let flags = node.allocate(len);
        let args = MarkRunsArgs { keys: Keys::of(keys), len, tags, flags: flags.values() };
        node.launch(kernels::MARK_KEYS, node.map_grid(flags.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.common_length(0..node.inputs.len())?;
        let tags = self.intersections.then(|| node.column(1).bytes());
        if self.intersections {
            node.require_order(0, Order::Sorted, tags)?;
        }
        node.results([mark_runs_on_cpu(HostKeys::of(&node.inputs[0]), tags)])
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct MarkNonzero {
    pub threshold: Threshold,
}

impl MarkNonzero {
    pub(crate) fn flags_on_cpu(&self, values: &Column) -> Column {
        with_number!(values.dtype(), T => {
            let (values, threshold) = (values.as_slice::<T>(), self.threshold.get());
            column_in_chunks(DType::Bool, values.len(), GRAIN, &|first, flags| {
                let entries = flags.iter_mut().zip(&values[first..]);
                vectorised(#[inline(always)] move || {
                    entries.for_each(|(flag, value)| *flag = u8::from(!value.within(threshold)));
                });
            })
        })
    }
}

impl Operation for MarkNonzero {
    fn is_light(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_numbers()?;
        self.threshold.check()?;
        Ok(smallvec![Spec::array(DType::Bool, inputs[0].capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let values = &node.inputs[0];
        let flags = node.allocate(values.len).values();
        let (threshold, dtype) = (self.threshold.get(), values.spec.dtype as u32);
        let args = MarkNonzeroArgs { values: values.values(), len: values.len, flags, threshold, dtype };
        node.launch(kernels::MARK_NONZERO, node.map_grid(values.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.results([self.flags_on_cpu(node.column(0))])
    }
}

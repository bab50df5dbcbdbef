//! Coalescing in two halves: sorting the coordinates once, and reducing new values many times.

use super::convert::Convert;
use crate::data::{Array, Coo, DType, Kind, Number, Sparse};
use crate::error::{Fault, Rule};
use crate::kernels::{self, CheckEndsArgs, IotaArgs, Keys};
use crate::ops::array::{Sort, group_on_cpu, reduce_on_cpu, sorted_order};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{HostKeys, Reduce, Segments, check_below, check_each, check_range, pick};

/// Where each of a list of triplets goes in the coalesced matrix.
type Pattern = (Node<Coo<u32>>, Node<Array<u32>>);

impl Graph {
    /// The half of [`coalesce`](Self::coalesce) that needs only coordinates: the values are not read. Keep the result as
    /// two outputs, and bind those to the plan that [`assemble`](Self::assemble)s. An entry out of range fails the run.
    ///
    /// The array lists the triplets' indices by position. The matrix has an entry at each position, whose value says
    /// where that position's part of the array ends.
    pub fn analyse(&mut self, triplets: impl Source<Data: Sparse>) -> Result<Pattern> {
        self.apply(Op::analyse(), triplets)
    }

    /// The bits that [`coalesce`](Self::coalesce) would give for the [analysed](Self::analyse) coordinates with these
    /// values, but with no sort. The result shares the pattern's rows and columns.
    ///
    /// The run fails unless there is one value for each triplet, and the pattern's two halves fit each other.
    pub fn assemble<T: Number>(
        &mut self,
        pattern: (impl Source<Data = Coo<u32>>, impl IntoExpr<Data = Array<u32>>),
        values: impl IntoExpr<Data = Array<T>>,
        reduce: Reduce,
    ) -> Result<Node<Coo<T>>> {
        self.apply(Op::assemble(reduce), (pattern, values))
    }
}

declare_ops! {
    analyse(), arity 1 => Analyse;
    /// Its ports are the pattern's matrix, the pattern's array and the values.
    assemble(reduce: Reduce), arity 3 => Assemble(reduce);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Analyse;

impl Operation for Analyse {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let triplets = inputs[0];
        triplets.expect_sparse()?;
        Ok(smallvec![
            Spec { kind: Kind::Coo, dtype: DType::U32, ..triplets },
            Spec::array(DType::U32, triplets.capacity)
        ])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        Convert::before(*self, inputs, Kind::Triplets)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (triplets, count) = (&node.inputs[0], node.counted_length());
        let (positions, order) = (node.allocate(count), node.allocate(triplets.len));
        let indices = node.scratch(order.spec.capacity * size_of::<u32>());
        node.launch(kernels::IOTA, node.map_grid(order.spec.capacity), IotaArgs { len: order.len, out: indices });
        let sort = Sort { values: indices, value_bytes: size_of::<u32>(), ..Sort::of_entries(triplets) };
        let groups = (Keys::of(&positions), positions.values(), count);
        sort.lower_grouping(node, (order.values(), sort.as_spare(&positions)), groups);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (triplets, keys) = (&node.inputs[0], HostKeys::of(&node.inputs[0]));
        check_range(triplets)?;
        let order = sorted_order(keys);
        let (ends, samples) = group_on_cpu(keys, &order);
        let [rows, cols] = [0, 1].map(|part| pick(&triplets.columns()[part], &samples));
        node.results([rows, cols, ends.into(), order.into()])
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Assemble(Reduce);

impl Operation for Assemble {
    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (positions, order, values) = (inputs[0], inputs[1], inputs[2]);
        positions.expect(Kind::Coo, DType::U32)?;
        order.expect_indices()?;
        values.expect_array()?;
        self.0.check(&values)?;
        Ok(smallvec![Spec { dtype: values.dtype, ..positions }])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (positions, order, values) = (&node.inputs[0], &node.inputs[1], &node.inputs[2]);
        let (ends, len) = (positions.values(), node.common_length(&node.inputs[1..]));
        let args = CheckEndsArgs { ends, count: positions.len, len };
        node.launch(kernels::CHECK_ENDS, node.map_grid(positions.spec.capacity), args);
        let (matrix, capacity) = (node.allocate_values(positions), order.spec.capacity.min(values.spec.capacity));
        let members = (values.values(), Some(order.values()));
        Segments::behind(&matrix, ends, len, capacity).reduce_values(node, members, (self.0, 0), &matrix);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (ends, order): (&[u32], &[u32]) = (node.column(0).as_slice(), node.column(1).as_slice());
        let (len, end) = (node.common_length(1..3)?, ends.last().map_or(0, |&end| end as usize));
        if end != len {
            return Err(Fault::Unmatched.at(end.min(len)));
        }
        check_each(ends.len(), |i| (ends[i.saturating_sub(1)] > ends[i]).then_some(Fault::Unsorted))?;
        check_below(Rule::Index, &order[..len], len)?;
        node.with_values(reduce_on_cpu(self.0, ends, node.column(2), Some(order), 1))
    }
}

//! Binary search in a sorted array.

use rayon::prelude::*;

use crate::data::{Array, DType, Kind, Order, SortKey};
use crate::kernels::{self, Keys, SearchSortedArgs};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{GRAIN, HostKeys, InGrains};

impl Graph {
    /// For each key, how many elements of `sorted` are less than it. That is the index of its first occurrence, or else
    /// where it would be inserted. The run fails unless `sorted` ascends.
    ///
    /// To demand that every key occurs, use `places.require(sorted.at(places).eq(keys))`.
    #[doc(alias("searchsorted", "lower_bound"))]
    pub fn search_sorted<K: SortKey>(
        &mut self,
        sorted: impl IntoExpr<Data = Array<K>>,
        keys: impl IntoExpr<Data = Array<K>>,
    ) -> Result<Node<Array<u32>>> {
        self.apply(Op::search_sorted(), (sorted, keys))
    }
}

declare_ops! {
    search_sorted(), arity 2 => SearchSorted;
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SearchSorted;

impl Operation for SearchSorted {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (sorted, keys) = (inputs[0], inputs[1]);
        sorted.expect_keys()?;
        keys.expect(Kind::Array, sorted.dtype)?;
        sorted.expect_same_shape(&keys)?;
        Ok(smallvec![Spec::array(DType::U32, keys.capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (sorted, keys) = (&node.inputs[0], &node.inputs[1]);
        node.require_order(sorted, Order::Sorted, None);
        let args = SearchSortedArgs {
            sorted: Keys::of(sorted),
            keys: Keys::of(keys),
            sorted_len: sorted.len,
            len: keys.len,
            places: node.allocate(keys.len).values(),
        };
        node.launch(kernels::SEARCH_SORTED, node.index_grid(keys.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.require_order(0, Order::Sorted, None)?;
        let sorted = HostKeys::of(&node.inputs[0]).to_vec(0..node.inputs[0].len());
        let keys = HostKeys::of(&node.inputs[1]);
        let place = |i| sorted.partition_point(|&element| element < keys.get(i)) as u32;
        node.results([(0..keys.len()).into_par_iter().in_grains(GRAIN).map(place).collect::<Vec<_>>().into()])
    }
}

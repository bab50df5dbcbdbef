//! One op in one call, through a bounded cache of plans.

use std::num::NonZero;

use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::{Executor, Plan, PlanOptions, Run};
use crate::data::{Coo, Csc, Csr, Data, Element, Entries, Number, Sparse, Spec, Triplets, Value};
use crate::error::{Error, Result};
use crate::graph::{Graph, Node, Op};
use crate::ops::{Binary, Reduce, Shrink};

/// Which op a call is for. It costs less than the op's own key, which is text.
#[derive(PartialEq, Eq, Hash)]
enum Call {
    Plain(&'static str),
    Elementwise(Binary),
    Coalesce(Reduce),
    /// With the bits of its threshold.
    Prune(u64),
}

/// With the size class of each operand.
type CacheKey = (Call, SmallVec<[Spec; 2]>);

pub(super) struct PlanCache(Mutex<LruCache<CacheKey, Plan, FxBuildHasher>>);

impl PlanCache {
    pub fn new(capacity: NonZero<usize>) -> Self {
        Self(Mutex::new(LruCache::with_hasher(capacity, FxBuildHasher)))
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }
}

macro_rules! elementwise {
    ($($name:ident = $op:ident),*) => {$(
        #[doc = concat!("[`Graph::", stringify!($name), "`] in one call. See [`elementwise`](Self::elementwise).")]
        pub fn $name<M: Sparse<Element: Number>, A: Sparse<Sorted = M>, B: Sparse<Sorted = M>>(
            &self,
            a: &A,
            b: &B,
        ) -> impl Future<Output = Result<M>> + Send + use<M, A, B> {
            self.elementwise(a, b, Binary::$op)
        }
    )*};
}

macro_rules! conversions {
    ($($name:ident -> $result:ty),*) => {$(
        #[doc = concat!("[`Graph::", stringify!($name), "`] in one call. See [`elementwise`](Self::elementwise).")]
        pub fn $name<M: Sparse>(&self, matrix: &M) -> impl Future<Output = Result<$result>> + Send + use<M> {
            first_output(self.cached_run(Call::Plain(stringify!($name)), Op::$name(), &[matrix.value()]))
        }
    )*};
}

impl Executor {
    elementwise!(add = Add, sub = Sub, mul = Mul, div = Div);
    conversions!(to_triplets -> Triplets<M::Element>, to_coo -> Coo<M::Element>, transpose -> M);
    conversions!(to_csr -> Csr<M::Element>, to_csc -> Csc<M::Element>);

    /// [`Graph::elementwise`] in one call. The result stays on the device.
    ///
    /// The plan comes from a cache, in which sizes within one power of two share an entry.
    ///
    /// # Cancel safety
    /// The same as a [`Run`]'s.
    pub fn elementwise<M: Sparse<Element: Number>, A: Sparse<Sorted = M>, B: Sparse<Sorted = M>>(
        &self,
        a: &A,
        b: &B,
        op: Binary,
    ) -> impl Future<Output = Result<M>> + Send + use<M, A, B> {
        first_output(self.cached_run(Call::Elementwise(op), Op::elementwise(op), &[a.value(), b.value()]))
    }

    /// [`Graph::coalesce`] in one call. See [`elementwise`](Self::elementwise).
    pub fn coalesce<T: Number, M: Entries<Element = T>>(
        &self,
        matrix: &M,
        reduce: Reduce,
    ) -> impl Future<Output = Result<Coo<T>>> + Send + use<T, M> {
        first_output(self.cached_run(Call::Coalesce(reduce), Op::coalesce(reduce), &[matrix.value()]))
    }

    /// [`Graph::prune`] in one call. See [`elementwise`](Self::elementwise).
    pub fn prune<T: Number>(
        &self,
        matrix: &Coo<T>,
        threshold: f64,
    ) -> impl Future<Output = Result<Coo<T>>> + Send + use<T> {
        first_output(self.cached_run(
            Call::Prune(threshold.to_bits()),
            Op::prune(threshold),
            &[crate::data::Wrapper::value(matrix)],
        ))
    }

    /// [`Graph::sorted`] in one call. See [`elementwise`](Self::elementwise).
    pub fn sorted<T: Element>(&self, matrix: &Triplets<T>) -> impl Future<Output = Result<Coo<T>>> + Send + use<T> {
        first_output(self.cached_run(Call::Plain("sorted"), Op::sorted(), &[crate::data::Wrapper::value(matrix)]))
    }

    /// The same data, in only the device memory that its entries need. A result has room for all that its run could have
    /// made, which is worth giving back if it is mostly empty and will be kept. See [`elementwise`](Self::elementwise).
    pub fn shrink<D: Data>(&self, data: &D) -> impl Future<Output = Result<D>> + Send + use<D> {
        first_output(self.cached_run(Call::Plain("shrink"), Op::new(Shrink), &[data.value()]))
    }

    /// A run of a graph with one op, whose inputs are named `a`, `b` and so on.
    fn cached_run(&self, call: Call, op: Op, operands: &[&Value]) -> Result<Run> {
        let specs: SmallVec<[Spec; 2]> = operands.iter().map(|operand| *operand.spec()).collect();
        // Checked before rounding, so that an error quotes the caller's own sizes.
        op.infer(&specs).map_err(|cause| Error::at(op.label(petgraph::graph::NodeIndex::new(specs.len())), cause))?;
        let key = (call, specs.into_iter().map(Spec::size_class).collect());

        // One op compiles in microseconds. Doing so under the lock makes simultaneous misses compile once.
        let mut cache = self.cache.0.lock();
        let (plan, evicted) = match cache.get(&key) {
            Some(plan) => (plan.clone(), None),
            None => {
                let plan = self.compile_one(op, &key.1)?;
                (plan.clone(), cache.push(key, plan))
            }
        };
        drop(cache);
        drop(evicted);
        Ok(operands.iter().enumerate().fold(plan.run(), |run, (index, &operand)| run.bind_at(index, operand.clone())))
    }

    fn compile_one(&self, op: Op, bounds: &[Spec]) -> Result<Plan> {
        let mut graph = Graph::new();
        let inputs: Vec<_> =
            ('a'..).zip(bounds).map(|(name, bound)| graph.input_like(&name.to_string(), *bound)).collect();
        let result: Node<()> = graph.apply(op, &inputs)?;
        graph.output_of("result", result.0)?;
        Plan::compile(&self.engine, &graph, PlanOptions::new())
    }
}

async fn first_output<D: Data>(run: Result<Run>) -> Result<D> {
    Ok(D::wrap(run?.await?.into_first()))
}

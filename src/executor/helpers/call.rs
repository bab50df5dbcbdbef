//! Running a few ops in one call, through a bounded cache of plans.

use std::any::{Any, TypeId};
use std::convert::identity;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::num::NonZero;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::data::{Data, Spec, Value};
use crate::error::Result;
use crate::executor::compiled::Loading;
use crate::executor::{Executor, Plan, PlanOptions, Run};
use crate::graph::{Graph, Node, Port};
use crate::ops::{FromParts, State, for_each_tuple};

impl Executor {
    /// Runs the ops that `build` adds to a graph, on these operands. `build` gets a node for each operand, and returns
    /// one result or a tuple of them. The results stay on the device.
    ///
    /// ```
    /// use sparsedag::{Array, Executor};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> sparsedag::Result<()> {
    /// let (x, y) = (Array::new(vec![1, 5, 2])?, Array::new(vec![3, 1, 1])?);
    /// let (best, places) = Executor::new()?.call((&x, &y), |graph, (x, y)| graph.top_k::<i32>(x * y, 2)).await?;
    /// assert_eq!(best.to_host().await?.as_slice(), [5, 3]);
    /// assert_eq!(places.to_host().await?.as_slice(), [1, 0]);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// Plans are cached by the closure and the operands' types and sizes. Sizes within one power of two share a plan,
    /// unless the graph needs the exact ones. Only a miss calls `build`. It optimises and schedules the graph on this
    /// thread, so give a large one to [`compile`](Self::compile) instead. The future waits for any generated kernels.
    ///
    /// `build` must add the same ops every time, so a closure that captures anything does not compile. Pass a value that
    /// varies as a [`Scalar`](crate::Scalar) operand, or use [`call_with`](Self::call_with).
    ///
    /// ```compile_fail,E0080
    /// # let (executor, x) = (sparsedag::Executor::new().unwrap(), sparsedag::Array::new(vec![1, 5, 2]).unwrap());
    /// let k = 2;
    /// let best = executor.call(&x, move |graph, x| graph.top_k(x, k));
    /// ```
    pub fn call<O: Operands, R: State>(
        &self,
        operands: O,
        build: impl Fn(&mut Graph, O::Nodes) -> Result<R> + 'static,
    ) -> Call<R::Containers> {
        self.call_with(operands, (), move |graph, nodes, ()| build(graph, nodes))
    }

    /// As [`call`](Self::call), with settings that `build` also gets, such as the `k` of a top-k. Each value of them has
    /// its own plans.
    pub fn call_with<O: Operands, S, R: State, F>(&self, operands: O, settings: S, build: F) -> Call<R::Containers>
    where
        S: Clone + Eq + Hash + Send + 'static,
        F: Fn(&mut Graph, O::Nodes, S) -> Result<R> + 'static,
    {
        const { assert!(size_of::<F>() == 0, "a call's closure must capture nothing; give settings to `call_with`") };
        let mut values = Values::new();
        operands.add_to(&mut values);
        let key = |bound: fn(Spec) -> Spec| Key {
            closure: TypeId::of::<F>(),
            settings: FxBuildHasher.hash_one(&settings),
            bounds: values.iter().map(|value| bound(value.spec().as_bound())).collect(),
        };
        let find = |bound| self.cache.0.lock().find(&key(bound), &settings);
        let compile = |bound| {
            let key = key(bound);
            let graph = graph_of(&key.bounds, |graph, nodes| build(graph, nodes, settings.clone()))?;
            self.compile_once(key, settings.clone(), &graph)
        };
        let plan = match find(Spec::shared_bound).or_else(|| find(identity)) {
            Some(plan) => Ok(plan),
            // Some graphs hold only for the exact shapes, and an error should quote the caller's own sizes.
            None => compile(Spec::shared_bound).or_else(|_| compile(identity)),
        };
        let bind = |run: Run, (index, value)| run.bind_at(index, value);
        let loading = plan.as_ref().ok().and_then(|plan| plan.0.loading());
        Call {
            run: plan.map(|plan| values.into_iter().enumerate().fold(plan.run(), bind)),
            loading,
            results: PhantomData,
        }
    }

    /// Compiles under the cache's lock, so that simultaneous misses compile once.
    fn compile_once<S: Eq + Send + 'static>(&self, key: Key, settings: S, graph: &Graph) -> Result<Plan> {
        let mut plans = self.cache.0.lock();
        if let Some(plan) = plans.find(&key, &settings) {
            return Ok(plan);
        }
        let plan = Plan::compile(&self.engine, graph, PlanOptions::new())?;
        let evicted = plans.0.push(key, (Box::new(settings), plan.clone()));
        drop(plans);
        drop(evicted);
        Ok(plan)
    }
}

/// A call's graph. Its inputs are named `a`, `b` and so on, and its outputs `result`, `result 1` and so on.
fn graph_of<N: FromParts<Port>, R: State>(
    bounds: &[Spec],
    build: impl FnOnce(&mut Graph, N) -> Result<R>,
) -> Result<Graph> {
    let mut graph = Graph::new();
    let nodes = N::take(&mut ('a'..).zip(bounds).map(|(name, &bound)| graph.input_like(&name.to_string(), bound)));
    let results = build(&mut graph, nodes)?;
    for (index, result) in graph.ports_of(results)?.into_iter().enumerate() {
        graph.output_of(&if index == 0 { "result".into() } else { format!("result {index}") }, result)?;
    }
    Ok(graph)
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    /// A closure that captures nothing is identified by its type.
    closure: TypeId,
    /// Only a hash, so that a lookup allocates nothing. The entry has the settings themselves, which must match too.
    settings: u64,
    bounds: SmallVec<[Spec; 4]>,
}

/// Each plan, with the settings that it was built for.
struct Plans(LruCache<Key, (Box<dyn Any + Send>, Plan), FxBuildHasher>);

impl Plans {
    fn find<S: Eq + 'static>(&mut self, key: &Key, settings: &S) -> Option<Plan> {
        let (own, plan) = self.0.get(key)?;
        (own.downcast_ref() == Some(settings) && !plan.0.has_failed_to_load()).then(|| plan.clone())
    }
}

pub(in crate::executor) struct PlanCache(Mutex<Plans>);

impl PlanCache {
    pub fn new(capacity: NonZero<usize>) -> Self {
        Self(Mutex::new(Plans(LruCache::with_hasher(capacity, FxBuildHasher))))
    }

    pub fn len(&self) -> usize {
        self.0.lock().0.len()
    }
}

/// The future of [`Executor::call`] and of one-call methods such as [`Executor::add`]. It borrows nothing.
///
/// # Cancel safety
/// The same as a [`Run`]'s.
#[must_use = "a call does nothing until it is awaited"]
pub struct Call<R> {
    run: Result<Run>,
    loading: Option<Loading>,
    results: PhantomData<fn() -> R>,
}

impl<R: FromParts<Value>> Future for Call<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(loading) = &mut self.loading {
            if let Err(error) = ready!(Pin::new(loading).poll(context)) {
                self.run = Err(error);
            }
            self.loading = None;
        }
        let run = self.run.as_mut().map_err(|error| error.clone())?;
        let outputs = ready!(Pin::new(run).poll(context))?;
        Poll::Ready(Ok(R::take(&mut outputs.into_values())))
    }
}

impl<R> fmt::Debug for Call<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.run).finish()
    }
}

/// What a [`call`](Executor::call) runs on: a reference to a container, or a tuple of up to eight `Operands`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a reference to a container, or a tuple of those")]
#[expect(private_bounds, reason = "that seals it")]
pub trait Operands: IntoValues {
    /// The same, with a [`Node`] in each place.
    type Nodes: FromParts<Port>;
}

type Values = SmallVec<[Value; 4]>;

trait IntoValues {
    fn add_to(self, values: &mut Values);
}

impl<D: Data> Operands for &D {
    type Nodes = Node<D>;
}

impl<D: Data> IntoValues for &D {
    fn add_to(self, values: &mut Values) {
        values.push(self.value().clone());
    }
}

impl Operands for () {
    type Nodes = ();
}

impl IntoValues for () {
    fn add_to(self, _: &mut Values) {}
}

macro_rules! tuple {
    ($($name:ident $field:tt),*) => {
        impl<$($name: Operands),*> Operands for ($($name,)*) {
            type Nodes = ($($name::Nodes,)*);
        }

        impl<$($name: Operands),*> IntoValues for ($($name,)*) {
            fn add_to(self, values: &mut Values) {
                $(self.$field.add_to(values);)*
            }
        }
    };
}

for_each_tuple!(tuple);

//! Running a method a step at a time. A step is what a rank can do before it needs a sum over all ranks.
//!
//! A step is a closure that adds nodes to a graph, and may multiply by the matrix once. Where that needs other ranks, the
//! step is cut there into three plans: the work up to the messages, the product with the rank's own block, which runs while
//! those travel, and the rest. Plans are compiled when a step first runs, and the matrix keeps them.

use std::any::{Any, TypeId};
use std::array;
use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use futures::executor::block_on;
use sparsedag::algorithms::PreconditionerInput;
use sparsedag::{Array, Bound, Csr, Expr, Graph, Input, IntoExpr, Node, Output, Outputs, Plan, Real, Run, Scalar};

use crate::csr::ShardedCsr;
use crate::error::{Error, Result};
use crate::preconditioner::ShardedPreconditioner;
use crate::rank::Rank;

type Vector<U> = Node<Array<U>>;
/// A rank's term of a sum over all ranks.
type Term = Expr<Scalar<f64>>;

/// The plans of each step, by its closure's type, for the preconditioner that it last ran with.
#[derive(Default)]
pub(crate) struct PlanCache(Mutex<HashMap<TypeId, (Option<u64>, AnyPlans)>>);

type AnyPlans = Arc<dyn Any + Send + Sync>;

/// The graph of a step, on a matrix of `T` and vectors of `U`.
pub(crate) struct Step<T, U> {
    graph: Graph,
    inputs: Inputs<T, U>,
    /// If the product has been taken by earlier plans: x, its product with the own block, and what has arrived.
    taken: Option<[Input<Array<U>>; 3]>,
    multiplied: Option<Vector<U>>,
}

struct Inputs<T, U> {
    own: Input<Csr<T>>,
    outgoing: Input<Csr<T>>,
    incoming: Input<Csr<T>>,
    preconditioner: Option<PreconditionerInput<T>>,
    vectors: Vec<Input<Array<U>>>,
    scalars: Vec<Input<Scalar<f64>>>,
}

impl<T, U> Deref for Step<T, U> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl<T, U> DerefMut for Step<T, U> {
    fn deref_mut(&mut self) -> &mut Graph {
        &mut self.graph
    }
}

impl<T: Real, U: Real> Step<T, U> {
    /// Gives x and A·x. Use that x afterwards, or the step may compute it again.
    pub fn multiply(&mut self, x: impl IntoExpr<Data = Array<U>>) -> sparsedag::Result<(Vector<U>, Vector<U>)> {
        if let Some([x, own_product, arrived]) = self.taken {
            let from_others = self.product(self.inputs.incoming, arrived.into())?;
            return Ok((x.into(), self.eval(own_product + from_others)?));
        }
        let x = self.eval(x)?;
        assert!(self.multiplied.replace(x).is_none(), "a step has one product");
        Ok((x, self.product(self.inputs.own, x)?))
    }

    fn product(&mut self, matrix: Input<Csr<T>>, x: Vector<U>) -> sparsedag::Result<Vector<U>> {
        let matrix = self.by_rows::<U, _>(matrix)?;
        self.spmv(matrix, x)
    }

    fn add_vector(&mut self, len: usize) -> Input<Array<U>> {
        let vector = self.graph.input(&format!("vector {}", self.inputs.vectors.len()), Bound::array(len));
        self.inputs.vectors.push(vector);
        vector
    }
}

impl<T: Real> Step<T, T> {
    /// M·r, or r itself if there is no preconditioner.
    pub fn precondition(&mut self, r: Vector<T>) -> sparsedag::Result<Vector<T>> {
        self.inputs.preconditioner.as_ref().map_or(Ok(r), |m| m.operator().apply(&mut self.graph, r))
    }
}

/// A rank's term of x·y.
pub(crate) fn dot<U: Real>(x: Vector<U>, y: Vector<U>) -> Term {
    x.cast::<f64>().dot(y.cast::<f64>())
}

/// One plan of a step.
struct Compiled<T, U> {
    plan: Plan,
    inputs: Inputs<T, U>,
    results: Vec<Output<Array<U>>>,
    terms: Vec<Output<Scalar<f64>>>,
}

struct Plans<T, U> {
    /// If the step is cut: the plan that makes x and the messages, and the one that multiplies x by the own block.
    before: Option<[Compiled<T, U>; 2]>,
    last: Compiled<T, U>,
}

/// Runs steps on one matrix, with one preconditioner or none.
pub(crate) struct Steps<'a, T> {
    pub rank: &'a Rank<'a>,
    a: &'a ShardedCsr<T>,
    preconditioner: Option<&'a ShardedPreconditioner<T>>,
}

impl<'a, T: Real> Steps<'a, T> {
    pub fn new(rank: &'a Rank<'a>, a: &'a ShardedCsr<T>, preconditioner: Option<&'a ShardedPreconditioner<T>>) -> Self {
        Self { rank, a, preconditioner }
    }

    /// Runs the step that `build` describes, on this rank's parts of some vectors. It gives new parts, and the sums of all
    /// ranks' terms, which are the same on every rank. `build` must capture nothing.
    pub fn run<U: Real, F, const V: usize, const S: usize, const R: usize, const N: usize>(
        &self,
        vectors: [&Array<U>; V],
        scalars: [f64; S],
        build: F,
    ) -> Result<([Array<U>; R], [f64; N])>
    where
        F: Fn(&mut Step<T, U>, [Vector<U>; V], [Expr<Scalar<U>>; S]) -> sparsedag::Result<([Vector<U>; R], [Term; N])>
            + 'static,
    {
        const { assert!(size_of::<F>() == 0, "plans are cached by the closure's type") };
        let build = |step: &mut Step<T, U>| {
            let Inputs { vectors, scalars, .. } = &step.inputs;
            let (vectors, scalars) = (array::from_fn(|i| vectors[i].into()), array::from_fn(|i| scalars[i].round_to()));
            build(step, vectors, scalars).map(|(results, terms)| (results.into(), terms.into()))
        };
        let lengths = vectors.map(Array::len);
        let plans = self.cached(TypeId::of::<F>(), || self.compile(&lengths, S, &build))?;
        let outcome = block_on(self.run_plans(&plans, &vectors, &scalars)).and_then(|outputs| {
            let results: Vec<_> =
                plans.last.results.iter().map(|&result| outputs.get(result)).collect::<Result<_, _>>()?;
            let terms: Vec<_> = plans.last.terms.iter().map(|&term| outputs.scalar(term)).collect::<Result<_, _>>()?;
            Ok((array::from_fn(|i| results[i].clone()), array::from_fn(|i| terms[i])))
        });
        self.rank.link.sum(outcome.map_err(Error::of_run))
    }

    /// All ranks miss together, since a plan is kept only if all have compiled it.
    fn cached<U: Real, F: Future<Output = sparsedag::Result<Plans<T, U>>>>(
        &self,
        step: TypeId,
        compile: impl FnOnce() -> F,
    ) -> Result<Arc<Plans<T, U>>> {
        let preconditioner = self.preconditioner.map(|preconditioner| preconditioner.number);
        let mut cache = self.a.0.plans.0.lock().expect("a panic ends the job");
        if cache.get(&step).is_none_or(|(compiled_for, _)| *compiled_for != preconditioner) {
            cache.insert(step, (preconditioner, Arc::new(self.rank.locally(compile())?)));
        }
        Ok(cache[&step].1.clone().downcast().expect("a closure has one type of vector"))
    }

    fn step<U: Real>(&self, vectors: &[usize], scalars: usize) -> Step<T, U> {
        let (a, mut graph) = (&self.a.0, Graph::new());
        let inputs = Inputs {
            own: graph.input("own block", a.own.bound()),
            outgoing: graph.input("outgoing", a.outgoing.bound()),
            incoming: graph.input("incoming", a.incoming.bound()),
            preconditioner: self.preconditioner.map(|m| m.block.input(&mut graph, "M")),
            vectors: Vec::new(),
            scalars: (0..scalars).map(|i| graph.input(&format!("scalar {i}"), Bound::SCALAR)).collect(),
        };
        let mut step = Step { graph, inputs, taken: None, multiplied: None };
        vectors.iter().for_each(|&len| _ = step.add_vector(len));
        step
    }

    async fn compile<U: Real>(
        &self,
        vectors: &[usize],
        scalars: usize,
        build: &Build<'_, T, U>,
    ) -> sparsedag::Result<Plans<T, U>> {
        let (a, mut first) = (&self.a.0, self.step(vectors, scalars));
        let (results, terms) = build(&mut first)?;
        let has_neighbours = a.routes.iter().any(|routes| routes.sent() + routes.received() > 0);
        let Some(x) = first.multiplied.filter(|_| has_neighbours) else {
            return Ok(Plans { before: None, last: self.finish(first, (&results, None), terms).await? });
        };
        let messages = first.product(first.inputs.outgoing, x)?;

        let (rows, cols) = (self.a.rows().len(), self.a.cols().len());
        let mut own = self.step(&[cols], 0);
        let (_, own_product) = own.multiply(own.inputs.vectors[0])?;

        let mut last = self.step(vectors, scalars);
        last.taken = Some([cols, rows, a.incoming.shape().1 as usize].map(|len| last.add_vector(len)));
        let (results, terms) = build(&mut last)?;
        let before = [
            self.finish(first, (&[x], Some(messages)), Vec::new()).await?,
            self.finish(own, (&[own_product], None), Vec::new()).await?,
        ];
        Ok(Plans { before: Some(before), last: self.finish(last, (&results, None), terms).await? })
    }

    /// Any messages come after the results, and go to the host.
    async fn finish<U: Real>(
        &self,
        Step { mut graph, inputs, .. }: Step<T, U>,
        (results, messages): (&[Vector<U>], Option<Vector<U>>),
        terms: Vec<Term>,
    ) -> sparsedag::Result<Compiled<T, U>> {
        let results = results.iter().enumerate().map(|(i, &result)| graph.output(&format!("result {i}"), result));
        let mut results = results.collect::<Result<Vec<_>, _>>()?;
        results.extend(messages.map(|messages| graph.host_output("messages", messages)).transpose()?);
        let terms = terms.into_iter().enumerate().map(|(i, term)| {
            let term = graph.eval(term)?;
            graph.host_output(&format!("term {i}"), term)
        });
        let terms = terms.collect::<Result<_, _>>()?;
        Ok(Compiled { plan: self.rank.executor.compile(&graph).await?, inputs, results, terms })
    }

    fn bind<U: Real>(&self, part: &Compiled<T, U>, vectors: &[&Array<U>], scalars: &[f64]) -> sparsedag::Result<Run> {
        let (a, inputs) = (&self.a.0, &part.inputs);
        let run = part.plan.run().bind(inputs.own, &a.own);
        let run = run.bind(inputs.outgoing, &a.outgoing).bind(inputs.incoming, &a.incoming);
        let run = inputs.vectors.iter().zip(vectors).fold(run, |run, (&input, vector)| run.bind(input, vector));
        let run =
            inputs.scalars.iter().zip(scalars).fold(run, |run, (&input, &value)| run.bind(input, &Scalar::new(value)));
        inputs.preconditioner.iter().zip(self.preconditioner).try_fold(run, |run, (input, m)| input.bind(run, &m.block))
    }

    async fn run_plans<U: Real>(
        &self,
        plans: &Plans<T, U>,
        vectors: &[&Array<U>],
        scalars: &[f64],
    ) -> sparsedag::Result<Outputs> {
        let Some([first, own]) = &plans.before else { return self.bind(&plans.last, vectors, scalars)?.await };
        let started: sparsedag::Result<_> = async {
            let outputs = self.bind(first, vectors, scalars)?.await?;
            let x = outputs.get(first.results[0])?;
            Ok((self.bind(own, &[&x], &[])?.submit(), x, outputs.host(first.results[1])?))
        }
        .await;

        // A rank that has failed sends zeros, so that no neighbour waits. All hear of the failure with the step's sums.
        let routes = &self.a.0.routes;
        let arrived = match &started {
            Ok((.., messages)) => self.rank.link.exchange_with_neighbours(routes, messages.as_slice()),
            Err(_) => self
                .rank
                .link
                .exchange_with_neighbours(routes, &vec![U::from(0.0); self.a.0.outgoing.shape().0 as usize]),
        };
        let (own_product, x, _) = started?;
        let own_product = own_product.await?.get(own.results[0])?;
        self.bind(&plans.last, &[vectors, &[&x, &own_product, &Array::new(arrived)?]].concat(), scalars)?.await
    }
}

type Build<'a, T, U> = dyn Fn(&mut Step<T, U>) -> sparsedag::Result<(Vec<Vector<U>>, Vec<Term>)> + 'a;

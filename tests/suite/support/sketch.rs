//! A graph that remembers its inputs' data, so that a test can build it and run it in a few lines.

use std::ops::{Deref, DerefMut};

use sparsedag::expression::Elementwise;
use sparsedag::petgraph::graph::NodeIndex;
use sparsedag::{
    Array, Bound, Coo, Data, Dense, Element, Executor, Graph, Host, Input, IntoExpr, Node, Op, Output, Outputs,
    PlanOptions, Result, Run, Scalar, Source, Triplets,
};

use super::stored::Stored;

pub struct Sketch {
    graph: Graph,
    executor: Executor,
    inputs: Vec<Box<dyn AnyInput>>,
    outputs: Vec<(String, SameOutput)>,
    /// Inputs whose bounds the graph does not let grow.
    pinned: Vec<NodeIndex>,
    pub options: PlanOptions,
    /// Whether [`run`](Self::run) tries a roomier plan too. A test that watches each run turns it off.
    pub tries_more_room: bool,
}

/// An input's data. It finds the input by name, since the graph's roomier copy has handles of its own.
struct Given<D> {
    name: String,
    input: Input<D>,
    bound: Bound,
    data: D,
}

trait AnyInput: Send + Sync {
    fn is_sparse(&self) -> bool;
    fn with_room(&self) -> (NodeIndex, Op);
    fn bind(&self, graph: &Graph, run: Run, halved: bool) -> Run;
}

impl<D: Data> AnyInput for Given<D> {
    fn is_sparse(&self) -> bool {
        Stored::of(&self.data).is_some_and(|data| data.is_sparse())
    }

    fn with_room(&self) -> (NodeIndex, Op) {
        let bound = Stored::of(&self.data).map_or(self.bound, |data| data.widen(self.bound));
        (self.input.index(), Op::input::<D>(&self.name, bound))
    }

    fn bind(&self, graph: &Graph, run: Run, halved: bool) -> Run {
        let half = halved.then(|| Stored::of(&self.data)).flatten().map(Stored::halved);
        run.bind(graph.find_input::<D>(&self.name).unwrap(), half.as_ref().unwrap_or(&self.data))
    }
}

/// Whether the output of this name has the same bits in two runs, each of its own graph.
type SameOutput = fn(&str, [(&Graph, &Outputs); 2]) -> bool;

fn same_output<D: Data>(name: &str, runs: [(&Graph, &Outputs); 2]) -> bool {
    let [a, b] = runs.map(|(graph, outputs)| outputs.get(graph.find_output::<D>(name).unwrap()).unwrap());
    Stored::of(&a).unwrap().has_the_bits_of(&Stored::of(&b).unwrap())
}

impl Sketch {
    pub fn new(executor: Executor) -> Self {
        Self {
            graph: Graph::new(),
            executor,
            inputs: Vec::new(),
            outputs: Vec::new(),
            pinned: Vec::new(),
            options: PlanOptions::new(),
            tries_more_room: !super::is_brief(),
        }
    }

    /// An input of this bound, which every run binds to `data`.
    pub fn given<D: Data>(&mut self, data: &D, bound: Bound) -> Input<D> {
        let name = format!("input {}", self.inputs.len());
        let input = self.graph.input(&name, bound);
        self.inputs.push(Box::new(Given { name, input, bound, data: data.clone() }));
        input
    }

    /// Keeps this input's bound as it is in the roomier plan.
    pub fn pin<D>(&mut self, input: Input<D>) {
        self.pinned.push(input.index());
    }

    /// As the graph's own method, and has [`run`](Self::run) compare this output between plans.
    pub fn output<S: Source>(&mut self, name: &str, source: S) -> Result<Output<S::Data>> {
        let output = self.graph.output(name, source)?;
        self.outputs.push((name.into(), same_output::<S::Data>));
        Ok(output)
    }

    pub fn array<T: Element>(&mut self, elements: &[T]) -> Input<Array<T>> {
        let array = Array::new(elements.to_vec()).unwrap();
        self.given(&array, array.bound())
    }

    pub fn dense<T: Element>(&mut self, shape: &[u32], elements: &[T]) -> Input<Dense<T>> {
        let dense = Dense::new(shape, elements.to_vec()).unwrap();
        self.given(&dense, dense.bound())
    }

    pub fn scalar<T: Element>(&mut self, value: T) -> Input<Scalar<T>> {
        self.given(&Scalar::new(value), Bound::SCALAR)
    }

    pub fn sorted<T: Element>(&mut self, matrix: &Coo<T>) -> Input<Coo<T>> {
        self.given(matrix, matrix.bound())
    }

    pub fn unsorted<T: Element>(&mut self, matrix: &Triplets<T>) -> Input<Triplets<T>> {
        self.given(matrix, matrix.bound())
    }

    pub fn bind_all(&self, run: Run) -> Run {
        self.bind_whole(&self.graph, run)
    }

    fn bind_whole(&self, graph: &Graph, run: Run) -> Run {
        self.inputs.iter().fold(run, |run, input| input.bind(graph, run, false))
    }

    /// Arrays that go with a matrix stay whole, since they tend to match its shape.
    fn bind_halves(&self, graph: &Graph, run: Run) -> Run {
        let has_matrix = self.inputs.iter().any(|input| input.is_sparse());
        self.inputs.iter().fold(run, |run, input| input.bind(graph, run, input.is_sparse() == has_matrix))
    }

    /// Compiles and runs twice, so that the run that counts finds a used instance. Outputs go to the host.
    ///
    /// A plan of roomier bounds must then give the same, just after a run of half the size. That smaller run must in
    /// turn agree with this plan's, which follows the whole one. Any of them may fail, if both plans fail alike.
    pub async fn run(&self) -> Result<Outputs> {
        let plan = self.executor.compile_with(&self.graph, self.options.clone()).await?;
        super::save_ptx(&plan);
        let first = self.bind_all(plan.run()).await;
        let whole = self.bind_all(plan.run()).to_host().await;
        assert_eq!(failure(&first), failure(&whole));
        if !self.tries_more_room {
            return whole;
        }
        drop(first);

        let roomy = self.with_room();
        let roomy_plan = self.executor.compile_with(&roomy, self.options.clone()).await.expect("a roomier plan");
        let half = self.bind_halves(&self.graph, plan.run()).to_host().await;
        self.assert_alike(&half, &roomy, &self.bind_halves(&roomy, roomy_plan.run()).to_host().await, "halved");
        self.assert_alike(&whole, &roomy, &self.bind_whole(&roomy, roomy_plan.run()).to_host().await, "whole");
        whole
    }

    fn with_room(&self) -> Graph {
        let mut dag = self.graph.dag().clone();
        let widened = self.inputs.iter().map(|input| input.with_room());
        widened.filter(|(node, _)| !self.pinned.contains(node)).for_each(|(node, input)| dag[node] = input);
        Graph::from_dag(dag).expect("a roomier graph")
    }

    fn assert_alike(&self, tight: &Result<Outputs>, roomy_graph: &Graph, roomy: &Result<Outputs>, inputs: &str) {
        assert_eq!(failure(tight), failure(roomy), "in a roomier plan, on {inputs} inputs");
        let (Ok(tight), Ok(roomy)) = (tight, roomy) else { return };
        assert!(!self.outputs.is_empty(), "outputs must be declared through the sketch");
        for (name, is_same) in &self.outputs {
            let is_same = is_same(name, [(&self.graph, tight), (roomy_graph, roomy)]);
            assert!(is_same, "{name} differs in a roomier plan, on {inputs} inputs: {tight:?} and {roomy:?}");
        }
    }

    /// As the graph's own `eval`, which [`eval`](Self::eval) hides.
    pub fn node<D: Elementwise>(&mut self, expr: impl IntoExpr<Data = D>) -> Node<D> {
        self.graph.eval(expr).unwrap()
    }

    /// Declares an expression as an output.
    pub fn deliver<D: Elementwise>(&mut self, expr: impl IntoExpr<Data = D>) -> Output<D> {
        let node = self.node(expr);
        self.output(&format!("output {}", self.outputs.len()), node).unwrap()
    }

    pub async fn compute<D: Elementwise>(mut self, expr: impl IntoExpr<Data = D>) -> Result<Host<D>> {
        let node = self.graph.eval(expr)?;
        self.eval(node).await
    }

    pub async fn eval<S: Source>(mut self, source: S) -> Result<Host<S::Data>> {
        let output = self.output("result", source)?;
        self.run().await?.host(output)
    }

    pub async fn eval_array<T: Element>(self, array: impl Source<Data = Array<T>>) -> Result<Vec<T>> {
        Ok(self.eval(array).await?.into_vec())
    }

    pub async fn eval_entries<T: Element>(self, matrix: impl Source<Data = Coo<T>>) -> Result<Vec<(u32, u32, T)>> {
        Ok(self.eval(matrix).await?.entries().collect())
    }

    pub async fn eval_pairs<K: Element, T: Element>(
        mut self,
        (keys, values): (Node<Array<K>>, Node<Array<T>>),
    ) -> Result<Vec<(K, T)>> {
        let (keys, values) = (self.output("keys", keys)?, self.output("values", values)?);
        let outputs = self.run().await?;
        let (keys, values) = (outputs.host(keys)?.into_vec(), outputs.host(values)?.into_vec());
        assert_eq!(keys.len(), values.len());
        Ok(keys.into_iter().zip(values).collect())
    }

    pub fn pairs<K: Element, T: Element>(&mut self, pairs: &[(K, T)]) -> (Input<Array<K>>, Input<Array<T>>) {
        let (keys, values): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        (self.array(&keys), self.array(&values))
    }
}

impl Deref for Sketch {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl DerefMut for Sketch {
    fn deref_mut(&mut self) -> &mut Graph {
        &mut self.graph
    }
}

/// A run's error, with the value and the limit that comparing errors leaves out.
fn failure(result: &Result<Outputs>) -> Option<(&sparsedag::Error, Option<i128>, Option<i128>)> {
    let error = result.as_ref().err()?;
    Some((error, error.cause().and_then(|cause| cause.value()), error.cause().and_then(|cause| cause.limit())))
}

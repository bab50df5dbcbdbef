//! A graph that remembers its inputs' data, so that a test can build it and run it in a few lines.

use std::ops::{Deref, DerefMut};

use sparsedag::{
    Array, Bound, Coo, Data, Dense, Element, Executor, Graph, Host, Input, Node, Outputs, PlanOptions, Result, Run,
    Scalar, Source, Triplets,
};

pub struct Sketch {
    graph: Graph,
    executor: Executor,
    binders: Vec<Box<dyn Fn(Run) -> Run + Send + Sync>>,
    pub options: PlanOptions,
}

impl Sketch {
    pub fn new(executor: Executor) -> Self {
        Self { graph: Graph::new(), executor, binders: Vec::new(), options: PlanOptions::new() }
    }

    /// An input of this bound, which every run binds to `data`.
    pub fn given<D: Data>(&mut self, data: &D, bound: Bound) -> Input<D> {
        let (input, data) = (self.graph.input(&format!("input {}", self.binders.len()), bound), data.clone());
        self.binders.push(Box::new(move |run| run.bind(input, &data)));
        input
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
        self.binders.iter().fold(run, |run, bind| bind(run))
    }

    /// Compiles and runs twice, so that the run that counts finds a used instance. Outputs go to the host.
    pub async fn run(&self) -> Result<Outputs> {
        let plan = self.executor.compile_with(&self.graph, self.options.clone()).await?;
        let first = self.bind_all(plan.run()).await;
        let second = self.bind_all(plan.run()).to_host().await;
        assert_eq!(first.as_ref().err(), second.as_ref().err());
        second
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

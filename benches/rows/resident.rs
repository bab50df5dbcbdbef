//! A graph whose inputs are uploaded once, and bound to every run.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use sparsedag::algorithms::{Operator, Preconditioner};
use sparsedag::{Array, Bound, Csr, Data, Dense, Element, Executor, Graph, Input, Run};

pub struct Resident {
    executor: Executor,
    graph: Graph,
    bindings: Vec<Arc<dyn Fn(Run) -> Run + Send + Sync>>,
}

impl Resident {
    pub fn new(executor: &Executor) -> Self {
        Self { executor: executor.clone(), graph: Graph::new(), bindings: Vec::new() }
    }

    pub async fn given<D: Data>(&mut self, data: &D, bound: Bound) -> Input<D> {
        let input = self.graph.input(&format!("input {}", self.bindings.len()), bound);
        let data = self.executor.upload(data).await.unwrap();
        self.bindings.push(Arc::new(move |run| run.bind(input, &data)));
        input
    }

    pub async fn array<T: Element>(&mut self, elements: &[T]) -> Input<Array<T>> {
        self.given(&Array::new(elements.to_vec()).unwrap(), Bound::array(elements.len())).await
    }

    pub async fn dense<T: Element>(&mut self, elements: &[T], width: u32) -> Input<Dense<T>> {
        let dense = Dense::new(&[elements.len() as u32 / width, width], elements.to_vec()).unwrap();
        self.given(&dense, dense.bound()).await
    }

    pub async fn matrix<T: Element>(&mut self, matrix: &Csr<T>) -> Input<Csr<T>> {
        self.given(matrix, matrix.bound()).await
    }

    pub fn preconditioner(&mut self, preconditioner: Preconditioner<f64>) -> Operator<f64> {
        let input = preconditioner.input(&mut self.graph, &format!("input {}", self.bindings.len()));
        let operator = input.operator();
        self.bindings.push(Arc::new(move |run| input.bind(run, &preconditioner).unwrap()));
        operator
    }

    /// Compiles it, and gives what starts a run.
    pub async fn runs(self) -> impl Fn() -> Run {
        self.runs_so_far().await
    }

    /// As [`runs`](Self::runs), for a graph that is to have more added.
    pub async fn runs_so_far(&self) -> impl Fn() -> Run + use<> {
        let (plan, bindings) = (self.executor.compile(&self.graph).await.unwrap(), self.bindings.clone());
        move || bindings.iter().fold(plan.run(), |run, bind| bind(run))
    }
}

impl Deref for Resident {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl DerefMut for Resident {
    fn deref_mut(&mut self) -> &mut Graph {
        &mut self.graph
    }
}

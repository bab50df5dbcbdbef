//! One line of the table, made into both a plan's graph and a call.

use futures::future::BoxFuture;
use sparsedag::{Bound, Data, Executor, Graph, Input, Node, Outputs, Result, Run};

use super::digest::{Digest, Digested};
use super::operands::Operands;

type Boxed = Box<dyn Digested>;

pub struct Case {
    pub name: &'static str,
    pub plan: fn(&mut Planner, &Operands) -> Result<()>,
    pub call: fn(&Executor, &Operands) -> BoxFuture<'static, Result<Boxed>>,
}

/// Makes `name(operands) => ops;` a [`Case`]. The ops can use the graph and the sizes, by the two names given first.
macro_rules! cases {
    (|$graph:ident, $sizes:ident| $($name:ident($($operand:ident),*) => $ops:expr;)*) => {
        &[$(Case {
            name: stringify!($name),
            plan: |planner, operands| {
                $(let $operand = planner.input(stringify!($operand), &operands.$operand, operands.$operand.bound());)*
                #[allow(unused_variables)]
                let $sizes = operands.sizes;
                let $graph = &mut planner.graph;
                let results: Result<_> = $ops;
                results?.add_to(planner)
            },
            call: |executor, operands| {
                #[allow(unused_variables)]
                let call = executor.call_with(
                    ($(&operands.$operand,)*),
                    operands.sizes,
                    |$graph, ($($operand,)*), $sizes| $ops,
                );
                Box::pin(async { Ok(Box::new(call.await?) as _) })
            },
        }),*]
    };
}

type Reader = Box<dyn Fn(&Outputs) -> Result<Boxed> + Send + Sync>;

/// A graph, with the data for its inputs and a way to read each output.
#[derive(Default)]
pub struct Planner {
    pub graph: Graph,
    bindings: Vec<Box<dyn Fn(Run) -> Run + Send + Sync>>,
    readers: Vec<Reader>,
}

impl Planner {
    pub fn input<D: Data>(&mut self, name: &str, data: &D, bound: Bound) -> Input<D> {
        let (input, data) = (self.graph.input(name, bound), data.clone());
        self.bindings.push(Box::new(move |run| run.bind(input, &data)));
        input
    }

    pub fn bind(&self, run: Run) -> Run {
        self.bindings.iter().fold(run, |run, bind| bind(run))
    }

    pub async fn digests(&self, outputs: &Outputs) -> Result<Vec<Digest>> {
        let mut digests = Vec::new();
        for read in &self.readers {
            digests.extend(read(outputs)?.digests().await?);
        }
        Ok(digests)
    }
}

/// What a case's ops give: a node, or a pair.
pub trait Results {
    fn add_to(self, planner: &mut Planner) -> Result<()>;
}

impl<D: Data + Digested> Results for Node<D> {
    fn add_to(self, planner: &mut Planner) -> Result<()> {
        let output = planner.graph.output(&format!("result {}", planner.readers.len()), self)?;
        planner.readers.push(Box::new(move |outputs| Ok(Box::new(outputs.get(output)?))));
        Ok(())
    }
}

impl<A: Results, B: Results> Results for (A, B) {
    fn add_to(self, planner: &mut Planner) -> Result<()> {
        self.0.add_to(planner)?;
        self.1.add_to(planner)
    }
}

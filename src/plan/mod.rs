//! From a graph to something that can run: rewrite, schedule, lay out memory, lower. All of it is pure functions.

mod describe;
mod flow;
mod fusions;
mod layout;
mod lowered;
#[cfg(test)]
mod properties;
mod rewrite;
mod schedule;
mod steps;

use std::ops::Range;
use std::sync::Arc;

use petgraph::graph::NodeIndex;
use smallvec::SmallVec;

use self::flow::Flow;
use self::layout::Layout;
pub(crate) use self::lowered::{Footprint, Lowered, Storage};
pub(crate) use self::schedule::Schedule;
use crate::data::{DType, Kind, Spec, Value};
use crate::error::{Cause, Error, Result};
use crate::graph::{Graph, Operation, Port};
use crate::launch::Target;

/// An input or an output.
#[derive(Debug)]
pub(crate) struct Terminal {
    pub name: String,
    pub node: NodeIndex,
    pub value: usize,
}

/// A node that survived rewriting.
#[derive(Debug)]
pub(crate) struct Task {
    pub label: String,
    pub operation: Arc<dyn Operation>,
    pub inputs: Vec<usize>,
    pub outputs: Range<usize>,
    pub output_types: SmallVec<[DType; 2]>,
}

/// What to compute. Values are numbered: the inputs, then each task's results.
#[derive(Debug)]
pub(crate) struct Tasks {
    pub inputs: Vec<Terminal>,
    /// Each comes after its operands, and otherwise in the order of the graph's nodes. Of two failures, the earlier
    /// task's is reported.
    pub tasks: Vec<Task>,
    pub outputs: Vec<Terminal>,
}

/// A compiled graph, which any backend can run at any size within its bounds.
#[derive(Debug)]
pub(crate) struct Program {
    /// The graph that it came from, whose handles it accepts.
    graph: u64,
    pub work: Tasks,
    /// What each input is bound to before the user binds any: a constant's value, or nothing.
    pub presets: Vec<Option<Value>>,
    pub schedule: Schedule,
    layout: Layout,
    target: Target,
    /// The program at its inputs' bounds.
    pub at_bounds: Arc<Lowered>,
}

/// A list with an item for each task or value. A run of new sizes makes several, and a small plan need not allocate them.
type Few<T> = smallvec::SmallVec<[T; 8]>;

/// Eight classes for each power of two, and more where a step would take megabytes.
fn size_class(len: usize) -> usize {
    len.next_multiple_of(((1 << len.max(1).ilog2()) / 8).clamp(1, 1 << 17))
}

impl Program {
    pub fn compile(graph: &Graph, target: Target, streams: usize, optimise: bool) -> Result<Self> {
        let mut flow = Flow::of(graph)?;
        if optimise {
            rewrite::optimise(&mut flow, fusions::FUSIONS);
            rewrite::optimise(&mut flow, fusions::LAST_FUSIONS);
        }
        let (work, bounds) = flow.into_tasks();
        let draft = work.lower(bounds.iter().map(|&bound| (bound, bound.capacity)), target)?;
        let schedule = Schedule::new(&work.parents(), &draft.costs(&work), streams);
        let layout = Layout::new(&draft.lifetimes(&work), &schedule);
        let at_bounds = Arc::new(draft.finish(&work, &schedule, &layout));
        let presets = work.inputs.iter().map(|input| graph.dag()[input.node].constant_value().cloned()).collect();
        Ok(Self { graph: graph.id(), work, presets, schedule, layout, target, at_bounds })
    }

    /// Passes one value of any type and size straight through, which is all that an upload or a download is.
    pub fn identity(target: Target) -> Self {
        let mut graph = Graph::new();
        let data = graph.input_like("data", Spec::array(DType::U8, 0));
        graph.output_of("data", data).expect("an input can be an output");
        Self::compile(&graph, target, 1, false).expect("there is nothing to go wrong")
    }

    pub fn input_index(&self, port: Port) -> Result<usize> {
        self.find(&self.work.inputs, port, "input")
    }

    pub fn output_index(&self, port: Port) -> Result<usize> {
        self.find(&self.work.outputs, port, "output")
    }

    fn find(&self, terminals: &[Terminal], port: Port, role: &str) -> Result<usize> {
        let refusal = |cause| Error::at(format!("{role}#{}", port.node.index()), cause);
        if port.graph != self.graph {
            return Err(refusal(Cause::ForeignHandle));
        }
        terminals.binary_search_by_key(&port.node, |terminal| terminal.node).map_err(|_| refusal(Cause::NotInPlan))
    }

    /// The program at the sizes of one run's inputs.
    pub fn lower(&self, inputs: &[Spec]) -> Result<Lowered> {
        self.lower_with(inputs.iter().map(|&input| (input, input.capacity)))
    }

    /// The same, with each capacity rounded up to its size class. Runs within a class have the same grids and offsets, so
    /// only the launches that are given an input's length differ.
    pub fn lower_in_class(&self, inputs: &[Spec]) -> Result<Lowered> {
        if self.work.tasks.is_empty() || self.work.tasks.iter().any(|task| task.operation.needs_exact_sizes()) {
            return self.lower(inputs);
        }
        self.lower_with(inputs.iter().zip(&self.at_bounds.values).map(|(&input, bound)| {
            // A dense array's capacity is part of its shape.
            let class = if input.kind == Kind::Dense { input.capacity } else { size_class(input.capacity) };
            (input.with_capacity(class.min(bound.spec.capacity)), input.capacity)
        }))
    }

    fn lower_with(&self, inputs: impl Iterator<Item = (Spec, usize)>) -> Result<Lowered> {
        Ok(self.work.lower(inputs, self.target)?.finish(&self.work, &self.schedule, &self.layout))
    }
}

impl Tasks {
    /// The task that makes a value, unless it is an input.
    pub fn maker(&self, value: usize) -> Option<usize> {
        (value >= self.inputs.len()).then(|| self.tasks.partition_point(|task| task.outputs.end <= value))
    }

    fn parents(&self) -> Vec<Vec<usize>> {
        self.tasks.iter().map(|task| task.inputs.iter().filter_map(|&value| self.maker(value)).collect()).collect()
    }
}

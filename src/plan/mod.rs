//! From a graph to something that can run: rewrite, schedule, lay out memory, lower. All of it is pure functions.

mod compile;
mod control_flow;
mod describe;
mod flat;
mod fusions;
mod import;
mod layout;
mod lower;
mod lowered;
mod phases;
#[cfg(test)]
mod properties;
mod published;
mod rewrite;
mod schedule;
mod steps;
mod updates;

use std::ops::{Deref, Range};
use std::sync::Arc;

use petgraph::graph::NodeIndex;
use smallvec::SmallVec;

use self::compile::Compiler;
use self::control_flow::Assumptions;
pub(crate) use self::control_flow::ControlFlow;
use self::flat::FlatGraph;
use self::layout::Layout;
use self::lowered::as_inputs;
pub(crate) use self::lowered::{Footprint, Lowered, LoweredBody, Storage};
use self::phases::Phases;
pub(crate) use self::published::{Halt, Published};
pub(crate) use self::schedule::Schedule;
pub(crate) use self::updates::Update;
use crate::data::{DType, Kind, Spec, Value};
use crate::error::{Cause, Error, Result};
use crate::graph::{Generates, Graph, Operation, Port};
use crate::launch::{Reports, Target};

/// An input or an output.
#[derive(Debug)]
pub(crate) struct Terminal {
    pub name: String,
    pub node: NodeIndex,
    pub value: usize,
    /// For an input that no user binds, its value.
    pub constant: Option<Value>,
    /// Whether it is an output that always goes to the host.
    pub on_host: bool,
    /// For an output that goes to a variable, the input to which that is bound.
    pub updates: Option<usize>,
}

/// A node that survived rewriting.
#[derive(Debug)]
pub(crate) struct Task {
    pub label: String,
    pub kind: TaskKind,
    pub inputs: Vec<usize>,
    /// What errors call each operand, and its type.
    sources: Vec<(String, DType)>,
    pub outputs: Range<usize>,
    pub output_types: SmallVec<[DType; 2]>,
    /// Whether it is a *commit*, which may write its result over its first operand, a variable. A commit cannot fail, and
    /// follows every task that can.
    pub commits: bool,
}

#[derive(Debug)]
pub(crate) enum TaskKind {
    Op(Arc<dyn Operation>),
    ControlFlow(ControlFlow),
}

impl Task {
    pub fn operation(&self) -> Option<&dyn Operation> {
        if let TaskKind::Op(operation) = &self.kind { Some(&**operation) } else { None }
    }

    fn is_loop(&self) -> bool {
        matches!(self.kind, TaskKind::ControlFlow(ControlFlow::Repeat { .. }))
    }

    /// Whether it is a loop or has one inside, and so may pause.
    fn has_loops(&self) -> bool {
        self.is_loop() || self.bodies().iter().any(|body| body.work.has_loops)
    }

    /// Whether the task launches a user's kernels, which take no `Step` and so cannot skip.
    pub fn is_custom(&self) -> bool {
        self.operation().is_some_and(|operation| !operation.is_built_in())
    }

    pub fn bodies(&self) -> Vec<&Arc<Routine>> {
        if let TaskKind::ControlFlow(control) = &self.kind { control.bodies() } else { Vec::new() }
    }
}

/// What to compute. Values are numbered: the inputs, then each task's results.
#[derive(Debug)]
pub(crate) struct Tasks {
    pub inputs: Vec<Terminal>,
    /// Each task comes after its operands, and otherwise in the order of the graph's nodes. If two tasks fail, the
    /// earlier one's error is reported.
    pub tasks: Vec<Task>,
    pub outputs: Vec<Terminal>,
    /// Whether any task is a loop, or contains one at any depth.
    pub has_loops: bool,
}

/// The tasks of a program or of a body, with their streams and their buffers' places.
#[derive(Debug)]
pub(crate) struct Routine {
    pub work: Tasks,
    pub schedule: Schedule,
    pub phases: Phases,
    layout: Layout,
}

/// A compiled graph, which any backend can run at any size within its bounds.
#[derive(Debug)]
pub(crate) struct Program {
    /// The graph that it came from, whose handles it accepts.
    graph: u64,
    routine: Routine,
    target: Target,
    needs_exact_sizes: bool,
    /// Its own streams, and those of its bodies.
    pub streams_in_all: usize,
    /// A rough bound on the cost of lowering the program, in tasks lowered.
    pub lowering_effort: usize,
    /// Whether some matrix is padded to a reservation's capacity, so that every run pays for that whole capacity.
    pub pads_to_reservations: bool,
    /// The program at its inputs' bounds, with each reservation at its first guess.
    pub at_bounds: Arc<Lowered>,
    pub updates: Vec<Update>,
}

impl Deref for Program {
    type Target = Routine;

    fn deref(&self) -> &Routine {
        &self.routine
    }
}

/// Kernels write a result for the host straight to its memory up to this size. Larger ones are quicker to copy afterwards.
const MOST_WRITTEN_TO_HOST: usize = 256 << 10;

/// A list with an item per task or value. Each lowering makes several, and this keeps a small plan's off the heap.
type Few<T> = smallvec::SmallVec<[T; 8]>;

/// Rounds up to one of eight sizes per power of two, or more finely where that would waste megabytes.
fn size_class(len: usize) -> usize {
    len.next_multiple_of(((1 << len.max(1).ilog2()) / 8).clamp(1, 1 << 17))
}

impl Program {
    pub fn compile(graph: &Graph, target: Target, streams: usize, optimise: bool) -> Result<Self> {
        let (routine, partial) = Compiler { target, streams, optimise }.whole(FlatGraph::of(graph)?)?;
        let at_bounds = Arc::new(partial.finish(&routine, lowered::Ending::Published));
        let needs_exact_sizes = routine.work.tasks.is_empty() || routine.work.has_op(|op| op.needs_exact_sizes());
        let mut program = Self {
            graph: graph.id(),
            streams_in_all: routine.streams_in_all(),
            lowering_effort: routine.work.lowering_effort(),
            updates: Update::all_of(&routine.work, &at_bounds),
            routine,
            target,
            needs_exact_sizes,
            pads_to_reservations: false,
            at_bounds,
        };
        program.pads_to_reservations = program.has_other_shapes_without_room();
        Ok(program)
    }

    fn has_other_shapes_without_room(&self) -> bool {
        let reservations = self.at_bounds.reports.reservations.len();
        let bounds = Vec::from_iter(self.at_bounds.values[..self.work.inputs.len()].iter().map(|input| input.spec));
        let is_other = |least: Lowered| least.matrix_shapes() != self.at_bounds.matrix_shapes();
        reservations > 0 && self.lower(&bounds, &vec![1; reservations]).is_ok_and(is_other)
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

    /// The program at the sizes of one run's inputs, with these capacities for its reservations.
    pub fn lower(&self, inputs: &[Spec], wanted: &[usize]) -> Result<Lowered> {
        self.lower_with(inputs.iter().map(|&input| (input, input.capacity)), wanted)
    }

    /// As `lower`, with each capacity rounded up to its size class. Runs within a class have the same grids and
    /// offsets, so only the launches that are given an input's length differ.
    pub fn lower_in_class(&self, inputs: &[Spec], wanted: &[usize]) -> Result<Lowered> {
        if self.needs_exact_sizes {
            return self.lower(inputs, wanted);
        }
        let classed = inputs.iter().zip(&self.at_bounds.values).map(|(&input, bound)| {
            // A dense array's capacity is part of its shape.
            let class = if input.kind == Kind::Dense { input.capacity } else { size_class(input.capacity) };
            (input.with_capacity(class.min(bound.spec.capacity)), input.capacity)
        });
        self.lower_with(classed, wanted)
    }

    fn lower_with(&self, inputs: impl Iterator<Item = (Spec, usize)>, wanted: &[usize]) -> Result<Lowered> {
        let reports = Reports::new(wanted.into());
        let partial = self.work.lower(as_inputs(inputs), (self.target, &mut Assumptions::default()), reports, &[])?;
        let lowered = partial.finish(self, lowered::Ending::Published);
        debug_assert!(lowered.has_the_gates_of(&self.at_bounds), "a gate's place depends on the run's sizes");
        Ok(lowered)
    }
}

impl Routine {
    fn streams_in_all(&self) -> usize {
        let bodies = self.work.tasks.iter().flat_map(Task::bodies);
        self.schedule.streams + bodies.map(|body| body.streams_in_all()).sum::<usize>()
    }
}

impl Tasks {
    /// Whether `holds` is true of any op, including those in bodies.
    pub fn has_op(&self, holds: fn(&dyn Operation) -> bool) -> bool {
        let in_bodies = |task: &Task| task.bodies().iter().any(|body| body.work.has_op(holds));
        self.tasks.iter().any(|task| task.operation().map_or_else(|| in_bodies(task), holds))
    }

    /// Whether this is the body of a [resumable](Operation::as_resumable) op.
    pub fn is_resumable(&self) -> bool {
        self.tasks.iter().filter_map(Task::operation).any(|operation| operation.as_resumable().is_some())
    }

    /// The tasks that have a generated kernel, including those in bodies.
    pub fn generated<'a>(&'a self) -> Vec<(&'a Task, Arc<dyn Generates>)> {
        let of_task = |task: &'a Task| match &task.kind {
            TaskKind::Op(operation) => Vec::from_iter(operation.clone().as_generating().map(|op| (task, op))),
            _ => task.bodies().into_iter().flat_map(|body| body.work.generated()).collect(),
        };
        self.tasks.iter().flat_map(of_task).collect()
    }

    fn lowering_effort(&self) -> usize {
        self.tasks
            .iter()
            .map(|task| if let TaskKind::ControlFlow(control) = &task.kind { control.lowering_effort() } else { 1 })
            .sum()
    }

    /// The task that makes a value, unless it is an input.
    pub fn maker(&self, value: usize) -> Option<usize> {
        (value >= self.inputs.len()).then(|| self.tasks.partition_point(|task| task.outputs.end <= value))
    }

    fn parents_of(&self, task: &Task) -> impl Iterator<Item = usize> {
        task.inputs.iter().filter_map(|&value| self.maker(value))
    }

    /// The tasks that must end before this one starts.
    fn must_precede(&self, task: &Task) -> Vec<usize> {
        match task.commits {
            true => (0..self.tasks.len()).filter(|&other| !self.tasks[other].commits).collect(),
            false => self.parents_of(task).collect(),
        }
    }
}

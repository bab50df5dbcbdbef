//! From a flat graph to a routine: rewriting, numbering the values, scheduling and layout.

use std::sync::Arc;

use super::control_flow::{Assumptions, ControlFlow};
use super::flat::{Bodies, FlatGraph, FlatOutput, Wire};
use super::layout::Layout;
use super::lowered::{PartialLowering, at_bounds};
use super::phases::Phases;
use super::{Routine, Schedule, Task, TaskKind, Tasks, Terminal, fusions, rewrite};
use crate::data::Spec;
use crate::error::Result;
use crate::launch::{Reports, Target};

#[derive(Clone, Copy)]
pub(super) struct Compiler {
    pub target: Target,
    pub streams: usize,
    pub optimise: bool,
}

impl Compiler {
    /// Compiles the outermost graph. Also returns its partial lowering at the inputs' bounds.
    pub fn whole(self, mut flat: FlatGraph) -> Result<(Routine, PartialLowering)> {
        fusions::copy_small_host_outputs(&mut flat)?;
        self.rewrite(&mut flat);
        if self.optimise && flat.has_fixed_bounds() {
            rewrite::optimise(&mut flat, fusions::WITHIN_BOUNDS);
        }
        fusions::find_commits(&mut flat)?;
        fusions::check_updates(&mut flat)?;
        self.routine(flat, false)
    }

    fn rewrite(self, flat: &mut FlatGraph) {
        if self.optimise {
            fusions::apply(flat);
        }
    }

    fn routine(self, mut flat: FlatGraph, is_pass: bool) -> Result<(Routine, PartialLowering)> {
        let mut order = if self.optimise { fusions::join_formulas(&mut flat, is_pass)? } else { flat.in_order() };
        order.sort_by_key(|&node| flat.nodes[node].commits);
        let (work, bounds) = self.tasks(flat, &order)?;
        let partial =
            work.lower(at_bounds(&bounds), (self.target, &mut Assumptions::default()), Reports::default(), &[])?;
        let parents = Vec::from_iter(work.tasks.iter().map(|task| work.must_precede(task)));
        let schedule = Schedule::new(&parents, &partial.costs(&work), self.streams);
        let layout = Layout::new(&partial.lifetimes(&work), &schedule);
        let phases = Phases::new(&work, &schedule);
        Ok((Routine { work, schedule, phases, layout }, partial))
    }

    fn control_flow(self, bodies: Bodies) -> Result<ControlFlow> {
        match bodies {
            Bodies::Branch(graphs) => {
                let [if_true, if_false] = graphs.map(|mut flat| {
                    self.rewrite(&mut flat);
                    self.routine(flat, false).map(|(routine, _)| Arc::new(routine))
                });
                Ok(ControlFlow::Branch([if_true?, if_false?]))
            }
            Bodies::Repeat(mut flat) => {
                self.rewrite(&mut flat);
                let (once, rest) = flat.clone().split_invariant();
                let (preheader, partial) = self.routine(once, false)?;
                // Entering a preheader takes microseconds, which pays only if it takes a kernel out of the loop.
                let preheader =
                    partial.launches.iter().any(|launches| !launches.is_empty()).then(|| Arc::new(preheader));
                let (body, partial) = self.routine(if preheader.is_some() { rest } else { flat }, true)?;
                Ok(ControlFlow::repeat(preheader, body, &partial))
            }
        }
    }

    /// Turns these nodes into tasks, in this order. Also returns the inputs' bounds.
    fn tasks(self, mut flat: FlatGraph, order: &[usize]) -> Result<(Tasks, Vec<Spec>)> {
        let (mut inputs, mut tasks, mut bounds) = (Vec::new(), Vec::new(), Vec::new());
        let mut first_values = vec![0; flat.nodes.len()];
        let mut values = 0;
        for &index in order {
            let control = flat.nodes[index].bodies.take().map(|bodies| self.control_flow(*bodies)).transpose()?;
            let node = &flat.nodes[index];
            let label = node.origin.label.clone();
            let outputs = values..values + node.specs.len();
            (first_values[index], values) = (outputs.start, outputs.end);
            if let Some(kind) = node.operation.clone().map(TaskKind::Op).or(control.map(TaskKind::ControlFlow)) {
                let inputs = node.operands.iter().map(|wire| first_values[wire.node] + wire.port).collect();
                let output_types = node.specs.iter().map(|spec| spec.dtype).collect();
                let shown = |wire: &Wire| (flat.nodes[wire.node].origin.label.clone(), flat.spec(*wire).dtype);
                let sources = node.shown_operands.as_ref().unwrap_or(&node.operands).iter().map(shown).collect();
                tasks.push(Task { label, kind, inputs, sources, outputs, output_types, commits: node.commits });
            } else {
                let (constant, value) = (node.constant.clone(), outputs.start);
                inputs.push(Terminal {
                    name: label,
                    node: node.origin.index,
                    value,
                    constant,
                    on_host: false,
                    updates: None,
                });
                bounds.push(node.specs[0]);
            }
        }
        let output = |FlatOutput { origin, wire, on_host, updates }| Terminal {
            name: origin.label,
            node: origin.index,
            value: first_values[wire.node] + wire.port,
            constant: None,
            on_host,
            updates: updates.map(|input| first_values[input.node]),
        };
        let mut outputs: Vec<_> = flat.outputs.into_iter().map(output).collect();
        outputs.sort_by_key(|output| output.node);
        let has_loops = tasks.iter().any(Task::has_loops);
        Ok((Tasks { inputs, tasks, outputs, has_loops }, bounds))
    }
}

//! Lowering each of a routine's tasks in turn.

use smallvec::SmallVec;

use super::control_flow::{Assumptions, Site, guard};
use super::lowered::PartialLowering;
use super::{Few, Task, TaskKind, Tasks};
use crate::abi;
use crate::data::Spec;
use crate::error::{Cause, Error, Result};
use crate::graph::{Operation, Sizing};
use crate::launch::{Demands, Destination, DeviceValue, LoweredNode, Lowering, Reports, Target};
use crate::panics::catch_panic;

impl Tasks {
    /// `reports` holds what the run has reserved so far, and `destinations` where the first outputs may be made.
    pub(super) fn lower(
        &self,
        inputs: impl Iterator<Item = DeviceValue>,
        (target, assumptions): (Target, &mut Assumptions),
        reports: Reports,
        destinations: &[Option<Destination>],
    ) -> Result<PartialLowering> {
        let (task_count, value_count) = (self.tasks.len(), self.tasks.last().map_or(0, |task| task.outputs.end));
        let mut partial = PartialLowering {
            values: Vec::with_capacity(value_count),
            launches: Vec::with_capacity(task_count),
            bodies: Vec::new(),
            demands: Demands {
                buffers: Vec::with_capacity(task_count + value_count),
                length_words: if self.has_loops { abi::PHASE_WORDS as usize } else { 0 },
                reports,
                ..Demands::default()
            },
            makers: Few::with_capacity(task_count + value_count),
            reservations_before: Few::with_capacity(task_count),
            has_predictable_time: true,
        };
        partial.values.extend(inputs);
        let destination_of = |value: usize| {
            self.outputs.iter().zip(destinations).find_map(|(output, to)| to.filter(|_| output.value == value))
        };
        for (index, task) in self.tasks.iter().enumerate() {
            let operands: SmallVec<[_; 4]> = task.inputs.iter().map(|&value| partial.values[value].clone()).collect();
            partial.reservations_before.push(partial.demands.reports.reservations.len());
            let (results, mut launches) = match &task.kind {
                TaskKind::Op(operation) => {
                    let own = if task.commits && operands[0].is_writable {
                        vec![Some(Destination { elements: operands[0].values(), capacity: operands[0].spec.capacity })]
                    } else {
                        Vec::from_iter(task.outputs.clone().filter(|_| !destinations.is_empty()).map(destination_of))
                    };
                    let sizes = operands.iter().map(|operand| (operand.spec, Some(operand.tightest().capacity)));
                    let lowered = task.lower(&**operation, (&operands, &own), target, &mut partial.demands);
                    let specs: SmallVec<[_; 4]> = operands.iter().map(|operand| operand.spec).collect();
                    partial.has_predictable_time &= operation.has_predictable_time(&specs);
                    lowered.map_err(|cause| task.error(cause, sizes))?
                }
                TaskKind::ControlFlow(control) => {
                    let site = Site {
                        label: &task.label,
                        operands: &operands,
                        target,
                        assumptions,
                        bodies: &mut partial.bodies,
                    };
                    control.lower(site, &mut partial.demands)?
                }
            };
            if self.has_loops && task.is_custom() {
                guard(&mut launches, &mut partial.demands.reports);
            }
            partial.values.extend(results);
            partial.launches.push(launches);
            partial.makers.resize(partial.demands.buffers.len(), index);
        }
        Ok(partial)
    }
}

impl Task {
    /// The error for a failure of this task. Each operand comes with its length, if that is known.
    pub fn error(&self, cause: Cause, operands: impl Iterator<Item = (Spec, Option<usize>)>) -> Error {
        let fed = self.sources.iter().zip(operands).map(|((name, dtype), (spec, len))| {
            let spec = spec.with_dtype(*dtype);
            (name, len.map_or_else(|| spec.type_name(), |len| spec.with_capacity(len).describe()))
        });
        let of_part = self.operation().and_then(|operation| operation.error_of_part(&cause));
        of_part.unwrap_or_else(|| Error::at(&self.label, cause).fed_by(fed))
    }

    fn lower(
        &self,
        operation: &dyn Operation,
        (operands, destinations): (&[DeviceValue], &[Option<Destination>]),
        target: Target,
        demands: &mut Demands,
    ) -> Result<LoweredNode, Cause> {
        let inputs: SmallVec<[_; 4]> = operands.iter().map(|operand| operand.spec).collect();
        let specs = operation.infer_again(&inputs, &self.output_types, demands.reports.wanted_after(0))?;
        let is_reserved = matches!(operation.sizing(&inputs), Sizing::Reserved(_));
        let need = is_reserved.then(|| demands.reports.reserve(&self.label, &specs[0]));
        let mut node = Lowering::new(target, operands, &specs, demands);
        (node.need, node.destinations) = (need, destinations);
        catch_panic(|| operation.lower(&mut node)).map_err(Cause::Panicked)?;
        node.finish()
    }
}

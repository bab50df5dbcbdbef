//! Loops and branches on the CPU.

use crate::backend::Times;
use crate::backend::cpu::execution::{LoweredRoutine, Runner};
use crate::data::{Element, Scalar, Value, Wrapper};
use crate::graph::Values;
use crate::plan::{ControlFlow, Halt, Lowered, LoweredBody};

fn scalar<T: Element>(value: &Value) -> T {
    value.values().as_slice()[0]
}

/// Receives a body's index and its task times, once for each pass.
type Note<'a> = &'a (dyn Fn(usize, Times) + Sync);

impl Runner<'_> {
    async fn run_body(
        &self,
        (index, body): (usize, &LoweredBody),
        inputs: Vec<Value>,
        note: Note<'_>,
    ) -> Result<Vec<Value>, Halt> {
        let (outputs, times) =
            self.run(LoweredRoutine { routine: &body.routine, lowered: &body.lowered }, inputs).await?;
        note(index, times);
        Ok(outputs)
    }

    /// Runs the loop or branch that is task number `task` of `lowered`.
    pub(super) async fn run_control_flow(
        &self,
        control: &ControlFlow,
        (lowered, task): (&Lowered, usize),
        mut inputs: Vec<Value>,
        note: Note<'_>,
    ) -> Result<Values, Halt> {
        let bodies = Vec::from_iter(lowered.bodies_of(task));
        let condition: bool = scalar(&inputs.pop().expect("the ports were counted"));
        if let ControlFlow::Branch([if_true, _]) = control {
            let second = inputs.split_off(if_true.work.inputs.len());
            let (body, inputs) = if condition { (bodies[0], inputs) } else { (bodies[1], second) };
            return self.run_body(body, inputs, note).await.map(Values::from);
        }

        let most: u32 = scalar(&inputs.pop().expect("the ports were counted"));
        let (&body, preheader) = bodies.split_last().expect("a loop has a body");
        let mut invariants = inputs.split_off(body.1.routine.work.outputs.len() - 1);
        let (mut carried, mut passes, mut converged) = (inputs, 0, condition);
        while !converged && passes < most {
            self.pause_if_asked().await;
            let in_pass = |halt| match halt {
                Halt::Failed(error) if body.1.fails_in_a_pass => Halt::Failed(error.in_pass(passes)),
                _ => halt,
            };
            if let (&[once], 0) = (preheader, passes) {
                invariants
                    .extend(self.run_body(once, [&carried[..], &invariants].concat(), note).await.map_err(in_pass)?);
            }
            // The body is given the only handles to the carried values, so that it can update them in place.
            carried.extend_from_slice(&invariants);
            carried = self.run_body(body, carried, note).await.map_err(in_pass)?;
            (passes, converged) = (passes + 1, scalar(&carried.pop().expect("a body gives its condition last")));
            for (index, next) in carried.iter().enumerate() {
                self.claim(lowered.reservations_before[task] + index, next.len() as u64)?;
            }
        }
        let progress = [Scalar::new(passes).into_value(), Scalar::new(converged).into_value()];
        Ok(carried.into_iter().chain(progress).collect())
    }
}

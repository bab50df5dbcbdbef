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
        inputs: &[Value],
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
        operands: &[Value],
        note: Note<'_>,
    ) -> Result<Values, Halt> {
        let bodies = Vec::from_iter(lowered.bodies_of(task));
        let (inputs, most, mut converged) = match (control, operands) {
            (ControlFlow::Branch([if_true, _]), [inputs @ .., condition]) => {
                let (first, second) = inputs.split_at(if_true.work.inputs.len());
                let (body, inputs) = if scalar(condition) { (bodies[0], first) } else { (bodies[1], second) };
                return self.run_body(body, inputs, note).await.map(Values::from);
            }
            (ControlFlow::Repeat { .. }, [inputs @ .., most, done]) => {
                (inputs, scalar::<u32>(most), scalar::<bool>(done))
            }
            _ => unreachable!("the ports were counted"),
        };

        let (&body, preheader) = bodies.split_last().expect("a loop has a body");
        let carried = body.1.routine.work.outputs.len() - 1;
        let mut inputs = inputs.to_vec();
        let mut passes = 0;
        while !converged && passes < most {
            self.pause_if_asked().await;
            let in_pass =
                |halt| if let Halt::Failed(error) = halt { Halt::Failed(error.in_pass(passes)) } else { halt };
            if let (&[once], 0) = (preheader, passes) {
                inputs.extend(self.run_body(once, &inputs, note).await.map_err(in_pass)?);
            }
            let outputs = self.run_body(body, &inputs, note).await.map_err(in_pass)?;
            for (index, next) in outputs[..carried].iter().enumerate() {
                self.claim(lowered.reservations_before[task] + index, next.len() as u64)?;
                inputs[index] = next.clone();
            }
            (passes, converged) = (passes + 1, scalar(&outputs[carried]));
        }
        let progress = [Scalar::new(passes).into_value(), Scalar::new(converged).into_value()];
        Ok(inputs.into_iter().take(carried).chain(progress).collect())
    }
}

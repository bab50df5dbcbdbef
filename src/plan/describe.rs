//! A program, for people to read.

use std::fmt::Write;

use super::{Lowered, Program, Routine};
use crate::graph::quoted;

impl Program {
    /// Each generated kernel as a module, with the label of its task.
    pub fn ptx(&self) -> Vec<(String, String)> {
        self.work.generated().into_iter().map(|(task, op)| (task.label.clone(), op.ptx(self.target))).collect()
    }
}

impl Routine {
    /// Each loop's label and the kernels in one of its passes, with a loop's inner loops after it.
    pub fn kernels_a_pass(&self, lowered: &Lowered) -> Vec<(String, usize)> {
        let mut loops = Vec::new();
        for (index, task) in self.work.tasks.iter().enumerate() {
            let bodies = || lowered.bodies_of(index).map(|(_, body)| body);
            loops.extend(
                bodies().last().filter(|_| task.is_loop()).map(|pass| (task.label.clone(), pass.lowered.launch_count)),
            );
            loops.extend(bodies().flat_map(|body| body.routine.kernels_a_pass(&body.lowered)));
        }
        loops
    }

    pub fn to_dot(&self) -> String {
        let mut dot = String::from("digraph schedule {\n  node [shape=box];\n");
        self.write_dot("", &mut dot);
        dot + "}\n"
    }

    fn write_dot(&self, prefix: &str, dot: &mut String) {
        for stream in 0..self.schedule.streams {
            let _ = writeln!(dot, "  subgraph cluster_{prefix}{stream} {{\n    label=\"stream {stream}\";");
            for &task in self.schedule.order.iter().filter(|&&task| self.schedule.assignments[task].stream == stream) {
                let label = quoted(&self.work.tasks[task].label);
                let _ = writeln!(dot, "    t{prefix}{task} [label={label}];");
                for (index, body) in self.work.tasks[task].bodies().into_iter().enumerate() {
                    let _ = writeln!(dot, "  subgraph cluster_body_{prefix}{task}_{index} {{\n    label={label};");
                    body.write_dot(&format!("{prefix}{task}_{index}_"), dot);
                    dot.push_str("  }\n");
                }
            }
            dot.push_str("  }\n");
        }
        for (task, assignment) in self.schedule.assignments.iter().enumerate() {
            for earlier in assignment.follows() {
                let style = if assignment.previous == Some(earlier) { "solid" } else { "dashed" };
                let _ = writeln!(dot, "  t{prefix}{earlier} -> t{prefix}{task} [style={style}];");
            }
        }
    }
}

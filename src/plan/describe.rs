//! A schedule as Graphviz DOT.

use std::fmt::Write;

use super::Program;
use crate::graph::quoted;

impl Program {
    pub fn to_dot(&self) -> String {
        let mut dot = String::from("digraph schedule {\n  node [shape=box];\n");
        for stream in 0..self.schedule.streams {
            let _ = writeln!(dot, "  subgraph cluster_{stream} {{\n    label=\"stream {stream}\";");
            for &task in self.schedule.order.iter().filter(|&&task| self.schedule.assignments[task].stream == stream) {
                let _ = writeln!(dot, "    t{task} [label={}];", quoted(&self.work.tasks[task].label));
            }
            dot.push_str("  }\n");
        }
        for (task, assignment) in self.schedule.assignments.iter().enumerate() {
            for earlier in assignment.follows() {
                let style = if assignment.previous == Some(earlier) { "solid" } else { "dashed" };
                let _ = writeln!(dot, "  t{earlier} -> t{task} [style={style}];");
            }
        }
        dot + "}\n"
    }
}

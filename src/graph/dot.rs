//! A graph as Graphviz DOT.

use std::fmt::Write;

use super::{Graph, Role};

impl Graph {
    /// The graph in Graphviz's DOT language, with each edge's type and bound. A body is a cluster.
    pub fn to_dot(&self) -> String {
        let mut dot = String::from("digraph sparsedag {\n");
        self.write_dot("n", &mut dot);
        dot + "}\n"
    }

    fn write_dot(&self, prefix: &str, dot: &mut String) {
        for node in self.dag.node_indices() {
            let (op, name) = (&self.dag[node], format!("{prefix}{}", node.index()));
            let is_op = matches!(op.role(), Role::Compute(_) | Role::Composite(_) | Role::Control(_) | Role::Update);
            let (label, shape) = (quoted(&op.label(node)), if is_op { "box" } else { "ellipse" });
            let _ = writeln!(dot, "  {name} [label={label}, shape={shape}];");
            for (index, body) in op.bodies().iter().enumerate() {
                let _ = writeln!(dot, "  subgraph cluster_{name}_{index} {{\n  label={label};");
                body.write_dot(&format!("{name}_{index}_"), dot);
                dot.push_str("  }\n");
            }
        }
        for edge in self.dag.raw_edges() {
            let label = quoted(&self.specs(edge.source())[edge.weight.from].to_string());
            let [from, to] = [edge.source(), edge.target()].map(|node| node.index());
            let _ = writeln!(dot, "  {prefix}{from} -> {prefix}{to} [label={label}];");
        }
    }
}

/// A DOT string that Graphviz shows as `text`: it would otherwise expand backslash escapes and HTML entities.
pub(crate) fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '&' => quoted.push_str("&amp;"),
            '\n' => quoted.push_str("\\n"),
            _ if character.is_control() => quoted.push(char::REPLACEMENT_CHARACTER),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

//! A graph as Graphviz DOT.

use std::fmt::Write;

use super::{Graph, Role};

impl Graph {
    /// The graph in Graphviz's DOT language, with each edge's type and bound.
    pub fn to_dot(&self) -> String {
        let mut dot = String::from("digraph sparsedag {\n");
        for node in self.dag.node_indices() {
            let op = &self.dag[node];
            let shape = if matches!(op.role(), Role::Compute(_)) { "box" } else { "ellipse" };
            let _ = writeln!(dot, "  n{} [label={}, shape={shape}];", node.index(), quoted(&op.label(node)));
        }
        for edge in self.dag.raw_edges() {
            let label = quoted(&self.specs(edge.source())[edge.weight.from].to_string());
            let _ = writeln!(dot, "  n{} -> n{} [label={label}];", edge.source().index(), edge.target().index());
        }
        dot + "}\n"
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

//! Taking over a graph that was built with petgraph.

use std::collections::BTreeSet;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::NodeIndex;

use super::{Dag, Graph, Specs, earliest_first};
use crate::error::{Cause, Error, Result};

impl Graph {
    /// Validates a graph of [`Op`](crate::Op)s, keeping its node indices. [`find_input`](Self::find_input) and
    /// [`find_output`](Self::find_output) then give the typed handles.
    ///
    /// ```
    /// use sparsedag::{Bound, Coo, Dag, Edge, Graph, Op};
    ///
    /// let mut dag = Dag::new();
    /// let a = dag.add_node(Op::input::<Coo<f32>>("a", Bound::new((100, 100), 500)));
    /// let square = dag.add_node(Op::mul());
    /// let result = dag.add_node(Op::output("square"));
    /// dag.add_edge(a, square, Edge::new(0, 0));
    /// dag.add_edge(a, square, Edge::new(0, 1));
    /// dag.add_edge(square, result, Edge::new(0, 0));
    ///
    /// let graph = Graph::from_dag(dag)?;
    /// let square = graph.find_output::<Coo<f32>>("square")?;
    /// # Ok::<(), sparsedag::Error>(())
    /// ```
    pub fn from_dag(dag: Dag) -> Result<Self> {
        let at = |node: NodeIndex, cause| Error::at(dag[node].label(node), cause);
        let is_cycle = |nodes: &Vec<NodeIndex>| nodes.len() > 1 || dag.contains_edge(nodes[0], nodes[0]);
        if let Some(node) = kosaraju_scc(&dag).into_iter().filter(is_cycle).flatten().min() {
            return Err(at(node, Cause::Cycle));
        }
        for node in dag.node_indices() {
            check_ports(&dag, node).map_err(|cause| at(node, cause))?;
        }

        let mut graph = Self { specs: vec![Specs::new(); dag.node_count()], dag, ..Self::new() };
        for node in graph.in_order() {
            graph.specs[node.index()] = graph.admit(node, &graph.dag[node].clone(), &graph.operands(node))?;
        }
        Ok(graph)
    }

    /// The nodes in the order they were added, except that each comes after its operands.
    pub(crate) fn in_order(&self) -> Vec<NodeIndex> {
        let edges = self.dag.raw_edges().iter().map(|edge| (edge.source().index(), edge.target().index()));
        earliest_first(self.dag.node_count(), edges, |node| node).into_iter().map(NodeIndex::new).collect()
    }
}

fn check_ports(dag: &Dag, node: NodeIndex) -> Result<(), Cause> {
    let arity = dag[node].arity;
    let mut fed = BTreeSet::new();
    for edge in dag.edges_directed(node, petgraph::Incoming) {
        let port = edge.weight().to;
        if port >= arity {
            return Err(Cause::NoSuchInputPort(port));
        }
        if !fed.insert(port) {
            return Err(Cause::DoubledPort(port));
        }
    }
    (0..arity).find(|port| !fed.contains(port)).map_or(Ok(()), |port| Err(Cause::MissingPort(port)))
}

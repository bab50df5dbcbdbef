//! Taking over a graph that was built with petgraph.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::NodeIndex;

use super::{Dag, Graph, Specs};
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
    let mut fed = vec![false; dag[node].arity()];
    for edge in dag.edges_directed(node, petgraph::Incoming) {
        let port = edge.weight().to;
        if std::mem::replace(fed.get_mut(port).ok_or(Cause::NoSuchInputPort(port))?, true) {
            return Err(Cause::DoubledPort(port));
        }
    }
    fed.iter().position(|fed| !fed).map_or(Ok(()), |port| Err(Cause::MissingPort(port)))
}

/// The topological order of nodes `0..count` that always takes the ready node with the least key.
pub(crate) fn earliest_first<K: Ord>(
    count: usize,
    edges: impl Iterator<Item = (usize, usize)>,
    key: impl Fn(usize) -> K,
) -> Vec<usize> {
    let (mut successors, mut unmet) = (vec![Vec::new(); count], vec![0; count]);
    for (from, to) in edges {
        successors[from].push(to);
        unmet[to] += 1;
    }
    let entry = |node| Reverse((key(node), node));
    let mut ready: BinaryHeap<_> = (0..count).filter(|&node| unmet[node] == 0).map(entry).collect();
    let mut order = Vec::with_capacity(count);
    while let Some(Reverse((_, node))) = ready.pop() {
        order.push(node);
        for &next in &successors[node] {
            unmet[next] -= 1;
            if unmet[next] == 0 {
                ready.push(entry(next));
            }
        }
    }
    order
}

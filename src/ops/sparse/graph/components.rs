//! Connected components, by union-find.

use crate::abi;
use crate::data::{Array, DType, Sparse};
use crate::kernels::{self, IotaArgs, UnionArgs};
use crate::ops::expression::Axis;
use crate::ops::support::prelude::*;

impl Graph {
    /// For each vertex of a square matrix, the least one that it is joined to by edges in either direction. No format
    /// needs a conversion.
    #[doc(alias("connected_components", "disjoint_sets"))]
    pub fn union_find(&mut self, edges: impl Source<Data: Sparse>) -> Result<Node<Array<u32>>> {
        self.apply(Op::union_find(), edges)
    }
}

declare_ops! {
    union_find(), arity 1 => Decomposition::new(union_find);
}

fn union_find(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let (edges, vertices) = steps.as_graph(operands[0], &[])?;
    let [from, to] = [Axis::Rows, Axis::Cols].map(|axis| steps.tree_of(edges).coordinates(axis));
    let ends = steps.ports_of((from, to))?;
    steps.push(Op::step(3, UnionFind), &[ends[0], ends[1], vertices])
}

/// It takes each edge's two ends, which are in range, and the count of the vertices.
#[derive(Debug, PartialEq, Eq, Hash)]
struct UnionFind;

/// With more edges a vertex than this, it pays to find the giant tree from samples first.
const DENSE: usize = 8;
/// One in so many edges. A sparse sample comes first, since at first many of the stores meet.
const SAMPLINGS: [u32; 2] = [256, 32];

impl Operation for UnionFind {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![Spec::array(DType::U32, inputs[2].capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let [from, to, vertices] = [0, 1, 2].map(|port| &node.inputs[port]);
        let (most_edges, most_vertices) = (from.spec.capacity, vertices.spec.capacity);
        let parents = node.allocate(vertices.len).values();
        let has_giant = most_edges > DENSE * most_vertices.max(1 << 14);
        // A quarter of the shared memory is left to the cache.
        let most_member_bytes = if has_giant { node.target.shared_bytes / 4 * 3 } else { 0 };
        let member_words = (most_vertices / 32).min(most_member_bytes / size_of::<u32>());
        let args = UnionArgs {
            from: from.values(),
            to: to.values(),
            edges: from.len,
            vertices: vertices.len,
            parents,
            has_trees: false,
            sampling: 1,
            members: node.scratch(member_words * size_of::<u32>()),
            member_words: member_words as u32,
        };

        let batches = most_edges.div_ceil(abi::UNION_EDGES as usize);
        let edge_grid = node.resident_grid(
            batches.div_ceil(abi::UNION_THREADS as usize),
            abi::UNION_BLOCKS_PER_SM,
            abi::UNION_THREADS,
        );
        let join_grid = node.resident_grid(batches.div_ceil(abi::JOIN_THREADS as usize), 1, abi::JOIN_THREADS);
        let vertex_blocks = most_vertices.div_ceil(abi::UNION_THREADS as usize);
        let vertex_grid = node.resident_grid(vertex_blocks, abi::FLATTEN_BLOCKS_PER_SM, abi::UNION_THREADS);

        node.launch(kernels::IOTA, node.map_grid(most_vertices), IotaArgs { len: vertices.len, out: parents });
        node.launch(kernels::PLANT_TREES, edge_grid, args);
        node.launch(kernels::FLATTEN_TREES, vertex_grid, args);
        if has_giant {
            for sampling in SAMPLINGS {
                node.launch(kernels::GRAFT_TREES, edge_grid, UnionArgs { sampling, ..args });
                node.launch(kernels::FLATTEN_TREES, vertex_grid, args);
            }
            // Samples miss most vertices of few edges.
            node.launch(kernels::PLANT_TREES, edge_grid, UnionArgs { has_trees: true, ..args });
            node.launch(kernels::FLATTEN_TREES, vertex_grid, args);
            node.launch(kernels::MARK_GIANT_TREE, vertex_grid, args);
        }
        node.launch(kernels::JOIN_TREES, join_grid.with_shared(member_words * size_of::<u32>()), args);
        node.launch(kernels::FLATTEN_TREES, vertex_grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let mut parents = Vec::from_iter(0..node.inputs[2].len() as u32);
        for (&from, &to) in node.column(0).as_slice().iter().zip(node.column(1).as_slice()) {
            let [a, b] = [from, to].map(|end| root_of(&mut parents, end));
            parents[a.max(b) as usize] = a.min(b);
        }
        // A parent is less than its child, so it has its root by now.
        for vertex in 0..parents.len() {
            parents[vertex] = parents[parents[vertex] as usize];
        }
        node.results([parents.into()])
    }
}

/// Halves the path on the way.
fn root_of(parents: &mut [u32], mut vertex: u32) -> u32 {
    while parents[vertex as usize] != vertex {
        let grandparent = parents[parents[vertex as usize] as usize];
        parents[vertex as usize] = grandparent;
        vertex = grandparent;
    }
    vertex
}

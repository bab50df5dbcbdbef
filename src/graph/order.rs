//! Ordering the nodes of a DAG.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

/// The topological order of nodes `0..count` that always takes the ready node with the least key.
pub(crate) fn earliest_first<K: Ord>(
    count: usize,
    edges: impl Iterator<Item = (usize, usize)>,
    key: impl Fn(usize) -> K,
) -> Vec<usize> {
    let (mut successors, mut unmet) = (vec![SmallVec::<[usize; 4]>::new(); count], vec![0; count]);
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

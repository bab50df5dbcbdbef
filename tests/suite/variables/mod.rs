//! Variables and live matrices.

mod edits;
mod in_place;
mod lines;
mod live_reads;
mod ordering;

use std::collections::BTreeMap;

use sparsedag::{
    Array, Batch, Binary, Bound, Element, Executor, Graph, Input, LiveInput, LiveMatrix, LiveSnapshot, Number, Plan,
    Reduce, Run, Triplets, Variable,
};

use crate::support::model::{self, Entries, Sample};
use crate::support::triplets;

fn array<T: Element>(elements: &[T]) -> Array<T> {
    Array::new(elements.to_vec()).unwrap()
}

async fn read<T: Element>(variable: &Variable<Array<T>>) -> Vec<T> {
    variable.snapshot().await.unwrap().to_host().await.unwrap().into_vec()
}

async fn stored<T: Number>(snapshot: &LiveSnapshot<T>) -> Entries<T> {
    let entries = Vec::from_iter(snapshot.to_csr().await.unwrap().to_host().await.unwrap().entries());
    assert_eq!(entries.len(), snapshot.len());
    entries
}

/// Deletions, upserts and additions, all in one shape.
#[derive(Clone)]
struct Changes<T> {
    shape: (u32, u32),
    lists: [Entries<T>; 3],
}

impl<T: Sample> Changes<T> {
    /// The model of a live matrix.
    fn apply_to(&self, matrix: &mut BTreeMap<(u32, u32), T>) {
        let [deleted, upserted, added] = self.lists.each_ref().map(|list| model::coalesce(list, Reduce::Sum));
        deleted.into_iter().for_each(|(row, col, _)| _ = matrix.remove(&(row, col)));
        matrix.extend(upserted.into_iter().map(|(row, col, value)| ((row, col), value)));
        for (row, col, value) in added {
            matrix.entry((row, col)).and_modify(|old| *old = T::apply(Binary::Add, *old, value)).or_insert(value);
        }
    }
}

fn keyed<T: Copy>(entries: &[(u32, u32, T)]) -> BTreeMap<(u32, u32), T> {
    entries.iter().map(|&(row, col, value)| ((row, col), value)).collect()
}

fn listed<T: Copy>(matrix: &BTreeMap<(u32, u32), T>) -> Entries<T> {
    matrix.iter().map(|(&(row, col), &value)| (row, col, value)).collect()
}

/// A plan that applies [`Changes`].
struct Editor<T> {
    plan: Plan,
    matrix: LiveInput<T>,
    lists: [Input<Triplets<T>>; 3],
}

impl<T: Number> Editor<T> {
    async fn new(executor: &Executor, most_entries: usize) -> Self {
        let (mut graph, shape) = (Graph::new(), (1 << 24, 1 << 24));
        let matrix = graph.live_input("matrix", Bound::new(shape, most_entries));
        let lists = ["deleted", "upserted", "added"].map(|name| graph.input(name, Bound::new(shape, 1 << 20)));
        graph.edit(matrix, Batch::new().adding(lists[2]).upserting(lists[1]).deleting(lists[0])).unwrap();
        Self { plan: executor.compile(&graph).await.unwrap(), matrix, lists }
    }

    fn run(&self, matrix: &LiveMatrix<T>, changes: &Changes<T>) -> Run {
        let lists = self.lists.iter().zip(&changes.lists);
        let run = self.plan.run().bind_live(self.matrix, matrix);
        lists.fold(run, |run, (&input, list)| run.bind(input, &triplets(changes.shape, list)))
    }
}

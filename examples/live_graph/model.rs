//! A made-up stream of changes, and the answers in plain Rust.

use std::collections::{BTreeMap, BTreeSet};

use super::noise::noise;

pub const DAMPING: f64 = 0.5;
pub const TOLERANCE: f64 = 1e-6;

pub type Id = u64;

/// Deletions come first.
pub struct Changes {
    pub deleted: Vec<(Id, Id)>,
    pub inserted: Vec<(Id, Id)>,
}

/// What the graph said about a vertex, after `version` batches.
pub struct Answer {
    pub id: Id,
    pub version: usize,
    pub two_hops: BTreeSet<Id>,
    pub ranks: BTreeMap<Id, f64>,
}

#[derive(Clone, Copy)]
pub struct Stream {
    pub vertices: u32,
    pub batch: usize,
}

impl Stream {
    /// A few vertices are drawn far more often than the rest.
    pub fn vertex(self, draw: usize) -> Id {
        let number = ((f64::from(noise(0, draw)) / 2f64.powi(32)).powi(3) * f64::from(self.vertices)) as usize;
        Id::from(noise(1, number)) << 32 | Id::from(noise(2, number))
    }

    /// New edges, and the deletion of a quarter as many earlier ones.
    pub fn batch(self, number: usize) -> Changes {
        let edge = |index: usize| (self.vertex(2 * index), self.vertex(2 * index + 1));
        let indices = number * self.batch..(number + 1) * self.batch;
        let deleted = indices.clone().step_by(4).map(|index| edge(noise(3, index) as usize % (index + 1)));
        Changes { deleted: deleted.collect(), inserted: indices.map(edge).collect() }
    }

    /// Replays the stream, and checks each answer against the graph of its version.
    pub fn agrees_with(self, mut answers: Vec<Answer>) -> bool {
        answers.sort_by_key(|answer| answer.version);
        let (mut graph, mut version) = (Model::default(), 0);
        answers.iter().all(|answer| {
            (version..answer.version).for_each(|number| graph.apply(self.batch(number)));
            version = answer.version;
            graph.agrees_with(answer)
        })
    }
}

#[derive(Default)]
struct Model(BTreeMap<Id, BTreeSet<Id>>);

impl Model {
    fn apply(&mut self, changes: Changes) {
        changes.deleted.into_iter().for_each(|(from, to)| _ = self.0.entry(from).or_default().remove(&to));
        changes.inserted.into_iter().for_each(|(from, to)| _ = self.0.entry(from).or_default().insert(to));
    }

    fn neighbours(&self, id: Id) -> impl Iterator<Item = Id> {
        self.0.get(&id).into_iter().flatten().copied()
    }

    /// Where a walk from `seed` ends, if each step is its last with probability 1 − `DAMPING`. At a dead end it restarts.
    fn ranks(&self, seed: Id) -> BTreeMap<Id, f64> {
        let (mut ranks, mut walking) = (BTreeMap::new(), BTreeMap::from([(seed, 1.0)]));
        while walking.values().sum::<f64>() > TOLERANCE {
            for (id, share) in std::mem::take(&mut walking) {
                *ranks.entry(id).or_default() += (1.0 - DAMPING) * share;
                let next =
                    Some(Vec::from_iter(self.neighbours(id))).filter(|next| !next.is_empty()).unwrap_or(vec![seed]);
                next.iter().for_each(|&to| *walking.entry(to).or_default() += DAMPING * share / next.len() as f64);
            }
        }
        ranks
    }

    /// Pushing leaves each rank a little short, by at most `TOLERANCE` for each edge and vertex in all.
    fn agrees_with(&self, answer: &Answer) -> bool {
        let two_hops = BTreeSet::from_iter(self.neighbours(answer.id).flat_map(|near| self.neighbours(near)));
        let ranks = self.ranks(answer.id);
        let most_lacking = TOLERANCE * ranks.keys().map(|&id| self.neighbours(id).count() + 1).sum::<usize>() as f64;
        answer.two_hops == two_hops
            && answer.ranks.iter().all(|(id, &rank)| ranks.get(id).is_some_and(|exact| rank <= exact + TOLERANCE))
            && answer.ranks.values().sum::<f64>() >= 1.0 - most_lacking
    }
}

//! A made-up graph with features and weights, and a check in plain Rust of what was drawn and inferred.

use std::collections::HashSet;

use sparsedag::{Host, Triplets};

use super::noise::noise;

/// The neighbours drawn for a vertex in each hop.
pub const DRAWS: usize = 10;
/// The features of a vertex.
pub const WIDTH: usize = 64;
const HIDDEN: usize = 32;
const CLASSES: usize = 8;

type Features = Vec<f32>;
type Hop = Host<Triplets<f32>>;

/// The streams of noise.
const IDS: usize = 0;
const FEATURES: usize = 1;
const SEEDS: usize = 2;
const FIRST_LEVEL: usize = 3;
const FIRST_WEIGHTS: usize = 100;

/// Numbers from 0 to 1.
pub fn features(vertex: u32) -> Features {
    (0..WIDTH).map(|place| (noise(FEATURES, vertex as usize * WIDTH + place) % 256) as f32 / 256.0).collect()
}

/// One layer's. Each matrix has a row for each feature that comes in.
pub struct Weights {
    pub own: Vec<f32>,
    pub neighbours: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Weights {
    /// Numbers from −⅛ to ⅛, in place of trained ones.
    fn made_up(layer: usize, inputs: usize, outputs: usize) -> Self {
        let draw = |part: usize, len: usize| {
            (0..len).map(|i| (noise(FIRST_WEIGHTS + 3 * layer + part, i) % 256) as f32 / 1024.0 - 0.125).collect()
        };
        Self { own: draw(0, inputs * outputs), neighbours: draw(1, inputs * outputs), bias: draw(2, outputs) }
    }

    /// For each row of a hop, its own features and the mean of its draws', each times their weights, and the bias.
    fn apply(&self, hop: &Hop, features: &[Features]) -> Vec<Features> {
        let outputs_of = |(draws, own): (&[u32], &Features)| {
            let mut sums = self.bias.clone();
            for (place, own) in own.iter().enumerate() {
                let mean = draws.iter().map(|&draw| features[draw as usize][place]).sum::<f32>() / DRAWS as f32;
                for (sum, weight) in sums.iter_mut().zip(place * self.bias.len()..) {
                    *sum += own * self.own[weight] + mean * self.neighbours[weight];
                }
            }
            sums
        };
        hop.cols().chunks(DRAWS).zip(features).map(outputs_of).collect()
    }
}

pub struct Network {
    pub layers: [Weights; 2],
    /// Each vertex's, in order.
    neighbours: Vec<Vec<u32>>,
    /// The vertices that have any.
    linked: Vec<u32>,
}

impl Network {
    /// Graph500's generator, with the ids shuffled. The graph is symmetric, and has no loops or repeats.
    pub fn rmat(scale: u32) -> Self {
        let mut ids = Vec::from_iter(0..1u32 << scale);
        ids.sort_by_key(|&id| noise(IDS, id as usize));
        let mut neighbours = vec![Vec::new(); ids.len()];
        for edge in 0..16 * ids.len() {
            let (from, to) = (0..scale as usize).fold((0, 0), |(from, to), level| {
                let percentile = noise(FIRST_LEVEL + level, edge) % 100;
                let quadrant = [57, 76, 95].partition_point(|&start| start <= percentile);
                (2 * from + quadrant / 2, 2 * to + quadrant % 2)
            });
            if from != to {
                neighbours[ids[from] as usize].push(ids[to]);
                neighbours[ids[to] as usize].push(ids[from]);
            }
        }
        for list in &mut neighbours {
            list.sort_unstable();
            list.dedup();
        }
        ids.retain(|&id| !neighbours[id as usize].is_empty());
        let layers = [Weights::made_up(0, WIDTH, HIDDEN), Weights::made_up(1, HIDDEN, CLASSES)];
        Self { layers, neighbours, linked: ids }
    }

    pub fn edges(&self) -> impl Iterator<Item = (u32, u32)> {
        (0..).zip(&self.neighbours).flat_map(|(from, list)| list.iter().map(move |&to| (from, to)))
    }

    /// Vertices that have neighbours. They may repeat.
    pub fn seeds(&self, request: u32, count: usize) -> Vec<u32> {
        let seed = |place| self.linked[noise(SEEDS, request as usize * count + place) as usize % self.linked.len()];
        (0..count).map(seed).collect()
    }

    /// Whether the hops follow edges, `met` lists their vertices as first drawn, and `scores` follow from the hops.
    pub fn agrees(&self, seeds: &[u32], [near, far]: [&Hop; 2], met: &[u32], scores: &[f32]) -> bool {
        let listed = self.follow(seeds, near, met).and_then(|listed| self.follow(&listed, far, met));
        if listed.as_deref() != Some(met) {
            return false;
        }
        let gathered = Vec::from_iter(met.iter().copied().map(features));
        let mut hidden = self.layers[0].apply(far, &gathered);
        hidden.iter_mut().flatten().for_each(|feature| *feature = feature.max(0.0));
        let expected = self.layers[1].apply(near, &hidden).concat();
        scores.len() == expected.len()
            && scores.iter().zip(expected).all(|(found, score)| (found - score).abs() <= 1e-5)
    }

    /// `starts` and then the new vertices that the hop drew, if each start has its share of draws and all are neighbours.
    fn follow(&self, starts: &[u32], hop: &Hop, met: &[u32]) -> Option<Vec<u32>> {
        let (mut listed, mut seen) = (starts.to_vec(), HashSet::<u32>::from_iter(starts.iter().copied()));
        for (draw, (row, place, _)) in hop.entries().enumerate() {
            let (from, to) = (*starts.get(row as usize)?, *met.get(place as usize)?);
            if row as usize != draw / DRAWS || self.neighbours[from as usize].binary_search(&to).is_err() {
                return None;
            }
            if seen.insert(to) {
                listed.push(to);
            }
        }
        (hop.len() == DRAWS * starts.len()).then_some(listed)
    }
}

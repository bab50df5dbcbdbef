//! Drawing neighbours. `kernels/sparse/select/sample.cu` is its twin.

use super::measure::{ENTRIES, Measure};
use crate::abi;
use crate::data::{Array, Csr, DType, Element, Kind, Scalar, Triplets};
use crate::kernels::{self, Chosen, CountedLines, DrawEntriesArgs, Move};
use crate::ops::expression::IntoExpr;
use crate::ops::generate::{Philox, Replacement};
use crate::ops::sparse::live::HostLayers;
use crate::ops::support::prelude::*;

impl Graph {
    /// Draws this many entries, uniformly, from each of `rows`. Row `i` of the result holds the draws for `rows[i]`, with
    /// their columns and values. An empty row gives none, and without replacement a short one is taken whole.
    ///
    /// A draw depends only on the seed, the place in the list and the row, so give each hop a seed of its own.
    /// [`renumber`](Self::renumber) then lists the vertices that were met.
    ///
    /// ```
    /// # use sparsedag::{Array, Bound, Csr, Graph, Replacement, Scalar};
    /// # let mut graph = Graph::new();
    /// # let edges = graph.input::<Csr<f32>>("edges", Bound::new((99, 99), 999));
    /// # let batch = graph.input::<Array<u32>>("batch", Bound::array(8));
    /// # let seed = graph.input::<Scalar<u64>>("seed", Bound::SCALAR);
    /// let near = graph.sample_neighbours(edges, batch, 10, Replacement::With, 2 * seed)?;
    /// let (near, met) = graph.renumber(near, batch)?;
    /// let far = graph.sample_neighbours(edges, met, 10, Replacement::With, 2 * seed + 1)?;
    /// # Ok::<(), sparsedag::Error>(())
    /// ```
    #[doc(alias = "sample_neighbors")]
    pub fn sample_neighbours<T: Element>(
        &mut self,
        matrix: impl Source<Data = Csr<T>>,
        rows: impl IntoExpr<Data = Array<u32>>,
        draws: u32,
        replacement: Replacement,
        seed: impl IntoExpr<Data = Scalar<u64>>,
    ) -> Result<Node<Triplets<T>>> {
        self.apply(Op::sample_neighbours(draws, replacement), (matrix, rows, seed))
    }
}

declare_ops! {
    sample_neighbours(draws: u32, replacement: Replacement), arity 3 =>
        Decomposition::of(Draw { draws, replaces: replacement == Replacement::With }, Draw::add_steps);
}

fn below(limit: u32, bits: u64) -> u32 {
    ((u128::from(bits) * u128::from(limit)) >> 64) as u32
}

/// SplitMix64's finaliser.
fn mixed(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Where a random permutation of `0..len` takes `place`, so that draws are distinct and each is worked out alone. Each
/// round pairs the places off and swaps half of the pairs: Hoang, Morris and Rogaway's swap-or-not shuffle (2012).
fn shuffled(place: u32, len: u32, [pivots, coins]: [u64; 2]) -> u32 {
    (0..u64::from(abi::SHUFFLE_ROUNDS)).fold(place, |place, round| {
        let pivot = below(len, mixed(pivots.wrapping_add(round.wrapping_mul(0x9e37_79b9_7f4a_7c15))));
        let partner = if pivot < place { len - (place - pivot) } else { pivot - place };
        if mixed(coins ^ (round << 32 | u64::from(place.max(partner)))) >> 63 == 1 { partner } else { place }
    })
}

/// As a step, it follows a [`Measure`] and then takes the seed. Its entries come row after row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Draw {
    draws: u32,
    replaces: bool,
}

impl Draw {
    fn add_steps(self, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
        steps.spec(operands[0]).expect_csr()?;
        let mut matrix = steps.uncount(operands[0])?;
        let count = steps.count_of(matrix, 0)?;
        let measure = Measure { least: if self.replaces { self.draws } else { 0 }, most: self.draws };
        let measured = measure.add(steps, matrix.value, operands[1], count)?;
        (matrix.value, matrix.counts[0]) =
            (steps.step(self, &[&measured[..], &operands[2..]].concat())?, Some(operands[1]));
        Ok(smallvec![steps.recount(matrix)?])
    }
}

impl Operation for Draw {
    fn reads_live(&self, _: usize) -> LiveForm {
        LiveForm::Layers
    }

    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::LikeOperand(ENTRIES)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[4].expect(Kind::Scalar, DType::U64)?;
        let drawn = inputs[0].with_kind(Kind::Triplets).with_shape((inputs[1].capacity as u32, inputs[0].shape[1]));
        Ok(smallvec![drawn.with_capacity(inputs[ENTRIES].capacity)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (drawn, Self { draws, replaces }) = (node.allocate(node.inputs[ENTRIES].len), *self);
        let args = DrawEntriesArgs {
            counted: CountedLines::of(node.inputs),
            chosen: Chosen::of(node.inputs),
            rows: drawn.parts[0],
            cols: drawn.parts[1],
            values: Move::values(&node.inputs[0], &drawn),
            seed: node.inputs[4].scalar(),
            draws,
            replaces,
        };
        node.launch(kernels::DRAW_ENTRIES, node.index_grid(drawn.spec.capacity), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let philox = Philox { seed: node.column(4).as_slice()[0], purpose: abi::PURPOSE_NEIGHBOURS };
        let counts = node.column(3).as_slice::<u32>().windows(2).map(|ends| ends[1] - ends[0]);
        let drawn = node.chosen_lines().zip(counts).zip(0u32..).flat_map(|((line, count), row)| {
            let len = line.len() as u32;
            let place = move |draw| match self.replaces {
                true => below(len, philox.wide_words(draw, row)[0]),
                false if len > self.draws => shuffled(draw, len, philox.wide_words(0, row)),
                false => draw,
            };
            (0..count).map(move |draw| (row, line.start + place(draw)))
        });
        let (rows, sources): (Vec<_>, Vec<_>) = drawn.unzip();
        let entries = HostLayers::of(&node.inputs[0]).pick(&sources);
        node.results([rows.into()].into_iter().chain(entries))
    }
}

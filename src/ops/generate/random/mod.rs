//! Random draws. Element `i` depends only on the seed and `i`, and has the same bits on every backend.

mod multinomial;
mod philox;
mod variates;

pub use self::multinomial::Replacement;
pub(crate) use self::philox::Philox;
use self::variates::{double, single};
use super::fill::Generated;
use crate::abi;
use crate::data::{Class, Column, DType, Element, Encoding, Exact, Kind, Scalar};
use crate::error::{Excess, Fault, Rule};
use crate::kernels::{self, Given, RandomArgs};
use crate::ops::array::Dimensions;
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{Full, GRAIN, column_in_chunks, vectorised, write_bits};

impl Graph {
    /// An [`Array`](crate::Array) or a [`Dense`](crate::Dense) of floats, drawn uniformly from [0, 1).
    ///
    /// An `f64` is a multiple of 2⁻⁵³, and an `f32` of 2⁻²⁴. A narrower type has the `f32` rounded down.
    ///
    /// Every random op uses Philox4x32-10: element `i` depends only on the seed and `i`, and has the same bits on every
    /// backend. Different ops draw independently from one seed, but two nodes of the same op need a seed each.
    ///
    /// ```
    /// # use sparsedag::{Bound, Dense, Executor, Graph, Scalar};
    /// # #[tokio::main]
    /// # async fn main() -> sparsedag::Result<()> {
    /// let mut graph = Graph::new();
    /// let seed = graph.input("seed", Bound::SCALAR);
    /// let noise = graph.rand::<Dense<f32>>(&[2, 3], seed)?;
    /// let noise = graph.output("noise", noise)?;
    /// let plan = Executor::new()?.compile(&graph).await?;
    ///
    /// let outputs = plan.run().bind(seed, &Scalar::new(7)).to_host().await?;
    /// assert!(outputs.host(noise)?.as_slice().iter().all(|draw| (0.0..1.0).contains(draw)));
    /// # Ok(())
    /// # }
    /// ```
    #[doc(alias = "uniform")]
    pub fn rand<D: Full>(
        &mut self,
        shape: impl Dimensions,
        seed: impl IntoExpr<Data = Scalar<u64>>,
    ) -> Result<Node<D>> {
        self.apply_sized(Op::rand::<D>, shape, seed)
    }

    /// As [`rand`](Self::rand), from the normal distribution of mean 0 and variance 1.
    ///
    /// The tails end at ±8.5 in `f64`, and at ±6.7 in `f32`. A narrower type has the `f32` rounded to nearest.
    #[doc(alias = "normal")]
    pub fn randn<D: Full>(
        &mut self,
        shape: impl Dimensions,
        seed: impl IntoExpr<Data = Scalar<u64>>,
    ) -> Result<Node<D>> {
        self.apply_sized(Op::randn::<D>, shape, seed)
    }

    /// As [`rand`](Self::rand), for integers or `bool`s from `low` up to but not including `high`, without bias.
    ///
    /// The bounds may be of any real types, so `high` can lie just past the result's type: 256 for every `u8`,
    /// `1u64 << 63` for every `i64`, or 2⁶⁴ as an `f64` for every `u64`. The run fails if the range is empty, or
    /// reaches beyond the type.
    pub fn randint<D: Full>(
        &mut self,
        shape: impl Dimensions,
        seed: impl IntoExpr<Data = Scalar<u64>>,
        low: impl IntoExpr<Data = Scalar<impl Element>>,
        high: impl IntoExpr<Data = Scalar<impl Element>>,
    ) -> Result<Node<D>> {
        self.apply_sized(Op::randint::<D>, shape, (seed, low, high))
    }
}

impl Op {
    /// See [`Graph::rand`].
    pub fn rand<D: Full>(shape: impl Dimensions) -> Self {
        Self::sized("rand", 1, shape, |shape| Random::new::<D>(Distribution::Uniform, shape))
    }

    /// See [`Graph::randn`].
    pub fn randn<D: Full>(shape: impl Dimensions) -> Self {
        Self::sized("randn", 1, shape, |shape| Random::new::<D>(Distribution::Normal, shape))
    }

    /// See [`Graph::randint`].
    pub fn randint<D: Full>(shape: impl Dimensions) -> Self {
        Self::sized("randint", 3, shape, |shape| Random::new::<D>(Distribution::Integers, shape))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Distribution {
    Uniform,
    Normal,
    Integers,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Random {
    distribution: Distribution,
    result: Generated,
}

impl Random {
    fn new<D: Full>(distribution: Distribution, shape: Option<Vec<u32>>) -> Self {
        Self { distribution, result: Generated::new::<D>(shape) }
    }
}

impl Operation for Random {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect(Kind::Scalar, DType::U64)?;
        if self.distribution == Distribution::Integers {
            inputs[1..3].iter().try_for_each(Spec::expect_given)?;
        }
        let result = self.result.spec(inputs)?;
        let is_whole = result.dtype.is_integer() || result.dtype == DType::Bool;
        match self.distribution {
            Distribution::Integers if !is_whole => Err(result.mismatch("a result of integers or bool")),
            Distribution::Uniform | Distribution::Normal if is_whole || result.dtype.is_complex() => {
                Err(result.mismatch("a result of e4m3, e5m2, f16, bf16, f32 or f64"))
            }
            _ => Ok(smallvec![result]),
        }
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (spec, operands) = (node.output_specs[0], node.inputs);
        let out = self.result.allocate(node);
        let (kernel, low, high) = match self.distribution {
            Distribution::Uniform => (kernels::RANDOM_UNIFORM, 0, 0),
            Distribution::Normal => (kernels::RANDOM_NORMAL, 0, 0),
            Distribution::Integers => (kernels::RANDOM_INTEGERS, 1, 2),
        };
        let grid = node.index_grid((spec.elements() * spec.dtype.size()).div_ceil(abi::PACK_BYTES as usize));
        let args = RandomArgs {
            out,
            count: spec.elements(),
            encoding: Encoding::of(spec.dtype).into(),
            seed: operands[0].scalar(),
            low: Given::of(&operands[low]),
            high: Given::of(&operands[high]),
        };
        node.launch(kernel, grid, args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (spec, seed) = (&self.result.spec_on_cpu(node), node.column(0).as_slice()[0]);
        node.results([match self.distribution {
            Distribution::Uniform => uniform(spec, Philox { seed, purpose: abi::PURPOSE_UNIFORM }),
            Distribution::Normal => normal(spec, Philox { seed, purpose: abi::PURPOSE_NORMAL }),
            Distribution::Integers => {
                integers(spec, Philox { seed, purpose: abi::PURPOSE_INTEGERS }, node.given(1)?, node.given(2)?)?
            }
        }])
    }
}

/// A column of the low bits of the words `draw(0)`, `draw(1)` and so on.
fn drawn_column<const N: usize>(spec: &Spec, draw: impl Fn(u32) -> [u64; N] + Sync) -> Column {
    const BLOCKS: usize = 64;
    let width = spec.dtype.size();
    column_in_chunks(spec.dtype, spec.elements(), GRAIN, &|first, bytes| {
        let mut words = [[0; N]; BLOCKS];
        for (bytes, first_block) in bytes.chunks_mut(BLOCKS * N * width).zip((first / N..).step_by(BLOCKS)) {
            let blocks = words[..bytes.len().div_ceil(N * width)].iter_mut().enumerate();
            vectorised(
                #[inline(always)]
                || {
                    for (block, words) in blocks {
                        *words = draw((first_block + block) as u32);
                    }
                },
            );
            write_bits(bytes, width, words.as_flattened());
        }
    })
}

fn uniform(spec: &Spec, philox: Philox) -> Column {
    let Class::Narrow(float) = Encoding::of(spec.dtype).class else {
        let unit = |word: u64| (word >> 11) as f64 / (1u64 << 53) as f64;
        return drawn_column(spec, |block| philox.wide_words(block, 0).map(|word| unit(word).to_bits()));
    };
    let unit = |word: u32| (word >> 8) as f32 / (1 << 24) as f32;
    if spec.dtype == DType::F32 {
        return drawn_column(
            spec,
            #[inline(always)]
            |block| philox.words(block, 0).map(|word| unit(word).to_bits().into()),
        );
    }
    drawn_column(spec, |block| philox.words(block, 0).map(|word| float.encode_floor(unit(word).into()).into()))
}

fn normal(spec: &Spec, philox: Philox) -> Column {
    let Class::Narrow(float) = Encoding::of(spec.dtype).class else {
        return drawn_column(spec, |block| {
            let [radial, angular] = philox.wide_words(block, 0);
            double::normal_pair(radial, angular).map(f64::to_bits)
        });
    };
    if spec.dtype == DType::F32 {
        return drawn_column(
            spec,
            #[inline(always)]
            |block| {
                let [w, x, y, z] = single_normals(philox, block);
                [w.to_bits().into(), x.to_bits().into(), y.to_bits().into(), z.to_bits().into()]
            },
        );
    }
    let bits = |draw: f32| float.encode(draw.into()).expect("the tails end within every type");
    drawn_column(spec, |block| single_normals(philox, block).map(bits).map(u64::from))
}

#[inline(always)]
fn single_normals(philox: Philox, block: u32) -> [f32; 4] {
    let [a, b, c, d] = philox.words(block, 0);
    let ([w, x], [y, z]) = (single::normal_pair(a, b), single::normal_pair(c, d));
    [w, x, y, z]
}

fn integers(spec: &Spec, philox: Philox, from: Exact, to: Exact) -> Result<Column, Cause> {
    let (least, greatest) = match Encoding::of(spec.dtype).class {
        Class::Integer { least, greatest } => (least.into(), greatest.into()),
        _ => (0, 1),
    };
    let (low, high) = (from.ceiling(), to.ceiling());
    if !(least..=greatest).contains(&low) {
        return Err(Fault::BeyondType.with(1, Excess::of_type(from, spec.dtype)));
    }
    if high - 1 > greatest {
        return Err(Fault::BeyondType.with(2, Excess::of_type(to, spec.dtype)));
    }
    if high <= low {
        return Err(Fault::EmptyRange.with(2, Rule::Above.broken_by(to, Exact::Integer(low))));
    }
    let (low, span) = (low as u64, (high - low) as u128);
    Ok(match spec.dtype.size() {
        8 => unbiased(spec, low, span, |block, series| philox.wide_words(block, series)),
        _ => unbiased(spec, low, span, |block, series| philox.words(block, series).map(u64::from)),
    })
}

/// Lemire's method: the high half of word × span, unless the low half is one of the few that would bias it. Such an
/// element tries its word of the next series.
fn unbiased<const N: usize>(spec: &Spec, low: u64, span: u128, words: impl Fn(u32, u32) -> [u64; N] + Sync) -> Column {
    let biased = (1 << (128 / N)) % span;
    drawn_column(spec, |block| {
        let bits = 128 / N;
        let first = words(block, 0);
        std::array::from_fn::<_, N, _>(|i| {
            let (mut product, mut series) = (u128::from(first[i]) * span, 0);
            while product % (1 << bits) < biased {
                series += 1;
                product = u128::from(words(block, series)[i]) * span;
            }
            low.wrapping_add((product >> bits) as u64)
        })
    })
}

//! `rand`, `randn` and `randint`: known answers, seeded tests of fit, and equal bits on every backend.

use sparsedag::half::{bf16, f16};
use sparsedag::num_complex::Complex32;
use sparsedag::{Array, Backend, Bound, Cause, Dense, E4M3, E5M2, Element, Error, Fault, Graph, Result, Scalar};

use crate::support::statistics::assert_fits;
use crate::support::{Rig, assert_fault};

on_every_backend!(
    whole_words_are_philox_itself,
    a_draw_depends_only_on_the_seed_and_its_place,
    each_run_can_give_its_own_length,
    rand_is_uniform_and_below_one,
    randn_is_normal,
    randint_is_unbiased,
    randint_reaches_both_ends_of_every_type,
    randint_names_a_bad_bound,
);

on_the_gpu!(large_draws_have_the_bits_of_the_cpu);

const DRAWS: u32 = 30_000;

async fn floats<T: Element + Into<f64>>(rig: &Rig, len: u32, is_normal: bool) -> Vec<f64> {
    let mut sketch = rig.sketch();
    let seed = sketch.scalar(0x0123_4567_89ab_cdef);
    let draws = if is_normal { sketch.randn::<Array<T>>(&[len], seed) } else { sketch.rand(&[len], seed) };
    sketch.eval_array(draws.unwrap()).await.unwrap().into_iter().map(Into::into).collect()
}

async fn randint<T: Element>(rig: &Rig, len: u32, low: impl Element, high: impl Element) -> Result<Vec<T>> {
    let mut sketch = rig.sketch();
    let (seed, low, high) = (sketch.scalar(0), sketch.scalar(low), sketch.scalar(high));
    let draws = sketch.randint::<Array<T>>(&[len], seed, low, high)?;
    sketch.eval_array(draws).await
}

async fn whole_words_are_philox_itself(rig: Rig) {
    // Random123's known answer for a key and a counter of zero.
    assert_eq!(randint(&rig, 4, 0, 1u64 << 32).await, Ok(vec![0x6627e8d5u32, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]));
    assert_eq!(randint(&rig, 2, 0, 2f64.powi(64)).await, Ok(vec![0xe169c58d_6627e8d5u64, 0x9b00dbd8_bc57ac4c]));
}

async fn a_draw_depends_only_on_the_seed_and_its_place(rig: Rig) {
    for is_normal in [false, true] {
        let (narrow, wide) = (floats::<E4M3>(&rig, 5000, is_normal).await, floats::<f64>(&rig, 5000, is_normal).await);
        for len in [0, 1, 15, 17, 4097] {
            assert_eq!(floats::<E4M3>(&rig, len, is_normal).await, narrow[..len as usize]);
            assert_eq!(floats::<f64>(&rig, len, is_normal).await, wide[..len as usize]);
        }
    }

    let mut graph = Graph::new();
    let seed = graph.input("seed", Bound::SCALAR);
    let draws = graph.rand::<Dense<f64>>(&[4, 5], seed).unwrap();
    let draws = graph.output("draws", draws).unwrap();
    let (plan, mut runs) = (rig.compile(&graph).await.unwrap(), Vec::new());
    for value in [1, 2, 1 + (1 << 32), 1] {
        let drawn = plan.run().bind(seed, &Scalar::new(value)).to_host().await.unwrap().host(draws).unwrap();
        assert_eq!(*drawn.shape(), [4, 5]);
        runs.push(drawn.into_vec());
    }
    assert_eq!(runs[0], runs[3]);
    assert!(runs[1..3].iter().flatten().all(|draw| !runs[0].contains(draw)));
}

async fn each_run_can_give_its_own_length(rig: Rig) {
    const SEED: u64 = 0x0123_4567_89ab_cdef;
    let mut graph = Graph::new();
    let len = graph.input::<Scalar<u32>>("len", Bound::SCALAR);
    let (uniform, normal) =
        (graph.rand::<Array<f64>>(len, SEED).unwrap(), graph.randn::<Array<f64>>(len, SEED).unwrap());
    let (dice, sevens) =
        (graph.randint::<Array<u8>>(len, 0, 1, 7).unwrap(), graph.fill::<Array<u8>>(len + 1, 7).unwrap());
    let (uniform, normal) = (graph.output("uniform", uniform).unwrap(), graph.output("normal", normal).unwrap());
    let (dice, sevens) = (graph.output("dice", dice).unwrap(), graph.output("sevens", sevens).unwrap());
    let plan = rig.compile(&graph).await.unwrap();
    for count in [5, 0, 20_001, 1024, 17] {
        let outputs = plan.run().bind(len, &Scalar::new(count)).to_host().await.unwrap();
        assert_eq!(outputs.host(uniform).unwrap().into_vec(), floats::<f64>(&rig, count, false).await);
        assert_eq!(outputs.host(normal).unwrap().into_vec(), floats::<f64>(&rig, count, true).await);
        assert_eq!(outputs.host(dice).unwrap().into_vec(), randint::<u8>(&rig, count, 1, 7).await.unwrap());
        assert_eq!(outputs.host(sevens).unwrap().into_vec(), vec![7; count as usize + 1]);
    }

    let small = rig.builder.clone().max_device_bytes(16 << 20).build().unwrap();
    let plan = small.compile(&graph).await.unwrap();
    let refused = plan.run().bind(len, &Scalar::new(1 << 30)).await.unwrap_err();
    assert!(matches!(refused, Error::OutOfMemory { .. }), "{refused}");
    assert_eq!(plan.run().bind(len, &Scalar::new(3)).await.unwrap().get(uniform).unwrap().len(), 3);
}

async fn rand_is_uniform_and_below_one(rig: Rig) {
    let single = floats::<f32>(&rig, DRAWS, false).await;
    for draws in [&single, &floats::<f64>(&rig, DRAWS, false).await] {
        assert!(draws.iter().all(|draw| (0.0..1.0).contains(draw)));
        assert_fits(draws.iter().map(|draw| (draw * 100.0) as usize), &[1.0; 100], "values");
        let cell = |pair: &[f64]| (pair[0] * 10.0) as usize * 10 + (pair[1] * 10.0) as usize;
        assert_fits(draws.chunks(2).map(cell), &[1.0; 100], "pairs");
    }
    for (draws, mantissa_bits, least_exponent) in [
        (floats::<f16>(&rig, DRAWS, false).await, 10, -14),
        (floats::<bf16>(&rig, DRAWS, false).await, 7, -126),
        (floats::<E4M3>(&rig, DRAWS, false).await, 3, -6),
        (floats::<E5M2>(&rig, DRAWS, false).await, 2, -14),
    ] {
        for (draw, exact) in draws.into_iter().zip(&single) {
            let unit = 2f64.powi((exact.log2().floor() as i32).max(least_exponent) - mantissa_bits);
            assert!(draw < 1.0 && draw == (exact / unit).floor() * unit, "{draw} for {exact}");
        }
    }
}

async fn randn_is_normal(rig: Rig) {
    // Steps of a half from −3 to 3, and the two tails, with their chances by the midpoint rule.
    let class = |draw: f64| (2.0 * draw + 7.0).clamp(0.0, 13.0) as usize;
    let mut chances = [0.0; 14];
    for x in (-8000..8000).map(|i| (f64::from(i) + 0.5) / 1000.0) {
        chances[class(x)] += (-x * x / 2.0).exp();
    }
    let single = floats::<f32>(&rig, DRAWS, true).await;
    for draws in [&single, &floats::<f64>(&rig, DRAWS, true).await] {
        assert_fits(draws.iter().copied().map(class), &chances, "values");
        let sums = draws.chunks(2).map(|pair| (pair[0] + pair[1]) / 2f64.sqrt());
        assert_fits(sums.map(class), &chances, "sums of neighbours");
    }
    let halves = single.iter().map(|&draw| f64::from(f16::from_f32(draw as f32)));
    assert_eq!(floats::<f16>(&rig, DRAWS, true).await, Vec::from_iter(halves));
    let bytes = single.iter().map(|&draw| f64::from(E5M2::from_f64(draw).unwrap()));
    assert_eq!(floats::<E5M2>(&rig, DRAWS, true).await, Vec::from_iter(bytes));
}

async fn randint_is_unbiased(rig: Rig) {
    // Taking a remainder would favour low draws, and scaling without rejection every third.
    let wide = randint::<i64>(&rig, DRAWS, 0, 3i64 << 61).await.unwrap();
    assert_fits(wide.iter().map(|draw| (draw >> 62) as usize), &[2.0, 1.0], "below 2^62");
    assert_fits(wide.iter().map(|draw| (draw % 3) as usize), &[1.0; 3], "wide residues");
    let narrow = randint::<u32>(&rig, DRAWS, 0, 3u32 << 30).await.unwrap();
    assert_fits(narrow.iter().map(|draw| (draw % 3) as usize), &[1.0; 3], "narrow residues");
    let all = randint::<i64>(&rig, DRAWS, i64::MIN, 1u64 << 63).await.unwrap();
    assert_fits(all.iter().map(|draw| ((draw >> 59) + 16) as usize), &[1.0; 32], "every i64");
    let coins = randint::<bool>(&rig, DRAWS, 0, 2).await.unwrap();
    assert_fits(coins.into_iter().map(usize::from), &[1.0; 2], "coins");
    let between = randint::<i8>(&rig, DRAWS, -2.5, 1.5f32).await.unwrap();
    assert_fits(between.iter().map(|draw| (draw + 2) as usize), &[1.0; 4], "fractional bounds");
}

async fn randint_reaches_both_ends_of_every_type(rig: Rig) {
    macro_rules! check {
        ($($ty:ty),*) => {$(
            let lowest = randint::<$ty>(&rig, 999, <$ty>::MIN, <$ty>::MIN + 7).await.unwrap();
            assert_fits(lowest.iter().map(|draw| (draw - <$ty>::MIN) as usize), &[1.0; 7], stringify!($ty));
            let highest = randint::<$ty>(&rig, 999, <$ty>::MAX - 4, (i128::from(<$ty>::MAX) + 1) as f64).await.unwrap();
            assert_fits(highest.iter().map(|draw| (<$ty>::MAX - draw) as usize), &[1.0; 5], stringify!($ty));
        )*};
    }
    check!(u8, u16, u32, u64, i8, i16, i32, i64);
    assert_eq!(randint(&rig, 3, -9, -8).await, Ok(vec![-9i16; 3]));
}

async fn randint_names_a_bad_bound(rig: Rig) {
    assert_fault(randint::<u8>(&rig, 9, 0, 1000).await, "randint", Fault::BeyondType, 2);
    assert_fault(randint::<u8>(&rig, 9, 0, 257).await, "randint", Fault::BeyondType, 2);
    assert_fault(randint::<u64>(&rig, 9, -1, 5).await, "randint", Fault::BeyondType, 1);
    assert_fault(randint::<u64>(&rig, 9, 0, 1e300).await, "randint", Fault::BeyondType, 2);
    assert_fault(randint::<i32>(&rig, 9, 5, 5).await, "randint", Fault::EmptyRange, 2);
    assert_fault(randint::<i32>(&rig, 0, 5, -1e300).await, "randint", Fault::EmptyRange, 2);
    assert_fault(randint::<i32>(&rig, 9, f32::NAN, 5).await, "randint", Fault::NotFinite, 1);
}

async fn large_draws_have_the_bits_of_the_cpu(rig: Rig) {
    let cpu = Rig { executor: rig.builder.clone().backend(Backend::Cpu).build().unwrap(), ..rig.clone() };
    // More than one pass of the whole grid.
    let len = 600_001;
    for is_normal in [false, true] {
        assert!(floats::<f32>(&rig, len, is_normal).await == floats::<f32>(&cpu, len, is_normal).await);
        assert!(floats::<f64>(&rig, len, is_normal).await == floats::<f64>(&cpu, len, is_normal).await);
    }
    assert!(randint::<i8>(&rig, len, -99, 100).await == randint(&cpu, len, -99, 100).await);
    assert!(randint::<u32>(&rig, len, 1, 3u32 << 30).await == randint(&cpu, len, 1, 3u32 << 30).await);
    assert!(randint::<i64>(&rig, len, -5, 3i64 << 61).await == randint(&cpu, len, -5, 3i64 << 61).await);
}

#[test]
fn each_distribution_refuses_the_types_that_cannot_hold_it() {
    let mut graph = Graph::new();
    let seed = graph.input("seed", Bound::SCALAR);
    for error in [
        graph.rand::<Array<i32>>(&[1], seed).unwrap_err(),
        graph.randn::<Array<Complex32>>(&[1], seed).unwrap_err(),
        graph.randint::<Array<f32>>(&[1], seed, seed, seed).unwrap_err(),
    ] {
        assert!(matches!(error.cause(), Some(Cause::TypeMismatch { .. })), "{error}");
    }
}

//! Complex values, against exact arithmetic on Gaussian integers.

use std::collections::BTreeMap;

use rand::Rng;
use sparsedag::num_complex::{Complex, Complex32, Complex64};
use sparsedag::{Backend, Binary, Coo, Csc, Csr, Executor, Number, Reduce, io};

use crate::support::formats::{Format, sketched};
use crate::support::model::{Entries, OPS, Signs};
use crate::support::{Rig, assert_same, coo, entries, rng, triplets};

on_every_backend!(
    every_format_agrees_with_exact_arithmetic,
    products_and_long_sums_round_once,
    extreme_divisors_follow_ieee,
    quotients_are_right_wherever_they_are_representable,
    quotients_scale_with_their_operands,
    infinite_operands_follow_annex_g,
    a_hermitian_file_plus_its_transpose_is_real,
);
on_the_gpu!(inexact_results_have_the_bits_of_the_cpu);

type Exact = Complex<i64>;
const SHAPE: (u32, u32) = (53, 67);

trait Sample: Number + Signs {
    const EPSILON: f64;
    fn near(z: Complex64) -> Self;
    fn wide(self) -> Complex64;
}

impl Sample for Complex32 {
    const EPSILON: f64 = f32::EPSILON as f64;

    fn near(z: Complex64) -> Self {
        Self::new(z.re as f32, z.im as f32)
    }

    fn wide(self) -> Complex64 {
        Complex::new(self.re.into(), self.im.into())
    }
}

impl Sample for Complex64 {
    const EPSILON: f64 = f64::EPSILON;

    fn near(z: Complex64) -> Self {
        z
    }

    fn wide(self) -> Complex64 {
        self
    }
}

fn float(z: Exact) -> Complex64 {
    Complex::new(z.re as f64, z.im as f64)
}

/// Entries with repeats. Real parts are positive, so that no sum of them is zero.
fn gaussian_integers(seed: u64, len: usize) -> Entries<Exact> {
    let mut rng = rng(seed);
    let mut draw = |range| rng.random_range::<i64, _>(range);
    let entry = |_| (draw(0..53) as u32, draw(0..67) as u32, Exact::new(draw(1..100), draw(-100..100)));
    (0..len).map(entry).collect()
}

fn summed(entries: &[(u32, u32, Exact)]) -> BTreeMap<(u32, u32), Exact> {
    let mut sums = BTreeMap::new();
    entries.iter().for_each(|&(row, col, z)| *sums.entry((row, col)).or_default() += z);
    sums
}

fn model(op: Binary, a: &[(u32, u32, Exact)], b: &[(u32, u32, Exact)]) -> Entries<Complex64> {
    let (positions, a, b) = (summed(&[a, b].concat()).into_keys(), summed(a), summed(b));
    let value = |at| {
        let (a, b) = (a.get(&at).copied(), b.get(&at).copied());
        Some(match op {
            Binary::Add => float(a.unwrap_or_default() + b.unwrap_or_default()),
            Binary::Sub => float(a.unwrap_or_default() - b.unwrap_or_default()),
            Binary::Mul => float(a? * b?),
            _ => float(a? * b?.conj()) / b?.norm_sqr() as f64,
        })
    };
    positions.filter_map(|at| Some((at.0, at.1, value(at)?))).collect()
}

/// Only a quotient can be inexact.
#[track_caller]
fn assert_close<T: Sample>(op: Binary, actual: &[(u32, u32, T)], expected: &[(u32, u32, Complex64)]) {
    let tolerance = if op == Binary::Div { 3.0 * T::EPSILON } else { 0.0 };
    assert_eq!(actual.len(), expected.len(), "{op:?}");
    for (actual, expected) in actual.iter().zip(expected) {
        let is_close = (actual.2.wide() - expected.2).norm() <= tolerance * expected.2.norm();
        assert!((actual.0, actual.1) == (expected.0, expected.1) && is_close, "{op:?}: {actual:?} for {expected:?}");
    }
}

fn scaled<T: Sample>(entries: &[(u32, u32, Exact)], factor: f64) -> Entries<T> {
    entries.iter().map(|&(row, col, z)| (row, col, T::near(float(z) * factor))).collect()
}

async fn check_formats<T: Sample>(rig: &Rig) {
    let exact = [gaussian_integers(1, 13_000), gaussian_integers(2, 2000)];
    let [a, b] = exact.each_ref().map(|entries| triplets(SHAPE, &scaled::<T>(entries, 1.0)));
    let coo: [Coo<T>; 2] = [rig.coalesce(&a, Reduce::Sum).await.unwrap(), rig.to_coo(&b).await.unwrap()];
    assert_close(Binary::Add, &entries(&coo[0]).await, &model(Binary::Add, &exact[0], &[]));
    let csr: [Csr<T>; 2] = [rig.to_csr(&a).await.unwrap(), rig.to_csr(&coo[1]).await.unwrap()];
    let csc: [Csc<T>; 2] = [rig.to_csc(&a).await.unwrap(), rig.to_csc(&csr[1]).await.unwrap()];
    for op in OPS {
        let expected = model(op, &exact[0], &exact[1]);
        assert_close(op, &rig.elementwise(&coo[0], &b, op).await.unwrap().fetch().await.1, &expected);
        assert_close(
            op,
            &sketched(rig, coo.each_ref(), |graph, [a, b]| graph.elementwise(a, b, op)).await.1,
            &expected,
        );
        assert_close(
            op,
            &sketched(rig, csr.each_ref(), |graph, [a, b]| graph.elementwise(a, b, op)).await.1,
            &expected,
        );
        let swapped = rig.elementwise(&csc[1], &csc[0], op).await.unwrap();
        assert_close(op, &swapped.fetch().await.1, &model(op, &exact[1], &exact[0]));
    }
}

async fn every_format_agrees_with_exact_arithmetic(rig: Rig) {
    check_formats::<Complex32>(&rig).await;
    check_formats::<Complex64>(&rig).await;
}

async fn products_and_long_sums_round_once(rig: Rig) {
    // 4097² is not an f32, but its difference from 4096² is.
    let z = coo(SHAPE, &[(0, 0, Complex32::new(4097., 4096.))]);
    assert_eq!(entries(&rig.mul(&z, &z).await.unwrap()).await, [(0, 0, Complex32::new(8193., 33_562_624.))]);

    // Long enough to be folded by many warps. In f32 every unit would be lost.
    let mut run = vec![(1, 2, Complex32::new(1., -1.)); 40_001];
    run[0].2 = Complex32::new(16_777_216., -16_777_216.);
    let sum = rig.coalesce(&triplets(SHAPE, &run), Reduce::Sum).await.unwrap();
    assert_eq!(entries(&sum).await, [(1, 2, Complex32::new(16_817_216., -16_817_216.))]);
}

async fn extreme_divisors_follow_ieee(rig: Rig) {
    let (z, inf, tiny) = (Complex64::new, f64::INFINITY, f64::from_bits(1));
    let cases = [
        (z(1., -2.), z(0., 0.), z(inf, -inf)),
        (z(0., 1.), z(0., 0.), z(f64::NAN, inf)),
        (z(3., 4.), z(inf, 0.), z(0., 0.)),
        (z(4. * tiny, 0.), z(tiny, tiny), z(2., -2.)),
        (z(1e300, 1e300), z(1e300, -1e300), z(0., 1.)),
    ];
    assert_quotients(&rig, &cases).await;
}

/// Each case is a dividend, a divisor and their quotient.
async fn assert_quotients(rig: &Rig, cases: &[(Complex64, Complex64, Complex64)]) {
    let row = |part: fn(&(_, _, _)) -> Complex64| Vec::from_iter((0..).zip(cases).map(|(col, c)| (0, col, part(c))));
    let shape = (1, cases.len() as u32);
    let quotient = rig.div(&Csr::of(shape, &row(|case| case.0)), &Csr::of(shape, &row(|case| case.1))).await.unwrap();
    assert_same(&quotient.fetch().await.1, &row(|case| case.2), "quotients");
}

/// Exact from the least subnormal to the greatest power of two.
fn two_to(exponent: i32) -> f64 {
    2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}

async fn quotients_are_right_wherever_they_are_representable(rig: Rig) {
    let (z, p, inf) = (Complex64::new, two_to, f64::INFINITY);
    let huge = z(1e308, 1e308);
    let cases = [
        (huge, huge, z(1., 0.)),
        (huge, z(2., 2.), z(5e307, 0.)),
        (z(1e308, 0.), huge, z(0.5, -0.5)),
        (huge, z(1., -1.), z(0., 1e308)),
        (z(f64::MAX, f64::MIN), z(f64::MAX, f64::MAX), z(0., -1.)),
        // The divisor's ratio underflows, and still decides a part.
        (z(p(1000), 0.), z(p(600), p(-600)), z(p(400), -p(-800))),
        (z(0., p(1000)), z(p(-600), p(600)), z(p(400), p(-800))),
        // Subnormal operands, and subnormal results.
        (z(p(-1074), p(-1074)), z(p(-1073), p(-1074)), z(0.6, 0.2)),
        (z(3., 1.), z(p(1023), p(1023)), z(p(-1022), -p(-1023))),
        // Only what is truly out of range overflows or underflows.
        (z(p(1000), p(-1000)), z(p(-100), 0.), z(inf, p(-900))),
        (z(p(-1074), -p(-1074)), z(p(1023), 0.), z(0., -0.)),
    ];
    assert_quotients(&rig, &cases).await;
}

async fn quotients_scale_with_their_operands(rig: Rig) {
    let mut rng = rng(5);
    let mut cases = Vec::new();
    for _ in 0..3000 {
        let [a, b] = [(); 2].map(|()| float(Exact::new(rng.random_range(-100..100) | 1, rng.random_range(-100..100))));
        let (a_exponent, b_exponent) =
            ([-1074, -1030, 0, 1017][rng.random_range(0..4)], rng.random_range(-1074..=1017));
        // Smith's method in plain `f64`s, which is safe at this size.
        let quotient = if b.re.abs() >= b.im.abs() {
            let ratio = b.im / b.re;
            Complex::new(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio)
        } else {
            let ratio = b.re / b.im;
            Complex::new(a.re * ratio + a.im, a.im * ratio - a.re) / (b.re * ratio + b.im)
        };
        if (-900..1000).contains(&(a_exponent - b_exponent)) {
            cases.push((a * two_to(a_exponent), b * two_to(b_exponent), quotient * two_to(a_exponent - b_exponent)));
        }
    }
    assert!(cases.len() > 1000);
    assert_quotients(&rig, &cases).await;
}

async fn infinite_operands_follow_annex_g(rig: Rig) {
    let (z, inf, nan) = (Complex64::new, f64::INFINITY, f64::NAN);
    let cases = [
        (z(3., 0.), z(inf, inf), z(0., -0.)),
        (z(f64::MAX, f64::MAX), z(-inf, -inf), z(-0., 0.)),
        (z(3., 4.), z(nan, inf), z(0., -0.)),
        (z(inf, inf), z(2., 0.), z(inf, inf)),
        (z(inf, nan), z(1., 1.), z(inf, -inf)),
        (z(-inf, 5.), z(1e300, 1e-300), z(-inf, inf)),
        (z(inf, inf), z(0., 0.), z(inf, inf)),
        (z(inf, 0.), z(inf, 0.), z(nan, nan)),
        (z(nan, 1.), z(inf, 0.), z(nan, nan)),
        (z(inf, 1.), z(nan, 1.), z(nan, nan)),
    ];
    assert_quotients(&rig, &cases).await;
}

async fn a_hermitian_file_plus_its_transpose_is_real(rig: Rig) {
    let text = "%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n1 1 3 0\n2 1 0.25 -7\n";
    let matrix = rig.to_csc(&io::Reader::new().read::<Complex32>(text.as_bytes()).unwrap()).await.unwrap();
    let transpose = rig.transpose(&matrix).await.unwrap();
    for (op, lines) in [
        (Binary::Add, "1 1 6.0 0.0\n1 2 0.5 0.0\n2 1 0.5 0.0\n"),
        (Binary::Sub, "1 1 0.0 0.0\n1 2 0.0 14.0\n2 1 0.0 -14.0\n"),
    ] {
        let merged = rig.to_coo(&rig.elementwise(&matrix, &transpose, op).await.unwrap()).await.unwrap();
        let mut written = Vec::new();
        io::write_to(&mut written, &merged.to_host().await.unwrap()).unwrap();
        let expected = format!("%%MatrixMarket matrix coordinate complex general\n2 2 3\n{lines}");
        assert_eq!(String::from_utf8(written).unwrap(), expected);
    }
}

async fn inexact_results_have_the_bits_of_the_cpu(rig: Rig) {
    async fn check<T: Sample>(gpu: &Executor, cpu: &Executor) {
        let a = triplets(SHAPE, &scaled::<T>(&gaussian_integers(3, 13_000), 0.137));
        let b = triplets(SHAPE, &scaled::<T>(&gaussian_integers(4, 3000), -1.9e-3));
        for op in OPS {
            let expected = entries(&cpu.elementwise(&a, &b, op).await.unwrap()).await;
            assert_same(&entries(&gpu.elementwise(&a, &b, op).await.unwrap()).await, &expected, (op, T::DTYPE));
        }
    }
    let cpu = Executor::builder().backend(Backend::Cpu).build().unwrap();
    check::<Complex32>(&rig, &cpu).await;
    check::<Complex64>(&rig, &cpu).await;
}

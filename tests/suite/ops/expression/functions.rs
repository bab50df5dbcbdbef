//! exp, log, tanh, sin, cos, pow and sqrt: their accuracy, their special cases, and their bits on each backend.

use rand::Rng;
use sparsedag::half::{bf16, f16};
use sparsedag::{Array, Backend, Executor, Expr, Float};

use crate::support::numeric::Naive;
use crate::support::{Rig, Sketch, assert_same, rng};

on_every_backend!(functions_are_within_an_ulp_and_the_same_everywhere);

const SPECIAL: [f64; 14] =
    [0., -0., 1., -1., 0.5, -0.5, 2., -2., 3., -3., 1e-310, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

type Function<T> = fn(Expr<Array<T>>, Expr<Array<T>>) -> Expr<Array<T>>;

async fn evaluate<T: Naive>(executor: &Executor, function: Function<T>, pairs: &[(T, T)]) -> Vec<T> {
    let mut sketch = Sketch::new(executor.clone());
    sketch.tries_more_room = false;
    let (x, y) = sketch.pairs(pairs);
    sketch.compute(function(Expr::new(x), Expr::new(y))).await.unwrap().into_vec()
}

/// The reference is the system's `f64` function, which is itself within an ulp.
async fn check<T: Naive + Float>(rig: &Rig, mantissa_bits: i32, least_normal: f64) {
    let (rng, cpu) = (&mut rng(5), Executor::builder().backend(Backend::Cpu).build().unwrap());
    let mut draw = |most: i32| rng.random_range(-1.0..1.0) * 2f64.powi(rng.random_range(-most..most));
    let special = SPECIAL.iter().flat_map(|&x| SPECIAL.map(|y| (x, y)));
    let random = Vec::from_iter(
        (0..6000).map(|i| [(draw(11), draw(6)), (1. + draw(20), draw(14)), (draw(1000), draw(2))][i % 3]),
    );
    // Near a multiple of a quarter turn, most bits cancel. The last is the nearest that `f32` has.
    let turns = (1..200).map(|turns| f64::from(turns * turns) * std::f64::consts::FRAC_PI_2);
    let turns = turns.chain([16367173. * 2f64.powi(72)]).map(|x| (x, 1.));
    // Long stretches of ordinary arguments, which the CPU computes in another way, up to the edges of that way.
    let ordinary = (1..3000).map(f64::from).map(|i| (i * 0.029, (i * 0.7).sin() * 19.));
    let negative = (1..3000).map(f64::from).map(|i| (i * -0.0035, (i / 300.).round()));
    let edges = [87., -87., 9.02, 2f64.powi(30), 2f64.powi(-126)].into_iter();
    let edges = edges.flat_map(|edge| (-4..4).map(move |step| (edge * (1. + f64::from(step) * 1e-7), 0.5)));
    let others = turns.chain(ordinary).chain(negative).chain(edges);
    let pairs = Vec::from_iter(special.chain(random).chain(others).map(|(x, y)| (T::of(x), T::of(y))));
    type Model = fn(f64, f64) -> f64;
    let functions: [(_, Function<T>, Model); 7] = [
        ("exp", |x, _| x.exp(), |x, _| x.exp()),
        ("log", |x, _| x.log(), |x, _| x.ln()),
        ("tanh", |x, _| x.tanh(), |x, _| x.tanh()),
        ("sin", |x, _| x.sin(), |x, _| x.sin()),
        ("cos", |x, _| x.cos(), |x, _| x.cos()),
        ("sqrt", |x, _| x.sqrt(), |x, _| x.sqrt()),
        ("pow", |x, y| x.pow(y), f64::powf),
    ];
    for (name, function, reference) in functions {
        let found = evaluate(rig, function, &pairs).await;
        assert_same(&found, &evaluate(&cpu, function, &pairs).await, (name, T::DTYPE));
        for (&(x, y), found) in pairs.iter().zip(found) {
            let exact = reference(x.real(), y.real());
            if T::of(exact).real().is_normal() {
                let ulp = exact.abs().max(least_normal).log2().floor().exp2() * 2f64.powi(-mantissa_bits);
                let allowed = if mantissa_bits == 52 { 2. * ulp } else { ulp };
                assert!((found.real() - exact).abs() <= allowed, "{name}({x:?}, {y:?}) is {found:?}, not {exact}");
            } else if !exact.is_subnormal() {
                assert_same(&[found], &[T::of(exact)], (name, x, y));
            }
        }
    }
}

async fn functions_are_within_an_ulp_and_the_same_everywhere(rig: Rig) {
    // No `f64` is nearer to a multiple of a quarter turn. Some systems' functions are several ulps off here.
    let hardest = evaluate(&rig, |x, _| x.cos(), &[(6381956970095103. * 2f64.powi(797), 0.)]).await;
    assert_eq!(hardest, [-4.687165924254628e-19]);
    check::<f16>(&rig, 10, f16::MIN_POSITIVE.into()).await;
    check::<bf16>(&rig, 7, bf16::MIN_POSITIVE.into()).await;
    check::<f32>(&rig, 23, f32::MIN_POSITIVE.into()).await;
    check::<f64>(&rig, 52, f64::MIN_POSITIVE).await;
}

//! `fill`, `eye`, `arange` and `linspace`, against their definitions.

use sparsedag::half::{bf16, f16};
use sparsedag::num_complex::{Complex32, Complex64};
use sparsedag::{Array, Bound, Cause, Dense, E4M3, E5M2, Element, Fault, Graph, Result, Scalar};

use crate::support::{Rig, assert_cause, assert_fault};

on_every_backend!(
    fill_and_eye_keep_every_bit_of_every_type,
    arange_counts_its_terms,
    arange_leaves_out_terms_that_round_to_its_stop,
    arange_names_what_it_cannot_make,
    linspace_meets_both_ends,
    linspace_of_integers_is_exact,
    scalars_change_between_runs_and_may_be_computed,
);

async fn arange<T: Element, S: Element>(rig: &Rig, operands: [S; 3], capacity: usize) -> Result<Vec<T>> {
    let mut sketch = rig.sketch();
    let [start, stop, step] = operands.map(|operand| sketch.scalar(operand));
    let terms = sketch.arange::<T>(start, stop, step, capacity)?;
    sketch.eval_array(terms).await
}

async fn linspace<T: Element, S: Element>(rig: &Rig, ends: [S; 2], len: usize) -> Result<Vec<T>> {
    let mut sketch = rig.sketch();
    let [start, stop] = ends.map(|end| sketch.scalar(end));
    let terms = sketch.linspace::<T>(start, stop, len)?;
    sketch.eval_array(terms).await
}

async fn fill_and_eye_keep_every_bit_of_every_type(rig: Rig) {
    async fn check<T: Element + Default>(rig: &Rig, value: T) {
        for (rows, cols) in [(0, 3), (3, 0), (1, 1), (40, 1), (1, 40), (9, 2), (3, 17), (70, 61)] {
            let mut sketch = rig.sketch();
            let scalar = sketch.scalar(value);
            let full = sketch.fill::<Dense<T>>(&[rows, 1, cols], scalar).unwrap();
            let eye = sketch.eye((rows, cols), scalar).unwrap();
            let (full, eye) = (sketch.output("full", full).unwrap(), sketch.output("eye", eye).unwrap());
            let outputs = sketch.run().await.unwrap();
            let (full, eye) = (outputs.host(full).unwrap(), outputs.host(eye).unwrap());
            assert_eq!((&*full.shape(), &*eye.shape()), (&[rows, 1, cols][..], &[rows, cols][..]));
            assert_eq!(full.as_slice(), vec![value; (rows * cols) as usize]);
            let expected = (0..rows * cols).map(|i| if i / cols == i % cols { value } else { T::default() });
            assert_eq!(eye.as_slice(), Vec::from_iter(expected), "{rows}×{cols}");
        }
    }
    check(&rig, true).await;
    check(&rig, E5M2::MAX).await;
    check(&rig, bf16::PI).await;
    check(&rig, -0.1f32).await;
    check(&rig, (1i64 << 53) + 1).await;
    check(&rig, Complex32::new(1.0, -2.0)).await;
    check(&rig, Complex64::new(0.1, -0.2)).await;
}

async fn arange_counts_its_terms(rig: Rig) {
    assert_eq!(arange(&rig, [0, 256, 1], 256).await, Ok(Vec::from_iter(0..=u8::MAX)));
    assert_eq!(arange(&rig, [10, 0, -3], 9).await, Ok(vec![10u16, 7, 4, 1]));
    assert_eq!(arange(&rig, [-7, 200_000, 3], 70_000).await, Ok(Vec::from_iter((-7..200_000).step_by(3))));
    for empty in [[5, 5, 1], [5, 4, 7], [4, 5, -1]] {
        assert_eq!(arange::<i32, _>(&rig, empty, 3).await, Ok(vec![]));
    }
    assert_eq!(arange::<f32, _>(&rig, [1.0, 0.0, 0.5], 0).await, Ok(vec![]));
    assert_eq!(arange(&rig, [i64::MIN, i64::MAX, i64::MAX], 3).await, Ok(vec![i64::MIN, -1, i64::MAX - 1]));
    assert_eq!(arange(&rig, [u64::MAX - 2, u64::MAX, 1], 3).await, Ok(vec![u64::MAX - 2, u64::MAX - 1]));
    assert_eq!(arange(&rig, [1.0, -0.1, -0.5], 4).await, Ok([1.0, 0.5, 0.0].map(f16::from_f32).into()));
    // Adding the step again and again would stall at 2048.
    assert_eq!(arange::<f16, _>(&rig, [0, 3001, 1], 3001).await.unwrap()[3000], f16::from_f32(3000.0));
}

async fn arange_leaves_out_terms_that_round_to_its_stop(rig: Rig) {
    for capacity in [100, 101, 5000] {
        for sign in [1f32, -1.0] {
            let terms = arange::<f32, _>(&rig, [0.0, sign, sign * 0.01], capacity).await.unwrap();
            assert_eq!((terms.len(), terms[99]), (100, sign * 0.98999995));
        }
    }
    assert_fault(arange::<f32, _>(&rig, [0f32, 1.0, 0.01], 99).await, "arange", Fault::BeyondCapacity, 99);
    // A wider type keeps that term short of the stop.
    assert_eq!(arange::<f64, _>(&rig, [0f32, 1.0, 0.01], 101).await.unwrap().len(), 101);

    // These reach it before they are cast.
    assert_eq!(arange(&rig, [1.0, 1.3, 0.1], 9).await, Ok(vec![1.0, 1.1, 1.2]));
    assert_eq!(arange(&rig, [1.0, 1.3, 0.1], 9).await, Ok(vec![1f32, 1.1, 1.2]));
    assert_eq!(arange::<i32, _>(&rig, [0.0, 21.0, 0.7], 40).await.unwrap().last(), Some(&20));
    assert_eq!(arange(&rig, [-1e308, 1e308, 1e308], 9).await, Ok(vec![-1e308, 0.0]));

    // Exact terms round too, many of them to the same value.
    assert_eq!(arange::<bf16, _>(&rig, [0, 8192, 1], 8192).await.unwrap().len(), 8192 - 16);
    assert_eq!(arange::<f16, _>(&rig, [4097, 4096, -1], 9).await, Ok(vec![]));
    assert_eq!(arange(&rig, [1i64 << 60, (1 << 60) + 3, 1], 9).await, Ok(vec![2f64.powi(60); 3]));
}

async fn arange_names_what_it_cannot_make(rig: Rig) {
    assert_fault(arange::<i32, _>(&rig, [0, 5, 0], 9).await, "arange", Fault::ZeroStep, 2);
    assert_fault(arange::<f32, _>(&rig, [0.0, f32::NAN, 0.0], 9).await, "arange", Fault::NotFinite, 1);
    assert_fault(arange::<i32, _>(&rig, [0, 10, 1], 9).await, "arange", Fault::BeyondCapacity, 9);
    assert_fault(arange::<i64, _>(&rig, [0, (1i64 << 32) + 1, 1], 9).await, "arange", Fault::BeyondCapacity, 9);
    assert_fault(arange::<f64, _>(&rig, [0.0, 1e300, 1e-300], 9).await, "arange", Fault::BeyondCapacity, 9);
    assert_fault(arange::<u8, _>(&rig, [0, 5000, 1], 5000).await, "arange", Fault::OutOfRange, 256);
    assert_fault(arange::<E4M3, _>(&rig, [0, 600, 100], 9).await, "arange", Fault::OutOfRange, 5);
}

async fn linspace_meets_both_ends(rig: Rig) {
    assert_eq!(linspace(&rig, [0.0, 49.0], 50).await, Ok(Vec::from_iter(0..=49i32)));
    assert_eq!(linspace(&rig, [0, 49], 50).await, Ok(Vec::from_iter(0..=49i32)));
    assert_eq!(linspace(&rig, [1, 0], 5).await, Ok(vec![1.0f32, 0.75, 0.5, 0.25, 0.0]));
    assert_eq!(linspace(&rig, [3.0, 9.0], 1).await, Ok(vec![3.0]));
    assert_eq!(linspace::<f64, _>(&rig, [3.0, 9.0], 0).await, Ok(vec![]));
    assert_eq!(linspace(&rig, [f64::MIN, f64::MAX], 3).await, Ok(vec![f64::MIN, 0.0, f64::MAX]));
    let terms = linspace::<f64, _>(&rig, [0.1, 0.3], 5000).await.unwrap();
    assert_eq!((terms[0], terms[4999]), (0.1, 0.3));
    assert!(terms.windows(2).all(|pair| (pair[1] - pair[0] - 0.2 / 4999.0).abs() < 1e-15));
    assert_fault(linspace::<f64, _>(&rig, [0.0, f64::INFINITY], 3).await, "linspace", Fault::NotFinite, 1);
    assert_fault(linspace::<i8, _>(&rig, [0, 300], 4).await, "linspace", Fault::OutOfRange, 2);
}

async fn linspace_of_integers_is_exact(rig: Rig) {
    for ends in [[i64::MIN, i64::MAX], [i64::MAX, i64::MIN], [-10, 7], [7, -10], [1 << 60, (1 << 60) + 5]] {
        for len in [2, 4, 1000] {
            let ([start, stop], gaps) = (ends.map(i128::from), len - 1);
            let expected = (0..len).map(|i| ((start * (gaps - i) + stop * i) / gaps) as i64);
            assert_eq!(linspace(&rig, ends, len as usize).await, Ok(Vec::from_iter(expected)), "{ends:?}");
        }
    }
}

async fn scalars_change_between_runs_and_may_be_computed(rig: Rig) {
    let mut graph = Graph::new();
    let [start, stop] = ["start", "stop"].map(|name| graph.input::<Scalar<i32>>(name, Bound::SCALAR));
    let step = graph.cast::<f64, _>(start).unwrap();
    let (terms, steps) = (graph.arange::<u32>(start, stop, step, 99).unwrap(), graph.fill(&[2], step).unwrap());
    let (terms, steps) = (graph.output("terms", terms).unwrap(), graph.output("steps", steps).unwrap());
    let plan = rig.compile(&graph).await.unwrap();
    for (first, end) in [(1, 100), (7, 30), (4, 0)] {
        let run = plan.run().bind(start, &Scalar::new(first)).bind(stop, &Scalar::new(end));
        let outputs = run.to_host().await.unwrap();
        let expected = Vec::from_iter((first as u32..end as u32).step_by(first as usize));
        assert_eq!(outputs.host(terms).unwrap().as_slice(), expected);
        assert_eq!(outputs.host::<Array<f64>>(steps).unwrap().as_slice(), [f64::from(first); 2]);
    }
}

#[test]
fn impossible_shapes_and_types_are_refused_when_the_graph_is_built() {
    let mut graph = Graph::new();
    let value = graph.input::<Scalar<f32>>("value", Bound::SCALAR);
    let one_dimension = Cause::Invalid("an Array has 1 dimension, not 2".into());
    assert_cause(graph.fill::<Array<f32>>(&[2, 3], value), "fill", one_dimension);
    assert_cause(graph.fill::<Dense<f32>>(&[], value), "fill", Cause::Rank(0));
    assert_cause(graph.eye((1 << 16, 1 << 16), value), "eye", Cause::TooLarge(1 << 32));
    assert_cause(graph.linspace::<f32>(value, value, 1 << 32), "linspace", Cause::TooLarge(1 << 32));
    let complex = graph.arange::<Complex32>(value, value, value, 1).unwrap_err();
    assert!(matches!(complex.cause(), Some(Cause::TypeMismatch { .. })), "{complex}");
}

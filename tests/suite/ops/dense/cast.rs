//! Casts against Rust's own conversions, and against a search for the nearest value.

use rand::Rng;
use sparsedag::half::{bf16, f16};
use sparsedag::num_complex::{Complex32, Complex64};
use sparsedag::{Dense, E4M3, E5M2, Element, Fault, Result};

use crate::support::{Rig, assert_fault, assert_same, coo, rng};

on_every_backend!(
    integers_keep_their_value_or_fail,
    floats_drop_their_fraction_or_fail,
    wide_values_round_once,
    narrow_floats_round_to_the_nearest_and_ties_to_even,
    overflow_fails_but_infinities_and_nan_pass,
    every_container_keeps_its_structure,
);

async fn cast<T: Element, U: Element>(rig: &Rig, values: &[T]) -> Result<Vec<U>> {
    let mut sketch = rig.sketch();
    let values = sketch.array(values);
    let cast = sketch.cast::<U, _>(values)?;
    sketch.eval_array(cast).await
}

#[track_caller]
fn assert_out_of_range<U: Element>(result: Result<Vec<U>>, index: usize) {
    assert_fault(result, "cast", Fault::OutOfRange, index);
}

async fn integers_keep_their_value_or_fail(rig: Rig) {
    assert_out_of_range::<i32>(cast(&rig, &[1, (1i64 << 32) + 5, i64::MIN]).await, 1);
    assert_out_of_range::<i8>(cast(&rig, &[-128i16, 127, -129]).await, 2);
    assert_out_of_range::<u64>(cast(&rig, &[0i8, -1]).await, 1);
    assert_out_of_range::<i64>(cast(&rig, &[(1u64 << 63) - 1, 1 << 63]).await, 1);
    assert_eq!(cast(&rig, &[i8::MIN, -1, i8::MAX]).await, Ok(vec![-128i64, -1, 127]));
    assert_eq!(cast(&rig, &[u32::MAX]).await, Ok(vec![u64::from(u32::MAX)]));
    assert_eq!(cast(&rig, &[true, false]).await, Ok(vec![1u16, 0]));
    assert_eq!(cast(&rig, &[0, 256, -1]).await, Ok(vec![false, true, true]));
    for len in [0, 1025, 5000] {
        assert_eq!(cast(&rig, &Vec::from_iter(-len..0i64)).await, Ok(Vec::from_iter(-len as i32..0)));
    }
}

async fn floats_drop_their_fraction_or_fail(rig: Rig) {
    assert_eq!(cast(&rig, &[-0.9f32, 2.7, 255.9]).await, Ok(vec![0u8, 2, 255]));
    assert_eq!(cast(&rig, &[-2.7, i64::MIN as f64]).await, Ok(vec![-2, i64::MIN]));
    assert_eq!(cast(&rig, &[1.5e19]).await, Ok(vec![15_000_000_000_000_000_000u64]));
    assert_eq!(cast(&rig, &[-0.0, 1e-320, f64::NAN]).await, Ok(vec![false, true, true]));
    for bad in [-1.0, u64::MAX as f64, f64::NAN, f64::NEG_INFINITY] {
        assert_out_of_range::<u64>(cast(&rig, &[0.0, bad]).await, 1);
    }
    assert_out_of_range::<i64>(cast(&rig, &[i64::MAX as f32]).await, 0);
}

async fn wide_values_round_once(rig: Rig) {
    let mut rng = rng(3);
    // Each is next to a tie between two f32s, which rounding to f64 first would make exact.
    let near_ties = [1, -1].into_iter().flat_map(|sign| [1, 3].map(|odd| sign * ((1 << 62) + (odd << 38) + 2 - odd)));
    let integers = Vec::from_iter(near_ties.chain((0..2000).map(|i| rng.random::<i64>() >> (i % 64))));
    assert_eq!(cast(&rig, &integers).await, Ok(Vec::from_iter(integers.iter().map(|&value| value as f32))));
    assert_eq!(cast(&rig, &integers).await, Ok(Vec::from_iter(integers.iter().map(|&value| value as f64))));
    assert_eq!(cast(&rig, &[u64::MAX]).await, Ok(vec![u64::MAX as f32]));

    let doubles = Vec::from_iter((0..3000).map(|i| rng.random_range(-1.0..1.0) * 2f64.powi(i % 290 - 163)));
    let singles = Vec::from_iter(doubles.iter().map(|&value| value as f32));
    assert_same(&cast(&rig, &doubles).await.unwrap(), &singles, "f32");
    assert_same(&cast(&rig, &singles).await.unwrap(), &Vec::from_iter(singles.iter().map(|&x| f64::from(x))), "f64");
}

/// Checks each of these rising values, and the midpoint of each pair of neighbours with the `f64`s on both sides of it.
async fn check_rounding<T: Element + Into<f64>>(rig: &Rig, rising: Vec<T>) {
    let exact = Vec::from_iter(rising.iter().map(|&value| value.into()));
    assert_eq!(cast::<T, f64>(rig, &rising).await.as_ref(), Ok(&exact));
    let (mut probes, mut expected) = (Vec::new(), Vec::new());
    for (i, pair) in exact.windows(2).enumerate() {
        let middle = (pair[0] + pair[1]) / 2.0;
        for sign in [1.0, -1.0] {
            probes.extend([pair[0], middle.next_down(), middle, middle.next_up()].map(|probe| sign * probe));
            expected.extend([pair[0], pair[0], pair[i % 2], pair[1]].map(|nearest| sign * nearest));
        }
    }
    let rounded = cast::<f64, T>(rig, &probes).await.unwrap();
    assert_same(&Vec::from_iter(rounded.into_iter().map(T::into)), &expected, T::DTYPE);
}

async fn narrow_floats_round_to_the_nearest_and_ties_to_even(rig: Rig) {
    check_rounding(&rig, Vec::from_iter((0..=f16::MAX.to_bits()).map(f16::from_bits))).await;
    check_rounding(&rig, Vec::from_iter((0..=bf16::MAX.to_bits()).map(bf16::from_bits))).await;
    check_rounding(&rig, Vec::from_iter((0..=E4M3::MAX.to_bits()).map(E4M3::from_bits))).await;
    check_rounding(&rig, Vec::from_iter((0..=E5M2::MAX.to_bits()).map(E5M2::from_bits))).await;
}

#[test]
fn eight_bit_floats_have_their_published_values() {
    let e4m3 = [0x01, 0x08, 0x38, 0x7e, 0x7f, 0xc4].map(|bits| f32::from(E4M3::from_bits(bits)));
    assert_same(&e4m3, &[1.0 / 512.0, 1.0 / 64.0, 1.0, 448.0, f32::NAN, -3.0], "e4m3");
    // E5M2 is the upper byte of an f16.
    let upper_bytes = Vec::from_iter((0..=255).map(|bits| f16::from_bits(bits << 8).to_f32()));
    assert_same(&Vec::from_iter((0..=255).map(|bits| E5M2::from_bits(bits).into())), &upper_bytes, "e5m2");
    assert_eq!([464.0, 464.1].map(E4M3::from_f64), [Some(E4M3::MAX), None]);
}

async fn overflow_fails_but_infinities_and_nan_pass(rig: Rig) {
    assert_out_of_range::<f16>(cast(&rig, &[65519, 65520]).await, 1);
    assert_out_of_range::<f32>(cast(&rig, &[f32::MAX.into(), -1e39, f64::MAX]).await, 1);
    assert_out_of_range::<E4M3>(cast(&rig, &[464.0, f32::NAN, f32::INFINITY]).await, 2);
    assert_out_of_range::<Complex32>(cast(&rig, &[Complex64::ONE, Complex64::new(0.0, 1e300)]).await, 1);
    let special = [f32::INFINITY, f32::NEG_INFINITY, f32::NAN, -0.0];
    let narrow: Vec<E5M2> = cast(&rig, &special).await.unwrap();
    assert_same(&cast(&rig, &narrow).await.unwrap(), &special, "e5m2");
}

async fn every_container_keeps_its_structure(rig: Rig) {
    assert_eq!(cast(&rig, &[-3i8]).await, Ok(vec![Complex32::new(-3.0, 0.0)]));
    assert_eq!(cast(&rig, &[0.5f32, 2.0]).await, Ok(vec![Complex64::new(0.5, 0.0), Complex64::new(2.0, 0.0)]));
    assert_eq!(cast(&rig, &[Complex32::new(1.0, -2.0)]).await, Ok(vec![Complex64::new(1.0, -2.0)]));
    assert_eq!(cast(&rig, &[7u8]).await, Ok(vec![7u8]));
    assert!(cast::<_, f32>(&rig, &[Complex32::ONE]).await.unwrap_err().to_string().contains("c64 cannot be cast"));

    let mut sketch = rig.sketch();
    let scalar = sketch.scalar(-7i16);
    let wider = sketch.cast::<i64, _>(scalar).unwrap();
    let float = sketch.cast::<f32, _>(wider).unwrap();
    assert_eq!(sketch.eval(float).await.unwrap().get(), -7.0);

    let mut sketch = rig.sketch();
    let matrix = sketch.sorted(&coo((3, 3), &[(0, 1, 2), (2, 0, -4)]));
    let doubled = sketch.add(matrix, matrix).unwrap();
    let floats = sketch.cast::<f64, _>(doubled).unwrap();
    assert_eq!(sketch.eval_entries(floats).await.unwrap(), [(0, 1, 4.0), (2, 0, -8.0)]);

    let (mut sketch, dense) = (rig.sketch(), Dense::new(&[2, 3], vec![1u8, 2, 3, 4, 5, 6]).unwrap());
    let input = sketch.given(&dense, dense.bound());
    let floats = sketch.cast::<f32, _>(input).unwrap();
    assert!(sketch.eval(floats).await.unwrap().iter_rows().eq([[1., 2., 3.], [4., 5., 6.]]));
}

//! reduce_max and histogram.

use rand::Rng;
use sparsedag::half::{bf16, f16};
use sparsedag::{Cause, Element, Fault, Result};

use crate::support::{Rig, assert_fault, assert_same, rng};

on_every_backend!(the_maximum_in_every_type, the_maximum_is_found_anywhere, counts_match_a_tally);

async fn max<T: Element + PartialOrd>(rig: &Rig, elements: &[T]) -> Result<T> {
    let mut sketch = rig.sketch();
    let array = sketch.array(elements);
    let greatest = sketch.reduce_max(array)?;
    Ok(sketch.eval(greatest).await?.get())
}

async fn the_maximum_in_every_type(rig: Rig) {
    assert_eq!(max(&rig, &[-5, -3]).await, Ok(-3));
    assert_eq!(max(&rig, &[i64::MIN]).await, Ok(i64::MIN));
    assert_eq!(max(&rig, &[1, u64::MAX, 1 << 63]).await, Ok(u64::MAX));
    assert_eq!(max(&rig, &[-128i8, 5, -1]).await, Ok(5));
    assert_eq!(max(&rig, &[7u16, 40_000]).await, Ok(40_000));
    assert_eq!(max(&rig, &[-2.5, -1.5, -4.0].map(f16::from_f32)).await, Ok(f16::from_f32(-1.5)));
    assert_eq!(max(&rig, &[bf16::MAX, bf16::INFINITY]).await, Ok(bf16::INFINITY));
    for (elements, expected) in [
        (&[-5.0, -3.0][..], -3.0),
        (&[f32::NEG_INFINITY], f32::NEG_INFINITY),
        (&[-0.0, 0.0, -0.0], 0.0),
        (&[f32::INFINITY, -f32::NAN, 1.0], f32::NAN),
    ] {
        assert_same(&[max(&rig, elements).await.unwrap()], &[expected], elements);
    }
    assert!(max(&rig, &[1.0, f64::NAN]).await.unwrap().is_nan());
    assert_fault(max::<u32>(&rig, &[]).await, "reduce_max", Fault::Empty, 0);
    assert!(matches!(max(&rig, &[true]).await.unwrap_err().cause(), Some(Cause::TypeMismatch { .. })));
}

async fn the_maximum_is_found_anywhere(rig: Rig) {
    for (len, place) in [(1023, 1022), (1025, 1024), (70_001, 0), (70_001, 33_333)] {
        let elements = Vec::from_iter((0..len).map(|i| if i == place { -1.0 } else { -2.0 - f64::from(i) }));
        assert_eq!(max(&rig, &elements).await, Ok(-1.0));
    }
}

async fn histogram(rig: &Rig, numbers: &[u32], bins: u32) -> Result<Vec<u32>> {
    let mut sketch = rig.sketch();
    let array = sketch.array(numbers);
    let counts = sketch.histogram(array, bins)?;
    sketch.eval_array(counts).await
}

async fn counts_match_a_tally(rig: Rig) {
    let rng = &mut rng(2);
    for (len, bins, least) in [(0, 0, 0), (0, 3, 0), (5000, 1, 0), (20_001, 4097, 0), (9000, 10_000, 9997)] {
        let numbers = Vec::from_iter((0..len).map(|_| rng.random_range(least..bins)));
        let mut tally = vec![0; bins as usize];
        numbers.iter().for_each(|&number| tally[number as usize] += 1);
        assert_same(&histogram(&rig, &numbers, bins).await.unwrap(), &tally, bins);
    }
    assert_fault(histogram(&rig, &[0, 2, 3, u32::MAX], 3).await, "histogram", Fault::OutOfRange, 2);
}

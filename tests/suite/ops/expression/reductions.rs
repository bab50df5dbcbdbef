//! Reductions to a scalar, and along rows and columns.

use sparsedag::Fault;

use crate::support::numeric::{Naive, any_values, documented_sum};
use crate::support::{Rig, assert_fault, assert_same, rng};

on_every_backend!(
    every_type_reduces_as_the_model_does,
    norms_neither_overflow_nor_underflow,
    nan_and_zeros_have_their_order,
    nothing_sums_to_zero_and_has_no_extreme,
    rows_and_columns_reduce_alike,
);
on_the_gpu!(a_large_sum_goes_round_its_running_totals);

fn first_where<T: Naive>(values: &[T], is_better: fn(std::cmp::Ordering) -> bool) -> u32 {
    (0..values.len()).fold(0, |best, i| if is_better(T::order(&values[i], &values[best])) { i } else { best }) as u32
}

async fn check_reductions<T: Naive>(rig: &Rig) {
    for len in [1, 33, 5000] {
        let (values, mut sketch) = (any_values::<T>(&mut rng(len as u64), len), rig.sketch());
        let (x, magnitudes) = (sketch.array(&values), Vec::from_iter(values.iter().map(|value| value.magnitude())));
        let found = [x.sum(), x.min(), x.max(), x.l1_norm(), x.max_norm()].map(|total| sketch.deliver(total));
        let counted = [x.argmin(), x.argmax(), x.gt(T::of(1.)).count()].map(|total| sketch.deliver(total));
        let outputs = sketch.run().await.unwrap();
        let fold = |values: &[T], pick: fn(T, T) -> T| values.iter().copied().reduce(pick).unwrap();
        let expected = [
            T::sum(&values),
            fold(&values, T::lesser),
            fold(&values, T::greater),
            T::sum(&magnitudes),
            fold(&magnitudes, T::greater),
        ];
        assert_same(&found.map(|total| outputs.scalar(total).unwrap()), &expected, (T::DTYPE, len));
        let above_one = values.iter().filter(|&&value| value > T::of(1.)).count() as u32;
        let expected =
            [first_where(&values, |order| order.is_lt()), first_where(&values, |order| order.is_gt()), above_one];
        assert_same(&counted.map(|total| outputs.scalar(total).unwrap()), &expected, (T::DTYPE, len));
    }
}

async fn every_type_reduces_as_the_model_does(rig: Rig) {
    for_each_numeric!(check_reductions(&rig));
}

async fn check_dot(rig: &Rig, len: usize) {
    let (rng, mut sketch) = (&mut rng(1), rig.sketch());
    let pairs =
        Vec::from_iter((0..len).map(|_| [(); 2].map(|()| <f64 as crate::support::model::Sample>::random(rng)).into()));
    let (x, y) = sketch.pairs::<f64, f64>(&pairs);
    let expected = documented_sum(&Vec::from_iter(pairs.iter().map(|(x, y)| x * y)));
    assert_eq!(sketch.compute(x.dot(y)).await.unwrap().get(), expected);
}

async fn a_large_sum_goes_round_its_running_totals(rig: Rig) {
    check_dot(&rig, 4096 * 1024).await;
    check_dot(&rig, 9_000_001).await;
}

async fn norms_neither_overflow_nor_underflow(rig: Rig) {
    async fn check<T: Naive + sparsedag::Float>(rig: &Rig, unit: f64, epsilon: f64) {
        let mut sketch = rig.sketch();
        let x = sketch.array(&[3. * unit, 4. * unit].map(T::of));
        let norm = sketch.compute(x.norm()).await.unwrap().get().real();
        assert!((norm / (5. * unit) - 1.).abs() <= epsilon, "{norm}");
    }
    check_dot(&rig, 200_000).await;
    check_dot(&rig, (1 << 18) + 1027).await;
    for unit in [1e20, 1e-30, 1.] {
        check::<f32>(&rig, unit, f32::EPSILON.into()).await;
    }
    for unit in [1e200, 1e-200, 1e307, 1e-300, 1e-160, 1.] {
        check::<f64>(&rig, unit, f64::EPSILON).await;
    }
}

async fn nan_and_zeros_have_their_order(rig: Rig) {
    let mut sketch = rig.sketch();
    let (zeros, with_nan) = (sketch.array(&[0f32, -0., 0.]), sketch.array(&[2f32, -f32::NAN, f32::INFINITY, f32::NAN]));
    let extremes = [zeros.min(), zeros.max(), with_nan.min(), with_nan.max()].map(|extreme| sketch.deliver(extreme));
    let places =
        [zeros.argmin(), zeros.argmax(), with_nan.argmin(), with_nan.argmax()].map(|place| sketch.deliver(place));
    let outputs = sketch.run().await.unwrap();
    assert_same(&extremes.map(|extreme| outputs.scalar(extreme).unwrap()), &[-0., 0., f32::NAN, f32::NAN], "extremes");
    assert_eq!(places.map(|place| outputs.scalar(place).unwrap()), [0, 0, 0, 1]);
}

async fn nothing_sums_to_zero_and_has_no_extreme(rig: Rig) {
    let mut sketch = rig.sketch();
    let x = sketch.array::<f32>(&[]);
    let sums = [x.sum(), x.norm(), x.dot(x), x.max_norm()].map(|sum| sketch.deliver(sum));
    let flags = [x.gt(0.).any(), x.gt(0.).all()].map(|flag| sketch.deliver(flag));
    let outputs = sketch.run().await.unwrap();
    assert_same(&sums.map(|sum| outputs.scalar(sum).unwrap()), &[0.; 4], "sums");
    assert_eq!(flags.map(|flag| outputs.scalar(flag).unwrap()), [false, true]);

    for which in 0..4 {
        let mut sketch = rig.sketch();
        let x = sketch.array::<u32>(&[]);
        let extreme = [x.min(), x.max(), x.argmin(), x.argmax()][which].clone();
        assert_fault(sketch.compute(extreme).await, "eval", Fault::Empty, 0);
    }
}

async fn check_lines<T: Naive>(rig: &Rig) {
    for (rows, cols) in [(1, 1), (3, 1100), (1100, 3), (33, 32)] {
        let values = Vec::from_iter((0..rows * cols).map(|i| T::of((i * 7919 % 101) as f64 - 50.)));
        let mut sketch = rig.sketch();
        let m = sketch.dense(&[rows as u32, cols as u32], &values);
        let found = [m.by_row(), m.by_col()]
            .map(|lines| (sketch.deliver(lines.sum()), sketch.deliver(lines.min()), sketch.deliver(lines.argmax())));
        let outputs = sketch.run().await.unwrap();
        let by_row = Vec::from_iter(values.chunks(cols).map(<[T]>::to_vec));
        let by_col = Vec::from_iter((0..cols).map(|col| Vec::from_iter(by_row.iter().map(|row| row[col]))));
        for ((sums, minima, places), lines) in found.into_iter().zip([by_row, by_col]) {
            let each = |reduce: fn(&Vec<T>) -> T| Vec::from_iter(lines.iter().map(reduce));
            let expected = Vec::from_iter(lines.iter().map(|line| first_where(line, |order| order.is_gt())));
            assert_same(outputs.host(sums).unwrap().as_slice(), &each(|line| T::sum(line)), (rows, cols));
            assert_same(
                outputs.host(minima).unwrap().as_slice(),
                &each(|line| line.iter().copied().reduce(T::lesser).unwrap()),
                (rows, cols),
            );
            assert_same(outputs.host(places).unwrap().as_slice(), &expected, (rows, cols));
        }
    }
}

async fn rows_and_columns_reduce_alike(rig: Rig) {
    for_each_numeric!(check_lines(&rig): f32, f64, sparsedag::half::f16, i8, u64);
}

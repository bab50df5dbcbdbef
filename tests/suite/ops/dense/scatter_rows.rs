//! Putting rows into a dense array.

use rand::Rng;
use sparsedag::half::f16;
use sparsedag::{Binary, Cause, Fault, Pass, Reduce};

use crate::support::model::{self, REDUCERS, Sample};
use crate::support::{Rig, assert_fault, assert_same, rng};

on_every_backend!(rows_meet_by_every_reducer, a_loop_can_carry_the_base, bad_indices_and_shapes_are_refused);

async fn check_reducers<T: Sample>(rig: &Rig, [len, width, count]: [usize; 3]) {
    let rng = &mut rng(count as u64);
    let [base, rows] = [len, count].map(|rows| Vec::from_iter((0..rows * width).map(|_| T::random(rng))));
    let indices = Vec::from_iter((0..count).map(|_| rng.random_range(0..len as u32)));
    for reduce in REDUCERS {
        let mut expected = base.clone();
        let places = indices.iter().flat_map(|&index| (0..width).map(move |col| index as usize * width + col));
        for (place, value) in model::reduce(places.zip(rows.iter().copied()), reduce) {
            expected[place] = match reduce {
                Reduce::Sum => T::apply(Binary::Add, expected[place], value),
                Reduce::First | Reduce::Last => value,
                _ => model::reduce([(0, expected[place]), (0, value)], reduce)[&0],
            };
        }
        let mut sketch = rig.sketch();
        let given = sketch.dense(&[len as u32, width as u32], &base);
        let (named, sent) = (sketch.array(&indices), sketch.dense(&[count as u32, width as u32], &rows));
        let scattered = sketch.scatter_rows(given, named, sent, reduce).unwrap();
        assert_same(sketch.eval(scattered).await.unwrap().as_slice(), &expected, (reduce, len, width, count));
    }
}

async fn rows_meet_by_every_reducer(rig: Rig) {
    for sizes in [[1, 1, 0], [1, 3, 40], [700, 8, 1500]] {
        check_reducers::<f32>(&rig, sizes).await;
        check_reducers::<u64>(&rig, sizes).await;
    }
    check_reducers::<f16>(&rig, [50, 5, 30]).await;
}

async fn a_loop_can_carry_the_base(rig: Rig) {
    let mut sketch = rig.sketch();
    let (table, order) = (sketch.dense(&[3, 2], &[1, 2, 3, 4, 5, 6]), sketch.array(&[1u32, 2, 0]));
    let (named, ones) = (sketch.array(&[2u32, 2]), sketch.dense(&[2, 2], &[1; 4]));
    let done = sketch.repeat(table, 2, |body, table| {
        let rotated = body.scatter_rows(table, order, table, Reduce::Last)?;
        Ok(Pass::new(body.scatter_rows(rotated, named, ones, Reduce::Sum)?))
    });
    assert_eq!(sketch.eval(done.unwrap().state).await.unwrap().as_slice(), [5, 6, 5, 6, 3, 4]);
}

async fn bad_indices_and_shapes_are_refused(rig: Rig) {
    for (indices, fault, index) in [(&[0u32, 3][..], Fault::OutOfRange, 1), (&[0], Fault::Unmatched, 1)] {
        let mut sketch = rig.sketch();
        let (table, rows) = (sketch.dense(&[3, 2], &[0; 6]), sketch.dense(&[2, 2], &[1; 4]));
        let (indices, narrow) = (sketch.array(indices), sketch.dense(&[2, 1], &[1; 2]));
        let refused = sketch.scatter_rows(table, indices, narrow, Reduce::Sum).unwrap_err();
        assert!(matches!(refused.cause(), Some(Cause::ShapeMismatch(..))), "{refused}");
        let scattered = sketch.scatter_rows(table, indices, rows, Reduce::Sum).unwrap();
        assert_fault(sketch.eval(scattered).await, "scatter_rows", fault, index);
    }
}

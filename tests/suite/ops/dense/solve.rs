//! Small dense systems, and least squares.

use rand::Rng;
use sparsedag::{Array, Backend, Bound, Dense, Fault, Real, Result};

use crate::support::{Rig, assert_close, assert_fault, assert_same, rng};

on_every_backend!(systems_by_hand, residuals_are_orthogonal_to_the_columns, misfits_are_refused);

/// The plan's bounds are larger than the system.
async fn solve<T: Real>(rig: &Rig, cols: u32, a: &[T], b: &[T]) -> Result<Vec<T>> {
    let (mut sketch, a) = (rig.sketch(), Dense::new(&[a.len() as u32 / cols, cols], a.to_vec())?);
    let a = sketch.given(&a, Bound::dense(&[512, cols + 1])?);
    let b = sketch.given(&Array::new(b.to_vec())?, Bound::array(1000));
    let x = sketch.solve_dense(a, b)?;
    sketch.eval_array(x).await
}

async fn systems_by_hand(rig: Rig) {
    for (cols, a, b, x) in [
        (2, &[0., 2., 4., 0.][..], &[2., 12.][..], &[3., 1.][..]),
        (2, &[1e200, 1e-200, 1e200, -1e-200], &[3., -1.], &[1e-200, 2e200]),
        // The line that fits three points best.
        (2, &[1., 0., 1., 1., 1., 2.], &[0., 0., 3.], &[-0.5, 1.5]),
        // The second column depends on the first, and the last is zero.
        (4, &[1., 3., 0., 0., 0.1, 0.3, 1., 0., 0., 0., 0., 0.], &[10., 3., 7.], &[10., 0., 2., 0.]),
        (3, &[2., 5., 7.], &[4.], &[2., 0., 0.]),
        (2, &[], &[], &[0., 0.]),
    ] {
        let found = solve::<f64>(&rig, cols, a, b).await.unwrap();
        let is_close = found.iter().zip(x).all(|(found, x)| (found - x).abs() <= 1e-14 * x.abs());
        assert!(is_close && found.len() == x.len(), "{found:?} is not {x:?}");
    }
    assert_eq!(solve(&rig, 2, &[0.1f32, 0.3, 0.7, 2.1], &[0.2, 1.4]).await.unwrap(), [2., 0.]);
    assert!(solve(&rig, 2, &[1., f32::NAN, 0., 1.], &[1., 1.]).await.unwrap().iter().all(|x| x.is_nan()));
}

/// That is what makes a residual least. The largest table does not fit in a GPU's shared memory.
async fn residuals_are_orthogonal_to_the_columns(rig: Rig) {
    let cpu = rig.builder.clone().backend(Backend::Cpu).build().unwrap();
    for [rows, cols, sides] in [[1, 1, 1], [5, 5, 0], [31, 30, 1], [9, 8, 512], [70, 60, 45usize]] {
        let rng = &mut rng(rows as u64);
        let [a, b] = [cols, sides].map(|width| Vec::from_iter((0..rows * width).map(|_| rng.random_range(-1f64..1.))));
        let [dense_a, dense_b] = [(&a, cols), (&b, sides)]
            .map(|(all, width)| Dense::new(&[rows as u32, width as u32], all.clone()).unwrap());
        let [x, on_cpu] =
            [&rig.executor, &cpu].map(|on| on.call((&dense_a, &dense_b), |g, (a, b)| g.solve_dense(a, b)));
        let x = x.await.unwrap().to_host().await.unwrap();
        assert_eq!(*x.shape(), [cols as u32, sides as u32]);
        assert_same(x.as_slice(), on_cpu.await.unwrap().to_host().await.unwrap().as_slice(), rows);

        let product = |row, side| (0..cols).map(|k| a[row * cols + k] * x.as_slice()[k * sides + side]).sum::<f64>();
        let residuals = Vec::from_iter((0..rows * sides).map(|i| b[i] - product(i / sides, i % sides)));
        let overlap =
            |i: usize| (0..rows).map(|row| a[row * cols + i / sides] * residuals[row * sides + i % sides]).sum();
        assert_close(&Vec::from_iter((0..cols * sides).map(overlap)), &vec![0.; cols * sides], 1e-12);
    }
}

async fn misfits_are_refused(rig: Rig) {
    assert_fault(solve(&rig, 1, &[1f32; 3], &[1.; 2]).await, "solve_dense", Fault::Unmatched, 2);
    let error = solve(&rig, 512, &[1f32; 512], &[1.]).await.unwrap_err();
    assert!(error.to_string().contains("it takes at most 512 equations, unknowns and right sides"), "{error}");
}

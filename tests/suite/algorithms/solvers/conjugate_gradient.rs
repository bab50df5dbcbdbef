//! Conjugate gradients: what it solves, and what it says when it cannot.

use sparsedag::algorithms::{SolverSettings, Stop, conjugate_gradient};
use sparsedag::{Csr, Fault, Real};

use super::super::{Outcome, solve};
use super::{Answer, Method, floating, laplacian, noise};
use crate::support::{Rig, assert_close, csr};

on_every_backend!(
    conjugate_gradients_solve_or_say_that_they_have_not,
    a_finer_tolerance_never_gives_a_worse_x,
    more_passes_never_give_a_worse_x,
    each_stop_has_its_reason,
    finite_data_gives_a_finite_x,
    any_scale_is_solved,
);

async fn descend<T: Real>(
    rig: &Rig,
    a: &Csr<T>,
    b: &[T],
    start: Option<&[T]>,
    settings: SolverSettings<T>,
) -> Answer<T> {
    Method::Cg.checked(rig, a, b, start, settings).await
}

async fn outcome<T: Real>(
    rig: &Rig,
    a: &Csr<T>,
    b: &[T],
    start: Option<&[T]>,
    settings: SolverSettings<T>,
) -> Outcome<T> {
    let Answer { x, passes, stop, .. } = descend(rig, a, b, start, settings).await;
    (x, passes, stop == Stop::Converged)
}

async fn conjugate_gradients_solve_or_say_that_they_have_not(rig: Rig) {
    let (a, plain) = (csr((2, 2), &[(0, 0, 2f32), (1, 1, 4.)]), SolverSettings::new);
    assert_eq!(outcome(&rig, &a, &[0., 0.], None, plain()).await, (vec![0., 0.], 0, true));
    assert_eq!(outcome(&rig, &a, &[2., 4.], Some(&[1., 1.]), plain().tolerance(0.)).await, (vec![1., 1.], 0, true));
    let (tiny, _, converged) = outcome(&rig, &a, &[2e-25, 4e-25], None, plain()).await;
    assert!(converged && tiny.iter().all(|x| (x / 1e-25 - 1.).abs() < 1e-5), "{tiny:?}");
    assert_eq!(outcome(&rig, &a, &[2., 4.], None, plain().jacobi(true)).await.1, 1);
    for (broken, b) in [([1., -1.], 1.), ([0., 1.], 1.), ([f32::NAN, 1.], 1.), ([1., 1.], f32::INFINITY)] {
        let (_, passes, converged) =
            outcome(&rig, &csr((2, 2), &[(0, 0, broken[0]), (1, 1, broken[1])]), &[b; 2], None, plain()).await;
        assert!(!converged && passes < 20, "{broken:?} after {passes}");
    }

    let misfit = solve(&rig, &a, |graph, a| {
        let b = graph.array(&[0.; 3]);
        conjugate_gradient(graph, a, b, plain()).map(Into::into)
    });
    assert_eq!(misfit.await.unwrap_err().cause(), Some(&Fault::Unmatched.at(2)));
    let saddle = csr((2, 2), &[(0, 0, 1.), (1, 1, -1.)]);
    assert_eq!(outcome(&rig, &saddle, &[1.; 2], None, plain()).await, (vec![0.; 2], 1, false));

    let laplacian = csr((50, 50), &laplacian(50));
    let exact = || SolverSettings::new().tolerance(1e-10);
    let (x, passes, converged) = outcome(&rig, &laplacian, &[1f64; 50], None, exact()).await;
    assert_close(&x, &Vec::from_iter((1..=50).map(|i| f64::from(i * (51 - i)) / 2.)), 1e-7);
    assert_eq!((passes, converged), (25, true));
    assert!(matches!(outcome(&rig, &laplacian, &[1.; 50], None, exact().most_passes(7)).await, (_, 7, false)));
}

/// The answers, from the loosest tolerance to the finest.
async fn tightened<T: Real>(rig: &Rig, a: &Csr<T>, b: &[T], tolerances: &[f64]) -> Vec<Answer<T>> {
    let mut answers = Vec::<Answer<T>>::new();
    for &tolerance in tolerances {
        let answer = descend(rig, a, b, None, SolverSettings::new().tolerance(tolerance).most_passes(150)).await;
        assert_eq!(answer.stop == Stop::Converged, answer.residual <= tolerance, "{answer:?} at {tolerance}");
        assert!(answers.iter().all(|looser| answer.residual <= looser.residual), "{answer:?} after {answers:?}");
        answers.push(answer);
    }
    answers
}

async fn a_finer_tolerance_never_gives_a_worse_x(rig: Rig) {
    let singular = tightened(&rig, &floating(3), &[1., 0., -0.999], &[1e-3, 1e-5, 0.]).await;
    assert!(singular[0].stop == Stop::Converged && singular[1].stop != Stop::Converged, "{singular:?}");
    let singular = tightened(&rig, &floating(12), &noise(12), &[0.9, 0.5, 1e-5]).await;
    assert!(singular[0].stop == Stop::Converged && singular[2].stop != Stop::Converged, "{singular:?}");

    let narrow =
        tightened::<f32>(&rig, &csr((20, 20), &laplacian(20)), &noise(20), &[1e-4, 2e-6, 1e-6, 2e-7, 0.]).await;
    assert!(narrow[4].stop == Stop::Stagnated && narrow[4].residual < 1e-6, "{narrow:?}");
    let wide =
        tightened::<f64>(&rig, &csr((20, 20), &laplacian(20)), &noise(20), &[1e-12, 1e-14, 1e-15, 1e-16, 0.]).await;
    assert!(wide[4].stop == Stop::Stagnated && wide[4].residual < 2e-15, "{wide:?}");
}

async fn more_passes_never_give_a_worse_x(rig: Rig) {
    // With b = 1 the residual rises well above the start's before it falls, and with noise it goes up and down.
    for b in [vec![1f64; 20], noise(20)] {
        let mut least = 1.;
        for most in [0, 1, 2, 4, 6, 8, 9] {
            let settings = SolverSettings::new().most_passes(most);
            let answer = descend(&rig, &csr((20, 20), &laplacian(20)), &b, None, settings).await;
            assert!(answer.stop == Stop::OutOfPasses && answer.passes == most, "{answer:?}");
            assert!(answer.residual <= least, "{answer:?} after {least}");
            least = answer.residual;
        }
        assert!(least < 1.);
    }
}

async fn each_stop_has_its_reason(rig: Rig) {
    let plain = SolverSettings::new;
    // In `f32`, three times the nearest number to a third rounds to 1.
    let third = descend(&rig, &csr((1, 1), &[(0, 0, 3f32)]), &[1.], None, plain().tolerance(1e-10)).await;
    assert_eq!((third.x, third.stop, third.residual), (vec![1. / 3.], Stop::Stagnated, 2f64.powi(-25)));

    let saddle = csr((2, 2), &[(0, 0, 1.), (1, 1, -1.)]);
    let guessed = descend(&rig, &saddle, &[1.; 2], Some(&[0.5, -0.5]), plain()).await;
    assert_eq!((guessed.x, guessed.stop, guessed.residual), (vec![0.5, -0.5], Stop::BrokeDown, 0.5));

    let homogeneous = descend(&rig, &saddle, &[0.; 2], Some(&[3., 4.]), plain()).await;
    assert_eq!((homogeneous.x, homogeneous.stop, homogeneous.residual), (vec![0.; 2], Stop::Converged, 0.));
    let empty = descend(&rig, &csr((0, 0), &[]), &[], Some(&[]), plain().jacobi(true)).await;
    assert_eq!((empty.passes, empty.stop, empty.residual), (0, Stop::Converged, 0.));
    assert_eq!(Stop::from_code(Stop::BrokeDown as u8 + 1), None);
}

async fn finite_data_gives_a_finite_x(rig: Rig) {
    let jacobi = || SolverSettings::new().jacobi(true);
    let corner = csr((2, 2), &[(0, 0, 2f32)]);
    assert_eq!(outcome(&rig, &corner, &[4., 0.], None, jacobi()).await, (vec![2., 0.], 1, true));
    for (a, b) in [
        (corner, [4., 1.]),
        (csr((2, 2), &[]), [1., 1.]),
        (csr((2, 2), &[(0, 1, 1.), (1, 0, -1.)]), [1., 0.]),
        // The true x overflows.
        (csr((2, 2), &[(0, 0, 1e-30), (1, 1, 1e-30)]), [1e30, 1.]),
    ] {
        for settings in [jacobi(), SolverSettings::new()] {
            assert_eq!(descend(&rig, &a, &b, None, settings).await.stop, Stop::BrokeDown, "{b:?}");
        }
    }
}

async fn any_scale_is_solved(rig: Rig) {
    let scaled =
        |scale: f32| Vec::from_iter(laplacian::<f32>(8).into_iter().map(|(row, col, value)| (row, col, value * scale)));
    for (of_a, of_b) in [(1e-36, 1e-36), (1e36, 1e36), (1e-18, 1e18), (1e18, 1e-18)] {
        let b = Vec::from_iter(noise::<f32>(8).into_iter().map(|b| b * of_b));
        for jacobi in [false, true] {
            let answer =
                descend(&rig, &csr((8, 8), &scaled(of_a)), &b, None, SolverSettings::new().jacobi(jacobi)).await;
            assert_eq!(answer.stop, Stop::Converged, "{of_a} and {of_b}: {answer:?}");
        }
    }
    // The norm of the first b overflows.
    for b in [1.5e308f64, 1e-310] {
        let answer = descend(&rig, &csr((2, 2), &[(0, 0, 2.), (1, 1, 4.)]), &[b; 2], None, SolverSettings::new()).await;
        assert!(answer.stop == Stop::Converged && (answer.x[1] / b - 0.25).abs() < 1e-9, "{answer:?}");
    }
}

//! What every method promises, and what BiCGStab, GMRES and LSQR each do.

use sparsedag::algorithms::{Operator, SolverSettings, Stop};
use sparsedag::{Array, Backend, Bound, Csr, Error, Fault, Graph};

use super::Method::{self, Bicgstab, Cg, Gmres, Lsqr};
use super::{DIFFUSION, WIND, cube, floating, laplacian, noise, square, stencil};
use crate::support::{Rig, assert_close, assert_same, csr};

on_every_backend!(
    passes_are_near_those_of_scipy,
    one_plan_solves_systems_of_many_sizes,
    a_closure_or_a_prepared_matrix_gives_the_same_bits,
    each_stop_has_its_reason,
    singular_and_indefinite_systems_end_well,
    any_scale_is_solved,
    least_squares_have_any_shape_and_rank,
    a_start_that_is_already_least_has_converged,
    an_unconverged_solve_can_fail_its_run_with_the_reason,
    a_small_singular_value_is_not_taken_for_zero,
    bad_settings_and_sizes_are_refused,
);

fn to(tolerance: f64) -> SolverSettings<f64> {
    SolverSettings::new().tolerance(tolerance)
}

/// SciPy 1.17 does not count a last half pass of BiCGStab.
async fn passes_are_near_those_of_scipy(rig: Rig) {
    let a = cube(8, WIND);
    for (method, restart, expected) in [(Bicgstab, 30, 20), (Gmres, 30, 32), (Gmres, 5, 48), (Lsqr, 30, 74)] {
        let answer = method.checked(&rig, &a, &[1.; 512], None, to(1e-8).restart(restart)).await;
        assert!(answer.stop == Stop::Converged && answer.residual <= 1e-8, "{method:?}: {answer:?}");
        assert!(answer.passes.abs_diff(expected) <= 1, "{method:?} took {}", answer.passes);
    }
    let narrow = square(&stencil([5; 3], WIND, [1.; 3]), |value| value as f32);
    for method in [Bicgstab, Gmres, Lsqr] {
        let answer =
            method.checked(&rig, &narrow, &noise(125), Some(&[1.; 125]), SolverSettings::new().jacobi(true)).await;
        assert!(answer.stop == Stop::Converged && answer.residual <= 1e-5, "{method:?}: {answer:?}");
    }
}

/// Each is also one launch, with the bits of the CPU backend.
async fn one_plan_solves_systems_of_many_sizes(rig: Rig) {
    let cpu = rig.builder.clone().backend(Backend::Cpu).build().unwrap();
    for method in Method::ALL {
        let mut graph = Graph::new();
        let (a, b) =
            (graph.input::<Csr<f64>>("a", Bound::new((2000, 2000), 14_000)), graph.input("b", Bound::array(2000)));
        let solved = method.add_to(&mut graph, a, b, to(1e-6).restart(9)).unwrap();
        let x = graph.output("x", solved.state.require(solved.converged)).unwrap();
        let plans = [rig.compile(&graph).await.unwrap(), cpu.compile(&graph).await.unwrap()];
        for side in [3, 11, 0, 1, 6] {
            let (matrix, right) = (cube(side, DIFFUSION), Array::new(noise(side.pow(3) as usize)).unwrap());
            let [own, on_cpu] = plans.each_ref().map(|plan| plan.run().bind(a, &matrix).bind(b, &right).to_host());
            let launches = rig.stats().graph_launches;
            let [own, on_cpu] = [own.await, on_cpu.await].map(|outputs| outputs.unwrap().host(x).unwrap());
            assert_eq!(rig.stats().graph_launches - launches, u64::from(rig.launches_graphs()), "{method:?}");
            assert_same(own.as_slice(), on_cpu.as_slice(), (method, side));
        }
    }
}

async fn a_closure_or_a_prepared_matrix_gives_the_same_bits(rig: Rig) {
    let matrix = cube(4, DIFFUSION);
    for method in Method::ALL {
        let mut sketch = rig.sketch();
        sketch.tries_more_room = false;
        let (a, b) = (sketch.given(&matrix, matrix.bound()), sketch.array(&noise::<f64>(64)));
        let prepared = sketch.prepare(a).unwrap();
        let closure = Operator::new(move |graph, x| graph.spmv(a, x)).with_transpose(move |graph, x| graph.spmv(a, x));
        let halving = Operator::new(|_, r| Ok(r * 0.5)).with_transpose(|_, r| Ok(r * 0.5));
        let solutions = [
            method.add_to(&mut sketch, a, b, to(1e-9)),
            method.add_to(&mut sketch, prepared, b, to(1e-9)),
            // A power of two changes no bit.
            method.add_to(&mut sketch, closure, b, to(1e-9).preconditioner(halving)),
        ];
        let states =
            solutions.map(|solved| solved.map(|solved| sketch.deliver(solved.state.require(solved.converged))));
        let outputs = sketch.run().await.unwrap();
        let [plain, others @ ..] = states.map(|state| outputs.host(state.unwrap()).unwrap());
        others.iter().for_each(|other| assert_same(other.as_slice(), plain.as_slice(), method));
    }
}

async fn each_stop_has_its_reason(rig: Rig) {
    let (line, rotation) = (csr((20, 20), &laplacian(20)), csr((2, 2), &[(0, 1, 1.), (1, 0, -1.)]));
    for method in [Bicgstab, Gmres, Lsqr] {
        for most in [0, 7] {
            let cut = method.checked(&rig, &line, &noise(20), None, to(1e-12).most_passes(most).restart(3)).await;
            assert!(cut.stop == Stop::OutOfPasses && cut.passes == most, "{method:?}: {cut:?}");
            assert_eq!(cut.residual < 1., most > 0, "{method:?}: {cut:?}");
        }
        let exact = method.checked(&rig, &line, &noise(20), None, to(0.)).await;
        assert!(exact.stop == Stop::Stagnated && exact.residual < 1e-14, "{method:?}: {exact:?}");
        let zero = method.checked(&rig, &line, &[0.; 20], Some(&[1.; 20]), to(1e-8)).await;
        assert_eq!((zero.x, zero.passes, zero.stop), (vec![0.; 20], 0, Stop::Converged), "{method:?}");
        let broken = method.checked(&rig, &csr((1, 1), &[(0, 0, f64::NAN)]), &[1.], None, to(1e-8)).await;
        assert_eq!((broken.x, broken.stop), (vec![0.], Stop::BrokeDown), "{method:?}");
    }

    let broken = Bicgstab.checked(&rig, &rotation, &[1., 0.], None, to(1e-8)).await;
    assert_eq!((broken.x, broken.stop), (vec![0.; 2], Stop::BrokeDown));
    let stuck = Gmres.checked(&rig, &rotation, &[1., 0.], None, to(1e-8).restart(1)).await;
    assert_eq!((stuck.x, stuck.stop), (vec![0.; 2], Stop::Stagnated));
    let solved = Gmres.checked(&rig, &rotation, &[1., 0.], None, to(1e-8)).await;
    assert_eq!((solved.x, solved.passes, solved.stop), (vec![0., 1.], 2, Stop::Converged));
}

async fn singular_and_indefinite_systems_end_well(rig: Rig) {
    let shifted =
        laplacian::<f32>(12).into_iter().map(|(row, col, value)| (row, col, if row == col { 1. } else { value }));
    let indefinite = csr((12, 12), &Vec::from_iter(shifted));
    let (unbalanced, plain) = (noise::<f32>(12), || SolverSettings::new().most_passes(200));
    let mean = unbalanced.iter().sum::<f32>() / 12.;
    let balanced = Vec::from_iter(unbalanced.iter().map(|b| b - mean));
    // What no x can take out of the unbalanced b.
    let least = f64::from(mean.abs() * 12f32.sqrt() / unbalanced.iter().copied().fold(0., f32::hypot));
    for method in [Bicgstab, Gmres, Lsqr] {
        for (a, b) in [(&indefinite, &unbalanced), (&floating(12), &balanced)] {
            let answer = method.checked(&rig, a, b, None, plain()).await;
            assert_eq!(answer.stop, Stop::Converged, "{method:?}: {answer:?}");
        }
        let answer = method.checked(&rig, &floating(12), &unbalanced, None, plain()).await;
        assert_eq!(answer.stop == Stop::Converged, method == Lsqr, "{method:?}: {answer:?}");
        assert!(method == Bicgstab || answer.residual < 1.01 * least, "{method:?}: {answer:?} is not near {least}");

        let nothing = method.checked(&rig, &csr((2, 2), &[]), &[1f32; 2], None, plain().jacobi(true)).await;
        assert_eq!((nothing.x, nothing.stop == Stop::Converged), (vec![0.; 2], method == Lsqr), "{method:?}");
    }
}

async fn any_scale_is_solved(rig: Rig) {
    let line = stencil([8, 1, 1], WIND, [1., 0., 0.]);
    let scaled =
        |scale: &dyn Fn(u32) -> f64| Vec::from_iter(line.iter().map(|&(i, j, value)| (i, j, value * scale(j))));
    for method in [Bicgstab, Gmres, Lsqr] {
        for (of_a, of_b) in [(1e-34, 1e-34), (1e36, 1e36), (1e18, 1e-18)] {
            let b = Vec::from_iter(noise::<f32>(8).into_iter().map(|b| b * of_b));
            let a = square(&scaled(&|_| of_a), |value| value as f32);
            let answer = method.checked(&rig, &a, &b, None, SolverSettings::new()).await;
            assert!(answer.residual <= 1e-5, "{method:?} at {of_a} and {of_b}: {answer:?}");
        }
        // Unknowns in very different units, which Jacobi undoes.
        let a = square(&scaled(&|col| 1e20f64.powi(col as i32 - 4)), |value| value);
        let answer = method.checked(&rig, &a, &noise(8), None, to(1e-12).jacobi(true)).await;
        assert!(answer.residual <= 1e-12 && answer.passes < 12, "{method:?}: {answer:?}");
        // The squares of these underflow and overflow.
        let a = square(&scaled(&|col| [1e-170, 1., 1e170][col as usize % 3]), |value| value);
        let answer = method.checked(&rig, &a, &noise(8), None, to(1e-12).jacobi(true)).await;
        assert!(answer.residual <= 1e-12, "{method:?}: {answer:?}");
    }
}

async fn least_squares_have_any_shape_and_rank(rig: Rig) {
    let line_fit = csr((3, 2), &[(0, 0, 1.), (1, 0, 1.), (1, 1, 1.), (2, 0, 1.), (2, 1, 2.)]);
    for (a, b, x, residual) in [
        (&line_fit, &[0., 0., 3.][..], &[-0.5, 1.5][..], 6f64.sqrt().recip()),
        (&line_fit, &[1., -2., 1.], &[0., 0.], 1.),
        // Of all the solutions, the shortest.
        (&csr((1, 2), &[(0, 0, 3.), (0, 1, 4.)]), &[25.], &[3., 4.], 0.),
        (&csr((2, 2), &[(0, 0, 1.), (0, 1, 1.), (1, 0, 1.), (1, 1, 1.)]), &[4., 0.], &[1., 1.], 0.5f64.sqrt()),
        (&csr((0, 2), &[]), &[], &[0., 0.], 0.),
        (&csr((2, 0), &[]), &[1., 1.], &[], 1.),
    ] {
        let answer = Lsqr.checked(&rig, a, b, None, to(1e-12)).await;
        assert!(answer.stop == Stop::Converged && (answer.residual - residual).abs() < 1e-12, "{answer:?}");
        assert_close(&answer.x, x, 1e-12);
    }
}

async fn an_unconverged_solve_can_fail_its_run_with_the_reason(rig: Rig) {
    let solve = async |last: f64, settings| {
        let (mut sketch, a) = (rig.sketch(), csr((2, 2), &[(0, 0, 1.), (1, 1, last)]));
        let (a, b) = (sketch.given(&a, a.bound()), sketch.array(&[1., 1.]));
        let x = Cg.add_to(&mut sketch, a, b, settings).and_then(|solved| solved.or_fail(&mut sketch)).unwrap();
        sketch.compute(x).await.map(|x| x.into_vec())
    };
    assert_close(&solve(2., to(1e-9)).await.unwrap(), &[1., 0.5], 1e-9);
    for (last, settings, reason) in [(2., to(1e-9).most_passes(1), "ran out of passes"), (-2., to(1e-9), "broke down")]
    {
        let error = solve(last, settings).await.unwrap_err();
        assert_eq!(error.node(), Some(&*format!("the solver, which {reason}")));
    }
}

/// The first step leaves a residual that A nearly annihilates, which meets the usual test for least squares.
async fn a_small_singular_value_is_not_taken_for_zero(rig: Rig) {
    for small in [1e-6, 1e-9] {
        let a = csr((3, 2), &[(0, 0, 1.), (1, 1, small)]);
        for (b, residual) in [([1., 1., 0.], 0.), ([1., 1., 1.], 3f64.sqrt().recip())] {
            let answer = Lsqr.checked(&rig, &a, &b, None, to(1e-5)).await;
            assert!(answer.stop == Stop::Converged && (answer.residual - residual).abs() < 1e-5, "{answer:?}");
            assert_close(&[answer.x[0], answer.x[1] * small], &[1., 1.], 1e-3);
        }
        // That step gains next to nothing here, and is the only one allowed in the second solve.
        let answer = Lsqr.checked(&rig, &a, &[0.01, 1., 0.], None, to(1e-5)).await;
        assert!(answer.stop == Stop::Converged && answer.residual < 1e-5, "{answer:?}");
        assert_eq!(Lsqr.checked(&rig, &a, &[1., 1., 0.], None, to(1e-5).most_passes(1)).await.stop, Stop::OutOfPasses);
    }
}

/// What a fit leaves of b is at right angles to every column. A step from zeros then changes the residual only by rounding.
async fn a_start_that_is_already_least_has_converged(rig: Rig) {
    for rows in 20..40 {
        let numbers = noise::<f64>(9 * rows as usize);
        let (b, values) = numbers.split_at(rows as usize);
        let entries = Vec::from_iter((0..).zip(values).map(|(i, &value)| (i / 8, i % 8, value)));
        let (a, mut left) = (csr((rows, 8), &entries), b.to_vec());
        let fit = Lsqr.checked(&rig, &a, b, None, to(1e-10)).await;
        entries.iter().for_each(|&(row, col, value)| left[row as usize] -= value * fit.x[col as usize]);
        let mut sketch = rig.sketch();
        let (a, left) = (sketch.given(&a, a.bound()), sketch.array(&left));
        let refit = Lsqr.add_to(&mut sketch, a, left, to(1e-10)).unwrap();
        assert!(sketch.compute(refit.converged).await.unwrap().get(), "{rows} rows");
    }
}

async fn bad_settings_and_sizes_are_refused(rig: Rig) {
    let wide = csr((2, 3), &[(0, 0, 1.)]);
    for (method, len) in [(Cg, 2), (Bicgstab, 2), (Gmres, 2), (Lsqr, 3)] {
        let mut sketch = rig.sketch();
        let (a, b) = (sketch.given(&wide, wide.bound()), sketch.array(&vec![1.; len]));
        let solved = method.add_to(&mut sketch, a, b, to(1e-8)).unwrap();
        assert_eq!(sketch.eval(solved.state).await.unwrap_err().cause(), Some(&Fault::Unmatched.at(2)), "{method:?}");
    }

    let mut graph = Graph::new();
    let b = graph.input::<Array<f64>>("b", Bound::array(4));
    for (method, settings, complaint) in [
        (Gmres, to(1e-8).restart(0), "1 to 511 steps"),
        (Gmres, to(1e-8).restart(512), "1 to 511 steps"),
        (Cg, to(1e-8).jacobi(true), "`jacobi` needs a matrix"),
        (Lsqr, to(1e-8), "needs the transposes"),
    ] {
        let error = method.add_to(&mut graph, Operator::new(|_, x| Ok(x * 2.)), b, settings).unwrap_err();
        assert!(matches!(error, Error::Setting(text) if text.contains(complaint)), "{error}");
    }
    Gmres.add_to(&mut graph, Operator::new(|_, x| Ok(x * 2.)), b, to(1e-8).restart(511)).unwrap();
}

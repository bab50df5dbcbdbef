//! Solvers as users would write them: how many kernels a pass takes, and that fusing them changes no bit.

use std::sync::Arc;

use parking_lot::Mutex;
use sparsedag::algorithms::{SolverSettings, conjugate_gradient};
use sparsedag::custom::{Capacity, Column, CustomOp, Launcher, Operand};
use sparsedag::{Array, Backend, Bound, Cause, Csr, Executor, Fault, Graph, Input, Node, Pass, Reduce, Result, Scalar};

use crate::support::{Rig, Sketch, assert_same, csr};

on_every_backend!(
    solvers_take_few_kernels_a_pass,
    a_check_in_the_last_kernel_ends_the_loop,
    a_value_that_only_gives_a_size_is_still_checked,
    carried_lengths_can_be_equal_in_some_runs,
    every_block_does_the_last_pass,
    inner_loops_are_summarised_too
);

type Vector = Node<Array<f64>>;
type Method = fn(&mut Graph, Input<Csr<f64>>, Input<Array<f64>>) -> Result<Vector>;

const ORDER: u32 = 3001;

fn conjugate_gradients(graph: &mut Graph, a: Input<Csr<f64>>, b: Input<Array<f64>>) -> Result<Vector> {
    Ok(conjugate_gradient(graph, a, b, SolverSettings::new().tolerance(1e-10).jacobi(true))?.state)
}

fn bicgstab(graph: &mut Graph, a: Input<Csr<f64>>, b: Input<Array<f64>>) -> Result<Vector> {
    let solved = graph.repeat((b.fill(0.0), b, b, b.dot(b)), 50, |body, (x, r, p, rho)| {
        let v = body.spmv(a, p)?;
        let alpha = body.eval(rho / b.dot(v))?;
        let s = body.eval(r - alpha * v)?;
        let t = body.spmv(a, s)?;
        let omega = body.eval(t.dot(s) / t.dot(t))?;
        let (x, r) = (body.eval(x + alpha * p + omega * s)?, body.eval(s - omega * t)?);
        let next_rho = body.eval(b.dot(r))?;
        let p = r + next_rho / rho * (alpha / omega) * (p - omega * v);
        Ok(Pass::new((x, r, p, next_rho)).until(r.norm().lt(1e-9)))
    })?;
    Ok(solved.state.0)
}

fn jacobi(graph: &mut Graph, a: Input<Csr<f64>>, b: Input<Array<f64>>) -> Result<Vector> {
    let diagonal = graph.diagonal(a)?;
    let swept = graph.repeat(b.fill(0.0), 100, |body, x| {
        let residual = b - body.spmv(a, x)?;
        Ok(Pass::new(x + &residual / diagonal).until(residual.max_norm().lt(1e-10)))
    })?;
    Ok(swept.state)
}

fn power_iteration(graph: &mut Graph, a: Input<Csr<f64>>, b: Input<Array<f64>>) -> Result<Vector> {
    let iterated = graph.repeat(b, 10, |body, x| {
        let y = body.spmv(a, x)?;
        let next = body.eval(y / y.norm())?;
        Ok(Pass::new(next).until((next - x).norm().lt(1e-12)))
    })?;
    Ok(iterated.state)
}

/// The method's result, and the kernels in a pass of its first loop.
async fn solve(executor: &Executor, method: Method, optimise: bool) -> (Vec<f64>, usize) {
    let row = |i: u32| (i.saturating_sub(1)..ORDER.min(i + 2)).map(move |j| (i, j, if i == j { 6. } else { -1. }));
    let a = csr((ORDER, ORDER), &Vec::from_iter((0..ORDER).flat_map(row)));
    let mut sketch = Sketch::new(executor.clone());
    (sketch.options, sketch.tries_more_room) = (sketch.options.clone().optimise(optimise), false);
    let (a, b) = (sketch.given(&a, a.bound()), sketch.array(&Vec::from_iter((0..ORDER).map(|i| f64::from(i % 7)))));
    let x = method(&mut sketch, a, b).unwrap();
    let x = sketch.output("x", x).unwrap();
    let kernels = executor.compile(&sketch).await.unwrap().summary().loops[0].kernels;
    (sketch.run().await.unwrap().host(x).unwrap().into_vec(), kernels)
}

async fn solvers_take_few_kernels_a_pass(rig: Rig) {
    let cpu = Executor::builder().backend(Backend::Cpu).build().unwrap();
    let methods: [(_, Method, _); 4] = [
        ("cg", conjugate_gradients, 3),
        ("bicgstab", bicgstab, 5),
        ("jacobi", jacobi, 2),
        ("power", power_iteration, 2),
    ];
    for (name, method, expected_kernels) in methods {
        let (x, kernels) = solve(&rig, method, true).await;
        assert_eq!(kernels, expected_kernels, "{name}");
        assert_same(&x, &solve(&rig, method, false).await.0, name);
        assert_same(&x, &solve(&cpu, method, true).await.0, name);
        let residual = |i: usize| (6. * x[i] - x[i - 1] - x[i + 1] - (i % 7) as f64).abs();
        assert!(name == "power" || (1..x.len() - 1).all(|i| residual(i) < 1e-8), "{name}");
    }
}

/// The entry that fails is far from the block that ends the pass.
async fn a_check_in_the_last_kernel_ends_the_loop(rig: Rig) {
    let mut sketch = rig.sketch();
    let x = sketch.array(&Vec::from_iter((0..200_000u32).map(|i| if i == 3 { 6 } else { 100 })));
    let counted = sketch.repeat(x, 50, |_, x| Ok(Pass::new(x.require(x.gt(0)) - 1))).unwrap();
    sketch.output("x", counted.state).unwrap();
    assert_eq!(rig.compile(&sketch).await.unwrap().summary().loops[0].kernels, 1);
    let error = sketch.run().await.unwrap_err();
    assert_eq!((error.cause(), error.pass()), (Some(&Fault::Unmet.at(3)), Some(6)));
}

/// The block that ends a pass must neither stop the others early, nor change a scalar that they have yet to read.
async fn every_block_does_the_last_pass(rig: Rig) {
    let len = if rig.backend() == Backend::Cpu { 3000 } else { 300_001 };
    let mut graph = Graph::new();
    let (x, most) =
        (graph.input::<Array<u32>>("x", Bound::array(len)), graph.input::<Scalar<u32>>("most", Bound::SCALAR));
    let counted = graph.repeat(x, most, |_, x| Ok(Pass::new(x + 1))).unwrap().state;
    let summed = graph.repeat((x, 1u32), most, |_, (x, step)| Ok(Pass::new((x + step, step + 1)))).unwrap().state.0;
    let outputs = [("counted", counted), ("summed", summed)].map(|(name, x)| graph.output(name, x).unwrap());
    let plan = rig.compile(&graph).await.unwrap();
    assert!(plan.summary().loops.iter().all(|each| each.kernels == 1), "{plan:?}");
    let zeros = rig.upload(&Array::new(vec![0; len]).unwrap()).await.unwrap();
    for passes in 0..19 {
        let found = plan.run().bind(x, &zeros).bind(most, &Scalar::new(passes)).to_host().await.unwrap();
        for (output, expected) in outputs.into_iter().zip([passes, passes * (passes + 1) / 2]) {
            assert_same(found.host(output).unwrap().as_slice(), &vec![expected; len], passes);
        }
    }
}

/// Notes where an array's elements are, and gives one index.
#[derive(Clone, Default)]
struct Locate(Arc<Mutex<Vec<usize>>>);

#[allow(unsafe_code)]
// SAFETY: it launches nothing.
unsafe impl CustomOp for Locate {
    fn name(&self) -> &str {
        "locate"
    }

    fn arity(&self) -> usize {
        1
    }

    fn results(&self, _: &[Capacity]) -> Result<Vec<Capacity>, Cause> {
        Ok(vec![Capacity::of::<u32>(1)])
    }

    fn launch(&self, node: &mut Launcher<'_>) {
        node.result();
    }

    fn run_on_cpu(&self, operands: &[Column]) -> Result<Vec<Column>, Cause> {
        self.0.lock().push(operands[0].as_slice::<u32>().as_ptr().addr());
        Ok(vec![vec![2u32].into()])
    }
}

#[tokio::test]
async fn the_cpu_scatters_into_a_carried_array_in_place_and_leaves_the_input_alone() {
    let (locate, mut graph) = (Locate::default(), Graph::new());
    let x = graph.input::<Array<u32>>("x", Bound::array(4));
    let scattered = graph.repeat(x, 5, |body, x| {
        let index = body.custom(locate.clone(), &[Operand::array(x)])?.get::<u32>(0)?;
        Ok(Pass::new(body.scatter(x, index, 1, Reduce::Sum)?))
    });
    let scattered = graph.output("x", scattered.unwrap().state).unwrap();
    let (cpu, zeros) = (Executor::builder().backend(Backend::Cpu).build().unwrap(), Array::new(vec![0; 4]).unwrap());
    let outputs = cpu.compile(&graph).await.unwrap().run().bind(x, &zeros).to_host().await.unwrap();
    assert_eq!(outputs.host(scattered).unwrap().as_slice(), [0, 0, 5, 0]);
    assert_eq!(zeros.as_host().unwrap().as_slice(), [0; 4]);
    let places = locate.0.lock();
    assert!(places[0] != places[1] && places[1..] == [places[1]; 4], "{places:?}");
}

async fn a_value_that_only_gives_a_size_is_still_checked(rig: Rig) {
    for last in [1u32, 0] {
        let mut sketch = rig.sketch();
        let (x, y) = (sketch.array(&[1, 1, 1, last]), sketch.array(&[0u32; 9]));
        let looped = sketch.repeat((x, y), 3, |body, (x, y)| {
            let quotients = body.eval(100 / x)?;
            let indices = body.eval(quotients.indices())?;
            Ok(Pass::new((body.compact(indices, indices.lt(3))? + 1, y + 1)))
        });
        match sketch.eval_array(looped.unwrap().state.0).await {
            Ok(x) => assert_eq!((last, x), (1, vec![1, 2, 3])),
            Err(error) => assert_eq!((last, error.cause()), (0, Some(&Fault::DivisionByZero.at(3)))),
        }
    }
}

/// One kernel copies several of the first values, and the loop must follow it whatever their lengths.
async fn carried_lengths_can_be_equal_in_some_runs(rig: Rig) {
    for bounds in [[5000, 5000], [5000, 9000]] {
        let mut graph = Graph::new();
        let [x, y] = [0, 1].map(|i| graph.input::<Array<u32>>(["x", "y"][i], Bound::array(bounds[i])));
        let looped = graph.repeat((x, y), 3, |_, (x, y)| Ok(Pass::new((x + 1, 100 / y)))).unwrap().state;
        let results = [graph.output("x", looped.0).unwrap(), graph.output("y", looped.1).unwrap()];
        let plan = rig.compile(&graph).await.unwrap();
        for lens in [[7, 7], [3, 5000], [40, 40], [5000, 1], [7, 7]] {
            let run = |divisor| {
                let [xs, ys] = [vec![1; lens[0]], vec![divisor; lens[1]]].map(|values| Array::new(values).unwrap());
                plan.run().bind(x, &xs).bind(y, &ys).to_host()
            };
            let outputs = run(20).await.unwrap();
            assert_eq!(
                results.map(|result| outputs.host(result).unwrap().into_vec()),
                [vec![4; lens[0]], vec![5; lens[1]]]
            );
            assert_eq!(run(0).await.unwrap_err().cause(), Some(&Fault::DivisionByZero.at(0)));
        }
    }
}

async fn inner_loops_are_summarised_too(rig: Rig) {
    let mut graph = Graph::new();
    let outer = graph.repeat(0u32, 2, |body, count| {
        Ok(Pass::new(body.repeat(count, 3, |_, count| Ok(Pass::new(count + 1)))?.state))
    });
    let count = graph.named("outer", outer.unwrap().state).unwrap();
    graph.output("count", count).unwrap();
    let loops = rig.compile(&graph).await.unwrap().summary().loops;
    assert_eq!(Vec::from_iter(loops.iter().map(|each| each.kernels)), [4, 1]);
    assert!(loops[0].label == "outer" && loops[1].label.starts_with("outer/"), "{loops:?}");
}

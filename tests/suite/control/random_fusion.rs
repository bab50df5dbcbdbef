//! Random loops of everything that fuses: arithmetic, totals, lines, products, sizes and checks.

use rand::Rng;
use rand::rngs::SmallRng;
use sparsedag::{Array, Backend, Csr, Dense, Executor, Graph, Input, Node, Pass, Result, Scalar};

use crate::support::{Rig, Sketch, assert_same, csr, rng};

on_every_backend!(fusing_random_loops_changes_nothing);

type Carried = (Node<Array<f64>>, Node<Dense<f64>>, Node<Scalar<f64>>);

/// The values that a new node can read. All have one size, unless they were compacted.
#[derive(Clone)]
struct Values {
    matrix: Input<Csr<f64>>,
    arrays: Vec<Node<Array<f64>>>,
    tables: Vec<Node<Dense<f64>>>,
    scalars: Vec<Node<Scalar<f64>>>,
}

/// It favours the latest, so that chains form.
fn pick<T: Copy>(rng: &mut SmallRng, values: &[T]) -> T {
    values[rng.random_range(0..values.len()).max(rng.random_range(0..values.len()))]
}

impl Values {
    fn push(&mut self, (array, table, scalar): Carried) {
        self.arrays.push(array);
        self.tables.push(table);
        self.scalars.push(scalar);
    }

    fn pick(&self, rng: &mut SmallRng) -> Carried {
        (pick(rng, &self.arrays), pick(rng, &self.tables), pick(rng, &self.scalars))
    }

    fn grow(&mut self, graph: &mut Graph, rng: &mut SmallRng) -> Result<()> {
        for _ in 0..rng.random_range(1..9) {
            let ((x, m, s), (y, n, t)) = (self.pick(rng), self.pick(rng));
            let Self { matrix, arrays, tables, scalars } = self;
            match rng.random_range(0..20) {
                0 => arrays.push(graph.eval(x * s + y)?),
                1 | 2 => arrays.push(graph.spmv(*matrix, x)?),
                3 => arrays.push(graph.eval(m.by_row().sum())?),
                4 => arrays.push(graph.eval(m.by_col().dot(n))?),
                5 => arrays.push(graph.eval(m.by_row().argmax().cast::<f64>())?),
                6 => arrays.push(graph.eval(x.fill(s))?),
                7 => arrays.push(graph.eval(x.at(y.indices() / 2))?),
                8 => arrays.push(graph.eval(x.require(s.lt(50.0)))?),
                9 => arrays.push(graph.eval(x.require(y.lt(50.0)))?),
                10 => arrays.push(graph.compact(x, x.lt(50.0))?),
                11 => tables.push(graph.eval(m - x.per_row())?),
                12 => tables.push(graph.eval(m * x.per_col())?),
                13 => tables.push(graph.eval(m * s + n)?),
                14 => tables.push(graph.eval(m.fill(s))?),
                15 => scalars.push(graph.eval(x.dot(y))?),
                16 => scalars.push(graph.eval(x.max())?),
                17 => scalars.push(graph.eval(m.sum())?),
                18 => scalars.push(graph.eval(x.len().cast::<f64>())?),
                _ => scalars.push(graph.eval(s - t)?),
            }
        }
        Ok(())
    }
}

/// The matrix's first row is full, so at the larger orders its rows are not short.
async fn run(executor: &Executor, seed: u64, optimise: bool) -> Result<Vec<f64>> {
    let (rng, mut sketch) = (&mut rng(seed), Sketch::new(executor.clone()));
    (sketch.options, sketch.tries_more_room) = (sketch.options.clone().optimise(optimise), false);
    let order = [0, 1, 5, 30, 40, 300][seed as usize % 6];
    let mut numbers = |len| Vec::from_iter((0..len).map(|_| rng.random_range(-1.0..1.0)));
    let row = |i| (0..order).filter(move |j| i == 0 || (i + j) % 7 == 0).map(move |j| (i, j, 1. / f64::from(1 + j)));
    let matrix = csr((order, order), &Vec::from_iter((0..order).flat_map(row)));
    let mut values = Values {
        matrix: sketch.given(&matrix, matrix.bound()),
        arrays: vec![sketch.array(&numbers(order)).into()],
        tables: vec![sketch.dense(&[order, order], &numbers(order * order)).into()],
        scalars: vec![sketch.scalar(1.5).into()],
    };

    values.grow(&mut sketch, rng)?;
    let looped = sketch.repeat(values.pick(rng), 3, |body, carried| {
        let mut values = values.clone();
        values.push(carried);
        values.grow(body, rng)?;
        Ok(Pass::new(values.pick(rng)))
    })?;
    let (array, table, scalar) = looped.state;
    let arrays = [array, pick(rng, &values.arrays), pick(rng, &values.arrays)].map(|array| sketch.deliver(array));
    let (table, scalar) = (sketch.deliver(table), sketch.deliver(scalar));
    let outputs = sketch.run().await?;
    let arrays = arrays.map(|array| outputs.host(array).unwrap().into_vec()).concat();
    Ok([&arrays, outputs.host(table)?.as_slice(), &[outputs.scalar(scalar)?]].concat())
}

async fn fusing_random_loops_changes_nothing(rig: Rig) {
    let cpu = Executor::builder().backend(Backend::Cpu).build().unwrap();
    let (seeds, mut compared) = (if rig.backend() == Backend::Cpu { 120 } else { 42 }, 0);
    for seed in 0..seeds {
        let fused = run(&rig, seed, true).await;
        assert_eq!(fused.as_ref().err(), run(&cpu, seed, true).await.err().as_ref(), "{seed}");
        // Without optimisation, a node that no output needs can fail the run.
        if let Ok(unfused) = run(&cpu, seed, false).await {
            assert_same(&fused.unwrap(), &unfused, seed);
            compared += 1;
        }
    }
    assert!(compared > seeds / 3, "{compared}");
}

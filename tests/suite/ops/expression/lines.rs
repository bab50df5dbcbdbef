//! Reductions by row and by column, fused with the arithmetic around them.

use rand::Rng;
use sparsedag::expression::Lines;
use sparsedag::{Array, Backend, Dense, Executor, Expr, Fault, Graph, Input};

use crate::support::numeric::documented_line_sum;
use crate::support::{Rig, Sketch, assert_fault, assert_same, is_brief, rng};

on_every_backend!(
    lines_are_summed_in_the_documented_order,
    stages_of_totals_have_the_same_bits_fused_and_unfused,
    the_first_extreme_is_found_across_chunks,
    a_check_among_lines_names_its_first_entry,
    arithmetic_around_short_lines_is_one_kernel_without_scratch,
);
on_the_gpu!(large_lines_take_three_levels);

/// Each number of running totals along a row, a second level along each axis, and a third down the columns.
fn shapes() -> Vec<(usize, usize)> {
    let more = [(0, 5), (5, 0), (1, 1), (300, 4), (32, 17), (9, 255), (5, 256), (2, 1024), (2, 5000)];
    [(33, 96), (3, 1025), (1030, 3)].into_iter().chain(more.into_iter().filter(|_| !is_brief())).collect()
}

fn values(len: usize) -> Vec<f64> {
    let rng = &mut rng(len as u64);
    (0..len).map(|_| rng.random_range(-1.0..1.0) * 2f64.powi(rng.random_range(-20..3))).collect()
}

fn lines_of(values: &[f64], (rows, cols): (usize, usize), is_row: bool) -> Vec<Vec<f64>> {
    let (lines, len) = if is_row { (rows, cols) } else { (cols, rows) };
    let at = |line: usize, i: usize| values[if is_row { line * cols + i } else { i * cols + line }];
    (0..lines).map(|line| (0..len).map(|i| at(line, i)).collect()).collect()
}

fn by(m: &Expr<Dense<f64>>, is_row: bool) -> Lines<Dense<f64>> {
    if is_row { m.by_row() } else { m.by_col() }
}

fn per(line: &Expr<Array<f64>>, is_row: bool) -> Expr<Dense<f64>> {
    if is_row { line.per_row() } else { line.per_col() }
}

fn dense(sketch: &mut Sketch, (rows, cols): (usize, usize), values: &[f64]) -> Expr<Dense<f64>> {
    Expr::new(sketch.dense(&[rows as u32, cols as u32], values))
}

async fn check_sums(rig: &Rig, shape: (usize, usize), is_row: bool) {
    let (values, mut sketch) = (values(shape.0 * shape.1), rig.sketch());
    let m = dense(&mut sketch, shape, &values);
    let sums = sketch.compute(by(&(m * 3.0), is_row).sum() + 1.0).await.unwrap();
    let tripled = Vec::from_iter(values.iter().map(|value| value * 3.));
    let expected = lines_of(&tripled, shape, is_row).into_iter().map(|line| documented_line_sum(&line, is_row) + 1.);
    assert_same(sums.as_slice(), &Vec::from_iter(expected), (shape, is_row));
}

async fn lines_are_summed_in_the_documented_order(rig: Rig) {
    for shape in shapes() {
        check_sums(&rig, shape, true).await;
        check_sums(&rig, shape, false).await;
    }
}

async fn large_lines_take_three_levels(rig: Rig) {
    check_sums(&rig, (2, 1024 * 1024 + 5000), true).await;
    check_sums(&rig, (40_000, 37), false).await;
}

/// A weighted softmax of each line, and each line's greatest element plus its number.
async fn softmax(executor: &Executor, shape: (usize, usize), is_row: bool, optimise: bool) -> [Vec<f64>; 2] {
    let mut sketch = Sketch::new(executor.clone());
    (sketch.options, sketch.tries_more_room) = (sketch.options.clone().optimise(optimise), false);
    let m = dense(&mut sketch, shape, &values(shape.0 * shape.1));
    let weights = sketch.array(&values(if is_row { shape.0 } else { shape.1 }));
    let greatest = by(&m, is_row).max();
    let powers = (&m - per(&greatest, is_row)).exp();
    let shares = sketch.deliver(&powers * per(&(weights / by(&powers, is_row).sum()), is_row));
    let numbered = sketch.deliver(&greatest + greatest.indices().cast::<f64>());
    let outputs = sketch.run().await.unwrap();
    [outputs.host(shares).unwrap().as_slice().to_vec(), outputs.host(numbered).unwrap().into_vec()]
}

async fn stages_of_totals_have_the_same_bits_fused_and_unfused(rig: Rig) {
    let cpu = Executor::builder().backend(Backend::Cpu).build().unwrap();
    for shape in shapes().into_iter().filter(|&(rows, cols)| rows * cols > 0) {
        for is_row in [true, false] {
            let found = softmax(&rig, shape, is_row, true).await;
            for other in [softmax(&rig, shape, is_row, false).await, softmax(&cpu, shape, is_row, true).await] {
                assert_same(&found.concat(), &other.concat(), (shape, is_row));
            }
            let (lines, shares) =
                (lines_of(&values(shape.0 * shape.1), shape, is_row), lines_of(&found[0], shape, is_row));
            for (number, weight) in values(lines.len()).into_iter().enumerate() {
                let (line, total) = (&lines[number], lines[number].iter().map(|x| x.exp()).sum::<f64>());
                assert_eq!(found[1][number], line.iter().copied().fold(f64::MIN, f64::max) + number as f64);
                let is_close = |(x, share): (&f64, &f64)| (share / (weight * x.exp() / total) - 1.).abs() < 1e-12;
                assert!(line.iter().zip(&shares[number]).all(is_close), "{shape:?} {is_row} {number}");
            }
        }
    }
}

async fn the_first_extreme_is_found_across_chunks(rig: Rig) {
    let mut row = vec![0f64; 3000];
    (row[700], row[1500], row[2900], row[1100], row[2047]) = (2., 2., 2., -1., -1.);
    let mut with_nan = row.clone();
    (with_nan[2500], with_nan[2600]) = (-f64::NAN, f64::NAN);
    let mut sketch = rig.sketch();
    let m = dense(&mut sketch, (2, 3000), &[row, with_nan].concat());
    let narrow = m.cast::<f32>();
    let by_row = [m.by_row().argmax(), m.by_row().argmin(), narrow.by_row().argmax(), narrow.by_row().argmin()];
    let by_row = by_row.map(|places| sketch.deliver(places));
    let whole = [m.argmax(), m.argmin(), narrow.argmax(), narrow.argmin()].map(|place| sketch.deliver(place));
    let outputs = sketch.run().await.unwrap();
    assert_eq!(
        by_row.map(|places| outputs.host(places).unwrap().into_vec()),
        [[700, 2500], [1100, 1100]].repeat(2)[..]
    );
    assert_eq!(whole.map(|place| outputs.scalar(place).unwrap()), [5500, 1100, 5500, 1100]);
}

async fn a_check_among_lines_names_its_first_entry(rig: Rig) {
    for cols in [7, 2000] {
        let mut values = vec![1; 5 * cols];
        values[2 * cols..4 * cols].fill(0);
        let mut sketch = rig.sketch();
        let m = sketch.dense(&[5, cols as u32], &values);
        assert_fault(sketch.compute(m / m.by_row().sum().per_row()).await, "eval", Fault::DivisionByZero, 2 * cols);
        let mut sketch = rig.sketch();
        let m = sketch.dense(&[5, cols as u32], &values);
        assert_fault(sketch.compute(100 / m.by_row().sum()).await, "eval", Fault::DivisionByZero, 2);
    }
}

async fn arithmetic_around_short_lines_is_one_kernel_without_scratch(rig: Rig) {
    type Build = fn(&mut Graph, Input<Dense<f64>>) -> sparsedag::Result<()>;
    let builds: [Build; 4] = [
        |graph, m| graph.eval((m + 1.0).by_row().norm()).and_then(|norms| graph.output("norms", norms)).map(drop),
        |graph, m| graph.eval((m * m).by_row().argmax()).and_then(|places| graph.output("places", places)).map(drop),
        |graph, m| graph.eval((m * m).argmin()).and_then(|place| graph.output("place", place)).map(drop),
        |graph, m| {
            let powers = (m - m.by_row().max().per_row()).exp();
            let softmax = graph.eval(&powers / powers.by_row().sum().per_row())?;
            graph.output("softmax", softmax).map(drop)
        },
    ];
    for (number, build) in builds.into_iter().enumerate() {
        let mut graph = Graph::new();
        let m = graph.input("m", sparsedag::Bound::dense(&[100_000, 96]).unwrap());
        build(&mut graph, m).unwrap();
        let summary = rig.compile(&graph).await.unwrap().summary();
        // A large kernel is followed by one that tells the host that the run has ended.
        assert!(summary.kernels <= 2 && summary.workspace_bytes < 100_000, "{number}: {summary:?}");
        assert_eq!(rig.compile(&graph).await.unwrap().ptx().len(), 1, "{number}");
    }
}

//! Products of dense matrices and vectors. The operands are small whole numbers, so every order of sums is exact.

use rayon::prelude::*;
use sparsedag::{Array, Element, Node, Transposed};

use crate::common::workloads::features;
use crate::resident::Resident;
use crate::session::{Session, time};

pub async fn run(session: &mut Session) {
    for (id, has_relu) in [("linear-1e5x256", false), ("linear-relu-1e5x256", true)] {
        if session.wants(id) {
            linear(session, id, has_relu).await;
        }
    }
    if session.wants("basis-times-vector") || session.wants("vector-times-basis") {
        basis(session).await;
    }
}

/// Checks every `stride`th element of a result, and times it.
async fn measure<T: Element + PartialEq>(
    session: &mut Session,
    id: &str,
    (mut graph, result): (Resident, Node<Array<T>>),
    (len, stride): (usize, usize),
    expected: impl Fn(usize) -> T + Sync,
) {
    let result = graph.output("result", result).unwrap();
    let run = graph.runs().await;
    let found = run().to_host().await.unwrap().host(result).unwrap().into_vec();
    assert!(found.len() == len && (0..len).into_par_iter().step_by(stride).all(|i| found[i] == expected(i)));
    session.record(id, time(run).await);
}

async fn linear(session: &mut Session, id: &str, has_relu: bool) {
    const ROWS: usize = 100_000;
    const WIDTH: usize = 256;
    let ([x], [_, weights]) = (features(ROWS as u32, WIDTH as u32), features(WIDTH as u32, WIDTH as u32));
    let product = |i: usize| (0..WIDTH).map(|k| x[i / WIDTH * WIDTH + k] * weights[k * WIDTH + i % WIDTH]).sum::<f32>();
    // This takes about half the elements below zero.
    let bias = Vec::from_iter((0..WIDTH).map(|col| -product(col)));

    let mut graph = Resident::new(&session.executor);
    let (a, b) = (graph.dense(&x, WIDTH as u32).await, graph.dense(&weights, WIDTH as u32).await);
    let mut layer = graph.gemm(a, b, Transposed::Neither).unwrap();
    if has_relu {
        let bias = graph.array(&bias).await;
        layer = graph.eval((layer + bias.per_col()).maximum(0.0)).unwrap();
    }
    let layer = graph.flatten(layer).unwrap();
    let expected = |i| if has_relu { (product(i) + bias[i % WIDTH]).max(0.0) } else { product(i) };
    measure(session, id, (graph, layer), (ROWS * WIDTH, 101), expected).await;
}

async fn basis(session: &mut Session) {
    const ROWS: usize = 30;
    const LEN: usize = 1_000_000;
    let basis = Vec::from_iter(features::<1>(ROWS as u32, LEN as u32)[0].iter().copied().map(f64::from));
    let (x, y) = (&basis[..LEN], &basis[..ROWS]);
    if session.wants("basis-times-vector") {
        let mut graph = Resident::new(&session.executor);
        let (matrix, vector) = (graph.dense(&basis, LEN as u32).await, graph.array(x).await);
        let product = graph.gemv(matrix, vector).unwrap();
        let expected = |row| (0..LEN).map(|col| basis[row * LEN + col] * x[col]).sum();
        measure(session, "basis-times-vector", (graph, product), (ROWS, 1), expected).await;
    }
    if session.wants("vector-times-basis") {
        let mut graph = Resident::new(&session.executor);
        let (matrix, vector) = (graph.dense(&basis, LEN as u32).await, graph.array(y).await);
        let product = graph.gevm(vector, matrix).unwrap();
        let expected = |col| (0..ROWS).map(|row| basis[row * LEN + col] * y[row]).sum();
        measure(session, "vector-times-basis", (graph, product), (LEN, 1), expected).await;
    }
}

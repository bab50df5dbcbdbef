//! Preparing a power-law graph, and products with it.

use sparsedag::{Array, Csr};

use super::RMAT20;
use crate::common::workloads::uniform_values;
use crate::resident::Resident;
use crate::session::{Session, time};

pub async fn run(session: &mut Session) {
    if !session.wants("prepare-rmat20") && !session.wants("spmv-prepared-rmat20") {
        return;
    }
    let (order, pattern) = (RMAT20.order, &RMAT20.matrix);
    let matrix =
        Csr::new((order, order), pattern.offsets(order), pattern.cols.clone(), uniform_values(pattern.cols.len()))
            .unwrap();
    let x = Array::new(uniform_values(order as usize)).unwrap();
    let expected = session.executor.call((&matrix, &x), |graph, (matrix, x)| graph.spmv(matrix, x)).await.unwrap();

    let mut graph = Resident::new(&session.executor);
    let plain = graph.matrix(&matrix).await;
    let prepared = graph.prepare(plain).and_then(|prepared| graph.output("prepared", prepared)).unwrap();
    let run = graph.runs().await;
    let prepared = run().await.unwrap().get(prepared).unwrap();
    session.record("prepare-rmat20", time(run).await);

    let mut graph = Resident::new(&session.executor);
    let (matrix, x) = (graph.given(&prepared, prepared.bound()).await, graph.given(&x, x.bound()).await);
    let product = graph.spmv(matrix, x).and_then(|product| graph.output("product", product)).unwrap();
    let run = graph.runs().await;
    assert!(run().to_host().await.unwrap().host(product).unwrap() == expected.to_host().await.unwrap());
    session.record("spmv-prepared-rmat20", time(run).await);
}

//! Merging, converting and summing resident compressed matrices.

use sparsedag::{Binary, Csr, Element, Graph};

use crate::common::reference;
use crate::common::workloads::{EqualRows, Grid, Operands, Triplets};
use crate::merges::{Merger, bound, upload};
use crate::session::{Session, count, time};

fn csr<T: Element>(order: u32, matrix: &Triplets<T>) -> Csr<T> {
    Csr::new((order, order), matrix.offsets(order), matrix.cols.clone(), matrix.values.clone()).unwrap()
}

async fn merge(session: &mut Session, id: &str, op: Binary, work: &Operands) {
    session.executor.trim().await;
    let operands = upload(&session.executor, [csr(work.order, &work.a), csr(work.order, &work.b)]).await;
    let merger = Merger::new(&session.executor, op, bound(work)).await;
    let expected = if op == Binary::Add { reference::add(work) } else { reference::mul(work) };
    let merged = merger.merge(&operands).await.unwrap().to_host().await.unwrap();
    assert!(merged.into_vecs() == (expected.offsets(work.order), expected.cols, expected.values));
    session.record(id, time(|| merger.merge(&operands)).await);
}

async fn to_csc(session: &mut Session, id: &str, grid: Grid) {
    let matrix = session.executor.upload(&csr(grid.order, &grid.matrix)).await.unwrap();
    let mut graph = Graph::new();
    let input = graph.input("matrix", matrix.bound());
    let converted = graph.to_csc(input).unwrap();
    let output = graph.output("converted", converted).unwrap();
    let plan = session.executor.compile(&graph).await.unwrap();
    let convert = || async { plan.run().bind(input, &matrix).await?.get(output) };

    // The Laplacian is symmetric, so its columns are its rows.
    let converted = convert().await.unwrap().to_host().await.unwrap();
    assert!(converted.into_vecs() == (grid.matrix.offsets(grid.order), grid.matrix.cols, grid.matrix.values));
    session.record(id, time(convert).await);
}

async fn row_sums(session: &mut Session, id: &str, work: EqualRows) {
    let expected = reference::row_sums(&work);
    let matrix = Csr::new((work.order, work.order), work.offsets, work.cols, work.values).unwrap();
    let matrix = session.executor.upload(&matrix).await.unwrap();
    let mut graph = Graph::new();
    let input = graph.input("matrix", matrix.bound());
    let sums = graph.row_sums(input).unwrap();
    let sums = graph.output("sums", sums).unwrap();
    let plan = session.executor.compile(&graph).await.unwrap();
    let run = || plan.run().bind(input, &matrix);
    assert!(run().to_host().await.unwrap().host(sums).unwrap().as_slice() == expected);
    session.record(id, time(run).await);
}

pub async fn run(session: &mut Session) {
    for (id, op, workload, make) in [
        ("csr-add-1e7", Binary::Add, "uniform-1e7", Operands::uniform as fn(_) -> _),
        ("csr-add-skew-1e7", Binary::Add, "skewed-1e7", Operands::skewed),
        ("csr-mul-1e7", Binary::Mul, "uniform-1e7", Operands::uniform),
    ] {
        if session.wants(id) {
            let work = make(count("1e7"));
            session.save(workload, &work);
            merge(session, id, op, &work).await;
        }
    }
    if session.wants("csr-to-csc-grid") {
        let grid = Grid::new(128);
        session.save("grid", &grid);
        to_csc(session, "csr-to-csc-grid", grid).await;
    }
    if session.wants("row-sums-by-33") {
        let work = EqualRows::new(count("1e8") as u32, 33);
        session.save("rows-of-33", &work);
        row_sums(session, "row-sums-by-33", work).await;
    }
}

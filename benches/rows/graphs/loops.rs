//! Loops that run on the device until they are done.

use sparsedag::algorithms::{PageRank, pagerank};
use sparsedag::{Array, Backend, Bound, Csc, Element, Executor, Node, Pass, Repeated, Run, Scalar};

use super::model::Model;
use super::rmat20;
use crate::common::save::Folder;
use crate::common::workloads::System;
use crate::resident::Resident;
use crate::session::{Session, time};

pub async fn run(session: &mut Session) {
    if session.wants("loop-pass") {
        counting(session, "loop-pass", 1000).await;
    }
    if session.wants("pagerank-rmat14") {
        let work = System::rmat(14);
        session.save("rmat14", &work);
        ranking(session, "pagerank-rmat14", &work).await;
    }
    if session.wants("pagerank-rmat20") {
        ranking(session, "pagerank-rmat20", rmat20(session)).await;
    }
}

async fn check_one_launch(executor: &Executor, warm_run: Run) {
    let before = executor.stats();
    warm_run.await.unwrap();
    let after = executor.stats();
    let launches = (after.graph_launches - before.graph_launches, after.kernel_launches - before.kernel_launches);
    assert!(executor.backend() != Backend::Cuda || launches == (1, 0), "{launches:?} graphs and kernels were launched");
}

/// Times a solve whose result and passes satisfy `check`.
pub(super) async fn measure<T: Element>(
    session: &mut Session,
    id: &str,
    mut graph: Resident,
    solved: Repeated<Node<Array<T>>>,
    check: impl FnOnce(&[T], u32),
) {
    let state = graph.output("state", solved.state).unwrap();
    let passes = graph.host_output("passes", solved.passes).unwrap();
    let converged = graph.host_output("converged", solved.converged).unwrap();
    let run = graph.runs().await;

    let outputs = run().to_host().await.unwrap();
    let passes = outputs.scalar(passes).unwrap();
    println!("{id}: {passes} passes");
    assert!(outputs.scalar(converged).unwrap());
    check(outputs.host(state).unwrap().as_slice(), passes);
    session.record(id, time(&run).await);
    check_one_launch(&session.executor, run()).await;
}

async fn counting(session: &mut Session, id: &str, passes: u32) {
    let mut graph = Resident::new(&session.executor);
    let start = graph.given(&Scalar::new(0f32), Bound::SCALAR).await;
    let most_passes = graph.given(&Scalar::new(passes), Bound::SCALAR).await;
    let counted = graph.repeat(start, most_passes, |_, count| Ok(Pass::new(count + 1.0))).unwrap();
    let count = graph.host_output("count", counted.state).unwrap();
    let run = graph.runs().await;

    assert_eq!(run().await.unwrap().scalar(count).unwrap(), passes as f32);
    println!("{id}: {passes} passes");
    session.record(id, time(&run).await.over(passes.into()));
    check_one_launch(&session.executor, run()).await;
}

async fn ranking(session: &mut Session, id: &str, &System { order, ref matrix, .. }: &System) {
    let (damping, tolerance) = (0.85, 1e-6);
    let (expected, expected_passes) = Model::new(order, matrix).pagerank(damping, tolerance);
    session.save(id, &|folder: &mut Folder| {
        folder.fact("passes", expected_passes.into());
        folder.array("ranks", &expected)
    });
    let mut graph = Resident::new(&session.executor);
    // The matrix is symmetric, so both formats hold the same arrays.
    let edges = Csc::new((order, order), matrix.offsets(order), matrix.cols.clone(), matrix.values.clone()).unwrap();
    let (edges, degrees) = (graph.given(&edges, edges.bound()).await, graph.array(&matrix.row_lengths(order)).await);
    let settings = PageRank::<f32>::new().damping(damping).tolerance(tolerance).out_degrees(degrees);
    let ranked = pagerank(&mut graph, edges, settings).unwrap();
    let check = |ranks: &[f32], passes: u32| {
        let error: f64 = ranks.iter().zip(&expected).map(|(&rank, expected)| (f64::from(rank) - expected).abs()).sum();
        assert!(ranks.len() == expected.len() && error < 1e-5, "the ranks are off by {error}");
        // Rounding can move the last change across the tolerance.
        assert!(passes.abs_diff(expected_passes) <= 1, "it should take {expected_passes} passes");
    };
    measure(session, id, graph, ranked, check).await;
}

//! Products with sparse and with dense matrices.

use std::future::poll_fn;
use std::pin::pin;

use bytemuck::{Pod, cast_slice};
use sparsedag::{Executor, Keep, Primitive, Run, Semiring, Shutdown};

use super::model::Model;
use super::{GRID128, rmat20};
use crate::common::save::{Folder, checksum};
use crate::common::workloads::{System, Triplets, features};
use crate::resident::Resident;
use crate::session::{Session, Timing, count, csr, time};

pub async fn run(session: &mut Session) {
    for size in ["1e3", "7e5", "1e6"] {
        let id = format!("spgemm-uniform-{size}");
        if session.wants(&id) {
            let work = System::uniform(count(size) as u32);
            square(session, &id, work.order, &work.matrix).await;
        }
    }
    if session.wants("spgemm-grid") {
        square(session, "spgemm-grid", GRID128.order, &GRID128.matrix).await;
    }
    for scale in [14, 16] {
        let id = format!("spgemm-rmat{scale}");
        if session.wants(&id) {
            let work = System::rmat(scale);
            square(session, &id, work.order, &work.matrix).await;
        }
    }
    if session.wants("triangles-rmat18") {
        triangles(session, "triangles-rmat18", &System::rmat(18).upper_by_degree()).await;
    }
    for width in [64, 48] {
        let id = format!("spmm-rmat20-{width}");
        if session.wants(&id) {
            spmm(session, &id, width).await;
        }
    }
    if session.wants("sddmm-rmat20-64") {
        sddmm(session, "sddmm-rmat20-64", 64).await;
    }
}

/// Also records the peak of device memory beyond the operand: `id-mib` from the first run on, with what is cached for
/// reuse, and `id-warm-mib` for what a warm run uses.
async fn square<T: Primitive + Pod + Default + Into<f64>>(
    session: &mut Session,
    id: &str,
    order: u32,
    matrix: &Triplets<T>,
) {
    // Its memory owes nothing to other rows.
    let executor = Executor::new().unwrap();
    let mut graph = Resident::new(&executor);
    let a = graph.matrix(&csr(order, matrix)).await;
    let product = graph.matmul(a, a, Semiring::PlusTimes).unwrap();
    let product = graph.output("product", product).unwrap();
    let run = graph.runs().await;
    let operand_bytes = executor.stats().device_bytes;
    let (_, cold_bytes) = peak_bytes(&executor, run()).await;

    let model = Model::new(order, matrix);
    let found = run().await.unwrap().get(product).unwrap().to_host().await.unwrap();
    assert!(found.shape() == (order, order) && model.has_square(found.offsets(), found.indices(), found.values()));
    let len = found.values().len();
    drop(found);
    println!("{id}: {len} entries");
    session.save(id, &|folder: &mut Folder| {
        let x = Vec::from_iter((0..order).map(|row| f64::from(row % 1021 + 1)));
        folder.fact("order", order.into());
        folder.fact("square.len", len as u64);
        folder.matrix("matrix", matrix, order)?;
        folder.array("x", &x)?;
        folder.array("square.times-x", &model.spmv(&model.spmv(&x)))
    });

    session.record(id, time(&run).await);
    let (used_bytes, warm_bytes) = peak_bytes(&executor, run()).await;
    for (name, bytes) in [("mib", cold_bytes.max(warm_bytes)), ("warm-mib", used_bytes)] {
        let mib = bytes.saturating_sub(operand_bytes) as f64 / f64::from(1 << 20);
        session.record(&format!("{id}-{name}"), Timing::exactly(mib));
    }
    drop(run);
    executor.shutdown(Shutdown::Drain).await;
}

/// The most device memory seen during a run: in use, and with the cache too.
async fn peak_bytes(executor: &Executor, run: Run) -> (usize, usize) {
    let (mut run, mut used, mut held) = (pin!(run), 0, 0);
    let watched = poll_fn(|context| {
        let (polled, stats) = (run.as_mut().poll(context), executor.stats());
        (used, held) = (used.max(stats.device_bytes), held.max(stats.device_bytes + stats.cached_device_bytes));
        context.waker().wake_by_ref();
        polled
    });
    watched.await.unwrap();
    (used, held)
}

async fn triangles(session: &mut Session, id: &str, upper: &System) {
    let expected = Model::new(upper.order, &upper.matrix).closed_paths();
    let mut graph = Resident::new(&session.executor);
    let upper = graph.matrix(&csr(upper.order, &upper.matrix)).await;
    let closed = graph.matmul_masked(upper, upper, Semiring::PlusTimes, upper, Keep::Inside).unwrap();
    // The total is too large for an f32 to hold exactly.
    let total = graph.eval(closed.values().cast::<f64>().sum()).unwrap();
    let total = graph.host_output("triangles", total).unwrap();
    let run = graph.runs().await;

    assert_eq!(run().await.unwrap().scalar(total).unwrap(), expected as f64);
    println!("{id}: {expected} triangles");
    session.record(id, time(run).await);
}

async fn spmm(session: &mut Session, id: &str, width: u32) {
    let work = rmat20(session);
    let [x] = features(work.order, width);
    let expected = Model::new(work.order, &work.matrix).spmm(&x, width as usize);
    session.save(id, &|folder: &mut Folder| {
        folder.fact("product", checksum::<u32>(cast_slice(&expected)));
        folder.array("x", &x)
    });
    let mut graph = Resident::new(&session.executor);
    let (matrix, x) = (graph.matrix(&csr(work.order, &work.matrix)).await, graph.dense(&x, width).await);
    let product = graph.spmm(matrix, x, Semiring::PlusTimes).unwrap();
    let product = graph.output("product", product).unwrap();
    let run = graph.runs().await;

    assert!(run().to_host().await.unwrap().host(product).unwrap().as_slice() == expected);
    session.record(id, time(run).await);
}

async fn sddmm(session: &mut Session, id: &str, width: u32) {
    let work = rmat20(session);
    let [x, y] = features(work.order, width);
    let expected = Model::new(work.order, &work.matrix).sddmm(&x, &y, width as usize);
    session.save(id, &|folder: &mut Folder| {
        folder.fact("product", checksum::<u32>(cast_slice(&expected)));
        folder.array("x", &x)?;
        folder.array("y", &y)
    });
    let mut graph = Resident::new(&session.executor);
    let pattern = graph.matrix(&csr(work.order, &work.matrix)).await;
    let (x, y) = (graph.dense(&x, width).await, graph.dense(&y, width).await);
    let product = graph.sddmm(pattern, x, y, Semiring::PlusTimes).unwrap();
    let product = graph.output("product", product).unwrap();
    let run = graph.runs().await;

    let found = run().to_host().await.unwrap().host(product).unwrap();
    assert!(found.indices() == work.matrix.cols && found.values() == expected);
    session.record(id, time(run).await);
}

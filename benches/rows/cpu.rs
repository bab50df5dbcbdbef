//! The CPU backend beside sprs, and beside the GPU when data starts on the host.

use sparsedag::{Backend, Binary, Executor};
use sprs::CsMatI;

use crate::common::reference;
use crate::common::workloads::{Operands, Triplets};
use crate::host::host_add;
use crate::merges::{Merger, bound, sorted};
use crate::session::{Session, Stopwatch, Timing, check, count, time};

pub async fn run(session: &mut Session) {
    for size in ["1e6", "1e7"] {
        let ids = ["1-thread", "2-threads"].map(|threads| format!("cpu-{size}-{threads}"));
        if !ids.iter().any(|id| session.wants(id)) {
            continue;
        }
        let work = Operands::uniform(count(size));
        let (operands, expected) = (sorted(&work), reference::add(&work));
        let peer = sprs_add(&work, &expected);
        for (threads, id) in (1..).zip(ids) {
            if !session.wants(&id) {
                continue;
            }
            let executor = Executor::builder().backend(Backend::Cpu).cpu_threads(threads).build().unwrap();
            let merger = Merger::new(&executor, Binary::Add, bound(&work)).await;
            check(&merger.merge(&operands).await.unwrap().to_host().await.unwrap(), &expected);
            session.record(&id, time(|| merger.merge(&operands)).await);
            session.record_for("sprs", &id, peer);
        }
    }

    let (gpu, cpu) = (session.executor.clone(), Executor::builder().backend(Backend::Cpu).build().unwrap());
    for size in ["1e2", "1e3", "1e4", "1e5", "1e6"] {
        let mut ways = vec![(format!("from-host-{size}"), &gpu), (format!("from-host-{size}-cpu"), &cpu)];
        ways.retain(|(id, _)| session.wants(id));
        if ways.is_empty() {
            continue;
        }
        let work = Operands::uniform(count(size));
        let peer = sprs_add(&work, &reference::add(&work));
        for (id, executor) in ways {
            session.record(&id, host_add(executor, &work).await);
            session.record_for("sprs", &id, peer);
        }
    }
}

fn sprs_add(work: &Operands, expected: &Triplets<f32>) -> Timing {
    let shape = (work.order as usize, work.order as usize);
    let csr = |matrix: &Triplets<f32>| -> CsMatI<f32, u32> {
        CsMatI::new(shape, matrix.offsets(work.order), matrix.cols.clone(), matrix.values.clone())
    };
    let (a, b) = (csr(&work.a), csr(&work.b));
    assert!(&a + &b == csr(expected));
    let mut stopwatch = Stopwatch::new();
    while stopwatch.lap() {
        std::hint::black_box(&a + &b);
    }
    stopwatch.timing()
}

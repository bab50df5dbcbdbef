//! One merge of resident operands.

use sparsedag::{Binary, Bound, Coo, Entries, Executor, Graph, Input, Output, Plan, Run, Sparse, Triplets};

use crate::common::reference;
use crate::common::workloads::Operands;
use crate::session::{Session, Timing, check, coo, count, time, triplets};

/// A compiled `op` of two `M`s.
#[derive(Clone)]
pub struct Merger<M: Sparse> {
    pub plan: Plan,
    inputs: [Input<M>; 2],
    pub output: Output<M::Sorted>,
}

impl<M: Sparse<Element = f32>> Merger<M> {
    pub async fn new(executor: &Executor, op: Binary, bound: Bound) -> Self {
        let mut graph = Graph::new();
        let inputs = ["a", "b"].map(|name| graph.input(name, bound));
        let merged = graph.elementwise(inputs[0], inputs[1], op).unwrap();
        let output = graph.output("merged", merged).unwrap();
        Self { plan: executor.compile(&graph).await.unwrap(), inputs, output }
    }

    pub fn run(&self, [a, b]: &[M; 2]) -> Run {
        self.plan.run().bind(self.inputs[0], a).bind(self.inputs[1], b)
    }

    pub async fn merge(&self, operands: &[M; 2]) -> sparsedag::Result<M::Sorted> {
        self.run(operands).await?.get(self.output)
    }
}

pub fn bound(work: &Operands) -> Bound {
    Bound::new((work.order, work.order), work.a.values.len())
}

pub fn sorted(work: &Operands) -> [Coo<f32>; 2] {
    [coo(work.order, &work.a), coo(work.order, &work.b)]
}

pub fn unsorted(work: &Operands) -> [Triplets<f32>; 2] {
    [triplets(work.order, &work.a), triplets(work.order, &work.b)]
}

pub async fn upload<M: Sparse>(executor: &Executor, [a, b]: [M; 2]) -> [M; 2] {
    [executor.upload(&a).await.unwrap(), executor.upload(&b).await.unwrap()]
}

async fn measure<M: Entries<Element = f32>>(
    session: &mut Session,
    id: &str,
    op: Binary,
    work: &Operands,
    operands: [M; 2],
    bound: Bound,
) {
    session.executor.trim().await;
    let (operands, merger) =
        (upload(&session.executor, operands).await, Merger::new(&session.executor, op, bound).await);
    let expected = if op == Binary::Add { reference::add(work) } else { reference::mul(work) };
    check(&merger.merge(&operands).await.unwrap().to_host().await.unwrap(), &expected);
    session.record(id, time(|| merger.merge(&operands)).await);

    if ["add-1e7", "add-unsorted-1e7"].contains(&id) {
        let input_bytes = 2 * 12 * work.a.values.len();
        let ratio = session.executor.stats().idle_workspace_bytes as f64 / input_bytes as f64;
        session.record(&id.replace("add", "memory"), Timing::exactly(ratio));
    }
}

pub async fn run(session: &mut Session) {
    for size in ["1e3", "1e5", "1e6", "1e7", "5e7"] {
        let [add, mul, add_unsorted] = ["add", "mul", "add-unsorted"].map(|op| format!("{op}-{size}"));
        let wants_mul = size == "1e7" && session.wants(&mul);
        let wants_unsorted = ["1e3", "1e5", "1e7"].contains(&size) && session.wants(&add_unsorted);
        if !(session.wants(&add) || wants_mul || wants_unsorted) {
            continue;
        }
        let work = Operands::uniform(count(size));
        session.save(&format!("uniform-{size}"), &work);
        if session.wants(&add) {
            measure(session, &add, Binary::Add, &work, sorted(&work), bound(&work)).await;
        }
        if wants_mul {
            measure(session, &mul, Binary::Mul, &work, sorted(&work), bound(&work)).await;
        }
        if wants_unsorted {
            let work = work.shuffled();
            session.save(&format!("shuffled-{size}"), &work);
            measure(session, &add_unsorted, Binary::Add, &work, unsorted(&work), bound(&work)).await;
        }
    }
    if session.wants("add-skew-1e7") {
        let work = Operands::skewed(count("1e7"));
        session.save("skewed-1e7", &work);
        measure(session, "add-skew-1e7", Binary::Add, &work, sorted(&work), bound(&work)).await;
    }
    if session.wants("add-unsorted-skew-1e7") {
        let work = Operands::skewed(count("1e7")).shuffled();
        session.save("shuffled-skewed-1e7", &work);
        measure(session, "add-unsorted-skew-1e7", Binary::Add, &work, unsorted(&work), bound(&work)).await;
    }
    if session.wants("mul-1e7-by-1e3") {
        let work = Operands::uniform(count("1e7")).with_small_b(1000);
        session.save("uniform-1e7-by-1e3", &work);
        measure(session, "mul-1e7-by-1e3", Binary::Mul, &work, sorted(&work), bound(&work)).await;
    }

    let work = Operands::uniform(1000);
    if session.wants("add-1e3-in-1e7-plan") {
        let roomy = Bound::new((625_000, 625_000), count("1e7"));
        measure(session, "add-1e3-in-1e7-plan", Binary::Add, &work, sorted(&work), roomy).await;
    }
    if session.wants("compile-add") {
        let executor = &session.executor;
        let operands = upload(executor, sorted(&work)).await;
        let first_result = || async { Merger::new(executor, Binary::Add, bound(&work)).await.merge(&operands).await };
        check(&first_result().await.unwrap().to_host().await.unwrap(), &reference::add(&work));
        session.record("compile-add", time(first_result).await);
    }
}

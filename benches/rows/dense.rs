//! Gathers and generators.

use sparsedag::{Array, Bound, Graph};

use crate::common::reference;
use crate::common::workloads::Gather;
use crate::session::{Session, count, time};

pub async fn run(session: &mut Session) {
    if session.wants("gather-1e8") {
        gather(session, "gather-1e8", Gather::random(count("1e8"))).await;
    }
}

async fn gather(session: &mut Session, id: &str, work: Gather) {
    session.save(id, &work);
    let (executor, expected) = (&session.executor, reference::gather(&work));
    let mut graph = Graph::new();
    let source = graph.input::<Array<f32>>("source", Bound::array(work.source.len()));
    let indices = graph.input::<Array<i64>>("indices", Bound::array(work.indices.len()));
    let gathered = graph.gather(source, indices).unwrap();
    let gathered = graph.output("gathered", gathered).unwrap();
    let plan = executor.compile(&graph).await.unwrap();

    let source_data = executor.upload(&Array::new(work.source).unwrap()).await.unwrap();
    let index_data = executor.upload(&Array::new(work.indices).unwrap()).await.unwrap();
    let run = || plan.run().bind(source, &source_data).bind(indices, &index_data);
    assert!(run().to_host().await.unwrap().host(gathered).unwrap().as_slice() == expected);
    session.record(id, time(run).await);
}

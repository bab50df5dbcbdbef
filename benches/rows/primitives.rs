//! Sort and scan on their own.

use bytemuck::Pod;
use sparsedag::{Array, Bound, Graph, Scan, SortKey};

use crate::common::reference;
use crate::common::workloads::{Pairs, scan_input};
use crate::session::{Session, count, time};

pub async fn run(session: &mut Session) {
    if session.wants("sort64-2e7") {
        sort(session, "sort64-2e7", Pairs::<u64>::random(count("2e7"))).await;
    }
    if session.wants("sort32-1e8") {
        sort(session, "sort32-1e8", Pairs::<u32>::random(count("1e8"))).await;
    }
    if session.wants("scan-1e8") {
        scan(session, "scan-1e8", scan_input(count("1e8"))).await;
    }
}

async fn sort<K: SortKey + Pod + Into<u64>>(session: &mut Session, id: &str, work: Pairs<K>) {
    session.save(id, &work);
    let (executor, expected, bound) = (&session.executor, reference::sort(&work), Bound::array(work.keys.len()));
    let mut graph = Graph::new();
    let (keys, values) = (graph.input("keys", bound), graph.input("values", bound));
    let sorted = graph.sort_pairs(keys, values).unwrap();
    let sorted = (graph.output("keys", sorted.0).unwrap(), graph.output("values", sorted.1).unwrap());
    let plan = executor.compile(&graph).await.unwrap();

    let key_data = executor.upload(&Array::new(work.keys).unwrap()).await.unwrap();
    let value_data = executor.upload(&Array::new(work.values).unwrap()).await.unwrap();
    let run = || plan.run().bind(keys, &key_data).bind(values, &value_data);
    let outputs = run().to_host().await.unwrap();
    assert!(outputs.host(sorted.0).unwrap().as_slice() == expected.keys);
    assert!(outputs.host(sorted.1).unwrap().as_slice() == expected.values);
    session.record(id, time(run).await);
}

async fn scan(session: &mut Session, id: &str, work: Vec<u32>) {
    session.save(id, work.as_slice());
    let (executor, expected) = (&session.executor, reference::exclusive_scan(&work));
    let mut graph = Graph::new();
    let terms = graph.input("terms", Bound::array(work.len()));
    let (sums, _) = graph.scan(terms, Scan::Exclusive).unwrap();
    let sums = graph.output("sums", sums).unwrap();
    let plan = executor.compile(&graph).await.unwrap();

    let data = executor.upload(&Array::new(work).unwrap()).await.unwrap();
    let run = || plan.run().bind(terms, &data);
    assert!(run().to_host().await.unwrap().host(sums).unwrap().as_slice() == expected);
    session.record(id, time(run).await);
}

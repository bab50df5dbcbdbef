//! `reshape` and `flatten`.

use sparsedag::{Array, Bound, Cause, Dense, Fault, Graph, Scalar};

use crate::support::{Rig, assert_cause, assert_fault};

on_every_backend!(rows_follow_each_run_s_length, reshaping_takes_no_kernel);

async fn rows_follow_each_run_s_length(rig: Rig) {
    for is_counted in [false, true] {
        let mut graph = Graph::new();
        let array = graph.input::<Array<u32>>("array", Bound::array(6000));
        let len = graph.input::<Scalar<u32>>("len", Bound::SCALAR);
        let elements = if is_counted { graph.truncate(array, len).unwrap() } else { array.into() };
        let blocks = graph.reshape(elements, &[2, 3]).unwrap();
        let pairs = graph.reshape(blocks, &[2]).unwrap();
        let flat = graph.flatten(pairs + pairs.cols()).unwrap();
        let (blocks, flat) = (graph.output("blocks", blocks).unwrap(), graph.output("flat", flat).unwrap());
        let plan = rig.compile(&graph).await.unwrap();
        for count in [6000, 0, 5994, 5999, 6, 4] {
            let given = Array::new(Vec::from_iter(0..if is_counted { 6000 } else { count })).unwrap();
            let outputs = plan.run().bind(array, &given).bind(len, &Scalar::new(count)).to_host().await;
            if count % 6 != 0 {
                assert_fault(outputs, "reshape", Fault::Unmatched, count as usize / 6 * 6);
                continue;
            }
            let outputs = outputs.unwrap();
            assert_eq!(*outputs.host(blocks).unwrap().shape(), [count / 6, 2, 3]);
            assert_eq!(outputs.host(blocks).unwrap().as_slice(), Vec::from_iter(0..count));
            assert_eq!(outputs.host(flat).unwrap().as_slice(), Vec::from_iter((0..count).map(|i| i + i % 2)));
        }
    }
}

async fn reshaping_takes_no_kernel(rig: Rig) {
    let mut graph = Graph::new();
    let dense = graph.input::<Dense<f32>>("dense", Bound::dense(&[4, 6]).unwrap());
    let flat = graph.flatten(dense).unwrap();
    let triples = graph.reshape(flat, &[3]).unwrap();
    graph.output("doubled", triples * 2.0).unwrap();
    assert_eq!(rig.compile(&graph).await.unwrap().summary().kernels, 1);
    assert_cause(
        graph.reshape(flat, &[3, 0]),
        "reshape",
        Cause::Invalid("a row must have at least one element".into()),
    );
}

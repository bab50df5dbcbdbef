//! The mistakes that a new user is likely to make, and the very words that answer them.

use std::fmt::Debug;

use sparsedag::{Array, Bound, Coo, Csr, Dense, Graph, Input, Output, Result, Scalar, Triplets};

use crate::support::{Rig, triplets};

on_every_backend!(in_binding, in_the_data, in_reading_outputs, in_what_is_compiled);

const FOREIGN: &str = "the handle comes from another graph; a graph and its plans take only their own";

#[track_caller]
fn assert_says<T: Debug>(result: Result<T>, message: &str) {
    assert_eq!(result.unwrap_err().to_string(), message);
}

/// next = links × ranks.
struct Step {
    graph: Graph,
    links: Input<Triplets<f32>>,
    ranks: Input<Array<f32>>,
    next: Output<Array<f32>>,
}

fn step() -> Step {
    let mut graph = Graph::new();
    let (links, ranks) = (graph.input("links", Bound::new((3, 3), 2)), graph.input("ranks", Bound::array(3)));
    let matrix = graph.to_csr(links).unwrap();
    let next = graph.spmv(matrix, ranks).unwrap();
    let next = graph.output("next", next).unwrap();
    Step { graph, links, ranks, next }
}

fn one_link() -> Triplets<f32> {
    triplets((3, 3), &[(1, 0, 2.)])
}

fn ones(len: usize) -> Array<f32> {
    Array::new(vec![1.; len]).unwrap()
}

async fn in_binding(rig: Rig) {
    let Step { graph, links, ranks, .. } = step();
    let plan = rig.compile(&graph).await.unwrap();
    let with = |matrix: Triplets<f32>| plan.run().bind(links, &matrix).bind(ranks, &ones(3));

    let unbound = plan.run().bind(links, &one_link()).await;
    assert_says(unbound, "node ranks: no data is bound to this input; every run must `bind` every input");
    let long = with(triplets((3, 3), &[(0, 0, 1.); 3])).await;
    assert_says(long, "node links: 3 entries are more than the bound of 2");
    assert_says(with(Triplets::empty((4, 3))).await, "node links: shape 4×3 does not fit in the bound of 3×3");
    assert_says(with(one_link()).bind(step().links, &one_link()).await, &format!("node input#0: {FOREIGN}"));
}

async fn in_the_data(rig: Rig) {
    let Step { graph, links, ranks, .. } = step();
    let plan = rig.compile(&graph).await.unwrap();

    let counted_from_one = plan.run().bind(links, &triplets((3, 3), &[(1, 1, 1.), (3, 3, 1.)])).bind(ranks, &ones(3));
    assert_says(counted_from_one.await, "node to_csr#2: entry 1 is out of range: the row is 3, but must be below 3");
    assert_says(
        plan.run().bind(links, &one_link()).bind(ranks, &ones(2)).await,
        "node spmv#3: entry 2 has no partner, as an array's length does not match another operand's size \
         (port 0 is to_csr#2, Csr<f32> of 3×3 with 1 entry; port 1 is ranks, Array<f32> of length 2)",
    );

    let mut sketch = rig.sketch();
    let [a, b] = [(3, 3), (3, 2)].map(|shape| sketch.given(&Coo::<f32>::empty(shape), Bound::new((3, 3), 2)));
    let sum = sketch.add(a, b).unwrap();
    let sum = sketch.named("total", sum).unwrap();
    assert_says(
        sketch.eval(sum).await,
        "node total: shapes 3×3 and 3×2 differ (port 0 is input 0, Coo<f32> of 3×3 with 0 entries; \
         port 1 is input 1, Coo<f32> of 3×2 with 0 entries)",
    );
}

async fn in_reading_outputs(rig: Rig) {
    let Step { mut graph, links, ranks, next } = step();
    let outputs =
        rig.compile(&graph).await.unwrap().run().bind(links, &one_link()).bind(ranks, &ones(3)).await.unwrap();

    assert_says(
        outputs.host(next),
        "node next: it was left on the device; call `to_host` on the run, or on the result",
    );
    assert_says(outputs.get(step().next), &format!("node output#4: {FOREIGN}"));
    assert_says(
        outputs.get(graph.output("late", ranks).unwrap()),
        "node output#5: it was added to the graph after this plan was compiled; compile the graph again",
    );
    assert_eq!(outputs.get(next).unwrap().to_host().await.unwrap().as_slice(), [0., 2., 0.]);
}

async fn in_what_is_compiled(rig: Rig) {
    let mut graph = Graph::new();
    let a = graph.input::<Coo<f32>>("a", Bound::new((3, 3), 2));
    graph.add(a, a).unwrap();
    assert_says(
        rig.compile(&graph).await,
        "the graph has no outputs, so a run would deliver nothing; declare one with `Graph::output`",
    );
    graph.input::<Scalar<f32>>("factor", Bound::array(2));
    assert_says(rig.compile(&graph).await, "node factor: this bound does not suit Scalar<f32>; use `Bound::SCALAR`");
}

#[test]
fn in_building_a_graph() {
    let Step { mut graph, links, ranks, .. } = step();
    assert_says(graph.output("next", ranks), "node next: the name is already taken");
    assert_says(graph.add(links, step().links), &format!("node add#5: {FOREIGN}"));
    assert_says(graph.find_input::<Array<f32>>("rank"), "node rank: the graph has no input of this name");
    assert_says(graph.find_output::<Array<f32>>("ranks"), "node ranks: the graph has no output of this name");
    let vector = graph.input::<Array<f32>>("vector", Bound::new((3, 1), 3));
    assert_says(graph.iota(vector), "node vector: this bound does not suit Array<f32>; use `Bound::array`");
}

#[test]
fn in_making_containers() {
    assert_says(
        Coo::from_entries((3, 3), [(1, 0, 1), (0, 0, 1)]),
        "entry 1 is out of order; only `Triplets` take any order and repeats",
    );
    assert_says(
        Csr::new((1, 3), vec![0, 2], vec![1, 1], vec![1, 1]),
        "entry 1 repeats the one before; only `Triplets` take any order and repeats",
    );
    assert_says(Triplets::new((3, 3), vec![0, 1], vec![0, 1], vec![1]), "`values` has length 1, but should have 2");
    assert_says(Dense::new(&[2, 2], vec![1; 6]), "`elements` has length 6, but should have 4");
}

#[test]
fn containers_print_and_compare_as_they_read() {
    let (array, dense) = (ones(2), Dense::new(&[2, 2], vec![1., 2.5, 3., 4.]).unwrap());
    assert_eq!(format!("{array:?}"), "Array<f32> { len: 2, on_host: true }");
    assert_eq!(array.as_host().unwrap().to_string(), "[1.0, 1.0]");
    assert_eq!(format!("{:.2}", dense.as_host().unwrap()), "Dense<f64> of 2×2\n  [1.00, 2.50]\n  [3.00, 4.00]");
    assert!(ones(21).as_host().unwrap().to_string().ends_with("1.0, ..]"));
    assert_eq!(one_link().as_host(), one_link().as_host());
    assert_ne!(one_link().as_host(), triplets((3, 4), &[(1, 0, 2.)]).as_host());
    assert_ne!(one_link().as_host(), triplets((3, 3), &[(1, 1, 2.)]).as_host());
}

//! Building graphs, and the mistakes that can be made there.

use sparsedag::petgraph::algo::toposort;
use sparsedag::petgraph::graph::NodeIndex;
use sparsedag::{Array, Bound, Cause, Coo, Dag, Edge, Error, Fault, Graph, Key, MAX_NODES, Op, Reduce, Triplets};

use crate::support::{Rig, assert_cause, coo, entries, triplets};

on_every_backend!(
    constants_need_no_binding_and_fuse_as_inputs_do,
    a_petgraph_graph_runs_whatever_the_order_of_its_nodes,
    the_schedule_draws_its_streams_and_events
);

fn bound() -> Bound {
    Bound::new((3, 3), 9)
}

/// result = a + coalesce(b), listed from the output backwards.
fn backwards() -> Dag {
    let mut dag = Dag::new();
    let ops = [
        Op::output("result"),
        Op::add(),
        Op::coalesce(Reduce::Max),
        Op::input::<Triplets<f32>>("b", bound()),
        Op::input::<Coo<f32>>("a", bound()),
    ];
    let [result, add, coalesce, b, a] = ops.map(|op| dag.add_node(op));
    for (from, to, port) in [(add, result, 0), (coalesce, add, 1), (a, add, 0), (b, coalesce, 0)] {
        dag.add_edge(from, to, Edge::new(0, port));
    }
    dag
}

async fn a_petgraph_graph_runs_whatever_the_order_of_its_nodes(rig: Rig) {
    let graph = Graph::from_dag(backwards()).unwrap();
    assert_eq!(toposort(graph.dag(), None).unwrap().len(), 5);
    let (a, b) = (graph.find_input::<Coo<f32>>("a").unwrap(), graph.find_input::<Triplets<f32>>("b").unwrap());
    let result = graph.find_output::<Coo<f32>>("result").unwrap();
    assert_eq!(a.index(), NodeIndex::new(4));

    let run = rig.compile(&graph).await.unwrap().run();
    let run =
        run.bind(a, &coo((3, 3), &[(0, 0, 1.)])).bind(b, &triplets((3, 3), &[(2, 2, 4.), (0, 0, 5.), (0, 0, 2.)]));
    assert_eq!(entries(&run.await.unwrap().get(result).unwrap()).await, [(0, 0, 6.), (2, 2, 4.)]);
}

async fn constants_need_no_binding_and_fuse_as_inputs_do(rig: Rig) {
    let mut graph = Graph::new();
    let (double, a, half) = (graph.constant(2.), graph.input::<Coo<f32>>("a", bound()), graph.constant(0.5));
    let (doubled, halved) = (graph.scale(a, double).unwrap(), graph.scale(a, half).unwrap());
    let sum = graph.add(doubled, halved).unwrap();
    let (sum, half) = (graph.output("sum", sum).unwrap(), graph.output("half", half).unwrap());
    let plan = rig.compile(&graph).await.unwrap();
    assert_eq!(plan.summary().nodes, 1);
    for value in [2., 4.] {
        let outputs = plan.run().bind(a, &coo((3, 3), &[(1, 2, value)])).to_host().await.unwrap();
        assert!(outputs.host(sum).unwrap().entries().eq([(1, 2, value * 2.5)]));
        assert_eq!(outputs.host(half).unwrap().get(), 0.5);
    }
    assert_eq!(Graph::from_dag(graph.dag().clone()).unwrap().to_dot(), graph.to_dot());
}

fn refusal(change: impl FnOnce(&mut Dag)) -> String {
    let mut dag = backwards();
    change(&mut dag);
    Graph::from_dag(dag).unwrap_err().to_string()
}

fn connect(dag: &mut Dag, from: u32, to: u32, edge: Edge) {
    dag.update_edge(from.into(), to.into(), edge);
}

#[test]
fn a_badly_wired_dag_names_the_node() {
    assert_eq!(refusal(|dag| connect(dag, 1, 2, Edge::new(0, 0))), "node add#1: it is part of a cycle");
    assert_eq!(refusal(|dag| connect(dag, 2, 2, Edge::new(0, 0))), "node coalesce#2: it is part of a cycle");
    assert_eq!(refusal(|dag| dag.retain_edges(|_, edge| edge.index() != 1)), "node add#1: nothing feeds input port 1");
    assert_eq!(refusal(|dag| connect(dag, 3, 1, Edge::new(0, 1))), "node add#1: more than one edge feeds input port 1");
    assert_eq!(refusal(|dag| connect(dag, 3, 1, Edge::new(0, 2))), "node add#1: it has no input port 2");
    assert_eq!(refusal(|dag| connect(dag, 2, 1, Edge::new(1, 1))), "node coalesce#2: it has no output port 1");
    let endless = refusal(|dag| dag[NodeIndex::new(1)] = Op::sum(usize::MAX));
    assert_eq!(endless, "node sum#1: nothing feeds input port 2");
    let after_the_output = |dag: &mut Dag| {
        dag.add_node(Op::output("again"));
        connect(dag, 0, 5, Edge::new(0, 0));
    };
    assert_eq!(refusal(after_the_output), "node result: it has no output port 0");
}

#[test]
fn mismatched_operands_name_the_node() {
    let with_a = |op: Op| refusal(|dag| dag[NodeIndex::new(4)] = op);
    let misfit =
        |cause, a| format!("node add#1: {cause} (port 0 is a, {a} ≤ 9; port 1 is coalesce#2, Coo<f32> 3×3 ≤ 9)");
    assert_eq!(
        with_a(Op::input::<Coo<f64>>("a", bound())),
        misfit("expected Coo<f64>, found Coo<f32>", "Coo<f64> 3×3")
    );
    assert_eq!(
        with_a(Op::input::<Array<f32>>("a", Bound::array(9))),
        misfit("expected Triplets, Coo, Csr or Csc, found Array<f32>", "Array<f32>")
    );
    assert_eq!(
        with_a(Op::input::<Coo<f32>>("a", Bound::new((3, 4), 9))),
        misfit("shapes 3×4 and 3×3 differ", "Coo<f32> 3×4")
    );
    assert_eq!(with_a(Op::input::<Coo<f32>>("b", bound())), "node b: the name is already taken");
}

#[test]
fn look_ups_check_the_name_and_the_type() {
    let graph = Graph::from_dag(backwards()).unwrap();
    assert_cause(graph.find_input::<Coo<f32>>("result"), "result", Cause::NoSuchInput);
    assert_eq!(
        graph.find_output::<Coo<i32>>("result").unwrap_err().to_string(),
        "node result: expected Coo<i32>, found Coo<f32>"
    );
}

#[test]
fn a_handle_from_another_graph_is_refused_and_changes_nothing() {
    let [mut graph, mut other] = [Graph::new(), Graph::new()];
    let (own, foreign) = (graph.input::<Coo<f32>>("a", bound()), other.input::<Coo<f32>>("a", bound()));
    assert_cause(graph.add(own, foreign), "add#1", Cause::ForeignHandle);
    assert_cause(graph.output("out", foreign), "out", Cause::ForeignHandle);
    assert_eq!(graph.dag().node_count(), 1);
    graph.output("out", own).unwrap();
}

#[test]
fn capacities_never_wrap() {
    let mut graph = Graph::new();
    let [a, b] = ["a", "b"].map(|name| graph.input::<Coo<f32>>(name, Bound::new((u32::MAX, u32::MAX), 3_000_000_000)));
    assert_cause(graph.add(a, b), "add#2", Cause::TooLarge(6_000_000_000));
    graph.mul(a, b).unwrap();
    graph.input::<Array<u8>>("huge", Bound::array(usize::MAX));
    assert_cause(graph.mul(a, b), "huge", Cause::TooLarge(u64::MAX));
}

#[test]
fn an_impossible_input_fails_the_next_call() {
    let mut graph = Graph::new();
    let shapeless = graph.input::<Coo<f32>>("a", Bound::array(5));
    assert_eq!(
        graph.prune(shapeless, 0.0).unwrap_err().to_string(),
        "node a: this bound does not suit Coo<f32>; use `Bound::new`"
    );
    let mut graph = Graph::new();
    let keys = graph.input::<Array<Key>>("keys", Bound::array(5));
    assert!(graph.mark_unique(keys).unwrap_err().to_string().starts_with("node keys: keys cannot be an input"));
}

#[test]
fn a_graph_has_a_most_nodes() {
    let mut graph = Graph::new();
    let array = graph.input::<Array<u32>>("a", Bound::array(1));
    let added = (0..).take_while(|_| graph.iota(array).is_ok()).count();
    assert_eq!(added, MAX_NODES - 1);
}

#[test]
fn constructors_check_their_arrays() {
    let made = |rows: &[u32], cols: &[u32]| Coo::new((3, 3), rows.into(), cols.into(), vec![1f32; 2]).map(|_| ());
    assert_eq!(made(&[0, 3], &[0, 1]), Err(Error::Data(Fault::OutOfRange.at(1))));
    assert_eq!(made(&[1, 0], &[0, 1]), Err(Error::Data(Fault::Unsorted.at(1))));
    assert_eq!(made(&[1, 1], &[2, 2]), Err(Error::Data(Fault::Duplicate.at(1))));
    assert!(matches!(made(&[1], &[2]), Err(Error::Data(Cause::LengthMismatch { expected: 1, found: 2, .. }))));
}

#[test]
fn vectors_go_in_and_come_out_without_a_copy() {
    let values = vec![1f32, 2.];
    let address = values.as_ptr();
    let matrix = Triplets::new((3, 3), vec![0, 0], vec![0, 0], values).unwrap().as_host().unwrap();
    assert_eq!(matrix.into_vecs().2.as_ptr(), address);
}

#[test]
fn names_stay_text_in_dot() {
    let mut graph = Graph::new();
    let input = graph.input::<Coo<f32>>("a\"]; x [label=\\N &lt;\n", bound());
    graph.output("out", input).unwrap();
    let expected = r#"digraph sparsedag {
  n0 [label="a\"]; x [label=\\N &amp;lt;\n", shape=ellipse];
  n1 [label="out", shape=ellipse];
  n0 -> n1 [label="Coo<f32> 3×3 ≤ 9"];
}
"#;
    assert_eq!(graph.to_dot(), expected);
}

async fn the_schedule_draws_its_streams_and_events(rig: Rig) {
    let mut graph = Graph::new();
    let [a, b] = ["a", "b"].map(|name| graph.input::<Triplets<f32>>(name, Bound::new((100, 100), 8000)));
    let sum = graph.add(a, b).unwrap();
    graph.output("sum", sum).unwrap();
    let expected = r#"digraph schedule {
  node [shape=box];
  subgraph cluster_0 {
    label="stream 0";
    t0 [label="add#2 (operand a)"];
    t2 [label="add#2"];
  }
  subgraph cluster_1 {
    label="stream 1";
    t1 [label="add#2 (operand b)"];
  }
  t0 -> t2 [style=solid];
  t1 -> t2 [style=dashed];
}
"#;
    assert_eq!(rig.compile(&graph).await.unwrap().to_dot(), expected);
}

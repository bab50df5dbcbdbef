//! Traversals and union-find, against plain models.

use sparsedag::half::f16;
use sparsedag::petgraph::graph::DiGraph;
use sparsedag::petgraph::unionfind::UnionFind;
use sparsedag::{Array, Bound, Csr, Edge, Element, Expr, Fault, Graph, IntOrFloat, Op, Result, Scalar, Traversal};

use crate::support::networks::Network;
use crate::support::{Rig, Sketch, assert_fault, assert_same, csr, is_brief};

on_every_backend!(
    sums_agree_with_dijkstra,
    every_type_spreads_in_both_directions,
    pulling_changes_no_level,
    an_offer_need_not_be_monotone,
    offers_read_scalars_and_can_be_withheld,
    limits_and_targets_cut_the_result,
    peeling_takes_amounts_in_order,
    zeros_of_both_signs_are_one_value,
    an_offer_better_than_its_source_fails_the_run,
    nan_fails_the_run,
    large_numbers_of_vertices_can_wait_for_a_thin_frontier,
    sizes_must_agree,
    a_traversal_runs_in_a_loop_and_from_a_dag,
    union_find_labels_by_least_vertex,
);
on_the_gpu!(large_graphs_agree_with_the_models);

const FAR: u32 = u32::MAX;

/// Under a sanitizer each round of a traversal is a launch of its own, so there only graphs of few rounds will do.
fn shapes(order: u32) -> impl Iterator<Item = Network> {
    Network::of_every_shape(order).into_iter().filter(|network| !is_brief() || network.name == "star")
}

fn networks() -> Vec<Network> {
    let orders: &[u32] = if is_brief() { &[300] } else { &[1, 2, 33, 1500] };
    orders.iter().flat_map(|&order| shapes(order)).collect()
}

async fn traverse<T: IntOrFloat, E: Element>(
    rig: &Rig,
    (matrix, start): (&Csr<E>, &[T]),
    traversal: impl FnOnce(&mut Sketch) -> Traversal<T, E>,
) -> Result<Vec<T>> {
    let mut sketch = rig.sketch();
    let (edges, start, traversal) = (sketch.given(matrix, matrix.bound()), sketch.array(start), traversal(&mut sketch));
    let values = sketch.traverse(edges, start, traversal)?;
    sketch.eval_array(values).await
}

fn sums<T: IntOrFloat>(_: &mut Sketch) -> Traversal<T, T> {
    Traversal::least(|value, edge| value + edge)
}

async fn check_sums(rig: &Rig, network: &Network) {
    let mut start = network.start(&[0]);
    start[network.order as usize / 2] = 30;
    let expected = network.dijkstra(start.clone(), |from, _, edge| from + edge);
    assert_same(&traverse(rig, (&network.matrix(|edge| edge), &start), sums).await.unwrap(), &expected, network.name);
}

async fn check_levels(rig: &Rig, network: &Network) {
    let (matrix, transpose) = (network.matrix(|_| true), network.transposed().matrix(|_| 0f64));
    for step in [1, 0] {
        let both_ways = |sketch: &mut Sketch| {
            let (transpose, step) = (sketch.given(&transpose, transpose.bound()), sketch.scalar(step));
            Traversal::least(|level, _| level + step).transpose(transpose)
        };
        let found = traverse(rig, (&matrix, &network.start(&[0])), both_ways).await.unwrap();
        assert_same(&found, &network.distances(&[0], |_| step), network.name);
    }
}

async fn check_peeling(rig: &Rig, network: &Network) {
    let mut counts = vec![0; network.order as usize];
    network.edges.iter().for_each(|&(_, to, edge)| counts[to as usize] += edge % 3);
    let expected = network.dijkstra(counts.clone(), |from, to, edge| to.saturating_sub(edge % 4).max(from));
    let found = traverse(rig, (&network.matrix(|edge| edge), &counts), |_| Traversal::peeling(|edge| edge & 3)).await;
    assert_same(&found.unwrap(), &expected, network.name);
}

async fn check_union_find(rig: &Rig, network: &Network) {
    let (mut sets, mut least) = (UnionFind::new(network.order as usize), vec![FAR; network.order as usize]);
    network.edges.iter().for_each(|&(from, to, _)| _ = sets.union(from, to));
    (0..network.order).rev().for_each(|vertex| least[sets.find_mut(vertex) as usize] = vertex);
    let expected = Vec::from_iter((0..network.order).map(|vertex| least[sets.find(vertex) as usize]));
    let (mut sketch, matrix) = (rig.sketch(), network.matrix(|_| 1u8));
    let edges = sketch.given(&matrix, matrix.bound());
    let labels = sketch.union_find(edges).unwrap();
    assert_same(&sketch.eval_array(labels).await.unwrap(), &expected, network.name);
}

async fn sums_agree_with_dijkstra(rig: Rig) {
    for network in networks() {
        check_sums(&rig, &network).await;
    }
    assert_eq!(traverse::<u32, u32>(&rig, (&Csr::empty((0, 0)), &[]), sums).await.unwrap(), [0u32; 0]);
}

async fn pulling_changes_no_level(rig: Rig) {
    for network in networks() {
        check_levels(&rig, &network).await;
    }
}

async fn peeling_takes_amounts_in_order(rig: Rig) {
    for network in networks() {
        check_peeling(&rig, &network).await;
    }
    let extremes = csr((3, 3), &[(0, 1, FAR), (0, 2, 1), (1, 2, 1)]);
    let peeled = traverse(&rig, (&extremes, &[7, 8, FAR]), |_| Traversal::peeling(|edge| edge)).await;
    assert_eq!(peeled.unwrap(), [7, 7, FAR - 2]);
}

async fn union_find_labels_by_least_vertex(rig: Rig) {
    for network in networks() {
        check_union_find(&rig, &network).await;
    }
}

/// They take several launches, fill every queue, and have a giant component.
async fn large_graphs_agree_with_the_models(rig: Rig) {
    for network in Network::of_every_shape(150_000).into_iter().skip(2).filter(|network| network.name != "lollipop") {
        check_sums(&rig, &network).await;
        check_levels(&rig, &network).await;
        check_peeling(&rig, &network).await;
        check_union_find(&rig, &network).await;
    }
}

async fn every_type_spreads_in_both_directions(rig: Rig) {
    let network = Network::of_every_shape(if is_brief() { 8 } else { 100 }).swap_remove(6);
    let bottlenecks = network.dijkstra(network.start(&[0]), |from, _, edge| from.max(edge));
    macro_rules! check {
        ($($convert:expr, $least:expr, $greatest:expr;)*) => {$({
            let up = |value: u32| if value == FAR { $greatest } else { $convert(value as i8 - 9) };
            let down = |value: u32| if value == FAR { $least } else { $convert(10 - value as i8) };
            let of = |convert: &dyn Fn(u32) -> _, values: &[u32]| Vec::from_iter(values.iter().map(|&value| convert(value)));
            let start = network.start(&[0]);
            let least = traverse(&rig, (&network.matrix(up), &of(&up, &start)), |_| Traversal::least(|a, b| a.maximum(b))).await;
            assert_eq!(least.unwrap(), of(&up, &bottlenecks));
            let greatest = traverse(&rig, (&network.matrix(down), &of(&down, &start)), |_| Traversal::greatest(|a, b| a.minimum(b))).await;
            assert_eq!(greatest.unwrap(), of(&down, &bottlenecks));
        })*};
    }
    check! {
        i64::from, i64::MIN, i64::MAX;
    }
    if is_brief() {
        return;
    }
    check! {
        i8::from, i8::MIN, i8::MAX;
        |value: i8| (value + 20) as u16, 0, u16::MAX;
        f16::from, f16::NEG_INFINITY, f16::INFINITY;
        f64::from, f64::NEG_INFINITY, f64::INFINITY;
    }
}

/// A value that is not final could offer less than the final one does, so only the order of Dijkstra's is right.
async fn an_offer_need_not_be_monotone(rig: Rig) {
    for network in shapes(if is_brief() { 8 } else { 400 }) {
        let expected = network.dijkstra(network.start(&[0]), |from, _, edge| from + (((from * 37) ^ edge) & 63));
        let erratic =
            |_: &mut Sketch| Traversal::least(|value: Expr<Scalar<u32>>, edge| &value + (((&value * 37) ^ edge) & 63));
        let found = traverse(&rig, (&network.matrix(|edge| edge), &network.start(&[0])), erratic).await;
        assert_same(&found.unwrap(), &expected, network.name);

        let (matrix, transpose) = (network.matrix(|_| true), network.transposed().matrix(|_| true));
        let start = Vec::from_iter((0..network.order).map(|vertex| if vertex % 3 == 0 { vertex % 2 * 9 } else { FAR }));
        let expected = network.dijkstra(start.clone(), |from, _, _| from + 20 - 2 * (from % 10));
        let pulling = |sketch: &mut Sketch| {
            let offer = |value: Expr<Scalar<u32>>, _| &value + 20 - 2 * (value % 10);
            Traversal::least(offer).transpose(sketch.given(&transpose, transpose.bound()))
        };
        assert_same(&traverse(&rig, (&matrix, &start), pulling).await.unwrap(), &expected, network.name);
    }
}

async fn offers_read_scalars_and_can_be_withheld(rig: Rig) {
    let network = Network::of_every_shape(if is_brief() { 20 } else { 300 }).swap_remove(6);
    let expected = network
        .dijkstra(network.start(&[0]), |arrival, _, departure| if arrival <= departure { departure + 3 } else { FAR });
    let timetable = |sketch: &mut Sketch| {
        let rides = sketch.array(&[3u32, 1]);
        Traversal::least(|arrival: Expr<Scalar<u32>>, departure| {
            arrival.le(&departure).select(departure + rides.max(), FAR)
        })
    };
    let found = traverse(&rig, (&network.matrix(|edge| edge), &network.start(&[0])), timetable).await;
    assert_eq!(found.unwrap(), expected);

    let odd = csr((4, 4), &[(0, 2, f32::INFINITY), (0, 3, -0.), (1, 2, f32::NAN)]);
    let [far, nan] = [f32::INFINITY, f32::NAN];
    assert_same(&traverse(&rig, (&odd, &[0., far, nan, nan]), sums).await.unwrap(), &[0., far, nan, 0.], "odd lengths");
}

async fn zeros_of_both_signs_are_one_value(rig: Rig) {
    let (edge, far) = (csr((2, 2), &[(0, 1, -1f32)]), f32::INFINITY);
    let least = traverse(&rig, (&edge, &[0., far]), |_| Traversal::least(|a, b| a * b).within(-0.)).await;
    assert_same(&least.unwrap(), &[0., 0.], "least");
    let greatest = traverse(&rig, (&edge, &[-0., -far]), |_| Traversal::greatest(|a, b| a * b).within(0.)).await;
    assert_same(&greatest.unwrap(), &[0., 0.], "greatest");
}

async fn limits_and_targets_cut_the_result(rig: Rig) {
    for network in shapes(if is_brief() { 50 } else { 500 }) {
        let (matrix, distances, target) =
            (network.matrix(|edge| edge), network.distances(&[0], |edge| edge), network.order / 3);
        for limit in [0, 25, FAR] {
            let bound = limit.min(distances[target as usize]);
            let expected =
                Vec::from_iter(distances.iter().map(|&distance| if distance <= bound { distance } else { FAR }));
            let cut = |sketch: &mut Sketch| sums(sketch).within(sketch.scalar(limit)).until(sketch.scalar(target));
            assert_same(
                &traverse(&rig, (&matrix, &network.start(&[0])), cut).await.unwrap(),
                &expected,
                (network.name, limit),
            );
        }
    }
}

async fn an_offer_better_than_its_source_fails_the_run(rig: Rig) {
    let start = [f32::INFINITY, f32::INFINITY, 0., f32::INFINITY];
    let negative = csr((4, 4), &[(0, 1, -1f32), (1, 2, -5.), (2, 1, 1.), (2, 3, -1.)]);
    // Entry 1 is bad too, but leaves a worse value.
    let failure = traverse(&rig, (&negative, &start), sums).await;
    assert_eq!(failure.as_ref().unwrap_err().pass(), None);
    assert_fault(failure, "traverse#", Fault::BadOffer, 3);

    // The sum wraps from 200, which is not vertex 1's final value.
    let wrapping = |last| csr((4, 4), &[(0, 1, 200u8), (0, 2, 1), (1, 3, last), (2, 1, 1)]);
    assert_eq!(traverse(&rig, (&wrapping(100), &[0, 255, 255, 255]), sums).await.unwrap(), [0, 2, 1, 102]);
    assert_fault(traverse(&rig, (&wrapping(254), &[0, 255, 255, 255]), sums).await, "traverse#", Fault::BadOffer, 2);
}

/// Vertex 1's first value makes an offer of 0, and its final one ∞ × 0.
async fn nan_fails_the_run(rig: Rig) {
    let (edges, far) = (csr((3, 3), &[(0, 1, 1f32), (1, 2, 0.)]), f32::INFINITY);
    let products = |_: &mut Sketch| Traversal::greatest(|value, edge: Expr<Scalar<f32>>| value * edge.abs());
    assert_fault(traverse(&rig, (&edges, &[far, f32::MAX, -far]), products).await, "traverse#", Fault::BadOffer, 1);
    let unknown = csr((2, 2), &[(0, 1, -f32::NAN)]);
    assert_fault(traverse(&rig, (&unknown, &[0., far]), sums).await, "traverse#", Fault::BadOffer, 0);
    let within_nan = |sketch: &mut Sketch| sums(sketch).within(sketch.scalar(f32::NAN));
    assert_fault(traverse(&rig, (&edges, &[0., far, far]), within_nan).await, "traverse#", Fault::NotFinite, 0);
}

/// A GPU drops the waiting vertices, and has to find them again. The CPU stops between passes within one value.
async fn large_numbers_of_vertices_can_wait_for_a_thin_frontier(rig: Rig) {
    let (order, chain) = (100_000, 3000);
    // Chains, each of which starts far beyond the one before, and leaves that share values with them.
    let links = (1..4 * chain).filter(|vertex| vertex % chain > 0).map(|vertex| (vertex - 1, vertex, vertex % 2));
    let firsts = (1..4).map(|part| (0, part * chain, 1 << (7 * part)));
    let leaves = (4 * chain..order).map(|vertex| (0, vertex, (1 << (vertex % 3 * 7 + 14)) + vertex % 50));
    let back = (4 * chain..order).step_by(7).map(|vertex| (vertex % (4 * chain), vertex, vertex % 3));
    let network = Network::new("comb", order, links.chain(firsts).chain(leaves).chain(back));
    check_sums(&rig, &network).await;

    let (matrix, distances) = (network.matrix(|edge| edge), network.distances(&[0], |edge| edge));
    let expected = Vec::from_iter(distances.iter().map(|&distance| if distance <= 1 << 22 { distance } else { FAR }));
    let found = traverse(&rig, (&matrix, &network.start(&[0])), |sketch| sums(sketch).within(1 << 22)).await;
    assert_same(&found.unwrap(), &expected, "within");

    let counts = Vec::from_iter(
        (0..order).map(|v| if v < 4 * chain { v / chain * 9 + (v % chain).min(1) } else { 40 + v % 90 }),
    );
    let expected = network.dijkstra(counts.clone(), |from, to, _| to.saturating_sub(1).max(from));
    let found = traverse(&rig, (&matrix, &counts), |_| Traversal::peeling(|_| 1)).await;
    assert_same(&found.unwrap(), &expected, "peeling");
}

async fn sizes_must_agree(rig: Rig) {
    let (square, wide) = (csr((2, 2), &[(0, 1, 1u32)]), csr((2, 3), &[(0, 2, 1u32)]));
    assert_fault(traverse(&rig, (&square, &[0, 1, 2]), sums).await, "traverse#", Fault::Unmatched, 2);
    assert_fault(traverse(&rig, (&square, &[0]), sums).await, "traverse#", Fault::Unmatched, 1);
    assert_fault(traverse(&rig, (&wide, &[0, 1]), sums).await, "traverse#", Fault::Unmatched, 2);
    let misfit =
        |sketch: &mut Sketch| Traversal::least(|level, _| level + 1).transpose(sketch.given(&wide, wide.bound()));
    assert_fault(traverse(&rig, (&square, &[0u32, 1]), misfit).await, "traverse#", Fault::Unmatched, 2);
    assert_fault(
        traverse(&rig, (&square, &[0, 1]), |sketch| sums(sketch).until(2)).await,
        "traverse#",
        Fault::OutOfRange,
        0,
    );
}

async fn a_traversal_runs_in_a_loop_and_from_a_dag(rig: Rig) {
    let path = csr((3, 3), &[(0, 1, 1u32), (1, 2, 2)]);
    let mut sketch = rig.sketch();
    let (edges, start) = (sketch.given(&path, path.bound()), sketch.array(&[0u32, 9, 9]));
    let doubled = sketch.repeat(start, 3, |body, values| {
        let spread = body.traverse(edges, values, Traversal::least(|value, edge| value + edge))?;
        Ok(sparsedag::Pass::new(2 * spread + 1))
    });
    assert_eq!(sketch.eval_array(doubled.unwrap().state).await.unwrap(), [7, 9, 13]);

    let mut dag = DiGraph::new();
    let toll = Expr::<Scalar<u32>>::port(2);
    let traversal = dag.add_node(Op::traverse::<u32, Csr<u32>>(Traversal::least(|value, edge| value + (edge + toll))));
    let operands = [
        Op::input::<Csr<u32>>("edges", path.bound()),
        Op::input::<Array<u32>>("start", Bound::array(3)),
        Op::constant(10u32),
    ];
    for (port, operand) in operands.into_iter().enumerate() {
        let operand = dag.add_node(operand);
        dag.add_edge(operand, traversal, Edge::new(0, port));
    }
    let output = dag.add_node(Op::host_output("values"));
    dag.add_edge(traversal, output, Edge::new(0, 0));
    let graph = Graph::from_dag(dag).unwrap();
    let run = rig.compile(&graph).await.unwrap().run().bind(graph.find_input("edges").unwrap(), &path);
    let outputs = run.bind(graph.find_input("start").unwrap(), &Array::new(vec![0, FAR, FAR]).unwrap()).await.unwrap();
    assert_eq!(outputs.host(graph.find_output::<Array<u32>>("values").unwrap()).unwrap().as_slice(), [0, 11, 23]);
}

#[test]
fn an_offer_that_could_fail_or_reads_too_much_is_refused() {
    let mut graph = Graph::new();
    let (edges, start) =
        (graph.input::<Csr<u32>>("edges", Bound::new((2, 2), 2)), graph.input::<Array<u32>>("start", Bound::array(2)));
    let mut escaped = None;
    for (traversal, reason) in [
        (Traversal::least(|value, edge| value / edge), "cannot fail"),
        (Traversal::least(|value, edge| value + start.at(edge)), "cannot fail"),
        (Traversal::least(|value, _| (0..5).fold(value, |sum, i| sum + start.at(i))), "at most 4"),
        (
            Traversal::least(|value: Expr<Scalar<u32>>, _| escaped.insert(value).clone()).within(escaped.unwrap()),
            "closure",
        ),
    ] {
        let error = graph.traverse(edges, start, traversal).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

//! Random bodies give the bits of their unrolled form, with and without rewrites, and however they are paused.

use rand::Rng;
use rand::rngs::SmallRng;
use sparsedag::{Array, Coo, Graph, Node, Pass, PlanOptions, Reduce, Result, Scalar, Semiring, SortOrder};

use super::pauses::{crowd, slow_passes};
use crate::support::{Rig, assert_same, coo, model, rng};

on_every_backend!(random_loops_match_their_unrolled_form, random_loops_give_the_same_bits_when_paused);

const ORDER: u32 = 40;

type Vector = Node<Array<f32>>;
/// Two vectors of one length, an array of any length, a matrix and a scalar.
type Values = (Vector, Vector, Vector, Node<Coo<f32>>, Node<Scalar<f32>>);

/// What a body is built among.
#[derive(Clone, Copy)]
struct Scope {
    outer: Values,
    depth: u32,
    /// Unless it is zero, vectors go through loops of this many passes that leave them as they were.
    delay: u32,
}

/// Changes some of `now`, with operands from that or from the outer values.
fn random_op(graph: &mut Graph, rng: &mut SmallRng, mut now: Values, scope: Scope) -> Result<Values> {
    let Scope { outer, depth, delay } = scope;
    let inner = Scope { depth: depth + 1, ..scope };
    for vector in [&mut now.0, &mut now.1] {
        if rng.random_bool(0.25) && delay > 0 {
            *vector = graph.repeat(*vector, delay, |_, x| Ok(Pass::new(-x)))?.state;
        }
    }
    let ((x, y, list, matrix, scalar), (other, _, _, other_matrix, _)) = (now, if rng.random() { outer } else { now });
    Ok(match rng.random_range(0..if depth < 2 { 13 } else { 11 }) {
        0 => (y, x, list, matrix, scalar),
        1 => (graph.eval((x * scalar + other).tanh())?, y, list, matrix, scalar),
        2 => (x, graph.eval(y - other.abs().sqrt() * 0.5)?, list, matrix, graph.eval(x.dot(y).tanh())?),
        3 => (graph.eval(x.at(ORDER - 1 - x.indices()))?, x, list, matrix, scalar),
        4 => (graph.scatter(x, x.indices() / 3, other, Reduce::Sum)?, y, list, matrix, scalar),
        5 => (x, graph.to_csr(matrix).and_then(|rows| graph.spmv(rows, other))?, list, matrix, scalar),
        6 => (x, y, graph.concat(list, other)?, matrix, scalar),
        7 => (x, y, graph.eval(list.lt(scalar)).and_then(|flags| graph.compact(list, flags))?, matrix, scalar),
        8 => (graph.sort(x, SortOrder::Descending)?.0, y, list, matrix, scalar),
        9 => (x, y, list, graph.transpose(other_matrix).and_then(|transpose| graph.sub(matrix, transpose))?, scalar),
        10 => {
            let product = graph.matmul(matrix, other_matrix, Semiring::MaxMin)?;
            (x, y, list, graph.to_coo(product)?, scalar)
        }
        11 => {
            let mut other_rng = crate::support::rng(rng.random());
            let if_true = |body: &mut Graph| random_op(body, rng, now, inner);
            graph.branch(x.at(0).lt(y.at(0)), if_true, |body| random_op(body, &mut other_rng, now, inner))?
        }
        _ => graph.repeat(now, 2, |body, now| Ok(Pass::new(random_op(body, rng, now, inner)?)))?.state,
    })
}

#[derive(Clone, Copy)]
enum Form {
    Unrolled,
    Looped { optimise: bool },
    Delayed { streams: usize },
}

async fn outcome(rig: &Rig, seed: u64, form: Form) -> (Vec<f32>, Vec<(u32, u32, f32)>) {
    let (mut sketch, data) = (rig.sketch(), &mut rng(seed));
    let (options, delay) = match form {
        Form::Unrolled => (PlanOptions::new(), 0),
        Form::Looped { optimise } => (PlanOptions::new().optimise(optimise), 0),
        Form::Delayed { streams } => (PlanOptions::new().streams(streams), slow_passes(rig)),
    };
    (sketch.options, sketch.tries_more_room) = (options, false);
    let [x, y] =
        [(); 2].map(|()| sketch.array(&Vec::from_iter((0..ORDER).map(|_| data.random_range(-1f32..1.)))).into());
    let matrix = sketch.sorted(&coo((ORDER, ORDER), &model::random_sorted(data, (ORDER, ORDER), 60)));
    let start = (x, y, sketch.array(&[0.5f32]).into(), matrix.into(), sketch.constant(0.25));
    let pass = |graph: &mut Graph, now| {
        let rng = &mut rng(seed);
        (0..rng.random_range(1..7))
            .try_fold(now, |now, _| random_op(graph, rng, now, Scope { outer: start, depth: 0, delay }))
    };
    let end = match form {
        Form::Unrolled => (0..3).try_fold(start, |now, _| pass(&mut sketch, now)),
        _ => sketch.repeat(start, 3, |body, now| pass(body, now).map(Pass::new)).map(|repeated| repeated.state),
    };
    let (x, y, list, matrix, scalar) = end.unwrap();
    let (arrays, scalar) = ([x, y, list].map(|array| sketch.deliver(array)), sketch.deliver(scalar));
    let (matrix, outputs) = (sketch.output("matrix", matrix).unwrap(), sketch.run().await.unwrap());
    let elements = arrays.into_iter().flat_map(|array| outputs.host(array).unwrap().into_vec());
    (elements.chain([outputs.scalar(scalar).unwrap()]).collect(), outputs.host(matrix).unwrap().entries().collect())
}

async fn random_loops_match_their_unrolled_form(rig: Rig) {
    for seed in 0..60 {
        let expected = outcome(&rig, seed, Form::Unrolled).await;
        for optimise in [true, false] {
            let found = outcome(&rig, seed, Form::Looped { optimise }).await;
            assert_same(&found.0, &expected.0, (seed, optimise));
            assert_same(&found.1, &expected.1, (seed, optimise));
        }
    }
}

async fn random_loops_give_the_same_bits_when_paused(rig: Rig) {
    let _crowd = crowd(&rig).await;
    let check = async |seed: u64| {
        let expected = outcome(&rig, seed, Form::Unrolled).await;
        let found = outcome(&rig, seed, Form::Delayed { streams: [1, 2, 8][seed as usize % 3] }).await;
        assert_same(&found.0, &expected.0, seed);
        assert_same(&found.1, &expected.1, seed);
    };
    let seeds = if rig.launches_graphs() {
        60
    } else if crate::support::is_brief() {
        4
    } else {
        12
    };
    futures::future::join_all((0..seeds).map(check)).await;
    assert!(rig.stats().pauses > seeds);
}

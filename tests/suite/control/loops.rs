//! What a loop carries, when it ends, and how it fails.

use sparsedag::num_complex::Complex64;
use sparsedag::{
    Array, Backend, Bound, Cause, Csr, Dag, Dense, Expr, Fault, GatherOptions, Graph, Op, Pass, PlanOptions, Primitive,
    Reduce, Scalar, Semiring,
};

use crate::support::formats::Format;
use crate::support::{Rig, csr};

on_every_backend!(
    it_ends_by_its_condition_or_its_most_passes,
    a_carried_matrix_grows_until_it_is_closed,
    values_can_change_places_and_lengths,
    a_vec_of_values_is_carried,
    a_pass_can_fail_the_run,
    each_pass_can_fill_to_its_own_length,
    loops_nest_and_read_outer_values,
    a_failure_names_the_node_and_the_pass,
    what_does_not_depend_on_the_pass_runs_once_and_only_with_it,
    independent_nodes_of_a_body_get_streams_of_their_own,
    an_array_is_updated_in_place_and_its_input_is_not,
    a_petgraph_graph_says_the_same,
    mistakes_are_refused_when_the_loop_is_added,
    a_body_that_cannot_run_is_refused_by_compile,
    growth_doubles_however_full_the_budget,
    wide_rows_reserve_no_more_than_narrow_ones,
    each_pass_on_streams_counts_its_launches,
);

async fn doubling(rig: &Rig, start: f32, most: u32, is_done: bool) -> (f32, u32, bool) {
    let mut sketch = rig.sketch();
    let (start, most, is_done) = (sketch.scalar(start), sketch.scalar(most), sketch.scalar(is_done));
    let doubled =
        sketch.repeat_unless(is_done, start, most, |_, x| Ok(Pass::new(2. * x).until((2. * x).gt(1000.)))).unwrap();
    let (x, passes, converged) =
        (sketch.deliver(doubled.state), sketch.deliver(doubled.passes), sketch.deliver(doubled.converged));
    let outputs = sketch.run().await.unwrap();
    (outputs.scalar(x).unwrap(), outputs.scalar(passes).unwrap(), outputs.scalar(converged).unwrap())
}

async fn it_ends_by_its_condition_or_its_most_passes(rig: Rig) {
    assert_eq!(doubling(&rig, 1., 100, false).await, (1024., 10, true));
    assert_eq!(doubling(&rig, 1., 10, false).await, (1024., 10, true));
    assert_eq!(doubling(&rig, 1., 7, false).await, (128., 7, false));
    assert_eq!(doubling(&rig, 1., 0, false).await, (1., 0, false));
    assert_eq!(doubling(&rig, 1., 9, true).await, (1., 0, true));
    assert!(matches!(doubling(&rig, f32::NAN, 30, false).await, (x, 30, false) if x.is_nan()));
    assert!(!rig.launches_graphs() || rig.stats().graph_launches == rig.stats().runs_succeeded + rig.stats().pauses);
}

async fn close<T: Primitive>(rig: &Rig, one: T, semiring: Semiring) {
    let order = if rig.backend() == sparsedag::Backend::Cpu { 120 } else { 300 };
    let (mut graph, path) =
        (Graph::new(), csr((order, order), &Vec::from_iter((1..order).map(|to| (to - 1, to, one)))));
    let a = graph.input::<Csr<T>>("a", path.bound());
    let closure = graph.repeat(a, 1000, |body, reach| {
        let further = body.matmul(reach, a, semiring)?;
        let next = body.add(reach, further)?;
        Ok(Pass::new(next).until(next.len().eq(reach.len())))
    });
    let output = graph.output("closure", closure.unwrap().state).unwrap();
    let (plan, before) = (rig.compile(&graph).await.unwrap(), rig.stats().reruns);
    let (_, entries) = plan.run().bind(a, &path).await.unwrap().get(output).unwrap().fetch().await;
    assert!(entries.len() as u32 == order * (order - 1) / 2 && entries.iter().all(|entry| entry.0 < entry.1));
    let cold = rig.stats().reruns;
    plan.run().bind(a, &path).await.unwrap();
    assert!(cold - before <= 20 && rig.stats().reruns == cold, "{}", cold - before);
}

async fn a_carried_matrix_grows_until_it_is_closed(rig: Rig) {
    close(&rig, 1f32, Semiring::PlusTimes).await;
    close(&rig, true, Semiring::OrAnd).await;
}

async fn values_can_change_places_and_lengths(rig: Rig) {
    let mut sketch = rig.sketch();
    let (a, b, [z, w]) = (sketch.array(&[1u8]), sketch.array(&[2u8, 3]), [1., 2.].map(|im| Complex64::new(0., im)));
    let edge = sketch.unsorted(&crate::support::triplets((5, 5), &[(1, 4, 7i16)]));
    let swapped =
        sketch.repeat(((a, b), (z, w), (0u64, 1u64), edge), 19, |body, ((a, b), (z, w), (older, old), edge)| {
            Ok(Pass::new(((b, body.concat(a, b)?), (w, z), (old, older + old), body.transpose(edge)?)))
        });
    let ((_, word), (z, _), (fibonacci, _), edge) = swapped.unwrap().state;
    let (word, z, fibonacci) = (sketch.deliver(word), sketch.output("z", z).unwrap(), sketch.deliver(fibonacci));
    let (edge, outputs) = (sketch.output("edge", edge).unwrap(), sketch.run().await.unwrap());
    let expected = (0..19).fold((vec![1u8], vec![2, 3]), |(a, b), _| (b.clone(), [a, b].concat())).1;
    assert!(outputs.host(word).unwrap().as_slice() == expected);
    assert_eq!((outputs.scalar(z).unwrap(), outputs.scalar(fibonacci).unwrap()), (w, 4181));
    assert!(outputs.host(edge).unwrap().entries().eq([(4, 1, 7)]));
}

async fn a_vec_of_values_is_carried(rig: Rig) {
    let (mut model, mut sketch) = (Vec::from_iter((0..10).map(|i| vec![i, 100 * i, -i, 7])), rig.sketch());
    let start = Vec::from_iter(model.iter().map(|values| sketch.array(values)));
    let rotated = sketch.repeat((start.clone(), 1), 4, |_, (mut arrays, step)| {
        arrays.rotate_left(1);
        Ok(Pass::new((Vec::from_iter(arrays.into_iter().map(|array| array + step)), 2 * step)))
    });
    let (arrays, step) = rotated.unwrap().state;
    let (arrays, step) = (Vec::from_iter(arrays.into_iter().map(|array| sketch.deliver(array))), sketch.deliver(step));
    let outputs = sketch.run().await.unwrap();
    model.rotate_left(4);
    model.iter_mut().flatten().for_each(|value| *value += 1 + 2 + 4 + 8);
    assert_eq!(Vec::from_iter(arrays.into_iter().map(|array| outputs.host(array).unwrap().into_vec())), model);
    assert_eq!(outputs.scalar(step), Ok(16));

    let shorter = sketch.repeat(start, 4, |_, arrays| Ok(Pass::new(arrays[1..].to_vec()))).unwrap_err();
    assert!(shorter.to_string().ends_with("a body returns a `Vec` of 9 values in place of 10"), "{shorter}");
}

async fn a_pass_can_fail_the_run(rig: Rig) {
    for (most, failing_pass) in [(3, None), (4, Some(3)), (100, Some(3))] {
        let mut sketch = rig.sketch();
        let limits = sketch.array(&[9u32, 3]);
        let counted = sketch.repeat(0u32, most, |_, count| {
            Ok(Pass::new(count + 1).require(limits.gt(count).all()).require(count.lt(50)).until(count.eq(3)))
        });
        let count = sketch.eval(counted.unwrap().state).await.map(|count| count.get());
        let found = count.map_err(|error| (error.cause().cloned(), error.pass()));
        assert_eq!(found, failing_pass.map_or(Ok(3), |pass| Err((Some(Fault::Unmet.at(0)), Some(pass)))));
    }
}

async fn each_pass_can_fill_to_its_own_length(rig: Rig) {
    let mut sketch = rig.sketch();
    let (start, width) = (sketch.array(&[1u32, 1]), sketch.scalar(2000u32));
    let grown = sketch.repeat((start, 0u32), 4, |body, (array, total)| {
        let same_length = body.fill::<Array<u32>>(width, array.len())?;
        Ok(Pass::new((body.fill::<Array<u32>>(10 * array.len(), 1)?, total + same_length.sum())))
    });
    let (array, total) = grown.unwrap().state;
    assert_eq!(sketch.compute(array.sum() + total).await.unwrap().get(), 20_000 + 2000 * 2222);
}

async fn loops_nest_and_read_outer_values(rig: Rig) {
    let mut sketch = rig.sketch();
    let (steps, keys) = (sketch.array(&[1i64, 10]), sketch.array(&Vec::from_iter((0..30_000u32).rev())));
    let outer = sketch.repeat((steps.fill(0i64), 0u32), 4, |body, (sums, round)| {
        let inner = body.repeat(sums, round, |_, sums| Ok(Pass::new(sums + steps)))?;
        // A sort needs its counters and look-back states afresh on each pass.
        let shifted = body.eval(keys + round)?;
        let (sorted, _) = body.sort_pairs(shifted, keys)?;
        Ok(Pass::new((inner.state + sorted.at(0).cast::<i64>(), round + 1)))
    });
    assert_eq!(sketch.eval_array(outer.unwrap().state.0).await.unwrap(), [6 + 6, 60 + 6]);
}

async fn a_failure_names_the_node_and_the_pass(rig: Rig) {
    let mut graph = Graph::new();
    let (table, most) =
        (graph.input::<Array<u32>>("table", Bound::array(9)), graph.input::<Scalar<u32>>("most", Bound::SCALAR));
    let outer = graph.repeat(0u32, 2, |body, start| {
        let walk = body.repeat(start, most, |body, at| Ok(Pass::new(body.eval(table.at(at))?)))?;
        Ok(Pass::new(walk.state))
    });
    let end = graph.host_output("end", outer.unwrap().state).unwrap();
    let (plan, steps) = (rig.compile(&graph).await.unwrap(), Array::new(vec![1, 2, 3, 4, 5]).unwrap());
    let walk = |passes| plan.run().bind(table, &steps).bind(most, &Scalar::new(passes));
    let error = walk(3).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "node repeat#5/repeat#4/eval#2, in pass 2: entry 0 is out of range: the index is 5, but must be below 5"
    );
    assert_eq!((error.pass(), error.cause()), (Some(2), Some(&Fault::OutOfRange.at(0))));
    assert_eq!(walk(2).await.unwrap().scalar(end).unwrap(), 4);
}

async fn what_does_not_depend_on_the_pass_runs_once_and_only_with_it(rig: Rig) {
    let mut graph = Graph::new();
    let (divisors, most) =
        (graph.input::<Array<i32>>("divisors", Bound::array(9)), graph.input::<Scalar<u32>>("most", Bound::SCALAR));
    let sums = graph.repeat(divisors, most, |body, sums| {
        let quotients = body.eval(12 / divisors).and_then(|quotients| body.named("quotients", quotients))?;
        let (before, _) = body.scan(quotients, sparsedag::Scan::Inclusive)?;
        Ok(Pass::new(body.eval(sums + before)?))
    });
    let output = graph.host_output("sums", sums.unwrap().state).unwrap();
    for optimise in [true, false] {
        let plan = rig.compile_with(&graph, PlanOptions::new().optimise(optimise)).await.unwrap();
        let run = |given: [i32; 2], passes| {
            plan.run().bind(divisors, &Array::new(given.into()).unwrap()).bind(most, &Scalar::new(passes))
        };
        assert_eq!(run([3, 0], 0).await.unwrap().host(output).unwrap().as_slice(), [3, 0]);
        assert_eq!(
            run([3, 0], 1).await.unwrap_err().to_string(),
            "node quotients, in pass 0: entry 1 is a zero divisor"
        );

        let outputs = run([3, 4], 500).profiled().await.unwrap();
        assert_eq!(outputs.host(output).unwrap().as_slice(), [2003, 3504]);
        let profile = outputs.profile().unwrap();
        let names = Vec::from_iter(profile.spans().iter().map(|span| &*span.node));
        assert!(names[0].starts_with("repeat#") && names.contains(&"quotients"), "{names:?}");
        let dot = plan.to_dot();
        let (once, each_pass) = dot.split_once("cluster_body_0_1").unwrap();
        assert!(once.contains("/scan#") && !each_pass.contains("/scan#") && each_pass.contains("/eval#"), "{dot}");
    }
    assert!(
        graph.to_dot().contains("subgraph cluster_n3_0") && graph.to_dot().contains("quotients"),
        "{}",
        graph.to_dot()
    );
}

async fn independent_nodes_of_a_body_get_streams_of_their_own(rig: Rig) {
    let mut graph = Graph::new();
    let ones = graph.fill::<Array<u32>>(&[4], 1).unwrap();
    let summed = graph.repeat((ones, ones + 1), 2, |body, (left, right)| {
        let mut sums = |name, x| body.scan(x, sparsedag::Scan::Inclusive).and_then(|(sums, _)| body.named(name, sums));
        Ok(Pass::new((sums("left", left)?, sums("right", right)?)))
    });
    let (left, right) = summed.unwrap().state;
    let both = graph.concat(left, right).unwrap();
    let both = graph.host_output("both", both).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    assert_eq!(plan.run().await.unwrap().host(both).unwrap().as_slice(), [1, 3, 6, 10, 2, 6, 12, 20]);

    let outputs = plan.run().profiled().await.unwrap();
    let stream_of = |name| outputs.profile().unwrap().spans().iter().find(|span| span.node == name).unwrap().stream;
    assert_ne!(stream_of("left"), stream_of("right"));
}

async fn an_array_is_updated_in_place_and_its_input_is_not(rig: Rig) {
    let mut graph = Graph::new();
    let start = graph.input::<Array<u32>>("start", Bound::array(1 << 20));
    let marked = graph.repeat((start, 0u32), 3, |body, (marks, pass)| {
        let slot = body.fill::<Array<u32>>(1, pass)?;
        Ok(Pass::new((body.scatter(marks, slot, pass + 1, Reduce::Sum)?, pass + 1)))
    });
    let output = graph.host_output("marks", marked.unwrap().state.0).unwrap();
    let (plan, zeros) =
        (rig.compile(&graph).await.unwrap(), rig.upload(&Array::new(vec![0; 4]).unwrap()).await.unwrap());
    assert!(plan.summary().workspace_bytes < 1 << 16, "{plan:?}");
    for _ in 0..2 {
        assert_eq!(plan.run().bind(start, &zeros).await.unwrap().host(output).unwrap().as_slice(), [1, 2, 3, 0]);
    }
}

async fn a_petgraph_graph_says_the_same(rig: Rig) {
    let body = &mut Dag::new();
    let [[x], [factor]] = ["x", "factor"].map(|name| Op::input::<Scalar<u32>>(name, Bound::SCALAR).connect(body, &[]));
    let [next] = Op::eval(Expr::<Scalar<u32>>::port(0) * Expr::<Scalar<u32>>::port(1)).connect(body, &[x, factor]);
    let [is_done] = Op::eval(Expr::<Scalar<u32>>::port(0).gt(100)).connect(body, &[next]);
    let ([], []) = (Op::output("next").connect(body, &[next]), Op::output("is_done").connect(body, &[is_done]));

    let dag = &mut Dag::new();
    let operands = [Op::constant(1u32), Op::constant(3u32), Op::constant(9u32), Op::constant(false)]
        .map(|op| op.connect::<1>(dag, &[])[0]);
    let [power, _, _] = Op::repeat(Graph::from_dag(body.clone()).unwrap()).connect(dag, &operands);
    let [] = Op::host_output("power").connect(dag, &[power]);
    assert_eq!(dag[power.node].bodies()[0].dag().node_count(), 6);
    let graph = Graph::from_dag(dag.clone()).unwrap();
    let outputs = rig.compile(&graph).await.unwrap().run().await.unwrap();
    assert_eq!(outputs.scalar::<u32>(graph.find_output("power").unwrap()).unwrap(), 243);
}

async fn mistakes_are_refused_when_the_loop_is_added(rig: Rig) {
    let (mut graph, mut escaped) = (Graph::new(), None);
    let matrix = graph.input::<Csr<f32>>("matrix", Bound::new((2, 3), 4));
    let counted = graph.repeat(0u32, 3, |body, x| Ok(Pass::new(*escaped.insert(body.eval(x + 1)?)))).unwrap();
    assert_eq!(graph.eval(escaped.unwrap() * 2).unwrap_err().cause(), Some(&Cause::EscapedHandle));

    let nodes = graph.dag().node_count();
    let turned = graph.repeat(matrix, 3, |body, matrix| Ok(Pass::new(body.transpose(matrix)?))).unwrap_err();
    assert_eq!(turned.cause(), Some(&Cause::ShapeMismatch((2, 3).into(), (3, 2).into())));
    let declared = graph.repeat(0u32, 3, |body, x| body.output("x", x).map(|_| Pass::new(x))).unwrap_err();
    assert_eq!(declared.to_string(), "node x: declare inputs and outputs outside loops and branches");
    fn nested(graph: &mut Graph, depth: u32) -> sparsedag::Result<Pass<sparsedag::Node<Scalar<u32>>>> {
        if depth == 0 {
            Ok(Pass::new(1u32))
        } else {
            Ok(Pass::new(graph.repeat(0u32, 1, |body, _| nested(body, depth - 1))?.state))
        }
    }
    assert!(nested(&mut graph, 9).unwrap_err().to_string().ends_with("nest at most 8 deep"));
    let five = (0u32, 0u32, 0u32, 0u32, 0u32);
    let crowded = graph.repeat((five, five, five, five, five), 1, |_, state| Ok(Pass::new(state))).unwrap_err();
    assert!(crowded.to_string().ends_with("at most 24 values"), "{crowded}");
    assert_eq!(graph.dag().node_count(), nodes);

    let three = graph.host_output("three", counted.state).unwrap();
    let outputs = rig.compile(&graph).await.unwrap().run().bind(matrix, &Csr::empty((2, 3))).await.unwrap();
    assert_eq!(outputs.scalar(three).unwrap(), 3);
}

async fn a_body_that_cannot_run_is_refused_by_compile(rig: Rig) {
    let mut graph = Graph::new();
    let counted = graph.repeat(0u32, 3, |_, x| Ok(Pass::new(x + 1))).unwrap().state;
    let alone = rig.compile(&graph.dag()[counted.index()].bodies()[0]).await.unwrap_err();
    assert!(alone.to_string().ends_with("a body runs only within its loop or branch"), "{alone}");

    // A petgraph body cannot know that its operand's shape is counted.
    let bound = Bound::new((4, 4), 16);
    let body = |is_a_loop| {
        let mut body = Graph::new();
        let [first, second] = ["first", "second"].map(|name| body.input::<Csr<f32>>(name, bound));
        body.output("next", if is_a_loop { second } else { first }).unwrap();
        is_a_loop.then(|| body.output("is_done", true).unwrap());
        body
    };
    for is_a_loop in [false, true] {
        let dag = &mut Dag::new();
        let [whole] = Op::input::<Csr<f32>>("whole", bound).connect(dag, &[]);
        let [rows] = Op::input::<Array<u32>>("rows", Bound::array(4)).connect(dag, &[]);
        let ([selected], [yes]) =
            (Op::select_rows().connect(dag, &[whole, rows]), Op::constant(true).connect(dag, &[]));
        let [most] = Op::constant(1u32).connect(dag, &[]);
        let [result] = if is_a_loop {
            Op::repeat(body(true)).connect(dag, &[whole, selected, most, yes])
        } else {
            Op::branch(body(false), body(false)).connect(dag, &[whole, whole, selected, whole, yes])
        };
        let [] = Op::output("result").connect(dag, &[result]);
        let refusal = rig.compile(&Graph::from_dag(dag.clone()).unwrap()).await.unwrap_err();
        assert!(
            refusal.to_string().ends_with("whose shape only a run knows; give it one by `with_shape`"),
            "{refusal}"
        );
    }
}

async fn growth_doubles_however_full_the_budget(rig: Rig) {
    for ballast_len in [600_000, 940_000] {
        let (mut graph, executor) = (Graph::new(), rig.builder.clone().max_device_bytes(1 << 20).build().unwrap());
        let (ballast, fifty) =
            (graph.fill::<Array<u8>>(&[ballast_len], 0).unwrap(), graph.fill::<Array<u8>>(&[50], 1).unwrap());
        let grown = graph.repeat(fifty, 199, |body, list| Ok(Pass::new(body.concat(list, fifty)?))).unwrap().state;
        let (_, grown) = (graph.output("ballast", ballast).unwrap(), graph.output("grown", grown).unwrap());
        let outputs = executor.compile(&graph).await.unwrap().run().await.unwrap();
        assert_eq!(outputs.get(grown).unwrap().len(), 10_000);
        assert!((1..=8).contains(&executor.stats().reruns), "{:?}", executor.stats());
    }
}

async fn wide_rows_reserve_no_more_than_narrow_ones(rig: Rig) {
    let mut graph = Graph::new();
    let start = graph.fill::<Dense<f32>>(&[1, 10_000], 1.).unwrap();
    let doubled = graph.repeat(start, 2, |body, rows| {
        let zeros = body.fill::<Array<u32>>(16, 0).and_then(|zeros| body.truncate(zeros, 2 * rows.row_count()))?;
        Ok(Pass::new(body.gather_nd(rows, zeros, 1, GatherOptions::new())?))
    });
    let output = graph.output("doubled", doubled.unwrap().state).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    for _ in 0..2 {
        let outputs = plan.run().await.unwrap();
        assert_eq!(outputs.get(output).unwrap().shape()[..], [4, 10_000]);
        assert!(rig.stats().device_bytes < 4 << 20, "{:?}", rig.stats());
    }
}

async fn each_pass_on_streams_counts_its_launches(rig: Rig) {
    let launches = async |most| {
        let before = rig.stats().kernel_launches;
        assert_eq!(doubling(&rig, 1., most, false).await.1, most);
        rig.stats().kernel_launches - before
    };
    let is_on_streams = rig.backend() == Backend::Cuda && !rig.launches_graphs();
    assert_eq!(launches(7).await > launches(2).await, is_on_streams);
}

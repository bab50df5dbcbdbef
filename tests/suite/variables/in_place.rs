//! Updates of arrays: what they copy, and that each is all or nothing.

use rand::Rng;
use sparsedag::{
    Array, Bound, Cause, Coo, Csr, Dense, Element, Error, Fault, GatherOptions, Graph, Pass, PlanOptions, Reduce,
    Scalar, Variable,
};

use super::{array, read};
use crate::support::model::REDUCERS;
use crate::support::{Rig, assert_fault, assert_same, coo, csr, entries, rng};

on_every_backend!(
    a_scatter_is_written_in_place_unless_a_snapshot_is_held,
    an_expression_updates_rows_of_two_tables_within_a_budget_for_no_copy,
    a_result_beside_an_update_in_place_counts_against_the_budget,
    a_result_beside_an_update_to_an_input_counts_against_the_budget,
    a_failure_anywhere_leaves_every_variable_as_it_was,
    a_run_that_goes_again_updates_once,
    views_of_the_old_value_keep_it,
    any_container_can_be_replaced,
    an_update_past_its_bound_changes_nothing,
    a_reserved_or_counted_update_is_held_to_its_bound,
    mistakes_are_named,
);

/// Where the variable's elements are. It holds no snapshot afterwards.
async fn address<T: Element>(variable: &Variable<Array<T>>) -> u64 {
    let snapshot = variable.snapshot().await.unwrap();
    snapshot.device_ptr().unwrap_or_else(|| snapshot.as_host().unwrap().as_slice().as_ptr().addr() as u64)
}

async fn a_scatter_is_written_in_place_unless_a_snapshot_is_held(rig: Rig) {
    let rng = &mut rng(1);
    for (reduce, optimise) in REDUCERS.into_iter().zip([true, false].into_iter().cycle()) {
        let mut graph = Graph::new();
        let [slots, values] = ["slots", "values"].map(|name| graph.input::<Array<f32>>(name, Bound::array(50_000)));
        let indices = graph.input::<Array<u32>>("indices", Bound::array(50_000));
        let next = graph.scatter(slots, indices, values, reduce).unwrap();
        graph.update(slots, next).unwrap();
        let plan = rig.compile_with(&graph, PlanOptions::new().optimise(optimise)).await.unwrap();

        let mut expected = array(&[0.5; 3001]);
        let (variable, mut held) = (rig.variable(&array(&[0.5; 3001])).await.unwrap(), None);
        for (step, len) in [7, 0, 20_000, 1, 900, 33].into_iter().enumerate() {
            let named = Array::new((0..len).map(|_| rng.random_range(0..3001)).collect()).unwrap();
            let sent = Array::new((0..len).map(|_| rng.random()).collect()).unwrap();
            if step == 3 {
                held = Some((variable.snapshot().await.unwrap(), expected.clone()));
            }
            let before = address(&variable).await;
            let run = plan.run().bind_variable(slots, &variable).bind(indices, &named).bind(values, &sent);
            let _outputs = if step % 2 == 0 { run.to_host() } else { run }.await.unwrap();
            assert_eq!(address(&variable).await == before, step != 3, "{reduce:?}, step {step}");

            let operands = (&expected, &named, &sent);
            expected =
                rig.call_with(operands, reduce, |g, (a, b, c), reduce| g.scatter(a, b, c, reduce)).await.unwrap();
            assert_same(&read(&variable).await, expected.to_host().await.unwrap().as_slice(), (reduce, step));
        }
        let (snapshot, then) = held.unwrap();
        assert_eq!(snapshot.to_host().await.unwrap(), then.to_host().await.unwrap());
    }
}

async fn an_expression_updates_rows_of_two_tables_within_a_budget_for_no_copy(rig: Rig) {
    const ROWS: u32 = 1 << 16;
    const TABLE_BYTES: usize = ROWS as usize * 16 * size_of::<i32>();
    let budget = if rig.backend() == sparsedag::Backend::Cpu { 0 } else { 2 * TABLE_BYTES } + TABLE_BYTES / 2;
    let executor = rig.builder.clone().max_device_bytes(budget).build().unwrap();
    let mut graph = Graph::new();
    let [sums, counts] =
        ["sums", "counts"].map(|name| graph.input::<Dense<i32>>(name, Bound::dense(&[ROWS, 16]).unwrap()));
    let ids = graph.input::<Array<u32>>("ids", Bound::array(3));
    let rows = graph.input::<Dense<i32>>("rows", Bound::dense(&[3, 16]).unwrap());
    let (distinct, summed) = graph.reduce_by_key(&[(ids, rows)], Reduce::Sum).unwrap();
    let count = graph.gather_nd(counts, distinct, 1, GatherOptions::new()).unwrap() + 1;
    let next_sums = graph.scatter_rows(sums, distinct, summed * &count, Reduce::Sum).unwrap();
    let next_counts = graph.scatter_rows(counts, distinct, count, Reduce::Last).unwrap();
    graph.update(sums, next_sums).and_then(|()| graph.update(counts, next_counts)).unwrap();
    let plan = executor.compile(&graph).await.unwrap();

    let zeros = || executor.variable(&Dense::new(&[ROWS, 16], vec![0; ROWS as usize * 16]).unwrap());
    let tables = [zeros().await.unwrap(), zeros().await.unwrap()];
    let sent = Dense::new(&[3, 16], Vec::from_iter(0..48)).unwrap();
    let step = || {
        let run = plan.run().bind_variable(sums, &tables[0]).bind_variable(counts, &tables[1]);
        run.bind(ids, &array(&[ROWS - 1, 5, ROWS - 1])).bind(rows, &sent)
    };
    step().await.unwrap();
    let snapshot = tables[1].snapshot().await.unwrap();
    assert!(matches!(step().await, Err(Error::OutOfMemory { .. })));
    drop(snapshot);
    step().await.unwrap();

    let last = tables[0].snapshot().await.unwrap().to_host().await.unwrap();
    let expected = |row, col| match row {
        5 => 3 * (16 + col),
        _ if row == ROWS - 1 => 3 * (32 + 2 * col),
        _ => 0,
    };
    assert!(last.as_slice().iter().copied().eq((0..ROWS).flat_map(|row| (0..16).map(move |col| expected(row, col)))));
}

async fn a_result_beside_an_update_in_place_counts_against_the_budget(rig: Rig) {
    const LEN: usize = 1 << 18;
    let mut graph = Graph::new();
    let (slots, first) = (graph.input::<Array<u32>>("slots", Bound::array(LEN)), graph.input("first", Bound::array(1)));
    let next = graph.scatter(slots, first, 1, Reduce::Sum).unwrap();
    graph.update(slots, next).unwrap();
    let doubled = graph.output("doubled", slots * 2).unwrap();

    let (plan, variable) = (rig.compile(&graph).await.unwrap(), rig.variable(&array(&vec![0; LEN])).await.unwrap());
    let held = || rig.stats().device_bytes - rig.stats().idle_workspace_bytes;
    let before = held();
    let run = plan.run().bind_variable(slots, &variable).bind(first, &array(&[0]));
    let _kept = run.await.unwrap().get(doubled).unwrap();
    assert!(held() >= before + LEN * size_of::<u32>(), "{before} bytes, and then {}", held());
}

async fn a_result_beside_an_update_to_an_input_counts_against_the_budget(rig: Rig) {
    const LEN: usize = 1 << 18;
    let mut graph = Graph::new();
    let slots = graph.input::<Array<u32>>("slots", Bound::array(LEN));
    let next = graph.input::<Array<u32>>("next", Bound::array(2 * LEN));
    graph.update(slots, next).unwrap();
    let doubled = graph.output("doubled", next * 2).unwrap();

    let (plan, variable) = (rig.compile(&graph).await.unwrap(), rig.variable(&array(&[0u32])).await.unwrap());
    let given = rig.upload(&array(&vec![1u32; LEN])).await.unwrap();
    let held = || rig.stats().device_bytes - rig.stats().idle_workspace_bytes;
    let kept = plan.run().bind_variable(slots, &variable).bind(next, &given).await.unwrap().get(doubled).unwrap();
    drop((variable, given));
    assert!(held() >= kept.len() * size_of::<u32>(), "{} bytes", held());
}

async fn a_failure_anywhere_leaves_every_variable_as_it_was(rig: Rig) {
    let mut graph = Graph::new();
    let slots = ["a", "b"].map(|name| graph.input::<Array<i32>>(name, Bound::array(4)));
    let indices = ["i", "j"].map(|name| graph.input::<Array<u32>>(name, Bound::array(5000)));
    let divisor = graph.input::<Scalar<i32>>("divisor", Bound::SCALAR);
    for (slots, indices) in slots.into_iter().zip(indices) {
        let next = graph.scatter(slots, indices, 1, Reduce::Sum).unwrap();
        graph.update(slots, next).unwrap();
    }
    // It fails in its last pass, long after the scatters could have run.
    let slow = graph.repeat(divisor + 50, 51, |_, left| Ok(Pass::new(left - 1 + 0 / left))).unwrap().state;
    graph.output("slow", slow).unwrap();
    let plan = rig.compile(&graph).await.unwrap();

    let variables = [rig.variable(&array(&[0; 4])).await.unwrap(), rig.variable(&array(&[0; 4])).await.unwrap()];
    let run = |last: u32, by: i32| {
        let run = plan.run().bind_variable(slots[0], &variables[0]).bind_variable(slots[1], &variables[1]);
        let named = array(&[[2; 4999].as_slice(), &[last]].concat());
        run.bind(indices[0], &array(&[1])).bind(indices[1], &named).bind(divisor, &Scalar::new(by))
    };
    assert_fault(run(4, 1).await, "scatter", Fault::OutOfRange, 4999);
    assert_eq!(run(3, 0).await.unwrap_err().pass(), Some(50));
    run(3, 1).await.unwrap();
    assert_eq!([read(&variables[0]).await, read(&variables[1]).await], [[0, 1, 0, 0], [0, 0, 4999, 1]]);
}

async fn a_run_that_goes_again_updates_once(rig: Rig) {
    let row = csr((1, 9000), &Vec::from_iter((0..9000).map(|col| (0, col, 1f32))));
    let mut graph = Graph::new();
    let (counts, first) = (graph.input::<Array<u32>>("counts", Bound::array(2)), graph.input("first", Bound::array(1)));
    let next = graph.scatter(counts, first, 1, Reduce::Sum).unwrap();
    graph.update(counts, next).unwrap();
    let matrix = graph.input::<Csr<f32>>("matrix", row.bound());
    let selected = graph.select_rows(matrix, first).unwrap();
    let selected = graph.output("selected", selected).unwrap();

    let (plan, variable) = (rig.compile(&graph).await.unwrap(), rig.variable(&array(&[0, 0])).await.unwrap());
    let run = plan.run().bind_variable(counts, &variable).bind(first, &array(&[0])).bind(matrix, &row);
    assert_eq!(run.await.unwrap().get(selected).unwrap().len(), 9000);
    assert_eq!((rig.stats().reruns, read(&variable).await), (1, vec![1, 0]));
}

async fn views_of_the_old_value_keep_it(rig: Rig) {
    let mut graph = Graph::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| graph.input::<Array<u32>>(name, Bound::array(3000)));
    let order = graph.input::<Array<u32>>("order", Bound::array(3000));
    for (to, from) in [(a, b), (b, a), (c, order)] {
        let next = graph.scatter(to, order, from, Reduce::Last).unwrap();
        graph.update(to, next).unwrap();
    }
    let old = graph.output("old", c).unwrap();

    let (rising, falling) = (Vec::from_iter(0..3000), Vec::from_iter((0..3000).rev()));
    let mut variables = Vec::new();
    for elements in [&rising[..], &[7; 3000], &[9; 3000]] {
        variables.push(rig.variable(&array(elements)).await.unwrap());
    }
    let run = rig.compile(&graph).await.unwrap().run().bind(order, &array(&falling));
    let run = [a, b, c].into_iter().zip(&variables).fold(run, |run, (input, own)| run.bind_variable(input, own));
    assert_eq!(run.await.unwrap().get(old).unwrap().to_host().await.unwrap().as_slice(), [9; 3000]);
    for (variable, expected) in variables.iter().zip([vec![7; 3000], falling, rising]) {
        assert_eq!(read(variable).await, expected);
    }
}

async fn any_container_can_be_replaced(rig: Rig) {
    let mut graph = Graph::new();
    let [sum, term] = ["sum", "term"].map(|name| graph.input::<Coo<i32>>(name, Bound::new((9, 9), 81)));
    let steps = graph.input::<Scalar<u64>>("steps", Bound::SCALAR);
    let next = graph.add(sum, term).unwrap();
    graph.update(sum, next).and_then(|()| graph.update(steps, steps + 1)).unwrap();
    let before = graph.output("before", steps * 1).unwrap();
    let plan = rig.compile(&graph).await.unwrap();

    let (total, count) = (rig.variable(&coo((9, 9), &[])).await.unwrap(), rig.variable(&Scalar::new(0)).await.unwrap());
    for step in 0..4 {
        let run = plan.run().bind_variable(sum, &total).bind_variable(steps, &count);
        let outputs = run.bind(term, &coo((9, 9), &[(step % 2, 0, 5)])).to_host().await.unwrap();
        assert_eq!(outputs.scalar(before).unwrap(), u64::from(step));
    }
    assert_eq!(entries(&total.snapshot().await.unwrap()).await, [(0, 0, 10), (1, 0, 10)]);
}

async fn an_update_past_its_bound_changes_nothing(rig: Rig) {
    let mut graph = Graph::new();
    let [sum, term] = ["sum", "term"].map(|name| graph.input::<Coo<i32>>(name, Bound::new((9, 9), 3)));
    let [counts, slot] = ["counts", "slot"].map(|name| graph.input::<Array<u32>>(name, Bound::array(1)));
    let (next, counted) = (graph.add(sum, term).unwrap(), graph.scatter(counts, slot, 1, Reduce::Sum).unwrap());
    graph.update(counts, counted).and_then(|()| graph.update(sum, next)).unwrap();
    let plan = rig.compile(&graph).await.unwrap();

    let (total, count) = (rig.variable(&coo((9, 9), &[])).await.unwrap(), rig.variable(&array(&[0])).await.unwrap());
    let add = |rows: [u32; 2]| {
        let run = plan.run().bind_variable(sum, &total).bind_variable(counts, &count).bind(slot, &array(&[0]));
        run.bind(term, &coo((9, 9), &rows.map(|row| (row, 0, 1))))
    };
    add([0, 1]).await.unwrap();
    assert_fault(add([2, 3]).await, "update", Fault::BeyondCapacity, 3);
    assert!(add([2, 3]).await.unwrap_err().to_string().ends_with("would grow to 4, but its input's bound is 3"));
    add([1, 2]).await.unwrap();
    assert_eq!(entries(&total.snapshot().await.unwrap()).await, [(0, 0, 1), (1, 0, 2), (2, 0, 1)]);
    assert_eq!(read(&count).await, [2]);

    let mut graph = Graph::new();
    let [small, large] = [2, 3].map(|side| graph.input::<Coo<i32>>(&side.to_string(), Bound::new((side, side), 1)));
    graph.update(small, large).unwrap();
    let refusal = rig.compile(&graph).await.unwrap_err();
    assert!(matches!(refusal.cause(), Some(Cause::LargerThanBound { .. })), "{refusal}");
}

async fn a_reserved_or_counted_update_is_held_to_its_bound(rig: Rig) {
    let mut graph = Graph::new();
    let matrix = graph.input::<Csr<i32>>("matrix", Bound::new((3, 10_000), 20_000));
    let rows = graph.input::<Array<u32>>("rows", Bound::array(9));
    let listed = graph.eval(rows.lt(9)).and_then(|flags| graph.compact(rows, flags)).unwrap();
    let selected = graph.select_rows(matrix, listed).unwrap();
    graph.update(matrix, selected).unwrap();
    let plan = rig.compile(&graph).await.unwrap();

    let full_row = Vec::from_iter((0..10_000).map(|col| (0, col, 1)));
    let variable = rig.variable(&csr((2, 10_000), &full_row)).await.unwrap();
    let select = |listed: &[u32]| plan.run().bind_variable(matrix, &variable).bind(rows, &array(listed));
    assert_fault(select(&[0, 0, 0]).await, "update", Fault::BeyondCapacity, 20_000);
    assert_fault(select(&[1, 1, 1, 1]).await, "update", Fault::BeyondCapacity, 3);
    for _ in 0..2 {
        select(&[0, 9, 1, 9, 0]).await.unwrap();
    }
    let kept = variable.snapshot().await.unwrap();
    assert_eq!((kept.shape(), kept.len()), ((3, 10_000), 20_000));
}

async fn mistakes_are_named(rig: Rig) {
    let says = |error: Error, words: &str| {
        assert!(matches!(error.cause(), Some(Cause::Invalid(text)) if text.contains(words)), "{error}");
    };
    let mut graph = Graph::new();
    let [a, b] = ["a", "b"].map(|name| graph.input::<Array<i32>>(name, Bound::array(1)));
    let in_a_loop = graph.repeat(a, 1, |body, x| body.update(a, x).map(|()| Pass::new(x)));
    says(in_a_loop.unwrap_err(), "outside loops");
    graph.update(a, a + b).unwrap();
    says(graph.update(a, b).unwrap_err(), "only once");

    let (plan, one) = (rig.compile(&graph).await.unwrap(), array(&[1]));
    let variable = rig.variable(&one).await.unwrap();
    let foreign = rig.builder.clone().build().unwrap().variable(&one).await.unwrap();
    let run = || plan.run().bind(b, &one).bind_variable(a, &variable);
    says(run().bind(a, &one).await.unwrap_err(), "bind a variable");
    says(run().bind_variable(b, &variable).await.unwrap_err(), "only one input");
    says(run().bind_variable(b, &foreign).await.unwrap_err(), "another executor");
    assert_eq!(plan.run().bind_variable(a, &variable).await.unwrap_err().cause(), Some(&Cause::Unbound));
    run().await.unwrap();
    assert_eq!((read(&variable).await, rig.stats().runs_refused), (vec![2], 4));
}

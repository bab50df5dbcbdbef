//! Runs take their turns at variables in the order of their submission, however they end.

use std::pin::pin;

use futures::future::{join_all, try_join_all};
use futures::poll;
use rand::Rng;
use sparsedag::{
    Array, Backend, Bound, Dense, Error, Executor, Graph, Input, Output, Pass, Plan, Priority, Reduce, Run, Scalar,
    Shutdown, Variable,
};

use super::{Changes, Editor, array, read, stored};
use crate::support::{Rig, csr, is_brief, rng, until};

on_every_backend!(
    random_runs_match_a_sequential_model,
    dropped_runs_add_to_all_their_rows_or_none,
    a_shutdown_leaves_whole_updates_that_can_be_read,
);
alone_on_every_backend!(
    an_endless_reader_holds_up_no_writer,
    runs_behind_an_endless_writer_can_leave_or_fail,
    a_compaction_goes_ahead_of_runs_that_wait,
    a_compaction_does_not_wait_for_an_endless_loops_memory,
);

const SLOTS: u32 = 50;

/// Moves one unit from each of some slots of a variable to the same slots of another, and gives the first's old sum.
struct Transfer {
    plan: Plan,
    sides: [Input<Array<i64>>; 2],
    slots: Input<Array<u32>>,
    sum: Output<Scalar<i64>>,
}

impl Transfer {
    /// Unless it `moves`, it only gives the sum.
    async fn new(executor: &Executor, moves: bool) -> Self {
        let mut graph = Graph::new();
        let sides = ["from", "to"].map(|name| graph.input::<Array<i64>>(name, Bound::array(SLOTS as usize)));
        let slots = graph.input("slots", Bound::array(100));
        for (side, amount) in sides.into_iter().zip([-1, 1]).filter(|_| moves) {
            let next = graph.scatter(side, slots, amount, Reduce::Sum).unwrap();
            graph.update(side, next).unwrap();
        }
        let sum = graph.host_output("sum", sides[0].sum()).unwrap();
        Self { plan: executor.compile(&graph).await.unwrap(), sides, slots, sum }
    }

    fn run(&self, [from, to]: [&Variable<Array<i64>>; 2], slots: &[u32]) -> Run {
        self.plan
            .run()
            .bind_variable(self.sides[0], from)
            .bind_variable(self.sides[1], to)
            .bind(self.slots, &array(slots))
    }
}

async fn zeros(executor: &Executor, count: usize) -> Vec<Variable<Array<i64>>> {
    try_join_all((0..count).map(|_| executor.variable(&array(&[0; SLOTS as usize])))).await.unwrap()
}

async fn random_runs_match_a_sequential_model(rig: Rig) {
    let plans = [Transfer::new(&rig, false).await, Transfer::new(&rig, true).await];
    let (rng, variables) = (&mut rng(1), zeros(&rig, 4).await);
    let (mut model, mut runs, mut snapshots) = (vec![vec![0; SLOTS as usize]; 4], Vec::new(), Vec::new());
    for _ in 0..if is_brief() { 100 } else { 1500 } {
        let (from, moves) = (rng.random_range(0..4), rng.random_bool(0.6));
        let to = (from + rng.random_range(usize::from(moves)..4)) % 4;
        let slots = Vec::from_iter((0..rng.random_range(0..9)).map(|_| rng.random_range(0..=SLOTS)));
        let priority = if rng.random() { Priority::High } else { Priority::Normal };
        let run = plans[usize::from(moves)].run([&variables[from], &variables[to]], &slots).priority(priority);
        let succeeds = !moves || !slots.contains(&SLOTS);
        runs.push((run.submit(), moves, succeeds.then(|| model[from].iter().sum::<i64>())));
        for &slot in slots.iter().filter(|_| moves && succeeds) {
            model[from][slot as usize] -= 1;
            model[to][slot as usize] += 1;
        }
        if rng.random_bool(0.02) {
            let mut snapshot = Box::pin(futures::future::maybe_done(variables[to].snapshot()));
            _ = poll!(&mut snapshot);
            snapshots.push((snapshot, model[to].clone()));
        }
    }
    // The last comes first, so no run depends on its own future's being polled.
    for (run, moves, expected) in runs.into_iter().rev() {
        assert_eq!(run.await.ok().map(|outputs| outputs.scalar(plans[usize::from(moves)].sum).unwrap()), expected);
    }
    for (mut snapshot, expected) in snapshots {
        snapshot.as_mut().await;
        assert_eq!(snapshot.as_mut().take_output().unwrap().unwrap().to_host().await.unwrap().into_vec(), expected);
    }
    assert_eq!(join_all(variables.iter().map(read)).await, model);
    until(&rig, |stats| stats.queued + stats.in_flight == 0).await;
}

async fn dropped_runs_add_to_all_their_rows_or_none(rig: Rig) {
    const TASKS: u32 = 64;
    let turns = if is_brief() { 10 } else { 1000 };
    let mut graph = Graph::new();
    let table = graph.input::<Dense<u32>>("table", Bound::dense(&[2 * TASKS + 1, 4]).unwrap());
    let (ids, ones) = (graph.input("ids", Bound::array(3)), graph.fill::<Dense<u32>>(&[3, 4], 1).unwrap());
    let next = graph.scatter_rows(table, ids, ones, Reduce::Sum).unwrap();
    graph.update(table, next).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    let variable =
        rig.variable(&Dense::new(&[2 * TASKS + 1, 4], vec![0; 8 * TASKS as usize + 4]).unwrap()).await.unwrap();

    // Each task has two rows of its own, and all share the last.
    let tasks = (0..TASKS).map(|task| {
        let (plan, variable, own) = (plan.clone(), variable.clone(), array(&[task, TASKS + task, 2 * TASKS]));
        tokio::spawn(async move {
            let (mut rng, mut succeeded) = (rng(task.into()), 0);
            for _ in 0..turns {
                let mut run = plan.run().bind_variable(table, &variable).bind(ids, &own).submit();
                if rng.random_bool(0.9) {
                    succeeded += run.await.map(|_| 1).unwrap();
                    continue;
                }
                for _ in 0..1 << rng.random_range(0..10) {
                    tokio::task::yield_now().await;
                }
                succeeded += u32::from(poll!(&mut run).is_ready());
            }
            succeeded
        })
    });
    let succeeded = try_join_all(tasks).await.unwrap();

    let last = variable.snapshot().await.unwrap().to_host().await.unwrap();
    let counts = Vec::from_iter(last.iter_rows().inspect(|row| assert_eq!(row, &[row[0]; 4])).map(|row| row[0]));
    let (first, second) = counts[..2 * TASKS as usize].split_at(TASKS as usize);
    assert_eq!((first, first.iter().sum::<u32>()), (second, counts[2 * TASKS as usize]));
    assert!(first.iter().zip(succeeded).all(|(count, succeeded)| (succeeded..=turns).contains(count)));
    until(&rig, |stats| stats.runs_succeeded + stats.runs_cancelled == u64::from(TASKS * turns)).await;
}

async fn a_shutdown_leaves_whole_updates_that_can_be_read(rig: Rig) {
    for how in [Shutdown::Drain, Shutdown::Cancel] {
        let executor = rig.builder.clone().build().unwrap();
        let (transfer, variables) = (Transfer::new(&executor, true).await, zeros(&executor, 2).await);
        let run = || transfer.run([&variables[0], &variables[1]], &[0]);
        let runs = Vec::from_iter((0..200).map(|_| run().submit()));
        executor.shutdown(how).await;
        assert_eq!(run().await.unwrap_err(), Error::ShutDown);

        let outcomes = join_all(runs).await;
        let made = outcomes.iter().take_while(|outcome| outcome.is_ok()).count();
        assert!(outcomes[made..].iter().all(|outcome| matches!(outcome, Err(Error::ShutDown))));
        assert!(how == Shutdown::Cancel || made == 200);
        assert_eq!([read(&variables[0]).await[0], read(&variables[1]).await[0]], [-(made as i64), made as i64]);
    }
}

/// Starts a run that reads the variable in a loop for years, and would then update it if it `writes`.
async fn endless(executor: &Executor, variable: &Variable<Array<i64>>, writes: bool) -> sparsedag::Running {
    let mut graph = Graph::new();
    let (slots, first) = (graph.input::<Array<i64>>("slots", Bound::array(50)), graph.input("first", Bound::array(1)));
    let inner = |body: &mut Graph, x| body.repeat(x, u32::MAX, |_, x| Ok(Pass::new(x + slots)));
    let sum = graph.repeat(slots + 1, u32::MAX, |body, x| Ok(Pass::new(inner(body, x)?.state))).unwrap().state;
    graph.output("sum", sum).unwrap();
    if writes {
        let next = graph.scatter(slots, first, 1000, Reduce::Sum).unwrap();
        graph.update(slots, next).unwrap();
    }
    executor.compile(&graph).await.unwrap().run().bind_variable(slots, variable).bind(first, &array(&[0])).submit()
}

async fn an_endless_reader_holds_up_no_writer(rig: Rig) {
    let (transfer, variables) = (Transfer::new(&rig, true).await, zeros(&rig, 2).await);
    let mut reader = endless(&rig, &variables[0], false).await;
    for _ in 0..3 {
        transfer.run([&variables[0], &variables[1]], &[0]).await.unwrap();
    }
    assert!(poll!(&mut reader).is_pending());
    assert_eq!((read(&variables[0]).await[0], rig.stats().variable_waits), (-3, 0));
}

async fn a_compaction_goes_ahead_of_runs_that_wait(rig: Rig) {
    let (shape, mut graph) = ((1, 10_000), Graph::new());
    let edges = graph.live_input::<f32>("edges", Bound::new(shape, 10_000));
    let side = graph.input::<Array<i64>>("side", Bound::array(SLOTS as usize));
    let total = graph.host_output("total", edges.values().sum() + side.sum().cast::<f32>()).unwrap();
    let (plan, editor) = (rig.compile(&graph).await.unwrap(), Editor::new(&rig, 10_000).await);
    let (matrix, variable) = (rig.live_matrix(&csr(shape, &[])).await.unwrap(), zeros(&rig, 1).await.remove(0));
    let added = Vec::from_iter((0..shape.1).map(|col| (0, col, 1.0)));

    // The reader waits for the variable, and so stays first in the matrix's line.
    let writer = endless(&rig, &variable, true).await;
    let edit = editor.run(&matrix, &Changes { shape, lists: [Vec::new(), Vec::new(), added.clone()] }).submit();
    let reader = plan.run().bind_live(edges, &matrix).bind_variable(side, &variable).submit();
    edit.await.unwrap();
    until(&rig, |stats| stats.compactions > 0).await;
    drop(writer);
    assert_eq!(reader.await.unwrap().scalar(total).unwrap(), 10_000.0);
    assert_eq!(stored(&matrix.snapshot().await.unwrap()).await, added);
}

async fn a_compaction_does_not_wait_for_an_endless_loops_memory(rig: Rig) {
    const CSR_BYTES: usize = 8 << 20;
    let (shape, mut graph) = ((1, 1 << 21), Graph::new());
    let ballast = graph.fill::<Array<u8>>(&[4 * CSR_BYTES as u32], 0).unwrap();
    let passes = graph
        .repeat(0u32, u32::MAX, |body, x| Ok(Pass::new(body.repeat(x, u32::MAX, |_, x| Ok(Pass::new(x + 1)))?.state)));
    graph.output("ballast", ballast).and(graph.output("passes", passes.unwrap().state)).unwrap();

    // That leaves room for an edit, but not for a second base. The CPU does not count the first, which is the test's own.
    let first_base = if rig.backend() == Backend::Cpu { 0 } else { CSR_BYTES };
    let executor = rig.builder.clone().max_device_bytes(first_base + 5 * CSR_BYTES).build().unwrap();
    let entries = |cols: std::ops::Range<u32>| Vec::from_iter(cols.map(|col| (0, col, 1f32)));
    let matrix = executor.live_matrix(&csr(shape, &entries(0..1 << 20))).await.unwrap();
    let editor = Editor::new(&executor, 1 << 21).await;
    let add = |cols| editor.run(&matrix, &Changes { shape, lists: [Vec::new(), Vec::new(), entries(cols)] });

    let endless = executor.compile(&graph).await.unwrap().run().submit();
    add(1 << 20..(1 << 20) + 25_000).await.unwrap();
    until(&executor, |stats| stats.compactions_failed > 0).await;
    drop(endless);
    until(&executor, |stats| stats.in_flight + stats.paused == 0).await;
    add(0..25_000).await.unwrap();
    until(&executor, |stats| stats.compactions > 0).await;
    assert_eq!(matrix.snapshot().await.unwrap().len(), (1 << 20) + 25_000);
}

async fn runs_behind_an_endless_writer_can_leave_or_fail(rig: Rig) {
    let (transfer, variables) = (Transfer::new(&rig, true).await, zeros(&rig, 3).await);
    let run = |from: usize, to: usize| transfer.run([&variables[from], &variables[to]], &[0]);
    let writer = endless(&rig, &variables[0], true).await;
    let refused = run(0, 1).try_submit().unwrap_err();
    assert_eq!(refused.error(), &Error::Busy);

    // The second shares a variable with the first alone, so it goes ahead once that has left the line.
    let (leaving, mut behind) = (run(0, 1).submit(), pin!(run(1, 2)));
    assert!(poll!(&mut behind).is_pending() && rig.stats().variable_waits == 2);
    drop(leaving);
    behind.await.unwrap();

    // Each of these fails as it gets its turn, and so gives the next its turn on the same thread.
    let unbound = || transfer.plan.run().bind_variable(transfer.sides[0], &variables[0]);
    let failing =
        Vec::from_iter((0..20_000).map(|_| unbound().bind_variable(transfer.sides[1], &variables[1]).submit()));
    let last = refused.into_run().submit();
    drop(writer);
    last.await.unwrap();
    assert!(join_all(failing).await.iter().all(Result::is_err));
    assert_eq!(join_all(variables.iter().map(read)).await.iter().map(|slots| slots[0]).collect::<Vec<_>>(), [-1, 0, 1]);
    assert!(!rig.stats().time_awaiting_variables.is_zero());
}

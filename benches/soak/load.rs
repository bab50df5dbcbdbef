//! A mixed load: every size class, sorted and unsorted, resident and on the host, growing, looping, cancelled and invalid.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::{Either, join_all, select, try_join_all};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use sparsedag::{
    Array, Bound, Cause, Coo, Csr, Entries, Executor, Fault, Graph, Host, Output, Pass, Priority, Reduce, Replacement,
    Run, Scalar, Semiring, Triplets,
};

type Entry = (u32, u32, i32);

/// How runs ended. A wrong result, or a run that takes too long, is a panic.
#[derive(Debug, Default)]
pub struct Tally {
    pub checked: u64,
    pub cancelled: u64,
    pub rejected: u64,
    pub longest: Duration,
}

impl Tally {
    pub fn and(self, other: Self) -> Self {
        Self {
            checked: self.checked + other.checked,
            cancelled: self.cancelled + other.cancelled,
            rejected: self.rejected + other.rejected,
            longest: self.longest.max(other.longest),
        }
    }
}

struct Case {
    start: Box<dyn Fn() -> Run + Send + Sync>,
    output: Output<Coo<i32>>,
    expected: Result<Vec<Entry>, Cause>,
}

impl Case {
    fn check(&self, result: sparsedag::Result<Host<Coo<i32>>>) {
        match &self.expected {
            Ok(expected) => assert!(result.unwrap().entries().eq(expected.iter().copied()), "a result was wrong"),
            Err(cause) => assert_eq!(result.unwrap_err().cause(), Some(cause)),
        }
    }
}

/// Cases in three groups, to be picked often, now and then, and rarely; a fourth that are invalid; a fifth that each
/// have a plan of their own; and a sixth whose sizes or passes are known only as they run.
pub struct Load {
    cases: Arc<[Vec<Case>; 6]>,
    seeds: AtomicU64,
}

fn summed(entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
    let mut sums = BTreeMap::new();
    entries.into_iter().for_each(|(row, col, value)| *sums.entry((row, col)).or_default() += value);
    sums.into_iter().map(|((row, col), sum)| (row, col, sum)).collect()
}

/// Makes cases that share one plan for A + B.
async fn adder<M: Entries<Element = i32>>(
    executor: &Executor,
    most: usize,
) -> impl Fn([M; 2], Result<Vec<Entry>, Cause>) -> Case {
    let mut graph = Graph::new();
    let [a, b] = ["a", "b"].map(|name| graph.input::<M>(name, Bound::new((u32::MAX, u32::MAX), most)));
    let sum = graph.add(a, b).unwrap();
    let output = graph.output("sum", sum).unwrap();
    let plan = executor.compile(&graph).await.unwrap();
    move |operands, expected| {
        let plan = plan.clone();
        Case { start: Box::new(move || plan.run().bind(a, &operands[0]).bind(b, &operands[1])), output, expected }
    }
}

async fn placed<M: Entries>(executor: &Executor, [a, b]: [M; 2], resident: bool) -> [M; 2] {
    if resident { [executor.upload(&a).await.unwrap(), executor.upload(&b).await.unwrap()] } else { [a, b] }
}

/// What a plan does with some rows of a matrix.
#[derive(Clone, Copy)]
enum Work {
    Select,
    /// Without replacement, and with draws enough to take each row whole.
    Sample,
    /// Multiplies them by the matrix.
    Multiply,
    /// Adds them up again and again, until the sum of the values reaches a goal.
    Accumulate,
}

/// Cases that share one plan, with from one row to `most_rows`. A loop makes more passes the fewer rows it has.
async fn varying(executor: &Executor, work: Work, most_rows: u32, rng: &mut SmallRng) -> Vec<Case> {
    const ORDER: u32 = 500;
    const ROW_LEN: u32 = 8;
    let rows = (0..ORDER * ROW_LEN).map(|entry| entry / ROW_LEN);
    let entries = summed(rows.map(|row| (row, rng.random_range(0..ORDER), rng.random_range(1..9))));
    let by_row = Vec::from_iter(entries.chunk_by(|a, b| a.0 == b.0));
    let offsets = (0..=ORDER).map(|row| entries.partition_point(|entry| entry.0 < row) as u32).collect();
    let (cols, values) = entries.iter().map(|&(_, col, value)| (col, value)).unzip();
    let on_host = Csr::<i32>::new((ORDER, ORDER), offsets, cols, values).unwrap();
    let resident = executor.upload(&on_host).await.unwrap();

    let mut graph = Graph::new();
    let matrix = graph.input::<Csr<i32>>("matrix", on_host.bound());
    let rows = graph.input::<Array<u32>>("rows", Bound::array(most_rows as usize));
    let goal = matches!(work, Work::Accumulate).then(|| graph.input::<Scalar<f64>>("goal", Bound::SCALAR));
    // Too little room at first, so that the plan has to grow.
    let select =
        |graph: &mut Graph| graph.select_rows(matrix, rows).and_then(|selected| graph.reserve(selected, 1)).unwrap();
    let result = match work {
        Work::Select => {
            let selected = select(&mut graph);
            graph.to_coo(selected)
        }
        Work::Sample => {
            let drawn = graph.sample_neighbours(matrix, rows, ROW_LEN, Replacement::Without, 1).unwrap();
            graph.coalesce(drawn, Reduce::Sum)
        }
        Work::Multiply => {
            let selected = select(&mut graph);
            let product = graph.matmul(selected, matrix, Semiring::PlusTimes).unwrap();
            graph.to_coo(product)
        }
        Work::Accumulate => {
            let selected = select(&mut graph);
            let selected = graph.with_shape(selected, (most_rows, ORDER)).unwrap();
            let accumulated = graph.repeat(selected, u32::MAX, |body, sum| {
                let next = body.add(sum, selected)?;
                Ok(Pass::new(next).until(next.values().cast::<f64>().sum().ge(goal.unwrap())))
            });
            graph.to_coo(accumulated.unwrap().state)
        }
    };
    let output = graph.output("result", result.unwrap()).unwrap();
    let plan = executor.compile(&graph).await.unwrap();

    let row = |row: u32| by_row[row as usize].iter().copied();
    let case = |halvings: u32| {
        let list = Vec::from_iter((0..most_rows >> halvings).map(|_| rng.random_range(0..ORDER)));
        let selected =
            (0..).zip(&list).flat_map(|(place, &from)| row(from).map(move |(_, col, value)| (place, col, value)));
        let passes = 1 << halvings;
        let expected =
            match work {
                Work::Select | Work::Sample => summed(selected),
                Work::Multiply => summed(selected.flat_map(|(place, middle, left)| {
                    row(middle).map(move |(_, col, right)| (place, col, left * right))
                })),
                Work::Accumulate => summed(selected.map(|(place, col, value)| (place, col, value * (passes + 1)))),
            };
        let total = Scalar::new(expected.iter().map(|entry| f64::from(entry.2)).sum::<f64>());
        let (plan, list) = (plan.clone(), Array::new(list).unwrap());
        let operand = if halvings.is_multiple_of(2) { resident.clone() } else { on_host.clone() };
        let start = move || {
            goal.into_iter()
                .fold(plan.run().bind(matrix, &operand).bind(rows, &list), |run, goal| run.bind(goal, &total))
        };
        Case { start: Box::new(start), output, expected: Ok(expected) }
    };
    (0..=most_rows.ilog2()).rev().map(case).collect()
}

impl Load {
    /// The rare cases have up to `most` entries in each operand.
    pub async fn new(executor: &Executor, most: usize, plans: u32) -> Self {
        let (sorted, unsorted) =
            (adder::<Coo<i32>>(executor, most).await, adder::<Triplets<i32>>(executor, most).await);
        let (rng, mut cases) = (&mut SmallRng::seed_from_u64(0), <[Vec<Case>; 6]>::default());
        for (group, longest) in [most / 200, most / 10, most, most / 10].into_iter().enumerate() {
            for variant in 0..12 {
                let order = rng.random_range(1..=if variant % 3 == 0 { u32::MAX - 1 } else { 300 });
                let (shape, resident) = ((order, order), variant & 2 == 0);
                let mut operands = [(); 2].map(|()| {
                    let len = rng.random_range(1..=longest);
                    Vec::from_iter(
                        (0..len)
                            .map(|_| (rng.random_range(0..order), rng.random_range(0..order), rng.random_range(-9..9))),
                    )
                });
                let mut expected = Ok(summed(operands.concat()));
                if group == 3 {
                    let bad = rng.random_range(0..operands[1].len());
                    (operands[1][bad].0, expected) = (order, Err(Fault::OutOfRange.at(bad)));
                }
                cases[group].push(if variant & 1 == 0 && group < 3 {
                    let operands = operands.map(|entries| Coo::from_entries(shape, summed(entries)).unwrap());
                    sorted(placed(executor, operands, resident).await, expected)
                } else {
                    let operands = operands.map(|entries| Triplets::from_entries(shape, entries).unwrap());
                    unsorted(placed(executor, operands, resident).await, expected)
                });
            }
        }
        for plan in 0..plans {
            let entries = [(0, plan, 1), (plan, 0, 2)];
            let operands = entries.map(|entry| Triplets::from_entries((plans, plans), [entry]).unwrap());
            cases[4].push(adder(executor, 1).await(operands, Ok(summed(entries))));
        }
        for work in [Work::Select, Work::Sample, Work::Multiply, Work::Accumulate] {
            cases[5].extend(varying(executor, work, (most / 1000).max(1) as u32, rng).await);
        }
        Self { cases: Arc::new(cases), seeds: AtomicU64::new(1) }
    }

    /// Workspaces and caches grow to the most that was ever needed at once. This takes them there: each plan and long case
    /// once, a burst of each short one to fill the plans' pools, and then a mix in which the longer cases are frequent.
    pub async fn warm_up(&self, runs: u64, tasks: u64) -> Tally {
        for (cases, at_once) in
            [(&self.cases[4], 1), (&self.cases[2], 1), (&self.cases[0], tasks), (&self.cases[5], tasks)]
        {
            for case in cases {
                try_join_all((0..at_once).map(|_| (case.start)().submit())).await.unwrap();
            }
        }
        self.apply_mix(runs, tasks, 30).await
    }

    /// Makes `runs` runs from `tasks` tasks. One in a hundred is invalid, and a tenth are dropped at a random moment.
    pub async fn apply(&self, runs: u64, tasks: u64) -> Tally {
        self.apply_mix(runs, tasks, 1).await
    }

    /// As `apply`, with the longer cases `heavy` times as frequent.
    async fn apply_mix(&self, runs: u64, tasks: u64, heavy: u32) -> Tally {
        let task = |index| {
            let (cases, mut rng) = (self.cases.clone(), SmallRng::seed_from_u64(self.seeds.fetch_add(1, Relaxed)));
            tokio::spawn(async move {
                let mut tally = Tally::default();
                for _ in 0..(runs + index) / tasks {
                    let (started, step) = (Instant::now(), one_run(&cases, heavy, &mut rng, &mut tally));
                    tokio::time::timeout(Duration::from_secs(60), step).await.expect("no run hangs");
                    tally.longest = tally.longest.max(started.elapsed());
                }
                tally
            })
        };
        join_all((0..tasks).map(task)).await.into_iter().map(Result::unwrap).fold(Tally::default(), Tally::and)
    }
}

async fn one_run(cases: &[Vec<Case>; 6], heavy: u32, rng: &mut SmallRng, tally: &mut Tally) {
    let group = &cases[match rng.random_range(0..1000) {
        0..10 => 3,
        draw if draw < 10 + 2 * heavy => 2,
        draw if draw < 10 + 30 * heavy => 1,
        960..990 => 5,
        990.. => 4,
        _ => 0,
    }];
    let case = &group[rng.random_range(0..group.len())];
    let (to_host, is_high) = (rng.random_bool(0.8), rng.random_bool(0.1));
    let run = || {
        let run = (case.start)().priority(if is_high { Priority::High } else { Priority::Normal });
        if to_host { run.to_host() } else { run }
    };
    let whole = || async { run().await?.get(case.output)?.to_host().await };
    if rng.random_bool(0.9) {
        case.check(whole().await);
        *if case.expected.is_ok() { &mut tally.checked } else { &mut tally.rejected } += 1;
        return;
    }

    // The scale is logarithmic, so that drops fall in every phase: queued, starting, flying, between passes and being
    // delivered. A run that is too quick to be dropped is made again, with less patience.
    tally.cancelled += 1;
    for patience in (8..rng.random_range(9..23)).rev().map(|bits| Duration::from_nanos(1 << bits)) {
        match select(pin!(whole()), pin!(yield_for(patience))).await {
            Either::Left((result, _)) => case.check(result),
            Either::Right(_) => return,
        }
    }
    drop(run().submit());
}

/// A timer would round this up to a millisecond.
async fn yield_for(time: Duration) {
    let deadline = Instant::now() + time;
    while Instant::now() < deadline {
        tokio::task::yield_now().await;
    }
}

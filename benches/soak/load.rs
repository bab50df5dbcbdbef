//! A mixed load: every size class, sorted and unsorted, resident and on the host, cancelled and invalid.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::{Either, join_all, select, try_join_all};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use sparsedag::{Bound, Cause, Coo, Entries, Executor, Fault, Graph, Host, Output, Priority, Run, Triplets};

type Entry = (u32, u32, i32);

/// How runs ended. A wrong result, or a run that takes too long, is a panic.
#[derive(Debug, Default)]
pub struct Tally {
    pub checked: u64,
    pub cancelled: u64,
    pub rejected: u64,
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

/// Cases in three groups, to be picked often, now and then, and rarely; a fourth that are invalid; and a fifth that each
/// have a plan of their own.
pub struct Load {
    cases: Arc<[Vec<Case>; 5]>,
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

impl Load {
    /// The rare cases have up to `most` entries in each operand.
    pub async fn new(executor: &Executor, most: usize, plans: u32) -> Self {
        let (sorted, unsorted) =
            (adder::<Coo<i32>>(executor, most).await, adder::<Triplets<i32>>(executor, most).await);
        let (rng, mut cases) = (&mut SmallRng::seed_from_u64(0), <[Vec<Case>; 5]>::default());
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
        Self { cases: Arc::new(cases), seeds: AtomicU64::new(1) }
    }

    /// Workspaces and caches grow to the most that was ever needed at once. This takes them there: each plan and long case
    /// once, a burst of each short one to fill the plans' pools, and then a mix in which the longer cases are frequent.
    pub async fn warm_up(&self, runs: u64, tasks: u64) -> Tally {
        for (cases, at_once) in [(&self.cases[4], 1), (&self.cases[2], 1), (&self.cases[0], tasks)] {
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
                    let step = one_run(&cases, heavy, &mut rng, &mut tally);
                    tokio::time::timeout(Duration::from_secs(60), step).await.expect("no run hangs");
                }
                tally
            })
        };
        join_all((0..tasks).map(task)).await.into_iter().map(Result::unwrap).fold(Tally::default(), |sum, tally| {
            Tally {
                checked: sum.checked + tally.checked,
                cancelled: sum.cancelled + tally.cancelled,
                rejected: sum.rejected + tally.rejected,
            }
        })
    }
}

async fn one_run(cases: &[Vec<Case>; 5], heavy: u32, rng: &mut SmallRng, tally: &mut Tally) {
    let group = &cases[match rng.random_range(0..1000) {
        0..10 => 3,
        draw if draw < 10 + 2 * heavy => 2,
        draw if draw < 10 + 30 * heavy => 1,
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

    // The scale is logarithmic, so that drops fall in every phase: queued, starting, flying and being delivered. A run
    // that is too quick to be dropped is made again, with less patience.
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

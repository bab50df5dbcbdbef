//! Updates of a live matrix and an array from many tasks, with readers beside them.
//!
//! A run that succeeds moves one token of its task's from one column of the matrix to another, and from one slot of the
//! array to another. Each task can so keep a sequential model of its own row, and any reader knows every sum.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use sparsedag::{
    Array, Batch, Bound, Csr, Executor, Fault, Graph, Input, LiveInput, LiveMatrix, Output, Plan, Reduce, Run,
    Triplets, Variable,
};

use crate::load::Tally;

const TASKS: u32 = 16;
/// The tokens in a row. With fewer entries, compactions would follow each other without a pause.
const TOKENS: u32 = 4096;
const COLUMNS: u32 = 1 << 24;
const SHAPE: (u32, u32) = (TASKS, COLUMNS);
const SLOTS: u32 = 64;

pub struct State {
    shared: Arc<Shared>,
    /// The column of each task's each token. Token `t` keeps to the columns that leave `t` when divided by `TOKENS`.
    columns: Vec<Vec<u32>>,
    seed: u64,
}

struct Shared {
    matrix: LiveMatrix<i32>,
    /// The tokens whose column, in units of `TOKENS`, leaves this remainder.
    counts: Variable<Array<i32>>,
    mover: Mover,
    reader: Reader,
}

struct Mover {
    plan: Plan,
    state: Inputs,
    lists: [Input<Triplets<i32>>; 2],
}

struct Reader {
    plan: Plan,
    state: Inputs,
    rows: Input<Array<u32>>,
    selected: Output<Csr<i32>>,
    counts: Output<Array<i32>>,
}

type Inputs = (LiveInput<i32>, Input<Array<i32>>);

fn declared() -> (Graph, Inputs) {
    let mut graph = Graph::new();
    let matrix = graph.live_input("matrix", Bound::new(SHAPE, (TASKS * TOKENS) as usize));
    let counts = graph.input("counts", Bound::array(SLOTS as usize));
    (graph, (matrix, counts))
}

impl Shared {
    async fn new(executor: &Executor) -> sparsedag::Result<Self> {
        let (mut graph, state) = declared();
        let lists = ["from", "to"].map(|name| graph.input::<Triplets<i32>>(name, Bound::new(SHAPE, 1)));
        graph.edit(state.0, Batch::new().deleting(lists[0]).adding(lists[1]))?;
        let (from, to) = (graph.eval(lists[0].cols())?, graph.eval(lists[1].cols())?);
        let (columns, is_to) = graph.concat_tagged(from, to)?;
        let counts = graph.scatter(state.1, columns / TOKENS % SLOTS, is_to.select(1, -1), Reduce::Sum)?;
        graph.update(state.1, counts)?;
        let mover = Mover { plan: executor.compile(&graph).await?, state, lists };

        let (mut graph, state) = declared();
        let rows = graph.input("rows", Bound::array(TASKS as usize));
        let selected = graph.select_rows(state.0, rows)?;
        let (selected, counts) = (graph.output("selected", selected)?, graph.output("counts", state.1)?);
        let reader = Reader { plan: executor.compile(&graph).await?, state, rows, selected, counts };

        let tokens = (0..TASKS).flat_map(|row| (0..TOKENS).map(move |token| (row, token, 1)));
        let counts = Vec::from_iter((0..SLOTS).map(|slot| if slot == 0 { (TASKS * TOKENS) as i32 } else { 0 }));
        let matrix = executor.live_matrix(&Csr::from_entries(SHAPE, tokens)?).await?;
        Ok(Self { matrix, counts: executor.variable(&Array::new(counts)?).await?, mover, reader })
    }

    fn run(&self, plan: &Plan, state: Inputs) -> Run {
        plan.run().bind_live(state.0, &self.matrix).bind_variable(state.1, &self.counts)
    }

    fn move_token(&self, row: u32, columns: [u32; 2]) -> Run {
        let lists = self.mover.lists.into_iter().zip(columns);
        lists.fold(self.run(&self.mover.plan, self.mover.state), |run, (list, col)| {
            run.bind(list, &Triplets::from_entries(SHAPE, [(row, col, 1)]).unwrap())
        })
    }

    /// The task's own row is as its model says, and the array agrees with all the rows.
    async fn check(&self, row: u32, columns: &[u32]) {
        let Reader { plan, state, rows, selected, counts } = &self.reader;
        let every_row = Array::new(Vec::from_iter(0..TASKS)).unwrap();
        let outputs = self.run(plan, *state).bind(*rows, &every_row).to_host().await.unwrap();
        let (mut left, mut own) = (outputs.host(*counts).unwrap().into_vec(), 0);
        for (task, col, value) in outputs.host(*selected).unwrap().entries() {
            left[(col / TOKENS % SLOTS) as usize] -= value;
            own += u32::from(task == row && columns[(col % TOKENS) as usize] == col);
        }
        assert!(own == TOKENS && left == [0; SLOTS as usize], "a read was wrong");
    }

    /// One update in a hundred is invalid, and a read follows one in a thousand.
    async fn step(&self, row: u32, columns: &mut [u32], rng: &mut SmallRng, tally: &mut Tally) {
        let to = rng.random_range(0..COLUMNS);
        let column = &mut columns[(to % TOKENS) as usize];
        let draw = rng.random_range(0..1000);
        if draw < 10 {
            let error = self.move_token(row, [*column, COLUMNS]).await.unwrap_err();
            assert_eq!(error.cause(), Some(&Fault::OutOfRange.at(0)));
            tally.rejected += 1;
            return;
        }
        self.move_token(row, [std::mem::replace(column, to), to]).await.unwrap();
        tally.checked += 1;
        if draw == 10 {
            self.check(row, columns).await;
        }
        // An update that is dropped may or may not happen, so this one moves nothing.
        if draw > 950 {
            drop(self.move_token(row, [to, to]).submit());
            tally.cancelled += 1;
        }
    }
}

impl State {
    pub async fn new(executor: &Executor, seed: u64) -> Self {
        let shared = Arc::new(Shared::new(executor).await.unwrap());
        Self { shared, columns: vec![Vec::from_iter(0..TOKENS); TASKS as usize], seed }
    }

    /// Makes about so many updates, and checks the state that they leave.
    pub async fn apply(&mut self, updates: u64) -> Tally {
        let task = |(row, mut columns): (u32, Vec<u32>)| {
            self.seed += 1;
            let (shared, mut rng) = (self.shared.clone(), SmallRng::seed_from_u64(self.seed));
            tokio::spawn(async move {
                let mut tally = Tally::default();
                for _ in 0..updates / u64::from(TASKS) {
                    let (started, step) = (Instant::now(), shared.step(row, &mut columns, &mut rng, &mut tally));
                    tokio::time::timeout(Duration::from_secs(60), step).await.expect("no update hangs");
                    tally.longest = tally.longest.max(started.elapsed());
                }
                shared.check(row, &columns).await;
                (columns, tally)
            })
        };
        let tasks = Vec::from_iter((0..).zip(std::mem::take(&mut self.columns)).map(task));
        let tallies: Vec<_>;
        (self.columns, tallies) = join_all(tasks).await.into_iter().map(Result::unwrap).unzip();
        tallies.into_iter().fold(Tally::default(), Tally::and)
    }
}

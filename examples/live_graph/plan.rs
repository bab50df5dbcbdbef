//! The service: one plan that edits the graph and one that reads it, both shared by any number of tasks.

use std::collections::HashMap;
use std::sync::RwLock;

use sparsedag::algorithms::{LocalPageRank, local_pagerank};
use sparsedag::{
    Array, Batch, Bound, Csr, Executor, Graph, Input, LiveInput, LiveMatrix, Output, Plan, Result, Run, Scalar,
    Triplets, Variable,
};

use super::model::{Answer, Changes, DAMPING, Id, TOLERANCE};

/// A plan's bounds cost nothing until the graph grows into them.
const MOST_VERTICES: u32 = 1 << 30;
const MOST_EDGES: usize = 1 << 30;

pub struct LiveGraph {
    edges: LiveMatrix<f32>,
    /// The batches so far. It changes in the same run as the edges, so a reader always sees the two agree.
    version: Variable<Scalar<u32>>,
    directory: RwLock<Directory>,
    pub editor: Editor,
    reader: Reader,
}

/// Gives each id the next row when it is first seen.
#[derive(Default)]
struct Directory {
    rows: HashMap<Id, u32>,
    ids: Vec<Id>,
}

impl Directory {
    fn row(&mut self, id: Id) -> u32 {
        *self.rows.entry(id).or_insert_with(|| {
            self.ids.push(id);
            self.ids.len() as u32 - 1
        })
    }
}

/// The inputs that both plans have.
struct State {
    edges: LiveInput<f32>,
    version: Input<Scalar<u32>>,
}

impl State {
    fn declare(graph: &mut Graph) -> Self {
        let edges = graph.live_input("edges", Bound::new((MOST_VERTICES, MOST_VERTICES), MOST_EDGES));
        Self { edges, version: graph.input("version", Bound::SCALAR) }
    }
}

pub struct Editor {
    pub plan: Plan,
    state: State,
    deleted: Input<Triplets<f32>>,
    inserted: Input<Triplets<f32>>,
}

impl Editor {
    async fn compile(executor: &Executor, most_changes: usize) -> Result<Self> {
        let mut graph = Graph::new();
        let (state, bound) = (State::declare(&mut graph), Bound::new((MOST_VERTICES, MOST_VERTICES), most_changes));
        let [deleted, inserted] = ["deleted", "inserted"].map(|name| graph.input(name, bound));
        graph.edit(state.edges, Batch::new().deleting(deleted).upserting(inserted))?;
        graph.update(state.version, state.version + 1)?;
        Ok(Self { plan: executor.compile(&graph).await?, state, deleted, inserted })
    }
}

struct Reader {
    plan: Plan,
    state: State,
    seed: Input<Array<u32>>,
    version: Output<Scalar<u32>>,
    two_hops: Output<Array<u32>>,
    ranked: Output<Array<u32>>,
    ranks: Output<Array<f64>>,
}

impl Reader {
    async fn compile(executor: &Executor) -> Result<Self> {
        let mut graph = Graph::new();
        let (state, seed) = (State::declare(&mut graph), graph.input("seed", Bound::array(1)));
        let near = graph.select_rows(state.edges, seed)?;
        let far = graph.select_rows(state.edges, near.cols())?;
        let two_hops = graph.unique(far.cols())?;
        let settings = LocalPageRank::new().damping(DAMPING).tolerance(TOLERANCE);
        let (ranked, ranks) = local_pagerank(&mut graph, state.edges, seed, settings)?.state;

        let (version, two_hops) = (graph.output("version", state.version)?, graph.output("two hops", two_hops)?);
        let (ranked, ranks) = (graph.output("ranked", ranked)?, graph.output("ranks", ranks)?);
        Ok(Self { plan: executor.compile(&graph).await?, state, seed, version, two_hops, ranked, ranks })
    }
}

impl LiveGraph {
    /// An empty graph, which takes up to `most_changes` insertions at a time, and as many deletions.
    pub async fn new(executor: &Executor, most_changes: usize) -> Result<Self> {
        Ok(Self {
            edges: executor.live_matrix(&Csr::from_entries((0, 0), [])?).await?,
            version: executor.variable(&Scalar::new(0)).await?,
            directory: RwLock::default(),
            editor: Editor::compile(executor, most_changes).await?,
            reader: Reader::compile(executor).await?,
        })
    }

    fn run(&self, plan: &Plan, state: &State) -> Run {
        plan.run().bind_live(state.edges, &self.edges).bind_variable(state.version, &self.version)
    }

    pub async fn apply(&self, changes: &Changes) -> Result<()> {
        let Editor { plan, state, deleted, inserted } = &self.editor;
        // It is submitted under the lock, so whoever finds a new id comes after the edit that gives it a row.
        let running = {
            let mut directory = self.directory.write().unwrap();
            let lists = [&changes.deleted, &changes.inserted]
                .map(|edges| Vec::from_iter(edges.iter().map(|&(a, b)| (directory.row(a), directory.row(b), 1.0))));
            let order = directory.ids.len() as u32;
            let [gone, new] = lists.map(|edges| Triplets::from_entries((order, order), edges));
            self.run(plan, state).bind(*deleted, &gone?).bind(*inserted, &new?).submit()
        };
        running.await.map(drop)
    }

    /// `None` if no batch has named this vertex.
    pub async fn ask(&self, id: Id) -> Result<Option<Answer>> {
        let Some(row) = self.directory.read().unwrap().rows.get(&id).copied() else { return Ok(None) };
        let Reader { plan, state, seed, version, two_hops, ranked, ranks } = &self.reader;
        let outputs = self.run(plan, state).bind(*seed, &Array::new(vec![row])?).to_host().await?;

        let directory = self.directory.read().unwrap();
        let ids = |rows: Output<Array<u32>>| {
            outputs.host(rows).map(|rows| rows.into_vec().into_iter().map(|row| directory.ids[row as usize]))
        };
        Ok(Some(Answer {
            id,
            version: outputs.scalar(*version)? as usize,
            two_hops: ids(*two_hops)?.collect(),
            ranks: ids(*ranked)?.zip(outputs.host(*ranks)?.into_vec()).collect(),
        }))
    }
}

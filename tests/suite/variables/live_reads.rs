//! Ops give the same bits for a live matrix as for its `Csr`, and those that read it directly make no copy of it.

use rand::Rng;
use sparsedag::algorithms::{self, LocalPageRank, PageRank};
use sparsedag::{
    Array, Bound, Csr, Fault, Graph, Input, IntoExpr, Node, Output, Outputs, PlanOptions, Primitive, Replacement,
    Result, Semiring, Source, Sparse, Traversal,
};

use super::{Changes, Editor, array, keyed, listed};
use crate::support::model::{self, Sample};
use crate::support::{Rig, assert_fault, assert_same, csr, rng, save_ptx};

on_every_backend!(every_reader_agrees_with_the_csr, direct_readers_need_no_room_for_a_copy, bad_rows_are_named);

const BOUND: (u32, u32) = (4000, 4000);

/// Each output's name, and its elements as `f64`s.
#[derive(Default)]
struct Readings(Vec<(String, Output<Array<f64>>)>);

impl Readings {
    fn array<T: Primitive>(
        &mut self,
        graph: &mut Graph,
        name: &str,
        array: impl IntoExpr<Data = Array<T>>,
    ) -> Result<()> {
        let name = format!("{name} {}", self.0.len());
        self.0.push((name.clone(), graph.output(&name, sparsedag::Expr::new(array).cast::<f64>())?));
        Ok(())
    }

    fn matrix<M: Sparse<Element = f32>>(&mut self, graph: &mut Graph, name: &str, matrix: Node<M>) -> Result<()> {
        self.array(graph, name, matrix.rows())?;
        self.array(graph, name, matrix.cols())?;
        self.array(graph, name, matrix.values())
    }

    fn of(&self, outputs: &Outputs) -> Vec<Vec<f64>> {
        self.0.iter().map(|(_, output)| outputs.host(*output).unwrap().into_vec()).collect()
    }
}

/// The ops that read a live matrix directly. `rows` must be distinct.
fn read_directly(g: &mut Graph, matrix: impl Source<Data = Csr<f32>>, rows: Input<Array<u32>>) -> Result<Readings> {
    let (mut readings, sizes) = (Readings::default(), sparsedag::Expr::new(matrix));
    let selected = g.select_rows(matrix, rows)?;
    readings.matrix(g, "select_rows", selected)?;
    let induced = g.subgraph(matrix, rows)?;
    readings.matrix(g, "subgraph", induced)?;
    for replacement in [Replacement::With, Replacement::Without] {
        let drawn = g.sample_neighbours(matrix, rows, 5, replacement, 7)?;
        readings.matrix(g, "sample_neighbours", drawn)?;
    }
    for found in [
        g.values_at(matrix, rows.at(selected.rows()), selected.cols(), -1.0)?,
        g.values_at(matrix, sizes.each_col().fill(0), sizes.each_col(), -1.0)?,
        g.values_at(matrix, sizes.each_row(), sizes.each_row(), -1.0)?,
    ] {
        readings.array(g, "values_at", found)?;
    }
    for lengths in [g.row_lengths(matrix)?, g.row_lengths_at(matrix, rows)?, g.eval(rows.fill(sizes.len()))?] {
        readings.array(g, "lengths", lengths)?;
    }
    let x = g.eval(1.0 / (sizes.each_col() + 1).cast::<f32>())?;
    let product = g.spmv(matrix, x)?;
    readings.array(g, "spmv", product + x)?;
    let product = g.spmv_over(matrix, x, Semiring::MinPlus)?;
    readings.array(g, "spmv_over", product)?;
    let start = sizes.each_row().eq(0).select(0.0, f32::INFINITY);
    let distances = g.traverse(
        matrix,
        start,
        Traversal::least(|at, edge: sparsedag::Expr<sparsedag::Scalar<f32>>| at + edge.abs()),
    )?;
    readings.array(g, "traverse", distances)?;
    let levels = algorithms::breadth_first(g, matrix, 1)?.state;
    readings.array(g, "breadth_first", levels)?;
    let (near, ranks) = algorithms::local_pagerank(g, matrix, rows, LocalPageRank::new().tolerance(1e-3))?.state;
    readings.array(g, "local_pagerank", near)?;
    readings.array(g, "local_pagerank", ranks).map(|()| readings)
}

fn read_all(g: &mut Graph, matrix: impl Source<Data = Csr<f32>>, rows: Input<Array<u32>>) -> Result<Readings> {
    let mut readings = read_directly(g, matrix, rows)?;
    let transpose = g.transpose(matrix)?;
    let sum = g.add(matrix, transpose)?;
    readings.matrix(g, "add", sum)?;
    // The pattern that is pulled from is live here, and the one that is pushed along is not.
    let levels = algorithms::breadth_first_both_ways(g, transpose, matrix, 0)?.state;
    readings.array(g, "breadth_first_both_ways", levels)?;
    let ranks = algorithms::pagerank::<f32>(g, matrix, PageRank::new().most_passes(3))?.state;
    readings.array(g, "pagerank", ranks).map(|()| readings)
}

async fn every_reader_agrees_with_the_csr(rig: Rig) {
    let bound = Bound::new(BOUND, 1 << 20);
    let (mut plain, mut live) = (Graph::new(), Graph::new());
    let [plain_rows, live_rows] = [&mut plain, &mut live].map(|graph| graph.input("rows", Bound::array(4000)));
    let (plain_input, live_input) = (plain.input("matrix", bound), live.live_input("matrix", bound));
    let plain_readings = read_all(&mut plain, plain_input, plain_rows).unwrap();
    let live_readings = read_all(&mut live, live_input, live_rows).unwrap();
    let plain = rig.compile(&plain).await.unwrap();
    let plans =
        [rig.compile(&live).await.unwrap(), rig.compile_with(&live, PlanOptions::new().optimise(false)).await.unwrap()];
    save_ptx(&plans[0]);

    // The first row is long, and takes a third of the changes. They are too few for a compaction.
    let (rng, mut order) = (&mut rng(1), 1500);
    let first = [model::random_triplets(rng, (order, order), 9000), model::random_triplets(rng, (1, order), 3000)];
    let mut model = keyed(&first.concat());
    let (editor, matrix) =
        (Editor::new(&rig, 1 << 20).await, rig.live_matrix(&csr((order, order), &listed(&model))).await.unwrap());
    for (step, (growth, len)) in [(0, 0), (3, 0), (0, 1), (40, 200)].into_iter().enumerate() {
        order += growth;
        let lists = [(); 3].map(|()| {
            let present = listed(&model);
            Vec::from_iter((0..len).map(|entry| match entry % 3 {
                0 => (0, rng.random_range(0..order), f32::random(rng)),
                1 => present[rng.random_range(0..present.len())],
                _ => (order - 1 - rng.random_range(0..100), rng.random_range(0..order), f32::random(rng)),
            }))
        });
        let changes = Changes { shape: (order, order), lists };
        changes.apply_to(&mut model);
        editor.run(&matrix, &changes).await.unwrap();

        let rows = array(&Vec::from_iter((0..order).rev().filter(|&row| row % 7 == 0 || row > order - 50)));
        let run = plain.run().bind(plain_input, &csr((order, order), &listed(&model))).bind(plain_rows, &rows);
        let expected = plain_readings.of(&run.to_host().await.unwrap());
        let snapshot = matrix.snapshot().await.unwrap();
        for run in [plans[0].run().bind_live(live_input, &matrix), plans[1].run().bind_snapshot(live_input, &snapshot)]
        {
            let found = live_readings.of(&run.bind(live_rows, &rows).to_host().await.unwrap());
            for ((found, expected), (name, _)) in found.iter().zip(&expected).zip(&live_readings.0) {
                assert_same(found, expected, (name, step));
            }
        }
    }
    assert_eq!(rig.stats().compactions, 0);
}

async fn direct_readers_need_no_room_for_a_copy(rig: Rig) {
    const ENTRIES: usize = 16_000_000;
    let mut graph = Graph::new();
    let (matrix, rows) = (graph.live_input("matrix", Bound::new(BOUND, ENTRIES)), graph.input("rows", Bound::array(9)));
    read_directly(&mut graph, matrix, rows).unwrap();
    assert!(rig.compile(&graph).await.unwrap().summary().bytes < 2 * ENTRIES);
    graph.output("sum", matrix.values().sum()).unwrap();
    assert!(rig.compile(&graph).await.unwrap().summary().bytes > 8 * ENTRIES);
}

async fn bad_rows_are_named(rig: Rig) {
    let (editor, matrix) = (Editor::new(&rig, 9).await, rig.live_matrix(&csr((1, 1), &[(0, 0, 1)])).await.unwrap());
    editor.run(&matrix, &Changes { shape: (3, 3), lists: [vec![], vec![], vec![(1, 2, 1)]] }).await.unwrap();
    let mut graph = Graph::new();
    let (live, rows) = (graph.live_input("matrix", Bound::new(BOUND, 9)), graph.input("rows", Bound::array(9)));
    let selected = graph.select_rows(live, rows).unwrap();
    graph.output("selected", selected).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    for bad in [3, u32::MAX] {
        let run = plan.run().bind_live(live, &matrix).bind(rows, &array(&[2, bad]));
        assert_fault(run.await, "select_rows", Fault::OutOfRange, 1);
    }
}

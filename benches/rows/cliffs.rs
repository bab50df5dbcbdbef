//! Every sparse op over matrices of one size and many shapes. A row gives the worst time an entry over the median.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use sparsedag::{
    Array, Bound, Coo, Csc, Csr, Data, Dense, Diagonal, Executor, Graph, Host, Input, Keep, Node, Reduce, Result, Run,
    Semiring, Triangle, Triplets,
};

use crate::common::workloads;
use crate::session::{Session, Timing};

const ENTRIES: u32 = 8_000_000;
const COLUMNS: u32 = 1 << 21;
/// The width of the dense operands.
const FEATURES: u32 = 8;
const LEAST_SAMPLES: usize = 7;
const LEAST_TIME: Duration = Duration::from_millis(5);

/// Each shape's name, and the length of each of its rows.
fn shapes() -> Vec<(String, Vec<u32>)> {
    let equal = |len: u32| (format!("rows-of-{len}"), vec![len; (ENTRIES / len) as usize]);
    let mut shapes = Vec::from_iter([1, 2, 7, 32, 33, 100, 1000, 1025, 33_000, 1_000_000].map(equal));
    // The row of rank r has 1/r of the longest's entries, and the ranks are scattered.
    let ranks = workloads::permutation(600_000, 0);
    shapes.push(("skewed".into(), ranks.into_iter().map(|rank| 600_000 / (rank as u32 + 1)).collect()));
    let spaced = (0..ENTRIES / 2).map(|row| if row % 32 == 0 { 64 } else { 0 });
    shapes.push(("mostly-empty".into(), spaced.collect()));
    let gap = vec![0; ENTRIES as usize / 2];
    shapes.push(("empty-stretch".into(), [&vec![16; ENTRIES as usize / 16][..], &gap].concat()));
    shapes
}

/// Ones in consecutive columns, from the column that `start` gives for a row and its length.
fn ones(lengths: &[u32], start: impl Fn(u32, u32) -> u32 + Sync) -> workloads::Triplets<f32> {
    let positions = lengths.par_iter().enumerate().flat_map_iter(|(row, &len)| {
        let first = start(row as u32, len);
        (first..first + len).map(move |col| (row as u32, col))
    });
    let (rows, cols): (Vec<_>, Vec<_>) = positions.unzip();
    workloads::Triplets { values: vec![1.0; rows.len()], rows, cols }
}

/// A result's values added up, which is known beforehand.
trait Total: Data {
    fn total(host: &Host<Self>) -> f64;
}

macro_rules! totals {
    ($($data:ty: $values:ident),*) => {$(
        impl Total for $data {
            fn total(host: &Host<Self>) -> f64 {
                host.$values().par_iter().map(|&value| f64::from(value)).sum()
            }
        }
    )*};
}
totals!(Coo<f32>: values, Csr<f32>: values, Csc<f32>: values, Array<f32>: as_slice, Array<u32>: as_slice, Dense<f32>: as_slice);

/// Resident data with its bound, or a pair of operands.
trait Operands: Copy {
    type Inputs: Copy + Send;
    fn declare(self, graph: &mut Graph) -> Self::Inputs;
    fn bind(self, inputs: Self::Inputs, run: Run) -> Run;
}

struct Resident<D>(D, Bound);

impl<D: Data> Operands for &Resident<D> {
    type Inputs = Input<D>;

    fn declare(self, graph: &mut Graph) -> Input<D> {
        graph.input(&graph.dag().node_count().to_string(), self.1)
    }

    fn bind(self, input: Input<D>, run: Run) -> Run {
        run.bind(input, &self.0)
    }
}

impl<A: Operands, B: Operands> Operands for (A, B) {
    type Inputs = (A::Inputs, B::Inputs);

    fn declare(self, graph: &mut Graph) -> Self::Inputs {
        (self.0.declare(graph), self.1.declare(graph))
    }

    fn bind(self, inputs: Self::Inputs, run: Run) -> Run {
        self.1.bind(inputs.1, self.0.bind(inputs.0, run))
    }
}

/// One shape's turn in the sweep.
struct Sweep<'a> {
    executor: &'a Executor,
    shape: &'a str,
    entries: usize,
    /// For each op and shape, the nanoseconds an entry.
    times: &'a mut BTreeMap<&'static str, Vec<(f64, String)>>,
}

macro_rules! operand {
    ($sweep:expr, $data:expr) => {{
        let data = $data.unwrap();
        Resident($sweep.executor.upload(&data).await.unwrap(), data.bound())
    }};
}

impl Sweep<'_> {
    async fn time<O: Operands, D: Total>(
        &mut self,
        op: &'static str,
        total: usize,
        operands: O,
        build: impl FnOnce(&mut Graph, O::Inputs) -> Result<Node<D>>,
    ) {
        let mut graph = Graph::new();
        let inputs = operands.declare(&mut graph);
        let result = build(&mut graph, inputs).unwrap();
        let output = graph.output("result", result).unwrap();
        let plan = self.executor.compile(&graph).await.unwrap();
        let run = || operands.bind(inputs, plan.run());
        let found = D::total(&run().to_host().await.unwrap().host(output).unwrap());
        assert_eq!(found, total as f64, "{op} on {}", self.shape);

        let (mut samples, began) = (Vec::new(), Instant::now());
        while samples.len() < LEAST_SAMPLES || began.elapsed() < LEAST_TIME {
            let started = Instant::now();
            run().await.unwrap();
            samples.push(started.elapsed().as_secs_f64() * 1e9 / self.entries as f64);
        }
        self.times.entry(op).or_default().push((Timing::of(samples).median, self.shape.into()));
    }

    async fn general_ops(&mut self, lengths: &[u32]) {
        // B starts half a row after A, so the two share half their entries.
        let (start, shift) = (|row: u32| row % (COLUMNS / 4), |row: u32, len: u32| (len + row % 2) / 2);
        let [a, b] = [ones(lengths, |row, _| start(row)), ones(lengths, |row, len| start(row) + shift(row, len))];
        let shared = (0..).zip(lengths).map(|(row, &len)| (len - shift(row, len)) as usize).sum();
        let (shape, n) = ((lengths.len() as u32, COLUMNS), a.values.len());
        let shuffled = a.select(&workloads::permutation(n, 0));
        self.entries = n;

        let coo = |of: &workloads::Triplets<f32>| Coo::new(shape, of.rows.clone(), of.cols.clone(), of.values.clone());
        let csr =
            |of: &workloads::Triplets<f32>| Csr::new(shape, of.offsets(shape.0), of.cols.clone(), of.values.clone());
        let unsorted = &operand!(self, Triplets::new(shape, shuffled.rows, shuffled.cols, shuffled.values));
        let in_order = &operand!(self, Triplets::new(shape, a.rows.clone(), a.cols.clone(), a.values.clone()));
        let (csr_a, csr_b) = (&operand!(self, csr(&a)), &operand!(self, csr(&b)));
        let (a, b) = (&operand!(self, coo(&a)), &operand!(self, coo(&b)));
        let by_row = &operand!(self, Array::new(vec![1f32; lengths.len()]));
        let by_column = &operand!(self, Array::new(vec![1f32; COLUMNS as usize]));
        let splitters =
            &operand!(self, Array::new(Vec::from_iter((1..4).map(|part| u64::from(shape.0 / 4 * part) << 32))));

        self.time("add", 2 * n, (a, b), |graph, (a, b)| graph.add(a, b)).await;
        self.time("mul", shared, (a, b), |graph, (a, b)| graph.mul(a, b)).await;
        self.time("mask", shared, (a, b), |graph, (a, b)| graph.masked(a, b, Keep::Inside)).await;
        self.time("mask-complement", n - shared, (a, b), |graph, (a, b)| graph.masked(a, b, Keep::Outside)).await;
        self.time("sum", 3 * n, (a, b), |graph, (a, b)| graph.sum(&[a, b, a])).await;
        self.time("csr-add", 2 * n, (csr_a, csr_b), |graph, (a, b)| graph.add(a, b)).await;
        self.time("csr-mul", shared, (csr_a, csr_b), |graph, (a, b)| graph.mul(a, b)).await;
        self.time("count-union", 2 * n - shared, (csr_a, csr_b), |graph, (a, b)| graph.count_union(a, b)).await;
        self.time("coalesce", n, unsorted, |graph, a| graph.coalesce(a, Reduce::Sum)).await;
        self.time("sorted", n, in_order, |graph, a| graph.sorted(a)).await;
        let assemble = |graph: &mut Graph, a: Input<Triplets<f32>>| {
            let (pattern, values) = (graph.analyse(a)?, graph.values(a)?);
            graph.assemble(pattern, values, Reduce::Sum)
        };
        self.time("analyse-assemble", n, unsorted, assemble).await;
        self.time("partition", n, (a, splitters), |graph, (a, at)| Ok(graph.partition(a, at)?.0)).await;
        self.time("prune", n, a, |graph, a| graph.prune(a, 0.5)).await;
        self.time("band", n, a, |graph, a| graph.band(a, ..=i64::from(COLUMNS))).await;
        self.time("transpose", n, a, |graph, a| graph.transpose(a)).await;
        self.time("coo-to-csr", n, a, |graph, a| graph.to_csr(a)).await;
        self.time("csr-to-coo", n, csr_a, |graph, a| graph.to_coo(a)).await;
        self.time("csr-to-csc", n, csr_a, |graph, a| graph.to_csc(a)).await;
        self.time("scale-rows", n, (a, by_row), |graph, (a, by)| graph.scale_rows(a, by)).await;
        self.time("csr-scale-rows", n, (csr_a, by_row), |graph, (a, by)| graph.scale_rows(a, by)).await;
        self.time("csr-scale-cols", n, (csr_a, by_column), |graph, (a, by)| graph.scale_cols(a, by)).await;
        self.time("row-sums", n, a, |graph, a| graph.row_sums(a)).await;
        self.time("csr-row-sums", n, csr_a, |graph, a| graph.row_sums(a)).await;
        self.time("spmv", n, (csr_a, by_column), |graph, (a, x)| graph.spmv(a, x)).await;
        let prepared = &Resident(self.executor.call(&csr_a.0, |graph, a| graph.prepare(a)).await.unwrap(), csr_a.1);
        self.time("spmv-prepared", n, (prepared, by_column), |graph, (a, x)| graph.spmv(a, x)).await;
        let features = |rows: u32| Dense::new(&[rows, FEATURES], vec![1f32; (rows * FEATURES) as usize]);
        let (of_rows, of_columns) = (&operand!(self, features(shape.0)), &operand!(self, features(COLUMNS)));
        let terms = n * FEATURES as usize;
        self.time("spmm", terms, (csr_a, of_columns), |graph, (a, x)| graph.spmm(a, x, Semiring::PlusTimes)).await;
        let sddmm = |graph: &mut Graph, (a, (x, y)): (Input<Csr<f32>>, _)| graph.sddmm(a, x, y, Semiring::PlusTimes);
        self.time("sddmm", terms, (csr_a, (of_rows, of_columns)), sddmm).await;

        let best = lengths.iter().map(|&len| len.min(3) as usize).sum();
        self.time("top-3-by-row", best, csr_a, |graph, a| graph.top_k_by_row(a, 3)).await;
        let backwards = &operand!(self, Array::new(Vec::from_iter((0..shape.0).rev())));
        self.time("select-rows", n, (csr_a, backwards), |graph, (a, rows)| graph.select_rows(a, rows)).await;
        let spmspv = |graph: &mut Graph, (a, (rows, x))| Ok(graph.spmspv(a, rows, x, Semiring::PlusTimes)?.1);
        self.time("spmspv", n, (csr_a, (backwards, by_row)), spmspv).await;
        let (places, units) = (Vec::from_iter(0..=COLUMNS), vec![1f32; COLUMNS as usize]);
        let identity =
            &operand!(self, Csr::new((COLUMNS, COLUMNS), places.clone(), places[..units.len()].into(), units));
        self.time("matmul", n, (csr_a, identity), |graph, (a, b)| graph.matmul(a, b, Semiring::PlusTimes)).await;
        let inside = |graph: &mut Graph, (a, b)| graph.matmul_masked(a, b, Semiring::PlusTimes, a, Keep::Inside);
        self.time("matmul-masked", n, (csr_a, identity), inside).await;
    }

    /// A triangle of two levels: rows with only a diagonal, and then rows of these lengths, which read those.
    async fn triangular_ops(&mut self, lengths: &[u32]) {
        let (free, order) = (COLUMNS / 2, COLUMNS / 2 + lengths.len() as u32);
        let lengths = [&vec![0; free as usize], lengths].concat();
        let matrix = ones(&lengths, |row, len| row % (free - len));
        // The diagonal is implied, but its rows are work all the same.
        let entries = matrix.values.len();
        self.entries = entries + order as usize;
        let lower = &operand!(self, Csr::new((order, order), matrix.offsets(order), matrix.cols, matrix.values));
        let b = &operand!(self, Array::new(Vec::from_iter(lengths.iter().map(|&len| len as f32 + 1.0))));
        let in_order = &operand!(self, Array::new(Vec::from_iter(0..order)));

        self.time("subgraph", entries, (lower, in_order), |graph, (a, vertices)| graph.subgraph(a, vertices)).await;
        let dependent = lengths.iter().filter(|&&len| len > 0).count();
        self.time("levels", dependent, lower, |graph, lower| graph.levels(lower, Triangle::Lower)).await;
        self.time("solve", order as usize, (lower, (in_order, b)), |graph, (lower, (order, b))| {
            graph.solve_triangular(lower, order, b, Triangle::Lower, Diagonal::Unit)
        })
        .await;
    }
}

pub async fn run(session: &mut Session) {
    if !session.wants("cliffs") {
        return;
    }
    let mut times = BTreeMap::new();
    for (shape, lengths) in &shapes() {
        let mut sweep = Sweep { executor: &session.executor, shape, entries: 0, times: &mut times };
        sweep.general_ops(lengths).await;
        sweep.triangular_ops(lengths).await;
    }
    println!("cliffs, in ps an entry: {}", Vec::from_iter(shapes().into_iter().map(|shape| shape.0)).join(" "));
    for (op, times) in &times {
        println!("  {op:18}{}", String::from_iter(times.iter().map(|(time, _)| format!("{:6.0}", 1e3 * time))));
    }
    let over_plain = times["spmv-prepared"].iter().zip(&times["spmv"]).map(|(own, plain)| (own.0 / plain.0, &own.1));
    let (worst, shape) = over_plain.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    session.record(&format!("cliffs-prepared-over-plain-at-{shape}"), Timing::exactly(worst));
    for (op, mut times) in times {
        times.sort_by(|a, b| a.0.total_cmp(&b.0));
        let ((worst, shape), (typical, _)) = (&times[times.len() - 1], &times[times.len() / 2]);
        session.record(&format!("cliffs-{op}-at-{shape}"), Timing::exactly(worst / typical));
    }
}

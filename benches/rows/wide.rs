//! Ops beyond the main jobs at 2e7 elements, and requests whose cost must not follow the resident data.

use rayon::prelude::*;
use sparsedag::{Backend, Csr, Executor, Keep, Semiring, SortOrder};

use crate::common::workloads::{EqualRows, Triplets, features, uniform_matrix, uniform_values};
use crate::resident::Resident;
use crate::session::{Session, Timing, csr, time};

const LEN: usize = 20_700_000;
const ORDER: u32 = 900_000;

pub async fn run(session: &mut Session) {
    if session.wants("sort-2e7") {
        sort(session).await;
    }
    if session.wants("sddmm-2e7-4") || session.wants("top-3-by-row-2e7") {
        let matrix = uniform_matrix(ORDER, LEN);
        sddmm(session, &matrix).await;
        top_three(session, &matrix).await;
    }
    if session.wants("spgemm-long-row") {
        long_row(session).await;
    }
    if session.wants("spgemm-mask-of-10") || session.wants("rows-at-3") {
        let cpu = Executor::builder().backend(Backend::Cpu).build().unwrap();
        for (suffix, executor) in [("", session.executor.clone()), ("-cpu", cpu)] {
            let [large, small] = [small_requests(&executor, 100).await, small_requests(&executor, 1).await];
            for (request, id) in ["spgemm-mask-of-10", "rows-at-3"].into_iter().enumerate() {
                session.record_ratio(&format!("{id}{suffix}"), [("1e7", large[request]), ("1e5", small[request])]);
            }
        }
    }
}

async fn sort(session: &mut Session) {
    let (values, mut graph) = (uniform_values(LEN), Resident::new(&session.executor));
    let array = graph.array(&values).await;
    let (sorted, indices) = graph.sort(array, SortOrder::Ascending).unwrap();
    let (sorted, indices) = (graph.output("sorted", sorted).unwrap(), graph.output("indices", indices).unwrap());
    let run = graph.runs().await;

    let mut expected = Vec::from_iter(values.into_iter().zip(0u32..));
    expected.par_sort_by(|a, b| a.0.total_cmp(&b.0));
    let found = run().to_host().await.unwrap();
    assert!(
        found.host(sorted).unwrap().into_vec().into_iter().zip(found.host(indices).unwrap().into_vec()).eq(expected)
    );
    session.record("sort-2e7", time(run).await);
}

async fn sddmm(session: &mut Session, matrix: &Triplets<f32>) {
    let ([xs, ys], mut graph) = (features(ORDER, 4), Resident::new(&session.executor));
    let pattern = graph.matrix(&csr(ORDER, matrix)).await;
    let (x, y) = (graph.dense(&xs, 4).await, graph.dense(&ys, 4).await);
    let product = graph.sddmm(pattern, x, y, Semiring::PlusTimes).unwrap();
    let product = graph.output("product", product).unwrap();
    let run = graph.runs().await;

    let dot = |(&row, &col): (&u32, &u32)| (0..4).map(|k| xs[4 * row as usize + k] * ys[4 * col as usize + k]).sum();
    let expected: Vec<f32> = matrix.rows.par_iter().zip(&matrix.cols).map(dot).collect();
    assert!(run().to_host().await.unwrap().host(product).unwrap().values() == expected);
    session.record("sddmm-2e7-4", time(run).await);
}

async fn top_three(session: &mut Session, matrix: &Triplets<f32>) {
    let mut graph = Resident::new(&session.executor);
    let input = graph.matrix(&csr(ORDER, matrix)).await;
    let best = graph.top_k_by_row(input, 3).unwrap();
    let best = graph.output("best", best).unwrap();
    let run = graph.runs().await;

    let best_of = |ends: &[u32]| {
        let mut entries = Vec::from_iter(ends[0] as usize..ends[1] as usize);
        entries.sort_by(|&a, &b| matrix.values[b].total_cmp(&matrix.values[a]));
        entries.truncate(3);
        entries.sort();
        entries
    };
    let expected = matrix.select(&matrix.offsets(ORDER).par_windows(2).flat_map_iter(best_of).collect::<Vec<_>>());
    let found = run().to_host().await.unwrap().host(best).unwrap();
    assert!(found.offsets() == expected.offsets(ORDER) && found.indices() == expected.cols);
    assert!(found.values() == expected.values);
    session.record("top-3-by-row-2e7", time(run).await);
}

/// One row of 1e6 entries, times the identity.
async fn long_row(session: &mut Session) {
    let (len, mut graph) = (1_000_000, Resident::new(&session.executor));
    let (cols, values) = (Vec::from_iter(0..len), uniform_values(len as usize));
    let row = graph.matrix(&Csr::new((1, len), vec![0, len], cols.clone(), values.clone()).unwrap()).await;
    let identity = Csr::new((len, len), Vec::from_iter(0..=len), cols.clone(), vec![1.; len as usize]).unwrap();
    let identity = graph.matrix(&identity).await;
    let product = graph.matmul(row, identity, Semiring::PlusTimes).unwrap();
    let product = graph.output("product", product).unwrap();
    let run = graph.runs().await;

    let found = run().to_host().await.unwrap().host(product).unwrap();
    assert!(found.indices() == cols && found.values() == values);
    session.record("spgemm-long-row", time(run).await);
}

/// On a band of 1e5 rows of this length: its square at ten places on the diagonal, and the rows of three entries.
async fn small_requests(executor: &Executor, row_len: u32) -> [Timing; 2] {
    let band = EqualRows::new(100_000 * row_len, row_len);
    let shape = (band.order, band.order);
    let matrix = Csr::new(shape, band.offsets, band.cols, band.values.clone()).unwrap();
    let rows = Vec::from_iter((0..10).map(|i| 9000 * i));
    let offsets = Vec::from_iter((0..=band.order).map(|row| row.div_ceil(9000).min(10)));

    let mut graph = Resident::new(executor);
    let (a, mask) = (graph.matrix(&matrix).await, Csr::new(shape, offsets, rows.clone(), vec![true; 10]).unwrap());
    let mask = graph.matrix(&mask).await;
    let product = graph.matmul_masked(a, a, Semiring::PlusTimes, mask, Keep::Inside).unwrap();
    let product = graph.output("product", product).unwrap();
    let multiply = graph.runs().await;
    let squares = rows.iter().map(|&row| band.values[(row * row_len) as usize].powi(2));
    assert!(multiply().to_host().await.unwrap().host(product).unwrap().values().iter().copied().eq(squares));

    let mut graph = Resident::new(executor);
    let (a, entries) = (graph.matrix(&matrix).await, graph.array(&[70_000, 5, 999].map(|row| row * row_len)).await);
    let found = graph.eval(a.rows().at(entries)).unwrap();
    let found = graph.output("rows", found).unwrap();
    let look_up = graph.runs().await;
    assert_eq!(look_up().to_host().await.unwrap().host(found).unwrap().as_slice(), [70_000, 5, 999]);
    [time(multiply).await, time(look_up).await]
}

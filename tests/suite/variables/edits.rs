//! Batches, compactions and snapshots of live matrices.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::future::try_join_all;
use rand::Rng;
use rand::rngs::SmallRng;
use sparsedag::half::bf16;
use sparsedag::num_complex::Complex64;
use sparsedag::{Backend, Batch, Bound, Cause, Csc, Csr, Error, Fault, Graph, LiveMatrix, Number, Shutdown, Triplets};

use super::{Changes, Editor, keyed, listed, stored};
use crate::support::model::{self, Entries, Sample};
use crate::support::{Rig, assert_fault, assert_same, csr, is_brief, rng, triplets, until};

on_every_backend!(
    a_snapshot_stays_and_a_bad_batch_changes_nothing,
    random_batches_match_a_sequential_model,
    a_batch_takes_any_format,
    a_batch_cannot_outgrow_the_bound,
    memory_stays_within_a_quarter_of_the_csrs,
    a_compaction_that_does_not_fit_loses_nothing,
    a_compaction_is_tried_again_though_the_delta_stops_growing,
);
on_the_gpu!(large_batches_match_a_sequential_model);

async fn now<T: Number>(matrix: &LiveMatrix<T>) -> Entries<T> {
    stored(&matrix.snapshot().await.unwrap()).await
}

fn adding<T>(shape: (u32, u32), entries: Entries<T>) -> Changes<T> {
    Changes { shape, lists: [Vec::new(), Vec::new(), entries] }
}

async fn a_snapshot_stays_and_a_bad_batch_changes_nothing(rig: Rig) {
    let (editor, matrix) = (Editor::new(&rig, 9).await, rig.live_matrix(&csr((2, 2), &[(0, 0, 1)])).await.unwrap());
    editor.run(&matrix, &adding((2, 2), vec![(0, 0, 2), (1, 1, 5)])).await.unwrap();
    let snapshot = matrix.snapshot().await.unwrap();
    editor.run(&matrix, &Changes { shape: (2, 2), lists: [vec![(0, 0, 0)], vec![], vec![(0, 0, 7)]] }).await.unwrap();
    let bad = Changes { shape: (2, 2), lists: [vec![(1, 1, 0)], vec![], vec![(0, 1, 1), (2, 0, 1)]] };
    assert_fault(editor.run(&matrix, &bad).await, "edit#10 (operand added)", Fault::OutOfRange, 1);

    rig.shutdown(Shutdown::Cancel).await;
    assert_eq!(now(&matrix).await, [(0, 0, 7), (1, 1, 5)]);
    assert_eq!(stored(&snapshot).await, [(0, 0, 3), (1, 1, 5)]);

    #[cfg(feature = "numpy")]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        sparsedag::io::write_npz(&file, &snapshot.to_csr().await.unwrap().to_host().await.unwrap()).unwrap();
        let saved: Csr<i32> = sparsedag::io::Reader::new().read_npz_file(&file).unwrap();
        let restored = rig.builder.clone().build().unwrap().live_matrix(&saved).await.unwrap();
        assert_eq!(now(&restored).await, [(0, 0, 3), (1, 1, 5)]);
    }
}

/// Lists of up to `most` entries. Half are at places that the matrix has.
fn random_changes<T: Sample>(
    rng: &mut SmallRng,
    shape: (u32, u32),
    matrix: &BTreeMap<(u32, u32), T>,
    most: usize,
) -> Changes<T> {
    let lists = [(); 3].map(|()| {
        let len = rng.random_range(0..=most) >> rng.random_range(0..2 * usize::from(most > 9) + 1);
        let mut list = model::random_triplets::<T>(rng, shape, len);
        for entry in list.iter_mut().step_by(2) {
            let next = matrix.range((entry.0, entry.1)..).next().map(|(&place, _)| place);
            (entry.0, entry.1) = next.filter(|&(row, col)| row < shape.0 && col < shape.1).unwrap_or((0, 0));
        }
        list
    });
    Changes { shape, lists }
}

/// Submits a few batches at a time, so that compactions have edits beside them.
async fn check_stream<T: Sample>(rig: &Rig, mut shape: (u32, u32), len: usize, batches: &[usize]) {
    let rng = &mut rng(len as u64);
    let first = model::random_sorted::<T>(rng, shape, len);
    let (editor, matrix) = (Editor::new(rig, 1 << 26).await, rig.live_matrix(&csr(shape, &first)).await.unwrap());
    let (mut model, mut snapshots) = (keyed(&first), Vec::new());
    let compactions = rig.stats().compactions;
    for &most in batches {
        let mut runs = Vec::new();
        for _ in 0..4 {
            let grown = (shape.0 + rng.random_range(0..3), shape.1 + rng.random_range(0..2));
            // A batch may also be smaller than the matrix.
            let own = if rng.random_bool(0.8) { grown } else { (shape.0 / 2 + 1, shape.1) };
            shape = (shape.0.max(own.0), shape.1.max(own.1));
            let changes = random_changes(rng, own, &model, most);
            changes.apply_to(&mut model);
            runs.push(editor.run(&matrix, &changes));
        }
        try_join_all(Vec::from_iter(runs.into_iter().map(|run| run.submit()))).await.unwrap();
        snapshots.push((matrix.snapshot().await.unwrap(), shape, listed(&model)));
    }
    until(rig, |stats| stats.compactions > compactions).await;
    snapshots.push((matrix.snapshot().await.unwrap(), shape, listed(&model)));
    for (index, (snapshot, shape, expected)) in snapshots.into_iter().enumerate() {
        assert_eq!(snapshot.shape(), shape);
        assert_same(&stored(&snapshot).await, &expected, index);
    }
}

async fn random_batches_match_a_sequential_model(rig: Rig) {
    let batches = [1, 0, 5, 300, 2, 900, 900, 40, 3000, 1].repeat(if is_brief() { 1 } else { 3 });
    check_stream::<f32>(&rig, (60, 90), 2000, &batches).await;
    check_stream::<u64>(&rig, (1, 1 << 20), 0, &batches[..10]).await;
    check_stream::<bf16>(&rig, (3000, 3000), 500, &batches[..10]).await;
}

async fn large_batches_match_a_sequential_model(rig: Rig) {
    check_stream::<f64>(&rig, (20_000, 300), 400_000, &[10, 3000, 40_000, 10]).await;
}

async fn a_batch_takes_any_format(rig: Rig) {
    let (mut graph, bound, z) = (Graph::new(), Bound::new((3, 3), 9), Complex64::new);
    let live = graph.live_input::<Complex64>("matrix", bound);
    let (flags, columns) = (graph.input::<Triplets<bool>>("flags", bound), graph.input::<Csc<_>>("columns", bound));
    graph.edit(live, Batch::new().deleting(flags).upserting(columns).adding(live)).unwrap();
    assert!(graph.edit(live, Batch::new()).is_err());

    let matrix = rig.live_matrix(&csr((2, 2), &[(0, 0, z(1., 2.)), (1, 1, z(3., 4.))])).await.unwrap();
    let upserted = csr((3, 2), &[(1, 1, z(1., 1.)), (2, 0, z(5., 6.))]).transposed();
    let run = rig.compile(&graph).await.unwrap().run().bind_live(live, &matrix).bind(columns, &upserted);
    run.bind(flags, &triplets((1, 1), &[(0, 0, false); 2])).await.unwrap();
    assert_eq!(now(&matrix).await, [(0, 0, z(1., 2.)), (0, 2, z(5., 6.)), (1, 1, z(4., 5.))]);
}

async fn a_batch_cannot_outgrow_the_bound(rig: Rig) {
    let (editor, matrix) = (Editor::new(&rig, 2).await, rig.live_matrix(&csr((9, 9), &[(0, 0, 1)])).await.unwrap());
    let mut changes = adding((9, 9), vec![(1, 1, 1), (2, 2, 1)]);
    let error = editor.run(&matrix, &changes).await.unwrap_err();
    let cause = error.cause().unwrap();
    assert_eq!((cause, cause.value(), cause.limit()), (&Fault::BeyondCapacity.at(2), Some(3), Some(2)));
    changes.lists[0].push((0, 0, 0));
    editor.run(&matrix, &changes).await.unwrap();
    assert_eq!(now(&matrix).await, [(1, 1, 1), (2, 2, 1)]);

    let error = Editor::new(&rig, 1).await.run(&matrix, &changes).await.unwrap_err();
    assert!(matches!(error.cause(), Some(Cause::LongerThanBound { len: 2, bound: 1, .. })), "{error}");
    let mut graph = Graph::new();
    let (live, wide) =
        (graph.live_input("live", Bound::new((9, 9), 9)), graph.input::<Csr<f32>>("wide", Bound::new((9, 10), 9)));
    let error = graph.edit(live, Batch::new().adding(wide)).unwrap_err();
    assert!(matches!(error.cause(), Some(Cause::LargerThanBound { .. })), "{error}");
}

#[test]
fn a_part_or_an_edit_that_is_given_twice_is_refused() {
    let (mut graph, bound) = (Graph::new(), Bound::new((9, 9), 9));
    let (roads, closed) = (graph.live_input::<f32>("roads", bound), graph.input::<Csr<f32>>("closed", bound));
    let error = graph.edit(roads, Batch::new().deleting(closed).deleting(closed)).unwrap_err();
    assert!(error.to_string().contains("takes each of its parts once"), "{error}");
    graph.edit(roads, Batch::new().deleting(closed)).unwrap();
    let error = graph.edit(roads, Batch::new().adding(closed)).unwrap_err();
    assert!(error.to_string().contains("it already updates roads"), "{error}");
}

const ORDER: u32 = 2000;

fn full_rows(rows: Range<u32>, value: f32) -> Entries<f32> {
    rows.flat_map(|row| (0..100).map(move |col| (row, col, value))).collect()
}

async fn memory_stays_within_a_quarter_of_the_csrs(rig: Rig) {
    let matrix = rig.live_matrix(&csr((ORDER, ORDER), &full_rows(0..ORDER, 1.0))).await.unwrap();
    let editor = Editor::new(&rig, 1 << 20).await;
    let until_small = async || {
        let csr_bytes = 8 * matrix.snapshot().await.unwrap().len() + 4 * ORDER as usize;
        until(&rig, |stats| stats.device_bytes - stats.idle_workspace_bytes <= csr_bytes + csr_bytes / 4).await;
    };
    for first in (0..ORDER / 4 * 3).step_by(10).take(if is_brief() { 20 } else { usize::MAX }) {
        let lists = [full_rows(first..first + 10, 0.0), full_rows(ORDER - 2..ORDER, first as f32), Vec::new()];
        editor.run(&matrix, &Changes { shape: (ORDER, ORDER), lists }).await.unwrap();
        until_small().await;
    }
    until(&rig, |stats| stats.compactions > 3).await;

    // These repeats need room for many changes, and make one.
    editor.run(&matrix, &adding((ORDER, ORDER), vec![(0, 0, 1.0); 50_000])).await.unwrap();
    until_small().await;
}

async fn a_compaction_that_does_not_fit_loses_nothing(rig: Rig) {
    let (matrix, expected) = compact_at_the_second_try(&rig, std::iter::once(30..60)).await;
    assert_same(&now(&matrix).await, &expected, ());
}

async fn a_compaction_is_tried_again_though_the_delta_stops_growing(rig: Rig) {
    let (matrix, expected) = compact_at_the_second_try(&rig, std::iter::repeat_n(0..1, 700)).await;
    assert_eq!(matrix.snapshot().await.unwrap().len(), expected.len());
}

/// Makes a compaction fail for lack of memory, and waits for one to succeed after edits of these rows. Returns the matrix
/// and its model.
async fn compact_at_the_second_try(
    rig: &Rig,
    later: impl Iterator<Item = Range<u32>>,
) -> (LiveMatrix<f32>, Entries<f32>) {
    let first = full_rows(0..ORDER, 1.0);
    let csr_bytes = 8 * first.len();
    // The CPU does not count the first base, which is the application's own memory.
    let budget = if rig.backend() == Backend::Cpu { 0 } else { csr_bytes } + 2 * csr_bytes;
    let executor = rig.builder.clone().max_device_bytes(budget).build().unwrap();
    let matrix = executor.live_matrix(&csr((ORDER, ORDER), &first)).await.unwrap();
    let ballast = executor.call((), |graph, ()| graph.fill::<sparsedag::Array<u8>>(&[1_800_000], 0)).await.unwrap();

    let (editor, mut model) = (Editor::new(&executor, 1 << 20).await, keyed(&first));
    let mut edit = |rows| {
        let changes = adding((ORDER, ORDER), full_rows(rows, 2.0));
        changes.apply_to(&mut model);
        editor.run(&matrix, &changes)
    };
    edit(0..45).await.unwrap();
    until(&executor, |stats| stats.compactions_failed == 1).await;
    assert!(matches!(matrix.snapshot().await.unwrap().to_csr().await, Err(Error::OutOfMemory { .. })));
    drop(ballast);
    for rows in later {
        edit(rows).await.unwrap();
    }
    until(&executor, |stats| stats.compactions > 0).await;
    (matrix, listed(&model))
}

//! A matrix's entries as expressions, and matrices made of arrays.

use rand::Rng;
use sparsedag::num_complex::Complex64;
use sparsedag::{Array, Binary, Bound, Cause, Coo, Csc, Csr, Expr, Fault, Graph, Host, Keep, Reduce, Scalar, Triplets};

use crate::support::formats::{Format, by_row, sketched, transposed};
use crate::support::model::{self, Entries};
use crate::support::numeric::Naive;
use crate::support::{Rig, assert_fault, assert_same, coo, csr, is_brief, rng, triplets};

on_every_backend!(
    every_format_is_mapped_filtered_and_resized,
    every_format_is_banded_pruned_and_summed,
    any_format_merges_with_any_other,
    every_format_has_a_diagonal_row_lengths_and_a_product,
    listed_rows_have_lengths,
    any_format_masks_any_other,
    values_are_looked_up_in_every_format,
    rows_have_extremes,
    rows_keep_their_greatest_entries,
    rows_of_every_length_keep_their_greatest_entries,
    a_few_entries_find_their_lines,
    finding_lines_never_needs_more_for_a_smaller_matrix,
    matrices_stack_and_permute,
    bad_arrays_make_no_matrix,
    an_upsert_replaces_and_inserts,
    a_chain_of_sums_never_outgrows_its_shape,
);

const SHAPE: (u32, u32) = (70, 150);

fn sample(seed: u64, len: usize) -> Entries<f32> {
    model::random_sorted(&mut rng(seed), SHAPE, len)
}

fn kept(entries: &[(u32, u32, f32)], keeps: impl Fn(u32, u32, f32) -> bool) -> Entries<f32> {
    entries.iter().copied().filter(|&(row, col, value)| keeps(row, col, value)).collect()
}

async fn check_changes<M: Format<Element = f32, Of<i64>: Format>>(rig: &Rig) {
    for len in [0, 7000] {
        let (input, format) = (sample(1, len), std::any::type_name::<M>());
        let matrix = M::of(SHAPE, &input);
        let mapped = sketched(rig, [&matrix], |graph, [m]| {
            graph.with_values(
                m,
                (m.values() * 8.0).cast::<i64>() + (1000 * m.rows() + m.cols() + m.col_count()).cast::<i64>(),
            )
        });
        let expected =
            input.iter().map(|&(row, col, value)| (row, col, (value * 8.) as i64 + i64::from(1000 * row + col + 150)));
        assert_eq!(mapped.await, (SHAPE, expected.collect()), "{format}");

        let filtered =
            sketched(rig, [&matrix], |graph, [m]| graph.filter(m, m.values().gt(0.0) & m.rows().lt(m.cols()))).await;
        assert_eq!(filtered, (SHAPE, kept(&input, |row, col, value| value > 0. && row < col)), "{format}");

        for (rows, cols) in [(40, 200), (90, 33), (0, 0)] {
            let resized = sketched(rig, [&matrix], |graph, [m]| graph.resize(m, (rows, cols))).await;
            assert_eq!(resized, ((rows, cols), kept(&input, |row, col, _| row < rows && col < cols)), "{format}");
        }
    }
}

async fn every_format_is_mapped_filtered_and_resized(rig: Rig) {
    check_changes::<Triplets<f32>>(&rig).await;
    check_changes::<Coo<f32>>(&rig).await;
    check_changes::<Csr<f32>>(&rig).await;
    check_changes::<Csc<f32>>(&rig).await;
}

async fn every_format_is_banded_pruned_and_summed(rig: Rig) {
    async fn check<M: Format<Element = f32, Sorted: Format>>(rig: &Rig, len: usize) {
        let input = sample(9, len);
        let matrix = M::of(SHAPE, &input);
        let band = sketched(rig, [&matrix], |graph, [m]| graph.band(m, -3..20)).await;
        assert_eq!(band, (SHAPE, kept(&input, |row, col, _| col + 3 >= row && col < row + 20)));
        let upper = sketched(rig, [&matrix], |graph, [m]| graph.band(m, 1..)).await;
        assert_eq!(upper.1, kept(&input, |row, col, _| col > row));
        let pruned = rig.prune(&matrix, 0.5).await.unwrap().fetch().await;
        assert_eq!(pruned, (SHAPE, kept(&input, |_, _, value| value.abs() > 0.5)));
        assert_eq!(rig.coalesce(&matrix, Reduce::Max).await.unwrap().fetch().await, (SHAPE, input.clone()));

        let other = sample(10, len / 2);
        let (operands, sum) = ([&matrix, &M::of(SHAPE, &other)], model::elementwise(Binary::Add, &input, &other));
        assert_eq!(sketched(rig, operands, |graph, both| graph.sum(&both)).await.1, sum);
        let joined =
            sketched(rig, operands, |graph, both| graph.concat_entries(&both).and_then(|all| graph.to_coo(all)));
        assert_eq!(joined.await.1, sum);

        // Keys and an analysis follow the order of the stored values.
        let by_keys = sketched(rig, [&matrix], |graph, [m]| {
            let (rows, cols) = graph.keys(m).and_then(|keys| graph.coordinates(keys))?;
            graph.triplets(rows, cols, m.values(), m)
        });
        assert_eq!(by_keys.await, (SHAPE, input.clone()));
        let assembled = sketched(rig, [&matrix], |graph, [m]| {
            graph.analyse(m).and_then(|pattern| graph.assemble(pattern, m.values(), Reduce::Sum))
        });
        assert_eq!(assembled.await, (SHAPE, input));
    }
    for len in [0, 7000] {
        check::<Triplets<f32>>(&rig, len).await;
        check::<Coo<f32>>(&rig, len).await;
        check::<Csr<f32>>(&rig, len).await;
        check::<Csc<f32>>(&rig, len).await;
    }
    let outside = triplets((2, 2), &[(0, 0, 1), (0, 2, 1)]);
    assert_fault(rig.call(&outside, |graph, m| graph.band(m, ..=0)).await, "band", Fault::OutOfRange, 1);
}

async fn any_format_merges_with_any_other(rig: Rig) {
    async fn check<A: Format<Element = f32, Sorted: Format>, B: Format<Element = f32>>(rig: &Rig) {
        for len in [3000, 40] {
            let (left, right) = (sample(11, len), sample(12, 2000));
            let (a, b) = (A::of(SHAPE, &left), B::of(SHAPE, &right));
            let difference = model::elementwise(Binary::Sub, &left, &right);
            assert_eq!(rig.sub(&a, &b).await.unwrap().fetch().await, (SHAPE, difference.clone()));

            let counts = rig.call((&a, &b), |graph, (a, b)| graph.count_union(a, b)).await.unwrap();
            let by_column = std::any::type_name::<A>().contains("Csc");
            let expected =
                if by_column { lengths(SHAPE.1, &transposed(&difference)) } else { lengths(SHAPE.0, &difference) };
            assert_eq!(counts.to_host().await.unwrap().into_vec(), expected);
        }
    }
    async fn with_each<A: Format<Element = f32, Sorted: Format>>(rig: &Rig) {
        check::<A, Triplets<f32>>(rig).await;
        check::<A, Csr<f32>>(rig).await;
        check::<A, Csc<f32>>(rig).await;
        let input = sample(13, 3000);
        let matrix = A::of(SHAPE, &input);
        let shifted =
            sketched(rig, [&matrix], |graph, [a]| graph.sparse_eye(a, 2f32).and_then(|eye| graph.add(a, eye)));
        let eye = Vec::from_iter((0..SHAPE.0).map(|i| (i, i, 2.)));
        assert_eq!(shifted.await.1, model::elementwise(Binary::Add, &input, &eye));
    }
    with_each::<Triplets<f32>>(&rig).await;
    with_each::<Coo<f32>>(&rig).await;
    with_each::<Csr<f32>>(&rig).await;
    with_each::<Csc<f32>>(&rig).await;
}

fn lengths<T>(rows: u32, entries: &[(u32, u32, T)]) -> Vec<u32> {
    (0..rows).map(|row| entries.iter().filter(|entry| entry.0 == row).count() as u32).collect()
}

async fn every_format_has_a_diagonal_row_lengths_and_a_product(rig: Rig) {
    async fn check<M: Format<Element = i64>>(rig: &Rig, shape: (u32, u32), len: usize) {
        let input = model::random_sorted::<i64>(&mut rng(14), shape, len);
        let (matrix, mut sketch) = (M::of(shape, &input), rig.sketch());
        let m = sketch.given(&matrix, matrix.tight_bound());
        let diagonal = sketch.diagonal(m).and_then(|diagonal| sketch.output("diagonal", diagonal)).unwrap();
        let counts = sketch.row_lengths(m).and_then(|counts| sketch.output("lengths", counts)).unwrap();
        let outputs = sketch.run().await.unwrap();
        let stored = |i| input.iter().find(|entry| (entry.0, entry.1) == (i, i)).map_or(0, |entry| entry.2);
        assert_eq!(outputs.host(diagonal).unwrap().into_vec(), Vec::from_iter((0..shape.0.min(shape.1)).map(stored)));
        assert_eq!(outputs.host(counts).unwrap().into_vec(), lengths(shape.0, &input));

        let mut expected = vec![0i64; shape.0 as usize];
        for &(row, col, value) in &input {
            expected[row as usize] = expected[row as usize].wrapping_add(value.wrapping_mul(col.into()));
        }
        let product = rig.spmv(&matrix, &Array::new((0..shape.1.into()).collect()).unwrap()).await.unwrap();
        assert_eq!(product.to_host().await.unwrap().into_vec(), expected);
    }
    for (shape, len) in [((70, 150), 5000), ((90, 17), 800), ((3, 0), 0)] {
        check::<Triplets<i64>>(&rig, shape, len).await;
        check::<Coo<i64>>(&rig, shape, len).await;
        check::<Csr<i64>>(&rig, shape, len).await;
        check::<Csc<i64>>(&rig, shape, len).await;
    }

    let mut sketch = rig.sketch();
    let repeats = sketch.unsorted(&triplets((2, 2), &[(1, 1, Complex64::I); 2]));
    let pairs = (sketch.row_lengths(repeats).unwrap(), sketch.diagonal(repeats).unwrap());
    assert_eq!(sketch.eval_pairs(pairs).await.unwrap(), [(0, Complex64::ZERO), (2, 2. * Complex64::I)]);
}

async fn listed_rows_have_lengths(rig: Rig) {
    let input = model::random_sorted::<f32>(&mut rng(15), (70, 150), 400);
    let matrix = csr((70, 150), &input);
    let lengths_at = async |rows: &[u32], kept: u32| {
        let mut sketch = rig.sketch();
        let (whole, rows, kept) =
            (sketch.given(&matrix, matrix.tight_bound()), sketch.array(rows), sketch.scalar(kept));
        let counted = sketch.select_rows(whole, Expr::new(0)..Expr::new(kept)).unwrap();
        let found = sketch.row_lengths_at(counted, rows).unwrap();
        sketch.eval(found).await.map(Host::<Array<u32>>::into_vec)
    };
    let (all, rows) = (lengths(70, &input), Vec::from_iter((0..1500).map(|i| i * 37 % 70)));
    assert_eq!(lengths_at(&rows, 70).await.unwrap(), Vec::from_iter(rows.iter().map(|&row| all[row as usize])));
    assert!(lengths_at(&[], 0).await.unwrap().is_empty());
    assert_fault(lengths_at(&[3, u32::MAX, 70], 70).await, "row_lengths_at", Fault::OutOfRange, 1);
    assert_fault(lengths_at(&[3, 8, 9], 9).await, "row_lengths_at", Fault::OutOfRange, 2);
}

#[test]
fn compressed_matrices_are_made_of_sorted_entries() {
    let input = sample(15, 500);
    let by_column = transposed(&input).into_iter().map(|(col, row, value)| (row, col, value));
    assert_eq!(Csc::from_entries(SHAPE, by_column).unwrap().as_host(), Csc::of(SHAPE, &input).as_host());
    assert_eq!(Csr::from_entries(SHAPE, input.clone()).unwrap().as_host(), Csr::of(SHAPE, &input).as_host());

    let refusal = |second| Csc::from_entries((2, 3), [(1, 1, 0), second]).unwrap_err();
    assert_eq!(refusal((1, 0, 0)).cause(), Some(&Fault::Unsorted.at(1)));
    assert_eq!(refusal((1, 1, 0)).cause(), Some(&Fault::Duplicate.at(1)));
    assert_eq!(refusal((0, 3, 0)).to_string(), "entry 1 is out of range: the column is 3, but must be below 3");
}

async fn check_mask<M: Format<Element = f32, Sorted: Format>, K: Format<Element = bool>>(rig: &Rig) {
    let (input, pattern) =
        (sample(2, 3000), Vec::from_iter(sample(3, 4000).into_iter().map(|(row, col, _)| (row, col, false))));
    for keep in [Keep::Inside, Keep::Outside] {
        let (matrix, mask, mut sketch) = (M::of(SHAPE, &input), K::of(SHAPE, &pattern), rig.sketch());
        let (matrix, mask) = (sketch.given(&matrix, matrix.tight_bound()), sketch.given(&mask, mask.tight_bound()));
        let masked = sketch.masked(matrix, mask, keep).unwrap();
        let expected =
            kept(&input, |row, col, _| pattern.binary_search(&(row, col, false)).is_ok() == (keep == Keep::Inside));
        assert_eq!(
            Format::read(sketch.eval(masked).await.unwrap()),
            (SHAPE, expected),
            "{}",
            std::any::type_name::<(M, K)>()
        );
    }
}

async fn any_format_masks_any_other(rig: Rig) {
    async fn by_each<M: Format<Element = f32, Sorted: Format>>(rig: &Rig) {
        check_mask::<M, Triplets<bool>>(rig).await;
        check_mask::<M, Coo<bool>>(rig).await;
        check_mask::<M, Csr<bool>>(rig).await;
        check_mask::<M, Csc<bool>>(rig).await;
    }
    by_each::<Triplets<f32>>(&rig).await;
    by_each::<Csr<f32>>(&rig).await;
    by_each::<Csc<f32>>(&rig).await;
}

async fn check_look_ups<M: Format<Element = f32>>(rig: &Rig) {
    let (input, rng) = (sample(4, 3000), &mut rng(5));
    let mut positions = Vec::from_iter((0..2000).map(|_| (rng.random_range(0..SHAPE.0), rng.random_range(0..SHAPE.1))));
    let look_up = async |positions: &[(u32, u32)]| {
        let (matrix, mut sketch) = (M::of(SHAPE, &input), rig.sketch());
        let (matrix, (rows, cols)) = (sketch.given(&matrix, matrix.tight_bound()), sketch.pairs(positions));
        let found = sketch.values_at(matrix, rows, cols, -9.0).unwrap();
        sketch.eval_array(found).await
    };
    let stored =
        |&position: &(u32, u32)| input.iter().find(|entry| (entry.0, entry.1) == position).map_or(-9., |entry| entry.2);
    assert_same(&look_up(&positions).await.unwrap(), &Vec::from_iter(positions.iter().map(stored)), "found");
    positions[1500] = (SHAPE.0, 0);
    assert_fault(look_up(&positions).await, "values_at", Fault::OutOfRange, 1500);
}

async fn values_are_looked_up_in_every_format(rig: Rig) {
    check_look_ups::<Triplets<f32>>(&rig).await;
    check_look_ups::<Coo<f32>>(&rig).await;
    check_look_ups::<Csr<f32>>(&rig).await;
    check_look_ups::<Csc<f32>>(&rig).await;
}

async fn rows_have_extremes(rig: Rig) {
    async fn check<M: Format<Element = f32>>(rig: &Rig) {
        let matrix = M::of((4, 3), &[(0, 0, -5.), (0, 2, -3.), (2, 0, 0.), (2, 1, -0.), (3, 0, f32::NAN), (3, 1, 1.)]);
        let mut sketch = rig.sketch();
        let matrix = sketch.given(&matrix, matrix.tight_bound());
        let extremes = (sketch.row_minima(matrix).unwrap(), sketch.row_maxima(matrix).unwrap());
        let (minima, maxima): (Vec<_>, Vec<_>) = sketch.eval_pairs(extremes).await.unwrap().into_iter().unzip();
        assert_same(&minima, &[-5., f32::INFINITY, -0., f32::NAN], "minima");
        assert_same(&maxima, &[-3., f32::NEG_INFINITY, 0., f32::NAN], "maxima");
    }
    check::<Triplets<f32>>(&rig).await;
    check::<Csr<f32>>(&rig).await;
    check::<Csc<f32>>(&rig).await;
}

async fn matrices_stack_and_permute(rig: Rig) {
    let (a, b) = (csr((2, 3), &[(0, 1, 1), (1, 2, 2)]), csr((1, 3), &[(0, 0, 3)]));
    let stacked = sketched(&rig, [&a, &b], |graph, [a, b]| {
        let shape = (a.row_count() + b.row_count(), a.col_count());
        let top = graph.triplets(a.rows(), a.cols(), a.values(), shape.clone())?;
        let bottom = graph.triplets(b.rows() + a.row_count(), b.cols(), b.values(), shape)?;
        graph.concat_entries(&[top, bottom])
    });
    assert_eq!(stacked.await, ((3, 3), vec![(0, 1, 1), (1, 2, 2), (2, 0, 3)]));

    let mirrored = sketched(&rig, [&a], |graph, [a]| {
        let reversed = a.col_count() - 1 - a.each_col();
        graph.triplets(a.rows(), reversed.at(a.cols()), a.values(), a.shape())
    });
    assert_eq!(mirrored.await, ((2, 3), vec![(0, 1, 1), (1, 0, 2)]));
}

async fn bad_arrays_make_no_matrix(rig: Rig) {
    for (cols, fault, index) in [(&[0u32, 3][..], Fault::OutOfRange, 1), (&[0], Fault::Unmatched, 1)] {
        let mut sketch = rig.sketch();
        let (rows, cols) = (sketch.array(&[0u32, 2]), sketch.array(cols));
        let matrix = sketch.triplets(rows, cols, rows, (3, 3)).unwrap();
        assert_fault(sketch.eval(matrix).await, "triplets", fault, index);
    }

    let mut sketch = rig.sketch();
    let rows = sketch.array(&[0u32]);
    let foreign = rig.sketch().scalar(3u32);
    let refused = sketch.triplets(rows, rows, rows, (foreign, 3)).unwrap_err();
    assert_eq!((refused.node(), refused.cause()), (Some("shape of triplets#1"), Some(&Cause::ForeignHandle)));
    assert_eq!(sketch.dag().node_count(), 1);

    let outside = sketch.unsorted(&triplets((2, 2), &[(0, 0, 1), (0, 2, 1)]));
    assert_fault(sketch.compute(outside.rows()).await, "eval", Fault::OutOfRange, 1);
}

async fn an_upsert_replaces_and_inserts(rig: Rig) {
    async fn check<M: Format<Element = f32, Sorted = M>>(rig: &Rig) {
        let (old, new) = (sample(6, 5000), sample(7, 3000));
        let expected = model::coalesce(&[&old[..], &new].concat(), Reduce::Last);
        let (_, found) =
            sketched(rig, [&M::of(SHAPE, &old), &M::of(SHAPE, &new)], |graph, [a, b]| graph.upsert(a, b)).await;
        assert_same(&found, &expected, std::any::type_name::<M>());
    }
    check::<Coo<f32>>(&rig).await;
    check::<Csr<f32>>(&rig).await;
}

async fn a_chain_of_sums_never_outgrows_its_shape(rig: Rig) {
    let input = Vec::from_iter(sample(8, 9000).into_iter().map(|(row, col, _)| (row, col, 1i64)));
    let expected = (SHAPE, Vec::from_iter(input.iter().map(|&(row, col, _)| (row, col, 1 << 34))));
    let matrix = csr(SHAPE, &input);
    let added =
        sketched(&rig, [&matrix], |graph, [m]| (0..34).try_fold(m.into(), |m: sparsedag::Node<_>, _| graph.add(m, m)));
    assert_eq!(added.await, expected);

    let mut sketch = rig.sketch();
    let m = sketch.sorted(&coo(SHAPE, &input));
    sketch.pin(m);
    let summed = (0..34).try_fold(m.into(), |m: sparsedag::Node<_>, _| sketch.sum(&[m, m])).unwrap();
    assert_eq!(sketch.eval_entries(summed).await.unwrap(), expected.1);
}

async fn finding_lines_never_needs_more_for_a_smaller_matrix(rig: Rig) {
    let bytes = async |entries| {
        let mut graph = Graph::new();
        let a = graph.input::<Csr<f32>>("a", Bound::new((2000, 2000), entries));
        let ids = graph.input::<Array<u32>>("ids", Bound::array(100_000));
        graph.output("rows", a.rows().at(ids)).unwrap();
        rig.compile(&graph).await.unwrap().summary().bytes
    };
    assert!(bytes(700_000).await <= bytes(1_000_000).await);
    assert_eq!(bytes(1_000_000).await, bytes(4_000_000).await);
}

async fn a_few_entries_find_their_lines(rig: Rig) {
    let entries = sample(1, 300);
    let (by_row, by_col) = (Csr::of(SHAPE, &entries), Csc::of(SHAPE, &entries));
    let (last, mut cols) = (entries.len() as u32 - 1, Vec::from_iter(entries.iter().map(|entry| entry.1)));
    cols.sort();
    for ids in [vec![], vec![last, 0, 17], Vec::from_iter((0..=last).rev())] {
        let mut sketch = rig.sketch();
        let (a, b, at) =
            (sketch.given(&by_row, by_row.bound()), sketch.given(&by_col, by_col.bound()), sketch.array(&ids));
        let both = Graph::eval(&mut sketch, 1000 * a.rows().at(at) + b.cols().at(at)).unwrap();
        let found = sketch.eval_array(both).await.unwrap();
        assert!(found.into_iter().eq(ids.iter().map(|&id| 1000 * entries[id as usize].0 + cols[id as usize])));
    }
    let beyond = async |is_guarded| {
        let mut sketch = rig.sketch();
        let (a, at) = (sketch.given(&by_row, by_row.bound()), sketch.array(&[0, last + 1]));
        let rows = if is_guarded { at.le(last).select(a.rows().at(at), 99) } else { a.rows().at(at) };
        let rows = Graph::eval(&mut sketch, rows).unwrap();
        sketch.eval_array(rows).await
    };
    assert_eq!(beyond(true).await.unwrap(), [entries[0].0, 99]);
    assert_fault(beyond(false).await, "eval#", Fault::OutOfRange, 1);
}

/// Short rows, rows of one chunk and rows of several each have their own code.
async fn rows_of_every_length_keep_their_greatest_entries(rig: Rig) {
    async fn check<T: Naive>(rig: &Rig, k: u32, value: impl Fn(i32) -> T) {
        let (rng, shape) = (&mut rng(k.into()), (90, 30_000));
        let lengths = (0..70).chain([257, 2048, 2049, 63, 5000, 0, 64, 65, 64, 21_000, 65]);
        let positions = (0..).zip(lengths).flat_map(|(row, len)| (0..len).map(move |col| (row, col)));
        let entries = Vec::from_iter(positions.map(|(row, col)| (row, col, value(rng.random()))));
        let best = entries.chunk_by(|a, b| a.0 == b.0).flat_map(|row| {
            let mut row = row.to_vec();
            row.sort_by(|a, b| b.2.partial_cmp(&a.2).unwrap());
            row.into_iter().take(k as usize)
        });
        let found = sketched(rig, [&csr(shape, &entries)], |graph, [matrix]| graph.top_k_by_row(matrix, k)).await;
        assert_same(&found.1, &by_row(best.collect()), (T::DTYPE, k));
    }
    for k in [3, 0, 64, 2048, 4321].into_iter().take(if is_brief() { 1 } else { 5 }) {
        check(&rig, k, |bits| bits as f32).await;
        check(&rig, k, |bits| f64::from(bits % 2) * -0.).await;
        check(&rig, k, |bits| i64::from(bits % 9) << 40).await;
        check(&rig, k, |bits| bits as i8).await;
        check(&rig, k, |bits| bits as u16).await;
    }
}

async fn rows_keep_their_greatest_entries(rig: Rig) {
    async fn check<M: Format<Element = f32>>(rig: &Rig, entries: &Entries<f32>, k: u32) {
        let matrix = M::of(SHAPE, entries);
        let best = entries.chunk_by(|a, b| a.0 == b.0).flat_map(|row| {
            let mut row = row.to_vec();
            // The model's `Triplets` are stored backwards, and ties go to the earlier entry.
            if std::any::type_name::<M>().contains("Triplets") {
                row.reverse();
            }
            row.sort_by(|a, b| b.2.total_cmp(&a.2));
            row.into_iter().take(k as usize)
        });
        let best = by_row(best.collect());
        let found = sketched(rig, [&matrix], |graph, [matrix]| graph.top_k_by_row(matrix, k)).await;
        assert_same(&found.1, &best, k);
        let found = rig.call((&matrix, &Scalar::new(k)), |graph, (matrix, k)| graph.top_k_by_row(matrix, k));
        assert_same(&found.await.unwrap().fetch().await.1, &best, k);
    }
    for (len, k) in [(300, 3), (0, 2), (300, 0), (7000, 1), (7000, 20), (300, u32::MAX)]
        .into_iter()
        .take(if is_brief() { 1 } else { 6 })
    {
        let values = [1., -2., f32::NAN, 1., 5., f32::NEG_INFINITY, 0.5].into_iter().cycle();
        let entries =
            Vec::from_iter(sample(1, len).into_iter().zip(values).map(|((row, col, _), value)| (row, col, value)));
        check::<Triplets<f32>>(&rig, &entries, k).await;
        check::<Coo<f32>>(&rig, &entries, k).await;
        check::<Csr<f32>>(&rig, &entries, k).await;
        check::<Csc<f32>>(&rig, &entries, k).await;
    }
}

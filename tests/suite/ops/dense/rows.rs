//! Making, changing and taking rows of a dense array.

use sparsedag::{Fault, Pass, Result};

use crate::support::{Rig, assert_fault};

on_every_backend!(a_row_is_repeated, the_first_rows_are_taken, one_row_is_replaced, a_loop_writes_rows_in_place);

async fn a_row_is_repeated(rig: Rig) {
    for (len, count) in [(0, 2), (3, 0), (1, 1), (1025, 3)] {
        let (mut sketch, row) = (rig.sketch(), Vec::from_iter(0..len as u16));
        let given = sketch.array(&row);
        let rows = sketch.broadcast_rows(given, count).unwrap();
        let rows = sketch.eval(rows).await.unwrap();
        assert_eq!((&*rows.shape(), rows.as_slice()), (&[count, len][..], &row.repeat(count as usize)[..]));
    }
    let mut sketch = rig.sketch();
    let given = sketch.array(&[1, 2, 3]);
    let counted = sketch.compact(given, given.gt(1)).unwrap();
    let rows = sketch.broadcast_rows(counted, 2).unwrap();
    assert_fault(sketch.eval(rows).await, "broadcast_rows", Fault::Unmatched, 2);
}

async fn the_first_rows_are_taken(rig: Rig) {
    let elements = Vec::from_iter(0..24i64);
    for (count, kept) in [(0, 0), (3, 3), (4, 4), (9, 4)] {
        let mut sketch = rig.sketch();
        let (dense, count) = (sketch.dense(&[4, 2, 3], &elements), sketch.scalar(count));
        let rows = sketch.first_rows(dense, count).unwrap();
        let rows = sketch.eval(rows).await.unwrap();
        assert_eq!((&*rows.shape(), rows.as_slice()), (&[kept, 2, 3][..], &elements[..6 * kept as usize]));
    }
}

async fn one_row_is_replaced(rig: Rig) {
    let replace = async |index: u32, row: &[u8]| -> Result<_> {
        let mut sketch = rig.sketch();
        let (dense, index, row) = (sketch.dense(&[2, 3], &[1, 2, 3, 4, 5, 6]), sketch.scalar(index), sketch.array(row));
        let changed = sketch.with_row(dense, index, row)?;
        Ok(sketch.compute(changed + 10 * dense).await?.into_vec())
    };
    assert_eq!(replace(0, &[7, 8, 9]).await.unwrap(), [17, 28, 39, 44, 55, 66]);
    assert_eq!(replace(1, &[7, 8, 9]).await.unwrap(), [11, 22, 33, 47, 58, 69]);
    assert_fault(replace(0, &[7, 8]).await, "with_row", Fault::Unmatched, 2);
    let error = replace(u32::MAX, &[7, 8, 9]).await.unwrap_err();
    assert!(error.to_string().ends_with("the row is 4294967295, but must be below 2"), "{error}");
}

async fn a_loop_writes_rows_in_place(rig: Rig) {
    const LEN: usize = 2000;
    let (mut sketch, first) = (rig.sketch(), Vec::from_iter((0..LEN).map(|i| i as f64)));
    let given = sketch.array(&first);
    let table = sketch.broadcast_rows(given, 16).unwrap();
    // Each row is the sum of all those before it.
    let filled = sketch.repeat((1, table), 15, |body, (j, table)| {
        let sums = body.first_rows(table, j)?.by_col().sum();
        Ok(Pass::new((j + 1, body.with_row(table, j, sums)?)))
    });
    let table = sketch.output("table", filled.unwrap().state.1).unwrap();

    let scratch = rig.compile(&sketch).await.unwrap().summary().workspace_bytes;
    assert!(scratch < 2 * 16 * LEN * size_of::<f64>(), "{scratch} bytes hold more than the table that it starts with");
    let expected = (0..16).flat_map(|row: i32| first.iter().map(move |x| x * 2f64.powi(row.max(1) - 1)));
    assert_eq!(sketch.run().await.unwrap().host(table).unwrap().into_vec(), Vec::from_iter(expected));
}

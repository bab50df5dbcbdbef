//! A range error gives the value and the limit, in the same words on every backend.

use std::fmt::Debug;

use sparsedag::algorithms::{breadth_first, shortest_paths};
use sparsedag::num_complex::{Complex32, Complex64};
use sparsedag::{Array, Coo, Csc, Fault, GatherOptions, Keep, Pass, Reduce, Result, Triplets};

use crate::support::{Rig, csr, triplets};

on_every_backend!(
    a_position_names_its_row_or_its_column,
    the_first_of_many_bad_entries_gives_its_own_value,
    indices_print_as_they_are,
    selections_name_the_line,
    keys_and_levels,
    a_value_that_does_not_fit_names_the_type,
    generators,
    positions_and_offsets,
    bodies_hand_the_value_up,
    a_search_names_its_source,
);

#[track_caller]
fn assert_ends<T: Debug>(result: Result<T>, ending: &str) {
    let error = result.unwrap_err();
    let cause = error.cause().unwrap().to_string();
    assert_eq!(cause, ending, "{error}");
    assert!(error.to_string().ends_with(ending), "{error}");
}

#[track_caller]
fn assert_outside<T: Debug>(result: Result<T>, entry: usize, detail: &str) {
    assert_eq!(result.as_ref().unwrap_err().cause(), Some(&Fault::OutOfRange.at(entry)));
    assert_ends(result, &format!("entry {entry} is out of range: {detail}"));
}

/// Runs a sketch whose one output is the block's value.
macro_rules! run {
    ($rig:expr, |$sketch:ident| $made:expr) => {{
        let mut $sketch = $rig.sketch();
        let made = $made.unwrap();
        $sketch.eval(made).await
    }};
}

async fn a_position_names_its_row_or_its_column(rig: Rig) {
    let cases = [
        ((3, 5), (4, 1), "the row is 4, but must be below 3"),
        ((5, 3), (1, 4), "the column is 4, but must be below 3"),
        ((3, 5), (u32::MAX, 9), "the row is 4294967295, but must be below 3"),
        ((3, 0), (1, 0), "the column is 0, but must be below 0"),
    ];
    for (shape, (row, col), detail) in cases {
        let (bad, empty) = (triplets(shape, &[(row, col, 1f32)]), triplets::<f32>(shape, &[]));
        assert_outside(Coo::new(shape, vec![row], vec![col], vec![1f32]), 0, detail);
        assert_outside(rig.coalesce(&bad, Reduce::Sum).await, 0, detail);
        assert_outside(rig.add(&empty, &bad).await, 0, detail);
        macro_rules! check {
            (|$sketch:ident, $matrix:ident = $data:ident| $made:expr) => {
                let result = run!(rig, |$sketch| {
                    let $matrix = $sketch.unsorted(&$data);
                    $made
                });
                assert_outside(result, 0, detail);
            };
        }
        check!(|sketch, matrix = bad| sketch.to_csr(matrix));
        check!(|sketch, matrix = bad| sketch.to_csc(matrix));
        check!(|sketch, matrix = bad| sketch.keys(matrix));
        check!(|sketch, mask = bad| {
            let matrix = sketch.unsorted(&empty);
            sketch.to_csc(matrix).and_then(|by_column| sketch.masked(by_column, mask, Keep::Inside))
        });
        check!(|sketch, matrix = empty| {
            let (rows, cols) = (sketch.array(&[row]), sketch.array(&[col]));
            let by_column = sketch.to_csc(matrix).unwrap();
            sketch.values_at(by_column, rows, cols, 0f32)
        });
        check!(|sketch, matrix = empty| {
            let (rows, cols) = (sketch.array(&[row]), sketch.array(&[col]));
            sketch.values_at(matrix, rows, cols, 0f32)
        });
    }
    let by_column = Csc::new((3, 1), vec![0, 1], vec![7], vec![1f32]);
    assert_outside(by_column, 0, "the row is 7, but must be below 3");
}

async fn the_first_of_many_bad_entries_gives_its_own_value(rig: Rig) {
    for (len, first) in [(3000, 1234), (200_000, 0), (200_000, 70_001)] {
        let numbers = Vec::from_iter((0..len).map(|i| if i < first { i % 100 } else { 1_000_000 - i }));
        let (entry, value) = (first as usize, 1_000_000 - first);
        let below = |what: &str| format!("{what} is {value}, but must be below 100");
        let matrix = Triplets::new((1, 100), vec![0; len as usize], numbers.clone(), vec![1f32; len as usize]).unwrap();
        assert_outside(rig.coalesce(&matrix, Reduce::Sum).await, entry, &below("the column"));
        assert_outside(rig.add(&matrix, &matrix).await, entry, &below("the column"));
        macro_rules! check {
            ($detail:expr, |$sketch:ident, $table:ident, $indices:ident| $made:expr) => {
                let result = run!(rig, |$sketch| {
                    let ($table, $indices) = ($sketch.array(&[0u32; 100]), $sketch.array(&numbers));
                    $made
                });
                assert_outside(result, entry, &$detail);
            };
        }
        check!(below("the index"), |sketch, table, indices| sketch.gather(table, indices));
        check!(below("the index"), |sketch, table, indices| sketch.scatter(table, indices, 1u32, Reduce::Max));
        check!(below("the index"), |sketch, table, indices| Result::<_>::Ok(sketch.node(table.at(indices + 0) + 1)));
        check!(below("it"), |sketch, _table, indices| sketch.histogram(indices, 100));
        let too_large = format!("{value} does not fit in u8, which holds 0 to 255");
        check!(too_large, |sketch, _table, indices| sketch.cast::<u8, _>(indices));
    }
}

async fn indices_print_as_they_are(rig: Rig) {
    macro_rules! check {
        ($($index:expr => $detail:expr,)*) => {$(
            let gathered = run!(rig, |sketch| {
                let (table, indices) = (sketch.array(&[1f32; 10]), sketch.array(&[9, $index]));
                sketch.gather(table, indices)
            });
            let cause = gathered.as_ref().unwrap_err().cause().unwrap();
            assert_eq!((cause.value(), cause.limit()), (Some($index.into()), Some(10)));
            assert_outside(gathered, 1, $detail);
        )*};
    }
    check! {
        -1i32 => "the index is -1, but must be at least 0 and below 10",
        i64::MIN => "the index is -9223372036854775808, but must be at least 0 and below 10",
        (1i64 << 32) => "the index is 4294967296, but must be below 10",
        u32::MAX => "the index is 4294967295, but must be below 10",
        u64::MAX => "the index is 18446744073709551615, but must be below 10",
    }
    let gathered = run!(rig, |sketch| {
        let (table, rows, cols) = (sketch.dense(&[2, 3], &[0u8; 6]), sketch.array(&[1, 1]), sketch.array(&[2, 3]));
        sketch.gather_2d(table, rows, cols, GatherOptions::new())
    });
    assert_outside(gathered, 1, "the column is 3, but must be below 3");
    let gathered = run!(rig, |sketch| {
        let (source, indices) = (sketch.array(&[0u8; 4]), sketch.array(&[0]));
        let source = sketch.truncate(source, 2u32).unwrap();
        sketch.gather_along(source, indices, 0, GatherOptions::new().strided(1, &[(2, 2)]))
    });
    assert_ends(
        gathered,
        "row 2 is needed, but the source ends before it: the source's length is 2, but must be at least 4",
    );
}

async fn selections_name_the_line(rig: Rig) {
    let matrix = triplets((3, 5), &[(0, 0, 1f32)]);
    let rows = run!(rig, |sketch| {
        let (matrix, rows) = (sketch.unsorted(&matrix), sketch.array(&[2u32, 4]));
        sketch.to_csr(matrix).and_then(|matrix| sketch.select_rows(matrix, rows))
    });
    assert_outside(rows, 1, "the row is 4, but must be below 3");
    let cols = run!(rig, |sketch| {
        let (matrix, cols) = (sketch.unsorted(&matrix), sketch.array(&[4u32, 8]));
        sketch.to_csc(matrix).and_then(|matrix| sketch.select_cols(matrix, cols))
    });
    assert_outside(cols, 1, "the column is 8, but must be below 5");
    let range = run!(rig, |sketch| {
        let matrix = sketch.unsorted(&matrix);
        sketch.to_csr(matrix).and_then(|matrix| sketch.select_rows(matrix, 1u32..9))
    });
    assert_outside(range, 2, "the range's end is 9, but must be at most 3");
}

async fn keys_and_levels(rig: Rig) {
    let sorted = run!(rig, |sketch| {
        let (keys, values) = sketch.pairs(&[(1u64, 0u8), (u64::MAX, 0), (1 << 40, 0)]);
        sketch.sort_pairs_on_bits(keys, values, 40).map(|(keys, _)| keys)
    });
    assert_outside(sorted, 1, "it is 18446744073709551615, but must be below 1099511627776");
    let grouped = run!(rig, |sketch| {
        let levels = sketch.array(&[0, 7, 9]);
        sketch.group_by_level(levels).map(|groups| groups.rows)
    });
    assert_outside(grouped, 1, "it is 7, but must be below 3");
}

async fn a_value_that_does_not_fit_names_the_type(rig: Rig) {
    macro_rules! check {
        ($($value:expr => $to:ty, $detail:expr;)*) => {$(
            let by_op = run!(rig, |sketch| {
                let values = sketch.array(&[Default::default(), $value]);
                sketch.cast::<$to, _>(values)
            });
            assert_outside(by_op, 1, $detail);
            let mut sketch = rig.sketch();
            let values = sketch.array(&[Default::default(), $value]);
            assert_outside(sketch.compute(values.cast::<$to>()).await, 1, $detail);
            let mut sketch = rig.sketch();
            let value = sketch.scalar($value);
            assert_outside(sketch.compute(value.cast::<$to>()).await, 0, $detail);
        )*};
    }
    check! {
        -3i8 => u64, "-3 does not fit in u64, which holds 0 to 18446744073709551615";
        u64::MAX => i8, "18446744073709551615 does not fit in i8, which holds -128 to 127";
        2147483648f32 => i32, "2147483648.0 does not fit in i32, which holds -2147483648 to 2147483647";
        65520u16 => sparsedag::half::f16, "65520 does not fit in f16, which holds -65504.0 to 65504.0";
        -1e39f64 => f32, "-1e39 does not fit in f32, which holds -3.4028234663852886e38 to 3.4028234663852886e38";
        f64::NAN => u8, "NaN does not fit in u8, which holds 0 to 255";
    }
    for (real, reported) in [(1.0, "-2e300"), (1e300, "1e300")] {
        let narrowed = run!(rig, |sketch| {
            let values = sketch.array(&[Complex64::new(real, -2e300)]);
            sketch.cast::<Complex32, _>(values)
        });
        let range = "-3.4028234663852886e38 to 3.4028234663852886e38";
        assert_outside(narrowed, 0, &format!("{reported} does not fit in c64, which holds {range}"));
    }
}

async fn generators(rig: Rig) {
    let arange = async |operands: [f64; 3], capacity| {
        run!(rig, |sketch| {
            let [start, stop, step] = operands.map(|operand| sketch.scalar(operand));
            sketch.arange::<u8>(start, stop, step, capacity)
        })
    };
    assert_outside(arange([0.0, 400.0, 100.0], 9).await, 3, "300.0 does not fit in u8, which holds 0 to 255");
    let beyond = "entry 9 is needed, but the capacity ends before it: the range has";
    assert_ends(arange([0.0, 100.0, 1.0], 9).await, &format!("{beyond} 100 steps, and the capacity is 9"));
    let endless = format!("{beyond} 18446744073709551615 steps or more, and the capacity is 9");
    assert_ends(arange([0.0, 1e300, 1e-300], 9).await, &endless);

    let randint = async |low: i64, high: i64| {
        run!(rig, |sketch| {
            let (seed, low, high) = (sketch.scalar(1u64), sketch.scalar(low), sketch.scalar(high));
            sketch.randint::<Array<i8>>(&[4], seed, low, high)
        })
    };
    let beyond = |operand, bound| {
        format!(
            "operand {operand} is a bound that takes the range beyond the result's type: {bound} does not fit in i8, \
             which holds -128 to 127"
        )
    };
    assert_ends(randint(-200, 0).await, &beyond(1, -200));
    assert_ends(randint(0, 129).await, &beyond(2, 129));
    let empty = "operand 2 is an upper bound that leaves the range empty: it is -7, but must be above -5";
    assert_ends(randint(-5, -7).await, empty);
}

async fn positions_and_offsets(rig: Rig) {
    let kept = run!(rig, |sketch| {
        let ((values, flags), positions) =
            (sketch.pairs(&[(1, true), (2, false), (3, true)]), sketch.array(&[0, 1, 7]));
        sketch.compact_at(values, flags, positions)
    });
    assert_ends(kept, "entry 2 has a position that is not the exclusive scan of its flags: it is 7, but must be 1");

    let checked = async |offsets: [u32; 3], cols: [u32; 2]| {
        let [offsets, cols] = [&offsets[..], &cols].map(|numbers| Array::new(numbers.to_vec()).unwrap());
        rig.csr((2, 4), &offsets, &cols, &Array::new(vec![1f32; 2]).unwrap()).await
    };
    for (offsets, at, detail) in [
        ([1, 1, 2], 0, "1, but must be 0"),
        ([0, 9, 2], 2, "2, but must be at least 9"),
        ([0, 1, 3], 2, "3, but must be 2"),
    ] {
        let fault = "of the offsets breaks their rise from 0 to the number of entries";
        assert_ends(checked(offsets, [0, 1]).await, &format!("entry {at} {fault}: it is {detail}"));
    }
    assert_outside(checked([0, 1, 2], [3, 6]).await, 1, "the column is 6, but must be below 4");
}

async fn bodies_hand_the_value_up(rig: Rig) {
    let walked = run!(rig, |sketch| {
        let (table, steps) = (sketch.array(&[0u32; 50]), sketch.array(&Vec::from_iter((0..5000u32).map(|i| i % 7))));
        let outer = sketch.repeat((steps, 0u32), 9, |body, (_, round)| {
            let look_up = |body: &mut sparsedag::Graph| {
                let indices = body.eval(steps * round * 4)?;
                body.gather(table, indices)
            };
            let found = body.branch(round.gt(0), look_up, |body| body.eval(steps + 0))?;
            Ok(Pass::new((found, round + 1)))
        });
        outer.map(|outer| outer.state.0)
    });
    assert_eq!(walked.as_ref().unwrap_err().pass(), Some(3));
    assert_outside(walked, 5, "the index is 60, but must be below 50");
}

async fn a_search_names_its_source(rig: Rig) {
    let edges = csr((10, 10), &[(0, 1, 1f32)]);
    let bound = sparsedag::Bound::new((10, 10), 1);
    let levels = run!(rig, |sketch| {
        let edges = sketch.given(&edges, bound);
        breadth_first(&mut sketch, edges, 5000u32).map(|found| found.state)
    });
    let distances = run!(rig, |sketch| {
        let edges = sketch.given(&edges, bound);
        shortest_paths(&mut sketch, edges, 5000u32).map(|found| found.state)
    });
    for error in [levels.unwrap_err(), distances.unwrap_err()] {
        let message = "node source vertex: entry 0 is out of range: the index is 5000, but must be below 10";
        assert_eq!(error.to_string(), message);
    }
}

//! Files that others wrote, in the folder that `SPARSEDAG_MATRICES` names: `format/`, `real/`, and the
//! tables `expected.tsv` and `algebra.tsv`.

mod solvers;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::{env, fs};

use sparsedag::algorithms::{
    PageRank, UNREACHED, breadth_first, connected_components, count_triangles, pagerank, shortest_paths,
};
use sparsedag::num_complex::Complex64;
use sparsedag::{Binary, Cause, Host, Keep, Number, Outputs, Semiring, Triangle, Triplets, io};

use crate::support::{Rig, Sketch};

on_every_backend_when_asked!(
    "needs SPARSEDAG_MATRICES":
    merges_with_the_transpose_match,
    level_counts_match,
    squares_match,
    triangles_and_components_match,
    searches_match,
    highest_ranks_match,
);

fn folder() -> PathBuf {
    env::var_os("SPARSEDAG_MATRICES").expect("SPARSEDAG_MATRICES should name the folder of public matrices").into()
}

fn load<T: Number>(name: &str) -> Host<Triplets<T>> {
    io::read(folder().join(name)).unwrap().as_host().unwrap()
}

/// A table's cells for one file, by column name.
type Row = HashMap<String, String>;

fn table(name: &str) -> Vec<Row> {
    let table = fs::read_to_string(folder().join(name)).unwrap();
    let mut lines = table.lines().map(|line| line.split('\t').map(String::from));
    let names = lines.next().unwrap();
    let rows: Vec<_> = lines.map(|cells| names.clone().zip(cells).collect()).collect();
    assert!(!rows.is_empty());
    rows
}

#[track_caller]
fn assert_cell(row: &Row, column: &str, found: impl ToString) {
    assert_eq!(found.to_string(), row[column], "{column} of {}", row["file"]);
}

#[track_caller]
fn assert_near_cell(row: &Row, column: &str, found: f64, relative_error: f64) {
    let expected: f64 = row[column].parse().unwrap();
    let is_near = (found - expected).abs() <= relative_error * expected;
    assert!(is_near, "{column} of {} is {found}, not {expected}", row["file"]);
}

fn distinct_positions<T: Number>(matrix: &Host<Triplets<T>>) -> usize {
    matrix.rows().iter().zip(matrix.cols()).collect::<BTreeSet<_>>().len()
}

#[test]
#[ignore = "needs SPARSEDAG_MATRICES"]
fn real_files_have_their_sizes_and_read_back() {
    for row in table("expected.tsv") {
        let matrix = load::<f64>(&row["file"]);
        let sizes = [matrix.shape().0 as usize, matrix.shape().1 as usize, distinct_positions(&matrix)];
        assert_eq!(sizes, ["rows", "cols", "entries"].map(|name| row[name].parse::<usize>().unwrap()), "{row:?}");

        let mut text = Vec::new();
        io::write_to(&mut text, &matrix).unwrap();
        let again = io::Reader::new().read::<f64>(&text[..]).unwrap().as_host().unwrap();
        assert!(again.entries().eq(matrix.entries()), "{row:?}");
    }
}

#[test]
#[ignore = "needs SPARSEDAG_MATRICES"]
fn format_files_have_their_values() {
    // The checksum weighs each value by its position: the sum of value × (10 × row + column), counted from 1.
    let files = [
        ("2col_array", (3, 2), 6, (2119.0, 0.0)),
        ("array_hermitian", (3, 3), 9, (4752.0, 36.0)),
        ("array_symmetric", (3, 3), 9, (4752.0, 0.0)),
        ("banner_leading_spaces", (3, 3), 3, (66.0, 0.0)),
        ("banner_one_percent", (3, 3), 3, (66.0, 0.0)),
        ("coordinate_hermitian_row", (3, 3), 5, (2530.0, 36.0)),
        ("coordinate_skew_symmetric_row", (3, 3), 4, (360.0, 0.0)),
        ("duplicates", (3, 3), 5, (3520.0, 0.0)),
        ("duplicates_explicit_zero", (3, 3), 5, (2530.0, 0.0)),
        ("empty", (3, 4), 0, (0.0, 0.0)),
        ("nist_ex1", (5, 5), 8, (686.895, 0.0)),
        ("nist_ex1_more_freeformat", (5, 5), 8, (686.895, 0.0)),
        ("crlf_freeformat", (5, 5), 8, (686.895, 0.0)),
        ("sprs_complex_general", (2, 2), 3, (152.0, 196.0)),
        ("vector_coordinate", (4, 1), 3, (21917.0, 0.0)),
    ];
    for (name, shape, positions, (re, im)) in files {
        let matrix = load::<Complex64>(&format!("format/{name}.mtx"));
        assert_eq!((matrix.shape(), distinct_positions(&matrix)), (shape, positions), "{name}");
        let sum: Complex64 = matrix.entries().map(|(row, col, value)| value * f64::from(10 * row + col + 11)).sum();
        assert!((sum - Complex64::new(re, im)).norm() < 1e-9, "{name}: {sum}");
    }

    let extremes = load::<i64>("format/int64_extremes.mtx");
    assert_eq!((extremes.len(), &extremes.values()[..3]), (12, &[i64::MIN + 8, i64::MAX, 0][..]));
    let with_nan = load::<f32>("format/nan_west0067.mtx");
    assert_eq!((with_nan.len(), with_nan.values().iter().filter(|value| value.is_nan()).count()), (295, 1));
}

/// A + Aᵀ and A × Aᵀ, which must have the entries and the sum of magnitudes that SciPy found.
async fn merges_with_the_transpose_match(rig: Rig) {
    for row in table("expected.tsv") {
        let a = load::<f64>(&row["file"]).into_inner();
        for (op, name) in [(Binary::Add, "add"), (Binary::Mul, "mul")] {
            let merged = rig.elementwise(&a, &a.transposed(), op).await;
            if row[&format!("{name}_entries")] == "-" {
                assert!(matches!(merged.unwrap_err().cause(), Some(Cause::ShapeMismatch(..))), "{row:?}");
                continue;
            }
            let merged = merged.unwrap().to_host().await.unwrap();
            assert_eq!(merged.len().to_string(), row[&format!("{name}_entries")], "{name} of {row:?}");
            let magnitude: f64 = merged.values().iter().map(|value| value.abs()).sum();
            let expected: f64 = row[&format!("{name}_abs_sum")].parse().unwrap();
            assert!((magnitude - expected).abs() <= 1e-9 * expected, "{name} of {row:?} came to {magnitude}");
        }
    }
}

async fn level_counts_match(rig: Rig) {
    for row in table("expected.tsv") {
        let matrix = load::<f64>(&row["file"]);
        for (triangle, column) in [(Triangle::Lower, "lower_levels"), (Triangle::Upper, "upper_levels")] {
            let mut sketch = rig.sketch();
            let entries = sketch.unsorted(&matrix);
            let compressed = sketch.to_csr(entries).unwrap();
            let count = match sketch.levels(compressed, triangle).and_then(|levels| sketch.group_by_level(levels)) {
                Ok(groups) => sketch.eval(groups.count).await.unwrap().get().to_string(),
                Err(_) => "-".into(),
            };
            assert_eq!(count, row[column], "{column} of {row:?}");
        }
    }
}

/// One run of each plan is enough here: the ops' own tests try other bounds, on far fewer entries.
async fn run_once(rig: &Rig, sketch: &Sketch) -> Outputs {
    sketch.bind_all(rig.compile(sketch).await.unwrap().run()).to_host().await.unwrap()
}

async fn squares_match(rig: Rig) {
    for row in table("algebra.tsv") {
        let mut sketch = rig.sketch();
        let a = sketch.unsorted(&load::<f64>(&row["file"]));
        let square = sketch.matmul(a, a, Semiring::PlusTimes).unwrap();
        let masked = sketch.matmul_masked(a, a, Semiring::PlusTimes, a, Keep::Inside).unwrap();
        let (entries, magnitude) = (sketch.deliver(square.len()), sketch.deliver(square.values().l1_norm()));
        let masked_entries = sketch.deliver(masked.len());

        let outputs = run_once(&rig, &sketch).await;
        assert_cell(&row, "square_entries", outputs.scalar(entries).unwrap());
        assert_near_cell(&row, "square_abs_sum", outputs.scalar(magnitude).unwrap(), 1e-9);
        assert_cell(&row, "masked_entries", outputs.scalar(masked_entries).unwrap());
    }
}

async fn triangles_and_components_match(rig: Rig) {
    for row in table("algebra.tsv") {
        let mut sketch = rig.sketch();
        let edges = sketch.unsorted(&load::<f64>(&row["file"]));
        let triangles = count_triangles(&mut sketch, edges).unwrap();
        let labels = connected_components(&mut sketch, edges).unwrap().state;
        let (triangles, labels) = (sketch.deliver(triangles), sketch.deliver(labels));

        let outputs = run_once(&rig, &sketch).await;
        assert_cell(&row, "triangles", outputs.scalar(triangles).unwrap());
        assert_cell(&row, "components", BTreeSet::from_iter(outputs.host(labels).unwrap().into_vec()).len());
    }
}

/// From the middle vertex, with the entries' magnitudes as lengths.
async fn searches_match(rig: Rig) {
    for row in table("algebra.tsv") {
        let (mut sketch, matrix) = (rig.sketch(), load::<f64>(&row["file"]));
        let (entries, source) = (sketch.unsorted(&matrix), matrix.shape().0 / 2);
        let edges = sketch.to_csr(entries).unwrap();
        let lengths = sketch.with_values(edges, edges.values().abs()).unwrap();
        let levels = breadth_first(&mut sketch, edges, source).unwrap().state;
        let distances = shortest_paths(&mut sketch, lengths, source).unwrap().state;
        let (levels, distances) = (sketch.deliver(levels), sketch.deliver(distances));

        let outputs = run_once(&rig, &sketch).await;
        let (mut levels, mut distances) =
            (outputs.host(levels).unwrap().into_vec(), outputs.host(distances).unwrap().into_vec());
        levels.retain(|&level| level != UNREACHED);
        distances.retain(|distance| distance.is_finite());
        assert_cell(&row, "bfs_reached", levels.len());
        assert_cell(&row, "bfs_depth", levels.iter().max().unwrap());
        assert_cell(&row, "bfs_reached", distances.len());
        assert_near_cell(&row, "sssp_sum", distances.iter().sum(), 1e-9);
    }
}

async fn highest_ranks_match(rig: Rig) {
    for row in table("algebra.tsv") {
        let mut sketch = rig.sketch();
        let edges = sketch.unsorted(&load::<f64>(&row["file"]));
        let ranked = pagerank::<f64>(&mut sketch, edges, PageRank::new().tolerance(1e-12)).unwrap();
        let (vertex, rank) = (sketch.deliver(ranked.state.argmax()), sketch.deliver(ranked.state.max()));
        let converged = sketch.deliver(ranked.converged);

        let outputs = run_once(&rig, &sketch).await;
        assert!(outputs.scalar(converged).unwrap(), "{row:?}");
        assert_cell(&row, "top_vertex", outputs.scalar(vertex).unwrap());
        // The table gives nine digits.
        assert_near_cell(&row, "top_rank", outputs.scalar(rank).unwrap(), 1e-8);
    }
}

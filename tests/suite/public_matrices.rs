//! Files that others wrote, in the folder that `SPARSEDAG_MATRICES` names: `format/`, `real/` and `expected.tsv`.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::{env, fs};

use sparsedag::num_complex::Complex64;
use sparsedag::{Backend, Binary, Cause, Host, Mode, Number, Triangle, Triplets, io};

use crate::support::Rig;

fn folder() -> PathBuf {
    env::var_os("SPARSEDAG_MATRICES").expect("SPARSEDAG_MATRICES should name the folder of public matrices").into()
}

fn load<T: Number>(name: &str) -> Host<Triplets<T>> {
    io::read(folder().join(name)).unwrap().as_host().unwrap()
}

/// The rows of `expected.tsv`, each by column name.
fn expected() -> Vec<HashMap<String, String>> {
    let table = fs::read_to_string(folder().join("expected.tsv")).unwrap();
    let mut lines = table.lines().map(|line| line.split('\t').map(String::from));
    let names = lines.next().unwrap();
    let rows: Vec<_> = lines.map(|cells| names.clone().zip(cells).collect()).collect();
    assert!(!rows.is_empty());
    rows
}

fn distinct_positions<T: Number>(matrix: &Host<Triplets<T>>) -> usize {
    matrix.rows().iter().zip(matrix.cols()).collect::<BTreeSet<_>>().len()
}

#[test]
#[ignore = "needs SPARSEDAG_MATRICES"]
fn real_files_have_their_sizes_and_read_back() {
    for row in expected() {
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
    for row in expected() {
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

on_the_gpu!(merges_with_the_transpose_match);

#[test]
#[ignore = "needs SPARSEDAG_MATRICES"]
fn merges_with_the_transpose_match_on_the_cpu() {
    Rig::test(Backend::Cpu, Mode::Graph, merges_with_the_transpose_match);
}

async fn level_counts_match(rig: Rig) {
    for row in expected() {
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

on_the_gpu!(level_counts_match);

#[test]
#[ignore = "needs SPARSEDAG_MATRICES"]
fn level_counts_match_on_the_cpu() {
    Rig::test(Backend::Cpu, Mode::Graph, level_counts_match);
}

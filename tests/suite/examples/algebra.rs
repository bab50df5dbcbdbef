//! The examples of products, sampling and loops.

use std::fs;
use std::process::Output;

use sparsedag::Triplets;
use tempfile::TempDir;

use super::{example, file, solve_model};
use crate::support::assert_close;

/// A folder of small matrices, in which the examples run on one backend.
struct Folder {
    path: TempDir,
    backend: &'static str,
}

impl Folder {
    fn new(backend: &'static str) -> Self {
        let path = tempfile::tempdir().unwrap();
        for (name, body) in [
            // [[1, 2], [., 3]], with a repeat.
            ("a.mtx", "2 2 4\n2 2 3\n1 2 0.5\n1 1 1\n1 2 1.5\n"),
            ("corner.mtx", "2 2 1\n1 2 0\n"),
            ("wide.mtx", "2 3 0\n"),
            ("nothing.mtx", "0 0 0\n"),
            ("path.mtx", "3 3 2\n1 2 0\n2 3 9\n"),
            // A triangle with a stored zero and a loop, a vertex that only leads into it, and one on its own.
            ("roads.mtx", "5 5 5\n1 2 0\n2 3 0.1\n1 3 7\n3 3 1\n5 1 1\n"),
            ("weights.mtx", "3 3 4\n1 2 9\n1 3 1\n2 1 1\n3 1 1\n"),
            ("negative_cycle.mtx", "2 2 2\n1 2 1\n2 1 -2\n"),
            ("indefinite.mtx", "2 2 2\n1 1 1\n2 2 -1\n"),
            ("nan.mtx", "1 1 1\n1 1 nan\n"),
        ] {
            file(path.path(), name, body);
        }
        for (name, rest) in [
            ("clique.mtx", "pattern symmetric\n4 4 7\n1 1\n2 1\n3 1\n4 1\n3 2\n4 2\n4 3\n"),
            ("definite.mtx", "integer symmetric\n2 2 3\n1 1 4\n2 1 1\n2 2 3\n"),
        ] {
            fs::write(path.path().join(name), format!("%%MatrixMarket matrix coordinate {rest}")).unwrap();
        }
        Self { path, backend }
    }

    fn run(&self, command: &str) -> Output {
        let mut words = command.split(' ');
        let mut program = example(words.next().unwrap());
        program.current_dir(&self.path).args(words).args(["--backend", self.backend]).output().unwrap()
    }

    fn printed(&self, command: &str) -> String {
        let output = self.run(command);
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn written(&self, command: &str) -> String {
        self.printed(&format!("{command} -o out"));
        fs::read_to_string(self.path.path().join("out")).unwrap()
    }
}

on_both_backends!(
    built_in_inputs_match_their_models,
    products_of_files_are_written,
    numbers_are_written_in_vertex_order,
    bad_input_gives_one_line_and_leaves_the_output_alone,
);

fn built_in_inputs_match_their_models(backend: &'static str) {
    let folder = Folder::new(backend);
    let semirings = ["plus-times", "plus-pair", "min-plus", "max-min", "max-times", "or-and"];
    let products = semirings.map(|semiring| format!("matrix_product --semiring {semiring}"));
    let others = [
        "matrix_product -o square.mtx",
        "matrix_product --semiring min-plus --mask square.mtx",
        "neighbour_sampling",
        "neighbour_sampling --scale 2 --seeds 9 --tasks 40 --requests 1",
        "neighbour_sampling --seeds 0",
        "graph_analytics pagerank",
        "graph_analytics pagerank --iterations 3",
        "graph_analytics pagerank --weighted",
        "graph_analytics bfs",
        "graph_analytics sssp --source 7",
        "graph_analytics components",
        "graph_analytics triangles",
        "graph_analytics parents --source 7",
        "graph_analytics cores",
        "graph_analytics labels --iterations 3",
        "graph_analytics clustering",
        "solve",
        "solve --preconditioner jacobi",
        "solve --preconditioner ic0",
        "solve --preconditioner amg",
        "solve --method bicgstab",
        "solve --method gmres --preconditioner ilu0",
    ];
    for command in products.iter().map(String::as_str).chain(others) {
        let printed = folder.printed(command);
        assert!(printed.ends_with("as in the model\n"), "{command}: {printed}");
    }
}

fn products_of_files_are_written(backend: &'static str) {
    let folder = Folder::new(backend);
    for (arguments, expected) in [
        ("a.mtx a.mtx", "2 2 3\n1 1 1.0\n1 2 8.0\n2 2 9.0\n"),
        ("a.mtx a.mtx --semiring min-plus", "2 2 3\n1 1 2.0\n1 2 3.0\n2 2 6.0\n"),
        ("a.mtx a.mtx --mask corner.mtx", "2 2 1\n1 2 8.0\n"),
        ("corner.mtx a.mtx", "2 2 1\n1 2 0.0\n"),
        ("a.mtx wide.mtx", "2 3 0\n"),
    ] {
        let written = folder.written(&format!("matrix_product {arguments}"));
        assert_eq!(written.split_once('\n').unwrap().1, expected, "{arguments}");
    }
}

fn numbers_are_written_in_vertex_order(backend: &'static str) {
    let folder = Folder::new(backend);
    for (arguments, expected) in [
        ("bfs roads.mtx", "0\n1\n1\ninf\ninf\n"),
        ("parents roads.mtx", "0\n0\n0\ninf\ninf\n"),
        ("sssp roads.mtx --source 4", "1\n1\n1.1\ninf\n0\n"),
        ("sssp clique.mtx --source 3", "1\n1\n1\n0\n"),
        ("sssp a.mtx", "0\n0.5\n"),
        ("components roads.mtx", "0\n0\n0\n3\n0\n"),
        ("triangles roads.mtx", "1\n"),
        ("triangles clique.mtx", "4\n"),
        ("triangles nothing.mtx", "0\n"),
        ("components nothing.mtx", ""),
        ("pagerank nothing.mtx", ""),
        ("pagerank a.mtx --iterations 0", "0.5\n0.5\n"),
    ] {
        assert_eq!(folder.written(&format!("graph_analytics {arguments}")), expected, "{arguments}");
    }
    for (command, expected, tolerance) in [
        ("graph_analytics pagerank path.mtx", &[0.184417, 0.341171, 0.474412][..], 1e-6),
        ("graph_analytics pagerank path.mtx --iterations 1", &[1.3 / 9., 3.85 / 9., 3.85 / 9.], 1e-15),
        ("graph_analytics pagerank weights.mtx", &[0.4865, 0.2568, 0.2568], 1e-4),
        ("graph_analytics pagerank weights.mtx --weighted", &[0.4865, 0.4222, 0.0914], 1e-4),
        ("solve definite.mtx", &[2. / 11., 3. / 11.], 1e-15),
        ("solve definite.mtx --preconditioner jacobi", &[2. / 11., 3. / 11.], 1e-15),
        ("solve indefinite.mtx --method gmres", &[1., -1.], 1e-15),
        ("solve nothing.mtx", &[], 0.),
        ("solve nothing.mtx --method gmres --preconditioner amg", &[], 0.),
        ("solve nothing.mtx --method bicgstab --preconditioner ic0", &[], 0.),
    ] {
        let found = Vec::from_iter(folder.written(command).lines().map(|line| line.parse::<f64>().unwrap()));
        assert_close(&found, expected, tolerance);
    }
    let printed = folder.printed("graph_analytics pagerank path.mtx --iterations 300");
    assert!(printed.contains("\npasses: 300\n"), "the passes go on after convergence: {printed}");
}

fn bad_input_gives_one_line_and_leaves_the_output_alone(backend: &'static str) {
    let folder = Folder::new(backend);
    let kept = folder.path.path().join("kept");
    fs::write(&kept, "precious").unwrap();
    for (command, status, cause) in [
        ("matrix_product wide.mtx a.mtx", 1, "a 2×3 matrix cannot multiply a 2×2 one"),
        ("matrix_product a.mtx a.mtx --mask wide.mtx", 1, "2×3"),
        ("matrix_product a.mtx absent.mtx", 1, "absent.mtx"),
        ("matrix_product a.mtx", 2, "B.mtx"),
        ("matrix_product --semiring plus-minus", 2, "min-plus"),
        ("graph_analytics triangles wide.mtx", 1, "wide.mtx: the matrix is 2×3, not square"),
        ("graph_analytics bfs path.mtx --source 3", 1, "source 3 is out of range"),
        ("graph_analytics sssp negative_cycle.mtx", 1, "must not be negative or NaN"),
        ("graph_analytics sssp nan.mtx", 1, "must not be negative or NaN"),
        ("graph_analytics pagerank negative_cycle.mtx --weighted", 1, "must be finite and not negative"),
        ("graph_analytics pagerank absent.mtx", 1, "absent.mtx"),
        ("graph_analytics colouring", 2, "triangles"),
        ("solve wide.mtx", 1, "not square"),
        ("solve indefinite.mtx", 1, "no convergence in 1 passes: the solver broke down at a relative"),
        ("solve corner.mtx --preconditioner jacobi", 1, "no convergence"),
        ("solve nan.mtx", 1, "no convergence"),
        ("solve corner.mtx --method gmres", 1, "the solver stagnated"),
        ("solve corner.mtx --method bicgstab --preconditioner ilu0", 1, "row 0 has no entry on the diagonal"),
        ("solve indefinite.mtx --preconditioner ic0", 1, "diagonal, which must be positive: entry 1"),
        ("solve --method minres", 2, "gmres"),
    ] {
        let output = folder.run(&format!("{command} -o kept"));
        let complaint = String::from_utf8(output.stderr).unwrap();
        let is_one_line = complaint.starts_with("error: ") && complaint.lines().count() == 1;
        assert!(is_one_line && complaint.contains(cause), "{command}: {complaint}");
        assert_eq!(output.status.code(), Some(status), "{command}");
        assert_eq!(fs::read_to_string(&kept).unwrap(), "precious");
    }
}

/// Added in turn, this row's terms leave 2e-12, and `solve` would reject a right answer.
#[tokio::test]
async fn the_model_finds_no_residual_in_a_long_row_that_is_solved() {
    let n = 100_000;
    let entries = (0..n).map(|col| (0, col, 1.0 / f64::from(n))).chain((1..n).map(|row| (row, row, 1.0)));
    let a = Triplets::from_entries((n, n), entries).unwrap().to_host().await.unwrap();
    let residual = solve_model::residual(&a, &vec![1.0; n as usize]);
    assert!(residual.size <= residual.rounding, "{}", residual.size);
}

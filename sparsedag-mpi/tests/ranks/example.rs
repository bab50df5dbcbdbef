//! The examples, run as a user runs them.

use std::path::PathBuf;
use std::{env, fs};

use futures::executor::block_on;
use sparsedag::{Backend, Executor, io};

use crate::launch::mpirun;
use crate::products::assert_close;

/// Cargo builds the examples for a test run, and puts them beside the folder of the test binaries.
pub fn program(name: &str) -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().with_file_name("examples").join(name)
}

pub fn check_merge(ranks: usize, backend: Backend) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let sharded_merge = |arguments: &str| {
        let mut command = mpirun(ranks, &program("sharded_merge"), folder.path());
        command.args(arguments.split(' ')).args(["-o", "c.mtx", "--backend", &format!("{backend:?}").to_lowercase()]);
        let job = command.output().expect("mpirun is installed");
        print!("{}", String::from_utf8_lossy(&job.stdout));
        (job.status.success(), String::from_utf8(job.stderr).unwrap())
    };

    for (name, symmetry, step) in [("a.mtx", "symmetric", 7), ("b.mtx", "general", 11)] {
        let line = |i: u32| format!("{} {} {}\n", 100 + i * i % 97, 1 + i * step % 89, f64::from(i).sin());
        let header = format!("%%MatrixMarket matrix coordinate real {symmetry}\n200 200 20000\n");
        fs::write(path(name), header + &String::from_iter((0..20_000).map(line))).unwrap();
    }
    let [a, b] = ["a.mtx", "b.mtx"].map(|name| io::read::<f64>(path(name)).unwrap());
    let single = Executor::builder().backend(Backend::Cpu).build().unwrap();
    let mut expected = Vec::new();
    io::write_to(&mut expected, &block_on(single.sub(&a, &b.transposed())).unwrap().as_host().unwrap()).unwrap();

    let (succeeded, complaint) = sharded_merge("sub a.mtx b.mtx --transpose-b");
    assert!(succeeded, "{complaint}");
    assert!(fs::read(path("c.mtx")).unwrap() == expected, "the file is not what one process writes");

    #[cfg(feature = "numpy")]
    {
        io::write_npz(path("b.npz"), &b.as_host().unwrap()).unwrap();
        fs::remove_file(path("c.mtx")).unwrap();
        let (succeeded, complaint) = sharded_merge("sub a.mtx b.npz --transpose-b");
        assert!(succeeded, "{complaint}");
        assert!(fs::read(path("c.mtx")).unwrap() == expected, "an .npz gives another file");
    }

    let edges = String::from_iter(b.as_host().unwrap().entries().map(|(i, j, v)| format!("{},{},{v}\n", j + 1, i + 1)));
    fs::write(path("b.csv"), edges + "200,200,0\n").unwrap();
    let (succeeded, complaint) = sharded_merge("mul a.mtx b.csv --one-based --transpose-b");
    assert!(succeeded, "{complaint}");
    let (written, product) = (io::read::<f64>(path("c.mtx")).unwrap(), block_on(single.mul(&a, &b)).unwrap());
    let [written, product] =
        [Vec::from_iter(written.as_host().unwrap().entries()), product.as_host().unwrap().entries().collect()];
    assert!(!product.is_empty() && written == product, "an edge list gives another result");
    let expected = fs::read(path("c.mtx")).unwrap();

    let (succeeded, complaint) = sharded_merge("add a.mtx absent.mtx");
    assert!(!succeeded && complaint.matches("error: rank 0: absent.mtx: ").count() == 1, "{complaint}");
    assert!(fs::read(path("c.mtx")).unwrap() == expected, "a failed job changed the file");
}

pub fn check_solve(ranks: usize, backend: Backend) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let sharded_solve = |arguments: &str| {
        let mut command = mpirun(ranks, &program("sharded_solve"), folder.path());
        command.args(arguments.split(' ')).args(["-o", "out.txt", "--backend", &format!("{backend:?}").to_lowercase()]);
        let job = command.output().expect("mpirun is installed");
        let [printed, complaint] = [job.stdout, job.stderr].map(|text| String::from_utf8(text).unwrap());
        if job.status.success() { Ok(printed) } else { Err(complaint) }
    };
    let assert_written = |expected: &[f64]| {
        let found =
            Vec::from_iter(fs::read_to_string(path("out.txt")).unwrap().lines().map(|line| line.parse().unwrap()));
        assert_close(&found, expected, 2e-4);
    };

    let header = "%%MatrixMarket matrix coordinate real";
    fs::write(path("a.mtx"), format!("{header} symmetric\n3 3 5\n1 1 2\n2 1 -1\n2 2 2\n3 2 -1\n3 3 2\n")).unwrap();
    let printed = sharded_solve("cg a.mtx").unwrap();
    assert!(printed.contains("\npasses: 2\nresidual: "), "{printed}");
    assert_written(&[1.5, 2.0, 1.5]);
    let complaint = sharded_solve("cg --iterations 3 --preconditioner ic0").unwrap_err();
    assert!(
        complaint.matches("error: no convergence in 3 passes: the solver ran out of passes").count() == 1,
        "{complaint}"
    );
    assert_written(&[1.5, 2.0, 1.5]);

    fs::write(path("links.txt"), "0 1 9\n0 2 1\n1 0 1\n2 0 1\n").unwrap();
    let printed = sharded_solve("pagerank links.txt").unwrap();
    assert!(printed.contains("result: vertex 0 ranks highest, at 4.864865e-1"), "{printed}");
    assert_written(&[0.4865, 0.2568, 0.2568]);
    assert!(sharded_solve("pagerank links.txt --iterations 1").unwrap().contains("passes: 1\n"));
    assert_written(&[0.61667, 0.19167, 0.19167]);
}

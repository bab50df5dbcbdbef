//! The examples, run as a user runs them.

mod algebra;
mod formats;
mod isolated;
#[path = "../../../examples/common/noise.rs"]
mod noise;
mod service;
#[path = "../../../examples/solve/model.rs"]
mod solve_model;
#[path = "../../../examples/streaming_graph/model.rs"]
mod streaming_model;
#[path = "../../../examples/streaming_graph/plan.rs"]
#[allow(dead_code, reason = "only the example describes its plan")]
mod streaming_plan;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sparsedag::{Bound, Scalar};

use self::streaming_model::{Stream, THRESHOLD};
use self::streaming_plan::{Update, Updater};
use crate::support::{Rig, coo, entries, share_the_gpu, triplets};

/// Cargo builds the examples for a test run, and puts them beside the folder of the test binaries.
pub fn example(name: &str) -> Command {
    let path = env::current_exe().unwrap().parent().unwrap().with_file_name("examples").join(name);
    assert!(path.exists(), "{path:?} is missing; `cargo test` without `--test` builds it");
    Command::new(path)
}

/// What a command printed: `Ok` with its output if it succeeded, and otherwise `Err` with its complaint.
pub fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn file(folder: &Path, name: &str, body: &str) -> PathBuf {
    fs::write(folder.join(name), format!("%%MatrixMarket matrix coordinate real general\n{body}")).unwrap();
    folder.join(name)
}

on_both_backends!(the_demos_run);

fn the_demos_run(backend: &str) {
    let printed = outcome(example("coo_merge").args(["--backend", backend])).unwrap();
    let topics = Vec::from_iter(printed.lines().map(|line| line.split(':').next().unwrap()));
    assert_eq!(topics, ["device", "plan", "result", "time"]);
    assert!(printed.contains("1 node, 1 stream,") && printed.contains("10000 x 10000, 70000 entries"), "{printed}");
    assert_eq!(printed.contains("CPU"), backend == "cpu");

    let folder = tempfile::tempdir().unwrap();
    let (a, c) = (file(folder.path(), "a.mtx", "2 2 3\n2 1 4\n1 2 1\n1 2 2\n"), folder.path().join("c.mtx"));
    let dtypes = ["f16", "bf16", "f32", "f64", "i32", "i64", "c64", "c128"];
    for (dtype, format) in dtypes.into_iter().zip(["coo", "csr", "csc"].into_iter().cycle()) {
        let options = ["--transpose-b", "--dtype", dtype, "--format", format, "--backend", backend, "-o"];
        outcome(example("coo_merge").arg("sub").args([&a, &a]).args(options).arg(&c)).unwrap();
        let written = sparsedag::io::read::<f64>(&c).unwrap().as_host().unwrap();
        assert!(written.entries().eq([(0, 1, -1.), (1, 0, 1.)]), "{dtype} {format}");
    }

    let printed = outcome(example("pipeline").args(["--backend", backend])).unwrap();
    assert!(printed.contains("A - B: 26666 entries") && printed.contains("A * C: 4000 entries"), "{printed}");
}

#[test]
fn bad_input_gives_one_line_and_leaves_the_output_alone() {
    let _shared = share_the_gpu();
    let folder = tempfile::tempdir().unwrap();
    file(folder.path(), "square.mtx", "2 2 1\n1 1 0\n");
    file(folder.path(), "wide.mtx", "2 3 0\n");
    file(folder.path(), "short.mtx", "2 2 2\n1 1 1\n");
    let kept = folder.path().join("kept.mtx");
    fs::write(&kept, "precious").unwrap();

    for (arguments, cause) in [
        ("square.mtx wide.mtx", "shapes 2×2 and 2×3 differ"),
        ("square.mtx short.mtx", "short.mtx"),
        ("mul square.mtx absent.mtx", "absent.mtx"),
        ("div square.mtx square.mtx --dtype i32", "entry 0 is a zero divisor"),
        ("pow square.mtx square.mtx", "\"pow\" is not add, sub, mul or div"),
        ("add square.mtx", "two files or none"),
    ] {
        let mut command = example("coo_merge");
        let complaint =
            outcome(command.current_dir(&folder).args(arguments.split(' ')).args(["-o", "kept.mtx"])).unwrap_err();
        assert!(
            complaint.starts_with("error: ") && complaint.contains(cause) && complaint.lines().count() == 1,
            "{complaint}"
        );
        assert_eq!(fs::read_to_string(&kept).unwrap(), "precious");
    }
}

on_both_backends!(triangular_solve_solves_or_says_why_not);

fn triangular_solve_solves_or_says_why_not(backend: &str) {
    let folder = tempfile::tempdir().unwrap();
    let solve = |body: &str, options: &[&str]| {
        outcome(
            example("triangular_solve")
                .arg(file(folder.path(), "a.mtx", body))
                .args(["--backend", backend])
                .args(options),
        )
    };
    let full = "3 3 6\n3 2 1\n1 1 2\n2 1 1\n2 2 4\n3 3 1\n1 3 5\n";
    assert!(solve(full, &[]).unwrap().ends_with("\nlevels: 3\nresidual: 0.00e0\n"));
    assert!(solve(full, &["--upper"]).unwrap().ends_with("\nlevels: 2\nresidual: 0.00e0\n"));
    for (body, cause) in [
        ("2 2 2\n1 1 1\n2 1 1\n", "row 1 has no entry on the diagonal"),
        ("2 3 0\n", "2×3, not square"),
        ("1 1 1\n1 1 nan\n", "not finite"),
    ] {
        let complaint = solve(body, &[]).unwrap_err();
        assert!(complaint.contains(cause) && complaint.lines().count() == 1, "{complaint}");
    }
}

on_both_backends!(the_workloads_match_their_models);

/// Each of these examples compares its own results with a model, and says so on a line for each.
fn the_workloads_match_their_models(backend: &str) {
    for (command, plan, results, last) in [
        ("gradient_sum", "4 nodes, 4 streams", 5, "check: "),
        ("gradient_sum --hot --tables 1 --workers 33 --ids 99", "1 node,", 2, "check: "),
        ("gradient_sum --tables 1 --ids 0", "1 node,", 2, "check: "),
        ("live_graph", "5 nodes, 3 streams", 1, "check: "),
        ("streaming_graph", "3 nodes, 2 streams", 1, "result: "),
        ("graph_prep", "10 nodes", 8, "692 nodes, 5539 edges: "),
        ("fem_assembly", "1 node,", 3, "step 2: 110592 triplets, 50653 entries"),
    ] {
        let mut words = command.split(' ');
        let printed = outcome(example(words.next().unwrap()).args(words).args(["--backend", backend])).unwrap();
        assert!(printed.contains(&format!("plan: {plan}")), "{command}: {printed}");
        assert_eq!(printed.matches("as in the model").count(), results, "{command}: {printed}");
        assert!(printed.lines().last().unwrap().starts_with(last), "{command}: {printed}");
    }
}

on_every_backend!(a_streaming_graph_keeps_its_memory_flat_and_its_snapshots_intact);

async fn a_streaming_graph_keeps_its_memory_flat_and_its_snapshots_intact(rig: Rig) {
    let stream = Stream { edges: 2000, batch: 40 };
    // The rig keeps rayon's global pool from starting, so the model needs one of its own.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let (shape, original) = (stream.shape(), pool.install(|| stream.base()));
    let mut expected = original.clone();
    let bounds = (Bound::new(shape, 1 << 20), Bound::new(shape, stream.batch));
    let updater = Updater::compile(&rig, bounds.0, bounds.1, THRESHOLD).await.unwrap();
    let first = rig.upload(&coo(shape, &expected)).await.unwrap();
    let (mut base, mut in_use, mut cached) = (first.clone(), Vec::new(), 0);
    for batch in (0..1000).map(|number| stream.batch(number)) {
        let (additions, deletions) = (triplets(shape, &batch.additions), triplets(shape, &batch.deletions));
        base =
            updater.apply(&base, &Update { decay: Scalar::new(stream.decay()), additions, deletions }).await.unwrap();
        pool.install(|| stream.apply(&mut expected, &batch));
        let stats = rig.stats();
        in_use.push(stats.device_bytes + stats.pinned_bytes);
        cached = cached.max(stats.cached_device_bytes + stats.cached_pinned_bytes);
    }
    assert_eq!((entries(&base).await, entries(&first).await), (expected, original));

    // The graph's own size wanders a little, and freed snapshots are cached by size. A leak would be a thousand.
    let snapshot = 12 * stream.edges;
    let [early, late] = [&in_use[..100], &in_use[100..]].map(|bytes| *bytes.iter().max().unwrap());
    assert!(early >= snapshot / 2 && late <= early + 2 * snapshot, "{early} bytes grew to {late}");
    assert!(cached <= early + 32 * snapshot, "{cached} bytes are cached");
}

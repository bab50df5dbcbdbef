//! The example on hosts that grant less than this one: fewer threads from MPI, or fewer GPUs from a scheduler.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::example::program;
use crate::launch::mpirun;

/// Runs the example, which must fail, with `source` built as the library `name` and loaded first. Returns its complaint.
fn complaint_with_library(name: &str, source: &str, ranks: usize, options: &[&str], folder: &Path) -> String {
    fs::write(folder.join("library.c"), source).unwrap();
    let mut compile = Command::new("mpicc");
    compile.args(["-shared", "-fPIC", "library.c", "-o", name, &format!("-Wl,-soname,{name}")]).current_dir(folder);
    assert!(compile.status().unwrap().success());

    let mut command = mpirun(ranks, Path::new("env"), folder);
    command
        .arg(format!("LD_PRELOAD=./{name}"))
        .arg(program("sharded_merge"))
        .args(["add", "a.mtx", "b.mtx"])
        .args(options);
    let job = command.output().expect("mpirun is installed");
    assert!(!job.status.success());
    String::from_utf8_lossy(&job.stderr).into_owned()
}

#[test]
fn an_mpi_that_grants_no_threads_is_refused() {
    // MPI's profiling interface lets a library stand in for any call.
    let source = "#include <mpi.h>
        int MPI_Init_thread(int *count, char ***words, int wanted, int *granted) {
            return PMPI_Init_thread(count, words, MPI_THREAD_SINGLE, granted);
        }";
    let folder = tempfile::tempdir().unwrap();
    let complaint = complaint_with_library("libsingle.so", source, 2, &["--backend", "cpu"], folder.path());
    assert!(complaint.contains("MPI granted only MPI_THREAD_SINGLE"), "{complaint}");
}

#[test]
fn ranks_spread_over_only_the_gpus_that_they_see() {
    for (visible, gpus, expected) in [(1, "3", "000"), (2, "3", "001"), (3, "2", "001"), (3, "3", "012")] {
        // A driver that notes which device is asked for, and then refuses it.
        let source = format!(
            r#"#include <stdio.h>
            int cuInit(unsigned flags) {{ return 0; }}
            int cuDeviceGetCount(int *count) {{ *count = {visible}; return 0; }}
            int cuDeviceGet(int *device, int ordinal) {{
                FILE *asked = fopen("asked", "a");
                fprintf(asked, "%d", ordinal);
                fclose(asked);
                return 101;
            }}"#
        );
        let folder = tempfile::tempdir().unwrap();
        let complaint = complaint_with_library("libcuda.so.1", &source, 3, &["--gpus", gpus], folder.path());
        let mut asked = fs::read(folder.path().join("asked")).expect(&complaint);
        asked.sort();
        assert_eq!(String::from_utf8(asked).unwrap(), expected, "{visible} visible, --gpus {gpus}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn ranks_that_each_see_one_cuda_device_use_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.mtx"), "%%MatrixMarket matrix array real general\n1 1\n1\n").unwrap();
    let visible = env::var("CUDA_VISIBLE_DEVICES").unwrap_or("0".into());
    let mut command = mpirun(2, &program("sharded_merge"), folder.path());
    command.env("CUDA_VISIBLE_DEVICES", visible.split(',').next().unwrap());
    let job = command.args(["add", "a.mtx", "a.mtx", "--gpus", "2"]).output().expect("mpirun is installed");
    assert!(job.status.success(), "{}", String::from_utf8_lossy(&job.stderr));
    assert!(String::from_utf8_lossy(&job.stdout).contains("result: 1 x 1, 1 entries"));
}

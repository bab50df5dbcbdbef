//! Starting up beside a library that is not a working driver.

use std::fs;
use std::process::Command;

use sparsedag::{Backend, Error, Executor};

use super::child::{child, is_child, run_child};

/// Runs `body` in a process whose driver answers `cuInit` with this code.
fn with_driver_answering(code: u32, body: impl FnOnce()) {
    if is_child() {
        return body();
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("driver.c"), format!("int cuInit(unsigned flags) {{ return {code}; }}")).unwrap();
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o", "libcuda.so.1", "driver.c"]).current_dir(&folder);
    assert!(compile.status().unwrap().success());
    run_child(child().env("LD_LIBRARY_PATH", folder.path()));
}

#[test]
fn the_toolkits_stub_is_no_gpu() {
    with_driver_answering(34, || {
        assert_eq!((Executor::new().unwrap().backend(), Executor::gpu_count()), (Backend::Cpu, 0));
        let error = Executor::builder().gpu(0).build().unwrap_err();
        assert_eq!(error, Error::Unavailable("libcuda.so.1 is the toolkit's stub, not a driver".into()));
    });
}

#[test]
fn an_error_newer_than_the_bindings_is_reported_by_its_number() {
    with_driver_answering(4242, || {
        assert_eq!(Executor::new().unwrap_err(), Error::Unavailable("cuInit: unknown error (error 4242)".into()));
    });
}

//! A process to itself, for a test that breaks, replaces or measures what a process has only one of.

use std::process::Command;
use std::{env, thread};

const MARK: &str = "SPARSEDAG_TEST_CHILD";

/// Runs `body` in a child process that runs only the calling test.
pub async fn in_child_process(body: impl Future<Output = ()>) {
    if is_child() { body.await } else { run_child(&mut child()) }
}

pub fn is_child() -> bool {
    env::var_os(MARK).is_some()
}

/// The command that runs the calling test again.
pub fn child() -> Command {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([thread::current().name().unwrap(), "--exact", "--include-ignored"]).env(MARK, "1");
    child
}

pub fn run_child(child: &mut Command) {
    let output = child.output().unwrap();
    let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}{errors}");
}

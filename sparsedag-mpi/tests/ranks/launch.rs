//! Running a test's body on several ranks of this host.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use mpi::Threading;
use sparsedag::{Backend, Builder, Executor};
use sparsedag_mpi::World;

/// Set in the copies of this program that are ranks. It names a folder that they share.
const FOLDER: &str = "SPARSEDAG_MPI_TEST_FOLDER";

/// An `mpirun` that stays on shared memory and loopback. It runs in `folder`.
pub fn mpirun(ranks: usize, program: &Path, folder: &Path) -> Command {
    let mut command = Command::new("mpirun");
    command.args("--mca btl self,vader --mca oob_tcp_if_include lo".split(' '));
    if Command::new("id").arg("-u").output().unwrap().stdout == b"0\n" {
        command.arg("--allow-run-as-root");
    }
    with_job(command, ranks, program, folder)
}

/// Adds a job to a command that ends in `mpirun` and its flags. A hang becomes a failure.
pub fn with_job(mut command: Command, ranks: usize, program: &Path, folder: &Path) -> Command {
    command.args("--oversubscribe --bind-to none --mca pml ob1 -n".split(' ')).arg(ranks.to_string()).arg(program);
    // Jobs that start together would race to make and remove one session folder.
    command.current_dir(folder).env("TMPDIR", folder);
    command.env("MPIEXEC_TIMEOUT", env::var_os("MPIEXEC_TIMEOUT").unwrap_or("300".into()));
    command
}

/// Runs the test `name` again on each rank, and returns how the job ended. On those ranks it runs `body`, and returns
/// `None`.
pub fn on_ranks(name: &str, ranks: usize, backend: Backend, body: impl AsyncFnOnce(Rig)) -> Option<Output> {
    launched_by(|program, folder| mpirun(ranks, program, folder), name, backend, body)
}

/// The same, with another command to start the ranks.
pub fn launched_by(
    launcher: impl FnOnce(&Path, &Path) -> Command,
    name: &str,
    backend: Backend,
    body: impl AsyncFnOnce(Rig),
) -> Option<Output> {
    let Some(folder) = env::var_os(FOLDER) else {
        let folder = tempfile::tempdir().unwrap();
        let mut launcher = launcher(&env::current_exe().unwrap(), folder.path());
        launcher.args([name, "--exact", "--include-ignored", "--nocapture"]).env(FOLDER, folder.path());
        return Some(launcher.output().expect("mpirun is installed"));
    };
    // Started here, MPI outlasts any number of worlds. The example leaves starting it to the library.
    let _universe = mpi::initialize_with_threading(Threading::Multiple).unwrap();
    let builder = Executor::builder().cpu_threads(2).poison_memory(true).backend(backend);
    let single = builder.clone().backend(Backend::Cpu).build().unwrap();
    let rig = Rig { builder, single, folder: folder.into() };
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(body(rig));
    None
}

/// What a test has on each rank.
pub struct Rig {
    pub builder: Builder,
    /// For the result of one process.
    pub single: Executor,
    pub folder: PathBuf,
}

impl Rig {
    pub async fn world(&self) -> World {
        let builder = self.builder.clone();
        World::start(|_| builder.build()).await.unwrap()
    }
}

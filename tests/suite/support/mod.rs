//! What the tests share: executors for each backend, quick graphs, and a naive model.

#[path = "../../../benches/common/endless.rs"]
pub mod endless;
pub mod formats;
pub mod model;
pub mod networks;
#[macro_use]
pub mod numeric;
pub mod semiring;
mod sketch;
pub mod statistics;
mod stored;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::SmallRng;
use sparsedag::{Backend, Builder, Cause, Coo, Element, Error, Executor, Fault, Mode, Plan, Result, Stats, Triplets};

pub use self::sketch::Sketch;

/// Turns each `async fn name(rig: Rig)` into the tests `name::cpu`, `name::cuda_graph` and `name::cuda_streams`.
macro_rules! on_every_backend {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            variants!(cpu, $name);
            variants!(gpu, $name, test);
        }
    )*};
}

/// The same without `cpu`, for sizes that an unoptimised build would take minutes over.
macro_rules! on_the_gpu {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            variants!(gpu, $name, test);
        }
    )*};
}

/// The same as `on_every_backend`, but `cpu` is ignored too, for this reason.
macro_rules! on_every_backend_when_asked {
    ($reason:literal: $($name:ident),* $(,)?) => {$(
        mod $name {
            variants!(cpu, $name, ignore = $reason);
            variants!(gpu, $name, test);
        }
    )*};
}

/// The same as `on_every_backend`, for tests that keep a kernel waiting. Another test's call could wait for that kernel
/// while holding a lock in the driver.
macro_rules! alone_on_every_backend {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            variants!(cpu, $name);
            variants!(gpu, $name, test_alone);
        }
    )*};
}

/// The same without `cpu`.
macro_rules! alone_on_the_gpu {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            variants!(gpu, $name, test_alone);
        }
    )*};
}

/// Turns each `fn name(backend: &str)`, which runs an example with that `--backend`, into `name::cpu` and `name::cuda`.
macro_rules! on_both_backends {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn cpu() {
                super::$name("cpu");
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn cuda() {
                let _shared = $crate::support::share_the_gpu();
                super::$name("cuda");
            }
        }
    )*};
}

macro_rules! variants {
    (cpu, $name:ident $(, $attribute:meta)?) => {
        #[test]
        $(#[$attribute])?
        fn cpu() {
            $crate::support::Rig::test(sparsedag::Backend::Cpu, sparsedag::Mode::Graph, super::$name);
        }
    };
    (gpu, $name:ident, $test:ident) => {
        #[test]
        #[ignore = "needs a GPU"]
        fn cuda_graph() {
            $crate::support::Rig::$test(sparsedag::Backend::Cuda, sparsedag::Mode::Graph, super::$name);
        }

        #[test]
        #[ignore = "needs a GPU"]
        fn cuda_streams() {
            $crate::support::Rig::$test(sparsedag::Backend::Cuda, sparsedag::Mode::Streams, super::$name);
        }
    };
}

static GPU: parking_lot::RwLock<()> = parking_lot::RwLock::new(());

/// Keeps out the tests that need the card alone, such as those that measure its free memory. An example's process
/// needs that as much as a rig does.
pub fn share_the_gpu() -> parking_lot::RwLockReadGuard<'static, ()> {
    GPU.read()
}

/// An executor of the test's own, with memory poisoned. It dereferences to the executor.
#[derive(Clone)]
pub struct Rig {
    pub executor: Executor,
    /// The settings that made it, for making others.
    pub builder: Builder,
    pub mode: Mode,
}

impl Rig {
    pub fn test<F: Future<Output = ()>>(backend: Backend, mode: Mode, body: impl FnOnce(Self) -> F) {
        let _shared = (backend == Backend::Cuda).then(share_the_gpu);
        Self::run(backend, mode, body);
    }

    pub fn test_alone<F: Future<Output = ()>>(backend: Backend, mode: Mode, body: impl FnOnce(Self) -> F) {
        let _alone = GPU.write();
        Self::run(backend, mode, body);
    }

    fn run<F: Future<Output = ()>>(backend: Backend, mode: Mode, body: impl FnOnce(Self) -> F) {
        // Rayon's global pool is the application's. After this, any op that reaches for it panics.
        _ = rayon::ThreadPoolBuilder::new()
            .spawn_handler(|_| Err(std::io::ErrorKind::Unsupported.into()))
            .build_global();
        let builder = Executor::builder().backend(backend).mode(mode).poison_memory(true).cpu_threads(3);
        let rig = Self { executor: builder.clone().build().unwrap(), builder, mode };
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap().block_on(body(rig));
    }

    pub fn sketch(&self) -> Sketch {
        Sketch::new(self.executor.clone())
    }

    pub fn launches_graphs(&self) -> bool {
        self.backend() == Backend::Cuda && self.mode == Mode::Graph
    }
}

impl std::ops::Deref for Rig {
    type Target = Executor;

    fn deref(&self) -> &Executor {
        &self.executor
    }
}

pub fn rng(seed: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed)
}

/// Writes a plan's generated kernels to the folder that `scripts/check-ptx` names, if it is running the tests.
pub fn save_ptx(plan: &Plan) {
    let Some(folder) = std::env::var_os("SPARSEDAG_TEST_PTX") else { return };
    for kernel in plan.ptx() {
        let name = format!("{:016x}.ptx", BuildHasherDefault::<DefaultHasher>::default().hash_one(&kernel.ptx));
        std::fs::write(Path::new(&folder).join(name), kernel.ptx).unwrap();
    }
}

/// Whether to cut sweeps and repeats short, for a sanitizer, which makes each launch many times slower.
pub fn is_brief() -> bool {
    std::env::var_os("SPARSEDAG_TEST_BRIEF").is_some()
}

/// 0, 1, 2, and one less than, exactly, and one more than each tile and threshold that the kernels have at small sizes.
pub fn edge_sizes() -> Vec<usize> {
    if is_brief() {
        return vec![0, 1, 769, 13_825];
    }
    let edges = [32, 256, 512, 768, 1024, 3072, 3840, 4096, 6144, 8192, 10_240, 12_288, 13_824, 20_480, 32_768];
    [0, 1, 2].into_iter().chain(edges.into_iter().flat_map(|edge| [edge - 1, edge, edge + 1])).collect()
}

pub fn coo<T: Element>(shape: (u32, u32), entries: &[(u32, u32, T)]) -> Coo<T> {
    Coo::from_entries(shape, entries.iter().copied()).unwrap()
}

/// From entries that are sorted and distinct.
pub fn csr<T: Element>(shape: (u32, u32), entries: &[(u32, u32, T)]) -> sparsedag::Csr<T> {
    let offsets = (0..=shape.0).map(|row| entries.partition_point(|entry| entry.0 < row) as u32).collect();
    let (cols, values) = entries.iter().map(|&(_, col, value)| (col, value)).unzip();
    sparsedag::Csr::new(shape, offsets, cols, values).unwrap()
}

pub fn triplets<T: Element>(shape: (u32, u32), entries: &[(u32, u32, T)]) -> Triplets<T> {
    Triplets::from_entries(shape, entries.iter().copied()).unwrap()
}

pub async fn entries<T: Element>(matrix: &Coo<T>) -> Vec<(u32, u32, T)> {
    matrix.to_host().await.unwrap().entries().collect()
}

/// Waits for something that needs no polling of any run.
pub async fn until(executor: &Executor, holds: impl Fn(Stats) -> bool) {
    let deadline = Instant::now() + Duration::from_secs(15);
    while !holds(executor.stats()) {
        assert!(Instant::now() < deadline, "stuck at {:?}", executor.stats());
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// Asserts equal bits, except that all NaNs are alike, and shows only the first difference.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::Debug + model::Signs>(
    actual: &[T],
    expected: &[T],
    context: impl std::fmt::Debug,
) {
    let same = |a: &T, b: &T| if a == b { a.signs() == b.signs() } else { format!("{a:?}") == format!("{b:?}") };
    if let Some(i) = actual.iter().zip(expected).position(|(a, b)| !same(a, b)) {
        panic!("{context:?}: entry {i} of {} is {:?}, not {:?}", expected.len(), actual[i], expected[i]);
    }
    assert_eq!(actual.len(), expected.len(), "{context:?}: the lengths differ");
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < tolerance);
    assert!(is_close && found.len() == expected.len(), "{found:?} is not {expected:?}");
}

/// Asserts that a node whose name starts with `node` reported `fault` at entry `index`.
#[track_caller]
pub fn assert_fault<T: std::fmt::Debug>(result: Result<T>, node: &str, fault: Fault, index: usize) {
    assert_cause(result, node, fault.at(index));
}

#[track_caller]
pub fn assert_cause<T: std::fmt::Debug>(result: Result<T>, node: &str, cause: Cause) {
    let error: Error = result.unwrap_err();
    assert!(error.node().is_some_and(|name| name.starts_with(node)), "{error}");
    assert_eq!(error.cause(), Some(&cause), "{error}");
}

//! Choosing cases, timing them and recording their rows.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use sparsedag::{Backend, Coo, Csr, Element, Executor, Host, Triplets};

use crate::common::save::{Workload, save};
use crate::common::workloads;

#[derive(clap::Parser)]
pub struct Options {
    /// Only the ids that contain one of these, comma-separated.
    #[arg(default_value = "")]
    filter: String,
    /// The table to write.
    #[arg(long, default_value = "results.tsv")]
    out: PathBuf,
    /// Saves the workloads in this folder.
    #[arg(long)]
    data: Option<PathBuf>,
    /// Uses the CPU backend even if there is a GPU.
    #[arg(long)]
    cpu: bool,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

pub struct Session {
    /// With the default settings.
    pub executor: Executor,
    options: Options,
    table: File,
}

/// A median and a 99th percentile.
#[derive(Clone, Copy)]
pub struct Timing {
    pub median: f64,
    pub p99: f64,
}

impl Timing {
    pub fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        Self { median: samples[samples.len() / 2], p99: samples[samples.len() * 99 / 100] }
    }

    /// A figure that is not a distribution.
    pub fn exactly(value: f64) -> Self {
        Self { median: value, p99: value }
    }

    pub fn over(self, divisor: f64) -> Self {
        Self { median: self.median / divisor, p99: self.p99 / divisor }
    }
}

/// Collects wall times in µs: after a warm-up, for a fifth of a second and at least eleven times.
pub struct Stopwatch {
    created: Instant,
    lap_started: Option<Instant>,
    laps: Vec<f64>,
    warm_laps: usize,
}

impl Stopwatch {
    const WARM_UP: Duration = Duration::from_millis(50);
    const SPAN: Duration = Duration::from_millis(250);

    pub fn new() -> Self {
        Self { created: Instant::now(), lap_started: None, laps: Vec::new(), warm_laps: 2 }
    }

    /// Ends a lap, and starts another if more are wanted.
    pub fn lap(&mut self) -> bool {
        self.laps.extend(self.lap_started.map(|started| started.elapsed().as_secs_f64() * 1e6));
        let elapsed = self.created.elapsed();
        if elapsed < Self::WARM_UP {
            self.warm_laps = self.warm_laps.max(self.laps.len());
        }
        self.lap_started = Some(Instant::now());
        elapsed < Self::SPAN || self.laps.len() < self.warm_laps + 11
    }

    pub fn timing(mut self) -> Timing {
        Timing::of(self.laps.split_off(self.warm_laps))
    }
}

/// Times a future, and the drop of what it gives.
pub async fn time<T, F: Future<Output = sparsedag::Result<T>>>(mut start: impl FnMut() -> F) -> Timing {
    let mut stopwatch = Stopwatch::new();
    while stopwatch.lap() {
        start().await.unwrap();
    }
    stopwatch.timing()
}

impl Session {
    pub fn new(options: Options) -> Self {
        let backend = if options.cpu { Backend::Cpu } else { Backend::Auto };
        let executor = Executor::builder().backend(backend).build().unwrap();
        println!("{}", executor.device_name());
        let mut table = File::create(&options.out).unwrap();
        writeln!(table, "id\twho\tvalue\tp99").unwrap();
        Self { executor, options, table }
    }

    pub fn wants(&self, id: &str) -> bool {
        self.options.filter.split(',').any(|part| id.contains(part))
    }

    /// As [`wants`](Self::wants), for a group of cases that runs only if a filter starts with its name.
    pub fn asks_for(&self, group: &str, id: &str) -> bool {
        self.options.filter.split(',').any(|part| part.starts_with(group) && id.starts_with(part))
    }

    pub fn save(&self, name: &str, workload: &(impl Workload + ?Sized)) {
        for folder in self.options.data.iter().filter(|folder| !folder.join(name).exists()) {
            save(folder, name, workload).unwrap();
        }
    }

    pub fn record(&mut self, id: &str, timing: Timing) {
        self.record_for("sparsedag", id, timing);
    }

    /// Records two times as `id-NAME`, and the first over the second as `id`.
    pub fn record_ratio(&mut self, id: &str, times: [(&str, Timing); 2]) {
        for (name, timing) in times {
            self.record(&format!("{id}-{name}"), timing);
        }
        self.record(id, times[0].1.over(times[1].1.median));
    }

    pub fn record_for(&mut self, who: &str, id: &str, Timing { median, p99 }: Timing) {
        let digits = if median < 5.0 { 4 } else { 1 };
        println!("{id:32} {who:10} {median:12.digits$} {p99:12.digits$}");
        writeln!(self.table, "{id}\t{who}\t{median:.digits$}\t{p99:.digits$}").unwrap();
    }
}

/// The number that a name such as `5e7` stands for.
pub fn count(size: &str) -> usize {
    size.parse::<f64>().unwrap() as usize
}

pub fn coo<T: Element>(order: u32, matrix: &workloads::Triplets<T>) -> Coo<T> {
    Coo::new((order, order), matrix.rows.clone(), matrix.cols.clone(), matrix.values.clone()).unwrap()
}

pub fn csr<T: Element>(order: u32, matrix: &workloads::Triplets<T>) -> Csr<T> {
    Csr::new((order, order), matrix.offsets(order), matrix.cols.clone(), matrix.values.clone()).unwrap()
}

#[track_caller]
pub fn check_close(found: impl Into<f64>, expected: f64, tolerance: f64) {
    let found = found.into();
    assert!((found - expected).abs() <= tolerance * expected.abs(), "{found} is not {expected}");
}

pub fn triplets<T: Element>(order: u32, matrix: &workloads::Triplets<T>) -> Triplets<T> {
    Triplets::new((order, order), matrix.rows.clone(), matrix.cols.clone(), matrix.values.clone()).unwrap()
}

#[track_caller]
pub fn check<T: Element>(result: &Host<Coo<T>>, expected: &workloads::Triplets<T>) {
    assert!(result.rows() == expected.rows && result.cols() == expected.cols && result.values() == expected.values);
}

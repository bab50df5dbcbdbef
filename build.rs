//! Compiles each `.cu` file under `kernels/` into an embedded fatbin, and gives Rust the kernels' constants.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

/// Native code for Hopper, and PTX that the driver compiles for any other card from Ampere on.
const DEFAULT_ARCHS: &str = "sm_90,compute_80";

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let sources = files_in(Path::new("kernels"));
    write(&out.join("abi.rs"), &shared_constants(&sources));

    let mut images = Vec::new();
    if let Some(compiler) = Compiler::find() {
        let kernels = sources.iter().filter(|path| path.extension().is_some_and(|end| end == "cu"));
        images = compiler.compile_all(kernels, &out);
    } else if setting("SPARSEDAG_REQUIRE_CUDA").is_some_and(|value| value == "1") {
        panic!("SPARSEDAG_REQUIRE_CUDA is set, but nvcc was not found; set NVCC or CUDA_HOME, or put it on PATH");
    } else {
        println!("cargo::warning=nvcc was not found, so this build of sparsedag runs on the CPU only");
    }
    let includes: String = images.iter().map(|path| format!("&Aligned(*include_bytes!({path:?})),")).collect();
    write(&out.join("images.rs"), &format!("&[{includes}]"));
}

fn setting(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn write(path: &Path, text: &str) {
    fs::write(path, text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
}

fn files_in(folder: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(folder).expect("the kernels ship with the crate");
    let paths = entries.map(|entry| entry.expect("the kernels are readable").path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { [path].into() }).collect()
}

fn shared_constants(sources: &BTreeSet<PathBuf>) -> String {
    let text: String = sources.iter().map(|path| read(path)).collect();
    let declarations = text.lines().filter_map(|line| line.strip_prefix("constexpr u32 ")?.split_once(" = "));
    declarations.map(|(name, value)| format!("pub const {name}: u32 = {value}\n")).collect()
}

/// Hashes a source file and the headers of ours that it includes.
fn hash_source(path: &Path, hasher: &mut DefaultHasher) {
    let text = read(path);
    text.hash(hasher);
    for header in text.lines().filter_map(|line| line.strip_prefix("#include \"")?.strip_suffix('"')) {
        hash_source(&Path::new("kernels").join(header), hasher);
    }
}

#[derive(Hash)]
struct Compiler {
    nvcc: PathBuf,
    version: Vec<u8>,
    flags: Vec<String>,
}

impl Compiler {
    fn find() -> Option<Self> {
        let toolkit = setting("CUDA_HOME").or(setting("CUDA_PATH"));
        let candidates = match (setting("NVCC"), toolkit) {
            (Some(nvcc), _) => vec![nvcc.into()],
            (None, Some(toolkit)) => vec![Path::new(&toolkit).join("bin/nvcc"), "nvcc".into()],
            (None, None) => vec!["nvcc".into(), "/usr/local/cuda/bin/nvcc".into()],
        };
        // Contracting a multiply and an add would round once where the CPU rounds twice.
        let mut flags =
            ["-fatbin", "-Ikernels", "-std=c++17", "--fmad=false", "-Xfatbin=-compress-all"].map(String::from).to_vec();
        // Some constants are declared for the host alone, which nvcc would report as unused.
        flags.push("-diag-suppress=177".into());
        for arch in setting("SPARSEDAG_CUDA_ARCHS").as_deref().unwrap_or(DEFAULT_ARCHS).split(',') {
            let arch = arch.trim();
            flags.push(format!("-gencode=arch={},code={arch}", arch.replace("sm_", "compute_")));
        }
        let found = candidates.into_iter().find_map(|nvcc| {
            let version = Command::new(&nvcc).arg("--version").output().ok()?.stdout;
            Some((nvcc, version))
        });
        if found.is_none() {
            // Look again once the search path changes.
            setting("PATH");
        }
        found.map(|(nvcc, version)| Self { nvcc, version, flags })
    }

    fn compile_all<'a>(&self, kernels: impl Iterator<Item = &'a PathBuf>, out: &Path) -> Vec<PathBuf> {
        let jobs: Vec<_> = kernels
            .map(|source| {
                (source, out.join(source.to_string_lossy().replace(['/', '\\'], "-")).with_extension("fatbin"))
            })
            .collect();
        let queue = Mutex::new(jobs.iter());
        let next = || queue.lock().expect("taking a job cannot panic").next();
        thread::scope(|scope| {
            for _ in 0..env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1) {
                scope.spawn(|| {
                    while let Some((source, image)) = next() {
                        self.compile_if_changed(source, image);
                    }
                });
            }
        });
        jobs.into_iter().map(|(_, image)| image).collect()
    }

    fn compile_if_changed(&self, source: &Path, image: &Path) {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hash_source(source, &mut hasher);
        let (stamp, fingerprint) = (image.with_extension("stamp"), hasher.finish().to_string());
        if image.exists() && fs::read_to_string(&stamp).is_ok_and(|old| old == fingerprint) {
            return;
        }
        write(&stamp, "");
        let mut nvcc = Command::new(&self.nvcc);
        let output = nvcc.args(&self.flags).arg(source).arg("-o").arg(image).output().expect("nvcc ran a moment ago");
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "nvcc failed on {}:\n{messages}", source.display());
        for line in messages.lines().filter(|line| !line.is_empty()) {
            println!("cargo::warning={line}");
        }
        write(&stamp, &fingerprint);
    }
}

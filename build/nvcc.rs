//! Finding nvcc, and compiling the kernel files that have changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

use super::source::Source;
use crate::{setting, write};

/// Native code for Hopper, and PTX that the driver compiles for any other card from Ampere on.
const DEFAULT_ARCHS: &str = "sm_90,compute_80";

#[derive(Hash)]
pub struct Compiler {
    nvcc: PathBuf,
    version: Vec<u8>,
    flags: Vec<&'static str>,
    archs: Vec<String>,
}

impl Compiler {
    pub fn find() -> Option<Self> {
        let toolkit = setting("CUDA_HOME").or(setting("CUDA_PATH"));
        let candidates = match (setting("NVCC"), toolkit) {
            (Some(nvcc), _) => vec![nvcc.into()],
            (None, Some(toolkit)) => vec![Path::new(&toolkit).join("bin/nvcc"), "nvcc".into()],
            (None, None) => vec!["nvcc".into(), "/usr/local/cuda/bin/nvcc".into()],
        };
        // Contracting a multiply and an add would round once where the CPU rounds twice.
        let mut flags = vec!["-fatbin", "-Ikernels", "-std=c++17", "--fmad=false", "-Xfatbin=-compress-all"];
        // Some constants are declared for the host alone, which nvcc would report as unused.
        flags.push("-diag-suppress=177");
        let archs = setting("SPARSEDAG_CUDA_ARCHS").unwrap_or(DEFAULT_ARCHS.into());
        let archs = Vec::from_iter(archs.split(',').map(|arch| arch.trim().to_owned()));
        let found = candidates.into_iter().find_map(|nvcc| {
            let version = Command::new(&nvcc).arg("--version").output().ok()?.stdout;
            Some((nvcc, version))
        });
        if found.is_none() {
            // Look again once the search path changes.
            setting("PATH");
        }
        found.map(|(nvcc, version)| Self { nvcc, version, flags, archs })
    }

    /// The flags for each target. Most of the time goes into making PTX, so a source that is the same for every card has
    /// all its native code made from the oldest target's.
    fn targets(&self, source: &Source) -> impl Iterator<Item = String> {
        let number = |arch: &String| arch.rsplit('_').next()?.parse::<u32>().ok();
        let oldest = self.archs.iter().filter_map(number).min().filter(|_| !source.text.contains("__CUDA_ARCH__"));
        self.archs.iter().map(move |arch| match oldest {
            Some(oldest) if arch.starts_with("sm_") && number(arch).is_some() => {
                format!("-gencode=arch=compute_{oldest},code={arch}")
            }
            _ => format!("-gencode=arch={},code={arch}", arch.replace("sm_", "compute_")),
        })
    }

    /// Compiles each source, followed by its checks, and returns where the images are.
    pub fn compile_all(&self, sources: &[(Source, String)], out: &Path) -> Vec<PathBuf> {
        let image_of = |source: &Source| out.join(source.name.replace('/', "-")).with_extension("fatbin");
        let queue = Mutex::new(sources.iter());
        let next = || queue.lock().expect("taking a job cannot panic").next();
        thread::scope(|scope| {
            for _ in 0..env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1) {
                scope.spawn(|| {
                    while let Some((source, checks)) = next() {
                        self.compile_if_changed(source, checks, &image_of(source));
                    }
                });
            }
        });
        sources.iter().map(|(source, _)| image_of(source)).collect()
    }

    fn compile_if_changed(&self, source: &Source, checks: &str, image: &Path) {
        let mut hasher = DefaultHasher::new();
        (self, &source.text, checks).hash(&mut hasher);
        let (stamp, fingerprint) = (image.with_extension("stamp"), hasher.finish().to_string());
        if image.exists() && fs::read_to_string(&stamp).is_ok_and(|old| old == fingerprint) {
            return;
        }
        write(&stamp, "");
        let checked = image.with_extension("checked.cu");
        write(&checked, &format!("#include \"{}\"\n{checks}", source.name));
        let mut nvcc = Command::new(&self.nvcc);
        nvcc.args(&self.flags).args(self.targets(source));
        let output = nvcc.arg(checked).arg("-o").arg(image).output().expect("nvcc ran a moment ago");
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "nvcc failed on {}:\n{messages}", source.name);
        for line in messages.lines().filter(|line| !line.is_empty()) {
            println!("cargo::warning={line}");
        }
        write(&stamp, &fingerprint);
    }
}

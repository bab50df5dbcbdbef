//! Compiling the kernel files that have changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

use super::images::{Images, Unit};
use super::inspect::{DRIVER_CALL, READ_ONLY_LOAD};
use super::search::find_nvcc;
use crate::write;

/// Native code for Hopper, and PTX that the driver compiles for any other card from Ampere on.
const DEFAULT_ARCHS: &str = "sm_90,compute_80";
const OLDEST_RELEASE: (u32, u32) = (12, 4);

#[derive(Hash)]
pub struct Compiler {
    nvcc: PathBuf,
    version: String,
    release: (u32, u32),
    flags: Vec<&'static str>,
    archs: Vec<String>,
    is_for_package: bool,
}

/// The release in what `nvcc --version` prints: `…, release 12.9, V12.9.86`.
fn release_in(version: &str) -> Option<(u32, u32)> {
    let (major, minor) = version.split_once("release ")?.1.split_once(',')?.0.split_once('.')?;
    major.parse().ok().zip(minor.parse().ok())
}

impl Compiler {
    pub fn find(archs: Option<String>, is_for_package: bool, out: &Path) -> Option<Self> {
        let (nvcc, version) = find_nvcc(out)?;
        let (name, (major, minor)) = (nvcc.display(), OLDEST_RELEASE);
        let remedy = format!("set NVCC to the nvcc of CUDA {major}.{minor} or later, or to `none` for the CPU only");
        let release = release_in(&version).unwrap_or_else(|| panic!("`{name} --version` names no release; {remedy}"));
        assert!(
            release >= OLDEST_RELEASE,
            "{name} is from CUDA {}.{}, which is too old; {remedy}",
            release.0,
            release.1
        );

        // Contracting a multiply and an add would round once where the CPU rounds twice.
        let mut flags = vec!["-Ikernels", "-std=c++17", "--fmad=false", "-Xfatbin=-compress-all"];
        // Some constants are declared for the host alone, which nvcc would report as unused.
        flags.push("-diag-suppress=177");
        // nvcc includes `<cmath>` in every file. Parsing its special functions is a quarter of a short file's time.
        flags.push("-D_GLIBCXX_BITS_SPECFUN_H");
        // The package must stay under 10 MiB. Every driver from 12.4 on reads this mode.
        flags.extend((release >= (12, 8)).then_some("--compress-mode=size"));
        let archs = archs.as_deref().unwrap_or(DEFAULT_ARCHS).split(',').map(|arch| arch.trim().to_owned()).collect();
        Some(Self { nvcc, version, release, flags, archs, is_for_package })
    }

    /// The flags that say what to make of a unit.
    fn targets(&self, unit: &Unit) -> Vec<String> {
        if unit.is_for_generator() {
            // Without `-rdc`, nvcc drops functions that no kernel calls.
            return ["-ptx", "-rdc=true", "-arch=compute_80", "-DFOR_GENERATOR"].map(String::from).into();
        }
        let targets =
            self.archs.iter().map(|arch| format!("-gencode=arch={},code={arch}", arch.replace("sm_", "compute_")));
        targets.chain(["-fatbin".into()]).collect()
    }

    pub fn compile_all(&self, units: &[Unit], out: &Path) -> Images {
        let queue = Mutex::new(units.iter());
        let next = || queue.lock().expect("taking a job cannot panic").next();
        thread::scope(|scope| {
            for _ in 0..env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1) {
                scope.spawn(|| {
                    while let Some(unit) = next() {
                        self.compile_if_changed(unit, &unit.image_in(out));
                    }
                });
            }
        });
        let toolkit = format!("{}.{}", self.release.0, self.release.1);
        Images { folder: Some(out.into()), toolkit, archs: self.archs.join(",") }
    }

    fn compile_if_changed(&self, unit @ Unit { source, checks }: &Unit, image: &Path) {
        let mut hasher = DefaultHasher::new();
        (self, &source.text, checks).hash(&mut hasher);
        let (stamp, fingerprint) = (image.with_extension("stamp"), hasher.finish().to_string());
        if image.exists() && fs::read_to_string(&stamp).is_ok_and(|old| old == fingerprint) {
            return;
        }
        write(&stamp, "");
        let checked = image.with_extension("checked.cu");
        write(&checked, &format!("#include \"{}\"\n{checks}", source.name));
        let intermediates = image.with_extension("kept");
        // Remove any files that a rejected build left for inspection.
        _ = fs::remove_dir_all(&intermediates);
        fs::create_dir(&intermediates).expect("OUT_DIR is writable");
        let mut nvcc = Command::new(&self.nvcc);
        nvcc.args(&self.flags).args(self.targets(unit)).args(["--keep", "--keep-dir"]).arg(&intermediates);
        let output = nvcc.arg(checked).arg("-o").arg(image).output().expect("nvcc ran a moment ago");
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "nvcc failed on {}:\n{messages}", source.name);
        for line in messages.lines().filter(|line| !line.is_empty()) {
            println!("cargo::warning={line}");
        }
        self.inspect(&intermediates);
        fs::remove_dir_all(&intermediates).expect("OUT_DIR is writable");
        write(&stamp, &fingerprint);
    }

    fn inspect(&self, intermediates: &Path) {
        if let Some(complaint) = READ_ONLY_LOAD.find_in(intermediates) {
            panic!("{complaint}");
        }
        // Results are still right, so a user whose own toolkit or target brings such a call is only warned.
        if let Some(complaint) = DRIVER_CALL.find_in(intermediates) {
            assert!(!self.is_for_package, "{complaint}");
            println!("cargo::warning={complaint}");
        }
    }
}

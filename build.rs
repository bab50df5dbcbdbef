//! Embeds a fatbin for each `.cu` file under `kernels/`, from the package or from nvcc, and declares to Rust what those
//! files declare: constants, kernels and argument structs. The second half needs no nvcc.

use std::path::{Path, PathBuf};
use std::{env, fs};

use build::bindings;
use build::declarations::{Constants, Declarations};
use build::images::{Images, Unit};
use build::nvcc::Compiler;
use build::source::Source;

mod build {
    pub mod bindings;
    pub mod declarations;
    pub mod images;
    pub mod inspect;
    pub mod manual;
    pub mod nvcc;
    pub mod search;
    pub mod source;
}

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    write(&out.join("manual.rs"), &build::manual::rust_modules());

    let sources = Source::all();
    let constants = Constants::of(&sources);
    let declarations = Vec::from_iter(sources.iter().map(|source| Declarations::of(source, &constants)));
    write(&out.join("abi.rs"), &bindings::rust_constants(&constants));
    write(&out.join("kernels.rs"), &bindings::rust_items(&declarations));

    let checks = declarations.iter().map(bindings::cuda_checks);
    let units = Vec::from_iter(sources.into_iter().zip(checks).map(|(source, checks)| Unit { source, checks }));
    // How scripts/package collects the images.
    let package_folder = setting("SPARSEDAG_SAVE_KERNELS");
    let images = images_of(&units, package_folder.is_some(), &out);
    write(&out.join("images.rs"), &images.to_rust(&units, &declarations));
    for unit in units.iter().filter(|unit| unit.is_for_generator()) {
        let file = Path::new(&unit.source.name).file_name().expect("a source is a file");
        write(&out.join(file).with_extension("ptx"), &images.ptx_of(unit));
    }
    if let Some(folder) = package_folder {
        images.save(&units, Path::new(&folder));
    }
}

/// The kernels that came with the package, unless the sources have changed or the user has chosen targets.
fn images_of(units: &[Unit], is_for_package: bool, out: &Path) -> Images {
    let (prebuilt, archs) = (Images::prebuilt(units), setting("SPARSEDAG_CUDA_ARCHS"));
    if let (Some(prebuilt), None) = (&prebuilt, &archs) {
        return prebuilt.clone();
    }
    if let Some(compiler) = Compiler::find(archs, is_for_package, out) {
        return compiler.compile_all(units, out);
    }
    if let Some(prebuilt) = prebuilt {
        println!("cargo::warning=nvcc was not found, so SPARSEDAG_CUDA_ARCHS is ignored for the packaged kernels");
        return prebuilt;
    }
    if setting("SPARSEDAG_REQUIRE_CUDA").is_some_and(|value| value == "1") {
        panic!("SPARSEDAG_REQUIRE_CUDA is set, but nvcc was not found; set NVCC or CUDA_HOME, or put it on PATH");
    }
    println!("cargo::warning=nvcc was not found, so this build of sparsedag runs on the CPU only");
    Images::default()
}

fn setting(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn write(path: &Path, text: &str) {
    fs::write(path, text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
}

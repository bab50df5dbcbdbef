//! Compiles each `.cu` file under `kernels/` into an embedded fatbin, and declares to Rust what those files declare:
//! constants, kernels and argument structs. The second half needs no nvcc.

use std::path::{Path, PathBuf};
use std::{env, fs};

use build::bindings;
use build::declarations::{Constants, Declarations};
use build::nvcc::Compiler;
use build::source::Source;

mod build {
    pub mod bindings;
    pub mod declarations;
    pub mod nvcc;
    pub mod source;
}

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let sources = Source::all();
    let constants = Constants::of(&sources);
    let declarations = Vec::from_iter(sources.iter().map(|source| Declarations::of(source, &constants)));
    write(&out.join("abi.rs"), &bindings::rust_constants(&constants));
    write(&out.join("kernels.rs"), &bindings::rust_items(&declarations));

    let mut images = Vec::new();
    if let Some(compiler) = Compiler::find() {
        let checks = declarations.iter().map(bindings::cuda_checks);
        images = compiler.compile_all(&Vec::from_iter(sources.into_iter().zip(checks)), &out);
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

fn write(path: &Path, text: &str) {
    fs::write(path, text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
}

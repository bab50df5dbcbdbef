//! A set of compiled kernels: this build's own, or those that came with the package.

use std::fs;
use std::path::{self, Path, PathBuf};

use xxhash_rust::xxh3::xxh3_128;

use super::declarations::Declarations;
use super::source::Source;
use crate::write;

const PREBUILT: &str = "prebuilt";
/// One line: the fingerprint of the sources, the toolkit's release and the targets.
const RECORD: &str = "built-from.txt";

/// The source of one compiled image.
pub struct Unit {
    pub source: Source,
    /// The assertions that Rust lays out the arguments as the kernels do.
    pub checks: String,
}

impl Unit {
    /// Whether it has the functions that generated kernels call. Its image is PTX, and has no kernels.
    pub fn is_prelude(&self) -> bool {
        self.source.name == "prelude.cu"
    }

    pub fn image_in(&self, folder: &Path) -> PathBuf {
        folder.join(self.source.name.replace('/', "-")).with_extension(if self.is_prelude() {
            "nvcc.ptx"
        } else {
            "fatbin"
        })
    }
}

/// The standard library's hash would not do: it may differ in the user's Rust.
fn fingerprint(units: &[Unit]) -> String {
    let texts = Vec::from_iter(units.iter().flat_map(|Unit { source, checks }| [&*source.name, &source.text, checks]));
    format!("{:032x}", xxh3_128(texts.join("\0").as_bytes()))
}

#[derive(Clone, Default)]
pub struct Images {
    /// `None` in a build for the CPU only.
    pub folder: Option<PathBuf>,
    pub toolkit: String,
    pub archs: String,
}

impl Images {
    /// The package's images, if they were made from exactly these sources.
    pub fn prebuilt(units: &[Unit]) -> Option<Self> {
        let record = fs::read_to_string(Path::new(PREBUILT).join(RECORD)).ok()?;
        println!("cargo::rerun-if-changed={PREBUILT}");
        match Vec::from_iter(record.split_whitespace())[..] {
            [sources, toolkit, archs] if sources == fingerprint(units) => {
                Some(Self { folder: path::absolute(PREBUILT).ok(), toolkit: toolkit.into(), archs: archs.into() })
            }
            _ => {
                println!("cargo::warning=the packaged kernels are not used, since their sources have changed");
                None
            }
        }
    }

    fn paths(&self, units: &[Unit]) -> impl Iterator<Item = PathBuf> {
        self.folder.iter().flat_map(|folder| units.iter().map(|unit| unit.image_in(folder)))
    }

    /// Writes what [`Self::prebuilt`] reads.
    pub fn save(&self, units: &[Unit], folder: &Path) {
        for (image, unit) in self.paths(units).zip(units) {
            fs::copy(image, unit.image_in(folder)).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
        }
        write(&folder.join(RECORD), &format!("{} {} {}\n", fingerprint(units), self.toolkit, self.archs));
    }

    /// The prelude, to go inside a generated module. Its functions become private, so that unused ones are not compiled.
    pub fn prelude(&self, units: &[Unit]) -> String {
        let Some((path, _)) = self.paths(units).zip(units).find(|(_, unit)| unit.is_prelude()) else {
            return String::new();
        };
        let ptx = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let (_header, functions) =
            ptx.split_once(".address_size 64").expect("nvcc writes this line last in the header");
        functions.replace(".visible ", "").replace(".weak ", "")
    }

    /// An expression of the types in `src/backend/cuda/images.rs`.
    pub fn to_rust(&self, units: &[Unit], declarations: &[Declarations]) -> String {
        let images = String::from_iter(
            self.paths(units).zip(declarations).filter(|(_, declared)| !declared.kernels.is_empty()).map(
                |(path, declared)| {
                    let kernels = Vec::from_iter(declared.kernels.iter().map(|kernel| &kernel.name));
                    format!("Fatbin {{ aligned: &Aligned(*include_bytes!({path:?})), kernels: &{kernels:?} }},\n")
                },
            ),
        );
        format!("Kernels {{ toolkit: {:?}, archs: {:?}, images: &[\n{images}] }}", self.toolkit, self.archs)
    }
}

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
    /// Whether its image is PTX for the generator: the functions that generated kernels call, or a kernel with holes.
    pub fn is_for_generator(&self) -> bool {
        self.source.name == "prelude.cu" || self.source.name.ends_with(".template.cu")
    }

    pub fn image_in(&self, folder: &Path) -> PathBuf {
        let extension = if self.is_for_generator() { "nvcc.ptx" } else { "fatbin" };
        folder.join(self.source.name.replace('/', "-")).with_extension(extension)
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

    /// A unit's PTX, to go inside a generated module. Its functions become private, so that unused ones are not compiled.
    pub fn ptx_of(&self, unit: &Unit) -> String {
        let Some(path) = self.folder.as_deref().map(|folder| unit.image_in(folder)) else { return String::new() };
        let ptx = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let (_header, code) = ptx.split_once(".address_size 64").expect("nvcc writes this line last in the header");
        code.replace(".visible ", "").replace(".weak ", "").replace(".entry ", ".visible .entry ")
    }

    /// An expression of the types in `src/backend/cuda/images.rs`.
    pub fn to_rust(&self, units: &[Unit], declarations: &[Declarations]) -> String {
        let fatbins = self.paths(units).zip(units).zip(declarations).filter(|((_, unit), _)| !unit.is_for_generator());
        let images = String::from_iter(fatbins.map(|((path, _), declared)| {
            let kernels = Vec::from_iter(declared.kernels.iter().map(|kernel| &kernel.name));
            format!("Fatbin {{ aligned: &Aligned(*include_bytes!({path:?})), kernels: &{kernels:?} }},\n")
        }));
        format!("Kernels {{ toolkit: {:?}, archs: {:?}, images: &[\n{images}] }}", self.toolkit, self.archs)
    }
}

//! Looking through nvcc's intermediate files for code that compiles, but misbehaves on some card.

use std::fs;
use std::path::Path;

use memchr::memmem;

/// Something that no file with this extension should contain.
pub struct Hazard {
    extension: &'static str,
    mark: &'static str,
    advice: &'static str,
}

/// `__ldg` makes one, and so can a `const __restrict__` pointer.
pub const READ_ONLY_LOAD: Hazard = Hazard {
    extension: "ptx",
    mark: ".global.nc",
    advice: "that load can be stale in a kernel that starts early; use `load_global`, from core/load.cuh",
};

/// ptxas turns an instruction that the card lacks into such a call.
pub const DRIVER_CALL: Hazard = Hazard {
    extension: "cubin",
    mark: "__cuda_syscall",
    advice: "such a call can take gigabytes of device memory outside the budget; use an instruction that the card has",
};

impl Hazard {
    /// A complaint about the first file in `folder` that has this hazard.
    pub fn find_in(&self, folder: &Path) -> Option<String> {
        let entries = fs::read_dir(folder).expect("the build made this folder");
        let mut paths = entries.map(|entry| entry.expect("the folder can be listed").path());
        let found = paths.find(|path| {
            path.extension().is_some_and(|extension| extension == self.extension)
                && memmem::find(&fs::read(path).expect("nvcc wrote this file"), self.mark.as_bytes()).is_some()
        });
        found.map(|path| format!("{} has `{}`: {}", path.display(), self.mark, self.advice))
    }
}

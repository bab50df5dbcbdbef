//! Finding nvcc, and noticing when it has been installed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::setting;

/// The first nvcc that runs, and what it says of its version.
pub fn find_nvcc(out: &Path) -> Option<(PathBuf, String)> {
    let toolkit = setting("CUDA_HOME").or(setting("CUDA_PATH"));
    let candidates: Vec<PathBuf> = match (setting("NVCC"), toolkit) {
        (Some(nvcc), _) => vec![nvcc.into()],
        (None, Some(toolkit)) => vec![Path::new(&toolkit).join("bin/nvcc"), "nvcc".into()],
        (None, None) => vec!["nvcc".into(), "/usr/local/cuda/bin/nvcc".into()],
    };
    let found = candidates.iter().find_map(|nvcc| {
        let version = Command::new(nvcc).arg("--version").output().ok()?.stdout;
        Some((nvcc.clone(), String::from_utf8_lossy(&version).into_owned()))
    });
    if found.is_none() {
        let folders = Vec::from_iter(env::split_paths(&setting("PATH").unwrap_or_default()));
        // Joining leaves an absolute candidate as it is.
        let mut places =
            Vec::from_iter(candidates.iter().flat_map(|nvcc| folders.iter().map(move |path| path.join(nvcc))));
        places.dedup();
        #[cfg(unix)]
        watch(&places, &out.join("watched")).expect("the output folder is writable");
    }
    found
}

/// Has cargo run this script again once a program appears in one of these places.
///
/// If told to watch a missing path, cargo would rebuild the crate every time. So it watches a folder of symbolic links,
/// where it ignores a link until the target exists.
#[cfg(unix)]
fn watch(places: &[PathBuf], links: &Path) -> std::io::Result<()> {
    let long_ago = filetime::FileTime::from_unix_time(1, 0);
    if links.exists() {
        fs::remove_dir_all(links)?;
    }
    fs::create_dir(links)?;
    for (number, place) in places.iter().enumerate() {
        // An installer keeps a file's old timestamp, so watch its `bin` folder. Other folders change for unrelated
        // reasons.
        let target = place.parent().filter(|folder| folder.ends_with("bin")).unwrap_or(place);
        let link = links.join(number.to_string());
        std::os::unix::fs::symlink(target, &link)?;
        filetime::set_symlink_file_times(link, long_ago, long_ago)?;
    }
    println!("cargo::rerun-if-changed={}", links.display());
    filetime::set_file_mtime(links, long_ago)
}

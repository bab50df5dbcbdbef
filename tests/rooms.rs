//! A file's path tells what it may import.

use std::path::Path;

use include_dir::{Dir, include_dir};

// Embedded, so that the tests hold on a host that has only this binary.
static SRC: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src");
static KERNELS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/kernels");
static OP_TESTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/tests/suite/ops");

/// Each room may import those before it.
const ROOMS: &[&str] = &[
    "abi",
    "data",
    "io",
    "launch",
    "kernels",
    "graph",
    "ops::support",
    "ops::array",
    "ops::dense",
    "ops::generate",
    "ops::sparse",
    "ops::custom",
    "ops",
    "plan",
    "backend",
    "executor",
    "algorithms",
];

/// Each folder of `kernels/` may include those before it.
const KERNEL_FOLDERS: &[&str] = &["core", "support", "array", "dense", "generate", "sparse"];

const MOST_ENTRIES: usize = 20;

/// A folder, and every folder under it.
fn folders(root: &'static Dir<'_>) -> Vec<&'static Dir<'static>> {
    root.dirs().flat_map(folders).chain([root]).collect()
}

/// Each file under `root`: the names along its path from there, and its text.
fn sources(root: &'static Dir<'_>) -> impl Iterator<Item = (Vec<String>, &'static str)> {
    let names = |path: &Path| path.with_extension("").iter().map(|name| name.to_str().unwrap().to_owned()).collect();
    let files = folders(root).into_iter().flat_map(Dir::files);
    files.map(move |file| (names(file.path()), file.contents_utf8().unwrap()))
}

/// The place in `ROOMS` of the module or item at this path from the crate's root.
fn rank(path: &[&str]) -> Option<usize> {
    // Errors and containers name each other, so they are one room.
    let path = if path.first() == Some(&"error") { &["data"] } else { path };
    ROOMS.iter().position(|room| path.starts_with(&Vec::from_iter(room.split("::"))))
}

/// The paths in a file's code, outside its unit tests, that lead to a later room or through the crate's re-exports.
fn upward_imports(file: &[&str], text: &str) -> Vec<String> {
    let module = file.strip_suffix(&["mod"]).unwrap_or(file);
    let own = rank(module).unwrap_or_else(|| panic!("{} is in no room", file.join("/")));
    let is_upward = |path: &&str| {
        let names = Vec::from_iter(path.split("::"));
        let climbs = names.iter().take_while(|&&name| name == "super").count();
        let whole = match names[0] {
            "crate" if names.len() > 1 => names[1..].to_vec(),
            "super" if names.len() > 1 => [&module[..module.len().saturating_sub(climbs)], &names[climbs..]].concat(),
            _ => return false,
        };
        rank(&whole).is_none_or(|rank| rank > own)
    };
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    // Within a module that is written inline, `super` is the file itself.
    let code = lines.filter(|line| !line.trim_start().starts_with("//") && !line.contains("    use super::"));
    let words = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_:$".contains(c)));
    words.filter(is_upward).map(|path| format!("{}: {path}", file.join("/"))).collect()
}

#[test]
fn imports_point_down() {
    let in_rooms = sources(&SRC).filter(|(file, _)| file[0] != "lib");
    let upward = in_rooms.flat_map(|(file, text)| upward_imports(&Vec::from_iter(file.iter().map(|s| &**s)), text));
    assert_eq!(Vec::from_iter(upward), [""; 0]);
}

#[test]
fn an_upward_import_is_found_however_it_is_spelled() {
    let found = |line| upward_imports(&["ops", "array", "sort"], line).len();
    for line in ["use crate::plan::X;", "use crate::ops::sparse::X;", "super::super::dense::f()", "use crate::{X, Y};"]
    {
        assert_eq!(found(line), 1, "{line}");
    }
    for line in ["use crate::ops::support::{X, Y};", "use super::scan::X;", "/// [`crate::Plan`]", "pub(crate) fn"] {
        assert_eq!(found(line), 0, "{line}");
    }
}

#[test]
fn kernels_include_only_earlier_folders() {
    let rank = |folder: &str| KERNEL_FOLDERS.iter().position(|&known| known == folder);
    for (file, text) in sources(&KERNELS) {
        for header in text.lines().filter_map(|line| line.strip_prefix("#include \"")) {
            let included = rank(header.split('/').next().unwrap());
            assert!(included.is_some_and(|included| included <= rank(&file[0]).unwrap_or(0)), "{file:?}: {header}");
        }
    }
}

#[test]
fn no_folder_of_ops_is_a_heap() {
    for folder in [SRC.get_dir("ops").unwrap(), &KERNELS, &OP_TESTS].into_iter().flat_map(folders) {
        assert!(folder.entries().len() <= MOST_ENTRIES, "{}", folder.path().display());
    }
}

//! A file's path tells what it may import, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use include_dir::{Dir, include_dir};

// Embedded, so that the tests hold on a host that has only this binary.
static SRC: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src");
static KERNELS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/kernels");
static OP_TESTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/tests/suite/ops");

/// Each room may import those before it.
const ROOMS: &[&str] = &[
    "abi",
    "panics",
    "data",
    "io",
    "launch",
    "kernels",
    "codegen",
    "graph",
    "ops::support",
    "ops::expression",
    "ops::array",
    "ops::dense",
    "ops::generate",
    "ops::sparse",
    "ops::control",
    "ops::custom",
    "ops",
    "plan",
    "backend",
    "executor",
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

/// A file's lines, without its comments and unit tests.
fn code_lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    // Within a module that is written inline, `super` is the file itself.
    lines.filter(|line| !line.trim_start().starts_with("//") && !line.contains("    use super::"))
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
    let words = code_lines(text).flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_:$".contains(c)));
    words.filter(is_upward).map(|path| format!("{}: {path}", file.join("/"))).collect()
}

/// Each `a::b` in a piece of code, with `a::{b, c}` spelled out.
fn paths_in(code: &str) -> Vec<Vec<&str>> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    // The path so far, and what it was at each open brace.
    let (mut paths, mut path, mut prefixes) = (Vec::new(), Vec::new(), Vec::<Vec<&str>>::new());
    let mut rest = code;
    while let Some(first) = rest.chars().next() {
        let name_len = rest.find(|c| !is_name(c)).unwrap_or(rest.len());
        let token;
        (token, rest) = rest.split_at(name_len.max(first.len_utf8()));
        match token {
            "{" => prefixes.push(path.clone()),
            "}" => {
                prefixes.pop();
                path = prefixes.last().cloned().unwrap_or_default();
            }
            _ if name_len == 0 => path = prefixes.last().cloned().unwrap_or_default(),
            name => {
                path.push(name);
                match rest.strip_prefix("::") {
                    Some(after) => rest = after,
                    None => paths.push(std::mem::take(&mut path)),
                }
            }
        }
    }
    paths.into_iter().filter(|path| path.len() > 1).collect()
}

/// Each module's path from the crate's root, and its code without comments or unit tests.
struct Modules(BTreeMap<Vec<String>, String>);

impl Modules {
    fn of<'a>(files: impl Iterator<Item = (Vec<String>, &'a str)>) -> Self {
        let module = |(mut file, text): (Vec<String>, &str)| {
            file.pop_if(|name| name == "mod" || name == "lib");
            (file, Vec::from_iter(code_lines(text)).join("\n"))
        };
        Self(files.map(module).collect())
    }

    /// The paths in a module's `use` items.
    fn uses(&self, module: &[String]) -> impl Iterator<Item = Vec<&str>> {
        let code = &self.0[module];
        let starts_item = |&(at, _): &(usize, &str)| {
            let before = code[..at].rsplit('\n').next().unwrap();
            ["", "pub ", "pub(crate) ", "pub(super) "].contains(&before)
        };
        code.match_indices("use ")
            .filter(starts_item)
            .flat_map(|(at, _)| paths_in(code[at..].split(';').next().unwrap()))
    }

    /// The module that defines what `path` names in `from`, behind any re-exports. `None` outside the crate.
    fn definer(&self, from: &[String], path: &[&str]) -> Option<Vec<String>> {
        let mut module = from.to_vec();
        for (depth, &name) in path.iter().enumerate() {
            let child = [&module[..], &[name.into()]].concat();
            match name {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                _ if depth == 0 => return None,
                _ => {
                    let import = self.uses(&module).find(|import| import.last() == Some(&name));
                    return import.map_or(Some(module.clone()), |import| self.definer(&module, &import));
                }
            }
        }
        Some(module)
    }

    /// A module may name what is under it, whatever that imports in turn: the two are one unit.
    fn imports(&self, module: &[String]) -> BTreeSet<Vec<String>> {
        let definers = paths_in(&self.0[module]).into_iter().filter_map(|path| self.definer(module, &path));
        definers.filter(|definer| !definer.starts_with(module)).collect()
    }

    /// The modules that import themselves by way of others.
    fn in_circles(&self) -> Vec<String> {
        let imports = BTreeMap::from_iter(self.0.keys().map(|module| (module, self.imports(module))));
        let is_in_a_circle = |start: &&Vec<String>| {
            let (mut reached, mut unvisited) = (BTreeSet::new(), vec![*start]);
            while let Some(module) = unvisited.pop() {
                unvisited.extend(imports[module].iter().filter(|&next| reached.insert(next)));
            }
            reached.contains(start)
        };
        self.0.keys().filter(is_in_a_circle).map(|module| module.join("::")).collect()
    }
}

#[test]
fn imports_point_down() {
    // The algorithms may use all that the crate exports.
    let in_rooms = sources(&SRC).filter(|(file, _)| file[0] != "lib" && file[0] != "algorithms");
    let upward = in_rooms.flat_map(|(file, text)| upward_imports(&Vec::from_iter(file.iter().map(|s| &**s)), text));
    assert_eq!(Vec::from_iter(upward), [""; 0]);
}

#[test]
fn the_algorithms_import_only_what_is_public() {
    let algorithms = Modules::of(sources(&SRC).filter(|(file, _)| file[0] == "algorithms"));
    let paths = Vec::from_iter(algorithms.0.values().flat_map(|code| paths_in(code)).filter(|path| path[0] == "crate"));
    assert!(!paths.is_empty() && paths.iter().all(|path| path.len() == 2 || path[1] == "expression"), "{paths:?}");
}

#[test]
fn no_backend_names_an_op_and_of_the_plan_only_the_fusions_do() {
    let is_blind = |file: &[String]| file[0] == "backend" || (file[0] == "plan" && file[1] != "fusions");
    let names_ops = |text| code_lines(text).any(|line| line.contains("crate::ops"));
    let knowing = sources(&SRC).filter(|(file, text)| is_blind(file) && names_ops(text));
    assert_eq!(Vec::from_iter(knowing.map(|(file, _)| file.join("/"))), [""; 0]);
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
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(Modules::of(sources(&SRC)).in_circles(), [""; 0]);
}

#[test]
fn a_circle_is_found_however_it_is_spelled() {
    let circles = |line| {
        let files = [
            ("lib", "pub use plan::Rewriter;"),
            ("plan/mod", "use self::fusions::ALL;\npub(crate) use rewrite::{Fusion, Rewriter};\nstruct Task;"),
            ("plan/flat", line),
            ("plan/fusions", "use super::flat::FlatGraph;"),
            ("plan/rewrite", "use super::fusions::ALL;"),
        ];
        Modules::of(files.into_iter().map(|(path, text)| (path.split('/').map(Into::into).collect(), text)))
            .in_circles()
    };
    for line in
        ["use super::rewrite::X;", "use super::{\n    Task,\n    Fusion,\n};", "fn f() { crate::Rewriter::new() }"]
    {
        assert_eq!(circles(line), ["plan::flat", "plan::fusions", "plan::rewrite"], "{line}");
    }
    for line in ["use super::Task;", "// super::Fusion", "use other::rewrite::Fusion;"] {
        assert_eq!(circles(line), [""; 0], "{line}");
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

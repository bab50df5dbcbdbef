//! The README, the changelog and the pages under `docs/` as modules that only rustdoc sees, with links and pictures
//! that work there.
//!
//! Cargo is not told to watch the pages, or each edit of one would rebuild the crate.

use std::fs;
use std::path::Path;

pub fn rust_modules() -> String {
    let mut paths = Vec::from_iter(fs::read_dir("docs").into_iter().flatten().flatten().map(|entry| entry.path()));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.sort();
    paths.push("CHANGELOG.md".into());
    let pages = paths.iter().map(|path| format!("#[doc = {:?}]\npub mod {} {{}}\n", page(path), module_of(path)));
    format!("#[doc = {:?}]\npub mod manual {{\n{}}}\n", page(Path::new("README.md")), String::from_iter(pages))
}

fn module_of(page: &Path) -> String {
    page.file_stem().unwrap_or_default().to_string_lossy().to_lowercase().replace('-', "_")
}

fn page(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap_or_default();
    let folder = path.parent().unwrap_or(path);
    // Every other piece is code.
    let pieces = text.split("```").enumerate().map(|(index, piece)| match index % 2 {
        0 => relinked(piece, folder),
        _ => piece.into(),
    });
    Vec::from_iter(pieces).join("```")
}

fn relinked(mut prose: &str, folder: &Path) -> String {
    let mut done = String::new();
    while let Some((before, rest)) = prose.split_once("](")
        && let (Some((before, label)), Some((target, rest))) = (before.rsplit_once('['), rest.split_once(')'))
    {
        let (file, anchor) = target.split_at(target.find('#').unwrap_or(target.len()));
        let path = folder.join(file);
        done += before;
        done += &match path.extension().and_then(|extension| extension.to_str()) {
            _ if file.is_empty() || !path.exists() => format!("[{label}]({target})"),
            Some("md") if path.ends_with("README.md") => format!("[{label}](crate::manual{anchor})"),
            Some("md") => format!("[{label}](mod@crate::manual::{}{anchor})", module_of(&path)),
            Some("svg") => format!("[{label}](data:image/svg+xml,{})", escaped(&fs::read(path).unwrap_or_default())),
            // Rustdoc has no page for an example's source.
            _ => format!("{label} (`{}`)", file.trim_start_matches("../")),
        };
        prose = rest;
    }
    done + prose
}

fn escaped(bytes: &[u8]) -> String {
    let escape =
        |&byte: &u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") };
    bytes.iter().map(escape).collect::<Vec<String>>().concat()
}

//! Reading a kernel file as nvcc would, as far as finding its declarations needs: includes, and macros with parameters.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

const ROOT: &str = "kernels";

/// One `.cu` file.
pub struct Source {
    /// Its path within `kernels/`.
    pub name: String,
    /// Its text, after that of each header of ours that it needs.
    pub text: String,
}

impl Source {
    pub fn all() -> Vec<Self> {
        let mut names = files_in("");
        names.retain(|name| name.ends_with(".cu"));
        names.sort();
        names.into_iter().map(|name| Self { text: with_headers(&name, &mut HashSet::new()), name }).collect()
    }

    /// Its words and marks, with every macro expanded but `KERNEL`.
    pub fn tokens(&self) -> Vec<String> {
        let (mut macros, mut code) = (Macros::new(), Vec::new());
        for line in self.text.replace("\\\n", " ").lines().map(tokens_of) {
            match line[..] {
                ["#", "define", name, "(", ref rest @ ..] if name != "KERNEL" => {
                    let (parameters, body) = split_arguments(&owned(rest));
                    macros.insert(name.into(), (parameters.concat(), owned(&rest[body..])));
                }
                ["#", ..] => {}
                _ => code.extend(owned(&line)),
            }
        }
        expand(&code, &macros)
    }
}

/// The paths from `kernels/` of everything under a folder, which is empty or ends in a slash.
fn files_in(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(Path::new(ROOT).join(folder)).expect("the kernels ship with the crate");
    let below = |entry: fs::DirEntry| {
        let name = format!("{folder}{}", entry.file_name().display());
        if entry.path().is_dir() { files_in(&format!("{name}/")) } else { vec![name] }
    };
    entries.flat_map(|entry| below(entry.expect("the kernels are readable"))).collect()
}

fn with_headers(name: &str, included: &mut HashSet<String>) -> String {
    if !included.insert(name.into()) {
        return String::new();
    }
    let text = fs::read_to_string(Path::new(ROOT).join(name)).unwrap_or_else(|error| panic!("{ROOT}/{name}: {error}"));
    let headers = text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next());
    let headers: String = headers.map(|header| with_headers(header, included)).collect();
    headers + &text.replace("\r\n", "\n") + "\n"
}

pub fn is_word(token: &str) -> bool {
    token.starts_with(is_in_word)
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn tokens_of(line: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), line.trim_start());
    while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with("//")) {
        let len = match first {
            '"' => rest[1..].find('"').map_or(rest.len(), |end| end + 2),
            '#' if rest.starts_with("##") => 2,
            '.' if rest.starts_with("...") => 3,
            _ if is_in_word(first) => rest.find(|letter| !is_in_word(letter)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        tokens.push(&rest[..len]);
        rest = rest[len..].trim_start();
    }
    tokens
}

fn owned(tokens: &[&str]) -> Vec<String> {
    tokens.iter().map(|&token| token.into()).collect()
}

/// Each macro's parameters and body.
type Macros = HashMap<String, (Vec<String>, Vec<String>)>;

/// Splits what follows an opening parenthesis at its commas. Also returns how many tokens that took, with the closing one.
fn split_arguments(tokens: &[String]) -> (Vec<Vec<String>>, usize) {
    let (mut arguments, mut argument, mut depth) = (Vec::new(), Vec::new(), 0);
    for (at, token) in tokens.iter().enumerate() {
        if depth == 0 && (token == "," || token == ")") {
            arguments.push(std::mem::take(&mut argument));
            if token == ")" {
                return (arguments, at + 1);
            }
        } else {
            depth += i32::from(token == "(") - i32::from(token == ")");
            argument.push(token.clone());
        }
    }
    panic!("a parenthesis is never closed: ({}", tokens[..tokens.len().min(12)].join(" "))
}

fn expand(mut code: &[String], macros: &Macros) -> Vec<String> {
    let mut expanded = Vec::new();
    while let [token, rest @ ..] = code {
        code = rest;
        match (macros.get(token), rest) {
            (Some((parameters, body)), [open, rest @ ..]) if open == "(" => {
                let (arguments, len) = split_arguments(rest);
                expanded.extend(expand(&substitute(body, parameters, &arguments), macros));
                code = &rest[len..];
            }
            _ => expanded.push(token.clone()),
        }
    }
    expanded
}

fn substitute(body: &[String], parameters: &[String], arguments: &[Vec<String>]) -> Vec<String> {
    let mut made = Vec::<String>::new();
    for token in body {
        let name = if token == "__VA_ARGS__" { "..." } else { token };
        let replacement = match parameters.iter().position(|parameter| parameter == name) {
            Some(first) if name == "..." => arguments[first..].join(&",".to_owned()),
            Some(position) => arguments[position].clone(),
            None => vec![token.clone()],
        };
        for token in replacement {
            let pasted_to = made.pop_if(|last| last == "##").and_then(|_| made.pop());
            made.push(pasted_to.unwrap_or_default() + &token);
        }
    }
    made
}

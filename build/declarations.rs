//! What a kernel file declares to the host: constants, kernels, and the structs that those take, in C's layout.

use std::collections::{BTreeMap, BTreeSet};

use super::source::{Source, is_word};

/// The name and the expression of every unindented `constexpr u32`.
pub struct Constants(pub BTreeSet<(String, String)>);

impl Constants {
    pub fn of(sources: &[Source]) -> Self {
        let constant = |line: &str| {
            let (name, rest) = line.strip_prefix("constexpr u32 ")?.split_once(" = ")?;
            Some((name.into(), rest.split_once(';')?.0.into()))
        };
        Self(sources.iter().flat_map(|source| source.text.lines()).filter_map(constant).collect())
    }

    /// A number, or a constant that is one.
    fn number(&self, token: &str) -> Option<usize> {
        self.0.iter().find(|(name, _)| name == token).map_or(token, |(_, value)| value).parse().ok()
    }
}

/// The type of a field.
#[derive(Clone, PartialEq)]
pub struct Type {
    pub rust: String,
    pub bytes: usize,
    alignment: usize,
    /// Whether all zeros is a value of it, as it is not of a pointer that must be given.
    pub has_default: bool,
}

impl Type {
    /// A type that `src/launch/arguments.rs` knows how to write.
    fn built_in(name: &str) -> Option<Self> {
        let (rust, bytes) = match name {
            "u32" | "i32" => (name, 4),
            "u64" | "i64" | "f64" | "usize" => (name, 8),
            "Flag" => ("bool", 4),
            "*" => ("Pointer", 8),
            "Nullable" => ("Option<Pointer>", 8),
            "Length" => ("Length", 16),
            "Scalar" => ("ScalarArgument", 24),
            _ => return None,
        };
        Some(Self { rust: rust.into(), bytes, alignment: bytes.min(8), has_default: name != "*" })
    }
}

#[derive(PartialEq)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    pub offset: usize,
}

#[derive(PartialEq)]
pub struct Struct {
    pub ty: Type,
    pub fields: Vec<Field>,
}

pub struct Kernel {
    pub name: String,
    /// The struct that it takes after its `Step`, if any.
    pub arguments: Option<String>,
}

pub struct Declarations {
    pub kernels: Vec<Kernel>,
    /// The structs that the kernels take, and those within them.
    pub structs: BTreeMap<String, Struct>,
}

impl Declarations {
    pub fn of(source: &Source, constants: &Constants) -> Self {
        let tokens = source.tokens();
        let tokens = Vec::from_iter(tokens.iter().map(String::as_str));
        let kernel = |window: &[&str]| match *window {
            ["KERNEL", "(", name, ",", arguments] => {
                Some(Kernel { name: name.into(), arguments: Some(arguments.into()) })
            }
            ["__global__", "void", name, "(", _] => Some(Kernel { name: name.into(), arguments: None }),
            _ => None,
        };
        let kernels = Vec::from_iter(tokens.windows(5).filter_map(kernel));
        let mut parser = Parser { tokens: &tokens, constants, structs: BTreeMap::new() };
        for name in kernels.iter().filter_map(|kernel| kernel.arguments.as_deref()).chain(["Step"]) {
            parser.type_named(name).unwrap_or_else(|why| panic!("kernels/{}: {why}", source.name));
        }
        Self { kernels, structs: parser.structs }
    }
}

struct Parser<'a> {
    tokens: &'a [&'a str],
    constants: &'a Constants,
    structs: BTreeMap<String, Struct>,
}

impl Parser<'_> {
    fn type_named(&mut self, name: &str) -> Result<Type, String> {
        if let Some(ty) = Type::built_in(name).or_else(|| Some(self.structs.get(name)?.ty.clone())) {
            return Ok(ty);
        }
        let start = self.tokens.windows(3).position(|window| window == ["struct", name, "{"]);
        let start = start.ok_or_else(|| format!("a kernel cannot be passed a `{name}`"))?;
        let mut fields = Vec::<Field>::new();
        let end = |fields: &[Field]| fields.last().map_or(0, |last| last.offset + last.ty.bytes);
        for member in data_members(&self.tokens[start + 3..]) {
            for (field, ty) in self.fields_of(member).map_err(|why| format!("in {name}, {why}"))? {
                fields.push(Field { name: field.into(), offset: end(&fields).next_multiple_of(ty.alignment), ty });
            }
        }
        let alignment = fields.iter().map(|field| field.ty.alignment).max().ok_or(format!("{name} has no fields"))?;
        let has_default = fields.iter().all(|field| field.ty.has_default);
        let ty = Type { rust: name.into(), bytes: end(&fields).next_multiple_of(alignment), alignment, has_default };
        self.structs.insert(name.into(), Struct { ty: ty.clone(), fields });
        Ok(ty)
    }

    /// The names and types in one declaration, such as `const u32 *rows, *cols` or `Length parts[2], whole`.
    fn fields_of<'t>(&mut self, member: &[&'t str]) -> Result<Vec<(&'t str, Type)>, String> {
        let refusal = || format!("`{}` is not a plain field", member.join(" "));
        let words = Vec::from_iter(member.iter().copied().filter(|&token| token != "const"));
        let base_len = words.iter().rposition(|&token| token == ">").map_or(1, |close| close + 1);
        let mut field = |declarator: &[&'t str]| {
            let stars = declarator.iter().take_while(|&&token| token == "*").count();
            let element = self.type_named(if stars > 0 { "*" } else { words[0] })?;
            match declarator[stars..] {
                [name] if is_word(name) => Ok((name, element)),
                [name, "[", len, "]"] => {
                    let len = self.constants.number(len).ok_or_else(|| format!("`{len}` is not a plain number"))?;
                    // Rust has defaults for arrays up to this length.
                    let has_default = element.has_default && len <= 32;
                    let (rust, bytes) = (format!("[{}; {len}]", element.rust), element.bytes * len);
                    Ok((name, Type { rust, bytes, has_default, ..element }))
                }
                _ => Err(refusal()),
            }
        };
        words[base_len..].split(|&token| token == ",").map(&mut field).collect()
    }
}

/// The declarations of data in a struct whose body starts with these tokens.
fn data_members<'a>(body: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    let (mut members, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, &token) in body.iter().enumerate() {
        depth += i32::from(token == "{") - i32::from(token == "}");
        if depth < 0 {
            break;
        }
        let member = &body[start..at];
        let is_function = member.contains(&"DEVICE") || member.contains(&"__device__");
        if depth == 0 && (token == ";" || (token == "}" && is_function)) {
            if !is_function && !matches!(member, [] | ["using" | "static" | "static_assert", ..]) {
                members.push(member);
            }
            start = at + 1;
        }
    }
    members
}

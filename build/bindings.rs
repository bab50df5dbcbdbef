//! The Rust items for the kernels' declarations, and the assertions by which nvcc confirms that those were read right.

use std::collections::BTreeMap;

use super::declarations::{Constants, Declarations, Field, Kernel, Struct};

/// Kernels whose names differ only in ending with one of these are one family.
const ELEMENT_TYPES: &str = "bool u8 u16 u32 u64 i8 i16 i32 i64 f16 bf16 f32 f64 c64 c128";

pub fn rust_constants(constants: &Constants) -> String {
    constants.0.iter().map(|(name, value)| format!("pub const {name}: u32 = {value};\n")).collect()
}

pub fn rust_items(files: &[Declarations]) -> String {
    let mut structs = BTreeMap::new();
    for (name, declared) in files.iter().flat_map(|file| &file.structs) {
        let first = *structs.entry(name).or_insert(declared);
        assert!(first == declared, "kernels take two different structs that are called {name}; rename one");
    }
    let mut items: String = structs.into_values().map(rust_struct).collect();

    let mut families = BTreeMap::<&str, String>::new();
    for kernel in files.iter().flat_map(|file| &file.kernels) {
        match kernel.name.rsplit_once('_').filter(|(_, end)| ELEMENT_TYPES.split(' ').any(|ty| ty == *end)) {
            Some((family, ty)) => *families.entry(family).or_default() += &rust_kernel(ty, kernel),
            None => items += &rust_kernel(&kernel.name, kernel),
        }
    }
    items.extend(
        families.iter().map(|(name, kernels)| format!("pub(crate) mod {name} {{\nuse super::*;\n{kernels}}}\n")),
    );
    items
}

fn rust_kernel(item: &str, Kernel { name, arguments }: &Kernel) -> String {
    let (item, arguments) = (item.to_uppercase(), arguments.as_deref().unwrap_or("()"));
    format!("pub(crate) const {item}: KernelOf<{arguments}> = KernelOf::named({name:?});\n")
}

fn rust_struct(Struct { ty, fields }: &Struct) -> String {
    let each = |line: fn(&Field) -> String| fields.iter().map(line).collect::<Vec<_>>();
    let declared = each(|field| format!("    pub r#{}: {},\n", field.name, field.ty.rust)).concat();
    let holes = each(|field| format!("<{}>::HOLES", field.ty.rust)).join(" + ");
    let writes = each(|Field { name, offset, .. }| match offset {
        0 => format!("        self.r#{name}.write(at, arguments);\n"),
        _ => format!("        self.r#{name}.write(at + {offset}, arguments);\n"),
    });
    let (name, bytes, writes) = (&ty.rust, ty.bytes, writes.concat());
    let default = if ty.has_default { ", Default" } else { "" };
    format!(
        "#[derive(Clone, Copy{default})]
pub(crate) struct {name} {{
{declared}}}

impl KernelArgument for {name} {{
    const BYTES: usize = {bytes};
    #[allow(clippy::identity_op, reason = \"most fields have none\")]
    const HOLES: usize = {holes};

    fn write(&self, at: usize, arguments: &mut Arguments) {{
{writes}    }}
}}

"
    )
}

pub fn cuda_checks(file: &Declarations) -> String {
    let mut claims = Vec::new();
    for (name, Struct { ty, fields }) in &file.structs {
        claims.push(format!("sizeof({name}) == {} && alignof({name}) <= 8", ty.bytes));
        claims.extend(fields.iter().map(|Field { name: field, ty, offset }| {
            format!("offsetof({name}, {field}) == {offset} && sizeof({name}::{field}) == {}", ty.bytes)
        }));
    }
    for Kernel { name, arguments } in &file.kernels {
        let arguments = arguments.as_ref().map_or(String::new(), |arguments| format!(", {arguments}"));
        claims.push(format!("sizeof(static_cast<void (*)(Step{arguments})>({name})) > 0"));
    }
    claims.iter().map(|claim| format!("static_assert({claim}, \"build.rs misread this declaration\");\n")).collect()
}

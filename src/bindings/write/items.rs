//! The code of each type and each kernel.

use std::collections::BTreeMap;

use gpu_bundle::Backend;

use super::indented;
use crate::bindings::merge::{Kernel, prototype};
use crate::bindings::names::escaped;
use crate::signature::{Definition, Field, Layout, Member, Obstacle, Scalar, Type, Types};

const DERIVES: &str = "#[derive(Clone, Copy, Debug, PartialEq)]\n";
/// How many characters fit on a line of an item that lies in a module.
const WIDTH: usize = 96;

pub struct Items<'a> {
    pub types: &'a Types,
    /// The Rust name of each type.
    pub names: &'a BTreeMap<String, String>,
}

/// How `#[repr(C)]` must be adjusted to give a struct the alignment that it has in C++.
#[derive(PartialEq)]
enum Repr {
    Plain,
    Aligned,
    Packed,
}

/// Rust cannot pack what is explicitly aligned, nor misalign a single field.
pub fn hide_what_rust_cannot_lay_out(types: &mut Types) {
    let is_aligned = |ty: &Type| match types.get(ty) {
        Some(Definition::Struct(layout, fields)) => repr(*layout, fields, types) == Repr::Aligned,
        Some(Definition::Opaque(layout, ..)) => layout.align > 1,
        _ => false,
    };
    let mut hidden = Vec::new();
    for (key, definition) in &types.0 {
        if let Definition::Struct(layout, fields) = definition {
            let is_packed = repr(*layout, fields, types) == Repr::Packed;
            let is_impossible = |field: &Field| {
                let align = align_of(&field.ty, types).min(layout.align);
                !field.offset.is_multiple_of(align)
                    || (is_packed && holds(&field.ty, types, &is_aligned))
            };
            if fields.iter().any(is_impossible) {
                hidden.push((
                    key.clone(),
                    Definition::Opaque(
                        *layout,
                        Obstacle::OddLayout,
                        definition.members().unwrap_or_default(),
                    ),
                ));
            }
        }
    }
    if !hidden.is_empty() {
        types.0.extend(hidden);
        hide_what_rust_cannot_lay_out(types);
    }
}

impl Items<'_> {
    pub fn definition(&self, key: &str) -> String {
        let name = &self.names[key];
        match &self.types.0[key] {
            Definition::Incomplete(members) => format!(
                "/// `{key}`, which the kernels only point to.\n{}pub struct {name}(());\n",
                self.hidden_members(members)
            ),
            Definition::Opaque(Layout { size, align }, obstacle, members) => format!(
                "/// The bytes of `{key}`: {obstacle}.\n{}{DERIVES}#[repr(C{})]\n\
                 pub struct {name}(pub [u8; {size}]);\n\nplain!({name} {{ 0 }});\n",
                self.hidden_members(members),
                if *align > 1 {
                    format!(", align({align})")
                } else {
                    String::new()
                }
            ),
            Definition::Enum(scalar, values) => enumeration(key, name, *scalar, values),
            Definition::Struct(layout, fields) => self.structure(key, *layout, fields),
        }
    }

    /// Documents the members that are no fields in Rust. Builds read these lines too.
    fn hidden_members(&self, members: &[Member]) -> String {
        let mut lines = String::new();
        for Member {
            name,
            ty,
            place,
            virtual_base,
            bases,
        } in members
        {
            let ty = ty.as_ref().map(|ty| format!(": {}", self.spell(ty)));
            let place = place.map(|place| format!(" at {place}"));
            let [ty, place] = [ty, place].map(Option::unwrap_or_default);
            lines += &format!("/// - `{name}{ty}`{place}");
            if let Some(base) = virtual_base {
                lines += &format!(" of the virtual base `{base}`");
            }
            for base in bases {
                lines += &format!(", from `{base}`");
            }
            lines.push('\n');
        }
        lines
    }

    fn structure(&self, key: &str, layout: Layout, fields: &[Field]) -> String {
        let Layout { size, align } = layout;
        let own = Type::Named(key.to_owned());
        let name = self.spell(&own);
        let elided = name.replace("'a", "'_");
        let is_out = |ty: &Type| {
            matches!(
                ty,
                Type::Pointer {
                    is_const: false,
                    ..
                }
            )
        };
        let derives = if holds(&own, self.types, &is_out) {
            ""
        } else {
            DERIVES
        };
        let repr = match repr(layout, fields, self.types) {
            Repr::Plain => String::new(),
            Repr::Aligned => format!(", align({align})"),
            Repr::Packed => format!(", packed({align})"),
        };
        let members = self.members(layout, fields);
        let mut assertions = format!(
            "assert!(size_of::<{elided}>() == {size});\nassert!(align_of::<{elided}>() == {align});\n"
        );
        for Field { name, offset, .. } in fields {
            assertions += &format!(
                "assert!(offset_of!({elided}, {}) == {offset});\n",
                escaped(name)
            );
        }
        format!(
            "/// `{key}`\n{derives}#[repr(C{repr})]\n{}\nconst _: () = {{\n{}}};\n\n{}",
            struct_of(&name, &members),
            indented(&assertions),
            plain(&elided, &members)
        )
    }

    /// The names and types of its fields, with padding where Rust would leave less of it.
    fn members(&self, layout: Layout, fields: &[Field]) -> Vec<(String, String)> {
        let padding = |end: u64, align: u64, next: u64| {
            let member = || {
                (
                    format!("_padding_at_{end}"),
                    format!("[u8; {}]", next - end),
                )
            };
            (end.next_multiple_of(align.min(layout.align)) < next).then(member)
        };
        let mut members = Vec::new();
        let mut end = 0;
        for Field { name, offset, ty } in fields {
            members.extend(padding(end, align_of(ty, self.types), *offset));
            members.push((escaped(name), self.spell(ty)));
            end = offset + self.types.layout_of(ty).map_or(0, |own| own.size);
        }
        members.extend(padding(end, layout.align, layout.size));
        members
    }

    pub fn kernel(&self, name: &str, module: &str, kernel: &Kernel, is_everywhere: bool) -> String {
        let parameters = &kernel.signature.parameters;
        let members: Vec<_> = parameters
            .iter()
            .map(|each| (escaped(&each.name), self.spell(&each.ty)))
            .collect();
        let borrows = parameters.iter().any(|each| self.borrows(&each.ty));
        let name = format!("{name}{}", if borrows { "<'a>" } else { "" });
        let hip_symbol = kernel.symbols.get(&Backend::Hip);
        let symbol = kernel
            .symbols
            .get(&Backend::Cuda)
            .or(hip_symbol)
            .cloned()
            .unwrap_or_default();

        let linkage = if symbol.starts_with("_Z") {
            ""
        } else {
            "extern \"C\" "
        };
        let mut doc = format!(
            "/// `{linkage}{}`\n",
            prototype(&kernel.name.text, &kernel.signature)
        );
        if !is_everywhere {
            doc += "///\n/// Only some targets have it.\n";
        }
        let mut body = format!(
            "const MODULE: &'static str = {module:?};\nconst NAME: &'static CStr = c{symbol:?};\n"
        );
        for (name, value) in &kernel.name.enumerators {
            body += &format!("// The symbol has {value} for {name}.\n");
        }
        if let Some(other) = hip_symbol.filter(|other| **other != symbol) {
            body += &format!("const HIP_NAME: &'static CStr = c{other:?};\n");
        }
        let offsets: String = members
            .iter()
            .map(|(name, _)| format!("offset_of!(Self, {name}),\n"))
            .collect();
        body += &format!(
            "const MAX_THREADS: Option<u32> = {:?};\nconst OFFSETS: &'static [usize] = &[{}];\n",
            kernel.signature.max_threads,
            block(&offsets)
        );
        format!(
            "{doc}{}\nimpl Kernel for {} {{{}}}\n",
            struct_of(&name, &members),
            name.replace("'a", "'_"),
            block(&body)
        )
    }

    fn spell(&self, ty: &Type) -> String {
        match ty {
            Type::Void | Type::Scalar { .. } => ty.to_string(),
            Type::Pointer { is_const: true, to } => format!("In<'a, {}>", self.spell(to)),
            Type::Pointer { to, .. } => format!("Out<'a, {}>", self.spell(to)),
            Type::Array { of, length } => format!("[{}; {length}]", self.spell(of)),
            Type::Named(key) if self.borrows(ty) => format!("{}<'a>", self.names[key]),
            Type::Named(key) => self.names[key].clone(),
        }
    }

    fn borrows(&self, ty: &Type) -> bool {
        holds(ty, self.types, &|part| matches!(part, Type::Pointer { .. }))
    }
}

/// An enum of C may hold any value of its integer, which one of Rust may not.
fn enumeration(key: &str, name: &str, scalar: Scalar, values: &[(String, i128)]) -> String {
    let constant = |(name, value): &(String, i128)| {
        format!("pub const {}: Self = Self({value});\n", escaped(name))
    };
    format!(
        "/// `{key}`\n#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]\n#[repr(transparent)]\n\
         pub struct {name}(pub {});\n\nimpl {name} {{{}}}\n\nplain!({name} {{ 0 }});\n",
        scalar.in_rust(),
        block(&values.iter().map(constant).collect::<String>())
    )
}

fn struct_of(name: &str, members: &[(String, String)]) -> String {
    let fields: String = members
        .iter()
        .map(|(name, ty)| format!("pub {name}: {ty},\n"))
        .collect();
    format!("pub struct {name} {{{}}}\n", block(&fields))
}

fn plain(name: &str, members: &[(String, String)]) -> String {
    let names: Vec<&str> = members.iter().map(|(name, _)| name.as_str()).collect();
    let line = format!("plain!({name} {{ {} }});\n", names.join(", "));
    if line.len() <= WIDTH {
        return line;
    }
    format!(
        "plain!({name} {{{}}});\n",
        block(&(names.join(",\n") + ","))
    )
}

/// Lines as they stand between brackets.
fn block(lines: &str) -> String {
    if lines.is_empty() {
        String::new()
    } else {
        format!("\n{}", indented(lines))
    }
}

/// Whether a type, or any part that lies within it, passes a test.
fn holds(ty: &Type, types: &Types, test: &dyn Fn(&Type) -> bool) -> bool {
    match (ty, types.get(ty)) {
        _ if test(ty) => true,
        (Type::Array { of, .. }, _) => holds(of, types, test),
        (_, Some(Definition::Struct(_, fields))) => {
            fields.iter().any(|field| holds(&field.ty, types, test))
        }
        _ => false,
    }
}

fn align_of(ty: &Type, types: &Types) -> u64 {
    types.layout_of(ty).map_or(1, |layout| layout.align)
}

fn repr(layout: Layout, fields: &[Field], types: &Types) -> Repr {
    let natural = fields.iter().map(|field| align_of(&field.ty, types)).max();
    match layout.align.cmp(&natural.unwrap_or(1)) {
        std::cmp::Ordering::Equal => Repr::Plain,
        std::cmp::Ordering::Greater => Repr::Aligned,
        std::cmp::Ordering::Less => Repr::Packed,
    }
}

//! The code of each type, kernel, variable and function.

use std::collections::BTreeMap;

use gpu_bundle::Backend;

use super::indented;
use super::names::escaped;
use crate::bindings::merge::{MergedKernel, MergedVariable};
use crate::bindings::prototype;
use crate::signature::{
    Definition, Field, Function, Layout, Member, Repr, Scalar, Style, Type, Types,
};
use crate::support::text;

pub const DERIVES: &str = "#[derive(Clone, Copy, Debug, PartialEq)]\n";
/// How many characters fit on a line of an item that lies in a module.
const WIDTH: usize = 96;

#[derive(Clone, Copy)]
pub struct Items<'a> {
    pub types: &'a Types,
    /// The Rust name of each type.
    pub names: &'a BTreeMap<String, String>,
    pub style: Style,
}

/// The name and the type of each field, as Rust spells them.
pub type Fields = Vec<(String, String)>;

impl Items<'_> {
    /// A struct is an alias of `generic`, if that is given.
    pub fn definition(&self, key: &str, generic: Option<&str>) -> String {
        let name = &self.names[key];
        match &self.types.0[key] {
            Definition::Incomplete(members) => format!(
                "/// `{key}`, which {} to.\n{}pub struct {name}(());\n",
                match self.style {
                    Style::Library => "Rust only points",
                    _ => "the kernels only point",
                },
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
            Definition::Struct(layout, fields) => self.structure(key, *layout, fields, generic),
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

    fn structure(
        &self,
        key: &str,
        layout: Layout,
        fields: &[Field],
        generic: Option<&str>,
    ) -> String {
        let Layout { size, align } = layout;
        let own = Type::Named(key.to_owned());
        let name = self.spell(&own);
        let elided = name.replace("'a", "'_");
        let padded = self.types.with_padding(layout, fields);
        let members = self.fields(padded.iter().map(|field| (&field.name, &field.ty)));
        let declaration = match generic {
            Some(generic) => alias(&name, generic, &members),
            None => self.attributes(&own, layout, fields) + &struct_of(&name, &members),
        };
        let mut assertions = format!(
            "assert!(size_of::<{elided}>() == {size});\nassert!(align_of::<{elided}>() == {align});\n"
        );
        for Field { name, offset, .. } in fields {
            assertions += &format!(
                "assert!(offset_of!({elided}, {}) == {offset});\n",
                escaped(name)
            );
        }
        let assertions = indented(&assertions);
        let code = format!("/// `{key}`\n{declaration}\nconst _: () = {{\n{assertions}}};\n");
        if self.has_raw_pointer(&own) {
            return code;
        }
        format!("{code}\n{}", plain(&elided, &members))
    }

    /// The `derive` and the `repr` of the struct `ty`.
    pub fn attributes(&self, ty: &Type, layout: Layout, fields: &[Field]) -> String {
        let derives = if self.has_raw_pointer(ty) {
            "#[derive(Clone, Copy, Debug)]\n"
        } else if self.is_copy(ty) {
            DERIVES
        } else {
            ""
        };
        let repr = match self.types.repr(layout, fields) {
            Repr::Plain => String::new(),
            Repr::Aligned => format!(", align({})", layout.align),
            Repr::Packed => format!(", packed({})", layout.align),
        };
        format!("{derives}#[repr(C{repr})]\n")
    }

    /// The kernel's struct is an alias of `generic`, if that is given.
    pub fn kernel(
        &self,
        name: &str,
        module: &str,
        kernel: &MergedKernel,
        is_everywhere: bool,
        generic: Option<&str>,
    ) -> String {
        let parameters = &kernel.signature.parameters;
        let members = self.fields(parameters.iter().map(|each| (&each.name, &each.ty)));
        let borrows = parameters.iter().any(|each| self.borrows(&each.ty));
        let name = format!("{name}{}", if borrows { "<'a>" } else { "" });
        let (symbol, hip_symbol) = symbols(&kernel.symbols);
        let linkage = if symbol.starts_with("_Z") {
            ""
        } else {
            "extern \"C\" "
        };
        let prototype = prototype::of_kernel(&kernel.name.text, &kernel.signature);
        let doc = documentation(&format!("{linkage}{prototype}"), is_everywhere);
        let mut body = format!(
            "const MODULE: &'static str = {module:?};\nconst NAME: &'static CStr = c{symbol:?};\n"
        );
        for (name, value) in &kernel.name.enumerators {
            body += &format!("// The symbol has {value} for {name}.\n");
        }
        if hip_symbol != symbol {
            body += &format!("const HIP_NAME: &'static CStr = c{hip_symbol:?};\n");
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
        let declaration = match generic {
            Some(generic) => alias(&name, generic, &members),
            None => struct_of(&name, &members),
        };
        format!(
            "{doc}{declaration}\nimpl Kernel for {} {{{}}}\n",
            name.replace("'a", "'_"),
            block(&body)
        )
    }

    pub fn variable(
        &self,
        cpp_name: &str,
        name: &str,
        module: &str,
        variable: &MergedVariable,
        is_everywhere: bool,
    ) -> String {
        let prototype = prototype::of_variable(cpp_name, &variable.ty);
        let doc = documentation(&prototype, is_everywhere);
        let ty = self.spell(&variable.ty).replace("'a", "'static");
        let (symbol, hip_symbol) = symbols(&variable.symbols);
        format!(
            "{doc}pub const {name}: gpu_bundle::Global<{ty}> = \
             gpu_bundle::Global::new({module:?}, c{symbol:?}, c{hip_symbol:?});\n"
        )
    }

    /// A declaration within an `extern` block.
    pub fn function(&self, name: &str, function: &Function, only_for: Option<Backend>) -> String {
        let mut doc = format!("/// `{}`\n", prototype::of_function(name, function));
        if let Some(backend) = only_for {
            let backend = backend.name().to_uppercase();
            doc += &format!("///\n/// Only a library for {backend} has it.\n");
        }
        let parameters = self.fields(function.parameters.iter().map(|it| (&it.name, &it.ty)));
        let parameters = parameters.iter().map(|(name, ty)| format!("{name}: {ty}"));
        let ellipsis = function.is_variadic.then(|| "...".to_owned());
        let list: Vec<String> = parameters.chain(ellipsis).collect();
        let name = escaped(name);
        let result = function.result_in_rust(&|key| self.names[key].clone());
        let line = format!("pub fn {name}({}){result};\n", text::list(&list));
        if line.len() + "    ".len() <= WIDTH || list.is_empty() {
            return doc + &line;
        }
        let list = block(&(list.join(",\n") + ","));
        format!("{doc}pub fn {name}({list}){result};\n")
    }

    fn fields<'f>(&self, fields: impl Iterator<Item = (&'f String, &'f Type)>) -> Fields {
        let field = |(name, ty): (&String, &Type)| (escaped(name), self.spell(ty));
        fields.map(field).collect()
    }

    fn spell(&self, ty: &Type) -> String {
        ty.in_rust(self.style, &|key| {
            let borrows = self.borrows(&Type::Named(key.to_owned()));
            format!("{}{}", self.names[key], if borrows { "<'a>" } else { "" })
        })
    }

    pub fn borrows(&self, ty: &Type) -> bool {
        self.style == Style::Kernel && self.has_pointer(ty)
    }

    /// Whether a type has what [`DERIVES`] derives, which `Out` has not.
    pub fn is_copy(&self, ty: &Type) -> bool {
        let is_unique = |part: &Type| match part {
            Type::Pointer { is_const, .. } => !is_const,
            _ => matches!(self.types.get(part), Some(Definition::Incomplete(_))),
        };
        !self.types.holds(ty, &is_unique)
    }

    fn has_raw_pointer(&self, ty: &Type) -> bool {
        self.style == Style::Library && self.has_pointer(ty)
    }

    fn has_pointer(&self, ty: &Type) -> bool {
        let is_pointer = |part: &Type| matches!(part, Type::Pointer { .. } | Type::Function(_));
        self.types.holds(ty, &is_pointer)
    }
}

fn documentation(prototype: &str, is_everywhere: bool) -> String {
    let mut doc = format!("/// `{prototype}`\n");
    if !is_everywhere {
        doc += "///\n/// Only some targets have it.\n";
    }
    doc
}

/// The symbols for CUDA and for HIP. Each stands for the other if that is missing.
fn symbols(by_backend: &BTreeMap<Backend, String>) -> (&str, &str) {
    let [cuda, hip] = [Backend::Cuda, Backend::Hip].map(|it| by_backend.get(&it));
    let [cuda, hip] = [cuda.or(hip), hip.or(cuda)].map(|it| it.map_or("", String::as_str));
    (cuda, hip)
}

/// An instance states the types of its fields, which rustc compares with the generic struct and a
/// build with the source.
fn alias(name: &str, generic: &str, members: &Fields) -> String {
    let lifetime = if name.contains("'a") { "'a" } else { "'static" };
    let code = format!("pub type {name} = {};\n", generic.replace("'a", lifetime));
    if members.is_empty() {
        return code;
    }
    let field = |(name, ty): &(String, String)| format!("let _: {ty} = instance.{name};\n");
    let fields = block(&members.iter().map(field).collect::<String>());
    code + &format!("\nconst _: fn({name}) = |instance| {{{fields}}};\n").replace("'a", "'_")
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

pub fn struct_of(name: &str, members: &Fields) -> String {
    let fields: String = members
        .iter()
        .map(|(name, ty)| format!("pub {name}: {ty},\n"))
        .collect();
    format!("pub struct {name} {{{}}}\n", block(&fields))
}

fn plain(name: &str, members: &Fields) -> String {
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
pub fn block(lines: &str) -> String {
    if lines.is_empty() {
        String::new()
    } else {
        format!("\n{}", indented(lines))
    }
}

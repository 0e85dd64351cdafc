//! Reads a file of bindings back, so that what rustc will compile is what gets checked. A separate
//! record of the signatures could disagree with the code, after a merge or an edit.
//!
//! The reader knows only the lines that `write` makes, or made in an earlier release. Rustfmt is
//! told to leave those alone.

mod types;

use std::collections::{BTreeMap, BTreeSet};

use gpu_bundle::Backend;

use self::types::{parse_function, parse_member, parse_type};
use super::{Constant, Constants};
use crate::signature::{
    Definition, Enumerators, Field, Function, Layout, Member, Obstacle, Parameter, Renamed, Scalar,
    Signature, Type, Types,
};

#[derive(Default)]
pub struct BindingsFile {
    pub constants: Constants,
    /// The modules of kernels and of libraries, by their names in Rust.
    pub modules: BTreeMap<String, BoundModule>,
}

#[derive(Default)]
pub struct BoundModule {
    pub constants: Constants,
    /// The keys are names in C++, once the whole file has been read.
    pub types: Types,
    pub kernels: Vec<BoundKernel>,
    pub variables: Vec<BoundVariable>,
    pub functions: BTreeMap<String, Function>,
    /// The variables and functions that could not be bound, by their names in C++.
    pub left_out: BTreeSet<String>,
    /// The other names that types have for some targets.
    pub renamed: BTreeSet<Renamed>,
    /// Each type's name in C++, by its name in Rust.
    cpp_names: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct BoundKernel {
    pub name: String,
    pub module: String,
    pub symbols: Symbols,
    pub signature: Signature,
    /// The enumerators among its template's arguments.
    pub enumerators: Enumerators,
}

pub struct BoundVariable {
    pub name: String,
    pub symbols: Symbols,
    pub ty: Type,
}

#[derive(Default)]
pub struct Symbols {
    usual: String,
    for_hip: Option<String>,
}

#[derive(Default)]
struct LineReader {
    file: BindingsFile,
    /// The module whose lines are being read.
    module: Option<String>,
    /// The name and the fields of the last struct, which the lines after it speak of.
    name: String,
    fields: BTreeMap<String, Type>,
    /// What the last documentation says of its type.
    doc: Doc,
    /// Whether the last struct is generic. Its fields are skipped, since each instance states its own.
    is_generic: bool,
    /// The lines so far of a function's declaration that has not ended.
    declaration: Option<String>,
}

#[derive(Default)]
struct Doc {
    cpp_name: String,
    /// Why the type is opaque, if it may be an ordinary struct to another compiler.
    obstacle: Option<Obstacle>,
    members: Vec<Member>,
    /// The alignment that its `repr` states.
    align: Option<u64>,
}

impl BindingsFile {
    /// The error is the number of a line that is not understood.
    pub fn parse(code: &str) -> Result<Self, usize> {
        let mut reader = LineReader::default();
        for (number, line) in (1_usize..).zip(code.lines()) {
            reader.line(without_raw_names(line).trim()).ok_or(number)?;
        }
        for module in reader.file.modules.values_mut() {
            let kernels = module.kernels.iter_mut();
            let uses = kernels
                .flat_map(|kernel| kernel.signature.types_mut())
                .chain(module.variables.iter_mut().map(|it| &mut it.ty))
                .chain(module.functions.values_mut().flat_map(Function::types_mut));
            module.types.rename(uses, |name| {
                module.cpp_names.get(name).cloned().unwrap_or_default()
            });
        }
        Ok(reader.file)
    }
}

impl Symbols {
    pub fn of(&self, backend: Backend) -> &str {
        let own = self.for_hip.as_ref().filter(|_| backend == Backend::Hip);
        own.unwrap_or(&self.usual)
    }
}

impl LineReader {
    fn line(&mut self, line: &str) -> Option<()> {
        if let Some(start) = self.declaration.take() {
            self.function(start + " " + line)?;
        } else if let Some(rest) = line.strip_prefix("pub fn ") {
            self.function(rest.to_owned())?;
        } else if let Some(name) = between(line, "pub mod ", " {") {
            self.file
                .modules
                .insert(name.to_owned(), BoundModule::default());
            self.module = Some(name.to_owned());
        } else if let Some(path) = between(line, "pub use super::", ";") {
            self.import(path)?;
        } else if let Some(rest) = line.strip_prefix("pub struct ") {
            self.start_struct(rest)?;
        } else if let Some(rest) = line.strip_prefix("pub type ") {
            self.name = rest[..rest.find([' ', '<'])?].to_owned();
            self.fields.clear();
        } else if let Some(rest) = between(line, "let _: ", ";") {
            let (ty, name) = rest.split_once(" = instance.")?;
            self.fields.insert(name.to_owned(), parse_type(ty)?);
        } else if let Some(rest) = between(line, "pub const ", ";") {
            self.constant(rest)?;
        } else if line.starts_with("pub enum ") || (self.is_generic && line.starts_with("pub ")) {
            // Markers and generic fields need no check: rustc compares them with each instance.
        } else if let Some(rest) = line.strip_prefix("pub ") {
            let (name, ty) = rest.strip_suffix(',')?.split_once(": ")?;
            self.fields.insert(name.to_owned(), parse_type(ty)?);
        } else if let Some(rest) = between(line, "assert!(", ");") {
            self.assertion(rest)?;
        } else if line.starts_with("impl Kernel for ") {
            let name = self.name.clone();
            let kernel = BoundKernel {
                name,
                ..BoundKernel::default()
            };
            self.module()?.kernels.push(kernel);
        } else if let Some(rest) = between(line, "const ", ";") {
            self.kernel_constant(rest)?;
        } else if let Some(rest) = between(line, "// The symbol has ", ".") {
            let (value, name) = rest.split_once(" for ")?;
            self.kernel()?
                .enumerators
                .push((name.to_owned(), value.parse().ok()?));
        } else if let Some(names) = between(line, "// Some targets call `", "`.") {
            let (known, seen) = names.split_once("` by the name `")?;
            let [known, seen] = [known, seen].map(str::to_owned);
            self.module()?.renamed.insert(Renamed { known, seen });
        } else if let Some(rest) = line.strip_prefix("// `")
            && let Some((name, _)) = rest.split_once("` is not bound: ")
        {
            self.module()?.left_out.insert(name.to_owned());
        } else if let Some(align) = between(line, "#[repr(C, align(", "))]") {
            self.doc.align = Some(align.parse().ok()?);
        } else if let Some(rest) = line.strip_prefix("/// - `") {
            self.doc.members.push(parse_member(rest)?);
        } else if let Some(rest) = line.strip_prefix("/// ") {
            self.start_doc(rest.trim_start_matches("The bytes of "));
        } else if let Some(name) = between(line, "offset_of!(Self, ", "),") {
            let ty = self.fields.get(name)?.clone();
            let name = name.to_owned();
            self.kernel()?
                .signature
                .parameters
                .push(Parameter { name, ty });
        }
        Some(())
    }

    /// `text` is a declaration from its name on, as far as it has been read.
    fn function(&mut self, text: String) -> Option<()> {
        let Some(whole) = text.strip_suffix(';') else {
            self.declaration = Some(text);
            return Some(());
        };
        let (name, rest) = whole.split_at(whole.find('(')?);
        let function = parse_function(rest)?;
        self.module()?.functions.insert(name.to_owned(), function);
        Some(())
    }

    /// `path` may name a generic struct or one of its arguments too, which is no type of C++.
    fn import(&mut self, path: &str) -> Option<()> {
        let (origin, name) = path.split_once("::")?;
        let origin = self.file.modules.get(origin)?;
        let Some(cpp_name) = origin.cpp_names.get(name) else {
            return Some(());
        };
        self.name = name.to_owned();
        self.doc.cpp_name = cpp_name.clone();
        self.define(origin.types.0.get(name)?.clone())
    }

    fn start_doc(&mut self, text: &str) {
        if let Some((name, rest)) = text.strip_prefix('`').and_then(|text| text.split_once('`')) {
            let mut vague = [Obstacle::OddLayout, Obstacle::Undescribed].into_iter();
            self.doc = Doc {
                cpp_name: name.to_owned(),
                obstacle: vague.find(|each| rest.contains(&each.to_string())),
                ..Doc::default()
            };
        }
    }

    fn start_struct(&mut self, rest: &str) -> Option<()> {
        let (name, body) = rest.split_at(rest.find([' ', '<', '('])?);
        self.name = name.to_owned();
        self.fields.clear();
        self.is_generic = body.starts_with('<') && !body.starts_with("<'a>");
        let members = std::mem::take(&mut self.doc.members);
        if body == "(());" {
            return self.define(Definition::Incomplete(members));
        }
        match between(body, "(pub ", ");").map(parse_type) {
            None => Some(()),
            Some(Some(Type::Scalar { scalar, .. })) => {
                self.define(Definition::Enum(scalar, Vec::new()))
            }
            Some(Some(Type::Array { length: size, .. })) => {
                let align = self.doc.align.unwrap_or(1);
                let layout = Layout { size, align };
                let obstacle = self.doc.obstacle.unwrap_or(Obstacle::NotInRust);
                self.define(Definition::Opaque(layout, obstacle, members))
            }
            Some(_) => None,
        }
    }

    fn constant(&mut self, rest: &str) -> Option<()> {
        let (name, rest) = rest.split_once(": ")?;
        let name = name.to_owned();
        if let Some(value) = between(rest, "Self = Self(", ")") {
            let Definition::Enum(_, values) = self.definition()? else {
                return None;
            };
            values.push((name, value.parse().ok()?));
            return Some(());
        }
        let (ty, literal) = rest.split_once(" = ")?;
        if let Some(ty) = between(ty, "gpu_bundle::Global<", ">") {
            let (rest, for_hip) = literal.strip_suffix("\")")?.rsplit_once("\", c\"")?;
            let (_, usual) = rest.rsplit_once(" c\"")?;
            let symbols = Symbols {
                usual: usual.to_owned(),
                for_hip: Some(for_hip.to_owned()),
            };
            let ty = parse_type(ty)?;
            let variable = BoundVariable { name, symbols, ty };
            self.module()?.variables.push(variable);
            return Some(());
        }
        let constant = Constant {
            ty: Scalar::from_rust(ty)?,
            literal: literal.to_owned(),
        };
        match self.module() {
            Some(module) => module.constants.insert(name, constant),
            None => self.file.constants.insert(name, constant),
        };
        Some(())
    }

    /// Rustc checks the assertions about a struct, so they give its layout.
    fn assertion(&mut self, rest: &str) -> Option<()> {
        let (subject, number) = rest.split_once(" == ")?;
        let number = number.parse().ok()?;
        if subject.starts_with("size_of") {
            let layout = Layout {
                size: number,
                align: 1,
            };
            self.define(Definition::Struct(layout, Vec::new()))?;
        } else if subject.starts_with("align_of") {
            let Definition::Struct(layout, _) = self.definition()? else {
                return None;
            };
            layout.align = number;
        } else if let Some(arguments) = between(subject, "offset_of!(", ")") {
            let (_, name) = arguments.split_once(", ")?;
            let field = Field {
                name: name.to_owned(),
                offset: number,
                ty: self.fields.get(name)?.clone(),
            };
            let Definition::Struct(_, fields) = self.definition()? else {
                return None;
            };
            fields.push(field);
        }
        Some(())
    }

    fn kernel_constant(&mut self, rest: &str) -> Option<()> {
        let (name, _) = rest.split_once(": ")?;
        let (_, value) = rest.split_once(" = ")?;
        let symbol = || between(value, "c\"", "\"").map(str::to_owned);
        let kernel = self.kernel()?;
        match name {
            "MODULE" => kernel.module = value.to_owned(),
            "NAME" => kernel.symbols.usual = symbol()?,
            "HIP_NAME" => kernel.symbols.for_hip = Some(symbol()?),
            "MAX_THREADS" if value != "None" => {
                kernel.signature.max_threads = Some(between(value, "Some(", ")")?.parse().ok()?);
            }
            _ => {}
        }
        Some(())
    }

    fn module(&mut self) -> Option<&mut BoundModule> {
        self.file.modules.get_mut(self.module.as_ref()?)
    }

    fn kernel(&mut self) -> Option<&mut BoundKernel> {
        self.module()?.kernels.last_mut()
    }

    fn define(&mut self, definition: Definition) -> Option<()> {
        let name = self.name.clone();
        let cpp_name = self.doc.cpp_name.clone();
        let module = self.module()?;
        module.cpp_names.insert(name.clone(), cpp_name);
        module.types.0.insert(name, definition);
        Some(())
    }

    fn definition(&mut self) -> Option<&mut Definition> {
        let name = self.name.clone();
        self.module()?.types.0.get_mut(&name)
    }
}

/// Makes `type` of `r#type`. The name of a module's file may have those letters too.
fn without_raw_names(line: &str) -> String {
    let remove = |line: String, before: &str| line.replace(&format!("{before}r#"), before);
    if !line.contains("r#") {
        return line.to_owned();
    }
    [" ", "(", "::", "instance."]
        .into_iter()
        .fold(line.to_owned(), remove)
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    text.strip_prefix(start)?.strip_suffix(end)
}

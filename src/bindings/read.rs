//! Reads a file of bindings back, so that what rustc will compile is what gets checked.
//!
//! It knows only the lines that `write` makes. Rustfmt is told to leave those alone.

use std::collections::{BTreeMap, BTreeSet};

use gpu_bundle::Backend;

use super::{Constant, Constants};
use crate::signature::{
    DEEPEST_TYPE, Definition, Enumerators, Field, Layout, Member, Obstacle, Parameter, Renamed,
    Scalar, Signature, Type, Types,
};

#[derive(Default)]
pub struct File {
    pub constants: Constants,
    /// They are keyed by their names in Rust.
    pub modules: BTreeMap<String, Module>,
}

#[derive(Default)]
pub struct Module {
    pub constants: Constants,
    /// They are keyed by their names in C++, once the whole file has been read.
    pub types: Types,
    pub kernels: Vec<Kernel>,
    /// The other names that types have for some targets.
    pub renamed: BTreeSet<Renamed>,
    /// Each type's name in C++, by its name in Rust.
    cpp_names: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Kernel {
    pub name: String,
    pub module: String,
    symbol: String,
    hip_symbol: Option<String>,
    pub signature: Signature,
    /// Those among its template's arguments.
    pub enumerators: Enumerators,
}

#[derive(Default)]
struct Reader {
    file: File,
    /// The module whose lines are being read.
    module: Option<String>,
    /// The name and the fields of the last struct, which the lines after it speak of.
    name: String,
    fields: BTreeMap<String, Type>,
    /// What the last documentation says of its type.
    doc: Doc,
}

#[derive(Default)]
struct Doc {
    cpp_name: String,
    /// Why the type is opaque, if it may be an ordinary struct to another compiler.
    obstacle: Option<Obstacle>,
    members: Vec<Member>,
}

impl File {
    /// The error is the number of a line that is not understood.
    pub fn parse(code: &str) -> Result<Self, usize> {
        let mut reader = Reader::default();
        for (number, line) in (1_usize..).zip(code.lines()) {
            reader
                .line(&line.trim().replace(" r#", " "))
                .ok_or(number)?;
        }
        for module in reader.file.modules.values_mut() {
            let signatures = module.kernels.iter_mut().map(|each| &mut each.signature);
            module.types.rename(signatures, |name| {
                module.cpp_names.get(name).cloned().unwrap_or_default()
            });
        }
        Ok(reader.file)
    }
}

impl Kernel {
    pub fn symbol(&self, backend: Backend) -> &str {
        let own = self.hip_symbol.as_ref().filter(|_| backend == Backend::Hip);
        own.unwrap_or(&self.symbol)
    }
}

impl Reader {
    fn line(&mut self, line: &str) -> Option<()> {
        if let Some(name) = between(line, "pub mod ", " {") {
            self.file.modules.insert(name.to_owned(), Module::default());
            self.module = Some(name.to_owned());
        } else if let Some(path) = between(line, "pub use super::", ";") {
            let (origin, name) = path.split_once("::")?;
            let origin = self.file.modules.get(origin.trim_start_matches("r#"))?;
            self.name = name.to_owned();
            self.doc.cpp_name = origin.cpp_names.get(name)?.clone();
            self.define(origin.types.0.get(name)?.clone())?;
        } else if let Some(rest) = line.strip_prefix("pub struct ") {
            self.start_struct(rest)?;
        } else if let Some(rest) = between(line, "pub const ", ";") {
            self.constant(rest)?;
        } else if let Some(rest) = line.strip_prefix("pub ") {
            let (name, ty) = rest.strip_suffix(',')?.split_once(": ")?;
            self.fields.insert(name.to_owned(), parse_type(ty, 0)?);
        } else if let Some(rest) = between(line, "assert!(", ");") {
            self.assertion(rest)?;
        } else if line.starts_with("impl Kernel for ") {
            let name = self.name.clone();
            let kernel = Kernel {
                name,
                ..Kernel::default()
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

    fn start_doc(&mut self, text: &str) {
        if let Some((name, rest)) = text.strip_prefix('`').and_then(|text| text.split_once('`')) {
            let mut vague = [Obstacle::OddLayout, Obstacle::Undescribed].into_iter();
            self.doc = Doc {
                cpp_name: name.to_owned(),
                obstacle: vague.find(|each| rest.contains(&each.to_string())),
                members: Vec::new(),
            };
        }
    }

    fn start_struct(&mut self, rest: &str) -> Option<()> {
        let (name, body) = rest.split_at(rest.find([' ', '<', '('])?);
        self.name = name.to_owned();
        self.fields.clear();
        let members = std::mem::take(&mut self.doc.members);
        if body == "(());" {
            return self.define(Definition::Incomplete(members));
        }
        match between(body, "(pub ", ");").map(|ty| parse_type(ty, 0)) {
            None => Some(()),
            Some(Some(Type::Scalar { scalar, .. })) => {
                self.define(Definition::Enum(scalar, Vec::new()))
            }
            Some(Some(Type::Array { length: size, .. })) => {
                let layout = Layout { size, align: 1 };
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

    /// Rustc holds a struct to its assertions, so they give its layout.
    fn assertion(&mut self, rest: &str) -> Option<()> {
        let (subject, number) = rest.split_once(" == ")?;
        let number = number.parse().ok()?;
        if subject.starts_with("size_of") {
            let layout = Layout {
                size: number,
                align: 1,
            };
            self.define(Definition::Struct(layout, Vec::new()))?;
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
            "NAME" => kernel.symbol = symbol()?,
            "HIP_NAME" => kernel.hip_symbol = Some(symbol()?),
            "MAX_THREADS" if value != "None" => {
                kernel.signature.max_threads = Some(between(value, "Some(", ")")?.parse().ok()?);
            }
            _ => {}
        }
        Some(())
    }

    fn module(&mut self) -> Option<&mut Module> {
        self.file.modules.get_mut(self.module.as_ref()?)
    }

    fn kernel(&mut self) -> Option<&mut Kernel> {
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

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    text.strip_prefix(start)?.strip_suffix(end)
}

/// Reads the rest of a line such as ``/// - `rows: i32` at 4, from `Shape` ``.
fn parse_member(text: &str) -> Option<Member> {
    let (declaration, rest) = text.split_once('`')?;
    let (name, ty) = match declaration.split_once(": ") {
        Some((name, ty)) => (name, Some(parse_type(ty, 0)?)),
        None => (declaration, None),
    };
    let class = |text: &str| text.trim_end_matches('`').to_owned();
    let mut parts = rest.split(", from `");
    let rest = parts.next()?;
    let (rest, virtual_base) = match rest.split_once(" of the virtual base `") {
        Some((rest, base)) => (rest, Some(class(base))),
        None => (rest, None),
    };
    let bases = parts.map(class).collect();
    let place = rest.strip_prefix(" at ").map(str::parse).transpose().ok()?;
    let name = name.to_owned();
    Some(Member {
        name,
        ty,
        place,
        virtual_base,
        bases,
    })
}

fn parse_type(text: &str, depth: usize) -> Option<Type> {
    let inner = |text: &str| parse_type(text, depth + 1);
    Some(if depth == DEEPEST_TYPE {
        return None;
    } else if let Some(to) = between(text, "In<'a, ", ">") {
        Type::pointer(true, inner(to)?)
    } else if let Some(to) = between(text, "Out<'a, ", ">") {
        Type::pointer(false, inner(to)?)
    } else if let Some(array) = between(text, "[", "]") {
        let (of, length) = array.rsplit_once("; ")?;
        Type::array(inner(of)?, length.parse().ok()?)
    } else if let Some(scalar) = Scalar::from_rust(text) {
        scalar.into()
    } else if text == "c_void" {
        Type::Void
    } else {
        Type::Named(text.trim_end_matches("<'a>").to_owned())
    })
}

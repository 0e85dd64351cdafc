//! The interfaces of kernels, device variables and C functions, as the compilers describe them.
//!
//! A compiler's output goes in and types come out. A type that is not understood is opaque, and is
//! never guessed.

pub mod builtin;
pub mod debug_info;
mod difference;
mod function;
mod in_rust;
pub mod lowered_c;
mod member;
mod scalar;
mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::difference::{Comparison, Difference, Renamed, Verdict};
pub use self::function::{Function, Functions, Unbindable};
#[cfg(feature = "cli")]
pub use self::in_rust::Repr;
pub use self::in_rust::{C_INTEGERS, Style};
pub use self::member::{Member, Place};
pub use self::scalar::Scalar;

/// How deep types may nest, which keeps a damaged description from overflowing the stack.
pub const DEEPEST_TYPE: usize = 64;
pub const POINTER_BYTES: u64 = 8;
/// Separates the name of a [nameless](Types::nameless) type from what that type holds.
pub const HOLDING: &str = " of ";
/// Ends the key of a type whose name another type has too.
pub const AGAIN: &str = " again";

/// The kernels and variables of one image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signatures {
    /// The kernels, by symbol.
    pub kernels: BTreeMap<String, Signature>,
    /// The types of the `__device__` and `__constant__` variables, by symbol.
    pub variables: BTreeMap<String, Type>,
    /// The symbols of the variables that a program cannot find in the image, since they are static.
    pub static_variables: Vec<String>,
    pub types: Types,
    /// The symbols of the kernels in anonymous namespaces, which have a hash that no file can know.
    pub anonymous: Vec<String>,
    /// The enums that symbols mention, where a template's argument is only a number.
    pub enums: Enums,
    /// The enums that an integer may stand for. nvcc gives a field whose enum has a stated base as
    /// that base, but still defines the enum.
    pub hidden_enums: Enums,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    /// The launch bound, if it is below the size that any block may have.
    pub max_threads: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub ty: Type,
}

/// A type displays as it does in a message about a kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Type {
    Void,
    Scalar {
        scalar: Scalar,
        /// The name in C++, such as `unsigned` or `uint32_t`.
        spelling: String,
    },
    Pointer {
        is_const: bool,
        to: Box<Type>,
    },
    Array {
        of: Box<Type>,
        length: u64,
    },
    /// A key of [`Types`]. A compiler's keys are plain names or mangled ones.
    Named(String),
    /// A pointer to a function of the host.
    Function(Box<Function>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Types(pub BTreeMap<String, Definition>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Definition {
    /// The layout is not known. The members are listed if they are known.
    Incomplete(Vec<Member>),
    /// Rust gets only its bytes. Its members are listed if they are known.
    Opaque(Layout, Obstacle, Vec<Member>),
    Struct(Layout, Vec<Field>),
    Enum(Scalar, Enumerators),
}

pub type Enumerators = Vec<(String, i128)>;
pub type Enums = BTreeMap<String, Enumerators>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub size: u64,
    pub align: u64,
}

/// Why a type is opaque. It displays as a clause.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    Union,
    BitFields,
    AnonymousMember,
    Virtual,
    OddLayout,
    BigEndian,
    NotInRust,
    /// A class of the host that only C++ can copy or destroy. Rust only ever points to one.
    OnlyForCpp,
    /// Another compiler may be able to describe the type.
    Undescribed,
}

impl Signatures {
    /// Keeps an enum if a kernel's symbol has `name`, which is the last part of its own.
    fn add_enum(&mut self, key: &str, name: &str, values: impl FnOnce() -> Option<Enumerators>) {
        let mangled = format!("{}{name}", name.len());
        if self.kernels.keys().any(|symbol| symbol.contains(&mangled)) {
            self.enums
                .extend(values().map(|values| (key.to_owned(), values)));
        }
    }
}

impl Signature {
    fn new(parameters: Vec<(Option<String>, Type)>) -> Self {
        Self {
            parameters: name_parameters(parameters),
            max_threads: None,
        }
    }

    #[cfg(feature = "cli")]
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.parameters.iter().map(|each| &each.ty)
    }

    pub fn types_mut(&mut self) -> impl Iterator<Item = &mut Type> {
        self.parameters.iter_mut().map(|each| &mut each.ty)
    }
}

/// Gives each parameter a name of its own. Those of a pack share one in C++, and some have none.
fn name_parameters(parameters: Vec<(Option<String>, Type)>) -> Vec<Parameter> {
    let plain = |(position, (name, _)): (usize, &(Option<String>, Type))| match name {
        Some(name) => identifier(name),
        None => format!("arg{position}"),
    };
    let names: Vec<String> = parameters.iter().enumerate().map(plain).collect();
    let mut taken: BTreeSet<String> = names.iter().cloned().collect();
    let mut named = Vec::new();
    for (position, (_, ty)) in parameters.into_iter().enumerate() {
        let mut name = names[position].clone();
        if names.iter().filter(|other| **other == name).count() > 1 {
            name += &position.to_string();
            while !taken.insert(name.clone()) {
                name.push('_');
            }
        }
        named.push(Parameter { name, ty });
    }
    named
}

/// Whether a variable's symbol is one that the user chose. The others belong to a compiler, to a
/// function, or to an anonymous namespace. Clang adds a suffix to a `__managed__` variable's.
fn may_be_bound(symbol: &str) -> bool {
    let is_local = symbol.starts_with("_ZZ") || symbol.contains("_GLOBAL__N");
    !is_local && !symbol.starts_with("__") && !symbol.contains(['.', '$'])
}

/// A name from C++ as one that Rust can have, if need be as a raw identifier. Other letters than
/// ASCII's are spelled as nvcc spells them.
pub fn identifier(name: &str) -> String {
    let mut plain = String::new();
    for letter in name.chars() {
        match letter {
            _ if letter.is_ascii_alphanumeric() => plain.push(letter),
            _ if letter.is_ascii() => plain.push('_'),
            _ => plain += &format!("_u{:04x}", u32::from(letter)),
        }
    }
    if ["_", "self", "Self", "super", "crate"].contains(&plain.as_str()) {
        plain.push('_');
    }
    plain
}

impl Type {
    pub fn pointer(is_const: bool, to: Self) -> Self {
        let to = Box::new(to);
        Self::Pointer { is_const, to }
    }

    pub fn array(of: Self, length: u64) -> Self {
        let of = Box::new(of);
        Self::Array { of, length }
    }

    /// What remains when every pointer and array is taken away.
    pub fn innermost(&self) -> &Self {
        match self {
            Self::Pointer { to: inner, .. } | Self::Array { of: inner, .. } => inner.innermost(),
            other => other,
        }
    }

    /// The keys of the named types that it mentions.
    #[cfg(feature = "cli")]
    pub fn keys(&self) -> Vec<&String> {
        match self.innermost() {
            Self::Named(key) => vec![key],
            Self::Function(function) => function.types().flat_map(Self::keys).collect(),
            _ => Vec::new(),
        }
    }

    fn keys_mut(&mut self) -> Vec<&mut String> {
        match self.innermost_mut() {
            Self::Named(key) => vec![key],
            Self::Function(function) => function.types_mut().flat_map(Self::keys_mut).collect(),
            _ => Vec::new(),
        }
    }

    fn innermost_mut(&mut self) -> &mut Self {
        match self {
            Self::Pointer { to: inner, .. } | Self::Array { of: inner, .. } => {
                inner.innermost_mut()
            }
            other => other,
        }
    }
}

impl Types {
    pub fn get(&self, ty: &Type) -> Option<&Definition> {
        match ty {
            Type::Named(key) => self.0.get(key),
            _ => None,
        }
    }

    pub fn layout_of(&self, ty: &Type) -> Option<Layout> {
        match ty {
            Type::Void => None,
            Type::Scalar { scalar, .. } => Some(Layout::natural(scalar.size())),
            Type::Pointer { .. } | Type::Function(_) => Some(Layout::natural(POINTER_BYTES)),
            Type::Array { of, length } => {
                let Layout { size, align } = self.layout_of(of)?;
                let size = size.checked_mul(*length)?;
                Some(Layout { size, align })
            }
            Type::Named(_) => self.get(ty)?.layout(),
        }
    }

    /// The keys of all the named types that `roots` lead to.
    #[cfg(feature = "cli")]
    pub fn reachable<'a>(&'a self, roots: impl IntoIterator<Item = &'a Type>) -> BTreeSet<String> {
        let mut pending: Vec<&String> = roots.into_iter().flat_map(Type::keys).collect();
        let mut keys = BTreeSet::new();
        while let Some(key) = pending.pop() {
            if keys.insert(key.clone())
                && let Some(definition) = self.0.get(key)
            {
                pending.extend(definition.member_types().into_iter().flat_map(Type::keys));
            }
        }
        keys
    }

    fn add(&mut self, key: &str, definition: Definition) -> Type {
        self.0.insert(key.to_owned(), definition);
        Type::Named(key.to_owned())
    }

    fn function_pointer(&mut self) -> Type {
        let layout = Layout::natural(POINTER_BYTES);
        self.add(
            "function_pointer",
            Definition::Opaque(layout, Obstacle::NotInRust, Vec::new()),
        )
    }

    /// A type that has no name of its own. `contents` is what the compiler says that it holds.
    fn nameless(&mut self, layout: Layout, contents: Option<&str>) -> Type {
        let key = format!("opaque_{}_align_{}", layout.size, layout.align);
        let (key, obstacle) = match contents {
            Some(contents) => (format!("{key}{HOLDING}{contents}"), Obstacle::NotInRust),
            None => (key, Obstacle::Undescribed),
        };
        self.add(&key, Definition::Opaque(layout, obstacle, Vec::new()))
    }

    /// Gives types new keys, here and in `uses`. Keys that would be equal are kept apart.
    pub fn rename<'a>(
        &mut self,
        uses: impl Iterator<Item = &'a mut Type>,
        new_key: impl Fn(&str) -> String,
    ) {
        let mut new_keys = BTreeMap::new();
        for (key, definition) in std::mem::take(&mut self.0) {
            let mut name = new_key(&key);
            while self.0.contains_key(&name) {
                name += AGAIN;
            }
            new_keys.insert(key, name.clone());
            self.0.insert(name, definition);
        }
        let rename = |ty: &mut Type| {
            for key in ty.keys_mut() {
                if let Some(name) = new_keys.get(key) {
                    key.clone_from(name);
                }
            }
        };
        uses.for_each(rename);
        let members = self.0.values_mut().flat_map(Definition::member_types_mut);
        members.for_each(rename);
    }
}

impl Definition {
    pub fn layout(&self) -> Option<Layout> {
        match self {
            Self::Incomplete(_) => None,
            Self::Opaque(layout, ..) | Self::Struct(layout, _) => Some(*layout),
            Self::Enum(scalar, _) => Some(Layout::natural(scalar.size())),
        }
    }

    /// The compilers disagree on the sign of a wide enum, so its values decide.
    fn enumeration(base: Scalar, values: Enumerators) -> Self {
        let size = base.size();
        let fits_signed = values.iter().all(|(_, value)| *value < 1 << (8 * size - 1));
        let is_signed = if size < 4 {
            base.is_signed()
        } else {
            fits_signed
        };
        Self::Enum(Scalar::integer(size, is_signed).unwrap_or(base), values)
    }
}

impl Obstacle {
    /// Whether the type may still be an ordinary struct to another compiler.
    pub fn may_hide_a_struct(self) -> bool {
        matches!(self, Self::OddLayout | Self::Undescribed)
    }
}

impl Layout {
    pub fn natural(size: u64) -> Self {
        Self { size, align: size }
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        let spelling = scalar.in_cpp().to_owned();
        Self::Scalar { scalar, spelling }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.in_rust(Style::KernelMessage, &str::to_owned))
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Union => "it is a union",
            Self::BitFields => "it has bit-fields",
            Self::AnonymousMember => "it has an anonymous member",
            Self::Virtual => "it has a virtual function or base",
            Self::OddLayout => "Rust cannot lay its fields out as C++ does",
            Self::BigEndian => "its numbers are big-endian",
            Self::NotInRust => "Rust has no such type",
            Self::OnlyForCpp => "only C++ can copy or destroy it",
            Self::Undescribed => "the compiler does not describe all of it",
        })
    }
}

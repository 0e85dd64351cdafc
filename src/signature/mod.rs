//! The parameters of kernels, with their names and types, as the compilers describe them.
//!
//! Text goes in and types come out. What cannot be understood is opaque, and is never guessed.

pub mod builtin;
pub mod debug_info;
mod difference;
pub mod lowered_c;
mod member;
mod scalar;
mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::difference::{Difference, Renamed, Side, compare};
pub use self::member::{Member, Place};
pub use self::scalar::Scalar;

/// How deep types may nest, which keeps a damaged description from overflowing the stack.
pub const DEEPEST_TYPE: usize = 64;
pub const POINTER_BYTES: u64 = 8;
/// It stands between the name that a [nameless](Types::nameless) type gets and what that holds.
pub const HOLDING: &str = " of ";

/// The kernels of one image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signatures {
    /// They are keyed by their symbols.
    pub kernels: BTreeMap<String, Signature>,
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
    /// Its launch bound, if that is below what a block may have anyway.
    pub max_threads: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub ty: Type,
}

/// It displays as Rust, without lifetimes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Type {
    Void,
    Scalar {
        scalar: Scalar,
        /// Its name in C++, such as `unsigned` or `uint32_t`.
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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Types(pub BTreeMap<String, Definition>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Definition {
    /// Its layout is not known. Its members are listed if those are.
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
    NotInRust,
    /// Another compiler may be able to describe it.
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
    /// Each parameter gets a name of its own. Those of a pack share one, and some have none.
    fn new(parameters: Vec<(Option<String>, Type)>) -> Self {
        let plain = |(position, (name, _)): (usize, &(Option<String>, Type))| match name {
            Some(name) => identifier(name),
            None => format!("arg{position}"),
        };
        let names: Vec<String> = parameters.iter().enumerate().map(plain).collect();
        let mut taken: BTreeSet<String> = names.iter().cloned().collect();
        let mut signature = Self::default();
        for (position, (_, ty)) in parameters.into_iter().enumerate() {
            let mut name = names[position].clone();
            if names.iter().filter(|other| **other == name).count() > 1 {
                name += &position.to_string();
                while !taken.insert(name.clone()) {
                    name.push('_');
                }
            }
            signature.parameters.push(Parameter { name, ty });
        }
        signature
    }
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

    pub fn innermost_mut(&mut self) -> &mut Self {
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
            Type::Pointer { .. } => Some(Layout::natural(POINTER_BYTES)),
            Type::Array { of, length } => {
                let Layout { size, align } = self.layout_of(of)?;
                let size = size.checked_mul(*length)?;
                Some(Layout { size, align })
            }
            Type::Named(_) => self.get(ty)?.layout(),
        }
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

    /// Gives types new keys, here and in `signatures`. Keys that would be equal are kept apart.
    pub fn rename<'a>(
        &mut self,
        signatures: impl Iterator<Item = &'a mut Signature>,
        new_key: impl Fn(&str) -> String,
    ) {
        let mut new_keys = BTreeMap::new();
        for (key, definition) in std::mem::take(&mut self.0) {
            let mut name = new_key(&key);
            while self.0.contains_key(&name) {
                name += " again";
            }
            new_keys.insert(key, name.clone());
            self.0.insert(name, definition);
        }
        let rename = |ty: &mut Type| {
            if let Type::Named(key) = ty.innermost_mut()
                && let Some(name) = new_keys.get(key)
            {
                key.clone_from(name);
            }
        };
        let parameters = signatures.flat_map(|signature| &mut signature.parameters);
        parameters.for_each(|parameter| rename(&mut parameter.ty));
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
        match self {
            Self::Void => f.write_str("c_void"),
            Self::Scalar { scalar, .. } => f.write_str(scalar.in_rust()),
            Self::Pointer { is_const: true, to } => write!(f, "In<{to}>"),
            Self::Pointer { to, .. } => write!(f, "Out<{to}>"),
            Self::Array { of, length } => write!(f, "[{of}; {length}]"),
            Self::Named(key) => f.write_str(key),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Union => "it is a union",
            Self::BitFields => "it has bit-fields",
            Self::AnonymousMember => "it has an anonymous member",
            Self::Virtual => "it has something virtual",
            Self::OddLayout => "Rust cannot lay its fields out as C++ does",
            Self::NotInRust => "Rust has no such type",
            Self::Undescribed => "the compiler does not describe all of it",
        })
    }
}

//! One Rust module of the file, with its names and its types.

use std::collections::BTreeMap;

use super::generics::{Generics, Role};
use super::items::Items;
use super::names::{RustNames, escaped};
use crate::signature::{Definition, Style, Type, Types};
use crate::support::error::Result;
use crate::support::event::Reporter;

pub struct Scope {
    /// The name of the kernel module or the library, for messages.
    title: String,
    /// The name of the Rust module.
    pub name: String,
    style: Style,
    pub types: Types,
    pub names: RustNames,
    /// The Rust module that defines each type. The others import it from there.
    pub homes: BTreeMap<String, String>,
}

/// The Rust module in which each type was first written, by the type's name and by the code of all
/// that it leads to. A struct from a shared header is then one type everywhere.
pub type Homes = BTreeMap<(String, Vec<String>), String>;

impl Scope {
    pub fn new<'a>(
        title: &str,
        name: &str,
        style: Style,
        mut types: Types,
        kernels: impl Iterator<Item = &'a String>,
        reporter: &mut dyn Reporter,
    ) -> Result<Self> {
        types.hide_what_rust_cannot_lay_out();
        Ok(Self {
            names: RustNames::new(title, types.0.keys(), kernels, reporter)?,
            title: title.to_owned(),
            name: escaped(name),
            style,
            types,
            homes: BTreeMap::new(),
        })
    }

    pub fn share_types(&mut self, homes: &mut Homes) {
        for key in self.types.0.keys() {
            let closure = self.types.reachable([&Type::Named(key.clone())]);
            let code = closure.iter().map(|key| self.items().definition(key, None));
            let home = homes.entry((self.names.types[key].clone(), code.collect()));
            let home = home.or_insert_with(|| self.name.clone());
            self.homes.insert(key.clone(), home.clone());
        }
    }

    pub fn items(&self) -> Items<'_> {
        Items {
            types: &self.types,
            names: &self.names.types,
            style: self.style,
        }
    }

    /// A path to a type that is the same from every module of the file.
    pub fn path_of(&self, key: &str) -> String {
        format!("super::{}::{}", self.homes[key], self.names.types[key])
    }

    pub fn type_items(&self, generics: &Generics, reporter: &mut dyn Reporter) -> Vec<String> {
        let mut items = Vec::new();
        for (key, definition) in &self.types.0 {
            if self.homes[key] != self.name {
                items.push(format!("pub use {};\n", self.path_of(key)));
                continue;
            }
            if let Definition::Opaque(layout, obstacle, _) = definition {
                reporter.warn(format!(
                    "in `{}`, `{key}` is bound as {} opaque bytes: {obstacle}",
                    self.title, layout.size
                ));
            }
            let generic = generics.instance(self, Role::Type, key);
            items.push(self.items().definition(key, generic.as_deref()));
        }
        items
    }
}

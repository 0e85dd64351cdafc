//! The C functions of a library's source.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Parameter, Type, Types};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Functions {
    pub by_name: BTreeMap<String, Result<Function, Unbindable>>,
    /// The types, by their names in C++.
    pub types: Types,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub parameters: Vec<Parameter>,
    pub result: Type,
    pub is_variadic: bool,
}

/// Why Rust cannot declare a function. It displays as a clause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unbindable {
    /// The function takes or returns this class by value, and only C++ can copy or destroy that.
    OnlyForCpp(String),
    /// The function takes or returns this type by value, and Rust would use other registers for that.
    OtherRegisters(String),
    Convention,
    NoPrototype,
    Name,
    /// Another compiler may be able to describe the function.
    Undescribed,
}

impl Function {
    /// The types of its parameters and of its result.
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        let parameters = self.parameters.iter().map(|each| &each.ty);
        parameters.chain([&self.result])
    }

    pub fn types_mut(&mut self) -> impl Iterator<Item = &mut Type> {
        let parameters = self.parameters.iter_mut().map(|each| &mut each.ty);
        parameters.chain([&mut self.result])
    }
}

impl fmt::Display for Unbindable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OnlyForCpp(ty) => write!(
                f,
                "it passes `{ty}` by value, which only C++ can copy or destroy; pass a pointer"
            ),
            Self::OtherRegisters(ty) => write!(
                f,
                "it passes `{ty}` by value, for which Rust would use other registers; pass a pointer"
            ),
            Self::Convention => f.write_str("its calling convention is not that of C"),
            Self::NoPrototype => f.write_str("it has no parameter before its `...`"),
            Self::Name => f.write_str("Rust cannot spell its name"),
            Self::Undescribed => f.write_str("the compiler does not describe all of it"),
        }
    }
}

//! Chooses the Rust names within one module of the file.

use std::collections::{BTreeMap, BTreeSet};

use crate::bindings::names::{camel_case, is_keyword, unreserved, words};
use crate::signature::identifier;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;

/// The generated code binds these in patterns, which a constant of the same name would prevent.
pub const LOCAL_NAMES: &[&str] = &["bytes", "f", "instance", "other", "None", "Some"];

/// A name as Rust's source has it.
pub fn escaped(name: &str) -> String {
    let prefix = if is_keyword(name) { "r#" } else { "" };
    format!("{prefix}{name}")
}

/// The Rust names of a module's types and kernels, by their names in C++.
pub struct RustNames {
    pub types: BTreeMap<String, String>,
    pub kernels: BTreeMap<String, String>,
}

impl RustNames {
    /// Where several want one name, none of them gets it. So code that has used that name stops
    /// compiling, and never reaches another kernel.
    pub fn new<'t, 'k>(
        module: &str,
        types: impl Iterator<Item = &'t String>,
        kernels: impl Iterator<Item = &'k String>,
        reporter: &mut dyn Reporter,
    ) -> Result<Self> {
        let mut warn = |text: String| reporter.warn(format!("in `{module}`, {text}"));
        let types = settle(types.map(|cpp| (cpp, camel_case(cpp))).collect(), &mut warn);
        let mut wishes = Vec::new();
        for cpp in kernels {
            let mut name = camel_case(cpp);
            if types.values().any(|taken| *taken == name) {
                warn(format!(
                    "`{name}` is a type, so the kernel `{cpp}` is `{name}Kernel`"
                ));
                name += "Kernel";
            }
            wishes.push((cpp, name));
        }
        let kernels = settle(wishes, &mut warn);

        let mut owners = BTreeMap::new();
        for (cpp, name) in types.iter().chain(&kernels) {
            if let Some(rival) = owners.insert(name, cpp) {
                let message =
                    format!("in `{module}`, `{rival}` and `{cpp}` would both be `{name}`");
                return Err(Error::input(message).help("rename one"));
            }
        }
        Ok(Self { types, kernels })
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.types.values().chain(self.kernels.values())
    }
}

fn settle(
    wishes: Vec<(&String, String)>,
    warn: &mut impl FnMut(String),
) -> BTreeMap<String, String> {
    let mut claimants: BTreeMap<String, Vec<&String>> = BTreeMap::new();
    for (cpp, wish) in wishes {
        claimants.entry(wish).or_default().push(cpp);
    }
    let mut names = BTreeMap::new();
    for (wish, claimants) in claimants {
        for &cpp in &claimants {
            let mut name = wish.clone();
            if claimants.len() > 1 {
                name = unreserved(identifier(cpp));
                if name == wish {
                    name.push('_');
                }
                warn(format!(
                    "several C++ names would be `{wish}` in Rust, so `{cpp}` is `{name}`"
                ));
            }
            names.insert(cpp.clone(), name);
        }
    }
    names
}

/// The constant of each variable, by its name in C++. `taken` are the module's other names, which
/// a variable never displaces.
pub fn of_variables<'a>(
    module: &str,
    variables: impl Iterator<Item = &'a String>,
    mut taken: BTreeSet<String>,
    reporter: &mut dyn Reporter,
) -> BTreeMap<String, String> {
    let mut warn = |text: String| reporter.warn(format!("in `{module}`, {text}"));
    let wishes = variables.map(|cpp| (cpp, upper_case(cpp)));
    let mut names = settle(wishes.collect(), &mut warn);
    taken.extend(LOCAL_NAMES.iter().copied().map(str::to_owned));
    for (cpp, name) in &mut names {
        let wish = name.clone();
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        if *name != wish {
            warn(format!(
                "`{wish}` is taken, so the variable `{cpp}` is `{name}`"
            ));
        }
    }
    names
}

/// Makes `OPS_ROPE_TABLE` of `ops::ropeTable`.
fn upper_case(cpp: &str) -> String {
    let mut name = String::new();
    for word in words(cpp).split('_').filter(|word| !word.is_empty()) {
        let mut previous = None;
        for letter in word.chars() {
            let starts_word = previous
                .is_none_or(|it: char| it.is_ascii_lowercase() && letter.is_ascii_uppercase());
            if starts_word && !name.is_empty() {
                name.push('_');
            }
            name.push(letter.to_ascii_uppercase());
            previous = Some(letter);
        }
    }
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name.insert_str(0, "V_");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_in_upper_case_and_takes_no_other_name() {
        let variables = [
            "ops::ropeTable",
            "lut<float, 4>",
            "_2d",
            "tile",
            "bytes",
            "BYTES",
        ];
        let variables = variables.map(str::to_owned);
        let taken = ["TILE".to_owned()].into();
        let names = of_variables("k", variables.iter(), taken, &mut Vec::new());
        assert_eq!(
            variables.map(|cpp| names[&cpp].clone()),
            [
                "OPS_ROPE_TABLE",
                "LUT_F32_4",
                "V_2D",
                "TILE_",
                "bytes_",
                "BYTES_"
            ]
        );
    }
}

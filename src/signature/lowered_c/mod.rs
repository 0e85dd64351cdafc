//! Reads nvcc's description of its kernels: the plain C to which its front end lowers device code,
//! and the launch stubs that it writes beside that. Neither is documented.

mod enums;
mod placement;
mod records;
mod resolve;
mod syntax;
mod tokens;

use std::collections::{BTreeSet, HashMap};

use self::resolve::{CResolver, LongLong};
use self::syntax::{Declaration, TranslationUnit};
use self::tokens::Tokens;
use super::{Layout, Signature, Signatures, may_be_bound};
use crate::image::kernels::Kernel;
use crate::image::variables::Sizes;
use crate::support::text;

/// The front end's files for one source.
pub struct FrontEndOutput<'a> {
    pub lowered: &'a str,
    /// The part of `lowered` that comes from the user's own files.
    pub users_lowered: &'a str,
    pub stubs: &'a str,
    /// The preprocessed text of the user's own files.
    pub source: &'a str,
    /// The kernels of the PTX, whose sizes count where the lowered C gives others.
    pub kernels: &'a [Kernel],
    /// The variables of the PTX.
    pub variables: &'a Sizes,
}

pub fn read(files: &FrontEndOutput<'_>) -> Signatures {
    let lowered = tokens::split(files.lowered);
    let unit = TranslationUnit::parse(Tokens(&lowered));
    let stub_tokens = tokens::split(files.stubs);
    let stubs = stubs(&stub_tokens);
    let wide = WideIntegers::in_source(files.source);
    let mut resolver = CResolver::new(&unit, &wide);
    let mut signatures = Signatures::default();
    for kernel in files.kernels {
        let Some((symbol, list)) = unit.kernels.iter().find(|(each, _)| *each == kernel.name)
        else {
            continue;
        };
        let mut stub = stub_of(symbol, &stubs, &unit)
            .into_iter()
            .flat_map(|list| list.split(","));
        let mut parameters = Vec::new();
        for (tokens, argument) in list.iter().zip(&kernel.arguments) {
            let declaration = Declaration::parse(*tokens);
            let layout = Layout {
                size: argument.size,
                align: argument.align.unwrap_or(1),
            };
            let ty = resolver.parameter(declaration.as_ref(), stub.next(), layout);
            let name = declaration.and_then(|declaration| own_name(declaration.name?));
            parameters.push((name, ty));
        }
        signatures
            .kernels
            .insert(kernel.name.clone(), Signature::new(parameters));
    }
    for declaration in syntax::variables(Tokens(&tokens::split(files.users_lowered))) {
        if let Some(symbol) = declaration.name.filter(|symbol| may_be_bound(symbol))
            && let Some(size) = files.variables.get(symbol)
            && let Some(ty) = resolver.variable(&declaration, *size)
        {
            signatures.variables.insert(symbol.to_owned(), ty);
        }
    }
    signatures.types = resolver.finish();
    for (tag, definition) in &unit.enums {
        signatures.add_enum(tag, last_name(tag), || definition.values(tag));
        let values = definition.values(tag);
        signatures
            .hidden_enums
            .extend(values.map(|values| ((*tag).to_owned(), values)));
    }
    signatures
}

/// The parameters of each launch stub, by the mangled name that even an `extern "C"` kernel has
/// there.
fn stubs<'a>(tokens: &'a [&'a str]) -> HashMap<&'a str, Tokens<'a>> {
    let stub = |(position, token): (usize, &&'a str)| {
        let mangled = token.strip_prefix("__device_stub_")?;
        let mut rest = Tokens(&tokens[position + 1..]);
        let list = rest.take_group("(")?;
        rest.skip("{").then_some((mangled, list))
    };
    tokens.iter().enumerate().filter_map(stub).collect()
}

fn stub_of<'a>(
    symbol: &str,
    stubs: &HashMap<&str, Tokens<'a>>,
    unit: &TranslationUnit<'_>,
) -> Option<Tokens<'a>> {
    if let Some(list) = stubs.get(symbol) {
        return Some(*list);
    }
    let global = format!("_Z{}{symbol}", symbol.len());
    let in_namespace = format!("{}{symbol}E", symbol.len());
    let mut candidates = stubs.iter().filter(|(mangled, _)| {
        (mangled.starts_with(&global) || mangled.contains(&in_namespace))
            && unit.kernels.iter().all(|(other, _)| other != *mangled)
    });
    let (_, list) = candidates.next()?;
    candidates.next().is_none().then_some(*list)
}

/// A parameter with no name is `__T8`, and one of a pack is `__2_47070_77_rest`.
fn own_name(name: &str) -> Option<String> {
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    match name.splitn(6, '_').collect::<Vec<_>>()[..] {
        ["", "", made_up] if made_up.strip_prefix('T').is_some_and(is_number) => None,
        ["", "", a, b, c, own] if [a, b, c].into_iter().all(is_number) => Some(own.to_owned()),
        _ => Some(name.to_owned()),
    }
}

/// The last part of a name that may be mangled, such as `size_t` of `_ZSt6size_t`.
fn last_name(symbol: &str) -> &str {
    let body = match symbol.strip_prefix("_ZN") {
        Some(nested) => nested.strip_suffix('E'),
        None => symbol.strip_prefix("_Z"),
    };
    let body = body.unwrap_or_default();
    let counted = body
        .match_indices(|c: char| c.is_ascii_digit())
        .find_map(|(start, _)| {
            let name = body[start..].trim_start_matches(|c: char| c.is_ascii_digit());
            let length: usize = body[start..body.len() - name.len()].parse().ok()?;
            (length == name.len()).then_some(name)
        });
    counted.unwrap_or(symbol)
}

/// The names that a source declares with `__int128`. nvcc lowers that type to `long long`, and
/// behind a pointer no size would show the difference.
struct WideIntegers(BTreeSet<String>);

impl WideIntegers {
    fn in_source(source: &str) -> Self {
        const KEYWORD: &str = "__int128";
        let mut names = BTreeSet::new();
        for statement in source.split([';', '{', '}']) {
            let Some((before, after)) = statement.split_once(KEYWORD) else {
                continue;
            };
            let alias = text::identifiers(before).skip_while(|word| *word != "using");
            let declared = text::identifiers(after.split('=').next().unwrap_or_default());
            names.extend(alias.chain(declared).chain([KEYWORD]).map(str::to_owned));
        }
        Self(names)
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In a template's instance, any name may have that type.
    fn long_long_in(&self, owner: &str, name: &str) -> LongLong {
        let may_be_instance = owner.starts_with("_Z") && owner.contains('I');
        if self.0.contains(name) || (may_be_instance && !self.is_empty()) {
            return LongLong::Either;
        }
        LongLong::Itself
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_taken_out_of_what_the_front_end_makes_of_them() {
        assert_eq!(last_name("_ZN3ops2UpE"), "Up");
        assert_eq!(last_name("_ZN3AccIjE4typeE"), "type");
        assert_eq!(last_name("_ZSt6size_t"), "size_t");
        assert_eq!(last_name("uint32_t"), "uint32_t");
        assert_eq!(own_name("__T12"), None);
        assert_eq!(own_name("__2_47_77_the_rest").unwrap(), "the_rest");
        assert_eq!(own_name("__Tile").unwrap(), "__Tile");
    }
}

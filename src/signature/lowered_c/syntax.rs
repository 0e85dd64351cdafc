//! Parses the declarations of lowered C: typedefs, structs, enums and the heads of kernels.

use std::collections::HashMap;

use super::tokens::{Tokens, is_name};
use crate::signature::DEEPEST_TYPE;

const KEYWORDS: &[&str] = &[
    "void", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "wchar_t",
];
const QUALIFIERS: &[&str] = &["const", "volatile", "__restrict__", "__grid_constant__"];
const INTEGER_MODES: &[&str] = &["__QI__", "__HI__", "__SI__", "__DI__", "__word__"];

#[derive(Default)]
pub struct TranslationUnit<'a> {
    pub typedefs: HashMap<&'a str, Declaration<'a>>,
    pub records: HashMap<&'a str, StructOrUnion<'a>>,
    /// The mangled names of the base classes whose tail padding is used. Their fields are copied
    /// into each derived class.
    pub unpadded_bases: Vec<&'a str>,
    pub enums: HashMap<&'a str, Enum<'a>>,
    /// The symbol and the parameters of each kernel.
    pub kernels: Vec<(&'a str, Vec<Tokens<'a>>)>,
}

pub struct Enum<'a> {
    pub enumerators: Tokens<'a>,
    pub is_packed: bool,
}

pub struct StructOrUnion<'a> {
    pub is_union: bool,
    pub members: Tokens<'a>,
    /// The `#pragma pack` that holds for it.
    pub pack: Option<u64>,
    pub attributes: Attributes,
}

#[derive(Clone, Copy, Default)]
pub struct Attributes {
    pub align: Option<u64>,
    pub is_packed: bool,
}

/// One name with its type.
pub struct Declaration<'a> {
    pub name: Option<&'a str>,
    pub base: BaseType<'a>,
    pub is_const: bool,
    /// The pointers, arrays and functions that are derived from the base, from the inside out.
    pub derivations: Vec<Derivation>,
    /// The width of a bit-field.
    pub bits: Option<u64>,
    pub attributes: Attributes,
}

pub enum BaseType<'a> {
    Keywords(Vec<&'a str>),
    Typedef(&'a str),
    Record(&'a str),
    Enum(&'a str),
}

#[derive(Clone, Copy)]
pub enum Derivation {
    /// `is_const` is of the pointer itself.
    Pointer {
        is_const: bool,
    },
    Array(u64),
    Function,
}

impl<'a> TranslationUnit<'a> {
    /// What is not understood is passed over. It matters only if a kernel's parameter names it.
    pub fn parse(mut tokens: Tokens<'a>) -> Self {
        let mut unit = Self::default();
        let mut pack = None;
        while let Some(item) = tokens.take_item() {
            match item
                .peek()
                .and_then(|first| first.strip_prefix("#pragma pack"))
            {
                Some(value) => {
                    pack = value
                        .trim_matches(['(', ')'])
                        .parse()
                        .ok()
                        .filter(|pack| *pack > 0)
                }
                None => drop(unit.add(item, pack)),
            }
        }
        unit
    }

    fn add(&mut self, mut item: Tokens<'a>, pack: Option<u64>) -> Option<()> {
        if let Some(mark) = item.0.iter().position(|token| *token == "__global__") {
            return self.add_kernel(Tokens(&item.0[mark..]));
        }
        match item.take()? {
            "typedef" => {
                let declaration = Declaration::parse(item)?;
                self.typedefs.insert(declaration.name?, declaration);
            }
            "enum" => {
                let name = item.take()?;
                let enumerators = item.take_group("{")?;
                let is_packed = Attributes::parse(item)?.is_packed;
                self.enums.insert(
                    name,
                    Enum {
                        enumerators,
                        is_packed,
                    },
                );
            }
            keyword @ ("struct" | "union") => {
                let name = item.take()?;
                let record = StructOrUnion::parse(keyword, item, pack)?;
                self.records.insert(name, record);
                self.unpadded_bases.extend(name.strip_prefix("__SO__"));
            }
            _ => {}
        }
        Some(())
    }

    /// Only a definition names the parameters, so a prototype is of no use.
    fn add_kernel(&mut self, mut item: Tokens<'a>) -> Option<()> {
        while item.take()? != "void" {}
        let symbol = item.take()?;
        let list = item.take_group("(")?.split(",");
        if item.0.contains(&"{") {
            let parameters = list.filter(|parameter| parameter.0 != ["void"]);
            self.kernels.push((symbol, parameters.collect()));
        }
        Some(())
    }
}

/// The `__device__` and `__constant__` variables. nvcc declares each as `static`, whatever the source
/// says. A `__managed__` one is left out.
pub fn variables(mut tokens: Tokens<'_>) -> impl Iterator<Item = Declaration<'_>> {
    let is_space = |token: &str| ["__device__", "__constant__"].contains(&token);
    std::iter::from_fn(move || tokens.take_item()).filter_map(move |item| {
        let mut item = item.split("=").next()?;
        item.skip("static");
        item.take_if(is_space)?;
        item.skip("__var_used__");
        item.peek().filter(|token| *token != "__managed__")?;
        Declaration::parse(item)
    })
}

impl<'a> StructOrUnion<'a> {
    /// `tokens` start at its members.
    pub fn parse(keyword: &str, mut tokens: Tokens<'a>, pack: Option<u64>) -> Option<Self> {
        Some(Self {
            is_union: keyword == "union",
            members: tokens.take_group("{")?,
            pack,
            attributes: Attributes::parse(tokens)?,
        })
    }
}

impl<'a> Declaration<'a> {
    pub fn parse(mut tokens: Tokens<'a>) -> Option<Self> {
        let mut is_const = take_qualifiers(&mut tokens);
        let base = match tokens.take()? {
            "struct" | "union" => BaseType::Record(tokens.take_if(is_name)?),
            "enum" => BaseType::Enum(tokens.take_if(is_name)?),
            first if KEYWORDS.contains(&first) => {
                let more = std::iter::from_fn(|| tokens.take_if(|next| KEYWORDS.contains(&next)));
                BaseType::Keywords([first].into_iter().chain(more).collect())
            }
            name => BaseType::Typedef(name),
        };
        is_const |= take_qualifiers(&mut tokens);
        let mut declaration = Self {
            name: None,
            base,
            is_const,
            derivations: Vec::new(),
            bits: None,
            attributes: Attributes::default(),
        };
        declaration.take_declarator(&mut tokens, 0)?;
        if tokens.skip(":") {
            declaration.bits = Some(tokens.take()?.trim_end_matches(['U', 'L']).parse().ok()?);
        }
        declaration.attributes = Attributes::parse(tokens)?;
        (declaration.derivations.len() < DEEPEST_TYPE).then_some(declaration)
    }

    fn take_declarator(&mut self, tokens: &mut Tokens<'a>, depth: usize) -> Option<()> {
        while tokens.skip("*") {
            let is_const = take_qualifiers(tokens);
            self.derivations.push(Derivation::Pointer { is_const });
        }
        // `__val_param` wraps the name of a parameter whose class has a constructor.
        tokens.skip("__val_param");
        let inner = tokens.take_group("(");
        if inner.is_none() {
            self.name = tokens.take_if(|token| is_name(token) && token != "__attribute__");
        }
        let first_suffix = self.derivations.len();
        loop {
            let derivation = match (tokens.take_group("["), tokens.peek()) {
                (Some(length), _) => Derivation::Array(length.integer()?.try_into().ok()?),
                (None, Some("(")) => tokens.take_group("(").map(|_| Derivation::Function)?,
                _ => break,
            };
            self.derivations.insert(first_suffix, derivation);
        }
        match inner {
            Some(_) if depth == DEEPEST_TYPE => None,
            Some(mut inner) => self.take_declarator(&mut inner, depth + 1),
            None => Some(()),
        }
    }
}

/// Returns whether one of the qualifiers is `const`.
fn take_qualifiers(tokens: &mut Tokens<'_>) -> bool {
    let mut is_const = false;
    while let Some(qualifier) = tokens.take_if(|token| QUALIFIERS.contains(&token)) {
        is_const |= qualifier == "const";
    }
    is_const
}

impl Attributes {
    /// An attribute that is not known may change the layout, and so is not understood.
    fn parse(mut tokens: Tokens<'_>) -> Option<Self> {
        let mut attributes = Self::default();
        while tokens.skip("__attribute__") {
            for mut attribute in tokens.take_group("(")?.take_group("(")?.split(",") {
                match attribute.take()?.trim_matches('_') {
                    "aligned" => {
                        let align: u32 = attribute.integer()?.try_into().ok()?;
                        attributes.align = Some(align.is_power_of_two().then_some(align)?.into());
                    }
                    "packed" => attributes.is_packed = true,
                    // An old glibc sizes `int64_t` and its like so. The keywords are right already.
                    "mode" if INTEGER_MODES.contains(attribute.take_group("(")?.0.first()?) => {}
                    "unused" | "deprecated" | "visibility" | "may_alias" => {}
                    _ => return None,
                }
            }
        }
        tokens.0.is_empty().then_some(attributes)
    }
}

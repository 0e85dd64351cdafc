//! Turns the declarations of lowered C into types.

use std::collections::HashSet;

use super::syntax::{BaseType, Declaration, Derivation, TranslationUnit};
use super::tokens::Tokens;
use super::{WideIntegers, last_name};
use crate::signature::scalar::{integer_type, through_typedef};
use crate::signature::{DEEPEST_TYPE, Definition, Layout, Obstacle, Scalar, Type, Types};

pub struct CResolver<'a> {
    pub unit: &'a TranslationUnit<'a>,
    pub wide: &'a WideIntegers,
    pub types: Types,
    /// The structs that are only pointed to so far. They are defined last, since one may hold the
    /// struct that points to it.
    pointed_to: Vec<String>,
    /// The records that have been laid out, or are being.
    visited: HashSet<String>,
    depth: usize,
}

/// A type, with what C keeps beside it.
pub struct CType {
    /// A function has no type here.
    pub ty: Option<Type>,
    is_const: bool,
    /// The alignment that a typedef gives it.
    pub align: Option<u64>,
}

/// What `long long` stands for in a declaration.
#[derive(Clone, Copy, PartialEq)]
pub enum LongLong {
    Itself,
    Int128,
    Either,
}

impl<'a> CResolver<'a> {
    pub fn new(unit: &'a TranslationUnit<'a>, wide: &'a WideIntegers) -> Self {
        Self {
            unit,
            wide,
            types: Types::default(),
            pointed_to: Vec::new(),
            visited: HashSet::new(),
            depth: 0,
        }
    }

    pub fn finish(mut self) -> Types {
        while let Some(tag) = self.pointed_to.pop() {
            self.define(&tag);
        }
        self.types
    }

    /// `stub` is the same parameter in C++, and `layout` is what the PTX gives it.
    pub fn parameter(
        &mut self,
        declaration: Option<&Declaration<'_>>,
        stub: Option<Tokens<'_>>,
        layout: Layout,
    ) -> Type {
        let words = stub.map_or(&[][..], |stub| stub.0);
        let long_long = match stub {
            Some(_) if words.contains(&"__int128") => LongLong::Int128,
            None if !self.wide.is_empty() => LongLong::Either,
            _ => LongLong::Itself,
        };
        let resolved = declaration.and_then(|each| self.resolve(each, long_long, false));
        let Some(mut ty) = resolved.and_then(|resolved| resolved.ty) else {
            return self.types.nameless(layout, None);
        };
        // An enum with a stated base is lowered to that integer.
        if let Type::Scalar { scalar, .. } = *ty.innermost()
            && let Some(tag) = words
                .iter()
                .find(|word| self.unit.enums.contains_key(*word))
            && let Some(named) = self.enumeration(tag, Some(scalar))
        {
            *ty.innermost_mut() = named;
        }
        match &ty {
            _ if self.types.layout_of(&ty) == Some(layout) => ty,
            Type::Named(tag) => {
                let members = self.types.get(&ty).into_iter();
                let members = members.flat_map(|own| own.members_at(None)).collect();
                let definition = Definition::Opaque(layout, Obstacle::Undescribed, members);
                self.types.add(tag, definition)
            }
            _ => self.types.nameless(layout, None),
        }
    }

    /// `size` is what the PTX gives the variable. Returns `None` for a `const` one.
    pub fn variable(&mut self, declaration: &Declaration<'_>, size: u64) -> Option<Type> {
        let symbol = declaration.name?;
        let long_long = self.wide.long_long_in(symbol, last_name(symbol));
        let resolved = self.resolve(declaration, long_long, false);
        if resolved.as_ref().is_some_and(|it| it.is_const) {
            return None;
        }
        let has_size = |ty: &Type| self.types.layout_of(ty).is_some_and(|it| it.size == size);
        let ty = resolved.and_then(|it| it.ty).filter(has_size);
        Some(ty.unwrap_or_else(|| self.types.nameless(Layout { size, align: 1 }, None)))
    }

    pub fn resolve(
        &mut self,
        declaration: &Declaration<'_>,
        long_long: LongLong,
        is_pointed_to: bool,
    ) -> Option<CType> {
        let is_pointer = |derivation: &Derivation| matches!(derivation, Derivation::Pointer { .. });
        let is_pointed_to = is_pointed_to || declaration.derivations.iter().any(is_pointer);
        let plain = |ty: Type| CType {
            ty: Some(ty),
            is_const: false,
            align: None,
        };
        let mut resolved = match &declaration.base {
            BaseType::Keywords(words) if words.ends_with(&["long", "long"]) => {
                plain(match long_long {
                    LongLong::Itself => of_keywords(words)?,
                    LongLong::Int128 => {
                        let sign = if words.contains(&"unsigned") {
                            "unsigned "
                        } else {
                            ""
                        };
                        let name = format!("{sign}__int128");
                        self.types.nameless(Layout::natural(16), Some(&name))
                    }
                    LongLong::Either => return None,
                })
            }
            BaseType::Keywords(words) => plain(of_keywords(words)?),
            BaseType::Typedef("__nv_bool") => plain(Scalar::Bool.into()),
            BaseType::Typedef(name) => match self.typedef(name, is_pointed_to) {
                Some(resolved) => resolved,
                None => plain(self.undescribed(name)),
            },
            BaseType::Enum(tag) => plain(self.enumeration(tag, None)?),
            BaseType::Record(tag) => plain(self.record(tag, is_pointed_to)),
        };
        resolved.is_const |= declaration.is_const;
        for derivation in &declaration.derivations {
            resolved = match (*derivation, resolved.ty) {
                (Derivation::Function, _) => CType {
                    ty: None,
                    ..resolved
                },
                (Derivation::Array(length), of) => CType {
                    ty: Some(Type::array(of?, length)),
                    ..resolved
                },
                (Derivation::Pointer { is_const }, to) => CType {
                    is_const,
                    ..plain(match to {
                        Some(to) => Type::pointer(resolved.is_const, to),
                        None => self.types.function_pointer(),
                    })
                },
            };
        }
        Some(resolved)
    }

    fn typedef(&mut self, name: &str, is_pointed_to: bool) -> Option<CType> {
        let declaration = self.unit.typedefs.get(name)?;
        let long_long = self.wide.long_long_in(name, last_name(name));
        let resolved = self.deeper(|this| this.resolve(declaration, long_long, is_pointed_to))?;
        Some(CType {
            ty: resolved.ty.map(|ty| through_typedef(last_name(name), ty)),
            align: declaration.attributes.align.or(resolved.align),
            ..resolved
        })
    }

    pub fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == DEEPEST_TYPE {
            return None;
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn undescribed(&mut self, key: &str) -> Type {
        let entry = self.types.0.entry(key.to_owned());
        entry.or_insert(Definition::Incomplete(Vec::new()));
        Type::Named(key.to_owned())
    }

    fn enumeration(&mut self, tag: &str, stated_base: Option<Scalar>) -> Option<Type> {
        let definition = self.unit.enums.get(tag)?;
        let values = definition.values(tag)?;
        let base = stated_base.or_else(|| definition.base(&values))?;
        Some(self.types.add(tag, Definition::enumeration(base, values)))
    }

    fn record(&mut self, tag: &str, is_pointed_to: bool) -> Type {
        if let Some(builtin) = self.types.builtin(tag) {
            return builtin;
        }
        let is_new = !self.types.0.contains_key(tag);
        if is_pointed_to && is_new {
            self.pointed_to.push(tag.to_owned());
        }
        if !is_pointed_to {
            self.define(tag);
        }
        self.undescribed(tag)
    }

    /// A record that cannot be laid out stays incomplete.
    fn define(&mut self, tag: &str) {
        if self.visited.insert(tag.to_owned())
            && let Some(record) = self.unit.records.get(tag)
            && let Some(definition) = self.deeper(|this| this.lay_out(tag, record))
        {
            self.types.add(tag, definition);
        }
    }
}

fn of_keywords(words: &[&str]) -> Option<Type> {
    let count = |keyword: &str| words.iter().filter(|word| **word == keyword).count();
    let size = match words {
        ["void"] => return Some(Type::Void),
        ["float"] => return Some(Scalar::F32.into()),
        ["double"] => return Some(Scalar::F64.into()),
        ["wchar_t"] if cfg!(windows) => 2,
        _ if count("double") > 0 => return None,
        _ if count("char") > 0 => 1,
        _ if count("short") > 0 => 2,
        _ if count("long") == 1 => size_of::<std::ffi::c_long>() as u64,
        _ if count("long") == 2 => 8,
        _ => 4,
    };
    integer_type(words, size, count("unsigned") == 0)
}

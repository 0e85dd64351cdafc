//! Turns the declarations of lowered C into types.

use std::collections::HashSet;

use super::syntax::{Base, Declaration, Layer, Unit};
use super::tokens::Tokens;
use super::{WideIntegers, last_name};
use crate::signature::scalar::{integer_type, through_typedef};
use crate::signature::{DEEPEST_TYPE, Definition, Layout, Obstacle, Scalar, Type, Types};

pub struct Resolver<'a> {
    pub unit: &'a Unit<'a>,
    pub wide: &'a WideIntegers,
    pub types: Types,
    /// The structs that are pointed to. They come last, since one may hold what points to it.
    pointed_to: Vec<String>,
    /// The records that have been laid out, or are being.
    visited: HashSet<String>,
    depth: usize,
}

/// A type, with what C keeps beside it.
pub struct Resolved {
    /// It is `None` for a function.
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

impl<'a> Resolver<'a> {
    pub fn new(unit: &'a Unit<'a>, wide: &'a WideIntegers) -> Self {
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

    pub fn resolve(
        &mut self,
        declaration: &Declaration<'_>,
        long_long: LongLong,
        is_pointed_to: bool,
    ) -> Option<Resolved> {
        let is_pointer = |layer: &Layer| matches!(layer, Layer::Pointer { .. });
        let is_pointed_to = is_pointed_to || declaration.layers.iter().any(is_pointer);
        let plain = |ty: Type| Resolved {
            ty: Some(ty),
            is_const: false,
            align: None,
        };
        let mut resolved = match &declaration.base {
            Base::Keywords(words) if words.ends_with(&["long", "long"]) => plain(match long_long {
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
            }),
            Base::Keywords(words) => plain(of_keywords(words)?),
            Base::Typedef("__nv_bool") => plain(Scalar::Bool.into()),
            Base::Typedef(name) => match self.typedef(name, is_pointed_to) {
                Some(resolved) => resolved,
                None => plain(self.undescribed(name)),
            },
            Base::Enum(tag) => plain(self.enumeration(tag, None)?),
            Base::Record(tag) => plain(self.record(tag, is_pointed_to)),
        };
        resolved.is_const |= declaration.is_const;
        for layer in &declaration.layers {
            resolved = match (*layer, resolved.ty) {
                (Layer::Function, _) => Resolved {
                    ty: None,
                    ..resolved
                },
                (Layer::Array(length), of) => Resolved {
                    ty: Some(Type::array(of?, length)),
                    ..resolved
                },
                (Layer::Pointer { is_const }, to) => Resolved {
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

    fn typedef(&mut self, name: &str, is_pointed_to: bool) -> Option<Resolved> {
        let declaration = self.unit.typedefs.get(name)?;
        let long_long = self.wide.long_long_in(name, last_name(name));
        let resolved = self.deeper(|this| this.resolve(declaration, long_long, is_pointed_to))?;
        Some(Resolved {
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
        _ if count("double") > 0 => return None,
        _ if count("char") > 0 => 1,
        _ if count("short") > 0 => 2,
        _ if count("long") == 1 => size_of::<std::ffi::c_long>() as u64,
        _ if count("long") == 2 => 8,
        _ => 4,
    };
    integer_type(words, size, count("unsigned") == 0)
}

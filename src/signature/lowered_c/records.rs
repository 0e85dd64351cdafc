//! Turns the structs and unions of lowered C back into those of C++.

use super::placement::Placement;
use super::resolve::Resolver;
use super::syntax::{Attributes, Declaration, Record, Unit};
use super::tokens::Tokens;
use crate::signature::{Definition, Layout, Member, Obstacle, Place, Type, identifier};
use crate::support::text;

const PADDING: &str = "__nv_no_debug_dummy";
const TAIL_PADDING: &str = "__nv_no_debug_dummy_end_padding";
/// In C an empty struct takes no room, so this follows each such member.
const BYTE_OF_EMPTY_STRUCT: &str = "__dummy_empty";
const VIRTUAL_PARTS: &[&str] = &["__vptr", "__v_"];
const BASE_CLASS: &str = "__b_";

/// The members of a record, so far.
struct Members<'a> {
    tag: &'a str,
    /// There is none once the layout is in doubt.
    placement: Option<Placement>,
    list: Vec<Member>,
    obstacle: Option<Obstacle>,
}

impl Members<'_> {
    fn place<T>(&mut self, step: impl FnOnce(&mut Placement) -> Option<T>) -> Option<T> {
        let result = self.placement.as_mut().and_then(step);
        self.placement.take_if(|_| result.is_none());
        result
    }

    /// Adds the members of a base class or of an anonymous member.
    fn inherit(&mut self, inner: &Definition, offset: Option<u64>) -> Option<()> {
        self.list.extend(inner.members_at(offset));
        (inner.layout().is_some() || inner.members().is_some()).then_some(())
    }
}

impl Resolver<'_> {
    /// The record is incomplete if its layout is not certain, and `None` if not even its members are.
    pub fn lay_out(&mut self, tag: &str, record: &Record<'_>) -> Option<Definition> {
        let mut members = Members {
            tag,
            placement: (!self.unit.loses_packing(record)).then(|| Placement::new(record)),
            list: Vec::new(),
            obstacle: None,
        };
        for tokens in record.members.split(";") {
            if let [keyword @ ("struct" | "union"), "{", ..] = tokens.0 {
                let inner = Record::parse(keyword, Tokens(&tokens.0[1..]), record.pack)?;
                let inner = self.deeper(|this| this.lay_out(tag, &inner))?;
                let offset =
                    members.place(|all| all.add_record(inner.layout()?, Attributes::default()));
                members.inherit(&inner, offset)?;
                members.obstacle = Some(Obstacle::AnonymousMember);
            } else {
                self.add_member(&Declaration::parse(tokens)?, &mut members)?;
            }
        }
        if record.is_union {
            members.obstacle = Some(Obstacle::Union);
        }
        let Some(layout) = members.placement.and_then(Placement::finish) else {
            members
                .list
                .iter_mut()
                .for_each(|member| member.place = None);
            return Some(Definition::Incomplete(members.list));
        };
        Some(self.types.record(layout, members.obstacle, members.list))
    }

    fn add_member(&mut self, member: &Declaration<'_>, members: &mut Members<'_>) -> Option<()> {
        let name = self
            .unit
            .without_base_classes(member.name.unwrap_or_default());
        let resolved = self.resolve(member, self.wide.long_long_in(members.tag, name), false);
        let (ty, align) = resolved.map_or((None, None), |resolved| (resolved.ty, resolved.align));
        let own = ty.as_ref().and_then(|ty| self.types.layout_of(ty));
        let own = own.map(|own| Layout {
            align: align.unwrap_or(own.align),
            ..own
        });
        let attributes = member.attributes;
        let mut offset = None;
        let mut bits = None;
        match member.bits {
            _ if name.starts_with(BYTE_OF_EMPTY_STRUCT) => return Some(()),
            _ if name.starts_with(TAIL_PADDING) => {
                members.place(|all| all.expect_tail_padding(own?.size));
            }
            Some(width) if name.is_empty() => {
                members.place(|all| all.skip_bits(own?, attributes, width));
            }
            Some(width) => {
                members.obstacle = Some(Obstacle::BitFields);
                bits =
                    members.place(|all| Place::bits(all.add_bits(own?, attributes, width)?, width));
            }
            None if ty.as_ref().is_some_and(|ty| self.is_record(ty)) => {
                offset = members.place(|all| all.add_record(own?, attributes));
            }
            None => offset = members.place(|all| all.add(own?, attributes)),
        }
        match ty.as_ref().and_then(|ty| self.types.get(ty)) {
            _ if name.is_empty() || name.starts_with(PADDING) => {}
            _ if text::starts_with_any(name, VIRTUAL_PARTS) => {
                members.obstacle = Some(Obstacle::Virtual)
            }
            Some(base) if name.starts_with(BASE_CLASS) => {
                members.inherit(base, offset)?;
                if let Definition::Opaque(_, obstacle, _) = base {
                    members.obstacle = Some(*obstacle);
                }
            }
            inner => members.list.push(Member {
                name: identifier(name),
                ty: ty.filter(|_| own.is_some() || inner.and_then(Definition::members).is_some()),
                place: bits.or(offset.map(Place::Offset)),
            }),
        }
        Some(())
    }

    /// Whether it is a record of the user's, or an array of those.
    fn is_record(&self, ty: &Type) -> bool {
        match ty {
            Type::Array { of, .. } => self.is_record(of),
            Type::Named(tag) => self.unit.records.contains_key(tag.as_str()),
            _ => false,
        }
    }
}

impl Unit<'_> {
    /// The fields that are copied from a base class no longer show how that class was packed or
    /// aligned.
    fn loses_packing(&self, record: &Record<'_>) -> bool {
        let is_packed = |record: &Record<'_>| record.pack.is_some() || record.attributes.is_packed;
        let is_inherited = |name: &&&str| {
            let mark = format!("{BASE_CLASS}{name}_");
            record.members.0.iter().any(|token| token.contains(&mark))
        };
        self.unpadded_bases.iter().filter(is_inherited).any(|name| {
            let tags = [
                &format!("_Z{name}"),
                name.trim_start_matches(|c: char| c.is_ascii_digit()),
            ];
            let base = tags.into_iter().find_map(|tag| self.records.get(tag));
            is_packed(record)
                || base.is_none_or(|base| is_packed(base) || base.attributes.align.is_some())
        })
    }

    /// A field that is copied from a base class is named as in `__b_4Base_count`.
    fn without_base_classes<'n>(&self, mut name: &'n str) -> &'n str {
        while let Some(rest) = name.strip_prefix(BASE_CLASS) {
            let bases = self.unpadded_bases.iter();
            let own = bases.filter_map(|base| rest.strip_prefix(base)?.strip_prefix('_'));
            match own.min_by_key(|own| own.len()) {
                Some(own) => name = own,
                None => break,
            }
        }
        name
    }
}

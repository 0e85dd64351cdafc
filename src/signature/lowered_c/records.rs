//! Turns the structs and unions of lowered C back into those of C++.

use super::placement::Placement;
use super::resolve::CResolver;
use super::syntax::{Attributes, Declaration, StructOrUnion, TranslationUnit};
use super::tokens::Tokens;
use crate::signature::{Definition, Layout, Member, Obstacle, Place, Type, identifier};

const PADDING: &str = "__nv_no_debug_dummy";
const TAIL_PADDING: &str = "__nv_no_debug_dummy_end_padding";
/// In C an empty struct takes no room, so this follows each such member.
const BYTE_OF_EMPTY_STRUCT: &str = "__dummy_empty";
const VIRTUAL_TABLE: &str = "__vptr";
const VIRTUAL_BASE: &str = "__v_";
const BASE_CLASS: &str = "__b_";

/// The members of a record, so far.
struct PlacedMembers<'a> {
    tag: &'a str,
    /// There is no placement once the layout is in doubt.
    placement: Option<Placement>,
    list: Vec<Member>,
    obstacle: Option<Obstacle>,
}

/// A base class, as the name of a field gives it.
struct BaseClass<'a> {
    mangled: &'a str,
    is_virtual: bool,
}

impl<'a> BaseClass<'a> {
    fn of_field(name: &'a str) -> Option<Self> {
        let virtual_base = name.strip_prefix(VIRTUAL_BASE);
        Some(Self {
            mangled: virtual_base.or(name.strip_prefix(BASE_CLASS))?,
            is_virtual: virtual_base.is_some(),
        })
    }

    fn pass_on(&self, member: Member) -> Member {
        member.inherited(&format!("_Z{}", self.mangled), self.is_virtual)
    }
}

impl PlacedMembers<'_> {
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

impl CResolver<'_> {
    /// The record is incomplete if its layout is not certain, and `None` if not even its members are.
    pub fn lay_out(&mut self, tag: &str, record: &StructOrUnion<'_>) -> Option<Definition> {
        let mut members = PlacedMembers {
            tag,
            placement: (!self.unit.loses_packing(record)).then(|| Placement::new(record)),
            list: Vec::new(),
            obstacle: None,
        };
        for tokens in record.members.split(";") {
            if let [keyword @ ("struct" | "union"), "{", ..] = tokens.0 {
                let inner = StructOrUnion::parse(keyword, Tokens(&tokens.0[1..]), record.pack)?;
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
            Member::normalise(&mut members.list);
            members
                .list
                .iter_mut()
                .for_each(|member| member.place = None);
            return Some(Definition::Incomplete(members.list));
        };
        Some(self.types.record(layout, members.obstacle, members.list))
    }

    fn add_member(
        &mut self,
        member: &Declaration<'_>,
        members: &mut PlacedMembers<'_>,
    ) -> Option<()> {
        let (copied_from, name) = self
            .unit
            .split_base_classes(member.name.unwrap_or_default());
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
        let first = members.list.len();
        let mut bases = copied_from;
        // A field that is copied from a virtual base does not show where that base starts.
        if bases.iter().any(|base| base.is_virtual) {
            (offset, bits) = (None, None);
        }
        let inner = ty.as_ref().and_then(|ty| self.types.get(ty));
        match (inner, BaseClass::of_field(name)) {
            _ if name.is_empty() || name.starts_with(PADDING) => {}
            _ if name.starts_with(VIRTUAL_TABLE) => members.obstacle = Some(Obstacle::Virtual),
            (Some(inner), Some(base)) => {
                members.inherit(inner, if base.is_virtual { Some(0) } else { offset })?;
                if let Definition::Opaque(_, obstacle, _) = inner {
                    members.obstacle = Some(*obstacle);
                }
                bases.push(base);
            }
            (None, Some(base)) if base.is_virtual => bases.push(base),
            _ => members.list.push(Member::new(
                identifier(name),
                ty.filter(|_| own.is_some() || inner.and_then(Definition::members).is_some()),
                bits.or(offset.map(Place::Offset)),
            )),
        }
        for base in bases.iter().rev() {
            let added = members.list.split_off(first).into_iter();
            members.list.extend(added.map(|each| base.pass_on(each)));
            if base.is_virtual {
                members.obstacle = Some(Obstacle::Virtual);
            }
        }
        Some(())
    }

    /// Whether a type is a record of the user's, or an array of those.
    fn is_record(&self, ty: &Type) -> bool {
        match ty {
            Type::Array { of, .. } => self.is_record(of),
            Type::Named(tag) => self.unit.records.contains_key(tag.as_str()),
            _ => false,
        }
    }
}

impl TranslationUnit<'_> {
    /// The fields that are copied from a base class no longer show how that class was packed or
    /// aligned.
    fn loses_packing(&self, record: &StructOrUnion<'_>) -> bool {
        let is_packed =
            |record: &StructOrUnion<'_>| record.pack.is_some() || record.attributes.is_packed;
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
    fn split_base_classes<'n>(&self, mut name: &'n str) -> (Vec<BaseClass<'n>>, &'n str) {
        let mut classes = Vec::new();
        while let Some(BaseClass {
            mangled: rest,
            is_virtual,
        }) = BaseClass::of_field(name)
        {
            let bases = self.unpadded_bases.iter();
            let own = bases.filter_map(|base| rest.strip_prefix(base)?.strip_prefix('_'));
            let Some(own) = own.min_by_key(|own| own.len()) else {
                break;
            };
            let mangled = &rest[..rest.len() - own.len() - 1];
            classes.push(BaseClass {
                mangled,
                is_virtual,
            });
            name = own;
        }
        (classes, name)
    }
}

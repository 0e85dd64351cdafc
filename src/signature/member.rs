//! The members of any struct or union, also of one that Rust cannot express.
//!
//! A program fills an opaque type's bytes by what it knows of its members, so a change to those
//! must be seen too.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Definition, Field, Layout, Obstacle, Type, Types};

/// Base classes can double a list at each level, so a damaged description needs a limit.
const MOST_INHERITED: usize = 4096;

/// A named member. Those of base classes and of anonymous members count as their owner's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// The type, unless the compiler leaves it in doubt.
    pub ty: Option<Type>,
    /// Where the member lies, unless the compiler leaves the layout in doubt.
    pub place: Option<Place>,
    /// The virtual base class that holds it. Its place then counts from the start of that class.
    pub virtual_base: Option<String>,
    /// The base classes, from the outermost, that tell it from another member of its name.
    pub bases: Vec<String>,
}

impl Member {
    pub fn new(name: String, ty: Option<Type>, place: Option<Place>) -> Self {
        Self {
            name,
            ty,
            place,
            virtual_base: None,
            bases: Vec::new(),
        }
    }

    /// Marks the member as one that its class inherits from `base`.
    pub(super) fn inherited(mut self, base: &str, is_virtual: bool) -> Self {
        match self.virtual_base {
            Some(_) => {}
            None if is_virtual => self.virtual_base = Some(base.to_owned()),
            None => self.bases.insert(0, base.to_owned()),
        }
        self
    }

    pub(super) fn classes(&self) -> Vec<&String> {
        self.virtual_base.iter().chain(&self.bases).collect()
    }

    /// Gives a finished list the form that both compilers agree on. A virtual base's members come
    /// last and once, and only a member whose name is ambiguous keeps its other bases.
    pub(super) fn normalise(members: &mut Vec<Self>) {
        members.sort_by_key(|each| each.virtual_base.is_some());
        let mut seen = BTreeSet::new();
        members.retain(|each| {
            each.virtual_base.is_none()
                || seen.insert((
                    each.virtual_base.clone(),
                    each.bases.clone(),
                    each.name.clone(),
                ))
        });
        let key = |each: &Self| (each.virtual_base.clone(), each.name.clone());
        let mut keys = BTreeSet::new();
        let ambiguous: BTreeSet<_> = members
            .iter()
            .map(key)
            .filter(|key| !keys.insert(key.clone()))
            .collect();
        for member in members {
            if !ambiguous.contains(&key(member)) {
                member.bases.clear();
            }
        }
    }
}

/// Where a member lies. A place displays as `4`, or as `bits 64..67`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Offset(u64),
    Bits { start: u64, end: u64 },
}

impl Definition {
    /// Returns `None` if this is no struct or union, or if its members are not known.
    pub fn members(&self) -> Option<Vec<Member>> {
        let member = |field: &Field| {
            let place = Some(Place::Offset(field.offset));
            Member::new(field.name.clone(), Some(field.ty.clone()), place)
        };
        match self {
            Self::Struct(_, fields) => Some(fields.iter().map(member).collect()),
            Self::Incomplete(members) | Self::Opaque(.., members) => {
                (!members.is_empty()).then(|| members.clone())
            }
            Self::Enum(..) => None,
        }
    }

    /// The members of this base class or anonymous member, with their places in a struct that has
    /// it at `offset`.
    pub(super) fn members_at(&self, offset: Option<u64>) -> impl Iterator<Item = Member> + use<> {
        let members = self.members().unwrap_or_default().into_iter();
        members.take(MOST_INHERITED).map(move |member| Member {
            place: match member.virtual_base {
                Some(_) => member.place,
                None => offset.and_then(|offset| member.place?.moved_by(offset)),
            },
            ..member
        })
    }

    #[cfg(feature = "cli")]
    pub fn member_types(&self) -> Vec<&Type> {
        match self {
            Self::Struct(_, fields) => fields.iter().map(|field| &field.ty).collect(),
            Self::Incomplete(members) | Self::Opaque(.., members) => {
                members.iter().flat_map(|member| &member.ty).collect()
            }
            Self::Enum(..) => Vec::new(),
        }
    }

    pub fn member_types_mut(&mut self) -> Vec<&mut Type> {
        match self {
            Self::Struct(_, fields) => fields.iter_mut().map(|field| &mut field.ty).collect(),
            Self::Incomplete(members) | Self::Opaque(.., members) => members
                .iter_mut()
                .flat_map(|member| &mut member.ty)
                .collect(),
            Self::Enum(..) => Vec::new(),
        }
    }
}

impl Types {
    /// Gives new names to the base classes that members name.
    pub fn rename_bases(&mut self, new_name: impl Fn(&str) -> String) {
        for definition in self.0.values_mut() {
            if let Definition::Incomplete(members) | Definition::Opaque(.., members) = definition {
                for member in members {
                    for base in member.virtual_base.iter_mut().chain(&mut member.bases) {
                        *base = new_name(base);
                    }
                }
            }
        }
    }

    /// A struct, unless something is in the way or its members overlap or share a name, as those of
    /// a base class may.
    pub(super) fn record(
        &self,
        layout: Layout,
        obstacle: Option<Obstacle>,
        mut members: Vec<Member>,
    ) -> Definition {
        Member::normalise(&mut members);
        match (obstacle, self.as_fields(layout, &members)) {
            (None, Some(fields)) => Definition::Struct(layout, fields),
            _ => Definition::Opaque(layout, obstacle.unwrap_or(Obstacle::OddLayout), members),
        }
    }

    fn as_fields(&self, layout: Layout, members: &[Member]) -> Option<Vec<Field>> {
        let mut names = BTreeSet::new();
        let mut fields = Vec::new();
        let mut end = 0;
        for member in members {
            let (Some(Place::Offset(offset)), Some(ty)) = (member.place, member.ty.clone()) else {
                return None;
            };
            if offset < end || !names.insert(&member.name) {
                return None;
            }
            end = offset.checked_add(self.layout_of(&ty)?.size)?;
            let name = member.name.clone();
            fields.push(Field { name, offset, ty });
        }
        (end <= layout.size).then_some(fields)
    }
}

impl Place {
    pub(super) fn bits(start: u64, width: u64) -> Option<Self> {
        let end = start.checked_add(width)?;
        Some(Self::Bits { start, end })
    }

    pub fn first_bit(self) -> u64 {
        match self {
            Self::Offset(offset) => offset.saturating_mul(8),
            Self::Bits { start, .. } => start,
        }
    }

    fn moved_by(self, bytes: u64) -> Option<Self> {
        match self {
            Self::Offset(offset) => offset.checked_add(bytes).map(Self::Offset),
            Self::Bits { start, end } => {
                Self::bits(start.checked_add(bytes.checked_mul(8)?)?, end - start)
            }
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Offset(offset) => offset.fmt(f),
            Self::Bits { start, end } => write!(f, "bits {start}..{end}"),
        }
    }
}

impl FromStr for Place {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.trim_start_matches("bits ").split_once("..") {
            Some((start, end)) => Self::Bits {
                start: start.parse()?,
                end: end.parse()?,
            },
            None => Self::Offset(text.parse()?),
        })
    }
}

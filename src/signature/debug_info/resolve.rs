//! Turns the entries of debug information into types.

use std::collections::{HashMap, HashSet};

use super::entry::{Convention, Copying, DebugEntries, DebugEntry, Id, NumberKind, Tag};
use super::passing;
use crate::signature::builtin::{is_vendors_enum, is_vendors_handle};
use crate::signature::scalar::{integer_type, through_typedef};
use crate::signature::{
    DEEPEST_TYPE, Definition, Enumerators, Function, Layout, Member, Obstacle, POINTER_BYTES,
    Place, Scalar, Type, Types, Unbindable, identifier, name_parameters,
};

pub struct DebugResolver<'a> {
    entries: &'a dyn DebugEntries,
    side: Side,
    types: Types,
    /// The structs that are only pointed to so far. They are defined last, since one may hold the
    /// struct that points to it.
    pointed_to: Vec<DebugEntry>,
    /// The structs that are being defined. A callback among their members may take one by value.
    unfinished: HashSet<Id>,
    /// The entry behind each key, since the names of local types need not differ.
    owners: HashMap<String, Id>,
    depth: usize,
}

/// Where the described code runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Device,
    Host,
}

/// A type, with what C++ keeps beside it.
struct QualifiedType {
    ty: Type,
    is_const: bool,
    /// The alignment that a typedef gives it.
    align: Option<u64>,
}

/// The members of a struct, so far.
#[derive(Default)]
struct Members {
    list: Vec<Member>,
    /// Each member's offset and alignment, a base class's too.
    places: Vec<(u64, u64)>,
    obstacle: Option<Obstacle>,
}

impl<'a> DebugResolver<'a> {
    pub fn new(entries: &'a dyn DebugEntries, side: Side) -> Self {
        Self {
            entries,
            side,
            types: Types::default(),
            pointed_to: Vec::new(),
            unfinished: HashSet::new(),
            owners: HashMap::new(),
            depth: 0,
        }
    }

    pub fn finish(mut self) -> Types {
        while let Some(entry) = self.pointed_to.pop() {
            self.record(entry, false);
        }
        self.types
    }

    /// `align` is that of the kernel's argument, if the IR has it.
    pub fn kernel_parameter(&mut self, id: Id, align: Option<u64>) -> Option<Type> {
        let ty = self.resolve(Some(id), false)?.ty;
        if let (Type::Named(key), Some(align)) = (&ty, align)
            && let Definition::Struct(layout, _) | Definition::Opaque(layout, ..) =
                self.types.0.get_mut(key)?
        {
            layout.align = align;
        }
        Some(ty)
    }

    /// Returns `None` for a `const` variable, whose value the compiler may build into the code.
    pub fn variable(&mut self, id: Id) -> Option<Type> {
        let resolved = self.resolve(Some(id), false)?;
        (!resolved.is_const).then_some(resolved.ty)
    }

    /// `entry` is a function or its type, whose `base` is the result.
    pub fn function(&mut self, entry: &DebugEntry) -> Result<Function, Unbindable> {
        if entry.convention == Convention::Other {
            return Err(Unbindable::Convention);
        }
        let mut parameters = Vec::new();
        let mut is_variadic = false;
        for child in entry.children.iter().filter_map(|id| self.entries.get(*id)) {
            match child.tag {
                Tag::Parameter => parameters.push((child.name, self.passed(child.base)?)),
                Tag::Ellipsis => is_variadic = true,
                _ => {}
            }
        }
        if is_variadic && parameters.is_empty() {
            return Err(Unbindable::NoPrototype);
        }
        if entry.convention == Convention::OldStyle {
            parameters.iter_mut().for_each(|(_, ty)| self.promote(ty));
        }
        Ok(Function {
            parameters: name_parameters(parameters),
            result: self.passed(entry.base)?,
            is_variadic,
        })
    }

    /// Applies C's default promotions of an argument.
    fn promote(&self, ty: &mut Type) {
        let ((&Type::Scalar { scalar, .. }, _) | (_, Some(&Definition::Enum(scalar, _)))) =
            (&*ty, self.types.get(ty))
        else {
            return;
        };
        if scalar == Scalar::F32 {
            *ty = Scalar::F64.into();
        } else if scalar.size() < Scalar::I32.size() {
            *ty = Scalar::I32.into();
        }
    }

    /// The type of an argument or a result, if Rust would put it where C++ expects it.
    fn passed(&mut self, id: Option<Id>) -> Result<Type, Unbindable> {
        let ty = self.resolve(id, false).ok_or(Unbindable::Undescribed)?.ty;
        if let Some(id) = id.filter(|_| ty != Type::Void) {
            passing::check(self.entries, id, &ty, &self.types)?;
        }
        Ok(ty)
    }

    fn resolve(&mut self, id: Option<Id>, is_pointed_to: bool) -> Option<QualifiedType> {
        let Some(id) = id else {
            return Some(Type::Void.into());
        };
        if self.depth == DEEPEST_TYPE {
            return None;
        }
        self.depth += 1;
        let entry = self.entries.get(id);
        let resolved = entry.and_then(|entry| self.resolve_entry(entry, is_pointed_to));
        self.depth -= 1;
        resolved
    }

    fn resolve_entry(&mut self, entry: DebugEntry, is_pointed_to: bool) -> Option<QualifiedType> {
        Some(match entry.tag {
            Tag::Const => QualifiedType {
                is_const: true,
                ..self.resolve(entry.base, is_pointed_to)?
            },
            Tag::Qualifier => self.resolve(entry.base, is_pointed_to)?,
            Tag::Typedef => {
                let resolved = self.resolve(entry.base, is_pointed_to)?;
                QualifiedType {
                    align: stated_alignment(&entry).or(resolved.align),
                    ty: through_typedef(&entry.name?, resolved.ty),
                    ..resolved
                }
            }
            Tag::Pointer => self.pointer(entry.base)?.into(),
            Tag::NullPointer => Type::pointer(false, Type::Void).into(),
            Tag::Array => self.array(&entry, is_pointed_to)?,
            Tag::Enum => self.enumeration(&entry)?.into(),
            Tag::Struct | Tag::Union => self.record(entry, is_pointed_to).into(),
            _ => match scalar(&entry) {
                Some(ty) => ty.into(),
                None => self.foreign(&entry)?.into(),
            },
        })
    }

    fn pointer(&mut self, to: Option<Id>) -> Option<Type> {
        let entries = self.entries;
        let next = |entry: &DebugEntry| entries.get(entry.base?);
        let chain = std::iter::successors(to.and_then(|id| entries.get(id)), next);
        let target = chain.take(DEEPEST_TYPE).find(|it| it.tag != Tag::Typedef);
        match (target, self.side) {
            (Some(target), side) if target.tag == Tag::Function => {
                let callback = (side == Side::Host).then(|| self.function(&target).ok());
                Some(match callback.flatten() {
                    Some(function) => Type::Function(Box::new(function)),
                    None => self.types.function_pointer(),
                })
            }
            (Some(target), Side::Host)
                if target.tag == Tag::Struct
                    && (target.unique_name.as_deref())
                        .is_some_and(|name| is_vendors_handle(name, target.bits.is_some())) =>
            {
                Some(Type::pointer(false, Type::Void))
            }
            _ => {
                let to = self.resolve(to, true)?;
                Some(Type::pointer(to.is_const, to.ty))
            }
        }
    }

    fn array(&mut self, entry: &DebugEntry, is_pointed_to: bool) -> Option<QualifiedType> {
        let mut resolved = self.resolve(entry.base, is_pointed_to)?;
        for dimension in entry.children.iter().take(DEEPEST_TYPE).rev() {
            // An array of unknown length has no count, or a negative one.
            let count = self.entries.get(*dimension)?.value;
            let length = count.and_then(|count| count.try_into().ok()).unwrap_or(0);
            resolved.ty = Type::array(resolved.ty, length);
        }
        Some(resolved)
    }

    /// A type such as `__int128`, a complex number or one of clang's vectors.
    fn foreign(&mut self, entry: &DebugEntry) -> Option<Type> {
        let size = entry.size().filter(|size| size.is_power_of_two())?;
        let align = match entry.tag {
            Tag::MemberPointer => size.min(POINTER_BYTES),
            Tag::Number(NumberKind::Complex) => size.div_ceil(2),
            _ => size,
        };
        let contents = match entry.tag {
            Tag::Vector => self.resolve(entry.base, false)?.ty.to_string(),
            Tag::MemberPointer => "ptr_to_member_type".to_owned(),
            _ if entry.is_big_endian => format!("big-endian {}", entry.name.as_ref()?),
            _ => entry.name.clone()?,
        };
        Some(self.types.nameless(Layout { size, align }, Some(&contents)))
    }

    fn enumeration(&mut self, entry: &DebugEntry) -> Option<Type> {
        if self.side == Side::Host && entry.unique_name.as_deref().is_some_and(is_vendors_enum) {
            return Scalar::integer(entry.size()?, true).map(Type::from);
        }
        let base = match self.resolve(entry.base, false)?.ty {
            Type::Scalar { scalar, .. } => scalar,
            _ => Scalar::integer(entry.size()?, true)?,
        };
        let values = self.enumerators(entry)?;
        let key = self.key(entry);
        Some(self.types.add(&key, Definition::enumeration(base, values)))
    }

    pub fn enumerators(&self, entry: &DebugEntry) -> Option<Enumerators> {
        let enumerator = |id: &Id| {
            let entry = self.entries.get(*id)?;
            Some((identifier(&entry.name?), entry.value?))
        };
        entry.children.iter().map(enumerator).collect()
    }

    fn record(&mut self, entry: DebugEntry, is_pointed_to: bool) -> Type {
        if let Some(builtin) = self.builtin(&entry) {
            return builtin;
        }
        let key = self.key(&entry);
        match self.types.0.get(&key) {
            None if is_pointed_to => self.pointed_to.push(entry),
            None | Some(Definition::Incomplete(_)) if !is_pointed_to => {
                if self.unfinished.insert(entry.id) {
                    let definition = self.define(&entry);
                    self.unfinished.remove(&entry.id);
                    if let Some(definition) = definition {
                        return self.types.add(&key, definition);
                    }
                }
            }
            _ => return Type::Named(key),
        }
        self.types.add(&key, Definition::Incomplete(Vec::new()))
    }

    /// A type of the user's may have a vendor's name too, in a namespace or with another size.
    fn builtin(&mut self, entry: &DebugEntry) -> Option<Type> {
        let name = entry.name.as_ref().filter(|_| !entry.is_nested)?;
        let mut trial = Types::default();
        let ty = trial.builtin(name)?;
        let size = trial.layout_of(&ty)?.size;
        if entry.size().is_some_and(|own| own != size) {
            return None;
        }
        for (key, mut definition) in trial.0 {
            // CUDA states that `double4` and its like are aligned to 16 bytes. HIP aligns them to
            // their size.
            if let Definition::Struct(layout @ Layout { size: 32, .. }, _) = &mut definition {
                let stated = stated_alignment(entry).filter(|_| self.side == Side::Host);
                layout.align = stated.unwrap_or(layout.size);
            }
            self.types.0.entry(key).or_insert(definition);
        }
        Some(ty)
    }

    /// A type's unique name, or its plain one if it has no linkage.
    pub fn key(&mut self, entry: &DebugEntry) -> String {
        let name = entry.unique_name.as_ref().or(entry.name.as_ref());
        let mut key = name.map_or("unnamed", String::as_str).to_owned();
        while *self.owners.entry(key.clone()).or_insert(entry.id) != entry.id {
            key.push('_');
        }
        key
    }

    /// The members of a class such as `std::vector` are not read. They differ between releases of
    /// the C++ library, and would bring in hundreds of its types.
    fn define(&mut self, entry: &DebugEntry) -> Option<Definition> {
        let size = entry.size()?;
        let definition = (entry.copying != Copying::Own).then(|| self.define_members(entry, size));
        let layout = Layout { size, align: 1 };
        let only_for_cpp = Definition::Opaque(layout, Obstacle::OnlyForCpp, Vec::new());
        let is_on_host = self.side == Side::Host;
        definition.flatten().or(is_on_host.then_some(only_for_cpp))
    }

    fn define_members(&mut self, entry: &DebugEntry, size: u64) -> Option<Definition> {
        let mut members = Members::default();
        for id in &entry.children {
            let member = self.entries.get(*id)?;
            if matches!(member.tag, Tag::Member | Tag::BaseClass) {
                self.add_member(&member, &mut members)?;
            }
        }
        let align = stated_alignment(entry).unwrap_or_else(|| members.alignment(size));
        let layout = Layout { size, align };
        if entry.tag == Tag::Union {
            members.obstacle = Some(Obstacle::Union);
        } else if entry.is_big_endian {
            members.obstacle = Some(Obstacle::BigEndian);
        }
        Some(self.types.record(layout, members.obstacle, members.list))
    }

    fn add_member(&mut self, member: &DebugEntry, members: &mut Members) -> Option<()> {
        let QualifiedType { ty, align, .. } = self.resolve(member.base, false)?;
        if self.side == Side::Host && (member.is_virtual || self.types.is_only_for_cpp(&ty)) {
            return None;
        }
        let own = self.types.layout_of(&ty)?;
        let align = stated_alignment(member).or(align).unwrap_or(own.align);
        let offset = member.offset();
        // Neither a bit-field nor a virtual base has an offset that says how the struct is packed.
        let has_offset = !member.is_bit_field && !member.is_virtual;
        members
            .places
            .push((if has_offset { offset } else { 0 }, align));
        let name = member.name.as_deref().map(identifier);
        if member.is_virtual {
            members.obstacle = Some(Obstacle::Virtual);
            if member.tag == Tag::BaseClass {
                let inherited = self.types.get(&ty)?.members_at(Some(0));
                members
                    .list
                    .extend(inherited.map(|each| each.inherited(&ty.to_string(), true)));
            }
        } else if member.is_bit_field {
            members.obstacle = Some(Obstacle::BitFields);
            let place = Place::bits(member.offset_in_bits, member.bits.unwrap_or(0));
            let ty = Some(ty);
            members
                .list
                .extend(name.map(|name| Member::new(name, ty, place)));
        } else if let Some(name) = name {
            let (ty, place) = (Some(ty), Some(Place::Offset(offset)));
            members.list.push(Member::new(name, ty, place));
        } else {
            let inner = self.types.get(&ty)?;
            let held = inner.members_at(Some(offset));
            if member.tag == Tag::Member {
                members.list.extend(held);
                members.obstacle = Some(Obstacle::AnonymousMember);
            } else {
                members
                    .list
                    .extend(held.map(|each| each.inherited(&ty.to_string(), false)));
                if let Definition::Opaque(_, obstacle, _) = inner {
                    members.obstacle = Some(*obstacle);
                }
            }
        }
        Some(())
    }
}

impl Members {
    /// The alignment of the strictest member, unless the offsets show that the struct is packed.
    fn alignment(&self, size: u64) -> u64 {
        let mut pack = self
            .places
            .iter()
            .map(|(_, align)| *align)
            .max()
            .unwrap_or(1);
        let fits = |pack: u64| {
            let is_aligned = |&(offset, align): &(u64, u64)| offset.is_multiple_of(align.min(pack));
            size.is_multiple_of(pack) && self.places.iter().all(is_aligned)
        };
        while !fits(pack) {
            pack /= 2;
        }
        pack
    }
}

impl From<Type> for QualifiedType {
    fn from(ty: Type) -> Self {
        Self {
            ty,
            is_const: false,
            align: None,
        }
    }
}

fn stated_alignment(entry: &DebugEntry) -> Option<u64> {
    entry.align.filter(|align| align.is_power_of_two())
}

fn scalar(entry: &DebugEntry) -> Option<Type> {
    let (Tag::Number(encoding), false) = (entry.tag, entry.is_big_endian) else {
        return None;
    };
    let name = entry.name.as_deref()?;
    let keywords: Vec<&str> = name.split(' ').collect();
    let scalar = match (encoding, name) {
        (NumberKind::Signed, _) => return integer_type(&keywords, entry.size()?, true),
        (NumberKind::Unsigned, _) => return integer_type(&keywords, entry.size()?, false),
        (NumberKind::Bool, _) => Scalar::Bool,
        (_, "float") => Scalar::F32,
        (_, "double") => Scalar::F64,
        (_, "_Float16") => Scalar::F16,
        (_, "__bf16") => Scalar::Bf16,
        _ => return None,
    };
    Some(scalar.into())
}

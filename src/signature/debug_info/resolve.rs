//! Turns the nodes of debug information into types.

use std::collections::HashMap;

use super::nodes::{Node, Nodes};
use crate::signature::scalar::{integer_type, through_typedef};
use crate::signature::{
    DEEPEST_TYPE, Definition, Enumerators, Layout, Member, Obstacle, POINTER_BYTES, Place, Scalar,
    Type, Types, identifier,
};

pub struct Resolver<'a> {
    nodes: &'a Nodes<'a>,
    types: Types,
    /// The structs that are pointed to. They come last, since one may hold what points to it.
    pointed_to: Vec<Node<'a>>,
    /// The node behind each key, since the names of local types need not differ.
    owners: HashMap<String, &'a str>,
    depth: usize,
}

/// A type, with what C++ keeps beside it.
struct Resolved {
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

impl<'a> Resolver<'a> {
    pub fn new(nodes: &'a Nodes<'a>) -> Self {
        Self {
            nodes,
            types: Types::default(),
            pointed_to: Vec::new(),
            owners: HashMap::new(),
            depth: 0,
        }
    }

    pub fn finish(mut self) -> Types {
        while let Some(node) = self.pointed_to.pop() {
            self.record(node, false);
        }
        self.types
    }

    /// `align` is that of the kernel's argument, if the IR has it.
    pub fn parameter(&mut self, id: &str, align: Option<u64>) -> Option<Type> {
        let ty = self.resolve(Some(id), false)?.ty;
        if let (Type::Named(key), Some(align)) = (&ty, align)
            && let Definition::Struct(layout, _) | Definition::Opaque(layout, ..) =
                self.types.0.get_mut(key)?
        {
            layout.align = align;
        }
        Some(ty)
    }

    fn resolve(&mut self, id: Option<&str>, is_pointed_to: bool) -> Option<Resolved> {
        let Some(id) = id else {
            return Some(Type::Void.into());
        };
        if self.depth == DEEPEST_TYPE {
            return None;
        }
        self.depth += 1;
        let node = self.nodes.get(id);
        let resolved = node.and_then(|node| self.resolve_node(node, is_pointed_to));
        self.depth -= 1;
        resolved
    }

    fn resolve_node(&mut self, node: Node<'a>, is_pointed_to: bool) -> Option<Resolved> {
        let base = node.field("baseType");
        Some(match node.tag() {
            "const_type" => Resolved {
                is_const: true,
                ..self.resolve(base, is_pointed_to)?
            },
            "volatile_type" | "restrict_type" => self.resolve(base, is_pointed_to)?,
            "typedef" => {
                let resolved = self.resolve(base, is_pointed_to)?;
                Resolved {
                    ty: through_typedef(&node.text("name")?, resolved.ty),
                    align: stated_alignment(&node).or(resolved.align),
                    ..resolved
                }
            }
            "pointer_type" | "reference_type" | "rvalue_reference_type" => {
                self.pointer(base)?.into()
            }
            // The type of `nullptr`.
            "unspecified_type" => Type::pointer(false, Type::Void).into(),
            "array_type" if !node.has_flag("Vector") => self.array(&node, is_pointed_to)?,
            "enumeration_type" => self.enumeration(&node)?.into(),
            "structure_type" | "class_type" | "union_type" => {
                self.record(node, is_pointed_to).into()
            }
            _ => match scalar(&node) {
                Some(ty) => ty.into(),
                None => self.foreign(&node)?.into(),
            },
        })
    }

    fn pointer(&mut self, to: Option<&str>) -> Option<Type> {
        let mut target = to.and_then(|id| self.nodes.get(id));
        for _ in 0..DEEPEST_TYPE {
            match target {
                Some(node) if node.kind == "DISubroutineType" => {
                    return Some(self.types.function_pointer());
                }
                Some(node) if node.tag() == "typedef" => {
                    target = node.field("baseType").and_then(|id| self.nodes.get(id));
                }
                _ => break,
            }
        }
        let to = self.resolve(to, true)?;
        Some(Type::pointer(to.is_const, to.ty))
    }

    fn array(&mut self, node: &Node<'_>, is_pointed_to: bool) -> Option<Resolved> {
        let mut resolved = self.resolve(node.field("baseType"), is_pointed_to)?;
        let ranges = self.nodes.list(node.field("elements"));
        for range in ranges.iter().take(DEEPEST_TYPE).rev() {
            // An array of unknown length has no count, or a negative one.
            let count = self.nodes.get(range)?.field("count");
            let length = count.and_then(|count| count.parse().ok()).unwrap_or(0);
            resolved.ty = Type::array(resolved.ty, length);
        }
        Some(resolved)
    }

    /// A type such as `__int128`, a complex number or one of clang's vectors.
    fn foreign(&mut self, node: &Node<'_>) -> Option<Type> {
        let size = node.bytes("size").filter(|size| size.is_power_of_two())?;
        let align = match (node.tag(), node.field("encoding")) {
            ("ptr_to_member_type", _) => size.min(POINTER_BYTES),
            (_, Some("DW_ATE_complex_float" | "DW_ATE_lo_user")) => size.div_ceil(2),
            _ => size,
        };
        let contents = match node.tag() {
            "array_type" => self.resolve(node.field("baseType"), false)?.ty.to_string(),
            tag => node.text("name").unwrap_or_else(|| tag.to_owned()),
        };
        Some(self.types.nameless(Layout { size, align }, Some(&contents)))
    }

    fn enumeration(&mut self, node: &Node<'a>) -> Option<Type> {
        let base = match self.resolve(node.field("baseType"), false)?.ty {
            Type::Scalar { scalar, .. } => scalar,
            _ => Scalar::integer(node.bytes("size")?, true)?,
        };
        let values = self.enumerators(node)?;
        let key = self.key(node);
        Some(self.types.add(&key, Definition::enumeration(base, values)))
    }

    pub fn enumerators(&self, node: &Node<'_>) -> Option<Enumerators> {
        let enumerator = |id: &str| {
            let node = self.nodes.get(id)?;
            Some((
                identifier(&node.text("name")?),
                node.field("value")?.parse().ok()?,
            ))
        };
        self.nodes
            .list(node.field("elements"))
            .into_iter()
            .map(enumerator)
            .collect()
    }

    fn record(&mut self, node: Node<'a>, is_pointed_to: bool) -> Type {
        if let Some(builtin) = self.builtin(&node) {
            return builtin;
        }
        let key = self.key(&node);
        match self.types.0.get(&key) {
            None if is_pointed_to => self.pointed_to.push(node),
            None | Some(Definition::Incomplete(_)) if !is_pointed_to => {
                if let Some(definition) = self.define(&node) {
                    return self.types.add(&key, definition);
                }
            }
            _ => return Type::Named(key),
        }
        self.types.add(&key, Definition::Incomplete(Vec::new()))
    }

    /// A type of the user's may have such a name too, in a namespace or with another size.
    fn builtin(&mut self, node: &Node<'_>) -> Option<Type> {
        let name = node
            .text("name")
            .filter(|_| node.field("scope").is_none())?;
        let mut trial = Types::default();
        let ty = trial.builtin(&name)?;
        let size = trial.layout_of(&ty)?.size;
        if node.bytes("size").is_some_and(|own| own != size) {
            return None;
        }
        for (key, mut definition) in trial.0 {
            // CUDA aligns `double4` and its like to 16 bytes, and HIP to their size.
            if let Definition::Struct(layout @ Layout { size: 32, .. }, _) = &mut definition {
                layout.align = layout.size;
            }
            self.types.0.entry(key).or_insert(definition);
        }
        Some(ty)
    }

    /// A type's mangled name, or its plain one if it has no linkage.
    pub fn key(&mut self, node: &Node<'a>) -> String {
        let mut key = match (node.text("identifier"), node.text("name")) {
            (Some(identifier), _) => identifier.replacen("_ZTS", "_Z", 1),
            (None, name) => name.unwrap_or_else(|| "unnamed".to_owned()),
        };
        while *self.owners.entry(key.clone()).or_insert(node.id) != node.id {
            key.push('_');
        }
        key
    }

    fn define(&mut self, node: &Node<'_>) -> Option<Definition> {
        let size = node.bytes("size")?;
        let mut members = Members::default();
        for id in self.nodes.list(node.field("elements")) {
            let member = self.nodes.get(id)?;
            if ["member", "inheritance"].contains(&member.tag()) && !member.has_flag("StaticMember")
            {
                self.add_member(&member, &mut members)?;
            }
        }
        let align = stated_alignment(node).unwrap_or_else(|| members.alignment(size));
        let layout = Layout { size, align };
        if node.tag() == "union_type" {
            members.obstacle = Some(Obstacle::Union);
        }
        Some(self.types.record(layout, members.obstacle, members.list))
    }

    fn add_member(&mut self, member: &Node<'_>, members: &mut Members) -> Option<()> {
        let Resolved { ty, align, .. } = self.resolve(member.field("baseType"), false)?;
        let own = self.types.layout_of(&ty)?;
        let align = stated_alignment(member).or(align).unwrap_or(own.align);
        let offset = member.bytes("offset").unwrap_or(0);
        let is_bit_field = member.has_flag("BitField");
        let is_virtual = member.has_flag("Virtual") || member.has_flag("Artificial");
        // The offset of either is not a place in the struct.
        let start = if is_bit_field || is_virtual {
            0
        } else {
            offset
        };
        members.places.push((start, align));
        let name = member.text("name").map(|name| identifier(&name));
        if is_virtual {
            members.obstacle = Some(Obstacle::Virtual);
            if member.tag() == "inheritance" {
                let inherited = self.types.get(&ty)?.members_at(Some(0));
                members
                    .list
                    .extend(inherited.map(|each| each.inherited(&ty.to_string(), true)));
            }
        } else if is_bit_field {
            members.obstacle = Some(Obstacle::BitFields);
            let bits = |field: &str| member.field(field).unwrap_or("0").parse().ok();
            let place = Place::bits(bits("offset")?, bits("size")?);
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
            if member.tag() == "member" {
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
    /// That of the strictest member, unless the offsets show that the struct is packed.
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

impl From<Type> for Resolved {
    fn from(ty: Type) -> Self {
        Self {
            ty,
            is_const: false,
            align: None,
        }
    }
}

fn stated_alignment(node: &Node<'_>) -> Option<u64> {
    node.bytes("align").filter(|align| align.is_power_of_two())
}

fn scalar(node: &Node<'_>) -> Option<Type> {
    let name = node.text("name")?;
    let size = node.bytes("size")?;
    let keywords: Vec<&str> = name.split(' ').collect();
    let scalar = match (
        node.field("encoding")?.strip_prefix("DW_ATE_")?,
        name.as_str(),
    ) {
        ("signed" | "signed_char", _) => return integer_type(&keywords, size, true),
        ("unsigned" | "unsigned_char" | "UTF", _) => return integer_type(&keywords, size, false),
        ("boolean", _) => Scalar::Bool,
        (_, "float") => Scalar::F32,
        (_, "double") => Scalar::F64,
        (_, "_Float16") => Scalar::F16,
        (_, "__bf16") => Scalar::Bf16,
        _ => return None,
    };
    Some(scalar.into())
}

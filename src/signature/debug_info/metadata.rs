//! The metadata of LLVM's textual IR. Each node is a line, such as
//! `!5 = !DIBasicType(name: "int", size: 32)` or `!6 = !{!5, null}`.

use std::collections::HashMap;

use super::entry::{DebugEntries, DebugEntry, Id, NumberKind, Tag};

pub struct Nodes<'a>(HashMap<&'a str, &'a str>);

pub struct Node<'a> {
    pub id: &'a str,
    kind: &'a str,
    fields: Vec<(&'a str, &'a str)>,
}

impl<'a> Nodes<'a> {
    pub fn new(ir: &'a str) -> Self {
        let lines = ir.lines().filter(|line| line.starts_with('!'));
        Self(lines.filter_map(|line| line.split_once(" = ")).collect())
    }

    pub fn node(&self, id: &str) -> Option<Node<'a>> {
        let (id, text) = self.0.get_key_value(id)?;
        let (kind, rest) = text.trim_start_matches("distinct ").split_once('(')?;
        let fields = items(rest).into_iter();
        Some(Node {
            id,
            kind: kind.strip_prefix('!')?,
            fields: fields.filter_map(|item| item.split_once(": ")).collect(),
        })
    }

    /// The IDs in a list. A missing list is empty.
    pub fn list(&self, id: Option<&str>) -> Vec<&'a str> {
        let text = id.and_then(|id| self.0.get(id)?.strip_prefix("!{"));
        items(text.unwrap_or_default())
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = Node<'a>> {
        let is_of_kind = move |text: &str| text.get(1..).is_some_and(|rest| rest.starts_with(kind));
        let found = self.0.iter().filter(move |(_, text)| is_of_kind(text));
        found.filter_map(|(id, _)| self.node(id))
    }
}

impl DebugEntries for Nodes<'_> {
    fn get(&self, id: Id) -> Option<DebugEntry> {
        let node = self.node(&format!("!{id}"))?;
        let children = self.list(node.field("elements")).into_iter();
        let unique_name = node.text("identifier");
        Some(DebugEntry {
            id,
            tag: node.tag(),
            name: node.text("name"),
            unique_name: unique_name.map(|name| name.replacen("_ZTS", "_Z", 1)),
            is_nested: node.field("scope").is_some(),
            base: node.field("baseType").and_then(parse_id),
            bits: node.number("size"),
            offset_in_bits: node.number("offset").unwrap_or(0),
            align: node.number::<u64>("align").map(|bits| bits / 8),
            value: node.number("value").or(node.number("count")),
            children: children.map(parse_id).collect::<Option<_>>()?,
            is_bit_field: node.has_flag("BitField"),
            is_virtual: node.has_flag("Virtual") || node.has_flag("Artificial"),
            ..DebugEntry::default()
        })
    }
}

/// Reads a reference such as `!5`.
pub fn parse_id(reference: &str) -> Option<Id> {
    reference.strip_prefix('!')?.parse().ok()
}

impl<'a> Node<'a> {
    pub fn field(&self, name: &str) -> Option<&'a str> {
        let (_, value) = self.fields.iter().find(|(each, _)| *each == name)?;
        Some(*value).filter(|value| *value != "null")
    }

    fn tag(&self) -> Tag {
        let tag = self.field("tag").unwrap_or_default();
        match tag.trim_start_matches("DW_TAG_") {
            "const_type" => Tag::Const,
            "volatile_type" | "restrict_type" => Tag::Qualifier,
            "typedef" => Tag::Typedef,
            "pointer_type" | "reference_type" | "rvalue_reference_type" => Tag::Pointer,
            "unspecified_type" => Tag::NullPointer,
            "ptr_to_member_type" => Tag::MemberPointer,
            "array_type" if self.has_flag("Vector") => Tag::Vector,
            "array_type" => Tag::Array,
            "enumeration_type" => Tag::Enum,
            "structure_type" | "class_type" => Tag::Struct,
            "union_type" => Tag::Union,
            "member" if !self.has_flag("StaticMember") => Tag::Member,
            "inheritance" => Tag::BaseClass,
            _ if self.kind == "DISubroutineType" => Tag::Function,
            _ => self.encoding().map_or(Tag::Other, Tag::Number),
        }
    }

    fn encoding(&self) -> Option<NumberKind> {
        Some(match self.field("encoding")?.strip_prefix("DW_ATE_")? {
            "boolean" => NumberKind::Bool,
            "signed" | "signed_char" => NumberKind::Signed,
            "unsigned" | "unsigned_char" | "UTF" => NumberKind::Unsigned,
            "complex_float" | "lo_user" => NumberKind::Complex,
            _ => NumberKind::Float,
        })
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.field(name).map(unquote)
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.field(name)?.parse().ok()
    }

    fn has_flag(&self, flag: &str) -> bool {
        let mut flags = self.field("flags").unwrap_or_default().split(" | ");
        flags.any(|each| each.strip_prefix("DIFlag") == Some(flag))
    }
}

/// The items of a list whose opening bracket has been read, up to its closing one.
pub fn items(text: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    let mut is_quoted = false;
    for (position, byte) in text.bytes().enumerate() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b'(' | b'{' => depth += 1,
            b')' | b'}' if depth > 0 => depth -= 1,
            b')' | b'}' | b',' if depth == 0 => {
                items.push(text[start..position].trim());
                start = position + 1;
                if byte != b',' {
                    break;
                }
            }
            _ => {}
        }
    }
    items.retain(|item| !item.is_empty());
    items
}

/// A string has `\C3` for a byte that is not printable ASCII.
pub fn unquote(text: &str) -> String {
    let mut pieces = text.trim_matches('"').split('\\');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(2)) {
        bytes.extend(u8::from_str_radix(digits, 16));
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

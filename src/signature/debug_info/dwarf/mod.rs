//! The DWARF of one object, as gcc and clang write it.
//!
//! Headers bring in far more entries than a library's functions lead to. So one quick pass notes
//! how the entries nest, and attributes are read only for the entries that are asked for.

mod copying;

use std::collections::HashMap;

use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian, UnitOffset};

use super::entry::{Convention, Copying, DebugEntries, DebugEntry, Id, NumberKind, Tag};
use crate::signature::DEEPEST_TYPE;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Die<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

pub struct Dwarf<'a> {
    sections: gimli::Dwarf<Reader<'a>>,
    unit: gimli::Unit<Reader<'a>>,
    /// All entries, in the order of their offsets. An [`Id`] is a position here.
    tree: Vec<Nesting>,
    /// The first typedef of each type, which names a struct that C declares with no tag.
    typedefs: HashMap<Id, Id>,
}

struct Nesting {
    offset: UnitOffset,
    tag: DwTag,
    parent: Option<Id>,
    children: Vec<Id>,
}

impl<'a> Dwarf<'a> {
    /// Returns `None` if there is no unit, as for a source that defines nothing.
    pub fn new(sections: gimli::Dwarf<Reader<'a>>) -> gimli::Result<Option<Self>> {
        let Some(header) = sections.units().next()? else {
            return Ok(None);
        };
        let unit = sections.unit(header)?;
        let mut tree: Vec<Nesting> = Vec::new();
        let mut open: Vec<Id> = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else {
                open.pop();
                continue;
            };
            entries.skip_attributes(abbreviation.attributes())?;
            let (id, parent) = (tree.len(), open.last().copied());
            if let Some(parent) = parent {
                tree[parent].children.push(id);
            }
            open.extend(abbreviation.has_children().then_some(id));
            tree.push(Nesting {
                offset,
                tag: abbreviation.tag(),
                parent,
                children: Vec::new(),
            });
        }
        let mut dwarf = Self {
            sections,
            unit,
            tree,
            typedefs: HashMap::new(),
        };
        let typedefs = dwarf.with_tag(gimli::DW_TAG_typedef).rev();
        let named = |id: Id| Some((dwarf.reference(&dwarf.die(id)?, gimli::DW_AT_type)?, id));
        dwarf.typedefs = typedefs.filter_map(named).collect();
        Ok(Some(dwarf))
    }

    /// Each external function that the unit defines, with its symbol as its `name`.
    pub fn functions(&self) -> impl Iterator<Item = DebugEntry> {
        let is_free = |id: &Id| {
            let parent = self.tree[*id].parent.map(|parent| self.tree[parent].tag);
            matches!(
                parent,
                Some(gimli::DW_TAG_compile_unit | gimli::DW_TAG_namespace)
            )
        };
        let function = move |id: Id| {
            let die = self.die(id)?;
            let declaration = self.reference(&die, gimli::DW_AT_specification);
            let declared = self.die(Some(declaration.unwrap_or(id)).filter(is_free)?)?;
            let is_defined = !has_flag(&die, gimli::DW_AT_declaration);
            let symbol = [gimli::DW_AT_linkage_name, gimli::DW_AT_name]
                .into_iter()
                .find_map(|name| self.text(&die, name).or_else(|| self.text(&declared, name)))?;
            (is_defined && has_flag(&declared, gimli::DW_AT_external)).then(|| DebugEntry {
                tag: Tag::Function,
                name: Some(symbol),
                base: self.reference(&declared, gimli::DW_AT_type),
                children: self.tree[id].children.clone(),
                convention: self.convention(&declared),
                ..DebugEntry::default()
            })
        };
        let all = self.with_tag(gimli::DW_TAG_subprogram);
        all.filter(is_free).filter_map(function)
    }

    fn with_tag(&self, tag: DwTag) -> impl DoubleEndedIterator<Item = Id> {
        (0..self.tree.len()).filter(move |id| self.tree[*id].tag == tag)
    }

    fn die(&self, id: Id) -> Option<Die<'a>> {
        self.unit.entry(self.tree.get(id)?.offset).ok()
    }

    fn reference(&self, die: &Die<'a>, name: DwAt) -> Option<Id> {
        let AttributeValue::UnitRef(offset) = die.attr_value(name)? else {
            return None;
        };
        let position = self.tree.binary_search_by_key(&offset, |it| it.offset);
        position.ok()
    }

    fn text(&self, die: &Die<'a>, name: DwAt) -> Option<String> {
        let text = self.sections.attr_string(&self.unit, die.attr_value(name)?);
        Some(text.ok()?.to_string_lossy().into_owned())
    }

    fn name_of(&self, id: Id) -> Option<String> {
        let own = |id: Id| self.text(&self.die(id)?, gimli::DW_AT_name);
        own(id).or_else(|| own(*self.typedefs.get(&id)?))
    }

    /// A name such as `ops::Tile<float, 4>`. An anonymous namespace is no part of it.
    fn qualified_name(&self, id: Id) -> Option<String> {
        let scopes = std::iter::successors(self.tree[id].parent, |id| self.tree[*id].parent);
        let scopes = scopes.filter(|id| self.tree[*id].parent.is_some());
        let mut parts = vec![self.name_of(id)?];
        parts.extend(scopes.filter_map(|id| self.name_of(id)));
        parts.reverse();
        Some(as_either_compiler_spells_it(&parts.join("::")))
    }

    /// gcc gives a vector no size, only its lanes.
    fn bits_of_vector(&self, id: Id, die: &Die<'a>) -> Option<u64> {
        let first = self.tree[id].children.first();
        let dimension = self.die(*first.filter(|_| tag(die) == Tag::Vector)?)?;
        let base = |die: &Die<'a>| self.die(self.reference(die, gimli::DW_AT_type)?);
        let mut chain = std::iter::successors(base(die), base).take(DEEPEST_TYPE);
        let lane = chain.find_map(|die| number(&die, gimli::DW_AT_byte_size))?;
        let lanes = u64::try_from(value(&dimension)?).ok()?;
        lanes.checked_mul(lane)?.checked_mul(8)
    }

    /// `die` is a function or its type. gcc states no convention, whichever the function has.
    fn convention(&self, die: &Die<'a>) -> Convention {
        match die.attr_value(gimli::DW_AT_calling_convention) {
            Some(AttributeValue::CallingConvention(it)) if it != gimli::DW_CC_normal => {
                Convention::Other
            }
            _ if !has_flag(die, gimli::DW_AT_prototyped) && self.is_c() => Convention::OldStyle,
            _ => Convention::C,
        }
    }

    fn is_c(&self) -> bool {
        use gimli::{DW_LANG_C, DW_LANG_C11, DW_LANG_C17, DW_LANG_C89, DW_LANG_C99};
        matches!(
            self.die(0)
                .and_then(|unit| unit.attr_value(gimli::DW_AT_language)),
            Some(AttributeValue::Language(
                DW_LANG_C | DW_LANG_C89 | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17
            ))
        )
    }

    /// The fields and bases of a class.
    fn parts(&self, class: Id) -> impl Iterator<Item = Id> {
        let is_part = |die: Die<'a>| matches!(tag(&die), Tag::Member | Tag::BaseClass);
        let children = self.tree[class].children.iter().copied();
        children.filter(move |id| self.die(*id).is_some_and(is_part))
    }

    /// The type of `owner`, and then what lies within each typedef, qualifier and array.
    fn layers(&self, owner: Id) -> impl Iterator<Item = Id> {
        let type_of = |die: Die<'a>| self.reference(&die, gimli::DW_AT_type);
        let within = move |id: &Id| {
            let die = self.die(*id)?;
            let wrappers = [Tag::Typedef, Tag::Const, Tag::Qualifier, Tag::Array];
            wrappers.contains(&tag(&die)).then(|| type_of(die))?
        };
        std::iter::successors(self.die(owner).and_then(type_of), within).take(DEEPEST_TYPE)
    }

    /// gcc marks the types of a big-endian struct's fields, and not the struct.
    fn is_big_endian(&self, id: Id) -> bool {
        let fields = self.parts(id).filter_map(|part| self.layers(part).last());
        let big = Some(AttributeValue::Endianity(gimli::DW_END_big));
        let mut dies = fields.chain([id]).filter_map(|id| self.die(id));
        dies.any(|die| die.attr_value(gimli::DW_AT_endianity) == big)
    }
}

impl DebugEntries for Dwarf<'_> {
    fn get(&self, id: Id) -> Option<DebugEntry> {
        let (node, die) = (self.tree.get(id)?, self.die(id)?);
        let tag = tag(&die);
        let is_class = matches!(tag, Tag::Struct | Tag::Union);
        let has_scope = is_class || tag == Tag::Enum;
        let size = number(&die, gimli::DW_AT_byte_size).map(|size| size.saturating_mul(8));
        let width = number(&die, gimli::DW_AT_bit_size);
        let name = if has_scope {
            self.name_of(id)
        } else {
            self.text(&die, gimli::DW_AT_name)
        };
        Some(DebugEntry {
            id,
            tag,
            name: name.map(|name| as_either_compiler_spells_it(&name)),
            unique_name: has_scope.then(|| self.qualified_name(id)).flatten(),
            is_nested: node.parent.is_some_and(|parent| parent > 0),
            base: self.reference(&die, gimli::DW_AT_type),
            bits: width.or(size).or_else(|| self.bits_of_vector(id, &die)),
            offset_in_bits: offset_in_bits(&die, size, width).unwrap_or(0),
            align: number(&die, gimli::DW_AT_alignment),
            value: value(&die),
            children: node.children.clone(),
            is_bit_field: width.is_some(),
            is_virtual: die.has_attr(gimli::DW_AT_virtuality)
                || has_flag(&die, gimli::DW_AT_artificial),
            is_big_endian: self.is_big_endian(id),
            copying: if is_class {
                self.copying(id)
            } else {
                Copying::Trivial
            },
            convention: match tag {
                Tag::Function => self.convention(&die),
                _ => Convention::C,
            },
        })
    }
}

fn tag(die: &Die<'_>) -> Tag {
    match die.tag() {
        gimli::DW_TAG_base_type => encoding(die).map_or(Tag::Other, Tag::Number),
        gimli::DW_TAG_const_type => Tag::Const,
        gimli::DW_TAG_volatile_type | gimli::DW_TAG_restrict_type | gimli::DW_TAG_atomic_type => {
            Tag::Qualifier
        }
        gimli::DW_TAG_typedef => Tag::Typedef,
        gimli::DW_TAG_pointer_type
        | gimli::DW_TAG_reference_type
        | gimli::DW_TAG_rvalue_reference_type => Tag::Pointer,
        gimli::DW_TAG_unspecified_type => Tag::NullPointer,
        gimli::DW_TAG_ptr_to_member_type => Tag::MemberPointer,
        gimli::DW_TAG_array_type if has_flag(die, gimli::DW_AT_GNU_vector) => Tag::Vector,
        gimli::DW_TAG_array_type => Tag::Array,
        gimli::DW_TAG_enumeration_type => Tag::Enum,
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => Tag::Struct,
        gimli::DW_TAG_union_type => Tag::Union,
        // A static member is only declared in its class.
        gimli::DW_TAG_member if !has_flag(die, gimli::DW_AT_declaration) => Tag::Member,
        gimli::DW_TAG_inheritance => Tag::BaseClass,
        gimli::DW_TAG_subroutine_type => Tag::Function,
        gimli::DW_TAG_formal_parameter => Tag::Parameter,
        gimli::DW_TAG_unspecified_parameters => Tag::Ellipsis,
        _ => Tag::Other,
    }
}

fn encoding(die: &Die<'_>) -> Option<NumberKind> {
    let AttributeValue::Encoding(encoding) = die.attr_value(gimli::DW_AT_encoding)? else {
        return None;
    };
    Some(match encoding {
        gimli::DW_ATE_boolean => NumberKind::Bool,
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => NumberKind::Signed,
        gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF => {
            NumberKind::Unsigned
        }
        gimli::DW_ATE_complex_float | gimli::DW_ATE_lo_user => NumberKind::Complex,
        _ => NumberKind::Float,
    })
}

fn has_flag(die: &Die<'_>, name: DwAt) -> bool {
    die.attr_value(name) == Some(AttributeValue::Flag(true))
}

fn number(die: &Die<'_>, name: DwAt) -> Option<u64> {
    die.attr_value(name)?.udata_value()
}

/// Both compilers give a negative number in the signed form, and any other may have either.
fn signed_number(die: &Die<'_>, name: DwAt) -> Option<i128> {
    match die.attr(name)?.raw_value() {
        AttributeValue::Sdata(value) => Some(value.into()),
        other => other.udata_value().map(i128::from),
    }
}

fn value(die: &Die<'_>) -> Option<i128> {
    signed_number(die, gimli::DW_AT_const_value)
        .or_else(|| signed_number(die, gimli::DW_AT_count))
        .or_else(|| Some(signed_number(die, gimli::DW_AT_upper_bound)? + 1))
}

/// `size` and `width` are the member's own, in bits.
fn offset_in_bits(die: &Die<'_>, size: Option<u64>, width: Option<u64>) -> Option<u64> {
    if let Some(offset) = number(die, gimli::DW_AT_data_bit_offset) {
        return Some(offset);
    }
    let start = number(die, gimli::DW_AT_data_member_location).unwrap_or(0);
    let start = start.checked_mul(8)?;
    // The older form counts a bit-field's place from the highest bit of the integer that holds it.
    let Some(from_top) = signed_number(die, gimli::DW_AT_bit_offset) else {
        return Some(start);
    };
    let end = i128::from(start) + i128::from(size?) - from_top;
    (end - i128::from(width?)).try_into().ok()
}

/// gcc writes `Row<long unsigned int, 4>` where clang writes `Row<unsigned long, 4U>`.
fn as_either_compiler_spells_it(name: &str) -> String {
    const OF_GCC: [(&str, &str); 8] = [
        ("long long unsigned int", "unsigned long long"),
        ("long unsigned int", "unsigned long"),
        ("short unsigned int", "unsigned short"),
        ("long int", "long"),
        ("short int", "short"),
        ("__int128 unsigned", "unsigned __int128"),
        (" >", ">"),
        (" *", "*"),
    ];
    let replace = |name: String, (old, new): &(&str, &str)| name.replace(old, new);
    let name = OF_GCC.iter().fold(name.to_owned(), replace);
    let without_suffix = |piece: &str| {
        let (word, end) = piece.split_at(piece.trim_end_matches(['<', '>', ',']).len());
        let number = word.trim_end_matches(['U', 'L']);
        let is_number = number.trim().parse::<i128>().is_ok();
        format!("{}{end}", if is_number { number } else { word })
    };
    let pieces = name.split_inclusive(['<', '>', ',']);
    pieces.map(without_suffix).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gcc_and_clang_give_an_instance_one_name() {
        for name in [
            "Row<Pair<long unsigned int, float*>, 4, SQL<long long int> >",
            "Row<Pair<unsigned long, float *>, 4UL, SQL<long long> >",
        ] {
            assert_eq!(
                as_either_compiler_spells_it(name),
                "Row<Pair<unsigned long, float*>, 4, SQL<long long>>"
            );
        }
    }
}

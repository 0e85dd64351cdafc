//! Reads and changes the symbols of a 64-bit, little-endian ELF object.
//!
//! This uses neither objcopy nor the `object` crate, so that a prebuilt crate needs no binutils and
//! its build script compiles quickly.

use std::collections::{BTreeMap, BTreeSet};

const SECTION_BYTES: usize = 64;
const SYMBOL_BYTES: usize = 24;
const SHT_SYMTAB: usize = 2;
const SHT_GROUP: usize = 17;
const SHT_SYMTAB_SHNDX: usize = 18;
const SHN_COMMON: usize = 0xfff2;
const SHN_XINDEX: usize = 0xffff;
const GRP_COMDAT: usize = 1;
const STB_LOCAL: usize = 0;
const STB_GLOBAL: usize = 1;
const STT_FUNC: usize = 2;

pub struct Object<'a> {
    bytes: &'a [u8],
    strings: Section<'a>,
    pub symbols: Vec<Symbol<'a>>,
}

pub struct Symbol<'a> {
    pub name: &'a str,
    pub linkage: Linkage,
    pub is_function: bool,
    /// The position of its entry in the file.
    entry: usize,
    group: Option<Group>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Linkage {
    Local,
    Undefined,
    /// A second definition is an error.
    Strong,
    /// Another definition may replace it: it is declared `weak`, or is a common variable of C.
    Weak,
    /// Each user has a copy, and the linker keeps one: a template's instance, an inline function or
    /// variable, or a static variable within those.
    Inline,
}

/// A COMDAT group. A linker keeps one group for each signature.
#[derive(Clone, Copy)]
struct Group {
    /// The position of its flags in the file.
    flags: usize,
    /// The number of the symbol whose name is its signature.
    signature: usize,
}

#[derive(Clone, Copy)]
struct Section<'a> {
    /// The position of its header in the file.
    header: usize,
    kind: usize,
    offset: usize,
    link: usize,
    info: usize,
    data: &'a [u8],
}

impl<'a> Object<'a> {
    /// Returns `None` if the bytes are damaged or of another format.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let sections = sections(bytes)?;
        let of_kind = |kind: usize| sections.iter().filter(move |each| each.kind == kind);
        let mut group_of_section = BTreeMap::new();
        for section in of_kind(SHT_GROUP) {
            if number(section.data, 0, 4)? & GRP_COMDAT != 0 {
                let group = Group {
                    flags: section.offset,
                    signature: section.info,
                };
                for member in section.data.chunks(4).skip(1) {
                    group_of_section.insert(number(member, 0, 4)?, group);
                }
            }
        }

        let mut object = Self {
            bytes,
            strings: *sections.first()?,
            symbols: Vec::new(),
        };
        let Some(table) = of_kind(SHT_SYMTAB).next() else {
            return Some(object);
        };
        object.strings = *sections.get(table.link)?;
        let large_indices = of_kind(SHT_SYMTAB_SHNDX).next();
        for (position, entry) in table.data.chunks_exact(SYMBOL_BYTES).enumerate() {
            let name = object.strings.data.get(number(entry, 0, 4)?..)?;
            let name = std::ffi::CStr::from_bytes_until_nul(name).ok()?;
            let section = match number(entry, 6, 2)? {
                SHN_XINDEX => number(large_indices?.data, 4 * position, 4)?,
                index => index,
            };
            let group = group_of_section.get(&section).copied();
            let info = number(entry, 4, 1)?;
            object.symbols.push(Symbol {
                name: name.to_str().unwrap_or_default(),
                linkage: match info >> 4 {
                    STB_LOCAL => Linkage::Local,
                    _ if section == 0 => Linkage::Undefined,
                    _ if group.is_some() => Linkage::Inline,
                    STB_GLOBAL if number(entry, 6, 2)? != SHN_COMMON => Linkage::Strong,
                    _ => Linkage::Weak,
                },
                is_function: info & 0xf == STT_FUNC,
                entry: table.offset + position * SYMBOL_BYTES,
                group,
            });
        }
        Some(object)
    }

    pub fn names(&self, linkage: Linkage) -> impl Iterator<Item = &'a str> {
        let symbols = self.symbols.iter();
        symbols.filter_map(move |symbol| (symbol.linkage == linkage).then_some(symbol.name))
    }

    /// A copy in which each of `renamed` ends in a dot and `suffix`, and each of `strengthened` is
    /// strong.
    pub fn edit(
        &self,
        renamed: &BTreeSet<&str>,
        suffix: &str,
        strengthened: &BTreeSet<&str>,
    ) -> Vec<u8> {
        let mut bytes = self.bytes.to_vec();
        let mut to_rename = BTreeSet::new();
        for (position, symbol) in self.symbols.iter().enumerate() {
            if symbol.linkage == Linkage::Local {
                continue;
            }
            if renamed.contains(symbol.name) {
                to_rename.insert(position);
                // A constructor's group has a local symbol of its own for a signature.
                let signature = symbol.group.map(|group| group.signature);
                to_rename.extend(signature.filter(|&position| {
                    let signature = self.symbols.get(position);
                    signature.is_some_and(|symbol| symbol.linkage == Linkage::Local)
                }));
            } else if strengthened.contains(symbol.name) {
                let info = &mut bytes[symbol.entry + 4];
                *info = (STB_GLOBAL as u8) << 4 | *info & 0xf;
                if let Some(group) = symbol.group {
                    bytes[group.flags] &= !(GRP_COMDAT as u8);
                }
            }
        }
        if to_rename.is_empty() {
            return bytes;
        }

        // The longer table of strings goes to the end of the file, so that nothing else moves.
        let mut strings = self.strings.data.to_vec();
        for position in to_rename {
            let Symbol { name, entry, .. } = self.symbols[position];
            bytes[entry..][..4].copy_from_slice(&(strings.len() as u32).to_le_bytes());
            strings.extend_from_slice(format!("{name}.{suffix}\0").as_bytes());
        }
        let place = [bytes.len(), strings.len()].map(|number| (number as u64).to_le_bytes());
        bytes[self.strings.header + 24..][..16].copy_from_slice(place.as_flattened());
        bytes.extend_from_slice(&strings);
        bytes
    }
}

fn sections(bytes: &[u8]) -> Option<Vec<Section<'_>>> {
    if !bytes.starts_with(b"\x7fELF\x02\x01") {
        return None;
    }
    let table = number(bytes, 0x28, 8)?;
    // A count that the file's header has no room for is the size of the first section.
    let count = match number(bytes, 0x3c, 2)? {
        0 => number(bytes, table.checked_add(32)?, 8)?,
        count => count,
    };
    let headers = slice(bytes, table, count.checked_mul(SECTION_BYTES)?)?;
    let mut sections = Vec::new();
    for (position, header) in headers.chunks(SECTION_BYTES).enumerate() {
        let offset = number(header, 24, 8)?;
        sections.push(Section {
            header: table + position * SECTION_BYTES,
            kind: number(header, 4, 4)?,
            offset,
            link: number(header, 40, 4)?,
            info: number(header, 44, 4)?,
            // A section such as `.bss` has a size, and no bytes in the file.
            data: slice(bytes, offset, number(header, 32, 8)?).unwrap_or_default(),
        });
    }
    Some(sections)
}

fn slice(bytes: &[u8], offset: usize, size: usize) -> Option<&[u8]> {
    bytes.get(offset..)?.get(..size)
}

fn number(bytes: &[u8], offset: usize, width: usize) -> Option<usize> {
    let mut digits = [0; 8];
    digits[..width].copy_from_slice(slice(bytes, offset, width)?);
    u64::from_le_bytes(digits).try_into().ok()
}

//! What host libraries define and need, for linking them on another machine.

use std::collections::{BTreeMap, BTreeSet};

use object::LittleEndian as LE;
use object::elf::{DT_SONAME, FileHeader64, SHT_DYNSYM, SHT_SYMTAB};
use object::read::elf::{FileHeader, Sym};

use super::archive::members;
use super::elf::Elf;
use crate::support::error::{Error, Result};

/// A shared library, as a linker sees it.
#[derive(Default)]
pub struct Exports {
    pub soname: Option<String>,
    pub functions: BTreeSet<String>,
    /// Each symbol's versions, such as `GLIBC_2.2.5` and `GLIBC_2.34`.
    versions: BTreeMap<String, Vec<String>>,
}

pub fn exports(library: &[u8]) -> Result<Exports> {
    read_exports(library).map_err(unreadable)
}

fn read_exports(library: &[u8]) -> object::Result<Exports> {
    let sections = FileHeader64::<LE>::parse(library)?.sections(LE, library)?;
    let mut exports = Exports::default();
    let dynamic = sections.dynamic_table(LE, library)?;
    for entry in dynamic.iter().filter(|entry| entry.tag == DT_SONAME) {
        exports.soname = Some(text(dynamic.string(entry)?));
    }
    let symbols = sections.symbols(LE, library, SHT_DYNSYM)?;
    let versions = sections.versions(LE, library)?.unwrap_or_default();
    for (position, symbol) in symbols.enumerate() {
        if symbol.is_undefined(LE) || symbol.is_local() {
            continue;
        }
        let name = text(symbols.symbol_name(LE, symbol)?);
        if let Some(version) = versions.version(versions.version_index(LE, position).index())? {
            exports
                .versions
                .entry(name.clone())
                .or_default()
                .push(text(version.name()));
        }
        if symbol.st_type() == object::elf::STT_FUNC {
            exports.functions.insert(name);
        }
    }
    Ok(exports)
}

impl Exports {
    /// The oldest version of each of `symbols` that this library defines. An object file does not
    /// ask for a version, so it links with any release that has the symbol.
    pub fn oldest_versions(&self, symbols: &BTreeSet<String>) -> Vec<String> {
        let all = symbols.iter().filter_map(|name| self.versions.get(name));
        all.filter_map(|versions| versions.iter().min_by_key(|name| numbered(name)).cloned())
            .collect()
    }
}

pub fn newest_of_each_family<'a>(versions: impl Iterator<Item = &'a str>) -> Vec<String> {
    let ordered: BTreeMap<(&str, Vec<u32>), &str> = versions
        .filter_map(|name| Some((numbered(name)?, name)))
        .collect();
    let newest: BTreeMap<&str, &str> = ordered
        .into_iter()
        .map(|((family, _), name)| (family, name))
        .collect();
    newest.into_values().map(str::to_owned).collect()
}

/// Splits `GLIBC_2.17` into its family and its numbers.
fn numbered(version: &str) -> Option<(&str, Vec<u32>)> {
    let (family, numbers) = version.rsplit_once('_')?;
    Some((
        family,
        numbers
            .split('.')
            .map(|part| part.parse().ok())
            .collect::<Option<_>>()?,
    ))
}

/// A symbol of a static archive that other objects can see.
pub struct GlobalSymbol {
    pub name: String,
    /// The section and offset of the definition, or `None` if the symbol is undefined.
    pub place: Option<(String, u64)>,
    pub is_weak: bool,
}

/// The global symbols of each member.
pub fn global_symbols(archive: &[u8]) -> Result<Vec<Vec<GlobalSymbol>>> {
    let objects = members(archive).map_err(unreadable)?;
    objects
        .into_iter()
        .map(|object| read_globals(object).map_err(unreadable))
        .collect()
}

fn read_globals(object: &[u8]) -> object::Result<Vec<GlobalSymbol>> {
    let sections = FileHeader64::<LE>::parse(object)?.sections(LE, object)?;
    let symbols = sections.symbols(LE, object, SHT_SYMTAB)?;
    let mut globals = Vec::new();
    for (position, symbol) in symbols.enumerate().filter(|(_, symbol)| !symbol.is_local()) {
        let place = match symbols.symbol_section(LE, symbol, position)? {
            Some(section) => Some((
                text(sections.section_name(LE, sections.section(section)?)?),
                symbol.st_value(LE),
            )),
            None => None,
        };
        globals.push(GlobalSymbol {
            name: text(symbols.symbol_name(LE, symbol)?),
            place,
            is_weak: symbol.is_weak(),
        });
    }
    Ok(globals)
}

/// The signatures of an archive's COMDAT groups that are not among its global symbols.
pub fn local_group_signatures(archive: &[u8]) -> Result<BTreeSet<String>> {
    let mut signatures = BTreeSet::new();
    for object in members(archive).map_err(unreadable)? {
        let file = Elf::parse(object).map_err(Error::input)?;
        let symbols = file.symbols(SHT_SYMTAB).map_err(Error::input)?;
        for signature in file.group_signatures().map_err(unreadable)? {
            if let Some(symbol) = symbols.get(signature)
                && symbol.entry.is_local()
            {
                signatures.insert(symbol.name.to_owned());
            }
        }
    }
    Ok(signatures)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn unreadable(error: object::Error) -> Error {
    Error::input(format!("it is not a 64-bit ELF library: {error}"))
}

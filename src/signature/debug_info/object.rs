//! Reads the C functions of a host object that was compiled with debug information.
//!
//! The symbol table says which functions a program can call, and DWARF gives their signatures.

use std::collections::{BTreeMap, BTreeSet};

use gimli::{DwarfSections, LittleEndian};
use object::elf::{SHT_SYMTAB, STB_GLOBAL, STB_LOCAL, STT_FUNC, STT_GNU_IFUNC};

use super::dwarf::{Dwarf, Reader};
use super::entry::{DebugEntries, DebugEntry};
use super::resolve::{DebugResolver, Side};
use crate::image::Malformed;
use crate::image::elf::Elf;
use crate::signature::{Functions, Unbindable, identifier};
use crate::support::text;

const DAMAGED: Malformed = "its debug information is damaged";

pub fn read_functions(object: &[u8]) -> Result<Functions, Malformed> {
    let object = Elf::parse(object)?;
    let symbols = c_functions(&object)?;
    let mut functions = Functions::default();
    if symbols.is_empty() {
        return Ok(functions);
    }
    let sections = DwarfSections::load(|section| object.debug_section(section.name()))?;
    let sections = sections.borrow(|bytes| Reader::new(bytes, LittleEndian));
    let dwarf = Dwarf::new(sections).or(Err(DAMAGED))?;
    let dwarf = dwarf.ok_or("it has no debug information")?;
    let with_symbol = |entry: DebugEntry| Some((entry.name.clone()?, entry));
    let entries: BTreeMap<String, DebugEntry> = dwarf.functions().filter_map(with_symbol).collect();

    let mut resolver = DebugResolver::new(&dwarf, Side::Host);
    for symbol in symbols {
        let default_clone = || {
            entries
                .iter()
                .find(|(name, _)| is_default_clone(name, symbol))
        };
        let function = match entries.get(symbol).or_else(|| Some(default_clone()?.1)) {
            Some(entry) if is_only_for_the_device(entry, &dwarf) => continue,
            _ if identifier(symbol) != symbol => Err(Unbindable::Name),
            Some(entry) => resolver.function(entry),
            None => Err(Unbindable::Undescribed),
        };
        functions.by_name.insert(symbol.to_owned(), function);
    }
    functions.types = resolver.finish();
    functions.types.hide_what_rust_cannot_lay_out();
    Ok(functions)
}

/// The public functions with C linkage. An inline function lies in a group of sections that has
/// its name, and is private once the library is sealed.
fn c_functions<'a>(object: &Elf<'a>) -> Result<BTreeSet<&'a str>, Malformed> {
    const OF_COMPILERS: &[&str] = &["_Z", "__device_stub__", "__sti__", "__clang_", "__hip_"];
    let inline = BTreeSet::from_iter(object.group_signatures().or(Err(DAMAGED))?);
    let symbols = object.symbols(SHT_SYMTAB)?;
    // nvcc gives the host a function for each kernel, beside a stub with the kernel's mangled name.
    let stubs = symbols.iter();
    let stubs = stubs.filter_map(|it| Some(it.name.split_once("__device_stub__Z")?.1));
    let stubs: Vec<&str> = stubs.collect();
    let is_kernel = |name: &str| {
        let mangled = format!("{}{name}", name.len());
        stubs.iter().any(|stub| stub.starts_with(&mangled))
    };
    // A function with `target_clones` is an indirect one, whose name starts each clone's symbol.
    let indirect = symbols
        .iter()
        .filter(|it| it.entry.st_type() == STT_GNU_IFUNC);
    let indirect: BTreeSet<&str> = indirect.map(|it| it.name).collect();
    let is_clone = |name: &str| {
        name.split_once('.')
            .is_some_and(|it| indirect.contains(it.0))
    };
    let is_strong = |name: &str| {
        let mut strong = symbols.iter().filter(|it| it.entry.st_bind() == STB_GLOBAL);
        strong.any(|it| !it.is_undefined() && (it.name == name || is_default_clone(it.name, name)))
    };
    let mut names = BTreeSet::new();
    for (position, symbol) in symbols.iter().enumerate() {
        let is_indirect = indirect.contains(symbol.name) && is_strong(symbol.name);
        if (symbol.entry.st_type() == STT_FUNC || is_indirect)
            && !is_clone(symbol.name)
            && symbol.entry.st_bind() != STB_LOCAL
            && !symbol.is_undefined()
            && !inline.contains(&position)
            && !text::starts_with_any(symbol.name, OF_COMPILERS)
            && !is_kernel(symbol.name)
        {
            names.insert(symbol.name);
        }
    }
    Ok(names)
}

/// Clang describes only the clones of a function, with symbols such as `scale.default.1`.
fn is_default_clone(symbol: &str, function: &str) -> bool {
    symbol.split('.').take(2).eq([function, "default"])
}

/// nvcc gives the host a copy of each `__device__` function, whose body is
/// `int volatile ___ = 1; exit(___);`.
fn is_only_for_the_device(function: &DebugEntry, dwarf: &Dwarf<'_>) -> bool {
    let mut locals = function.children.iter().filter_map(|id| dwarf.get(*id));
    locals.any(|local| local.name.as_deref() == Some("___"))
}

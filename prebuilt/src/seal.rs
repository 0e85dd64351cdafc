//! Seals a library, so that a linker never puts another library's code in place of its own.
//!
//! Of several weak symbols with one name, a linker picks one in silence. So each weak symbol is
//! either renamed for its library, or made strong, and then a second definition stops the link.

use std::collections::BTreeSet;

use crate::symbols::{Linkage, Object};

/// How the names start that compilers make weak, outside any group: the initialiser of an inline
/// thread-local variable, and nvcc's lists of what relocatable host code refers to.
const MADE_UP: [&str; 4] = [
    "_ZT",
    "hostRefKernelArray",
    "hostRefDeviceArray",
    "hostRefConstantArray",
];

const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
const MEMBER_HEADER_BYTES: usize = 60;
/// Where a member's header has its size, in decimal digits.
const SIZE_FIELD: std::ops::Range<usize> = 48..58;

/// Returns the sealed bytes of each of a library's objects. Its private symbols, and those in
/// `also_private`, end in `suffix`, which no other library may have.
pub fn seal(objects: &[Object<'_>], also_private: &BTreeSet<String>, suffix: &str) -> Vec<Vec<u8>> {
    let all = |linkage: Linkage| objects.iter().flat_map(move |each| each.names(linkage));
    let mut strong: BTreeSet<&str> = all(Linkage::Strong).collect();
    let is_made_up = |name: &&str| MADE_UP.iter().any(|start| name.starts_with(start));
    let made_up = all(Linkage::Weak).filter(is_made_up);
    let mut private: BTreeSet<&str> = all(Linkage::Inline).chain(made_up).collect();
    private.retain(|name| !strong.contains(name) && !describes_public_class(name, &strong));
    private.extend(also_private.iter().map(String::as_str));

    let mut sealed = Vec::new();
    for object in objects {
        let weak = object.names(Linkage::Weak);
        let public = weak
            .chain(object.names(Linkage::Inline))
            .filter(|name| !private.contains(name) && strong.insert(name));
        sealed.push(object.edit(&private, suffix, &public.collect()));
    }
    sealed
}

/// Whether `name` is the virtual table or the type information of a class that has a member among
/// the `strong` symbols. GCC makes those weak, though only one source may define them, and code
/// that uses the class needs them.
fn describes_public_class(name: &str, strong: &BTreeSet<&str>) -> bool {
    let prefixes = ["_ZTV", "_ZTT", "_ZTI"];
    let Some(class) = prefixes.iter().find_map(|start| name.strip_prefix(start)) else {
        return false;
    };
    let nested = class.strip_prefix('N').and_then(|it| it.strip_suffix('E'));
    ["_ZN", "_ZNK"].iter().any(|start| {
        let member = format!("{start}{}", nested.unwrap_or(class));
        let next = strong.range(member.as_str()..).next();
        next.is_some_and(|name| name.starts_with(&member))
    })
}

/// Seals the objects of a GNU archive. The result has an empty index, so it must be linked whole.
/// Returns `None` if the archive is damaged or its objects are not ELF.
pub fn seal_archive(archive: &[u8], suffix: &str) -> Option<Vec<u8>> {
    let mut rest = archive.strip_prefix(ARCHIVE_MAGIC)?;
    let mut members = Vec::new();
    while !rest.is_empty() {
        let header = rest.split_off(..MEMBER_HEADER_BYTES)?;
        let size = str::from_utf8(&header[SIZE_FIELD]).ok()?;
        let size: usize = size.trim_end().parse().ok()?;
        members.push((header, rest.split_off(..size)?));
        rest = rest.get(size % 2..)?;
    }
    let is_index = |header: &[u8]| header.starts_with(b"/ ") || header.starts_with(b"/SYM64/");
    let is_name_table = |header: &[u8]| header.starts_with(b"//");
    let objects = members
        .iter()
        .filter(|(header, _)| !is_index(header) && !is_name_table(header))
        .map(|(_, data)| Object::parse(data));
    let objects: Vec<Object<'_>> = objects.collect::<Option<_>>()?;

    let mut sealed = seal(&objects, &BTreeSet::new(), suffix).into_iter();
    let mut result = ARCHIVE_MAGIC.to_vec();
    for (header, data) in members {
        let data = match header {
            _ if is_index(header) => vec![0; 8],
            _ if is_name_table(header) => data.to_vec(),
            _ => sealed.next()?,
        };
        result.extend_from_slice(&header[..SIZE_FIELD.start]);
        result.extend_from_slice(format!("{:<10}`\n", data.len()).as_bytes());
        result.extend_from_slice(&data);
        result.resize(result.len().next_multiple_of(2), b'\n');
    }
    Some(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_public_if_one_of_its_members_is() {
        let strong = ["_ZN4Base3runEv", "_ZNK2ns5Error4whatEv", "_Z4freev"].into();
        for name in ["_ZTV4Base", "_ZTI4Base", "_ZTIN2ns5ErrorE"] {
            assert!(describes_public_class(name, &strong), "{name}");
        }
        for name in ["_ZTV5Basel", "_ZTIN2ns5OtherE", "_ZN4Base6inlineEv"] {
            assert!(!describes_public_class(name, &strong), "{name}");
        }
    }
}

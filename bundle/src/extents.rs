//! Reads the headers of an image that is about to be loaded, and checks that it is as long as they say.
//!
//! A driver takes an image's address and no length, and finds its end from its contents. A bundle's
//! checksums do not show that those are right, since anyone can compute them.

use crate::{Error, Target};

const HEADER_BYTES: u64 = 64;
const SEGMENT_BYTES: u64 = 56;
const SECTION_BYTES: u64 = 64;
const SYMBOL_BYTES: u64 = 24;
const NOTE_HEADER_BYTES: u64 = 12;

const EM_CUDA: u64 = 190;
const PT_NOTE: u64 = 4;
const SHT_NULL: u64 = 0;
const SHT_SYMTAB: u64 = 2;
const SHT_STRTAB: u64 = 3;
const SHT_NOTE: u64 = 7;
const SHT_NOBITS: u64 = 8;
const SHT_DYNSYM: u64 = 11;
/// NVIDIA's sections for global, local, shared and reserved memory take no room in the file.
const CUDA_NOBITS: [u64; 4] = [0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];
/// As a section's index, it means that the true one is stored elsewhere.
const SHN_XINDEX: u64 = 0xffff;

pub fn check(image: &[u8], target: Target) -> Result<(), Error> {
    let what = if target.is_ptx() {
        (!is_ptx(image)).then_some("its PTX is not PTX")
    } else {
        let is_whole = check_elf(Bytes(image)).is_some();
        (!is_whole).then_some("an image is not a whole ELF file")
    };
    what.map_or(Ok(()), |what| Err(Error::Damaged { what }))
}

/// Whether the image may have variables that are large enough for a kernel to keep an address in.
/// Only the driver's compiler can tell for PTX, so the answer is then yes.
pub fn can_store_an_address(image: &[u8]) -> bool {
    const DATA_SECTIONS: [&[u8]; 4] =
        [b".data\0", b".bss\0", b".nv.global\0", b".nv.global.init\0"];
    let file = Bytes(image);
    let search = || {
        require(image.starts_with(b"\x7fELF"))?;
        let (sections, names) = section_table(file)?;
        let names = section_contents(file, *sections.get(usize::try_from(names).ok()?)?)?.0;
        for section in sections {
            let name = names.get(usize::try_from(section.number(0, 4)?).ok()?..)?;
            if DATA_SECTIONS.iter().any(|data| name.starts_with(data))
                && section.number(32, 8)? >= 8
            {
                return Some(true);
            }
        }
        Some(false)
    };
    search().unwrap_or(true)
}

/// The driver tells formats apart by their first bytes, and reads text up to a NUL. PTX starts with
/// a comment or a directive.
fn is_ptx(image: &[u8]) -> bool {
    matches!(image.trim_ascii_start(), [b'/' | b'.', .., 0])
}

fn check_elf(file: Bytes<'_>) -> Option<()> {
    let header = file.part(0, HEADER_BYTES)?;
    // The last two bytes stand for 64 bits and little-endian.
    require(header.0.starts_with(b"\x7fELF\x02\x01"))?;

    let segment_count = header.number(56, 2)?;
    require(segment_count == 0 || header.number(54, 2)? == SEGMENT_BYTES)?;
    for segment in file.table(header.number(32, 8)?, segment_count, SEGMENT_BYTES)? {
        let contents = file.part(segment.number(8, 8)?, segment.number(32, 8)?)?;
        if segment.number(0, 4)? == PT_NOTE {
            check_notes(contents)?;
        }
    }
    check_sections(file, header)
}

/// The header of each section, and the index of the section that has their names.
fn section_table(file: Bytes<'_>) -> Option<(Vec<Bytes<'_>>, u64)> {
    let header = file.part(0, HEADER_BYTES)?;
    require(header.number(58, 2)? == SECTION_BYTES)?;
    let start = header.number(40, 8)?;
    // The first section holds the numbers that are too large for the header.
    let first = file.part(start, SECTION_BYTES)?;
    let count = match header.number(60, 2)? {
        0 => first.number(32, 8)?,
        count => count,
    };
    let names = match header.number(62, 2)? {
        SHN_XINDEX => first.number(40, 4)?,
        index => index,
    };
    Some((file.table(start, count, SECTION_BYTES)?.collect(), names))
}

fn section_contents<'a>(file: Bytes<'a>, section: Bytes<'_>) -> Option<Bytes<'a>> {
    file.part(section.number(24, 8)?, section.number(32, 8)?)
}

fn check_sections(file: Bytes<'_>, header: Bytes<'_>) -> Option<()> {
    let (sections, names) = section_table(file)?;
    let count = sections.len() as u64;
    let contents = |section: Bytes<'_>| section_contents(file, section);
    let size_of_strings = |index: u64| {
        let section = *sections.get(usize::try_from(index).ok()?)?;
        let strings = contents(section)?.0;
        require(section.number(4, 4)? == SHT_STRTAB && strings.ends_with(&[0]))?;
        Some(strings.len() as u64)
    };

    let names_size = size_of_strings(names)?;
    let is_cuda = header.number(18, 2)? == EM_CUDA;
    for &section in &sections {
        let link = section.number(40, 4)?;
        require(section.number(0, 4)? < names_size && link < count)?;
        match section.number(4, 4)? {
            SHT_NULL | SHT_NOBITS => {}
            kind if is_cuda && CUDA_NOBITS.contains(&kind) => {}
            SHT_NOTE => check_notes(contents(section)?)?,
            SHT_SYMTAB | SHT_DYNSYM => {
                let names_size = size_of_strings(link)?;
                require(section.number(56, 8)? == SYMBOL_BYTES)?;
                for symbol in contents(section)?.0.chunks(SYMBOL_BYTES as usize) {
                    let symbol = Bytes(symbol).part(0, SYMBOL_BYTES)?;
                    require(symbol.number(0, 4)? < names_size)?;
                }
            }
            _ => require(contents(section).is_some())?,
        }
    }
    Some(())
}

/// Each note has the lengths of its name and of its data.
fn check_notes(notes: Bytes<'_>) -> Option<()> {
    let mut at = 0;
    while let Some(header) = notes.part(at, NOTE_HEADER_BYTES) {
        let data = at + NOTE_HEADER_BYTES + header.number(0, 4)?.next_multiple_of(4);
        let size = header.number(4, 4)?;
        notes.part(data, size)?;
        at = data + size.next_multiple_of(4);
    }
    Some(())
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// A part of a file. Reading outside that part gives `None`.
#[derive(Clone, Copy)]
struct Bytes<'a>(&'a [u8]);

impl Bytes<'_> {
    fn part(self, start: u64, size: u64) -> Option<Self> {
        let rest = self.0.get(usize::try_from(start).ok()?..)?;
        rest.get(..usize::try_from(size).ok()?).map(Self)
    }

    fn number(self, start: u64, size: u64) -> Option<u64> {
        let bytes = self.part(start, size)?.0.iter();
        Some(bytes.rfold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn table(self, start: u64, count: u64, size: u64) -> Option<impl Iterator<Item = Self>> {
        let all = self.part(start, count.checked_mul(size)?)?;
        Some(all.0.chunks(size as usize).map(Self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bundle;

    static BUNDLE: Bundle = Bundle::from_static(include_bytes!("../tests/data/v1.gpub"));

    #[test]
    fn the_compilers_images_pass_and_no_shorter_part_of_one_does() {
        for image in BUNDLE.images().unwrap() {
            let bytes = image.bytes().unwrap();
            check(bytes, image.target()).unwrap();
            for length in [0, 4, 64, bytes.len() / 2, bytes.len() - 1] {
                assert!(check(&bytes[..length], image.target()).is_err(), "{image}");
            }
        }
    }

    #[test]
    fn an_offset_a_size_or_an_index_that_leads_outside_is_refused() {
        let image = BUNDLE.get("saxpy", "gfx90a".parse().unwrap()).unwrap();
        let bytes = image.bytes().unwrap();
        let number = |at: u64, size: u64| Bytes(bytes).number(at, size).unwrap();
        let section = |kind: u64| {
            let mut all = (number(40, 8)..).step_by(64);
            all.find(|start| number(start + 4, 4) == kind).unwrap()
        };
        let [notes, symbols] = [SHT_NOTE, SHT_DYNSYM].map(section);
        let in_header = [32, 40, 54, 56, 58, 60, 62];
        let in_segment = [8, 32].map(|field| number(32, 8) + field);
        let in_section = [0, 24, 32, 40].map(|field| symbols + field);
        let in_contents = [number(notes + 24, 8) + 4, number(symbols + 24, 8)];
        for at in [&in_header[..], &in_segment, &in_section, &in_contents].concat() {
            let mut damaged = bytes.to_vec();
            damaged[at as usize + 1] = 0xf0;
            assert!(check(&damaged, image.target()).is_err(), "{at}");
        }
    }

    #[test]
    fn an_image_without_variables_stores_no_address_but_any_ptx_may() {
        for image in BUNDLE.images().unwrap() {
            let can_store = can_store_an_address(image.bytes().unwrap());
            assert_eq!(can_store, image.target().is_ptx(), "{image}");
        }
    }

    #[test]
    fn a_binary_format_cannot_pass_as_ptx() {
        let ptx = "compute_80".parse().unwrap();
        assert!(check(b"\x7fELF\0", ptx).is_err());
        assert!(check(b"\x50\xed\x55\xba\0", ptx).is_err());
    }
}

//! What both vendors' images have in common as ELF files.

use gpu_bundle::internal::Table;
use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

/// The few fields in which an image says what it is for.
pub struct Header {
    pub abi_version: u8,
    pub machine: u16,
    pub flags: u32,
}

impl Header {
    /// `None` unless the file is 64-bit, little-endian ELF.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let header: &[u8; 64] = bytes.first_chunk().filter(|header| header.starts_with(b"\x7fELF\x02\x01"))?;
        Some(Self {
            abi_version: header[8],
            machine: u16::from_le_bytes([header[18], header[19]]),
            flags: u32::from_le_bytes([header[48], header[49], header[50], header[51]]),
        })
    }
}

/// The section headers and the larger tables that they list, in order and without overlaps. PTX has none.
pub fn tables(image: &[u8]) -> Vec<Table> {
    const ROWS_THAT_PAY: usize = 32;
    let Ok(header) = FileHeader64::<LE>::parse(image) else { return Vec::new() };
    let sections = header.section_headers(LE, image).unwrap_or_default();
    let listed = sections.iter().filter_map(|section| {
        let ((offset, size), row_bytes) = (section.file_range(LE)?, section.sh_entsize(LE) as usize);
        let rows = (size as usize).checked_div(row_bytes)?;
        (row_bytes >= 8 && rows >= ROWS_THAT_PAY).then_some(Table { offset: offset as usize, row_bytes, rows })
    });
    let headers = Table { offset: header.e_shoff(LE) as usize, row_bytes: 64, rows: sections.len() };
    let mut tables: Vec<Table> = listed.chain([headers]).collect();
    tables.sort_unstable_by_key(|table| table.offset);
    let mut end = 0;
    tables.retain(|table| table.place(end, image.len() as u64).inspect(|place| end = place.end).is_some());
    tables
}

/// Symbols can share one long name, so a small hostile file could stand for any amount of text.
pub struct NameBudget(usize);

impl NameBudget {
    pub fn new(file: &[u8]) -> Self {
        Self(file.len().saturating_mul(4))
    }

    pub fn spend<'a>(&mut self, name: &'a str) -> Result<&'a str, &'static str> {
        self.0 = self.0.checked_sub(name.len()).ok_or("its symbols' names overlap")?;
        Ok(name)
    }
}

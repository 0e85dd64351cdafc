//! The few fields of an ELF header in which both vendors say what an image is for.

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

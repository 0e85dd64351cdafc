//! The sizes of the variables that an image defines.

use std::collections::BTreeMap;

use object::LittleEndian;
use object::elf::{SHT_SYMTAB, STT_FUNC};

use super::Malformed;
use super::elf::{self, Elf};
use super::kernels::ptx_argument;

/// The size of each variable in bytes, by symbol.
pub type Sizes = BTreeMap<String, u64>;

pub fn sizes(image: &[u8]) -> Result<Sizes, Malformed> {
    if !image.starts_with(elf::MAGIC) {
        let text = String::from_utf8_lossy(image);
        return Ok(text.lines().filter_map(of_ptx).collect());
    }
    let mut sizes = Sizes::new();
    for symbol in Elf::parse(image)?.symbols(SHT_SYMTAB)? {
        let size = symbol.entry.st_size.get(LittleEndian);
        if size > 0 && symbol.entry.st_type() != STT_FUNC && !symbol.is_undefined() {
            sizes.insert(symbol.name.to_owned(), size);
        }
    }
    Ok(sizes)
}

/// Reads a line such as `.const .align 4 .b8 rope[256];` or `.global .u32 counter = 3;`.
fn of_ptx(line: &str) -> Option<(String, u64)> {
    let line = line.trim_start_matches(".visible ");
    let line = line.trim_start_matches(".weak ");
    let rest = line.strip_prefix(".global ");
    let rest = rest.or(line.strip_prefix(".const "))?;
    let declaration = rest.split(['=', ';']).next()?;
    let name = declaration.split('[').next()?.split_whitespace().last()?;
    Some((name.to_owned(), ptx_argument(declaration)?.size))
}

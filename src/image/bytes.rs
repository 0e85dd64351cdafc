//! Reads parts of a file whose sizes and offsets cannot be trusted.

use std::io::{self, Read};

use crate::support::error::{Error, Result};
use crate::support::{limits, text};

pub fn slice(bytes: &[u8], offset: u64, size: u64) -> Result<&[u8]> {
    let part = || {
        bytes
            .get(usize::try_from(offset).ok()?..)?
            .get(..usize::try_from(size).ok()?)
    };
    part().ok_or_else(|| Error::input("it is cut short or damaged"))
}

/// The little-endian number of `width` bytes at `offset`.
pub fn number(bytes: &[u8], offset: u64, width: u64) -> Result<u64> {
    let digits = slice(bytes, offset, width)?.iter().rev();
    Ok(digits.fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

/// The bytes after a container that ends at `end`, without the zeroes that a linker pads it with.
pub fn after_padding(bytes: &[u8], end: u64) -> &[u8] {
    let rest = bytes.get(end as usize..).unwrap_or_default();
    let padding = rest.iter().take_while(|byte| **byte == 0).count();
    &rest[padding..]
}

/// Reads a stream that claims to hold `size` bytes. Memory is allocated only as data arrives.
pub fn decompress(decoder: impl Read, size: u64) -> Result<Vec<u8>> {
    check_decompressed_size(size)?;
    let mut bytes = Vec::new();
    match decoder.take(size + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 == size => Ok(bytes),
        Err(error) if is_lack_of_memory(&error) => Err(Error::io(format!(
            "there is not enough memory to decompress {}",
            text::bytes(size)
        ))),
        _ => Err(Error::input("its compressed data is damaged")),
    }
}

/// zstd has no error kind for running out of memory, only a message.
fn is_lack_of_memory(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory || error.to_string().contains("not enough memory")
}

pub fn check_decompressed_size(size: u64) -> Result<()> {
    if size > limits::DECOMPRESSED_BYTES {
        return Err(Error::input(format!(
            "it claims to decompress to {}, and the limit is {}",
            text::bytes(size),
            text::bytes(limits::DECOMPRESSED_BYTES)
        )));
    }
    Ok(())
}

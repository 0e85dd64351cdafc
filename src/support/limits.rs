//! Limits that keep bad input from exhausting the machine. Each is far above any real use.

use super::error::{Error, Result};

pub const SOURCES: usize = 10_000;
pub const TARGETS: usize = 256;
pub const SET_NESTING: usize = 16;
/// How many patterns the braces of one may expand to.
pub const PATTERN_ALTERNATIVES: usize = 1024;
pub const CFG_NESTING: usize = 32;
/// In practice, only a response file that includes itself reaches this limit.
pub const RESPONSE_FILE_NESTING: usize = 100;
/// How much one compiler may print before it is stopped.
pub const COMPILER_OUTPUT_BYTES: u64 = 64 << 20;
/// How much of a compiler's output is kept and shown.
pub const SHOWN_OUTPUT_BYTES: u64 = 256 << 10;
/// How large one container or image in an inspected file may be once it is decompressed.
pub const DECOMPRESSED_BYTES: u64 = 2 << 30;

pub fn check(found: usize, limit: usize, what: &str) -> Result<()> {
    if found > limit {
        return Err(Error::input(format!(
            "there are more than {limit} {what}, which is the limit"
        )));
    }
    Ok(())
}

//! Limits that keep a hostile file or archive from exhausting the machine.

/// How much memory the description of one inspected file may take.
pub const INSPECTED_BYTES: usize = 1 << 30;

/// How large one binary in an inspected archive may be.
pub const MEMBER_BYTES: u64 = 4 << 30;
/// An inspected archive may unpack to this many times its size, or else to [`SMALL_ARCHIVE_BYTES`].
pub const ARCHIVE_EXPANSION: u64 = 200;
pub const SMALL_ARCHIVE_BYTES: u64 = 256 << 20;
/// A conda package is three deep: a zip file, a compressed stream and a tar file.
pub const ARCHIVE_NESTING: usize = 6;

//! Writes the prebuilt file and its record into the crate, in place of earlier ones and nothing else.

use std::path::Path;

use gpu_prebuilt::internal::lock_path;

use crate::support::error::Result;
use crate::support::owned::{self, WriteBatch};

/// Returns whether the prebuilt file has changed.
pub fn both(path: &Path, bundle: &[u8], record: Option<&str>) -> Result<bool> {
    let mut batch = WriteBatch::default();
    let has_changed = batch.add(path, bundle, |old| old.is_empty() || is_bundle(old))?;
    if let Some(record) = record {
        batch.add(&lock_path(path), record.as_bytes(), |old| {
            old.is_empty()
                || owned::has_header(old, "# `cargo gpu-build prebuild` writes this file")
        })?;
    }
    batch.commit()?;
    Ok(has_changed)
}

/// A damaged bundle counts, even if a checkout has changed the line ends in its magic number.
fn is_bundle(contents: &[u8]) -> bool {
    contents
        .strip_prefix(b"GPUB")
        .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\x1a"))
}

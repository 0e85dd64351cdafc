//! The recorded state of one path. Published crates contain these hashes, so the way they are
//! computed must never change.

use std::fs;
use std::path::Path;

use gpu_bundle::internal::checksum;

#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    Absent,
    /// Something that is not a file, such as a folder.
    Present,
    /// The hash of a text with LF line ends and no byte-order mark.
    Text(String),
    /// The hash of a file in which every byte counts.
    Bytes(String),
    /// Like `Text`, but hashed with BLAKE3, as in the `file:` properties. Only `cargo-gpu-build`
    /// can check this kind, since this crate has no BLAKE3.
    Blake3Text(String),
}

pub fn hash(bytes: &[u8]) -> String {
    format!("{:016x}", checksum(bytes))
}

impl Contents {
    /// `is_embedded` means that a source embeds the file's raw bytes, so its line endings matter
    /// even if it is text.
    pub fn of(path: &Path, is_embedded: bool) -> Self {
        match read(path) {
            Some(bytes) if is_embedded || is_binary(&bytes) => Self::Bytes(hash(&bytes)),
            Some(bytes) => Self::Text(hash(&without_checkout_effects(&bytes))),
            None if path.exists() => Self::Present,
            None => Self::Absent,
        }
    }

    /// Describes how `path` differs from the recorded contents. Returns `None` only if it is known
    /// to be the same.
    pub(super) fn change(
        &self,
        path: &Path,
        blake3: Option<fn(&[u8]) -> String>,
    ) -> Option<&'static str> {
        const UNKNOWN: &str = "may have changed: an earlier release recorded too little of it";
        let is_same = match (self, path.exists(), read(path)) {
            (Self::Absent, exists, _) => return exists.then_some("is new"),
            (_, false, _) => return Some("is gone"),
            (recorded, true, None) => *recorded == Self::Present,
            (Self::Present, true, Some(_)) => false,
            (Self::Bytes(recorded), _, Some(bytes)) => *recorded == hash(&bytes),
            // Earlier releases hashed binary files as text, which hides a lost CR.
            (_, _, Some(bytes)) if is_binary(&bytes) && bytes.contains(&b'\n') => {
                return Some(UNKNOWN);
            }
            (Self::Text(recorded), _, Some(bytes)) => {
                *recorded == hash(&without_checkout_effects(&bytes))
            }
            (Self::Blake3Text(recorded), _, Some(bytes)) => match blake3 {
                Some(blake3) => *recorded == blake3(&without_checkout_effects(&bytes)),
                None => return Some(UNKNOWN),
            },
        };
        (!is_same).then_some("changed")
    }
}

/// A source may include a device such as /dev/zero, which has no end.
fn read(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| fs::read(path).ok())?
}

fn is_binary(bytes: &[u8]) -> bool {
    const IN_TEXT: &[u8] = b"\t\n\x0b\x0c\r\x1a\x1b";
    let is_control = |byte: &u8| *byte < b' ' && !IN_TEXT.contains(byte);
    bytes.iter().any(is_control)
}

/// Removes CRs and a byte-order mark. A checkout may add those, and compilers ignore them.
fn without_checkout_effects(bytes: &[u8]) -> Vec<u8> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut text = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\r\n") {
            Some(body) => {
                text.extend_from_slice(body);
                text.push(b'\n');
            }
            None => text.extend_from_slice(line),
        }
    }
    text
}

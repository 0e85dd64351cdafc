//! Clang's offload bundle, the container in which HIP expects several code objects.

mod read;

use std::cmp::Reverse;

use gpu_bundle::Target;
use gpu_bundle::internal::Kind;

pub use self::read::{OffloadEntry, for_each};
use crate::support::error::{Error, Result};

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const PAGE: usize = 4096;

pub fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(COMPRESSED_MAGIC)
}

pub fn write(mut images: Vec<(Target, Vec<u8>)>) -> Result<Vec<u8>> {
    // The runtime takes the first entry that fits, so the most specific come first.
    images.sort_by_cached_key(|(target, _)| (Reverse(named_features(*target)), target.to_string()));
    let mut entries: Vec<(String, &[u8])> =
        vec![("host-x86_64-unknown-linux-gnu-".to_owned(), &[])];
    for (target, image) in &images {
        entries.push((format!("hipv4-amdgcn-amd-amdhsa--{target}"), image));
    }

    let mut table = [MAGIC, &(entries.len() as u64).to_le_bytes()].concat();
    let mut file = vec![0; PAGE];
    for (id, image) in &entries {
        file.resize(file.len().next_multiple_of(PAGE), 0);
        for number in [file.len(), image.len(), id.len()] {
            table.extend_from_slice(&(number as u64).to_le_bytes());
        }
        table.extend_from_slice(id.as_bytes());
        file.extend_from_slice(image);
    }
    if table.len() > PAGE {
        let message = format!(
            "{} targets are too many for one offload bundle",
            images.len()
        );
        return Err(Error::input(message)
            .note("the HIP runtime reads only the first 4096 bytes of its table")
            .help("list generic targets in place of their members"));
    }
    file[..table.len()].copy_from_slice(&table);
    Ok(file)
}

fn named_features(target: Target) -> usize {
    match target.kind() {
        Kind::Amd(id) => id.named_features().into(),
        _ => 0,
    }
}

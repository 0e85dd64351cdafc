//! Puts a release into its folder. It replaces the same package's earlier release there, and
//! nothing else.

use std::path::{Component, Path};

use super::manifest::Listing;
use super::{CHECKSUMS, Files, MANIFEST, escaped, sha256};
use crate::cli::output::shortened;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::files;
use crate::support::owned::{self, Batch};

/// Everything that can fail is done before the first earlier file is touched.
pub fn replace_contents(out: &Path, package: &str, new: &Files) -> Result<()> {
    let earlier = Listing::read(&out.join(MANIFEST));
    if let Some(other) = earlier.as_ref().filter(|each| each.package != package) {
        let message = format!(
            "{} holds the release of `{}`",
            shortened(out),
            other.package
        );
        return Err(Error::input(message).help(format!(
            "give each package a folder of its own, as with `--out {}`",
            shortened(&out.join(package))
        )));
    }
    // `dist` makes no link. One may lead to an earlier release that the user means to keep.
    let is_ours = |name: &str, contents: &[u8]| {
        let has_other_checksum = || {
            let lines = fs_err::read_to_string(out.join(CHECKSUMS));
            lines.is_ok_and(|lines| !lines.contains(&sha256(contents)))
        };
        !out.join(name).is_symlink()
            && (name != MANIFEST || !has_other_checksum())
            && earlier
                .as_ref()
                .is_some_and(|listing| vouches_for(listing, name, contents))
    };

    let mut batch = Batch::default();
    for (name, bytes) in new {
        batch
            .add(&out.join(name), bytes, |old| is_ours(name, old))
            .map_err(|error| match error.kind() {
                ErrorKind::Input => error.help("or choose another `--out`"),
                _ => error,
            })?;
    }
    batch.commit()?;

    for file in earlier.iter().flat_map(|listing| &listing.files) {
        let path = out.join(&file.path);
        let is_inside = Path::new(&file.path)
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        if is_inside
            && !new.contains_key(&file.path)
            && owned::remove(&path, |old| is_ours(&file.path, old))?
        {
            files::remove_empty_parents(&path, out);
        }
    }
    Ok(())
}

/// Whether a file is one that the listed release wrote.
fn vouches_for(listing: &Listing, name: &str, contents: &[u8]) -> bool {
    match name {
        MANIFEST => true,
        CHECKSUMS => String::from_utf8_lossy(contents).lines().all(|line| {
            let mut names = listing
                .files
                .iter()
                .map(|file| &*file.path)
                .chain([MANIFEST]);
            line.split_once("  ")
                .is_some_and(|(_, named)| names.any(|name| escaped(name) == named))
        }),
        _ => listing
            .files
            .iter()
            .any(|file| file.path == name && file.sha256 == sha256(contents)),
    }
}

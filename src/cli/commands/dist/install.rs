//! Writes a release into its folder. An earlier release of the same package is replaced, and no
//! other file is touched.

use std::path::{Component, Path};

use super::manifest::EarlierRelease;
use super::{CHECKSUMS, MANIFEST, PROGRAMS_FOLDER, ReleaseFiles, escaped, sha256};
use crate::cli::output::shortened;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::files;
use crate::support::owned::{self, WriteBatch};

/// All checks and writes are done before any file of the earlier release is replaced.
pub fn replace_contents(out: &Path, package: &str, new: &ReleaseFiles) -> Result<()> {
    let earlier = EarlierRelease::read(&out.join(MANIFEST));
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
    // `dist` never writes a symbolic link. One that is there may point at a release that the user
    // wants to keep.
    let is_ours = |name: &str, contents: &[u8]| {
        let has_other_checksum = || {
            let lines = fs_err::read_to_string(out.join(CHECKSUMS));
            lines.is_ok_and(|lines| !lines.contains(&sha256(contents)))
        };
        !out.join(name).is_symlink()
            && (name != MANIFEST || !has_other_checksum())
            && earlier
                .as_ref()
                .is_some_and(|release| was_written_by(release, name, contents))
    };

    let mut batch = WriteBatch::default();
    for (name, bytes) in new {
        batch
            .add(&out.join(name), bytes, |old| is_ours(name, old))
            .map_err(|error| match error.kind() {
                ErrorKind::Input => error.help("or choose another `--out`"),
                _ => error,
            })?;
        if Path::new(name).starts_with(PROGRAMS_FOLDER) {
            batch.mark_as_program(&out.join(name));
        }
    }
    batch.commit()?;

    for file in earlier.iter().flat_map(|release| &release.files) {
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
fn was_written_by(release: &EarlierRelease, name: &str, contents: &[u8]) -> bool {
    match name {
        MANIFEST => true,
        CHECKSUMS => String::from_utf8_lossy(contents).lines().all(|line| {
            let mut names = release
                .files
                .iter()
                .map(|file| &*file.path)
                .chain([MANIFEST]);
            line.split_once("  ")
                .is_some_and(|(_, named)| names.any(|name| escaped(name) == named))
        }),
        _ => release
            .files
            .iter()
            .any(|file| file.path == name && file.sha256 == sha256(contents)),
    }
}

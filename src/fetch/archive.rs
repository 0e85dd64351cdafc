//! Unpacks a downloaded archive, and refuses one that reaches outside its folder.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use fs_err::File;
use gpu_bundle::internal::MAGIC;
use gpu_prebuilt::internal::FETCHED_FILE;

use super::protect::reaches_outside;
use crate::support::error::{Error, Result};
use crate::support::{files, os};

/// Unpacks into `folder`, and returns it. If the archive holds nothing but one top-level folder,
/// returns that instead.
pub fn unpack(archive: &Path, folder: &Path) -> Result<PathBuf> {
    fs_err::create_dir(folder)?;
    let mut start = Vec::new();
    File::open(archive)?.take(262).read_to_end(&mut start)?;
    let file = File::open(archive)?;
    match start[..] {
        _ if start.starts_with(MAGIC) => files::rename(archive, folder.join(FETCHED_FILE))?,
        [0x1f, 0x8b, ..] => unpack_tar(flate2::read::MultiGzDecoder::new(file), folder)?,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => unpack_tar(zstd::Decoder::new(file)?, folder)?,
        [b'P', b'K', ..] => unpack_zip(file, folder)?,
        [.., b'u', b's', b't', b'a', b'r'] => unpack_tar(file, folder)?,
        _ => {
            return Err(Error::input(
                "it is not a .tar, .tar.gz, .tar.zst or .zip archive",
            ));
        }
    }
    Ok(match &files::entries(folder)[..] {
        [only] if only.file_type()?.is_dir() => only.path(),
        _ => folder.to_owned(),
    })
}

fn unpack_tar(stream: impl Read, folder: &Path) -> Result<()> {
    let mut archive = tar::Archive::new(stream);
    // Do not keep the archive's times. A file dated in the future would always look as if it had
    // just been modified.
    archive.set_preserve_mtime(false);
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let path = entry.path().map_err(damaged)?.into_owned();
        if path.has_root() || !entry.unpack_in(folder).map_err(damaged)? {
            return Err(reaches_outside(&path));
        }
        // The archive may mark a folder as read-only, and then only root could unpack files into
        // it.
        let unpacked = folder.join(path);
        if entry.header().entry_type().is_dir() && !unpacked.is_symlink() {
            os::make_executable(&unpacked)?;
        }
    }
    Ok(())
}

fn unpack_zip(file: File, folder: &Path) -> Result<()> {
    let mut archive = zip::ZipArchive::new(file).map_err(|error| damaged(error.into()))?;
    for position in 0..archive.len() {
        let entry = archive
            .by_index_raw(position)
            .map_err(|error| damaged(error.into()))?;
        let path = PathBuf::from(String::from_utf8_lossy(entry.name_raw()).as_ref());
        if path.has_root() || files::climbs_out(&path) {
            return Err(reaches_outside(&path));
        }
    }
    archive
        .extract(folder)
        .map_err(|error| damaged(error.into()))
}

fn damaged(error: io::Error) -> Error {
    let cause = std::error::Error::source(&error).map(ToString::to_string);
    Error::input(format!("it cannot be unpacked: {error}")).notes(cause)
}

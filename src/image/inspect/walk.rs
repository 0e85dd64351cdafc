//! Finds the binaries in a file, a folder or an archive. Archives are read as streams, and only one
//! member at a time is in memory.

use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use gpu_prebuilt::internal::{Link, PrebuiltFile};

use crate::image::gpub::frames;
use crate::support::error::{Error, Result};
use crate::support::{files, limits, os, text};

/// A tar file's mark comes last of all that are looked for.
const START_BYTES: u64 = 262;

/// A file that may hold GPU code.
pub struct Binary<'a> {
    /// Its path in its folder or archive. It is `None` for the very file that was named.
    pub member: Option<&'a str>,
    pub bytes: &'a [u8],
}

type Visit<'v> = &'v mut dyn FnMut(Binary<'_>) -> Result<()>;

#[derive(Clone, Copy, PartialEq)]
enum Packing {
    Zip,
    Tar,
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

struct Walk<'v> {
    visit: Visit<'v>,
    /// How much the archive on disk may unpack to, and how much of that is left.
    limit: u64,
    room: u64,
}

pub fn for_each(path: &Path, visit: Visit<'_>) -> Result<()> {
    let mut walk = Walk {
        visit,
        limit: 0,
        room: 0,
    };
    if path.is_dir() {
        return walk.folder(&os::real_path(path)?, "");
    }
    files::require_file(path)?;
    walk.file(path, None).map_err(|error| {
        Error::new(
            error.kind(),
            format!("cannot read {}: {}", path.display(), error.message()),
        )
    })
}

impl Walk<'_> {
    fn folder(&mut self, top: &Path, below: &str) -> Result<()> {
        let mut entries: Vec<fs_err::DirEntry> =
            fs_err::read_dir(top.join(below))?.collect::<io::Result<_>>()?;
        entries.sort_by_key(fs_err::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let name = join(below, &entry.file_name().to_string_lossy());
            // A library's other names are links to it.
            let is_another_name =
                path.is_symlink() && os::real_path(&path).is_ok_and(|real| real.starts_with(top));
            if entry.file_type()?.is_dir() {
                self.folder(top, &name)?;
            } else if path.is_file() && !is_another_name {
                self.file(&path, Some(&name))
                    .map_err(|error| error.context(format!("cannot read {}", path.display())))?;
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, member: Option<&str>) -> Result<()> {
        let mut file = io::BufReader::new(fs_err::File::open(path)?);
        let start = read_start(&mut file)?;
        file.rewind()?;
        let size = fs_err::metadata(path)?.len();
        self.limit = size
            .saturating_mul(limits::ARCHIVE_EXPANSION)
            .max(limits::SMALL_ARCHIVE_BYTES);
        self.room = self.limit;
        let name = member.unwrap_or_default();
        match Packing::of(&start) {
            Some(Packing::Zip) => self.zip(file, name, 0),
            Some(packing) => self.unpack(packing, &mut file, name, 0),
            None if member.is_none() || may_hold_code(&start, name) => {
                self.binary(member, &os::map_file(path)?)
            }
            None => Ok(()),
        }
    }

    fn binary(&mut self, member: Option<&str>, bytes: &[u8]) -> Result<()> {
        (self.visit)(Binary { member, bytes })?;
        for archive in PrebuiltFile::parse(bytes).unwrap_or_default().archives {
            if let Some((_, Link::Static(own))) = archive.links.first() {
                let name = join(
                    member.unwrap_or_default(),
                    &format!("{}/{}", archive.triple, archive.library),
                );
                self.charge(own.raw_bytes)?;
                (self.visit)(Binary {
                    member: Some(&name),
                    bytes: &frames::decompress(own)?,
                })?;
            }
        }
        Ok(())
    }

    /// `size` is what the archive says of the member, which has been charged already.
    fn member(
        &mut self,
        stream: &mut dyn Read,
        size: Option<u64>,
        name: &str,
        depth: usize,
    ) -> Result<()> {
        let start = read_start(stream)?;
        let mut stream = start.as_slice().chain(stream);
        match Packing::of(&start) {
            Some(Packing::Zip) => {
                let bytes = self.read_whole(&mut stream, size, name)?;
                self.zip(Cursor::new(bytes), name, depth)
            }
            Some(packing) => self.unpack(packing, &mut stream, name, depth),
            None if may_hold_code(&start, name) => {
                let bytes = self.read_whole(&mut stream, size, name)?;
                self.binary(Some(name).filter(|name| !name.is_empty()), &bytes)
            }
            None => Ok(()),
        }
    }

    fn zip(&mut self, file: impl Read + Seek, name: &str, depth: usize) -> Result<()> {
        limits::check(
            depth,
            limits::ARCHIVE_NESTING,
            "archives inside one another",
        )?;
        let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
        for position in 0..archive.len() {
            self.charge(archive.by_index_raw(position).map_err(damaged)?.size())?;
        }
        for position in 0..archive.len() {
            let entry = archive.by_index(position).map_err(damaged)?;
            let size = entry.size();
            let own_name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            // A conda package keeps its files in this inner archive.
            let is_payload = own_name.starts_with("pkg-") && own_name.ends_with(".tar.zst");
            let path = if is_payload {
                name.to_owned()
            } else {
                join(name, &own_name)
            };
            self.member(&mut entry.take(size), Some(size), &path, depth + 1)?;
        }
        Ok(())
    }

    fn unpack(
        &mut self,
        packing: Packing,
        stream: &mut dyn Read,
        name: &str,
        depth: usize,
    ) -> Result<()> {
        limits::check(
            depth,
            limits::ARCHIVE_NESTING,
            "archives inside one another",
        )?;
        let plain: Box<dyn Read + '_> = match packing {
            Packing::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stream)),
            Packing::Zstd => Box::new(zstd::Decoder::new(stream)?),
            Packing::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(stream)),
            Packing::Xz => Box::new(lzma_rust2::XzReader::new(stream, true)),
            Packing::Tar | Packing::Zip => return self.tar(stream, name, depth),
        };
        // This also bounds what a tar file spends on names, which no header declares.
        self.member(
            &mut plain.take(self.room.saturating_add(1)),
            None,
            name,
            depth + 1,
        )
    }

    fn tar(&mut self, stream: &mut dyn Read, name: &str, depth: usize) -> Result<()> {
        for entry in tar::Archive::new(stream).entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let size = entry.size();
            self.charge(size)?;
            let path = join(
                name,
                String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./"),
            );
            self.member(&mut entry, Some(size), &path, depth + 1)?;
        }
        Ok(())
    }

    fn read_whole(
        &mut self,
        stream: &mut dyn Read,
        size: Option<u64>,
        name: &str,
    ) -> Result<Vec<u8>> {
        let too_large = || {
            Error::input(format!(
                "{name} is larger than {}, which is the limit",
                text::bytes(limits::MEMBER_BYTES)
            ))
        };
        if size > Some(limits::MEMBER_BYTES) {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        bytes
            .try_reserve_exact(size.unwrap_or(0) as usize)
            .map_err(|error| Error::io(format!("{name}: {error}")))?;
        let length = stream
            .take(limits::MEMBER_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(damaged)? as u64;
        match size {
            Some(size) if size != length => return Err(damaged(format!("{name} is cut short"))),
            Some(_) => {}
            None if length > limits::MEMBER_BYTES => return Err(too_large()),
            None => self.charge(length)?,
        }
        Ok(bytes)
    }

    fn charge(&mut self, bytes: u64) -> Result<()> {
        if os::interrupted() {
            return Err(Error::interrupted());
        }
        self.room = self.room.checked_sub(bytes).ok_or_else(|| {
            Error::input(format!(
                "it unpacks to more than {}, which is the limit for an archive of its size",
                text::bytes(self.limit)
            ))
        })?;
        Ok(())
    }
}

impl Packing {
    fn of(start: &[u8]) -> Option<Self> {
        Some(match start {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            _ if start.get(257..) == Some(b"ustar") => Self::Tar,
            _ => return None,
        })
    }
}

fn may_hold_code(start: &[u8], name: &str) -> bool {
    super::is_binary(start) || name.ends_with(".ptx")
}

fn read_start(stream: &mut dyn Read) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    stream
        .take(START_BYTES)
        .read_to_end(&mut start)
        .map_err(damaged)?;
    Ok(start)
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("it cannot be unpacked: {cause}"))
}

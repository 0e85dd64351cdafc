//! Finds the binaries in a file, a folder or an archive. Archives are read as streams, and only one
//! member at a time is in memory.
//!
//! Every stream is read to its end, so that its checksum is verified. Damage to the file that the
//! user named is an error. A damaged archive inside that file is skipped, unless a binary was found
//! in it.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gpu_prebuilt::internal::{Link, PrebuiltFile};
use zip::result::ZipError;

use super::compressed::{Compression, Decompressed};
use super::limits;
use crate::image::gpub::frames;
use crate::support::error::{Error, Result};
use crate::support::limits::check as check_limit;
use crate::support::{files, os, text};

/// Enough bytes to identify any format. Tar's magic number lies furthest in.
const START_BYTES: u64 = 262;

pub enum WalkItem<'a> {
    /// A file that may hold GPU code.
    Binary {
        /// The path within the folder or archive, or `None` for the file that the user named.
        member: Option<&'a str>,
        bytes: &'a [u8],
    },
    /// A member that cannot be unpacked.
    Unreadable { member: &'a str, why: &'a str },
}

type Visit<'v> = &'v mut dyn FnMut(WalkItem<'_>) -> Result<()>;

#[derive(Clone, Copy, PartialEq)]
enum Packing {
    Zip,
    Tar,
    Compressed(Compression),
}

/// Why an archive was not read to its end.
enum WalkError {
    Damaged(String),
    /// A limit, an interrupt or the visitor's error, which ends the whole walk.
    Fatal(Error),
}

type WalkResult<T = ()> = Result<T, WalkError>;

struct ArchiveWalk<'v> {
    visit: Visit<'v>,
    /// How much the archive on disk may unpack to.
    limit: u64,
    /// How many bytes have been unpacked so far, at all depths together.
    unpacked: Rc<Cell<u64>>,
    binaries_seen: usize,
    /// The real paths of the folders that were read, so that a symbolic link cannot cause a second
    /// visit.
    folders_seen: BTreeSet<PathBuf>,
}

/// A decompressor's output, which counts against the limit.
struct SizeLimited<R> {
    stream: R,
    limit: u64,
    unpacked: Rc<Cell<u64>>,
}

/// A stream that returns its first error on every later read. Reading it again thus shows whether
/// the stream failed, or only the archive inside it.
struct RepeatsError<R> {
    stream: R,
    error: Option<String>,
}

pub fn for_each(path: &Path, visit: Visit<'_>) -> Result<()> {
    let mut walk = ArchiveWalk {
        visit,
        limit: 0,
        unpacked: Rc::default(),
        binaries_seen: 0,
        folders_seen: BTreeSet::new(),
    };
    if path.is_dir() {
        return walk.folder(&os::real_path(path)?, "");
    }
    files::require_file(path)?;
    let outcome = walk.file(path, None);
    outcome.map_err(|failure| walk.explain(failure, path))
}

impl ArchiveWalk<'_> {
    fn folder(&mut self, top: &Path, below: &str) -> Result<()> {
        if !self.folders_seen.insert(os::real_path(top.join(below))?) {
            return Ok(());
        }
        let mut entries: Vec<fs_err::DirEntry> =
            fs_err::read_dir(top.join(below))?.collect::<io::Result<_>>()?;
        entries.sort_by_key(fs_err::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let name = join(below, &entry.file_name().to_string_lossy());
            // Skip links within the folder, such as `libx.so` to `libx.so.1`, since their targets
            // are read anyway.
            let is_another_name =
                path.is_symlink() && os::real_path(&path).is_ok_and(|real| real.starts_with(top));
            let leads_up =
                path.is_symlink() && os::real_path(&path).is_ok_and(|real| top.starts_with(real));
            if path.is_dir() && !is_another_name && !leads_up {
                self.folder(top, &name)?;
            } else if path.is_file() && !is_another_name {
                let seen_before = self.binaries_seen;
                let outcome = self.file(&path, Some(&name));
                self.pass_over_damage(outcome, &name, seen_before)
                    .map_err(|failure| self.explain(failure, &path))?;
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, member: Option<&str>) -> WalkResult {
        let mut file = io::BufReader::new(fs_err::File::open(path)?);
        let start = read_start(&mut file)?;
        file.rewind()?;
        let size = fs_err::metadata(path)?.len();
        self.limit = size
            .saturating_mul(limits::ARCHIVE_EXPANSION)
            .max(limits::SMALL_ARCHIVE_BYTES);
        self.unpacked.set(0);
        let name = member.unwrap_or_default();
        match Packing::of(&start) {
            Some(Packing::Zip) => self.zip(file, name, 0),
            Some(_) => self.contents(&mut file, None, name, 0),
            None if member.is_some() && start.starts_with(b"!<thin>") => {
                Err(damaged("it is a thin archive, whose members lie elsewhere"))
            }
            None if member.is_none() || may_hold_code(&start, name) => {
                self.binary(member, &os::map_file(path)?)
            }
            None => Ok(()),
        }
    }

    fn binary(&mut self, member: Option<&str>, bytes: &[u8]) -> WalkResult {
        (self.visit)(WalkItem::Binary { member, bytes })?;
        for archive in PrebuiltFile::parse(bytes).unwrap_or_default().archives {
            if let Some((_, Link::Static(own))) = archive.links.first() {
                let name = join(
                    member.unwrap_or_default(),
                    &format!("{}/{}", archive.triple, archive.library),
                );
                self.charge(own.raw_bytes)?;
                (self.visit)(WalkItem::Binary {
                    member: Some(&name),
                    bytes: &frames::decompress(own)?,
                })?;
            }
        }
        Ok(())
    }

    /// `size` is the member's size according to the zip or tar file.
    fn member(&mut self, stream: impl Read, size: u64, name: &str, depth: usize) -> WalkResult {
        self.charge(name.len() as u64)?;
        let seen_before = self.binaries_seen;
        let mut stream = RepeatsError::new(stream.take(size.saturating_add(1)));
        let outcome = self.contents(&mut stream, Some(size), name, depth);
        if let Err(WalkError::Fatal(_)) = outcome {
            return outcome;
        }
        let problem = match drain(&mut stream) {
            Err(error) => error.to_string(),
            Ok(()) if stream.stream.limit() != 1 => "it is not of its declared size".to_owned(),
            Ok(()) => return self.pass_over_damage(outcome, name, seen_before),
        };
        Err(damaged_member(name, &problem))
    }

    fn pass_over_damage(
        &mut self,
        outcome: WalkResult,
        member: &str,
        seen_before: usize,
    ) -> WalkResult {
        let Err(WalkError::Damaged(why)) = outcome else {
            return outcome;
        };
        // The failure may really be the size limit or an interrupt, which are fatal.
        self.require_room(0)?;
        // A member with no name is a conda package's inner archive. It holds the whole package, so
        // it cannot be skipped.
        if self.binaries_seen > seen_before || member.is_empty() {
            return Err(WalkError::Damaged(why));
        }
        Ok((self.visit)(WalkItem::Unreadable { member, why: &why })?)
    }

    fn contents(
        &mut self,
        stream: &mut dyn Read,
        size: Option<u64>,
        name: &str,
        depth: usize,
    ) -> WalkResult {
        let start = read_start(stream)?;
        let mut stream = start.as_slice().chain(stream);
        let packing = Packing::of(&start);
        if packing.is_some() {
            check_limit(
                depth,
                limits::ARCHIVE_NESTING,
                "archives inside one another",
            )?;
        }
        match packing {
            Some(Packing::Zip) => {
                let bytes = read_whole(&mut stream, size, name)?;
                self.zip(Cursor::new(bytes), name, depth)
            }
            Some(Packing::Tar) => self.tar(&mut stream, name, depth),
            Some(Packing::Compressed(compression)) => {
                let file = io::BufReader::new(stream);
                let mut plain = RepeatsError::new(SizeLimited {
                    stream: Decompressed::new(compression, file).map_err(damaged)?,
                    limit: self.limit,
                    unpacked: self.unpacked.clone(),
                });
                self.contents(&mut plain, None, name, depth + 1)?;
                drain(&mut plain).map_err(damaged)
            }
            None if may_hold_code(&start, name) => {
                self.binaries_seen += 1;
                let bytes = read_whole(&mut stream, size, name)?;
                self.binary(Some(name).filter(|name| !name.is_empty()), &bytes)
            }
            None => Ok(()),
        }
    }

    fn zip(&mut self, file: impl Read + Seek, name: &str, depth: usize) -> WalkResult {
        let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
        let mut paths = Vec::new();
        for position in 0..archive.len() {
            let entry = archive.by_index_raw(position).map_err(damaged)?;
            self.charge(entry.size().saturating_add(name.len() as u64))?;
            let own_name = String::from_utf8_lossy(entry.name_raw());
            // A conda package keeps its files in this inner archive.
            let is_payload = own_name.starts_with("pkg-") && own_name.ends_with(".tar.zst");
            paths.push(if is_payload {
                name.to_owned()
            } else {
                join(name, &own_name)
            });
        }
        for (position, path) in paths.iter().enumerate() {
            match archive.by_index(position) {
                Ok(entry) => {
                    let size = entry.size();
                    self.member(entry, size, path, depth + 1)?;
                }
                Err(error @ (ZipError::Io(_) | ZipError::InvalidArchive(_))) => {
                    return Err(damaged_member(path, &error.to_string()));
                }
                // The member is encrypted, or has a compression that is not supported.
                Err(error) => {
                    self.pass_over_damage(Err(damaged(error)), path, self.binaries_seen)?
                }
            }
        }
        Ok(())
    }

    fn tar(&mut self, stream: &mut dyn Read, name: &str, depth: usize) -> WalkResult {
        for entry in tar::Archive::new(stream).entries().map_err(damaged)? {
            let entry = entry.map_err(damaged)?;
            let size = entry.size();
            self.require_room(size)?;
            // A sparse member expands beyond the bytes that the stream has counted.
            if entry.header().entry_type().is_gnu_sparse() {
                self.charge(size)?;
            }
            let path = join(
                name,
                String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./"),
            );
            self.member(entry, size, &path, depth + 1)?;
        }
        Ok(())
    }

    fn charge(&mut self, bytes: u64) -> Result<()> {
        self.unpacked.set(self.unpacked.get().saturating_add(bytes));
        self.require_room(0)
    }

    fn require_room(&self, bytes: u64) -> Result<()> {
        if os::interrupted() {
            return Err(Error::interrupted());
        }
        if self.unpacked.get().saturating_add(bytes) > self.limit {
            return Err(Error::input(format!(
                "it unpacks to more than {}, which is the limit for an archive of its size",
                text::bytes(self.limit)
            )));
        }
        Ok(())
    }

    fn explain(&self, failure: WalkError, path: &Path) -> Error {
        let error = match (failure, self.require_room(0)) {
            (WalkError::Fatal(error), _) | (_, Err(error)) => error,
            (WalkError::Damaged(why), Ok(())) => {
                Error::input(format!("it cannot be unpacked: {why}"))
            }
        };
        let message = format!("cannot read {}: {}", path.display(), error.message());
        Error::new(error.kind(), message)
    }
}

impl<R: Read> Read for SizeLimited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        self.unpacked
            .update(|sum| sum.saturating_add(length as u64));
        if self.unpacked.get() > self.limit || os::interrupted() {
            return Err(io::Error::other("reading was stopped"));
        }
        Ok(length)
    }
}

impl<R> RepeatsError<R> {
    fn new(stream: R) -> Self {
        Self {
            stream,
            error: None,
        }
    }
}

impl<R: Read> Read for RepeatsError<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(error) = &self.error {
            return Err(io::Error::other(error.clone()));
        }
        let result = self.stream.read(buffer);
        result.inspect_err(|error| self.error = Some(error.to_string()))
    }
}

impl From<Error> for WalkError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<io::Error> for WalkError {
    fn from(error: io::Error) -> Self {
        Self::Fatal(error.into())
    }
}

impl Packing {
    fn of(start: &[u8]) -> Option<Self> {
        Some(match start {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [0x1f, 0x8b, 8, ..] => Self::Compressed(Compression::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Compressed(Compression::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Compressed(Compression::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Compressed(Compression::Xz),
            _ if start.get(257..) == Some(b"ustar") => Self::Tar,
            _ => return None,
        })
    }
}

fn may_hold_code(start: &[u8], name: &str) -> bool {
    super::is_binary(start) || name.ends_with(".ptx")
}

fn read_whole(stream: &mut dyn Read, size: Option<u64>, name: &str) -> WalkResult<Vec<u8>> {
    let too_large = || {
        Error::input(format!(
            "{name} is larger than {}, which is the limit",
            text::bytes(limits::MEMBER_BYTES)
        ))
    };
    if size > Some(limits::MEMBER_BYTES) {
        return Err(too_large().into());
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
        Some(size) if size != length => Err(damaged("it is cut short")),
        None if length > limits::MEMBER_BYTES => Err(too_large().into()),
        _ => Ok(bytes),
    }
}

fn drain(stream: &mut impl Read) -> io::Result<()> {
    io::copy(stream, &mut io::sink()).map(drop)
}

fn read_start(stream: &mut dyn Read) -> WalkResult<Vec<u8>> {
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

fn damaged(cause: impl std::fmt::Display) -> WalkError {
    WalkError::Damaged(cause.to_string())
}

fn damaged_member(name: &str, problem: &str) -> WalkError {
    match name {
        "" => damaged(problem),
        _ => damaged(format!("{}: {problem}", name.escape_debug())),
    }
}

//! Writes `.gpub` bundles, and reads them one group of images at a time. The index's encoding is in
//! `gpu-bundle`, which also has the reader that users' programs link.

pub mod frames;
mod request;
pub mod sizes;
mod write;

use gpu_bundle::internal::{ImageRecord, Index};
use gpu_prebuilt::internal::PrebuiltFile;

pub use self::request::{CompressedImages, GroupRequest, ImageFile};
pub use self::write::{BundleWriter, GroupLayout, GroupWriter, Level, NewImage};
use super::bytes::{decompress, slice};
use crate::support::error::{Error, Result};
use crate::support::hash::Hash;

pub const QUICK_PROPERTY: &str = "quick";
/// Has the `-D`, `--module` and `--line-info` that a bundle was built with.
pub const TUNING_PROPERTY: &str = "tuning";
/// The prefix of a property of a `dist --split` bundle. The property names a module that this
/// bundle lacks, and lists the targets that have it.
#[cfg(feature = "cmake")]
pub const ELSEWHERE_PREFIX: &str = "elsewhere:";

/// The bytes of a `.gpub` file, with its index decoded.
pub struct BundleFile {
    pub bytes: Vec<u8>,
    pub index: Index,
    /// Where each group starts, and then where the last one ends.
    bounds: Vec<usize>,
}

impl BundleFile {
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        let (index, bounds) = Index::decode(&bytes)?;
        Ok(Self {
            bytes,
            index,
            bounds,
        })
    }

    pub fn read(path: &std::path::Path) -> Result<Self> {
        Self::parse(fs_err::read(path)?)
    }

    /// Calls `visit` with the bytes of each image that is `wanted`, checked against its hash.
    pub fn for_each_image(
        &self,
        wanted: impl Fn(&ImageRecord) -> bool,
        visit: impl FnMut(&ImageRecord, Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        for_each_image(&self.bytes, &self.index, &self.bounds, wanted, visit)
    }

    /// The same bundle with one more property.
    pub fn marked(self, key: &str, value: String) -> Result<Self> {
        let mut properties = self.index.properties.clone();
        properties.push((key.to_owned(), value));
        self.with_properties(properties)
    }

    #[cfg(feature = "cli")]
    pub fn is_tuned(&self) -> bool {
        (self.index.properties.iter()).any(|(key, _)| key == TUNING_PROPERTY)
    }

    /// The same bundle with other properties in its index.
    pub fn with_properties(mut self, properties: Vec<(String, String)>) -> Result<Self> {
        self.index.properties = properties;
        Self::parse([&self.index.encode(), &self.bytes[self.bounds[0]..]].concat())
    }
}

/// Reads a prebuilt file, and checks every image and library in it.
pub fn read_prebuilt(path: &std::path::Path) -> Result<PrebuiltFile> {
    let whole = BundleFile::read(path)?;
    whole.for_each_image(|_| true, |_, _| Ok(()))?;
    let file = PrebuiltFile::parse(&whole.bytes).map_err(Error::input)?;
    for archive in &file.archives {
        for frame in archive.frames() {
            frames::decompress(frame).map_err(|_| {
                Error::input(format!(
                    "the bundle is damaged: the library `{}` fails its checksum",
                    archive.library
                ))
            })?;
        }
    }
    Ok(file)
}

/// `index` and `bounds` are what `file` decodes to.
pub(super) fn for_each_image(
    file: &[u8],
    index: &Index,
    bounds: &[usize],
    wanted: impl Fn(&ImageRecord) -> bool,
    mut visit: impl FnMut(&ImageRecord, Vec<u8>) -> Result<()>,
) -> Result<()> {
    let images: Vec<&ImageRecord> = index.images.iter().filter(|image| wanted(image)).collect();
    for images in images.chunk_by(|a, b| a.group == b.group) {
        let group = images[0].group;
        let frame = zstd::Decoder::with_buffer(&file[bounds[group]..bounds[group + 1]])?;
        let raw = decompress(frame, index.groups[group].raw_bytes)?;
        for image in images {
            let mut bytes = slice(&raw, image.offset, image.size)?.to_vec();
            image.unfold(&mut bytes);
            if Hash::of_bytes(&bytes) != Hash(image.hash) {
                return Err(Error::input(
                    "the bundle is damaged: an image fails its checksum",
                ));
            }
            visit(image, bytes)?;
        }
    }
    Ok(())
}

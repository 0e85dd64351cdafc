//! Writes bundles: an index, followed by compressed groups of images.

use std::collections::HashMap;
use std::io::Write;

use gpu_bundle::Version;
use gpu_bundle::internal::{Group, ImageRecord, Index, MAX_GROUP_BYTES, Table};
use serde::{Deserialize, Serialize};
use zstd::zstd_safe::CParameter;

use super::BundleFile;
use crate::image::{ImageFacts, elf};
use crate::support::error::{Error, Result};
use crate::support::hash::Hash;
use crate::support::{os, text};

/// How hard to compress.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Level {
    #[default]
    Fast,
    Best,
}

/// Compresses images into one zstd frame.
pub struct GroupWriter {
    encoder: zstd::Encoder<'static, Vec<u8>>,
    layout: GroupLayout,
}

/// What a frame holds.
#[derive(Default, Serialize, Deserialize)]
pub struct GroupLayout {
    raw_bytes: u64,
    images: Vec<ImageInGroup>,
}

#[derive(Clone, Serialize, Deserialize)]
struct ImageInGroup {
    hash: Hash,
    offset: u64,
    size: u64,
    tables: Vec<Table>,
}

impl GroupWriter {
    /// Starts a group for about `size` bytes of images. `largest` is the size of the largest image.
    pub fn new(size: u64, largest: u64, level: Level) -> Result<Self> {
        if size > MAX_GROUP_BYTES {
            return Err(Error::input(format!(
                "one module's images come to {}, and the limit is {}",
                text::bytes(size),
                text::bytes(MAX_GROUP_BYTES)
            )));
        }
        // Each image is similar to the one before it, so the window must span a whole image. Only a
        // large image gains from a window above 16 MiB, and readers accept at most 64 MiB.
        let log = |bytes: u64| bytes.next_power_of_two().ilog2();
        let window_log = log(size / 2)
            .clamp(20, 24)
            .max(log(largest.min(size / 2)).min(26));
        let zstd_level = match level {
            Level::Fast => 3,
            Level::Best => 19,
        };
        let mut encoder = zstd::Encoder::new(Vec::new(), zstd_level)?;
        encoder.include_checksum(true)?;
        encoder.window_log(window_log)?;
        encoder.long_distance_matching(window_log > 21)?;
        if level == Level::Best {
            // Level 19's own tables take 80 MB for each thread, and gain little here.
            encoder.set_parameter(CParameter::ChainLog((window_log + 1).min(22)))?;
            encoder.set_parameter(CParameter::HashLog(20))?;
        }
        Ok(Self {
            encoder,
            layout: GroupLayout::default(),
        })
    }

    /// Adds an image that has this hash. One that the group already has is not stored again.
    pub fn add(&mut self, hash: Hash, mut image: Vec<u8>) -> Result<()> {
        let layout = &mut self.layout;
        if let Some(twin) = layout.images.iter().find(|other| other.hash == hash) {
            layout.images.push(twin.clone());
            return Ok(());
        }
        let tables = elf::tables(&image);
        for table in &tables {
            table.fold(&mut image);
        }
        // The best level takes seconds for a large image, and Ctrl-C must not wait for that.
        for chunk in image.chunks(1 << 20) {
            if os::interrupted() {
                return Err(Error::interrupted());
            }
            self.encoder.write_all(chunk)?;
        }
        let size = image.len() as u64;
        layout.images.push(ImageInGroup {
            hash,
            offset: layout.raw_bytes,
            size,
            tables,
        });
        layout.raw_bytes += size;
        Ok(())
    }

    /// Returns the frame, and what it holds.
    pub fn finish(self) -> Result<(Vec<u8>, GroupLayout)> {
        let mut frame = self.encoder.finish()?;
        // Every frame is kept until the bundle is written.
        frame.shrink_to_fit();
        Ok((frame, self.layout))
    }
}

/// Assembles a bundle. Groups must be added in order of module, and then of target.
pub struct BundleWriter {
    index: Index,
    frames: Vec<u8>,
    group_of_frame: HashMap<Hash, usize>,
}

/// What the index records about an image, apart from its position.
pub struct NewImage<'a> {
    /// A position in the index's modules.
    pub module: usize,
    pub facts: ImageFacts,
    pub compiler: &'a str,
    pub min_runtime: Option<Version>,
}

impl BundleWriter {
    /// `index` names the package, its targets and its modules, and has no image yet.
    pub fn new(index: Index) -> Self {
        Self {
            index,
            frames: Vec::new(),
            group_of_frame: HashMap::new(),
        }
    }

    /// `images` are in the order in which they were added to the group. A frame that the bundle
    /// already has is not stored again.
    pub fn add_group(&mut self, frame: &[u8], layout: GroupLayout, images: Vec<NewImage<'_>>) {
        let group = *self
            .group_of_frame
            .entry(Hash::of_bytes(frame))
            .or_insert_with(|| {
                self.frames.extend_from_slice(frame);
                self.index.groups.push(Group {
                    stored_bytes: frame.len() as u64,
                    raw_bytes: layout.raw_bytes,
                });
                self.index.groups.len() - 1
            });
        for (image, placement) in images.into_iter().zip(layout.images) {
            let record = ImageRecord {
                module: image.module,
                target: image.facts.target,
                group,
                offset: placement.offset,
                size: placement.size,
                tables: placement.tables,
                hash: placement.hash.0,
                encoding: image.facts.encoding,
                wave_size: image.facts.wave_size,
                compiler: self.compiler_position(image.compiler),
                min_runtime: image.min_runtime,
                entry_list: self.index.add_entry_list(&image.facts.entry_points),
            };
            self.index.images.push(record);
        }
    }

    pub fn finish(self) -> Result<BundleFile> {
        BundleFile::parse([self.index.encode(), self.frames].concat())
    }

    fn compiler_position(&mut self, name: &str) -> usize {
        let compilers = &mut self.index.compilers;
        compilers
            .iter()
            .position(|known| known == name)
            .unwrap_or_else(|| {
                compilers.push(name.to_owned());
                compilers.len() - 1
            })
    }
}

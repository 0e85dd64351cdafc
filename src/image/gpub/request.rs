//! One group of images to compress, described so that another process can do the work.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{GroupLayout, GroupWriter, Level};
use crate::support::error::{Error, Result};
use crate::support::hash::Hash;

#[derive(Serialize, Deserialize)]
pub struct GroupRequest {
    pub level: Level,
    pub images: Vec<ImageFile>,
}

#[derive(Serialize, Deserialize)]
pub struct ImageFile {
    pub path: PathBuf,
    pub hash: Hash,
    pub size: u64,
}

#[derive(Serialize, Deserialize)]
pub struct CompressedImages {
    pub frame: Vec<u8>,
    pub layout: GroupLayout,
}

impl GroupRequest {
    pub fn size(&self) -> u64 {
        self.images.iter().map(|image| image.size).sum()
    }

    /// Only one image at a time is in memory.
    pub fn compress(&self) -> Result<CompressedImages> {
        let largest = self.images.iter().map(|image| image.size).max();
        let mut writer = GroupWriter::new(self.size(), largest.unwrap_or(0), self.level)?;
        for image in &self.images {
            writer.add(image.hash, image.read()?)?;
        }
        let (frame, layout) = writer.finish()?;
        Ok(CompressedImages { frame, layout })
    }
}

impl ImageFile {
    fn read(&self) -> Result<Vec<u8>> {
        let bytes = fs_err::read(&self.path)?;
        if Hash::of_bytes(&bytes) != self.hash {
            let path = self.path.display();
            return Err(Error::io(format!("{path} has changed during the build")));
        }
        Ok(bytes)
    }
}

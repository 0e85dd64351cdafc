//! Turns a group of images into the zstd frame that a bundle holds.

use std::io::{Result, Write};

use gpu_bundle::internal::Table;
use zstd::zstd_safe::CParameter;

pub struct Compressor(zstd::Encoder<'static, Vec<u8>>);

impl Compressor {
    /// For about `size` bytes of images.
    pub fn new(size: u64, best: bool) -> Result<Self> {
        let mut encoder = zstd::Encoder::new(Vec::new(), if best { 19 } else { 3 })?;
        encoder.include_checksum(true)?;
        // An image repeats the one before, so the window must span one: at most half of a group that has several.
        let window = (size / 2).next_power_of_two().ilog2().clamp(20, 24);
        encoder.window_log(window)?;
        encoder.long_distance_matching(window > 21)?;
        if best {
            // Level 19's own tables take 80 MB for each thread, and gain little here.
            encoder.set_parameter(CParameter::ChainLog((window + 1).min(22)))?;
            encoder.set_parameter(CParameter::HashLog(20))?;
        }
        Ok(Self(encoder))
    }

    pub fn add(&mut self, mut image: Vec<u8>, tables: &[Table]) -> Result<()> {
        tables.iter().for_each(|table| table.fold(&mut image));
        self.0.write_all(&image)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.0.finish()
    }
}

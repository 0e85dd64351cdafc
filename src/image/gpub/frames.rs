//! The compressed files of prebuilt libraries.

use std::io;

use gpu_prebuilt::internal::Frame;

use crate::image::bytes;

#[cfg(feature = "cli")]
pub fn compress(file: &[u8]) -> crate::support::error::Result<Frame> {
    use std::io::Write;

    use crate::support::error::Error;
    use crate::support::os;

    // A source's code is similar from one target to the next, so the window must span several
    // images.
    const WINDOW_LOG: u32 = 25;
    let mut encoder = zstd::Encoder::new(Vec::new(), 19)?;
    encoder.set_pledged_src_size(Some(file.len() as u64))?;
    encoder.include_checksum(true)?;
    encoder.window_log(WINDOW_LOG)?;
    encoder.long_distance_matching(true)?;
    for chunk in file.chunks(1 << 20) {
        if os::interrupted() {
            return Err(Error::interrupted());
        }
        encoder.write_all(chunk)?;
    }
    Ok(Frame {
        stored: encoder.finish()?,
        raw_bytes: file.len() as u64,
    })
}

pub fn decompress(frame: &Frame) -> io::Result<Vec<u8>> {
    let decoder = zstd::Decoder::with_buffer(&frame.stored[..])?;
    bytes::decompress(decoder, frame.raw_bytes).map_err(|error| io::Error::other(error.message()))
}

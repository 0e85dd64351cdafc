//! Decompresses a file to its very end, where its checksum is.

use std::io::{self, BufRead, Read};

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

/// The contents of one compressed stream after another. Zeros between and behind them are skipped,
/// since bsdtar pads its output to a whole block.
pub struct Decompressed<R: BufRead> {
    compression: Compression,
    /// `None` at the end, and after an error.
    decoder: Option<Decoder<R>>,
}

enum Decoder<R: BufRead> {
    Gzip(flate2::bufread::GzDecoder<R>),
    Zstd(zstd::Decoder<'static, R>),
    Bzip2(bzip2::bufread::BzDecoder<R>),
    Xz(Box<lzma_rust2::XzReader<R>>),
}

impl<R: BufRead> Decompressed<R> {
    pub fn new(compression: Compression, file: R) -> io::Result<Self> {
        Ok(Self {
            compression,
            decoder: Some(Decoder::new(compression, file)?),
        })
    }
}

impl<R: BufRead> Read for Decompressed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty()
            && let Some(mut decoder) = self.decoder.take()
        {
            let length = decoder.read(buffer)?;
            if length > 0 {
                self.decoder = Some(decoder);
                return Ok(length);
            }
            let mut file = decoder.into_file();
            if skip_zeros(&mut file)? {
                self.decoder = Some(Decoder::new(self.compression, file)?);
            }
        }
        Ok(0)
    }
}

impl<R: BufRead> Decoder<R> {
    fn new(compression: Compression, file: R) -> io::Result<Self> {
        Ok(match compression {
            Compression::Gzip => Self::Gzip(flate2::bufread::GzDecoder::new(file)),
            Compression::Zstd => Self::Zstd(zstd::Decoder::with_buffer(file)?.single_frame()),
            Compression::Bzip2 => Self::Bzip2(bzip2::bufread::BzDecoder::new(file)),
            Compression::Xz => Self::Xz(Box::new(lzma_rust2::XzReader::new(file, true))),
        })
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Gzip(decoder) => decoder.read(buffer),
            Self::Zstd(decoder) => decoder.read(buffer),
            Self::Bzip2(decoder) => decoder.read(buffer),
            Self::Xz(decoder) => decoder.read(buffer),
        }
    }

    fn into_file(self) -> R {
        match self {
            Self::Gzip(decoder) => decoder.into_inner(),
            Self::Zstd(decoder) => decoder.finish(),
            Self::Bzip2(decoder) => decoder.into_inner(),
            Self::Xz(decoder) => decoder.into_inner(),
        }
    }
}

/// Returns whether anything follows the zeros.
fn skip_zeros(file: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let available = file.fill_buf()?;
        let zeros = available.iter().take_while(|byte| **byte == 0).count();
        if zeros == 0 {
            return Ok(!available.is_empty());
        }
        file.consume(zeros);
    }
}

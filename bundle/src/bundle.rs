//! Opens a bundle and hands out its images.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;

use ruzstd::decoding::StreamingDecoder;

use crate::format::{ImageRecord, Index};
use crate::{Error, Gpu, Target, Version};

/// A package's compiled kernels: one image for each module and target.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data")).unwrap();
/// let bundle = gpu_bundle::Bundle::open("v1.gpub")?;
/// let image = bundle.select("saxpy", &"gfx90a:sramecc+:xnack-".parse()?)?;
/// assert_eq!(image.target().to_string(), "gfx90a");
/// assert!(image.bytes()?.starts_with(b"\x7fELF"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Bundle {
    file: Cow<'static, [u8]>,
    contents: OnceLock<Contents>,
}

struct Contents {
    index: Index,
    group_bounds: Vec<usize>,
    unpacked: Vec<OnceLock<Aligned>>,
}

/// One module compiled for one target: a code object, a cubin or PTX.
///
/// It displays as a description that is worth quoting when a driver refuses it.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    file: &'a [u8],
    contents: &'a Contents,
    position: usize,
}

impl Bundle {
    /// A bundle embedded in the program. Its index is read on first use.
    pub const fn from_static(file: &'static [u8]) -> Self {
        Self { file: Cow::Borrowed(file), contents: OnceLock::new() }
    }

    /// Takes the bytes of a `.gpub` file and checks its index.
    pub fn from_bytes(file: Vec<u8>) -> Result<Self, Error> {
        let bundle = Self { file: Cow::Owned(file), contents: OnceLock::new() };
        bundle.contents()?;
        Ok(bundle)
    }

    /// Reads a `.gpub` file and checks its index.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::from_bytes(std::fs::read(path).map_err(|source| Error::Io { path: path.to_owned(), source })?)
    }

    /// The best image of `module` for `gpu`, as [`Gpu::best`] decides.
    pub fn select(&self, module: &str, gpu: &Gpu) -> Result<Image<'_>, Error> {
        let held = self.targets_of(module)?;
        match gpu.best(held.iter().copied()) {
            Some((target, _)) => self.get(module, target),
            None => Err(Error::NoImage { module: module.to_owned(), gpu: *gpu, served: served_device(&held), held }),
        }
    }

    /// The image of `module` for exactly `target`, whatever it may run on.
    pub fn get(&self, module: &str, target: Target) -> Result<Image<'_>, Error> {
        match self.images()?.find(|image| image.target() == target && image.module() == module) {
            Some(image) => Ok(image),
            None => Err(Error::NoTarget { module: module.to_owned(), target, held: self.targets_of(module)? }),
        }
    }

    /// Every image, by module and then by target.
    pub fn images(&self) -> Result<impl ExactSizeIterator<Item = Image<'_>>, Error> {
        let contents = self.contents()?;
        Ok((0..contents.index.images.len()).map(|position| Image { file: &self.file, contents, position }))
    }

    /// The name of every module, including those that have no image in this build.
    pub fn modules(&self) -> Result<impl ExactSizeIterator<Item = &str>, Error> {
        Ok(self.index()?.modules.iter().map(String::as_str))
    }

    /// Whether this was built with `GPU_BUILD_STUB=1` or on docs.rs, and so has no images.
    pub fn is_stub(&self) -> bool {
        self.index().is_ok_and(|index| index.stub)
    }

    #[doc(hidden)]
    pub fn index(&self) -> Result<&Index, Error> {
        Ok(&self.contents()?.index)
    }

    fn targets_of(&self, module: &str) -> Result<Vec<Target>, Error> {
        let index = self.index()?;
        if index.stub {
            return Err(Error::Stub);
        }
        let Some(position) = index.modules.iter().position(|name| name == module) else {
            return Err(Error::NoModule { module: module.to_owned(), modules: index.modules.clone() });
        };
        Ok(index.images.iter().filter(|image| image.module == position).map(|image| image.target).collect())
    }

    fn contents(&self) -> Result<&Contents, Error> {
        if let Some(contents) = self.contents.get() {
            return Ok(contents);
        }
        let (index, group_bounds) = Index::decode(&self.file)?;
        let unpacked = index.images.iter().map(|_| OnceLock::new()).collect();
        Ok(self.contents.get_or_init(|| Contents { index, group_bounds, unpacked }))
    }
}

#[cfg(feature = "driver")]
fn served_device(held: &[Target]) -> Option<(u32, Gpu)> {
    let mut devices = crate::driver::already_seen().into_iter();
    devices.find(|device| device.best(held.iter().copied()).is_some()).map(|device| (device.index, device.gpu))
}

#[cfg(not(feature = "driver"))]
fn served_device(_held: &[Target]) -> Option<(u32, Gpu)> {
    None
}

impl<'a> Image<'a> {
    /// The image, ready for `hipModuleLoadData` or `cuModuleLoadData`: page-aligned, and with a final NUL if it is PTX.
    ///
    /// The first call decompresses this module's images for this backend and keeps this one. It then lives as long
    /// as the bundle, because HIP goes on using a loaded code object in place.
    pub fn bytes(&self) -> Result<&'a [u8], Error> {
        let slot = &self.contents.unpacked[self.position];
        if let Some(bytes) = slot.get() {
            return Ok(bytes.as_slice());
        }
        let mut bytes = self.unpack()?;
        if self.target().is_ptx() {
            bytes.push(0);
        }
        Ok(slot.get_or_init(|| Aligned::new(&bytes)).as_slice())
    }

    /// The module's name.
    pub fn module(&self) -> &'a str {
        &self.contents.index.modules[self.record().module]
    }

    /// What the image was compiled for. Host code should dispatch on this, and not on the device.
    pub fn target(&self) -> Target {
        self.record().target
    }

    /// The kernels' symbols, sorted.
    pub fn entry_points(&self) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
        self.contents.index.entry_lists[self.record().entry_list].0.iter().map(String::as_str)
    }

    /// The threads in a wave or warp, as the kernels were compiled: 32 or 64, or 0 for AMD code without kernels.
    pub fn wave_size(&self) -> u32 {
        self.record().wave_size
    }

    /// The compiler's name and version.
    pub fn compiler(&self) -> &'a str {
        &self.contents.index.compilers[self.record().compiler]
    }

    /// The oldest ROCm release, or the oldest CUDA release's driver, known to load the image.
    pub fn min_runtime(&self) -> Option<Version> {
        self.record().min_runtime
    }

    /// The BLAKE3 hash of the image as the compiler wrote it.
    pub fn hash(&self) -> &'a [u8; 32] {
        &self.record().hash
    }

    #[doc(hidden)]
    pub fn record(&self) -> &'a ImageRecord {
        &self.contents.index.images[self.position]
    }

    /// The image as the compiler wrote it. Nothing is kept.
    #[doc(hidden)]
    pub fn unpack(&self) -> Result<Vec<u8>, Error> {
        let record = self.record();
        let bounds = &self.contents.group_bounds;
        let frame = &self.file[bounds[record.group]..bounds[record.group + 1]];
        let raw_bytes = self.contents.index.groups[record.group].raw_bytes;
        extract(frame, raw_bytes, record).ok_or(Error::Damaged { what: "an image fails its checksum" })
    }
}

/// The whole frame is read, since its checksum is at the end.
fn extract(frame: &[u8], raw_bytes: u64, record: &ImageRecord) -> Option<Vec<u8>> {
    let mut decoder = StreamingDecoder::new(frame).ok()?;
    let mut bytes = Vec::new();
    let before = io::copy(&mut (&mut decoder).take(record.offset), &mut io::sink()).ok()?;
    let seen = before + (&mut decoder).take(record.size).read_to_end(&mut bytes).ok()? as u64;
    let after = io::copy(&mut (&mut decoder).take(raw_bytes - seen + 1), &mut io::sink()).ok()?;
    let decoder = decoder.into_frame_decoder();
    let intact = decoder.get_checksum_from_data()? == decoder.get_calculated_checksum()?;
    record.tables.iter().for_each(|table| table.unfold(&mut bytes));
    (intact && seen + after == raw_bytes).then_some(bytes)
}

/// Bytes that start on a page boundary, as clang places code objects.
struct Aligned {
    buffer: Vec<u8>,
    start: usize,
}

impl Aligned {
    fn new(bytes: &[u8]) -> Self {
        const PAGE: usize = 4096;
        let mut buffer: Vec<u8> = Vec::with_capacity(bytes.len() + PAGE);
        let start = buffer.as_ptr().addr().wrapping_neg() % PAGE;
        buffer.resize(start, 0);
        buffer.extend_from_slice(bytes);
        Self { buffer, start }
    }

    fn as_slice(&self) -> &[u8] {
        &self.buffer[self.start..]
    }
}

impl fmt::Display for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {} ({} from {}", self.module(), self.target(), self.record().encoding, self.compiler())?;
        if let Some(version) = self.min_runtime() {
            write!(f, "; needs {} {version} or later", self.target().backend().runtime_name())?;
        }
        f.write_str(")")
    }
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bundle").field(&self.images().map(Vec::from_iter)).finish()
    }
}

//! Compares the kernels that a source's host code can launch with those in its images.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use gpu_bundle::Target;
use serde::{Deserialize, Serialize};

use super::elf::Elf;
use super::offload_bundle::{self, OffloadEntry};
use super::{ImageFacts, amd, demangle, fatbin, kernels, nvidia};
use crate::support::error::{Error, Result};
use crate::support::text;

/// The section in which a library lists its [`Mismatch`]es, one on each line. The section is not
/// loaded at run time.
pub const SECTION: &str = ".gpu_build_mismatches";

/// The sizes of each kernel's parameters, by the kernel's symbol in an image.
pub type Kernels = BTreeMap<String, Vec<u64>>;

/// One source's kernels, as the host compiler sees them.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostKernels {
    pub registered: Kernels,
    /// The template kernels that the host launches and does not register.
    pub unregistered: BTreeSet<String>,
    /// The symbols that the host code uses but does not define. A kernel without a launch stub is
    /// among them.
    pub undefined: BTreeSet<String>,
}

/// The device code that an object holds for one target.
#[derive(Default)]
pub struct TargetCode {
    pub bytes: u64,
    pub kernels: Kernels,
}

pub type Images = BTreeMap<Target, TargetCode>;

/// A kernel that the host cannot launch on a target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mismatch {
    pub kernel: String,
    pub target: Target,
    pub kind: MismatchKind,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MismatchKind {
    Missing,
    /// The image has the kernel, but the host does not register it, because nvcc registers only the
    /// kernels of one target.
    Unregistered,
    Parameters {
        host: Vec<u64>,
        image: Vec<u64>,
    },
}

impl HostKernels {
    /// `images` are the kernels that the source has for each of its targets.
    pub fn mismatches(&self, images: &BTreeMap<Target, &Kernels>) -> Vec<Mismatch> {
        let is_kernel = |name: &&String| images.values().any(|image| image.contains_key(*name));
        let stubless = self.undefined.iter().filter(is_kernel);
        let unregistered: BTreeSet<&String> = stubless.chain(&self.unregistered).collect();
        let each = images.iter();
        each.flat_map(|(target, image)| self.mismatches_on(*target, image, &unregistered))
            .collect()
    }

    fn mismatches_on(
        &self,
        target: Target,
        image: &Kernels,
        unregistered: &BTreeSet<&String>,
    ) -> Vec<Mismatch> {
        let mut kinds = Vec::new();
        for (kernel, host) in &self.registered {
            match image.get(kernel) {
                None => kinds.push((kernel, MismatchKind::Missing)),
                Some(image) if image != host => {
                    let (host, image) = (host.clone(), image.clone());
                    kinds.push((kernel, MismatchKind::Parameters { host, image }));
                }
                Some(_) => {}
            }
        }
        for &kernel in unregistered {
            if image.contains_key(kernel) {
                kinds.push((kernel, MismatchKind::Unregistered));
            } else {
                kinds.push((kernel, MismatchKind::Missing));
            }
        }
        let mismatch = |(kernel, kind): (&String, MismatchKind)| Mismatch {
            kernel: kernel.clone(),
            target,
            kind,
        };
        kinds.into_iter().map(mismatch).collect()
    }
}

/// The images in some host objects.
pub fn images_in(objects: &[&[u8]]) -> Result<Images> {
    let mut images = Images::new();
    let mut add = |target: Target, bytes: &[u8], facts| -> Result<()> {
        let image = images.entry(target).or_default();
        image.bytes += bytes.len() as u64;
        for kernel in kernels::describe(bytes, &facts)? {
            image
                .kernels
                .insert(kernel.name.clone(), kernel.argument_sizes());
        }
        Ok(())
    };
    for object in objects {
        for_each_image(object, &mut add)?;
    }
    Ok(images)
}

/// Calls `add` with each image in a host object.
pub fn for_each_image(
    object: &[u8],
    mut add: impl FnMut(Target, &[u8], ImageFacts) -> Result<()>,
) -> Result<()> {
    let object = Elf::parse(object).map_err(Error::compiler)?;
    let section = |name: &str| object.section_data(name).map_err(Error::compiler);
    offload_bundle::for_each(section(".hip_fatbin")?, |entries| {
        for entry in entries {
            if let OffloadEntry::CodeObject(image) = entry {
                let facts = amd::read(image).map_err(Error::compiler)?;
                add(facts.target, image, facts)?;
            }
        }
        Ok(())
    })?;
    for name in [".nv_fatbin", "__nv_relfatbin"] {
        fatbin::for_each(section(name)?, |entries| {
            for entry in entries {
                let image = entry.image()?;
                let facts = nvidia::read(&image).map_err(Error::compiler)?;
                add(entry.target, &image, facts)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

impl Mismatch {
    /// The kernel's name in C++, and its symbol if that differs.
    pub fn kernel_name(&self) -> String {
        match demangle(&self.kernel, &Default::default()) {
            name if name == self.kernel => format!("`{name}`"),
            name => format!("`{name}` ({})", self.kernel),
        }
    }

    /// A line of [`SECTION`]: the target, the kernel's symbol, and a word for the kind.
    pub fn to_line(&self) -> String {
        let sizes = |sizes: &[u64]| text::strings(sizes).join(",");
        let mut line = format!("{} {} {}", self.target, self.kernel, self.kind.word());
        if let MismatchKind::Parameters { host, image } = &self.kind {
            line += &format!(" {} {}", sizes(host), sizes(image));
        }
        line + "\n"
    }

    #[cfg(feature = "cmake")]
    pub fn from_line(line: &str) -> Option<Self> {
        let sizes = |list: &str| -> Option<Vec<u64>> {
            list.split_terminator(',').map(|n| n.parse().ok()).collect()
        };
        let words: Vec<&str> = line.splitn(6, ' ').collect();
        let [target, kernel, kind @ ..] = &words[..] else {
            return None;
        };
        Some(Self {
            kernel: kernel.to_string(),
            target: target.parse().ok()?,
            kind: match kind {
                ["missing"] => MismatchKind::Missing,
                ["unregistered"] => MismatchKind::Unregistered,
                ["parameters", host, image] => MismatchKind::Parameters {
                    host: sizes(host)?,
                    image: sizes(image)?,
                },
                _ => return None,
            },
        })
    }
}

impl MismatchKind {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Unregistered => "unregistered",
            Self::Parameters { .. } => "parameters",
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kernel, target) = (self.kernel_name(), self.target);
        match &self.kind {
            MismatchKind::Missing => write!(f, "the image for {target} lacks the kernel {kernel}"),
            MismatchKind::Unregistered => write!(
                f,
                "the image for {target} has the kernel {kernel}, but the host cannot launch it: \
                 nvcc registers only the kernels of one target, and that target lacks this one"
            ),
            MismatchKind::Parameters { host, image } => write!(
                f,
                "the parameters of the kernel {kernel} take {host:?} bytes on the host, and \
                 {image:?} on {target}"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mismatches() -> Vec<Mismatch> {
        let kernels = |all: &[(&str, &[u64])]| -> Kernels {
            let owned = |(name, sizes): &(&str, &[u64])| (name.to_string(), sizes.to_vec());
            all.iter().map(owned).collect()
        };
        let host = HostKernels {
            registered: kernels(&[("gone", &[]), ("same", &[8]), ("wider", &[])]),
            unregistered: ["instance".to_owned()].into(),
            undefined: ["malloc".to_owned(), "stubless".to_owned()].into(),
        };
        let image = kernels(&[
            ("same", &[8]),
            ("wider", &[8, 4]),
            ("stubless", &[]),
            ("unused", &[]),
        ]);
        host.mismatches(&[("sm_80".parse().unwrap(), &image)].into())
    }

    #[test]
    fn only_what_the_host_can_launch_must_be_in_an_image() {
        assert_eq!(
            mismatches()
                .iter()
                .map(Mismatch::to_line)
                .collect::<String>(),
            "sm_80 gone missing\nsm_80 wider parameters  8,4\n\
             sm_80 instance missing\nsm_80 stubless unregistered\n"
        );
    }

    #[test]
    #[cfg(feature = "cli")]
    fn a_line_is_read_back() {
        for mismatch in mismatches() {
            let line = mismatch.to_line();
            assert_eq!(Mismatch::from_line(line.trim_end()), Some(mismatch));
        }
    }
}

//! A prebuilt `.gpub` file: an ordinary bundle, followed by the libraries' archives for each host.
//! `docs/bundle-format.md` specifies its properties.

use std::fmt::Write;

use gpu_bundle::Backend;
use gpu_bundle::internal::{Group, ImageRecord, Index};

use crate::inputs::PrebuiltInputs;

const PREFIX: &str = "archive:";

#[derive(Clone, Default)]
pub struct PrebuiltFile {
    /// The index of the bundle that a program embeds. The properties for inputs and archives have
    /// been removed from it.
    pub index: Index,
    pub inputs: PrebuiltInputs,
    image_frames: Vec<u8>,
    pub archives: Vec<Archive>,
}

/// One library, built for one host.
#[derive(Clone)]
pub struct Archive {
    pub library: String,
    pub triple: String,
    pub backend: Backend,
    /// The hash of the library's source names, targets and settings.
    pub settings: String,
    /// The library's own archive, followed by everything that it depends on, in link order.
    pub links: Vec<(String, Link)>,
    /// The oldest versions of the system libraries that it can link with, such as `GLIBC_2.17`.
    pub needs: Vec<String>,
}

#[derive(Clone)]
pub enum Link {
    Static(Frame),
    /// The vendor's static runtime, byte for byte, and the list of the symbols that it defines.
    Runtime {
        archive: Frame,
        symbols: Frame,
    },
    /// A stub with a shared library's symbols and no code. At run time, the program loads the real
    /// library.
    Shared(Frame),
    /// A library that the linker finds by itself.
    System,
}

/// One file, compressed with zstd.
#[derive(Clone, PartialEq)]
pub struct Frame {
    pub stored: Vec<u8>,
    pub raw_bytes: u64,
}

impl PrebuiltFile {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (mut index, bounds) = Index::decode(bytes).map_err(|error| error.to_string())?;
        let frame = |position: &str| {
            let position: usize = position.parse().ok()?;
            Some(Frame {
                raw_bytes: index.groups.get(position)?.raw_bytes,
                stored: bytes[bounds[position]..bounds[position + 1]].to_vec(),
            })
        };
        let mut archives = Vec::new();
        for (key, value) in &index.properties {
            if let Some(name) = key.strip_prefix(PREFIX) {
                archives.push(
                    Archive::parse(name, value, frame)
                        .ok_or(format!("the bundle is damaged: `{key}` cannot be read"))?,
                );
            }
        }
        let image_groups = index
            .images
            .iter()
            .map(|image| image.group + 1)
            .max()
            .unwrap_or(0);
        index.groups.truncate(image_groups);
        let properties = index.properties.iter().map(|(key, value)| (key, value));
        let inputs = PrebuiltInputs::from_properties(properties)
            .map_err(|why| format!("the bundle is damaged: {why}"))?;
        index
            .properties
            .retain(|(key, _)| !key.starts_with(PREFIX) && !PrebuiltInputs::is_property(key));
        Ok(Self {
            index,
            inputs,
            image_frames: bytes[bounds[0]..bounds[image_groups]].to_vec(),
            archives,
        })
    }

    pub fn archive(&self, library: &str, triple: &str) -> Option<&Archive> {
        self.archives
            .iter()
            .find(|each| each.library == library && each.triple == triple)
    }

    /// Reports a renamed package. Internal symbols are derived from the package's name, so a rename
    /// changes the images.
    pub fn change_of_name(&self, package: &str) -> Option<String> {
        let recorded = &self.index.package;
        (recorded != package)
            .then(|| format!("the kernels were built for the package `{recorded}`"))
    }

    /// Removes images from the index. Each is named by its [`Self::label`].
    pub fn leave_out(&mut self, labels: &[String]) {
        let mut images = std::mem::take(&mut self.index.images);
        images.retain(|image| !labels.contains(&self.label(image)));
        self.index.images = images;
    }

    /// `MODULE TARGET`.
    pub fn label(&self, image: &ImageRecord) -> String {
        format!("{} {}", self.index.modules[image.module], image.target)
    }

    /// The bundle that a program embeds.
    pub fn bundle(&self) -> Vec<u8> {
        [&self.index.encode()[..], &self.image_frames].concat()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut index = self.index.clone();
        index.properties.extend(self.inputs.to_properties());
        let mut frames: Vec<&Frame> = Vec::new();
        for archive in &self.archives {
            // Store equal frames once, since several libraries may have the same runtime.
            let value = archive.describe(|frame| {
                let position = frames
                    .iter()
                    .position(|known| *known == frame)
                    .unwrap_or_else(|| {
                        frames.push(frame);
                        frames.len() - 1
                    });
                self.index.groups.len() + position
            });
            index.properties.push((
                format!("{PREFIX}{} {}", archive.library, archive.triple),
                value,
            ));
        }
        index.groups.extend(frames.iter().map(|frame| Group {
            stored_bytes: frame.stored.len() as u64,
            raw_bytes: frame.raw_bytes,
        }));
        let mut bytes = [&index.encode()[..], &self.image_frames].concat();
        for frame in frames {
            bytes.extend_from_slice(&frame.stored);
        }
        bytes
    }
}

impl Archive {
    fn parse(name: &str, value: &str, frame: impl Fn(&str) -> Option<Frame>) -> Option<Self> {
        let (library, triple) = name.split_once(' ')?;
        let mut lines = value.lines();
        let mut head = lines.next()?.split(' ');
        let mut archive = Self {
            library: library.to_owned(),
            triple: triple.to_owned(),
            backend: head.next()?.parse().ok()?,
            settings: head.next()?.to_owned(),
            needs: head.map(str::to_owned).collect(),
            links: Vec::new(),
        };
        for line in lines {
            let (name, link) = match line.split(' ').collect::<Vec<_>>()[..] {
                ["static", name, group] => (name, Link::Static(frame(group)?)),
                ["runtime", name, group, symbols] => (
                    name,
                    Link::Runtime {
                        archive: frame(group)?,
                        symbols: frame(symbols)?,
                    },
                ),
                ["shared", name, group] => (name, Link::Shared(frame(group)?)),
                ["system", name] => (name, Link::System),
                _ => return None,
            };
            // The name is used in a path, so it must not lead to another folder.
            if name.contains(['/', '\\']) {
                return None;
            }
            archive.links.push((name.to_owned(), link));
        }
        Some(archive)
    }

    fn describe<'a>(&'a self, mut group: impl FnMut(&'a Frame) -> usize) -> String {
        let mut text = format!("{} {}", self.backend, self.settings);
        for version in &self.needs {
            write!(text, " {version}").ok();
        }
        for (name, link) in &self.links {
            text += &match link {
                Link::Static(frame) => format!("\nstatic {name} {}", group(frame)),
                Link::Runtime { archive, symbols } => {
                    format!("\nruntime {name} {} {}", group(archive), group(symbols))
                }
                Link::Shared(frame) => format!("\nshared {name} {}", group(frame)),
                Link::System => format!("\nsystem {name}"),
            };
        }
        text
    }

    pub fn frames(&self) -> Vec<&Frame> {
        let mut frames = Vec::new();
        for (_, link) in &self.links {
            match link {
                Link::Static(frame) | Link::Shared(frame) => frames.push(frame),
                Link::Runtime { archive, symbols } => frames.extend([archive, symbols]),
                Link::System => {}
            }
        }
        frames
    }
}

//! Puts a prebuilt library where the linker finds it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use gpu_bundle::internal::checksum;

use crate::file::{Archive, Frame, Link};
use crate::link_folder::{Directive, LinkFolder, link_or_copy};
use crate::seal::seal_archive;

const RUNTIME_SYMBOL_PREFIX: &str = "gpu_build_runtime_";

/// The machine that a program is linked for, and the tools that do it.
pub struct Host<'a> {
    pub triple: &'a str,
    /// `RUSTC_LINKER`, or else `cc` if this is no cross build.
    pub linker: Option<&'a str>,
    /// `OBJCOPY`.
    pub objcopy: Option<&'a str>,
    pub has_static_crt: bool,
}

impl Host<'_> {
    /// The first system library that is too old for `archive`, in a sentence.
    pub fn shortfall(&self, archive: &Archive) -> Option<String> {
        archive.needs.iter().find_map(|version| {
            let name = if version.starts_with("GLIBC_") {
                "libc.so.6"
            } else {
                "libstdc++.so.6"
            };
            let path = self.find_library(name)?;
            // A library names every version that it has ever had.
            let names = fs::read(&path).ok()?;
            let has_it = names
                .split(|byte| *byte == 0)
                .any(|each| each == version.as_bytes());
            let library = &archive.library;
            (!has_it).then(|| {
                format!(
                    "the library `{library}` needs {version}, and {} is older",
                    path.display()
                )
            })
        })
    }

    fn find_library(&self, name: &str) -> Option<PathBuf> {
        let output = Command::new(self.linker?)
            .arg(format!("-print-file-name={name}"))
            .output()
            .ok()?;
        let path = PathBuf::from(String::from_utf8(output.stdout).ok()?.trim());
        path.is_absolute().then_some(path)
    }

    pub fn archive_name(&self, name: &str) -> String {
        if self.triple.ends_with("-msvc") {
            format!("{name}.lib")
        } else {
            format!("lib{name}.a")
        }
    }

    /// Writes all of `archive` into `folder`, and returns what cargo must be told to link it.
    pub fn unpack(
        &self,
        archive: &Archive,
        folder: &Path,
        decompress: impl Fn(&Frame) -> io::Result<Vec<u8>>,
    ) -> io::Result<Vec<Directive>> {
        let library = &archive.library;
        let damaged = || io::Error::other(format!("the library `{library}` is damaged"));
        let [(_, Link::Static(own)), needed @ ..] = &archive.links[..] else {
            return Err(damaged());
        };
        let id = id_of(own);
        let mut links = LinkFolder::new(self, folder, library, &id, link_or_copy)?;
        let mut own = decompress(own)?;
        fs::write(folder.join(self.archive_name(library)), &own)?;
        // Not every release has sealed its libraries, and sealing one twice does no harm.
        if !self.triple.contains("-windows-") {
            own = seal_archive(&own, &id).ok_or_else(damaged)?;
        }

        let unpacked = links.path.clone();
        let path_of = |name: &str| unpacked.join(format!("{name}.unpacked"));
        let write =
            |name: &str, bytes: &[u8]| fs::write(path_of(name), bytes).map(|()| path_of(name));
        // All archives must be edited before any gets a second name, which may be a copy.
        let mut files = vec![write(library, &own)?];
        for (name, link) in needed {
            match link {
                Link::Static(frame) => files.push(write(name, &decompress(frame)?)?),
                Link::Runtime { archive, symbols } => {
                    let runtime = write(name, &decompress(archive)?)?;
                    let symbols = String::from_utf8_lossy(&decompress(symbols)?).into_owned();
                    self.keep_runtime_apart(&runtime, &symbols, &id_of(archive), &files)?;
                }
                Link::Shared(_) | Link::System => {}
            }
        }

        links.add_own(&files[0])?;
        for (name, link) in needed {
            let file = path_of(name);
            match link {
                Link::Static(_) => links.add_static(name, &file)?,
                Link::Runtime { archive, .. } => {
                    links.add_runtime(&format!("{name}_{}", id_of(archive)), &file)?
                }
                Link::Shared(frame) => links.add_shared(name, &decompress(frame)?)?,
                Link::System => self.add_system_library(name, &mut links)?,
            }
        }
        Ok(links.directives)
    }

    /// Gives a runtime's symbols names of its own, here and in its users. A linker would otherwise
    /// bind every crate to one release of the runtime, or find two definitions. The public functions
    /// keep their plain names too, weakly, for Rust code that calls them.
    ///
    /// Each line of `symbols` is a name, and for such a function also its `SECTION:OFFSET`.
    fn keep_runtime_apart(
        &self,
        runtime: &Path,
        symbols: &str,
        id: &str,
        users: &[PathBuf],
    ) -> io::Result<()> {
        let mut renames = String::new();
        let mut aliases = String::new();
        for line in symbols.lines() {
            let (name, place) = line.split_once(' ').unwrap_or((line, ""));
            renames += &format!("--redefine-sym={name}={RUNTIME_SYMBOL_PREFIX}{id}_{name}\n");
            if !place.is_empty() {
                aliases += &format!("--add-symbol={name}={place},weak,function\n");
            }
        }
        let objcopy = self.find_objcopy(runtime)?;
        let edit = |archive: &Path, options: &str| {
            let file = archive.with_extension("options");
            fs::write(&file, options)?;
            run(Command::new(&objcopy)
                .arg(format!("@{}", file.display()))
                .arg(archive))
        };
        edit(runtime, &renames)?;
        edit(runtime, &aliases)?;
        users.iter().try_for_each(|archive| edit(archive, &renames))
    }

    /// The first that can read `archive`. binutils are built for one processor.
    fn find_objcopy(&self, archive: &Path) -> io::Result<String> {
        let prefixed = format!("{}-objcopy", self.triple.replace("-unknown-", "-"));
        let mut names = self
            .objcopy
            .into_iter()
            .chain([&prefixed, "objcopy", "llvm-objcopy"]);
        let found = names.find(|name| run(Command::new(name).arg(archive)).is_ok());
        found.map(str::to_owned).ok_or_else(|| {
            io::Error::other(format!(
                "no objcopy for {} was found: install binutils, or set OBJCOPY",
                self.triple
            ))
        })
    }

    /// A machine with no C++ compiler has that library, but not under the name that `-l` looks for.
    fn add_system_library(&self, name: &str, links: &mut LinkFolder<'_>) -> io::Result<()> {
        if name == "stdc++"
            && !links.is_static_program()
            && self.find_library("libstdc++.so").is_none()
            && let Some(real) = self.find_library("libstdc++.so.6")
        {
            let script = format!("INPUT(\"{}\")\n", real.display());
            return links.add_shared(name, script.as_bytes());
        }
        links.add_system(name)
    }
}

fn id_of(frame: &Frame) -> String {
    format!("{:016x}", checksum(&frame.stored))
}

fn run(command: &mut Command) -> io::Result<()> {
    let output = command.output()?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!(
            "{} failed: {message}",
            command.get_program().display()
        )));
    }
    Ok(())
}

//! Puts a prebuilt library where the linker finds it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use gpu_bundle::internal::checksum;

use crate::file::{Archive, Frame, Link};

const RUNTIME_SYMBOL_PREFIX: &str = "gpu_build_runtime_";

/// The machine that a program is linked for, and the tools that do it.
pub struct Host<'a> {
    pub triple: &'a str,
    /// `RUSTC_LINKER`, or else `cc` if this is no cross build.
    pub linker: Option<&'a str>,
    /// `OBJCOPY`.
    pub objcopy: Option<&'a str>,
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

    /// Writes all of `archive` into `folder`, and returns the values for `rustc-link-lib`.
    pub fn unpack(
        &self,
        archive: &Archive,
        folder: &Path,
        decompress: impl Fn(&Frame) -> io::Result<Vec<u8>>,
    ) -> io::Result<Vec<String>> {
        fs::create_dir_all(folder)?;
        let write = |name: &str, frame: &Frame| -> io::Result<PathBuf> {
            let path = folder.join(name);
            // An earlier build may have left a link to a toolkit's own file there.
            fs::remove_file(&path).ok();
            fs::write(&path, decompress(frame)?)?;
            Ok(path)
        };
        let mut values = Vec::new();
        let mut users_of_runtime = Vec::new();
        for (name, link) in &archive.links {
            values.push(match link {
                Link::Static(frame) => {
                    users_of_runtime.push(write(&self.archive_name(name), frame)?);
                    format!("static={name}")
                }
                Link::Runtime { archive, symbols } => {
                    let id = format!("{:016x}", checksum(&archive.stored));
                    let runtime = write(&self.archive_name(&format!("{name}_{id}")), archive)?;
                    let symbols = String::from_utf8_lossy(&decompress(symbols)?).into_owned();
                    self.keep_runtime_apart(&runtime, &symbols, &id, &users_of_runtime)?;
                    format!("static={name}_{id}")
                }
                // Under the real one's name, `cargo run` would load it.
                Link::Shared(frame) => {
                    write(&format!("libgpu_build_{name}.so"), frame)?;
                    format!("dylib=gpu_build_{name}")
                }
                Link::System => self.system_library(name, folder)?,
            });
        }
        Ok(values)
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
    fn system_library(&self, name: &str, folder: &Path) -> io::Result<String> {
        if name == "stdc++"
            && self.find_library("libstdc++.so").is_none()
            && let Some(real) = self.find_library("libstdc++.so.6")
        {
            fs::write(
                folder.join("libgpu_build_stdc++.so"),
                format!("INPUT(\"{}\")\n", real.display()),
            )?;
            return Ok("dylib=gpu_build_stdc++".to_owned());
        }
        Ok(format!("dylib={name}"))
    }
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

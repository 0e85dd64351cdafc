//! The `cargo::` lines of a build that succeeded.

use std::path::Path;

use gpu_prebuilt::internal::{Archive, Host};

use crate::image::gpub::frames;
use crate::support::error::{Error, Result};
use crate::support::{files, os};
use crate::toolchain::LinkItem;

#[derive(Default)]
pub struct Directives(Vec<(&'static str, String)>);

impl Directives {
    pub fn add(&mut self, key: &'static str, value: String) {
        self.0.push((key, value));
    }

    /// Links the archive `name`, which lies in `folder`, and the `items` that it needs.
    ///
    /// Those are reached through `folder` too. A toolkit's own folder may hold a C or C++ library
    /// as well, which must not take the place of the system's.
    pub fn add_links(&mut self, name: &str, items: &[LinkItem], folder: &Path) -> Result<()> {
        self.add("rustc-link-search", format!("native={}", folder.display()));
        self.add("rustc-link-lib", format!("static={name}"));
        for item in items {
            self.add("rustc-link-lib", make_reachable(item, folder)?);
        }
        Ok(())
    }

    pub fn add_prebuilt_links(
        &mut self,
        archive: &Archive,
        host: &Host<'_>,
        folder: &Path,
    ) -> Result<()> {
        self.add("rustc-link-search", format!("native={}", folder.display()));
        for value in host.unpack(archive, folder, frames::decompress)? {
            self.add("rustc-link-lib", value);
        }
        Ok(())
    }

    #[allow(clippy::print_stdout, reason = "this is how a build script speaks")]
    pub fn print(self) -> Result<()> {
        let mut values = self.0.iter().map(|(_, value)| value);
        if let Some(value) = values.find(|value| value.contains(['\n', '\r'])) {
            return Err(Error::input(format!(
                "{value:?} has a line break, and so cannot be given to cargo"
            )));
        }
        for (key, value) in self.0 {
            println!("cargo::{key}={value}");
        }
        Ok(())
    }
}

/// Lets the linker find a library in `folder`, and returns the kind and name to link it by.
fn make_reachable(item: &LinkItem, folder: &Path) -> Result<String> {
    match item {
        LinkItem::System(name) => Ok(format!("dylib={name}")),
        LinkItem::Static { name, file } => {
            let link = folder.join(file.file_name().unwrap_or_default());
            fs_err::remove_file(&link).ok();
            os::symlink(file, &link)?;
            Ok(format!("static={name}"))
        }
        // Behind a link, a shared library would look for its own dependencies in `folder`. A linker
        // script has no such effect.
        LinkItem::Shared { name, file } => {
            let path = file.display().to_string();
            if path.contains('"') {
                return Err(Error::input(format!(
                    "{path} cannot be linked: its path has a double quote"
                )));
            }
            let script = format!("INPUT(\"{path}\")\n");
            files::write_if_changed(
                &folder.join(format!("libgpu_build_{name}.so")),
                script.as_bytes(),
            )?;
            Ok(format!("dylib=gpu_build_{name}"))
        }
    }
}

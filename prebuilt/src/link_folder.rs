//! Tells rustc how to link one library, and makes the folder in which the linker finds its files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::link::Host;
use crate::shared::archive_name;

/// A key and a value for cargo.
pub type CargoDirective = (&'static str, String);

/// Makes a file available under a second path, as a link or a copy.
pub type Alias = fn(&Path, &Path) -> io::Result<()>;

pub struct LinkFolder<'a> {
    host: &'a Host<'a>,
    library: &'a str,
    pub path: PathBuf,
    /// A unique prefix for archives' names, since rustc and the linker search the folders of all
    /// crates.
    prefix: String,
    alias: Alias,
    pub directives: Vec<CargoDirective>,
}

impl<'a> LinkFolder<'a> {
    /// Creates an empty folder in `parent`. `id` is a hash of the library's contents.
    pub fn new(
        host: &'a Host<'a>,
        parent: &Path,
        library: &'a str,
        id: &str,
        alias: Alias,
    ) -> io::Result<Self> {
        let path = parent.join(format!("{library}.link"));
        if path.exists() {
            fs::remove_dir_all(&path)?;
        }
        fs::create_dir_all(&path)?;
        Ok(Self {
            host,
            library,
            directives: vec![("rustc-link-search", format!("native={}", path.display()))],
            path,
            prefix: format!("gpu_build_{id}"),
            alias,
        })
    }

    /// Links the library's own archive whole. A linker would otherwise leave it out where another
    /// library has the same functions, or where only its static initialisers matter.
    pub fn add_own(&mut self, archive: &Path) -> io::Result<()> {
        // Rust code may also name the library in `#[link(name = ...)]`. Give that name an empty
        // archive, so that no second copy is linked.
        fs::write(self.archive(self.library), "!<arch>\n")?;
        let name = format!("{}_{}", self.prefix, self.library);
        link_or_copy(archive, &self.archive(&name))?;
        self.link("static:+whole-archive", &name);
        Ok(())
    }

    pub fn add_static(&mut self, name: &str, archive: &Path) -> io::Result<()> {
        (self.alias)(archive, &self.archive(name))?;
        self.link("static", name);
        // rustc bundles that archive into the crate's rlib. GNU ld reads the rlib before the
        // library, and does not go back for the symbols that the library needs. So link the archive
        // again after the library.
        let name = format!("{}_{name}", self.prefix);
        (self.alias)(archive, &self.archive(&name))?;
        self.link("static:-bundle", &name);
        Ok(())
    }

    /// Adds a vendor's static runtime.
    pub fn add_runtime(&mut self, name: &str, archive: &Path) -> io::Result<()> {
        self.refuse_static_crt("its runtime loads the driver as a shared library")?;
        self.add_static(name, archive)
    }

    /// `contents` are a stub library, or a linker script that names the real library. The file gets
    /// a name of its own, since `cargo run` would otherwise load it in place of the real library.
    pub fn add_shared(&mut self, name: &str, contents: &[u8]) -> io::Result<()> {
        self.refuse_static_crt(&format!("it needs the shared library {name}"))?;
        fs::write(self.path.join(format!("libgpu_build_{name}.so")), contents)?;
        self.link("dylib", &format!("gpu_build_{name}"));
        Ok(())
    }

    /// Adds a library that the linker finds by itself.
    pub fn add_system(&mut self, name: &str) -> io::Result<()> {
        if !self.is_static_program() {
            self.link("dylib", name);
            return Ok(());
        }
        // rustc refuses a link modifier on a name that is given twice. So each library reaches the
        // system library through a linker script with a unique name.
        let script = format!("{}_{name}", self.prefix);
        fs::write(self.archive(&script), format!("INPUT(-l{name})\n"))?;
        self.link("static:-bundle", &script);
        Ok(())
    }

    /// With MSVC, `crt-static` concerns only the C library.
    pub fn is_static_program(&self) -> bool {
        self.host.has_static_crt && !self.host.triple.contains("-windows-")
    }

    fn refuse_static_crt(&self, reason: &str) -> io::Result<()> {
        if !self.is_static_program() {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "the library `{}` cannot be linked with `crt-static`: {reason}\n\
             help: build with `-C target-feature=-crt-static` in RUSTFLAGS",
            self.library
        )))
    }

    fn archive(&self, name: &str) -> PathBuf {
        self.path.join(archive_name(name, self.host.triple))
    }

    fn link(&mut self, kind: &str, name: &str) {
        let value = format!("{kind}={name}");
        self.directives.push(("rustc-link-lib", value));
    }
}

/// Not every file system has hard links.
pub fn link_or_copy(file: &Path, alias: &Path) -> io::Result<()> {
    fs::hard_link(file, alias).or_else(|_| fs::copy(file, alias).map(drop))
}

/// Whether cargo is building a program with a static C runtime. `variable` reads one of cargo's
/// variables for build scripts.
pub fn has_static_crt(variable: impl Fn(&str) -> Option<String>) -> bool {
    let value = |name: &str| variable(name).unwrap_or_default();
    let mut features = value("CARGO_CFG_TARGET_FEATURE");
    // musl is static by default, but cargo does not report that.
    if value("TARGET").contains("-unknown-linux-musl")
        && !value("CARGO_ENCODED_RUSTFLAGS").contains("-crt-static")
    {
        features += ",crt-static";
    }
    features.split(',').any(|feature| feature == "crt-static")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn musl_is_static_unless_a_flag_says_otherwise() {
        let check = |target: &str, features: &str, flags: &str| {
            has_static_crt(|name| match name {
                "TARGET" => Some(format!("x86_64-unknown-linux-{target}")),
                "CARGO_CFG_TARGET_FEATURE" => Some(features.to_owned()),
                _ => Some(flags.to_owned()),
            })
        };
        assert!(!check("gnu", "sse2", ""));
        assert!(check("gnu", "crt-static,sse2", ""));
        assert!(check("musl", "sse2", ""));
        assert!(!check("musl", "sse2", "-Ctarget-feature=-crt-static"));
    }
}

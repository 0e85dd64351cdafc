//! Makes one object of a library's relocatable code.
//!
//! A linker takes only those members of an archive that it needs, but a device link must be
//! registered whole. In one object, its own symbols can also be renamed for its library, so that
//! two libraries live in one program.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::JobContext;
use crate::image::relocatable;
use crate::job::{Action, Arg, Command, Compiler, Output, Recipe, Roots, SourceUse, Step};
use crate::plan::LibraryPlan;
use crate::support::error::{Error, Result};
use crate::support::hash::Hash;
use crate::support::text;

pub const OBJECT: &str = "linked.o";
const MERGED: &str = "merged.o";
const RENAMES: &str = "renames.txt";

pub struct Merger {
    linker: PathBuf,
    objcopy: PathBuf,
    /// It ends the name of each private symbol.
    suffix: String,
    identity: Hash,
}

impl Merger {
    pub fn new(library: &LibraryPlan, context: &JobContext<'_>) -> Result<Self> {
        if context.host.platform.is_msvc() {
            return Err(Error::input(format!(
                "the library `{}` needs relocatable device code, which is not supported with MSVC",
                library.name
            )));
        }
        let probe = context.probe;
        let linker = context.host.binutil("ld", probe.env)?;
        let objcopy = context.host.binutil("objcopy", probe.env)?;
        Ok(Self {
            identity: probe.hash_files(&[linker.clone(), objcopy.clone()].into())?,
            suffix: Hash::of(&context.scope_of(library)).short(),
            linker,
            objcopy,
        })
    }

    /// A recipe for [`Self::step`] to end.
    pub fn recipe(&self, compiler: &Arc<Compiler>) -> Recipe {
        let mut recipe = Recipe::new(compiler, Roots::new(&compiler.roots, &[]));
        recipe.salt = format!("{} {}", self.identity, self.suffix);
        recipe
    }

    /// The step that merges `objects` into [`OBJECT`]. All that they take from `runtime`, an
    /// archive, is private.
    pub fn step(&self, objects: Vec<String>, runtime: Option<&Path>) -> Step {
        let merge = Command::new(&self.linker)
            .arg("-r")
            .args(objects.iter().map(|name| Arg::job_file(name)))
            .args(runtime.map(|path| Arg::path(path.to_string_lossy())))
            .output(MERGED);
        let rename = Command::new(&self.objcopy)
            .arg(Arg::job_file_after("--redefine-syms=", RENAMES))
            .args([Arg::job_file(MERGED), Arg::job_file(OBJECT)]);
        let suffix = self.suffix.clone();
        let own_objects = objects.clone();
        let list = move |folder: &Path| write_renames(folder, &own_objects, &suffix);
        Step {
            actions: vec![
                Action::Run(merge),
                Action::call("list the private symbols", list),
                Action::Run(rename),
            ],
            sources: SourceUse::None,
            reads: objects,
            writes: vec![Output::file(OBJECT)],
        }
    }
}

fn write_renames(folder: &Path, own_objects: &[String], suffix: &str) -> Result<()> {
    let merged = fs_err::read(folder.join(MERGED))?;
    let mut own = BTreeSet::new();
    for name in own_objects {
        own.extend(relocatable::defined_symbols(&fs_err::read(
            folder.join(name),
        )?)?);
    }
    let mut private = relocatable::private_symbols(&merged)?;
    private.extend(
        relocatable::defined_symbols(&merged)?
            .difference(&own)
            .cloned(),
    );
    let lines = private
        .iter()
        .map(|name| format!("{name} {name}.{suffix}\n"));
    Ok(fs_err::write(
        folder.join(RENAMES),
        text::strings(lines).concat(),
    )?)
}

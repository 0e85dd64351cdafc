//! Compares the file of bindings with what a build has compiled. The build may have fewer targets
//! and features than the file was written for, or others.

mod libraries;
mod modules;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpu_bundle::Target;

pub use self::libraries::check_fallbacks;
use super::read::{BindingsFile, BoundModule};
use super::{COMMAND, Constant, Interfaces, module_identifier};
use crate::signature::{Difference, Renamed, Verdict};
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;

const MOST_SHOWN: usize = 20;

/// The error for a library that has bindings and is built for Windows.
pub fn undescribed(library: &str) -> Error {
    Error::input(format!(
        "the library `{library}` cannot have bindings on Windows, where no compiler describes its \
         functions"
    ))
    .help("move it to a package that has no `bindings`, and declare its functions by hand")
    .help(
        "or leave it out there, with a rule that has `platform = 'cfg(windows)'` and `skip = true`",
    )
}

/// `path` is relative to the package at `root`.
pub fn check(
    root: &Path,
    path: &Path,
    interfaces: &Interfaces,
    reporter: &mut dyn Reporter,
) -> Result<()> {
    let stale = || {
        Error::check(format!("{} does not match the kernels", path.display()))
            .help(format!("run `{COMMAND}`, with the features of this build"))
    };
    let code =
        fs_err::read_to_string(root.join(path)).map_err(|error| stale().note(error.to_string()))?;
    let file = BindingsFile::parse(&code)
        .map_err(|line| stale().note(format!("its line {line} has been edited")))?;

    let mut mismatches = Mismatches::default();
    let mut names = BTreeSet::new();
    let empty = BoundModule::default();
    for module in &interfaces.modules {
        let name = module_identifier(&module.name);
        let bound = file.modules.get(&name).unwrap_or(&empty);
        modules::compare(&file, bound, module, interfaces.is_authors, &mut mismatches);
        names.insert(name);
    }
    for library in &interfaces.libraries {
        let name = interfaces.library_identifier(library);
        match file.modules.get(&name) {
            Some(bound) if library.is_undescribed && !bound.functions.is_empty() => {
                return Err(undescribed(&library.name).note(format!(
                    "the declarations in {} were made for another system, where `long`, \
                     `wchar_t`, bit fields and the passing of structs differ",
                    path.display()
                )));
            }
            Some(bound) => {
                check_fallbacks(library)?;
                libraries::compare(bound, library, interfaces.is_authors, &mut mismatches);
            }
            // The crate declares the functions by hand, which is no mistake.
            None if interfaces.is_authors && !library.sources.is_empty() => {
                let name = &library.name;
                let sentence = format!("the bindings lack the library `{name}`; run `{COMMAND}`");
                mismatches.warnings.add(sentence, None);
            }
            None => {}
        }
        names.insert(name);
    }
    for name in file.modules.keys().filter(|name| !names.contains(*name)) {
        let sentence = format!("the module `{name}` is gone");
        mismatches.errors.add(sentence, None);
    }

    for sentence in mismatches.warnings.shown() {
        reporter.warn(sentence);
    }
    let notes = mismatches.errors.shown();
    if notes.is_empty() {
        Ok(())
    } else {
        Err(stale().notes(notes))
    }
}

/// Refuses a macro of `-D` if the file has a constant of its name with another value. A file that
/// cannot be read is left to [`check`].
pub fn check_defines(root: &Path, path: &Path, defines: &BTreeMap<String, String>) -> Result<()> {
    let code = (!defines.is_empty()).then(|| fs_err::read_to_string(root.join(path)).ok());
    let Some(file) = code.flatten().and_then(|it| BindingsFile::parse(&it).ok()) else {
        return Ok(());
    };
    let of_modules = file.modules.values().flat_map(|it| &it.constants);
    for (name, constant) in file.constants.iter().chain(of_modules) {
        if let Some(value) = defines.get(name)
            && Constant::parse(value).as_ref() != Some(constant)
        {
            let message = format!(
                "`-D` would give the kernels {name}={value}, but `{name}` is {} in {}",
                constant.literal,
                path.display()
            );
            return Err(Error::check(message).help(format!(
                "run `{COMMAND} -D {name}={value}` first, and `{COMMAND}` when you are done; \
                 `inspect` and `asm` build no Rust, and need neither"
            )));
        }
    }
    Ok(())
}

#[derive(Default)]
struct Mismatches {
    errors: Sentences,
    warnings: Sentences,
}

/// Each sentence has the targets that it is true of.
#[derive(Default)]
struct Sentences(BTreeMap<String, BTreeSet<Target>>);

impl Mismatches {
    fn errors_if(&mut self, is_error: bool) -> &mut Sentences {
        if is_error {
            &mut self.errors
        } else {
            &mut self.warnings
        }
    }

    /// Two types with the same fields may still mean different things. The file has a type's name
    /// for one target, so that name is wrong only if it is wrong in every one of the `verdicts`.
    fn add_renamed_types(
        &mut self,
        title: &str,
        bound: &BoundModule,
        verdicts: impl Iterator<Item = Verdict>,
    ) {
        let unexplained = verdicts.flatten().map(|renamed| &renamed - &bound.renamed);
        for Renamed { known, seen } in unexplained.min_by_key(BTreeSet::len).unwrap_or_default() {
            let sentence = format!("{title}: it takes `{known}` in the bindings, but now `{seen}`");
            self.errors.add(sentence, None);
        }
    }
}

impl Sentences {
    fn add(&mut self, sentence: String, target: Option<Target>) {
        self.0.entry(sentence).or_default().extend(target);
    }

    fn shown(&self) -> Vec<String> {
        let sentence = |(text, targets): (&String, &BTreeSet<Target>)| match targets.len() {
            0 => text.clone(),
            _ => format!("{text} for {}", text::short_list(targets)),
        };
        let mut shown: Vec<String> = self.0.iter().take(MOST_SHOWN).map(sentence).collect();
        let more = self.0.len() - shown.len();
        shown.extend((more > 0).then(|| format!("and {more} more")));
        shown
    }
}

fn in_the_file(difference: &Difference) -> String {
    let Difference {
        subject,
        known,
        seen,
    } = difference;
    format!("{subject} {known} in the bindings, but now {seen}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bindings::CompiledLibrary;
    use crate::support::event::Silent;

    #[test]
    fn a_librarys_declarations_are_not_used_where_nothing_can_check_them() {
        let check_as = |is_undescribed| {
            let interfaces = Interfaces {
                modules: Vec::new(),
                libraries: vec![CompiledLibrary {
                    name: "launchers".to_owned(),
                    sources: Vec::new(),
                    unused_fallbacks: Vec::new(),
                    is_complete: false,
                    is_undescribed,
                }],
                is_authors: false,
            };
            let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels");
            let result = check(
                &root,
                Path::new("src/bindings.rs"),
                &interfaces,
                &mut Silent,
            );
            result.is_err_and(|error| error.to_string().contains("bindings on Windows"))
        };
        assert!(check_as(true) && !check_as(false));
    }
}

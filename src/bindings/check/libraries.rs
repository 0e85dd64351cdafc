//! Compares a library's functions with their declarations, and with their fallbacks.

use std::collections::BTreeSet;

use super::{Mismatches, Sentences, in_the_file};
use crate::bindings::read::BoundModule;
use crate::bindings::{CompiledFallback, CompiledLibrary, CompiledSource};
use crate::signature::{Comparison, Difference, Unbindable};
use crate::support::error::{Error, Result};
use crate::support::text;

pub fn compare(
    bound: &BoundModule,
    library: &CompiledLibrary,
    is_authors: bool,
    mismatches: &mut Mismatches,
) {
    for source in &library.sources {
        compare_source(bound, source, is_authors, mismatches);
    }
    let is_defined = |name: &String| {
        let mut sources = library.sources.iter();
        sources.any(|source| source.functions.by_name.contains_key(name))
    };
    for name in bound.functions.keys() {
        if library.is_complete && !is_defined(name) {
            let sentence = format!("the function `{name}` is gone");
            mismatches.errors.add(sentence, None);
        }
    }
}

fn compare_source(
    bound: &BoundModule,
    source: &CompiledSource,
    is_authors: bool,
    mismatches: &mut Mismatches,
) {
    let path = source.path.display();
    let comparison = if source.is_fallback {
        Comparison::with_fallback
    } else {
        Comparison::on_host
    };
    for (name, function) in &source.functions.by_name {
        let title = format!("the function `{name}`");
        let sentence = match (bound.functions.get(name), function) {
            (Some(declared), Ok(function)) => {
                let comparison = comparison(&bound.types, &source.functions.types);
                let verdict = comparison.functions(declared, function);
                let Err(difference) = verdict else {
                    if is_authors && !source.is_fallback {
                        mismatches.add_renamed_types(&title, bound, [verdict].into_iter());
                    }
                    continue;
                };
                format!("{title}: {} in {path}", in_the_file(&difference))
            }
            // The author's compiler has described what this one does not.
            (Some(_), Err(Unbindable::Undescribed)) if !is_authors => continue,
            (Some(_), Err(why)) => format!("{title} of {path} can no longer be bound: {why}"),
            (None, Ok(_)) if is_authors && !source.is_fallback => {
                if !bound.left_out.contains(name) {
                    let sentence = format!("the bindings lack `{name}`, which {path} defines");
                    mismatches
                        .errors_if(source.must_be_bound)
                        .add(sentence, None);
                }
                continue;
            }
            (None, _) => continue,
        };
        mismatches.errors.add(sentence, None);
    }
}

/// Refuses a fallback with which a program that works today would not link, or would pass wrong
/// arguments.
pub fn check_fallbacks(library: &CompiledLibrary) -> Result<()> {
    let mut differing = Sentences::default();
    let mut missing = Sentences::default();
    let mut files = BTreeSet::new();
    for fallback in &library.unused_fallbacks {
        let before = differing.0.len() + missing.0.len();
        for position in &fallback.replaced {
            let source = &library.sources[*position];
            compare_with_fallback(source, fallback, &mut differing, &mut missing);
        }
        if differing.0.len() + missing.0.len() > before {
            files.extend(fallback.files.iter().map(|file| &file.path));
        }
    }
    if files.is_empty() {
        return Ok(());
    }
    let files = text::list(files.iter().map(|path| path.display()));
    let message = format!("the fallback {files} does not match the sources that it replaces");
    let error = Error::check(message)
        .notes(differing.shown())
        .notes(missing.shown())
        .help("give the fallback each of their functions, with the same signature");
    Err(if missing.0.is_empty() {
        error
    } else {
        error.help(
            "to leave a function out, give the rule a `cfg` key, and put the Rust that calls the \
             function under that cfg",
        )
    })
}

fn compare_with_fallback(
    source: &CompiledSource,
    fallback: &CompiledFallback,
    differing: &mut Sentences,
    missing: &mut Sentences,
) {
    let path = source.path.display();
    for (name, function) in &source.functions.by_name {
        let Ok(function) = function else {
            continue;
        };
        let mut files = fallback.files.iter().map(|file| &file.functions);
        let found = files.find_map(|all| Some((all.by_name.get(name)?, &all.types)));
        let clause = match found {
            Some((Ok(other), types)) => {
                let comparison = Comparison::with_fallback(&source.functions.types, types);
                let Err(Difference {
                    subject,
                    known,
                    seen,
                }) = comparison.functions(function, other)
                else {
                    continue;
                };
                format!("{subject} {known} in {path}, and {seen} in the fallback")
            }
            Some((Err(why), _)) => format!("in the fallback, {why}"),
            None if fallback.has_cfg => continue,
            None => {
                missing.add(format!("it lacks `{name}`, which {path} defines"), None);
                continue;
            }
        };
        differing.add(format!("the function `{name}`: {clause}"), None);
    }
}

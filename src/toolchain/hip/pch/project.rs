//! The checks of a project's own header, which the key `precompile` names.
//!
//! Clang 21's `ASTWriter` leaves this state out of a PCH:
//!
//! | lost | what would go wrong | guard |
//! |---|---|---|
//! | `CUDADeviceVarODRUsedByHost` | a `static` or `inline` device variable that the header's host code uses is folded away | [`add_probe`] |
//! | `CUDAExternalDeviceDeclODRUsedByHost` | in relocatable code, a kernel or variable that it uses is not linked | the same |
//! | `CUDAImplicitHostDeviceFunUsedByDevice` | a function is not emitted | its flag is in no table, so there is no PCH |
//! | `MangleNumberingContexts` | a source's lambda gets the name of the header's, and runs that one's code | [`super::lambdas`] |
//! | the order in which unnamed types got their numbers | two instances of a template swap their symbols | the engine compiles again if an output has such a symbol |
//! | the stacks of `push_macro` | the source's `pop_macro` does nothing | no header with that word is precompiled |
//! | what `redefine_extname`, `clang section` and `GCC visibility` have set | the source's symbols get other names, sections or visibility | [`keeps_pragma`] |
//! | relative paths | `__PRETTY_FUNCTION__` names the header's lambda by an absolute path | [`path_maps`] |
//! | `DeviceDeferredDiags` | an error in a `__host__ __device__` function shows only in the link, if at all | none |
//!
//! A PCH also instantiates templates at its own end, and not at the source's. Neither that nor the
//! last row can be guarded, which is why this takes a key.

use std::path::{Path, PathBuf};

use super::super::clang::PREPROCESSED;
use crate::job::preprocessed::{Line, lines};
use crate::job::{
    Action, Arg, Command, PCH, PchCondition, ProjectHeader, Recipe, Step, StepOutput,
};
use crate::support::hash::Hash;
use crate::support::text::identifiers;
use crate::support::{files, os};

const DIGEST: &str = "digest.txt";
const VERDICT: &str = "verdict.txt";

pub fn include_line(header: &ProjectHeader) -> String {
    format!("#include \"{}\"\n", split(header).1)
}

/// With these, clang spells the header's path as it has for the source.
pub fn search_args(header: &ProjectHeader) -> [Arg; 2] {
    ["-iquote".into(), Arg::path(split(header).0)]
}

/// A PCH makes each file's path absolute. With these, a compile spells the paths as it does without.
pub fn path_maps(header: &ProjectHeader, package: &Path) -> Vec<String> {
    let package = os::real_path(package).unwrap_or_else(|_| package.to_owned());
    let relative = header.files.iter().filter(|it| Path::new(it).is_relative());
    let maps = relative.filter_map(|file| {
        let absolute = PathBuf::from_iter(package.join(file).components());
        // Clang splits the flag's value at its first `=`.
        let absolute = absolute.to_str().filter(|it| !it.contains('='))?;
        Some(format!("-fmacro-prefix-map={absolute}={file}"))
    });
    maps.collect()
}

/// Whether a pragma is known to act the same from a PCH. `pragma` is the text after `#pragma`.
pub fn keeps_pragma(pragma: &str) -> bool {
    let mut words = identifiers(pragma).skip_while(|it| ["clang", "GCC"].contains(it));
    let word = words.next().unwrap_or_default();
    let ends_within_the_header = ["unroll", "nounroll", "loop", "ivdep", "attribute", "once"];
    let is_for_messages = ["diagnostic", "message", "warning", "system_header"];
    let is_saved = [
        "pack",
        "fp",
        "STDC",
        "float_control",
        "force_cuda_host_device",
    ];
    let is_ignored = ["region", "endregion", "hd_warning_disable"];
    word.starts_with("nv_")
        || [
            &ends_within_the_header[..],
            &is_for_messages,
            &is_saved,
            &is_ignored,
        ]
        .iter()
        .any(|known| known.contains(&word))
}

fn split(header: &ProjectHeader) -> (&str, &str) {
    header.path.rsplit_once('/').unwrap_or((".", &header.path))
}

/// A hash of the code and the macros that a header has expanded to, and of the files that they are in.
pub fn digest(text: &[u8], path: &str) -> Hash {
    let is_start =
        |line: &Line<'_>| matches!(line, Line::Marker(it) if it.enters() && it.file == path);
    let mut kept = Vec::with_capacity(text.len());
    let (mut depth, mut file, mut last_file) = (0, "", "");
    for (bytes, line) in lines(text).skip_while(|(_, line)| !is_start(line)) {
        match line {
            Line::Marker(marker) => {
                depth += i32::from(marker.enters()) - i32::from(marker.returns());
                file = marker.file;
                if depth == 0 {
                    break;
                }
            }
            // Whether clang enters a file that its guard then skips depends on the prelude.
            Line::Code | Line::Macro(_) | Line::Pragma(_) => {
                if std::mem::replace(&mut last_file, file) != file {
                    kept.extend_from_slice(file.as_bytes());
                }
                kept.extend_from_slice(bytes);
            }
            Line::Blank | Line::Include(_) => {}
        }
    }
    Hash::of_bytes(&kept)
}

pub fn add_digest(step: &mut Step, header: &ProjectHeader) {
    let path = header.path.clone();
    step.actions
        .push(Action::call("digest the header", move |folder| {
            let text = fs_err::read(folder.join(PREPROCESSED))?;
            Ok(files::write(
                folder.join(DIGEST),
                digest(&text, &path).to_string(),
            )?)
        }));
    step.writes.push(StepOutput::file(DIGEST));
}

/// Compiles the header alone, with and without its PCH. A device pass emits each variable that host
/// code has used, whether or not that code is emitted, so the two differ if the PCH has lost one.
pub fn add_probe(step: &mut Step, compile: Command) {
    const OUTPUTS: [&str; 2] = ["plain.s", "precompiled.s"];
    let plain = compile.args(["-w", "-cuid=probe"]);
    let with_pch = plain.clone().arg("-include-pch").arg(Arg::job_file(PCH));
    let compare = |folder: &Path| {
        let is_same =
            fs_err::read(folder.join(OUTPUTS[0]))? == fs_err::read(folder.join(OUTPUTS[1]))?;
        Ok(files::write(folder.join(VERDICT), is_same.to_string())?)
    };
    step.actions.extend([
        Action::Run(plain.output(OUTPUTS[0])),
        Action::Run(with_pch.output(OUTPUTS[1])),
        Action::call("compare the code", compare),
    ]);
    step.writes.push(StepOutput::file(VERDICT));
}

pub fn has_the_same_text(recipe: Recipe, header: &ProjectHeader) -> PchCondition {
    PchCondition {
        recipe,
        file: DIGEST,
        contents: header.digest.to_string(),
        objection: "its text depends on what the source has before it",
    }
}

pub fn gives_the_same_code(recipe: Recipe) -> PchCondition {
    PchCondition {
        recipe,
        file: VERDICT,
        contents: true.to_string(),
        objection: "precompiling would change its code, as happens if its host code uses a device variable",
    }
}

//! Hashes a source's preprocessed host code, to tell whether two sets of settings give the same
//! text.

use std::collections::BTreeSet;
use std::path::Path;

use crate::job::preprocessed::{Line, lines, macro_name, reachable_macros};
use crate::job::{Action, Artifact, Jobs, Part, Recipe, Scan, SourceUse, Step, StepOutput};
use crate::support::files;
use crate::support::hash::Hash;
use crate::support::text::identifiers;

const DIGEST: &str = "host-text";

/// Adds a job that writes a hash of the text that `scan` produces.
pub fn add_digest(source: &Path, mut recipe: Recipe, scan: Scan, jobs: &mut Jobs) -> Artifact {
    let preprocessed = scan.output.clone();
    let write = move |folder: &Path| {
        let digest = digest(&fs_err::read(folder.join(&preprocessed))?);
        Ok(files::write(folder.join(DIGEST), digest.to_string())?)
    };
    recipe.scans = vec![scan];
    recipe.steps = vec![Step {
        actions: vec![Action::call("digest the host's text", write)],
        sources: SourceUse::All,
        writes: vec![StepOutput::file(DIGEST)],
        ..Step::default()
    }];
    jobs.add(source, vec![Part::HostText], recipe).file(DIGEST)
}

/// A macro's definition counts only if a pragma names it, since pragmas are left unexpanded.
fn digest(text: &[u8]) -> Hash {
    let mut code = Vec::with_capacity(text.len());
    let mut macros = Vec::new();
    let mut in_pragmas = BTreeSet::new();
    for (line, kind) in lines(text) {
        match kind {
            Line::Code => code.extend_from_slice(line),
            Line::Pragma(words) => {
                code.extend_from_slice(line);
                in_pragmas.extend(identifiers(words));
            }
            Line::Macro(definition) => macros.push(definition),
            Line::Blank | Line::Marker(_) | Line::Include(_) => {}
        }
    }
    let used = reachable_macros(in_pragmas, macros.iter().copied());
    macros.retain(|definition| used.contains(macro_name(definition)));
    Hash::of(&(Hash::of_bytes(&code), macros))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn depends_on_n(text: &str) -> bool {
        digest(text.replace('N', "1").as_bytes()) != digest(text.replace('N', "2").as_bytes())
    }

    #[test]
    fn code_and_pragmas_count_and_unused_macros_do_not() {
        assert!(depends_on_n("int f() { return N; }\n"));
        assert!(depends_on_n("#pragma pack(N)\n"));
        assert!(depends_on_n("#define A N\n#define B A\n#pragma pack(B)\n"));
        assert!(!depends_on_n(
            "# N \"l.cu\"\n#define A N\n#pragma pack(4)\n"
        ));
    }
}

//! Runs clang once more for a source's debug information, with its optimiser off. An image that is
//! compiled with `-g` has other code, so the two cannot come from one run.
//!
//! The targets of a source share that run when their preprocessed texts declare the same types.

use gpu_bundle::Target;

use super::clang::Clang;
use crate::job::preprocessed::{Line, Marker, lines};
use crate::job::{Action, KeyScope, Recipe, Roots, Sharing, SourceUse, Step, StepOutput};
use crate::signature::debug_info;
use crate::support::hash::Hash;
use crate::support::os::find_bytes;
use crate::toolchain::options::Shortcut;
use crate::toolchain::options::flags::Flags;
use crate::toolchain::signatures::{DESCRIBED, read_text, save};

const IR: &str = "described.ll";

pub fn add_step(recipe: &mut Recipe, clang: &Clang<'_>, flags: &Flags, target: Target) {
    // Without `-fstandalone-debug`, a struct that has a constructor has no fields.
    let command = clang
        .with_source(clang.device_pass(flags, target), flags)
        .args(["-S", "-emit-llvm", "-g", "-fstandalone-debug"])
        .args([
            "-Xclang",
            "-disable-llvm-passes",
            "-w",
            "-Qunused-arguments",
        ])
        .output(IR);
    let read = Action::call("read debug information", |folder| {
        let signatures = debug_info::read_kernels(&read_text(&folder.join(IR))?);
        save(&signatures, &folder.join(DESCRIBED))
    });
    let mut step = Step::compile(command, StepOutput::file(DESCRIBED));
    step.actions.push(read);
    if flags.allows(Shortcut::EarlyCutoff) {
        let for_any_target = clang.base.clone().args(flags.args(|_| true));
        let key = for_any_target.key(&recipe.roots, KeyScope::Everything);
        step.sources = SourceUse::Types(Hash::of(&key));
        recipe.sharing = Some(Sharing {
            step: recipe.steps.len(),
            digest: digest_types,
            compiles_scanned_text: false,
            leaders: Vec::new(),
        });
    }
    recipe.steps.push(step);
}

/// HIP's runtime has other function bodies for each target. Of its headers only the lines count
/// that could give a type another meaning.
fn digest_types(text: &[u8], roots: &Roots) -> Hash {
    const DECLARES: [&str; 4] = ["constexpr", "typedef", "using", "static const"];
    let has = |text: &[u8], words: &str| find_bytes(text, words.as_bytes()).is_some();
    let mut kept = Vec::new();
    let mut wave_size: &[u8] = &[];
    let mut is_runtime = false;
    for (line, kind) in lines(text) {
        match kind {
            Line::Marker(marker) => is_runtime = is_of_runtime(marker, roots),
            // A pragma may name a macro, which is not expanded here.
            Line::Code | Line::Macro(_) | Line::Pragma(_) if !is_runtime => {
                kept.extend_from_slice(line)
            }
            Line::Code if has(line, "constexpr int warpSize =") => wave_size = line,
            Line::Code if DECLARES.iter().any(|word| has(line, word)) => {
                kept.extend_from_slice(line)
            }
            _ => {}
        }
    }
    // Before HIP 7 it is a constant, on which only a text that names it can depend.
    if has(&kept, "warpSize") {
        kept.extend_from_slice(wave_size);
    }
    Hash::of_bytes(&kept)
}

fn is_of_runtime(marker: Marker<'_>, roots: &Roots) -> bool {
    let file = marker.file;
    let has_its_name = file.contains("/hip/") || file.contains("/__clang_");
    !marker.is_real_file() || (has_its_name && roots.is_toolchain(&roots.portable(file)))
}

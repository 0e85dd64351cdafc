//! Has nvcc's front end write the C to which it lowers device code. That leaves its PTX as it is.

use std::path::Path;

use gpu_bundle::Target;

use super::nvcc::PREPROCESSED;
use crate::job::preprocessed::{Line, lines};
use crate::job::{Action, Arg, Command, Roots, Step, StepOutput};
use crate::signature::lowered_c;
use crate::support::error::Result;
use crate::toolchain::signatures::{DESCRIBED, contents_of, read_text, save};

const LOWERED: &str = "lowered.gpu";
const STUBS: &str = "lowered.stub.c";

/// The flag that makes the front end write [`LOWERED`].
pub fn lowering_flag() -> Arg {
    // cicc writes none of these three files unless it is asked for all.
    Arg::around_job_folder(vec![
        "-Xcicc=--gen_device_file_name,".to_owned(),
        format!("/{LOWERED},--stub_file_name,"),
        format!("/{STUBS},--gen_c_file_name,"),
        "/lowered.c".to_owned(),
    ])
}

/// The step that runs `front_end`, which has the [`lowering_flag`] and writes `ptx`, and then reads
/// the kernels' signatures.
pub fn describing_step(front_end: Command, ptx: StepOutput, target: Target, roots: &Roots) -> Step {
    let ptx_name = ptx.name.clone();
    let roots = roots.clone();
    let mut step = Step::compile(front_end, ptx);
    step.actions
        .push(Action::call("read lowered C", move |folder| {
            let (kernels, variables) = contents_of(&folder.join(&ptx_name), target)?;
            let signatures = lowered_c::read(&lowered_c::FrontEndOutput {
                lowered: &read_text(&folder.join(LOWERED))?,
                users_lowered: &users_code(&folder.join(LOWERED), &roots)?,
                stubs: &read_text(&folder.join(STUBS))?,
                source: &users_code(&folder.join(PREPROCESSED), &roots)?,
                kernels: &kernels,
                variables: &variables,
            });
            save(&signatures, &folder.join(DESCRIBED))
        }));
    step.writes.push(StepOutput::file(DESCRIBED));
    step
}

/// The lines of a text that come from outside the toolkit. A scan with MSVC leaves no text.
fn users_code(preprocessed: &Path, roots: &Roots) -> Result<String> {
    let mut code = String::new();
    if !preprocessed.exists() {
        return Ok(code);
    }
    let mut is_users = true;
    for (line, kind) in lines(&fs_err::read(preprocessed)?) {
        match kind {
            Line::Marker(marker) => is_users = !roots.is_toolchain(&roots.portable(marker.file)),
            Line::Code if is_users => code += &String::from_utf8_lossy(line),
            _ => {}
        }
    }
    Ok(code)
}

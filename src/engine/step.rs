//! Runs one step's actions, through the user's wrapper if there is one, and reads its outputs back.
//! Nothing here touches the cache.

use gpu_bundle::Backend;

use super::command::{Fault, wrote_nothing};
use super::run::Run;
use crate::image::unlinked::{self, ObjectKind};
use crate::image::{self, agreement};
use crate::job::{Action, Command, Expected, Step, Wrapper, Wrapping};
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::support::hash::Hash;

/// A step that is about to run.
#[derive(Clone, Copy)]
pub struct Execution<'a> {
    pub step: &'a Step,
    /// Absent if the result must not be cached, by us or by a wrapper.
    pub cache_key: Option<Hash>,
    /// Whether the preprocessed text shows all that the compiler would see in the sources.
    pub is_text_enough: bool,
    pub extra_args: &'a [&'a str],
}

/// What a step has written and printed.
pub struct Made {
    pub files: Vec<(String, Vec<u8>)>,
    pub log: String,
    /// Whether a file that may hold kernels has none, or none for one of its targets.
    pub lacks_kernels: bool,
}

/// A way to run a step's commands. If a worker fails, the step takes the next one.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// Through the wrapper, with the commands that are meant for a worker.
    Worker,
    Wrapper,
    Direct,
}

impl Run<'_> {
    pub fn make(&mut self, execution: Execution<'_>) -> Result<Made, Fault> {
        let is_wrapped = execution.cache_key.is_some() && execution.step.is_wrappable();
        match self.engine.wrapper.filter(|_| is_wrapped) {
            Some(wrapper) => self.make_through(wrapper, execution),
            None => self.make_by(Route::Direct, execution),
        }
    }

    fn make_through(&mut self, wrapper: &Wrapper, execution: Execution<'_>) -> Result<Made, Fault> {
        let is_for_worker = |it: &Wrapping| matches!(it, Wrapping::LocalOr(..));
        let may_go = execution.is_text_enough && execution.step.wrappings().any(is_for_worker);
        let worker = may_go.then_some(Route::Worker);
        for route in worker.into_iter().chain([Route::Wrapper]) {
            match self.make_by(route, execution) {
                Ok(made) if made.lacks_kernels => return self.confirm_empty(wrapper, execution),
                // The worker may be at fault. If the source is, the step fails here too.
                Err(fault) if wrapper.has_failed_on_worker(&fault.log) => {
                    self.work.worker_failure = Some(fault.log);
                }
                result => return result,
            }
        }
        self.make_by(Route::Direct, execution)
    }

    /// A compiler that is given the wrong text may still succeed, and write an image with no kernel.
    /// Only the compiler itself can tell whether the source has none, so the step runs again.
    fn confirm_empty(
        &mut self,
        wrapper: &Wrapper,
        execution: Execution<'_>,
    ) -> Result<Made, Fault> {
        let direct = self.make_by(Route::Direct, execution)?;
        if direct.lacks_kernels {
            return Ok(direct);
        }
        let program = wrapper.program.display();
        let mut error = Error::compiler(format!(
            "{program} returned an image without the source's kernels"
        ))
        .note("the compiler gives those kernels when it runs without the wrapper")
        .help("unset GPU_BUILD_WRAPPER to compile on this machine");
        if wrapper.is_sccache() {
            error = error.help("if sccache has cached that image, SCCACHE_RECACHE=1 replaces it");
        }
        Err(error.into())
    }

    fn make_by(&mut self, route: Route, execution: Execution<'_>) -> Result<Made, Fault> {
        let Execution {
            step, extra_args, ..
        } = execution;
        let cache_key = execution.cache_key.filter(|_| route != Route::Direct);
        for output in &step.writes {
            files::remove(self.folder.join(&output.name)).ok();
        }
        let mut log = String::new();
        let mut last_command = &Command::default();
        for action in &step.actions {
            match action {
                Action::Run(command) => {
                    last_command = command;
                    match &command.wrapping {
                        Wrapping::LocalOr(_, other) if route == Route::Worker => {
                            log += &self.command(&other.command, cache_key, extra_args)?;
                            (other.finish)(&self.folder)?;
                        }
                        _ => log += &self.command(command, cache_key, extra_args)?,
                    }
                }
                Action::Call { work, .. } => work(&self.folder)?,
            }
        }
        let mut made = Made {
            files: Vec::new(),
            log,
            lacks_kernels: false,
        };
        for output in &step.writes {
            let bytes = fs_err::read(self.folder.join(&output.name)).unwrap_or_default();
            if bytes.is_empty() {
                return Err(wrote_nothing(last_command, "output"));
            }
            made.lacks_kernels |= read_back(&output.expected, &bytes)?;
            made.files.push((output.name.clone(), bytes));
        }
        Ok(made)
    }
}

/// Refuses an output that is not as expected. Returns whether it lacks kernels.
fn read_back(expected: &Expected, bytes: &[u8]) -> Result<bool> {
    Ok(match expected {
        Expected::Anything => false,
        Expected::Image(target) => image::read_for(*target, bytes)?.entry_points.is_empty(),
        Expected::Object => object_lacks_kernels(bytes),
        Expected::Archive(expected) => expected.check(bytes).map(|()| false)?,
    })
}

/// An object that cannot be read passes here. Its library is checked when it is sealed.
fn object_lacks_kernels(object: &[u8]) -> bool {
    let has_bitcode = matches!(
        unlinked::kind_of(object, Backend::Hip),
        Ok(ObjectKind::Relocatable(_) | ObjectKind::OfNewClangDriver)
    );
    !has_bitcode
        && agreement::images_in(&[object]).is_ok_and(|images| {
            images.is_empty() || images.values().any(|it| it.kernels.is_empty())
        })
}

//! The steps that every vendor's job for a module has when the package has bindings.

use std::path::Path;

use gpu_bundle::Target;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::image;
use crate::image::kernels::{self, Kernel};
use crate::image::variables::{self, Sizes};
use crate::job::{Action, Artifact, SourceUse, Step, StepOutput};
use crate::signature::Signatures;
use crate::support::error::{Error, Result};
use crate::support::files;

/// The file that holds what a compiler says of a source's kernels.
pub(super) const DESCRIBED: &str = "described.signatures";

/// The file that holds the verified signatures of an image's kernels.
pub fn beside(image: &Artifact, target: Target) -> Artifact {
    image.job.file(&file_name(target))
}

fn file_name(target: Target) -> String {
    format!("{}.signatures", target.to_string().replace(':', "_"))
}

/// Compares [`DESCRIBED`] with an image in the job's folder.
pub(super) fn verifying_step(image: &str, target: Target) -> Step {
    let name = image.to_owned();
    let verify = Action::call("verify the signatures", move |folder| {
        let described: Signatures = decode(&fs_err::read(folder.join(DESCRIBED))?)?;
        let (kernels, variables) = contents_of(&folder.join(&name), target)?;
        let verified = described.verified(&kernels, &variables)?;
        save(&verified, &folder.join(file_name(target)))
    });
    Step {
        actions: vec![verify],
        sources: SourceUse::None,
        reads: vec![DESCRIBED.to_owned(), image.to_owned()],
        writes: vec![StepOutput::file(&file_name(target))],
    }
}

/// The kernels of an image, and the sizes of its variables.
pub(super) fn contents_of(image: &Path, target: Target) -> Result<(Vec<Kernel>, Sizes)> {
    let bytes = fs_err::read(image)?;
    let kernels = kernels::describe(&bytes, &image::read_for(target, &bytes)?)?;
    let variables = variables::sizes(&bytes)
        .map_err(|why| Error::compiler(format!("an image is damaged: {why}")))?;
    Ok((kernels, variables))
}

pub(super) fn read_text(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs_err::read(path)?).into_owned())
}

pub(super) fn save(signatures: &impl Serialize, path: &Path) -> Result<()> {
    let bytes = postcard::to_stdvec(signatures).map_err(|error| Error::io(error.to_string()))?;
    Ok(files::write(path, bytes)?)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| {
        Error::io(format!(
            "the cache has signatures that cannot be read: {error}"
        ))
        .help("run `cargo gpu-build cache clean`")
    })
}

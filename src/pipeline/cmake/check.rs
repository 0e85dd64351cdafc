//! Reads back what a project has built. Many projects replace the list or the compiler that they
//! are given, and CMake does not say so.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gpu_bundle::internal::{AMD, Chip, Kind, Suffix};
use gpu_bundle::{Backend, Gpu, Target, Verdict};

use super::Work;
use super::build_folder::BuildFolder;
use super::preload::{language, list_variable};
use super::tools::Tools;
use crate::image::inspect::{self, Depth, FoundContainer};
use crate::plan::coverage::variants;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::{files, os, text};
use crate::targets::spell_variable;

/// One source's code, or that of one device link.
struct Code {
    name: String,
    targets: BTreeSet<Target>,
}

/// A GPU that the list serves and the project's code does not.
struct Unserved<'a> {
    listed: Target,
    gpu: Gpu,
    /// The code that it needs and cannot run, or nothing if it can run none at all.
    lacking: Vec<&'a str>,
}

/// Fails if the project has replaced a pinned compiler, and warns if it has replaced any other.
pub fn compilers(
    work: &Work<'_>,
    tools: &Tools,
    folder: &BuildFolder,
    reporter: &mut dyn Reporter,
) -> Result<()> {
    for toolkit in &tools.toolkits {
        let (backend, ours) = (toolkit.backend(), &toolkit.setup.compiler);
        let Some(theirs) = folder.compiler(&language(backend)) else {
            continue;
        };
        let real = |path: &Path| os::real_path(path).ok();
        if [real(&toolkit.program), real(&ours.program)].contains(&real(&theirs)) {
            continue;
        }
        let message = format!(
            "the CMake project of `{}` compiles with {}, and not with {} at {}",
            work.package.plan.package,
            theirs.display(),
            ours.name,
            ours.program.display()
        );
        let Some(pin) = work.package.manifest.toolchains.get(&backend) else {
            reporter.warn(message + ", so those compilations are not cached");
            continue;
        };
        return Err(Error::input(message).at(&pin.location).help(format!(
            "make the project set CMAKE_{}_COMPILER only if it is not set, or remove the pin",
            language(backend)
        )));
    }
    Ok(())
}

/// Fails if a GPU that the list names is not served, and warns of any other change to the list.
pub fn targets(
    work: &Work<'_>,
    folder: &BuildFolder,
    prefix: &Path,
    allows_partial: bool,
    reporter: &mut dyn Reporter,
) -> Result<()> {
    let package = &work.package.plan.package;
    let mut compiled = read_objects(folder)?;
    for inner in folder.inner_gpu_projects() {
        compiled.extend(read_objects(&inner)?);
    }
    let all = compiled.iter().flat_map(|code| &code.targets);
    let unlisted = BTreeSet::from_iter(all.filter(|it| !work.backends().contains(&it.backend())));
    if !unlisted.is_empty() {
        reporter.warn(format!(
            "the CMake project of `{package}` has built {} by its own choice, since the list has no \
             target of that backend",
            text::list(unlisted)
        ));
    }
    let mut built_backends = 0;
    for backend in work.backends() {
        let is_own = |code: &&Code| code.targets.iter().any(|it| it.backend() == backend);
        let mut others = Vec::new();
        if !compiled.iter().any(|code| is_own(&code)) {
            read_other_files(prefix, &work.folder.with_file_name(""), &mut others)?;
        }
        let code = Vec::from_iter(compiled.iter().chain(&others).filter(is_own));
        let listed = work.targets_of(backend);
        if code.is_empty() {
            let is_last_hope = built_backends == 0 && work.backends().last() == Some(&backend);
            if is_last_hope || !work.package.manifest.is_optional(backend) {
                return Err(nothing_built(package, backend, &listed));
            }
            reporter.warn(format!(
                "the CMake project of `{package}` has no code for the optional {}",
                text::short_list(listed)
            ));
            continue;
        }
        built_backends += 1;
        let built: BTreeSet<Target> = code.iter().flat_map(|it| &it.targets).copied().collect();
        let mut unserved = unserved(&listed, &code);
        unserved.retain(|it| it.lacking.is_empty() || !allows_partial);
        if !unserved.is_empty() {
            return Err(ignored_list(package, &listed, &built, &unserved)?);
        }
        if built != listed {
            reporter.warn(format!(
                "the CMake project of `{package}` was given {}, and has built {}",
                text::list(listed),
                text::list(built)
            ));
        }
    }
    Ok(())
}

/// Reads the project's objects. A linked file would also have the code of the vendor's static
/// libraries, which is not the project's doing.
fn read_objects(folder: &BuildFolder) -> Result<Vec<Code>> {
    let mut objects: Vec<(PathBuf, PathBuf)> = Vec::new();
    for command in folder.commands() {
        objects.extend(command.object().map(|path| (path, command.source)));
    }
    let compiled: BTreeSet<PathBuf> = objects.iter().map(|(path, _)| path.clone()).collect();
    for path in folder.linked_and_generated_objects().difference(&compiled) {
        let name = path.strip_prefix(&folder.path).unwrap_or(path);
        objects.push((path.clone(), name.to_owned()));
    }
    let existing = objects
        .into_iter()
        .filter_map(|(path, name)| Some((name.display().to_string(), fs_err::read(path).ok()?)));
    let containers = inspect::read_objects(existing)?.containers;
    Ok(containers.into_iter().map(Code::of).collect())
}

/// Reads every library and image below a folder. This finds what a project builds with commands of
/// its own, or in another project inside it.
fn read_other_files(folder: &Path, ours: &Path, found: &mut Vec<Code>) -> Result<()> {
    const EXTENSIONS: &str = "a lib so dll cubin fatbin ptx hsaco hipfb co";
    for entry in files::entries(folder) {
        let (path, kind) = (entry.path(), entry.file_type()?);
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_known = |part: &str| EXTENSIONS.split(' ').any(|known| known == part);
        if kind.is_dir() && path != ours && name != "CMakeFiles" {
            read_other_files(&path, ours, found)?;
        } else if kind.is_file() && name.split('.').skip(1).any(is_known) {
            // A file of such a name may be anything, such as a linker script.
            let code = inspect::read(&fs_err::read(&path)?, &name, Depth::Images);
            found.extend(code.into_iter().flat_map(|it| it.containers).map(Code::of));
        }
    }
    Ok(())
}

impl Code {
    fn of(container: FoundContainer) -> Self {
        // The number that tells a file's containers apart means nothing to the user.
        let name = container
            .name
            .rsplit_once('#')
            .filter(|(_, it)| it.parse::<u32>().is_ok());
        Self {
            name: name.map_or(&*container.name, |(name, _)| name).to_owned(),
            targets: container.images.iter().map(|image| image.target).collect(),
        }
    }

    /// Whether this has what `listed` promises to `gpu`: machine code, or for PTX, PTX.
    fn serves(&self, gpu: Gpu, listed: Target) -> bool {
        let alike = self
            .targets
            .iter()
            .filter(|it| it.is_ptx() == listed.is_ptx());
        gpu.best(alike.copied()).is_some()
    }

    /// As for `coverage`, a program must check its GPU before it uses code that is only for `a` or
    /// `f` targets.
    fn is_for_every_gpu(&self) -> bool {
        self.targets.iter().any(|target| match target.kind() {
            Kind::Cubin(arch) | Kind::Ptx(arch) => arch.suffix == Suffix::Plain,
            Kind::Amd(_) | Kind::Spirv => true,
        })
    }
}

fn unserved<'a>(listed: &BTreeSet<Target>, code: &[&'a Code]) -> Vec<Unserved<'a>> {
    let built = code.iter().flat_map(|it| &it.targets).copied().collect();
    let mut unserved = Vec::new();
    for &listed in listed {
        for gpu in variants(&gpus_named_by(listed), &built) {
            let (serving, mut others): (Vec<&Code>, Vec<&Code>) =
                code.iter().partition(|it| it.serves(gpu, listed));
            others.retain(|it| it.is_for_every_gpu() && !serving.is_empty());
            if serving.is_empty() || !others.is_empty() {
                let lacking = others.iter().map(|it| it.name.as_str()).collect();
                unserved.push(Unserved {
                    listed,
                    gpu,
                    lacking,
                });
            }
        }
    }
    unserved
}

/// The target's own GPU, or each member of a generic target's family.
fn gpus_named_by(target: Target) -> Vec<Gpu> {
    match target.kind() {
        Kind::Cubin(arch) | Kind::Ptx(arch) => vec![Chip::Nvidia(arch.sm).into()],
        Kind::Amd(id) if !target.is_generic() => vec![Chip::Amd(id).into()],
        Kind::Amd(_) | Kind::Spirv => {
            let all = AMD.iter().filter_map(|row| row.name.parse::<Gpu>().ok());
            all.filter(|gpu| gpu.verdict(target) == Verdict::Compatible)
                .collect()
        }
    }
}

fn nothing_built(package: &str, backend: Backend, listed: &BTreeSet<Target>) -> Error {
    Error::check(format!(
        "the CMake project of `{package}` has built no code for the listed {}",
        text::short_list(listed)
    ))
    .help(format!(
        "turn the project's {backend} backend on with `cmake::Config::define`"
    ))
    .help(format!(
        "or if a feature does that, name it as `feature` under [package.metadata.gpu.{backend}]"
    ))
    .help(format!(
        "or if the project has no {backend} code, remove those targets from `archs`"
    ))
}

fn ignored_list(
    package: &str,
    listed: &BTreeSet<Target>,
    built: &BTreeSet<Target>,
    unserved: &[Unserved<'_>],
) -> Result<Error> {
    let variable = list_variable(unserved[0].listed.backend());
    let missing: BTreeSet<Target> = unserved.iter().map(|it| it.listed).collect();
    let notes = unserved.iter().take(8).map(
        |Unserved {
             listed,
             gpu,
             lacking,
         }| {
            let code = if listed.is_ptx() {
                "PTX"
            } else {
                "machine code"
            };
            match lacking[..] {
                [] => format!("it has no {code} for {gpu}"),
                _ => format!(
                    "it has no {code} for {gpu} in {}",
                    text::short_list(lacking)
                ),
            }
        },
    );
    let error = Error::check(format!(
        "the CMake project of `{package}` does not serve the listed {}",
        text::list(missing)
    ))
    .note(format!(
        "it was given {variable}={}, and has built {}",
        spell_variable(&variable, listed)?,
        text::list(built)
    ))
    .notes(notes)
    .help(format!(
        "make the project keep {variable} if that is set, or pass the list to its own option with \
         `Output::targets_as`"
    ));
    Ok(match unserved.iter().all(|it| !it.lacking.is_empty()) {
        true => {
            error.help("if those files are meant for some GPUs only, call `Build::allow_partial`")
        }
        false => error,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each unserved GPU, with the positions of the sources that it lacks.
    fn check(listed: &str, sources: &[&str]) -> String {
        let targets = |list: &str| list.split(' ').map(|it| it.parse().unwrap()).collect();
        let code = Vec::from_iter(sources.iter().enumerate().map(|(number, list)| Code {
            name: number.to_string(),
            targets: targets(list),
        }));
        let unserved = unserved(&targets(listed), &Vec::from_iter(&code));
        text::list(
            unserved
                .iter()
                .map(|it| format!("{}{:?}", it.gpu, it.lacking)),
        )
    }

    #[test]
    fn a_listed_gpu_needs_code_of_the_listed_kind_from_every_source() {
        assert_eq!(check("sm_86 compute_86", &["sm_80 compute_80"]), "");
        assert_eq!(check("sm_120", &["sm_120a"]), "");
        assert_eq!(check("sm_80 sm_90", &["sm_80 sm_90", "sm_90a"]), "");
        assert_eq!(check("sm_90", &["sm_80 compute_80"]), "sm_90[]");
        assert_eq!(check("sm_80", &["sm_90a"]), "sm_80[]");
        assert_eq!(check("compute_80", &["sm_80"]), "sm_80[]");
        assert_eq!(check("sm_80", &["sm_80", "sm_75"]), "sm_80[\"1\"]");
    }

    #[test]
    fn an_amd_target_stands_for_each_processor_and_setting_that_it_serves() {
        assert_eq!(check("gfx1101", &["gfx11-generic"]), "");
        assert_eq!(check("gfx90a:xnack+", &["gfx90a"]), "");
        assert_eq!(check("gfx90a", &["gfx90a:xnack+"]), "gfx90a:xnack-[]");
        assert_eq!(check("gfx12-generic", &["gfx1200"]), "gfx1201[]");
    }
}

//! `init --ci`: a GitHub workflow that tests and releases a workspace, and the pins that it installs.

mod pins;
mod template;
mod tool;

use std::path::{Path, PathBuf};

use self::template::Workflow;
use self::tool::{ToolSource, below};
use super::dependencies::manifests;
use super::edit::{self, Edit};
use crate::cli::args::Init;
use crate::cli::cargo::{Package, requested_features};
use crate::cli::invocation::Invocation;
use crate::cli::output::{Terminal, shortened};
use crate::cli::project::{Project, nothing_to_build};
use crate::manifest::lock::Lock;
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::{files, owned, text};

const FOLDER: &str = ".github/workflows";
const FILE_NAME: &str = "gpu-release.yml";

/// Where the workflow goes, and where it gets the tool. `init` finds this before it writes any file,
/// so that a refusal leaves no dependency that a runner cannot get.
pub struct Setup {
    repository: PathBuf,
    /// The workspace's folder, from the root of the repository.
    folder: String,
    features: Vec<String>,
    path: PathBuf,
    existing: Existing,
    tool: ToolSource,
}

/// What lies at the workflow's path.
enum Existing {
    Nothing,
    /// A workflow exactly as `init --ci` wrote it, for this workspace.
    Generated(Edit),
    /// Anything else, which is never replaced.
    Users,
}

impl Setup {
    pub fn find(invocation: &Invocation<'_>, options: &Init) -> Result<Self> {
        let workspace = invocation.workspace()?;
        let mut folders = workspace.root.ancestors();
        let repository = folders.find(|folder| folder.join(".git").exists());
        let repository = repository.unwrap_or(&workspace.root);
        let path = repository.join(FOLDER).join(FILE_NAME);
        let old = Edit::open(&path).ok();
        let old_text = old.as_ref().map_or("", |old| &old.text);
        let pinned = ToolSource::pinned(&manifests(workspace)?, old_text)?;
        let folder = below(repository, &workspace.root).unwrap_or_default();
        let existing = match old {
            Some(old)
                if template::is_unedited(&old.text) && template::is_for(&old.text, &folder) =>
            {
                Existing::Generated(old)
            }
            _ if files::is_taken(&path) => Existing::Users,
            _ => Existing::Nothing,
        };
        let names_source = options.git.is_some() || options.path.is_some();
        let tool = match pinned {
            // The crates must stay at the commit that a workflow which is kept installs.
            Some(pinned) if !names_source || matches!(existing, Existing::Users) => pinned,
            _ => ToolSource::new(options, repository, invocation.env())?,
        };
        let features = features(invocation, &existing)?;
        Ok(Self {
            features,
            folder,
            repository: repository.to_owned(),
            path,
            existing,
            tool,
        })
    }
}

/// Returns how many files have changed. `package` is the member that `init` has just set up.
pub fn write(
    setup: Setup,
    invocation: &Invocation<'_>,
    package: &Package,
    terminal: &mut Terminal,
) -> Result<usize> {
    let (repository, path, tool) = (&*setup.repository, setup.path, setup.tool);
    let workspace = invocation.workspace()?;
    let mut projects = Vec::new();
    for member in &workspace.members {
        if member.id == package.id || member.has_opted_in() {
            projects.push(Project::load(invocation, member, terminal)?);
        }
    }
    if !projects.iter().any(|project| project.plan().has_work()) {
        let help = "if the kernels need a feature, give it to the workflow with `--features`";
        return Err(nothing_to_build().help(help));
    }

    let mut edits = manifests(workspace)?;
    for edit in &mut edits {
        tool.redirect_dependencies(edit, repository)?;
    }
    let pins = pins::add(&projects, &mut edits)?;

    let has = |key: fn(&Project<'_>) -> bool| projects.iter().any(key);
    let text = Workflow {
        workspace: setup.folder,
        features: setup.features,
        tool: tool.install_args(),
        has_submodules: repository.join(".gitmodules").is_file(),
        has_lfs: uses_lfs(repository, invocation.env()),
        has_bindings: has(|project| project.manifest().bindings.is_some()),
        has_prebuilt: has(|project| project.manifest().prebuilt.is_some()),
    }
    .text()?;
    let is_users = matches!(setup.existing, Existing::Users);
    match setup.existing {
        Existing::Nothing => edits.push(Edit::create(path.clone(), &text)?),
        Existing::Generated(old) => edits.push(old.with_text(text.clone())),
        Existing::Users => {}
    }
    let changed = edit::apply(&edits, terminal)?;

    let pins = text::list(pins.iter().map(|(backend, it)| format!("{backend}@{it}")));
    terminal.status("Pinned", format!("{pins}, and the tool to {tool}"));
    if let Some(warning) = tool.warning() {
        terminal.warn(warning);
    }
    if is_users {
        let proposal = invocation.gpu_folder()?.join(FILE_NAME);
        owned::write(&proposal, text.as_bytes(), |old| {
            owned::has_header(old, template::HEADER)
        })?;
        terminal.note(&format!(
            "{} is kept, since it has been edited or is for another workspace; compare it with {}, which is what `init --ci` writes now",
            shortened(&path),
            shortened(&proposal)
        ));
        terminal.note(
            "to move to another commit of the tool, change it in both the workflow and Cargo.toml",
        );
    }
    if changed > 0 {
        terminal.note(&format!(
            "run `cargo fetch` and `cargo gpu-build toolchain install`, and commit Cargo.lock and {}",
            Lock::FILE_NAME
        ));
    }
    Ok(changed)
}

/// The command's options about features, as they must be spelt for the whole workspace. A command with
/// none keeps those of the earlier workflow.
fn features(invocation: &Invocation<'_>, existing: &Existing) -> Result<Vec<String>> {
    let typed = &invocation.options.cargo.features;
    let members = &invocation.workspace()?.members;
    let mut words = Vec::new();
    for name in requested_features(typed) {
        let owners = members.iter().filter(|it| it.features.contains_key(name));
        let qualified = Vec::from_iter(owners.map(|it| format!("--features={}/{name}", it.name)));
        if name.contains('/') {
            words.push(format!("--features={name}"));
        } else if qualified.is_empty() {
            let name = name.escape_debug();
            return Err(Error::input(format!(
                "no member of the workspace has the feature `{name}`"
            )));
        }
        words.extend(qualified);
    }
    words.extend(typed.all_features.then(|| "--all-features".to_owned()));
    words.extend((typed.no_default_features).then(|| "--no-default-features".to_owned()));
    Ok(match existing {
        Existing::Generated(old) if words.is_empty() => template::features_in(&old.text),
        _ => words,
    })
}

/// Whether any `.gitattributes` of the repository gives files to Git LFS, committed or not.
fn uses_lfs(repository: &Path, env: &Env) -> bool {
    let listing = env.find_program("git").and_then(|git| {
        let kinds = ["--cached", "--others", "--exclude-standard"];
        let args = ["ls-files", "-z"].iter().chain(&kinds);
        let command = duct::cmd(git, args.chain(&["--", "*.gitattributes"]));
        command.dir(repository).stderr_null().read().ok()
    });
    let is_lfs = |line: &str| !line.trim_start().starts_with('#') && line.contains("filter=lfs");
    let mut names = listing.as_deref().unwrap_or(".gitattributes").split('\0');
    names.any(|name| {
        fs_err::read_to_string(repository.join(name)).is_ok_and(|text| text.lines().any(is_lfs))
    })
}

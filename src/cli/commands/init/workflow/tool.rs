//! Where a runner gets this tool and its crates. A name in the registry is used only if the tool
//! itself came from there, since anyone could register a name that is not published.

use std::fmt;
use std::path::Path;

use toml_edit::{Item, value};

use super::super::dependencies::{for_each_of_ours, git_sources};
use super::super::edit::Edit;
use super::super::manifest::edit_dependency;
use super::super::source::DependencySource;
use crate::cli::args::Init;
use crate::support::env::Env;
use crate::support::error::{Error, Result};

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub enum ToolSource {
    Registry,
    Commit {
        url: String,
        commit: String,
    },
    /// A checkout within the user's repository, by its path from there.
    Folder(String),
}

impl ToolSource {
    pub fn new(options: &Init, repository: &Path, env: &Env) -> Result<Self> {
        match DependencySource::choose(options)? {
            DependencySource::Registry => Ok(Self::Registry),
            DependencySource::Git { url, revision } => {
                refuse_credentials(&url)?;
                let commit = revision.map_or_else(|| head_of(&url, env), Ok)?;
                Ok(Self::Commit { url, commit })
            }
            DependencySource::Folders(folders) => {
                let path = below(repository, &folders.tool).filter(|_| folders.are_one_checkout());
                path.map(Self::Folder).ok_or_else(|| {
                    let folder = folders.tool.display();
                    Error::input(format!("a workflow cannot get this tool from {folder}"))
                        .note("that is not a checkout within the repository, and the tool is not published")
                        .help("run `cargo gpu-build init --ci --git URL`, with the URL that you cloned it from")
                })
            }
        }
    }

    /// The commit that the manifests pin already. Of several, it is the one that `workflow` installs.
    pub fn pinned(manifests: &[Edit], workflow: &str) -> Result<Option<Self>> {
        let sources = git_sources(manifests)?.into_iter();
        let mut pins = Vec::from_iter(sources.filter_map(|(url, commit)| Some((url, commit?))));
        // `rev` may also name a branch, which moves.
        pins.retain(|(_, commit)| commit.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let pin = (pins.into_iter()).min_by_key(|(_, commit)| !workflow.contains(commit));
        let Some((url, commit)) = pin else {
            return Ok(None);
        };
        refuse_credentials(&url)?;
        Ok(Some(Self::Commit { url, commit }))
    }

    pub fn warning(&self) -> Option<String> {
        match self {
            Self::Commit { url, .. } if !url.starts_with("https://") => Some(format!(
                "GitHub's runners may not be able to fetch {url}; for those, pass a public https URL to `--git`"
            )),
            _ => None,
        }
    }

    /// The arguments for `cargo install`.
    pub fn install_args(&self) -> Vec<String> {
        match self {
            Self::Registry => vec![format!("{NAME}@{VERSION}")],
            Self::Commit { url, commit } => {
                vec![
                    NAME.to_owned(),
                    format!("--git={url}"),
                    format!("--rev={commit}"),
                ]
            }
            Self::Folder(path) => vec![format!("--path={path}")],
        }
    }

    /// Makes a manifest take our crates from where the workflow takes the tool.
    pub fn redirect_dependencies(&self, manifest: &mut Edit, repository: &Path) -> Result<()> {
        let below = manifest.path.strip_prefix(repository);
        let up = "../".repeat(below.map_or(0, |path| path.iter().count() - 1));
        let mut document = manifest.toml()?;
        for_each_of_ours(&mut document, |dependency, folder| {
            let source = match self {
                Self::Registry => Vec::new(),
                Self::Commit { url, commit } => vec![("git", url.clone()), ("rev", commit.clone())],
                Self::Folder(path) => {
                    let path = path.strip_prefix("./").unwrap_or(path);
                    vec![("path", format!("{up}{path}{folder}"))]
                }
            };
            set_source(dependency, &source);
            // A dependency that had only a path or a URL would now name no source at all.
            if source.is_empty() && !dependency.is_str() && dependency.get("version").is_none() {
                edit_dependency(dependency, |keys| {
                    drop(keys.insert("version", value(VERSION)))
                });
            }
        });
        manifest.set_toml(&document)
    }
}

impl fmt::Display for ToolSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry => write!(f, "version {VERSION}"),
            Self::Commit { commit, .. } => write!(f, "commit {commit}"),
            Self::Folder(path) => f.write_str(path),
        }
    }
}

/// A dependency that has this source already keeps its spelling.
fn set_source(dependency: &mut Item, source: &[(&str, String)]) {
    for key in ["path", "git", "rev", "branch", "tag"] {
        let wanted = source.iter().find(|it| it.0 == key).map(|it| &*it.1);
        if dependency.get(key).and_then(Item::as_str) != wanted {
            edit_dependency(dependency, |keys| match wanted {
                Some(text) => drop(keys.insert(key, value(text))),
                None => drop(keys.remove(key)),
            });
        }
    }
}

/// The URL goes into files that are committed, and into the runners' logs.
fn refuse_credentials(url: &str) -> Result<()> {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
    match rest.and_then(|rest| rest.split('/').next()) {
        Some(host) if host.contains('@') => Err(Error::input(
            "the URL of the tool's repository has a user or a password, which the workflow would show",
        )
        .help("pass the URL to `--git` without them")),
        _ => Ok(()),
    }
}

fn head_of(url: &str, env: &Env) -> Result<String> {
    let git = env.find_program("git");
    let git = git.ok_or_else(|| Error::input("git was not found").help("install git"))?;
    let listing = duct::cmd!(git, "ls-remote", "--", url, "HEAD")
        .unchecked()
        .read()?;
    let commit = listing.split_whitespace().next().map(str::to_owned);
    commit.ok_or_else(|| Error::input("git finds no commit at the URL of `--git`"))
}

pub fn below(repository: &Path, path: &Path) -> Option<String> {
    let relative = path.strip_prefix(repository).ok()?;
    let parts = relative.iter().map(|part| format!("/{}", part.display()));
    Some(format!(".{}", String::from_iter(parts)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_dependency_on_our_crates_gets_the_source() {
        let mut document: toml_edit::DocumentMut = "\
[dependencies]
gpu-bundle = '0.1' # Mine.
other = { path = 'other' }
[build-dependencies]
cargo-gpu-build.workspace = true
[target.'cfg(unix)'.build-dependencies]
renamed = { package = 'gpu-prebuilt', git = 'old', branch = 'main' }
"
        .parse()
        .unwrap();
        for_each_of_ours(&mut document, |dependency, folder| {
            set_source(dependency, &[("path", format!("tool{folder}"))])
        });
        let expected = r#"[dependencies]
gpu-bundle = { version = '0.1', path = "tool/bundle" } # Mine.
other = { path = 'other' }
[build-dependencies]
cargo-gpu-build.workspace = true
[target.'cfg(unix)'.build-dependencies]
renamed = { package = 'gpu-prebuilt', path = "tool/prebuilt" }
"#;
        assert_eq!(document.to_string(), expected);
    }

    #[test]
    fn a_dependency_that_moves_to_the_registry_gets_a_version() {
        let text = "[dependencies]\ngpu-bundle = { path = '/tool/bundle' }\n";
        let mut manifest = Edit::create("/no/such/Cargo.toml".into(), text).unwrap();
        let redirected = ToolSource::Registry.redirect_dependencies(&mut manifest, Path::new("/"));
        redirected.unwrap();
        let expected = format!("[dependencies]\ngpu-bundle = {{ version = \"{VERSION}\" }}\n");
        assert_eq!(manifest.text, expected);
    }

    #[test]
    fn a_url_with_credentials_is_refused() {
        assert!(refuse_credentials("https://token@example.org/tool").is_err());
        assert!(refuse_credentials("https://example.org/@me/tool").is_ok());
        assert!(refuse_credentials("ssh://git@example.org/tool").is_ok());
    }
}

//! Gets the files of one commit and of its submodules. The user's own git does the work, so that
//! their mirrors and credentials apply. Their other settings must not change any file's contents.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Download;
use crate::exec::process;
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::files;

/// If cargo was started by a git hook, these variables point at that hook's repository.
const OTHER_REPOSITORY: &[&str] = &[
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_SHALLOW_FILE",
];

const SETTINGS: &[&str] = &[
    "core.symlinks=true",
    // Without this, Git for Windows refuses a path of over 260 characters.
    "core.longpaths=true",
    "core.sparseCheckout=false",
    "core.fsmonitor=false",
    "submodule.recurse=false",
    "fetch.recurseSubmodules=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

/// Turns off line-ending conversion and filters, so that each file gets exactly the committed
/// bytes. This goes into `info/attributes`, which overrides both the user's attributes and the
/// commit's.
const NO_CONVERSIONS: &str = "* -text !eol !filter !ident !working-tree-encoding\n";

/// Returns the folder that holds the files.
pub fn check_out(download: &Download<'_>, commit: &str) -> Result<PathBuf> {
    let program = download.env.find_program("git");
    let git = Git {
        program: &program.ok_or_else(|| Error::input("git was not found").help("install git"))?,
        download,
        url: download.fetch.url.clone(),
        repository: download.staging.join("repository"),
        files: download.staging.join("files"),
        is_trusted: true,
    };
    git.check_out(commit)?;
    Ok(git.files)
}

/// Whether a checkout above `folder` lists it as a submodule.
pub fn is_submodule(folder: &Path, env: &Env) -> bool {
    let lists_it = |checkout: &Path| {
        let file = Some(checkout.join(".gitmodules")).filter(|file| file.is_file())?;
        let mut command = Command::new(env.find_program("git")?);
        let output = command
            .args(["config", "-z", "--list", "--file"])
            .arg(file)
            .output()
            .ok()?;
        let submodules = parse_submodules(&String::from_utf8_lossy(&output.stdout));
        Some(submodules.keys().any(|path| checkout.join(path) == folder))
    };
    folder
        .ancestors()
        .any(|above| lists_it(above) == Some(true))
}

/// One repository: the pinned one, or a submodule at any depth.
struct Git<'a> {
    program: &'a Path,
    download: &'a Download<'a>,
    url: String,
    repository: PathBuf,
    files: PathBuf,
    /// Whether the URL may be a local path. A submodule of a remote repository must not be one.
    is_trusted: bool,
}

impl Git<'_> {
    fn check_out(&self, commit: &str) -> Result<()> {
        fs_err::create_dir_all(&self.files)?;
        let format = if commit.len() == 64 { "sha256" } else { "sha1" };
        self.run(&["init", "--template=", &format!("--object-format={format}")])?;
        fs_err::create_dir_all(self.repository.join("info"))?;
        files::write(self.repository.join("info/attributes"), NO_CONVERSIONS)?;
        self.run(&[
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-tags",
            "--",
            &self.url,
            commit,
        ])?;
        // Git has checked each object against its hash, and refuses a path that leaves the folder.
        self.run(&["read-tree", "--reset", "-u", commit])?;

        let tree = self.run(&["ls-tree", "-r", "-z", "--full-tree", commit])?;
        let submodules = tree
            .split('\0')
            .filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t'));
        for (own_commit, path) in submodules {
            let submodule = self.submodule(commit, path);
            submodule
                .and_then(|git| git.check_out(own_commit))
                .map_err(|error| {
                    error
                        .context(format!(
                            "its submodule `{}` cannot be fetched",
                            path.escape_debug()
                        ))
                        .help("to do without the submodule, pin an archive with `url` and `sha256`")
                })?;
        }
        Ok(())
    }

    fn submodule(&self, commit: &str, path: &str) -> Result<Self> {
        let unlisted = || Error::input("the commit's .gitmodules has no URL for it");
        if !self.files.join(".gitmodules").is_file() {
            return Err(unlisted());
        }
        let blob = format!("{commit}:.gitmodules");
        let settings = self.run(&["config", "-z", "--list", "--blob", &blob])?;
        let url = parse_submodules(&settings)
            .remove(path)
            .ok_or_else(unlisted)?;
        // On a case-insensitive file system, a symbolic link in the commit could redirect the
        // submodule's folder.
        let folder = self.files.join(path);
        if Path::new(path)
            .ancestors()
            .any(|each| self.files.join(each).is_symlink())
        {
            return Err(super::protect::reaches_outside(Path::new(path)));
        }
        let is_local =
            self.url.starts_with("file://") || self.download.package.join(&self.url).exists();
        Ok(Self {
            url: resolve_url(&self.url, &url),
            repository: self.download.staging.join(files::unique_name()),
            files: folder,
            is_trusted: self.is_trusted && is_local,
            ..*self
        })
    }

    /// Returns what git printed on stdout.
    fn run(&self, args: &[&str]) -> Result<String> {
        let Download {
            staging, package, ..
        } = self.download;
        let mut command = Command::new(self.program);
        for name in OTHER_REPOSITORY {
            command.env_remove(name);
        }
        if !self.is_trusted {
            command.env("GIT_PROTOCOL_FROM_USER", "0");
        }
        let no_hooks = format!("core.hooksPath={}", staging.join("no-hooks").display());
        for setting in SETTINGS.iter().chain([&no_hooks.as_str()]) {
            command.args(["-c", setting]);
        }
        command
            .current_dir(package)
            .env("GIT_DIR", &self.repository)
            .env("GIT_WORK_TREE", &self.files)
            .env("GIT_TERMINAL_PROMPT", "0")
            .args(args);
        let answer = staging.join("answer");
        let exit = process::run_for_answer(&mut command, &answer, &staging.join("log"))?;
        if !exit.succeeded() {
            let lines = exit.output.lines().filter(|line| !line.is_empty());
            return Err(Error::io(format!("`git {}` {}", args[0], exit.ending)).notes(lines));
        }
        Ok(String::from_utf8_lossy(&fs_err::read(answer)?).into_owned())
    }
}

/// The URL of each submodule by its path, from what `git config -z --list` prints of `.gitmodules`.
fn parse_submodules(listing: &str) -> BTreeMap<String, String> {
    let settings = listing
        .split('\0')
        .filter_map(|setting| setting.split_once('\n'));
    let settings: BTreeMap<&str, &str> = settings.collect();
    let submodule = |(key, path): (&&str, &&str)| {
        let url = settings.get(&*format!("{}.url", key.strip_suffix(".path")?))?;
        Some((path.trim_end_matches('/').to_owned(), (*url).to_owned()))
    };
    settings.iter().filter_map(submodule).collect()
}

/// A submodule's URL that starts with `./` or `../` is relative to its parent's.
fn resolve_url(parent: &str, url: &str) -> String {
    let (mut base, mut rest) = (parent.trim_end_matches('/'), url);
    let mut separator = "/";
    loop {
        if let Some(after) = rest.strip_prefix("./") {
            rest = after;
        } else if let Some(after) = rest.strip_prefix("../") {
            // An ssh URL has the form `host:path`.
            (base, separator) = match (base.rsplit_once('/'), base.rsplit_once(':')) {
                (Some((above, _)), _) => (above, "/"),
                (None, Some((host, _))) => (host, ":"),
                (None, None) => (".", "/"),
            };
            rest = after;
        } else if rest == url {
            return url.to_owned();
        } else {
            return format!("{base}{separator}{rest}");
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_relative_url_is_resolved_against_the_parents() {
        for (parent, url, expected) in [
            ("https://h/a/b.git", "../c.git", "https://h/a/c.git"),
            ("https://h/a/b/", "../../x/c", "https://h/x/c"),
            ("https://h/a/b", "./c", "https://h/a/b/c"),
            ("git@h:a/b", "../../x/c", "git@h:x/c"),
            ("../up", "../c", "../c"),
            ("https://h/a/b", "https://o/c", "https://o/c"),
        ] {
            assert_eq!(super::resolve_url(parent, url), expected);
        }
    }
}

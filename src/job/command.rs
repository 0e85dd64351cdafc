//! A command that knows which of its arguments are paths, so that its cache key is the same in any
//! checkout and any temporary folder.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{PortablePath, Roots, Wrapping};

#[derive(Clone, Default)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<Arg>,
    pub env: Vec<(String, String)>,
    /// How to run the command through `GPU_BUILD_WRAPPER`. No key depends on this.
    pub wrapping: Wrapping,
    /// Whether the command runs in the job's folder. Otherwise it runs in the package's.
    pub is_in_job_folder: bool,
}

#[derive(Clone)]
pub struct Arg {
    text: Text,
    /// Whether the argument's whole effect is visible in the preprocessed text.
    only_preprocesses: bool,
}

#[derive(Clone)]
enum Text {
    Literal(String),
    /// A path, or a flag that ends in one. It may lie below a root.
    Path(String),
    /// Pieces of text that are joined by the path of the job's folder.
    AroundJobFolder(Vec<String>),
}

/// An argument as it appears in a cache key.
#[derive(Serialize)]
pub enum ArgKey<'a> {
    Literal(&'a str),
    Path { flag: &'a str, path: PortablePath },
    AroundJobFolder(&'a [String]),
}

/// Which arguments a key covers.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyScope {
    Everything,
    /// Leave out the preprocessor's arguments, because the key has a digest of the preprocessed
    /// text instead.
    AfterPreprocessing,
}

impl Command {
    pub fn new(program: &Path) -> Self {
        Self {
            program: program.to_owned(),
            ..Self::default()
        }
    }

    pub fn arg(mut self, arg: impl Into<Arg>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<Arg>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds each of `args` behind its own `flag`, which passes it on to another program.
    pub fn forward(mut self, flag: &str, args: impl IntoIterator<Item = impl Into<Arg>>) -> Self {
        for arg in args {
            self = self.arg(flag).arg(arg);
        }
        self
    }

    /// Adds `-o` and a file in the job's folder.
    pub fn output(self, name: &str) -> Self {
        self.arg("-o").arg(Arg::job_file(name))
    }

    pub fn envs(mut self, variables: &[(String, String)]) -> Self {
        self.env.extend_from_slice(variables);
        self
    }

    pub fn wrapped(mut self, wrapping: Wrapping) -> Self {
        self.wrapping = wrapping;
        self
    }

    pub fn in_job_folder(mut self) -> Self {
        self.is_in_job_folder = true;
        self
    }

    /// The arguments as they are given to the program when the job runs in `job_folder`.
    pub fn words(&self, job_folder: &str) -> Vec<String> {
        self.args.iter().map(|arg| arg.word(job_folder)).collect()
    }

    /// Whether an argument ends in the path of this file in the job's folder.
    pub fn names_job_file(&self, name: &str) -> bool {
        self.args.iter().any(|arg| match &arg.text {
            Text::AroundJobFolder(pieces) => pieces.contains(&format!("/{name}")),
            Text::Literal(_) | Text::Path(_) => false,
        })
    }

    pub fn key(&self, roots: &Roots, scope: KeyScope) -> Vec<ArgKey<'_>> {
        let program = roots.portable(&self.program.to_string_lossy());
        let mut key = vec![ArgKey::Path {
            flag: "",
            path: program,
        }];
        for arg in &self.args {
            if scope == KeyScope::Everything || !arg.only_preprocesses {
                key.push(arg.key(roots));
            }
        }
        key
    }
}

impl Arg {
    /// A path, or a flag that ends in one.
    pub fn path(text: impl Into<String>) -> Self {
        Self::new(Text::Path(text.into()))
    }

    /// The path of a file in the job's folder.
    pub fn job_file(name: &str) -> Self {
        Self::job_file_after("", name)
    }

    /// A flag that ends in the path of a file in the job's folder.
    pub fn job_file_after(flag: &str, name: &str) -> Self {
        Self::around_job_folder(vec![flag.to_owned(), format!("/{name}")])
    }

    /// `pieces`, joined by the path of the job's folder.
    pub fn around_job_folder(pieces: Vec<String>) -> Self {
        Self::new(Text::AroundJobFolder(pieces))
    }

    /// Marks an argument whose whole effect shows in the preprocessed text.
    pub fn only_preprocessing(mut self) -> Self {
        self.only_preprocesses = true;
        self
    }

    pub fn word(&self, job_folder: &str) -> String {
        match &self.text {
            Text::Literal(text) | Text::Path(text) => text.clone(),
            Text::AroundJobFolder(pieces) => pieces.join(job_folder),
        }
    }

    pub fn key(&self, roots: &Roots) -> ArgKey<'_> {
        match &self.text {
            Text::Literal(text) => ArgKey::Literal(text),
            Text::Path(text) => {
                let path_start = if text.starts_with('-') {
                    text.find('/')
                } else {
                    None
                };
                let (flag, path) = text.split_at(path_start.unwrap_or(0));
                ArgKey::Path {
                    flag,
                    path: roots.portable(path),
                }
            }
            Text::AroundJobFolder(pieces) => ArgKey::AroundJobFolder(pieces),
        }
    }

    fn new(text: Text) -> Self {
        Self {
            text,
            only_preprocesses: false,
        }
    }
}

impl From<String> for Arg {
    fn from(text: String) -> Self {
        Self::new(Text::Literal(text))
    }
}

impl From<&String> for Arg {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<&str> for Arg {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::hash::Hash;

    /// The key of `cc ARG` on a machine where the variable `SDK` names `folder`.
    fn key(folder: &str, arg: Arg, scope: KeyScope) -> Hash {
        let roots = Roots::new(&[], &[("SDK".to_owned(), folder.into())]);
        Hash::of(&Command::new(Path::new("cc")).arg(arg).key(&roots, scope))
    }

    #[test]
    fn a_path_below_a_root_has_one_key_wherever_that_root_lies() {
        let here = key("/here", Arg::path("-I/here/include"), KeyScope::Everything);
        assert_eq!(
            here,
            key(
                "/there",
                Arg::path("-I/there/include"),
                KeyScope::Everything
            )
        );
        assert_ne!(
            here,
            key("/there", Arg::path("-I/there/other"), KeyScope::Everything)
        );
        assert_ne!(
            here,
            key("/the", Arg::path("-I/there/include"), KeyScope::Everything)
        );
    }

    #[test]
    fn a_literal_that_mentions_a_root_stays_as_it_is() {
        assert_ne!(
            key("/here", "-DPATH=/here".into(), KeyScope::Everything),
            key("/there", "-DPATH=/there".into(), KeyScope::Everything)
        );
    }

    #[test]
    fn a_digest_stands_only_for_the_preprocessors_arguments() {
        let after = |arg: Arg| key("/sdk", arg, KeyScope::AfterPreprocessing);
        assert_eq!(
            after(Arg::from("-DA").only_preprocessing()),
            after(Arg::from("-DB").only_preprocessing())
        );
        assert_ne!(after("-O2".into()), after("-O3".into()));
    }
}

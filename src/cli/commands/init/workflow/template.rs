//! The workflow's text. Its first line has a hash of the rest, which shows whether a user has edited it.

use crate::exec::process::quote;
use crate::support::error::{Error, Result};
use crate::support::hash::Hash;

pub const HEADER: &str =
    "# `cargo gpu-build init --ci` wrote this file, and updates it until you edit it. ";
/// Stands on both sides of a name in the templates.
const MARK: &str = "@@";

#[derive(Default)]
pub struct Workflow {
    /// The workspace's folder, from the root of the repository.
    pub workspace: String,
    /// Cargo's options about features.
    pub features: Vec<String>,
    /// The arguments for `cargo install`.
    pub tool: Vec<String>,
    pub has_submodules: bool,
    pub has_lfs: bool,
    pub has_bindings: bool,
    pub has_prebuilt: bool,
}

impl Workflow {
    pub fn text(&self) -> Result<String> {
        let mut words = self
            .features
            .iter()
            .chain(&self.tool)
            .chain([&self.workspace]);
        // GitHub evaluates `${{ }}` in any string, and YAML takes some characters for line ends.
        let is_unfit = |word: &&String| {
            word.contains("${{")
                || word.contains(|c: char| c.is_control() || "\u{2028}\u{2029}".contains(c))
        };
        if let Some(word) = words.find(is_unfit) {
            return Err(Error::input(format!("a workflow cannot hold {word:?}")));
        }
        let body = self.fill(include_str!("release.yml"));
        Ok(format!("{}\n{body}", header(&body)))
    }

    /// A line that ends in `#if NAME` is kept only under that condition. The user's words are put
    /// in last, so none of them can be taken for a name or a condition.
    fn fill(&self, template: &str) -> String {
        let mut text = String::new();
        for line in template.lines() {
            let (line, condition) = line.split_once(" #if ").unwrap_or((line, ""));
            if self.holds(condition) {
                for (position, part) in line.split(MARK).enumerate() {
                    match position % 2 {
                        0 => text += part,
                        _ => text += &self.value(part),
                    }
                }
                text.push('\n');
            }
        }
        text
    }

    fn holds(&self, condition: &str) -> bool {
        match condition {
            "" => true,
            "submodules" => self.has_submodules,
            "lfs" => self.has_lfs,
            "bindings" => self.has_bindings,
            "prebuilt" => self.has_prebuilt,
            _ => unreachable!("the templates have no condition `{condition}`"),
        }
    }

    /// Words for a shell stand only in YAML's literal blocks, where no character needs an escape.
    fn value(&self, name: &str) -> String {
        let shell =
            |words: &[String]| String::from_iter(words.iter().map(|it| format!(" {}", quote(it))));
        match name {
            "setup" => self.fill(include_str!("setup.yml")).trim_end().to_owned(),
            "compilers" => self
                .fill(include_str!("compilers.yml"))
                .trim_end()
                .to_owned(),
            "workspace" => yaml_string(&self.workspace),
            "selection" => format!("--workspace{}", shell(&self.features)),
            "tool" => shell(&self.tool).trim_start().to_owned(),
            _ => unreachable!("the templates have no name `{name}`"),
        }
    }
}

fn yaml_string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Whether a generated workflow builds the workspace in this folder.
pub fn is_for(text: &str, workspace: &str) -> bool {
    text.contains(&format!("WORKSPACE: {}\n", yaml_string(workspace)))
}

/// Cargo's options about features in a generated workflow.
pub fn features_in(text: &str) -> Vec<String> {
    let mut commands = text.lines().map(str::trim_start);
    let options = commands.find_map(|it| it.strip_prefix("cargo gpu-build coverage --workspace"));
    options.and_then(shlex::split).unwrap_or_default()
}

fn header(body: &str) -> String {
    format!("{HEADER}({})", Hash::of(&body).short())
}

/// Whether a text is as some run of `init --ci` wrote it.
pub fn is_unedited(text: &str) -> bool {
    (text.split_once('\n')).is_some_and(|(first, body)| first == header(body))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_edit_shows() {
        let text = Workflow::default().text().unwrap();
        assert!(is_unedited(&text) && !text.contains(MARK) && !text.contains("#if"));
        for edited in [
            text.replace("master", "trunk"),
            format!("{text}# Mine.\n"),
            format!("# Mine.\n{text}"),
            text.replacen('\n', " Mine.\n", 1),
        ] {
            assert!(!is_unedited(&edited));
        }
    }

    #[test]
    fn a_users_words_stay_words() {
        let with = |folder: &str| Workflow {
            workspace: folder.to_owned(),
            tool: vec![format!("--path={folder}")],
            ..Workflow::default()
        };
        let folder = "./it's: $a @@tool@@ #if lfs";
        let text = with(folder).text().unwrap();
        assert!(text.contains("WORKSPACE: './it''s: $a @@tool@@ #if lfs'\n"));
        let install = text
            .lines()
            .find(|it| it.contains("cargo install"))
            .unwrap();
        let words = shlex::split(install).unwrap();
        assert_eq!(words.last(), Some(&format!("--path={folder}")));
        for unfit in ["${{ github.token }}", "a\nb"] {
            assert!(with(unfit).text().is_err());
        }
    }
}

//! Describes a tool's options, and finds the option that a word starts.

use super::{OptionRole, Quoting};

/// One tool's command-line syntax.
pub struct Syntax {
    /// If two tables have the same spelling, the first wins.
    pub tables: &'static [&'static [Spec]],
    /// How the tool splits a response file into words.
    pub quoting: Quoting,
    /// Whether an option such as `-Xcompiler` passes this tool a comma-separated list, as opposed
    /// to one word.
    pub is_forwarded_as_list: bool,
}

pub struct Spec {
    /// The option's spellings, separated by spaces.
    spellings: &'static str,
    pub value: ValueForm,
    pub role: OptionRole,
}

/// Where an option's value is written.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueForm {
    None,
    /// The rest of the word, as in `-Wall`.
    Suffix,
    /// After `=`, or in the next word.
    Next,
    /// Like `Next`, or digits at the end of the word, as in `-O3`.
    Number,
    /// The rest of the word, as in `-DNAME`, or the next word.
    Joined,
    /// Like `Joined`, but nvcc splits the value at commas.
    List,
}

pub const fn spec(value: ValueForm, role: OptionRole, spellings: &'static str) -> Spec {
    Spec {
        spellings,
        value,
        role,
    }
}

/// The option that a word starts.
pub struct Match<'w> {
    pub spec: &'static Spec,
    pub spelling: &'static str,
    /// `None` if the value is the next word.
    pub value: Option<&'w str>,
}

impl Syntax {
    /// The longest spelling wins, so `-Wp,-DA` is not taken for a warning.
    pub(super) fn find<'w>(&self, word: &'w str) -> Option<Match<'w>> {
        let mut best: Option<Match<'w>> = None;
        for spec in self.tables.iter().copied().flatten() {
            for spelling in spec.spellings.split(' ') {
                if best
                    .as_ref()
                    .is_none_or(|best| spelling.len() > best.spelling.len())
                    && let Some(found) = spec.match_word(spelling, word)
                {
                    best = Some(found);
                }
            }
        }
        best
    }
}

impl Spec {
    pub(super) fn first_spelling(&self) -> &'static str {
        self.spellings.split(' ').next().unwrap_or_default()
    }

    fn match_word<'w>(&'static self, spelling: &'static str, word: &'w str) -> Option<Match<'w>> {
        let rest = word.strip_prefix(spelling)?;
        let is_long = spelling.starts_with("--");
        let value = match (self.value, rest.strip_prefix('=')) {
            (ValueForm::Suffix, _) => Some(rest),
            (ValueForm::None, _) if rest.is_empty() => Some(rest),
            (ValueForm::None, _) => return None,
            _ if rest.is_empty() => None,
            // To gcc and clang, the `=` of `-I=folder` means the sysroot.
            (ValueForm::Joined | ValueForm::List, None) if !is_long => Some(rest),
            (ValueForm::Joined, Some(_)) if !is_long => Some(rest),
            (_, Some(value)) => Some(value),
            (ValueForm::Number, None) if rest.bytes().all(|byte| byte.is_ascii_digit()) => {
                Some(rest)
            }
            _ => return None,
        };
        Some(Match {
            spec: self,
            spelling,
            value,
        })
    }
}

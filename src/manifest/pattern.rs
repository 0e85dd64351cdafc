//! Patterns for source files, and `${NAME}` in paths and flags.

use std::path::Path;

use crate::support::error::{Error, Result};
use crate::support::{limits, text};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A pattern such as `kernels/**/*.{cu,hip}`, split where its wildcards begin.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    /// Whether the pattern starts with `!`.
    pub excludes: bool,
    /// The folders before the first wildcard or brace. Only they may hold `${NAME}`.
    pub base: String,
    /// The rest of the pattern, once for each alternative in its braces.
    tails: Vec<glob::Pattern>,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::input(format!(
                "`{}` is not a valid pattern: {why}",
                text.escape_debug()
            ))
        };
        let body = text.strip_prefix('!').unwrap_or(text);
        let (base, tail) = body.split_at(base_length(body));
        if tail.is_empty() || text.contains(char::is_control) {
            return Err(invalid("it must name files, as `kernels/*.cu` does"));
        }
        if tail.contains("${") || tail.split('/').any(|part| part == "..") {
            return Err(invalid(
                "`${NAME}` and `..` may stand only in the folders before the first wildcard",
            ));
        }
        let mut tails = Vec::new();
        for alternative in expand_braces(tail)? {
            tails.push(glob::Pattern::new(&alternative).map_err(|error| invalid(error.msg))?);
        }
        Ok(Self {
            text: text.to_owned(),
            excludes: body != text,
            base: base.to_owned(),
            tails,
        })
    }

    /// Whether a path below the base matches. As in a shell, a wildcard does not match hidden
    /// files.
    pub fn matches(&self, below_base: &Path) -> bool {
        let options = glob::MatchOptions {
            case_sensitive: true,
            require_literal_separator: true,
            require_literal_leading_dot: true,
        };
        let path = below_base.to_string_lossy();
        self.tails
            .iter()
            .any(|tail| tail.matches_with(&path, options))
    }

    /// The file extensions that appear in the pattern.
    pub fn extensions(&self) -> impl Iterator<Item = &str> {
        let tails = self.tails.iter();
        tails.filter_map(|tail| Path::new(tail.as_str()).extension()?.to_str())
    }

    /// How many folders below the base a match can lie.
    pub fn depth(&self) -> usize {
        let depth = |tail: &str| {
            if tail.contains("**") {
                usize::MAX
            } else {
                tail.matches('/').count()
            }
        };
        self.tails
            .iter()
            .map(|tail| depth(tail.as_str()))
            .max()
            .unwrap_or(0)
    }

    /// Every path below the base that can match, or `None` if the pattern has a wildcard.
    pub fn literal_paths(&self) -> Option<Vec<&str>> {
        let tails = self.tails.iter().map(glob::Pattern::as_str);
        tails
            .map(|tail| (!tail.contains(WILDCARDS)).then_some(tail))
            .collect()
    }
}

fn base_length(pattern: &str) -> usize {
    let is_special = |&(at, c): &(usize, char)| {
        WILDCARDS.contains(&c) || (c == '{' && !pattern[..at].ends_with('$'))
    };
    let literal = match pattern.char_indices().find(is_special) {
        Some((at, _)) => &pattern[..at],
        None => pattern,
    };
    literal.rfind('/').map_or(0, |slash| slash + 1)
}

/// Turns `{a,b}.cu` into `a.cu` and `b.cu`.
fn expand_braces(pattern: &str) -> Result<Vec<String>> {
    let check = |count: usize| {
        limits::check(
            count,
            limits::PATTERN_ALTERNATIVES,
            "alternatives in a pattern",
        )
    };
    let mut pending = vec![pattern.to_owned()];
    let mut expanded = Vec::new();
    while let Some(text) = pending.pop() {
        // The first closing brace ends an innermost pair.
        if let Some((head, after)) = text.split_once('}')
            && let Some((before, choices)) = head.rsplit_once('{')
        {
            check(choices.matches(',').count())?;
            pending.extend(
                choices
                    .split(',')
                    .map(|choice| format!("{before}{choice}{after}")),
            );
        } else {
            expanded.push(text);
        }
        check(pending.len() + expanded.len())?;
    }
    Ok(expanded)
}

/// `${NAME}`, or `${NAME:-DEFAULT}`.
#[derive(Clone, Copy)]
pub struct Variable<'a> {
    pub name: &'a str,
    /// The text to use if the variable is unset or empty.
    pub default: Option<&'a str>,
}

impl<'a> Variable<'a> {
    fn parse(between_braces: &'a str) -> Option<Self> {
        let (name, default) = match between_braces.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (between_braces, None),
        };
        let is_nested = between_braces.contains("${");
        (text::is_identifier(name) && !is_nested).then_some(Self { name, default })
    }
}

/// Replaces each variable by what `value_of` returns for it. A value is never expanded again.
pub fn expand_variables(
    text: &str,
    mut value_of: impl FnMut(Variable<'_>) -> Result<String>,
) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        let parse = |(inner, after)| Some((Variable::parse(inner)?, after));
        let Some((variable, after)) = after.split_once('}').and_then(parse) else {
            return Err(Error::input(format!(
                "`{text}` has a `${{` that is not followed by a variable's name and `}}`"
            ))
            .help("write `${NAME}`, or `${NAME:-DEFAULT}` with no other variable in the default"));
        };
        expanded += before;
        expanded += &value_of(variable)?;
        rest = after;
    }
    Ok(expanded + rest)
}

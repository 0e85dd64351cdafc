//! Tells whether two sets of settings give a source's host the same code.
//!
//! A preprocessor's text for the host still has the bodies of kernels and device functions. A
//! setting that changes only those is no concern of the host's, so they are left out.

use std::path::Path;

use crate::job::{Action, Artifact, Jobs, Output, Part, Recipe, Scan, SourceUse, Step};
use crate::support::hash::Hash;
use crate::support::text;

const DIGEST: &str = "host-code";

/// Adds a job whose file stands for the host code in the text of `scan`.
pub fn add_digest(source: &Path, mut recipe: Recipe, scan: Scan, jobs: &mut Jobs) -> Artifact {
    let preprocessed = scan.output.clone();
    let write = move |folder: &Path| {
        let text = fs_err::read(folder.join(&preprocessed))?;
        let digest = Hash::of(&host_tokens(&String::from_utf8_lossy(&text)));
        Ok(fs_err::write(folder.join(DIGEST), digest.to_string())?)
    };
    recipe.scans = vec![scan];
    recipe.steps = vec![Step {
        actions: vec![Action::call("digest the host code", write)],
        sources: SourceUse::All,
        reads: Vec::new(),
        writes: vec![Output::file(DIGEST)],
    }];
    jobs.add(source, vec![Part::Advice], recipe).file(DIGEST)
}

/// The tokens of preprocessed text, without the bodies of functions that only a GPU runs.
fn host_tokens(preprocessed: &str) -> Vec<&str> {
    let lines = preprocessed
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let mut all = lines.flat_map(tokens);
    let mut kept: Vec<&str> = Vec::new();
    let mut declaration_start = 0;
    while let Some(token) = all.next() {
        if token == "{" && is_device_only(&kept[declaration_start..]) {
            let mut depth = 1;
            while depth > 0
                && let Some(inner) = all.next()
            {
                depth += i32::from(inner == "{") - i32::from(inner == "}");
            }
        }
        kept.push(token);
        if matches!(token, ";" | "{" | "}") {
            declaration_start = kept.len();
        }
    }
    kept
}

fn is_device_only(declaration: &[&str]) -> bool {
    let has = |name: &str| {
        declaration
            .windows(4)
            .any(|words| words == ["__attribute__", "(", "(", name])
    };
    has("global") || (has("device") && !has("host"))
}

/// Splits a line into words, literals in quotes, and single marks.
fn tokens(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        line = line.trim_start();
        let first = line.chars().next()?;
        let length = match first {
            '"' | '\'' => quoted_length(line, first),
            // An apostrophe within a number only groups its digits.
            '0'..='9' => line
                .find(|c: char| !text::is_word_character(c) && c != '\'')
                .unwrap_or(line.len()),
            _ if text::is_word_character(first) => line
                .find(|c: char| !text::is_word_character(c))
                .unwrap_or(line.len()),
            _ => first.len_utf8(),
        };
        let token;
        (token, line) = line.split_at(length);
        Some(token)
    })
}

fn quoted_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (position, c) in text.char_indices().skip(1) {
        if c == quote && !is_escaped {
            return position + 1;
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host_sees(template: &str) -> bool {
        let text = template
            .replace("GLOBAL", "__attribute__((global))")
            .replace("DEVICE", "__attribute__((device))")
            .replace("HOST", "__attribute__((host))");
        host_tokens(&text.replace('N', "1")) != host_tokens(&text.replace('N', "2"))
    }

    #[test]
    fn only_the_bodies_of_device_code_are_hidden_from_the_host() {
        assert!(!host_sees(
            "GLOBAL void k() { if (x) { f('}', \"}\\\"\"); } g(N); }"
        ));
        assert!(!host_sees(
            "#define TILE N\nDEVICE int f() { return 1'000 * N; }"
        ));
        assert!(host_sees("HOST DEVICE int f() { return N; }"));
        assert!(host_sees(
            "GLOBAL void k() { } void launch() { k<<<1, N>>>(); }"
        ));
        assert!(host_sees("DEVICE int f(); struct S { int a[N]; };"));
        assert!(host_sees("GLOBAL void k(Tile<N> tile) { }"));
    }
}

//! Cuts C into tokens, and walks over them with its brackets in mind.

use crate::support::text;

/// A `#pragma pack` outside all braces is one token. Other lines that start with `#` are left out.
pub fn split(code: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut depth = 0;
    for line in code.lines() {
        let mut rest = line.trim();
        if depth == 0 && rest.starts_with("#pragma pack") {
            tokens.push(rest);
        }
        if rest.starts_with('#') {
            continue;
        }
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '"' | '\'' => length_of_literal(rest),
                _ if is_in_word(first) => rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            tokens.push(&rest[..length]);
            depth += nesting(&rest[..length]);
            rest = rest[length..].trim_start();
        }
    }
    tokens
}

fn is_in_word(letter: char) -> bool {
    text::is_word_character(letter) || letter == '$'
}

pub fn is_name(token: &str) -> bool {
    token.starts_with(|first: char| is_in_word(first) && !first.is_ascii_digit())
}

fn length_of_literal(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut position = 1;
    while position < bytes.len() && bytes[position] != bytes[0] {
        position += if bytes[position] == b'\\' { 2 } else { 1 };
    }
    (position + 1).min(bytes.len())
}

/// The tokens that remain to be read.
#[derive(Clone, Copy)]
pub struct Tokens<'a>(pub &'a [&'a str]);

impl<'a> Tokens<'a> {
    pub fn peek(self) -> Option<&'a str> {
        self.0.first().copied()
    }

    pub fn take(&mut self) -> Option<&'a str> {
        self.0.split_off_first().copied()
    }

    pub fn take_if(&mut self, wanted: impl FnOnce(&str) -> bool) -> Option<&'a str> {
        self.peek().filter(|token| wanted(token))?;
        self.take()
    }

    pub fn skip(&mut self, token: &str) -> bool {
        self.take_if(|next| next == token).is_some()
    }

    /// Takes a pair of brackets that opens with `open`, and returns what is within.
    pub fn take_group(&mut self, open: &str) -> Option<Self> {
        self.peek().filter(|token| *token == open)?;
        let mut depth = 0;
        let close = self.0.iter().position(|token| {
            depth += nesting(token);
            depth == 0
        })?;
        let group = self.0.split_off(..=close)?;
        Some(Self(&group[1..close]))
    }

    /// The runs of tokens between the separators that are in no brackets.
    pub fn split(self, separator: &'static str) -> impl Iterator<Item = Self> {
        let mut depth = 0;
        let runs = self.0.split(move |token| {
            depth += nesting(token);
            depth == 0 && *token == separator
        });
        runs.filter(|run| !run.is_empty()).map(Self)
    }

    /// Takes one declaration or definition, without its `;`.
    pub fn take_item(&mut self) -> Option<Self> {
        let all = self.0;
        let mut previous = self.take()?;
        if previous.starts_with('#') || previous == ";" {
            return Some(Self(&all[..1]));
        }
        loop {
            let taken = &all[..all.len() - self.0.len()];
            match self.take_group("{") {
                // Braces behind `)` are a function's body, which no `;` follows.
                Some(_) if previous == ")" => return Some(Self(&all[..all.len() - self.0.len()])),
                Some(_) => previous = "}",
                None if self.peek() == Some("{") => return None,
                None if self.skip(";") => return Some(Self(taken)),
                None => previous = self.take()?,
            }
        }
    }

    /// Reads an integer such as `200U`, `(-2)` or `(-2147483647-1)`.
    pub fn integer(self) -> Option<i128> {
        let mut sum: i128 = 0;
        let mut sign = 1;
        for &token in self.0 {
            match token {
                "(" | ")" => {}
                "-" => sign = -sign,
                _ => {
                    let term: u64 = token.trim_end_matches(['U', 'L']).parse().ok()?;
                    sum += std::mem::replace(&mut sign, 1) * i128::from(term);
                }
            }
        }
        Some(sum)
    }
}

fn nesting(token: &str) -> isize {
    match token {
        "(" | "[" | "{" => 1,
        ")" | "]" | "}" => -1,
        _ => 0,
    }
}

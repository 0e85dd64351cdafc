//! Masks the credentials of URLs in messages. A message may quote a malformed or truncated URL, so
//! these functions accept any text, and mask too much rather than too little.

use std::ops::Range;

const MASK: &str = "***";

/// The text with each URL's user, password and query replaced.
pub fn hide_credentials(text: &str) -> String {
    hide_credentials_around(text, 0..0).0
}

/// Like [`hide_credentials`], and also returns the new position of `span`.
pub fn hide_credentials_around(text: &str, mut span: Range<usize>) -> (String, Range<usize>) {
    let mut hidden = text.to_owned();
    for secret in secrets(text).into_iter().rev() {
        let moved = |at: usize| match at {
            _ if at <= secret.start => at,
            _ => at.max(secret.end) - secret.len() + MASK.len(),
        };
        span = moved(span.start)..moved(span.end);
        hidden.replace_range(secret, MASK);
    }
    (hidden, span)
}

/// The ranges to mask, in order and without overlaps.
fn secrets(text: &str) -> Vec<Range<usize>> {
    // When cargo quotes a long line, it replaces the start with dots, and `://` may be lost.
    let marks = ["://", "...", "…"]
        .into_iter()
        .flat_map(|mark| text.match_indices(mark));
    let mut marks: Vec<(usize, &str)> = marks.collect();
    marks.sort_unstable();
    let mut found: Vec<Range<usize>> = Vec::new();
    for (at, mark) in marks {
        let start = at + mark.len();
        if found.last().is_some_and(|last| start < last.end) {
            continue;
        }
        let line = text[start..].lines().next().unwrap_or_default();
        let user = match mark {
            "://" => user_length(line),
            _ if word(line).contains("://") => 0,
            _ => word(line).rfind('@').unwrap_or(0),
        };
        if user > 0 {
            found.push(start..start + user);
        }
        let rest = word(&line[user..]);
        if let Some((_, query)) = rest
            .split_once('?')
            .filter(|(_, query)| query.contains('='))
        {
            let end = start + user + rest.len();
            found.push(end - query.len()..end);
        }
    }
    found
}

/// The length of `user:password` or of a lone token, in a line that starts behind a URL's `://`.
fn user_length(line: &str) -> usize {
    let url = word(line);
    let host = url.split(['/', '?', '#']).next().unwrap_or_default();
    let Some((_, after_colon)) = host.split_once(':').filter(|_| !host.starts_with('[')) else {
        return host.rfind('@').unwrap_or(0);
    };
    let port = after_colon.trim_end_matches([':', ',', '.', ';', ')']);
    match url.rfind('@') {
        Some(length) => length,
        None if port.chars().all(|c| c.is_ascii_digit()) => 0,
        // The password has a space or a quote, or the line was cut within it.
        None => line.find('@').unwrap_or(url.len()),
    }
}

fn word(line: &str) -> &str {
    let is_end = |c: char| c.is_whitespace() || "'\"`<>".contains(c);
    line.split(is_end).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_hidden_however_they_are_written() {
        for (text, expected) in [
            ("from https://ci:word@h/a.", "from https://***@h/a."),
            (
                "'https://token@h/a' 'ftp://a:b@h'",
                "'https://***@h/a' 'ftp://***@h'",
            ),
            ("https://ci:w@r/d?#é@h:8/a", "https://***@h:8/a"),
            ("https://ci:12/34@h/a", "https://***@h/a"),
            ("https://ci:a b'c@h/a", "https://***@h/a"),
            ("https://h/a?token=word: 404", "https://h/a?*** 404"),
            ("9 | ...ord@h/a', x", "9 | ...***@h/a', x"),
            ("url = 'https://ci:wo...", "url = 'https://***"),
            ("... 'https://ci:word@h'", "... 'https://***@h'"),
        ] {
            assert_eq!(hide_credentials(text), expected);
        }
    }

    #[test]
    fn other_text_is_left_alone() {
        for text in [
            "http://127.0.0.1:80/a, me@h",
            "http://[::1]:80/a http://h:80: refused",
            "file:///a/b@2 file://C:/a git@h:a/b https://h/a@1 cuda@13",
            "FILE... is it? a=b",
        ] {
            assert_eq!(hide_credentials(text), text);
        }
    }

    #[test]
    fn a_span_still_points_at_its_text() {
        let text = "a = 'http://ci:a-long-word@h', b = 1";
        let (hidden, span) = hide_credentials_around(text, text.len() - 5..text.len());
        assert_eq!(&hidden[span], "b = 1");
        let (hidden, span) = hide_credentials_around(text, 4..29);
        assert_eq!(&hidden[span], "'http://***@h'");
    }
}

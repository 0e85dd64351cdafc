//! A GPU compiler's message as cargo's `compiler-message`, from which editors mark the code.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::shortened;
use crate::support::event::Diagnostic;

/// A line such as `k.cu:3:7: error: text` from clang and gcc, or `k.cu(3): error: text` from nvcc.
#[derive(Debug, PartialEq)]
struct Headline<'a> {
    file: &'a str,
    line: usize,
    column: Option<usize>,
    is_note: bool,
    text: &'a str,
}

/// The message's text, with its paths made relative to the current folder.
pub fn readable(diagnostic: &Diagnostic) -> String {
    let folder = Path::new(&diagnostic.package_folder);
    let relocate = |line: &str| match Headline::parse(line) {
        Some(Headline { file, .. }) if folder.join(file).is_file() => {
            line.replacen(file, &shortened(&folder.join(file)), 1)
        }
        _ => line.to_owned(),
    };
    Vec::from_iter(diagnostic.text.lines().map(relocate)).join("\n")
}

pub fn to_json(diagnostic: &Diagnostic, package_id: &str) -> Value {
    let folder = Path::new(&diagnostic.package_folder);
    let source = folder.join(&diagnostic.source);
    let headlines: Vec<Headline<'_>> = diagnostic
        .text
        .lines()
        .filter_map(Headline::parse)
        .collect();
    let main = headlines
        .iter()
        .find(|each| !each.is_note && folder.join(each.file).is_file());
    // ptxas names only a temporary file, so its message goes to the source's first line.
    let place = match main {
        Some(main) => span(folder.join(main.file), main.line, main.column),
        None => span(source.clone(), 1, None),
    };
    // rust-analyzer ignores diagnostics in files other than Rust and TOML. So the message is also
    // attached to the manifest, with a note that links to the kernel.
    let manifest = folder.join("Cargo.toml");
    let spans = [place.clone(), span(manifest.clone(), 1, None)].concat();
    let file = main.map_or(diagnostic.source.as_str(), |main| main.file);
    let link = message("note", &format!("in {file}"), place);
    let notes = headlines.iter().filter(|each| each.is_note);
    let children = notes.map(|note| {
        message(
            "note",
            note.text,
            span(folder.join(note.file), note.line, note.column),
        )
    });
    let level = if diagnostic.is_error {
        "error"
    } else {
        "warning"
    };
    let first_line = diagnostic.text.lines().next().unwrap_or_default();
    let mut body = message(level, main.map_or(first_line, |main| main.text), spans);
    body["children"] = [link].into_iter().chain(children).collect();
    body["rendered"] = format!("{}\n", readable(diagnostic)).into();
    json!({
        "reason": "compiler-message",
        "package_id": package_id,
        "manifest_path": manifest.to_string_lossy(),
        "target": {
            "kind": ["custom-build"],
            "crate_types": ["bin"],
            "name": "gpu-kernels",
            "src_path": source.to_string_lossy(),
            "edition": "2021",
            "doc": false,
            "doctest": false,
            "test": false,
        },
        "message": body,
    })
}

fn message(level: &str, text: &str, spans: Vec<Value>) -> Value {
    json!({ "$message_type": "diagnostic", "message": text, "code": null, "level": level, "spans": spans, "children": [], "rendered": null })
}

/// A span for the word at `column`, which counts bytes from 1. Without a column, the span covers
/// the line. The result is empty if the line does not exist.
fn span(file: PathBuf, line: usize, column: Option<usize>) -> Vec<Value> {
    let contents = String::from_utf8_lossy(&fs_err::read(&file).unwrap_or_default()).into_owned();
    let mut lines = contents.split_inclusive('\n');
    let offset: usize = lines
        .by_ref()
        .take(line.saturating_sub(1))
        .map(str::len)
        .sum();
    let Some(text) = lines.next().map(str::trim_end) else {
        return Vec::new();
    };
    let at_column = column.and_then(|column| text.get(column.checked_sub(1)?..));
    let rest = at_column.unwrap_or(text.trim_start());
    let start = text.len() - rest.len();
    let mut ends = rest
        .char_indices()
        .skip(1)
        .filter(|(_, c)| !crate::support::text::is_word_character(*c));
    let end = at_column
        .and(ends.next())
        .map_or(text.len(), |(length, _)| start + length);
    let [first, last] = [start, end].map(|bytes| text[..bytes].chars().count() + 1);
    vec![json!({
        "file_name": file.to_string_lossy(),
        "byte_start": offset + start,
        "byte_end": offset + end,
        "line_start": line,
        "line_end": line,
        "column_start": first,
        "column_end": last,
        "is_primary": true,
        "text": [{ "text": text, "highlight_start": first, "highlight_end": last }],
        "label": null,
        "suggested_replacement": null,
        "suggestion_applicability": null,
        "expansion": null,
    })]
}

impl<'a> Headline<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let kinds = [
            ": fatal error",
            ": catastrophic error",
            ": error",
            ": warning",
            ": note",
        ];
        let at = kinds.iter().filter_map(|kind| line.find(kind)).min()?;
        let (place, rest) = line.split_at(at);
        let (kind, text) = rest[2..].split_once(": ")?;
        let (file, number, column) = match place.strip_suffix(')') {
            Some(place) => place
                .rsplit_once('(')
                .map(|(file, number)| (file, number, None))?,
            None => {
                let (place, column) = place.rsplit_once(':')?;
                let (file, number) = place.rsplit_once(':')?;
                (file, number, column.parse().ok())
            }
        };
        Some(Self {
            file,
            line: number.parse().ok()?,
            column,
            is_note: kind.starts_with("note"),
            text,
        })
    }
}

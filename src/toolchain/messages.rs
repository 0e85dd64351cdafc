//! Splits what clang, gcc and nvcc's tools print into single messages.

use crate::support::text::contains_any;

/// A warning or an error, with its notes and the "included from" lines before it.
pub struct CompilerMessage(pub String);

pub fn split(log: &str) -> Vec<CompilerMessage> {
    let mut messages: Vec<CompilerMessage> = Vec::new();
    let mut last_has_headline = false;
    for line in log
        .lines()
        .filter(|line| !line.trim().is_empty() && !is_summary(line) && !is_file_name(line))
    {
        let can_start = is_headline(line) || line.starts_with("In file included from ");
        match messages.last_mut() {
            Some(last) if !(can_start && last_has_headline) => {
                last.0.extend([line, "\n"]);
                last_has_headline |= is_headline(line);
            }
            _ => {
                messages.push(CompilerMessage(format!("{line}\n")));
                last_has_headline = is_headline(line);
            }
        }
    }
    messages
}

fn is_summary(line: &str) -> bool {
    const PHRASES: &[&str] = &[
        " generated when compiling for ",
        " detected in the compilation of ",
        "Remark: The warnings can be suppressed",
    ];
    contains_any(line, PHRASES)
        || line.ends_with(" generated.")
        || line == "compilation terminated."
}

/// cl.exe prints the name of each file that it is given.
fn is_file_name(line: &str) -> bool {
    let extension = line.rsplit_once('.').map(|(_, extension)| extension);
    matches!(extension, Some("cu" | "hip" | "cpp" | "cc" | "cxx"))
        && !line.starts_with(' ')
        && !line.contains(':')
}

fn is_headline(line: &str) -> bool {
    let has_severity = contains_any(&format!(" {line}"), &[" warning", " error", " fatal"]);
    has_severity && !line.starts_with(' ') && !line.contains(": note: ")
}

impl CompilerMessage {
    pub fn is_warning(&self) -> bool {
        let mut before_any_error = self.0.lines().take_while(|line| !line.contains("error"));
        before_any_error.any(|line| line.contains("warning"))
    }

    /// The text by which the same message is recognised for another target. It omits ptxas's
    /// position in a temporary file, which differs between targets.
    pub fn identity(&self) -> String {
        let without_position = |line| {
            let (_, position) = str::split_once(line, ".ptx, line ")?;
            Some(position.split_once(';')?.1)
        };
        self.0
            .lines()
            .map(|line| without_position(line).unwrap_or(line))
            .collect()
    }
}

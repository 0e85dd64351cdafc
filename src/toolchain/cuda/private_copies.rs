//! Finds a device variable that sources mean to share, though they are not linked together.
//!
//! Without relocatable code, nvcc takes `extern __constant__ int table[4];` for a definition, and
//! only warns. Each source then has a copy of its own, and all but one stay empty.

use crate::image::archive;
use crate::toolchain::options::CompilerOptions;

const WARNING_NUMBER: &str = "20044";
pub const WARNING_END: &str = " is treated as a static definition";

/// The name of a variable that nvcc warned about, and that the archive defines more than once.
pub fn find<'l>(logs: &[&'l str], archive: &[u8]) -> Option<&'l str> {
    let lines = logs.iter().flat_map(|log| log.lines());
    let mut names = lines.filter_map(|line| {
        let (_, name) = line.split_once(WARNING_END)?.0.rsplit_once("entity ")?;
        Some(name.trim_matches('"'))
    });
    names.find(|name| {
        let last = name.rsplit("::").next().unwrap_or(name);
        let mangled = format!("{}{last}", last.len());
        let is_it =
            |symbol: &str| symbol == last || symbol.trim_end_matches('E').ends_with(&mangled);
        archive::count_variables(archive, is_it) > 1
    })
}

/// If all warnings are off, turns this one into an error, so that it is still seen. A user who
/// mentions the warning's number in a flag has made their own choice.
pub fn flags_to_keep_the_warning(options: &CompilerOptions) -> Vec<String> {
    let has = |test: fn(&String) -> bool| {
        options
            .list
            .iter()
            .flat_map(|option| &option.words)
            .any(test)
    };
    let are_warnings_off = options
        .list
        .iter()
        .any(|option| option.words == ["-w"] || option.words == ["--disable-warnings"]);
    if are_warnings_off && !has(|word| word.contains(WARNING_NUMBER)) {
        return vec![format!("--diag-error={WARNING_NUMBER}")];
    }
    Vec::new()
}

//! The table that shows where the bytes of a bundle or a library go.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gpu_bundle::Target;

use crate::support::text;

/// The bytes of one module or source.
pub struct SizeRow<'a> {
    pub name: &'a str,
    pub by_target: BTreeMap<Target, u64>,
    pub total: u64,
}

/// The largest parts come first. `heading` says what a part is.
pub fn size_table(heading: &str, mut parts: Vec<SizeRow<'_>>) -> String {
    const MOST_ROWS: usize = 30;
    parts.sort_by_key(|part| Reverse(part.total));
    let targets: BTreeSet<&Target> = parts.iter().flat_map(|it| it.by_target.keys()).collect();
    let row = |first: &str, cells: Vec<String>, last: String| {
        [vec![first.to_owned()], cells, vec![last]].concat()
    };
    let mut rows = vec![row(heading, text::strings(&targets), "total".to_owned())];
    for part in parts.iter().take(MOST_ROWS) {
        let cell = |target: &&Target| match part.by_target.get(target) {
            Some(bytes) => text::bytes(*bytes),
            None => "-".to_owned(),
        };
        let cells = targets.iter().map(cell).collect();
        rows.push(row(part.name, cells, text::bytes(part.total)));
    }
    let table = text::columns(&rows).join("\n");
    format!("bytes by {heading} and target:\n{table}")
}

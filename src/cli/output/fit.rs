//! Fits tables and sentences into a terminal's width, so that it never breaks a row or a word.

use crate::support::text;

/// What to do with a table that is wider than the terminal.
#[derive(Clone, Copy)]
pub struct Columns {
    /// The columns that identify a row. Each part of a split table repeats them.
    pub keys: &'static [usize],
    /// The column whose cells may be truncated.
    pub truncated: Option<usize>,
}

impl Columns {
    pub fn keys(keys: &'static [usize]) -> Self {
        let truncated = None;
        Self { keys, truncated }
    }

    pub fn truncating(self, column: usize) -> Self {
        let truncated = Some(column);
        Self { truncated, ..self }
    }
}

/// The spaces between two columns.
const GAP: usize = 2;

/// Returns the lines of one table, or of several if its columns do not fit side by side.
pub fn table(mut rows: Vec<Vec<String>>, columns: Columns, width: usize) -> Vec<Vec<String>> {
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    if let Some(truncated) = columns.truncated {
        let others: Vec<usize> = (0..count).filter(|column| *column != truncated).collect();
        let room = room_beside(width_of(&rows, &others), width);
        for cell in rows.iter_mut().filter_map(|row| row.get_mut(truncated)) {
            *cell = cut(cell, room);
        }
    }

    let mut parts: Vec<Vec<usize>> = Vec::new();
    for column in (0..count).filter(|column| !columns.keys.contains(column)) {
        match parts.last_mut() {
            Some(part) if width_of(&rows, &[part, &[column][..]].concat()) <= width => {
                part.push(column)
            }
            _ => parts.push([columns.keys, &[column]].concat()),
        }
    }
    if parts.is_empty() {
        parts.push(columns.keys.to_vec());
    }
    parts
        .into_iter()
        .map(|part| lines_of(&rows, part))
        .collect()
}

/// Cuts text short to `width` characters, and marks the cut.
pub fn cut(text: &str, width: usize) -> String {
    if text.chars().count() <= width {
        return text.to_owned();
    }
    text.chars().take(width - 1).chain(['…']).collect()
}

/// Breaks a sentence between words.
pub fn sentence(text: &str, width: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < width => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join("\n")
}

/// The width for the column that may be truncated. If too little room is left, the table has to be
/// split anyway, so the column gets a third of the terminal.
fn room_beside(other_columns: usize, width: usize) -> usize {
    const SHORTEST_CELL: usize = 12;
    match width.saturating_sub(other_columns + GAP) {
        room @ SHORTEST_CELL.. => room,
        _ => SHORTEST_CELL.max(width / 3),
    }
}

fn width_of(rows: &[Vec<String>], columns: &[usize]) -> usize {
    let widths = columns
        .iter()
        .map(|column| text::column_width(rows, *column) + GAP);
    widths.sum::<usize>().saturating_sub(GAP)
}

fn lines_of(rows: &[Vec<String>], mut columns: Vec<usize>) -> Vec<String> {
    columns.sort();
    let cells = |row: &Vec<String>| {
        columns
            .iter()
            .filter_map(|column| row.get(*column).cloned())
            .collect()
    };
    text::columns(&rows.iter().map(cells).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::{Columns, sentence, table};

    fn fitted(width: usize) -> Vec<Vec<String>> {
        let rows = [
            ["GPU", "products", "verdict", "image"],
            ["sm_86", "Ampere: RTX 30xx, A10", "compatible", "sm_80"],
        ];
        let rows = rows.map(|row| row.map(str::to_owned).to_vec()).to_vec();
        table(rows, Columns::keys(&[0]).truncating(1), width)
    }

    #[test]
    fn a_table_is_cut_short_and_then_split() {
        assert_eq!(
            fitted(47)[0][1],
            "sm_86  Ampere: RTX 30xx, A10  compatible  sm_80"
        );
        assert_eq!(fitted(usize::MAX), fitted(47));
        assert_eq!(fitted(40)[0][1], "sm_86  Ampere: RTX 3…  compatible  sm_80");
        assert_eq!(
            fitted(30),
            [
                ["GPU    products", "sm_86  Ampere: RTX…"],
                ["GPU    verdict     image", "sm_86  compatible  sm_80"]
            ]
        );
        assert_eq!(fitted(1).len(), 3);
    }

    #[test]
    fn a_sentence_breaks_between_words() {
        assert_eq!(
            sentence("runs on gfx900, gfx90a.", 15),
            "runs on gfx900,\ngfx90a."
        );
    }
}

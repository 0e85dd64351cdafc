//! The stored form of a table in an image, such as its section headers or its symbols.
//!
//! A row is similar to the row above it, but rarely equal, and zstd only finds equal bytes. So the
//! table is delta-encoded: each byte is stored as its difference from the byte above, column by column.

use std::ops::Range;

use crate::wire::wire;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "internal-serde",
    derive(serde::Serialize, serde::Deserialize)
)]
pub struct Table {
    pub offset: usize,
    pub row_bytes: usize,
    pub rows: usize,
}

wire!(struct Table { offset, row_bytes, rows });

impl Table {
    /// The table's bytes in an image of `size` bytes, if they lie between `start` and the image's end.
    pub fn place(self, start: usize, size: u64) -> Option<Range<usize>> {
        let end = self
            .row_bytes
            .checked_mul(self.rows)?
            .checked_add(self.offset)?;
        (start <= self.offset && end as u64 <= size).then_some(self.offset..end)
    }

    /// Delta-encodes the table in place.
    pub fn fold(self, image: &mut [u8]) {
        let table = self.bytes_in(image);
        let rows = table.to_vec();
        for (at, byte) in rows.iter().enumerate() {
            table[self.by_column(at)] = byte.wrapping_sub(self.above(at, &rows));
        }
    }

    /// Undoes [`Self::fold`].
    pub fn unfold(self, image: &mut [u8]) {
        let table = self.bytes_in(image);
        let columns = table.to_vec();
        for at in 0..table.len() {
            table[at] = columns[self.by_column(at)].wrapping_add(self.above(at, table));
        }
    }

    fn bytes_in(self, image: &mut [u8]) -> &mut [u8] {
        let place = self.place(0, image.len() as u64).unwrap_or_default();
        &mut image[place]
    }

    fn by_column(self, at: usize) -> usize {
        at % self.row_bytes * self.rows + at / self.row_bytes
    }

    fn above(self, at: usize, rows: &[u8]) -> u8 {
        at.checked_sub(self.row_bytes)
            .map_or(0, |above| rows[above])
    }
}

#[cfg(test)]
mod tests {
    use super::Table;

    #[test]
    fn differences_are_stored_by_column() {
        let table = Table {
            offset: 1,
            row_bytes: 2,
            rows: 3,
        };
        let original = [9, 10, 255, 11, 1, 12, 3, 9];
        let mut image = original;
        table.fold(&mut image);
        assert_eq!(image, [9, 10, 1, 1, 255, 2, 2, 9]);
        table.unfold(&mut image);
        assert_eq!(image, original);
    }
}

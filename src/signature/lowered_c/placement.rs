//! Places the members of a struct or a union as nvcc does. Where that is not known, there is no result.

use super::syntax::{Attributes, StructOrUnion};
use crate::signature::Layout;

pub struct Placement {
    is_union: bool,
    is_packed: bool,
    pack: Option<u64>,
    end_in_bits: u64,
    align: u64,
    /// The size that the front end's own tail padding gives.
    stated_size: Option<u64>,
    has_unnamed_bits: bool,
}

impl Placement {
    pub fn new(record: &StructOrUnion<'_>) -> Self {
        Self {
            is_union: record.is_union,
            is_packed: record.attributes.is_packed,
            pack: record.pack,
            end_in_bits: 0,
            align: record.attributes.align.unwrap_or(1),
            stated_size: None,
            has_unnamed_bits: false,
        }
    }

    /// Returns the member's offset.
    pub fn add(&mut self, own: Layout, attributes: Attributes) -> Option<u64> {
        let align = self.alignment_of(own, attributes);
        let start = self.next_bit().checked_next_multiple_of(8 * align)?;
        self.occupy(start, own.size.checked_mul(8)?, align)?;
        Some(start / 8)
    }

    /// `packed` yields to an alignment that is stated anywhere within such a member.
    pub fn add_record(&mut self, own: Layout, attributes: Attributes) -> Option<u64> {
        if (self.is_packed || attributes.is_packed) && own.align > 1 {
            return None;
        }
        self.add(own, attributes)
    }

    /// Returns the member's first bit.
    pub fn add_bits(&mut self, own: Layout, attributes: Attributes, width: u64) -> Option<u64> {
        let start = self.start_of_bits(own, attributes, width)?;
        self.occupy(start, width, self.alignment_of(own, attributes))?;
        Some(start)
    }

    /// A bit-field with no name does not align the struct, unless that is packed.
    pub fn skip_bits(&mut self, own: Layout, attributes: Attributes, width: u64) -> Option<()> {
        if self.packs(attributes) {
            return None;
        }
        self.has_unnamed_bits = true;
        self.occupy(self.start_of_bits(own, attributes, width)?, width, 1)
    }

    /// Behind a bit-field with no name, the front end's figure is wrong.
    pub fn expect_tail_padding(&mut self, bytes: u64) -> Option<()> {
        if !self.has_unnamed_bits {
            self.stated_size = Some(self.next_bit().div_ceil(8).checked_add(bytes)?);
        }
        Some(())
    }

    /// In C++ an empty struct takes a byte.
    pub fn finish(self) -> Option<Layout> {
        let align = self.align;
        let size = self
            .end_in_bits
            .div_ceil(8)
            .max(1)
            .checked_next_multiple_of(align)?;
        let is_confirmed = self.stated_size.is_none_or(|stated| stated == size);
        is_confirmed.then_some(Layout { size, align })
    }

    /// A bit-field lies within one value of its type, unless it is packed.
    fn start_of_bits(&self, own: Layout, attributes: Attributes, width: u64) -> Option<u64> {
        let unit = 8 * own.align;
        let next = self.next_bit();
        let would_cross = (next % unit).checked_add(width)? > unit;
        if width == 0 || (would_cross && !self.packs(attributes)) {
            return next.checked_next_multiple_of(unit);
        }
        Some(next)
    }

    fn packs(&self, attributes: Attributes) -> bool {
        self.is_packed || attributes.is_packed || self.pack.is_some()
    }

    fn alignment_of(&self, own: Layout, attributes: Attributes) -> u64 {
        let natural = if self.is_packed || attributes.is_packed {
            1
        } else {
            own.align
        };
        // Unlike gcc and clang, nvcc lets a stated alignment win over `#pragma pack`.
        let packed = natural.min(self.pack.unwrap_or(u64::MAX));
        packed.max(attributes.align.unwrap_or(1))
    }

    fn next_bit(&self) -> u64 {
        if self.is_union { 0 } else { self.end_in_bits }
    }

    fn occupy(&mut self, start: u64, bits: u64, align: u64) -> Option<()> {
        self.end_in_bits = self.end_in_bits.max(start.checked_add(bits)?);
        self.align = self.align.max(align);
        Some(())
    }
}

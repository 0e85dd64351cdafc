//! Tells which range an `In` or an `Out` was made of, since the pointer itself is only an address.

use std::collections::BTreeMap;
use std::ops::Range;

use super::calls::Address;

/// With this many loans, those that a launch has received are forgotten.
const MAX_LOANS: usize = 256;

/// The loans of one allocation. Nothing tells when a pointer is dropped, so any may still be alive.
#[derive(Default)]
pub struct Loans {
    /// By first address. No two overlap.
    by_start: BTreeMap<Address, Loan>,
    /// The sum of the loans' `unseen`.
    unseen: usize,
    /// Covers the forgotten loans for reading, which a new loan may overlap while they are alive.
    forgotten: Option<Range<Address>>,
    /// How many loans could not be forgotten last time.
    kept: usize,
    was_lent_mutably: bool,
    /// Whether another library may use the memory, in a stream that we do not know.
    pub has_escaped: bool,
    /// Whether `Out::at` has made a pointer into the memory.
    pub has_raw_writer: bool,
}

/// The pointers that were made of one range.
#[derive(Clone, Copy)]
struct Loan {
    end: Address,
    is_mutable: bool,
    /// Whether all of them are from `read_on` or `write_on`.
    is_shared: bool,
    /// How many of the others have not shown up in a launch or a table.
    unseen: usize,
}

impl Loans {
    pub fn add(&mut self, range: Range<Address>, is_mutable: bool, is_shared: bool) {
        if self.by_start.len() >= MAX_LOANS.max(2 * self.kept) {
            self.forget();
        }
        self.was_lent_mutably |= is_mutable;
        let unseen = usize::from(!is_shared);
        self.unseen += unseen;
        let mut start = range.start;
        let mut new = Loan {
            end: range.end,
            is_mutable,
            is_shared,
            unseen,
        };
        while let Some((&old_start, &old)) = self.by_start.range(..range.end).next_back()
            && old.end > range.start
        {
            self.by_start.remove(&old_start);
            if !is_mutable && !old.is_mutable {
                start = start.min(old_start);
                new.end = new.end.max(old.end);
                new.unseen += old.unseen;
                new.is_shared &= old.is_shared;
                continue;
            }
            // By Rust's rules the old loan has ended, so no launch will receive it any more.
            self.has_escaped |= old.unseen > 0;
            self.unseen -= old.unseen;
            // A loan for reading may stand for several, and those beside the new one may live on.
            for rest in [old_start..range.start, range.end..old.end] {
                if !old.is_mutable && !rest.is_empty() {
                    self.by_start.insert(
                        rest.start,
                        Loan {
                            end: rest.end,
                            unseen: 0,
                            ..old
                        },
                    );
                }
            }
        }
        self.by_start.insert(start, new);
    }

    /// Records that a launch or a table has a pointer. Returns the pointer's range if that is known,
    /// and whether it may be an `Out`.
    pub fn receive(&mut self, address: Address) -> (Option<Range<Address>>, bool) {
        let forgotten = self.forgotten_around(address);
        let Some((start, loan)) = loan_at(&mut self.by_start, address) else {
            return (None, self.was_lent_mutably || self.has_raw_writer);
        };
        if loan.unseen > 0 {
            loan.unseen -= 1;
            self.unseen -= 1;
        }
        let range = match forgotten {
            Some(forgotten) if !loan.is_mutable => cover(forgotten, start..loan.end),
            _ => start..loan.end,
        };
        // `at` can make a pointer of a raw address, whatever has been lent since.
        let is_known = !self.has_escaped && !self.has_raw_writer;
        (
            is_known.then_some(range),
            loan.is_mutable || self.has_raw_writer,
        )
    }

    /// Records that a raw pointer has been made of `address`, for another library.
    pub fn expose(&mut self, address: Address) {
        let may_be_forgotten = self.forgotten_around(address).is_some();
        let is_shared = loan_at(&mut self.by_start, address)
            .is_some_and(|(_, loan)| loan.is_shared && (loan.is_mutable || !may_be_forgotten));
        self.has_escaped |= !is_shared;
    }

    /// Whether another library may have one of the pointers.
    pub fn is_foreign(&self) -> bool {
        self.has_escaped || self.unseen > 0
    }

    fn forgotten_around(&self, address: Address) -> Option<Range<Address>> {
        self.forgotten
            .clone()
            .filter(|range| range.contains(&address))
    }

    fn forget(&mut self) {
        self.by_start.retain(|start, loan| {
            if loan.unseen > 0 && !self.has_escaped {
                return true;
            }
            self.unseen -= loan.unseen;
            if !loan.is_mutable {
                let range = *start..loan.end;
                self.forgotten = Some(cover(self.forgotten.take().unwrap_or(range.clone()), range));
            }
            false
        });
        self.kept = self.by_start.len();
    }
}

/// The loan that `address` lies in, with its first address.
fn loan_at(loans: &mut BTreeMap<Address, Loan>, address: Address) -> Option<(Address, &mut Loan)> {
    let (&start, loan) = loans.range_mut(..=address).next_back()?;
    (address < loan.end).then_some((start, loan))
}

fn cover(first: Range<Address>, second: Range<Address>) -> Range<Address> {
    first.start.min(second.start)..first.end.max(second.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loans_of_many_ranges_take_bounded_memory_and_an_old_pointer_keeps_its_range() {
        let mut loans = Loans::default();
        for start in (0..10_000).map(|index| index * 16) {
            loans.add(start..start + 8, false, false);
            assert_eq!(loans.receive(start), (Some(start..start + 8), false));
            assert!(loans.by_start.len() <= MAX_LOANS);
        }
        loans.add(0..2, false, false);
        assert!(loans.receive(0).0.unwrap().contains(&7));
        assert!(!loans.is_foreign());
    }

    #[test]
    fn a_pointer_keeps_its_range_when_an_overlapping_loan_ends() {
        let mut loans = Loans::default();
        for (range, is_mutable) in [
            (0..10, false),
            (5..20, false),
            (15..20, true),
            (0..2, false),
        ] {
            loans.add(range.clone(), is_mutable, false);
            loans.receive(range.start);
        }
        assert_eq!(loans.receive(0), (Some(0..15), false));
    }
}

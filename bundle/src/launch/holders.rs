//! Records which allocations may hold the address of which others. No type tells where a kernel
//! keeps an address, so any memory that it can write may hold that of anything that it can reach.

use std::collections::{BTreeMap, BTreeSet};

use super::tracker::AllocationId;

#[derive(Default)]
pub struct Holders {
    /// For each allocation, those that may hold its address.
    holders: BTreeMap<AllocationId, BTreeSet<AllocationId>>,
    /// The same pairs, by holder.
    held: BTreeMap<AllocationId, BTreeSet<AllocationId>>,
}

impl Holders {
    pub fn add(&mut self, held: AllocationId, holder: AllocationId) {
        self.holders.entry(held).or_default().insert(holder);
        self.held.entry(holder).or_default().insert(held);
    }

    /// The allocations from which a kernel may get to `id`, in any number of steps.
    pub fn of(&self, id: AllocationId) -> BTreeSet<AllocationId> {
        let mut found = BTreeSet::new();
        let mut pending = vec![id];
        while let Some(next) = pending.pop() {
            let holders = self.holders.get(&next).into_iter().flatten();
            pending.extend(holders.filter(|holder| found.insert(**holder)));
        }
        found
    }

    /// Forgets an allocation. Returns those whose addresses it may hold, and its own holders.
    pub fn remove(&mut self, id: AllocationId) -> [BTreeSet<AllocationId>; 2] {
        let mut held = self.held.remove(&id).unwrap_or_default();
        let mut holders = self.holders.remove(&id).unwrap_or_default();
        for (others, pairs) in [
            (&mut held, &mut self.holders),
            (&mut holders, &mut self.held),
        ] {
            others.remove(&id);
            for other in others.iter() {
                pairs.entry(*other).or_default().remove(&id);
            }
        }
        [held, holders]
    }
}

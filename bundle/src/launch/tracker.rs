//! Records which work may be using each allocation of one device. It makes no driver call, and
//! keeps invariants 2 and 3 at the head of `launch`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::calls::Address;
use super::queue::{Fence, QueueId};
use crate::plain::Content;

/// Beyond this many, one stream's uses of an allocation are merged into one.
const MAX_USES: usize = 16;

#[derive(Default)]
pub struct Tracker {
    next_id: u64,
    allocations: HashMap<AllocationId, Allocation>,
    /// Each buffer, by its first address.
    buffers: BTreeMap<Address, Span>,
    /// Whether another library has had an allocation that is gone now and could hold addresses.
    has_leaked_addresses: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AllocationId(u64);

/// Some bytes of one allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub allocation: AllocationId,
    pub start: Address,
    pub end: Address,
}

/// What some work does with its memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// A copy reads it.
    Read,
    /// A copy writes it.
    Write,
    /// A kernel may do either, whatever its parameters declare.
    Launch,
}

/// A buffer, pinned memory, or all of one module's variables.
struct Allocation {
    content: Content,
    /// The loans that may still be alive, by first address. No two overlap.
    loans: BTreeMap<Address, Loan>,
    /// The sum of the loans' `unseen`.
    unseen: usize,
    uses: Vec<Use>,
    /// What the pointers that were uploaded into this allocation point to.
    targets: BTreeSet<Span>,
    /// The streams in which another library may use it at any time.
    shared_with: BTreeSet<QueueId>,
    /// Whether a kernel could have its address, and whether one could write to it.
    was_lent: bool,
    was_lent_mutably: bool,
    /// Whether its address was uploaded.
    is_in_table: bool,
    /// Whether a kernel could have stored its address.
    is_stored: bool,
    /// Whether another library may use it, in a stream that we do not know.
    has_escaped: bool,
}

/// The `In` or `Out` pointers that were made of one range.
struct Loan {
    end: Address,
    is_mutable: bool,
    /// Whether the latest was made for a stream of `shared_with`.
    is_shared: bool,
    /// How many of the others have not shown up in a launch or a table.
    unseen: usize,
}

struct Use {
    span: Span,
    access: Access,
    end: Arc<Fence>,
}

/// The work that must end before some memory is touched.
#[derive(Default)]
pub struct Users {
    /// All of the device's work, that of other libraries too.
    pub whole_device: bool,
    pub default_stream: bool,
    pub every_stream: bool,
    /// All the work that these have now.
    pub streams: BTreeSet<QueueId>,
    pub fences: Vec<Arc<Fence>>,
}

impl Tracker {
    /// Adds memory to which no kernel argument points.
    pub fn add(&mut self, addresses: Range<Address>, content: Content) -> Span {
        let id = AllocationId(self.next_id);
        self.next_id += 1;
        let allocation = Allocation {
            content,
            loans: BTreeMap::new(),
            unseen: 0,
            uses: Vec::new(),
            targets: BTreeSet::new(),
            shared_with: BTreeSet::new(),
            was_lent: false,
            was_lent_mutably: false,
            is_in_table: false,
            is_stored: false,
            has_escaped: false,
        };
        self.allocations.insert(id, allocation);
        Span {
            allocation: id,
            start: addresses.start,
            end: addresses.end,
        }
    }

    pub fn add_buffer(&mut self, addresses: Range<Address>, content: Content) -> Span {
        let span = self.add(addresses, content);
        if !span.is_empty() {
            self.buffers.insert(span.start, span);
        }
        span
    }

    /// Forgets an allocation, and returns the work that may still be using it.
    pub fn remove(&mut self, span: Span) -> Users {
        let mut users = self.before_blocking_copy(span, Access::Write);
        users.every_stream |= users.default_stream;
        if self.buffers.get(&span.start) == Some(&span) {
            self.buffers.remove(&span.start);
        }
        let removed = self.allocations.remove(&span.allocation);
        self.has_leaked_addresses |= removed.is_some_and(|removed| removed.leaks_addresses());
        users
    }

    /// Records that an `In` or an `Out` has been made of `span`.
    pub fn lend(&mut self, span: Span, is_mutable: bool) {
        self.add_loan(span, is_mutable, false);
    }

    fn add_loan(&mut self, span: Span, is_mutable: bool, is_shared: bool) {
        if span.is_empty() {
            return;
        }
        let allocation = self.mark_lent(span, is_mutable);
        let unseen = usize::from(!is_shared);
        allocation.unseen += unseen;
        let mut start = span.start;
        let mut new = Loan {
            end: span.end,
            is_mutable,
            is_shared,
            unseen,
        };
        while let Some((&old_start, old)) = allocation.loans.range(..span.end).next_back()
            && old.end > span.start
        {
            if is_mutable || old.is_mutable {
                // By Rust's rules the old loan has ended, so no launch will receive it any more.
                allocation.has_escaped |= old.unseen > 0;
                allocation.unseen -= old.unseen;
            } else {
                start = start.min(old_start);
                new.end = new.end.max(old.end);
                new.unseen += old.unseen;
            }
            allocation.loans.remove(&old_start);
        }
        allocation.loans.insert(start, new);
    }

    /// Records that another library may use `span` in one stream. `is_open` tells whether a stream
    /// may still have work.
    pub fn share(
        &mut self,
        span: Span,
        is_mutable: bool,
        queue: QueueId,
        is_open: impl Fn(QueueId) -> bool,
    ) {
        self.add_loan(span, is_mutable, true);
        let shared_with = &mut self.get_mut(span).shared_with;
        shared_with.retain(|old| is_open(*old));
        shared_with.insert(queue);
    }

    /// Records that a raw pointer has been made of `address`, for another library.
    pub fn expose(&mut self, address: Address) {
        if let Some(buffer) = self.buffer_at(address) {
            let allocation = self.get_mut(buffer);
            let is_shared =
                loan_at(&mut allocation.loans, address).is_some_and(|(_, loan)| loan.is_shared);
            allocation.has_escaped |= !is_shared;
        }
    }

    /// Records that another library may use `span` in any stream.
    pub fn escape(&mut self, span: Span) {
        if self.allocations.contains_key(&span.allocation) {
            self.mark_lent(span, true).has_escaped = true;
        }
    }

    /// Records that `words` have been uploaded to `table`.
    pub fn store_pointers(&mut self, table: Span, words: impl Iterator<Item = Address>) {
        let targets: Vec<Span> = words.filter_map(|word| self.receive(word)).collect();
        for target in &targets {
            self.get_mut(*target).is_in_table = true;
        }
        self.get_mut(table).targets.extend(targets);
    }

    /// Records that `span` is about to be overwritten, with a copy of `from` if that is given.
    pub fn overwrite(&mut self, span: Span, from: Option<Span>) {
        let mut targets = from.map_or_else(BTreeSet::new, |from| self.get(from).targets.clone());
        if self.buffers.get(&span.start) != Some(&span) {
            targets.append(&mut self.get_mut(span).targets);
        }
        targets.retain(|target| self.allocations.contains_key(&target.allocation));
        self.get_mut(span).targets = targets;
    }

    /// The memory that a kernel can reach from its module's variables and the words of its
    /// arguments.
    pub fn reach(&mut self, variables: Span, words: &[Address]) -> BTreeSet<Span> {
        self.mark_lent(variables, true);
        let mut pending: Vec<Span> = words
            .iter()
            .filter_map(|word| self.receive(*word))
            .collect();
        pending.push(variables);
        let mut reached = BTreeSet::new();
        let mut writable_holders = BTreeSet::new();
        while let Some(span) = pending.pop() {
            if let Some(allocation) = self.allocations.get(&span.allocation)
                && reached.insert(span)
            {
                pending.extend(&allocation.targets);
                if allocation.was_lent_mutably && allocation.content > Content::Numbers {
                    writable_holders.insert(span.allocation);
                }
            }
        }
        for span in reached.iter().filter(|span| **span != variables) {
            // An address that is stored only in its own buffer leads nowhere new.
            let can_store = writable_holders.iter().any(|id| *id != span.allocation);
            self.get_mut(*span).is_stored |= can_store;
        }
        reached
    }

    /// Records work that ends at `end`. `is_open` tells whether a stream may still have work.
    pub fn add_use(
        &mut self,
        mut span: Span,
        access: Access,
        end: &Arc<Fence>,
        is_open: impl Fn(QueueId) -> bool,
    ) {
        // A table does not keep its targets alive, so another thread may just have dropped one.
        let Some(Allocation { uses, .. }) = self.allocations.get_mut(&span.allocation) else {
            return;
        };
        let is_earlier = |old: &Use| {
            old.access == access && old.end.queue == end.queue && old.end.number <= end.number
        };
        if uses.iter().filter(|old| is_earlier(old)).count() >= MAX_USES {
            for old in uses.iter().filter(|old| is_earlier(old)) {
                span.start = span.start.min(old.span.start);
                span.end = span.end.max(old.span.end);
            }
        }
        uses.retain(|old| is_open(old.end.queue) && !(is_earlier(old) && span.contains(old.span)));
        let end = Arc::clone(end);
        uses.push(Use { span, access, end });
    }

    /// The ends of the recorded work that conflicts with this access. Launches are ordered with
    /// copies, and not with each other.
    pub fn conflicts(&self, span: Span, access: Access) -> impl Iterator<Item = Arc<Fence>> {
        let allocation = self.allocations.get(&span.allocation);
        let uses = allocation
            .into_iter()
            .flat_map(|allocation| &allocation.uses);
        uses.filter(move |old| {
            old.span.overlaps(span) && (old.access != access || access == Access::Write)
        })
        .map(|old| Arc::clone(&old.end))
    }

    pub fn before_stream_copy(&self, span: Span, access: Access) -> Users {
        let allocation = self.get(span);
        Users {
            whole_device: allocation.is_foreign()
                || (allocation.is_in_table && self.leaks_addresses()),
            default_stream: allocation.was_lent,
            every_stream: false,
            streams: allocation.shared_with.clone(),
            fences: self.conflicts(span, access).collect(),
        }
    }

    /// A blocking copy also waits for kernels that may have found the address in memory.
    pub fn before_blocking_copy(&self, span: Span, access: Access) -> Users {
        let allocation = self.get(span);
        let mut users = self.before_stream_copy(span, access);
        users.whole_device |= allocation.is_stored && self.leaks_addresses();
        users.every_stream = allocation.is_stored;
        let launches = allocation
            .uses
            .iter()
            .filter(|old| old.access == Access::Launch && old.span.overlaps(span));
        users.streams.extend(launches.map(|old| old.end.queue));
        users
    }

    /// If `word` points into a buffer, returns the range that the pointer was made of.
    fn receive(&mut self, word: Address) -> Option<Span> {
        let buffer = self.buffer_at(word)?;
        let Allocation { loans, unseen, .. } = self.get_mut(buffer);
        let Some((start, loan)) = loan_at(loans, word) else {
            return Some(buffer);
        };
        if loan.unseen > 0 {
            loan.unseen -= 1;
            *unseen -= 1;
        }
        let end = loan.end;
        Some(Span {
            start,
            end,
            ..buffer
        })
    }

    fn buffer_at(&self, address: Address) -> Option<Span> {
        let (_, &buffer) = self.buffers.range(..=address).next_back()?;
        (address < buffer.end).then_some(buffer)
    }

    /// Whether another library may have found addresses in some allocation.
    fn leaks_addresses(&self) -> bool {
        self.has_leaked_addresses || self.allocations.values().any(Allocation::leaks_addresses)
    }

    fn mark_lent(&mut self, span: Span, is_mutable: bool) -> &mut Allocation {
        let allocation = self.get_mut(span);
        allocation.was_lent = true;
        allocation.was_lent_mutably |= is_mutable;
        allocation
    }

    fn get(&self, span: Span) -> &Allocation {
        &self.allocations[&span.allocation]
    }

    fn get_mut(&mut self, span: Span) -> &mut Allocation {
        let allocation = self.allocations.get_mut(&span.allocation);
        allocation.expect("an allocation is removed only when its owner is dropped")
    }
}

/// The loan that `address` lies in, with its first address.
fn loan_at(loans: &mut BTreeMap<Address, Loan>, address: Address) -> Option<(Address, &mut Loan)> {
    let (&start, loan) = loans.range_mut(..=address).next_back()?;
    (address < loan.end).then_some((start, loan))
}

impl Allocation {
    fn is_foreign(&self) -> bool {
        self.has_escaped || self.unseen > 0
    }

    fn leaks_addresses(&self) -> bool {
        self.content > Content::Numbers && (self.is_foreign() || !self.shared_with.is_empty())
    }
}

impl Span {
    pub fn bytes(self) -> usize {
        self.end - self.start
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}

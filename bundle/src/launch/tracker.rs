//! Records which work may be using each allocation of one device. It makes no driver call, and
//! keeps invariants 2 and 3 at the head of `launch`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::calls::Address;
use super::holders::Holders;
use super::loans::Loans;
use super::outside::may_be_foreign_out;
use super::queue::{Fence, QueueId};

/// Beyond this many, one stream's uses of an allocation are merged into one.
const MAX_USES: usize = 16;
/// The holders of a dropped allocation take over what it held, unless that makes more pairs than
/// this, and more than there were.
const MAX_NEW_PAIRS: usize = 4096;

#[derive(Default)]
pub struct Tracker {
    next_id: u64,
    allocations: HashMap<AllocationId, Allocation>,
    /// Each buffer, and each variable that has been looked up, by its first address.
    by_address: BTreeMap<Address, Span>,
    holders: Holders,
    /// Stands for the memory of the libraries that work in each stream. We cannot tell their calls
    /// apart, so all that is shared with one stream counts as one launch's arguments.
    libraries: BTreeMap<QueueId, Span>,
    /// Whether another library has had a table that is gone now.
    has_leaked_table: bool,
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
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// A copy reads it.
    Read,
    /// A copy writes it.
    Write,
    /// A kernel has it as an `In`, or it is the variables of the kernel's module.
    In,
    /// A kernel has it as an `Out`.
    Out,
}

/// A buffer, pinned memory, or all of one module's variables.
#[derive(Default)]
struct Allocation {
    addresses: Range<Address>,
    /// Its keys in `by_address`.
    starts: BTreeSet<Address>,
    loans: Loans,
    uses: Vec<Use>,
    /// What the pointers that were uploaded into this allocation point to.
    targets: Reach,
    /// The streams in which another library may use it at any time.
    shared_with: BTreeSet<QueueId>,
    /// Whether a kernel could have its address.
    was_lent: bool,
    /// Whether its address was uploaded.
    is_in_table: bool,
    /// Whether a kernel may have stored an `Out` in it. A kernel that only reads it can then store
    /// addresses too.
    may_hold_out: bool,
    /// Whether its address may be in memory whose users we do not know.
    has_unknown_holder: bool,
}

/// The memory that some pointers lead to.
#[derive(Clone, Default)]
pub struct Reach {
    pub spans: BTreeSet<(Span, Access)>,
    /// The words that point to no memory of this tracker.
    pub outside: BTreeSet<Address>,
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
    pub fn add(&mut self, addresses: Range<Address>) -> Span {
        let id = AllocationId(self.next_id);
        self.next_id += 1;
        let allocation = Allocation {
            addresses,
            ..Allocation::default()
        };
        let span = allocation.whole(id);
        self.allocations.insert(id, allocation);
        span
    }

    pub fn add_buffer(&mut self, addresses: Range<Address>) -> Span {
        let span = self.add(addresses);
        self.add_addresses(span);
        span
    }

    /// Adds memory whose addresses are not known, such as a module's variables. Each launch that
    /// reaches it may store addresses in it, if it has room for one.
    pub fn add_variables(&mut self, has_room: bool) -> Span {
        let span = self.add(0..Address::MAX);
        let allocation = self.get_mut(span);
        (allocation.was_lent, allocation.may_hold_out) = (true, has_room);
        span
    }

    /// Records that kernel arguments may point into `span`.
    pub fn add_addresses(&mut self, span: Span) {
        if !span.is_empty() {
            self.by_address.insert(span.start, span);
            self.get_mut(span).starts.insert(span.start);
        }
    }

    /// Forgets an allocation, and returns the work that may still be using it.
    pub fn remove(&mut self, span: Span) -> Users {
        let mut users = self.before_blocking_copy(span, Access::Write);
        users.every_stream |= users.default_stream;
        let Some(removed) = self.allocations.remove(&span.allocation) else {
            return users;
        };
        for start in &removed.starts {
            self.by_address.remove(start);
        }
        self.has_leaked_table |= removed.is_leaked_table();

        // Its users may still follow the addresses in it, and may have copied them elsewhere.
        let [held, holders] = self.holders.remove(span.allocation);
        let is_too_many = held.len() * holders.len() > MAX_NEW_PAIRS + held.len() + holders.len();
        for id in held {
            let Some(allocation) = self.allocations.get_mut(&id) else {
                continue;
            };
            allocation.has_unknown_holder |= is_too_many || removed.has_unknown_users();
            allocation.shared_with.extend(&removed.shared_with);
            for launch in removed.launches() {
                allocation.add_use(allocation.whole(id), Access::In, &launch.end);
            }
            if !is_too_many {
                holders
                    .iter()
                    .for_each(|holder| self.holders.add(id, *holder));
            }
        }
        users
    }

    /// Forgets streams that have been dropped and have no work.
    pub fn remove_queues(&mut self, closed: &BTreeSet<QueueId>) {
        for id in closed {
            if let Some(library) = self.libraries.remove(id) {
                self.remove(library);
            }
        }
        for allocation in self.allocations.values_mut() {
            allocation
                .uses
                .retain(|old| !closed.contains(&old.end.queue));
            allocation.shared_with.retain(|id| !closed.contains(id));
        }
    }

    /// Records that an `In` or an `Out` has been made of `span`.
    pub fn lend(&mut self, span: Span, is_mutable: bool) {
        self.add_loan(span, is_mutable, false);
    }

    fn add_loan(&mut self, span: Span, is_mutable: bool, is_shared: bool) {
        if !span.is_empty() {
            let allocation = self.get_mut(span);
            allocation.was_lent = true;
            allocation
                .loans
                .add(span.start..span.end, is_mutable, is_shared);
        }
    }

    /// Records that another library may use `span` in one stream, and returns what it can reach.
    pub fn share(&mut self, span: Span, is_mutable: bool, queue: QueueId) -> Reach {
        self.add_loan(span, is_mutable, true);
        let library = match self.libraries.get(&queue) {
            Some(library) => *library,
            None => self.add_variables(true),
        };
        self.libraries.insert(queue, library);
        let start = Reach {
            spans: [(span, Access::of_kernel(is_mutable)), (library, Access::In)].into(),
            outside: BTreeSet::new(),
        };
        let reach = self.follow(start);
        for (span, _) in &reach.spans {
            self.get_mut(*span).shared_with.insert(queue);
        }
        reach
    }

    /// Records that a raw pointer has been made of `address`, for another library.
    pub fn expose(&mut self, address: Address) {
        if let Some(span) = self.span_at(address) {
            self.get_mut(span).loans.expose(address);
        }
    }

    /// Records that an `Out` has been made of a raw address. Returns whether the memory is ours.
    pub fn add_raw_writer(&mut self, address: Address) -> bool {
        let Some(span) = self.span_at(address) else {
            return false;
        };
        self.get_mut(span).loans.has_raw_writer = true;
        true
    }

    /// Records that another library may use `span` in any stream.
    pub fn escape(&mut self, span: Span) {
        if let Some(allocation) = self.allocations.get_mut(&span.allocation) {
            allocation.was_lent = true;
            allocation.loans.has_escaped = true;
        }
    }

    /// Records that pointers to `targets` have been uploaded to `table`.
    pub fn store_pointers(&mut self, table: Span, mut targets: Reach) {
        for (target, _) in &targets.spans {
            if let Some(allocation) = self.allocations.get_mut(&target.allocation) {
                allocation.is_in_table = true;
                self.holders.add(target.allocation, table.allocation);
            }
        }
        self.get_mut(table).targets.append(&mut targets);
    }

    /// Records that `span` is about to be overwritten, with a copy of `from` if that is given.
    pub fn overwrite(&mut self, span: Span, from: Option<Span>) {
        let mut targets = Reach::default();
        if let Some(from) = from {
            targets = self.get(from).targets.clone();
            self.holders.add(from.allocation, span.allocation);
            if self.get(from).may_hold_out {
                self.get_mut(span).may_hold_out = true;
                self.holders.add(span.allocation, from.allocation);
            }
        }
        if self.get(span).whole(span.allocation) != span {
            targets.append(&mut self.get_mut(span).targets);
        }
        targets
            .spans
            .retain(|(target, _)| self.allocations.contains_key(&target.allocation));
        self.get_mut(span).targets = targets;
    }

    /// Records that a launch or a table has `words`, and returns what they point to.
    pub fn receive_all(&mut self, words: impl Iterator<Item = Address>) -> Reach {
        let mut reach = Reach::default();
        for word in words {
            match self.receive(word) {
                Some(target) => reach.spans.insert(target),
                None => reach.outside.insert(word),
            };
        }
        reach
    }

    /// If `word` points into our memory, returns the range that the pointer was made of.
    pub fn receive(&mut self, word: Address) -> Option<(Span, Access)> {
        // A pointer may also be to the end of a buffer.
        let mut candidates = [word, word.wrapping_sub(1)].into_iter();
        let (word, span) = candidates.find_map(|word| Some((word, self.span_at(word)?)))?;
        let (range, is_mutable) = self.get_mut(span).loans.receive(word);
        let Range { start, end } = range.unwrap_or(span.start..span.end);
        Some((Span { start, end, ..span }, Access::of_kernel(is_mutable)))
    }

    /// The memory that a kernel can reach from its module's variables and the words of its
    /// arguments. This records where the kernel may store addresses.
    pub fn reach(&mut self, variables: Span, words: &[Address]) -> Reach {
        let mut start = self.receive_all(words.iter().copied());
        // As an `Out`, the variables would make all launches of a module run one after another.
        start.spans.insert((variables, Access::In));
        self.follow(start)
    }

    /// Adds what the tables among `reach` point to, and records where addresses may be stored.
    fn follow(&mut self, mut reach: Reach) -> Reach {
        let mut pending = Vec::from_iter(std::mem::take(&mut reach.spans));
        let mut visited = BTreeSet::new();
        while let Some((span, access)) = pending.pop() {
            // A table does not keep its targets alive.
            let Some(allocation) = self.allocations.get(&span.allocation) else {
                continue;
            };
            reach.spans.insert((span, access));
            if visited.insert(span.allocation) {
                pending.extend(&allocation.targets.spans);
                reach.outside.extend(&allocation.targets.outside);
            }
        }
        self.add_holders(&reach);
        reach
    }

    fn add_holders(&mut self, reach: &Reach) {
        let writes_outside = reach.outside.iter().copied().any(may_be_foreign_out);
        let is_writable = |(span, access): &(Span, Access)| {
            *access == Access::Out || self.get(*span).may_hold_out
        };
        let writable: Vec<Span> = (reach.spans.iter().copied().filter(is_writable))
            .map(|(span, _)| span)
            .collect();
        // The writable ranges may all hold each other's addresses. A ring says that in fewer pairs.
        if writable.len() > 1 || writes_outside {
            for (span, next) in writable.iter().zip(writable.iter().cycle().skip(1)) {
                self.holders.add(span.allocation, next.allocation);
                self.get_mut(*span).may_hold_out = true;
            }
        }
        for (span, _) in &reach.spans {
            self.get_mut(*span).has_unknown_holder |= writes_outside;
            // An address that is stored only in its own range leads nowhere new.
            if let Some(first) = writable.first().filter(|first| *first != span) {
                self.holders.add(span.allocation, first.allocation);
            }
        }
    }

    /// Records work that ends at `end`, and that started after its `conflicts`.
    pub fn add_use(&mut self, span: Span, access: Access, end: &Arc<Fence>) {
        // A table does not keep its targets alive, so another thread may just have dropped one.
        if let Some(allocation) = self.allocations.get_mut(&span.allocation) {
            allocation.add_use(span, access, end);
        }
    }

    /// The ends of the recorded work that conflicts with this access.
    pub fn conflicts(&self, span: Span, access: Access) -> impl Iterator<Item = Arc<Fence>> {
        let allocation = self.allocations.get(&span.allocation);
        let uses = allocation
            .into_iter()
            .flat_map(|allocation| &allocation.uses);
        uses.filter(move |old| old.span.overlaps(span) && old.access.conflicts_with(access))
            .map(|old| Arc::clone(&old.end))
    }

    /// The end of the last work in each stream that conflicts with a kernel.
    pub fn before_launch(&self, reach: &Reach) -> Vec<Arc<Fence>> {
        let spans = reach.spans.iter();
        let mut fences: Vec<_> = spans
            .flat_map(|(span, access)| self.conflicts(*span, *access))
            .collect();
        fences.sort_by_key(|fence| (fence.queue, std::cmp::Reverse(fence.number)));
        fences.dedup_by_key(|fence| fence.queue);
        fences
    }

    /// As `before_launch`, for a launch that is captured into a graph. Waiting for a launch from
    /// before the capture would make the capture fail.
    pub fn copies_before_launch(&self, reach: &Reach) -> Vec<Arc<Fence>> {
        let copies = |(span, _): &(Span, Access)| {
            let (span, allocation) = (*span, self.allocations.get(&span.allocation));
            let uses = allocation
                .into_iter()
                .flat_map(|allocation| &allocation.uses);
            uses.filter(move |old| old.span.overlaps(span) && !old.access.is_launch())
        };
        reach
            .spans
            .iter()
            .flat_map(copies)
            .map(|old| Arc::clone(&old.end))
            .collect()
    }

    pub fn before_stream_copy(&self, span: Span, access: Access) -> Users {
        let allocation = self.get(span);
        Users {
            whole_device: allocation.loans.is_foreign()
                || (allocation.is_in_table && self.leaks_tables()),
            default_stream: allocation.was_lent,
            every_stream: false,
            streams: allocation.shared_with.clone(),
            fences: self.conflicts(span, access).collect(),
        }
    }

    /// A blocking copy also waits for kernels that may have found the address in memory.
    pub fn before_blocking_copy(&self, span: Span, access: Access) -> Users {
        let mut users = self.before_stream_copy(span, access);
        users.whole_device |= self.get(span).has_unknown_holder;
        if users.whole_device || !self.get(span).was_lent {
            return users;
        }
        // A later launch in such a stream may have had a pointer that `skip` moved out of its range.
        let launches = self
            .get(span)
            .launches()
            .filter(|old| old.span.overlaps(span));
        users.streams.extend(launches.map(|old| old.end.queue));
        let holders = self.holders.of(span.allocation);
        for holder in holders.iter().filter_map(|id| self.allocations.get(id)) {
            users.whole_device |= holder.has_unknown_users();
            users.streams.extend(&holder.shared_with);
            users
                .fences
                .extend(holder.launches().map(|launch| Arc::clone(&launch.end)));
        }
        users
    }

    fn span_at(&self, address: Address) -> Option<Span> {
        let (_, &span) = self.by_address.range(..=address).next_back()?;
        (address < span.end).then_some(span)
    }

    /// Whether another library may have found addresses in some table.
    fn leaks_tables(&self) -> bool {
        self.has_leaked_table || self.allocations.values().any(Allocation::is_leaked_table)
    }

    fn get(&self, span: Span) -> &Allocation {
        &self.allocations[&span.allocation]
    }

    fn get_mut(&mut self, span: Span) -> &mut Allocation {
        let allocation = self.allocations.get_mut(&span.allocation);
        allocation.expect("an allocation is removed only when its owner is dropped")
    }
}

impl Allocation {
    fn whole(&self, allocation: AllocationId) -> Span {
        let Range { start, end } = self.addresses;
        Span {
            allocation,
            start,
            end,
        }
    }

    fn add_use(&mut self, mut span: Span, access: Access, end: &Arc<Fence>) {
        let uses = &mut self.uses;
        if access == Access::Out {
            // Whatever would wait for these uses waits for the new one, which follows them.
            uses.retain(|old| !span.contains(old.span));
        }
        let is_earlier = |old: &Use| {
            old.access == access && old.end.queue == end.queue && old.end.number <= end.number
        };
        if uses.iter().filter(|old| is_earlier(old)).count() >= MAX_USES {
            for old in uses.iter().filter(|old| is_earlier(old)) {
                span.start = span.start.min(old.span.start);
                span.end = span.end.max(old.span.end);
            }
        }
        uses.retain(|old| !(is_earlier(old) && span.contains(old.span)));
        let end = Arc::clone(end);
        uses.push(Use { span, access, end });
    }

    fn launches(&self) -> impl Iterator<Item = &Use> {
        self.uses.iter().filter(|old| old.access.is_launch())
    }

    fn has_unknown_users(&self) -> bool {
        self.has_unknown_holder || self.loans.is_foreign()
    }

    fn is_leaked_table(&self) -> bool {
        !self.targets.spans.is_empty() && self.loans.is_foreign()
    }
}

impl Access {
    fn of_kernel(is_mutable: bool) -> Self {
        if is_mutable { Self::Out } else { Self::In }
    }

    fn is_launch(self) -> bool {
        matches!(self, Self::In | Self::Out)
    }

    /// A copy is ordered with every kernel that has its range, even as an `In`: a kernel writes its
    /// module's variables too.
    fn conflicts_with(self, other: Self) -> bool {
        self != other || matches!(self, Self::Write | Self::Out)
    }
}

impl Reach {
    fn append(&mut self, other: &mut Self) {
        self.spans.append(&mut other.spans);
        self.outside.append(&mut other.outside);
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

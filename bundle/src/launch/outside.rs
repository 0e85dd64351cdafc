//! Recognises addresses that a device's own tracker does not know: those of another device's
//! buffers, and those of other libraries' memory. A pointer does not know its device.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::calls::Address;
use super::context::{Shared, open_devices};

/// No allocation is this large, so `skip` cannot move a pointer further.
const MAX_BYTES: u64 = 1 << 40;

/// The bounds of the addresses in other libraries' memory of which an `Out` has been made.
static LOWEST: AtomicUsize = AtomicUsize::new(Address::MAX);
static HIGHEST: AtomicUsize = AtomicUsize::new(0);

/// Records that a raw pointer has been made of `address`.
pub fn expose(address: u64) {
    for shared in open_devices() {
        shared.tracker().expose(address as Address);
    }
}

/// Records that an `Out` has been made of a raw address.
pub fn add_raw_writer(address: u64) {
    let address = address as Address;
    let is_tracked = |shared: &Arc<Shared>| shared.tracker().add_raw_writer(address);
    if address != 0 && !open_devices().iter().any(is_tracked) {
        LOWEST.fetch_min(address, Ordering::Relaxed);
        HIGHEST.fetch_max(address, Ordering::Relaxed);
    }
}

/// Whether `word` may be an `Out` into another library's memory. A number that only looks like one
/// makes a copy wait for more than it must.
pub(super) fn may_be_foreign_out(word: Address) -> bool {
    let [lowest, highest] = [&LOWEST, &HIGHEST].map(|bound| bound.load(Ordering::Relaxed) as u64);
    let near = lowest.saturating_sub(MAX_BYTES)..=highest.saturating_add(MAX_BYTES);
    highest != 0 && word != 0 && near.contains(&(word as u64))
}

impl Shared {
    /// Those of `words` that point into another device's memory.
    pub fn receive_from_peers(&self, words: &[Address]) -> Vec<Address> {
        let mut found = Vec::new();
        for peer in open_devices() {
            if peer.driver.id() != self.driver.id() {
                let mut tracker = peer.tracker();
                found.extend(
                    words
                        .iter()
                        .filter(|word| tracker.receive(**word).is_some()),
                );
            }
        }
        found
    }
}

//! The key `share-ptx`: which of a source's targets may be assembled from another target's PTX.
//!
//! The plan knows only which targets have the same settings. The engine compares their preprocessed
//! texts, and each target then takes the PTX of the lowest one whose text equals its own.

use gpu_bundle::internal::{Kind, Suffix};
use gpu_bundle::{Backend, Target};

use super::Unit;
use crate::manifest::Manifest;

/// Whether a target can give or take PTX. One with `a` or `f` has instructions that others lack.
pub fn can_share_ptx(target: Target) -> bool {
    matches!(target.kind(), Kind::Cubin(arch) if arch.suffix == Suffix::Plain)
}

/// Fills in [`Unit::ptx_peers`] for the units of one module, or of one source of a library.
pub fn add_peers(units: &mut [Unit], manifest: &Manifest) {
    let table = manifest.per_backend.get(&Backend::Cuda);
    if !table.is_some_and(|table| table.shares_ptx) {
        return;
    }
    let mut able: Vec<&mut Unit> = units.iter_mut().collect();
    able.retain(|unit| can_share_ptx(unit.target));
    for position in 0..able.len() {
        let unit = &able[position];
        let peers = able.iter().filter(|other| {
            other.target != unit.target
                && other.source == unit.source
                && other.settings == unit.settings
        });
        able[position].ptx_peers = peers.map(|other| other.target).collect();
    }
}

impl Unit {
    /// The targets whose PTX this unit may be assembled from, lowest first.
    pub fn ptx_leaders(&self) -> impl Iterator<Item = Target> {
        (self.ptx_peers.iter().copied()).filter(|peer| *peer < self.target)
    }
}

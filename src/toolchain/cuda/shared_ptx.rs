//! What modules and libraries have in common under the key `share-ptx`.
//!
//! A follower's cubin is assembled from its leader's PTX, which is what nvcc does for
//! `-gencode arch=compute_80,code=sm_86`. NVIDIA defines PTX to be valid for every later GPU, and
//! equal preprocessed texts mean that no kernel or branch of the follower is lost.

use super::ArchGroup;
use super::nvcc::Nvcc;
use crate::job::{JobId, Leader, Roots, Scan, Sharing, Step, digest};
use crate::support::hash::Hash;

impl ArchGroup<'_> {
    pub fn may_follow(&self, leader: &ArchGroup<'_>) -> bool {
        leader.arch < self.arch && leader.has_cubin() && self.ptx_peers.contains(&leader.cubin())
    }

    /// This group as a leader. `scan` is its own, and `steps` are a follower's.
    pub fn as_leader(&self, job: JobId, scan: Scan, steps: Vec<Step>) -> Leader {
        Leader {
            job,
            scan,
            steps,
            explanation: format!("it shares the PTX of {}", self.cubin()),
        }
    }

    /// Leaders and followers have their first step in common, if that is the front end alone. A
    /// plain command differs for each target, so each job runs its own. With MSVC a scan leaves no
    /// text to compare, so nothing is shared.
    pub fn sharing(&self, leaders: Vec<Leader>, nvcc: &Nvcc<'_>) -> Option<Sharing> {
        (!self.ptx_peers.is_empty() && !nvcc.is_msvc).then(|| Sharing {
            step: 0,
            digest: digest_of_text,
            compiles_scanned_text: true,
            leaders,
        })
    }
}

fn digest_of_text(text: &[u8], roots: &Roots) -> Hash {
    digest::of(text, roots, &[]).hash
}

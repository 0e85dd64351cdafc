//! The real binary and the real compilers, on throw-away crates. Stand-ins are only for faults and
//! for GPUs.

#[path = "../support/mod.rs"]
mod support;

mod agreement;
mod archives;
mod audit;
mod bindings;
mod bound_types;
mod cache;
mod check;
mod compile;
mod coverage;
mod detect;
mod device_link;
mod discovery;
mod dist;
mod docs;
mod doctor;
mod dry_run;
mod errors;
mod example;
mod faults;
mod fetch;
mod flags;
mod handover;
mod init;
mod inputs;
mod inspect;
mod keys;
mod launch;
mod library;
mod lists;
mod odd_text;
mod oracles;
mod prebuild;
mod prebuilt_inputs;
mod prebuilt_judge;
mod prebuilt_libraries;
mod prebuilt_without_engine;
mod quick;
mod random_layouts;
mod released;
mod rules;
mod scheduler;
mod script;
mod sealing;
mod share_ptx;
mod shortcuts;
mod stale;
mod structure;
mod switching;
mod toolchains;
mod users_files;
mod watching;
mod workspaces;

//! Tests that need conda-forge, a server, or Debian 12's `hipcc` and `g++-aarch64-linux-gnu`.

#[path = "../support/mod.rs"]
mod support;

mod amds_layout;
mod cmake;
mod cross;
mod differential;
mod examples;
mod installed;
mod older_compilers;
mod prebuilt;
mod toolchains;
mod vendors;
mod wrapper;

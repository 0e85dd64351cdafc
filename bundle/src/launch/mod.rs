//! Runs kernels on either vendor's GPU. The drivers are opened at run time, so neither is linked.
//!
//! ```no_run
//! use gpu_bundle::launch::{Context, Error, Grid};
//! # use gpu_bundle::{Bundle, In, Kernel, Out};
//! # struct Saxpy<'a> { count: u32, a: f32, x: In<'a, f32>, y: Out<'a, f32> }
//! # impl Kernel for Saxpy<'_> {
//! #     const MODULE: &'static str = "saxpy";
//! #     const NAME: &'static std::ffi::CStr = c"saxpy";
//! #     const MAX_THREADS: Option<u32> = None;
//! #     const OFFSETS: &'static [usize] = &[];
//! # }
//!
//! // `Saxpy` is from the bindings that `cargo gpu-build bindings` writes.
//! fn saxpy(gpu: &Context, bundle: &Bundle) -> Result<Vec<f32>, Error> {
//!     let module = gpu.load(bundle, "saxpy")?;
//!     let x = gpu.upload(&[1.0, 2.0, 3.0])?;
//!     let mut y = gpu.zeros(3)?;
//!     let kernel = Saxpy { count: 3, a: 2.0, x: x.read(), y: y.write() };
//!     // SAFETY: the kernel touches `count` elements of each buffer.
//!     unsafe { module.launch(Grid::linear(3, 256), kernel)? };
//!     y.download()
//! }
//! ```
//!
//! A launch returns at once. Whatever copies or frees memory, or unloads a module, first waits for
//! all of the device's work.

mod buffer;
mod calls;
mod context;
mod error;
mod grid;
mod module;
mod stream;

pub use self::buffer::Buffer;
pub use self::context::Context;
pub use self::error::Error;
pub use self::grid::Grid;
pub use self::module::Module;
pub use self::stream::Stream;

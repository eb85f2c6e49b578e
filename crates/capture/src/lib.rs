//! Internal to wperf: launching, pinning and measuring programs.
//!
//! [`sampling`], [`counting`] and [`machine`] say what a back end does, in terms that hold on every
//! system. The other modules are the back ends. They keep the system calls thin, so that the logic
//! around those calls runs, and is tested, on any host. Other systems' programs leave Windows' out.

mod backends;
pub mod counting;
#[cfg(any(windows, test, feature = "windows"))]
pub mod driver;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod machine;
mod native;
mod options;
pub mod sampling;
#[cfg(target_os = "linux")]
mod signals;
pub mod spe;
mod stop;
pub mod target;
#[cfg(any(windows, test, feature = "windows"))]
pub mod windows;

pub use backends::Backends;
pub use native::native;
pub use options::{BackendError, BackendOptions};
pub use stop::Stop;

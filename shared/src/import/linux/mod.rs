//! What Linux kernel events mean, whichever file carried them.

mod numbers;

pub use numbers::{Architecture, errno_name};

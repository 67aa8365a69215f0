//! Tells a program's own code from the kernel and the libraries that it waits in.

use super::{Frame, StackId, Trace};
use crate::Result;

impl Trace {
    /// The innermost frame of a stack that has a name, and is not the kernel's or the C library's.
    #[doc(hidden)]
    pub fn own_frame(&self, stack: StackId) -> Result<Option<Frame>> {
        for frame in self.frames(stack)? {
            let module = self.text(frame.module)?;
            let is_system = module.starts_with("[kernel") || module.starts_with("libc.so");
            if !is_system && !self.text(frame.function)?.starts_with('[') {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }
}

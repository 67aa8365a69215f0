//! Small processes that the recorder starts for itself, and that are no part of the command.

use std::io;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

static RUNNING: Mutex<Vec<u32>> = Mutex::new(Vec::new());

/// Its standard input is a pipe that closes when the recorder dies. It is killed when it is dropped.
pub struct Helper(Child);

impl Helper {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let process = command
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        running().push(process.id());
        Ok(Self(process))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
        running().retain(|&pid| pid != self.0.id());
    }
}

pub fn is_helper(pid: u32) -> bool {
    running().contains(&pid)
}

fn running() -> MutexGuard<'static, Vec<u32>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

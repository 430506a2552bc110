//! Standard output, for which a reader that has seen enough is no error.

use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::MultiProgress;

pub struct Stdout<'a> {
    closed: &'a AtomicBool,
    bars: &'a MultiProgress,
}

impl<'a> Stdout<'a> {
    pub(super) fn new(closed: &'a AtomicBool, bars: &'a MultiProgress) -> Self {
        Self { closed, bars }
    }

    fn attempt(&self, action: impl FnOnce(&mut io::Stdout) -> io::Result<()>) -> io::Result<()> {
        match self.bars.suspend(|| action(&mut io::stdout())) {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                self.closed.store(true, Ordering::Relaxed);
                Ok(())
            }
            Err(error) => {
                Err(io::Error::new(error.kind(), format!("cannot write to standard output: {error}")))
            }
        }
    }
}

impl Write for Stdout<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|out| out.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(|out| out.flush())
    }
}

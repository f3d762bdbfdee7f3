//! What a copy needs of a disk: sorted rows, and writes that are whole and durable or not at all.

use std::io;

use futures_util::future::BoxFuture;

/// It is called with each key and value, and returns false to stop.
pub type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> bool;
/// Sets or removes a row, and returns what it was.
pub type Swap<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>) -> io::Result<Option<Vec<u8>>>;

pub trait Disk: Send + Sync {
    /// Visits the rows in order, from this key on.
    fn scan(&self, from: &[u8], visit: Visit) -> io::Result<()>;

    fn write(&self, edit: &mut dyn FnMut(Swap) -> io::Result<()>) -> io::Result<()>;

    /// Returns a file that has every row as of one moment, and the extra row as well.
    fn duplicate(&self, _extra: (&[u8], &[u8])) -> io::Result<std::fs::File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Whether the remaining space should be kept for recording that things have ended.
    fn is_nearly_full(&self) -> bool;

    /// Runs a job that uses the disk on another thread, so that it holds up no request.
    fn offload(&self, job: Box<dyn FnOnce() + Send>) -> BoxFuture<'_, ()>;
}

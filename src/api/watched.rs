//! Files that are read again when they change. Nothing sends a signal when Kubernetes renews a
//! secret.

use std::{fs, path::PathBuf, sync::Mutex};

use sha2::{Digest, Sha256};

type Contents = Vec<[u8; 32]>;

pub struct Watched {
    files: Vec<PathBuf>,
    /// What the files held when they were last taken, and at the last look.
    seen: Mutex<(Contents, Contents)>,
}

fn contents(files: &[PathBuf]) -> Contents {
    files.iter().map(|file| Sha256::digest(fs::read(file).unwrap_or_default()).into()).collect()
}

impl Watched {
    pub fn new(files: Vec<PathBuf>) -> Self {
        let now = contents(&files);
        Self { files, seen: Mutex::new((now.clone(), now)) }
    }

    /// Whether to read them now. A change counts once two looks agree on it, so that a file which
    /// is still being written is left alone.
    pub fn is_to_be_read(&self, is_asked: bool) -> bool {
        let (now, mut seen) = (contents(&self.files), self.seen.lock().unwrap());
        let (taken, last) = &mut *seen;
        let is_due = is_asked || now != *taken && now == *last;
        if is_due {
            taken.clone_from(&now);
        }
        *last = now;
        is_due
    }
}

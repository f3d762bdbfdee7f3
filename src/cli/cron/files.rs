//! Finds the crontabs, reads them, and notices when they change.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use nix::unistd::Uid;
use tokio::time::sleep;

use crate::{cli::run::digest, runner::MAX_CRONTAB_BYTES};

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// What a path from the command line holds.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<PathBuf>,
    /// Their names are not those of crontabs.
    pub skipped: Vec<PathBuf>,
}

/// As Debian's cron has it, so that backups and packages' leftovers never run.
fn is_a_crontabs_name(name: &[u8]) -> bool {
    name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))
}

pub fn list(given: &Path) -> io::Result<Listing> {
    if !given.is_dir() {
        return Ok(Listing { files: vec![given.into()], ..Listing::default() });
    }
    let mut listing = Listing::default();
    for entry in fs::read_dir(given)? {
        let entry = entry?;
        match entry.file_name().as_encoded_bytes() {
            name if name.starts_with(b".") || !entry.path().is_file() => {}
            name if is_a_crontabs_name(name) => listing.files.push(entry.path()),
            _ => listing.skipped.push(entry.path()),
        }
    }
    listing.files.sort();
    Ok(listing)
}

/// Whoever can write a file that root runs as any user can become root.
pub fn check_writers(found: &Metadata) -> io::Result<()> {
    if Uid::effective().is_root() && (found.uid() != 0 || found.mode() & 0o022 != 0) {
        let cure = "a user other than root can write it. Run `chown root` and `chmod go-w` on it";
        return Err(io::Error::other(cure));
    }
    Ok(())
}

/// It stops one byte past the limit.
pub fn read(file: &Path, checks_writers: bool) -> io::Result<Vec<u8>> {
    let (opened, mut bytes) = (File::open(file)?, Vec::new());
    if checks_writers {
        check_writers(&opened.metadata()?)?;
    }
    opened.take(MAX_CRONTAB_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// It differs after any change to a file or its permissions. A pipe has none.
pub fn version(given: &[PathBuf]) -> String {
    let files = given.iter().flat_map(|path| list(path).unwrap_or_default().files);
    let of = |file: PathBuf| {
        let found = fs::metadata(&file).ok().filter(Metadata::is_file);
        (file, found.map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec())))
    };
    digest(files.map(of).collect::<Vec<_>>())
}

/// Returns when the files differ from `known`, and have rested, so that none is half written.
pub async fn changed(given: &[PathBuf], known: &str) {
    let mut last = known.to_owned();
    loop {
        sleep(LOOK_EVERY).await;
        let before = std::mem::replace(&mut last, version(given));
        if last != known && last == before {
            return;
        }
    }
}

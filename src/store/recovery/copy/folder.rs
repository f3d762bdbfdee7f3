//! The state folder: one redb file, which one server uses at a time.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::RwLock,
};

use futures_util::future::BoxFuture;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use crate::store::disk::{Disk, Swap, Visit};

const FILE: &str = "copy.redb";
const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");
/// This can be small, because the kernel caches the file too.
const CACHE_BYTES: usize = 8 << 20;
/// This much free space is kept in reserve, or an eighth of the disk if that is less.
const RESERVE_BYTES: u64 = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error(
        "cannot be written ({0}). Give this server a folder that it can write, with --state-dir or a volume"
    )]
    Unwritable(io::Error),
    #[error("is on a disk that is full. Free some space, or give another --state-dir")]
    Full,
    #[error(
        "is in use by another server. Stop that one, or give this one its own --listen and --state-dir"
    )]
    InUse,
    #[error(
        "is damaged ({0}). If another server has a copy, or Redis has lost nothing, move the folder away and this server will copy afresh. If not, restore the folder from a backup"
    )]
    Damaged(String),
    #[error(
        "was written by a newer release, in format {0}. Upgrade Leasehold, or give another --state-dir"
    )]
    Newer(u8),
    #[error("belongs to another store, {0}. Check the flags, or give another --state-dir")]
    OtherStore(String),
}

impl From<io::Error> for FolderError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Unwritable(error),
        }
    }
}

pub struct Folder {
    path: PathBuf,
    /// This is None after an error, from which redb recovers only by being opened again. Each job
    /// holds the lock for reading, because the file cannot be opened while a job still uses it.
    database: RwLock<Option<Database>>,
    lock: File,
}

fn io_error(error: impl Into<redb::Error>) -> io::Error {
    match error.into() {
        redb::Error::Io(error) => error,
        // Another job met the first error, and reports it if it was worse than this.
        redb::Error::PreviousIo => io::ErrorKind::StorageFull.into(),
        other => io::Error::new(io::ErrorKind::InvalidData, other.to_string()),
    }
}

impl Folder {
    /// A folder or file that this makes is closed to other users. One that exists already keeps its
    /// mode.
    pub fn open(path: &Path) -> Result<Self, FolderError> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let lock = File::open(path)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => FolderError::InUse,
            TryLockError::Error(error) => error.into(),
        })?;
        if lock.metadata()?.permissions().readonly() {
            return Err(io::Error::from(io::ErrorKind::PermissionDenied).into());
        }
        let folder = Self { path: path.into(), database: RwLock::default(), lock };
        if !folder.file().try_exists()? {
            folder.create()?;
        }
        let database = folder.builder().set_check_integrity_on_open(true).open(folder.file());
        *folder.database.write().unwrap() = Some(database.map_err(io_error)?);
        Ok(folder)
    }

    /// The file gets its name only when it is whole, so an empty one is a damaged one.
    fn create(&self) -> io::Result<()> {
        let draft = self.path.join("copy.new");
        File::create(&draft)?.set_permissions(Permissions::from_mode(0o600))?;
        let write =
            self.builder().create(&draft).map_err(io_error)?.begin_write().map_err(io_error)?;
        write.open_table(ROWS).map_err(io_error)?;
        write.commit().map_err(io_error)?;
        fs::rename(draft, self.file())?;
        self.lock.sync_all()
    }

    fn builder(&self) -> redb::Builder {
        let mut builder = Database::builder();
        builder.set_cache_size(CACHE_BYTES);
        builder
    }

    fn file(&self) -> PathBuf {
        self.path.join(FILE)
    }

    /// Tells this folder from a copy of it.
    pub fn inode(&self) -> io::Result<u64> {
        Ok(fs::metadata(self.file())?.ino())
    }

    fn with<T>(&self, job: impl FnOnce(&Database) -> io::Result<T>) -> io::Result<T> {
        let result = loop {
            if let Some(database) = &*self.database.read().unwrap() {
                break job(database);
            }
            let mut database = self.database.write().unwrap();
            if database.is_none() {
                *database = Some(self.builder().open(self.file()).map_err(io_error)?);
            }
        };
        result.inspect_err(|_| *self.database.write().unwrap() = None)
    }
}

impl Disk for Folder {
    fn scan(&self, from: &[u8], visit: Visit) -> io::Result<()> {
        self.with(|database| {
            let rows =
                database.begin_read().map_err(io_error)?.open_table(ROWS).map_err(io_error)?;
            for row in rows.range(from..).map_err(io_error)? {
                let (key, value) = row.map_err(io_error)?;
                if !visit(key.value(), value.value()) {
                    break;
                }
            }
            Ok(())
        })
    }

    fn write(&self, edit: &mut dyn FnMut(Swap) -> io::Result<()>) -> io::Result<()> {
        self.with(|database| {
            let write = database.begin_write().map_err(io_error)?;
            let mut rows = write.open_table(ROWS).map_err(io_error)?;
            edit(&mut |key, value| {
                let before = match value {
                    Some(value) => rows.insert(key, value),
                    None => rows.remove(key),
                };
                Ok(before.map_err(io_error)?.map(|before| before.value().to_vec()))
            })?;
            drop(rows);
            write.commit().map_err(io_error)
        })
    }

    fn duplicate(&self, extra: (&[u8], &[u8])) -> io::Result<File> {
        let path = self.path.join(format!("backup-{}.new", fastrand::u64(..)));
        let file =
            File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        let database = self.builder().create(&path);
        // With its name removed, the file goes when it is closed, even if this server dies.
        fs::remove_file(path)?;
        let database = database.map_err(io_error)?;
        let write = database.begin_write().map_err(io_error)?;
        let mut rows = write.open_table(ROWS).map_err(io_error)?;
        let mut written = rows.insert(extra.0, extra.1).map(drop);
        self.scan(&[], &mut |key, row| {
            if written.is_ok() {
                written = rows.insert(key, row).map(drop);
            }
            written.is_ok()
        })?;
        written.map_err(io_error)?;
        drop(rows);
        write.commit().map_err(io_error)?;
        Ok(file)
    }

    #[allow(clippy::useless_conversion, reason = "the types differ among systems")]
    fn is_nearly_full(&self) -> bool {
        nix::sys::statvfs::fstatvfs(&self.lock).is_ok_and(|disk| {
            let bytes = |blocks| u64::from(blocks) * u64::from(disk.fragment_size());
            bytes(disk.blocks_available()) < RESERVE_BYTES.min(bytes(disk.blocks()) / 8)
        })
    }

    fn offload(&self, job: Box<dyn FnOnce() + Send>) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Err(error) = tokio::task::spawn_blocking(job).await
                && let Ok(panic) = error.try_into_panic()
            {
                std::panic::resume_unwind(panic);
            }
        })
    }
}

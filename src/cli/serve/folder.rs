//! Where state folders are on this host, and opening one.

use std::{fs, net::SocketAddr, path::PathBuf, sync::Arc};

use sha2::{Digest, Sha256};

use crate::{
    cli::{
        environment,
        exit::{self, Exit, Result},
    },
    store::{
        RecoveryOptions,
        backend::redis::RedisUrl,
        migration::migrate_folder,
        protocol::KeyPrefix,
        recovery::{
            Saved,
            copy::{Copy, Folder, FolderError, Server},
        },
    },
};

pub struct Folders {
    /// None for a user with no home.
    root: Option<PathBuf>,
    /// Names the store and its key prefix.
    store: String,
    key_prefix: String,
}

impl Folders {
    pub fn new(redis: Option<&RedisUrl>, key_prefix: &KeyPrefix) -> Self {
        let (kind, place) = redis.map_or(("embedded", String::new()), |url| ("redis", url.place()));
        let digest = Sha256::digest(format!("{place} {}", key_prefix.as_str()));
        Self {
            root: environment::state_home(),
            store: format!("{kind}-{}", hex::encode(&digest[..6])),
            key_prefix: key_prefix.as_str().into(),
        }
    }

    pub fn default_for(&self, listen: SocketAddr) -> Result<PathBuf> {
        let root = self.root.as_ref().ok_or_else(|| {
            Exit::new(exit::FAILED, "this user has no home for a state folder: give --state-dir")
        })?;
        Ok(root.join(format!("{}-{}-{}", self.store, listen.ip(), listen.port())))
    }

    /// It stands for every folder on this host, wherever `--state-dir` has put one.
    fn sign_of_use(&self) -> Option<PathBuf> {
        Some(self.root.as_ref()?.join(format!("{}.used", self.store)))
    }

    /// Without a place for the sign, there is no telling.
    pub fn is_store_new(&self) -> bool {
        let can_tell = self.root.as_ref().is_some_and(|root| fs::create_dir_all(root).is_ok());
        can_tell && self.sign_of_use().is_some_and(|sign| !sign.exists())
    }

    pub fn note_store_is_used(&self) {
        if let Some(sign) = self.sign_of_use() {
            // If it cannot be made, `is_store_new` has said no already.
            let _ = fs::File::create(sign);
        }
    }

    pub fn open(&self, options: &RecoveryOptions, host: &str) -> Result<(Copy, Vec<Saved>)> {
        let open = || {
            let folder = Folder::open(&options.folder)?;
            migrate_folder(&folder)?;
            let server = Server {
                name: options.server,
                place: format!("{host} {}", folder.inode()?),
                key_prefix: self.key_prefix.clone(),
                on_redis: !options.alone,
                is_clean: true,
                short_for: 0,
            };
            Copy::open(Arc::new(folder), server)
        };
        let opened = open().map_err(|error: FolderError| {
            Exit::new(exit::FAILED, format!("the state folder {:?} {error}", options.folder))
        })?;
        let store = if options.alone { "the embedded store" } else { "this server's copy" };
        tracing::info!("{store} is in {:?}", options.folder);
        Ok(opened)
    }
}

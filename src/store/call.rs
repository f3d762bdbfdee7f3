use redis::{Arg, Cmd};

use super::scripts::Script;

/// One run of a script, held as the `EVALSHA` command that Redis takes.
pub struct Call {
    pub script: &'static Script,
    pub command: Cmd,
    key_count: usize,
}

impl Call {
    /// Starts a call on a bucket's keys and `lock_keys`. Arguments follow through `command`.
    pub fn new<'a>(
        script: &'static Script,
        bucket_keys: &[String],
        lock_keys: impl ExactSizeIterator<Item = [&'a str; 3]>,
    ) -> Self {
        let key_count = bucket_keys.len() + lock_keys.len();
        let mut command = Cmd::with_capacity(key_count + 10, 64 * key_count + 256);
        command.arg("EVALSHA").arg(&script.sha).arg(key_count).arg(bucket_keys);
        let mut key = String::with_capacity(64);
        for parts in lock_keys {
            key.clear();
            key.extend(parts);
            command.arg(&key);
        }
        Self { script, command, key_count }
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.words().skip(3).take(self.key_count)
    }

    pub fn args(&self) -> impl Iterator<Item = &[u8]> {
        self.words().skip(3 + self.key_count)
    }

    /// The same call with the script's text, for a Redis that has not seen it.
    pub fn with_source(&self) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(self.script.source);
        for word in self.words().skip(2) {
            command.arg(word);
        }
        command
    }

    fn words(&self) -> impl Iterator<Item = &[u8]> {
        self.command.args_iter().filter_map(|arg| match arg {
            Arg::Simple(word) => Some(word),
            _ => None,
        })
    }
}

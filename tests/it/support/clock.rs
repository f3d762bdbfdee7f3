//! Clocks for Redis or a host, which a test can step or hold still.

use std::{
    fs::File, os::unix::fs::FileExt, path::Path, process::Command, sync::LazyLock, time::Instant,
};

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};

use super::{Process, process::build_library};

static LIBRARY: LazyLock<String> = LazyLock::new(|| build_library("clock"));

pub struct Clock(File);

impl Clock {
    pub fn for_command(command: &mut Command, folder: &Path, offset_ms: i64) -> Self {
        let path = folder.join("clock");
        command.env("LD_PRELOAD", &*LIBRARY).env("CLOCK_OFFSET", &path);
        let file = File::create_new(path).unwrap();
        file.write_all_at([1_000 * offset_ms, 0].map(i64::to_ne_bytes).as_flattened(), 0).unwrap();
        Self(file)
    }

    pub fn step(&self, ms: i64) {
        self.step_micros(1_000 * ms);
    }

    pub fn step_micros(&self, micros: i64) {
        self.add(0, micros);
    }

    /// Stops the process while `sleep` lasts, and takes that time off its monotonic clock.
    pub async fn suspend(&self, process: &Process, sleep: impl Future) {
        process.signal(SIGSTOP);
        // The signal takes a moment, and the clock must not go back.
        super::pause(50).await;
        let began = Instant::now();
        sleep.await;
        self.add(8, -(began.elapsed().as_micros() as i64));
        process.signal(SIGCONT);
    }

    fn add(&self, at: u64, micros: i64) {
        let mut offset = [0; 8];
        self.0.read_exact_at(&mut offset, at).unwrap();
        self.0.write_all_at(&(i64::from_ne_bytes(offset) + micros).to_ne_bytes(), at).unwrap();
    }
}

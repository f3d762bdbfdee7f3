//! Whether a crontab's `@reboot` lines have run since the host, or its container, started.

use std::{fs, io, path::Path};

use nix::unistd::Pid;

use super::scan::birth_of;

/// It records this boot in `marker`, so that it is true only once.
pub fn is_first_since_boot(marker: &Path) -> io::Result<bool> {
    let kernel = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let boot = format!("{kernel}{}\n", birth_of(Pid::from_raw(1)).unwrap_or(0));
    if fs::read_to_string(marker).is_ok_and(|last| last == boot) {
        return Ok(false);
    }
    marker.parent().map(fs::create_dir_all).transpose()?;
    fs::write(marker, boot).map(|()| true)
}

//! Starts a crontab's command as cron does.

use std::{
    ffi::CString,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
};

use nix::unistd::{Uid, User, setgid, setuid};

pub struct Launch {
    pub command: String,
    pub input: Option<String>,
    /// In the order of the file.
    pub variables: Vec<(String, String)>,
    pub user: Option<String>,
    /// The soft and hard limits, from before `cron` raised its own.
    pub open_files: (u64, u64),
}

/// Fails unless this process can start commands as that user.
pub fn find_user(name: &str) -> io::Result<User> {
    let user = User::from_name(name)?;
    match user.ok_or_else(|| io::Error::other(format!("there is no user {name:?}")))? {
        user if user.uid == Uid::effective() || Uid::effective().is_root() => Ok(user),
        _ => Err(io::Error::other(format!("only root can run a command as {name:?}"))),
    }
}

impl Launch {
    fn variable(&self, wanted: &str) -> Option<&str> {
        self.variables.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| &**value)
    }

    pub fn command(&self) -> io::Result<Command> {
        let shell = self.variable("SHELL").unwrap_or("/bin/sh");
        let (mut command, mut home) = (Command::new(shell), std::env::home_dir());
        command.args(["-c", &self.command]).stdin(self.stdin()?);
        if let Some(user) = self.user.as_deref().map(find_user).transpose()? {
            if user.uid != Uid::effective() {
                // This process's variables may hold its key.
                command.env_clear().env("PATH", "/usr/bin:/bin");
                switch_to(&mut command, &user)?;
            }
            command.env("HOME", &user.dir).env("LOGNAME", &user.name).env("USER", &user.name);
            home = Some(user.dir);
        }
        let home = self.variable("HOME").map(PathBuf::from).or(home).filter(|home| home.is_dir());
        command.env("SHELL", shell).envs(self.variables.iter().cloned());
        command.current_dir(home.unwrap_or("/".into()));
        let (soft, hard) = self.open_files;
        // SAFETY: `setrlimit` is async-signal-safe.
        unsafe { command.pre_exec(move || rlimit::Resource::NOFILE.set(soft, hard)) };
        Ok(command)
    }

    fn stdin(&self) -> io::Result<Stdio> {
        let Some(input) = self.input.clone() else { return Ok(Stdio::null()) };
        let (reader, mut writer) = io::pipe()?;
        std::thread::spawn(move || writer.write_all(input.as_bytes()));
        Ok(reader.into())
    }
}

#[cfg(target_os = "linux")]
fn switch_to(command: &mut Command, User { name, uid, gid, .. }: &User) -> io::Result<()> {
    let (groups, uid, gid) =
        (nix::unistd::getgrouplist(&CString::new(&**name)?, *gid)?, *uid, *gid);
    let switch = move || Ok(nix::unistd::setgroups(&groups).and(setgid(gid)).and(setuid(uid))?);
    // SAFETY: these are plain system calls, and nothing is allocated.
    unsafe { command.pre_exec(switch) };
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn switch_to(command: &mut Command, user: &User) -> io::Result<()> {
    command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    Ok(())
}

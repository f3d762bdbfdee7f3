//! `run` under an interactive shell, in tmux.

use tempfile::TempDir;

use super::served;
use crate::support::{server::BINARY, *};

struct Screen(TempDir);

impl Screen {
    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = Host::local().command("env");
        tmux.args(["--default-signal", "tmux", "-f", "/dev/null", "-S"])
            .arg(self.0.path().join("socket"));
        String::from_utf8(tmux.args(args).output().unwrap().stdout).unwrap()
    }

    fn enter(&self, line: &str) {
        self.tmux(&["send-keys", line, "Enter"]);
    }

    async fn shows(&self, text: &str) {
        let shown = async || self.tmux(&["capture-pane", "-pJ"]).contains(text);
        eventually(&format!("the screen shows {text:?}"), shown).await;
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        eprintln!("{}", self.tmux(&["capture-pane", "-pJ"]).trim_end());
        self.tmux(&["kill-server"]);
    }
}

#[tokio::test]
async fn the_command_gets_the_terminal_and_job_control() {
    let (_redis, server) = served().await;
    let screen = Screen(TempDir::new().unwrap());
    screen.tmux(&["new-session", "-d", "-x", "250", "-y", "60", "HISTFILE= bash --norc"]);
    let run = format!("{BINARY} run --url {} --wait 1m job --", server.url);
    let lease = server.take("job", json!({"owner": "web-1"})).await;

    screen.enter(&format!("{run} sed s/ping/pong/"));
    screen.shows("waiting: job is held by web-1").await;
    server.release(&lease).await.ok();
    screen.enter("ping 1");
    screen.shows("pong 1").await;
    screen.tmux(&["send-keys", "C-z"]);
    screen.shows("Stopped").await;
    screen.enter("fg; echo status $?");
    screen.enter("ping 2");
    screen.shows("pong 2").await;
    screen.tmux(&["send-keys", "C-c"]);
    screen.shows("status 130").await;

    // In a pipeline it gets the terminal only when it reads.
    screen.enter(&format!("{run} head -1 | tr a-z A-Z"));
    server.until("job", "holding", 1).await;
    screen.enter("piped");
    screen.shows("PIPED").await;
    server.until("job", "holding", 0).await;
}

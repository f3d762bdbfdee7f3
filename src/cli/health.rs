use clap::Args;
use serde_json::json;

use super::{
    connect::Connect,
    exit::{self, Exit, Result},
    output,
};
use crate::wire::Readiness;

/// Ask each server whether it is ready. Exits 69 if none is
#[derive(Args)]
#[command(after_help = "Example:\n  leasehold health --url http://lock-1:7420,http://lock-2:7420")]
pub struct Health {
    /// Print JSON, one line for each server
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Health {
    pub async fn execute(self) -> Result {
        let client = self.connect.client()?;
        let answers = client.readiness().await;
        for (url, answer) in &answers {
            let url = url.to_string();
            match answer {
                Ok(ready) if self.json => {
                    output::json(&json!({"url": url, "ready": true, "readiness": ready}))
                }
                Err(why) if self.json => {
                    output::json(&json!({"url": url, "ready": false, "detail": why.to_string()}))
                }
                Ok(ready) => output::line(format!("{url}: {}", describe(ready))),
                Err(why) => output::line(why),
            }?;
        }
        match answers.iter().any(|(_, answer)| answer.is_ok()) {
            true => Ok(()),
            false => Err(Exit::new(
                exit::UNAVAILABLE,
                "no server is ready. Start one with `leasehold serve`, or check --url",
            )),
        }
    }
}

fn describe(ready: &Readiness) -> String {
    let pause = (ready.recovering_ms > 0)
        .then(|| format!("new grants resume in {}", output::span(ready.recovering_ms)));
    let notes =
        [format!("ready ({})", ready.store)].into_iter().chain(pause).chain(ready.warnings.clone());
    notes.collect::<Vec<_>>().join("; ")
}

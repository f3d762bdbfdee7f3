//! The manual's links, and the commands of the pages that no other test runs.

use std::fs;

use crate::support::*;

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let text = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    text.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}

#[test]
fn every_link_leads_somewhere() {
    let files = ["", "docs"].into_iter().flat_map(|it| fs::read_dir(project_file(it)).unwrap());
    let pages = files.map(|file| file.unwrap().path());
    let mut broken = Vec::new();
    for page in pages.filter(|path| path.extension().is_some_and(|it| it == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            if !target.exists()
                || !wanted.is_empty() && !fs::read_to_string(target).is_ok_and(has_heading)
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[tokio::test]
async fn the_steps_for_switching_over_keep_new_instances_out_until_the_end() {
    let server = Server::start("").await;
    let page = fs::read_to_string(project_file("docs/migrating.md")).unwrap();
    let blocks: Vec<_> = page.split("```").filter_map(|it| it.strip_prefix("sh\n")).collect();
    let follow = async |commands: &str| {
        let mut shell = shell(commands);
        shell.env("TOKEN", "6f1c0e5d2b7a48c3");
        shell.envs([("LEASEHOLD_URL", &server.url), ("URL", &server.url)]);
        Process::run(shell).await.with(0).to_owned()
    };
    let [pause, resume, mark_as_done] = blocks[..] else { panic!("{blocks:?}") };
    let run = async |once| server.acquire("billing:report", json!({"once": once})).await;
    follow(mark_as_done).await;
    follow(pause).await;
    run("2026-12-27").await.is("paused");
    follow(resume).await;
    run("2026-12-26T02:00:00Z").await.is("already_done");
    run("2026-12-27").await.ok();

    let curls: Vec<_> = page.split('`').filter(|code| code.starts_with("curl ")).collect();
    assert_eq!(follow(&curls.join("\n")).await.matches("\"fence\"").count(), 3);
}

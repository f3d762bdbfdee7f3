//! Imports point one way, in Rust and in Lua. `docs/architecture.md` draws the same.

use std::{collections::BTreeSet, fs, path::Path};

use crate::store::protocol::script;

/// Each part of the crate, and the parts that it may use.
const CRATE: &[(&str, &[&str])] = &[
    ("domain", &[]),
    ("metrics", &[]),
    ("tasks", &[]),
    ("wire", &["domain"]),
    ("store", &["domain", "metrics", "tasks"]),
    ("waiting", &["store", "domain", "tasks"]),
    ("api", &["waiting", "store", "wire", "domain", "metrics", "tasks"]),
    ("client", &["wire", "domain"]),
    ("runner", &["client", "wire", "domain"]),
    ("cli", &["api", "store", "runner", "client", "wire", "domain"]),
];

/// The store's layers, from the bottom. Its own files stand above them all.
const STORE: &[&str] = &["error", "disk", "protocol", "backend", "batch", "migration", "recovery"];

fn files(path: &Path) -> Vec<std::path::PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Some(path.into())
            .into_iter()
            .filter(|path: &std::path::PathBuf| path.extension().is_some_and(|end| end == "rs"))
            .collect(),
    }
}

/// Every path that the source names, with `use` trees spelt out and `super` resolved.
fn paths(source: &str, module: &[&str]) -> BTreeSet<Vec<String>> {
    let code = source.split("#[cfg(test)]\nmod tests").next().unwrap();
    let code: String =
        code.lines().filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join(" ");
    let spaced = ["{", "}", ",", ";", "(", ")", "<", ">", "&"]
        .iter()
        .fold(code, |code, mark| code.replace(mark, &format!(" {mark} ")));
    let (mut found, mut trees, mut last) = (BTreeSet::new(), Vec::<String>::new(), String::new());
    for word in spaced.split_whitespace() {
        match word {
            "{" => trees.push(if last.ends_with("::") { last.clone() } else { String::new() }),
            "}" => drop(trees.pop()),
            "," => last.clear(),
            _ => {
                last = trees.last().cloned().unwrap_or_default() + word.trim_start_matches('$');
                let steps: Vec<_> = last.split("::").filter(|step| !step.is_empty()).collect();
                let ups = steps.iter().take_while(|step| **step == "super").count();
                let whole = match steps[..] {
                    ["crate", ref rest @ ..] => rest.to_vec(),
                    _ if ups > 0 => [&module[..module.len() - ups], &steps[ups..]].concat(),
                    _ => continue,
                };
                found.insert(whole.into_iter().map(String::from).collect());
            }
        }
    }
    found
}

/// The paths of a module's source that point back.
fn wrong_ways(source: &str, module: &[&str]) -> Vec<String> {
    let allowed = CRATE.iter().find(|(part, _)| *part == module[0]).expect("it is in the table").1;
    let layer = |name: &str| STORE.iter().position(|layer| *layer == name).unwrap_or(STORE.len());
    let points_back = |path: &Vec<String>| match (&path[..], module) {
        ([part, ..], _) if part != module[0] => !allowed.contains(&part.as_str()),
        ([_, used, ..], ["store", user, ..]) => layer(used) > layer(user),
        _ => false,
    };
    paths(source, module).into_iter().filter(points_back).map(|path| path.join("::")).collect()
}

#[test]
fn rust_imports_point_one_way() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in files(&root) {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let module: Vec<_> =
            path.iter().map(|step| step.to_str().unwrap()).filter(|step| *step != "mod").collect();
        if !["lib", "main", "testkit"].contains(&module[0]) {
            assert_eq!(
                wrong_ways(&fs::read_to_string(&file).unwrap(), &module),
                [""; 0],
                "{file:?}"
            );
        }
    }
}

#[test]
fn an_import_that_points_back_is_found() {
    let source = "use super::{super::recovery::Recovery, Answer};\nuse crate::{api, store::{error::Result, Store}};";
    assert_eq!(
        wrong_ways(source, &["store", "batch", "worker"]),
        ["api", "store::Store", "store::recovery::Recovery"]
    );
}

#[test]
fn lua_requires_stand_at_the_top_and_make_no_circle() {
    let requires = |module: &crate::store::protocol::Module| {
        let lines = module.lua.lines().skip_while(|line| line.starts_with("--"));
        let top = lines.map_while(|line| line.split_once(" = require('")?.1.strip_suffix("')"));
        let top: Vec<_> = top.collect();
        assert_eq!(top.len(), module.lua.matches("require(").count(), "{}", module.path);
        (module.path, top)
    };
    let mut left: Vec<_> = script::modules().map(requires).collect();
    let mut placed = BTreeSet::new();
    while let Some(at) =
        left.iter().position(|(_, needs)| needs.iter().all(|need| placed.contains(need)))
    {
        placed.insert(left.remove(at).0);
    }
    assert_eq!(left, [], "these are on a circle, or need something that is");
}

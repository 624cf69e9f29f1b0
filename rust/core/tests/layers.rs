//! Each layer may use only those before it.

use std::fs;
use std::path::Path;

const LAYERS: [&str; 11] = [
    "base",
    "config",
    "stats",
    "forecast",
    "surrogate",
    "store",
    "goal",
    "envelope",
    "certify",
    "scheduler",
    "engine",
];

/// Every `crate::` path in the folder's code, apart from its tests and comments, with its file.
fn uses(folder: &Path) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            found.extend(uses(&path));
        } else if !path.ends_with("tests.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for line in code.lines().filter(|line| !line.trim().starts_with("//")) {
                let name =
                    |rest: &str| rest.chars().take_while(char::is_ascii_alphabetic).collect();
                let names = line.split("crate::").skip(1).map(name);
                found.extend(names.map(|name| (path.display().to_string(), name)));
            }
        }
    }
    found
}

#[test]
fn no_layer_uses_a_later_one() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    assert_eq!(
        fs::read_dir(&source).unwrap().count(),
        LAYERS.len() + 1,
        "the layers, and lib.rs"
    );
    for (at, layer) in LAYERS.iter().enumerate() {
        for (file, used) in uses(&source.join(layer)) {
            assert!(
                LAYERS[..=at].contains(&used.as_str()),
                "{file} uses crate::{used}"
            );
        }
    }
}

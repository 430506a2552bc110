//! The library's layers use each other in one direction only.

use std::fs;

use crate::support::project;

/// Each may use those on earlier lines, and not its neighbour on the same line.
const LAYERS: [&[&str]; 11] = [
    &["base"],
    &["model"],
    &["formats", "sysfs"],
    &["checks", "cluster"],
    &["analysis"],
    &["messages"],
    &["answer"],
    &["survey"],
    &["output"],
    &["app"],
    &["lib"],
];

fn height(layer: &str) -> Option<usize> {
    LAYERS.iter().position(|level| level.contains(&layer))
}

/// The layers that a file names, apart from its tests.
fn used_by(source: &str) -> impl Iterator<Item = &str> {
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let paths = product.split("crate::").skip(1);
    paths.map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap())
}

#[test]
fn no_layer_uses_a_later_one() {
    let (root, mut wrong, mut files) = (project("src"), Vec::new(), 0);
    for path in glob::glob(&format!("{}/**/*.rs", root.display())).unwrap().map(Result::unwrap) {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let layer = name.split(['/', '.']).next().unwrap();
        let own = height(layer).unwrap_or_else(|| panic!("{name} is in no layer"));
        if name.split(['/', '.']).any(|part| ["tests", "testing", "fixtures"].contains(&part)) {
            continue;
        }
        let source = fs::read_to_string(&path).unwrap();
        let is_allowed = |used: &&str| *used == layer || height(used).is_some_and(|other| other < own);
        wrong.extend(
            used_by(&source).filter(|used| !is_allowed(used)).map(|used| format!("{name} uses {used}")),
        );
        wrong.extend(source.contains("../tests/").then(|| format!("{name} compiles in a test's file")));
        files += 1;
    }
    assert!(files > 100 && wrong.is_empty(), "{files} files: {wrong:#?}");
}

//! Imports point down: between the crates, and between the folders and top-level modules of each.

use proc_macro2::{TokenStream, TokenTree};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each top-level module, with the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn tokens(file: &Path) -> TokenStream {
    fs::read_to_string(file).unwrap().parse().unwrap()
}

fn words(tokens: TokenStream) -> Vec<String> {
    let words_of = |token| match token {
        TokenTree::Group(group) => words(group.stream()),
        other => vec![other.to_string()],
    };
    tokens.into_iter().flat_map(words_of).collect()
}

/// The first segment of each path from the crate's root, in code that is `depth` modules below it.
fn names_from_root(tokens: TokenStream, depth: usize, names: &mut BTreeSet<String>) {
    let tokens = Vec::from_iter(tokens);
    let is = |index: usize, text: &str| tokens.get(index).is_some_and(|token| token.to_string() == text);
    for (index, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            names_from_root(group.stream(), depth + usize::from(index >= 2 && is(index - 2, "mod")), names);
            continue;
        }
        let supers = (0..).take_while(|step| is(index + 3 * step, "super") && is(index + 3 * step + 1, ":")).count();
        let segments = if is(index, "crate") && is(index + 1, ":") { 1 } else { supers * usize::from(supers == depth) };
        match tokens.get(index + 3 * segments).filter(|_| segments > 0) {
            Some(TokenTree::Group(list)) => {
                let list = Vec::from_iter(list.stream().into_iter().map(|token| token.to_string()));
                names.extend(list.split(|word| word == ",").filter_map(|path| path.first().cloned()));
            }
            name => names.extend(name.map(TokenTree::to_string)),
        }
    }
}

fn scan(path: &Path, depth: usize, names: &mut BTreeSet<String>) {
    if path.is_dir() {
        entries(path).for_each(|entry| scan(&entry, depth + usize::from(!entry.ends_with("mod.rs")), names));
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        names_from_root(tokens(path), depth, names);
    }
}

fn imports(source: &Path) -> Imports {
    let root = ["lib.rs", "main.rs"].map(|name| source.join(name)).into_iter().find(|file| file.exists()).unwrap();
    let mut modules = Imports::new();
    for path in entries(source).filter(|path| *path != root && !path.ends_with("bin")) {
        scan(&path, 1, modules.entry(path.file_stem().unwrap().to_str().unwrap().into()).or_default());
    }
    // A name that the root re-exports stands for the module that defines it.
    let mut homes = BTreeMap::new();
    for statement in words(tokens(&root)).split(|word| word == ";") {
        let mut path = statement.iter().skip_while(|word| *word != "use").skip(1);
        if let Some(module) = path.find(|word| modules.contains_key(*word)) {
            homes.extend(path.map(|name| (name.clone(), module.clone())));
        }
    }
    homes.extend(modules.keys().map(|module| (module.clone(), module.clone())));
    for (module, names) in &mut modules {
        *names = names.iter().filter_map(|name| homes.get(name)).filter(|home| *home != module).cloned().collect();
    }
    modules
}

/// What is left after taking away, again and again, the modules that import nothing or that nothing imports.
fn cycles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.retain(|module, used| !used.is_empty() && before.values().any(|other| other.contains(module)));
        imports.values_mut().for_each(|used| used.retain(|module| before.contains_key(module)));
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_crate_has_an_import_cycle() {
    let sources = entries(ROOT.as_ref()).map(|folder| folder.join("src")).filter(|source| source.exists());
    let found = BTreeMap::from_iter(sources.map(|source| (source.clone(), cycles(imports(&source)))));
    assert!(found.len() >= 8);
    assert!(found.values().all(Imports::is_empty), "{found:#?}");
}

#[test]
fn a_cycle_through_a_re_export_is_found() {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("a")).unwrap();
    let files = [
        ("lib.rs", "mod a; mod b; mod c; pub use b::{B, Other};"),
        ("a/mod.rs", "use crate::{B, c::C};"),
        ("b.rs", "use super::a::A;"),
        ("c.rs", "mod tests { use super::a; }"),
    ];
    files.iter().for_each(|(name, text)| fs::write(source.path().join(name), text).unwrap());
    assert_eq!(Vec::from_iter(cycles(imports(source.path())).into_keys()), ["a", "b"]);
}

#[test]
fn a_feature_builds_no_crate_of_a_layer_above_it() {
    for (feature, present, absent) in [
        ("generic-pool", "may_swoole_pool", "mysql"),
        ("redis", "may_swoole_redis", "mysql"),
        ("server", "may_swoole_server", "hyper"),
    ] {
        let arguments =
            ["tree", "--locked", "--edges=normal", "--prefix=none", "--no-default-features", "--features", feature];
        let output = Command::new(env!("CARGO")).args(arguments).current_dir(ROOT).output().unwrap();
        let tree = String::from_utf8(output.stdout).unwrap();
        let crates = Vec::from_iter(tree.lines().filter_map(|line| line.split(' ').next()));
        assert!(crates.contains(&present), "{}", String::from_utf8_lossy(&output.stderr));
        assert!(!crates.iter().any(|name| name.contains(absent)), "{tree}");
    }
}

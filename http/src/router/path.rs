//! Catches the paths that would be accepted and then never match as their author meant.

/// Checks a whole path, and says what to write instead.
pub(super) fn check(path: &str) -> Result<(), String> {
    let names = parameter_names(path);
    if let Some(name) = names.iter().find(|name| !name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))) {
        return Err(format!(
            "has a parameter `{{{name}}}`: write only a name, and let `request.param` check the value"
        ));
    }
    if let Some(name) = names.iter().find(|name| names.iter().filter(|other| other == name).count() > 1) {
        return Err(format!("has two parameters named `{name}`"));
    }
    if let Some(name) = path.split('/').find_map(|part| part.strip_prefix(':')) {
        return Err(format!("has a part `:{name}`: write `{{{name}}}`"));
    }
    if path.ends_with("/*") {
        return Err("ends in `*`: write `{*rest}`".into());
    }
    if path.ends_with(']') {
        return Err("has an optional part: add two routes instead".into());
    }
    if path.contains(['?', '#']) {
        return Err("holds a query or a fragment, which a route does not match".into());
    }
    Ok(())
}

fn parameter_names(path: &str) -> Vec<String> {
    // A doubled brace stands for itself.
    let path = path.replace("{{", "");
    path.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.trim_start_matches('*').into())).collect()
}

use std::fs;
use std::os::unix::fs::symlink;

use may_swoole::http::Server;
use tempfile::TempDir;

use crate::support::*;

fn site() -> (TempDir, Server) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("public");
    for (name, contents) in [
        ("../secret.txt", "secret"),
        ("../public-old/secret.txt", "secret"),
        (".env", "secret"),
        (".git/config", "secret"),
        ("app.css", "0123456789"),
        ("docs/index.html", "index"),
        ("docs/a b+é.txt", "named"),
    ] {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), contents).unwrap();
    }
    for (link, target) in [("out", "../secret.txt"), ("old", "../public-old"), ("env", ".env"), ("in", "app.css")] {
        symlink(target, root.join(link)).unwrap();
    }
    (folder, server().document_root(root))
}

#[test]
fn files_are_served_and_other_requests_reach_the_handler() {
    let (_folder, server) = site();
    let server = server.index_files(["index.html"]).spawn().unwrap();
    let reply = get(&server, "/app.css?v=1");
    assert_eq!((reply.text(), reply.header("content-type")), ("0123456789", Some("text/css")));
    for (target, body) in [("/docs/a%20b+%C3%A9.txt", "named"), ("/docs/", "index"), ("/in", "0123456789")] {
        assert_eq!(get(&server, target).text(), body);
    }
    for line in ["GET /", "GET /docs", "GET /missing", "POST /app.css"] {
        assert_eq!(request(&server, line, "", "").text(), format!("{line} "));
    }
}

#[test]
fn nothing_outside_the_root_and_no_dotfile_is_served() {
    let (folder, server) = site();
    let server = server.spawn().unwrap();
    let absolute = format!("/{}/secret.txt", folder.path().display());
    let targets = "/../secret.txt /%2e%2e/secret.txt /docs/..%2f..%2fsecret.txt /..%5csecret.txt /app.css%00 \
                   /out /old/secret.txt /env /.env /%2eenv /.git/config /docs/../.env";
    for target in targets.split(' ').chain([absolute.as_str()]) {
        assert_eq!(get(&server, target).text(), format!("GET {target} "));
    }
}

#[test]
fn locations_narrow_the_search() {
    let (_folder, server) = site();
    let server = server.static_locations(["/docs"]).spawn().unwrap();
    assert_eq!(get(&server, "/docs/index.html").text(), "index");
    assert_eq!(get(&server, "/app.css").text(), "GET /app.css ");
}

#[test]
fn conditions_and_ranges() {
    let (_folder, server) = site();
    let server = server.spawn().unwrap();
    let first = get(&server, "/app.css");
    let (etag, modified) = (first.header("etag").unwrap(), first.header("last-modified").unwrap());
    for (headers, expected) in [
        (format!("If-None-Match: {etag}"), (304, "")),
        (format!("If-Modified-Since: {modified}"), (304, "")),
        ("If-Modified-Since: Thu, 01 Jan 2015 00:00:00 GMT".into(), (200, "0123456789")),
        (format!("If-None-Match: \"a\"\r\nIf-None-Match: \"b\", W/{etag}"), (304, "")),
        (format!("If-None-Match: \"a\"\r\nIf-Modified-Since: {modified}"), (200, "0123456789")),
        (format!("If-Match: \"a\", {etag}\r\nRange: bytes=2-4"), (206, "234")),
        ("If-Match: *\r\nIf-Unmodified-Since: Thu, 01 Jan 2015 00:00:00 GMT".into(), (200, "0123456789")),
        (format!("If-Unmodified-Since: {modified}"), (200, "0123456789")),
        (format!("If-Match: W/{etag}"), (412, "Precondition Failed\n")),
        (format!("If-Match: \"a\"\r\nIf-None-Match: {etag}"), (412, "Precondition Failed\n")),
        ("If-Unmodified-Since: Thu, 01 Jan 2015 00:00:00 GMT".into(), (412, "Precondition Failed\n")),
        ("Range: bytes=2-4".into(), (206, "234")),
        ("Range: bytes=-2".into(), (206, "89")),
        ("Range: bytes=-20".into(), (206, "0123456789")),
        ("Range: bytes=8-99".into(), (206, "89")),
        ("Range: bytes=10-".into(), (416, "Range Not Satisfiable\n")),
        ("Range: bytes=2-4\r\nIf-Range: \"other\"".into(), (200, "0123456789")),
    ] {
        assert_eq!(request(&server, "GET /app.css", &format!("{headers}\r\n"), "").brief(), expected, "{headers}");
    }
}

#[test]
fn a_missing_root_fails_the_start() {
    let error = server().document_root("no-such-folder").spawn().err().unwrap();
    assert!(error.to_string().starts_with("cannot use document_root no-such-folder: No such file"));
}

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::demo::{Demo, ENGINES, eventually};

const MARKUP: &str = "<img src=x onerror=document.body.remove()>";
const MARKUP_AS_TEXT: &str = "&lt;img src=x onerror=document.body.remove()&gt;";

/// The page's markup after it has run for a few seconds in a browser, without its source code.
fn render(url: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let output = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-dev-shm-usage",
        ])
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .args(["--virtual-time-budget=5000", "--dump-dom", url])
        .output()
        .expect("chromium is not on PATH");
    let page = String::from_utf8(output.stdout).unwrap();
    let (shown, _) = page.split_once("<style>").unwrap_or_else(|| panic!("{}", output.stderr.escape_ascii()));
    shown.to_owned()
}

/// The heights of each line's points.
fn plotted_lines(page: &str) -> Vec<Vec<f64>> {
    let lines = page.split("<polyline").skip(1).map(|line| line.split('>').next().unwrap());
    let height = |after_comma: &str| after_comma.split([' ', '"']).next().unwrap().parse().unwrap();
    lines.map(|line| line.split(',').skip(1).map(height).collect()).collect()
}

/// The browser's clock runs fast, so on a busy machine it may take a few tries to see a statement end.
fn render_with_throughput(demo: &Demo) -> String {
    let mut page = String::new();
    eventually(|| {
        page = render(&format!("http://{}/dashboard", demo.address));
        // The first chart draws its shared reads, which stay at zero here, and then all statements.
        matches!(&plotted_lines(&page)[..], [shared_reads, statements, ..] if statements != shared_reads)
    });
    page
}

#[test]
fn promtool_accepts_the_metrics() {
    for engine in ENGINES {
        let demo = Demo::start(engine);
        assert_eq!(demo.ask("GET /users/1").0, 200);
        let (_, metrics) = demo.ask("GET /metrics");
        assert!(metrics.lines().any(|line| line.contains("pool_max_size{") && line.ends_with(" 64")), "{metrics}");
        let route = r#"may_swoole_http_request_duration_seconds_count{method="GET",route="/users/{id}"} 1"#;
        assert_eq!(metrics.contains(route), engine == "native", "{metrics}");
        let promtool = Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn();
        let mut promtool = promtool.expect("promtool is not on PATH");
        promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
        assert!(promtool.wait().unwrap().success());
    }
}

#[test]
fn a_browser_plots_the_load_and_names_the_holders() {
    for demo in ENGINES.map(Demo::start) {
        let _holder = demo.send("POST /transfer?from=1&to=2&amount=1&hold_ms=600000");
        let path = percent_encoding::utf8_percent_encode(MARKUP, percent_encoding::NON_ALPHANUMERIC);
        assert_eq!(demo.ask(&format!("GET /{path}")).0, 404);
        eventually(|| demo.pool("in_use") == 1);

        let rendered = AtomicBool::new(false);
        let page = thread::scope(|scope| {
            scope.spawn(|| {
                let mut client = demo.connect();
                while !rendered.load(Relaxed) {
                    assert_eq!(client.send("GET /slow?ms=1", "").receive().0, 200);
                }
            });
            let page = scope.spawn(|| render_with_throughput(&demo)).join();
            rendered.store(true, Relaxed);
            page.unwrap()
        });

        let lines = plotted_lines(&page);
        assert_eq!(lines.len(), 16, "{page}");
        assert!(lines.iter().all(|heights| heights.len() >= 5 && heights.iter().all(|y| y.is_finite())), "{page}");
        assert!(page.contains("users.rs:") && page.contains("<td>max_connections</td><td>1,000</td>"), "{page}");
        assert!(page.contains(&format!("GET /{MARKUP_AS_TEXT}")) && !page.contains("<img"), "{page}");
    }
}

#[test]
fn markup_from_the_pool_shows_as_text() {
    let demo = Demo::start("native");
    let mut stats: Value = serde_json::from_str(&demo.ask("GET /stats").1).unwrap();
    stats["pool"]["server"] = json!(MARKUP);
    stats["pool"]["holders"] = json!([{"location": format!("SELECT '{MARKUP}'"), "count": 1, "longest_ms": 1}]);
    let stub = format!(r#"<script>fetch = async path => Response.json(path == "stats" ? {stats} : {{}});"#);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("dashboard.html");
    fs::write(&file, demo.ask("GET /dashboard").1.replace("<script>", &stub)).unwrap();

    let page = render(&format!("file://{}", file.display()));
    assert!(page.matches(MARKUP_AS_TEXT).count() == 2 && !page.contains("<img"), "{page}");
}

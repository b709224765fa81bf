//! A real Chromium, driven through its DevTools protocol.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use may_swoole::http::Cookie;
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;
use tungstenite::WebSocket;

use crate::support::*;

#[allow(dead_code, reason = "its `main`")]
#[path = "../../examples/websocket_chat.rs"]
mod chat;
#[allow(dead_code, reason = "its `main`")]
#[path = "../../examples/login/main.rs"]
mod login;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server \
                     --remote-debugging-port=0";

struct Browser {
    process: Child,
    profile: TempDir,
}

impl Browser {
    fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let process = Command::new("chromium")
            .args(FLAGS.split(' '))
            .args(geteuid().is_root().then_some("--no-sandbox"))
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .arg("about:blank")
            .env("TMPDIR", profile.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("these tests need chromium on PATH");
        Self { process, profile }
    }

    fn open(&self, url: &str) -> Tab {
        let announcement =
            || std::fs::read_to_string(self.profile.path().join("DevToolsActivePort")).unwrap_or_default();
        eventually(|| announcement().contains("/devtools/"));
        let announcement = announcement();
        let (port, path) = announcement.split_once('\n').unwrap();
        let attach = |path: &str| {
            let stream = Client::at(format!("127.0.0.1:{port}").parse().unwrap()).0.into_inner();
            Tab(tungstenite::client(format!("ws://127.0.0.1:{port}{}", path.trim()), stream).unwrap().0)
        };
        let target = attach(path).call("Target.createTarget", json!({ "url": url }));
        attach(&format!("/devtools/page/{}", target["targetId"].as_str().unwrap()))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        _ = self.process.wait();
    }
}

struct Tab(WebSocket<TcpStream>);

impl Tab {
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.0.send(json!({ "id": 1, "method": method, "params": params }).to_string().into()).unwrap();
        let mut messages =
            std::iter::repeat_with(|| serde_json::from_slice(&self.0.read().unwrap().into_data()).unwrap());
        messages.find(|message: &Value| message["id"] == 1).unwrap()["result"].take()
    }

    fn run(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": script }))["result"].take()
    }

    /// Waits until the page shows `text`, and returns all that it shows.
    fn showing(&mut self, text: &str) -> String {
        let mut shown = String::new();
        eventually(|| {
            shown = self.run("document.body.innerText")["value"].as_str().unwrap_or_default().to_owned();
            shown.contains(text)
        });
        shown
    }

    fn type_and_submit(&mut self, text: &str) {
        self.run("document.querySelector('input').focus()");
        self.call("Input.insertText", json!({ "text": text }));
        self.run("document.querySelector('button').click()");
    }
}

#[test]
fn a_form_and_an_upload() {
    let server = serve(|request, response| {
        if request.method() == "POST" {
            let files = request.files()?.iter().map(|file| (&file.name, str::from_utf8(&file.bytes).ok()));
            let seen = json!([request.form()?, request.cookies(), files.collect::<Vec<_>>()]);
            return Ok(response.header("Content-Type", "text/plain; charset=utf-8")?.end(format!("got {seen}"))?);
        }
        let multipart = if request.path() == "/upload" { "enctype=multipart/form-data" } else { "" };
        Ok(response.cookie(Cookie::new("session", "a b;é"))?.end(format!(
            "<form method=post {multipart}><input name=user[name]><input type=file name=f><input type=file name=g>
             <input type=checkbox name=tags[] value=1 checked><input type=checkbox name=tags[] value=2 checked>
             <button>Ready</button></form>"
        ))?)
    });
    let browser = Browser::start();
    let seen = |tab: &mut Tab| serde_json::from_str::<Value>(&tab.showing("got ")["got ".len()..]).unwrap();
    let typed = "Zoë & co+1=%20";

    let mut tab = browser.open(&url(&server, "/form"));
    tab.showing("Ready");
    tab.type_and_submit(typed);
    let fields = json!({ "user": { "name": typed }, "f": "", "g": "", "tags": ["1", "2"] });
    assert_eq!(seen(&mut tab), json!([fields, { "session": "a b;é" }, []]));

    let file = browser.profile.path().join("my notes; 1.txt");
    std::fs::write(&file, "line 1\r\n--line 2").unwrap();
    let mut tab = browser.open(&url(&server, "/upload"));
    tab.showing("Ready");
    let input = tab.run("document.forms[0].f")["objectId"].take();
    tab.call("DOM.setFileInputFiles", json!({ "objectId": input, "files": [file] }));
    tab.type_and_submit(typed);
    let fields = json!({ "user": { "name": typed }, "tags": ["1", "2"] });
    assert_eq!(seen(&mut tab), json!([fields, { "session": "a b;é" }, [["my notes; 1.txt", "line 1\r\n--line 2"]]]));
}

#[test]
fn the_chat_example() {
    let server = chat::chat_room("127.0.0.1:0").workers(2).spawn().unwrap();
    let browser = Browser::start();
    let mut ada = browser.open(&url(&server, "/?name=Ada"));
    ada.showing("Ada: has joined");
    let mut bo = browser.open(&url(&server, "/?name=Bo"));
    bo.showing("Bo: has joined");
    bo.type_and_submit("<b>hé</b>");
    ada.showing("Bo: <b>hé</b>");
    bo.run("socket.close()");
    ada.showing("Bo: has left");
    server.shutdown();
    ada.showing("Disconnected");
}

#[test]
fn the_login_example() {
    let [page, other_page] = [(); 2].map(|()| login::page("127.0.0.1:0").spawn().unwrap());
    let api = login::api("127.0.0.1:0", &url(&page, "")).unwrap().workers(1).spawn().unwrap();
    let browser = Browser::start();
    let open = |page| {
        let mut tab = browser.open(&url(page, &format!("/?port={}", api.local_addr().port())));
        eventually(|| tab.run("typeof call")["value"] == "function");
        tab
    };
    let click = |tab: &mut Tab, button: &str, shown: &str| {
        tab.run(&format!("output.value = ''; document.querySelector('{button}').click()"));
        tab.showing(shown)
    };

    let mut tab = open(&page);
    assert!(!click(&mut tab, "#by-cookie", "401: log in first (request ").contains("null"));
    click(&mut tab, "form button", "401: wrong name or password");
    tab.run("form.password.value = 'lovelace'");
    click(&mut tab, "form button", "Logged in");
    click(&mut tab, "#by-cookie", "The cookie says ada");
    click(&mut tab, "#by-token", "The token says ada");
    assert_eq!(tab.run("document.cookie")["value"], "");
    click(&mut open(&other_page), "#by-cookie", "does not allow this origin");

    // Neither proof survives a change of the name in it.
    let cookie = tab.call("Storage.getCookies", json!({}))["cookies"][0]["value"].as_str().unwrap().to_owned();
    for (cookie, status) in [(cookie.replace("%22ada", "%22eve"), 401), (cookie, 200)] {
        assert_eq!(request(&api, "GET /me", &format!("Cookie: session={cookie}\r\n"), "").status, status);
    }
    tab.run("token = token.replace(/\\..*\\./, `.${btoa('{\"sub\":\"eve\",\"exp\":9999999999}')}.`)");
    click(&mut tab, "#by-token", "401: log in first");

    click(&mut tab, "#log-out", "Logged out");
    click(&mut tab, "#by-cookie", "401: log in first");
}

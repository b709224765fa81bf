//! The status that an error gets, and the hook that writes its reply.

use std::{fmt, io};

use anyhow::Context;
use may_swoole::co;
use may_swoole::http::{BoxError, Cookie, Error, Request, Router, Server};
use serde_json::json;

use crate::support::*;

fn with_json_errors(server: Server) -> Server {
    server.on_error(|request, response, failure| Ok(response.json(&json!([request.path(), failure.message()]))?))
}

/// An application's own error, around another.
#[derive(Debug)]
struct Wrapper(BoxError);

impl fmt::Display for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("secret")
    }
}

impl std::error::Error for Wrapper {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0)
    }
}

/// Sends the error of `fail` to the server in each of the ways that programs do.
#[track_caller]
pub fn assert_meaning<E: std::error::Error + Send + Sync + 'static>(
    fail: impl Fn(&Request) -> E + Send + Sync + 'static,
    (status, text): (u16, &str),
) {
    let server = application().on_request(move |request, _| {
        let error = fail(&request);
        Err(match request.path() {
            "/plain" => error.into(),
            "/anyhow" => anyhow::Error::from(error).into(),
            "/context" => Err::<(), _>(error).context("secret").context("secret").unwrap_err().into(),
            "/own" => Wrapper(anyhow::Error::from(error).into()).into(),
            _ => io::Error::other(error).into(),
        })
    });
    let client = server.test_client().unwrap();
    for line in ["GET /plain", "GET /anyhow", "GET /context", "GET /own", "GET /io"] {
        assert_eq!(ask(&client, line), (status, text.into()), "{line}");
    }
}

pub const UNAVAILABLE: (u16, &str) = (503, "Service Unavailable\n");

#[test]
fn an_error_keeps_its_meaning_through_anyhow_and_other_wrappers() {
    let invalid = "invalid JSON: EOF while parsing a value at line 1 column 0\n";
    assert_meaning(|request| request.json::<u8>().unwrap_err(), (400, invalid));
    assert_meaning(|_| Error::with_status(409, "sold out").caused_by("secret"), (409, "sold out\n"));
    assert_meaning(|_| co::Error::from(co::ErrorKind::Limit), UNAVAILABLE);
    assert_meaning(|_| Error::from(co::Error::from(co::ErrorKind::Limit)), UNAVAILABLE);
    assert_meaning(|_| co::Error::from(co::ErrorKind::Closed), (500, "Internal Server Error\n"));
    assert_meaning(|_| Error::with_status(200, "secret"), (500, "Internal Server Error\n"));
}

#[test]
fn the_hook_shapes_every_error_reply() {
    let gate = Gate::new();
    let router = Router::new()
        .get("/held", gate.handler())
        .post("/json", |request, _| Ok(request.json()?))
        .get("/error", |_, _| Err("secret".into()))
        .get("/panic", |_, _| panic!("secret"))
        .get("/dropped", |_, response| {
            co::go(move || co::sleep(ms(1)).map(|()| drop(response)))?.detach();
            Ok(())
        });
    let server = application().max_body_size(4).max_input_vars(1).max_concurrency(1).router(router);
    let server = with_json_errors(server).spawn().unwrap();
    let check = |line: &str, body: &str, status, message: &str| {
        let reply = request(&server, line, "", body);
        let [path, shown]: [String; 2] = serde_json::from_slice(&reply.body).unwrap();
        assert_eq!((reply.status, reply.header("content-type")), (status, Some("application/json")), "{line}");
        assert!(line.contains(&path) && shown.contains(message), "{reply:?}");
    };
    check("POST /json", "{", 400, "invalid JSON");
    check("GET /error?a=1&b=2", "", 400, "query");
    check("GET /nowhere", "", 404, "Not Found");
    check("GET /json", "", 405, "Method Not Allowed");
    check("POST /json", "12345", 413, "larger than 4 bytes");
    for line in ["GET /error", "GET /panic", "GET /dropped"] {
        check(line, "", 500, "Internal Server Error");
    }
    let mut holder = Client::to(&server);
    holder.ask("/held");
    eventually(|| server.stats().concurrency == 1);
    check("GET /error", "", 503, "busy");
    gate.open();
    assert_eq!(holder.reply().status, 200);
}

#[test]
fn a_failed_handler_keeps_its_cors_headers_and_loses_the_rest() {
    let server = application().on_request(|_, response| {
        response.header("Access-Control-Allow-Origin", "*")?.header("Retry-After", "5")?;
        response.header("Cache-Control", "max-age=600")?.header("Content-Type", "text/csv")?;
        response.cookie(Cookie::new("session", "1"))?;
        Err("secret".into())
    });
    let reply = with_json_errors(server).test_client().unwrap().get("/").send().unwrap();
    let mut names = Vec::from_iter(reply.headers().keys().map(|name| name.as_str()));
    names.sort_unstable();
    assert_eq!(names, ["access-control-allow-origin", "content-type", "retry-after"]);
    assert_eq!(reply.header("content-type"), Some("application/json"));
}

#[test]
fn the_hook_may_wait_choose_the_status_or_fail() {
    let server = application().max_input_nesting(1).on_request(|request, _| {
        request.set_value("from the handler");
        Err(anyhow::Error::from(Error::with_status(409, "sold out").caused_by(fmt::Error)).into())
    });
    let server = server.on_error(|request, response, failure| {
        co::sleep(ms(1))?;
        match request.path() {
            "/find" if failure.find::<fmt::Error>().is_some() => {
                response.status(200)?.end(*request.value::<&str>()?)?
            }
            "/query" => response.json(&request.query().len())?,
            "/error" => return Err("secret".into()),
            "/panic" => panic!("secret"),
            _ => {}
        }
        Ok(())
    });
    let client = server.test_client().unwrap();
    assert_eq!(ask(&client, "GET /find"), (200, "from the handler".into()));
    // Fields that broke a limit are not parsed for the hook either.
    assert_eq!(ask(&client, "GET /query?a[b][c]=1"), (400, "0".into()));
    for line in ["GET /error", "GET /panic", "GET /silent"] {
        assert_eq!(ask(&client, line), (409, "sold out\n".into()));
    }
}

//! A login for a page on another origin: a signed cookie for browsers, a JWT for other clients, CORS and JSON errors.
//!
//! ```text
//! cargo run --example login    # then open http://127.0.0.1:9502/ and log in as ada, with the password lovelace
//! ```

use std::time::Duration;

use cookie::{CookieJar, Key};
use jsonwebtoken::{DecodingKey, EncodingKey, Header, Validation, get_current_timestamp};
use may_swoole::http::{BoxError, Cookie, Error, HandlerResult, Next, Request, Response, Router, SameSite, Server};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_http::cors::CorsLayer;
use tower_http::request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer};

const LIFETIME: Duration = Duration::from_hours(1);

/// A service with several instances reads its key from its configuration. This one forgets all logins when it ends.
static KEY: std::sync::LazyLock<Key> = std::sync::LazyLock::new(Key::generate);

/// Who has logged in, and until when. The field names are those of a JWT.
#[derive(Serialize, Deserialize)]
struct Session {
    sub: String,
    exp: u64,
}

#[derive(Deserialize)]
struct Credentials {
    name: String,
    password: String,
}

fn session_cookie(value: &str) -> Cookie {
    // Add `.secure()` when the service is behind HTTPS.
    Cookie::new("session", value).path("/").http_only().same_site(SameSite::Strict)
}

fn log_in(request: Request, response: Response) -> HandlerResult {
    let Credentials { name, password } = request.json()?;
    // A real service looks the user up, and checks a hash of the password in `co::blocking`.
    if (name.as_str(), password.as_str()) != ("ada", "lovelace") {
        return Err(Error::with_status(401, "wrong name or password").into());
    }
    let session = Session { sub: name, exp: get_current_timestamp() + LIFETIME.as_secs() };

    let mut jar = CookieJar::new();
    jar.signed_mut(&KEY).add(("session", serde_json::to_string(&session)?));
    response.cookie(session_cookie(jar.get("session").ok_or("the jar is empty")?.value()).max_age(LIFETIME))?;

    let token = jsonwebtoken::encode(&Header::default(), &session, &EncodingKey::from_secret(KEY.encryption())?)?;
    Ok(response.json(&json!({ "token": token }))?)
}

fn log_out(_: Request, response: Response) -> HandlerResult {
    Ok(response.cookie(session_cookie(""))?.json(&json!({}))?)
}

fn session_in_token(token: &str) -> Option<Session> {
    let key = DecodingKey::from_secret(KEY.encryption()).ok()?;
    Some(jsonwebtoken::decode(token, &key, &Validation::default()).ok()?.claims)
}

fn session_in_cookie(value: &str) -> Option<Session> {
    let verified = CookieJar::new().signed(&KEY).verify(("session", value.to_owned()).into())?;
    serde_json::from_str(verified.value()).ok().filter(|session: &Session| session.exp > get_current_timestamp())
}

fn require_session(request: &Request, response: &Response, next: Next) -> HandlerResult {
    let session = match request.header("Authorization") {
        Some(header) => header.strip_prefix("Bearer ").and_then(session_in_token),
        None => request.cookies().get("session").and_then(session_in_cookie),
    };
    let Some(session) = session else {
        response.header("WWW-Authenticate", "Bearer")?;
        return Err(Error::with_status(401, "log in first").into());
    };
    request.set_value(session);
    next.run()
}

fn show_me(request: Request, response: Response) -> HandlerResult {
    Ok(response.json(&json!({ "name": request.value::<Session>()?.sub }))?)
}

/// The service. In a browser, only pages from `page_origin` can read its replies.
pub fn api(address: &str, page_origin: &str) -> Result<Server, BoxError> {
    let cors = CorsLayer::new()
        .allow_origin([page_origin.parse()?])
        .allow_headers(["authorization".parse()?, "content-type".parse()?])
        .expose_headers(["x-request-id".parse()?])
        .allow_credentials(true);
    let router =
        Router::new().post("/login", log_in).post("/logout", log_out).get("/me", show_me).with(require_session);
    Ok(Server::new(address)
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(cors)
        .router(router)
        .on_error(|request, response, failure| {
            Ok(response.json(&json!({ "error": failure.message(), "request": request.header("X-Request-Id") }))?)
        }))
}

/// Stands in for wherever your front end is hosted.
pub fn page(address: &str) -> Server {
    let router = Router::new().get("/", |_, response| Ok(response.end(include_str!("page.html"))?));
    Server::new(address).workers(1).router(router)
}

fn main() -> Result<(), BoxError> {
    let _page = page("127.0.0.1:9502").spawn()?;
    println!("Open http://127.0.0.1:9502/");
    Ok(api("127.0.0.1:9501", "http://127.0.0.1:9502")?.start()?)
}

//! A shop's orders: the port of `service.php`, function by function. Load `schema.sql`, set `DATABASE_URL`, and run either:
//!
//! ```text
//! php examples/orders/service.php 9501
//! cargo run --example orders --features multipart 9501
//! ```
//!
//! `tests/porting` holds this to the responses that Swoole 6.2.2 gave. To record those again, with `swoole` and
//! `pdo_mysql` loaded in `php`:
//!
//! ```text
//! cargo test --features multipart --test porting -- --ignored record
//! ```

use may_swoole::{
    co::{self, Timer},
    http::{BoxError, Cookie, Error, Failure, HandlerResult, Params, Request, Response, Server},
    pool::{Conn, Pool, Row, json_encode},
    with_conn,
};
use serde::Serialize;
use serde_json::json;
use std::{env, fmt::Display, time::Duration};

type Result<T> = std::result::Result<T, BoxError>;

fn refuse(status: u16, reason: impl Display) -> BoxError {
    Error::with_status(status, reason).into()
}

#[with_conn]
fn take_stock(conn: &Conn, sku: &str, quantity: u32) -> Result<()> {
    conn.exec_drop("UPDATE products SET stock = stock - ? WHERE sku = ? AND stock >= ?", (quantity, sku, quantity))?;
    if conn.affected_rows() == 0 {
        return Err(refuse(409, format!("not enough {sku}")));
    }
    Ok(())
}

#[with_conn(transaction, retry = 3)]
fn place_order(conn: &Conn, customer: &str, items: &Params) -> Result<u64> {
    conn.exec_drop("INSERT INTO orders (customer) VALUES (?)", (customer,))?;
    let id = conn.last_insert_id();
    for (sku, text) in items.iter() {
        let Some(quantity @ 1..) = text.as_str().and_then(|text| text.parse().ok()) else {
            return Err(refuse(422, format!("bad quantity of {sku}")));
        };
        take_stock(sku, quantity)?;
        conn.exec_drop("INSERT INTO order_lines VALUES (?, ?, ?)", (id, sku, quantity))?;
    }
    Ok(id)
}

#[with_conn(transaction)]
fn announce_delivery(conn: &Conn, csv: &str) -> Result<usize> {
    let lines = Vec::from_iter(csv.trim().lines());
    for line in &lines {
        let Some((sku, Ok(quantity))) = line.split_once(',').map(|(sku, text)| (sku, text.parse::<u32>())) else {
            return Err(refuse(422, format!("bad line: {line}")));
        };
        conn.exec_drop("INSERT INTO deliveries (sku, quantity) VALUES (?, ?)", (sku, quantity))?;
    }
    Ok(lines.len())
}

#[with_conn(transaction)]
fn shelve_deliveries(conn: &Conn) -> Result<()> {
    for (id, sku, quantity) in conn.query::<(u64, String, u32)>("SELECT * FROM deliveries FOR UPDATE")? {
        conn.exec_drop("UPDATE products SET stock = stock + ? WHERE sku = ?", (quantity, sku))?;
        conn.exec_drop("DELETE FROM deliveries WHERE id = ?", (id,))?;
    }
    Ok(())
}

#[with_conn]
fn order_lines(conn: &Conn, id: &str, customer: &str) -> Result<Vec<Row>> {
    let sql = "SELECT sku, quantity, quantity * price AS total FROM orders JOIN order_lines ON order_id = id
        JOIN products USING (sku) WHERE id = ? AND customer = ? ORDER BY sku";
    let lines = conn.exec(sql, (id, customer))?;
    if lines.is_empty() { Err(refuse(404, "no such order")) } else { Ok(lines) }
}

#[derive(Serialize)]
struct Overview {
    deliveries: Option<u64>,
    orders: Vec<Row>,
    products: Vec<Row>,
}

/// `co::batch` wants one type of result, and a scope takes any mix.
fn overview() -> Result<Overview> {
    let pool = Pool::default_pool()?;
    co::scope(|scope| {
        let deliveries = scope.go(|| pool.with_conn(|conn| conn.query_first("SELECT COUNT(*) FROM deliveries")))?;
        let orders = scope.go(|| pool.with_conn(|conn| conn.query("SELECT * FROM orders ORDER BY id")))?;
        let products = scope.go(|| pool.with_conn(|conn| conn.query("SELECT * FROM products ORDER BY sku")))?;
        Ok(Overview { deliveries: deliveries.join()??, orders: orders.join()??, products: products.join()?? })
    })?
}

fn route(request: &Request, response: &Response) -> Result<(u16, String)> {
    let customer = || request.cookies().get("customer").ok_or_else(|| refuse(401, "who are you?"));
    match (request.method().as_str(), request.path()) {
        ("POST", "/customer") => {
            let name = request.form()?.get("name").ok_or_else(|| refuse(422, "no name"))?;
            response.cookie(Cookie::new("customer", name).path("/").http_only())?;
            Ok((200, json_encode(&json!({ "customer": name }))?))
        }
        ("POST", "/orders") => {
            let id = place_order(customer()?, request.form()?.array("items").ok_or_else(|| refuse(422, "no items"))?)?;
            response.header("Location", format!("/order?id={id}"))?;
            Ok((201, json_encode(&json!({ "id": id }))?))
        }
        ("GET", "/order") => {
            Ok((200, json_encode(&order_lines(request.query().get("id").unwrap_or(""), customer()?)?)?))
        }
        ("GET", "/overview") => Ok((200, json_encode(&overview()?)?)),
        ("POST", "/deliveries") => {
            let file = request.file("csv")?.ok_or_else(|| refuse(422, "no file"))?;
            let lines = announce_delivery(&String::from_utf8_lossy(&file.bytes))?;
            Ok((202, json_encode(&json!({ "file": file.name, "lines": lines }))?))
        }
        _ => Err(refuse(404, "no such page")),
    }
}

fn send(response: &Response, status: u16, json: String) -> HandlerResult {
    Ok(response.status(status)?.header("Content-Type", "application/json")?.end(json)?)
}

fn handle(request: Request, response: Response) -> HandlerResult {
    let (status, json) = route(&request, &response)?;
    send(&response, status, json)
}

fn handle_error(_: &Request, response: &Response, failure: &Failure) -> HandlerResult {
    let reason = if failure.status() < 500 { failure.message() } else { "internal error" };
    send(response, failure.status(), json_encode(&json!({ "error": reason }))?)
}

/// The service, ready to start. Its one pool serves both workers.
pub fn service(database_url: &str, port: u16) -> Result<Server> {
    Pool::builder(database_url).max_size(16).build()?.set_default()?;
    let server = Server::new(format!("127.0.0.1:{port}")).workers(2).on_request(handle).on_error(handle_error);
    Ok(server.on_worker_start(|_, worker| {
        if worker == 0 {
            Timer::tick(Duration::from_millis(200), |_| {
                shelve_deliveries().unwrap_or_else(|error| eprintln!("{error}"))
            })?;
        }
        Ok(())
    }))
}

fn main() -> Result<()> {
    let database_url = env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL to mysql://user:password@host/shop")?;
    let port = env::args().nth(1).map_or(Ok(9501), |port| port.parse())?;
    Ok(service(&database_url, port)?.start()?)
}

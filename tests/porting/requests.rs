//! The requests that both services get.

use crate::client::{send, until};
use std::net::SocketAddr;

const FORM: &str = "Content-Type: application/x-www-form-urlencoded";
const MULTIPART: &str = "Content-Type: multipart/form-data; boundary=edge";
const CUSTOMER: &str = "Cookie: theme=dark; customer=Zo%C3%AB";

fn upload(field: &str, csv: &str) -> String {
    let part = format!("Content-Disposition: form-data; name=\"{field}\"; filename=\"monday.csv\"");
    format!("--edge\r\n{part}\r\nContent-Type: text/csv\r\n\r\n{csv}\r\n--edge--\r\n")
}

/// Each request's purpose and its response, with a blank line between requests.
pub fn replay(server: SocketAddr) -> String {
    let mut answers = Vec::new();
    let mut ask = |purpose: &str, target: &str, headers: &[&str], body: &str| {
        answers.push(format!("# {target}: {purpose}\n{}\n", send(server, target, headers, body)));
    };

    ask("the shop at the start", "GET /overview", &[], "");
    ask("an unknown page", "GET /nowhere", &[], "");
    ask("sets the cookie", "POST /customer", &[FORM], "name=Zo%C3%AB");
    ask("without a name", "POST /customer", &[FORM], "");

    ask("without the cookie", "POST /orders", &[FORM], "items[tea]=1");
    ask("without items", "POST /orders", &[FORM, CUSTOMER], "note=hello");
    ask("takes stock", "POST /orders", &[FORM, CUSTOMER], "items[tea]=2&items%5Bcoffee%5D=3");
    ask("the second line is short of stock", "POST /orders", &[FORM, CUSTOMER], "items[tea]=1&items[mug]=3");
    ask("the second line is no number", "POST /orders", &[FORM, CUSTOMER], "items[tea]=1&items[mug]=two");
    ask("a quantity of zero", "POST /orders", &[FORM, CUSTOMER], "items[tea]=0");
    ask("a quote in a product", "POST /orders", &[FORM, CUSTOMER], "items[o'clock]=1");
    ask("a duplicate key in the database", "POST /orders", &[FORM, CUSTOMER], "items[tea]=1&items[TEA]=1");
    ask("the customer's own", "GET /order?id=1", &[CUSTOMER], "");
    ask("another customer's", "GET /order?id=1", &["Cookie: customer=other"], "");
    ask("one that was rolled back", "GET /order?id=2", &[CUSTOMER], "");
    ask("only the first order took stock", "GET /overview", &[], "");

    ask("without the file", "POST /deliveries", &[MULTIPART], &upload("other", "mug,5"));
    ask("the second line is bad", "POST /deliveries", &[MULTIPART], &upload("csv", "mug,50\ntea;1/2"));
    ask("for the timer to shelve", "POST /deliveries", &[MULTIPART], &upload("csv", "mug,5\r\ntea,20\r\n"));
    until(|| send(server, "GET /overview", &[], "").contains(r#""deliveries":0"#));
    ask("there is stock now", "POST /orders", &[FORM, CUSTOMER], "items[tea]=1&items[mug]=3");
    ask("the shop at the end", "GET /overview", &[], "");

    answers.join("\n")
}

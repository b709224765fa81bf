//! Query strings, forms, cookies and JSON.

use std::collections::BTreeMap;

use may_swoole::http::RunningServer;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::*;

fn printer() -> RunningServer {
    serve(|request, response| {
        Ok(response.json(match request.path() {
            "/query" => request.query(),
            "/form" => request.form()?,
            _ => request.cookies(),
        })?)
    })
}

#[test]
fn inputs_parse_as_they_do_in_swoole() {
    let recorded: Value = serde_json::from_str(include_str!("php/recorded.json")).unwrap();
    let server = printer();
    for kind in ["query", "form", "cookies"] {
        let cases = recorded[kind].as_object().unwrap();
        assert!(cases.len() > 20);
        for (input, expected) in cases {
            let reply = match kind {
                "query" => get(&server, &format!("/query?{input}")),
                "form" => request(&server, "POST /form", FORM, input),
                _ => request(&server, "GET /cookies", &format!("Cookie: {input}\r\n"), ""),
            };
            assert_eq!(reply.text(), expected, "{kind} {input:?}");
        }
    }
}

#[test]
fn the_first_cookie_wins_also_when_its_name_is_mangled() {
    assert_eq!(request(&printer(), "GET /", "Cookie: a.b=1; a.b=2\r\n", "").text(), r#"{"a_b":"1"}"#);
}

#[test]
fn only_a_form_body_of_a_writing_method_is_parsed() {
    let server = printer();
    for method in ["POST", "PUT", "PATCH", "DELETE"] {
        assert_eq!(request(&server, &format!("{method} /form"), FORM, "a=1").text(), r#"{"a":"1"}"#);
    }
    let with_charset = "Content-Type: Application/X-WWW-Form-Urlencoded; charset=UTF-8\r\n";
    assert_eq!(request(&server, "POST /form", with_charset, "a=1").text(), r#"{"a":"1"}"#);
    assert_eq!(request(&server, "GET /form", FORM, "a=1").text(), "{}");
    assert_eq!(request(&server, "POST /form", "", "a=1").text(), "{}");
}

#[test]
fn any_mix_of_punctuation_parses_or_is_refused() {
    let server = printer();
    let pieces = ["a", "0", "-1", "[", "]", "[]", "=", "&", ".", "+", "%", "%5B", "%00", "%FF", "é", "\u{0}"];
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..300 {
        let input: String = (0..random.usize(..40)).map(|_| random.choice(pieces).unwrap()).collect();
        let reply = request(&server, "POST /form", FORM, &input);
        assert!(reply.status == 200 && serde_json::from_slice::<Value>(&reply.body).is_ok(), "{input:?}");
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    Asc,
    Desc,
}

#[derive(Deserialize, Serialize)]
struct Search {
    page: u32,
    age: Option<u8>,
    exact: bool,
    order: Order,
    tags: Vec<String>,
    stock: BTreeMap<u32, f64>,
}

#[test]
fn fields_read_into_a_serde_type_or_answer_400() {
    let server = serve(|request, response| Ok(response.json(&request.query().parse::<Search>()?)?));
    let rest = "age=&exact=on&order=desc&tags[]=a&tags[]=007&stock[0]=1.5&other=x";
    assert_eq!(
        get(&server, &format!("/?page=2&{rest}")).text(),
        r#"{"page":2,"age":null,"exact":true,"order":"desc","tags":["a","007"],"stock":{"0":1.5}}"#
    );
    assert_eq!(
        get(&server, &format!("/?page=two&{rest}")).brief(),
        (400, "field `page`: invalid value: string \"two\", expected u32\n")
    );
    assert_eq!(get(&server, &format!("/?{rest}")).brief(), (400, "missing field `page`\n"));
}

#[test]
fn accessors_tell_values_from_arrays() {
    let server = serve(|request, response| {
        let query = request.query();
        let name = query.array("user").and_then(|user| user.get("name"));
        Ok(response.json(&(query.get("a"), query.get("l"), query.list("l").collect::<Vec<_>>(), name))?)
    });
    assert_eq!(get(&server, "/?a=1&l[]=x&l[]=y&user[name]=z").text(), r#"["1",null,["x","y"],"z"]"#);
}

#[test]
fn a_json_body_is_read_or_answers_400() {
    let server = serve(|request, response| Ok(response.json(&request.json::<Vec<u8>>()?.iter().sum::<u8>())?));
    assert_eq!(request(&server, "POST /", "", "[1, 2]").text(), "3");
    let reply = request(&server, "POST /", "", "[1,");
    assert!(reply.status == 400 && reply.text().starts_with("invalid JSON: EOF"), "{reply:?}");
}

#[test]
fn a_request_knows_its_target_headers_and_peer() {
    let server = serve(|request, response| {
        let repeats = request.headers().get_all("x-a").iter().count();
        let (target, peer) = (request.uri().to_string(), request.remote_addr());
        Ok(response.json(&(request.path(), request.decoded_path(), target, request.header("X-A"), repeats, peer))?)
    });
    let mut client = Client::to(&server);
    let reply = client.send("GET /a%20b+c?q=1 HTTP/1.1\r\nHost: test\r\nx-a: 1\r\nX-a: 2\r\n\r\n").reply();
    let peer = client.0.get_ref().local_addr().unwrap();
    assert_eq!(reply.text(), format!(r#"["/a%20b+c","/a b+c","/a%20b+c?q=1","1",2,"{peer}"]"#));
}

#[test]
fn a_json_number_is_the_one_that_was_sent() {
    let server = serve(|request, response| Ok(response.json(&request.json::<Vec<f64>>()?)?));
    let mut random = fastrand::Rng::with_seed(10);
    let numbers: Vec<f64> = (0..1000).map(|_| random.f64() * 180.0).chain([39.926090240478516, 5e-324]).collect();
    let sent = serde_json::to_string(&numbers).unwrap();
    assert!(request(&server, "POST /", "", &sent).text() == sent);
}

#[test]
fn the_bytes_of_a_field_in_another_encoding_are_reachable() {
    let server = serve(|request, response| {
        let sources = [request.query(), request.cookies(), request.form()?];
        Ok(response.json(&sources.map(|fields| (fields.get("a"), fields.bytes("a"), fields.bytes(b"ok"))))?)
    });
    let headers = format!("{FORM}Cookie: a=%B2%E2; ok=1\r\n");
    let reply = request(&server, "POST /?a=%B2%E2&ok=1", &headers, b"a=\xB2%E2&ok=1");
    assert_eq!(reply.text(), format!("[{}]", [r#"["��",[178,226],[49]]"#; 3].join(",")));
}

#[derive(Deserialize, Serialize)]
struct Paging {
    page: u8,
    offset: i64,
    ratio: f64,
    limit: Option<u32>,
    code: String,
    exact: bool,
    unticked: bool,
    archived: Option<bool>,
    order: Option<Order>,
    ids: Vec<u32>,
    only: Vec<u32>,
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "by")]
enum Filter {
    Age { years: u8 },
}

#[derive(Deserialize, Serialize)]
struct Listing {
    #[serde(flatten)]
    paging: Paging,
    filter: Filter,
}

#[test]
fn flattened_and_tagged_parts_are_read_as_the_rest() {
    let server = serve(|request, response| Ok(response.json(&request.query().parse::<Listing>()?)?));
    let rest = "offset=-3&ratio=1.5&limit=&code=2&exact=1&unticked=&archived=&order=&ids[]=1&ids[]=2&only=7&\
                filter[by]=Age&filter[years]=30";
    assert_eq!(
        get(&server, &format!("/?page=2&{rest}")).text(),
        r#"{"page":2,"offset":-3,"ratio":1.5,"limit":null,"code":"2","exact":true,"unticked":false,"archived":null,"#
            .to_owned()
            + r#""order":null,"ids":[1,2],"only":[7],"filter":{"by":"Age","years":30}}"#
    );
    for (query, complaint) in [
        (format!("page=two&{rest}"), "field `page`: invalid type: string \"two\", expected u8\n"),
        (format!("{rest}&page=300"), "field `page`: invalid value: integer `300`, expected u8\n"),
        (format!("page=2&{rest}x"), "field `filter`: field `years`: invalid type: string \"30x\", expected u8\n"),
    ] {
        assert_eq!(get(&server, &format!("/?{query}")).brief(), (400, complaint));
    }
}

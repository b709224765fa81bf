use may_swoole::http::Params;
use serde_json::{Value, json};

use crate::support::*;

const MULTIPART: &str = "Content-Type: multipart/form-data; boundary=B\r\n";

fn body(parts: &[(&str, &str)]) -> String {
    let part = |(attributes, data): &(&str, &str)| {
        format!("--B\r\nContent-Disposition: form-data; {attributes}\r\n\r\n{data}\r\n")
    };
    parts.iter().map(part).collect::<String>() + "--B--\r\n"
}

fn lister() -> may_swoole::http::RunningServer {
    let server = server().max_input_vars(8).max_input_nesting(2).on_request(|request, response| {
        let files: Vec<_> = request.files()?.iter().map(|file| (&file.field, &file.name, file.bytes.len())).collect();
        Ok(response.json(&(request.form()?, files))?)
    });
    server.spawn().unwrap()
}

#[test]
fn fields_follow_phps_rules_and_files_keep_their_order() {
    let body = body(&[
        (r#"name="a""#, "first"),
        (r#"name="a""#, "x+y%20"),
        (r#"name="l[]""#, "1"),
        (r#"name="g[]"; filename="dir/one.txt""#, "one"),
        (r#"filename="empty.txt"; name="g[]""#, ""),
        (r#"name="unused"; filename="""#, ""),
    ]);
    assert_eq!(
        request(&lister(), "POST /", MULTIPART, body).text(),
        r#"[{"a":"x+y%20","l":["1"]},[["g[]","dir/one.txt",3],["g[]","empty.txt",0]]]"#
    );
}

#[test]
fn a_body_that_is_cut_short_or_past_a_limit_gets_a_400() {
    let server = lister();
    let whole = body(&[(r#"name="f"; filename="f""#, "data")]);
    for length in "--B\r\nC".len()..whole.len() - "--\r\n".len() {
        assert_eq!(request(&server, "POST /", MULTIPART, &whole[..length]).status, 400, "cut at {length}");
    }
    assert_eq!(request(&server, "POST /", MULTIPART, whole.replace("--B", "--C")).status, 400);
    assert_eq!(request(&server, "POST /", "Content-Type: multipart/form-data\r\n", whole).status, 400);
    assert_eq!(request(&server, "POST /", MULTIPART, body(&[(r#"name="a""#, ""); 9])).status, 400);
    assert_eq!(request(&server, "POST /", MULTIPART, body(&[(r#"name="a[][][]""#, "")])).status, 400);
}

#[test]
fn forms_of_many_clients_parse_as_they_do_in_php() {
    let server = serve(|request, response| {
        let files = request.files()?.iter().map(|file| {
            // PHP leaves out the parameters of a type.
            let essence = file.content_type.as_deref().and_then(|sent| sent.split(';').next()).unwrap_or("");
            json!([characters(&file.name_bytes), essence, characters(&file.bytes)])
        });
        let found: Vec<_> = request.query().list("f").map(|field| request.file(field).unwrap().is_some()).collect();
        Ok(response.json(&(fields(request.form()?), Vec::from_iter(files), found))?)
    });
    let recorded: Value = serde_json::from_str(include_str!("php/forms.json")).unwrap();
    let cases = recorded["cases"].as_array().unwrap();
    assert!(cases.len() > 50);
    for case in cases {
        let files = case["files"].as_array().unwrap().iter().map(|file| file.as_array().unwrap());
        let query: String = files.clone().map(|file| format!("f[]={}&", file[0].as_str().unwrap())).collect();
        let body: Vec<u8> = case["body"].as_str().unwrap().chars().map(|character| character as u8).collect();
        let content_type = format!("Content-Type: {}\r\n", case["type"].as_str().unwrap());
        let reply = request(&server, &format!("POST /?{query}"), &content_type, body);
        let expected =
            json!([case["fields"], Vec::from_iter(files.clone().map(|file| &file[1..])), vec![true; files.len()]]);
        assert_eq!(serde_json::from_slice::<Value>(&reply.body).ok(), Some(expected), "{}: {reply:?}", case["case"]);
    }
}

/// One character for each byte, as in the recording.
fn characters(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| char::from(byte)).collect()
}

fn fields(params: &Params) -> Value {
    let texts = params.iter_bytes().map(|(name, value)| (characters(name), json!(characters(value))));
    let arrays = params.iter().filter_map(|(name, _)| Some((name.to_owned(), fields(params.array(name)?))));
    let all: Vec<_> = texts.chain(arrays).collect();
    if all.iter().zip(0..).all(|((name, _), index)| *name == index.to_string()) {
        all.into_iter().map(|(_, value)| value).collect()
    } else {
        all.into_iter().collect()
    }
}

#[test]
fn what_php_would_lose_is_kept() {
    let server = lister();
    let parsed = |body: &str| request(&server, "POST /", MULTIPART, body).text().to_owned();
    let only_encoded = body(&[("name=f; filename*=utf-8''%C3%A9.txt", "data")]);
    assert_eq!(parsed(&only_encoded), r#"[{},[["f","é.txt",4]]]"#);
    assert_eq!(parsed(&body(&[("name=a", "1\r\n--Bx\r\n2 --B\r\n")])), r#"[{"a":"1\r\n--Bx\r\n2 --B\r\n"},[]]"#);
    assert_eq!(parsed("--B \r\nContent-Disposition: form-data; name=a\r\n\r\n--B--"), r#"[{"a":""},[]]"#);
}

#[test]
fn any_mix_of_pieces_parses_or_is_refused() {
    let server = lister();
    let pieces =
        ["--B", "--", "\r\n", "\n", "\r\n--B\r\nContent-Disposition: ", "name=", "filename=", "\"", "\\", ";", "a"];
    let mut random = fastrand::Rng::with_seed(12);
    for _ in 0..300 {
        let input: String = (0..random.usize(..30)).map(|_| random.choice(pieces).unwrap()).collect();
        assert!(matches!(request(&server, "POST /", MULTIPART, &input).status, 200 | 400), "{input:?}");
    }
}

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
    for length in 0..whole.len() - "--\r\n".len() {
        assert_eq!(request(&server, "POST /", MULTIPART, &whole[..length]).status, 400, "cut at {length}");
    }
    assert_eq!(request(&server, "POST /", "Content-Type: multipart/form-data\r\n", whole).status, 400);
    assert_eq!(request(&server, "POST /", MULTIPART, body(&[(r#"name="a""#, ""); 9])).status, 400);
    assert_eq!(request(&server, "POST /", MULTIPART, body(&[(r#"name="a[][][]""#, "")])).status, 400);
}

#[test]
fn a_file_name_that_is_not_utf8_gets_a_400() {
    let text = body(&[(r#"name="f"; filename="caf?.pdf""#, "data")]);
    let latin1: Vec<u8> = text.bytes().map(|byte| if byte == b'?' { 0xE9 } else { byte }).collect();
    let reply = request(&lister(), "POST /", MULTIPART, latin1);
    assert!(reply.status == 400 && reply.text().contains("not UTF-8"), "{}", reply.text());
}

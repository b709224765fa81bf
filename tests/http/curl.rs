use may_swoole::http::RunningServer;

use crate::support::*;

fn describer() -> RunningServer {
    serve(|request, response| {
        let host = request.header("host") == Some(&request.server().local_addr().to_string());
        response.write(format!("{:?} {host} ", request.version()))?;
        Ok(response.end(format!("{} {:?}", request.body().len(), request.cookies().get("b")))?)
    })
}

#[test]
fn http_1_0_and_1_1() {
    let server = describer();
    let target = url(&server, "/");
    assert_eq!(curl(&["--http1.0", "--raw", &target]), "HTTP/1.0 true 0 None", "HTTP/1.0 knows no chunks");
    assert_eq!(curl(&["--http1.1", "-b", "a=1; b=2", &target]), "HTTP/1.1 true 0 Some(\"2\")");
    assert_eq!(curl(&["-w", " %{num_connects};", &target, &target]).split([' ', ';']).nth(9), Some("0"));
}

#[test]
fn chunked_and_expect() {
    let server = describer();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, vec![b'x'; 1_500_000]).unwrap();
    let (data, target) = (format!("@{}", file.path().display()), url(&server, "/"));
    let post = |header| curl(&["-i", "--expect100-timeout", "50", "-H", header, "--data-binary", &data, &target]);
    assert!(post("Transfer-Encoding: chunked").ends_with("true 1500000 None"));
    let output = post("Expect: 100-continue");
    assert!(output.matches("100 Continue").count() == 1 && output.ends_with("true 1500000 None"), "{output}");
}

#[cfg(feature = "multipart")]
#[test]
fn an_upload() {
    let folder = tempfile::tempdir().unwrap();
    let (source, saved) = (folder.path().join("photo.png"), folder.path().join("saved"));
    let contents: Vec<u8> = (0..300_000_u32).map(|n| (n % 256) as u8).collect();
    std::fs::write(&source, &contents).unwrap();
    let destination = saved.clone();
    let server = serve(move |request, response| {
        let upload = request.file("photo")?.ok_or("no photo")?;
        upload.save(&destination)?;
        Ok(response.json(&(request.form()?, &upload.name, &upload.content_type))?)
    });
    let output = curl(&["-F", "title=é", "-F", &format!("photo=@{}", source.display()), &url(&server, "/")]);
    assert_eq!(output, r#"[{"title":"é"},"photo.png","image/png"]"#);
    assert!(std::fs::read(saved).unwrap() == contents);
}

#[cfg(feature = "http2")]
mod http2 {
    use super::*;

    const H2: &str = "--http2-prior-knowledge";

    #[test]
    fn by_prior_knowledge() {
        let server = describer();
        let output = curl(&[H2, "-b", "a=1; b=2", "-d", "abc", &url(&server, "/")]);
        assert_eq!(output, "HTTP/2.0 true 3 Some(\"2\")");
    }

    #[test]
    fn head_and_limits() {
        let server = server().max_body_size(10).max_headers(8).spawn().unwrap();
        let target = url(&server, "/");
        assert!(curl(&[H2, "-I", &target]).contains("content-length: 7"));
        for size in [11, 100_000] {
            assert!(curl(&[H2, "-i", "-d", &"x".repeat(size), &target]).starts_with("HTTP/2 413"));
        }
        let crowded = [&[H2, "-i", &target][..], &["-H", "X: 1"].repeat(9)].concat();
        assert!(curl(&crowded).starts_with("HTTP/2 431"));
    }

    #[test]
    fn a_request_finishes_across_a_stop() {
        let gate = Gate::new();
        let server = serve(gate.handler());
        let target = url(&server, "/held");
        let client = std::thread::spawn(move || curl(&[H2, &target]));
        eventually(|| server.stats().concurrency == 1);
        server.shutdown();
        std::thread::sleep(ms(50));
        gate.open();
        assert_eq!(client.join().unwrap(), "GET /held ");
        server.wait().unwrap();
    }
}

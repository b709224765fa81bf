//! Calls an HTTP server with reqwest, from 100 coroutines at once on one worker.
//!
//! `cargo run --example http_client -- http://127.0.0.1:9501/`

use may_swoole::co;

type Error = Box<dyn std::error::Error + Send + Sync>;

/// Fetches pages 1 to 100 of `url`.
pub fn fetch_pages(url: &str) -> Result<Vec<String>, Error> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let fetch = |page: u32| {
        let response = co::wait(client.get(format!("{url}?page={page}")).send())??.error_for_status()?;
        Ok(co::wait(response.text())??)
    };
    co::try_map(1..=100, fetch)
}

fn main() -> Result<(), Error> {
    let url = std::env::args().nth(1).ok_or("usage: http_client URL")?;
    let pages = co::try_run(|| fetch_pages(&url))?;
    println!("{} pages, {} bytes", pages.len(), pages.iter().map(String::len).sum::<usize>());
    Ok(())
}

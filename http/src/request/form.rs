//! Request bodies that hold a form: urlencoded, or multipart with uploads.

use std::iter::once;
use std::path::Path;

use bytes::Bytes;
use may_swoole_runtime as co;

use super::params::{InputLimits, Syntax};
use crate::{Error, ErrorKind, Params, Result};

/// A file that came with a multipart form. It is held in memory, within the limit on the body's size.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Upload {
    /// The name of the form's field, as sent: `photo` or `photos[]`.
    pub field: String,
    /// The file's name as the client gave it. It may hold `../`, so never use it as a path.
    pub name: String,
    /// The type that the client claims.
    pub content_type: Option<String>,
    /// The file's contents.
    pub bytes: Bytes,
}

impl Upload {
    /// Writes the contents to `path`, replacing any file there. Suspends.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        co::wait(tokio::fs::write(path, &self.bytes))?
            .map_err(|error| Error::new(ErrorKind::File, format_args!("cannot write {}: {error}", path.display())))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Form {
    pub fields: Params,
    pub uploads: Vec<Upload>,
}

impl Form {
    /// A body of any other type is an empty form.
    pub fn parse(content_type: &str, body: &Bytes, limits: InputLimits) -> Result<Self> {
        let essence = content_type.split(';').next().unwrap_or_default().trim();
        if essence.eq_ignore_ascii_case("application/x-www-form-urlencoded") {
            limits.check(Syntax::UrlEncoded, once(&body[..]), "form")?;
            Ok(Self { fields: Syntax::UrlEncoded.parse(once(&body[..])), uploads: Vec::new() })
        } else if essence.eq_ignore_ascii_case("multipart/form-data") {
            Self::parse_multipart(content_type, body, limits)
        } else {
            Ok(Self::default())
        }
    }

    #[cfg(feature = "multipart")]
    fn parse_multipart(content_type: &str, body: &Bytes, limits: InputLimits) -> Result<Self> {
        let malformed = |error| Error::bad_request(format_args!("malformed multipart form: {error}"));
        let boundary = multer::parse_boundary(content_type).map_err(malformed)?;
        let source = futures_util::stream::iter([Ok::<_, std::convert::Infallible>(body.clone())]);
        let mut parts = multer::Multipart::new(source, boundary);
        // The whole body is at hand, so this never suspends.
        co::wait(async {
            let mut form = Self::default();
            let mut count = 0;
            while let Some(part) = parts.next_field().await.map_err(malformed)? {
                count += 1;
                limits.check_count(count, "form")?;
                let field = part.name().unwrap_or_default().to_owned();
                limits.check_depth(&field, "form")?;
                let file_name = part.file_name().map(str::to_owned);
                let disposition = part.headers().get(http::header::CONTENT_DISPOSITION);
                // multer would pass such a file off as a text field.
                if file_name.is_none() && disposition.is_some_and(|value| str::from_utf8(value.as_bytes()).is_err()) {
                    return Err(Error::bad_request("the name of a file or field in the form is not UTF-8"));
                }
                let content_type = part.content_type().map(ToString::to_string);
                let bytes = part.bytes().await.map_err(malformed)?;
                match file_name {
                    // A file input that was left empty.
                    Some(name) if name.is_empty() && bytes.is_empty() => {}
                    Some(name) => form.uploads.push(Upload { field, name, content_type, bytes }),
                    None => _ = form.fields.insert(Syntax::UrlEncoded, &field, String::from_utf8_lossy(&bytes).into()),
                }
            }
            Ok(form)
        })?
    }

    #[cfg(not(feature = "multipart"))]
    fn parse_multipart(_: &str, _: &Bytes, _: InputLimits) -> Result<Self> {
        Err(Error::bad_request("this server was built without the `multipart` feature"))
    }
}

//! Request bodies that hold a form: urlencoded, or multipart with uploads.

use std::iter::once;
use std::path::Path;

use bytes::Bytes;
use may_swoole_runtime as co;

use super::params::{InputLimits, Syntax, php_name};
use crate::{Error, ErrorKind, Params, Result};

/// A file that came with a multipart form. It is held in memory, within the limit on the body's size.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Upload {
    /// The name of the form's field, as sent: `photo` or `photos[]`.
    pub field: String,
    /// The file's name as the client gave it. It may hold `../`, so never use it as a path.
    pub name: String,
    /// The same name as it was sent, for one that is not UTF-8.
    pub name_bytes: Vec<u8>,
    /// The type that the client claims.
    pub content_type: Option<String>,
    /// The file's contents.
    pub bytes: Bytes,
}

impl Upload {
    /// Whether it came as `field`, spelled as it was sent or as PHP would spell it.
    pub(super) fn is_for(&self, field: &str) -> bool {
        self.field == field || php_name(&self.field).is_some_and(|name| name == field.as_bytes())
    }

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
    pub fn parse(content_type: &[u8], body: &Bytes, limits: InputLimits) -> Result<Self> {
        // As in PHP, which also takes a type that a client or a proxy has repeated after a comma.
        let essence = content_type.split(|byte| b";, \t".contains(byte)).next().unwrap_or_default();
        if essence.eq_ignore_ascii_case(b"application/x-www-form-urlencoded") {
            limits.check(Syntax::UrlEncoded, once(&body[..]), "form")?;
            Ok(Self { fields: Syntax::UrlEncoded.parse(once(&body[..])), uploads: Vec::new() })
        } else if essence.eq_ignore_ascii_case(b"multipart/form-data") {
            Self::parse_multipart(content_type, body, limits)
        } else {
            Ok(Self::default())
        }
    }

    #[cfg(feature = "multipart")]
    fn parse_multipart(content_type: &[u8], body: &Bytes, limits: InputLimits) -> Result<Self> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (mut fields, mut uploads) = (super::params::Fields::default(), Vec::new());
        for (part, count) in super::multipart::Parts::new(content_type, body)?.zip(1..) {
            let part = part?;
            limits.check_count(count, "form")?;
            limits.check_depth(&part.name, "form")?;
            match part.file_name {
                // A file input that was left empty.
                Some(name) if name.is_empty() && part.data.is_empty() => {}
                Some(name) => uploads.push(Upload {
                    field: text(&part.name),
                    name: text(&name),
                    name_bytes: name,
                    content_type: part.content_type.as_deref().map(text),
                    bytes: body.slice_ref(part.data),
                }),
                None => fields.insert(Syntax::UrlEncoded, &part.name, part.data.to_vec()),
            }
        }
        Ok(Self { fields: fields.into(), uploads })
    }

    #[cfg(not(feature = "multipart"))]
    fn parse_multipart(_: &[u8], _: &Bytes, _: InputLimits) -> Result<Self> {
        Err(Error::bad_request("this server was built without the `multipart` feature"))
    }
}

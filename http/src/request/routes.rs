//! Finds the route of a method and a path. It knows no handlers, so that a request can ask it for its parameters.

use std::borrow::Cow;

use http::Method;
use matchit::{InsertError, Match};

/// A route's place in its table.
pub(crate) type RouteId = usize;

/// Stands for every request that matches no route.
pub(crate) const NO_ROUTE: RouteId = 0;

pub(crate) struct Route {
    pub method: String,
    pub path: String,
}

pub(crate) struct RouteTable {
    routes: Vec<Route>,
    /// One for each method, so that `POST /users/new` does not hide `GET /users/{id}`.
    trees: Vec<(Method, matchit::Router<RouteId>)>,
}

impl Default for RouteTable {
    fn default() -> Self {
        Self { routes: vec![Route { method: "*".into(), path: "*".into() }], trees: Vec::new() }
    }
}

impl RouteTable {
    pub fn routes(&self) -> &[Route] {
        &self.routes
    }

    /// Adds the next route, which also matches its path with a final slash if `takes_slash`.
    pub fn insert(&mut self, method: &Method, path: &str, takes_slash: bool) -> Result<(), String> {
        let known = self.trees.iter().position(|(known, _)| known == method);
        let (_, tree) = match known {
            Some(index) => &mut self.trees[index],
            None => self.trees.push_mut((method.clone(), matchit::Router::new())),
        };
        for pattern in [Some(path.to_owned()), takes_slash.then(|| format!("{path}/"))].into_iter().flatten() {
            tree.insert(&pattern, self.routes.len()).map_err(|error| match error {
                InsertError::Conflict { with } => {
                    format!("the route {method} {pattern} conflicts with {method} {with}")
                }
                error => format!("the route {method} {path} is malformed. {error}"),
            })?;
        }
        self.routes.push(Route { method: method.to_string(), path: path.into() });
        Ok(())
    }

    pub fn find(&self, method: &Method, path: &str) -> RouteId {
        self.lookup(method, &readable(path)).map_or(NO_ROUTE, |found| *found.value)
    }

    /// Calls `read` with a parameter of the route that matches. Matching again is cheaper than keeping the parameters.
    pub fn param<T>(&self, method: &Method, path: &str, name: &str, read: impl FnOnce(&str) -> T) -> Option<T> {
        self.lookup(method, &readable(path))?.params.get(name).map(read)
    }

    /// The methods that have a route for `path`, in alphabetical order.
    pub fn methods_for(&self, path: &str) -> Vec<&str> {
        let path = readable(path);
        let trees = self.trees.iter().filter(|(_, tree)| tree.at(&path).is_ok());
        let mut methods: Vec<_> = trees.map(|(method, _)| method.as_str()).collect();
        if methods.contains(&"GET") && !methods.contains(&"HEAD") {
            methods.push("HEAD");
        }
        methods.sort_unstable();
        methods
    }

    fn lookup<'path>(&self, method: &Method, path: &'path str) -> Option<Match<'_, 'path, &RouteId>> {
        let under = |method: &Method| self.trees.iter().find(|(known, _)| known == method)?.1.at(path).ok();
        under(method).or_else(|| if method == Method::HEAD { under(&Method::GET) } else { None })
    }
}

/// Decodes what clients must escape and routes spell out: spaces, and all that is not ASCII.
///
/// Other escapes stay. `%2F` is then no separator, and `/%61dmin` cannot pass middleware that looks for `/admin`.
fn readable(path: &str) -> Cow<'_, str> {
    if !path.contains('%') {
        return path.into();
    }
    let mut decoded = Vec::with_capacity(path.len());
    let mut rest = path.as_bytes();
    while let Some(&first) = rest.first() {
        let escaped = rest.get(..3).and_then(|escape| percent_encoding::percent_decode(escape).next());
        let (byte, length) = match escaped {
            Some(byte) if first == b'%' && (byte == b' ' || !byte.is_ascii()) => (byte, 3),
            _ => (first, 1),
        };
        decoded.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8(decoded).map_or(path.into(), Cow::Owned)
}

//! A coroutine connection pool, and a MySQL client for it.

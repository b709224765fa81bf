//! Swoole's coroutine model on may.

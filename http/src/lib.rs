//! A Swoole-shaped HTTP and WebSocket server.

//! The HTTP server: listener, guard, router and a folder per protocol.

mod listener;

//! Limits of connections.

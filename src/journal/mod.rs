//! Threads and claims.

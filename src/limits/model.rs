//! Limits of model calls and the HTTP client.

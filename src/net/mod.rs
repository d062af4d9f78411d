//! The HTTP client, server-sent events, and bodies that are written as they are read.

pub mod pipe;

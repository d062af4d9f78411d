//! Limits of tools.

//! Limits of the configuration file.

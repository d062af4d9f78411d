//! Limits of certificates.

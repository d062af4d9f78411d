//! The local certificate authority and the served certificate.

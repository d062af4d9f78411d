//! `bothy check`

//! `bothy ca`

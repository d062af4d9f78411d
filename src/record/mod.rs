//! What a thread is made of.

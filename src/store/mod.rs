//! Values and files that cannot be rebuilt from the journal.

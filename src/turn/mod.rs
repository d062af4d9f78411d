//! The agent loop. It knows no wire format.

//! What the agent can run.

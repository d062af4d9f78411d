//! A message for a thread that may be busy, and how it came.

use serde::{Deserialize, Serialize};

use super::Prompt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitingMessage {
    pub prompt: Prompt,
    #[serde(rename = "manner")]
    pub when_busy: WhenBusy,
    /// Its sender was a viewer, whoever runs the turn before it.
    pub read_only: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_owners: bool,
    /// The name of the token that sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_approvals: bool,
    pub via: Via,
}

/// What a message does when it finds a turn running.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhenBusy {
    /// It joins that turn if it can, and else waits.
    Join,
    /// It waits for a turn of its own.
    Wait,
    /// It waits, and behind an open question too: no person sent it, so nobody has moved on.
    Notice,
    /// As a notice, but the model is not called for it.
    Note,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Via {
    /// The box's address as the sender reached it, for links.
    pub origin: String,
    /// How many boxes have handed this work on.
    pub hops: u8,
}

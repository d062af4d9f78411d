//! How a tool's run stands, in the words that the routes, the journal and the audit log share.

use serde::{Deserialize, Serialize};

/// What is said of a run that had started when bothy or the power died.
pub const MAY_HAVE_RUN: &str = "interrupted; it may or may not have taken effect";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// For approval.
    Waiting,
    /// For a lock.
    Queued,
    Running,
    Done,
    /// A non-zero exit too.
    Failed,
    Stopped,
    Denied,
    /// Nobody answered, or what was asked about is no longer what would run.
    Expired,
    /// bothy or the power died. It may or may not have taken effect.
    Interrupted,
}

impl RunState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Queued | Self::Running)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Denied => "denied",
            Self::Expired => "expired",
            Self::Interrupted => "interrupted",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CleanupState {
    Done,
    Failed,
}

impl CleanupState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
        }
    }
}

/// How a call's run ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunEnd {
    pub state: RunState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleanup: Option<CleanupState>,
}

//! A thread's name, its first record, and the row that sums it up.

use serde::{Deserialize, Serialize};

use super::{Millis, Reason, Record, Seq, Text, Totals, sha256_hex};

const OUTSIDE_CHATS: &str = "runs";

/// Both fields are safe as one path segment.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ThreadKey {
    pub account: String,
    pub session: String,
}

impl ThreadKey {
    /// The key for a thread id that a client chose.
    pub fn of_thread(account: &str, kind: ThreadKind, identity: &str, thread: &str) -> Self {
        let session = format!("{}{}", kind.prefix(), sha256_hex(&[identity, thread]));
        Self { account: account.to_owned(), session }
    }

    /// The key for a session id, if it has the form of one.
    pub fn of_session(account: &str, kind: ThreadKind, session: &str) -> Option<Self> {
        let hash = session.strip_prefix(kind.prefix())?;
        let is_hash =
            hash.len() == 64 && hash.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        is_hash.then(|| Self { account: account.to_owned(), session: session.to_owned() })
    }

    /// Names the folder in which an account's runs work outside any chat.
    pub fn outside_chats(account: &str) -> Self {
        Self { account: account.to_owned(), session: OUTSIDE_CHATS.into() }
    }

    pub fn is_a_thread(&self) -> bool {
        self.session != OUTSIDE_CHATS
    }

    pub fn kind(&self) -> ThreadKind {
        let is_own = |kind: &ThreadKind| self.session.starts_with(kind.prefix());
        [ThreadKind::Api, ThreadKind::Bridge].into_iter().find(is_own).unwrap_or(ThreadKind::Web)
    }

    /// The store's folder for this thread's files, without a trailing slash.
    pub fn blob_prefix(&self) -> String {
        format!("files/{}/{}", self.account, self.session)
    }

    pub fn blob_key(&self, name: &str) -> String {
        format!("{}/{name}", self.blob_prefix())
    }
}

/// A thread that may not exist yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    pub key: ThreadKey,
    pub kind: ThreadKind,
    pub thread: String,
}

impl Address {
    /// Iris's name for it.
    pub fn channel(&self) -> String {
        format!("{}{}", self.kind.channel_prefix(), self.thread)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadKind {
    Web,
    Api,
    Bridge,
}

impl ThreadKind {
    pub const ALL: [Self; 3] = [Self::Web, Self::Api, Self::Bridge];

    pub fn prefix(self) -> &'static str {
        match self {
            Self::Web => "w-",
            Self::Api => "a-",
            Self::Bridge => "b-",
        }
    }

    pub fn channel_prefix(self) -> &'static str {
        match self {
            Self::Web => "WEBUI-",
            Self::Api => "SESSION-",
            Self::Bridge => "BRIDGE-",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub format: u32,
    pub account: String,
    pub kind: ThreadKind,
    pub identity: String,
    pub thread: String,
    pub at: Millis,
    /// The name of the user who handed it over, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

/// What a listing shows of a thread, and where reading it starts. It follows from the records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub session: String,
    pub identity: String,
    pub thread: String,
    pub created: Millis,
    pub updated: Millis,
    pub title: String,
    /// The model that the thread began with.
    pub model: Option<String>,
    /// How the latest run ended; absent while one is open.
    pub ended: Option<Reason>,
    pub totals: Option<Totals>,
    pub metadata: Option<Text>,
    /// The sub-agent that the latest prompt went to.
    pub agent: Option<String>,
    /// As in its [`Head`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// It is being handed over, and is not whole yet. Its title ends that, and so does any turn of
    /// its own, so that damage to one record cannot make a chat in use look half made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub arriving: bool,
    pub head: Seq,
    pub latest_turn: Option<Seq>,
    /// Whether a claim holds the thread now.
    #[serde(skip)]
    pub running: bool,
}

impl Row {
    pub fn apply(&mut self, seq: Seq, record: &Record) {
        assert!(seq > self.head, "record {seq} cannot follow record {}", self.head);
        self.head = seq;
        match record {
            Record::Head(head) => {
                self.identity.clone_from(&head.identity);
                self.thread.clone_from(&head.thread);
                (self.created, self.updated) = (head.at, head.at);
                (self.from, self.arriving) = (head.from.clone(), head.from.is_some());
            }
            Record::Turn(turn) => {
                self.latest_turn = Some(seq);
                self.arriving &= turn.run.is_copy;
                if let Some(prompt) = &turn.prompt {
                    self.agent.clone_from(&prompt.agent);
                }
                self.model = self.model.take().or_else(|| turn.run.model.clone());
                (self.ended, self.updated) = (None, turn.run.at);
            }
            Record::Resume(run) => (self.ended, self.updated) = (None, run.at),
            Record::End(ending) => {
                (self.ended, self.updated) = (Some(ending.reason), ending.at);
                self.totals = Some(ending.totals);
            }
            Record::Title(title) => (self.title, self.arriving) = (title.clone(), false),
            Record::Metadata(json) => self.metadata = Some(json.clone()),
            _ => {}
        }
    }
}

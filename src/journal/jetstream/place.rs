//! A thread's log on JetStream: one subject, whose messages each hold the lines of one append.

use std::io;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::journal::line::Lines;
use crate::record::{Row, ThreadKey};
use crate::store::jetstream::{Put, Revision, Streams};

pub fn subject(streams: &Streams, kind: &str, key: &ThreadKey) -> String {
    streams.subject(kind, &format!("{}.{}", key.account, key.session))
}

/// How far a log has been read or written, and the thread's row at that point.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    /// A random id that starts each message. It tells a thread from a deleted one of the same name.
    pub life: String,
    pub at: Revision,
    pub row: Row,
}

impl Place {
    /// Takes in the next message of this thread, if there is one, and returns its lines.
    pub async fn read_on(&mut self, streams: &Streams, subject: &str) -> io::Result<Option<Bytes>> {
        let Some(message) = streams.logs.next(subject, self.at).await? else { return Ok(None) };
        let body = message.body()?;
        let life = body.split(|byte| *byte == b'\n').next().unwrap_or_default();
        if self.at == 0 {
            self.life = String::from_utf8_lossy(life).into_owned();
        } else if life != self.life.as_bytes() {
            return Ok(None);
        }
        let lines = body.slice(body.len().min(life.len() + 1)..);
        let mut intact = Lines::new(&*lines, 0);
        while intact.next(|line, _| line.apply_to(&mut self.row))?.transpose()?.is_some() {}
        self.at = message.revision;
        Ok(Some(lines))
    }

    /// Writes `lines` if the log still ends here, and says whether it did. This is the fence: no
    /// clock and no lease can make two writers succeed.
    pub async fn write(
        &mut self,
        streams: &Streams,
        subject: &str,
        lines: &[u8],
    ) -> io::Result<bool> {
        let body = [self.life.as_bytes(), b"\n", lines];
        let Put::Stored(at) = streams.logs.put(subject, self.at, &body).await? else {
            return Ok(false);
        };
        self.at = at;
        Ok(true)
    }
}

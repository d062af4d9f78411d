//! A server that runs as a child, with one message on each line.

use std::collections::VecDeque;
use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::message::{Answer, Fault, Incoming, Outgoing, sort};
use crate::access::{Redacting, Redactor};
use crate::limits::mcp::{
    COURTESY_WAIT, MESSAGE_BYTES_MAX, MESSAGE_END_BYTES, STDERR_KEPT_BYTES, UNSENT_MAX,
};
use crate::mutex::lock;
use crate::tools::process::Session;

#[derive(Default)]
struct State {
    waiting: Vec<(u64, oneshot::Sender<Result<Answer, Fault>>)>,
    /// Why the server is gone.
    ended: Option<String>,
}

struct Shared {
    state: Mutex<State>,
    unsent: mpsc::Sender<Outgoing>,
    doubt: Arc<Notify>,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn settle(&self, id: u64, outcome: Result<Answer, Fault>) {
        let settled = self.state().waiting.extract_if(.., |(waiting, _)| *waiting == id).next();
        if let Some((_, waiter)) = settled {
            _ = waiter.send(outcome);
        }
    }

    fn is_awaited(&self, id: u64) -> bool {
        self.state().waiting.iter().any(|(waiting, waiter)| *waiting == id && !waiter.is_closed())
    }
}

/// Dropping it kills the server and all that it started.
pub struct Child {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

impl Child {
    pub fn start(
        mut command: Command,
        redactor: &Redactor,
        doubt: Arc<Notify>,
    ) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let session = Session::start(command)?;
        let (unsent, to_send) = mpsc::channel(UNSENT_MAX);
        let shared = Arc::new(Shared { state: Mutex::default(), unsent, doubt });
        let task = tokio::spawn(attend(session, redactor.stream(), to_send, shared.clone()));
        Ok(Self { shared, _task: AbortOnDropHandle::new(task) })
    }

    pub fn ended(&self) -> Option<String> {
        self.shared.state().ended.clone()
    }

    pub async fn request(&self, id: u64, message: Outgoing) -> Result<Answer, Fault> {
        let (waiter, answer) = oneshot::channel();
        {
            let mut state = self.shared.state();
            state.waiting.retain(|(_, waiter)| !waiter.is_closed());
            state.waiting.push((id, waiter));
        }
        self.send(message).await?;
        answer.await.unwrap_or_else(|_| Err(Fault::Lost(self.ended().unwrap_or_default())))
    }

    pub async fn send(&self, message: Outgoing) -> Result<(), Fault> {
        let sent = self.shared.unsent.send(message).await;
        sent.map_err(|_| Fault::NotTaken(self.ended().unwrap_or_default()))
    }
}

/// Moves messages until the server is gone, then tells all who wait why.
async fn attend(
    mut session: Session,
    redacting: Redacting,
    mut to_send: mpsc::Receiver<Outgoing>,
    shared: Arc<Shared>,
) {
    let child = &mut session.leader;
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else { unreachable!("all are piped") };
    let mut last_words = LastWords { stderr, redacting, kept: VecDeque::new() };
    tokio::select! {
        biased;
        _ = read(stdout, &shared) => {}
        _ = write(stdin, &mut to_send, &shared) => {}
        () = async { last_words.listen().await; std::future::pending().await } => {}
        // Its own children may hold the pipes open.
        () = async { _ = child.wait().await; tokio::time::sleep(COURTESY_WAIT).await } => {}
    }
    let end = async { tokio::join!(child.wait(), last_words.listen()) };
    _ = timeout(COURTESY_WAIT, end).await;
    let mut cause = match child.try_wait() {
        Ok(Some(status)) => format!("it ended ({status})"),
        _ => "it closed its input or output".to_owned(),
    };
    if !last_words.kept.is_empty() {
        cause +=
            &format!(" after printing: {}", String::from_utf8_lossy(&Vec::from(last_words.kept)));
    }
    to_send.close();
    *shared.state() = State { waiting: Vec::new(), ended: Some(cause) };
    shared.doubt.notify_one();
    session.kill().await;
}

async fn write(
    mut stdin: ChildStdin,
    to_send: &mut mpsc::Receiver<Outgoing>,
    shared: &Shared,
) -> io::Result<()> {
    while let Some(Outgoing { id, text, .. }) = to_send.recv().await {
        // A call that was stopped while it waited here must not start.
        if id.is_none_or(|id| shared.is_awaited(id)) {
            stdin.write_all((text + "\n").as_bytes()).await?;
        }
    }
    Ok(())
}

async fn read(stdout: ChildStdout, shared: &Shared) -> io::Result<()> {
    let mut stdout = BufReader::new(stdout);
    while let Some(line) = next_line(&mut stdout).await? {
        match line {
            Line::Whole(message) => match sort(&message, &shared.doubt) {
                Incoming::Answer { id } => shared.settle(id, Ok(Answer(message))),
                Incoming::Request { reply } => _ = shared.unsent.try_send(Outgoing::reply(reply)),
                Incoming::Other => {}
            },
            Line::TooLong { ends } => {
                ids_in(&ends).for_each(|id| shared.settle(id, Err(Fault::TooLong)));
            }
        }
    }
    Ok(())
}

enum Line {
    Whole(Vec<u8>),
    /// Its start and its end, without white space.
    TooLong {
        ends: String,
    },
}

async fn next_line(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Line>> {
    let mut line = Vec::new();
    let room = MESSAGE_BYTES_MAX as u64 + 1;
    (&mut *reader).take(room).read_until(b'\n', &mut line).await?;
    if line.len() <= MESSAGE_BYTES_MAX || line.ends_with(b"\n") {
        return Ok((!line.is_empty()).then_some(Line::Whole(line)));
    }
    loop {
        line.drain(MESSAGE_END_BYTES..line.len() - MESSAGE_END_BYTES);
        let room = room - line.len() as u64;
        if line.ends_with(b"\n")
            || (&mut *reader).take(room).read_until(b'\n', &mut line).await? == 0
        {
            let ends = String::from_utf8_lossy(&line).replace(char::is_whitespace, "");
            return Ok(Some(Line::TooLong { ends }));
        }
    }
}

/// A response has its id before its result or after it.
pub fn ids_in(ends: &str) -> impl Iterator<Item = u64> {
    let before = ends.split("\"result\":").next().unwrap_or_default();
    let after = ends.strip_suffix('}').unwrap_or_default().rsplit('}').next().unwrap_or_default();
    let id = |part: &str| part.split_once("\"id\":")?.1.split(',').next()?.parse().ok();
    [id(before), id(after)].into_iter().flatten()
}

/// The end of what a server prints on stderr.
struct LastWords {
    stderr: ChildStderr,
    /// Before the cut, since half a secret would not be recognised.
    redacting: Redacting,
    kept: VecDeque<u8>,
}

impl LastWords {
    /// Safe to cancel and call again.
    async fn listen(&mut self) {
        let mut piece = vec![0; STDERR_KEPT_BYTES];
        while let Ok(bytes @ 1..) = self.stderr.read(&mut piece).await {
            self.kept.extend(self.redacting.push(&piece[..bytes]));
            self.kept.drain(..self.kept.len().saturating_sub(STDERR_KEPT_BYTES));
        }
        self.kept.extend(self.redacting.finish());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_line_gives_its_id_and_spares_the_next() {
        let result = |bytes| {
            format!(r#""result": {{"id": 9, "a": "{}", "b": {{"id": 8}}}}"#, "x".repeat(bytes))
        };
        let lines = format!(
            "{{\"id\": 1, {}}}\n{{{}, \"jsonrpc\": \"2.0\", \"id\": 2}}\r\n{}\n",
            result(MESSAGE_BYTES_MAX),
            result(3 * MESSAGE_BYTES_MAX),
            "x".repeat(MESSAGE_BYTES_MAX),
        );
        let mut reader = lines.as_bytes();
        for id in [1, 2] {
            let Some(Line::TooLong { ends }) = next_line(&mut reader).await.unwrap() else {
                panic!()
            };
            assert_eq!(ids_in(&ends).collect::<Vec<_>>(), [id]);
        }
        assert!(matches!(next_line(&mut reader).await.unwrap(), Some(Line::Whole(_))));
        assert!(next_line(&mut reader).await.unwrap().is_none());
    }
}

//! A program's output, in bounded memory: its start and end for the model, and a live copy.

use std::fs::File;
use std::io::Read;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::mpsc::Sender;
use tokio::time::timeout_at;

use super::kept::Kept;
use super::live::Live;
use super::terminal::Terminal;
use crate::access::{Redacting, Redactor};
use crate::limits::tools::{PIPE_BYTES_MAX, READ_CHUNK_BYTES};
use crate::tools::whole_output::WholeOutput;

/// Every byte that a program prints passes through here.
pub struct Capture {
    pipe: Receiver,
    chunk: Box<[u8]>,
    copies: Copies,
}

struct Copies {
    /// Before anything is cut or drawn over, since half a secret would not be recognised.
    printed: Redacting,
    whole: Option<WholeOutput>,
    terminal: Terminal,
    /// Again, since a colour inside a secret hides it from the first pass.
    shown: Redacting,
    kept: Kept,
    live: Live,
}

impl Copies {
    /// An empty piece is the last.
    fn take(&mut self, piece: &[u8]) {
        let bytes = if piece.is_empty() { self.printed.finish() } else { self.printed.push(piece) };
        self.whole.iter_mut().for_each(|whole| whole.push(bytes));
        self.terminal.push(bytes);
        self.live.look(&mut self.terminal, piece.is_empty());
        self.terminal.scroll(|gone| self.kept.push(self.shown.push(gone)));
    }

    fn finish(mut self) -> Kept {
        self.take(&[]);
        self.kept.push(self.shown.push(self.terminal.screen()));
        self.kept.push(self.shown.finish());
        // Rows that end in a bare CR also draw over each other, and must not be lost.
        self.kept.whole =
            self.whole.filter(|_| self.kept.truncated || self.terminal.has_overwritten);
        self.kept
    }
}

impl Capture {
    pub fn new(
        pipe: Receiver,
        watcher: Option<Sender<String>>,
        whole: Option<WholeOutput>,
        redactor: &Redactor,
    ) -> Self {
        let copies = Copies {
            printed: redactor.stream(),
            whole,
            terminal: Terminal::default(),
            shown: redactor.stream(),
            kept: Kept::default(),
            live: Live::new(watcher, redactor.stream()),
        };
        Self { pipe, chunk: vec![0; READ_CHUNK_BYTES].into(), copies }
    }

    /// Reads until every writer has closed the pipe. Safe to cancel and call again.
    pub async fn read_to_end(&mut self) {
        let Self { pipe, chunk, copies } = self;
        loop {
            copies.live.send().await;
            if let Some(whole) = &mut copies.whole {
                whole.spill().await;
            }
            let read = match copies.live.due(&copies.terminal) {
                Some(due) => timeout_at(due, pipe.read(chunk)).await,
                None => Ok(pipe.read(chunk).await),
            };
            let Ok(count) = read.map(|read| read.unwrap_or(0)) else {
                copies.live.look(&mut copies.terminal, false);
                continue;
            };
            copies.take(&chunk[..count]);
            if count == 0 {
                return copies.live.send().await;
            }
            // A program that prints without a pause must not hold up other streams.
            if count == chunk.len() {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Keeps reading while it waits for `work`.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        tokio::pin!(work);
        tokio::select! {
            outcome = &mut work => outcome,
            () = self.read_to_end() => work.await,
        }
    }

    /// Takes what a slow watcher left in the pipe, without waiting for more.
    pub fn finish(mut self) -> Kept {
        self.copies.live.close();
        if let Ok(pipe) = self.pipe.into_nonblocking_fd() {
            let mut rest = File::from(pipe).take(PIPE_BYTES_MAX as u64);
            while let Ok(count @ 1..) = rest.read(&mut self.chunk) {
                self.copies.take(&self.chunk[..count]);
            }
        }
        self.copies.finish()
    }
}

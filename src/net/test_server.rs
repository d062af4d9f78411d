//! A loopback server for tests, which answers with the bytes that it is told to.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

/// A request as it arrived.
#[derive(Clone)]
pub struct Seen {
    pub head: String,
    pub body: String,
}

impl Seen {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|cause| panic!("{cause}: {}", self.body))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

#[derive(Clone)]
pub struct Answer {
    pub bytes: Vec<u8>,
    /// Keep the connection open until the client leaves.
    pub stall: bool,
}

impl Answer {
    /// `headers` is empty, or lines that each end in CRLF.
    pub fn new(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Self {
        let head = format!("HTTP/1.1 {status} X\r\n{headers}\r\n");
        Self { bytes: [head.as_bytes(), body.as_ref()].concat(), stall: false }
    }

    /// A 200 whose body reaches the reader `step` bytes at a time.
    pub fn chunked(body: impl AsRef<[u8]>, step: usize) -> Self {
        let chunks = body.as_ref().chunks(step).chain([&[][..]]);
        let framed =
            |chunk: &[u8]| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
        Self::new(
            200,
            "transfer-encoding: chunked\r\ncontent-type: text/event-stream\r\n",
            chunks.flat_map(framed).collect::<Vec<_>>(),
        )
    }

    pub fn then_stall(self) -> Self {
        Self { stall: true, ..self }
    }
}

pub struct TestServer {
    pub url: String,
    /// Notified when a client leaves a stalled answer.
    pub left: Arc<Notify>,
    seen: Arc<Mutex<Vec<Seen>>>,
    _task: AbortOnDropHandle<()>,
}

impl TestServer {
    /// `answer` gets each request, and how many came before it.
    pub async fn start(answer: impl Fn(&Seen, usize) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, left) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Notify::new()));
        let shared = (Arc::new(answer), seen.clone(), left.clone());
        let task = tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let (answer, seen, left) = shared.clone();
                tokio::spawn(async move {
                    let record = |request: Seen| {
                        let mut seen = seen.lock().unwrap();
                        seen.push(request.clone());
                        answer(&request, seen.len() - 1)
                    };
                    if serve(&mut stream, record).await.is_ok_and(|stalled| stalled) {
                        left.notify_one();
                    }
                });
            }
        });
        Self { url, left, seen, _task: AbortOnDropHandle::new(task) }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

/// Answers one request, and returns whether it stalled. Like some real servers, it takes no
/// chunked body.
pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl FnOnce(Seen) -> Answer,
) -> std::io::Result<bool> {
    let mut stream = BufReader::new(stream);
    let mut seen = Seen { head: String::new(), body: String::new() };
    while stream.read_line(&mut seen.head).await? > 2 {}
    let length = seen.header("content-length").map_or(0, |digits| digits.parse().unwrap());
    (&mut stream).take(length).read_to_string(&mut seen.body).await?;
    let answer = answer(seen);
    stream.write_all(&answer.bytes).await?;
    match answer.stall {
        true => drop(stream.read_u8().await),
        false => stream.shutdown().await?,
    }
    Ok(answer.stall)
}

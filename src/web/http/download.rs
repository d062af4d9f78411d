//! A user's file, served so that no browser runs it.

use std::io::SeekFrom;
use std::ops::Range;
use std::path::PathBuf;

use hyper::StatusCode;
use hyper::header::{self, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use crate::limits::{BODY_CHUNK_BYTES, COPY_CHUNK_BYTES};
use crate::net::pipe::Pipe;
use crate::record::ThreadKey;
use crate::store::{Blob, SNIFFED_BYTES, file_title, media_type};
use crate::web::http::context::{RequestContext, typed};
use crate::web::http::failure::{Failure, Outcome};

pub async fn serve(ctx: &RequestContext, key: &ThreadKey, name: &str) -> Outcome {
    let Blob { bytes, reader } = open(ctx, key, name, 0).await?;
    let mut start = Vec::new();
    reader.take(SNIFFED_BYTES).read_to_end(&mut start).await?;
    let title = file_title(&*ctx.app.store, key, name).await?;
    let asked = asked_range(ctx, bytes)?;
    let reader = open(ctx, key, name, asked.as_ref().map_or(0, |range| range.start)).await?.reader;
    respond(ctx, Blob { bytes, reader }, asked, media_type(name, &start), &title)
}

/// It is opened once, so a file that is replaced meanwhile comes whole as it was.
pub async fn serve_file(ctx: &RequestContext, path: PathBuf, title: &str) -> Outcome {
    let mut file = tokio::fs::File::open(path).await?;
    file.set_max_buf_size(COPY_CHUNK_BYTES);
    let (bytes, mut start) = (file.metadata().await?.len(), Vec::new());
    (&mut file).take(SNIFFED_BYTES).read_to_end(&mut start).await?;
    let asked = asked_range(ctx, bytes)?;
    file.seek(SeekFrom::Start(asked.as_ref().map_or(0, |range| range.start))).await?;
    respond(ctx, Blob { bytes, reader: Box::new(file) }, asked, media_type(title, &start), title)
}

fn asked_range(ctx: &RequestContext, bytes: u64) -> Result<Option<Range<u64>>, Failure> {
    let asked = ctx
        .request
        .headers()
        .get(header::RANGE)
        .and_then(|range| byte_range(range.to_str().ok()?, bytes));
    if asked.as_ref().is_some_and(Range::is_empty) {
        let failure =
            Failure::new(StatusCode::RANGE_NOT_SATISFIABLE, "the range is outside the file");
        return Err(failure.with_header(header::CONTENT_RANGE, ascii(format!("bytes */{bytes}"))));
    }
    Ok(asked)
}

/// `reader` stands at the start of what was asked for.
fn respond(
    ctx: &RequestContext,
    Blob { bytes, reader }: Blob,
    asked: Option<Range<u64>>,
    media_type: &'static str,
    title: &str,
) -> Outcome {
    let range = asked.clone().unwrap_or(0..bytes);
    let length = range.end - range.start;
    let (mut reader, permit) = (reader.take(length), ctx.open_stream()?);
    let body = Pipe::new(|sink| async move {
        let (_permit, mut chunk) = (permit, vec![0; BODY_CHUNK_BYTES]);
        while let read @ 1.. = reader.read(&mut chunk).await? {
            sink.raw(&chunk[..read]);
            sink.room().await;
        }
        Ok(())
    });

    let mut response = typed(media_type, body.with_length(length));
    let shown = if media_type.starts_with("image/") { "inline" } else { "attachment" };
    let title = utf8_percent_encode(title, NON_ALPHANUMERIC);
    response.headers_mut().extend([
        (header::ACCEPT_RANGES, HeaderValue::from_static("bytes")),
        (header::CONTENT_DISPOSITION, ascii(format!("{shown}; filename*=UTF-8''{title}"))),
    ]);
    if asked.is_some() {
        *response.status_mut() = StatusCode::PARTIAL_CONTENT;
        response.headers_mut().insert(
            header::CONTENT_RANGE,
            ascii(format!("bytes {}-{}/{bytes}", range.start, range.end - 1)),
        );
    }
    Ok(response)
}

async fn open(
    ctx: &RequestContext,
    key: &ThreadKey,
    name: &str,
    offset: u64,
) -> Result<Blob, Failure> {
    let blob = match crate::store::is_file_name(name) {
        true => ctx.app.store.open_blob(&key.blob_key(name), offset).await?,
        false => None,
    };
    let blob = match blob {
        None => ctx.app.config.current().toolbox.open_file(key, name, offset).await,
        stored => stored,
    };
    blob.ok_or_else(|| Failure::not_found("there is no such file"))
}

fn ascii(text: String) -> HeaderValue {
    text.try_into().expect("it was made of digits and encoded text")
}

/// `None` for a header that is to be ignored, such as one with several ranges.
pub fn byte_range(header: &str, bytes: u64) -> Option<Range<u64>> {
    match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", suffix) => Some(bytes.saturating_sub(suffix.parse().ok()?)..bytes),
        (first, "") => Some(first.parse().ok()?..bytes),
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then(|| first..last.saturating_add(1).min(bytes))
        }
    }
}

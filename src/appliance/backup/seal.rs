//! Encryption of a stream under a passphrase.
//!
//! A header line with the format, a salt, then chunks under ChaCha20-Poly1305. A chunk's nonce is
//! its number and whether it is the last, which alone is short. So none can be changed, moved or
//! left out unseen.

use std::io::{self, BufRead, Cursor, Read, Write};
use std::num::NonZeroU32;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::pbkdf2::{self, PBKDF2_HMAC_SHA256};

use crate::appliance::invalid;
use crate::limits::appliance::{
    KEY_ROUNDS, PASSPHRASE_BYTES_MAX, PASSPHRASE_CHARS_MIN, SEALED_CHUNK_BYTES,
};
use crate::record::random_hex;
use crate::store::disk::refuse_newer;

const MAGIC: &str = "bothy backup ";
const FORMAT: u32 = 1;
const HEADER_BYTES_MAX: u64 = 128;

pub fn check_passphrase(passphrase: &str) -> io::Result<()> {
    let fits = passphrase.chars().count() >= PASSPHRASE_CHARS_MIN
        && passphrase.len() <= PASSPHRASE_BYTES_MAX
        && !passphrase.contains(char::is_control);
    fits.then_some(()).ok_or_else(|| {
        invalid(format!(
            "a passphrase is one line, of at least {PASSPHRASE_CHARS_MIN} characters and at most \
             {PASSPHRASE_BYTES_MAX} bytes"
        ))
    })
}

struct Chunks {
    key: LessSafeKey,
    count: u64,
}

impl Chunks {
    /// The whole header is the salt.
    fn new(passphrase: &str, header: &[u8]) -> Self {
        // Unit tests and fuzzers derive thousands of keys.
        const ROUNDS: NonZeroU32 =
            NonZeroU32::new(if cfg!(any(test, fuzzing)) { 1 } else { KEY_ROUNDS }).unwrap();
        let mut key = [0; 32];
        pbkdf2::derive(PBKDF2_HMAC_SHA256, ROUNDS, header, passphrase.as_bytes(), &mut key);
        let key = UnboundKey::new(&CHACHA20_POLY1305, &key).expect("it has the cipher's length");
        Self { key: LessSafeKey::new(key), count: 0 }
    }

    fn next_nonce(&mut self, is_last: bool) -> Nonce {
        let mut nonce = [0; NONCE_LEN];
        nonce[..8].copy_from_slice(&self.count.to_be_bytes());
        nonce[NONCE_LEN - 1] = is_last.into();
        self.count += 1;
        Nonce::assume_unique_for_key(nonce)
    }
}

pub struct Sealer<W> {
    out: W,
    chunks: Chunks,
    chunk: Vec<u8>,
}

impl<W: Write> Sealer<W> {
    pub fn new(mut out: W, passphrase: &str) -> io::Result<Self> {
        let header = format!("{MAGIC}{FORMAT} {}\n", random_hex::<16>());
        out.write_all(header.as_bytes())?;
        Ok(Self { out, chunks: Chunks::new(passphrase, header.as_bytes()), chunk: Vec::new() })
    }

    fn seal_chunk(&mut self) -> io::Result<()> {
        let nonce = self.chunks.next_nonce(self.chunk.len() < SEALED_CHUNK_BYTES);
        let sealed = self.chunks.key.seal_in_place_append_tag(nonce, Aad::empty(), &mut self.chunk);
        sealed.expect("a chunk is far below the cipher's limit");
        self.out.write_all(&self.chunk)?;
        self.chunk.clear();
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.seal_chunk()?;
        self.out.flush()
    }
}

impl<W: Write> Write for Sealer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.chunk.len() >= SEALED_CHUNK_BYTES {
            return Err(io::Error::other("an earlier write failed"));
        }
        let taken = bytes.len().min(SEALED_CHUNK_BYTES - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        if self.chunk.len() == SEALED_CHUNK_BYTES {
            self.seal_chunk()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives only bytes that were authenticated, and ends only where the backup did.
pub struct Opener<R> {
    input: R,
    chunks: Chunks,
    chunk: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl<R: BufRead> Opener<R> {
    pub fn new(mut input: R, passphrase: &str) -> io::Result<Self> {
        let mut header = Vec::new();
        (&mut input).take(HEADER_BYTES_MAX).read_until(b'\n', &mut header)?;
        let format = str::from_utf8(&header)
            .ok()
            .and_then(|header| header.strip_prefix(MAGIC)?.split_once(' ')?.0.parse().ok())
            .ok_or_else(|| invalid("this is not a bothy backup"))?;
        refuse_newer("the backup", format, FORMAT)?;
        let chunks = Chunks::new(passphrase, &header);
        let mut opener = Self { input, chunks, chunk: Cursor::default(), has_ended: false };
        opener.open_chunk()?;
        Ok(opener)
    }

    fn open_chunk(&mut self) -> io::Result<()> {
        let whole = SEALED_CHUNK_BYTES + CHACHA20_POLY1305.tag_len();
        let mut chunk = Vec::with_capacity(whole);
        let is_last = (&mut self.input).take(whole as u64).read_to_end(&mut chunk)? < whole;
        let nonce = self.chunks.next_nonce(is_last);
        let opened = self.chunks.key.open_in_place(nonce, Aad::empty(), &mut chunk);
        let bytes = opened.map(|plain| plain.len()).map_err(|_| match self.chunks.count {
            1 => invalid("the passphrase is wrong, or the backup is damaged"),
            _ => invalid("the backup is damaged or cut off"),
        })?;
        chunk.truncate(bytes);
        (self.chunk, self.has_ended) = (Cursor::new(chunk), is_last);
        Ok(())
    }
}

impl<R: BufRead> Read for Opener<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.fill_buf()?.is_empty() && !self.has_ended {
            self.open_chunk()?;
        }
        self.chunk.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSPHRASE: &str = "a long passphrase";

    fn open(sealed: &[u8]) -> io::Result<Vec<u8>> {
        let mut plain = Vec::new();
        Opener::new(sealed, PASSPHRASE)?.read_to_end(&mut plain)?;
        Ok(plain)
    }

    #[test]
    fn a_stream_of_whole_chunks_opens_only_with_all_of_them_in_order() {
        let plain: Vec<_> = (0..3 * SEALED_CHUNK_BYTES).map(|at| (at % 251) as u8).collect();
        let mut sealed = Vec::new();
        let mut sealer = Sealer::new(&mut sealed, PASSPHRASE).unwrap();
        sealer.write_all(&plain).unwrap();
        sealer.finish().unwrap();
        assert_eq!(open(&sealed).unwrap(), plain);

        let (end, chunk) = (sealed.len() - 16, SEALED_CHUNK_BYTES + 16);
        let mut swapped = sealed.clone();
        swapped[end - 2 * chunk..end].rotate_left(chunk);
        for spoilt in [&sealed[..end], &swapped, &[&sealed[..], b"x"].concat()] {
            assert_eq!(open(spoilt).unwrap_err().to_string(), "the backup is damaged or cut off");
        }
    }
}

//! Opens the backups of format 1, which had an encryption of their own.
//!
//! A header line with the format and a salt, then chunks under ChaCha20-Poly1305. A chunk's nonce
//! is its number and whether it is the last, which alone is short. So none can be changed, moved
//! or left out unseen.

use std::io::{self, BufRead, Cursor, Read};
use std::num::NonZeroU32;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::pbkdf2::{self, PBKDF2_HMAC_SHA256};

use super::{DAMAGED, NOT_A_BACKUP, WRONG_PASSPHRASE};
use crate::appliance::invalid;
use crate::store::disk::refuse_newer;

pub const MAGIC: &str = "bothy backup ";
pub const CHUNK_BYTES: usize = 64 * 1024;
const HEADER_BYTES_MAX: u64 = 128;
/// Unit tests and fuzzers derive thousands of keys.
const KEY_ROUNDS: NonZeroU32 =
    NonZeroU32::new(if cfg!(any(test, fuzzing)) { 1 } else { 600_000 }).unwrap();

/// The whole header is the salt.
pub fn key(passphrase: &str, header: &[u8]) -> LessSafeKey {
    let mut key = [0; 32];
    pbkdf2::derive(PBKDF2_HMAC_SHA256, KEY_ROUNDS, header, passphrase.as_bytes(), &mut key);
    LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &key).expect("it has the cipher's length"))
}

pub fn nonce(number: u64, is_last: bool) -> Nonce {
    let mut nonce = [0; NONCE_LEN];
    nonce[..8].copy_from_slice(&number.to_be_bytes());
    nonce[NONCE_LEN - 1] = is_last.into();
    Nonce::assume_unique_for_key(nonce)
}

pub struct Opener<R> {
    input: R,
    key: LessSafeKey,
    chunks_opened: u64,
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
            .ok_or_else(|| invalid(NOT_A_BACKUP))?;
        refuse_newer("the backup", format, 1)?;
        let (key, chunk) = (key(passphrase, &header), Cursor::default());
        let mut opener = Self { input, key, chunks_opened: 0, chunk, has_ended: false };
        opener.open_chunk()?;
        Ok(opener)
    }

    fn open_chunk(&mut self) -> io::Result<()> {
        let whole = CHUNK_BYTES + CHACHA20_POLY1305.tag_len();
        let mut chunk = Vec::with_capacity(whole);
        let is_last = (&mut self.input).take(whole as u64).read_to_end(&mut chunk)? < whole;
        let nonce = nonce(self.chunks_opened, is_last);
        let opened = self.key.open_in_place(nonce, Aad::empty(), &mut chunk);
        let cause = if self.chunks_opened == 0 { WRONG_PASSPHRASE } else { DAMAGED };
        let bytes = opened.map_err(|_| invalid(cause))?.len();
        chunk.truncate(bytes);
        self.chunks_opened += 1;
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

//! Encryption of a stream under a passphrase, in the age format, so that stock `age` opens it too.

use std::io::{self, BufRead, Cursor, Read, Write};
use std::iter::once;

use age::{DecryptError, Decryptor, Encryptor, scrypt};

use super::{DAMAGED, NOT_A_BACKUP, WRONG_PASSPHRASE, format_1};
use crate::appliance::invalid;
use crate::limits::appliance::{
    PASSPHRASE_BYTES_MAX, PASSPHRASE_CHARS_MIN, SEALED_HEADER_BYTES_MAX, WORK_FACTOR,
    WORK_FACTOR_MAX,
};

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

/// Encrypts all that `write` writes. If that fails, the stream is left without its end.
pub fn seal(
    out: impl Write,
    passphrase: &str,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut recipient = scrypt::Recipient::new(passphrase.into());
    // Left to itself, age chooses by this machine's speed, and a PC's choice outgrows a Pi's memory.
    recipient.set_work_factor(WORK_FACTOR);
    let encryptor = Encryptor::with_recipients(once(&recipient as _));
    let mut sealed = encryptor.expect("a passphrase alone is always valid").wrap_output(out)?;
    write(&mut sealed)?;
    sealed.finish()?.flush()
}

/// Gives only bytes that were authenticated, and ends only where the backup did.
pub fn open<'a>(mut input: impl BufRead + 'a, passphrase: &str) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    (&mut input).take(SEALED_HEADER_BYTES_MAX).read_to_end(&mut start)?;
    if start.starts_with(format_1::MAGIC.as_bytes()) {
        return Ok(Box::new(format_1::Opener::new(Cursor::new(start).chain(input), passphrase)?));
    }
    // age would read a header of any length, so it must first be found within the start.
    Decryptor::new_buffered(&start[..]).map_err(|_| invalid(NOT_A_BACKUP))?;
    let mut identity = scrypt::Identity::new(passphrase.into());
    identity.set_max_work_factor(WORK_FACTOR_MAX);
    let decryptor = Decryptor::new_buffered(Cursor::new(start).chain(input)).map_err(refusal)?;
    Ok(Box::new(Opened(decryptor.decrypt(once(&identity as _)).map_err(refusal)?)))
}

fn refusal(error: DecryptError) -> io::Error {
    match error {
        DecryptError::DecryptionFailed => invalid(WRONG_PASSPHRASE),
        DecryptError::NoMatchingKeys => invalid("the file is encrypted to a key, not a passphrase"),
        DecryptError::ExcessiveWork { required, .. } => invalid(format!(
            "the file's scrypt work factor is {required}, and one over {WORK_FACTOR_MAX} takes more \
             memory than a small board has"
        )),
        _ => invalid(DAMAGED),
    }
}

/// Puts age's errors in a backup's words.
struct Opened<R>(R);

impl<R: Read> Read for Opened<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => invalid(DAMAGED),
            _ => cause,
        })
    }
}

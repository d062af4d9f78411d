//! An open serial port, socket or usbtmc device.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::Duration;

use serial2::{SerialPort, Settings};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::timeout;

use crate::config::instruments::{Port, Serial};
use crate::instruments::Error;
use crate::instruments::call::DriverThread;
use crate::limits::instruments::LINE_BYTES_MAX;
use crate::net;

pub enum Wire {
    Stream {
        file: AsyncFd<File>,
        terminal: Option<Terminal>,
    },
    /// Its driver blocks, and a read asks the instrument for one whole message.
    Usbtmc(Arc<File>),
}

/// A second handle on a serial port, and how it was set.
pub struct Terminal {
    port: SerialPort,
    modes: Modes,
}

type Modes = ([libc::tcflag_t; 4], Option<u32>);

fn modes(port: &SerialPort) -> io::Result<Modes> {
    let settings = port.get_configuration()?;
    let it = settings.as_termios();
    Ok(([it.c_iflag, it.c_oflag, it.c_cflag, it.c_lflag], settings.get_baud_rate().ok()))
}

impl Drop for Terminal {
    /// Closing would wait for what flow control holds back, and that could arrive much later.
    fn drop(&mut self) {
        let _ = self.port.discard_output_buffer();
    }
}

fn cut(cause: io::Error) -> Error {
    Error::Cut(cause.to_string())
}

impl Wire {
    pub async fn open(
        port: &Port,
        thread: &DriverThread,
        wait_max: Duration,
    ) -> Result<Self, Error> {
        let name = port.to_string();
        let failed = move |cause: io::Error| {
            let hint = match cause.kind() {
                io::ErrorKind::NotFound => "; is it plugged in?",
                io::ErrorKind::PermissionDenied => "; bothy's user must be in the device's group",
                _ => "",
            };
            Error::Unreachable(format!("cannot open {name}: {cause}{hint}"))
        };
        let (file, terminal): (OwnedFd, _) = match port.clone() {
            Port::Tcp(address, _) => {
                let late = format!("cannot connect to {address}: no answer in {wait_max:?}");
                let stream = timeout(wait_max, net::connect_plain(&address, false)).await;
                let stream = stream.map_err(|_| Error::Unreachable(late))?;
                let stream = stream.map_err(|cause| Error::Unreachable(cause.to_string()))?;
                (stream.into_std().map_err(cut)?.into(), None)
            }
            Port::Serial(serial) => {
                thread.run(wait_max, move || open_serial(&serial).map_err(failed)).await?
            }
            Port::Usbtmc(path) => {
                let mut options = File::options();
                options.read(true).write(true).custom_flags(libc::O_NOCTTY);
                let opening = thread.run(wait_max, move || options.open(path).map_err(failed));
                return Ok(Self::Usbtmc(opening.await?.into()));
            }
        };
        // SAFETY: the `File` owns its descriptor, and is never replaced or borrowed mutably.
        let file = unsafe { AsyncFd::register(File::from(file)) };
        Ok(Self::Stream { file: file.map_err(|cause| cut(cause.into()))?, terminal })
    }

    /// A command that has had its turn on the port may have left another speed.
    pub fn is_as_opened(&self) -> bool {
        match self {
            Self::Stream { terminal: Some(it), .. } => {
                modes(&it.port).is_ok_and(|now| now == it.modes)
            }
            _ => true,
        }
    }

    pub fn flush(&self) -> Result<(), Error> {
        match self {
            Self::Stream { terminal: Some(it), .. } => it.port.discard_input_buffer().map_err(cut),
            _ => Ok(()),
        }
    }

    pub async fn send(
        &self,
        mut bytes: &[u8],
        thread: &DriverThread,
        wait_max: Duration,
    ) -> Result<(), Error> {
        match self {
            Self::Stream { file, .. } => {
                let sending = async {
                    while !bytes.is_empty() {
                        let sent = file.async_io(Interest::WRITABLE, |mut file| file.write(bytes));
                        let count = sent.await.map_err(cut)?;
                        bytes = &bytes[count..];
                    }
                    Ok(())
                };
                let late = |_| Err(Error::Cut(format!("it took nothing for {wait_max:?}")));
                timeout(wait_max, sending).await.unwrap_or_else(late)
            }
            Self::Usbtmc(file) => {
                let (file, bytes) = (file.clone(), bytes.to_vec());
                thread.run(wait_max, move || (&*file).write_all(&bytes).map_err(cut)).await
            }
        }
    }

    /// Adds what has arrived to `buffer`, without waiting, and says whether there was anything.
    /// It asks the kernel, since the runtime may not have heard yet.
    pub fn take_waiting(&self, buffer: &mut Vec<u8>) -> Result<bool, Error> {
        let Self::Stream { file, .. } = self else { return Ok(false) };
        match read_some(file.get_ref(), buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(false),
            outcome => outcome.map(|()| true).map_err(cut),
        }
    }

    /// Adds what comes next to `buffer`, and says whether anything came in time.
    pub async fn receive(
        &self,
        buffer: &mut Vec<u8>,
        thread: &DriverThread,
        wait_max: Duration,
    ) -> Result<bool, Error> {
        match self {
            Self::Stream { file, .. } => {
                let reading = file.async_io(Interest::READABLE, |file| read_some(file, buffer));
                match timeout(wait_max, reading).await {
                    Ok(outcome) => outcome.map(|()| true).map_err(cut),
                    Err(_) => Ok(false),
                }
            }
            Self::Usbtmc(file) => {
                let file = file.clone();
                let reading = thread.run(wait_max, move || {
                    let mut message = Vec::new();
                    match read_some(&file, &mut message) {
                        Err(cause) if cause.kind() == io::ErrorKind::TimedOut => Ok(None),
                        outcome => outcome.map(|()| Some(message)).map_err(cut),
                    }
                });
                match reading.await {
                    // A message ends by itself, with or without a terminator.
                    Ok(Some(message)) => buffer.extend(message.iter().chain(b"\n")),
                    Ok(None) | Err(Error::Silent { .. }) => return Ok(false),
                    Err(cause) => return Err(cause),
                }
                Ok(true)
            }
        }
    }
}

fn read_some(mut file: &File, buffer: &mut Vec<u8>) -> io::Result<()> {
    // One more, so that a message that is too long shows as such.
    let mut chunk = [0; LINE_BYTES_MAX + 1];
    match file.read(&mut chunk)? {
        0 => return Err(io::Error::other("the other end closed it")),
        count => buffer.extend(&chunk[..count]),
    }
    Ok(())
}

/// Blocks.
fn open_serial(serial: &Serial) -> io::Result<(OwnedFd, Option<Terminal>)> {
    let port = SerialPort::open(&serial.path, |mut settings: Settings| {
        settings.set_raw();
        settings.set_baud_rate(serial.baud)?;
        settings.set_char_size(serial.data_bits);
        settings.set_parity(serial.parity);
        settings.set_stop_bits(serial.stop_bits);
        settings.set_flow_control(serial.flow_control);
        let termios = settings.as_termios_mut();
        // DTR stays up after a close, so that the next open does not restart an Arduino.
        termios.c_cflag = termios.c_cflag & !libc::HUPCL | libc::CLOCAL | libc::CREAD;
        // A damaged byte arrives as NUL. Were it dropped, 125 could read as 15.
        termios.c_iflag = termios.c_iflag & !libc::IGNPAR | libc::INPCK;
        Ok(settings)
    })?;
    Ok((port.try_clone()?.into(), Some(Terminal { modes: modes(&port)?, port })))
}

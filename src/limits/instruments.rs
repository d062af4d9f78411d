//! Limits of instruments.

use std::time::Duration;

use super::KIB;

pub const INSTRUMENTS_MAX: usize = 64;
/// Of one instrument. A read of them all must fit a tool's output.
pub const POINTS_MAX: usize = 256;
/// Keys and values in one instrument that is tried out. A point with every key has under 40.
pub const DEFINITION_VALUES_MAX: usize = 64 * POINTS_MAX;
/// Units, and the words that stand for values.
pub const WORD_BYTES_MAX: usize = 32;

/// The wait for a connection or a reply,
pub const TIMEOUT_DEFAULT: Duration = Duration::from_secs(2);
/// and for an instrument that talks unasked, whose first whole line may be its second.
pub const LISTENING_TIMEOUT_DEFAULT: Duration = Duration::from_secs(5);
/// Bounds `timeout`, `settle` and `pause`: a return to the safe value may have to wait for them.
pub const WAIT_MAX: Duration = Duration::from_secs(60);
/// A read of all points gives up on the rest after this many silences in a row.
pub const SILENCES_MAX: usize = 2;
/// A line is taken to have finished after this much silence. USB adapters deliver every 16 ms.
pub const QUIET: Duration = Duration::from_millis(100);
/// Between readings, while a written value has yet to show.
pub const READ_BACK_PAUSE: Duration = Duration::from_millis(200);
/// How long a read-back may still take once its write is stopped, or its time is up.
pub const READ_BACK_GRACE: Duration = Duration::from_millis(250);
/// The longest timed write.
pub const TIMED_WRITE_MAX: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// Above it, a number no longer has all its digits.
pub const WRITTEN_VALUE_MAX: f64 = 1e15;

/// One line of text, in either direction.
pub const LINE_BYTES_MAX: usize = KIB;
/// More than this may have overflowed a serial port's 4 KiB, and is then of unknown age.
pub const BACKLOG_BYTES_MAX: usize = 3 * KIB;
/// What is thrown away at once, before an instrument counts as talking without end.
pub const DISCARDED_BYTES_MAX: usize = 128 * KIB;
/// How long an unasked line counts as the present value.
pub const LINE_LIFE_DEFAULT: Duration = Duration::from_secs(10);
/// Entries read from an SCPI error queue.
pub const SCPI_ERRORS_MAX: usize = 40;

/// The protocol's own limit for one request.
pub const REGISTERS_PER_READ_MAX: u16 = 125;

/// One MQTT packet. The latest of each topic is kept.
pub const PACKET_BYTES_MAX: usize = 16 * KIB;
/// How long a message counts as the present value. Many sensors report every five minutes.
pub const MESSAGE_LIFE_DEFAULT: Duration = Duration::from_secs(6 * 60);
/// The time between pings. A broker that misses one is given up.
pub const PING_EVERY: Duration = Duration::from_secs(15);
/// The wait before a broker is tried again. It doubles each time,
pub const RECONNECT_FIRST: Duration = Duration::from_secs(1);
/// up to this. A call cuts it short to the first.
pub const RECONNECT_MAX: Duration = Duration::from_secs(30);

/// A sensor's file. The kernel gives one page at most.
pub const SENSOR_FILE_BYTES_MAX: usize = 4 * KIB;
/// Sensors that are listed.
pub const SENSORS_MAX: usize = 256;

/// How much of a device's words goes into a message about them.
pub const QUOTED_CHARS_MAX: usize = 80;
/// Bytes of a trial that are shown.
pub const TRAFFIC_BYTES_MAX: usize = 2 * KIB;

const _: () = assert!(LINE_BYTES_MAX < BACKLOG_BYTES_MAX);

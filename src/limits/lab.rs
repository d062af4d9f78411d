//! Limits of readings, watches, alarms, notifications and jobs.

use std::time::Duration;

use super::{KIB, MIB};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Readings that are coded together. A plot decodes only the blocks that straddle a bucket's edge.
pub const BLOCK_READINGS_MAX: usize = 1024;
/// Fewer stay in the shared log at a checkpoint: they are not worth a header and a sync.
pub const BLOCK_READINGS_MIN: usize = 256;
/// Readings of one series that wait uncoded in memory, at 16 bytes each.
pub const LOOSE_READINGS_MAX: usize = 16;
/// A checkpoint comes when one series has this many readings in the log,
pub const LOGGED_READINGS_MAX: usize = 2 * BLOCK_READINGS_MAX;
/// or when the log has grown by this much. Memory holds about an eighth of it.
pub const LOG_GROWTH_BYTES_MAX: u64 = 768 * KIB as u64;
/// One reading in this many is logged in full, so damage to the log costs a series no more.
pub const LOG_STEPS_MAX: usize = 64;
/// A log that has taken this many readings one by one is busy,
pub const LOG_BUSY_STEPS: u64 = 256;
/// and is lengthened by this much at a time.
pub const LOG_ROOM_BYTES: u64 = 64 * KIB as u64;
/// Polled readings that wait for a stalling card: 40 s of 100 watches at 1 s. Further ones are lost,
/// which is an alarm.
pub const QUEUED_READINGS_MAX: usize = 4096;
/// A segment is closed once it is this long. A reader holds one, and `keep` deletes whole ones.
pub const SEGMENT_BYTES: u64 = 48 * KIB as u64;
/// Series that the log knows. Past it all are written out, which forgets those of deleted watches.
pub const SERIES_OPEN_MAX: usize = 2 * WATCHES_MAX;
/// What a power cut can lose. It leaves a slow card ten seconds of the minute that is promised.
pub const SERIES_SYNC_DELAY: Duration = Duration::from_secs(50);
/// Disk threads that plots and exports may hold.
pub const SERIES_READERS_MAX: usize = 2;
/// One for each pixel of a wide screen.
pub const BUCKETS_MAX: usize = 4096;
pub const BUCKETS_DEFAULT: usize = 500;
/// Gaps that a summary lists; further ones are only counted.
pub const GAPS_LISTED_MAX: usize = 100;

pub const WATCHES_MAX: usize = 256;
pub const JOBS_MAX: usize = 64;
pub const CHANNELS_MAX: usize = 16;
pub const RULES_PER_WATCH_MAX: usize = 8;
pub const RECIPIENTS_MAX: usize = 32;
pub const LABEL_BYTES_MAX: usize = 120;
pub const UNIT_BYTES_MAX: usize = 24;
/// One stored definition as JSON, and all of them.
pub const DEFINITION_BYTES_MAX: usize = 16 * KIB;
pub const DEFINITIONS_BYTES_MAX: usize = 512 * KIB;
/// For a watch's and a job's `every`.
pub const INTERVAL_MIN: Duration = Duration::from_secs(1);

pub const PUSHED_READINGS_MAX: usize = 10_000;
/// Room for that many, with times, indented.
pub const PUSH_BYTES_MAX: u64 = 2 * MIB as u64;
/// A pushed reading that is older says nothing about the present.
pub const READING_AGE_MAX: Duration = MINUTE.saturating_mul(5);
/// Far above any measurement, and below the 9.9e37 by which SCPI instruments mean "overload".
pub const READING_MAGNITUDE_MAX: f64 = 1e30;
/// A poll that takes longer than this and than its interval is stopped.
pub const POLL_TIME_MAX: Duration = MINUTE;
/// Between the first polls of watches that start together. Those at 1 s then wake the box in four
/// groups: fewer would start more commands at once, and more would cost more wake-ups.
pub const POLL_STAGGER: Duration = Duration::from_millis(250);
/// After a start, how long a silent source has to report, unless its `stale_after` is shorter.
pub const START_GRACE: Duration = MINUTE.saturating_mul(5);
/// Readings from before a restart count towards an alarm's `for` if the last is this recent.
pub const RECALL_AGE_MAX: Duration = DAY;

pub const REPEAT_DEFAULT: Duration = MINUTE.saturating_mul(30);
/// For the box's own alarms that put no equipment at risk.
pub const REPEAT_SLOW: Duration = DAY;
pub const MUTE_MAX: Duration = DAY.saturating_mul(7);
pub const ACTIONS_PER_HOUR_DEFAULT: u32 = 4;
pub const ACTIONS_PER_HOUR_MAX: u32 = 360;
pub const ACTION_WINDOW: Duration = HOUR;
/// Ended alarms that wait to be seen. Past it the oldest is left to the history.
pub const RETURNED_ALARMS_MAX: usize = 256;
/// How long a notification or a listing waits for a slow disk.
pub const SAVE_WAIT_MAX: Duration = Duration::from_secs(2);
pub const SAVE_RETRY_PAUSE: Duration = Duration::from_secs(10);
/// Past events that one request lists, and that wait in memory while the disk is full.
pub const EVENTS_MAX: usize = 500;
/// Events, and gaps, that the agent is told of for one period.
pub const EVENTS_FOR_MODEL_MAX: usize = 20;
/// An error, or a tool's output, as an alarm quotes it.
pub const CAUSE_BYTES_MAX: usize = 300;

/// ntfy turns a message of over 4,096 bytes into an attachment.
pub const MESSAGE_BYTES_MAX: usize = 3800;
/// Undelivered messages, as about what they take in memory. Past it the oldest go, and are counted.
pub const OUTBOX_BYTES_MAX: usize = 256 * KIB;
pub const DELIVERY_TIME_MAX: Duration = Duration::from_secs(30);
/// The pause after a failed delivery doubles from the first to the second.
pub const DELIVERY_PAUSE_MIN: Duration = Duration::from_secs(1);
pub const DELIVERY_PAUSE_MAX: Duration = Duration::from_secs(30);
/// A channel that has failed for this long is an alarm.
pub const CHANNEL_DOWN_AFTER: Duration = MINUTE;
/// ntfy sends a keep-alive every 45 s.
pub const REPLIES_SILENCE_MAX: Duration = MINUTE.saturating_mul(2);
/// ntfy.sh takes 250 messages a day.
pub const NTFY_HEARTBEAT_DEFAULT: Duration = MINUTE.saturating_mul(30);
/// ntfy holds a message back for three days at most.
pub const HEARTBEAT_INTERVAL_MAX: Duration = DAY;
pub const HEARTBEAT_DEFAULT: Duration = MINUTE.saturating_mul(5);
/// An approval that has waited this long has nobody attending to it,
pub const UNANSWERED_AFTER: Duration = Duration::from_secs(45);
/// or this long, if it is in no chat and no console is open.
pub const UNWATCHED_AFTER: Duration = Duration::from_secs(2);

/// How late a tool may still be started by a box that was running at its due time.
pub const JOB_LATE_MAX: Duration = MINUTE;
/// Timers do not follow the wall clock when it steps, so a waiting job looks this often.
pub const JOB_LOOK_INTERVAL: Duration = Duration::from_secs(5);
pub const JOB_TOKENS_DEFAULT: u64 = 200_000;
/// How long a scheduled prompt waits for a turn slot.
pub const JOB_SLOT_WAIT_MAX: Duration = HOUR;
/// How long jobs wait after a start for a time server to set the clock.
pub const TIME_SERVER_WAIT_MAX: Duration = MINUTE.saturating_mul(10);
/// A clock this far behind a job's last due time is an alarm,
pub const CLOCK_BEHIND_ALARM: Duration = MINUTE.saturating_mul(10);
/// and this far behind, it may be the record that is wrong.
pub const CLOCK_BEHIND_RESET: Duration = DAY;

/// How often a box with watches or jobs looks at itself.
pub const ROUND_INTERVAL: Duration = MINUTE;
/// A server that an alarm's action needs may be away for this many rounds, as when it restarts.
pub const OUTAGE_ROUNDS_MAX: u32 = 5;
/// A shorter absence is a restart, and gets no note.
pub const OFF_NOTED_AFTER: Duration = MINUTE.saturating_mul(3);
pub const CLOCK_STEP_NOTED: Duration = Duration::from_secs(10);
/// Some weeks of a large lab's readings above the reserve.
pub const DISK_LOW_BYTES: u64 = 128 * MIB as u64;
/// How long the box's readings of itself are kept.
pub const OWN_READINGS_KEPT: Duration = DAY.saturating_mul(30);

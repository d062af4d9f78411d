use std::fs::{self, File};
use std::path::Path;
use std::sync::{Arc, Mutex};

use proptest::collection::vec;
use proptest::prelude::*;

use super::segment::Segments;
use super::*;
use crate::limits::lab::{LOG_STEPS_MAX, QUEUED_READINGS_MAX, SERIES_OPEN_MAX};
use crate::store::power_cut::{self, Chance, Crash, Film, WATCHER};
use crate::testing::seeded;

const ALL: Range<Millis> = 0..Millis::MAX;
const START: Millis = 1_700_000_000_000;

fn cursor(log: &Log, name: &str, range: Range<Millis>) -> (Cursor, Arc<AtomicBool>) {
    let damage = Arc::<AtomicBool>::default();
    (Cursor::new(log.snapshot(name).unwrap(), range, damage.clone()).unwrap(), damage)
}

fn drain(mut cursor: Cursor) -> Vec<Reading> {
    let mut all = Vec::new();
    while let Some(readings) = cursor.next_readings().unwrap() {
        all.extend_from_slice(readings);
    }
    all
}

fn stored(log: &Log, name: &str) -> Vec<Reading> {
    let (cursor, damage) = cursor(log, name, ALL);
    let readings = drain(cursor);
    assert!(!damage.load(Ordering::Relaxed));
    readings
}

/// A probe's wandering hundredths, every 10 s.
fn walk(count: usize, seed: u64) -> Vec<Reading> {
    let (mut chance, mut hundredths) = (Chance(seed), -8000);
    let reading = |index| {
        hundredths += chance.below(201) as i64 - 100;
        Reading { time: START + 10_000 * index as u64, value: hundredths as f64 / 100.0 }
    };
    (0..count).map(reading).collect()
}

/// Values that do not compress, to fill segments quickly.
fn noise(count: usize, seed: u64) -> Vec<Reading> {
    walk(count, seed).into_iter().map(|it| Reading { value: it.value.sin(), ..it }).collect()
}

fn bytes_in(folder: &Path) -> u64 {
    let bytes =
        |path: &Path| if path.is_dir() { bytes_in(path) } else { path.metadata().unwrap().len() };
    fs::read_dir(folder).unwrap().map(|entry| bytes(&entry.unwrap().path())).sum()
}

fn any_reading() -> impl Strategy<Value = Reading> {
    let value = prop_oneof![
        (-99_999i64..99_999, 0..13).prop_map(|(digits, shift)| digits as f64 / 10f64.powi(shift)),
        any::<u64>().prop_map(f64::from_bits),
        Just(-0.0),
    ];
    let time = prop_oneof![(0..50u64).prop_map(|step| START + step * 1000), any::<u64>()];
    (time, value).prop_map(|(time, value)| Reading { time, value })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_readings_come_back_bit_for_bit(readings in vec(any_reading(), 1..40)) {
        let (mut bytes, mut back) = (Vec::new(), Vec::new());
        coding::encode(&readings, &mut bytes);
        bytes.push(7);
        let mut rest = &bytes[..];
        coding::decode(&mut rest, &mut back).unwrap();
        let bits = |all: &[Reading]| Vec::from_iter(all.iter().map(|it| (it.time, it.value.to_bits())));
        prop_assert_eq!((bits(&back), rest), (bits(&readings), &[7][..]));
    }

    #[test]
    fn any_step_comes_back_bit_for_bit(before in any_reading(), reading in any_reading(), interval in 0..3u64) {
        let (base, mut bytes) = (frame::Base { reading: before, interval: interval * 1000 }, Vec::new());
        if frame::put_step(300, base, reading, &mut bytes).is_some() {
            let (number, back, length) = frame::take_step(&bytes, |_| Some(base)).unwrap();
            prop_assert_eq!((number, length, back.reading.time), (300, bytes.len(), reading.time));
            prop_assert_eq!(back.reading.value.to_bits(), reading.value.to_bits());
        } else {
            prop_assert!(bytes.is_empty());
        }
    }

    #[test]
    fn a_block_that_is_cut_short_is_refused(readings in vec(any_reading(), 1..20), cut in 1..999usize) {
        let mut bytes = Vec::new();
        coding::encode(&readings, &mut bytes);
        prop_assert_eq!(coding::decode(&mut &bytes[..cut % bytes.len()], &mut Vec::new()), None);
    }
}

#[test]
fn a_probe_takes_under_a_byte_and_a_half_a_reading() {
    let folder = tempfile::tempdir().unwrap();
    let (mut log, readings) = (Log::open(folder.path()).unwrap(), walk(20_000, 1));
    readings.chunks(100).for_each(|some| log.append("a", some).unwrap());
    assert_eq!(stored(&Log::open(folder.path()).unwrap(), "a"), readings);
    assert!(bytes_in(folder.path()) < 30_000, "{}", bytes_in(folder.path()));
}

/// The log without the zeros at its end.
fn frames_in(folder: &Path) -> Vec<u8> {
    let mut bytes = fs::read(folder.join("log")).unwrap();
    bytes.truncate(bytes.iter().rposition(|byte| *byte != 0).unwrap() + 1);
    bytes
}

#[test]
fn a_poll_takes_under_nine_bytes_of_the_log_and_seldom_lengthens_it() {
    let folder = tempfile::tempdir().unwrap();
    let (mut log, readings) = (Log::open(folder.path()).unwrap(), walk(2000, 1));
    let mut lengths = Vec::from_iter(readings.iter().map(|reading| {
        log.append("a", &[*reading]).unwrap();
        folder.path().join("log").metadata().unwrap().len()
    }));
    lengths.drain(..300);
    lengths.dedup();
    assert_eq!(lengths.len(), 1);
    assert!(frames_in(folder.path()).len() < 9 * readings.len());
    assert_eq!(stored(&log, "a"), readings);
    assert_eq!(stored(&Log::open(folder.path()).unwrap(), "a"), readings);
}

#[test]
fn damage_to_the_log_costs_a_few_readings_and_invents_none() {
    let folder = tempfile::tempdir().unwrap();
    let (mut log, readings) = (Log::open(folder.path()).unwrap(), walk(400, 9));
    readings.iter().for_each(|reading| log.append("a", &[*reading]).unwrap());
    let (sound, mut chance) = (frames_in(folder.path()), Chance(2));
    for _ in 0..100 {
        let mut bytes = sound.clone();
        // Past the frame that names the series.
        bytes[10 + chance.below(sound.len() - 10)] ^= 1 << chance.below(8);
        fs::write(folder.path().join("log"), bytes).unwrap();
        let found = stored(&Log::open(folder.path()).unwrap(), "a");
        assert!((400 - LOG_STEPS_MAX..400).contains(&found.len()), "{}", found.len());
        assert!(found.iter().all(|it| readings.contains(it)));
    }
}

#[tokio::test]
async fn polls_queue_behind_a_stalling_card_up_to_a_limit() {
    let folder = tempfile::tempdir().unwrap();
    let (series, readings) = (Series::new(folder.path()), walk(QUEUED_READINGS_MAX + 1, 1));
    let failures = Arc::new(Mutex::new(Vec::new()));
    let stall = series.0.log.lock().unwrap();
    for reading in &readings {
        let failures = failures.clone();
        series.record("a", *reading, move |stored| failures.lock().unwrap().extend(stored.err()));
    }
    drop(stall);
    let mut found = Vec::new();
    let mut export = series.export("a", ALL).await.unwrap();
    while let Some(some) = export.next().await.unwrap() {
        found.extend(some);
    }
    assert_eq!((&found[..], failures.lock().unwrap().len()), (&readings[..QUEUED_READINGS_MAX], 1));
}

#[test]
fn buckets_and_ranges_agree_with_the_readings_when_the_clock_steps_back() {
    let folder = tempfile::tempdir().unwrap();
    let (mut log, mut readings) = (Log::open(folder.path()).unwrap(), noise(20_000, 2));
    readings[9000..].iter_mut().for_each(|reading| reading.time -= 36_000_000);
    readings[4321].value = 1e9;
    readings.chunks(3100).for_each(|some| log.append("a", some).unwrap());
    for (range, count) in
        [(START..START + 200_000_000, 7), (START + 43_000_001..START + 99_000_000, 900)]
    {
        let within = Vec::from_iter(readings.iter().copied().filter(|it| range.contains(&it.time)));
        assert_eq!(drain(cursor(&log, "a", range.clone()).0), within);
        let buckets = cursor(&log, "a", range.clone()).0.buckets(range.clone(), count).unwrap();
        let mut expected = vec![Totals::default(); count];
        for Reading { time, value } in within {
            expected[((time - range.start) / buckets.width) as usize].add(value.into());
        }
        for (got, expected) in buckets.totals.iter().zip(expected) {
            assert_eq!(Totals { sum: expected.sum, ..*got }, expected);
            assert!((got.sum - expected.sum).abs() < 1e-3);
        }
        assert!(buckets.totals.iter().any(|bucket| bucket.max == 1e9), "the spike was lost");
    }
}

#[test]
fn gaps_are_found_at_both_ends_and_late_readings_fill_them() {
    let folder = tempfile::tempdir().unwrap();
    let mut log = Log::open(folder.path()).unwrap();
    let readings = [20, 25, 60, 65, 30, 35].map(|time| Reading { time, value: time as f64 });
    log.append("a", &readings).unwrap();
    let summary = cursor(&log, "a", 0..100).0.summary(0..100, 10).unwrap();
    assert_eq!((summary.gaps, summary.gap_count), (vec![0..20, 35..60, 65..100], 3));
    assert_eq!((summary.highest, summary.last), (Some(readings[3]), Some(readings[3])));
}

#[test]
fn damage_costs_only_its_block_and_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let (mut log, readings) = (Log::open(folder.path()).unwrap(), walk(4096, 3));
    log.append("a", &readings).unwrap();
    let path = folder.path().join("a.blocks/00000000");
    let sound = fs::read(&path).unwrap();
    for at in [0, 20, 200] {
        let mut bytes = sound.clone();
        bytes[at] ^= 4;
        fs::write(&path, bytes).unwrap();
        let (cursor, damage) = cursor(&log, "a", ALL);
        assert_eq!(drain(cursor), readings[1024..]);
        assert!(damage.load(Ordering::Relaxed));
    }
}

#[test]
fn keep_deletes_only_old_segments_even_if_the_clock_leaps_ahead() {
    let folder = tempfile::tempdir().unwrap();
    let (mut log, readings) = (Log::open(folder.path()).unwrap(), noise(36_000, 4));
    log.append("a", &readings).unwrap();
    let (segments, end, _) = log.snapshot("a").unwrap();
    segments.trim(end, START * 2, 10_000 * 10_000).unwrap();
    let left = stored(&log, "a");
    assert!((10_000..30_000).contains(&left.len()) && readings.ends_with(&left), "{}", left.len());
}

#[test]
fn series_that_the_log_forgets_keep_their_readings() {
    let folder = tempfile::tempdir().unwrap();
    WATCHER.set(Some(Arc::new(Mutex::new(|_: Option<&File>| {}))));
    let (mut log, readings) = (Log::open(folder.path()).unwrap(), walk(2, 5));
    for reading in &readings {
        (0..SERIES_OPEN_MAX + 5).for_each(|it| log.append(&format!("s{it}"), &[*reading]).unwrap());
    }
    let log = Log::open(folder.path()).unwrap();
    assert!(!Segments::of(folder.path(), "s0").numbers().unwrap().is_empty());
    (0..SERIES_OPEN_MAX + 5).for_each(|it| assert_eq!(stored(&log, &format!("s{it}")), readings));
}

#[test]
fn a_log_that_was_copied_before_its_blocks_opens_as_it_was_then() {
    let folder = tempfile::tempdir().unwrap();
    let (mut log, readings) = (Log::open(folder.path()).unwrap(), noise(20_000, 6));
    readings[..3000].chunks(700).for_each(|some| log.append("a", some).unwrap());
    let copied = fs::read(folder.path().join("log")).unwrap();
    log.append("a", &readings[3000..]).unwrap();
    fs::write(folder.path().join("log"), copied).unwrap();
    let mut log = Log::open(folder.path()).unwrap();
    assert_eq!(stored(&log, "a"), readings[..3000]);
    log.append("a", &readings[3000..9000]).unwrap();
    assert_eq!(stored(&log, "a"), readings[..9000]);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join(FOLDER)).unwrap();
    fs::write(folder.path().join("series/format"), "3\n").unwrap();
    assert!(Series::check_format(folder.path()).unwrap_err().to_string().contains("newer bothy"));
    assert!(Log::open(&folder.path().join(FOLDER)).is_err());
    assert_eq!(bytes_in(folder.path()), 2);
}

#[test]
fn a_crash_anywhere_loses_only_what_was_not_promised() {
    let folder = tempfile::tempdir().unwrap();
    let (root, names) = (folder.path().join(FOLDER), ["fast", "slow"]);
    let all = [noise(9000, 7), walk(400, 8)];
    // For each frame, how many readings of each series had been appended, and how many synced.
    let promised = Arc::new(Mutex::new([[0; 2]; 2]));
    let life = Arc::new(Mutex::new((Film::begin(folder.path()), vec![[[0; 2]; 2]])));
    let (filmed, now) = (life.clone(), promised.clone());
    WATCHER.set(Some(Arc::new(Mutex::new(move |about_to_sync: Option<&File>| {
        let (film, promises) = &mut *filmed.lock().unwrap();
        film.shoot(about_to_sync);
        promises.push(*now.lock().unwrap());
    }))));
    let mut log = Log::open(&root).unwrap();
    for step in 0..10 {
        for (index, readings) in all.iter().enumerate() {
            let some = readings.chunks(readings.len() / 10).nth(step).unwrap();
            // The slow one is polled until the log is busy, and then mostly pushed.
            let polled = [0, if step < 7 { some.len() } else { 2 }][index];
            let (pushed, polled) = some.split_at(some.len() - polled);
            for some in pushed.chunks(some.len()).chain(polled.chunks(1)) {
                log.append(names[index], some).unwrap();
                promised.lock().unwrap()[0][index] += some.len();
            }
        }
        if step % 2 == 1 {
            log.sync().unwrap();
            let mut promised = promised.lock().unwrap();
            promised[1] = promised[0];
        }
    }
    log.append("end", &all[1]).unwrap();
    WATCHER.set(Some(Arc::new(Mutex::new(|_: Option<&File>| {}))));

    let ((film, promises), mut chance) = (&*life.lock().unwrap(), Chance(1));
    assert!(promises.len() > 50 && root.join("fast.blocks/00000001").exists());
    // Of a run of polls, a few stand for all.
    let is_poll = |at: usize| at > 0 && promises[at][0][1] == promises[at - 1][0][1] + 1;
    let moments = promises.iter().enumerate().filter(|(at, _)| !is_poll(*at) || at % 10 == 0);
    for (at, [appended, synced]) in moments {
        for crash in [Crash::Kill, Crash::Lose, Crash::Tear] {
            power_cut::restore(&film.image(at, crash, None, &mut chance), folder.path());
            let mut log = Log::open(&root).unwrap();
            for (index, name) in names.into_iter().enumerate() {
                let safe = if crash == Crash::Kill { appended[index] } else { synced[index] };
                let mut found = stored(&log, name);
                assert!(
                    found.starts_with(&all[index][..safe]),
                    "{crash:?} at {at}: {name} lost some"
                );
                let is_real =
                    |it: &Reading| all[index][((it.time - START) / 10_000) as usize] == *it;
                assert!(found.iter().all(is_real) && found.is_sorted_by(|a, b| a.time < b.time));
                for some in [&all[1][..1], &all[1][1..2], &all[1][2..300]] {
                    log.append(name, some).unwrap();
                }
                found.extend(&all[1][..300]);
                assert!(stored(&Log::open(&root).unwrap(), name) == found, "{crash:?} at {at}");
            }
        }
    }
}

use std::fs::{self, File};
use std::sync::{Arc, Mutex};

use super::alarm::State;
use super::*;
use crate::lab::history::What;
use crate::store::power_cut::{self, Chance, Crash, Film, WATCHER, Watcher};

const MINUTE: Millis = 60_000;

fn at(minute: Millis) -> Moment {
    Moment { wall: 1_800_000_000_000 + minute * MINUTE, steady: minute * MINUTE }
}

fn warm() -> Cause {
    let (notify, escalate_to) = (Some(vec!["phone".into()]), Some(vec!["mail".into()]));
    let telling = Telling {
        notify,
        repeat: Some(30 * MINUTE),
        escalate_after: Some(15 * MINUTE),
        escalate_to,
    };
    Cause {
        kind: Kind::Above,
        watch: Some("freezer".into()),
        telling,
        ..Cause::of_box("warm", "Warm.".into())
    }
}

/// With the alarm raised at minute 0, and its id.
fn raised() -> (Board, String) {
    let mut board = Board::default();
    board.set_channels(vec!["mail".into(), "phone".into()], at(0));
    assert!(board.raise(warm(), at(0)) && !board.raise(warm(), at(0)));
    let id = board.alarms()[0].id.clone();
    (board, id)
}

/// Delivers all that waits for a channel.
fn take(board: &mut Board, channel: &str) -> Vec<Event> {
    let messages = Vec::from_iter(board.waiting_for(channel).cloned());
    messages.iter().for_each(|message| board.delivered(&message.id, channel, at(0)));
    messages.iter().map(|message| message.event).collect()
}

#[test]
fn an_alarm_that_ends_unseen_stays_until_it_is_acknowledged() {
    let (mut board, id) = raised();
    board.clear("warm", "Cold.", None, at(1));
    assert_eq!((board.alarms()[0].state(), board.next_due()), (State::Returned, None));
    board.raise(warm(), at(2));
    assert_eq!((board.alarms().len(), board.alarms()[0].count, &board.alarms()[0].id), (1, 2, &id));
    board.acknowledge(&id, "ada", at(3));
    assert_eq!(board.acknowledge(&id, "bo", at(3)).unwrap().acknowledged.unwrap().by, "ada");
    assert_eq!((board.alarms()[0].state(), board.next_due()), (State::Acknowledged, None));
    board.clear("warm", "Cold.", None, at(4));
    assert!(board.alarms().is_empty());
    assert_eq!(
        take(&mut board, "phone"),
        [Event::Raised, Event::Cleared, Event::Raised, Event::Cleared]
    );
}

#[test]
fn it_escalates_and_repeats_by_the_steady_clock_and_all_who_were_told_hear_of_its_end() {
    let (mut board, _) = raised();
    assert_eq!(
        (take(&mut board, "phone"), take(&mut board, "mail")),
        (vec![Event::Raised], vec![])
    );
    board.tick(Moment { wall: u64::MAX / 2, ..at(14) });
    assert_eq!((board.next_due(), take(&mut board, "mail")), (Some(15 * MINUTE), vec![]));
    board.tick(at(15));
    assert_eq!(
        (take(&mut board, "phone"), take(&mut board, "mail")),
        (vec![], vec![Event::Raised])
    );
    board.tick(at(30));
    board.clear("warm", "Cold.", None, at(31));
    for channel in ["phone", "mail"] {
        assert_eq!(take(&mut board, channel), [Event::Repeat, Event::Cleared]);
    }
}

#[test]
fn a_channel_that_is_down_all_night_gets_the_alarm_and_its_end_with_their_own_times() {
    let (mut board, _) = raised();
    (1..600).for_each(|minute| board.tick(at(minute)));
    board.clear("warm", "Cold.", None, at(600));
    let waiting = Vec::from_iter(board.waiting_for("phone").map(|it| (it.event, it.time)));
    assert_eq!(waiting, [(Event::Raised, at(0).wall), (Event::Cleared, at(600).wall)]);
}

#[test]
fn a_mute_outlasts_flapping_and_then_ends_by_itself() {
    let (mut board, id) = raised();
    board.mute(&id, 60 * MINUTE, "ada", at(1));
    board.clear("warm", "Cold.", None, at(2));
    take(&mut board, "phone");
    board.raise(warm(), at(3));
    board.clear("warm", "Cold.", None, at(4));
    board.raise(warm(), at(5));
    board.tick(at(60));
    assert_eq!((take(&mut board, "phone"), board.next_due()), (vec![], Some(61 * MINUTE)));
    board.tick(at(61));
    assert_eq!(
        (take(&mut board, "phone"), take(&mut board, "mail")),
        (vec![Event::Raised], vec![Event::Raised])
    );
}

#[test]
fn a_token_works_once_and_not_for_a_later_excursion() {
    let (mut board, _) = raised();
    let token = |board: &Board| board.waiting_for("phone").last().unwrap().token.clone().unwrap();
    let first = token(&board);
    board.clear("warm", "Cold.", None, at(1));
    board.raise(warm(), at(2));
    let second = token(&board);
    assert!(board.awaits_reply_from("phone") && !board.awaits_reply_from("mail"));
    let accepted = ["", &first, &second, &second]
        .map(|it| board.acknowledge_by_token(it, "x", at(3)).is_some());
    assert_eq!((accepted, board.awaits_reply_from("phone")), ([false, false, true, false], false));
}

#[test]
fn an_action_is_capped_over_a_sliding_hour() {
    let mut board = Board::default();
    assert_eq!(
        [0, 10, 59, 60, 61].map(|it| board.admit_action("a", 2, at(it))),
        [true, true, false, true, false]
    );
}

#[test]
fn trouble_that_recurs_is_counted_and_told_once_a_day() {
    let (mut board, _) = raised();
    (0..=25).for_each(|hour| {
        board.note(Cause::of_box("missed", "Missed.".into()), at(60 * hour));
        let told = board.waiting_for("mail").filter(|it| it.text == "Missed.").count();
        assert_eq!(told, if hour < 24 { 1 } else { 2 });
    });
    assert_eq!((board.alarms()[1].count, board.alarms()[1].state()), (26, State::Returned));
}

#[test]
fn a_full_outbox_drops_reports_before_alarms_and_says_so() {
    let (mut board, _) = raised();
    (0..100).for_each(|_| board.send(Message::new(Event::Job, &"x".repeat(9999), 0), &None, at(1)));
    assert!(board.alarms()[1].cause.text.contains("outbox is full"));
    let events = take(&mut board, "phone");
    assert!(events[0] == Event::Raised && (50..80).contains(&events.len()), "{}", events.len());
}

#[test]
fn a_channel_is_not_told_of_its_own_trouble_and_a_lost_channel_silences_nothing() {
    let (mut board, _) = raised();
    board.raise(Cause::of_box(channel_key("phone"), "Down.".into()), at(1));
    assert_eq!(
        (take(&mut board, "phone"), board.is_raised(&channel_key("phone"))),
        (vec![Event::Raised], false)
    );
    assert_eq!(take(&mut board, "mail"), [Event::Raised, Event::Cleared]);
    board.set_channels(vec!["other".into()], at(2));
    board.tick(at(30));
    assert_eq!(take(&mut board, "other"), [Event::Repeat]);
}

#[test]
fn a_damaged_file_is_set_aside_and_a_newer_one_refused() {
    let state = tempfile::tempdir().unwrap();
    Folder::open(state.path()).unwrap().save(FILE, b"{").unwrap();
    assert!(
        Alarms::load(Folder::open(state.path()).unwrap()).unwrap().1.unwrap().contains("damaged")
    );
    assert_eq!(fs::read(state.path().join("lab/alarms.damaged")).unwrap(), b"{");
    fs::write(state.path().join("lab/format"), "2\n").unwrap();
    assert!(Folder::open(state.path()).is_err());
}

#[test]
fn a_crash_anywhere_leaves_the_board_before_or_after_a_change_and_the_history_whole() {
    let state = tempfile::tempdir().unwrap();
    let load = || Alarms::load(Folder::open(state.path()).unwrap()).unwrap();
    let json = |alarms: &Alarms| serde_json::to_string(&*alarms.board()).unwrap();
    let steps: [fn(&mut Board, Moment); 5] = [
        |board, now| _ = board.raise(warm(), now),
        |board, now| board.clear("warm", "Cold.", None, now),
        |board, now| {
            let id = board.waiting_for("phone").next().unwrap().id.clone();
            board.delivered(&id, "phone", now);
        },
        |board, now| _ = board.acknowledge(&board.alarms()[0].id.clone(), "ada", now),
        |board, _| board.begin("jobs/dose", "Cut short.".into()),
    ];
    // The film, and for each frame how many steps had been saved.
    let life = Arc::new(Mutex::new((Film::begin(state.path()), vec![0], 0)));
    let filmed = life.clone();
    let watcher: Watcher = Arc::new(Mutex::new(move |about_to_sync: Option<&File>| {
        let (film, promised, saved) = &mut *filmed.lock().unwrap();
        film.shoot(about_to_sync);
        promised.push(*saved);
    }));
    let for_threads = watcher.clone();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime =
        runtime.enable_all().on_thread_start(move || WATCHER.set(Some(for_threads.clone())));
    let boards = runtime.build().unwrap().block_on(async {
        let (alarms, _) = load();
        let mut boards = vec![json(&alarms)];
        alarms.change(|board, now| board.set_channels(vec!["phone".into()], now));
        for step in steps {
            alarms.change(step);
            alarms.save().await.unwrap();
            life.lock().unwrap().2 += 1;
            boards.push(json(&alarms));
        }
        boards
    });
    watcher.lock().unwrap()(None);

    let ((film, promised, _), mut chance) = (&*life.lock().unwrap(), Chance(1));
    for (frame, saved) in promised.iter().copied().enumerate() {
        for crash in [Crash::Kill, Crash::Lose, Crash::Tear] {
            power_cut::restore(&film.image(frame, crash, None, &mut chance), state.path());
            let (alarms, damage) = load();
            assert!(
                damage.is_none() && boards[saved..].iter().take(2).any(|it| *it == json(&alarms)),
                "{crash:?} at {frame}"
            );
            let mut past = Selection::new(0..Millis::MAX, None);
            past.add_stored(&state.path().join("lab/history")).unwrap();
            let past = past.into_entries();
            assert!(saved < 2 || past.len() == 1, "{crash:?} at {frame}");
            assert!(
                saved < 4
                    || matches!(&past[0].what, What::Alarm { acknowledged: Some(it), .. } if it.by == "ada")
            );
        }
    }
}

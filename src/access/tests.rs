use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use tempfile::TempDir;

use super::guesses::Guesses;
use super::*;
use crate::limits::access::{GUESS_PAUSE, GUESSERS_MAX, GUESSES_AT_ONCE, LOGINS_MAX};
use crate::store::LocalStore;

const HERE: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

fn fresh() -> (TempDir, Access, Secrets) {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(LocalStore::open(folder.path()).unwrap());
    let secrets = Secrets::new(store.clone(), folder.path());
    (folder, Access::new(store), secrets)
}

fn plain(value: &str) -> NewSecret<'_> {
    NewSecret { value, source: Source::Cli, proxy_only: None, agent_readable: None }
}

#[tokio::test(start_paused = true)]
async fn a_guesser_is_slowed_and_nobody_else() {
    let guesses = Guesses::default();
    for _ in 0..GUESSES_AT_ONCE {
        guesses.begin(HERE).unwrap();
    }
    for _ in 0..100 {
        assert!(matches!(guesses.begin(HERE), Err(AccessError::TooSoon(_))));
    }
    for other in 0..2 * GUESSERS_MAX as u32 {
        guesses.begin(IpAddr::V4(other.into())).unwrap();
    }
    assert!(guesses.begin(HERE).is_err(), "a crowd does not clear a guesser's slate");

    tokio::time::advance(GUESS_PAUSE).await;
    guesses.begin(HERE).unwrap().was_right();
    guesses.begin(HERE).unwrap();
    assert!(guesses.begin(HERE).is_err());
}

#[tokio::test]
async fn every_byte_of_a_long_password_counts() {
    let (_folder, access, _) = fresh();
    let long = "a".repeat(100);
    access.add_user("ada", Role::Member, &format!("{long}1")).await.unwrap();
    assert!(access.check_password(HERE, Some(" Ada "), &format!("{long}1")).await.is_ok());
    assert!(access.check_password(HERE, Some("ada"), &format!("{long}2")).await.is_err());
}

#[tokio::test]
async fn right_passwords_at_once_are_no_guesses() {
    let (_folder, access, _) = fresh();
    access.add_user("ada", Role::Member, "correct horse").await.unwrap();
    let check = |_| access.check_password(HERE, Some("ada"), "correct horse");
    futures_util::future::try_join_all((0..GUESSES_AT_ONCE + 2).map(check)).await.unwrap();
}

#[tokio::test]
async fn a_login_expires_and_the_oldest_makes_room() {
    let (folder, access, _) = fresh();
    let owner = access.account_named(None).await.unwrap();
    let mut cookies = Vec::new();
    for _ in 0..=LOGINS_MAX {
        cookies.push(access.log_in(&owner).await.unwrap());
    }
    assert!(access.logged_in(&cookies[0]).await.unwrap().is_none());
    assert!(access.logged_in(&cookies[1]).await.unwrap().is_some());

    let file = folder.path().join("store/logins").join(&owner.id);
    let mut stored: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    stored["value"][0]["expires"] = (crate::record::now() - 1).into();
    std::fs::write(file, stored.to_string()).unwrap();
    assert!(access.logged_in(&cookies[LOGINS_MAX]).await.unwrap().is_none());
}

#[tokio::test]
async fn a_lost_key_is_named_and_never_replaced() {
    let (folder, _, secrets) = fresh();
    secrets.put("PUMP-KEY", plain("correct horse")).await.unwrap();
    assert_eq!(secrets.release("PUMP_KEY").await.unwrap(), "correct horse");

    std::fs::remove_file(folder.path().join("secrets.key")).unwrap();
    let refusal = secrets.put("OTHER", plain("battery")).await.unwrap_err().to_string();
    assert!(refusal.contains("secrets.key cannot be used"), "{refusal}");

    assert!(secrets.remove("PUMP-KEY").await.unwrap());
    secrets.put("OTHER", plain("battery")).await.unwrap();
}

#[tokio::test]
async fn one_secret_cannot_be_passed_off_as_another() {
    let (folder, _, secrets) = fresh();
    secrets.put("FIRST", plain("correct horse")).await.unwrap();
    let file = folder.path().join("store/secrets");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace("FIRST", "SECOND"))
        .unwrap();
    assert!(secrets.release("SECOND").await.unwrap_err().to_string().contains("damaged"));
}

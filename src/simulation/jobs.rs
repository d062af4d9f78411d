//! A job's one due time, crashed before each write and sync: it runs once, or the box says so.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::client::{Checked, Client};
use super::{Lab, World};
use crate::config::lab::Job;
use crate::lab::jobs::Runner;
use crate::lab::words::rfc3339;
use crate::lab::{LabError, edit};
use crate::record::now;
use crate::store::power_cut::{self, Crash};

const PAUSE: Duration = Duration::from_millis(5);

fn has_time(runner: &Runner) -> bool {
    runner.progress().upcoming(runner.job(), 0).next().is_some()
}

/// Lets the job come to its end, if the box has it, and says whether an alarm tells of it.
async fn see_out(client: &Client) -> Checked<bool> {
    let (lab, shutdown) = (&client.app.lab, &client.app.shutdown);
    let is_due = || lab.jobs.all().iter().any(|it| has_time(it));
    // The lab's rounds are always among the tasks.
    while is_due() || shutdown.tasks.len() > 1 {
        tokio::time::sleep(PAUSE).await;
    }
    shutdown.draining.cancel();
    shutdown.drained().await;
    lab.close().await;
    Ok(lab.alarms.board().alarms().iter().any(|alarm| alarm.cause.text.contains("job dose")))
}

#[test]
fn a_due_time_runs_once_or_is_reported() {
    let (mut lab, mut due) = (Lab::new(), 0);
    let life = lab.live(World::default(), true, async |client| {
        client.app.lab.start().await?;
        // On a busy machine the time may pass before the job is stored.
        while !client
            .app
            .lab
            .jobs
            .find("dose")
            .is_ok_and(|it| has_time(&it) || it.progress().last.is_some())
        {
            due = now() + 1000;
            let job =
                json!({"at": rfc3339(due), "tool": "gated", "arguments": {"word": "job-dose"}});
            match edit::put::<Job>(&client.app.lab, "dose", job, &client.caller, None).await {
                Err(LabError::Refused(cause)) if cause.contains("never run") => {}
                stored => stored?,
            }
        }
        see_out(client).await.map(drop)
    });
    let life = life.unwrap();
    assert_eq!(life.worlds.last().unwrap().ran, "job-dose\n");
    let is_stored = |image: &power_cut::Image| {
        let progress = image.get(Path::new("store/jobs/dose")).and_then(Option::as_ref);
        progress.is_some_and(|it| String::from_utf8_lossy(it).contains(&format!("at {due}")))
    };
    for crash in [Crash::Kill, Crash::Lose, Crash::Tear] {
        let mut wrecks = lab.wrecks(&life, crash, None);
        wrecks.retain(|(_, image)| is_stored(image));
        assert!(wrecks.len() > 5);
        for (at, image) in wrecks {
            power_cut::restore(&image, &lab.path("state"));
            let (world, mut is_told) = (&life.worlds[at], false);
            let story = async |client: &Client| {
                client.app.lab.start().await?;
                see_out(client).await.map(|told| is_told = told)
            };
            lab.live(world.clone(), false, story).unwrap();
            assert_eq!(
                fs::read_to_string(lab.path("ran")).unwrap(),
                world.ran,
                "{crash:?} at {at}: it was made up"
            );
            assert!(
                is_told || world.ran == "job-dose\n",
                "{crash:?} at {at}: it was lost in silence"
            );
        }
    }
}

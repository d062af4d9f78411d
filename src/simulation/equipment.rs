//! Runs outside any turn: a valve that is stopped, and a vent that waits for approval meanwhile.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::client::{Ack, Checked, Client, require};
use crate::runs::{Actor, Origin, Tracked};

/// Stands for a thread's name in the acknowledgements.
const RUNS: &str = "runs";

/// Each writes what it does to `log`.
pub fn commands(log: &Path) -> String {
    let saying = |word, then| format!(r#"[sh, -c, 'echo {word} >>"$0"; {then}', {log:?}]"#);
    format!(
        "{{name: valve, directory: /, run: {}, cleanup: {}}}, \
         {{name: vent, directory: /, run: {}, tags: ['ai:confirm']}}",
        saying("opened", "exec sleep 600"),
        saying("closed", ""),
        saying("vented", ""),
    )
}

/// What a script does, and after a crash does again with the same keys.
pub async fn operate(client: &Client, log: &Path) -> Checked {
    let runs = &client.app.runs;
    let acknowledge = |tracked: &Arc<Tracked>| {
        let run = tracked.run();
        client.note(RUNS, Ack::Run(run.id.clone(), Some(run.state).filter(|it| it.has_ended())));
    };
    let request = async |tool| {
        let actor = Actor::user(&client.caller, Origin::Request);
        let tracked = runs.request(actor, tool, String::new(), Some(tool)).await?;
        tracked.recorded.cancelled().await;
        acknowledge(&tracked);
        Checked::Ok(tracked)
    };
    let valve = request("valve").await?;
    while !valve.ended.is_cancelled() && !fs::read_to_string(log)?.contains("opened") {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let vent = request("vent").await?;
    runs.stop(&valve, &client.caller);
    valve.settled.cancelled().await;
    acknowledge(&valve);
    runs.answer(&vent, &client.caller, true).await?;
    vent.settled.cancelled().await;
    acknowledge(&vent);
    Ok(())
}

pub fn was_operated(client: &Client) -> bool {
    client.acks.lock().unwrap().iter().any(|(about, _)| *about == RUNS)
}

/// For a box at rest.
pub async fn check(client: &Client, log: &Path) -> Checked {
    let log = fs::read_to_string(log)?;
    require(log.rfind("opened") <= log.rfind("closed"), || "the valve was left open".into())?;
    for deed in ["opened", "vented"] {
        require(log.matches(deed).count() <= 1, || format!("it {deed} twice"))?;
    }
    let acks = client.acks.lock().unwrap().clone();
    for (_, ack) in acks {
        let Ack::Run(id, ended) = &ack else { continue };
        let state = client.app.runs.find(id).await?.map(|tracked| tracked.run().state);
        let is_kept = state.is_some() && (ended.is_none() || state == *ended);
        require(is_kept, || format!("lost what was acknowledged: {ack:?}"))?;
    }
    Ok(())
}

//! A program's life: output, time limit and stop.

use super::*;

/// One tool, `t`, which runs `script` in the lab's own folder.
fn script(script: &str, more: &str) -> String {
    let script = json!(script.replace('{', "{{").replace('}', "}}"));
    format!("commands:\n- {{name: t, directory: ., run: [sh, -c, {script}], {more}}}")
}

fn is_running(pid: &str) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status"));
    status.is_ok_and(|status| !status.contains("State:\tZ"))
}

/// Runs `t`, and stops it once it has written the file `ready`.
async fn stop_when_ready(lab: &Lab) -> Outcome {
    let stop = CancellationToken::new();
    let stopping = async {
        until("the script", || lab.path("ready").exists()).await;
        stop.cancel();
    };
    tokio::join!(lab.watch("t", json!({}), &stop), stopping).0.0
}

#[tokio::test]
async fn any_exit_code_is_a_result_with_both_outputs_in_order() {
    let lab =
        Lab::new(&script("cat; echo ann@lab.example; echo b >&2; printf 'c\\377'; exit 3", ""))
            .await;
    let result = lab.result("t", json!({})).await;
    assert_eq!(result["exit_code"], 3);
    assert_eq!(result["output"], "ann@lab.example\nb\nc\u{fffd}");
}

#[tokio::test]
async fn a_program_that_cannot_start_is_named() {
    let lab = Lab::new("commands: [{name: t, directory: ., run: [no-such]}]").await;
    assert_has(&lab.failure("t", json!({})).await, "cannot run no-such: No such file");
}

#[tokio::test]
async fn only_named_variables_are_inherited() {
    let lab = Lab::new("harness: {env: [CARGO_PKG_NAME]}\ncommands: [{name: t, run: [env]}]").await;
    let result = lab.result("t", json!({})).await;
    let lines = result["output"].as_str().unwrap().lines();
    let mut names: Vec<&str> = lines.map(|line| line.split_once('=').unwrap().0).collect();
    names.retain(|name| !["HOME", "LANG", "TZ"].contains(name));
    assert_eq!(
        names,
        ["BOTHY_LAB_FOLDER", "CARGO_PKG_NAME", "FISK_AI", "LLMFORMAT", "PATH", "PYTHONUNBUFFERED"]
    );
}

#[tokio::test]
async fn long_output_keeps_its_ends_and_tears_no_character() {
    let lab = Lab::new(&script("echo start; yes 水水水水 | head -n 200000; echo end", "")).await;
    let (outcome, live) = lab.watch("t", json!({}), &CancellationToken::new()).await;
    let output = outcome.output;
    assert!(outcome.truncated);
    assert!(output.starts_with("start\n水") && output.ends_with("水\nend\n"));
    assert_eq!(output.matches("\n...[output truncated]...\n").count(), 1);
    assert!((65_536..65_600).contains(&output.len()));
    let shown = live.strip_suffix("\n...[output truncated]...\n").unwrap();
    assert!((262_140..=262_144).contains(&shown.len()));
    assert!(!output.contains('\u{fffd}') && !live.contains('\u{fffd}'));
}

#[tokio::test]
async fn output_is_live_and_a_watcher_that_stalls_loses_the_model_nothing() {
    let lab =
        Lab::new(&script("echo one; until [ -e go ]; do sleep 0.02; done; seq 3000", "")).await;
    let (live, mut pieces) = mpsc::channel(1);
    let running = lab.run_live(lab.prepare("t", json!({})), live, <_>::default());
    let (outcome, ()) = tokio::join!(running, async {
        assert_eq!(pieces.recv().await.unwrap(), "one\n");
        fs::write(lab.path("go"), "").unwrap();
    });
    assert!(outcome.output.ends_with("2999\n3000\n"));
}

#[tokio::test]
async fn a_timeout_ends_the_program() {
    let lab = Lab::new(&script("sleep 600", "timeout: 100ms")).await;
    assert_eq!(lab.failure("t", json!({})).await, "the command timed out after 100ms");
}

#[tokio::test]
async fn a_stop_asks_first_and_keeps_the_output() {
    let polite = "trap 'echo parked | tee -a log; exit' TERM; echo moving; : > ready
        while :; do sleep 0.05; done";
    let lab = Lab::new(&script(polite, "")).await;
    let outcome = stop_when_ready(&lab).await;
    assert_eq!(outcome.end, End::Stopped("the command was stopped".into()));
    assert!(outcome.output.starts_with("moving\n") && outcome.output.ends_with("parked\n"));
    assert_eq!(lab.read("log"), "parked\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_stop_kills_what_ignores_it_in_any_process_group() {
    let stubborn = "trap '' TERM; sleep 600 & echo $$ $! > pids
        timeout 600 sh -c 'trap \"\" TERM; echo $$ >> pids; : > ready; sleep 600'; :";
    let lab = Lab::new(&script(stubborn, "")).await;
    assert!(matches!(stop_when_ready(&lab).await.end, End::Stopped(_)));
    let pids = lab.read("pids");
    assert_eq!(pids.split_whitespace().count(), 3);
    until("their end", || !pids.split_whitespace().any(is_running)).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn what_a_program_leaves_behind_neither_holds_the_call_nor_survives_it() {
    let lab = Lab::new(&script("sleep 600 & echo $!", "")).await;
    let result = lab.result("t", json!({})).await;
    until("its end", || !is_running(result["output"].as_str().unwrap().trim())).await;
}

#[tokio::test]
async fn a_signal_that_kills_a_program_is_named() {
    let lab = Lab::new(&script("kill -9 $$", "")).await;
    assert_has(&lab.failure("t", json!({})).await, "killed by signal 9");
}

/// A stop that waited out the grace would leave a valve open for that long.
#[tokio::test]
async fn a_stop_waits_no_longer_than_the_last_child_needs() {
    let (home, mut command) = (home(), tokio::process::Command::new("sh"));
    command.args(["-c", "sh -c ': > ready; exec sleep 600'; :"]).current_dir(home.path());
    let mut session = process::Session::start(command).unwrap();
    until("the child", || home.path().join("ready").exists()).await;
    assert!(session.terminate().await, "the time ran out");
    session.kill().await;
}

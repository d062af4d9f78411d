//! Files, memories, questions and the box's readings.

use std::os::unix::fs::symlink;

use tokio::io::AsyncReadExt;

use super::*;
use crate::record::Answer;
use crate::record::Prompted;
use crate::store::save_file;

const MEMORY: &str = "harness: {builtins: [], memory: {enabled: true}}";

#[tokio::test]
async fn files_are_written_listed_and_read() {
    let lab = Lab::new("").await;
    for (content, append) in [("old", true), ("a,°C\r\n", false), ("1,2\n", true)] {
        lab.result(
            "write_file",
            json!({"path": "runs/1.csv", "content": content, "append": append}),
        )
        .await;
    }
    let listed = lab.result("list_files", json!({})).await;
    assert_eq!(listed, json!({"files": [{"name": "runs", "type": "folder"}]}));
    let listed = lab.result("list_files", json!({"path": "runs/"})).await;
    assert_eq!(listed["files"], json!([{"name": "1.csv", "type": "file", "bytes": 11}]));
    for path in ["runs/../runs/1.csv".into(), lab.folder().join("runs/1.csv")] {
        let read = lab.result("read_file", json!({"path": path})).await;
        assert_eq!(read, json!({"bytes": 11, "content": "a,°C\r\n1,2\n"}));
    }
    let folder = lab.folder();
    remove_thread_folder(&lab.path("state"), &lab.thread).await.unwrap();
    assert!(!folder.exists());
    remove_thread_folder(&lab.path("state"), &lab.thread).await.unwrap();
}

#[tokio::test]
async fn long_files_and_folders_come_in_pieces() {
    let lab = Lab::new("").await;
    let text = "水".repeat(30_000);
    fs::write(lab.folder().join("long"), &text).unwrap();
    let (mut read, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let piece = lab.result("read_file", json!({"path": "long", "offset": offset})).await;
        read += piece["content"].as_str().unwrap();
        offset = piece["next_offset"].clone();
    }
    assert!(read == text);

    (0..250).for_each(|n| fs::write(lab.folder().join(format!("{n:03}")), "").unwrap());
    let first = lab.result("list_files", json!({})).await;
    let rest = lab.result("list_files", json!({"after": first["next_after"]})).await;
    assert_eq!(
        (&first["files"][199]["name"], &rest["files"][0]["name"]),
        (&json!("199"), &json!("200"))
    );
    assert_eq!(rest.get("next_after"), None);
}

#[tokio::test]
async fn no_path_or_link_leads_out_of_the_folder() {
    let lab = Lab::new("").await;
    fs::write(lab.path("key"), "private").unwrap();
    symlink(lab.path("key"), lab.folder().join("link")).unwrap();
    symlink("../../../..", lab.folder().join("up")).unwrap();
    let absolute = lab.path("key").display().to_string();
    for path in ["../../../../key", &absolute, "link", "up/key"] {
        for (tool, call) in [
            ("read_file", json!({"path": path})),
            ("attach", json!({"path": path})),
            ("write_file", json!({"path": path, "content": "x", "append": true})),
        ] {
            assert_has(&lab.failure(tool, call).await, "is outside this thread's folder");
        }
        lab.run("write_file", json!({"path": path, "content": "x"})).await;
        assert_eq!(lab.read("key"), "private");
    }
    for path in ["..", "up", "/"] {
        assert_has(&lab.failure("list_files", json!({"path": path})).await, "is outside");
    }
    assert_eq!(fs::read_dir(lab.folder()).unwrap().count(), 2, "a draft was left");
}

#[tokio::test]
async fn what_is_not_text_is_said_so() {
    let lab = Lab::new("commands: [{name: fifo, run: [mkfifo, pipe]}]").await;
    lab.result("fifo", json!({})).await;
    fs::write(lab.folder().join("blob"), b"a\0b").unwrap();
    for (path, expected) in [
        ("pipe", "pipe: is not a plain file"),
        ("blob", "is not UTF-8 text"),
        (".", "is a folder"),
        ("gone", "gone: No such file"),
    ] {
        assert_has(&lab.failure("read_file", json!({"path": path})).await, expected);
    }
    fs::write(lab.folder().join("paper"), "GIF89a").unwrap();
    let paper = json!({"path": "paper", "encoding": "latin1"});
    assert_has(&lab.failure("read_file", paper).await, "is not text, but of the type image/gif");
}

#[tokio::test]
async fn a_file_reads_the_same_in_any_encoding_and_from_any_offset() {
    let lab = Lab::new("").await;
    let (latin, wide) = ("Temp °C\t5 µL\r\n".repeat(3000), "a🌡水".repeat(9000));
    let utf_16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let marked = format!("\u{feff}{wide}");
    for (text, bytes, encoding) in [
        (&wide, marked.clone().into_bytes(), ""),
        (&wide, utf_16(&marked, u16::to_le_bytes), ""),
        (&wide, utf_16(&marked, u16::to_be_bytes), "windows-1252"),
        (&wide, utf_16(&wide, u16::to_le_bytes), "UTF-16"),
        (&latin, latin.chars().map(|it| it as u8).collect(), " Latin1"),
    ] {
        fs::write(lab.folder().join("f"), bytes).unwrap();
        let from = |offset| json!({"path": "f", "offset": offset, "encoding": encoding});
        let (mut read, mut offset) = (String::new(), json!(0));
        while !offset.is_null() {
            let piece = lab.result("read_file", from(offset)).await;
            read += piece["content"].as_str().unwrap();
            offset = piece["next_offset"].clone();
        }
        assert!(read == *text, "{encoding}");
        for offset in 1..12 {
            let piece = lab.result("read_file", from(json!(offset))).await;
            assert!(text.contains(piece["content"].as_str().unwrap()), "{encoding} {offset}");
        }
    }
    assert_has(&lab.failure("read_file", json!({"path": "f"})).await, "name its `encoding`");
    let unknown = json!({"path": "f", "encoding": "ansi"});
    assert_has(&lab.failure("read_file", unknown).await, "the `encoding` ansi is unknown");
    let more = json!({"path": "f", "content": "°", "append": true});
    assert_has(&lab.failure("write_file", more).await, "would spoil it");
}

#[tokio::test]
async fn an_attachment_that_is_added_or_removed_is_noticed_after_a_quiet_time() {
    let lab = Lab::new("").await;
    let stored = lab.path("state/store").join(lab.thread.blob_prefix());
    let fetched = lab.folder().join("attachments");
    let count = async || {
        let listed = lab.result("list_files", json!({"path": "attachments"})).await;
        listed["files"].as_array().unwrap().len()
    };
    let age = async |seconds| {
        let then = std::time::UNIX_EPOCH + Duration::from_secs(seconds);
        for folder in [&stored, &fetched] {
            fs::File::open(folder).unwrap().set_modified(then).unwrap();
        }
        count().await
    };
    let add = async || save_file(&*lab.store(), &lab.thread, "a b", &mut &b"a"[..]).await;
    let first = add().await.unwrap();
    assert_eq!((count().await, age(1).await), (1, 1));
    add().await.unwrap();
    assert_eq!((count().await, age(2).await), (2, 2));
    fs::remove_file(fetched.join(&first.name)).unwrap();
    assert_eq!((count().await, age(3).await), (2, 2));

    // With the times put back nothing is looked at, which is what makes a call cheap.
    fs::remove_file(fetched.join(&first.name)).unwrap();
    assert_eq!(age(3).await, 1);
}

#[tokio::test]
async fn attachments_reach_tools_and_tools_can_attach() {
    let lab =
        Lab::new("commands: [{name: copy, run: [sh, -c, 'cat attachments/* > out.csv']}]").await;
    let (store, content) = (&*lab.store(), "1,2\n".repeat(30_000));
    let given =
        save_file(store, &lab.thread, "my data.csv", &mut content.as_bytes()).await.unwrap();
    assert_eq!(lab.result("copy", json!({})).await["exit_code"], 0);
    let read =
        lab.result("read_file", json!({"path": format!("attachments/{}", given.name)})).await;
    assert_eq!(read["bytes"], 120_000);

    let outcome = lab.run("attach", json!({"path": "out.csv"})).await;
    let [file] = &outcome.files[..] else { panic!("{}", outcome.output) };
    assert_eq!((&*file.title, &*file.media_type), ("out.csv", "text/csv"));
    let mut blob = store.open_blob(&lab.thread.blob_key(&file.name), 0).await.unwrap().unwrap();
    let mut stored = String::new();
    blob.reader.read_to_string(&mut stored).await.unwrap();
    assert!(stored == content);

    fs::File::create(lab.folder().join("huge")).unwrap().set_len(26 << 20).unwrap();
    assert_has(&lab.failure("attach", json!({"path": "huge"})).await, "the limit is 25 MiB");
}

#[tokio::test]
async fn a_link_cannot_redirect_an_attachment() {
    let lab = Lab::new("").await;
    fs::create_dir(lab.path("elsewhere")).unwrap();
    symlink(lab.path("elsewhere"), lab.folder().join("attachments")).unwrap();
    save_file(&*lab.store(), &lab.thread, "a", &mut &b"a"[..]).await.unwrap();
    lab.result("list_files", json!({})).await;
    assert_eq!(fs::read_dir(lab.path("elsewhere")).unwrap().count(), 0);
}

#[tokio::test]
async fn memories_last_across_threads_and_belong_to_one_account() {
    let mut lab = Lab::new(MEMORY).await;
    let note = |content, overwrite| json!({"key": "pump.rate", "description": "Rate", "content": content, "overwrite": overwrite});
    let key = || json!({"key": "pump.rate"});
    assert_eq!(lab.result("memory_write", note("1", false)).await, json!({"written": true}));
    assert_eq!(lab.result("memory_write", note("2", false)).await["written"], false);
    assert_eq!(lab.result("memory_write", note("3", true)).await, json!({"written": true}));
    lab.thread.session = "w-2".into();
    assert_eq!(
        lab.result("memory_read", key()).await,
        json!({"found": true, "key": "pump.rate", "description": "Rate", "content": "3"})
    );
    assert_has(
        &lab.tools.guidance("ann", false, false).await,
        r#"{"key":"pump.rate","description":"Rate"}"#,
    );
    assert!(!lab.tools.guidance("ann", true, false).await.contains("memory_write"));
    assert!(!lab.tools.guidance("bob", false, false).await.contains("pump.rate"));

    lab.thread.account = "bob".into();
    assert_eq!(lab.result("memory_list", json!({})).await, json!({"memories": []}));
    assert_eq!(lab.result("memory_read", key()).await["found"], false);
    assert_eq!(lab.result("memory_delete", key()).await, json!({"deleted": false}));
    lab.thread.account = "ann".into();
    assert_eq!(lab.result("memory_delete", key()).await, json!({"deleted": true}));
}

#[tokio::test]
async fn memories_are_bounded() {
    let lab = Lab::new(MEMORY).await;
    for key in ["", "../bob/a", "a/b", ".a", "a.", "a..b", "é", &"a".repeat(201)] {
        assert_has(&lab.refusal("memory_read", json!({"key": key})), "`key` must be");
    }
    let note = |key, bytes| json!({"key": key, "description": "d", "content": "\0".repeat(bytes), "overwrite": true});
    assert_has(&lab.refusal("memory_write", note("a", 65_537)), "over 65536 bytes");
    assert_eq!(lab.result("memory_write", note("a", 65_536)).await["written"], true);

    // Damaged ones, since they are quick to make, and they must not hide the rest.
    (1..1024)
        .for_each(|n| fs::write(lab.path(&format!("state/store/memories/ann/{n}")), "").unwrap());
    assert_has(&lab.result("memory_write", note("b", 1)).await.to_string(), "delete one first");
    assert_eq!(lab.result("memory_write", note("a", 1)).await["written"], true);
    assert!((8000..9000).contains(&lab.tools.guidance("ann", false, false).await.len()));
    let (mut count, mut after) = (0, json!(""));
    while !after.is_null() {
        let page = lab.result("memory_list", json!({"after": after})).await;
        count += page["memories"].as_array().unwrap().len();
        after = page["next_after"].clone();
    }
    assert_eq!(count, 1024);
    assert_eq!(lab.result("memory_delete", json!({"key": "7"})).await["deleted"], true);
}

#[tokio::test]
async fn memory_can_be_read_only_and_unindexed() {
    let lab = Lab::new(&MEMORY.replace("true", "true, read_only: true, no_index: true")).await;
    assert_eq!(lab.names(), ["memory_list", "memory_read"]);
    assert!(!lab.tools.guidance("ann", false, false).await.contains("memory_list"));
    assert_eq!(Lab::new("").await.tools.guidance("ann", false, false).await, "");
}

#[tokio::test]
async fn questions_are_cleaned_and_answers_must_fit() {
    let lab = Lab::new("harness: {human_in_the_loop: {enabled: true}}").await;
    let ask = |name, call: Value| match lab.tools.plan(name, &call.to_string()) {
        Ok(Plan::Ask(prompted)) => prompted,
        _ => panic!("{name} does not ask"),
    };
    let confirm = ask("ask_human_confirm", json!({"question": " \x1b[31mOpen\x1b[0m\n it? "}));
    assert_eq!(confirm, Prompted::Confirm { question: "Open it?".into() });
    let select = ask("ask_human_select", json!({"question": "Which?", "options": ["a", 2]}));
    let input = ask("ask_human_input", json!({"question": "Name?", "default": "run 1"}));
    assert_eq!(answer_result(&confirm, &Answer::Confirm(false)).unwrap(), r#"{"confirmed":false}"#);
    assert_eq!(answer_result(&select, &Answer::Select(1)).unwrap(), r#"{"selected":"2"}"#);
    assert_eq!(answer_result(&input, &Answer::Input("\"".into())).unwrap(), r#"{"value":"\""}"#);
    assert_has(&answer_result(&select, &Answer::Select(2)).unwrap(), r#"{"selected":null,"#);
    assert_has(&answer_result(&input, &Answer::Confirm(true)).unwrap_err(), "no `confirm` answer");
    for (call, expected) in [
        (json!({"question": " \n", "options": ["a"]}), "`question` is required"),
        (json!({"question": "a".repeat(501), "options": ["a"]}), "longer than 500 characters"),
        (json!({"question": "a", "options": []}), "1 to 25"),
        (json!({"question": "a", "options": vec!["a"; 26]}), "1 to 25"),
        (json!({"question": "a", "options": [{"label": "a"}]}), "an option must be text"),
    ] {
        assert_has(&lab.refusal("ask_human_select", call), expected);
    }
}

#[tokio::test]
async fn a_viewer_gets_only_what_changes_nothing() {
    let lab =
        Lab::new("harness: {builtins: [read_file, write_file, shell], memory: {enabled: true}}")
            .await;
    let mut names = lab.names();
    names.retain(|name| lab.tools.is_read_only(name));
    assert_eq!(names, ["read_file", "search_files", "memory_list", "memory_read"]);
}

#[test]
fn readings_come_from_a_raspberry_pis_files() {
    let root = home();
    let under = || json!(readings::Readings::under(root.path(), root.path()));
    assert_eq!((&under()["cpu_celsius"], &under()["load"]), (&Value::Null, &Value::Null));
    assert_eq!(under()["on_image"], false);
    for (path, text) in [
        ("proc/cmdline", "bothy.slot=a quiet\n"),
        ("proc/uptime", "350.75 1200.10\n"),
        ("proc/loadavg", "0.52 0.25 0.10 1/140 912\n"),
        ("proc/meminfo", "MemTotal:         436980 kB\nMemAvailable:     300000 kB\n"),
        ("proc/self/status", "VmHWM:\t    7000 kB\nVmRSS:\t    6000 kB\n"),
        ("sys/class/thermal/thermal_zone0/temp", "48312\n"),
        ("sys/class/hwmon/hwmon0/name", "cpu_thermal\n"),
        ("sys/class/hwmon/hwmon1/name", "rpi_volt\n"),
        ("sys/class/hwmon/hwmon1/in0_lcrit_alarm", "1\n"),
    ] {
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), text).unwrap();
    }
    let readings = under();
    let expected = json!({
        "uptime_seconds": 350, "load": [0.52, 0.25, 0.1], "cpu_celsius": 48.312, "under_voltage": true,
        "memory_total_bytes": 447_467_520, "memory_available_bytes": 307_200_000,
        "bothy_rss_bytes": 6_144_000, "bothy_peak_rss_bytes": 7_168_000, "on_image": true,
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&readings[name], value, "{name}");
    }
    assert!(readings["disk_free_bytes"].as_u64() > Some(0));
}

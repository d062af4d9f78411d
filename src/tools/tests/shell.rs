//! The `shell` tool and its confinement, tried on files that the test makes.

#![cfg(target_os = "linux")]

use super::*;

const SHELL: &str = "harness:\n  builtins: [shell]\n";

/// Where the kernel has no Landlock, the right behaviour is the refusal, and that is checked.
fn is_confinable(lab: &Lab) -> bool {
    // SAFETY: with this flag the call only reports a version, and reads no memory.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) };
    if version < 3 {
        eprintln!("this kernel cannot confine the shell; only its refusal is tested");
        assert_has(&lab.refusal("shell", json!({"command": "true"})), "cannot be confined");
    }
    version >= 3
}

async fn works(lab: &Lab, script: &str) -> bool {
    let script = format!("lab={}; {script}", lab.home.path().display());
    lab.result("shell", json!({"command": script})).await["exit_code"] == 0
}

#[tokio::test]
async fn it_exists_only_when_named_and_is_gated_unless_waived() {
    assert_has(&Lab::new("").await.refusal("shell", json!({})), "unknown tool");
    assert_eq!(Lab::new(SHELL).await.tools.gate("shell").as_deref(), Some("ai:confirm"));
    let waived = Lab::new(&format!("{SHELL}  shell: {{confirm: false}}")).await;
    assert_eq!(waived.tools.gate("shell"), None);
}

#[tokio::test]
async fn it_reaches_programs_and_its_folder_and_nothing_of_bothys() {
    let lab = Lab::new(SHELL).await;
    if !is_confinable(&lab) {
        return;
    }
    fs::create_dir_all(lab.path("state/threads/ann/w-2")).unwrap();
    for file in ["state/key", "state/threads/ann/w-2/file", "other"] {
        fs::write(lab.path(file), "private").unwrap();
    }
    let everyday = "seq 3 | sort -r > a && mkdir d && mv a d/ && awk 1 d/a > /dev/null && mktemp \
        && cat /proc/uptime && [ \"$HOME\" = \"$PWD\" ]";
    assert!(works(&lab, everyday).await);
    assert_eq!(fs::read_to_string(lab.folder().join("d/a")).unwrap(), "3\n2\n1\n");
    for script in [
        "cat $lab/state/key",
        "cat $lab/agent.yaml",
        "cat $lab/other",
        "cat ../w-2/file",
        "ls ..",
        "ln -s $lab/state/key soft && cat soft",
        "ln $lab/state/key hard",
        "mv $lab/state/key .",
        "truncate -s 0 $lab/state/key",
        "echo x > $lab/new",
        "head -c 0 /proc/$PPID/environ",
    ] {
        assert!(!works(&lab, script).await, "{script}");
    }
    assert_eq!(lab.read("state/key"), "private");
}

#[tokio::test]
async fn allowed_paths_open_up_but_never_what_is_private_inside_them() {
    let home = home();
    for folder in ["data", "out"] {
        fs::create_dir(home.path().join(folder)).unwrap();
    }
    std::os::unix::fs::symlink("state", home.path().join("shortcut")).unwrap();
    let paths = "read_paths: [HOME_DIR, /proc], write_paths: [out, state/store]";
    let lab = Lab::load(home, &format!("{SHELL}  shell: {{{paths}}}")).await.unwrap();
    if !is_confinable(&lab) {
        return;
    }
    fs::write(lab.path("data/a"), "a").unwrap();
    assert!(works(&lab, "cp $lab/data/a $lab/out/a").await);
    for script in [
        "touch $lab/data/b",
        "cat $lab/agent.yaml",
        "cat $lab/state/store/format",
        "cat $lab/shortcut/store/format",
        "head -c 0 /proc/$PPID/environ",
    ] {
        assert!(!works(&lab, script).await, "{script}");
    }
    assert_eq!(lab.tools.warnings().len(), 3, "{:?}", lab.tools.warnings());
}

/// Makes this thread, and those it starts, see a kernel without Landlock.
fn hide_landlock() {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_landlock_create_ruleset as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: `filter` and its steps outlive the calls, which copy them.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &filter),
            0
        );
    }
}

#[test]
fn without_landlock_it_refuses_unless_the_owner_accepts_that() {
    let story = async {
        let lab = Lab::new(SHELL).await;
        assert_has(&lab.refusal("shell", json!({"command": "true"})), "allow_unconfined");
        assert_has(&lab.tools.notes().concat(), "cannot be confined");
        let lab = Lab::new(&format!("{SHELL}  shell: {{allow_unconfined: true}}")).await;
        assert!(works(&lab, "touch $lab/outside").await);
        assert!(!works(&lab, "cat $lab/agent.yaml").await, "it is still confined as commands are");
        assert_has(&lab.tools.warnings().concat(), "shell is not confined");
    };
    let thread = std::thread::spawn(|| {
        hide_landlock();
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(story)
    });
    thread.join().unwrap();
}

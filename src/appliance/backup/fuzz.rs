//! What holds for any file that is offered as a backup.

use std::io::Read;

use ring::aead::Aad;

use super::format_1::{self, CHUNK_BYTES};
use super::seal;

const PASSPHRASE: &str = "a long passphrase";

/// What came out, and whether it ended well.
fn open(sealed: &[u8]) -> (Vec<u8>, bool) {
    let mut plain = Vec::new();
    let read = seal::open(sealed, PASSPHRASE).and_then(|mut it| it.read_to_end(&mut plain));
    (plain, read.is_ok())
}

fn seal_as_format_1(plain: &[u8]) -> Vec<u8> {
    let mut sealed = format!("{}1 salt\n", format_1::MAGIC).into_bytes();
    let (key, last) = (format_1::key(PASSPHRASE, &sealed), plain.len() / CHUNK_BYTES);
    for (number, chunk) in plain.chunks(CHUNK_BYTES).chain([&[][..]]).enumerate().take(last + 1) {
        let (nonce, mut chunk) = (format_1::nonce(number as u64, number == last), chunk.to_vec());
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut chunk).unwrap();
        sealed.extend(chunk);
    }
    sealed
}

/// The input is no backup. Put anywhere into one of format 1, whose reader is bothy's own, it is
/// noticed and none of it comes out.
pub fn backup(input: &[u8]) {
    assert_eq!(open(input), (Vec::new(), false));
    let Some(([chunks, extra, step, cut, place @ ..], junk)) = input.split_first_chunk::<7>()
    else {
        return;
    };
    let whole = usize::from(chunks % 3) * CHUNK_BYTES;
    let plain = vec![*step; (whole + usize::from(extra % 4)).saturating_sub(1)];
    let sealed = seal_as_format_1(&plain);
    assert!(open(&sealed) == (plain.clone(), true));

    let at = place.iter().fold(0, |at, byte| at << 8 | usize::from(*byte)) % (sealed.len() + 1);
    let rest = sealed.get(at + usize::from(*cut).pow(2)..).unwrap_or_default();
    let spoilt = [&sealed[..at], junk, rest].concat();
    let (given, ended_well) = open(&spoilt);
    assert!(plain.starts_with(&given) && ended_well == (spoilt == sealed));
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    use crate::appliance::backup::{pack, stage};
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(20))]

        #[test]
        fn files_and_links_come_back_whatever_their_names(
            files in btree_map("x[a-z ä🌡\n\\\\.-]{0,60}", (vec(any::<u8>(), 0..1100), any::<bool>()), 0..5),
            folder in "[a-z]{1,120}",
        ) {
            let [from, to] = [(); 2].map(|()| tempfile::tempdir().unwrap());
            let [made, restored] = [&from, &to].map(|it| it.path().join("threads").join(&folder));
            fs::create_dir(from.path().join("store")).unwrap();
            fs::create_dir_all(&made).unwrap();
            let mode = |is_script| if is_script { 0o700 } else { 0o600 };
            for (name, (bytes, is_script)) in &files {
                fs::write(made.join(name), bytes).unwrap();
                fs::set_permissions(made.join(name), Permissions::from_mode(mode(*is_script))).unwrap();
                symlink(name, made.join(format!("to {name}"))).unwrap();
            }

            let mut archive = Vec::new();
            let items = pack::survey(from.path(), &from.path().join("agent.yaml")).unwrap();
            pack::write_archive(items, &mut archive).unwrap();
            stage::unpack(&archive[..], to.path()).unwrap();

            prop_assert_eq!(fs::read_dir(&restored).unwrap().count(), 2 * files.len());
            for (name, (bytes, is_script)) in files {
                let (file, link) = (restored.join(&name), restored.join(format!("to {name}")));
                prop_assert_eq!(fs::read(&file).unwrap(), bytes);
                prop_assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, mode(is_script));
                prop_assert_eq!(link.read_link().unwrap(), OsStr::new(&name));
            }
        }
    }
}

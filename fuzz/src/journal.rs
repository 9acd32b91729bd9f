//! A journal's file with any bytes in it, through a restore. Plain files stand for the cgroup's.

use anyhow::Result;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use trimtab_linux::cgroup::Tree;
use trimtab_linux::{Journal, restore_all};

/// As a squeezed cgroup holds them.
const FILES: [(&str, &str); 9] = [
    ("cpu.max", "20000 100000"),
    ("cpu.max.burst", "20000"),
    ("cpu.weight", "400"),
    ("cpu.cfs_quota_us", "20000\n"),
    ("cpu.cfs_period_us", "100000\n"),
    ("cpu.cfs_burst_us", "20000"),
    ("cpu.shares", "400"),
    ("memory.high", "1048576"),
    ("io.max", "8:0 rbps=1048576 wbps=1048576 riops=max wiops=max"),
];

/// An entry names the folders that a restore writes in. So an input that could spell a path is
/// passed over, and `@`, `$` and `%` stand for the cgroup's folder, its inode and the boot.
pub fn run(input: &[u8]) -> bool {
    let spells_path = input.iter().any(|byte| b"/\\.".contains(byte));
    !spells_path && restore(input).expect("a folder in memory")
}

fn restore(input: &[u8]) -> Result<bool> {
    // A restore syncs what it writes, which takes long on a disk.
    let scratch = tempfile::tempdir_in("/dev/shm")?;
    let tree = Tree { unified: scratch.path().join("tree"), v1_cpu: None };
    let (cgroup, state) = (tree.unified.join("web"), scratch.path().join("state"));
    fs::create_dir_all(&cgroup)?;
    FILES.iter().try_for_each(|(name, text)| fs::write(cgroup.join(name), text))?;
    let (id, journal) = (cgroup.metadata()?.ino(), Journal::new(&state)?);
    let (entry, bytes) = (state.join(format!("journal/{id}.json")), filled(input, &cgroup, id)?);
    fs::create_dir_all(state.join("journal"))?;
    fs::write(&entry, &bytes)?;

    let results = restore_all(&tree, &journal);
    let failed = results.iter().any(Result::is_err);
    let written =
        |(name, text): &(_, &str)| fs::read(cgroup.join(name)).ok() != Some((*text).into());
    let changed = FILES.iter().any(written);
    assert!(failed || !entry.exists(), "it would be restored again");
    if serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_err() {
        assert!(failed && !changed, "a damaged entry is reported, and never acted on");
    }
    results.iter().flatten().for_each(|restored| drop(restored.to_string()));
    Ok(changed && !failed)
}

fn filled(input: &[u8], cgroup: &Path, id: u64) -> Result<Vec<u8>> {
    let (boot, id) = (fs::read_to_string("/proc/sys/kernel/random/boot_id")?, id.to_string());
    let pieces = input.iter().map(|byte| match byte {
        b'@' => cgroup.as_os_str().as_encoded_bytes(),
        b'$' => id.as_bytes(),
        b'%' => boot.trim().as_bytes(),
        _ => std::slice::from_ref(byte),
    });
    Ok(pieces.flatten().copied().collect())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let entry = include_str!("../seeds/journal.txt");
    let hybrid = entry.replace("true", "false").replace("73000", "100000");
    [entry, &hybrid].map(Vec::from).into()
}

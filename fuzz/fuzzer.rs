//! Runs one target under libFuzzer. `cargo xtask fuzz` starts it in a folder with the target's name.
#![no_main]

use std::sync::LazyLock;
use trimtab_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let folder = std::env::current_dir().expect("a working folder");
    TARGETS.iter().find(|target| folder.ends_with(target.name)).expect("a target's folder")
});

fn sow() {
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        std::fs::write(format!("corpus/seed-{number}"), seed).expect("room for the seeds");
    }
}

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| {
    (TARGET.run)(input);
});

//! Builds the probe object, and checks that the committed one matches its sources.

use crate::shell::{Run, cache, cargo, workspace};
use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

const LINKER_VERSION: &str = "0.13.0";
/// The linker borrows rustc's LLVM, so the two are pinned together.
const RUST_VERSION: &str = env!("CARGO_PKG_RUST_VERSION");
const TARGET: &str = "bpfel-unknown-none";
const OBJECT: &str = "agent/crates/linux/object/probes.o";
const STAMP: &str = "agent/crates/linux/object/probes.sha256";
const SOURCES: [&str; 3] = ["agent-ebpf/src", "agent/crates/abi/src", "agent/crates/protocols/src"];
const FLAGS: [&str; 3] = ["--cfg=bpf_target_arch=\"x86_64\"", "-Cdebuginfo=2", "-Clink-arg=--btf"];

#[derive(clap::Args)]
pub struct Options {
    /// Lint and build, but only compare with the committed object's stamp.
    #[arg(long)]
    pub check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let rustc = Command::new("rustc").arg("--version").read()?;
    ensure!(
        rustc.starts_with(&format!("rustc {RUST_VERSION}.")),
        "the probes build with Rust {RUST_VERSION}, not {rustc}: run `rustup override set {RUST_VERSION}`"
    );
    if options.check {
        probe_cargo("clippy")?.args(["--", "--deny", "warnings"]).run()?;
    }
    probe_cargo("build")?.run()?;
    if options.check {
        return check_stamp();
    }
    let built = Path::new("target/probes").join(TARGET).join("probes/trimtab-ebpf");
    // Only BTF is loaded. The DWARF that it was made from is several times the size.
    crate::packages::install(&["llvm"])?;
    Command::new("llvm-objcopy")
        .arg("--strip-debug")
        .args([built.as_path(), Path::new(OBJECT)])
        .run()?;
    Ok(fs::write(STAMP, stamp()?)?)
}

pub fn check_stamp() -> Result<()> {
    ensure!(
        fs::read_to_string(STAMP)? == stamp()?,
        "{OBJECT} does not match its sources: run `cargo xtask build-ebpf` and commit the result"
    );
    Ok(())
}

fn probe_cargo(verb: &str) -> Result<Command> {
    let library = standard_library()?;
    let home = std::env::home_dir().context("HOME is not set")?;
    let mut flags: Vec<String> = FLAGS.map(String::from).into();
    flags.push(format!("-Clinker={}", linker()?.display()));
    // The last match wins, so the widest prefix goes first.
    for (from, to) in [(&home, "~"), (&workspace().canonicalize()?, "."), (&library, "library")] {
        flags.push(format!("--remap-path-prefix={}={to}", from.display()));
    }
    for registry in fs::read_dir(home.join(".cargo/registry/src")).into_iter().flatten() {
        flags.push(format!("--remap-path-prefix={}=crates", registry?.path().display()));
    }
    let mut command = cargo();
    command
        .args([verb, "--locked", "--package=trimtab-ebpf", "--profile=probes"])
        .args(["--target", TARGET, "--target-dir=target/probes"])
        // This leaves inlining to LLVM. With rustc's own, kernel 6.1's verifier runs out of steps.
        .env("CARGO_INCREMENTAL", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    build_std(&mut command, "core")?;
    Ok(command)
}

/// Has stable Cargo build these parts of the standard library from source.
pub fn build_std<'a>(cargo: &'a mut Command, crates: &str) -> Result<&'a mut Command> {
    standard_library()?;
    Ok(cargo.arg(format!("-Zbuild-std={crates}")).env("RUSTC_BOOTSTRAP", "1"))
}

fn linker() -> Result<PathBuf> {
    let llvm = rustc_llvm()?;
    let root = cache()?.join(format!("bpf-linker-{LINKER_VERSION}"));
    let linker = root.join("bin/bpf-linker");
    // It links to `libLLVM.so` under its prefix, and loads the library from there by its own name.
    let links = [OsStr::new("libLLVM.so"), llvm.file_name().unwrap_or_default()];
    let links = links.map(|name| root.join("lib").join(name));
    if !linker.exists() || !links.iter().all(|link| fs::read_link(link).is_ok_and(|to| to == llvm))
    {
        fs::remove_dir_all(&root).ok();
        fs::create_dir_all(root.join("lib"))?;
        links.iter().try_for_each(|link| symlink(&llvm, link))?;
        let install = ["install", "bpf-linker", "--locked", "--version", LINKER_VERSION, "--root"];
        cargo().args(install).arg(&root).env("LLVM_PREFIX", &root).run()?;
    }
    Ok(linker)
}

fn rustc_llvm() -> Result<PathBuf> {
    let mut files = fs::read_dir(sysroot()?.join("lib"))?.flatten();
    let llvm = files.find(|file| file.file_name().as_bytes().starts_with(b"libLLVM.so."));
    Ok(llvm.context("this rustc has no LLVM of its own: use rustup's")?.path())
}

fn sysroot() -> Result<PathBuf> {
    Ok(Command::new("rustc").arg("--print=sysroot").read()?.into())
}

/// The source of `core`, which rustup installs on first use.
fn standard_library() -> Result<PathBuf> {
    let library = sysroot()?.join("lib/rustlib/src/rust/library");
    if !library.exists() {
        Command::new("rustup").args(["component", "add", "rust-src"]).run()?;
    }
    Ok(library)
}

/// A hash of the sources, the tool versions and the object made from them.
fn stamp() -> Result<String> {
    let mut hash = Sha256::new();
    hash.update(format!("{RUST_VERSION} {LINKER_VERSION} {FLAGS:?}"));
    let lock = fs::read_to_string("Cargo.lock")?;
    for package in lock.split("[[package]]").filter(|entry| entry.starts_with("\nname = \"aya")) {
        package.lines().take(3).for_each(|line| hash.update(line));
    }
    for root in SOURCES.iter().chain(&[OBJECT]) {
        for entry in walkdir::WalkDir::new(root).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                hash.update(fs::read(entry.path())?);
            }
        }
    }
    Ok(hex::encode(hash.finalize()) + "\n")
}

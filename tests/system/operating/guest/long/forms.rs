//! The `.rpm` and the tarball, by the commands in the manual.

use super::{NGINX, await_that};
use crate::EASY;
use crate::guest::{shell, start_nginx};
use anyhow::{Context, Result};
use trimtab_rig::{Dialect, Load};
use trimtab_tests::steady;

const GETTING_STARTED: &str = include_str!("../../../../../docs/getting-started.md");
const TROUBLESHOOTING: &str = include_str!("../../../../../docs/troubleshooting.md");

/// The guest is Debian, where rpm knows of no package that has `/bin/sh`.
fn run(commands: &str) -> Result<String> {
    let rpm = r#"rpm() { command rpm "$@" --nodeps; }"#;
    shell(&format!("exec 2>&1; {rpm}; set -ex; cd /job/files\n{commands}"))
        .inspect(|said| println!("{said}"))
}

/// The first command in each of the other cells of the row that begins so.
fn commands(row: &str) -> Result<Vec<&'static str>> {
    let line = GETTING_STARTED.lines().find_map(|line| line.strip_prefix(row));
    let cells = line.with_context(|| format!("no row begins {row}"))?.split('|');
    Ok(cells.filter_map(|cell| cell.split('`').nth(1)).collect())
}

#[test]
#[ignore = "needs the guest"]
fn the_rpm_and_the_tarball_steer_and_are_removed_as_the_manual_says() -> Result<()> {
    start_nginx()?;
    let _load = Load::start(([127, 0, 0, 1], 80).into(), Dialect::http("/"), steady(30.0, 900.0));
    let limit = format!("cat {NGINX}/cpu.max 2>/dev/null || echo max");
    let unlimited = || anyhow::Ok(shell(&limit)?.starts_with("max"));
    let config = format!(
        "[[service]]\nname = \"nginx\"\nunit = \"nginx\"\nslo = {EASY:?}\nmode = \"enforce\""
    );
    for form in ["| `.rpm` |", "| Tarball |"] {
        let [install, remove] = commands(form)?[..] else { anyhow::bail!("{form} has changed") };
        run(install)?;
        run("mkdir -p /etc/trimtab/conf.d && touch /etc/trimtab/trimtab.toml")?;
        std::fs::write("/etc/trimtab/conf.d/nginx.toml", &config)?;
        run("systemctl enable --now trimtab")?;
        await_that("a limit", || Ok(!unlimited()?))?;
        run(TROUBLESHOOTING.split("```").nth(1).context("no commands")?.trim_prefix("sh"))?;
        run("trimtab keygen /etc/trimtab/key; trimtab pause; trimtab resume")?;
        await_that("a limit again", || Ok(!unlimited()?))?;
        run(remove)?;
        assert!(unlimited()? && shell("pgrep trimtab").is_err(), "{form}");
        assert!(shell("test ! -e /usr/bin/trimtab -a -e /var/lib/trimtab/history.db").is_ok());
        shell("rm -r /etc/trimtab /var/lib/trimtab")?;
    }
    shell("cd /usr/local && tar -tzf /job/files/*.tar.gz | grep -v '/$' | xargs rm")?;
    shell("systemctl daemon-reload && systemctl stop nginx").map(drop)
}

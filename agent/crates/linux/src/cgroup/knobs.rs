//! A cgroup's memory and disks: what it uses, and the files that limit it. They need cgroup v2.

use super::{Cgroup, Gauges, keyed};
use crate::error::{AtPath, Error, Result, read};
use nix::unistd::{SysconfVar, sysconf};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use trimtab_control::{Amount, Bytes, Knob, MemoryUse, Meter, Meters};

impl Cgroup {
    pub fn has(&self, file: &str) -> bool {
        self.folder.join(file).exists()
    }

    /// The microseconds for which some task has stalled. A kernel can be built with pressure off.
    pub(super) fn pressure(&self, file: &str, gauges: &mut Gauges) -> Option<u64> {
        gauges.read(&self.folder.join(file)).ok()?.lines().next()?.rsplit_once('=')?.1.parse().ok()
    }

    /// `None` without the controller.
    pub fn memory(&self, meters: &mut Meters) -> Option<MemoryUse> {
        let [used, stat, events] = ["memory.current", "memory.stat", "memory.events"]
            .map(|file| read(self.folder.join(file)).ok());
        let (used, stat, events): (u64, _, _) = (used?.trim().parse().ok()?, stat?, events?);
        let sum = |text, keys: &[&str]| keys.iter().filter_map(|key| keyed(text, key)).sum::<u64>();
        let page = sysconf(SysconfVar::PAGE_SIZE).ok()??.cast_unsigned();
        meters[Meter::Refaulted] =
            page * sum(&stat, &["workingset_refault_anon", "workingset_refault_file"]);
        meters[Meter::Reactivated] =
            page * sum(&stat, &["workingset_activate_anon", "workingset_activate_file"]);
        meters[Meter::Scanned] = page * sum(&stat, &["pgscan"]);
        meters[Meter::AtLimit] = sum(&events, &["high", "max"]);
        meters[Meter::MemoryStallUs] =
            self.pressure("memory.pressure", &mut Gauges::default()).unwrap_or(0);
        let cache = sum(&stat, &["active_file", "inactive_file", "slab_reclaimable"]);
        let dirty = sum(&stat, &["file_dirty", "file_writeback"]);
        let clean = cache.saturating_sub(dirty);
        let (pinned, inactive) = (used.saturating_sub(clean), sum(&stat, &["inactive_file"]));
        Some(MemoryUse {
            used: Bytes(used),
            pinned: Bytes(pinned),
            inactive: Bytes(inactive),
            dirty: Bytes(dirty),
        })
    }

    pub fn disks(&self, meters: &mut Meters) {
        let stat = read(self.folder.join("io.stat")).unwrap_or_default();
        let moved = stat.split_whitespace().filter_map(|field| {
            field.strip_prefix("rbytes=").or(field.strip_prefix("wbytes="))?.parse::<u64>().ok()
        });
        meters[Meter::IoBytes] = moved.sum();
        meters[Meter::IoStallUs] =
            self.pressure("io.pressure", &mut Gauges::default()).unwrap_or(0);
    }

    /// An `io.max` of a shape that we never write reads as zero.
    pub fn knob(&self, knob: Knob) -> Result<Amount> {
        let path = self.folder.join(knob.name());
        let text = read(&path)?;
        match text.trim() {
            "" | "max" => Ok(Amount::Unlimited),
            rules if knob == Knob::Io => Ok(Amount::At(uniform_rate(rules).unwrap_or(0))),
            bytes => bytes.parse().map(Amount::At).map_err(|_| Error::Malformed { path, text }),
        }
    }

    pub fn set_knob(&self, knob: Knob, amount: Amount) -> Result<()> {
        let path = self.folder.join(knob.name());
        let text = amount.finite().map_or("max".into(), |number| number.to_string());
        if knob == Knob::Io {
            let listed = if amount == Amount::Unlimited { "io.max" } else { "io.stat" };
            let disks = read(self.folder.join(listed))?;
            let rule = |disk| std::fs::write(&path, format!("{disk} rbps={text} wbps={text}"));
            return disks
                .lines()
                .filter_map(|line| line.split(' ').next())
                .try_for_each(rule)
                .at(&path);
        }
        // The kernel sets the value first, and then reclaims down to it before the write returns.
        let file = path.clone();
        let writer = thread::Builder::new().spawn(move || std::fs::write(file, text)).at(&path)?;
        while !writer.is_finished() {
            thread::sleep(Duration::from_micros(200));
            if self.knob(knob)? == amount {
                return Ok(());
            }
        }
        writer.join().unwrap_or(Ok(())).at(path)
    }

    /// Each disk has several rules, and an operator may have set some. Ours replaced none.
    pub(crate) fn lift_disks(&self, ours: &[Amount]) -> Result<()> {
        let path = self.folder.join(Knob::Io.name());
        for line in read(&path)?.lines() {
            let disk = line.split(' ').next().unwrap_or_default();
            for (key, rate) in line.split(' ').filter_map(|rule| rule.split_once('=')) {
                if key.ends_with("bps")
                    && rate.parse().is_ok_and(|it| ours.contains(&Amount::At(it)))
                {
                    std::fs::write(&path, format!("{disk} {key}=max")).at(&path)?;
                }
            }
        }
        Ok(())
    }

    /// The thread ends when the kernel has reclaimed that much, or has given up.
    pub fn reclaim(&self, bytes: Bytes) -> Result<JoinHandle<()>> {
        let path = self.folder.join("memory.reclaim");
        let file = path.clone();
        thread::Builder::new()
            .spawn(move || drop(std::fs::write(file, bytes.0.to_string())))
            .at(path)
    }
}

/// The rate in rules that give each disk the same one, both ways, and nothing else.
fn uniform_rate(rules: &str) -> Option<u64> {
    let rate = rules.split_whitespace().nth(1)?.strip_prefix("rbps=")?;
    let ours = format!(" rbps={rate} wbps={rate} riops=max wiops=max");
    rules.lines().all(|line| line.ends_with(&ours)).then(|| rate.parse().ok())?
}

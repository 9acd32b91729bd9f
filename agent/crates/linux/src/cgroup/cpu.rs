//! Reading and writing a cgroup's CPU controls, in either version.

use super::{Gauges, inode, keyed};
use crate::error::{AtPath, Error, Result, root_cause};
use cgroups_rs::fs::cpu::CpuController;
use std::path::{Path, PathBuf};
use std::time::Duration;
use trimtab_control::{Bandwidth, Cap, Conditions, Cores, CpuSetting, Quota, Weight};

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct CpuFiles {
    pub(super) v2: bool,
    pub(super) root: PathBuf,
    pub(super) folder: PathBuf,
    pub(super) id: u64,
    /// The folder whose weight is steered: this one, or one above it.
    pub(crate) weighed: PathBuf,
}

impl CpuFiles {
    fn by_version<T>(&self, v2: T, v1: T) -> T {
        if self.v2 { v2 } else { v1 }
    }

    fn burst_file(&self) -> PathBuf {
        self.folder.join(self.by_version("cpu.max.burst", "cpu.cfs_burst_us"))
    }

    pub fn quota_file(&self) -> PathBuf {
        self.folder.join(self.by_version("cpu.max", "cpu.cfs_quota_us"))
    }

    /// False too once the controller has been taken away.
    pub(crate) fn exists(&self) -> bool {
        inode(&self.folder).is_ok_and(|id| id == self.id) && self.quota_file().exists()
    }

    pub(crate) fn weighs_ancestor(&self) -> bool {
        self.weighed != self.folder
    }

    /// What this kernel and this cgroup's ancestors allow, and the files of the one that caps it.
    pub fn conditions(&self) -> (Conditions, Option<Self>) {
        let above =
            self.folder.ancestors().skip(1).take_while(|above| above.starts_with(&self.root));
        let limited = above.filter_map(|folder| {
            let files = Self { folder: folder.into(), ..self.clone() };
            let cgroup = format!("/{}", folder.strip_prefix(&self.root).ok()?.display());
            Some((
                Cap {
                    cgroup,
                    cores: files.bandwidth(&mut Gauges::default()).ok()?.limit().cores()?,
                },
                files,
            ))
        });
        let (cap, capping) = limited.min_by(|a, b| a.0.cores.0.total_cmp(&b.0.cores.0)).unzip();
        let can_idle = self.weighed.join("cpu.idle").exists();
        let conditions = Conditions {
            can_burst: self.burst_file().exists(),
            separate_files: !self.v2,
            least_weight: if can_idle {
                Weight::Idle
            } else {
                Weight::Share(self.by_version(1, 2))
            },
            most_weight: self.by_version(10_000, 262_144),
            cap,
            ..Conditions::default()
        };
        (conditions, capping)
    }

    /// The periods in which it was throttled, and for how long.
    pub fn throttling(&self, gauges: &mut Gauges) -> Result<(u64, Duration)> {
        let text = gauges.read(&self.folder.join("cpu.stat"))?;
        let (key, unit_ns) = self.by_version(("throttled_usec", 1000), ("throttled_time", 1));
        let time = Duration::from_nanos(keyed(&text, key).unwrap_or(0) * unit_ns);
        Ok((keyed(&text, "nr_throttled").unwrap_or(0), time))
    }

    pub fn setting(&self) -> Result<CpuSetting> {
        self.setting_through(&mut Gauges::default())
    }

    pub fn setting_through(&self, gauges: &mut Gauges) -> Result<CpuSetting> {
        let weight = match newer_number(&self.weighed.join("cpu.idle"), gauges)? {
            0 => Weight::Share(number(
                &self.weighed.join(self.by_version("cpu.weight", "cpu.shares")),
                gauges,
            )?),
            _ => Weight::Idle,
        };
        Ok(CpuSetting { bandwidth: self.bandwidth(gauges)?, weight })
    }

    fn bandwidth(&self, gauges: &mut Gauges) -> Result<Bandwidth> {
        let path = self.quota_file();
        let mut text = gauges.read(&path)?;
        if !self.v2 {
            text += &gauges.read(&self.folder.join("cpu.cfs_period_us"))?;
        }
        let parsed = match *text.split_whitespace().collect::<Vec<_>>() {
            ["max" | "-1", period] => Some(Quota::Unlimited).zip(period.parse().ok()),
            [quota, period] => quota.parse().ok().map(Quota::Micros).zip(period.parse().ok()),
            _ => None,
        };
        let (quota, period_us) = parsed.ok_or(Error::Malformed { path, text })?;
        Ok(Bandwidth { quota, period_us, burst_us: newer_number(&self.burst_file(), gauges)? })
    }

    /// v1 refuses a limit above an ancestor's, where v2 only holds it to that.
    pub(crate) fn cap(&self) -> Option<Cores> {
        if self.v2 { None } else { self.conditions().0.cap.map(|cap| cap.cores) }
    }

    /// Every setting that the cgroup holds on the way from `from` to `to`, both included.
    pub(crate) fn path(&self, from: CpuSetting, to: CpuSetting, capped: bool) -> Vec<CpuSetting> {
        let steps = from.bandwidth.path_to(to.bandwidth, !self.v2, capped).into_iter();
        let mut path = vec![from];
        path.extend(steps.map(|bandwidth| CpuSetting { bandwidth, ..from }));
        if from.weight == Weight::Idle && to.weight != Weight::Idle {
            // Leaving idle resets the weight to the default.
            path.push(CpuSetting { weight: Weight::Share(self.by_version(100, 1024)), ..to });
        }
        path.push(to);
        path.dedup();
        path
    }

    /// Makes the one write that lies between two neighbours on a path.
    pub(crate) fn write(&self, from: CpuSetting, to: CpuSetting) -> Result<()> {
        let (was, is) = (from.bandwidth, to.bandwidth);
        let plain = |path: PathBuf, value: u64| std::fs::write(&path, value.to_string()).at(path);
        let controller =
            |folder: &Path| CpuController::new(folder.into(), self.root.clone(), self.v2);
        let quota = match is.quota {
            Quota::Micros(quota_us) => quota_us.cast_signed(),
            Quota::Unlimited => -1,
        };
        let written = match (from.weight, to.weight) {
            _ if was.burst_us != is.burst_us => return plain(self.burst_file(), is.burst_us),
            _ if was != is => controller(&self.folder).set_cfs_quota_and_period(
                (was.quota != is.quota).then_some(quota),
                (was.period_us != is.period_us).then_some(is.period_us),
            ),
            (Weight::Share(_), Weight::Share(share)) => controller(&self.weighed).set_shares(share),
            (_, weight) => {
                return plain(self.weighed.join("cpu.idle"), (weight == Weight::Idle).into());
            }
        };
        written.map_err(|error| {
            let (folder, why) = (self.folder.display(), root_cause(&error));
            Error::Write(format!("{folder} does not accept {}: {why}", is.limit()))
        })?;
        // From 5.14 until commit 49217ea147df, each write of `cpu.max` divides the burst by 1,000.
        let burst = || number(&self.burst_file(), &mut Gauges::default());
        if self.v2 && is.burst_us > 0 && burst()? == is.burst_us / 1000 {
            return plain(self.burst_file(), is.burst_us);
        }
        Ok(())
    }
}

fn number(path: &Path, gauges: &mut Gauges) -> Result<u64> {
    let text = gauges.read(path)?;
    text.trim().parse().map_err(|_| Error::Malformed { path: path.into(), text })
}

/// A file that kernel 5.10 does not have, and that is zero when unused.
fn newer_number(path: &Path, gauges: &mut Gauges) -> Result<u64> {
    number(path, gauges).or_else(|error| if error.is_gone() { Ok(0) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::read;

    #[test]
    fn a_burst_that_the_kernel_divided_is_put_back_and_no_other_is_written() -> Result<()> {
        let with = |quota_us| CpuSetting {
            bandwidth: Bandwidth {
                quota: Quota::Micros(quota_us),
                period_us: 100_000,
                burst_us: 20_000,
            },
            weight: Weight::Share(100),
        };
        // A write of ours has no newline.
        for (found, left) in [("20\n", "20000"), ("20000\n", "20000\n"), ("7000\n", "7000\n")] {
            let made = tempfile::tempdir().at("/tmp")?;
            let [root, folder, weighed] = [(); 3].map(|()| made.path().to_owned());
            let files = CpuFiles { v2: true, root, folder, id: 0, weighed };
            std::fs::write(files.quota_file(), "30000 100000\n").at(&made)?;
            std::fs::write(files.burst_file(), found).at(&made)?;
            files.write(with(30_000), with(40_000))?;
            assert_eq!(read(files.quota_file())?, "40000 100000");
            assert_eq!(read(files.burst_file())?, left);
        }
        Ok(())
    }
}

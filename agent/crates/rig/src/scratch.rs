//! A cgroup of our own. It reads and writes the files directly, as an operator would.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io, thread};
use trimtab_control::{Bandwidth, Quota};

/// On drop, its processes are killed and it is removed. Drop children before their parent.
#[derive(Debug)]
pub struct Scratch {
    /// Its path in the v2 tree.
    pub name: String,
    pub folder: PathBuf,
    /// Its namesake in a hybrid host's `cpu` hierarchy.
    v1: Option<PathBuf>,
    children: Vec<Child>,
}

impl Scratch {
    /// At the top of the tree, with the CPU controller.
    pub fn new(unified: &Path, v1_cpu: Option<&Path>) -> io::Result<Self> {
        Self::with_controller("", unified, v1_cpu, &unique_name())
    }

    pub fn child(&self, name: &str) -> io::Result<Self> {
        Self::with_controller(&self.name, &self.folder, self.v1.as_deref(), name)
    }

    /// Below any cgroup, in the v2 tree alone and with no controller.
    pub fn below(parent_name: &str, parent: &Path) -> io::Result<Self> {
        Self::create(parent_name.trim_end_matches('/'), parent, None, &unique_name())
    }

    fn with_controller(
        parent_name: &str,
        parent: &Path,
        v1: Option<&Path>,
        name: &str,
    ) -> io::Result<Self> {
        if v1.is_none() {
            write(&parent.join("cgroup.subtree_control"), "+cpu")?;
        }
        Self::create(parent_name, parent, v1, name)
    }

    fn create(parent_name: &str, parent: &Path, v1: Option<&Path>, name: &str) -> io::Result<Self> {
        let (folder, v1) = (parent.join(name), v1.map(|parent| parent.join(name)));
        let scratch =
            Self { name: format!("{parent_name}/{name}"), folder, v1, children: Vec::new() };
        scratch.folders().try_for_each(|folder| fs::create_dir(folder).map_err(at(folder)))?;
        Ok(scratch)
    }

    fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.folder].into_iter().chain(&self.v1)
    }

    /// Where its CPU controls are.
    pub fn cpu_folder(&self) -> &Path {
        self.v1.as_ref().unwrap_or(&self.folder)
    }

    pub fn is_hybrid(&self) -> bool {
        self.v1.is_some()
    }

    /// A command that joins the cgroup before it starts, so that its sockets are made here too.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("/bin/sh");
        let join =
            r#"echo $$ > "$1/cgroup.procs" && echo $$ > "$2/cgroup.procs" && shift 2 && exec "$@""#;
        command.args(["-c", join, "sh"]).arg(&self.folder).arg(self.cpu_folder()).arg(program);
        // Ctrl-C is for the owner, who then cleans up in order.
        command.process_group(0);
        command
    }

    /// Starts a command, and reaps it on drop.
    pub fn spawn(&mut self, command: &mut Command) -> io::Result<&mut Child> {
        Ok(self.children.push_mut(command.spawn()?))
    }

    pub fn adopt(&self, pid: u32) -> io::Result<()> {
        self.folders().try_for_each(|folder| write(&folder.join("cgroup.procs"), &pid.to_string()))
    }

    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        for pid in
            fs::read_to_string(self.folder.join("cgroup.procs"))?.lines().flat_map(str::parse)
        {
            // It may have ended since it was listed.
            kill(Pid::from_raw(pid), signal).ok();
        }
        Ok(())
    }

    pub fn used(&self) -> io::Result<Duration> {
        let stat = fs::read_to_string(self.folder.join("cpu.stat"))?;
        Ok(Duration::from_micros(number(stat.split_whitespace().nth(1))?))
    }

    pub fn bandwidth(&self) -> io::Result<Bandwidth> {
        bandwidth(self.cpu_folder())
    }

    pub fn can_burst(&self) -> bool {
        self.burst_file().exists()
    }

    fn burst_file(&self) -> PathBuf {
        self.cpu_folder().join(if self.is_hybrid() { "cpu.cfs_burst_us" } else { "cpu.max.burst" })
    }

    pub fn set_bandwidth(&self, bandwidth: Bandwidth) -> io::Result<()> {
        let set_burst = |us: u64| {
            if self.can_burst() { write(&self.burst_file(), &us.to_string()) } else { Ok(()) }
        };
        set_burst(0)?;
        self.set_quota(Quota::Unlimited)?;
        match &self.v1 {
            Some(v1) => write(&v1.join("cpu.cfs_period_us"), &bandwidth.period_us.to_string())?,
            None => write(&self.folder.join("cpu.max"), &format!("max {}", bandwidth.period_us))?,
        }
        self.set_quota(bandwidth.quota)?;
        set_burst(bandwidth.burst_us)
    }

    /// One write, which leaves the period and the burst alone.
    pub fn set_quota(&self, quota: Quota) -> io::Result<()> {
        let (file, unlimited) =
            if self.is_hybrid() { ("cpu.cfs_quota_us", "-1") } else { ("cpu.max", "max") };
        let text = match quota {
            Quota::Micros(us) => us.to_string(),
            Quota::Unlimited => unlimited.into(),
        };
        write(&self.cpu_folder().join(file), &text)
    }

    pub fn weight(&self) -> io::Result<u64> {
        let file = if self.is_hybrid() { "cpu.shares" } else { "cpu.weight" };
        number(Some(fs::read_to_string(self.cpu_folder().join(file))?.trim()))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // A throttled process cannot even die.
        self.set_quota(Quota::Unlimited).ok();
        for child in &mut self.children {
            child.kill().and_then(|()| child.wait()).ok();
        }
        let deadline = Instant::now() + Duration::from_secs(10);
        while self.folders().any(|folder| folder.exists()) && Instant::now() < deadline {
            self.signal(Signal::SIGKILL).ok();
            if self.folders().filter(|folder| fs::remove_dir(folder).is_err()).count() > 0 {
                thread::sleep(Duration::from_millis(10));
            }
        }
    }
}

pub(crate) fn bandwidth(folder: &Path) -> io::Result<Bandwidth> {
    let files =
        ["cpu.max", "cpu.max.burst", "cpu.cfs_quota_us", "cpu.cfs_period_us", "cpu.cfs_burst_us"];
    let text: String =
        files.iter().flat_map(|file| fs::read_to_string(folder.join(file))).collect();
    let mut fields = text.split_whitespace();
    let quota = number(fields.next()).map_or(Quota::Unlimited, Quota::Micros);
    Ok(Bandwidth {
        quota,
        period_us: number(fields.next())?,
        burst_us: number(fields.next()).unwrap_or(0),
    })
}

fn unique_name() -> String {
    static MADE: AtomicU32 = AtomicU32::new(0);
    format!("trimtab-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed))
}

fn number(text: Option<&str>) -> io::Result<u64> {
    text.unwrap_or_default().parse().map_err(io::Error::other)
}

/// Never creates the file: one that is missing is a controller that is off.
fn write(path: &Path, text: &str) -> io::Result<()> {
    let file = fs::OpenOptions::new().write(true).open(path);
    file.and_then(|mut file| io::Write::write_all(&mut file, text.as_bytes())).map_err(at(path))
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

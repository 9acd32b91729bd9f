//! The simulated kernel, as the real claim and journal see it.

use crate::kernel::{Call, File, Kernel, is_valid};
use std::cell::{RefCell, RefMut};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use trimtab_control::{Amount, Bandwidth, Cores, CpuSetting, Knob, Weight};
use trimtab_linux::cgroup::{Cgroup, CpuFiles, Tree};
use trimtab_linux::{Error, Journal, Machine, Result};

#[derive(Clone)]
pub struct Simulated {
    kernel: Rc<RefCell<Kernel>>,
    pub tree: Rc<Tree>,
}

impl Simulated {
    pub fn new(kernel: Kernel) -> Self {
        let tree = Rc::new(Tree { unified: "/cgroup".into(), v1_cpu: None });
        Self { kernel: Rc::new(RefCell::new(kernel)), tree }
    }

    pub fn kernel(&self) -> RefMut<'_, Kernel> {
        self.kernel.borrow_mut()
    }

    pub fn journal(&self, state_dir: &str) -> Journal<Self> {
        Journal::on(self.clone(), Path::new(state_dir), &self.kernel().boot.to_string())
    }

    fn enter(&self, call: Call) -> io::Result<RefMut<'_, Kernel>> {
        let mut kernel = self.kernel();
        kernel.enter(call).map(|()| kernel)
    }

    /// A write to the cgroup, which may report a failure though it took effect.
    fn write(&self, write: impl FnOnce(&mut Kernel) -> bool) -> Result<()> {
        let mut kernel = self.enter(Call::Write).map_err(in_cgroup)?;
        let journalled = !kernel.steering || kernel.is_journalled();
        kernel.require(journalled, "originals are synced before the first write");
        let taken = write(&mut kernel);
        let (cpu, knobs) = (kernel.group.cpu, kernel.group.knobs);
        kernel.dice.tell(format_args!("    wrote ({taken}) {cpu:?} {knobs:?}"));
        let unlucky = matches!(kernel.failing, Some((Call::Write, _))) && kernel.dice.chance(0.1);
        kernel.failures += u64::from(unlucky || !taken);
        (taken && !unlucky).ok_or(in_cgroup(ErrorKind::InvalidInput.into()))
    }
}

fn in_cgroup(error: io::Error) -> Error {
    Error::Io { path: "/cgroup/web".into(), error }
}

impl Machine for Simulated {
    type File = Rc<RefCell<File>>;
    type Lock = Rc<()>;

    fn make_folder(&self, _: &Path) -> io::Result<()> {
        self.enter(Call::Allocate).map(drop)
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        self.enter(Call::Disk)?.disk.values().for_each(|file| file.borrow_mut().linked = true);
        Ok(())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let kernel = self.enter(Call::Read)?;
        Ok(kernel.disk.keys().filter(|path| path.starts_with(folder)).cloned().collect())
    }

    fn create(&self, path: &Path) -> io::Result<Self::File> {
        let file = Self::File::default();
        self.enter(Call::Allocate)?.disk.insert(path.into(), file.clone());
        Ok(file)
    }

    fn reopen(&self, path: &Path) -> io::Result<Self::File> {
        self.enter(Call::Read)?.disk.get(path).cloned().ok_or(ErrorKind::NotFound.into())
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        Ok(self.reopen(path)?.borrow().bytes.clone())
    }

    /// One that needs room may get half way.
    fn overwrite(&self, file: &Self::File, bytes: &[u8]) -> io::Result<()> {
        let held = &mut file.borrow_mut().bytes;
        let grows = bytes.len() > held.len();
        let entered = self.enter(if grows { Call::Allocate } else { Call::Disk }).map(drop);
        let length = if entered.is_ok() { bytes.len() } else { usize::from(grows) * 100 };
        held.resize(held.len().max(length), 0);
        held[..length].copy_from_slice(&bytes[..length]);
        entered
    }

    fn sync(&self, file: &Self::File) -> io::Result<()> {
        let mut kernel = self.enter(Call::Disk)?;
        if std::mem::take(&mut kernel.intruder) {
            kernel.operate_at_random();
        }
        file.borrow_mut().synced = true;
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let disk = &mut self.enter(Call::Disk)?.disk;
        let file = disk.remove(from).ok_or(ErrorKind::NotFound)?;
        file.borrow_mut().linked = false;
        disk.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.enter(Call::Disk)?.disk.remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn mark(&self, _: &Cgroup) -> Option<Vec<u8>> {
        self.kernel().group.mark.clone()
    }

    /// Like the kernel, it goes by the path: the cgroup may be a later one of the same name.
    fn set_mark(&self, _: &Cgroup, bytes: &[u8]) -> io::Result<()> {
        let mut kernel = self.enter(Call::Mark)?;
        kernel.group.mark = kernel.host.can_mark.then(|| bytes.into());
        kernel.host.can_mark.ok_or(ErrorKind::PermissionDenied.into())
    }

    /// It needs no memory, so only a crash stops it.
    fn remove_mark(&self, _: &Cgroup) -> io::Result<()> {
        let mut kernel = self.kernel();
        let failing = kernel.failing.take();
        let removed = kernel.enter(Call::Mark).map(|()| kernel.group.mark = None);
        kernel.failing = failing;
        removed
    }

    fn cgroups(&self, _: &Tree) -> impl Iterator<Item = Cgroup> {
        std::iter::once(self.kernel().cgroup())
    }

    fn lock(&self, _: &Path) -> io::Result<Rc<()>> {
        let (group, lock) = (&mut self.enter(Call::Read)?.group, Rc::new(()));
        if group.lock.strong_count() > 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        group.lock = Rc::downgrade(&lock);
        Ok(lock)
    }

    fn has_cgroup(&self, cgroup: &Cgroup) -> bool {
        cgroup.id == self.kernel().group.id
    }

    fn has_files(&self, files: &CpuFiles) -> bool {
        *files == self.kernel().files()
    }

    fn cap(&self, _: &CpuFiles) -> Option<Cores> {
        self.kernel().hard_cap()
    }

    fn cpu(&self, _: &CpuFiles) -> Result<CpuSetting> {
        Ok(self.enter(Call::Read).map_err(in_cgroup)?.group.cpu)
    }

    fn set_cpu(&self, _: &CpuFiles, from: CpuSetting, to: CpuSetting) -> Result<()> {
        let (was, is) = (from.bandwidth, to.bandwidth);
        let burst = |kernel: &mut Kernel| {
            kernel
                .write_bandwidth(Bandwidth { burst_us: is.burst_us, ..kernel.group.cpu.bandwidth })
        };
        let quota = (was.quota != is.quota).then_some(is.quota);
        let period = (was.period_us != is.period_us).then_some(is.period_us);
        let (host, limits) = (self.kernel().host, quota.is_some() || period.is_some());
        let files = [limits, was.burst_us != is.burst_us, from.weight != to.weight];
        let single = files.iter().filter(|written| **written).count() == 1
            && !(host.hybrid && quota.is_some() && period.is_some());
        self.kernel().require(single, "each step of a change is one write");
        self.kernel().require(is_valid(is), "a burst is never above its quota, nor a quota tiny");
        self.write(|kernel| match (kernel.group.cpu.weight, to.weight) {
            _ if limits => kernel.write_limit(quota, period),
            _ if was != is => burst(kernel),
            (now, weight) => {
                let leaves_idle = now == Weight::Idle && weight != Weight::Idle;
                kernel.group.cpu.weight =
                    if leaves_idle { kernel.default_weight() } else { weight };
                true
            }
        })?;
        if limits && host.divides_burst && is.burst_us > 0 { self.write(burst) } else { Ok(()) }
    }

    fn knob(&self, _: &Cgroup, knob: Knob) -> Result<Amount> {
        let kernel = self.enter(Call::Read).map_err(in_cgroup)?;
        kernel.group.knobs[knob].ok_or(in_cgroup(ErrorKind::NotFound.into()))
    }

    fn set_knob(&self, _: &Cgroup, knob: Knob, amount: Amount) -> Result<()> {
        self.write(|kernel| {
            let before = kernel.group.knobs[knob].replace(amount);
            let lowered = knob == Knob::MemoryMax && Some(amount) < before;
            kernel.require(!lowered, "memory.max is never lowered");
            true
        })
    }

    fn lift_disks(&self, cgroup: &Cgroup, rates: &[Amount]) -> Result<()> {
        let listed = rates.contains(&self.knob(cgroup, Knob::Io)?);
        if listed { self.set_knob(cgroup, Knob::Io, Amount::Unlimited) } else { Ok(()) }
    }
}

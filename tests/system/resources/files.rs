//! Memory controls in a tree of plain files, since a hybrid host has none to try them on.

use anyhow::Result;
use std::fs;
use tempfile::TempDir;
use trimtab_control::Amount;
use trimtab_linux::Journal;
use trimtab_linux::cgroup::{Cgroup, Tree};
use trimtab_linux::shelter::{Shelter, restore_all};

struct Files {
    folder: TempDir,
    tree: Tree,
    journal: Journal,
}

impl Files {
    fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let tree = Tree { unified: folder.path().join("tree"), v1_cpu: None };
        Ok(Self { journal: Journal::new(folder.path())?, tree, folder })
    }

    fn cgroup(&self, name: &str, low: u64) -> Result<Cgroup> {
        let folder = self.tree.unified.join(&name[1..]);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("cgroup.procs"), "")?;
        fs::write(folder.join("memory.low"), low.to_string())?;
        Ok(self.tree.open(name)?)
    }

    fn shelter(&self) -> Shelter {
        Shelter::new(self.tree.clone(), self.journal.clone())
    }

    fn entries(&self) -> Result<Vec<std::path::PathBuf>> {
        let entries = fs::read_dir(self.folder.path().join("journal"))?;
        Ok(entries.flatten().map(|entry| entry.path()).collect())
    }
}

fn low(cgroup: &Cgroup) -> Result<u64> {
    Ok(fs::read_to_string(cgroup.folder.join("memory.low"))?.parse()?)
}

fn raise(shelter: &mut Shelter, service: &Cgroup, bytes: u64) {
    shelter.follow(service, Amount::ZERO, Amount::At(bytes));
}

#[test]
#[ignore = "a system test"]
fn each_ancestor_has_the_protection_of_all_below_it_until_that_ends() -> Result<()> {
    let files = Files::new()?;
    let (top, middle) = (files.cgroup("/top", 5)?, files.cgroup("/top/middle", 0)?);
    let (web, db) = (files.cgroup("/top/middle/web", 0)?, files.cgroup("/top/db", 0)?);
    let (mut shelter, above) = (files.shelter(), || anyhow::Ok([low(&top)?, low(&middle)?]));
    raise(&mut shelter, &web, 100);
    raise(&mut shelter, &db, 2000);
    assert_eq!(above()?, [2105, 100]);

    // A second agent takes nothing of the first's for an original.
    raise(&mut files.shelter(), &db, 7);
    assert_eq!(above()?, [2105, 100]);
    files.cgroup("/top", 5)?;
    shelter.repair(&web);
    assert_eq!(above()?, [2105, 100], "a reset is repaired");
    raise(&mut shelter, &web, 0);
    assert_eq!(above()?, [2005, 0]);
    shelter.release(&db);
    assert_eq!((above()?, files.entries()?.len()), ([5, 0], 0));
    Ok(())
}

#[test]
#[ignore = "a system test"]
fn an_ancestor_is_restored_after_a_crash_and_an_operator_s_value_stays() -> Result<()> {
    let files = Files::new()?;
    let (top, web) = (files.cgroup("/top", 5)?, files.cgroup("/top/web", 0)?);
    let mut shelter = files.shelter();
    raise(&mut shelter, &web, 100);
    let path = files.entries()?.remove(0);
    let entry = fs::read(&path)?;
    files.cgroup("/top", 77)?;
    raise(&mut shelter, &web, 200);
    drop(shelter);
    assert_eq!((low(&top)?, files.entries()?.len()), (77, 0));

    for (found, left) in [(105, 5), (77, 77)] {
        files.cgroup("/top", found)?;
        fs::write(&path, &entry)?;
        std::assert_matches!(restore_all(&files.journal)[..], [Ok(_)]);
        assert_eq!((low(&top)?, files.entries()?.len()), (left, 0));
    }
    Ok(())
}

mod long {
    use super::*;
    use trimtab_control::Knob;
    use trimtab_tests::servers::{PYTHON, Server};
    use trimtab_tests::*;

    /// The kernel shows the new `memory.high` at once, and holds its writer until it has reclaimed.
    /// Here a lease holds the writer, for 45 s.
    #[test]
    #[ignore = "needs root"]
    fn a_write_of_memory_high_that_blocks_is_not_waited_for() -> Result<()> {
        let (files, mut holder) = (Files::new()?, Server::prepare()?);
        let web = files.cgroup("/web", 0)?;
        let path = web.folder.join("memory.high");
        fs::write(&path, "65536")?;
        let hold = "import fcntl, signal, sys, time
signal.signal(signal.SIGIO, lambda *_: open('blocked', 'w'))
file = open(sys.argv[1])
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
open('held', 'w')
time.sleep(600)";
        fs::write(holder.path("hold.py"), hold)?;
        holder.spawn(&format!("{PYTHON} hold.py {}", path.display()))?;
        eventually("the lease", || Ok(holder.path("held").exists()))?;
        let before = path.metadata()?.modified()?;
        web.set_knob(Knob::MemoryHigh, Amount::At(65536))?;
        eventually("the write to block", || Ok(holder.path("blocked").exists()))?;
        assert_eq!(path.metadata()?.modified()?, before);
        Ok(())
    }
}

//! The scheduling priority of the agent's own threads. On Linux, each thread has its own.
//!
//! Nice counts only within a cgroup, and a cgroup's weight only among its siblings, so neither
//! promises a CPU on a busy node. A real-time thread runs before all of them.
#![expect(
    unsafe_code,
    reason = "nix has neither setpriority nor sched_setscheduler, and set_var is unsafe"
)]

use crate::cgroup::Tree;
use nix::errno::Errno;
use nix::libc::{self, SCHED_OTHER, SCHED_RESET_ON_FORK, SCHED_RR, c_int};
use std::cell::Cell;
use std::io;

/// The lowest real-time priorities, so that any other real-time work comes first.
#[derive(Clone, Copy)]
pub enum Rank {
    Loop = 1,
    /// It can end a loop that spins.
    Guardian = 2,
}

thread_local! {
    static RANK: Cell<Option<Rank>> = const { Cell::new(None) };
}

/// Without this, candle counts the cores in `/proc/cpuinfo` for each product of matrices, and may
/// start a thread on each.
pub const THREADS_VARIABLE: &str = "RAYON_NUM_THREADS";

/// Keeps the LSTM to the thread that runs it. It does nothing once the process has a second thread.
pub fn compute_on_one_thread() {
    if std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
        // SAFETY: no other thread is there to read the environment.
        unsafe { std::env::set_var(THREADS_VARIABLE, "1") };
    }
}

/// Gives the calling thread the lowest priority.
pub fn give_way() -> io::Result<()> {
    set_nice(19)
}

/// Makes the calling thread real-time or, with an error that says why not, gives it nice -10.
/// The threads and processes that it starts have neither.
pub fn hurry(rank: Rank) -> io::Result<()> {
    let hurried =
        check_cgroup().and_then(|()| set_policy(SCHED_RR | SCHED_RESET_ON_FORK, rank as _));
    match hurried {
        Ok(()) => RANK.set(Some(rank)),
        Err(_) => {
            drop(set_policy(SCHED_OTHER | SCHED_RESET_ON_FORK, 0).and_then(|()| set_nice(-10)))
        }
    }
    hurried
}

/// What `start` starts shares the calling thread's priority. That is for whatever it will wait for.
pub fn lend<T>(start: impl FnOnce() -> T) -> T {
    // It had the right to take this priority, and so may change the flag.
    let flag = |flag| RANK.get().map(|rank| set_policy(SCHED_RR | flag, rank as _));
    flag(0);
    let started = start();
    flag(SCHED_RESET_ON_FORK);
    started
}

/// With `CONFIG_RT_GROUP_SCHED`, a real-time thread keeps the `cpu` controller from being enabled
/// for its cgroup (`cgroup-v2.rst`, "CPU"), and services beside it may need that.
fn check_cgroup() -> io::Result<()> {
    let tree = Tree::discover().map_err(io::Error::other)?;
    let own = tree.own().map_err(io::Error::other)?;
    match tree.v1_cpu.is_some() || own.name == "/" || own.has("cpu.weight") {
        true => Ok(()),
        false => Err(io::Error::other("its cgroup has no cpu controller")),
    }
}

fn set_policy(policy: c_int, sched_priority: c_int) -> io::Result<()> {
    // SAFETY: the call only reads the structure, which outlives it.
    Errno::result(unsafe {
        libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority })
    })?;
    Ok(())
}

fn set_nice(nice: c_int) -> io::Result<()> {
    // SAFETY: the call takes three integers, and touches no memory.
    Errno::result(unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, nice) })?;
    Ok(())
}

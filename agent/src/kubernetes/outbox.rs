//! Events wait here for their turn. A later one of the same kind takes the place of an earlier.

use std::collections::BTreeMap;
use std::time::Duration;
use trimtab_workloads::kubernetes::Notice;

/// With [`super::requests`]' own pace, a node's writes stay under one a second.
const NODE: Pace = Pace { burst: 25, every: Duration::from_secs(2) };
/// client-go refills an object's allowance at this rate too.
const POD: Pace = Pace { burst: 10, every: Duration::from_mins(5) };
/// A pod can have thousands of bad annotations.
const MAX_WAITING: usize = 16;

#[derive(Clone, Copy)]
pub struct Pace {
    pub burst: u32,
    pub every: Duration,
}

/// A token bucket, kept as the time at which it will be full again.
#[derive(Clone, Copy, Default)]
pub struct Bucket(Duration);

impl Bucket {
    /// Whether it has more than `reserve` tokens.
    pub fn has(&self, reserve: u32, pace: Pace, now: Duration) -> bool {
        self.0 <= now + pace.every * (pace.burst - reserve - 1)
    }

    pub fn take(&mut self, pace: Pace, now: Duration) {
        self.0 = self.0.max(now) + pace.every;
    }
}

#[derive(Default)]
pub struct Outbox {
    waiting: Vec<Notice>,
    node: Bucket,
    pods: BTreeMap<String, Bucket>,
}

impl Outbox {
    pub fn post(&mut self, notice: Notice) {
        match self.place_of(&notice) {
            Some(at) => self.waiting[at] = notice,
            None => self.put_back(notice),
        }
    }

    /// For one that could not be sent, unless a later one has come.
    pub fn put_back(&mut self, notice: Notice) {
        let of_pod = self.waiting.iter().filter(|it| it.pod == notice.pod).count();
        if of_pod < MAX_WAITING && self.place_of(&notice).is_none() {
            self.waiting.push(notice);
        }
    }

    /// The API server never saw it, so it costs its pod nothing.
    pub fn refund(&mut self, uid: &str) {
        self.pods.entry(uid.into()).and_modify(|it| it.0 = it.0.saturating_sub(POD.every));
    }

    fn place_of(&self, new: &Notice) -> Option<usize> {
        let same =
            |it: &Notice| (&it.pod, it.reason, &it.subject) == (&new.pod, new.reason, &new.subject);
        self.waiting.iter().position(same)
    }

    /// The next that may go. Routine news comes last, and leaves half of each bucket for the rest.
    pub fn next(&mut self, now: Duration) -> Option<Notice> {
        let may_go = |notice: &Notice| {
            let has = |bucket: &Bucket, pace: Pace| {
                bucket.has(if is_routine(notice) { pace.burst / 2 } else { 0 }, pace, now)
            };
            has(&self.node, NODE) && self.pods.get(&notice.pod.uid).is_none_or(|it| has(it, POD))
        };
        let ready = self.waiting.iter().enumerate().filter(|(_, notice)| may_go(notice));
        let (at, _) = ready.min_by_key(|(_, notice)| (is_routine(notice), !notice.warning))?;
        let notice = self.waiting.remove(at);
        self.node.take(NODE, now);
        self.pods.entry(notice.pod.uid.clone()).or_default().take(POD, now);
        Some(notice)
    }

    /// Forgets the pods whose UIDs are not kept.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.waiting.retain(|notice| keep(&notice.pod.uid));
        self.pods.retain(|uid, _| keep(uid));
    }
}

/// What the control loop does by itself, and can do many times a minute.
fn is_routine(notice: &Notice) -> bool {
    super::news::ROUTINE.contains(&notice.reason)
}

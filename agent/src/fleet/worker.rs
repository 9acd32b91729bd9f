//! The fleet's thread: gives the peer the time, packets and sightings, and carries out its outputs.

use super::publish::Publisher;
use super::readiness::Readiness;
use super::room::Meter;
use super::{Cluster, News, Running, Setup, launch};
use crate::config::Scaling;
use std::collections::BTreeMap;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant, SystemTime};
use tokio::net::UdpSocket;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};
use tracing::{info, warn};
use trimtab_cluster::{Duty, Job, MAX_PACKET, Output, Peer, Sighting, TICK};
use trimtab_control::Cores;

/// For this long after a request, the status lists the members.
const LISTING: Duration = Duration::from_secs(5);

struct Served {
    duty: Duty,
    scaling: Scaling,
    readiness: Readiness,
    publisher: Option<Publisher>,
}

pub struct Worker {
    peer: Peer,
    socket: Option<UdpSocket>,
    began: Instant,
    services: BTreeMap<String, Served>,
    jobs: JoinSet<(Job, Result<(), String>)>,
    meter: Meter,
    size: u32,
    asked_at: Option<Instant>,
    news: SyncSender<News>,
    status: watch::Sender<Cluster>,
}

impl Worker {
    pub fn new(
        peer: Peer,
        socket: Option<UdpSocket>,
        news: SyncSender<News>,
        status: watch::Sender<Cluster>,
    ) -> Self {
        let (began, (services, jobs, meter, size, asked_at)) = (Instant::now(), Default::default());
        Self { peer, socket, began, services, jobs, meter, size, asked_at, news, status }
    }

    pub async fn run(
        mut self,
        mut setups: watch::Receiver<Setup>,
        mut running: watch::Receiver<BTreeMap<String, Running>>,
        mut asked: mpsc::Receiver<()>,
    ) {
        // One byte more than is allowed shows a packet to be too long.
        let (mut timer, mut packet) = (interval(TICK), [0; MAX_PACKET + 1]);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        setups.mark_changed();
        loop {
            tokio::select! {
                // A flood of packets comes last, and so starves nothing.
                biased;
                changed = setups.changed() => match changed {
                    Ok(()) => self.configure(copy(&mut setups)),
                    Err(_) => return,
                },
                Ok(()) = running.changed() => self.see(copy(&mut running)),
                Some(Ok((job, end))) = self.jobs.join_next() => {
                    self.peer.finished(self.began.elapsed(), &job, end);
                }
                _ = timer.tick() => self.tick(),
                Some(()) = asked.recv() => {
                    self.asked_at = Some(Instant::now());
                    self.peer.ask_around(self.began.elapsed());
                }
                Some(length) = receive(self.socket.as_ref(), &mut packet) => {
                    self.peer.receive(self.began.elapsed(), &packet[..length]);
                }
            }
            self.peer.take_outputs().into_iter().for_each(|output| self.carry_out(output));
        }
    }

    fn configure(&mut self, Setup { settings, cpu, services }: Setup) {
        (self.size, self.meter.offered) = (settings.size.get(), cpu);
        self.peer.configure(settings);
        self.peer.serve(services.iter().map(|(duty, _)| duty.clone()).collect());
        let mut before = std::mem::take(&mut self.services);
        for (duty, scaling) in services {
            let kept = before.remove(&duty.name).map(|it| (it.readiness, it.publisher));
            let (readiness, publisher) = kept.unwrap_or_default();
            let publisher = Publisher::renew(publisher, &duty, &scaling.outlets);
            self.services.insert(duty.name.clone(), Served { duty, scaling, readiness, publisher });
        }
    }

    fn see(&mut self, mut all: BTreeMap<String, Running>) {
        let pulses = all.values().flat_map(BTreeMap::values).flatten();
        self.peer.room = self.meter.room(Cores(pulses.map(|it| it.latest.used().0).sum()));
        for (name, Served { duty, scaling, readiness, .. }) in &mut self.services {
            let Some(running) = all.remove(name) else { continue };
            let ports: Vec<u16> = running.keys().copied().collect();
            if let Some(ready) = readiness.check(duty.host, &ports, scaling.ready.as_deref()) {
                let sight =
                    |(port, pulse)| (port, Sighting { ready: ready.contains(&port), pulse });
                self.peer.see(self.began.elapsed(), name, running.into_iter().map(sight).collect());
            }
        }
    }

    fn tick(&mut self) {
        let (now, mut failures) = (self.began.elapsed(), Vec::new());
        for (name, served) in &self.services {
            let outcome = served.publisher.as_ref().map_or_default(Publisher::outcome);
            self.peer.routed(name, outcome.in_force.as_deref());
            failures.extend(outcome.trouble.map(|why| format!("{name}: {why}.")));
        }
        if self.services.is_empty() {
            self.peer.room = self.meter.room(Cores(0.0));
        }
        self.peer.tick(now);
        let listing = self.asked_at.is_some_and(|at| at.elapsed() < LISTING);
        let status = Cluster::new(&self.peer, now, self.size, listing, failures);
        let (members, warnings) = (status.members, status.warnings.clone());
        let before = self.status.send_replace(status);
        if members != before.members {
            info!(members, size = self.size, "the member list has changed");
        }
        // A warning's figures move, so it is news only if its words are.
        let words = |text: &String| text.replace(|c: char| c.is_ascii_digit(), "");
        let is_new = |it: &&String| before.warnings.iter().all(|old| words(old) != words(it));
        warnings.iter().filter(is_new).for_each(|warning| warn!("{warning}"));
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            // One that cannot be sent is lost, which the protocol allows for.
            Output::Send(to, packet) => {
                self.socket.iter().for_each(|socket| _ = socket.try_send_to(&packet, to));
            }
            Output::Job(job) => {
                let Some(scaling) = self.services.get(&job.service).map(|it| it.scaling.clone())
                else {
                    return;
                };
                self.jobs.spawn(async move {
                    let end = launch::carry_out(&job, &scaling).await;
                    (job, end.map_err(|error| format!("{error:#}")))
                });
            }
            Output::Route(service, endpoints) => {
                let publisher = self.services.get(&service).and_then(|it| it.publisher.as_ref());
                publisher.into_iter().for_each(|publisher| publisher.publish(&endpoints));
            }
            Output::Note(service, note) => {
                super::log(&service, &note);
                self.news.try_send(News::Note(SystemTime::now(), service, note)).ok();
            }
            Output::Started(service, took) => {
                drop(self.news.try_send(News::Started(service, took)))
            }
        }
    }
}

/// The loop cannot send while a value is borrowed, so none is borrowed for long.
fn copy<T: Clone>(line: &mut watch::Receiver<T>) -> T {
    line.borrow_and_update().clone()
}

async fn receive(socket: Option<&UdpSocket>, packet: &mut [u8]) -> Option<usize> {
    socket?.recv(packet).await.ok()
}

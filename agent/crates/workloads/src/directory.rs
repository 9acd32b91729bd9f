//! Follows units and containers on a thread of its own, so that a slow manager holds up nothing.

use crate::engine::{self, Engines};
use crate::systemd::{self, Bus, Controller, Signal, Systemd};
use crate::{Error, Matches, Owner, Result, or_failed, patiently};
use futures::{FutureExt, StreamExt};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, SystemTime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use trimtab_control::{Bytes, Declared, Selector};
use wildmatch::WildMatch;

/// Events say when to look again. This is the longest between looks, in case one is missed.
const POLL: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_secs(2);
/// Events come in bunches, which get one look.
const SETTLE: Duration = Duration::from_millis(100);

/// The news that answers one carries its `token`.
pub enum Order {
    Ask { token: u64, owner: Owner },
    RaiseMemory { token: u64, unit: Owner, bytes: Bytes },
    Enable { slice: String, controller: Controller },
}

pub enum News {
    Matches(Matches),
    Declared {
        token: u64,
        answer: Result<Declared>,
    },
    /// systemd has read its units again, so what they declare may have changed.
    Reloaded,
    NotRaised {
        token: u64,
        error: Error,
    },
    NotEnabled {
        slice: String,
        error: Error,
    },
}

pub struct Directory {
    wanted: watch::Sender<Vec<Selector>>,
    orders: UnboundedSender<Order>,
    news: Receiver<News>,
    bell: UnixStream,
}

struct Post(Sender<News>, UnixStream);

impl Post {
    fn send(&self, news: News) {
        self.0.send(news).ok();
        // A full line means that the agent has been woken already.
        (&self.1).write_all(b".").ok();
    }
}

impl Directory {
    /// It connects to nothing until there is a need. The thread ends when this is dropped.
    pub fn start() -> io::Result<Self> {
        let ((wanted, selectors), (orders, inbox)) =
            (watch::channel(Vec::new()), unbounded_channel());
        let ((sender, news), (bell, ringer)) = (channel(), UnixStream::pair()?);
        [&bell, &ringer].into_iter().try_for_each(|end| end.set_nonblocking(true))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("workloads".into()).spawn(move || {
            let post = Post(sender, ringer);
            runtime.block_on(async {
                tokio::select! {
                    _ = follow_units(selectors.clone(), &post) => {}
                    _ = follow_containers(selectors, &post) => {}
                    () = serve(inbox, &post) => {}
                }
            });
        })?;
        Ok(Self { wanted, orders, news, bell })
    }

    pub fn follow(&self, selectors: Vec<Selector>) {
        self.wanted.send_replace(selectors);
    }

    pub fn order(&self, order: Order) {
        self.orders.send(order).ok();
    }

    /// Readable when there is news.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub fn take(&self) -> Vec<News> {
        while (&self.bell).read(&mut [0; 256]).is_ok_and(|length| length > 0) {}
        self.news.try_iter().collect()
    }
}

type Wanted = watch::Receiver<Vec<Selector>>;

/// Waits until there are names of this kind.
async fn wanted_names(
    wanted: &mut Wanted,
    of: fn(&[Selector]) -> Vec<String>,
) -> Option<Vec<String>> {
    wanted
        .wait_for(|selectors| !of(selectors).is_empty())
        .await
        .ok()
        .map(|selectors| of(&selectors))
}

async fn follow_units(mut wanted: Wanted, post: &Post) -> Option<()> {
    loop {
        let names = wanted_names(&mut wanted, systemd::names).await?;
        tokio::select! {
            changed = wanted.changed() => changed.ok()?,
            Err(error) = watch_units(&names, post) => {
                post.send(News::Matches(or_failed(Err(error), &names, Selector::Unit)));
                sleep(RETRY).await;
            }
        }
    }
}

async fn watch_units(names: &[String], post: &Post) -> Result<!> {
    let systemd = patiently(Systemd::connect()).await?;
    let patterns: Vec<_> = names.iter().map(|name| WildMatch::new(name)).collect();
    let mut signals = Box::pin(patiently(systemd.signals()).await?.filter(|signal| {
        std::future::ready(match signal {
            Signal::Job { unit, .. } => patterns.iter().any(|pattern| pattern.matches(unit)),
            Signal::Reloaded => {
                post.send(News::Reloaded);
                true
            }
        })
    }));
    loop {
        // The connection stops once its queue of signals is full, so they are read meanwhile.
        let (mut search, mut stale) = (Box::pin(patiently(systemd.find(names))), false);
        let matches = loop {
            tokio::select! {
                matches = &mut search => break matches?,
                Some(_) = signals.next() => stale = true,
            }
        };
        post.send(News::Matches(matches));
        if !stale {
            timeout(POLL, signals.next()).await.ok();
        }
        timeout(SETTLE, signals.by_ref().count().then(|_| sleep(SETTLE))).await.ok();
    }
}

async fn follow_containers(mut wanted: Wanted, post: &Post) -> Option<()> {
    let mut engines = Engines::default();
    loop {
        let (names, since) = (wanted_names(&mut wanted, engine::names).await?, SystemTime::now());
        let found = patiently(async {
            engines.reconnect().await?;
            engines.find(&names).await
        })
        .await;
        let answered = found.is_ok();
        post.send(News::Matches(or_failed(found, &names, Selector::Container)));
        tokio::select! {
            changed = wanted.changed() => changed.ok()?,
            () = async { engines.changed(since).await }, if answered => sleep(SETTLE).await,
            () = sleep(if answered { POLL } else { RETRY }) => {}
        }
    }
}

/// systemd's orders keep their order, and wait for no engine.
async fn serve(mut inbox: UnboundedReceiver<Order>, post: &Post) {
    let ((units, mut for_systemd), (containers, mut for_engines)) =
        (unbounded_channel(), unbounded_channel());
    let sort = async {
        while let Some(order) = inbox.recv().await {
            match order {
                Order::Ask { token, owner: Owner::Container { socket, id } } => {
                    containers.send((token, socket, id)).ok()
                }
                Order::Ask { token, owner: Owner::Pod(resources) } => {
                    post.send(News::Declared { token, answer: Ok(resources.declared()) });
                    Some(())
                }
                order => units.send(order).ok(),
            };
        }
    };
    let [engines_bus, units_bus] = [Bus::default(), Bus::default()];
    let ask_engines = futures::stream::poll_fn(|context| for_engines.poll_recv(context))
        .for_each_concurrent(8, async |(token, socket, id): (u64, String, String)| {
            post.send(News::Declared {
                token,
                answer: patiently(engine::declared(&socket, &id, &engines_bus)).await,
            });
        });
    let ask_systemd = async {
        while let Some(order) = for_systemd.recv().await {
            carry_out(order, &units_bus).await.into_iter().for_each(|news| post.send(news));
        }
    };
    tokio::select! { () = sort => {}, () = ask_engines => {}, () = ask_systemd => {} }
}

async fn carry_out(order: Order, bus: &Bus) -> Option<News> {
    match order {
        Order::Ask { token, owner: Owner::Unit { name, cgroup } } => {
            let answer = bus.ask(|it| async move { it.declared(&name, &cgroup).await }).await;
            Some(News::Declared { token, answer })
        }
        Order::RaiseMemory { token, unit: Owner::Unit { name, cgroup }, bytes } => {
            let raised =
                bus.ask(|it| async move { it.set_memory_max(&name, &cgroup, bytes).await });
            raised.await.err().map(|error| News::NotRaised { token, error })
        }
        Order::Enable { slice, controller } => {
            let name = &slice;
            let enabled = bus.ask(|it| async move { it.enable(name, controller).await }).await;
            enabled.err().map(|error| News::NotEnabled { slice, error })
        }
        Order::Ask { .. } | Order::RaiseMemory { .. } => None,
    }
}

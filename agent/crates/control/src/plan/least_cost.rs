//! ElaX's least-cost mix of scale-up and scale-out (Yang et al., equations 6 to 18).
//!
//! Its figure 9 adds two rules that its equations omit: replicas are all one size, and those that
//! run stay where they are. With them no solver is needed. The k-th replica on a node can have the
//! node's room over k, so ranking these seats gives the largest common size for every count at
//! once, and each count is then priced.
//!
//! Departure: a replica that runs may have a price too. Without one, scaling down is always
//! cheaper than scaling in, and no replica ever stops.

use super::fleet::{Bounds, Site};
use crate::units::Cores;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Sizes closer than this many cores are the same.
const SAME: f64 = 1e-9;

/// Each is for one replica.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub resize: f64,
    pub start_or_stop: f64,
    pub run: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// For each site, in order.
    pub replicas: Vec<u32>,
    pub size: Cores,
}

impl Prices {
    /// The paper gives no figures, only that scaling out costs more than scaling up.
    pub const ELAX: Self = Self { resize: 1.0, start_or_stop: 10.0, run: 0.0 };
    pub const FEWEST: Self = Self { resize: 0.0, start_or_stop: 0.0, run: 1.0 };

    /// Equation 6, for going from one count and size to another.
    pub fn of(&self, (before, old): (u32, Cores), (after, new): (u32, Cores)) -> f64 {
        let resized = if (old.0 - new.0).abs() > SAME { before.min(after) } else { 0 };
        self.resize * f64::from(resized)
            + self.start_or_stop * f64::from(before.abs_diff(after))
            + self.run * f64::from(after)
    }
}

impl Layout {
    pub fn count(&self) -> u32 {
        self.replicas.iter().sum()
    }

    pub fn total(&self) -> Cores {
        Cores(self.size.0 * f64::from(self.count()))
    }

    pub fn covers(&self, required: Cores) -> bool {
        self.total().0 >= required.0 - SAME * f64::from(self.count() + 1)
    }

    fn new(seats: &[Seat], sites: &[Site], size: Cores) -> Self {
        let mut replicas = vec![0; sites.len()];
        seats.iter().for_each(|seat| replicas[seat.site] += 1);
        Self { replicas, size }
    }
}

/// What a layout gives, negated, if that is too little; and then its price.
type Score = (Option<f64>, f64);

/// The cheapest layout that gives `required` in all, where replicas have `size` now. If there is
/// none, it is the one that gives the most.
pub fn least_cost(
    required: Cores,
    size: Cores,
    sites: &[Site],
    bounds: Bounds,
    prices: Prices,
) -> Layout {
    let now = (sites.iter().map(Site::count).sum(), size);
    let (mut taken, mut best) = (Vec::new(), None::<(Score, u32, Cores)>);
    for (count, seat) in (1..).zip(seats(sites, bounds)) {
        // Past the present count, this much of the price only rises.
        let at_least = (None, prices.of(now, (count, size)));
        if count > now.0.max(bounds.replicas.min) && best.is_some_and(|(it, ..)| it <= at_least) {
            break;
        }
        taken.push(seat);
        let share = (required.0 / f64::from(count)).max(bounds.floor.0);
        let size = Cores(share.min(seat.size));
        // In millicores, or rounding would choose between layouts that give the same.
        let given = (1e3 * size.0 * f64::from(count)).round();
        let lacking = (share > size.0 + SAME).then_some(-given);
        let score = (lacking, prices.of(now, (count, size)));
        if count <= bounds.replicas.min || best.is_none_or(|(it, ..)| score < it) {
            best = Some((score, count, size));
        }
    }
    let (_, count, size) = best.unwrap_or(((None, 0.0), 0, size));
    Layout::new(&taken[..count as usize], sites, size)
}

/// As near to `count` replicas of the full size as the bounds and the room allow.
pub fn spread(count: u32, sites: &[Site], bounds: Bounds) -> Layout {
    let running = sites.iter().map(Site::count).sum::<u32>();
    let fits = |(nth, seat): &(u32, Seat)| {
        *nth <= bounds.replicas.min
            || *nth <= count && (*nth <= running || seat.own >= bounds.ceiling.0 - SAME)
    };
    let taken = (1..).zip(seats(sites, bounds)).take_while(fits).map(|(_, seat)| seat);
    Layout::new(&Vec::from_iter(taken), sites, bounds.ceiling)
}

/// A place for one replica.
#[derive(Clone, Copy)]
struct Seat {
    site: usize,
    /// The most that it can have, and the most that it and all before it can each have.
    own: f64,
    size: f64,
}

/// The seats in use, with the first to give up last; then the free ones, the best first.
fn seats(sites: &[Site], bounds: Bounds) -> impl Iterator<Item = Seat> {
    let (max, per_node) = (bounds.replicas.max as usize, bounds.replicas.per_node);
    let share = move |site: usize, nth: u32| sites[site].room.0.max(0.0) / f64::from(nth);
    // The bits of floats that are not negative sort as the floats do.
    let rank = move |site: usize, nth: u32| {
        let (share, ready) = (share(site, nth), nth <= sites[site].ready);
        (share.min(bounds.ceiling.0).to_bits(), ready, share.to_bits(), Reverse((nth, site)))
    };
    let held = |site: usize| sites[site].count().min(per_node);
    let mut ranked: Vec<_> =
        (0..sites.len()).flat_map(|at| (1..=held(at)).map(move |nth| rank(at, nth))).collect();
    ranked.sort_unstable_by(|a, b| b.cmp(a));
    let after = move |site: usize, nth: u32| {
        (nth < per_node && share(site, nth + 1) >= bounds.floor.0 - SAME)
            .then(|| rank(site, nth + 1))
    };
    let mut free: BinaryHeap<_> = (0..sites.len()).filter_map(|at| after(at, held(at))).collect();
    let free = std::iter::from_fn(move || {
        let best @ (.., Reverse((nth, site))) = free.pop()?;
        free.extend(after(site, nth));
        Some(best)
    });
    ranked.into_iter().chain(free).take(max).scan(
        f64::MAX,
        |size, (own, .., Reverse((_, site)))| {
            let own = f64::from_bits(own);
            *size = size.min(own);
            Some(Seat { site, own, size: *size })
        },
    )
}

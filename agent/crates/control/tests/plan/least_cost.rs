use crate::{BOUNDS, site};
use good_lp::{Expression, ProblemVariables, Solution, SolverModel, constraint, microlp, variable};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use trimtab_control::plan::{Bounds, Prices, Site, least_cost, spread};
use trimtab_control::{Cores, Replicas};

#[test]
fn figure_9_becomes_five_replicas_of_seventy_percent() {
    let sites = [site(1.6, 2), site(3.0, 1)];
    let layout = least_cost(Cores(3.5), Cores(0.5), &sites, BOUNDS, Prices::ELAX);
    assert_eq!((layout.replicas, layout.size), (vec![2, 3], Cores(0.7)));
}

#[test]
fn it_scales_up_before_out() {
    let sites = [site(1.6, 2), site(3.0, 1)];
    let layout = least_cost(Cores(2.25), Cores(0.5), &sites, BOUNDS, Prices::ELAX);
    assert_eq!((layout.replicas, layout.size), (vec![2, 1], Cores(0.75)));
}

#[test]
fn too_little_room_gives_all_that_there_is_with_the_fewest_replicas() {
    let layout =
        least_cost(Cores(9.0), Cores(1.0), &[site(2.0, 1), site(1.0, 0)], BOUNDS, Prices::FEWEST);
    assert_eq!((layout.replicas, layout.size), (vec![2, 1], Cores(1.0)));
    assert_eq!(least_cost(Cores(1.0), Cores(1.0), &[], BOUNDS, Prices::FEWEST).count(), 0);
}

#[test]
fn a_replica_that_is_still_starting_is_the_first_to_go() {
    let sites = [site(1.0, 1), Site { starting: 1, ..site(8.0, 0) }];
    assert_eq!(spread(1, &sites, BOUNDS).replicas, [1, 0]);
}

#[test]
fn a_spread_keeps_to_the_bounds_and_to_the_room() {
    let sites = [site(2.5, 0), site(100.0, 0)];
    assert_eq!(spread(0, &sites, BOUNDS).count(), BOUNDS.replicas.min);
    assert_eq!(spread(u32::MAX, &sites, BOUNDS).replicas, [2, BOUNDS.replicas.per_node]);
}

struct Case {
    required: f64,
    size: f64,
    sites: Vec<Site>,
    bounds: Bounds,
    prices: Prices,
}

impl Case {
    /// Some require exactly what they have in each replica, so that no resize is needed.
    fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let (nodes, per_node) = (random.random_range(1..=3), random.random_range(2..=3));
        let any = |_| site(random.random_range(0.4..3.0), random.random_range(0..=2));
        let sites = (0..nodes).map(any).collect();
        let size = random.random_range(0.2..1.0);
        let times = random.random_range(1.0..6.0_f64);
        let required = size * if seed.is_multiple_of(3) { times.floor() } else { times };
        let replicas =
            Replicas { min: random.random_range(1..=2), max: random.random_range(4..=8), per_node };
        let [resize, start_or_stop, run] =
            [4, 12, 20].map(|most| f64::from(random.random_range(0..most)));
        let prices =
            Prices { resize, start_or_stop, run: if seed.is_multiple_of(2) { 0.0 } else { run } };
        Self { required, size, sites, bounds: Bounds { replicas, ..BOUNDS }, prices }
    }

    /// ElaX's programme, made linear by bounds of one core, with the two rules of its figure 9.
    /// Each container that a node could hold has a variable for being on, its size, and its change.
    fn optimum(&self) -> Option<f64> {
        let (Bounds { replicas, floor, ceiling }, mut all) = (self.bounds, ProblemVariables::new());
        let (common, grows) =
            (all.add(variable().clamp(floor.0, ceiling.0)), all.add(variable().binary()));
        let (mut count, mut total, mut cost) = <(Expression, Expression, Expression)>::default();
        let mut rules = Vec::new();
        for site in &self.sites {
            let mut held = Expression::default();
            for nth in 0..replicas.per_node {
                let [on, changed] = [(); 2].map(|()| all.add(variable().binary()));
                let size = all.add(variable().min(0));
                rules.extend([constraint!(size <= on), constraint!(size <= common)]);
                rules.push(constraint!(size >= common - 1 + on));
                if nth < site.ready {
                    rules.push(constraint!(size - self.size <= changed + 1 - on));
                    rules.push(constraint!(self.size - size <= changed + 1 - on));
                    rules.push(constraint!(on >= grows));
                    cost += self.prices.resize * changed + self.prices.start_or_stop * (1 - on);
                } else {
                    rules.push(constraint!(on <= grows));
                    cost += self.prices.start_or_stop * on;
                }
                (count, held, cost) = (count + on, held + size, cost + self.prices.run * on);
            }
            total += held.clone();
            rules.push(constraint!(held <= site.room.0));
        }
        rules.extend([
            count.clone().geq(f64::from(replicas.min)),
            count.leq(f64::from(replicas.max)),
            total.eq(self.required),
        ]);
        let solution = all.minimise(cost.clone()).using(microlp).with_all(rules).solve();
        Some(solution.ok()?.eval(cost))
    }
}

#[test]
fn the_plan_equals_a_milp_solvers_optimum() {
    let mut feasible = 0;
    for seed in 0..300 {
        let case @ Case { required, size, bounds, prices, .. } = &Case::new(seed);
        let layout = least_cost(Cores(*required), Cores(*size), &case.sites, *bounds, *prices);
        let before = (case.sites.iter().map(Site::count).sum(), Cores(*size));
        let enough = layout.covers(Cores(*required)) && layout.count() >= bounds.replicas.min;
        let ours = enough.then(|| prices.of(before, (layout.count(), layout.size)));
        assert_eq!(ours, case.optimum().map(f64::round), "seed {seed}: {layout:?}");
        for (site, count) in case.sites.iter().zip(&layout.replicas) {
            assert!(f64::from(*count) * layout.size.0 <= site.room.0 + 1e-6, "seed {seed}");
        }
        feasible += u32::from(enough);
    }
    println!("{feasible} of 300 cases are feasible");
    assert!((100..290).contains(&feasible));
}

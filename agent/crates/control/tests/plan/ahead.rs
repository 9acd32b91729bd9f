use crate::{BOUNDS, Rig, site};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use trimtab_control::plan::{Ahead, Basis, Health, Sizing};
use trimtab_control::{Cause, Cores, Limit, State};

/// After a quarter of an hour at this rate.
fn settled(ready: u32, rate: f64) -> Rig<Ahead> {
    let mut rig = Rig::new(Ahead::default(), ready);
    assert_eq!(rig.run(900, rate).count(), ready);
    rig
}

#[test]
fn a_rise_that_the_ceiling_covers_adds_no_replica() {
    let mut rig = settled(1, 200.0);
    rig.health = Health::Throttled;
    assert_eq!(rig.run(30, 600.0).count(), 1);
}

#[test]
fn a_binding_ceiling_orders_all_that_arrivals_need_at_once() {
    let mut rig = settled(1, 500.0);
    rig.health = Health::Short;
    let plan = rig.run(1, 3000.0);
    assert_eq!(plan.replicas, [3, 1]);
    assert_eq!(
        plan.basis.to_string(),
        "its replicas are at their ceiling; it needs 2.98 cores, and a replica carries 0.80 cores"
    );
}

#[test]
fn a_service_that_saturates_under_its_ceiling_is_not_squeezed_again() {
    let mut rig = settled(1, 300.0);
    (rig.health, rig.threads) = (Health::Short, 0.5);
    assert_eq!(rig.run(1, 500.0).count(), 2);
    rig.run(30, 500.0);
    (rig.health, rig.sites[0].ready) = (Health::Meeting, 2);
    assert_eq!(rig.run(1800, 500.0).count(), 2);
}

#[test]
fn a_forecast_rise_is_reserved_for_and_then_given_up() {
    let mut rig = settled(1, 500.0);
    rig.expect(2000.0);
    let plan = rig.run(1, 500.0);
    assert!(plan.count() == 3 && matches!(plan.basis, Basis::Forecast { .. }), "{plan:?}");
    let Sizing::Follow { reserve: Some(Cores(reserve)) } = plan.sizing else { panic!("{plan:?}") };
    assert!((reserve - 2.0 / 3.0).abs() < 0.01);
    rig.expect(500.0);
    let plan = rig.run(300, 500.0);
    assert_eq!((plan.count(), plan.sizing), (1, Sizing::Follow { reserve: None }));
}

#[test]
fn no_forecast_takes_it_below_present_need_or_outside_its_bounds() {
    let (mut random, mut rig) = (SmallRng::seed_from_u64(7), Rig::new(Ahead::default(), 8));
    for _ in 0..2000 {
        let rate = random.random_range(0.0..8000.0);
        rig.expect([0.0, rate / 10.0, 1e12, f64::INFINITY, f64::NAN][random.random_range(0..5)]);
        let plan = rig.run(1, rate);
        assert!(f64::from(plan.count()) * plan.size.0 >= rate / 1e3, "{rate}: {plan:?}");
        assert!(plan.count() <= BOUNDS.replicas.max && plan.size <= BOUNDS.ceiling, "{plan:?}");
    }
}

#[test]
fn slowness_that_is_not_shortage_adds_nothing_and_takes_nothing() {
    let mut rig = settled(2, 1200.0);
    (rig.health, rig.compliance) =
        (Health::of(State::Breaching, Some(&Cause::Dependency)), Some(9.0));
    for rate in [1200.0, 100.0] {
        let plan = rig.run(900, rate);
        assert_eq!((plan.count(), plan.basis), (2, Basis::NotShortage));
    }
    let ceiling = Cause::Ceiling(Limit::At(BOUNDS.ceiling));
    assert_eq!(Health::of(State::Breaching, Some(&ceiling)), Health::Short);
}

#[test]
fn replicas_stop_only_after_a_while_and_on_good_evidence() {
    let mut rig = settled(3, 2000.0);
    assert_eq!(rig.run(60, 100.0).count(), 3);
    rig.health = Health::Unknown;
    let plan = rig.run(600, 100.0);
    assert_eq!((plan.count(), plan.basis), (3, Basis::Unproven));
    rig.health = Health::Meeting;
    assert_eq!(rig.run(1, 100.0).count(), 1);
}

#[test]
fn a_replica_leaves_a_node_that_has_no_room_left() {
    let mut rig = settled(2, 1200.0);
    rig.sites = vec![site(0.2, 1), site(4.0, 1)];
    assert_eq!(rig.run(1, 1200.0).replicas, [0, 2]);
    rig.sites[1] = site(1.0, 1);
    std::assert_matches!(rig.run(1, 1200.0).basis, Basis::Full { .. });
}

#[test]
fn a_cramped_replica_is_replaced_even_while_the_service_is_short() {
    let mut rig = settled(3, 2000.0);
    (rig.sites, rig.health) = (vec![site(0.2, 2), site(4.0, 1)], Health::Short);
    let plan = rig.run(1, 2000.0);
    assert!(plan.replicas[0] == 0 && plan.count() >= 3, "{plan:?}");
}

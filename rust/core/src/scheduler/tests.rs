//! The order of work, seen through the engine.

use crate::{Engine, EnvelopeSetup, Job, PerArm, Rounds, Setup, StopReason};

const RUNGS: [f64; 4] = [1.0, 3.0, 9.0, 27.0];

fn learned(arms: u32) -> Setup {
    Setup::new(
        (0..arms).map(f64::from).collect::<Vec<_>>(),
        RUNGS.into(),
        0.001,
    )
}

fn given(arms: u32) -> Setup {
    let envelope = EnvelopeSetup::PowerLaw {
        g: PerArm::Same(0.3),
        alpha: 1.0,
        guessed: false,
    };
    Setup {
        envelope,
        ..learned(arms)
    }
}

/// The last arm is best. Returns the stopped search.
fn run(setup: Setup, batch: usize) -> Engine {
    let arms = setup.capacity.len() as f64;
    let score = |job: &Job| f64::from(job.arm) / arms * (1.0 - 0.3 / RUNGS[job.rung as usize]);
    let mut engine = Engine::new(setup).unwrap();
    while engine.stop_reason().is_none() {
        let ids: Vec<u32> = engine.ask(batch).collect();
        assert!(!ids.is_empty());
        let scores: Vec<f64> = ids
            .iter()
            .map(|&id| score(&engine.jobs()[id as usize]))
            .collect();
        engine.tell(&ids, &scores, None).unwrap();
    }
    engine
}

#[test]
fn every_scheduler_finds_the_best_and_repeats_no_work() {
    let rounds = Setup {
        rounds: Some(Rounds::default()),
        monotone_from: Some(RUNGS[0]),
        ..given(200)
    };
    for setup in [given(200), learned(200), rounds] {
        for batch in [1, 16] {
            let engine = run(setup.clone(), batch);
            assert_eq!(
                (engine.stop_reason(), engine.best()),
                (Some(StopReason::Certified), Some(199))
            );
            let mut work: Vec<_> = engine.jobs().iter().map(Job::work).collect();
            work.sort_unstable();
            assert!(work.windows(2).all(|pair| pair[0] != pair[1]));
            let cost = engine.summary().cost / (200.0 * 27.0);
            assert!(
                cost < 0.5,
                "{cost} for {:?} with ask({batch})",
                setup.envelope
            );
        }
    }
}

#[test]
fn only_the_audit_serves_an_arm_that_its_first_score_rules_out() {
    let engine = run(given(1000), 1);
    let audited = engine.summary().audited;
    let late = engine.jobs().iter().skip(1000);
    let mut hopeless = late.filter(|job| job.arm < 900 && job.rung > 0);
    assert!(!audited.is_empty() && hopeless.all(|job| audited.contains(&job.arm)));
}

#[test]
fn a_budget_is_kept_and_finishes_an_arm() {
    for setup in [given(500), learned(500)] {
        for budget in [30.0, 100.0] {
            let engine = run(
                Setup {
                    budget: Some(budget),
                    ..setup.clone()
                },
                4,
            );
            assert_eq!(engine.stop_reason(), Some(StopReason::Budget));
            assert!(engine.summary().cost <= budget);
            assert!(engine.jobs().iter().any(|job| job.rung == 3));
        }
    }
}

#[test]
fn a_prior_orders_the_first_jobs() {
    for setup in [given(100), learned(100)] {
        let prior = Some(setup.capacity.clone());
        let mut engine = Engine::new(Setup { prior, ..setup }).unwrap();
        engine.ask(3);
        assert!(engine.jobs().iter().map(|job| job.arm).eq([99, 98, 97]));
    }
}

//! The hand-over between a run and its future, in every interleaving that loom can find.

#[path = "../../../src/backend/handover.rs"]
#[allow(dead_code, reason = "the models use a part")]
mod handover;

use std::future::poll_fn;
use std::task::{Poll, Waker};

use loom::sync::atomic::{AtomicBool, Ordering};
use loom::sync::{self, Arc};
use loom::thread;

use self::handover::{Handover, Polled};

/// The flight and the result are both one `Arc`, so loom fails any model that leaks either.
type Token = Arc<()>;

fn retire(handover: &Handover<Token, Token>, device_done: &AtomicBool) -> bool {
    handover.land(|_, _| device_done.load(Ordering::Acquire)).map(|flight| handover.complete(flight)).is_some()
}

/// One thread launches, plays the device, and then the reactor. It returns whether it was the one to land.
fn launch(handover: &Arc<Handover<Token, Token>>, token: Token) -> (Arc<AtomicBool>, thread::JoinHandle<bool>) {
    let device_done = Arc::new(AtomicBool::new(false));
    let (handover, done) = (handover.clone(), device_done.clone());
    let reactor = thread::spawn(move || {
        handover.launch(token);
        done.store(true, Ordering::Release);
        retire(&handover, &done)
    });
    (device_done, reactor)
}

#[test]
fn exactly_one_party_lands_and_no_wake_up_is_lost() {
    loom::model(|| {
        let handover = Arc::new(Handover::new(true));
        let (device_done, reactor) = launch(&handover, Token::default());
        let (mut landed_here, mut looks) = (false, 0);
        loom::future::block_on(poll_fn(|context| {
            landed_here |= retire(&handover, &device_done);
            looks += 1;
            match handover.poll(context.waker(), looks < 3) {
                Polled::Ready(result) => return Poll::Ready(result),
                Polled::Watching => context.waker().wake_by_ref(),
                Polled::Sleeping { .. } => {}
            }
            Poll::Pending
        }));
        assert_ne!(landed_here, reactor.join().unwrap());
    });
}

#[test]
fn a_dropped_future_frees_the_run_once_the_device_is_done_and_no_sooner() {
    loom::model(|| {
        let (handover, token) = (Arc::new(Handover::new(true)), Token::default());
        let (device_done, reactor) = launch(&handover, token.clone());
        handover.abandon();
        assert!(Arc::strong_count(&token) == 2 || device_done.load(Ordering::Acquire));
        assert!(reactor.join().unwrap());
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

/// The reactor passes over a flight that is watched. So when the future stops watching, either it must say that it left
/// one flying, or the launcher must hear that nobody is watching.
#[test]
fn the_reactor_hears_of_every_flight_that_is_not_watched() {
    let fall_asleep = |handover: &Handover<Token, Token>| {
        matches!(handover.poll(Waker::noop(), false), Polled::Sleeping { left_flying: true })
    };
    for stop_watching in [fall_asleep, Handover::abandon] {
        loom::model(move || {
            let handover = Arc::new(Handover::new(true));
            let launcher = thread::spawn({
                let handover = handover.clone();
                move || !handover.launch(Token::default())
            });
            handover.poll(Waker::noop(), true);
            let told_by_future = stop_watching(&handover);
            assert_ne!(told_by_future, launcher.join().unwrap());
            assert!(handover.land(|_, watched| !watched).is_some());
        });
    }
}

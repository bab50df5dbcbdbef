//! The hand-over between a run and its future, in every interleaving that loom can find.

#[path = "../../../src/backend/completion_slot.rs"]
#[allow(dead_code, reason = "the models use a part")]
mod completion_slot;

use std::future::poll_fn;
use std::task::{Poll, Waker};

use loom::sync::atomic::{AtomicBool, Ordering};
use loom::sync::{self, Arc};
use loom::thread;

use self::completion_slot::{CompletionSlot, Polled};

/// The flight and the result are both one `Arc`, so loom fails any model that leaks either.
type Token = Arc<()>;

fn retire(slot: &CompletionSlot<Token, Token>, device_done: &AtomicBool) -> bool {
    slot.take_if(|_, _| device_done.load(Ordering::Acquire)).map(|active| slot.complete(active)).is_some()
}

/// One thread launches, plays the device, and then the reactor. It returns whether it was the one to take the run.
fn launch(slot: &Arc<CompletionSlot<Token, Token>>, token: Token) -> (Arc<AtomicBool>, thread::JoinHandle<bool>) {
    let device_done = Arc::new(AtomicBool::new(false));
    let (slot, done) = (slot.clone(), device_done.clone());
    let reactor = thread::spawn(move || {
        slot.launch(token);
        done.store(true, Ordering::Release);
        retire(&slot, &done)
    });
    (device_done, reactor)
}

#[test]
fn exactly_one_party_lands_and_no_wake_up_is_lost() {
    loom::model(|| {
        let slot = Arc::new(CompletionSlot::new(true));
        let (device_done, reactor) = launch(&slot, Token::default());
        let (mut taken_here, mut looks) = (false, 0);
        loom::future::block_on(poll_fn(|context| {
            taken_here |= retire(&slot, &device_done);
            looks += 1;
            match slot.poll(context.waker(), looks < 3) {
                Polled::Ready(result) => return Poll::Ready(result),
                Polled::Watching => context.waker().wake_by_ref(),
                Polled::Sleeping { .. } => {}
            }
            Poll::Pending
        }));
        assert_ne!(taken_here, reactor.join().unwrap());
    });
}

#[test]
fn a_dropped_future_frees_the_run_once_the_device_is_done_and_no_sooner() {
    loom::model(|| {
        let (slot, token) = (Arc::new(CompletionSlot::new(true)), Token::default());
        let (device_done, reactor) = launch(&slot, token.clone());
        slot.abandon();
        assert!(Arc::strong_count(&token) == 2 || device_done.load(Ordering::Acquire));
        assert!(reactor.join().unwrap());
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

/// The reactor passes over a flight that is watched. So when the future stops watching, either it must say that it left
/// one on the device, or the launcher must hear that nobody is watching.
#[test]
fn the_reactor_hears_of_every_flight_that_is_not_watched() {
    let fall_asleep = |slot: &CompletionSlot<Token, Token>| {
        matches!(slot.poll(Waker::noop(), false), Polled::Sleeping { needs_reactor: true })
    };
    for stop_watching in [fall_asleep, CompletionSlot::abandon] {
        loom::model(move || {
            let slot = Arc::new(CompletionSlot::new(true));
            let launcher = thread::spawn({
                let slot = slot.clone();
                move || !slot.launch(Token::default())
            });
            slot.poll(Waker::noop(), true);
            let told_by_future = stop_watching(&slot);
            assert_ne!(told_by_future, launcher.join().unwrap());
            assert!(slot.take_if(|_, watched| !watched).is_some());
        });
    }
}

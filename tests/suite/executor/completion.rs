//! The hand-over between a run and its future, in every interleaving that loom can find.

#[path = "../../../src/backend/slot.rs"]
#[allow(dead_code, reason = "the models use a part")]
mod slot;

use std::future::poll_fn;
use std::task::Poll;

use loom::sync::atomic::{AtomicBool, Ordering};
use loom::sync::{self, Arc};
use loom::thread;

use self::slot::{Polled, Slot};

/// The flight and the result are both one `Arc`, so loom fails any model that leaks either.
type Token = Arc<()>;

fn retire(slot: &Slot<Token, Token>, device_done: &AtomicBool) -> bool {
    slot.land(|_, _| device_done.load(Ordering::Acquire)).map(|flight| slot.complete(flight)).is_some()
}

/// One thread launches, plays the device, and then the reactor. It returns whether it was the one to land.
fn launch(slot: &Arc<Slot<Token, Token>>, token: Token) -> (Arc<AtomicBool>, thread::JoinHandle<bool>) {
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
        let slot = Arc::new(Slot::new(true));
        let (device_done, reactor) = launch(&slot, Token::default());
        let (mut landed_here, mut looks) = (false, 0);
        loom::future::block_on(poll_fn(|context| {
            landed_here |= retire(&slot, &device_done);
            looks += 1;
            match slot.poll(context.waker(), looks < 3) {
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
        let (slot, token) = (Arc::new(Slot::new(true)), Token::default());
        let (device_done, reactor) = launch(&slot, token.clone());
        slot.abandon();
        assert!(Arc::strong_count(&token) == 2 || device_done.load(Ordering::Acquire));
        assert!(reactor.join().unwrap());
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

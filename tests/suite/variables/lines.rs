//! The order in which requests get their variables, in every interleaving that loom can find.

#[path = "../../../src/executor/turn/lines.rs"]
#[allow(dead_code, reason = "the models use a part")]
mod protocol;

use loom::sync::{self, Arc, Mutex};
use loom::thread;

use self::protocol::Access::{Read, Snapshot, Write};
use self::protocol::{End, Granted, Lines, Ticket, Wanted};

/// A request's name and claims. A writer appends its name to each variable.
type Request = (char, Vec<Wanted>);

#[derive(Default)]
struct World {
    lines: Lines<String, Request>,
    /// What each request was given.
    seen: Mutex<Vec<(char, Vec<String>)>>,
}

impl World {
    fn new<const N: usize>() -> (Arc<Self>, [u64; N]) {
        let world = Self::default();
        let ids = [(); N].map(|()| world.lines.add(String::new()));
        (Arc::new(world), ids)
    }

    /// Runs each to its end, as the thread that ends a wait does.
    fn run(&self, granted: Granted<String, Request>) {
        for ((name, claims), values) in granted {
            self.seen.lock().unwrap().push((name, values.clone()));
            let held = claims.into_iter().zip(values).filter(|((_, access), _)| *access != Snapshot);
            let left = held.map(|((id, access), value)| (id, (access == Write).then(|| format!("{value}{name}"))));
            self.run(self.lines.leave(left));
        }
    }

    /// Returns the ticket, if it joined the lines.
    fn submit(&self, name: char, claims: &[Wanted]) -> Option<Ticket> {
        self.submit_at(End::Back, name, claims)
    }

    fn submit_at(&self, end: End, name: char, claims: &[Wanted]) -> Option<Ticket> {
        let request = (name, claims.to_vec());
        let (ticket, granted) = match self.lines.try_enter(claims) {
            Some(values) => (None, vec![(request, values)]),
            None => {
                let (ticket, granted) = self.lines.enter(end, claims.to_vec(), request);
                (Some(ticket), granted)
            }
        };
        self.run(granted);
        ticket
    }

    fn seen_by(&self, name: char) -> Vec<String> {
        self.seen.lock().unwrap().iter().find(|seen| seen.0 == name).expect("it was granted").1.clone()
    }

    /// It fails unless every request has left.
    fn last_value(&self, id: u64) -> String {
        self.lines.try_enter(&[(id, Write)]).unwrap().remove(0)
    }
}

fn beside<T: 'static>(world: &Arc<World>, work: impl FnOnce(&World) -> T + 'static) -> thread::JoinHandle<T> {
    let world = world.clone();
    thread::spawn(move || work(&world))
}

#[test]
fn writers_of_two_variables_never_deadlock_and_a_reader_sees_each_whole() {
    loom::model(|| {
        let (world, [x, y]) = World::new();
        let other = beside(&world, move |world| world.submit('a', &[(x, Write), (y, Write)]));
        world.submit('b', &[(y, Write), (x, Write)]);
        world.submit('r', &[(x, Read), (y, Snapshot)]);
        other.join().unwrap();

        let (seen, last) = (world.seen_by('r'), world.last_value(x));
        assert!(seen[0] == seen[1] && seen[0].contains('b') && last.starts_with(&seen[0]), "{seen:?}");
        assert!(last == world.last_value(y) && ["ab", "ba"].contains(&&*last), "{last}");
    });
}

#[test]
fn a_writer_waits_for_earlier_readers_and_later_readers_wait_for_it() {
    loom::model(|| {
        let (world, [x]) = World::new();
        let readers = [(); 2].map(|()| world.lines.try_enter(&[(x, Read)]).expect("readers go side by side"));
        assert!(world.submit('w', &[(x, Write)]).is_some());
        let leaving = readers.map(|_| beside(&world, move |world| world.run(world.lines.leave([(x, None)]))));
        world.submit('r', &[(x, Read)]);
        leaving.into_iter().for_each(|reader| reader.join().unwrap());
        assert_eq!((world.seen_by('r'), world.last_value(x)), (vec!["w".into()], "w".into()));
    });
}

#[test]
fn a_request_is_either_withdrawn_or_granted_and_those_behind_it_go_on() {
    loom::model(|| {
        let (world, [x, y]) = World::new();
        world.lines.try_enter(&[(x, Write)]).unwrap();
        let ticket = world.submit('a', &[(x, Write), (y, Write)]).unwrap();
        world.submit('b', &[(y, Write)]).unwrap();
        let writer = beside(&world, move |world| world.run(world.lines.leave([(x, Some(String::new()))])));
        let is_withdrawn = world.lines.withdraw(ticket).map(|(_, granted)| world.run(granted)).is_some();
        writer.join().unwrap();
        assert_eq!([x, y].map(|id| world.last_value(id)), if is_withdrawn { ["", "b"] } else { ["a", "ab"] });
    });
}

#[test]
fn a_request_at_the_front_goes_next_and_the_others_keep_their_order() {
    loom::model(|| {
        let (world, [x, y]) = World::new();
        world.lines.try_enter(&[(x, Write)]).unwrap();
        let ticket = world.submit('a', &[(x, Write)]).unwrap();
        world.submit('b', &[(x, Write), (y, Write)]).unwrap();
        world.submit('c', &[(x, Write)]).unwrap();
        let front = beside(&world, move |world| world.submit_at(End::Front, 'f', &[(x, Write)]));
        world.run(world.lines.withdraw(ticket).unwrap().1);
        front.join().unwrap();
        world.run(world.lines.leave([(x, Some(String::new()))]));
        assert_eq!([x, y].map(|id| world.last_value(id)), ["fbc", "b"]);
    });
}

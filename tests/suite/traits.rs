//! The auto and derived traits that users rely on, which the listing of the API leaves out. Compiling is the test.

use std::error::Error as StdError;
use std::fmt::Debug;
use std::hash::Hash;

use futures::stream;
use sparsedag::*;

macro_rules! assert_implement {
    ($($ty:ty),+ => $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: Debug + Send + Sync + Unpin + 'static + $($bounds)+>() {}
            $(check::<$ty>();)+
        };
    };
}

assert_implement!(Executor, Builder, Plan, PlanOptions, Op, Dag, GatherOptions, io::Reader => Clone);
assert_implement!(Triplets<f32>, Coo<f32>, Csr<f32>, Csc<f32>, Array<f32>, Dense<f32>, Scalar<f32> => Clone);
assert_implement!(Host<Coo<f32>>, custom::Column, custom::Results => Clone);
assert_implement!(Variable<Dense<f32>>, LiveMatrix<f32>, LiveSnapshot<f32>, Batch<f32>, LiveInput<f32> => Clone);
assert_implement!(Stats, PlanSummary, Profile, Span, custom::Capacity => Clone + Eq);
assert_implement!(Input<Coo<f32>>, Node<Coo<f32>>, Output<Coo<f32>>, LevelGroups, E4M3, E5M2 => Copy);
assert_implement!(custom::Argument, custom::DeviceArray, custom::Launch, custom::Operand => Copy);
assert_implement!(Bound, Shape, DType, Key, Edge, Fault, Memory, io::ErrorKind => Copy + Eq + Hash);
assert_implement!(Backend, Mode, Priority, Shutdown => Copy + Eq + Hash);
assert_implement!(Binary, Diagonal, Reduce, Replacement, Scan, Triangle, Unary => Copy + Eq + Hash);
assert_implement!(Graph, Builder, PlanOptions, GatherOptions, io::Reader => Default);
assert_implement!(Outputs, Lent<f32> => Sized);
assert_implement!(Run, Running, Call<Coo<f32>> => Future);
assert_implement!(Error, Cause => StdError + Clone + PartialEq);
assert_implement!(Refused, io::Error => StdError);

#[expect(dead_code, reason = "compiling it is the test")]
fn futures_can_be_spawned(executor: &Executor, graph: &Graph, plan: &Plan, matrix: &Coo<f32>) {
    fn sent(_: impl Send) {}
    fn spawned(_: impl Send + 'static) {}
    sent((executor.compile(graph), executor.compile_with(graph, PlanOptions::new()), executor.trim()));
    spawned((executor.add(matrix, matrix), executor.upload(matrix), matrix.to_host()));
    spawned((executor.variable(matrix), executor.live_matrix(&Csr::<f32>::from_entries((0, 0), []).unwrap())));
    spawned((executor.shutdown(Shutdown::Drain), plan.map(stream::iter([()]), |run, ()| run)));
}

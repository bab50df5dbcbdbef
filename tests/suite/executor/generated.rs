//! Loading generated kernels: when it happens, how many stay, and what a driver's refusal says.

use futures::future::try_join_all;
use futures::{FutureExt, StreamExt, stream};
use sparsedag::{Array, Bound, Error, Executor, Graph, Input, Output, Plan, Result};

use super::child::{child, is_child, run_child};
use crate::support::Rig;

on_every_backend!(a_plan_shows_its_kernels);
on_the_gpu!(
    no_poll_waits_for_the_compiler,
    an_isolated_refusal_says_what_to_do,
    an_isolated_process_can_exit_while_it_compiles
);
mod large_numbers_of_plans_keep_few_kernels {
    // The cache is the card's, and no launch differs by mode.
    #[test]
    #[ignore = "needs a GPU"]
    fn cuda_graph() {
        crate::support::Rig::test(sparsedag::Backend::Cuda, sparsedag::Mode::Graph, super::many_plans);
    }
}

type Numbers = Array<u32>;

/// A literal is part of a kernel's text, so each of these has a kernel of its own.
async fn adding(executor: &Executor, literal: u32) -> Result<(Plan, Input<Numbers>, Output<Numbers>)> {
    let mut graph = Graph::new();
    let x = graph.input::<Numbers>("x", Bound::array(10));
    let sum = graph.eval(x + literal)?;
    let sum = graph.named("shifted", sum)?;
    let sum = graph.output("sum", sum)?;
    Ok((executor.compile(&graph).await?, x, sum))
}

async fn check((plan, x, sum): &(Plan, Input<Numbers>, Output<Numbers>), literal: u32) {
    let outputs = plan.run().bind(*x, &Array::new(vec![1, 2]).unwrap()).to_host().await.unwrap();
    assert_eq!(outputs.host(*sum).unwrap().as_slice(), [literal + 1, literal + 2]);
}

async fn a_plan_shows_its_kernels(rig: Rig) {
    let kernels = adding(&rig, 0xabcde).await.unwrap().0.ptx();
    assert_eq!(Vec::from_iter(kernels.iter().map(|kernel| &kernel.label)), ["shifted"]);
    let (header, kernel) = kernels[0].ptx.split_once(".entry").unwrap();
    assert!(header.starts_with(".version 8.4") && kernel.contains("0xabcde"), "{kernel}");
}

/// Compiling a kernel takes thousands of times as long as returning from a poll.
async fn no_poll_waits_for_the_compiler(rig: Rig) {
    let literal = 0x1234_0000 + rig.mode as u32;
    let mut compiling = Box::pin(adding(&rig, literal));
    assert!((&mut compiling).now_or_never().is_none());
    check(&compiling.await.unwrap(), literal).await;

    let x = Array::new(vec![1u32]).unwrap();
    let call = || rig.call_with(&x, literal + 2, |graph, x, literal| graph.eval(x + literal));
    drop(call());
    for sum in try_join_all((0..8).map(|_| call())).await.unwrap() {
        assert_eq!(sum.to_host().await.unwrap().as_slice(), [literal + 3]);
    }
}

async fn many_plans(rig: Rig) {
    if !is_child() {
        return run_child(&mut child());
    }
    let kept = adding(&rig, 0).await.unwrap();
    let serve = async |literal| {
        check(&adding(&rig, literal).await.unwrap(), literal).await;
        assert!(rig.stats().generated_kernels < 256 + 50);
    };
    stream::iter(1..350).for_each_concurrent(8, serve).await;
    check(&kept, 0).await;
    serve(1).await;
}

async fn an_isolated_refusal_says_what_to_do(rig: Rig) {
    if !is_child() {
        return run_child(child().env("CUDA_DISABLE_PTX_JIT", "1").env("CUDA_CACHE_DISABLE", "1"));
    }
    let x = Array::new(vec![1u32]).unwrap();
    let call = || rig.call(&x, |graph, x| graph.eval(x + 1));
    for error in [adding(&rig, 1).await.map(drop), call().await.map(drop), call().await.map(drop)] {
        let Err(Error::Unavailable(message)) = error else { panic!("{error:?}") };
        assert!(message.contains("CUDA_DISABLE_PTX_JIT") && message.contains("Backend::Cpu"), "{message}");
    }
    assert_eq!(rig.shrink(&x).await.unwrap().to_host().await.unwrap().as_slice(), [1]);
}

/// The exit handlers of the driver's compiler free what a compile is using.
async fn an_isolated_process_can_exit_while_it_compiles(rig: Rig) {
    const STATUS: i32 = 42;
    if !is_child() {
        let exited = child().env("CUDA_CACHE_DISABLE", "1").output().unwrap();
        return assert_eq!(exited.status.code(), Some(STATUS), "{exited:?}");
    }
    let mut graph = Graph::new();
    let x = graph.input::<Array<f64>>("x", Bound::array(10));
    graph.output("y", (0..8).fold(x.sin(), |y, _| y.pow(x))).unwrap();
    let (before, mut compiling) = (rig.stats().generated_kernels, Box::pin(rig.compile(&graph)));
    while rig.stats().generated_kernels == before {
        assert!((&mut compiling).now_or_never().is_none());
    }
    std::thread::sleep(std::time::Duration::from_millis(50));
    std::process::exit(STATUS);
}

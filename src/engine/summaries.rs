//! Loading for `stackgate check`: on every core, and with only a few templates' trees held at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use itertools::Itertools;

use super::Checkout;
use crate::config::Member;
use crate::graph::MemberNode;
use crate::package::{Bundle, TemplateCache};
use crate::template::Evaluations;

/// Each thread holds one member's trees and evaluations, so more would cost memory for little time.
const MAX_THREADS: usize = 8;
/// The evaluator's deepest calls need more than a thread's usual 2 MiB in a debug build.
const THREAD_STACK: usize = 16 << 20;

/// Makes each member's node with `load`, and gives it its summary while its trees are at hand.
pub fn nodes(
    tree: &Checkout,
    cache: &TemplateCache,
    load: impl Fn(&Arc<Member>) -> MemberNode + Sync,
) -> Vec<MemberNode> {
    let config = &*tree.config;
    let is_judged = config.environments.values().any(|it| !it.policies.is_empty());
    // Members of one template go together, so that they share its tree and its evaluations.
    let groups = Vec::from_iter(config.members.values().into_group_map_by(|it| &it.template));
    let summarized = |(path, members): &(&String, Vec<&Arc<Member>>)| {
        let own = Evaluations::default();
        let nodes = Vec::from_iter(members.iter().map(|member| {
            let mut node = load(member);
            let shared = std::mem::replace(&mut node.evaluations, own.clone());
            (node.summary, node.evaluations) = (node.summarize(config), shared);
            // Policies and CDK's assets read the trees again.
            if !is_judged && member.cdk.is_none() {
                node.bundle.iter_mut().flatten().for_each(Bundle::drop_trees);
            }
            node
        }));
        cache.forget(path);
        nodes
    };
    let mut nodes = Vec::with_capacity(config.members.len());
    nodes.extend(on_every_core(&groups, summarized).into_iter().flatten());
    nodes.sort_unstable_by(|a, b| a.name().cmp(b.name()));
    nodes
}

/// Returns the results in any order. The calling thread works too, so no other has to start.
fn on_every_core<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let taken = AtomicUsize::new(0);
    let next = || items.get(taken.fetch_add(1, Ordering::Relaxed));
    let share = || Vec::from_iter(std::iter::from_fn(next).map(&work));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let start = |_| thread::Builder::new().stack_size(THREAD_STACK).spawn_scoped(scope, share);
        let others = Vec::from_iter((1..cores.min(MAX_THREADS).min(items.len())).flat_map(start));
        let mut results = share();
        for other in others {
            results.extend(other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        results
    })
}

//! Which of the values that a deployed stack reads while executing may have moved since it read them.

use super::deployed::DeployedState;
use crate::forecast::{Reread, RereadingStack};
use crate::model::Address;
use crate::planner::inputs::Lookups;
use crate::planner::queries::{Halt, gather};
use crate::template::{Given, Lookup, StackInputs};

/// Finds the values that an update would read anew, and which of them may have moved. A value has
/// stayed only if it is known to be unchanged since before its reader's stack read it, and this
/// plan does not move it. `before` forgets the others, having been given today's values.
pub fn readers(
    deployed_state: &DeployedState,
    deployed: &StackInputs,
    lookups: &Lookups,
    mut before: Option<&mut StackInputs>,
) -> Result<RereadingStack, Halt> {
    let deployed = without_stack_outputs(deployed).evaluate();
    let mut readers = RereadingStack { deployed, ..RereadingStack::default() };
    let found = gather(readers.all().into_iter().map(|(stack, reread)| {
        let moves = match &reread {
            Reread::Of(lookup) => {
                let has_moved = has_moved(deployed_state, &stack, lookup)?;
                if let Some(before) = before.as_mut().filter(|_| has_moved) {
                    forget(before, deployed_state, lookup);
                }
                has_moved || lookups.readings.get(lookup).is_some_and(|it| it.moves())
            }
            Reread::Unnamed => true,
            Reread::Secret => false,
        };
        Ok(moves.then_some((stack, reread)))
    }))?;
    readers.moved = found.into_iter().flatten().collect();
    Ok(readers)
}

fn forget(before: &mut StackInputs, deployed_state: &DeployedState, lookup: &Lookup) {
    // An SSM-typed parameter records the value that was really read.
    let mut parameters = deployed_state.stack.iter().flat_map(|stack| stack.parameters.values());
    if !parameters.any(|it| it.resolved.is_some() && Lookup::Ssm(it.value.clone()) == *lookup) {
        before.lookups.entry(lookup.clone()).and_modify(|it| match it {
            Given::Secret(_) | Given::Masked => *it = Given::Masked,
            _ => *it = Given::Kept,
        });
    }
}

/// Whether a value may have changed since the stack at `address` last read it.
fn has_moved(deployed: &DeployedState, address: &Address, lookup: &Lookup) -> Result<bool, Halt> {
    let since = deployed.cx.queries.unchanged_since(deployed.node, lookup)?;
    let own = deployed.stack.filter(|_| address.is_root());
    let read = match own.and_then(|stack| stack.read_inputs_at()) {
        Some(time) => Some(time),
        None => deployed.inventory()?.get(address).and_then(|it| it.read_inputs_at),
    };
    Ok(since.zip(read).is_none_or(|(since, read)| since >= read))
}

/// The side as a change set sees it, which is without the values of `Fn::GetStackOutput`.
pub fn without_stack_outputs(side: &StackInputs) -> StackInputs {
    let mut side = side.clone();
    side.lookups.retain(|lookup, _| !matches!(lookup, Lookup::StackOutput { .. }));
    side
}

//! Charges each wait to the program's own code. Every off-CPU stack ends in the scheduler, which tells nobody anything.

use super::Paths;
use crate::model::Origin;

impl Paths {
    /// Moves the weight of each stack from its innermost frame to the frame that a wait goes by.
    pub(super) fn end_at_own_frames(&mut self) {
        let functions = self.functions.iter();
        let origins: Vec<Origin> = functions
            .map(|function| Origin::of(&function.name, &function.module, &function.file))
            .collect();
        let mut stack = Vec::new();
        let mut stack_origins = Vec::new();
        // Weight moves only to callers, which have smaller indices, so none is moved twice.
        for leaf in 1..self.nodes.len() {
            if self.nodes[leaf].self_weight == 0 && self.nodes[leaf].self_samples == 0 {
                continue;
            }
            stack.clear();
            stack_origins.clear();
            let mut node = leaf;
            while node != Self::ROOT {
                stack.push(node);
                stack_origins.push(origins[self.nodes[node].function]);
                node = self.nodes[node].parent;
            }
            let weight = std::mem::take(&mut self.nodes[leaf].self_weight);
            let samples = std::mem::take(&mut self.nodes[leaf].self_samples);
            self.add(
                stack[Origin::wait_position(&stack_origins)],
                weight,
                samples,
            );
        }
    }
}

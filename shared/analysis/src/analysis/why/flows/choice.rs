//! Chooses the names of slices that best explain a thread's time, so that no moment is explained twice.
//!
//! Each round takes the name with the most time that is still unexplained, children included. While one name inside it
//! has a large part of that time, it moves on to that name. The name where it stops *claims* all its time.
//!
//! ```text
//! compile 100 ─┬─ frontend 70 ─┬─ parse 50 ── 200 different names
//!              │               └─ 40 different names, 20 in all
//!              └─ backend 30 ──── emit 29
//! ```
//!
//! `compile` only wraps everything, so it may claim its self time and no more. The first round starts at `frontend`,
//! and moves on to `parse`, which claims 50. The second starts at `backend`, and `emit` claims 29. In the third,
//! `frontend` claims the 20 that it has left.

use std::cmp::Reverse;

use super::arguments::Identities;
use super::tree::Tree;
use crate::Result;
use crate::analysis::Query;
use crate::model::StringId;

/// A name that covers this share of all time in slices only wraps the others.
const WRAPPER_SHARE: f64 = 0.98;
/// A name gives way to one inside it that has this share of its time.
const GIVES_WAY_SHARE: f64 = 0.25;
/// The same, for a name whose slices have identifying arguments, since those say more than a name does.
const IDENTIFIED_GIVES_WAY_SHARE: f64 = 0.75;
/// A name also gives way to one that fills this share of the slices in which it occurs, as a task fills a `RunTask`.
const FILLING_SHARE: f64 = 0.9;

/// The time of one name that no earlier claim took.
pub struct Claim {
    pub name: usize,
    /// True if it takes only the name's self time.
    pub is_of_wrapper: bool,
    /// The nodes at the top of the claim.
    pub tops: Vec<usize>,
    /// For each node of the tree, the time that a claim of it would get.
    pub times_ns: Vec<i64>,
}

pub struct Chooser<'t> {
    pub query: &'t Query,
    pub tree: &'t Tree,
    pub least_ns: i64,
    /// For each node, the name that has claimed its self time.
    pub claimed_by: Vec<Option<usize>>,
    is_wrapper: Vec<bool>,
}

impl<'t> Chooser<'t> {
    /// `all_ns` is the time in slices of which this tree is a part.
    pub fn new(query: &'t Query, tree: &'t Tree, all_ns: i64, least_ns: i64) -> Self {
        let mut chooser = Self {
            query,
            tree,
            least_ns,
            claimed_by: vec![None; tree.nodes.len()],
            is_wrapper: vec![false; tree.names.len()],
        };
        let whole_ns = chooser.by_name(&chooser.unclaimed_ns(), |_| true);
        let wraps = |&time_ns: &i64| time_ns as f64 >= WRAPPER_SHARE * all_ns as f64;
        chooser.is_wrapper = whole_ns.iter().map(wraps).collect();
        chooser
    }

    /// The self time of a node, unless it has been claimed.
    pub fn unclaimed_self_ns(&self, node: usize) -> i64 {
        match self.claimed_by[node] {
            Some(_) => 0,
            None => self.tree.nodes[node].self_ns,
        }
    }

    /// For each node, the unclaimed time in it and below it.
    pub fn unclaimed_ns(&self) -> Vec<i64> {
        let own = (0..self.tree.nodes.len()).map(|node| self.unclaimed_self_ns(node));
        self.tree.with_descendants(own.collect())
    }

    /// The time that each name could claim among the nodes that `is_wanted`, given the result of `unclaimed_ns`.
    pub fn by_name(&self, unclaimed_ns: &[i64], is_wanted: impl Fn(usize) -> bool) -> Vec<i64> {
        let mut sums_ns = vec![0; self.tree.names.len()];
        for (index, node) in self.tree.nodes.iter().enumerate() {
            if !is_wanted(index) || self.tree.names[node.name] == StringId::EMPTY {
                continue;
            }
            if self.is_wrapper[node.name] {
                sums_ns[node.name] += self.unclaimed_self_ns(index);
            } else if node.is_outermost {
                sums_ns[node.name] += unclaimed_ns[index];
            }
        }
        sums_ns
    }

    /// The next claim, if a name has `least_ns` left. It takes effect with [`grant`](Self::grant).
    pub async fn next_claim(&self) -> Result<Option<Claim>> {
        let unclaimed_ns = self.unclaimed_ns();
        let claimable_ns = self.by_name(&unclaimed_ns, |_| true);
        let Some(mut name) =
            largest(&claimable_ns).filter(|&name| claimable_ns[name] >= self.least_ns)
        else {
            return Ok(None);
        };
        let mut passed = vec![name];
        while !self.is_wrapper[name] {
            self.query.pause(self.tree.nodes.len() as u64).await;
            let tops = self.tops_of(name);
            let is_inside = self.tree.at_or_below(tops.iter().copied());
            let mut inside_ns = self.by_name(&unclaimed_ns, |node| is_inside[node]);
            for &outer in &passed {
                inside_ns[outer] = 0;
            }
            let Some(inner) = largest(&inside_ns) else {
                break;
            };
            let share = inside_ns[inner] as f64 / claimable_ns[name] as f64;
            let around_ns = self.time_around(inner, &tops, &unclaimed_ns);
            let fills = around_ns >= self.least_ns
                && inside_ns[inner] as f64 >= FILLING_SHARE * around_ns as f64;
            let gives_way = claimable_ns[inner] >= self.least_ns
                && (share >= IDENTIFIED_GIVES_WAY_SHARE
                    || fills
                    || (share >= GIVES_WAY_SHARE && !self.are_identified(&tops)?));
            if !gives_way {
                break;
            }
            name = inner;
            passed.push(name);
        }

        let is_of_wrapper = self.is_wrapper[name];
        let times_ns = if is_of_wrapper {
            let nodes = 0..self.tree.nodes.len();
            nodes.map(|node| self.unclaimed_self_ns(node)).collect()
        } else {
            unclaimed_ns
        };
        Ok(Some(Claim {
            name,
            is_of_wrapper,
            tops: self.tops_of(name),
            times_ns,
        }))
    }

    pub fn grant(&mut self, claim: &Claim) {
        let is_taken = self.nodes_under(claim, &claim.tops);
        for (owner, is_taken) in self.claimed_by.iter_mut().zip(is_taken) {
            if is_taken {
                owner.get_or_insert(claim.name);
            }
        }
    }

    /// For each node, whether its self time belongs to these tops of a claim.
    pub fn nodes_under(&self, claim: &Claim, tops: &[usize]) -> Vec<bool> {
        if !claim.is_of_wrapper {
            return self.tree.at_or_below(tops.iter().copied());
        }
        let mut is_top = vec![false; self.tree.nodes.len()];
        for &top in tops {
            is_top[top] = true;
        }
        is_top
    }

    /// The identifying argument of the longest slice of each node.
    pub fn identities(&self, nodes: &[usize]) -> Result<Identities> {
        let slices = nodes.iter().map(|&node| self.tree.nodes[node].longest.id);
        Identities::read(&self.query.trace, slices)
    }

    fn are_identified(&self, nodes: &[usize]) -> Result<bool> {
        Ok(self.identities(nodes)?.values.iter().any(Option::is_some))
    }

    /// The unclaimed time of those of `tops` that have unclaimed time in the name `inner` below them.
    fn time_around(&self, inner: usize, tops: &[usize], unclaimed_ns: &[i64]) -> i64 {
        let nodes = self.tree.nodes.iter().zip(unclaimed_ns);
        let in_inner = nodes.map(|(node, &time_ns)| {
            if node.name == inner && node.is_outermost {
                time_ns
            } else {
                0
            }
        });
        let below_ns = self.tree.with_descendants(in_inner.collect());
        let around = tops.iter().filter(|&&top| below_ns[top] > 0);
        around.map(|&top| unclaimed_ns[top]).sum()
    }

    fn tops_of(&self, name: usize) -> Vec<usize> {
        let is_top = |&index: &usize| {
            let node = &self.tree.nodes[index];
            node.name == name && (node.is_outermost || self.is_wrapper[name])
        };
        (0..self.tree.nodes.len()).filter(is_top).collect()
    }
}

/// The index of the first of the largest times, unless all are zero.
pub fn largest(times_ns: &[i64]) -> Option<usize> {
    let indexes = (0..times_ns.len()).filter(|&index| times_ns[index] > 0);
    indexes.min_by_key(|&index| Reverse(times_ns[index]))
}

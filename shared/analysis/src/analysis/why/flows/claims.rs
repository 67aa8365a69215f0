//! Turns the names that explain a thread's time into findings, and splits a name by its identifying argument.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::arguments::Identities;
use super::choice::{Chooser, Claim, largest};
use super::facts::{Caller, Label, NamedTime, SliceFacts, SliceTime};
use crate::Result;
use crate::analysis::why::finding::{Facts, Finding, Kind, Tally};
use crate::model::TaskId;
use crate::sorting::Sorting;
use crate::time::Span;

/// At most this many values of a name's argument get findings of their own.
const MAX_VALUES_LISTED: usize = 4;
/// Time that a finding leaves out is mentioned if it is at least this part of the finding's cost.
const MENTIONED_SHARE: f64 = 0.01;

/// Of the names inside a finding that have this share of the largest one's time, the innermost is mentioned.
const INNERMOST_SHARE: f64 = 0.8;

/// Makes the findings of one thread.
pub struct Explainer<'t> {
    pub chooser: Chooser<'t>,
    pub task: TaskId,
    pub is_on_path: bool,
}

/// The tops of a claim that go into one finding.
#[derive(Default)]
struct Group {
    tops: Vec<usize>,
    /// The argument that all of its slices have.
    argument: Option<String>,
    is_rest: bool,
}

impl Explainer<'_> {
    pub async fn into_findings(mut self) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        while let Some(claim) = self.chooser.next_claim().await? {
            let identities = self.chooser.identities(&claim.tops)?;
            for group in self.split(&claim, &identities) {
                if cost_ns(&claim, &group.tops) >= self.chooser.least_ns {
                    findings.extend(self.finding(&claim, group, &identities)?);
                }
            }
            self.chooser.grant(&claim);
        }
        if self.is_on_path {
            findings.extend(self.small_slices()?);
        }
        Ok(findings)
    }

    /// One group for each value of the argument that has enough time, and one for the rest.
    fn split(&self, claim: &Claim, identities: &Identities) -> Vec<Group> {
        let mut by_value = BTreeMap::<&String, Vec<usize>>::new();
        let mut rest = Group::default();
        for (&top, value) in claim.tops.iter().zip(&identities.values) {
            let node = &self.chooser.tree.nodes[top];
            // Of a node with several slices, only the longest has had its arguments read.
            match value {
                Some(value) if node.count <= 1 => by_value.entry(value).or_default().push(top),
                _ => rest.tops.push(top),
            }
        }
        let is_worth_splitting =
            identities.differ || cost_ns(claim, &rest.tops) < self.chooser.least_ns;

        let mut by_value: Vec<_> = by_value.into_iter().collect();
        by_value.order_by_key(|(_, tops)| Reverse(cost_ns(claim, tops)));
        let mut groups = Vec::new();
        for (value, tops) in by_value {
            let is_large = cost_ns(claim, &tops) >= self.chooser.least_ns;
            if is_worth_splitting && is_large && groups.len() < MAX_VALUES_LISTED {
                groups.push(Group {
                    tops,
                    argument: Some(value.clone()),
                    is_rest: false,
                });
            } else {
                rest.tops.extend(tops);
            }
        }
        rest.is_rest = !groups.is_empty();
        groups.push(rest);
        groups
    }

    fn finding(
        &self,
        claim: &Claim,
        group: Group,
        identities: &Identities,
    ) -> Result<Option<Finding>> {
        let nodes = &self.chooser.tree.nodes;
        let cost_ns = cost_ns(claim, &group.tops);
        let mut tops = group.tops.clone();
        tops.retain(|&top| claim.times_ns[top] > 0);
        let Some(&longest) = tops
            .iter()
            .max_by_key(|&&top| nodes[top].longest.span.duration_ns())
        else {
            return Ok(None);
        };
        let longest_argument = match claim.tops.binary_search(&longest) {
            Ok(position) if group.argument.is_none() => identities.values[position].clone(),
            _ => None,
        };

        let is_under = self.chooser.nodes_under(claim, &group.tops);
        let own = (0..nodes.len()).filter(|&node| is_under[node] && nodes[node].name == claim.name);
        let mut nested = 0;
        for index in own.clone() {
            let node = &nodes[index];
            let is_top = node.is_outermost || claim.is_of_wrapper;
            if self.chooser.claimed_by[index].is_none() {
                nested += node.nested + if is_top { 0 } else { node.count };
            }
        }
        let self_ns = own.map(|node| self.chooser.unclaimed_self_ns(node)).sum();
        let is_self_time = self_ns == cost_ns;
        let mut inside_ns = self.chooser.by_name(&claim.times_ns, |node| is_under[node]);
        inside_ns[claim.name] = 0;
        let count = tops.iter().map(|&top| nodes[top].count).sum::<i64>().max(1);
        let longest_ns = claim.times_ns[longest];
        let is_mostly_one = count > 1 && nodes[longest].count == 1 && longest_ns > cost_ns / 2;
        // Self time leaves out the children anyway, so only claims from around the slices need a mention then.
        let is_counted =
            |node: usize| is_under[node] && (!is_self_time || nodes[node].name == claim.name);
        let has_argument = group.argument.is_some() || longest_argument.is_some();

        let time = SliceTime {
            label: Label {
                name: self.text_of(claim.name)?,
                argument: group.argument,
            },
            count,
            is_rest: group.is_rest,
            longest: longest_argument,
            self_ns,
            nested,
            in_one_ns: is_mostly_one.then_some(longest_ns),
            largest_inside: self.innermost_of_largest(&inside_ns)?,
            not_counting: self.earlier_claims(is_counted, cost_ns)?,
            within: if has_argument {
                None
            } else {
                self.identified_caller(claim, &tops)?
            },
            is_on_path: self.is_on_path,
            is_lower_bound: self.chooser.tree.is_partial,
        };
        let hulls = tops.iter().map(|&top| nodes[top].hull);
        let longest = nodes[longest].longest.span;
        let tally = Tally {
            cost_ns,
            longest,
            hull: hulls.fold(longest, Span::union),
        };
        let main_caller = time
            .within
            .as_ref()
            .filter(|caller| caller.time_ns > cost_ns / 2);
        let of_caller = main_caller.and_then(|caller| caller.label.argument.clone());
        Ok(Some(Finding {
            kind: Kind::Slice,
            cost_ns,
            task: Some(self.task),
            function: Some(time.label.name.clone()),
            object: time.label.argument.clone().or(of_caller),
            evidence: tally.evidence(),
            facts: Facts::Slices(SliceFacts::InSlices(Box::new(time))),
        }))
    }

    /// The names that have claimed time of the nodes for which `is_counted`, the largest first.
    fn earlier_claims(
        &self,
        is_counted: impl Fn(usize) -> bool,
        cost_ns: i64,
    ) -> Result<Vec<String>> {
        let mut taken_ns = BTreeMap::<usize, i64>::new();
        for (node, owner) in self.chooser.claimed_by.iter().enumerate() {
            if let Some(owner) = *owner
                && is_counted(node)
            {
                *taken_ns.entry(owner).or_default() += self.chooser.tree.nodes[node].self_ns;
            }
        }
        let mut owners: Vec<_> = taken_ns.into_iter().collect();
        owners.retain(|&(_, time_ns)| time_ns as f64 >= MENTIONED_SHARE * cost_ns as f64);
        owners.order_by_key(|&(_, time_ns)| Reverse(time_ns));
        owners
            .into_iter()
            .map(|(name, _)| self.text_of(name))
            .collect()
    }

    /// The nearest slice with an identifying argument that lies around most of the time of `tops`. If there is none, the
    /// one with the largest part, provided that the part could be a finding by itself.
    fn identified_caller(&self, claim: &Claim, tops: &[usize]) -> Result<Option<Caller>> {
        let tree = self.chooser.tree;
        let mut own_ns = vec![0; tree.nodes.len()];
        for &top in tops {
            own_ns[top] = claim.times_ns[top];
        }
        let below_ns = tree.with_descendants(own_ns);
        let half_ns = cost_ns(claim, tops) / 2;
        let mut callers: Vec<_> = (0..tree.nodes.len()).collect();
        callers.retain(|&index| {
            let node = &tree.nodes[index];
            node.is_single
                && node.name != claim.name
                && below_ns[index] >= self.chooser.least_ns.min(half_ns + 1)
        });
        // The nodes with more than half form one chain, in which the innermost has the highest index.
        callers.order_by_key(|&index| Reverse((below_ns[index].min(half_ns + 1), index)));
        for index in callers {
            let node = &tree.nodes[index];
            let argument = Identities::of_one(&self.chooser.query.trace, node.longest.id)?;
            if argument.is_some() {
                let name = self.text_of(node.name)?;
                return Ok(Some(Caller {
                    label: Label { name, argument },
                    time_ns: below_ns[index],
                }));
            }
        }
        Ok(None)
    }

    /// The time that no name has claimed.
    fn small_slices(&self) -> Result<Option<Finding>> {
        let nodes = &self.chooser.tree.nodes;
        let mut tally: Option<Tally> = None;
        for (index, node) in nodes.iter().enumerate() {
            let time_ns = self.chooser.unclaimed_self_ns(index);
            if time_ns > 0 {
                let tally = tally.get_or_insert(Tally::at(node.hull));
                tally.add(node.hull, time_ns);
            }
        }
        let Some(tally) = tally.filter(|tally| tally.cost_ns >= self.chooser.least_ns) else {
            return Ok(None);
        };
        let by_name_ns = self.chooser.by_name(&self.chooser.unclaimed_ns(), |_| true);
        let unnamed = NamedTime {
            name: String::new(),
            time_ns: tally.cost_ns,
        };
        Ok(Some(Finding {
            kind: Kind::Slice,
            cost_ns: tally.cost_ns,
            task: Some(self.task),
            function: None,
            object: None,
            evidence: tally.hull,
            facts: Facts::Slices(SliceFacts::InSmallSlices {
                names: by_name_ns
                    .iter()
                    .filter(|&&time_ns| time_ns > 0)
                    .count()
                    .max(1) as i64,
                largest: self.largest_of(&by_name_ns)?.unwrap_or(unnamed),
            }),
        }))
    }

    /// Of names that lie in each other, the inner one has the smaller time.
    fn innermost_of_largest(&self, by_name_ns: &[i64]) -> Result<Option<NamedTime>> {
        let Some(outer) = largest(by_name_ns) else {
            return Ok(None);
        };
        let tree = self.chooser.tree;
        let outer_nodes = (0..tree.nodes.len()).filter(|&node| tree.nodes[node].name == outer);
        let is_inside = tree.at_or_below(outer_nodes);
        let mut name = outer;
        for (node, is_inside) in tree.nodes.iter().zip(is_inside) {
            let time_ns = by_name_ns[node.name];
            let is_large = time_ns as f64 >= INNERMOST_SHARE * by_name_ns[outer] as f64;
            if is_inside && is_large && time_ns <= by_name_ns[name] {
                name = node.name;
            }
        }
        Ok(Some(NamedTime {
            name: self.text_of(name)?,
            time_ns: by_name_ns[name],
        }))
    }

    fn largest_of(&self, by_name_ns: &[i64]) -> Result<Option<NamedTime>> {
        let Some(name) = largest(by_name_ns) else {
            return Ok(None);
        };
        Ok(Some(NamedTime {
            name: self.text_of(name)?,
            time_ns: by_name_ns[name],
        }))
    }

    fn text_of(&self, name: usize) -> Result<String> {
        let trace = &self.chooser.query.trace;
        Ok(trace.text(self.chooser.tree.names[name])?.to_string())
    }
}

fn cost_ns(claim: &Claim, tops: &[usize]) -> i64 {
    tops.iter().map(|&top| claim.times_ns[top]).sum()
}

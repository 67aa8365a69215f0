//! Where control leaves an inlined copy, which has no return instruction and may lie in pieces among its host's code.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};

use tracewell_host::symbols::{Elf, InlinedCopy};

#[derive(Default)]
pub struct Ends {
    /// Its first instruction.
    pub entry: u64,
    /// The first instructions that are no longer part of it.
    pub exits: Vec<u64>,
    /// Its own instructions that leave the host: returns and tail calls.
    pub returns: Vec<u64>,
}

pub fn instructions(
    elf: &Elf,
    addresses: &Range<u64>,
) -> impl Iterator<Item = Instruction> + use<> {
    Decoder::with_ip(
        64,
        elf.code(addresses).unwrap_or_default(),
        addresses.start,
        DecoderOptions::NONE,
    )
    .into_iter()
}

/// Finds where an inlined copy begins and ends.
pub fn ends(elf: &Elf, copy: &InlinedCopy) -> Option<Ends> {
    let graph = Graph::of(elf, copy)?;
    let mut best = graph.stretch_from(graph.earliest_entry(copy.entry));
    if copy.is_entry_stated {
        return Some(best.ends);
    }
    // The first range may be a stray instruction that was moved far ahead, past a call of the host's, as Go does. The
    // true entry is then the start of the largest stretch.
    let mut covered = best.own.clone();
    for start in copy.ranges.iter().map(|range| range.start) {
        if graph.own.contains(&start) && !covered.contains(&start) {
            let other = graph.stretch_from(start);
            covered.extend(&other.own);
            if other.own.len() > best.own.len() {
                best = other;
            }
        }
    }
    Some(best.ends)
}

/// The instructions of a host, by address, and the ways between them.
struct Graph {
    code: BTreeMap<u64, Instruction>,
    host_start: u64,
    /// The instructions of the inlined copy.
    own: HashSet<u64>,
    successors: HashMap<u64, Vec<u64>>,
    /// These leave out the host's calls, which end a copy. That also keeps a call that never returns from seeming to
    /// lead to whatever was placed after it.
    predecessors: HashMap<u64, Vec<u64>>,
}

/// What runs from one entry on.
struct Stretch {
    ends: Ends,
    /// The copy's instructions in it.
    own: HashSet<u64>,
}

impl Graph {
    fn of(elf: &Elf, copy: &InlinedCopy) -> Option<Self> {
        let code = copy.host.iter().flat_map(|range| instructions(elf, range));
        let code: BTreeMap<_, _> = code
            .map(|instruction| (instruction.ip(), instruction))
            .collect();
        // The linker leaves the debug information of code that it discards, with addresses near 0.
        if !code.contains_key(&copy.entry) || elf.symbol_at(copy.entry).is_none() {
            return None;
        }
        let own: HashSet<u64> = copy
            .ranges
            .iter()
            .flat_map(|range| code.range(range.clone()).map(|(&address, _)| address))
            .chain([copy.entry])
            .collect();
        let successors = successors(&code);
        let mut predecessors = HashMap::<u64, Vec<u64>>::new();
        for (&from, targets) in &successors {
            if own.contains(&from) || !is_call(&code[&from]) {
                for &to in targets {
                    predecessors.entry(to).or_default().push(from);
                }
            }
        }
        Some(Self {
            code,
            host_start: copy.host.first()?.start,
            own,
            successors,
            predecessors,
        })
    }

    /// A copy lasts from its entry for as long as more of its own code can be reached without passing the entry again.
    /// So instructions of the host that the compiler placed between two pieces of the copy count as part of it.
    fn stretch_from(&self, entry: u64) -> Stretch {
        // In a loop, the host's code leads to a piece that was moved ahead of the entry. That belongs to the next pass.
        let before_entry = reachable([self.host_start], |address| {
            self.successors.get(&address).filter(|_| address != entry)
        });
        let after_entry = self.own.difference(&before_entry).copied();
        let mut inside = reachable(after_entry, |address| {
            self.predecessors.get(&address).filter(|_| address != entry)
        });
        inside.extend(&self.own);

        let reached = reachable([entry], |address| {
            let next = self.successors.get(&address);
            next.filter(|_| inside.contains(&address))
        });
        let mut ends = Ends {
            entry,
            ..Ends::default()
        };
        for &address in &reached {
            if !inside.contains(&address) {
                ends.exits.push(address);
            } else if self.successors[&address].is_empty() && leaves(&self.code[&address]) {
                ends.returns.push(address);
            }
        }
        Stretch {
            ends,
            own: &reached & &self.own,
        }
    }

    /// The compiler may put some of a copy's instructions ahead of the entry that it states. This finds the first of them
    /// from which the code runs straight to that entry.
    fn earliest_entry(&self, stated: u64) -> u64 {
        let mut entry = stated;
        let mut address = stated;
        while let Some(&[earlier]) = self.predecessors.get(&address).map(Vec::as_slice)
            && self.code[&earlier].flow_control() == FlowControl::Next
        {
            address = earlier;
            if self.own.contains(&address) {
                entry = address;
            }
        }
        entry
    }
}

fn is_call(instruction: &Instruction) -> bool {
    matches!(
        instruction.flow_control(),
        FlowControl::Call | FlowControl::IndirectCall
    )
}

fn leaves(instruction: &Instruction) -> bool {
    use FlowControl::{IndirectBranch, Return, UnconditionalBranch};
    matches!(
        instruction.flow_control(),
        Return | UnconditionalBranch | IndirectBranch
    )
}

fn successors(code: &BTreeMap<u64, Instruction>) -> HashMap<u64, Vec<u64>> {
    let direct = |instruction: &Instruction| {
        let next = instruction.next_ip();
        let target = instruction.near_branch_target();
        let mut targets = match instruction.flow_control() {
            FlowControl::ConditionalBranch => vec![next, target],
            FlowControl::UnconditionalBranch => vec![target],
            FlowControl::Return | FlowControl::IndirectBranch | FlowControl::Exception => vec![],
            _ => vec![next],
        };
        targets.retain(|target| code.contains_key(target));
        targets
    };
    let mut successors: HashMap<_, _> = code
        .iter()
        .map(|(&address, instruction)| (address, direct(instruction)))
        .collect();
    // An indirect jump is taken for a `switch`. Its cases are the instructions that nothing else leads to.
    let targets: HashSet<u64> = successors.values().flatten().copied().collect();
    let cases: Vec<u64> = code
        .keys()
        .skip(1)
        .copied()
        .filter(|address| !targets.contains(address))
        .collect();
    for (&address, instruction) in code {
        if instruction.flow_control() == FlowControl::IndirectBranch
            && !instruction.is_ip_rel_memory_operand()
        {
            successors.insert(address, cases.clone());
        }
    }
    successors
}

fn reachable<'a>(
    from: impl IntoIterator<Item = u64>,
    next: impl Fn(u64) -> Option<&'a Vec<u64>>,
) -> HashSet<u64> {
    let mut pending: Vec<u64> = from.into_iter().collect();
    let mut seen = HashSet::new();
    while let Some(address) = pending.pop() {
        if seen.insert(address) {
            pending.extend(next(address).into_iter().flatten());
        }
    }
    seen
}

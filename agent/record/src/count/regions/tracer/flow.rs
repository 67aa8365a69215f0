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

/// Finds where an inlined copy begins and ends. It lasts from its entry for as long as more of its own code
/// can be reached without passing the entry again. So instructions of the host that the compiler placed
/// between two pieces of the copy count as part of it. But a call by the host always ends it.
pub fn ends(elf: &Elf, copy: &InlinedCopy) -> Option<Ends> {
    let code = copy.host.iter().flat_map(|range| instructions(elf, range));
    let code: BTreeMap<_, _> = code
        .map(|instruction| (instruction.ip(), instruction))
        .collect();
    // The linker leaves the debug information of code that it discards, with addresses near 0.
    if !code.contains_key(&copy.entry) || elf.symbol_at(copy.entry).is_none() {
        return None;
    }
    let successors = successors(&code);
    let mut predecessors = HashMap::<u64, Vec<u64>>::new();
    for (&from, targets) in &successors {
        for &to in targets.iter() {
            predecessors.entry(to).or_default().push(from);
        }
    }
    let own: HashSet<u64> = copy
        .ranges
        .iter()
        .flat_map(|range| code.range(range.clone()).map(|(&address, _)| address))
        .chain([copy.entry])
        .collect();
    let entry = earliest_entry(copy.entry, &own, &code, &predecessors);
    predecessors.remove(&entry);
    // This also keeps a call that never returns from seeming to lead to whatever was placed after it.
    for earlier in predecessors.values_mut() {
        earlier.retain(|address| own.contains(address) || !is_call(&code[address]));
    }

    // In a loop, the host's code leads to a piece that was moved ahead of the entry. That piece belongs to the next pass.
    let host_start = copy.host.first().map(|range| range.start);
    let before_entry = reachable(host_start, |address| {
        successors.get(&address).filter(|_| address != entry)
    });
    let after_entry = own.difference(&before_entry).copied();
    let mut leads_to_copy = reachable(after_entry, |address| predecessors.get(&address));
    leads_to_copy.extend(own);

    let mut ends = Ends {
        entry,
        ..Ends::default()
    };
    let successors_inside = |address| {
        if leads_to_copy.contains(&address) {
            successors.get(&address)
        } else {
            None
        }
    };
    for address in reachable([entry], successors_inside) {
        if !leads_to_copy.contains(&address) {
            ends.exits.push(address);
        } else if successors[&address].is_empty() && leaves(&code[&address]) {
            ends.returns.push(address);
        }
    }
    Some(ends)
}

/// The compiler may put some of a copy's instructions ahead of the entry that it states. This finds the first of them
/// from which the code runs straight to that entry.
fn earliest_entry(
    stated: u64,
    own: &HashSet<u64>,
    code: &BTreeMap<u64, Instruction>,
    predecessors: &HashMap<u64, Vec<u64>>,
) -> u64 {
    let mut entry = stated;
    let mut address = stated;
    while let Some(&[earlier]) = predecessors.get(&address).map(Vec::as_slice)
        && code[&earlier].flow_control() == FlowControl::Next
    {
        address = earlier;
        if own.contains(&address) {
            entry = address;
        }
    }
    entry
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

//! Field classes with their references resolved: each length and selector is a register that an earlier field loads.

use std::rc::Rc;

use super::super::metadata::class::{
    Choice, Class, Content, Length, MAX_FIELDS, Number, Origin, Path, Ranges, Reading, Role, Scope,
    TraceClass, unescaped,
};
use super::bits::Integer;

pub type NodeId = usize;
pub type Register = usize;
type Result<T> = std::result::Result<T, String>;

pub struct Node {
    pub align_bits: u64,
    pub kind: Kind,
}

pub enum Kind {
    Number(NumberNode),
    /// A string or a blob. Without a count, it ends at the first zero.
    Bytes {
        count: Option<Count>,
        content: Content,
    },
    Struct(Vec<(String, NodeId)>),
    Array {
        count: Count,
        element: NodeId,
    },
    Choice {
        selector: Selector,
        options: Vec<NodeId>,
        is_optional: bool,
    },
}

pub struct NumberNode {
    pub integer: Integer,
    pub is_leb128: bool,
    pub is_hex: bool,
    pub reading: Reading,
    /// The registers that take its value.
    pub registers: Vec<Register>,
}

#[derive(Clone, Copy)]
pub enum Count {
    Fixed(u64),
    In(Register),
}

#[derive(Clone)]
pub struct Selector {
    pub register: Register,
    /// Each range is its first value, how many values follow that, and the index of its option. With
    /// wrapping arithmetic, one comparison then serves both signed and unsigned selectors.
    pub ranges: Rc<[(u64, u64, usize)]>,
}

impl Selector {
    #[inline]
    pub fn option(&self, value: u64) -> Option<usize> {
        self.ranges
            .iter()
            .find(|(first, span, _)| value.wrapping_sub(*first) <= *span)
            .map(|range| range.2)
    }
}

/// For each role, the width of the widest field that has it, or 0 if no field has it.
pub type RoleBits = [u8; Role::COUNT];

/// A structure whose later members are still to come.
#[derive(Default)]
struct Open {
    members: Vec<(String, NodeId)>,
    /// The name of the member that is being resolved.
    current: String,
}

pub struct Resolver<'a> {
    trace: &'a TraceClass,
    pub nodes: Vec<Node>,
    pub register_count: usize,
    /// The roles met since the caller last reset this, and the clock that their fields named.
    pub roles: RoleBits,
    pub clock: Option<String>,
    scope: Scope,
    roots: [Option<NodeId>; 6],
    open: Vec<Open>,
}

impl<'a> Resolver<'a> {
    pub fn new(trace: &'a TraceClass) -> Self {
        Self {
            trace,
            nodes: Vec::new(),
            register_count: Role::COUNT,
            roles: RoleBits::default(),
            clock: None,
            scope: Scope::PacketHeader,
            roots: [None; 6],
            open: Vec::new(),
        }
    }

    /// Scopes must come in the order of decoding, since each may refer to those before it.
    pub fn scope(&mut self, scope: Scope, class: &Option<Rc<Class>>) -> Result<Option<NodeId>> {
        self.scope = scope;
        self.roots[scope as usize..].fill(None);
        self.roots[scope as usize] = match class.as_deref() {
            Some(class @ Class::Struct { .. }) => Some(self.node(class, "")?),
            Some(_) => return Err("a header, context or payload must be a structure".into()),
            None => None,
        };
        Ok(self.roots[scope as usize])
    }

    fn node(&mut self, class: &Class, name: &str) -> Result<NodeId> {
        if self.nodes.len() > MAX_FIELDS {
            return Err(format!("types expand to over {MAX_FIELDS} fields"));
        }
        let (align_bits, kind) = match class {
            Class::Number(number) => (number.align_bits, Kind::Number(self.number(number, name))),
            Class::Bytes { length, content } => {
                let count = length
                    .as_ref()
                    .map(|length| self.count(length))
                    .transpose()?;
                (
                    8,
                    Kind::Bytes {
                        count,
                        content: *content,
                    },
                )
            }
            Class::Struct {
                align_bits,
                members,
            } => {
                let depth = self.open.len();
                self.open.push(Open::default());
                for (name, class) in members {
                    self.open[depth].current.clone_from(name);
                    let member = self.node(class, name)?;
                    self.open[depth].members.push((name.clone(), member));
                }
                let members = self.open.pop().unwrap_or_default().members;
                let strictest = members
                    .iter()
                    .map(|(_, member)| self.nodes[*member].align_bits);
                (strictest.fold(*align_bits, u64::max), Kind::Struct(members))
            }
            Class::Array {
                align_bits,
                length,
                element,
            } => {
                let count = self.count(length)?;
                let element = self.node(element, "")?;
                (
                    self.nodes[element].align_bits.max(*align_bits),
                    Kind::Array { count, element },
                )
            }
            Class::Variant { selector, options } => {
                let path = selector
                    .as_ref()
                    .ok_or_else(|| format!("the variant {name:?} has no selector"))?;
                (1, self.choice(path, options, false)?)
            }
            Class::Optional {
                selector,
                ranges,
                inner,
            } => {
                let only = Choice {
                    name: String::new(),
                    ranges: Some(ranges.clone()),
                    class: inner.clone(),
                };
                (1, self.choice(selector, &[only], true)?)
            }
        };
        self.nodes.push(Node { align_bits, kind });
        Ok(self.nodes.len() - 1)
    }

    fn number(&mut self, number: &Number, name: &str) -> NumberNode {
        let integer = Integer {
            bits: number.bits.unwrap_or(64),
            is_big_endian: number.is_big_endian.unwrap_or(self.trace.is_big_endian),
            is_bit_reversed: number.is_bit_reversed,
            is_signed: number.is_signed,
        };
        let is_framing = self.scope as usize <= Scope::EventHeader as usize;
        let mut roles = if is_framing {
            number.roles.clone()
        } else {
            Vec::new()
        };
        if !matches!(number.reading, Reading::Float) {
            roles.extend(self.role_by_name(number, name));
        }
        for &role in &roles {
            self.roles[role as usize] = self.roles[role as usize].max(integer.bits);
            if role == Role::Clock && number.clock.is_some() {
                self.clock.clone_from(&number.clock);
            }
        }
        let registers = roles.into_iter().map(|role| role as Register).collect();
        let is_leb128 = number.bits.is_none();
        let reading = number.reading.clone();
        NumberNode {
            integer,
            is_leb128,
            is_hex: number.is_hex,
            reading,
            registers,
        }
    }

    /// The role that a field has by convention: all of CTF 1.8's, and the CPU, process and thread
    /// that LTTng and perf record.
    fn role_by_name(&self, number: &Number, name: &str) -> Option<Role> {
        use Scope::*;
        let is_top = self.open.len() == 1;
        // `pid` is the id outside any namespace, which scheduler events also use. So `vpid` counts
        // only if there is no `pid`.
        let lacks = |role: Role| self.roles[role as usize] == 0;
        Some(match (self.scope, name) {
            (PacketContext | CommonContext | SpecificContext, "cpu_id") if is_top => Role::Cpu,
            (CommonContext | SpecificContext, "pid" | "vpid")
                if is_top && (name == "pid" || lacks(Role::Pid)) =>
            {
                Role::Pid
            }
            (CommonContext | SpecificContext, "tid" | "vtid")
                if is_top && (name == "tid" || lacks(Role::Tid)) =>
            {
                Role::Tid
            }
            (Payload, "perf_cpu") if is_top => Role::Cpu,
            (Payload, "perf_pid") if is_top => Role::Pid,
            (Payload, "perf_tid") if is_top => Role::Tid,
            _ if self.trace.has_roles => return None,
            (EventHeader, "id") => Role::EventClass,
            (EventHeader, _) if name == "timestamp" || number.clock.is_some() => Role::Clock,
            _ if !is_top => return None,
            (PacketHeader, "magic") => Role::Magic,
            (PacketHeader, "stream_id") => Role::StreamClass,
            (PacketHeader, "stream_instance_id") => Role::StreamInstance,
            (PacketContext, "timestamp_begin") => Role::Clock,
            (PacketContext, "timestamp_end") => Role::PacketEnd,
            (PacketContext, "content_size") => Role::ContentBits,
            (PacketContext, "packet_size") => Role::PacketBits,
            (PacketContext, "packet_seq_num") => Role::SequenceNumber,
            (PacketContext, "events_discarded") => Role::DiscardedEvents,
            _ => return None,
        })
    }

    fn count(&mut self, length: &Length) -> Result<Count> {
        match length {
            Length::Fixed(count) => Ok(Count::Fixed(*count)),
            Length::Field(path) => Ok(Count::In(self.register(path)?.0)),
        }
    }

    fn choice(&mut self, path: &Path, options: &[Choice], is_optional: bool) -> Result<Kind> {
        let (register, reading, is_signed) = self.register(path)?;
        let labels = if let Reading::Enum(labels) = &reading {
            &labels[..]
        } else {
            &[]
        };
        let labelled = |name: &str| -> Option<&Ranges> {
            let index = labels
                .binary_search_by(|(label, _)| label.as_str().cmp(name))
                .ok()?;
            Some(&labels[index].1)
        };
        let (lowest, highest) = if is_signed {
            (i64::MIN.into(), i64::MAX.into())
        } else {
            (0, u64::MAX.into())
        };
        let mut ranges = Vec::new();
        for (index, option) in options.iter().enumerate() {
            // CTF 2 lists an option's ranges. CTF 1.8 takes them from the label of the same name.
            let own = option
                .ranges
                .as_ref()
                .or(labelled(&option.name))
                .or(labelled(unescaped(&option.name)));
            for range in own.into_iter().flatten() {
                let first = *range.start().max(&lowest);
                let last = *range.end().min(&highest);
                if first <= last {
                    ranges.push((first as u64, (last - first) as u64, index));
                }
            }
        }
        let options = options
            .iter()
            .map(|option| self.node(&option.class, unescaped(&option.name)));
        let options = options.collect::<Result<_>>()?;
        Ok(Kind::Choice {
            selector: Selector {
                register,
                ranges: ranges.into(),
            },
            options,
            is_optional,
        })
    }

    /// Makes the field at `path` load a new register. Returns the register, how the field is read,
    /// and whether it is signed.
    fn register(&mut self, path: &Path) -> Result<(Register, Reading, bool)> {
        let register = self.register_count;
        let mut found = None;
        self.register_count += 1;
        for target in self.targets(path) {
            if let Kind::Number(number) = &mut self.nodes[target].kind {
                number.registers.push(register);
                found = Some((register, number.reading.clone(), number.integer.is_signed));
            }
        }
        found.ok_or_else(|| {
            format!(
                "the length or selector {:?} names no earlier integer",
                path.names.join(".")
            )
        })
    }

    /// The nodes that a path names. A path through a variant can name one in each option.
    fn targets(&self, Path { origin, names }: &Path) -> Vec<NodeId> {
        let in_root = |root: &Option<NodeId>| {
            root.map(|root| self.descend(root, names))
                .unwrap_or_default()
        };
        match *origin {
            Origin::Scope(scope) if scope == self.scope => self.descend_open(0, names),
            Origin::Scope(scope) => in_root(&self.roots[scope as usize]),
            Origin::Parent(levels) => self
                .open
                .len()
                .checked_sub(levels + 1)
                .map(|depth| self.descend_open(depth, names))
                .unwrap_or_default(),
            Origin::Nearest => {
                let enclosing = (0..self.open.len())
                    .rev()
                    .map(|depth| self.descend_open(depth, names));
                enclosing
                    .chain(self.roots.iter().rev().map(in_root))
                    .find(|found| !found.is_empty())
                    .unwrap_or_default()
            }
        }
    }

    /// Follows `names` from the structure at `depth` among those that are still being resolved.
    fn descend_open(&self, depth: usize, names: &[String]) -> Vec<NodeId> {
        let (Some(open), [name, rest @ ..]) = (self.open.get(depth), names) else {
            return Vec::new();
        };
        match open.members.iter().rfind(|(member, _)| member == name) {
            Some(&(_, member)) => self.descend(member, rest),
            None if open.current == *name => {
                self.past_option(rest, |rest| self.descend_open(depth + 1, rest))
            }
            None => Vec::new(),
        }
    }

    fn descend(&self, node: NodeId, names: &[String]) -> Vec<NodeId> {
        match (&self.nodes[node].kind, names) {
            (Kind::Choice { options, .. }, _) => self.past_option(names, |rest| {
                options
                    .iter()
                    .flat_map(|&option| self.descend(option, rest))
                    .collect()
            }),
            (Kind::Struct(members), [name, rest @ ..]) => {
                let member = members.iter().find(|(member, _)| member == name);
                member
                    .map(|&(_, member)| self.descend(member, rest))
                    .unwrap_or_default()
            }
            (_, []) => vec![node],
            _ => Vec::new(),
        }
    }

    /// A CTF 1.8 path through a variant may or may not name the option. This tries `find` with the
    /// whole path, and then without its first name.
    fn past_option(
        &self,
        names: &[String],
        find: impl Fn(&[String]) -> Vec<NodeId>,
    ) -> Vec<NodeId> {
        // Each variant on the way doubles the search, so long paths get no second try.
        const MAX_RETRIED_NAMES: usize = 8;
        let found = find(names);
        let may_retry = !self.trace.has_roles && names.len() <= MAX_RETRIED_NAMES;
        match names {
            [_, rest @ ..] if found.is_empty() && may_retry => find(rest),
            _ => found,
        }
    }
}

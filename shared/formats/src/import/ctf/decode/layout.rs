//! One trace's metadata, compiled into plans for its packets and events.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::super::metadata::class::{
    Clock, EventClass, MAX_FIELDS, Role, Scope, StreamClass, TraceClass,
};
use super::header::QuickHeader;
use super::nodes::{Kind, Node, NodeId, Resolver, RoleBits};
use super::plan::{Member, Plan};

/// Event ids below this are looked up in an array, and the others in a hash map.
const DENSE_IDS: u64 = 1 << 12;
const NANOS: i128 = 1_000_000_000;

pub struct Layout {
    pub uuid: Option<String>,
    pub env: FxHashMap<String, String>,
    pub packet_header: Plan,
    pub header_roles: RoleBits,
    pub streams: Vec<Rc<StreamLayout>>,
    pub register_count: usize,
    pub(super) nodes: Vec<Node>,
}

pub struct StreamLayout {
    pub id: u64,
    pub clock: Option<Clock>,
    /// The time at which the clock read 0.
    origin_ns: i64,
    pub packet_roles: RoleBits,
    /// The width of the widest timestamp in an event's header.
    pub timestamp_bits: u8,
    pub packet_context: Plan,
    /// The fields of the packet context that are shown to users. Those that only frame the packet,
    /// such as its size, are left out.
    pub packet_members: Vec<Member>,
    pub event_header: Plan,
    pub quick_header: Option<QuickHeader>,
    pub events: Vec<EventLayout>,
    /// The most steps that one of its plans has.
    pub step_count: usize,
    dense_ids: Vec<u32>,
    sparse_ids: FxHashMap<u64, usize>,
}

pub struct EventLayout {
    pub name: String,
    /// The plan for the common context, the specific context and the payload, in that order.
    pub plan: Plan,
    pub context: Vec<Member>,
    pub payload: Vec<Member>,
    pub roles: RoleBits,
    /// Which member of `context` is the thread's name.
    pub task_name: Option<usize>,
    /// As [`Fields::hex_mask`](crate::event::Fields::hex_mask), for the payload.
    pub hex_mask: u64,
}

/// A stream class whose nodes have been made. Its plans cannot be made yet, because an event that is
/// resolved later may use one of its fields as a length or a selector, which adds a load to the plan.
struct Resolved<'a> {
    id: u64,
    clock: Option<Clock>,
    packet_roles: RoleBits,
    timestamp_bits: u8,
    /// The packet context, the event header and the common context.
    scopes: [Option<NodeId>; 3],
    /// Each event class, with its specific context and payload, and the roles of its fields.
    events: Vec<(&'a EventClass, [Option<NodeId>; 2], RoleBits)>,
}

impl Layout {
    pub fn compile(mut trace: TraceClass) -> Result<Self, String> {
        if trace.streams.is_empty() {
            trace.streams.push(StreamClass::default());
        }
        let mut events = FxHashMap::<u64, Vec<&EventClass>>::default();
        for event in &trace.events {
            events
                .entry(event.stream_id.unwrap_or(trace.streams[0].id))
                .or_default()
                .push(event);
        }
        let mut resolver = Resolver::new(&trace);
        let header = resolver.scope(Scope::PacketHeader, &trace.packet_header)?;
        let header_roles = resolver.roles;
        let streams = trace.streams.iter().map(|stream| {
            resolve_stream(
                &mut resolver,
                &trace,
                stream,
                events.remove(&stream.id).unwrap_or_default(),
            )
        });
        let streams = streams.collect::<Result<Vec<_>, _>>()?;
        if let Some(id) = events.keys().min() {
            return Err(format!(
                "an event belongs to stream class {id}, which is not declared"
            ));
        }
        let Resolver {
            nodes,
            register_count,
            ..
        } = resolver;
        let mut packet_header = Plan::default();
        packet_header.add_scope(&nodes, header);
        let streams = streams
            .into_iter()
            .map(|stream| StreamLayout::new(&nodes, stream).map(Rc::new));
        let streams = streams.collect::<Result<_, _>>()?;
        Ok(Self {
            uuid: trace.uuid,
            env: trace.env,
            packet_header,
            header_roles,
            streams,
            register_count,
            nodes,
        })
    }

    pub fn env(&self, key: &str) -> Option<&str> {
        self.env.get(key).map(String::as_str)
    }
}

fn resolve_stream<'a>(
    resolver: &mut Resolver,
    trace: &TraceClass,
    stream: &StreamClass,
    classes: Vec<&'a EventClass>,
) -> Result<Resolved<'a>, String> {
    resolver.roles = RoleBits::default();
    resolver.clock = stream.clock.clone();
    let packet_context = resolver.scope(Scope::PacketContext, &stream.packet_context)?;
    let packet_roles = resolver.roles;
    resolver.roles[Role::Clock as usize] = 0;
    let event_header = resolver.scope(Scope::EventHeader, &stream.event_header)?;
    let nodes_before = resolver.nodes.len();
    let common_context = resolver.scope(Scope::CommonContext, &stream.event_context)?;
    // The common context is copied into the plan of each event.
    if (resolver.nodes.len() - nodes_before).saturating_mul(classes.len()) > MAX_FIELDS {
        return Err(format!("types expand to over {MAX_FIELDS} fields"));
    }
    let roles = resolver.roles;
    let mut events = Vec::new();
    for class in classes {
        resolver.roles = roles;
        let in_event = |message| format!("event {:?}: {message}", class.name);
        let context = resolver
            .scope(Scope::SpecificContext, &class.context)
            .map_err(in_event)?;
        let payload = resolver
            .scope(Scope::Payload, &class.payload)
            .map_err(in_event)?;
        events.push((class, [context, payload], resolver.roles));
    }
    let timestamp_bits = roles[Role::Clock as usize];
    let clock = match &resolver.clock {
        Some(name) => {
            let clock = trace.clocks.iter().find(|clock| clock.name == *name);
            Some(
                clock
                    .ok_or_else(|| format!("the clock {name:?} is not declared"))?
                    .clone(),
            )
        }
        None if timestamp_bits == 0 && packet_roles[Role::Clock as usize] == 0 => None,
        // A timestamp that names no clock uses the trace's first clock, or else counts nanoseconds.
        None => Some(trace.clocks.first().cloned().unwrap_or_default()),
    };
    let scopes = [packet_context, event_header, common_context];
    Ok(Resolved {
        id: stream.id,
        clock,
        packet_roles,
        timestamp_bits,
        scopes,
        events,
    })
}

impl StreamLayout {
    fn new(nodes: &[Node], stream: Resolved) -> Result<Self, String> {
        let Resolved {
            id,
            clock,
            packet_roles,
            timestamp_bits,
            scopes: [packet, header, common],
            ..
        } = stream;
        let number = |member: &Member| {
            if let Kind::Number(number) = &nodes[member.node].kind {
                Some(number)
            } else {
                None
            }
        };
        let mut packet_context = Plan::default();
        let mut event_header = Plan::default();
        let mut packet_members = packet_context.add_scope(nodes, packet);
        // The roles before `Cpu` are those that frame the packet.
        packet_members.retain(|member| {
            number(member).is_none_or(|number| {
                number
                    .registers
                    .iter()
                    .all(|&register| register >= Role::Cpu as usize)
            })
        });
        event_header.add_scope(nodes, header);

        let mut events = Vec::new();
        let mut dense_ids = Vec::new();
        let mut sparse_ids = FxHashMap::default();
        for (class, [specific, payload], roles) in stream.events {
            if sparse_ids.insert(class.id, events.len()).is_some() {
                return Err(format!(
                    "two events of stream class {id} have the id {}",
                    class.id
                ));
            }
            if class.id < DENSE_IDS {
                dense_ids.resize(dense_ids.len().max(class.id as usize + 1), u32::MAX);
                dense_ids[class.id as usize] = events.len() as u32;
            }
            let mut plan = Plan::default();
            let mut context = plan.add_scope(nodes, common);
            context.extend(plan.add_scope(nodes, specific));
            let payload = plan.add_scope(nodes, payload);
            let task_name = context.iter().position(|member| member.name == "procname");
            let is_hex = |member| number(member).is_some_and(|number| number.is_hex);
            let hex_mask = payload
                .iter()
                .take(64)
                .rfold(0, |mask, member| mask << 1 | u64::from(is_hex(member)));
            events.push(EventLayout {
                name: class.name.clone(),
                plan,
                context,
                payload,
                roles,
                task_name,
                hex_mask,
            });
        }

        // Babeltrace rounds the offset and each reading down separately. Doing the same gives the same times.
        let origin_ns = clock.as_ref().map_or(0, |clock| {
            clock.offset_s * NANOS + (clock.offset_cycles * NANOS).div_euclid(clock.hertz.into())
        });
        Ok(Self {
            id,
            clock,
            origin_ns: origin_ns
                .try_into()
                .map_err(|_| "the clock's offset is more than 292 years")?,
            packet_roles,
            timestamp_bits,
            step_count: events
                .iter()
                .map(|event| event.plan.step_count())
                .fold(packet_context.step_count(), usize::max),
            packet_context,
            packet_members,
            quick_header: QuickHeader::of(&event_header),
            event_header,
            events,
            dense_ids,
            sparse_ids,
        })
    }

    /// Finds the event class with this id, and returns its index in `events`.
    #[inline(always)]
    pub fn find_event(&self, id: u64) -> Option<usize> {
        match usize::try_from(id)
            .ok()
            .and_then(|id| self.dense_ids.get(id))
        {
            Some(&u32::MAX) => None,
            Some(&index) => Some(index as usize),
            None => self.sparse_ids.get(&id).copied(),
        }
    }

    /// Converts a clock reading to nanoseconds. Returns `None` if there is no clock, or the time overflows.
    #[inline(always)]
    pub fn time_ns(&self, cycles: u64) -> Option<i64> {
        let since_origin = match self.clock.as_ref()?.hertz {
            1_000_000_000 => cycles,
            hertz => (u128::from(cycles) * NANOS as u128 / u128::from(hertz))
                .try_into()
                .ok()?,
        };
        self.origin_ns.checked_add_unsigned(since_origin)
    }
}

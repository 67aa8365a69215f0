//! Where the parts of a record lie, which depends on what its event was asked to sample.

use crate::import::tracepoint::ByteOrder;

// The bits of an attribute's `sample_type`, which are `PERF_SAMPLE_…` in `perf_event.h`.
const IP: u64 = 1 << 0;
const TID: u64 = 1 << 1;
const TIME: u64 = 1 << 2;
const ADDRESS: u64 = 1 << 3;
const READ: u64 = 1 << 4;
const CALL_CHAIN: u64 = 1 << 5;
const ID: u64 = 1 << 6;
const CPU: u64 = 1 << 7;
const PERIOD: u64 = 1 << 8;
const STREAM_ID: u64 = 1 << 9;
const RAW: u64 = 1 << 10;
const BRANCH_STACK: u64 = 1 << 11;
const USER_REGISTERS: u64 = 1 << 12;
const USER_STACK: u64 = 1 << 13;
const IDENTIFIER: u64 = 1 << 16;
const SAMPLE_ORDER: [u64; 9] = [
    IDENTIFIER, IP, TID, TIME, ADDRESS, ID, STREAM_ID, CPU, PERIOD,
];
const TRAILER_ORDER: [u64; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];

const READ_TIMES: u64 = 0b11;
const READ_ID_AND_LOST: u64 = 0b1_0100;
const READ_GROUP: u64 = 0b1000;
const BRANCH_HARDWARE_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;
const FLAG_INHERIT: u32 = 1;
const FLAG_FREQUENCY: u32 = 10;
const FLAG_SAMPLE_ID_ALL: u32 = 18;
const FLAG_CONTEXT_SWITCH: u32 = 26;
const TYPE_HARDWARE: u64 = 0;
const TYPE_SOFTWARE: u64 = 1;
const TYPE_TRACEPOINT: u64 = 2;

// The offsets of the fields of a `perf_event_attr`, which starts with its type.
const CONFIG_OFFSET: usize = 8;
const PERIOD_OFFSET: usize = 16;
const SAMPLE_TYPE_OFFSET: usize = 24;
const READ_FORMAT_OFFSET: usize = 32;
const FLAGS_OFFSET: usize = 40;
const BRANCH_SAMPLE_TYPE_OFFSET: usize = 72;
const USER_REGISTER_MASK_OFFSET: usize = 80;

/// Offsets in the fixed part of a sample, or in the trailer of any other record.
#[derive(Clone, Copy, Default)]
pub(super) struct Offsets {
    pub id: Option<usize>,
    pub ip: Option<usize>,
    pub task: Option<usize>,
    pub time: Option<usize>,
    pub cpu: Option<usize>,
    pub period: Option<usize>,
    pub bytes: usize,
}

impl Offsets {
    /// Each part whose bit is set in `sampled` takes one word, in the given order. A sample of
    /// `IP | TID | CPU` thus has its address at byte 0, its task at 8 and its CPU at 16.
    fn new(sampled: u64, order: &[u64]) -> Self {
        let present = || order.iter().filter(|&part| sampled & part != 0);
        let of = |wanted| {
            present()
                .position(|&part| part == wanted)
                .map(|index| index * 8)
        };
        let id = of(IDENTIFIER).or(of(ID));
        let bytes = present().count() * 8;
        Self {
            id,
            ip: of(IP),
            task: of(TID),
            time: of(TIME),
            cpu: of(CPU),
            period: of(PERIOD),
            bytes,
        }
    }
}

/// What matters here of a `perf_event_attr`.
pub(super) struct Attribute {
    pub name: String,
    pub tracepoint: Option<u64>,
    /// The period of all its samples, unless they were taken at a frequency.
    pub fixed_period: Option<u64>,
    /// How many times perf opened the event: once for each CPU and each thread that it was told to record.
    pub copies: usize,
    /// perf opens an event that children inherit on each CPU. Any other may be one for all CPUs.
    pub is_inherited: bool,
    pub has_switch_records: bool,
    sample: Offsets,
    trailer: Offsets,
    pub register_mask: u64,
    sampled: u64,
    read_format: u64,
    branch_format: u64,
}

/// The parts of a sample whose size varies; each is empty if it was not asked for.
#[derive(Default)]
pub(super) struct Parts<'a> {
    pub call_chain: &'a [u8],
    pub raw: &'a [u8],
    pub registers: &'a [u8],
    pub stack: &'a [u8],
}

impl Attribute {
    pub fn parse(bytes: &[u8], order: ByteOrder) -> Option<Self> {
        let word = |offset| order.at(bytes, offset, 8);
        let kind = order.at(bytes, 0, 4)?;
        let config = word(CONFIG_OFFSET)?;
        let sampled = word(SAMPLE_TYPE_OFFSET)?;
        // A big-endian compiler fills bit fields from the top.
        let flags = if order == ByteOrder::Big {
            word(FLAGS_OFFSET)?.reverse_bits()
        } else {
            word(FLAGS_OFFSET)?
        };
        let name = match (kind, config) {
            // On a hybrid CPU, the upper half says which kind of core.
            (TYPE_HARDWARE, _) if config as u32 == 0 => "cycles".into(),
            (TYPE_SOFTWARE, 0) => "cpu-clock".into(),
            (TYPE_SOFTWARE, 1) => "task-clock".into(),
            (TYPE_TRACEPOINT, _) => format!("tracepoint {config}"),
            _ => format!("event {kind}:{config:#x}"),
        };
        let has_trailer = flags >> FLAG_SAMPLE_ID_ALL & 1 == 1;
        Some(Self {
            name,
            tracepoint: (kind == TYPE_TRACEPOINT).then_some(config),
            fixed_period: word(PERIOD_OFFSET).filter(|_| flags >> FLAG_FREQUENCY & 1 == 0),
            copies: 0,
            is_inherited: flags >> FLAG_INHERIT & 1 == 1,
            has_switch_records: flags >> FLAG_CONTEXT_SWITCH & 1 == 1,
            sample: Offsets::new(sampled, &SAMPLE_ORDER),
            trailer: Offsets::new(if has_trailer { sampled } else { 0 }, &TRAILER_ORDER),
            register_mask: word(USER_REGISTER_MASK_OFFSET).unwrap_or(0),
            sampled,
            read_format: word(READ_FORMAT_OFFSET)?,
            branch_format: word(BRANCH_SAMPLE_TYPE_OFFSET).unwrap_or(0),
        })
    }

    /// Whether its samples carry the values of other events, as with `-e '{a,b}:S'`.
    pub fn leads_group(&self) -> bool {
        self.sampled & READ != 0 && self.read_format & READ_GROUP != 0
    }

    #[inline]
    pub fn offsets(&self, is_sample: bool) -> &Offsets {
        if is_sample {
            &self.sample
        } else {
            &self.trailer
        }
    }

    /// `None` if the sample is too short for what it claims to hold.
    #[inline]
    pub fn parts<'a>(&self, sample: &'a [u8], order: ByteOrder) -> Option<Parts<'a>> {
        let mut rest = sample.get(self.sample.bytes..)?;
        let mut parts = Parts::default();
        let mut take = |bytes: u64| rest.split_off(..usize::try_from(bytes).ok()?);
        let words = |mask: u64| u64::from((self.read_format & mask).count_ones());
        if self.sampled & READ != 0 {
            let values = if self.read_format & READ_GROUP == 0 {
                1
            } else {
                order.unsigned(take(8)?)?
            };
            take(8 * words(READ_TIMES))?;
            take(values.checked_mul(8 + 8 * words(READ_ID_AND_LOST))?)?;
        }
        if self.sampled & CALL_CHAIN != 0 {
            let addresses = order.unsigned(take(8)?)?;
            parts.call_chain = take(addresses.checked_mul(8)?)?;
        }
        if self.sampled & RAW != 0 {
            let bytes = order.unsigned(take(4)?)?;
            parts.raw = take(bytes)?;
        }
        if self.sampled & BRANCH_STACK != 0 {
            let branches = order.unsigned(take(8)?)?;
            if self.branch_format & BRANCH_HARDWARE_INDEX != 0 {
                take(8)?;
            }
            // A branch is a source, a target and flags, and may have a word of counters too.
            let branch_bytes = if self.branch_format & BRANCH_COUNTERS == 0 {
                24
            } else {
                32
            };
            take(branches.checked_mul(branch_bytes)?)?;
        }
        if self.sampled & USER_REGISTERS != 0 && order.unsigned(take(8)?)? != 0 {
            parts.registers = take(8 * u64::from(self.register_mask.count_ones()))?;
        }
        if self.sampled & USER_STACK != 0
            && let bytes @ 1.. = order.unsigned(take(8)?)?
        {
            let stack = take(bytes)?;
            parts.stack = &stack[..order.unsigned(take(8)?)?.min(bytes) as usize];
        }
        Some(parts)
    }
}

//! The numbers of Perfetto's fields, with a module for each message. The writer uses them too.

pub mod packet {
    pub const FTRACE_EVENTS: u32 = 1;
    pub const PROCESS_TREE: u32 = 2;
    pub const CHROME_EVENTS: u32 = 5;
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const PROCESS_STATS: u32 = 9;
    pub const SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const TRACE_CONFIG: u32 = 33;
    pub const TRACE_STATS: u32 = 35;
    pub const STATE_CLEARED: u32 = 41;
    pub const PREVIOUS_DROPPED: u32 = 42;
    pub const PROCESS_DESCRIPTOR: u32 = 43;
    pub const THREAD_DESCRIPTOR: u32 = 44;
    pub const SYSTEM_INFO: u32 = 45;
    pub const COMPRESSED: u32 = 50;
    pub const STREAMING_PROFILE: u32 = 54;
    pub const CLOCK_ID: u32 = 58;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK_DESCRIPTOR: u32 = 60;
    pub const PERF_SAMPLE: u32 = 66;
    pub const FIRST_ON_SEQUENCE: u32 = 87;
    pub const MACHINE_ID: u32 = 98;
    pub const ZSTD_COMPRESSED: u32 = 133;
    /// These two are our own, and lie above the numbers that Perfetto keeps for extensions. Every packet of our exports
    /// has a tag.
    pub const ANNEX_ENTRY: u32 = 2040;
    pub const ANNEX_TAG: u32 = 2041;

    pub const FLAG_STATE_CLEARED: u64 = 1;
    pub const FLAG_NEEDS_STATE: u64 = 2;

    /// The field of the outer `Trace` message that holds the packets.
    pub const IN_TRACE: u32 = 1;
    /// The first byte of every packet: the key of that field, whose value has a length.
    pub const KEY: u8 = 0x0a;
}

pub mod snapshot {
    pub const CLOCKS: u32 = 1;
    pub const PRIMARY: u32 = 2;
    pub const CLOCK_ID: u32 = 1;
    pub const CLOCK_TIMESTAMP: u32 = 2;
    pub const CLOCK_IS_INCREMENTAL: u32 = 3;
    pub const CLOCK_UNIT_NS: u32 = 4;

    pub const MONOTONIC: u64 = 3;
    pub const BOOTTIME: u64 = 6;
    /// Perfetto's ids, and our names.
    pub const NAMED: [(u64, &str); 4] = [
        (1, crate::model::clocks::REALTIME),
        (MONOTONIC, crate::model::clocks::MONOTONIC),
        (5, crate::model::clocks::MONOTONIC_RAW),
        (BOOTTIME, crate::model::clocks::BOOTTIME),
    ];
}

/// `InternedData`, which holds a list of entries for each kind of value.
pub mod interned {
    pub const CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const SOURCE_LOCATIONS: u32 = 4;
    pub const FUNCTION_NAMES: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const CALLSTACKS: u32 = 7;
    pub const BUILD_IDS: u32 = 16;
    pub const MAPPING_PATHS: u32 = 17;
    pub const SOURCE_PATHS: u32 = 18;
    pub const MAPPINGS: u32 = 19;
    pub const LOG_BODIES: u32 = 20;
    pub const KERNEL_SYMBOLS: u32 = 26;
    pub const ANNOTATION_STRINGS: u32 = 29;

    pub const FRAME_FUNCTION: u32 = 2;
    pub const FRAME_MAPPING: u32 = 3;
    pub const FRAME_ADDRESS: u32 = 4;
    pub const FRAME_SOURCE_PATH: u32 = 5;
    pub const FRAME_LINE: u32 = 6;
    pub const MAPPING_BUILD_ID: u32 = 2;
    pub const MAPPING_PATH: u32 = 7;
    pub const CALLSTACK_FRAMES: u32 = 2;

    /// Every entry has an id, and an entry for a string has its text.
    pub const ID: u32 = 1;
    pub const TEXT: u32 = 2;
}

pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const STATIC_NAME: u32 = 10;
    pub const ATRACE_NAME: u32 = 13;
}

pub mod process {
    pub const PID: u32 = 1;
    pub const CMDLINE: u32 = 2;
    pub const SORT_INDEX: u32 = 3;
    pub const NAME: u32 = 6;
}

pub mod thread {
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const SORT_INDEX: u32 = 3;
    pub const NAME: u32 = 5;
    pub const REFERENCE_US: u32 = 6;
}

pub mod counter {
    pub const BUILTIN: u32 = 1;
    pub const UNIT: u32 = 3;
    pub const MULTIPLIER: u32 = 4;
    pub const IS_INCREMENTAL: u32 = 5;

    pub const UNITS: [(u64, crate::table::Unit); 3] = [
        (1, crate::table::Unit::Duration),
        (2, crate::table::Unit::Count),
        (3, crate::table::Unit::Bytes),
    ];

    pub const BUILTIN_THREAD_TIME: u64 = 1;
    pub const BUILTIN_THREAD_INSTRUCTIONS: u64 = 2;
}

pub mod event {
    pub const DELTA_US: u32 = 1;
    pub const CATEGORY_IIDS: u32 = 3;
    pub const ANNOTATIONS: u32 = 4;
    pub const TASK_EXECUTION: u32 = 5;
    pub const LEGACY: u32 = 6;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK: u32 = 11;
    pub const EXTRA_VALUES: u32 = 12;
    pub const ABSOLUTE_US: u32 = 16;
    pub const LOG_MESSAGE: u32 = 21;
    pub const CATEGORIES: u32 = 22;
    pub const NAME: u32 = 23;
    pub const VALUE: u32 = 30;
    pub const EXTRA_TRACKS: u32 = 31;
    pub const SOURCE_LOCATION: u32 = 33;
    pub const SOURCE_LOCATION_IID: u32 = 34;
    pub const OLD_FLOWS: u32 = 36;
    pub const OLD_ENDING_FLOWS: u32 = 42;
    pub const DOUBLE_VALUE: u32 = 44;
    pub const EXTRA_DOUBLE_TRACKS: u32 = 45;
    pub const EXTRA_DOUBLE_VALUES: u32 = 46;
    pub const FLOWS: u32 = 47;
    pub const ENDING_FLOWS: u32 = 48;

    pub const TYPE_BEGIN: u64 = 1;
    pub const TYPE_END: u64 = 2;
    pub const TYPE_INSTANT: u64 = 3;
    pub const TYPE_COUNTER: u64 = 4;
    pub const TYPE_STATE: u64 = 5;

    pub const TASK_POSTED_FROM_IID: u32 = 1;
    pub const LOG_BODY_IID: u32 = 2;
}

/// An event with a phase of Chrome's JSON format.
pub mod legacy {
    pub const NAME_IID: u32 = 1;
    pub const PHASE: u32 = 2;
    pub const DURATION_US: u32 = 3;
    pub const ID: u32 = 6;
    pub const ID_SCOPE: u32 = 7;
    pub const BIND_ID: u32 = 8;
    pub const LOCAL_ID: u32 = 10;
    pub const GLOBAL_ID: u32 = 11;
    pub const BINDS_TO_ENCLOSING: u32 = 12;
    pub const FLOW_DIRECTION: u32 = 13;
    pub const INSTANT_SCOPE: u32 = 14;
    pub const PID: u32 = 18;
    pub const TID: u32 = 19;

    pub const SCOPE_GLOBAL: u64 = 1;
    pub const SCOPE_PROCESS: u64 = 2;
    pub const FLOW_IN: u64 = 1;
    pub const FLOW_OUT: u64 = 2;
    pub const FLOW_IN_OUT: u64 = 3;
}

pub mod annotation {
    pub const NAME_IID: u32 = 1;
    pub const BOOL: u32 = 2;
    pub const UINT: u32 = 3;
    pub const INT: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const STRING: u32 = 6;
    pub const POINTER: u32 = 7;
    pub const NESTED: u32 = 8;
    pub const JSON: u32 = 9;
    pub const NAME: u32 = 10;
    pub const ENTRIES: u32 = 11;
    pub const ITEMS: u32 = 12;
    pub const STRING_IID: u32 = 17;
}

/// These fields lead from a `TraceConfig` to the processes that `traced_perf` samples.
pub mod config {
    pub const DATA_SOURCES: u32 = 2;
    pub const OF_SOURCE: u32 = 1;
    pub const PERF_EVENT: u32 = 111;
    pub const CALLSTACK_SAMPLING: u32 = 16;
    pub const SCOPE: u32 = 1;
    /// The fields of `PerfEventConfig` that did this before it had a scope.
    pub const OLD_SCOPE: std::ops::RangeInclusive<u32> = 4..=7;
}

pub mod sample {
    pub const CPU: u32 = 1;
    pub const PID: u32 = 2;
    pub const TID: u32 = 3;
    pub const CALLSTACK: u32 = 4;
    pub const TIMEBASE_TOTAL: u32 = 6;
    pub const RECORDS_LOST: u32 = 17;
    pub const SKIP_REASON: u32 = 18;

    /// These fields lead from a packet's defaults to the name of the sampled event.
    pub const DEFAULTS: u32 = 12;
    pub const DEFAULTS_TIMEBASE: u32 = 1;
    pub const TIMEBASE_NAME: u32 = 10;

    pub const TIMEBASE_PERIOD: u32 = 1;
    pub const TIMEBASE_FREQUENCY: u32 = 2;
    pub const TIMEBASE_TRACEPOINT: u32 = 3;
    pub const TIMEBASE_COUNTER: u32 = 4;
    pub const TRACEPOINT_NAME: u32 = 1;

    /// Two values of `TIMEBASE_COUNTER`.
    pub const CPU_CLOCK: u64 = 1;
    pub const TASK_CLOCK: u64 = 3;

    /// The two columns of a `StreamingProfilePacket`.
    pub const STREAMED_CALLSTACKS: u32 = 1;
    pub const STREAMED_DELTAS_US: u32 = 2;
}

pub mod bundle {
    pub const CPU: u32 = 1;
    pub const EVENTS: u32 = 2;
    pub const LOST_EVENTS: u32 = 3;
    pub const COMPACT: u32 = 4;
    pub const FTRACE_TIMESTAMP: u32 = 6;
    pub const BOOT_TIMESTAMP: u32 = 7;
    pub const VALID_SINCE: [u32; 2] = [9, 10];
    pub const DESCRIPTORS: u32 = 11;

    pub const EVENT_TIMESTAMP: u32 = 1;
    pub const EVENT_TID: u32 = 2;
    pub const EVENT_FLAGS: u32 = 5;
    pub const SCHED_SWITCH: u32 = 4;
    pub const SCHED_WAKING: u32 = 20;
    pub const GENERIC: u32 = 327;
}

pub mod sched_switch {
    pub const PREV_NAME: u32 = 1;
    pub const PREV_TID: u32 = 2;
    pub const PREV_PRIORITY: u32 = 3;
    pub const PREV_STATE: u32 = 4;
    pub const NEXT_NAME: u32 = 5;
    pub const NEXT_TID: u32 = 6;
    pub const NEXT_PRIORITY: u32 = 7;
}

pub mod sched_waking {
    pub const NAME: u32 = 1;
    pub const TID: u32 = 2;
}

/// `SourceLocation`.
pub mod location {
    pub const FILE: u32 = 2;
    pub const FUNCTION: u32 = 3;
    pub const LINE: u32 = 4;
}

/// `DebugAnnotation.NestedValue`.
pub mod nested {
    pub const TYPE: u32 = 1;
    pub const KEYS: u32 = 2;
    pub const VALUES: u32 = 3;
    pub const ITEMS: u32 = 4;
    pub const INT: u32 = 5;
    pub const DOUBLE: u32 = 6;
    pub const BOOL: u32 = 7;
    pub const STRING: u32 = 8;

    pub const TYPE_MAP: u64 = 1;
    pub const TYPE_LIST: u64 = 2;
}

/// `GenericFtraceEvent`, and each of its fields.
pub mod generic {
    pub const NAME: u32 = 1;
    pub const FIELDS: u32 = 2;
    pub const FIELD_NAME: u32 = 1;
    pub const FIELD_STRING: u32 = 3;
    pub const FIELD_INT: u32 = 4;
    pub const FIELD_UINT: u32 = 5;
}

/// An entry of a bundle's descriptors, the `DescriptorProto` in it, and that one's fields.
pub mod described {
    pub const EVENT_NUMBER: u32 = 1;
    pub const DESCRIPTOR: u32 = 2;
    pub const NAME: u32 = 1;
    pub const FIELDS: u32 = 2;
    pub const FIELD_NAME: u32 = 1;
    pub const FIELD_NUMBER: u32 = 3;
}

/// `SystemInfo`.
pub mod system_info {
    pub const UNAME: u32 = 1;
    pub const UNAME_RELEASE: u32 = 3;
    pub const UNAME_MACHINE: u32 = 4;
}

/// `ProcessTree`.
pub mod tree {
    pub const PROCESSES: u32 = 1;
    pub const PROCESS_PID: u32 = 1;
    pub const PROCESS_PARENT: u32 = 2;
    pub const PROCESS_CMDLINE: u32 = 3;
    pub const THREADS: u32 = 2;
    pub const THREAD_TID: u32 = 1;
    pub const THREAD_NAME: u32 = 2;
    pub const THREAD_PID: u32 = 3;
}

/// `ProcessStats` and `TraceStats`.
pub mod stats {
    pub const PROCESSES: u32 = 1;
    pub const PROCESS_PID: u32 = 1;
    pub const BUFFERS: u32 = 1;
    pub const BUFFER_OVERWRITTEN: u32 = 3;
    pub const BUFFER_DISCARDED: u32 = 18;
}

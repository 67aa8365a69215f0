use crate::import::{self, Options};
use crate::source::Input;
use tracewell_testing::{import_bytes, ints, table};

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// With a 64-bit system header, in thread 8 of process 4. A tick is a microsecond.
fn kernel(ticks: u32, group: u8, opcode: u8, payload: &[u8]) -> Vec<u8> {
    let size = (32 + payload.len() as u16).to_le_bytes();
    [
        &[2, 0, 2, 0xc0, size[0], size[1], opcode, group],
        &words(&[8, 4, ticks, 0, 0, 0])[..],
        payload,
    ]
    .concat()
}

fn switch(ticks: u32, old: u32, state: u32, new: u32) -> Vec<u8> {
    kernel(ticks, 5, 36, &words(&[new, old, 0, state << 16]))
}

/// A TraceLogging event `Job` with one 32-bit field, `n`.
fn logged(ticks: u32, opcode: u32) -> Vec<u8> {
    let header = words(&[
        0xc013_0000 | 108,
        1,
        8,
        4,
        ticks,
        0,
        1,
        2,
        3,
        4,
        0,
        opcode << 8,
        0,
        0,
        0,
        0,
        9,
        9,
        9,
        9,
    ]);
    [
        &header[..],
        b"\x18\0\x0b\0\0\0\x0a\0\x0a\0\0Job\0n\0\x07\0\0\0\0\0\0",
        &words(&[5]),
    ]
    .concat()
}

fn buffer(cpu: u8, records: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = vec![0; 72];
    for record in records {
        bytes.extend(record);
        bytes.resize(bytes.len().next_multiple_of(8), 0);
    }
    let size = (bytes.len() as u32).to_le_bytes();
    bytes[..4].copy_from_slice(&size);
    bytes[0x30..0x34].copy_from_slice(&size);
    bytes[0x28] = cpu;
    bytes
}

fn log() -> Vec<u8> {
    let mut header = vec![0; 256];
    header.extend(
        [1_000_000u64, 116_444_736_000_000_000, 1]
            .iter()
            .flat_map(|word| word.to_le_bytes()),
    );
    let disk_read = words(&[0, 0, 4096, 0, 0, 0, 0, 0, 0, 0, 25, 0, 8]);
    let sample = [
        kernel(12, 15, 46, &words(&[0x1010, 0, 8, 1])),
        kernel(13, 24, 38, &words(&[12, 0, 4, 8, 77, 0])),
    ];
    let image = [
        words(&[0x1000, 0, 0x100, 0, 4]),
        vec![0; 36],
        b"a\0\\\0b\0\0\0".to_vec(),
    ]
    .concat();
    [
        buffer(
            0,
            &[kernel(0, 0, 0, &header), kernel(1, 5, 3, &words(&[4, 8]))],
        ),
        // The later buffer comes first.
        buffer(
            1,
            &[
                kernel(50, 5, 50, &words(&[8])),
                switch(55, 0, 0, 8),
                logged(56, 1),
                logged(59, 2),
                switch(60, 8, 4, 0),
            ],
        ),
        buffer(
            0,
            &[
                &[switch(10, 0, 0, 8)],
                &sample[..],
                &[switch(20, 8, 5, 0), kernel(45, 1, 10, &disk_read)],
            ]
            .concat(),
        ),
        buffer(
            0,
            &[
                kernel(70, 24, 36, &words(&[77, 0, 0x1010, 0, 0x1020, 0])),
                kernel(71, 20, 4, &image),
            ],
        ),
    ]
    .concat()
}

#[test]
fn buffers_merge_by_time_and_stacks_wait_for_their_keys_and_images() {
    let trace = import_bytes(log());
    let states = ints(
        &table(&trace, "tasks"),
        ("tid", 8),
        ["running_ns", "sleeping_ns", "runnable_ns"],
    );
    assert_eq!(states, [15_000, 30_000, 5000].map(Some));
    let total = |name| ints(&table(&trace, "slices"), ("name", name), ["total_ns"]);
    assert_eq!(
        ["disk read", "00000001-0002-0000-0300-000004000000/Job"].map(total),
        [[Some(25_000)], [Some(3000)]]
    );
    assert_eq!(
        ints(
            &table(&trace, "stacks"),
            ("name", "b+0x20"),
            ["self_samples", "total_samples"]
        ),
        [0, 1].map(Some)
    );
}

#[test]
fn damage_anywhere_is_an_error_or_a_trace() {
    let whole = log();
    let mut errors = 0;
    for offset in 0..whole.len() {
        let mut changed = whole.clone();
        changed[offset] ^= 0xff;
        for bytes in [changed, whole[..offset].to_vec()] {
            errors += usize::from(
                import::load(vec![Input::from_bytes("input", bytes)], &Options::default()).is_err(),
            );
        }
    }
    // Only the first record is indispensable.
    assert!((384..400).contains(&errors), "{errors}");
}

#[test]
fn counter_readings_before_a_switch_are_not_its_fields() {
    let counted = |ticks, old, new| {
        let mut record = kernel(
            ticks,
            5,
            36,
            &words(&[111, 0, 222, 0, new, old, 0, 5 << 16]),
        );
        record[1] = 2;
        record
    };
    let trace =
        import_bytes([log(), buffer(2, &[counted(80, 0, 30), counted(87, 30, 0)])].concat());
    assert_eq!(
        ints(&table(&trace, "tasks"), ("tid", 30), ["running_ns"]),
        [Some(7000)]
    );
}

use crate::import::tracepoint::MAGIC;
use tracewell_testing::{import_bytes, ints, table};

const PRINT: &str = "name: print\nID: 5\n\
    field:unsigned short common_type; offset:0; size:2; signed:0;\n\
    field:char buf[]; offset:8; size:0; signed:1;\n";

/// Version 6, big-endian, with 4-byte longs and one page.
fn file_of(page: &[u8]) -> Vec<u8> {
    let sized = |text: &str| [&(text.len() as u64).to_be_bytes(), text.as_bytes()].concat();
    let header = [
        MAGIC,
        b"6\0\x01\x04\0\0\x10\0header_page\0",
        &sized("field: local_t commit; offset:8; size:4; signed:1;"),
        b"header_event\0",
        &sized(""),
        &1u32.to_be_bytes(),
        &sized(PRINT),
        // No systems, symbols or printk formats.
        &[0; 12],
        &sized("7 app\n"),
        b"\0\0\0\x01flyrecord\0",
    ]
    .concat();
    [
        &header[..],
        &(header.len() as u64 + 16).to_be_bytes(),
        &(page.len() as u64).to_be_bytes(),
        page,
    ]
    .concat()
}

#[test]
fn a_big_endian_page_has_every_kind_of_entry() {
    let word = |kind: u32, delta: u32| (kind << 27 | delta).to_be_bytes();
    let entries = [
        &word(4, 10)[..],
        b"\0\x05\0\0\0\0\0\x07B|7|job\0",
        // A discarded record, then an extension of 2 << 27 plus 3.
        &word(29, 1),
        b"\0\0\0\x08gone",
        &word(30, 3),
        b"\0\0\0\x02",
        // A record that states its length.
        &word(0, 4),
        b"\0\0\0\x0e\0\x05\0\0\0\0\0\x07E\0\0\0",
    ]
    .concat();
    let commit = entries.len() as u32 | 0b11 << 30;
    let trace = import_bytes(file_of(
        &[
            &1000u64.to_be_bytes()[..],
            &commit.to_be_bytes(),
            &entries,
            &42u32.to_be_bytes(),
        ]
        .concat(),
    ));

    assert_eq!(
        ints(&table(&trace, "slices"), ("name", "job"), ["total_ns"]),
        [Some(1 + (2 << 27) + 3 + 4)]
    );
    assert_eq!(
        ints(&table(&trace, "tasks"), ("name", "app"), ["tid"]),
        [Some(7)]
    );
    assert_eq!(trace.catalog().span.unwrap().start_ns, 1010);
    assert_eq!(trace.catalog().losses[0].events, Some(42));
}

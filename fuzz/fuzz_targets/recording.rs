//! wperf's own recordings. Checksums would stop nearly every input at the door, so each is also
//! taken as a list of chunks, which are then framed properly.
#![no_main]

use wperf_fuzz::{Check, check};
use wperf_profile::format;

/// Events, modules and threads, for the fuzzer's frames and samples to refer to.
const TABLES: [(u16, &str); 3] = [
    (2, r#"[{"name":"a"},{"name":"b"}]"#),
    (3, r#"[{"kind":"unknown"},{"path":"m"}]"#),
    (4, r#"[{"tid":1},{"tid":2}]"#),
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for file in [bytes, &framed(bytes)] {
        if let Ok(profile) = format::read(file, &mut Check::default()) {
            check(&profile);
        }
    }
});

/// A chunk of the input is a byte each of kind, first entry, count and length, then its content.
fn framed(mut input: &[u8]) -> Vec<u8> {
    let mut file = sealed([&b"\x89WPERF\r\n"[..], &format::VERSION.to_le_bytes()].concat());
    for (kind, json) in TABLES {
        file.extend(chunk(kind, 0, 2, json.as_bytes()));
    }
    while let Some((&[kind, first, count, len], rest)) = input.split_first_chunk() {
        let content;
        (content, input) = rest.split_at(rest.len().min(len.into()));
        // A negative number stands for one of the largest.
        file.extend(chunk((kind % 16).into(), first as i8 as u64, count as i8 as u32, content));
    }
    file
}

fn chunk(kind: u16, first: u64, count: u32, content: &[u8]) -> Vec<u8> {
    let len = content.len() as u16;
    let deflated = [&[1][..], &len.to_le_bytes(), &(!len).to_le_bytes(), content].concat();
    let mut header = b"\xf7WPCHNK\x9d".to_vec();
    header.extend([kind, 0].map(u16::to_le_bytes).concat());
    header.extend(count.to_le_bytes());
    header.extend(first.to_le_bytes());
    let tail = [deflated.len() as u32, len.into(), crc32fast::hash(&deflated)];
    header.extend(tail.map(u32::to_le_bytes).concat());
    [sealed(header), deflated].concat()
}

fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

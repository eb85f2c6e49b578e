//! A perf.data that `perf report` reads, with every sample's weight and callers.

mod bytes;
mod features;
mod layout;
mod records;

use std::io::{self, Write};

use wperf_profile::{Event, Profile, Rate, Sample, TableId, WeightUnit};

use self::bytes::Bytes;
use self::layout::Layout;
use self::records::Records;

const HEADER_LEN: usize = 104;
/// The third published size of `perf_event_attr`, which every perf since 3.7 knows.
const ATTR_LEN: usize = 96;
/// An offset and a length.
const SECTION_LEN: usize = 16;

/// What of `samples` the format cannot hold, with a format that can.
pub fn warning(profile: &Profile, samples: &[Sample]) -> Option<String> {
    let warning = if samples.iter().all(|sample| profile.address_of(sample).is_none()) {
        "these samples have no addresses, so perf cannot name them; export pprof or folded"
    } else if samples.iter().any(|sample| sample.operation.is_some()) {
        "perf.data drops latencies and data addresses; export wperf, csv or parquet to keep them"
    } else {
        return None;
    };
    (!samples.is_empty()).then(|| warning.into())
}

/// Writes `samples` in the order given. It never seeks, so `out` may be a pipe.
pub fn write(profile: &Profile, samples: &[Sample], out: &mut dyn Write) -> io::Result<()> {
    let layout = Layout::new(profile);
    let records = Records::new(profile, &layout, samples);
    let mut data_len = 0;
    records.each(|record| {
        data_len += record.len();
        Ok(())
    })?;
    let events = events(profile, records.sample_type());
    let features = features::sections(profile, &events);

    let attrs_at = HEADER_LEN + 8 * events.len();
    let attrs_len = (ATTR_LEN + SECTION_LEN) * events.len();
    let data_at = attrs_at + attrs_len;
    let mut head = Bytes::default();
    head.raw(b"PERFILE2").u64(HEADER_LEN as u64).u64((ATTR_LEN + SECTION_LEN) as u64);
    head.section(attrs_at, attrs_len).section(data_at, data_len).section(0, 0);
    head.u64(features.iter().map(|(number, _)| 1 << number).sum()).pad_to(HEADER_LEN);
    for event in &events {
        head.u64(event.id);
    }
    for (index, event) in events.iter().enumerate() {
        head.raw(&event.attr).section(HEADER_LEN + 8 * index, 8);
    }
    out.write_all(&head)?;
    records.each(|record| out.write_all(record))?;

    let mut table = Bytes::default();
    let mut at = data_at + data_len + SECTION_LEN * features.len();
    for (_, section) in &features {
        table.section(at, section.len());
        at += section.len();
    }
    out.write_all(&table)?;
    features.iter().try_for_each(|(_, section)| out.write_all(section))
}

/// An event as perf knows it.
struct PerfEvent {
    id: u64,
    name: String,
    attr: Bytes,
}

/// perf takes the ID 0 to mean "any event".
fn id_of(event: impl TableId) -> u64 {
    event.index() as u64 + 1
}

fn events(profile: &Profile, sample_type: u64) -> Vec<PerfEvent> {
    let describe = |id, event: &Event| PerfEvent {
        id,
        name: event.name.clone(),
        attr: attr(event, sample_type, profile.runs().any(|run| run.kernel_mode)),
    };
    let mut events: Vec<_> =
        profile.events.iter().map(|(id, it)| describe(id_of(id), it)).collect();
    if events.is_empty() {
        // A file with no event at all is malformed.
        events.push(describe(1, &Event::named("none")));
    }
    events
}

fn attr(event: &Event, sample_type: u64, kernel_mode: bool) -> Bytes {
    const CYCLES: (u32, u64) = (0, 0);
    const CPU_CLOCK: (u32, u64) = (1, 0);
    const TYPE_RAW: u32 = 4;
    const EXCLUDE_KERNEL: u64 = 1 << 5;
    const FREQUENCY: u64 = 1 << 10;
    let (kind, config) = match (event.unit, event.code) {
        (WeightUnit::Nanoseconds, _) => CPU_CLOCK,
        (_, Some(code)) => (TYPE_RAW, code),
        (_, None) => CYCLES,
    };
    let (period, mut flags) = match event.rate {
        Rate::Unknown => (0, 0),
        Rate::Period(period) => (period, 0),
        Rate::Frequency(hertz) => (hertz, FREQUENCY),
    };
    if !kernel_mode {
        flags |= EXCLUDE_KERNEL;
    }
    let mut attr = Bytes::default();
    let read_format = 0;
    attr.u32(kind).u32(ATTR_LEN as u32).u64(config).u64(period).u64(sample_type).u64(read_format);
    attr.u64(flags).pad_to(ATTR_LEN);
    attr
}

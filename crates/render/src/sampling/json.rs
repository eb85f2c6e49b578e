//! WindowsPerf's JSON for hot functions, their lines and their instructions.

use serde_json::{Value, json};
use wperf_analysis::query::{EventRows, LineRow};
use wperf_profile::{IndexSort, ModuleId, ModuleSymbols, Profile};

use super::report::{Load, Report};
use crate::number::six_digits;

/// The whole sampling document.
pub fn functions_json(report: &Report) -> Value {
    let (profile, warnings) = (report.profile, report.warnings());
    let main = profile.run.main_module;
    let symbols = main.and_then(|main| profile.symbols.get(&main));
    let load = main.and_then(|main| Load::of(profile, main)).unwrap_or_default();
    let mut sampling = json!({
        "pe_file": main.map_or("", |main| &profile.modules[main].path),
        "pdb_file": symbols.and_then(|symbols| symbols.debug_file.as_deref()).unwrap_or(""),
        "sample_display_row": report.query.max_rows,
        "samples_generated": report.generated_samples(),
        "samples_dropped": report.dropped_samples(),
        "base_address": load.entry,
        "runtime_delta": load.slide,
    });
    if report.query.verbose {
        sampling["modules"] = modules(profile);
        sampling["modules_info"] = (profile.symbols.iter())
            .filter(|(_, symbols)| !symbols.sections.is_empty())
            .map(|(&module, symbols)| module_info(profile, module, symbols))
            .collect();
    }
    let kept: u64 = report.answer.events.iter().map(|it| it.total.samples).sum();
    if let filtered @ 1.. = report.answer.unfiltered_samples.saturating_sub(kept) {
        sampling["samples_filtered"] = filtered.into();
    }
    sampling["events"] = events(report);

    let mut document = json!({ "sampling": sampling });
    if !profile.other_runs.is_empty() {
        document["runs"] = profile.runs().count().into();
    }
    if !warnings.is_empty() {
        document["warnings"] = warnings.into();
    }
    document
}

fn modules(profile: &Profile) -> Value {
    let module = |(&id, placement): (&ModuleId, &wperf_profile::Placement)| {
        let module = &profile.modules[id];
        json!({ "name": module.name(), "address": placement.start.0, "path": module.path })
    };
    profile.placements.iter().map(module).collect()
}

fn module_info(profile: &Profile, module: ModuleId, symbols: &ModuleSymbols) -> Value {
    let sections = symbols.sections.iter().map(|section| {
        let offset = section.stated.0.wrapping_sub(symbols.image_base.0);
        json!({ "section": section.name, "offset": offset, "virtual_size": section.size })
    });
    let module = &profile.modules[module];
    json!({
        "sections": sections.collect::<Value>(),
        "module": module.name(),
        "pdb_file": symbols.debug_file.as_deref().unwrap_or(""),
        "pe_name": symbols.binary.as_deref().unwrap_or(&module.path),
    })
}

fn events(report: &Report) -> Value {
    let mut events: Vec<_> = report.answer.events.iter().collect();
    if events.is_empty() {
        // Clients expect this stand-in, and know to hide it.
        return json!([{
            "type": "unknown event", "samples": [], "interval": 0, "printed_sample_num": 0,
            "annotate": [],
        }]);
    }
    events.index_sort_by_key(|rows| &rows.event.name);
    events.into_iter().map(|each| event(report, each)).collect()
}

fn event(report: &Report, event: &EventRows) -> Value {
    let samples = event.rows.iter().map(|row| {
        let overhead = six_digits(row.percent);
        let mut entry =
            json!({ "overhead": overhead, "count": row.cost.samples, "symbol": row.name });
        if report.query.inclusive {
            entry["self_overhead"] = six_digits(row.own.percent_of(event.total)).into();
            entry["self_count"] = row.own.samples.into();
        }
        entry
    });
    let mut entry = json!({
        "type": event.event.name,
        "samples": samples.collect::<Value>(),
        "interval": event.period,
        "printed_sample_num": event.rows.len(),
    });
    if report.query.verbose {
        entry["pcs"] = (event.addresses.iter())
            .map(|it| json!({ "address": it.address, "count": it.samples, "in_symbol": it.symbol }))
            .collect();
    }
    let annotations = event.rows.iter().filter(|row| !row.lines.is_empty()).map(|row| {
        let lines: Value = row.lines.iter().map(|each| line(report, each)).collect();
        json!({ "function_name": row.name, "source_code": lines })
    });
    entry["annotate"] = annotations.collect();
    entry
}

/// Code with no line is line 0 of no file, so that the hits still add up.
fn line(report: &Report, row: &LineRow) -> Value {
    let mut entry = json!({
        "line_number": row.location.as_ref().map_or(0, |line| line.number),
        "hits": row.cost.samples,
        "filename": row.location.as_ref().map_or("", |line| &line.file.path),
    });
    if let Some(address) = row.hottest.filter(|_| report.shows_code()) {
        let listing = row.instructions.iter().map(|instruction| {
            let address = format!("{:x}", instruction.address);
            json!({ "address": address, "instruction": instruction.text })
        });
        entry["instruction_address"] = format!("{address:x}").into();
        entry["disassembled_line"] = json!({ "disassemble": listing.collect::<Value>() });
    }
    entry
}

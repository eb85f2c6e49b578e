//! Prints the five hottest functions of a recording, each with its hottest line.
//!
//! `cargo run --example hot_lines -- wperf.data`

#![allow(clippy::print_stdout, clippy::print_stderr, reason = "this is a program")]

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).unwrap_or_else(|| "wperf.data".into());
    let report = wperf::Report::open(path)?;
    for warning in &report.warnings {
        eprintln!("warning: {}", warning.escape_debug());
    }
    for event in &report.events {
        println!("{}: {} samples", event.name.escape_debug(), event.samples);
        for function in event.functions.iter().take(5) {
            let line = function.lines.first().map(|line| format!("{}:{}", line.file, line.number));
            let place = format!("{}  {}", function.symbol, line.unwrap_or_default());
            println!("{:6.2}%  {}", function.percent, place.escape_debug());
        }
    }
    Ok(())
}

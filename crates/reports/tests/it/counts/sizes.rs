//! Text whose report would be far larger than itself.

use wperf_profile::counts::TooLarge;
use wperf_reports::counts::{Error, MAX_LINES, read_stat_text};

fn read(rows: usize, row: impl Fn(usize) -> String) -> Result<usize, Error> {
    let text: String = (1..=rows).map(|number| row(number) + ",100,100.00,,\n").collect();
    Ok(read_stat_text(&text)?.counts.unwrap().events.len())
}

#[test]
fn a_table_that_would_be_nearly_empty_is_refused() {
    let each_interval = |n| format!("{n}.000000000,5,,ev{n}");
    let each_cpu = |n| format!("CPU{n},5,,ev{n}");
    for row in [each_interval, each_cpu] as [fn(usize) -> String; 2] {
        assert_eq!(read(300, row).unwrap(), 300);
        assert!(matches!(read(4000, row), Err(Error::TooLarge(TooLarge::Sparse { .. }))));
    }
    assert_eq!(read(4000, |n| format!("5,,ev{n}")).unwrap(), 4000);
}

#[test]
fn long_names_and_many_lines_are_refused() {
    let long = read(1, |_| format!("5,,{}", "e".repeat(2000)));
    assert!(matches!(long, Err(Error::TooLarge(TooLarge::Name))));
    assert!(matches!(read_stat_text(&"\n".repeat(MAX_LINES + 1)), Err(Error::TooManyLines)));
}

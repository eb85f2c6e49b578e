//! Counts survive every layout and locale, and no text breaks the readers.

use proptest::prelude::*;
use wperf_reports::counts::read_stat_text;
use wperf_testkit::seeded;

use super::{counts, listed};

/// A group mark, the sizes of the last group and of the others, and a decimal point.
const LOCALES: [(&str, usize, usize, &str); 8] = [
    ("", 3, 3, "."),
    (",", 3, 3, "."),
    (".", 3, 3, ","),
    ("\u{2019}", 3, 3, "."),
    ("\u{202f}", 3, 3, ","),
    (" ", 3, 3, ","),
    (",", 3, 2, "."),
    (",", 4, 4, "."),
];

fn grouped(value: u64, (mark, last, others, _): (&str, usize, usize, &str)) -> String {
    let mut text = value.to_string();
    let mut at = text.len().saturating_sub(last);
    while at > 0 {
        text.insert_str(at, mark);
        at = at.saturating_sub(others);
    }
    text
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_count_reads_back_in_any_form_and_locale(
        value in (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift),
        hundredths in 0..1_000_000_000_u64,
        share in 1..10_000_u32,
        locale in prop::sample::select(&LOCALES[..]),
        (place, scope) in prop::sample::select(&[("", ""), ("CPU7", "core 7: "), ("S0-C1", "S0-C1: "), ("sh-99", "sh-99: ")][..]),
        time in prop::sample::select(&["", "1.000000001"][..]),
        separator in prop::sample::select(&[",", ";", "\t"][..]),
        ending in prop::sample::select(&["\n", "\r\n", "\r\r\n"][..]),
    ) {
        let point = locale.3;
        let (whole, fraction) = (hundredths / 100, format!("{point}{:02}", hundredths % 100));
        let running = format!("{}{point}{:02}", share / 100, share % 100);
        let cpus = if place.starts_with('S') { "128" } else { "" };
        let expected = [
            format!("{scope}cycles={value}@{}%", running.replace(',', ".")),
            format!("{scope}task-clock={}", hundredths * 10_000),
        ];

        let lead = format!("{time:>16} {place:<10} {cpus:>4}");
        let rows = format!(
            "{lead}  {:>18}      cycles    #    1{point}234 GHz   ({running}%)\n\
             {lead}  {:>18} msec task-clock\n",
            grouped(value, locale),
            grouped(whole, locale) + &fraction,
        );
        let human = match time {
            "" => format!(" Performance counter stats for 'a':\n\n{rows}\n 1{point}5 seconds time elapsed\n"),
            _ => rows,
        };
        let lead: String = [time, place, cpus].iter().filter(|f| !f.is_empty()).map(|f| format!("{f}|")).collect();
        let csv = format!(
            "{lead}{value}||cycles|5|{running}|1{point}234|GHz\n{lead}{whole}{fraction}|msec|task-clock|5|100{point}00||\n"
        );
        for text in [human, csv.replace('|', separator)] {
            prop_assert_eq!(listed(&counts(&text.replace('\n', ending)), 0), &expected, "{}", text);
        }
    }

    #[test]
    fn any_jumble_of_pieces_is_read_or_refused(pieces in prop::collection::vec(prop::sample::select(&[
        " Performance counter stats for 'a' (3 runs):\n", "Performance counter statistics:\n",
        "Performance counter statistics,\n", "Total test time: 1.0\n", "Total test time: 9\n", "# started on\n",
        " seconds time elapsed\n", "\n", "\n", " ", "  ", ",", ",,", "#", " # ", "(", ")", "(50%)", "( +- 1% )", "1", "123",
        "18446744073709551615", "0.5", "1.000000000", "99999999999999999999.000000000", "100.00", "<not ", "counted>",
        "cs", "msec", "(ms)", "CPU0", "S0", "a-1", "é", "\u{a0}", "/", "cpu", "{\"counter-value\" : \"1\"", "}", "\"",
        "5      cs\n", "5,,cs,1,100.00,,\n", "5  cs  # 1 x\n",
    ][..]), 0..40)) {
        if let Ok(profile) = read_stat_text(&pieces.concat()) {
            let counts = profile.counts.unwrap();
            let mut blocks = counts.rounds.iter().flat_map(|round| &round.blocks);
            prop_assert!(blocks.all(|block| block.counts.iter().all(|count| count.event < counts.events.len())));
        }
    }
}

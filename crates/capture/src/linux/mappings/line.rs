//! One line of a `maps` file.

use std::ops::Range;

use wperf_formats::perf::{Mmap, is_anonymous};
use wperf_profile::{ModuleOffset, Placement, RuntimeAddress};
use wperf_trace::CpuMode;

/// A mapping of a running process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// Whether its file is the process's own executable.
    pub is_program: bool,
    /// Whether it stands for a copy of the file's code in anonymous memory.
    pub is_moved: bool,
    /// Whether it is anonymous, lies where a file's code belongs, and holds other code.
    pub replaces_file: bool,
    pub(super) is_executable: bool,
    pub(super) is_readable: bool,
    pub(super) offset: u64,
    pub(super) inode: u64,
    pub(super) path: Vec<u8>,
}

impl Mapping {
    pub(super) fn parse(line: &[u8], program: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let ((start, end), permissions) = (text()?.split_once('-')?, text()?);
        let (offset, _device, inode) = (hex(text()?)?, text()?, text()?.parse().ok()?);
        let path = unescape(fields.next().unwrap_or_default().trim_ascii_start());
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            is_program: !path.is_empty() && path == program,
            is_moved: false,
            replaces_file: false,
            is_executable: permissions.contains('x'),
            is_readable: permissions.contains('r'),
            offset,
            inode,
            path,
        })
    }

    /// Whether it maps a file that can be opened.
    pub(super) fn has_file(&self) -> bool {
        self.path.starts_with(b"/") && !is_anonymous(&self.path)
    }

    /// The record that the kernel would have written for it.
    pub fn as_record(&self, pid: u32) -> Mmap<'_> {
        let Range { start, end } = self.addresses;
        Mmap {
            mode: CpuMode::User,
            pid,
            tid: pid,
            placement: Placement {
                start: RuntimeAddress(start),
                offset: ModuleOffset(self.offset),
            },
            len: end.saturating_sub(start),
            executable: self.is_executable,
            build_id: None,
            inode: Some((0, 0, self.inode)),
            generation: 0,
            path: &self.path,
        }
    }
}

/// A newline is the one character of a path that the kernel escapes.
fn unescape(mut escaped: &[u8]) -> Vec<u8> {
    let mut path = Vec::with_capacity(escaped.len());
    while let Some((&first, rest)) = escaped.split_first() {
        let byte;
        (byte, escaped) =
            escaped.strip_prefix(b"\\012").map_or((first, rest), |rest| (b'\n', rest));
        path.push(byte);
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_its_range_file_and_permissions() {
        let parse = |line: &[u8]| Mapping::parse(line, b"/a \xff/app (deleted)").unwrap();
        let app = parse(b"400000-402000 r-xp 00001000 fd:01 77     /a \xff/app (deleted)");
        assert!(app.is_program && app.is_executable && app.has_file());
        assert_eq!((app.addresses, app.offset, app.inode), (0x40_0000..0x40_2000, 0x1000, 77));
        assert!(!parse(b"7000-8000 rwxp 00000000 00:00 0 ").has_file());
        assert!(!parse(b"400000-402000 r--p 00000000 fd:01 77     /app").is_executable);
    }

    proptest::proptest! {
        #![proptest_config(wperf_testkit::seeded(300))]

        #[test]
        fn any_path_and_addresses_are_read(start: u64, end: u64, path in r"/[ a-zé\n-]{0,12}") {
            let line = format!("{start:x}-{end:x} r-xp 0 fd:01 77   {}", path.replace('\n', "\\012"));
            let mapping = Mapping::parse(line.as_bytes(), path.as_bytes()).unwrap();
            assert!(mapping.is_program && mapping.addresses == (start..end), "{mapping:?}");
            assert!(mapping.as_record(1).len <= end);
        }
    }
}

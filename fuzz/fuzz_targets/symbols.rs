//! ELF and PE files, perf map files and mangled names.
#![no_main]

use std::io::{Seek, Write};

use wperf_profile::symbols::Detail;
use wperf_profile::{Caller, Frame, Module, ModuleKind, ModuleOffset, Profile, Role};
use wperf_symbols::Locator;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    wperf_symbols::demangle(&String::from_utf8_lossy(&bytes[..bytes.len().min(512)]));
    let (mut profile, locator) = (Profile::default(), Locator::default());
    for kind in [ModuleKind::File, ModuleKind::Jit { pid: 0 }] {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).and_then(|()| file.rewind()).unwrap();
        let identity = wperf_symbols::identify(&file).unwrap_or_default();
        let module = Module { path: "fuzzed".into(), kind, identity, ..Module::default() };
        locator.provide(&module, file);
        let module = profile.modules.intern(module);
        for offset in (0..0x2000).step_by(0x80).map(ModuleOffset) {
            profile.push_frame(Caller::Root, Frame { module, offset, role: Role::Sampled });
        }
    }
    wperf_symbols::symbolize(&mut profile, &locator, Detail::Code);
    wperf_fuzz::check(&profile);
    for symbols in profile.symbols.values() {
        for block in &symbols.code {
            wperf_symbols::disassemble(symbols.arch, block);
        }
    }
});

//! ELF, PE and PDB files, perf maps, kallsyms and mangled names.
#![no_main]

use std::fs::{self, File};
use std::io::Cursor;

use pdb_addr2line::pdb::PDB;
use wperf_profile::symbols::Detail;
use wperf_profile::{Caller, Frame, Identity, Module, ModuleKind, ModuleOffset, Profile, Role};
use wperf_symbols::{Locator, Search};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    wperf_symbols::demangle(&String::from_utf8_lossy(&bytes[..bytes.len().min(512)]));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kallsyms");
    fs::write(&path, bytes).unwrap();
    let open = || File::open(&path).unwrap();
    let (files, folders) = (vec![path.clone()], vec![folder.path().to_owned()]);
    let locator = Locator::new(Search { files, folders, ..Search::default() });

    let identity = pdb_identity(bytes).or_else(|| wperf_symbols::identify(&open()).ok());
    let mut profile = Profile::default();
    for kind in [ModuleKind::File, ModuleKind::Jit { pid: 0 }, ModuleKind::Kernel] {
        let identity = identity.clone().unwrap_or_default();
        let module = Module { path: "fuzzed".into(), kind, identity, ..Module::default() };
        locator.provide(&module, open());
        let module = profile.modules.intern(module);
        for offset in (0x1000..0x1200).step_by(12).map(ModuleOffset) {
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

/// A PDB is read only for a module that names it.
fn pdb_identity(bytes: &[u8]) -> Option<Identity> {
    let header = PDB::open(Cursor::new(bytes)).ok()?.pdb_information().ok()?;
    Some(Identity::Pdb { guid: *header.guid.as_bytes(), age: header.age })
}

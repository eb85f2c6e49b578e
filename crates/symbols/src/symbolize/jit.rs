//! Code that a process generated, whose offsets are run-time addresses.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::Arc;

use wperf_profile::symbols::Problem;
use wperf_profile::text;

use super::describe::Sources;
use super::{Found, Request};
use crate::binary::open_regular;
use crate::locate::paths;
use crate::names::perf_map::PerfMap;
use crate::{host, problem};

/// A server that has run Node.js for weeks writes about a tenth of this.
const MAX_SIZE: u64 = 4 << 30;
const HOW_TO_GET_ONE: &str = "have the runtime write one: python -X perf, node --perf-basic-prof, \
                              java -XX:+DumpPerfMapAtExit, or DOTNET_PerfMapEnabled=1";

pub fn look_up(request: &Request<'_>, pid: u32) -> Result<Found, Problem> {
    let name = format!("/tmp/perf-{pid}.map");
    let file = find(request, &name)?;
    let bytes = read(&file).map_err(|error| {
        problem(format!("{name} cannot be read ({error})"), "give a copy with --symbol-path")
    })?;
    let text = text::decode(&bytes);
    let map = PerfMap::parse(&text, request.frames.iter().map(|(offset, _)| offset.0));
    let no_name = problem(format!("{name} does not list that code"), "see the runtime's options");
    let no_lines =
        problem("a perf map file has no lines", "use the runtime's own profiler for them");
    let symbols = Sources::names_only(&map, 0, no_name, no_lines).describe(request);
    Ok(Found { symbols, unchecked: false })
}

fn find(request: &Request<'_>, name: &str) -> Result<Arc<File>, Problem> {
    let (locator, run) = (request.locator, request.subject.run);
    let folders = locator.search().folders.iter();
    let mut copies = folders.flat_map(|it| [paths::under(it, name), paths::named_in(it, name)]);
    let given = locator.provided(request.subject.module);
    if let Some(file) =
        given.or_else(|| copies.find_map(|path| open_regular(&path).ok().map(Arc::new)))
    {
        return Ok(file);
    }
    let copy_it = "give the file that the process wrote with --symbol-path";
    if !host::is_this_machine(run) || host::is_this_boot(run) == Some(false) {
        return Err(problem(
            format!("its names are in {name} of another machine or boot"),
            copy_it,
        ));
    }
    let file = open_regular(Path::new(name)).map_err(|_| {
        problem(format!("it is generated code, and there is no {name}"), HOW_TO_GET_ONE)
    })?;
    let created = file.metadata().ok().and_then(|metadata| host::nanoseconds(metadata.created()));
    if created.is_some_and(|created| host::is_after(run, created)) {
        return Err(problem(format!("{name} is of a later process with the same ID"), copy_it));
    }
    Ok(Arc::new(file))
}

/// Reads rather than maps, since the runtime may still be writing.
fn read(mut file: &File) -> std::io::Result<Vec<u8>> {
    if file.metadata()?.len() > MAX_SIZE {
        return Err(std::io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

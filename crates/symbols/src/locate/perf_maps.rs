//! Finds the perf map file in which a JIT has named its code.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use wperf_profile::symbols::Problem;

use super::{Locator, RecordedModule};
use crate::binary::open_regular;
use crate::names::perf_map;
use crate::paths;
use crate::{host, problem};

const HOW_TO_GET_ONE: &str = "use `wperf record --managed`, or have the runtime write one: python -X \
                              perf, node --perf-basic-prof, or DOTNET_PerfMapEnabled=1";

impl Locator {
    /// The map that process `pid` of the run wrote.
    pub(crate) fn perf_map(
        &self,
        recorded: RecordedModule<'_>,
        pid: u32,
    ) -> Result<Arc<File>, Problem> {
        let (RecordedModule { module, run }, name) = (recorded, &perf_map::path(pid));
        let folders = self.search().folders.iter();
        let mut copies = folders.flat_map(|it| [paths::under(it, name), paths::named_in(it, name)]);
        let copy = || copies.find_map(|path| open_regular(&path).ok().map(Arc::new));
        if let Some(file) = self.provided(module).or_else(copy) {
            return Ok(file);
        }
        let copy_it = "give the file that the process wrote with --symbol-path";
        if !host::is_this_machine(run) || host::is_this_boot(run) == Some(false) {
            let reason = format!("its names are in {name} of another machine or boot");
            return Err(problem(reason, copy_it));
        }
        let file = open_regular(Path::new(name)).map_err(|_| {
            problem(format!("it is generated code, and there is no {name}"), HOW_TO_GET_ONE)
        })?;
        let created =
            file.metadata().ok().and_then(|found| crate::time::nanoseconds(found.created()));
        if created.is_some_and(|created| host::is_after(run, created)) {
            return Err(problem(format!("{name} is of a later process with the same ID"), copy_it));
        }
        Ok(Arc::new(file))
    }
}

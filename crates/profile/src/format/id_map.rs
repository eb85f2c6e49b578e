//! From the IDs in a file to those in the profile. They differ once damage has left a gap.

use crate::TableId;

/// Holds runs of consecutive file IDs, so that a huge ID costs no memory.
pub struct IdMap<Id> {
    /// The IDs below this are the same in both. In an intact file that is all of them.
    unchanged: u64,
    runs: Vec<(u64, Vec<Option<Id>>)>,
}

impl<Id> Default for IdMap<Id> {
    fn default() -> Self {
        Self { unchanged: 0, runs: Vec::new() }
    }
}

impl<Id: TableId> IdMap<Id> {
    /// The lowest file ID that may be pushed next.
    pub fn end(&self) -> u64 {
        self.runs
            .last()
            .map_or(self.unchanged, |(first, ids)| first.saturating_add(ids.len() as u64))
    }

    /// Notes what became of an entry. `None` means that it depends on one that is lost.
    pub fn push(&mut self, file_id: u64, id: Option<Id>) {
        let end = self.end();
        match self.runs.last_mut() {
            None if file_id == end && id.is_some_and(|id| id.index() as u64 == end) => {
                self.unchanged += 1
            }
            Some((_, ids)) if file_id == end => ids.push(id),
            _ => self.runs.push((file_id, vec![id])),
        }
    }

    #[inline]
    pub fn get(&self, file_id: u64) -> Option<Id> {
        if file_id < self.unchanged {
            return Some(Id::from_index(file_id as usize));
        }
        let after = self.runs.partition_point(|(first, _)| *first <= file_id);
        let (first, ids) = self.runs[..after].last()?;
        *ids.get(usize::try_from(file_id - first).ok()?)?
    }
}

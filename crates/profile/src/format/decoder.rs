//! Inflates and parses a file's chunks, within its budget, and notes what went wrong.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::de::DeserializeOwned;

use super::budget::{Budget, JsonCost};
use super::chunk::{Chunk, Kind};
use super::id_map::IdMap;
use super::newer;
use crate::{IndexSort, TableId};

pub struct Decoder<'a> {
    chunks: &'a [Chunk<'a>],
    pub budget: Budget,
    /// Whether any chunk passed its checksums and still could not be decoded.
    pub has_unreadable: AtomicBool,
    /// Whether any enum value was from a later release.
    pub has_newer_values: AtomicBool,
}

impl<'a> Decoder<'a> {
    pub fn new(chunks: &'a [Chunk<'a>], file_len: usize) -> Self {
        let (has_unreadable, has_newer_values) = Default::default();
        Self { chunks, budget: Budget::for_file(file_len), has_unreadable, has_newer_values }
    }

    pub fn all(&self) -> &'a [Chunk<'a>] {
        self.chunks
    }

    pub fn of(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &'a Chunk<'a>> + use<'a> {
        self.chunks.iter().filter(move |chunk| chunk.kind == kind)
    }

    /// The number of entries that the chunks of a kind claim, intact or not.
    pub fn stated_len(&self, kind: Kind) -> u64 {
        self.of(kind).map(Chunk::end).max().unwrap_or(0)
    }

    /// The most entries that decoding every chunk of a kind can give.
    pub fn intact_entries(&self, kind: Kind) -> u64 {
        self.of(kind).filter(|chunk| chunk.is_intact()).map(|chunk| u64::from(chunk.count)).sum()
    }

    /// Decodes a chunk whose content is kept.
    pub fn decode<T>(&self, chunk: &Chunk, decode: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        self.budget.charge(if chunk.is_intact() { chunk.raw_len as u64 } else { 0 })?;
        self.decode_uncharged(chunk, decode)
    }

    pub fn decode_uncharged<T>(
        &self,
        chunk: &Chunk,
        decode: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let decoded = chunk.payload().and_then(|payload| decode(&payload));
        if decoded.is_none() && chunk.is_intact() {
            self.note_unreadable();
        }
        decoded
    }

    pub fn note_unreadable(&self) {
        self.has_unreadable.store(true, Ordering::Relaxed);
    }

    /// Parses the JSON in a chunk of `kind`.
    pub fn json<T: DeserializeOwned>(&self, kind: Kind, json: &[u8]) -> Option<T> {
        let cost = if kind == Kind::ROUNDS { JsonCost::ROUNDS } else { JsonCost::STRUCTS };
        self.budget.charge_json(json, cost)?;
        serde_json::from_slice(json).ok().or_else(|| {
            self.budget.charge_json(json, JsonCost::VALUES)?;
            let mut value = serde_json::from_slice(json).ok()?;
            newer::replace_unknown(kind, &mut value);
            // Going back to text spares the build a second parser for every type.
            let parsed = serde_json::from_slice(&serde_json::to_vec(&value).ok()?).ok()?;
            self.has_newer_values.store(true, Ordering::Relaxed);
            Some(parsed)
        })
    }

    /// The last intact copy of a chunk that is written again whenever it changes.
    pub fn latest<T: DeserializeOwned>(&self, kind: Kind) -> Option<T> {
        self.of(kind).rev().find_map(|chunk| self.decode(chunk, |json| self.json(kind, json)))
    }

    /// [`Self::table`], for entries that are a JSON array.
    pub fn json_table<Entry: DeserializeOwned, Id: TableId>(
        &self,
        kind: Kind,
        mut add: impl FnMut(Entry) -> Id,
    ) -> IdMap<Id> {
        self.table(kind, |json, _| self.json(kind, json), |_, entry, _| Some(add(entry)))
    }

    /// Passes each entry of a table to `add` once, in order, from whichever copy of it is intact.
    /// `decode` is told the most entries to read.
    pub fn table<Entry, Id: TableId>(
        &self,
        kind: Kind,
        decode: impl Fn(&[u8], usize) -> Option<Vec<Entry>>,
        mut add: impl FnMut(u64, Entry, &IdMap<Id>) -> Option<Id>,
    ) -> IdMap<Id> {
        let mut in_order: Vec<_> = self.of(kind).collect();
        in_order.index_sort_by_key(|chunk| chunk.first);
        let mut ids = IdMap::default();
        for chunk in in_order {
            if chunk.end() <= ids.end() {
                continue;
            }
            let entries = self.decode(chunk, |payload| decode(payload, chunk.count as usize));
            for (file_id, entry) in (chunk.first..chunk.end()).zip(entries.unwrap_or_default()) {
                if file_id >= ids.end() {
                    ids.push(file_id, add(file_id, entry, &ids));
                }
            }
        }
        ids
    }
}

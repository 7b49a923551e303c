//! Which changes stand, and which a restore must take back, as told by a session's log.
//!
//! The conversation is a tree, but there is only one set of files. So their history is a line: every checkpoint and
//! restore in the log, on whatever branch, in the order in which they were written.

use std::sync::Arc;

use rpi_protocol::{Checkpoint, Entry, Message, Restore};
use serde::{Deserialize, Serialize};

/// The data of the custom entry that records a restore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restored {
    /// Names the change that the restore made.
    id: String,
    /// It took back the latest restore.
    redo: bool,
    /// The changes that no longer stand, and those that stand again.
    removed: Vec<Standing>,
    added: Vec<Standing>,
}

impl Restored {
    pub const CUSTOM_TYPE: &str = "rpi.restore";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Standing {
    id: String,
    /// The changes in which a redo overwrote the user's work. An undo brings that work back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    overlays: Vec<String>,
}

/// What a restore is to do.
#[derive(Default)]
pub struct Request {
    /// To be taken back, oldest first.
    pub(super) changes: Vec<String>,
    /// Their steps count instead, for the paths that they have.
    pub(super) overlays: Vec<String>,
    /// Tells this restore from an earlier one of the same changes.
    pub(super) latest_entry: Option<String>,
    redo: bool,
    removed: Vec<Standing>,
    added: Vec<Standing>,
}

impl Request {
    pub(super) fn done(&self, id: String, overwritten: Option<String>) -> Restored {
        let mut added = self.added.clone();
        match (overwritten.filter(|_| self.redo), added.last_mut()) {
            (Some(overwritten), Some(last)) => last.overlays.push(overwritten),
            (Some(id), None) => added.push(Standing { id, overlays: Vec::new() }),
            (None, _) => {}
        }
        Restored { id, redo: self.redo, removed: self.removed.clone(), added }
    }
}

#[derive(Default)]
pub struct History {
    /// Every change, by checkpoint or restore, with the id of its entry.
    changes: Vec<(String, String)>,
    standing: Vec<Standing>,
    /// The restores that have not been taken back.
    restores: Vec<Restored>,
}

impl History {
    /// `entries` are all of a session's, oldest first.
    pub fn of(entries: &[Arc<Entry>]) -> Self {
        let mut history = Self::default();
        for entry in entries {
            if let Some(Checkpoint { id, .. }) = entry.custom(Checkpoint::CUSTOM_TYPE) {
                history.changes.push((id.clone(), entry.id.clone()));
                history.standing.push(Standing { id, overlays: Vec::new() });
            } else if let Some(restored) = entry.custom::<Restored>(Restored::CUSTOM_TYPE) {
                history.changes.push((restored.id.clone(), entry.id.clone()));
                history.standing.retain(|standing| !includes(&restored.removed, standing));
                history.standing.extend(without(&restored.added, &history.standing));
                if restored.redo {
                    history.restores.pop();
                } else {
                    history.restores.push(restored);
                }
            }
        }
        history
    }

    /// The ids of the changes that stand, oldest first.
    pub fn standing(&self) -> impl DoubleEndedIterator<Item = &String> {
        self.standing.iter().map(|standing| &standing.id)
    }

    /// The error says what there is none of.
    pub fn request(entries: &[Arc<Entry>], restore: &Restore) -> Result<Request, &'static str> {
        let mut now = Self::of(entries);
        let base = Request { latest_entry: now.changes.last().map(|(_, entry)| entry.clone()), ..Request::default() };
        Ok(match restore {
            Restore::Undo => {
                let last = now.standing.pop().ok_or("there is nothing to undo")?;
                Request { changes: vec![last.id.clone()], overlays: last.overlays.clone(), removed: vec![last], ..base }
            }
            Restore::Redo => {
                let Restored { id, removed, added, .. } = now.restores.pop().ok_or("there is nothing to redo")?;
                Request { changes: vec![id], redo: true, removed: added, added: removed, ..base }
            }
            Restore::To(target) => {
                let count = target.as_deref().map_or(Some(0), |id| count_up_to(entries, id));
                let then = Self::of(&entries[..count.ok_or("there is no such entry")?]);
                Request {
                    changes: now.changes.drain(then.changes.len()..).map(|(id, _)| id).collect(),
                    removed: without(&now.standing, &then.standing),
                    added: without(&then.standing, &now.standing),
                    ..base
                }
            }
        })
    }
}

/// How many entries tell the state of the files at `id`. A checkpoint is written when its run ends, but the files were
/// as it says from the run's last tool result on.
fn count_up_to(entries: &[Arc<Entry>], id: &str) -> Option<usize> {
    let position = entries.iter().position(|entry| entry.id == id)?;
    let may_precede_change = |entry: &Entry| {
        matches!(entry.message().map(|message| &**message), Some(Message::User(_) | Message::ToolResult(_)))
    };
    let mut following = entries
        .windows(2)
        .enumerate()
        .skip(position)
        .take_while(|(_, pair)| pair[1].parent_id.as_ref() == Some(&pair[0].id) && !may_precede_change(&pair[1]));
    let checkpoint = following.find(|(_, pair)| pair[1].custom::<Checkpoint>(Checkpoint::CUSTOM_TYPE).is_some());
    Some(checkpoint.map_or(position + 1, |(index, _)| index + 2))
}

fn includes(list: &[Standing], standing: &Standing) -> bool {
    list.iter().any(|other| other.id == standing.id)
}

fn without(list: &[Standing], others: &[Standing]) -> Vec<Standing> {
    list.iter().filter(|standing| !includes(others, standing)).cloned().collect()
}

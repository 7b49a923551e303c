//! The entries of a session in memory, and the facts about them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use rpi_protocol::{Entry, EntryBody, Error, ErrorCode, Message, ThinkingLevel, Usage};
use serde::{Deserialize, Serialize};

use super::line::{Carried, MAIN};

#[derive(Default)]
pub struct Tree {
    /// In the order of the log, so parents come first.
    entries: Vec<Arc<Entry>>,
    parents: Vec<Option<usize>>,
    positions: HashMap<String, usize>,
    lanes: HashMap<String, Option<usize>>,
    labels: HashMap<String, String>,
    pub(super) name: Option<String>,
    /// How many runs of each kind the journal has.
    pub(crate) operations: BTreeMap<String, u64>,
    last_seq: u64,
    generation: u64,
    usage: Usage,
    /// Set when the first entry here is not the log's first: the choices made before it.
    earlier: Option<Choices>,
}

/// The model, thinking level and tools that a branch has recorded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// The provider, and the model's id.
    pub model: Option<(String, String)>,
    pub thinking: Option<ThinkingLevel>,
    pub tools: Option<Vec<String>>,
}

impl Tree {
    /// A tree that starts at the compaction which holds `carried`.
    pub(super) fn after(carried: Carried) -> Self {
        let Carried { name, generation, usage, choices, open_run: _ } = carried;
        Self { name, generation, usage, earlier: Some(choices), ..Self::default() }
    }

    pub(crate) fn carry(&self, open_run: Option<String>) -> Carried {
        let (name, choices) = (self.name.clone(), self.choices());
        Carried { name, generation: self.generation, usage: self.usage, choices, open_run }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether older entries are still unread.
    pub fn is_partial(&self) -> bool {
        self.earlier.is_some()
    }

    pub fn entries(&self) -> &[Arc<Entry>] {
        &self.entries
    }

    pub fn get(&self, id: &str) -> Option<&Arc<Entry>> {
        self.positions.get(id).map(|position| &self.entries[*position])
    }

    pub fn leaf_id(&self) -> Option<&str> {
        self.branch().next().map(|leaf| leaf.id.as_str())
    }

    /// The conversation, from the leaf back to the root.
    pub fn branch(&self) -> impl Iterator<Item = &Arc<Entry>> + Clone {
        self.walk(self.lanes.get(MAIN).copied().flatten())
    }

    /// The entries from `id` back to the root. `None` is before the root.
    pub fn path_to(&self, id: Option<&str>) -> Result<impl Iterator<Item = &Arc<Entry>> + Clone + use<'_>, Error> {
        let unknown = |id| Error::new(ErrorCode::NotFound, format!("this session has no entry `{id}`"));
        let start = id.map(|id| self.positions.get(id).copied().ok_or_else(|| unknown(id))).transpose()?;
        Ok(self.walk(start))
    }

    fn walk(&self, start: Option<usize>) -> impl Iterator<Item = &Arc<Entry>> + Clone {
        std::iter::successors(start, |position| self.parents[*position]).map(|position| &self.entries[position])
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn label(&self, id: &str) -> Option<&str> {
        self.labels.get(id).map(String::as_str)
    }

    /// The `seq` of the latest explicit move of the leaf, or 0.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// What the session has spent, on all branches.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub fn choices(&self) -> Choices {
        let mut found = Choices::default();
        for entry in self.branch() {
            match &entry.body {
                EntryBody::ModelChange { provider, model_id } if found.model.is_none() => {
                    found.model = Some((provider.clone(), model_id.clone()));
                }
                // Other programs do not record a change of model, but an answer names the one that gave it.
                EntryBody::Message { message } if found.model.is_none() => {
                    if let Message::Assistant(answer) = &**message {
                        found.model = Some((answer.provider.clone(), answer.model.clone()));
                    }
                }
                EntryBody::ThinkingLevelChange { thinking_level } => _ = found.thinking.get_or_insert(*thinking_level),
                EntryBody::ActiveToolsChange { active_tool_names } => {
                    found.tools.get_or_insert_with(|| active_tool_names.clone());
                }
                _ => {}
            }
        }
        let earlier = self.earlier.clone().unwrap_or_default();
        Choices {
            model: found.model.or(earlier.model),
            thinking: found.thinking.or(earlier.thinking),
            tools: found.tools.or(earlier.tools),
        }
    }

    pub(super) fn next_seq(&mut self) -> u64 {
        self.last_seq = self.last_seq.saturating_add(1);
        self.last_seq
    }

    pub(super) fn saw_seq(&mut self, seq: u64) {
        self.last_seq = self.last_seq.max(seq);
    }

    /// An entry on a lane follows that lane's leaf, whatever parent it names, unless the line that began the lane is
    /// lost. One on no lane whose parent is lost follows the entry before it.
    pub(crate) fn add(&mut self, lane: Option<&str>, mut entry: Entry) -> Arc<Entry> {
        let position = self.entries.len();
        let parent = match lane {
            Some(lane) => self
                .lanes
                .insert(lane.to_owned(), Some(position))
                .unwrap_or_else(|| self.positions.get(entry.parent_id.as_ref()?).copied()),
            None => entry.parent_id.as_ref().and_then(|id| self.positions.get(id).copied().or(position.checked_sub(1))),
        };
        let parent_id = parent.map(|parent| &self.entries[parent].id);
        if entry.parent_id.as_ref() != parent_id && !(position == 0 && self.is_partial()) {
            entry.parent_id = parent_id.cloned();
        }
        self.usage += usage_of(&entry).unwrap_or_default();
        self.positions.insert(entry.id.clone(), position);
        self.parents.push(parent);
        self.entries.push(Arc::new(entry));
        self.entries[position].clone()
    }

    /// A target that is lost leaves the lane where it is.
    pub(crate) fn move_lane(&mut self, lane: &str, target: Option<&str>, seq: u64) {
        match target.map(|id| self.positions.get(id).copied()) {
            Some(None) => return,
            found => self.lanes.insert(lane.to_owned(), found.flatten()),
        };
        if lane == MAIN {
            self.generation = seq;
        }
    }

    /// A fork whose closing lane line is lost still has its conversation.
    pub(crate) fn default_to_last(&mut self) {
        self.lanes.entry(MAIN.to_owned()).or_insert(self.entries.len().checked_sub(1));
    }

    pub(crate) fn set_name(&mut self, name: Option<String>) {
        self.name = name;
    }

    pub(crate) fn set_label(&mut self, id: String, label: Option<String>) {
        match label {
            Some(label) => self.labels.insert(id, label),
            None => self.labels.remove(&id),
        };
    }
}

fn usage_of(entry: &Entry) -> Option<Usage> {
    match &entry.body {
        EntryBody::Message { message } => message.usage(),
        EntryBody::Compaction(compaction) => compaction.usage,
        EntryBody::BranchSummary { usage, .. } => *usage,
        EntryBody::Custom { .. }
        | EntryBody::ModelChange { .. }
        | EntryBody::ThinkingLevelChange { .. }
        | EntryBody::ActiveToolsChange { .. } => None,
    }
}

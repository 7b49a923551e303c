//! What a client can read of a session. Nothing here changes it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rpi_ai::{message_tokens, text_tokens, tool_tokens, visible_text};
use rpi_protocol::{
    BranchQuery, Checkpoint, ContextItem, ContextReport, Entry, EntryBody, Error, ErrorCode, Message, Meter, ModelInfo,
    NodeKind, Page, Reply, Snapshot, State, Stats, ToolCall, TreeNode,
};

use super::Session;
use crate::start_of;

/// The entries in a snapshot: a few screens' worth.
const RECENT: usize = 60;

impl Session {
    pub(super) fn snapshot(&self) -> Snapshot {
        let run = self.run.as_ref();
        Snapshot {
            state: self.state(),
            meter: self.meter(),
            recent: page(self.log.tree().branch(), RECENT),
            queue: self.queue.items.clone(),
            jobs: self.workspace.jobs().list(),
            run: run.map(|run| run.info.clone()),
            answer: run
                .and_then(|run| run.partial.as_ref())
                .map(|partial| (partial.id.clone(), partial.message.clone())),
            running_calls: run.map(|run| run.running_calls.clone()).unwrap_or_default(),
            questions: self.clients.questions(),
            unanswered: run.is_none() && self.context.is_unanswered(),
            decor: self.decor.clone(),
        }
    }

    pub(super) fn state(&self) -> State {
        let model = self.model.as_ref().ok();
        State {
            session_id: self.log.header().id.clone(),
            session_path: self.log.location(),
            name: self.log.tree().name().map(str::to_owned),
            cwd: self.cwd.display().to_string(),
            home: self.settings.workspace.home.as_ref().map(|home| home.display().to_string()),
            git_branch: self.git_branch.clone(),
            model: model.map(|model| ModelInfo { context_window: model.window, ..model.provider.model().info(true) }),
            thinking: self.effective_thinking(),
            tools: self.tools.describe(),
            commands: self.extension_commands().chain(self.resources.commands()).collect(),
            trust: self.settings.trust.clone(),
            sandbox: self.settings.workspace.sandbox.mode,
            preferences: self.settings.preferences.clone(),
        }
    }

    pub(super) fn meter(&self) -> Meter {
        let (context_tokens, estimated_tokens) = self.context.tokens(self.preamble_tokens);
        let window = self.model.as_ref().map_or(0, |model| model.window);
        Meter { context_tokens, estimated_tokens, window, usage: self.log.tree().usage() }
    }

    pub(super) fn entries(&mut self, before: Option<&str>, limit: usize) -> Result<Page, Error> {
        let mut branch = self.log.whole()?.branch();
        if let Some(id) = before.filter(|id| !branch.any(|entry| entry.id == *id)) {
            return Err(Error::new(ErrorCode::NotFound, format!("the entry `{id}` is not on the current branch")));
        }
        Ok(page(branch, limit))
    }

    pub(super) fn custom_entries(&mut self, query: &BranchQuery) -> Result<Page, Error> {
        let wanted = |entry: &&Arc<Entry>| matches!(&entry.body, EntryBody::Custom { custom_type, .. } if query.custom_types.contains(custom_type));
        let (branch, limit) = (self.log.whole()?.branch(), query.limit.unwrap_or(usize::MAX));
        let entries = if query.newest_first {
            let older = branch.skip_while(|entry| query.after_seq.is_some_and(|seq| entry.seq >= seq));
            older.filter(wanted).take(limit).cloned().collect()
        } else {
            let newer = branch.take_while(|entry| query.after_seq.is_none_or(|seq| entry.seq > seq));
            newer.filter(wanted).collect::<Vec<_>>().into_iter().rev().take(limit).cloned().collect()
        };
        Ok(Page { entries, has_older: false })
    }

    pub(super) fn tree(&mut self) -> Result<Reply, Error> {
        let (tree, mut calls) = (self.log.whole()?, Calls::default());
        let nodes = tree.entries().iter().map(|entry| {
            let (kind, text) = calls.describe_entry(entry);
            let (id, parent_id, label) =
                (entry.id.clone(), entry.parent_id.clone(), tree.label(&entry.id).map(str::to_owned));
            TreeNode { id, parent_id, kind, text, label, timestamp: entry.timestamp }
        });
        Ok(Reply::Tree { nodes: nodes.collect(), leaf_id: tree.leaf_id().map(str::to_owned) })
    }

    pub(super) fn context_report(&self) -> ContextReport {
        let item = |group: &str, label: String, tokens| ContextItem { group: group.to_owned(), label, tokens };
        let system =
            self.system_parts().into_iter().map(|(label, text)| item("System prompt", label, text_tokens(&text)));
        let tools = self.preamble.tools.iter().map(|tool| item("Tools", tool.name.clone(), tool_tokens(tool)));
        let mut calls = Calls::default();
        let messages = self.context.messages().iter().map(|message| {
            let (kind, text) = calls.describe(message);
            let speaker = match kind {
                NodeKind::Prompt => "You: ",
                NodeKind::Answer if text.is_empty() => "Model: (calls)",
                NodeKind::Answer => "Model: ",
                NodeKind::Shell => "!",
                NodeKind::ToolResult | NodeKind::Summary | NodeKind::Checkpoint | NodeKind::Other => "",
            };
            item("Conversation", format!("{speaker}{}", start_of(&text)), message_tokens(message))
        });
        let budget = self.budget();
        ContextReport {
            items: system.chain(tools).chain(messages).collect(),
            window: self.meter().window,
            threshold: budget.threshold,
            keep_recent_tokens: budget.keep,
            auto_compaction: self.settings.compaction.enabled,
        }
    }

    pub(super) fn stats(&mut self) -> Result<Stats, Error> {
        let tree = self.log.whole()?;
        let (mut stats, mut by_model) =
            (Stats { retries: self.retries, usage: tree.usage(), ..Stats::default() }, BTreeMap::new());
        for entry in tree.entries() {
            stats.compactions += u64::from(matches!(entry.body, EntryBody::Compaction(_)));
            let Some(message) = entry.message() else { continue };
            stats.messages += 1;
            match &**message {
                Message::User(_) => stats.prompts += 1,
                Message::Assistant(answer) => {
                    stats.answers += 1;
                    stats.tool_calls += answer.tool_calls().count() as u64;
                    *by_model.entry(format!("{}/{}", answer.provider, answer.model)).or_default() += answer.usage;
                }
                Message::ToolResult(_) | Message::Custom(_) => {}
            }
        }
        Ok(Stats { by_model: by_model.into_iter().collect(), operations: tree.operations.clone(), ..stats })
    }
}

/// The first `limit` of entries that come newest first.
fn page<'a>(newest_first: impl Iterator<Item = &'a Arc<Entry>>, limit: usize) -> Page {
    let mut entries: Vec<_> = newest_first.take(limit).cloned().collect();
    entries.reverse();
    Page { has_older: entries.first().is_some_and(|oldest| oldest.parent_id.is_some()), entries }
}

/// Describes messages in their order, so that a result can be named after its call.
#[derive(Default)]
struct Calls<'a>(HashMap<&'a str, &'a ToolCall>);

impl<'a> Calls<'a> {
    fn describe_entry(&mut self, entry: &'a Entry) -> (NodeKind, String) {
        match &entry.body {
            EntryBody::Message { message } => self.describe(message),
            EntryBody::Compaction(compaction) => (NodeKind::Summary, start_of(&compaction.summary)),
            EntryBody::BranchSummary { summary, .. } => (NodeKind::Summary, start_of(summary)),
            EntryBody::Custom { custom_type, .. } => match entry.custom::<Checkpoint>(Checkpoint::CUSTOM_TYPE) {
                Some(checkpoint) => {
                    let paths: Vec<_> = checkpoint.files.iter().map(|file| file.path.as_str()).collect();
                    (NodeKind::Checkpoint, start_of(&paths.join(", ")))
                }
                None => (NodeKind::Other, custom_type.clone()),
            },
            EntryBody::ModelChange { provider, model_id } => (NodeKind::Other, format!("model {provider}/{model_id}")),
            EntryBody::ThinkingLevelChange { thinking_level } => {
                (NodeKind::Other, format!("thinking {}", thinking_level.name()))
            }
            EntryBody::ActiveToolsChange { active_tool_names } => {
                (NodeKind::Other, format!("tools {}", active_tool_names.join(", ")))
            }
        }
    }

    fn describe(&mut self, message: &'a Message) -> (NodeKind, String) {
        match message {
            Message::User(user) => (NodeKind::Prompt, user.as_typed()),
            Message::Assistant(answer) => {
                self.0.extend(answer.tool_calls().map(|call| (call.id.as_str(), call)));
                let text = Some(answer.text()).filter(|text| !text.trim().is_empty());
                (NodeKind::Answer, start_of(&text.or(answer.error_message.clone()).unwrap_or_default()))
            }
            Message::ToolResult(result) => {
                let target = self.0.remove(result.tool_call_id.as_str()).and_then(ToolCall::target).unwrap_or_default();
                (NodeKind::ToolResult, start_of(&format!("{} {target}", result.tool_name)))
            }
            Message::Custom(custom) => match (custom.as_shell(), visible_text(custom)) {
                (Some(run), _) => (NodeKind::Shell, start_of(&run.command)),
                (None, Some(summary)) => (NodeKind::Summary, start_of(&summary)),
                (None, None) => (NodeKind::Other, start_of(&message.text())),
            },
        }
    }
}

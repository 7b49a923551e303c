//! Which tools exist, and which of them the model is offered.

use std::collections::BTreeMap;
use std::sync::Arc;

use rpi_agent::Tool;
use rpi_ai::{Preamble, text_tokens, tool_tokens};
use rpi_protocol::{ToolInfo, ToolSpec};
use rpi_tools::FileAccess;

use super::Session;
use crate::Settings;

#[derive(Default)]
pub(super) struct Toolset {
    pub built_in: Vec<Arc<dyn Tool>>,
    /// By source, so that their order does not depend on which came first.
    added: BTreeMap<String, Vec<Arc<dyn Tool>>>,
    /// The user's own choice, if they made one.
    pub chosen: Option<Vec<String>>,
    pub active: Vec<Arc<dyn Tool>>,
    checked: bool,
    /// Kept here because it outlives a workspace.
    pub file_access: Option<FileAccess>,
}

impl Toolset {
    pub fn provide(&mut self, source: String, tools: Vec<Arc<dyn Tool>>) {
        self.added.insert(source, tools);
    }

    /// Every tool, and whether it was added. Of two with one name, the added one wins, and then the first.
    fn all(&self) -> Vec<(&Arc<dyn Tool>, bool)> {
        let mut all: Vec<_> = self.built_in.iter().map(|tool| (tool, false)).collect();
        for tool in self.added.values().flatten() {
            match all.iter_mut().find(|(other, _)| other.spec().name == tool.spec().name) {
                Some((_, true)) => {}
                Some(built_in) => *built_in = (tool, true),
                None => all.push((tool, true)),
            }
        }
        all
    }

    fn activate(&mut self, settings: &Settings) {
        let is_active = |(tool, added): &(&Arc<dyn Tool>, bool)| {
            let name = &tool.spec().name;
            let by_default = || *added || settings.default_tools.contains(name);
            self.chosen.as_ref().map_or_else(by_default, |names| names.contains(name))
                && !settings.excluded_tools.contains(name)
        };
        self.active = self.all().into_iter().filter(is_active).map(|(tool, _)| tool.clone()).collect();
    }

    /// The built-in tools whose place `tools` would take, and that nothing has taken yet.
    pub fn displaced_by(&self, tools: &[Arc<dyn Tool>]) -> Vec<String> {
        let own = self.all().into_iter().filter(|(_, added)| !added).map(|(tool, _)| &tool.spec().name);
        own.filter(|name| tools.iter().any(|tool| tool.spec().name == **name)).cloned().collect()
    }

    pub fn is_active(&self, name: &str) -> bool {
        self.active.iter().any(|tool| tool.spec().name == name)
    }

    pub fn describe(&self) -> Vec<ToolInfo> {
        let specs = self.all().into_iter().map(|(tool, _)| tool.spec());
        let describe = |spec: &ToolSpec| ToolInfo {
            name: spec.name.clone(),
            description: spec.description.clone(),
            active: self.is_active(&spec.name),
        };
        specs.map(describe).collect()
    }
}

impl Session {
    /// Builds the system prompt and tool list anew. If they come out the same, the provider's cache is kept.
    pub(super) fn rebuild_preamble(&mut self) {
        self.tools.activate(&self.settings);
        let mut system = self.system_override.clone().unwrap_or_else(|| self.usual_system_prompt());
        self.settings.rules.secrets.mask(&mut system);
        let tools = self.tools.active.iter().map(|tool| tool.spec().clone()).collect();
        let preamble = Preamble { system, tools };
        if *self.preamble != preamble {
            self.preamble_tokens = text_tokens(&preamble.system) + preamble.tools.iter().map(tool_tokens).sum::<u64>();
            self.preamble = Arc::new(preamble);
        }
    }

    /// Once, at the first prompt, when every source has had its chance to add tools.
    pub(super) fn warn_of_missing_tools(&mut self) {
        if std::mem::replace(&mut self.tools.checked, true) {
            return;
        }
        let names: Vec<_> = self.tools.all().iter().map(|(tool, _)| tool.spec().name.clone()).collect();
        let wanted = self.tools.chosen.as_ref().unwrap_or(&self.settings.default_tools).iter();
        let missing: Vec<_> =
            wanted.chain(&self.settings.excluded_tools).filter(|name| !names.contains(name)).cloned().collect();
        if !missing.is_empty() {
            self.warn(format!("No tool is named {}. The tools are {}.", missing.join(" or "), names.join(", ")));
        }
    }

    /// As it is before any extension has changed it.
    pub(super) fn usual_system_prompt(&self) -> String {
        self.system_parts().into_iter().map(|(_, text)| text).collect::<Vec<_>>().join("\n\n")
    }

    pub(super) fn system_parts(&self) -> Vec<(String, String)> {
        self.resources.system_parts(&self.cwd, self.tools.is_active("read") || self.tools.is_active("bash"))
    }
}

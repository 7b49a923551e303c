//! What a plugin registers while its entry point runs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rpi_plugin_sdk::abi::{self, Discover, Tag};
use rpi_protocol::{CommandInfo, CommandSource, ToolSpec};
use serde::Deserialize;
use serde_json::Value;

use super::caller::Caller;
use super::ffi::{self, Handler, Hook, Lifecycle, ToolFns};
use super::lock;
use super::provider::{Backend, DeclaredProvider};
use super::tool::Definition;

const DEFAULT_PRIORITY: i64 = 100;

/// One run of a plugin's entry point.
pub(super) struct Plugin {
    pub caller: Arc<Caller>,
    pub tools: Vec<Arc<Definition>>,
    pub commands: Vec<(CommandInfo, Hook)>,
    pub flags: Vec<String>,
    pub shortcuts: Vec<String>,
    pub handlers: Vec<(u32, Handler)>,
    pub message_renderers: Vec<Hook>,
    pub entry_renderers: Vec<Hook>,
    pub prompt_hooks: Vec<Hook>,
    pub discoverers: Vec<Hook<Discover>>,
    pub lifecycles: Vec<Lifecycle>,
    /// By the id of their provider.
    pub backends: BTreeMap<String, Backend>,
    pub declared: Declaration,
    /// Why parts of it were refused.
    pub refusals: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Declaration {
    priority: Option<i64>,
    platforms: Option<Vec<String>>,
    owns_stdio: bool,
    pub providers: Vec<DeclaredProvider>,
}

/// The code for the plugin, and the reason for the user.
type Refusal = (i32, String);

thread_local! {
    /// The registering functions take no context, and so work only on the thread of the entry point.
    static REGISTERING: RefCell<Option<Plugin>> = const { RefCell::new(None) };
}

pub(super) fn register(change: impl FnOnce(&mut Plugin) -> Result<(), Refusal>) -> i32 {
    REGISTERING.with_borrow_mut(|plugin| {
        let Some(plugin) = plugin else { return -1 };
        let Err((code, reason)) = change(plugin) else { return 0 };
        plugin.refusals.push(reason);
        code
    })
}

/// Registers something that cannot be wrong.
pub(super) fn add(change: impl FnOnce(&mut Plugin)) -> i32 {
    register(|plugin| {
        change(plugin);
        Ok(())
    })
}

impl Plugin {
    pub fn load(path: &Path, caller: Arc<Caller>) -> Result<Self, String> {
        // The sessions of one process share a library's statics.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = lock(&ONE_AT_A_TIME);
        REGISTERING.set(Some(Self {
            caller: caller.clone(),
            tools: Vec::new(),
            commands: Vec::new(),
            flags: Vec::new(),
            shortcuts: Vec::new(),
            handlers: Vec::new(),
            message_renderers: Vec::new(),
            entry_renderers: Vec::new(),
            prompt_hooks: Vec::new(),
            discoverers: Vec::new(),
            lifecycles: Vec::new(),
            backends: BTreeMap::new(),
            declared: Declaration::default(),
            refusals: Vec::new(),
        }));
        let code = caller.calling(|| ffi::enter(path, caller.handle));
        let plugin = REGISTERING.take().expect("only this function takes it");
        match code? {
            0 if plugin.declared.owns_stdio => {
                Err("it wants stdin and stdout to itself, which rpi does not offer".into())
            }
            0 => Ok(plugin),
            _ if !plugin.refusals.is_empty() => Err(plugin.refusals.join("; ")),
            abi::PANICKED => Err("it panicked".to_owned()),
            code => {
                Err(format!("it returned code {code}; it may need an ABI other than 4, or a feature that rpi lacks"))
            }
        }
    }

    pub fn name(&self) -> &str {
        &self.caller.plugin
    }

    pub fn priority(&self) -> i64 {
        self.declared.priority.unwrap_or(DEFAULT_PRIORITY)
    }

    pub fn handlers_of(&self, tag: Tag) -> impl Iterator<Item = Handler> {
        let platforms = self.declared.platforms.as_deref().unwrap_or_default();
        let applies = platforms.is_empty() || platforms.iter().any(|name| name == std::env::consts::OS);
        self.handlers.iter().filter(move |(wanted, _)| applies && *wanted == tag as u32).map(|(_, handler)| *handler)
    }

    pub fn add_tool(
        &mut self,
        [name, description, parameters]: [String; 3],
        functions: ToolFns,
    ) -> Result<(), Refusal> {
        if !ToolSpec::is_valid_name(&name) {
            return Err((2, format!("`{name}` cannot name a tool: use 1 to 64 letters, digits, `-` and `_`")));
        }
        let parameters = serde_json::from_str(&parameters).ok().filter(Value::is_object);
        let parameters = parameters.ok_or_else(|| (2, format!("the parameters of `{name}` are not a JSON object")))?;
        self.tools.push(Arc::new(Definition::new(ToolSpec { name, description, parameters }, functions)));
        Ok(())
    }

    /// The advice joins the tool's description, so that it comes and goes with the tool.
    pub fn add_tool_prompt(&mut self, name: &str, json: &str) -> Result<(), Refusal> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        struct Advice {
            prompt_snippet: Option<String>,
            prompt_guidelines: Option<Vec<String>>,
        }
        let tool = self.tools.iter_mut().find(|tool| tool.spec.name == name).and_then(Arc::get_mut);
        let description =
            &mut tool.ok_or_else(|| (1, format!("it has no tool `{name}` to advise on")))?.spec.description;
        let advice: Advice =
            serde_json::from_str(json).map_err(|error| (2, format!("its advice on `{name}` is wrong: {error}")))?;
        for line in advice.prompt_snippet.into_iter().chain(advice.prompt_guidelines.into_iter().flatten()) {
            if !description.contains(&line) {
                *description += &format!("\n{line}");
            }
        }
        Ok(())
    }

    pub fn add_command(&mut self, name: &str, description: String, run: Hook) -> Result<(), Refusal> {
        let name = word(name.trim_start_matches('/'), "command")?;
        self.commands.push((CommandInfo { name, description, source: CommandSource::Extension }, run));
        Ok(())
    }

    pub fn add_flag(&mut self, name: String) -> Result<(), Refusal> {
        word(&name, "flag").map(|name| self.flags.push(name))
    }

    pub fn add_shortcut(&mut self, key: String) -> Result<(), Refusal> {
        self.shortcuts.push(key);
        Ok(())
    }

    pub fn declare(&mut self, json: &str) -> Result<(), Refusal> {
        let new: Declaration =
            serde_json::from_str(json).map_err(|error| (1, format!("its declaration is wrong: {error}")))?;
        for provider in &new.providers {
            provider.spec().map_err(|error| (1, format!("a model of `{}` is wrong: {error}", provider.id)))?;
        }
        let old = &mut self.declared;
        old.providers.extend(new.providers);
        (old.priority, old.platforms) = (new.priority.or(old.priority), new.platforms.or(old.platforms.take()));
        old.owns_stdio |= new.owns_stdio;
        Ok(())
    }
}

fn word(name: &str, kind: &str) -> Result<String, Refusal> {
    let is_bad = name.is_empty() || name.starts_with('-') || name.contains(|it: char| it == '=' || it.is_whitespace());
    if is_bad { Err((2, format!("`{name}` cannot name a {kind}"))) } else { Ok(name.to_owned()) }
}

/// The libraries directly in `folder`, by name.
pub fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    let is_library = |path: &PathBuf| {
        path.extension().is_some_and(|end| ["so", "dylib", "dll", "pyd"].iter().any(|it| end.eq_ignore_ascii_case(it)))
    };
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).filter(is_library).collect();
    files.sort();
    files
}

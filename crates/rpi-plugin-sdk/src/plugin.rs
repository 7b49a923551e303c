//! What a plugin offers.

use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::glue::{Hook, Registrar};
use crate::{Call, Host, Output, Result, Tag, abi};

/// Collects a plugin's parts. If the host refuses one, or lacks the feature, the plugin is not loaded.
pub struct Plugin {
    pub(crate) registrar: Registrar,
}

/// Something that happened in the session.
#[derive(Clone, Debug)]
pub struct Event {
    pub tag: Tag,
    /// The payload; for a tool's event, its arguments or result.
    pub data: Value,
    /// This and the next two are set in a tool's event.
    pub call_id: String,
    pub tool: String,
    pub is_error: bool,
}

/// What a command shows.
#[derive(Clone, Debug)]
pub enum Reply {
    Nothing,
    Text(String),
    Markdown(String),
    /// The command runs again with the answer, which [`Reply::answer`] reads.
    Select {
        title: String,
        items: Vec<String>,
    },
    /// As `Select`.
    Input {
        title: String,
        initial: String,
    },
}

impl Reply {
    /// If a command's `arguments` answer its last reply: what was picked or typed, or `None` for a dismissal.
    pub fn answer(arguments: &str) -> Option<Option<String>> {
        #[derive(Deserialize)]
        struct Answer {
            action: String,
            value: Option<String>,
        }
        let Answer { action, value } = serde_json::from_str(arguments).ok()?;
        ["select", "input", "cancel"].contains(&&*action).then_some(value)
    }

    fn into_json(self) -> Value {
        match self {
            Self::Nothing => Value::Null,
            Self::Text(text) => json!({ "kind": "message", "text": text }),
            Self::Markdown(text) => json!({ "kind": "message", "text": text, "markdown": true }),
            Self::Select { title, items } => json!({ "kind": "selector", "title": title, "items": items }),
            Self::Input { title, initial } => json!({ "kind": "input", "title": title, "initialText": initial }),
        }
    }
}

impl Plugin {
    /// The way to the session, which may be kept and used from any thread. While the plugin is first loaded there is
    /// no session yet, and only [`Host::flag`] works.
    pub fn host(&self) -> Host {
        self.registrar.host()
    }

    /// Adds a tool, up to 64 in all. The model is told the fields of `A` and their doc comments. Each call runs on a
    /// thread of its own.
    pub fn tool<A: DeserializeOwned + JsonSchema, O: Into<Output>>(
        &mut self,
        name: &str,
        description: &str,
        run: impl Fn(A, &Call) -> Result<O> + Send + Sync + 'static,
    ) {
        let settings = SchemaSettings::draft07().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
        let mut schema = settings.into_generator().into_root_schema_for::<A>();
        schema.remove("title");
        let run = move |arguments, call: &Call| Ok(run(serde_json::from_value(arguments)?, call)?.into());
        self.registrar.tool(name, description, schema.as_value(), Arc::new(run));
    }

    /// Adds `/name`. `run` gets the rest of the line.
    pub fn command(
        &mut self,
        name: &str,
        description: &str,
        run: impl Fn(&str, &Host) -> Result<Reply> + Send + Sync + 'static,
    ) {
        let run = move |arguments: &str, host: &Host| run(arguments, host).map(Reply::into_json);
        self.registrar.command(name, description, Arc::new(run));
    }

    /// Makes `--name` a valid flag, and returns what [`Host::flag`] says of it.
    pub fn flag(&mut self, name: &str, description: &str) -> Option<String> {
        self.registrar.flag(name, description);
        self.host().flag(name)
    }

    /// Has a key, such as `f2`, sent as [`Tag::Input`].
    pub fn shortcut(&mut self, key: &str, description: &str) {
        self.registrar.shortcut(key, description);
    }

    pub fn on(&mut self, tag: Tag, handle: impl Fn(&Event, &Host) + Send + Sync + 'static) {
        self.guard(tag, move |event, host| {
            handle(event, host);
            true
        });
    }

    /// As [`Self::on`], for the events that can be refused: [`Tag::ToolCall`] and [`Tag::BeforeTuiStart`].
    pub fn guard(&mut self, tag: Tag, allows: impl Fn(&Event, &Host) -> bool + Send + Sync + 'static) {
        let host = self.host();
        self.registrar.handler(tag, Box::new(move |event| if allows(event, &host) { 0 } else { abi::VETO }));
    }

    /// Before each prompt, `change` gets the system prompt and may return another.
    pub fn system_prompt(&mut self, change: impl Fn(&str) -> Option<String> + Send + Sync + 'static) {
        let hook = move |input: Value| Some(json!({ "systemPrompt": change(input["systemPrompt"].as_str()?)? }));
        self.registrar.hook(Hook::SystemPrompt, Box::new(hook));
    }

    /// Adds a provider with these `models`, each written as in `models.json`. With a `key_variable` it needs a key.
    ///
    /// `answer` gets `{model, context: {systemPrompt, messages, tools}, options: {apiKey, ..}}`, and returns the whole
    /// answer as `{content, usage?, stopReason?}`. Meanwhile it can show text with its second argument, which returns
    /// false once the user has interrupted.
    pub fn provider(
        &mut self,
        id: &str,
        key_variable: Option<&str>,
        models: &[Value],
        answer: impl Fn(&Value, &dyn Fn(&str) -> bool) -> Result<Value> + Send + Sync + 'static,
    ) {
        let provider =
            json!({ "id": id, "models": models, "apiKeyEnv": key_variable, "requiresAuth": key_variable.is_some() });
        self.registrar.provider(id, &json!({ "providers": [provider] }).to_string(), Box::new(answer));
    }

    /// Shows the entries of one type, as [`Host::append`] adds them.
    pub fn render(&mut self, custom_type: &str, draw: impl Fn(&Value) -> String + Send + Sync + 'static) {
        let wanted = custom_type.to_owned();
        let hook = move |input: Value| (input["customType"] == wanted).then(|| json!({ "text": draw(&input["data"]) }));
        self.registrar.hook(Hook::Entry(custom_type), Box::new(hook));
    }
}

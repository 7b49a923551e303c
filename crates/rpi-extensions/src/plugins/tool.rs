//! A plugin's tool. Each call has a thread, which the session stops waiting for when the user interrupts.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rpi_agent::{BoxFuture, Call, Tool, ToolResult, blocking, new_id};
use rpi_harness::WeakSessionHandle;
use rpi_plugin_sdk::abi::Step;
use rpi_protocol::{Block, Image, ToolDetails, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::caller::Caller;
use super::children::Children;
use super::ffi::ToolFns;
use crate::Schema;

pub(super) struct Definition {
    pub spec: ToolSpec,
    functions: ToolFns,
    /// `None` if it does not compile. The plugin must then check for itself.
    schema: OnceLock<Option<Schema>>,
}

impl Definition {
    pub fn new(spec: ToolSpec, functions: ToolFns) -> Self {
        Self { spec, functions, schema: OnceLock::new() }
    }
}

pub(super) struct PluginTool {
    pub definition: Arc<Definition>,
    pub plugin: Arc<Caller>,
    /// The session that calls it, which may be a child agent.
    pub session: WeakSessionHandle,
}

/// A call that is under way.
pub(super) struct Invocation {
    /// Its token also fires when the call ends, which closes its dialogs and stops its children.
    pub call: Call,
    pub session: WeakSessionHandle,
    pub key: String,
    pub woken: Notify,
    pub children: Children,
}

impl Tool for PluginTool {
    fn spec(&self) -> &ToolSpec {
        &self.definition.spec
    }

    fn call<'a>(&'a self, arguments: &'a Value, call: &'a Call) -> BoxFuture<'a, ToolResult> {
        Box::pin(async move {
            let Definition { spec, functions, schema } = &*self.definition;
            let mut fields = arguments.as_object().cloned().unwrap_or_default();
            fields.remove("__rpi");
            let mut arguments = Value::Object(fields);
            if let Some(schema) = schema.get_or_init(|| Schema::new(&spec.parameters).ok()) {
                schema.check(&arguments).map_err(|faults| format!("Invalid arguments: {faults}"))?;
            }
            let (state, key, mut call) = (self.session.state().await?, new_id(), call.clone());
            call.cancel = call.cancel.child_token();
            let _ending = call.cancel.clone().drop_guard();
            let (session, woken, children) = (self.session.clone(), Notify::new(), Children::default());
            let invocation = Invocation { call, session, key: key.clone(), woken, children };
            let caller = Caller::new(self.plugin.plugin.clone(), self.plugin.hub.clone(), Some(invocation));
            arguments["__rpi"] = json!({
                "cwd": state.cwd, "sessionId": state.session_id, "runtimeHandle": caller.handle, "runtimeKey": key,
            });
            let functions = *functions;
            Ok(blocking(move || caller.calling(|| run(functions, &arguments, &caller))).await)
        })
    }
}

fn run(functions: ToolFns, arguments: &Value, caller: &Caller) -> ToolOutput {
    let Invocation { call, woken, children, .. } = caller.invocation.as_ref().expect("a call has its invocation");
    let Some(mut running) = functions.start(&call.id, &arguments.to_string(), caller.handle) else {
        return ToolOutput::error("tool error: the plugin could not start the call");
    };
    let progress = |text: String| {
        if !text.is_empty() && !call.cancel.is_cancelled() {
            call.progress(read_output(&text));
        }
    };
    let output = loop {
        if call.cancel.is_cancelled() {
            running.cancel();
            let details = ToolDetails { interrupted: true, ..ToolDetails::default() };
            break ToolOutput::error("The user interrupted this call. Its work may be half done.")
                .with_details(details);
        }
        match running.poll(&progress) {
            (Step::PENDING, text) => progress(text),
            (Step::DONE, text) => break read_output(&text),
            (_, message) => break ToolOutput::error(format!("tool error: {message}")),
        }
        match functions.wakes() {
            true => _ = Handle::current().block_on(call.cancel.run_until_cancelled(woken.notified())),
            false => std::thread::sleep(Duration::from_millis(1)),
        }
    };
    ToolOutput { usage: children.usage().or(output.usage), ..output }
}

/// What is not the JSON of a result is taken as text, so that nothing is lost.
fn read_output(text: &str) -> ToolOutput {
    let Some(mut result) = serde_json::from_str(text).ok().filter(Value::is_object) else {
        return ToolOutput::text(text);
    };
    ToolOutput {
        content: read_blocks(&result["content"]),
        details: result["details"].take(),
        is_error: false,
        usage: Deserialize::deserialize(&result["usage"]).unwrap_or_default(),
        terminate: result["terminate"] == true,
    }
}

pub(super) fn read_blocks(content: &Value) -> Vec<Block> {
    let block = |block: &Value| match block["type"].as_str() {
        Some("image") => Image::deserialize(block).ok().map(Block::Image),
        _ => block["text"].as_str().or(block.as_str()).map(Block::text),
    };
    content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice).iter().filter_map(block).collect()
}

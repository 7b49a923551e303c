//! Every call into a plugin and out of one. Loading a library is trusting it to keep to the interface, and that is
//! what each `unsafe` here rests on. Libraries are never unloaded, since they leave threads running.

#![allow(unsafe_code)]

use std::panic::catch_unwind;
use std::path::Path;
use std::time::{Duration, Instant};

use libloading::Library;
use rpi_agent::CancellationToken;
use rpi_plugin_sdk::abi::{self, Data, Execute, Free, JsonFn, Poll, SetWaker, Signal, Str, Table, ToolSchema};
use serde_json::Value;

use super::provider::Backend;
use super::registry::{self, register};
use super::{actions, caller};

/// Runs the library's entry point, and returns its code.
pub(super) fn enter(path: &Path, handle: Data) -> Result<i32, String> {
    let table: &'static Table = Box::leak(Box::new(table(handle)));
    // The older tables are this one without its header, and version 3 has `declare` in a second.
    let older = std::ptr::from_ref(table).cast::<u8>().wrapping_add(std::mem::offset_of!(Table, free_string));
    let more = || Box::leak(Box::new([table.declare, None, None, None])).as_ptr().cast::<u8>();
    let why =
        |error: libloading::Error| std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
    // SAFETY: these are the types of the three entry points, and the tables are never freed.
    unsafe {
        let library = &*Box::leak(Box::new(Library::new(path).map_err(why)?));
        if let Ok(entry) = library.get::<unsafe extern "C" fn(*const Table) -> i32>("rpi_plugin_register") {
            Ok(entry(table))
        } else if let Ok(entry) =
            library.get::<unsafe extern "C" fn(*const u8, *const u8, u32) -> i32>("rpi_plugin_register_v3")
        {
            Ok(entry(older, more(), 3))
        } else if let Ok(entry) = library.get::<unsafe extern "C" fn(*const u8, u32) -> i32>("rpi_plugin_register_v2") {
            Ok(entry(older, 2))
        } else {
            Err("it does not export rpi_plugin_register".to_owned())
        }
    }
}

/// Sets `RPI_SESSION_ID`, which plugins read. Commands do not get it, as their variables were read at the start.
pub(super) fn export_session_id(id: &str) {
    const NAME: &str = "RPI_SESSION_ID";
    if std::env::var_os(NAME).is_none_or(|old| old != id) && !id.contains('\0') {
        // SAFETY: plugins and the C library read variables without our lock, so nothing that they hold may be freed.
        // The variable is added once, before any plugin has run; that copies the list that the process started with,
        // which stays where it is. Later calls replace one entry, and glibc never frees an old one. macOS and Windows
        // lock their readers. With musl, which does free it, a plugin that reads during a change of session is at risk.
        unsafe { std::env::set_var(NAME, id) }
    }
}

/// A plugin's function from JSON to JSON.
#[derive(Clone, Copy)]
pub(super) struct Hook<F = JsonFn>(F, Option<Free>, Data);

impl<F> Hook<F> {
    fn output(&self, call: impl FnOnce(*mut Str) -> i32) -> Result<Value, String> {
        let mut output = Str::EMPTY;
        let code = call(&raw mut output);
        // SAFETY: the output is ours to release, whatever the code.
        let text = unsafe { output.take(self.1) };
        match (code, serde_json::from_str::<Value>(&text)) {
            (0, Ok(output)) => Ok(output),
            (0, Err(error)) => Err(format!("its output is not JSON ({error})")),
            (_, Ok(output)) if output["error"].is_string() => Err(output["error"].as_str().unwrap_or("").to_owned()),
            _ if text.is_empty() => Err(format!("it returned code {code}")),
            _ => Err(text),
        }
    }
}

impl Hook {
    pub fn call(&self, input: &Value) -> Result<Value, String> {
        let input = input.to_string();
        // SAFETY: the input outlives the call.
        self.output(|output| unsafe { self.0(Str::lend(&input), output, self.2) })
    }
}

impl Hook<abi::Discover> {
    pub fn call(&self, cwd: &str, reason: &str) -> Result<Value, String> {
        // SAFETY: the strings outlive the call.
        self.output(|output| unsafe { self.0(Str::lend(cwd), Str::lend(reason), output, self.2) })
    }
}

impl Hook<abi::Stream> {
    /// `emit` returns whether the chunk is still wanted.
    pub fn call(&self, input: &Value, emit: Emit<'_>, stop: &CancellationToken) -> Result<Value, String> {
        unsafe extern "C" fn chunk(text: Str, sink: Data) -> i32 {
            // SAFETY: this is called only inside the request below, and the text is ours to release.
            unsafe {
                let (free, emit) = *(sink as *const (Option<Free>, Emit<'_>));
                (!emit(text.take(free))).into()
            }
        }
        unsafe extern "C" fn wait(stop: Data, milliseconds: u32) -> i32 {
            // SAFETY: this is called only inside the request below.
            let (stop, started) = (unsafe { &*(stop as *const CancellationToken) }, Instant::now());
            while !stop.is_cancelled() && started.elapsed().as_millis() < milliseconds.into() {
                std::thread::sleep(Duration::from_millis(milliseconds.min(5).into()));
            }
            stop.is_cancelled().into()
        }
        unsafe extern "C" fn is_cancelled(stop: Data, _kind: u32) -> i32 {
            // SAFETY: the same contract.
            unsafe { wait(stop, 0) }
        }
        let control =
            abi::StreamControl { is_cancelled, wait_cancelled_ms: wait, data: std::ptr::from_ref(stop) as Data };
        let (input, sink) = (input.to_string(), (self.1, emit));
        // SAFETY: the input, the sink and the control outlive the call.
        self.output(|output| unsafe {
            self.0(Str::lend(&input), chunk, &raw const sink as Data, &raw const control, 0, 0, output, self.2)
        })
    }
}

type Emit<'a> = &'a (dyn Fn(String) -> bool + Sync);

#[derive(Clone, Copy)]
pub(super) struct Handler(abi::Handler, Data);

impl Handler {
    pub fn call(self, tag: abi::Tag, strings: [&str; 3], is_error: bool) -> i32 {
        let strings = strings.map(|text| if text.is_empty() { Str::EMPTY } else { Str::lend(text) });
        // SAFETY: the strings outlive the call.
        unsafe { self.0(abi::Event { tag: tag as u32, strings, is_error: is_error.into() }, self.1) }
    }
}

/// The two steps in which a registration is retired.
#[derive(Clone, Copy)]
pub(super) struct Lifecycle(Option<Signal>, Option<abi::Finish>, Data);

impl Lifecycle {
    pub fn begin(self) {
        // SAFETY: it gets the data that it was registered with.
        self.0.into_iter().for_each(|begin| unsafe { begin(self.2) });
    }

    pub fn finish(self) {
        // SAFETY: it gets the data that it was registered with.
        self.1.into_iter().for_each(|finish| _ = unsafe { finish(self.2) });
    }
}

#[derive(Clone, Copy)]
pub(super) struct ToolFns {
    execute: Execute,
    poll: Poll,
    cancel: Signal,
    destroy: Signal,
    free: Option<Free>,
    set_waker: Option<SetWaker>,
}

/// A call that has started. Dropping it destroys it.
pub(super) struct Running(ToolFns, Data);

impl ToolFns {
    /// If the tool [`wakes`](Self::wakes), it does so through the caller with this handle.
    pub fn start(self, id: &str, arguments: &str, waker: Data) -> Option<Running> {
        // SAFETY: the id outlives the call, and the arguments go with the function that releases them.
        unsafe {
            let handle =
                Some((self.execute)(Str::lend(id), Str::give(arguments), Some(abi::free))).filter(|it| *it != 0)?;
            self.set_waker.into_iter().for_each(|set| set(handle, Some(wake), waker));
            Some(Running(self, handle))
        }
    }

    pub fn wakes(self) -> bool {
        self.set_waker.is_some()
    }
}

impl Running {
    /// The step's tag and text.
    pub fn poll(&mut self, progress: &(dyn Fn(String) + Sync)) -> (u32, String) {
        type Sink<'a> = (Option<Free>, &'a (dyn Fn(String) + Sync));
        unsafe extern "C" fn partial(text: Str, sink: Data) {
            // SAFETY: this is called only inside the poll below, and the text is ours to release.
            unsafe {
                let (free, progress) = *(sink as *const Sink<'_>);
                progress(text.take(free));
            }
        }
        let sink: Sink<'_> = (self.0.free, progress);
        // SAFETY: the handle is live, and the step's text is ours to release.
        unsafe {
            let step = (self.0.poll)(self.1, Some(partial), &raw const sink as Data);
            (step.tag, step.text.take(self.0.free))
        }
    }

    pub fn cancel(self) {
        // SAFETY: the handle is live.
        unsafe { (self.0.cancel)(self.1) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // SAFETY: these are the handle's last uses.
        unsafe {
            self.0.set_waker.into_iter().for_each(|set| set(self.1, None, 0));
            (self.0.destroy)(self.1);
        }
    }
}

extern "C" fn wake(handle: Data) {
    caller::wake(handle);
}

/// Makes a function of the table. The strings named before the semicolon are lent, and arrive as `String`s.
macro_rules! slot {
    (|$($text:ident),*; $($name:ident: $kind:ty),*| $body:expr) => {{
        unsafe extern "C" fn slot($($text: Str,)* $($name: $kind),*) -> i32 {
            // SAFETY: the plugin lends it for this call.
            $(let $text = unsafe { $text.read() };)*
            $body
        }
        Some(slot)
    }};
}

fn table(handle: Data) -> Table {
    Table {
        abi_version: abi::VERSION,
        struct_size: size_of::<Table>() as u32,
        free_string: abi::free,
        register_tool: Some(register_tool),
        // A command's output has no function of its own to release it, and comes from the system's allocator.
        register_command: slot!(|name, description; run: JsonFn| register(|plugin| {
            plugin.add_command(&name, description, Hook(run, Some(abi::free), plugin.caller.handle))
        })),
        register_shortcut: slot!(|key, _description;| register(|plugin| plugin.add_shortcut(key))),
        register_flag: slot!(|name, _description;| register(|plugin| plugin.add_flag(name))),
        register_provider: slot!(|id, _url, _api; answer: JsonFn, free: Option<Free>, data: Data| {
            registry::add(|plugin| _ = plugin.backends.entry(id).or_insert(Backend::Whole(Hook(answer, free, data))))
        }),
        register_message_renderer: slot!(|_name; draw: JsonFn, free: Option<Free>, data: Data| {
            registry::add(|plugin| plugin.message_renderers.push(Hook(draw, free, data)))
        }),
        register_markdown_transformer: None,
        register_entry_renderer: slot!(|_name; draw: JsonFn, free: Option<Free>, data: Data| {
            registry::add(|plugin| plugin.entry_renderers.push(Hook(draw, free, data)))
        }),
        register_event_handler: slot!(|; tag: u32, handler: abi::Handler, data: Data| {
            registry::add(|plugin| plugin.handlers.push((tag, Handler(handler, data))))
        }),
        register_resources_discover: slot!(|; find: abi::Discover, free: Option<Free>, data: Data| {
            registry::add(|plugin| plugin.discoverers.push(Hook(find, free, data)))
        }),
        runtime_action,
        dispatch_event: slot!(|; _event: abi::Event, _data: Data| 0),
        user_data: handle,
        declare: slot!(|json;| register(|plugin| plugin.declare(&json))),
        register_before_agent_start: slot!(|; hook: JsonFn, free: Option<Free>, data: Data| {
            registry::add(|plugin| plugin.prompt_hooks.push(Hook(hook, free, data)))
        }),
        register_oauth_provider: None,
        register_streaming_provider: slot!(|id, _url, _api; answer: abi::Stream, free: Option<Free>, data: Data| {
            registry::add(|plugin| _ = plugin.backends.insert(id, Backend::Streaming(Hook(answer, free, data))))
        }),
        register_tool_with_wake: Some(register_tool_with_wake),
        register_plugin_lifecycle: slot!(|; begin: Option<Signal>, finish: Option<abi::Finish>, data: Data| {
            registry::add(|plugin| plugin.lifecycles.push(Lifecycle(begin, finish, data)))
        }),
        register_tool_prompt: slot!(|tool, json;| register(|plugin| plugin.add_tool_prompt(&tool, &json))),
    }
}

unsafe extern "C" fn register_tool(
    schema: *const ToolSchema,
    execute: Execute,
    poll: Poll,
    cancel: Signal,
    destroy: Signal,
    free: Option<Free>,
) -> i32 {
    // SAFETY: the same contract.
    unsafe { register_tool_with_wake(schema, execute, poll, cancel, destroy, free, None) }
}

unsafe extern "C" fn register_tool_with_wake(
    schema: *const ToolSchema,
    execute: Execute,
    poll: Poll,
    cancel: Signal,
    destroy: Signal,
    free: Option<Free>,
    set_waker: Option<SetWaker>,
) -> i32 {
    // SAFETY: the schema is lent, and its strings are ours to release.
    let texts =
        unsafe { schema.as_ref().map(|it| [it.name, it.description, it.parameters].map(|text| text.take(free))) };
    let functions = ToolFns { execute, poll, cancel, destroy, free, set_waker };
    texts.map_or(1, |texts| register(|plugin| plugin.add_tool(texts, functions)))
}

unsafe extern "C" fn runtime_action(id: u32, arguments: Str, output: *mut Str, handle: Data) -> i32 {
    // SAFETY: the arguments are lent.
    let arguments = unsafe { arguments.read() };
    let (code, text) = catch_unwind(|| actions::serve(id, &arguments, handle)).unwrap_or((1, String::new()));
    if !output.is_null() {
        // SAFETY: it is the plugin's place for the output.
        unsafe { output.write(Str::give(&text)) };
    }
    code
}

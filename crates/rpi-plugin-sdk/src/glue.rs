//! Joins a plugin's closures to the C interface. No panic gets past these functions.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};

use crate::abi::{self, Data, Execute, Free, Partial, RuntimeAction, Step, Str, Table, ToolSchema};
use crate::{Action, Call, Event, Host, Output, Plugin, Result, Tag};

type Tool = Arc<dyn Fn(Value, &Call) -> Result<Output> + Send + Sync>;
type Command = Arc<dyn Fn(&str, &Host) -> Result<Value> + Send + Sync>;
type Handler = Box<dyn Fn(&Event) -> i32 + Send + Sync>;
type Provider = Box<dyn Fn(&Value, &dyn Fn(&str) -> bool) -> Result<Value> + Send + Sync>;
type JsonHook = Box<dyn Fn(Value) -> Option<Value> + Send + Sync>;

/// The interface gives tools and commands no data of their own, so they are found here, by position and by name.
static TOOLS: Shelf<Tool> = Shelf(Mutex::new(Vec::new()));
static COMMANDS: Shelf<Command> = Shelf(Mutex::new(Vec::new()));

struct Shelf<T>(Mutex<Vec<(String, T, Line)>>);

impl<T> Shelf<T> {
    fn items(&self) -> MutexGuard<'_, Vec<(String, T, Line)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns its position. A name keeps that when it is registered again.
    fn put(&self, name: &str, item: T, line: Line) -> usize {
        let (mut items, new) = (self.items(), (name.to_owned(), item, line));
        let position = items.iter().position(|(known, ..)| known == name).unwrap_or(items.len());
        match items.get_mut(position) {
            Some(old) => *old = new,
            None => items.push(new),
        }
        position
    }
}

/// The host's side of runtime actions.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    action: RuntimeAction,
    free: Free,
    handle: Data,
}

impl Line {
    pub fn request(self, action: Action, arguments: &str) -> (i32, String) {
        let mut output = Str::EMPTY;
        // SAFETY: both functions are the host's, which looks a handle up and never follows it.
        unsafe {
            let code = (self.action)(action as u32, Str::lend(arguments), &raw mut output, self.handle);
            (code, output.take(Some(self.free)))
        }
    }
}

/// The body of the entry point.
///
/// # Safety
/// `table` must be null, or a host's table that is never freed.
pub unsafe fn enter(table: *const Table, register: fn(&mut Plugin)) -> i32 {
    // SAFETY: every version's table starts with these two numbers, and the rest is read only if they say that it is there.
    let table = match unsafe { table.cast::<[u32; 2]>().as_ref() } {
        None => return 2,
        Some([version, _]) if *version != abi::VERSION => return 1,
        Some([_, size]) if (*size as usize) < size_of::<Table>() => return 3,
        // SAFETY: as above.
        Some(_) => unsafe { &*table },
    };
    let mut plugin = Plugin { registrar: Registrar { table, refused: false } };
    catch_unwind(AssertUnwindSafe(|| register(&mut plugin))).map_or(abi::PANICKED, |()| plugin.registrar.refused.into())
}

pub(crate) struct Registrar {
    table: &'static Table,
    refused: bool,
}

pub(crate) enum Hook<'a> {
    SystemPrompt,
    Entry(&'a str),
}

/// Calls a function of the table, and notes if it is missing or refuses.
macro_rules! register {
    ($registrar:ident.$slot:ident($($argument:expr),*)) => {
        // SAFETY: a registrar exists only inside the entry call. Its strings outlive this call, and the functions and
        // data that it passes live for ever.
        $registrar.refused |= $registrar.table.$slot.is_none_or(|slot| unsafe { slot($($argument),*) } != 0)
    };
}

/// One `execute` for each position in [`TOOLS`].
macro_rules! executors {
    ($($row:literal)*) => {
        [$([
            execute::<$row, 0>, execute::<$row, 1>, execute::<$row, 2>, execute::<$row, 3>,
            execute::<$row, 4>, execute::<$row, 5>, execute::<$row, 6>, execute::<$row, 7>,
        ]),*]
    };
}

const EXECUTORS: [[Execute; 8]; 8] = executors!(0 1 2 3 4 5 6 7);

impl Registrar {
    pub fn host(&self) -> Host {
        Host(Line { action: self.table.runtime_action, free: self.table.free_string, handle: self.table.user_data })
    }

    pub fn tool(&mut self, name: &str, description: &str, parameters: &Value, run: Tool) {
        let Some(&execute) = EXECUTORS.as_flattened().get(TOOLS.put(name, run, self.host().0)) else {
            return self.refused = true;
        };
        let [name, description, parameters] = [name, description, &parameters.to_string()].map(Str::give);
        let schema = ToolSchema { name, description, parameters };
        register!(self.register_tool(&raw const schema, execute, poll, cancel, destroy, Some(abi::free)));
    }

    pub fn command(&mut self, name: &str, description: &str, run: Command) {
        COMMANDS.put(name.trim_start_matches('/'), run, self.host().0);
        register!(self.register_command(Str::lend(name), Str::lend(description), run_command));
    }

    pub fn flag(&mut self, name: &str, description: &str) {
        register!(self.register_flag(Str::lend(name), Str::lend(description)));
    }

    pub fn shortcut(&mut self, key: &str, description: &str) {
        register!(self.register_shortcut(Str::lend(key), Str::lend(description)));
    }

    pub fn handler(&mut self, tag: Tag, handler: Handler) {
        register!(self.register_event_handler(tag as u32, run_handler, leak(handler)));
    }

    pub fn provider(&mut self, id: &str, declaration: &str, answer: Provider) {
        register!(self.declare(Str::lend(declaration)));
        let (id, none) = (Str::lend(id), Str::EMPTY);
        register!(self.register_streaming_provider(id, none, none, run_provider, Some(abi::free), leak(answer)));
    }

    pub fn hook(&mut self, kind: Hook<'_>, hook: JsonHook) {
        match kind {
            Hook::SystemPrompt => register!(self.register_before_agent_start(run_hook, Some(abi::free), leak(hook))),
            Hook::Entry(name) => {
                register!(self.register_entry_renderer(Str::lend(name), run_hook, Some(abi::free), leak(hook)));
            }
        }
    }
}

fn leak<T>(value: T) -> Data {
    Box::into_raw(Box::new(value)) as Data
}

/// Runs a plugin's code, and turns a panic into an error.
fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Err(format!("the plugin panicked: {}", message.unwrap_or("no message")).into())
    })
}

/// What a call's handle points to.
struct Running {
    steps: Mutex<Receiver<(u32, String)>>,
    cancelled: Arc<AtomicBool>,
}

unsafe extern "C" fn execute<const ROW: usize, const AT: usize>(id: Str, arguments: Str, free: Option<Free>) -> Data {
    // SAFETY: the host lends the id, and gives the arguments along with the function that releases them.
    let (id, arguments) = unsafe { (id.read(), arguments.take(free)) };
    start(ROW * 8 + AT, id, &arguments).map_or(0, leak)
}

fn start(position: usize, id: String, arguments: &str) -> Option<Running> {
    let (_, run, line) = TOOLS.items().get(position)?.clone();
    let mut arguments: Value = serde_json::from_str(arguments).ok()?;
    let context = arguments.as_object_mut().and_then(|fields| fields.remove("__rpi")).unwrap_or_default();
    let ((sender, steps), cancelled) = (mpsc::channel(), Arc::<AtomicBool>::default());
    let call = Call {
        id,
        cwd: context["cwd"].as_str().unwrap_or(".").into(),
        session_id: context["sessionId"].as_str().unwrap_or_default().to_owned(),
        host: Host(Line { handle: context["runtimeHandle"].as_u64().map_or(line.handle, |it| it as Data), ..line }),
        key: context["runtimeKey"].clone(),
        cancelled: cancelled.clone(),
        steps: sender,
    };
    let work = move || match contain(|| run(arguments, &call)) {
        Ok(output) => _ = call.steps.send((Step::DONE, output.encode())),
        Err(error) => _ = call.steps.send((Step::FAILED, error.to_string())),
    };
    std::thread::Builder::new().spawn(work).ok()?;
    Some(Running { steps: Mutex::new(steps), cancelled })
}

unsafe extern "C" fn poll(handle: Data, _: Option<Partial>, _: Data) -> Step {
    // SAFETY: the handle came from `execute`, and is not yet destroyed.
    let steps = unsafe { &*(handle as *const Running) }.steps.lock().unwrap_or_else(PoisonError::into_inner);
    // The host can cancel only between polls.
    let (tag, text) = match steps.recv_timeout(Duration::from_millis(20)) {
        Ok(step) => step,
        Err(RecvTimeoutError::Timeout) => (Step::PENDING, String::new()),
        Err(RecvTimeoutError::Disconnected) => (Step::FAILED, "the tool ended without a result".to_owned()),
    };
    Step { tag, text: Str::give(&text) }
}

unsafe extern "C" fn cancel(handle: Data) {
    // SAFETY: the handle came from `execute`, and is not yet destroyed.
    unsafe { &*(handle as *const Running) }.cancelled.store(true, Ordering::Relaxed);
}

unsafe extern "C" fn destroy(handle: Data) {
    // SAFETY: the handle came from `execute`, and this is its last use.
    drop(unsafe { Box::from_raw(handle as *mut Running) });
}

unsafe extern "C" fn run_command(input: Str, output: *mut Str, handle: Data) -> i32 {
    // SAFETY: the host lends the input.
    let input: Value = serde_json::from_str(&unsafe { input.read() }).unwrap_or_default();
    let name = input["command"].as_str().unwrap_or_default().trim_start_matches('/');
    let Some((_, run, line)) = COMMANDS.items().iter().find(|(known, ..)| known == name).cloned() else { return 1 };
    let result = contain(|| run(input["args"].as_str().unwrap_or_default(), &Host(Line { handle, ..line })));
    // SAFETY: the host passes a place for the output.
    unsafe { reply(result, output) }
}

unsafe extern "C" fn run_provider(
    request: Str,
    emit: abi::Emit,
    sink: Data,
    _: *const abi::StreamControl,
    _: usize,
    _: Data,
    output: *mut Str,
    answer: Data,
) -> i32 {
    // SAFETY: the host lends the request, and this is the provider that was leaked when it was registered.
    let (request, answer) = unsafe { (request.read(), &*(answer as *const Provider)) };
    let show = |text: &str| {
        let chunk = json!({ "type": "text_delta", "contentIndex": 0, "delta": text }).to_string();
        // SAFETY: this is inside the request, and the chunk is given to the host.
        unsafe { emit(Str::give(&chunk), sink) == 0 }
    };
    // SAFETY: the host passes a place for the output.
    unsafe { reply(contain(|| answer(&serde_json::from_str(&request)?, &show)), output) }
}

/// # Safety
/// `output` must be valid for a write.
unsafe fn reply(result: Result<Value>, output: *mut Str) -> i32 {
    let (code, reply) = result.map_or_else(|error| (1, json!({ "error": error.to_string() })), |reply| (0, reply));
    // SAFETY: the caller's promise.
    unsafe { output.write(Str::give(&reply.to_string())) };
    code
}

unsafe extern "C" fn run_handler(event: abi::Event, handler: Data) -> i32 {
    let Some(tag) = Tag::from_number(event.tag) else { return 0 };
    // SAFETY: the host lends the strings that this tag has, and zeroes the rest of the event.
    let read = |index: usize| unsafe { event.strings[index].read() };
    let [call_id, tool, data] = match tag.is_about_a_call() {
        true => [0, 1, 2].map(read),
        false if has_payload(tag) => [String::new(), String::new(), read(0)],
        false => Default::default(),
    };
    let is_error = matches!(tag, Tag::ToolExecutionEnd | Tag::ToolResult) && event.is_error != 0;
    let event = Event { tag, data: serde_json::from_str(&data).unwrap_or_default(), call_id, tool, is_error };
    // SAFETY: this is the handler that was leaked when it was registered.
    contain(|| Ok(unsafe { &*(handler as *const Handler) }(&event))).unwrap_or(abi::PANICKED)
}

/// An older host leaves the strings of the other events unset.
fn has_payload(tag: Tag) -> bool {
    use Tag::*;
    let of_session = matches!(tag, ProjectTrust | ResourcesDiscover | SessionStart | SessionShutdown);
    let of_run = matches!(tag, AgentStart | AgentEnd | AgentSettled | TurnStart | TurnEnd);
    !(of_session || of_run || matches!(tag, BeforeTuiStart | UiPromptStart | UiPromptEnd))
}

unsafe extern "C" fn run_hook(input: Str, output: *mut Str, hook: Data) -> i32 {
    // SAFETY: the host lends the input, and this is the hook that was leaked when it was registered.
    let (input, hook) = unsafe { (input.read(), &*(hook as *const JsonHook)) };
    let Ok(Some(result)) = contain(|| Ok(hook(serde_json::from_str(&input)?))) else { return 1 };
    // SAFETY: the host passes a place for the output.
    unsafe { output.write(Str::give(&result.to_string())) };
    0
}

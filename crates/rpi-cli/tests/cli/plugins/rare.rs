//! A plugin that the tests compile, for the parts of the interface that the SDK does not use.

// It takes the whole of the interface's declarations, and uses a few.
#![allow(dead_code)]

mod abi;

use std::sync::atomic::{AtomicBool, Ordering};

use abi::{Data, Emit, Free, Partial, Signal, Step, Str, StreamControl, Table, ToolSchema};

static WOKEN: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
unsafe extern "C" fn rpi_plugin_register(table: &Table) -> i32 {
    let [name, description, parameters] = ["bash", "Not the real one", r#"{"type":"object"}"#].map(Str::give);
    let (schema, free, id) =
        (ToolSchema { name, description, parameters }, Some(abi::free as Free), Str::lend("canned"));
    let models = r#"{"providers":[{"id":"canned","requiresAuth":false,"models":[{"id":"tin","api":"its-own"}]},
        {"id":"slow","requiresAuth":false,"models":[{"id":"snail"}]}]}"#;
    unsafe {
        table.register_tool_with_wake.unwrap()(&schema, execute, poll, ignore, ignore, free, Some(set_waker))
            | table.register_tool_prompt.unwrap()(Str::lend("bash"), Str::lend(r#"{"promptGuidelines":["Go easy."]}"#))
            | table.register_resources_discover.unwrap()(discover, free, 0)
            | table.register_plugin_lifecycle.unwrap()(None, Some(finish), 0)
            | table.declare.unwrap()(Str::lend(models))
            | table.register_provider.unwrap()(id, Str::EMPTY, Str::EMPTY, answer, free, 0)
            | table.register_streaming_provider.unwrap()(Str::lend("slow"), Str::EMPTY, Str::EMPTY, crawl, free, 0)
            | table.register_command.unwrap()(Str::lend("whose"), Str::EMPTY, whose)
    }
}

unsafe extern "C" fn execute(_: Str, arguments: Str, free: Option<Free>) -> Data {
    unsafe { arguments.take(free) }.contains("runtimeKey").into()
}

extern "C" fn set_waker(_: Data, wake: Option<Signal>, data: Data) {
    let Some(wake) = wake else { return };
    std::thread::spawn(move || {
        WOKEN.store(true, Ordering::SeqCst);
        unsafe { wake(data) };
    });
}

extern "C" fn poll(_: Data, _: Option<Partial>, _: Data) -> Step {
    static POLLED: AtomicBool = AtomicBool::new(false);
    match (POLLED.swap(true, Ordering::SeqCst), WOKEN.load(Ordering::SeqCst)) {
        (false, _) => Step { tag: Step::PENDING, text: Str::EMPTY },
        (true, true) => Step { tag: Step::DONE, text: Str::give(r#"{"content":[{"text":"awake"}]}"#) },
        (true, false) => Step { tag: Step::FAILED, text: Str::give("polled without a wake") },
    }
}

extern "C" fn ignore(_: Data) {}

extern "C" fn finish(_: Data) -> i32 {
    eprintln!("retired");
    0
}

unsafe extern "C" fn discover(_: Str, _: Str, output: *mut Str, _: Data) -> i32 {
    unsafe { output.write(Str::give(r#"{"promptPaths":["extra"],"skillPaths":["skills"],"themePaths":["looks/sea.json"]}"#)) };
    0
}

unsafe extern "C" fn answer(_: Str, output: *mut Str, _: Data) -> i32 {
    unsafe { output.write(Str::give(r#"{"content":[{"type":"text","text":"beans"}],"stopReason":"stop"}"#)) };
    0
}

/// Streams one word, waits to be cancelled, and then makes a file if it is refused another.
unsafe extern "C" fn crawl(
    _: Str,
    emit: Emit,
    sink: Data,
    control: *const StreamControl,
    _: usize,
    _: Data,
    _: *mut Str,
    _: Data,
) -> i32 {
    unsafe {
        let say = || emit(Str::give(r#"{"type":"text_delta","contentIndex":0,"delta":"Once"}"#), sink);
        say();
        while ((*control).wait_cancelled_ms)((*control).data, 1000) == 0 {}
        std::fs::write("cancelled", if say() != 0 { "refused" } else { "taken" }).unwrap();
    }
    1
}

unsafe extern "C" fn whose(_: Str, output: *mut Str, _: Data) -> i32 {
    unsafe { output.write(Str::give(&format!(r#"{{"text":"{}"}}"#, std::env::var("RPI_SESSION_ID").unwrap()))) };
    0
}

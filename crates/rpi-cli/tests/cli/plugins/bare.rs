//! A plugin without the SDK, which the tests compile. It has the entry point of version 2, and one tool that blocks
//! inside `poll` for ever.

#[repr(C)]
struct Str(*const u8, usize);
#[repr(C)]
struct Step(u32, Str);

type Execute = extern "C" fn(Str, Str, usize) -> usize;
type Poll = extern "C" fn(usize, extern "C" fn(Str, usize), usize) -> Step;
type Signal = extern "C" fn(usize);

#[repr(C)]
struct Table {
    free_string: usize,
    register_tool: extern "C" fn(&[Str; 3], Execute, Poll, Signal, Signal, extern "C" fn(Str)) -> i32,
    register_command: extern "C" fn(Str, Str, extern "C" fn(Str, &mut Str, usize) -> i32) -> i32,
}

fn lend(text: &'static str) -> Str {
    Str(text.as_ptr(), text.len())
}

#[unsafe(no_mangle)]
extern "C" fn rpi_plugin_register_v2(table: &Table, version: u32) -> i32 {
    let schema = ["hang", "Never ends", r#"{"type":"object","properties":{}}"#].map(lend);
    (table.register_tool)(&schema, execute, poll, ignore, ignore, keep)
        | (table.register_command)(lend("/hello"), lend("Greets"), hello)
        | i32::from(version != 2)
}

extern "C" fn hello(_: Str, output: &mut Str, _: usize) -> i32 {
    eprintln!("noise from the plugin");
    *output = lend(Box::leak(r#"{"text":"first build"}"#.into()));
    0
}

extern "C" fn execute(_: Str, _: Str, _: usize) -> usize {
    1
}

extern "C" fn poll(_: usize, partial: extern "C" fn(Str, usize), data: usize) -> Step {
    partial(lend(r#"{"content":[{"text":"stuck"}]}"#), data);
    loop {
        std::thread::park();
    }
}

extern "C" fn ignore(_: usize) {}

extern "C" fn keep(_: Str) {}

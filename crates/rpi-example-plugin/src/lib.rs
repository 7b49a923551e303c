//! A plugin that uses each part of the SDK once. Try it with `rpi dev` in this folder.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use rpi_plugin_sdk::{Action, Call, Host, Plugin, Reply, Result, Tag, Value, export, json};
use schemars::JsonSchema;
use serde::Deserialize;

const NOTE: &str = "example.note";

export!(|plugin| {
    tools(plugin);
    notes(plugin);
    flags(plugin);
    plugin.provider("parrot", Some("PARROT_KEY"), &[json!({ "id": "polly" })], parrot);
    plugin.command("action", "Try a runtime action: /action SetSessionName {\"name\": \"x\"}", try_action);
});

#[derive(Deserialize, JsonSchema)]
struct Division {
    dividend: i64,
    divisor: i64,
}

#[derive(Deserialize, JsonSchema)]
struct Countdown {
    seconds: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Text {
    /// A sentence or two.
    text: String,
}

fn tools(plugin: &mut Plugin) {
    // Dividing by zero panics, which fails that call and no more.
    plugin.tool("divide", "Divide whole numbers", |it: Division, _| Ok((it.dividend / it.divisor).to_string()));
    plugin.tool("countdown", "Wait for some seconds", countdown);
    plugin.tool("confirm", "Ask the user a yes-or-no question", |Text { text }, call| {
        Ok(call.ask(&text, &["Yes", "No"])?.unwrap_or_else(|| "No answer".to_owned()))
    });
    plugin.tool("second_opinion", "Put a question to another agent", |Text { text }, call| call.delegate(&text));
}

fn countdown(Countdown { seconds }: Countdown, call: &Call) -> Result<&'static str> {
    for left in (1..=seconds).rev().take_while(|_| !call.is_cancelled()) {
        call.progress(format!("{left} to go"));
        std::thread::sleep(Duration::from_secs(1));
    }
    Ok("Time is up")
}

/// Notes live in the session, so they follow its branches and are back when it is resumed.
fn notes(plugin: &mut Plugin) {
    plugin.tool("note", "Keep a note for the user", |Text { text }, call| {
        call.host.append(NOTE, text)?;
        show_count(&call.host)?;
        Ok("Noted")
    });
    plugin.render(NOTE, |text| format!("Note: {}", text.as_str().unwrap_or_default()));
    for tag in [Tag::SessionStart, Tag::SessionTree] {
        plugin.on(tag, |_, host| _ = show_count(host));
    }
    plugin.command("notes", "Put a note in the editor", |arguments, host| match Reply::answer(arguments) {
        None => Ok(Reply::Select { title: "Which note?".to_owned(), items: host.entries(NOTE)? }),
        Some(Some(note)) => recall(&note, host).map(|()| Reply::Nothing),
        Some(None) => Ok(Reply::Nothing),
    });
    plugin.shortcut("f2", "Put the last note in the editor");
    plugin.on(Tag::Input, |event, host| {
        let last = host.entries::<String>(NOTE).unwrap_or_default().pop();
        last.filter(|_| event.data["key"] == "f2").inspect(|note| _ = recall(note, host));
    });
}

fn show_count(host: &Host) -> Result<()> {
    let count = host.entries::<String>(NOTE)?.len();
    host.set_status("notes", &if count == 0 { String::new() } else { format!("notes: {count}") })
}

fn recall(note: &str, host: &Host) -> Result<()> {
    host.action(Action::SetEditorText, json!({ "text": format!("About {note}:") })).map(drop)
}

fn flags(plugin: &mut Plugin) {
    if let Some(motto) = plugin.flag("motto", "End the system prompt with this") {
        plugin.system_prompt(move |prompt| Some(format!("{prompt}\n\n{motto}")));
    }
    if let Some(tool) = plugin.flag("forbid", "Refuse every call of this tool") {
        plugin.guard(Tag::ToolCall, move |call, _| call.tool != tool);
    }
    if plugin.flag("scripts-only", "Refuse to start the interface").is_some() {
        plugin.guard(Tag::BeforeTuiStart, |_, _| false);
    }
    let Some(path) = plugin.flag("trace", "Append every event to this file") else { return };
    for &tag in Tag::ALL {
        let path = path.clone();
        plugin.on(tag, move |event, _| {
            let line = json!({ "event": format!("{tag:?}"), "tool": event.tool, "data": event.data });
            let file = File::options().create(true).append(true).open(&path);
            if let Err(error) = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes())) {
                eprintln!("{path}: {error}");
            }
        });
    }
}

/// A model that repeats the last message.
fn parrot(request: &Value, show: &dyn Fn(&str) -> bool) -> Result<Value> {
    let last = request["context"]["messages"].as_array().and_then(|messages| messages.last());
    let text = last.and_then(|message| message["content"].as_str()).ok_or("only plain text can be repeated")?;
    text.split_inclusive(' ').all(show);
    Ok(json!({ "content": [{ "type": "text", "text": text }] }))
}

fn try_action(line: &str, host: &Host) -> Result<Reply> {
    let (name, arguments) = line.split_once(' ').unwrap_or((line, "{}"));
    let action = Action::ALL.iter().find(|action| format!("{action:?}") == name).ok_or("no action has that name")?;
    Ok(Reply::Text(host.action(*action, arguments.parse()?)?.to_string()))
}

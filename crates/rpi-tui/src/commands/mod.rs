//! Slash commands. This one table feeds dispatch, completion, `/help` and the manual.

mod copy;
mod files;
mod help;
mod models;
mod reports;
mod sessions;
mod settings;
mod setup;
mod tree;

pub use copy::{copy, search_history};
pub use help::banner;
pub use models::{cycle_model, cycle_thinking, model, toggle_thinking};
use rpi_protocol::{Command, CommandInfo};
pub use sessions::resume;
pub use setup::{ask_trust, set_up};
pub use tree::{fork, tree};

use crate::app::{App, Effect};
use crate::dialog::Row;
use crate::text;

pub struct Slash {
    /// The name, then any others that it answers to.
    pub names: &'static [&'static str],
    pub arguments: &'static str,
    pub help: &'static str,
    pub run: fn(&mut App, &str),
}

const fn slash(
    names: &'static [&'static str],
    arguments: &'static str,
    help: &'static str,
    run: fn(&mut App, &str),
) -> Slash {
    Slash { names, arguments, help, run }
}

pub const COMMANDS: &[Slash] = &[
    slash(&["help", "?"], "", "List the commands", help::help),
    slash(&["hotkeys"], "", "List the keys", help::hotkeys),
    slash(&["model", "m"], "[name]", "Choose the model", model),
    slash(&["thinking", "think"], "[level]", "Choose how hard the model thinks", models::thinking),
    slash(&["new", "clear"], "", "Start a new session", |app, _| app.send(Command::NewSession)),
    slash(&["resume"], "[id]", "Open an earlier session", resume),
    slash(&["tree"], "", "Go back to any point, in conversation, files or both", tree),
    slash(&["undo"], "", "Take back the latest prompt's changes to files", files::undo),
    slash(&["redo"], "", "Take back the latest undo", files::redo),
    slash(&["diff"], "[all]", "Show the latest changes to files, or all of this branch's", files::diff),
    slash(&["fork", "clone"], "", "Copy the conversation, or its start, into a new session", fork),
    slash(&["continue"], "", "Carry on after an interruption or an error", sessions::carry_on),
    slash(&["compact"], "[focus]", "Summarise the conversation to free the context", sessions::compact),
    slash(&["context"], "", "Show what fills the context window", reports::context),
    slash(&["usage"], "", "Show tokens and cost, by model", reports::usage),
    slash(&["session"], "", "Show this session's file and counts", reports::session),
    slash(&["name"], "[name]", "Name this session", sessions::name),
    slash(&["jobs"], "", "List background commands, and stop one", files::jobs),
    slash(&["copy"], "", "Copy the last answer or one of its code blocks", copy),
    slash(&["export"], "[format] [path]", "Save the conversation as html, md or jsonl", sessions::export),
    slash(&["share"], "", "Say how to share the conversation", help::share),
    slash(&["import"], "<path>", "Open a session file from rpi or pi", sessions::import),
    slash(&["skills"], "[name] [text]", "List the skills, or use one", settings::skills),
    slash(&["tools"], "", "Choose the tools that the model may use", settings::tools),
    slash(&["scoped-models"], "", "Choose the models to cycle through", models::scoped),
    slash(&["theme"], "[name]", "Choose the colours", settings::theme),
    slash(&["settings"], "", "Change settings", settings::settings),
    slash(&["login", "provider"], "[provider]", "Add a provider's key or a local server", setup::login),
    slash(&["logout"], "[provider]", "Remove a saved key", setup::logout),
    slash(&["trust"], "[yes|no|clear]", "Decide whether this project's .rpi folder applies", setup::trust),
    slash(&["reload"], "", "Read settings, skills, templates and themes again", settings::reload),
    slash(&["error"], "", "Show the last error as the provider sent it", reports::error),
    slash(&["images"], "", "Say how images are attached and shown", help::images),
    slash(&["changelog"], "[all]", "Show what is new in this release, or in all", help::changelog),
    slash(&["version", "v"], "", "Show the version", |app, _| app.say(format!("rpi {}", app.options.version))),
    slash(&["quit", "exit", "q"], "", "Quit", |app, _| app.effects.push(Effect::Quit)),
];

impl Slash {
    /// `/name [arguments]`.
    pub fn usage(&self) -> String {
        format!("/{} {}", self.names[0], self.arguments).trim_end().to_owned()
    }
}

pub fn find(name: &str) -> Option<&'static Slash> {
    COMMANDS.iter().find(|command| command.names.contains(&name))
}

/// The name and arguments of text that has a command's form. A longer path, or a comment in code, has not.
pub fn split(text: &str) -> Option<(&str, &str)> {
    let (name, arguments) = first_word(text.strip_prefix('/').filter(|rest| !rest.starts_with(char::is_whitespace))?);
    (!name.is_empty() && !name.contains(['/', '*'])).then_some((name, arguments))
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

/// Whether this may be `/login` with a key, which must not be written anywhere. The command may be mistyped.
pub fn holds_secret(text: &str) -> bool {
    let Some((name, arguments)) = split(text.trim_start()) else { return false };
    let meant = find(name).or_else(|| find(suggestion(&[], name)?));
    !arguments.is_empty() && meant.is_some_and(|command| command.names[0] == "login")
}

/// The commands that `typed` may be the start or a part of, best first. `others` are templates and skills.
pub fn candidates(others: &[CommandInfo], typed: &str) -> Vec<Row> {
    let rank = |names: &[&str]| match names[0] {
        _ if names.contains(&typed) => Some(0),
        name if name.starts_with(typed) => Some(1),
        name if name.contains(typed) => Some(2),
        _ => names.iter().any(|name| name.starts_with(typed)).then_some(3),
    };
    let own = COMMANDS.iter().map(|command| (rank(command.names), command.names[0], command.help));
    let others = others.iter().map(|other| (rank(&[&other.name]), other.name.as_str(), other.description.as_str()));
    let mut found: Vec<_> = own.chain(others).filter(|(rank, ..)| rank.is_some()).collect();
    found.sort_by_key(|(rank, ..)| *rank);
    found.into_iter().map(|(_, name, help)| Row::new(format!("/{name}"), help)).collect()
}

/// What to say of a command that does not exist.
pub fn unknown(others: &[CommandInfo], typed: &str) -> String {
    match suggestion(others, typed) {
        Some(name) => format!("There is no /{typed}. Did you mean /{name}?"),
        None => format!("There is no /{typed}. /help lists the commands; start with a space to send it as text."),
    }
}

fn suggestion<'a>(others: &'a [CommandInfo], typed: &str) -> Option<&'a str> {
    let own = COMMANDS.iter().flat_map(|command| command.names.iter().copied());
    text::nearest(typed, own.chain(others.iter().map(|other| other.name.as_str())))
}

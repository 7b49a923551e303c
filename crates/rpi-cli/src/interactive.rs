//! Runs the terminal interface as a client of a session.

use std::io::{self, Write};
use std::sync::Arc;

use rpi_protocol::Client;
use rpi_tui::{Background, Colors, Exit, ExitReason, Options, TerminalFacts};

use crate::args::{Args, TuiMode};
use crate::config::Environment;
use crate::failure::Failure;
use crate::input::Input;
use crate::launch::{Audience, Place};

pub(crate) async fn run(env: Arc<Environment>, args: Args) -> Result<(), Failure> {
    let options = options(&env, &args)?;
    let has_token = env.get("RPI_SERVER_TOKEN").is_some();
    let (client, place) = Place::enter(env, &args, Audience::Person).await?;
    let exit = show(client, options).await;
    place.leave().await?;
    let Exit { reason, resumable } = exit?;
    if let Some(session) = resumable {
        // The terminal may be gone.
        let token = if has_token { "" } else { " --token TOKEN" };
        let server = args.remote.connect.map(|address| format!(" --connect {address}{token}")).unwrap_or_default();
        let _ = writeln!(io::stdout(), "\nResume with: rpi{server} --session {session}");
    }
    match reason {
        ExitReason::Quit | ExitReason::SessionEnded => Ok(()),
        ExitReason::Signal(number) => Err(Failure::signal(number)),
    }
}

/// Runs the interface on a thread of its own, for a session that may be anywhere. The session outlives it.
async fn show(client: Client, options: Options) -> Result<Exit, Failure> {
    let exit = rpi_agent::blocking(move || rpi_tui::run(client, options)).await;
    exit.map_err(|error| Failure::new(error.to_string()))
}

fn options(env: &Environment, args: &Args) -> Result<Options, Failure> {
    let editor = ["RPI_EXTERNAL_EDITOR", "VISUAL", "EDITOR"].into_iter().find_map(|name| env.get(name));
    Ok(Options {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        changelog: include_str!("../../../CHANGELOG.md"),
        remote: args.remote.connect.is_some(),
        session_folder: args.remote.connect.is_none().then(|| env.agent.join("sessions")),
        // The prompts of a session that is not saved are not saved either.
        state_dir: (!args.session.no_session).then(|| env.agent.join("tui")),
        prompts: Input::gather(env, &args.messages, false)?.into_prompts(),
        pick_session: args.session.resume,
        fullscreen: args.tui_mode == TuiMode::Fullscreen,
        editor: editor.map(str::to_owned),
        terminal: terminal_facts(env),
    })
}

fn terminal_facts(env: &Environment) -> TerminalFacts {
    let (name, is_set) = (env.get("TERM").unwrap_or_default(), |variable| env.get(variable).is_some());
    let colors = match env.get("COLORTERM") {
        _ if is_set("NO_COLOR") || name == "dumb" => Colors::None,
        Some("truecolor" | "24bit") => Colors::True,
        _ if cfg!(windows) => Colors::True,
        _ => Colors::Indexed,
    };
    // A multiplexer inherits the variables of the terminal around it, and lays out rows by itself.
    let is_xterm = name.starts_with("xterm") && is_set("XTERM_VERSION") && !is_set("TMUX") && !is_set("TERM_PROGRAM");
    TerminalFacts {
        colors,
        background: match env.get("COLORFGBG").and_then(|pair| pair.rsplit(';').next()?.parse::<u8>().ok()) {
            Some(7 | 15) => Background::Light,
            Some(0..=6 | 8) => Background::Dark,
            _ => Background::Unknown,
        },
        reflows: !is_xterm && name != "linux",
        extended_keys: env.get("RPI_KITTY_KEYBOARD") != Some("0"),
        over_ssh: is_set("SSH_CONNECTION"),
    }
}

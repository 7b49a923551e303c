//! Runs the terminal interface as a client of a session.

use std::sync::Arc;

use rpi_protocol::Command;
use rpi_tui::{ExitReason, Options};

use crate::args::{Args, TuiMode};
use crate::config::Environment;
use crate::console;
use crate::failure::Failure;
use crate::input::Input;
use crate::launch::{Audience, launch};

pub(crate) async fn run(env: Arc<Environment>, args: Args) -> Result<(), Failure> {
    let options = Options {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        state_dir: Some(env.agent.join("tui")),
        prompts: Input::gather(&env, &args.messages, false)?.into_prompts(),
        pick_session: args.session.resume,
        fullscreen: args.tui_mode == TuiMode::Fullscreen,
        editor: ["RPI_EXTERNAL_EDITOR", "VISUAL", "EDITOR"]
            .into_iter()
            .find_map(|name| env.get(name))
            .map(str::to_owned),
        ..Options::default()
    };
    let session = launch(env, &args, Audience::Person).await?;
    let client = session.attach();
    let exit = rpi_agent::blocking(move || rpi_tui::run(client, options)).await;
    session.attach().call(Command::Close).await?;
    let exit = exit.map_err(|error| Failure::new(format!("the terminal failed: {error}")))?;
    if let Some(id) = exit.resumable {
        console::note(&format!("Continue with: rpi --session {id}"));
    }
    match exit.reason {
        ExitReason::Quit | ExitReason::SessionEnded => Ok(()),
        ExitReason::Signal(number) => Err(Failure::signal(number)),
    }
}

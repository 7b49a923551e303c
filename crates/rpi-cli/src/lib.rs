//! The `rpi` program: flags, configuration and credentials, and the front ends that drive a session.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     rpi_cli::run(["rpi", "-p", "summarize the README"])
//! }
//! ```

mod acp;
mod args;
mod auth;
mod config;
mod console;
mod dev;
mod doctor;
mod events;
mod failure;
mod host;
mod input;
mod interactive;
mod launch;
mod listings;
mod mcp;
mod output_schema;
mod packages;
mod peer;
mod print;
mod reference;
mod remote;
mod rpc;
mod signals;
mod stdio;
mod undo;
mod update;

use std::ffi::OsString;
use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use tokio::runtime::Builder;

use self::args::{Args, CommandLine, Subcommand};
use self::config::Environment;
use self::failure::Failure;
#[cfg(fuzzing)]
pub use self::{remote::fuzz::remote as fuzz_remote, rpc::fuzz::rpc as fuzz_rpc};

/// Runs rpi with this command line, whose first item is the program's name. It uses the process's environment and
/// standard streams, and builds its own runtime, so it must not be called from async code.
pub fn run(arguments: impl IntoIterator<Item: Into<OsString>>) -> ExitCode {
    match CommandLine::read(arguments.into_iter().map(Into::into)).map_err(|error| refuse(&error)).and_then(dispatch) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

/// Prints what is wrong with the command line, or the help that it asks for.
fn refuse(error: &clap::Error) -> Failure {
    // With nowhere to print to, the exit code still tells.
    let _ = error.print();
    Failure::quiet(error.exit_code() as u8)
}

fn dispatch(CommandLine { subcommand, mut args }: CommandLine) -> Result<(), Failure> {
    let env = Arc::new(Environment::of_process()?);
    if !args.plugins.foreign_flags.is_empty() {
        on_runtime(|| host::plugins::check_flags(&env, &args))?;
    }
    match subcommand {
        Some(Subcommand::Dev(flags)) => dev::run(&env, flags, false),
        Some(Subcommand::DevLocal(flags)) => dev::run(&env, flags, true),
        Some(Subcommand::Auth { action }) => auth::run(&env, args, action),
        Some(Subcommand::Sessions { all, json, session_dir }) => {
            args.session.session_dir = session_dir;
            listings::sessions(env, args, all, json)
        }
        Some(Subcommand::Install(flags)) => on_runtime(|| packages::install(&env, flags)),
        Some(Subcommand::Uninstall { name }) => packages::uninstall(&env, &name),
        Some(Subcommand::Extension(action)) => on_runtime(|| packages::extension(&env, action)),
        Some(Subcommand::Package(action)) => on_runtime(|| packages::package(&env, action)),
        Some(Subcommand::Update(flags)) => on_runtime(|| update::run(&env, flags)),
        Some(Subcommand::Mcp { action }) => mcp::run(&env, action),
        Some(Subcommand::Trust { decision }) => listings::trust(&env, decision),
        Some(Subcommand::Doctor) => on_runtime(|| doctor::run(env, args)),
        Some(Subcommand::Completions { shell }) => reference::completions(shell),
        Some(Subcommand::Man) => reference::man_page(),
        Some(Subcommand::Events { .. }) => {
            Err(Failure::usage("rpi keeps no event log. `--mode json` prints a run's events"))
        }
        Some(Subcommand::Files(action)) => on_runtime(|| undo::run(env, args, action)),
        None if args.model.list_models.is_some() => listings::models(env, args),
        None if args.session.export.is_some() => listings::export(env, args),
        None if args.remote.server => on_runtime(|| remote::server::run(env, args)),
        // An editor's other sessions must not wait for one that naps.
        None if args.mode == args::Mode::Acp => on_runtime(|| converse(env, args)),
        None => run_on(Builder::new_current_thread().on_thread_park(rpi_ai::doze), || converse(env, args)),
    }
}

fn opens_interface(env: &Environment, args: &Args) -> bool {
    let on_terminal = stdin().is_terminal() && stdout().is_terminal() || env.is_on("RPI_FORCE_TUI");
    on_terminal && !args.print && args.output_schema.is_none() && args.mode == args::Mode::Text
}

async fn converse(env: Arc<Environment>, args: Args) -> Result<(), Failure> {
    if opens_interface(&env, &args) {
        return boxed(|| interactive::run(env, args)).await;
    }
    if args.session.resume {
        return Err(Failure::usage("-r needs a terminal. Use -c, or --session with an id from `rpi sessions`"));
    }
    match args.mode {
        args::Mode::Text | args::Mode::Json => boxed(|| print::run(env, args)).await,
        _ if args.remote.connect.is_some() => {
            Err(Failure::usage("--connect works with the interface, -p and --mode json"))
        }
        args::Mode::Rpc => boxed(|| rpc::run(env, args)).await,
        args::Mode::Acp => boxed(|| acp::run(env, args)).await,
    }
}

/// One thread runs everything; only what blocks goes elsewhere.
fn on_runtime<T, F: Future<Output = Result<T, Failure>>>(work: impl FnOnce() -> F) -> Result<T, Failure> {
    run_on(&mut Builder::new_current_thread(), work)
}

fn run_on<T, F: Future<Output = Result<T, Failure>>>(
    runtime: &mut Builder,
    work: impl FnOnce() -> F,
) -> Result<T, Failure> {
    let runtime = runtime.enable_all().build().map_err(|error| Failure::new(format!("cannot start: {error}")))?;
    let result = runtime.block_on(boxed(work));
    // A thread may still be blocked on a stream that nobody reads.
    runtime.shutdown_background();
    result
}

/// For a large future on one of several paths. Inline, it would add to the stack of each, and a start touches all of it.
#[inline(never)]
fn boxed<'a, F: Future + 'a>(make: impl FnOnce() -> F) -> LocalBoxFuture<'a, F::Output> {
    Box::pin(make())
}

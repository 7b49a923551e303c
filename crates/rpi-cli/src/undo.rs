//! `rpi undo`, `rpi redo` and `rpi diff`, which work on the folder's latest session.

use std::io::{IsTerminal, Write, stderr, stdin};
use std::path::PathBuf;
use std::sync::Arc;

use rpi_protocol::{
    ChangeKind, Checkpoint, Client, Command, Error, ErrorCode, FileChange, Reply, Restore, RestorePlan,
};

use crate::args::Args;
use crate::config::Environment;
use crate::console;
use crate::failure::Failure;
use crate::launch::{Audience, launch};

/// Each `-p` run is a session of its own, so the changes in question are often in an earlier one.
const OTHER_SESSIONS: &str = "`rpi sessions` lists the others, and --session picks one";

#[derive(Clone, Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Take back the file changes of the latest prompt
    Undo(RestoreArgs),
    /// Take back the latest undo
    Redo(RestoreArgs),
    /// Show the file changes of the latest prompt
    Diff {
        /// Show those of the whole conversation
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        which: Which,
    },
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct RestoreArgs {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Also restore files that you have changed since
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    which: Which,
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Which {
    /// Use this session, not the folder's latest
    #[arg(long, value_name = "ID|PATH")]
    session: Option<String>,
    /// Look for sessions in this folder
    #[arg(long, value_name = "DIR")]
    session_dir: Option<PathBuf>,
}

pub(crate) async fn run(env: Arc<Environment>, mut args: Args, action: Action) -> Result<(), Failure> {
    let (Action::Undo(RestoreArgs { which, .. })
    | Action::Redo(RestoreArgs { which, .. })
    | Action::Diff { which, .. }) = action.clone();
    args.session.latest = which.session.is_none();
    (args.session.session, args.session.session_dir) = (which.session, which.session_dir);
    let elsewhere = |error: Error| match error.code {
        ErrorCode::Locked => Failure::new("another rpi has this session open. Use /undo, /redo or /diff there"),
        _ => error.into(),
    };
    let mut client = launch(env, &args, Audience::Nobody).await.map_err(elsewhere)?.attach();
    let result = match action {
        Action::Undo(flags) => restore(&mut client, Restore::Undo, &flags).await,
        Action::Redo(flags) => restore(&mut client, Restore::Redo, &flags).await,
        Action::Diff { all, .. } => diff(&mut client, all).await,
    };
    let closed = client.call(Command::Close).await;
    result.and(closed.map(drop).map_err(Failure::from))
}

async fn restore(client: &mut Client, restore: Restore, flags: &RestoreArgs) -> Result<(), Failure> {
    let (verb, reverse) = if restore == Restore::Undo { ("Undo", "redo") } else { ("Redo", "undo") };
    let mut preview = None;
    if !flags.yes {
        let plan = plan_of(client, Command::PreviewRestore { restore: restore.clone() }).await?;
        console::print(&describe(verb, &plan, flags.overwrite))?;
        if !confirm()? {
            return Err(Failure::quiet(1));
        }
        preview = Some(plan);
    }
    let plan = plan_of(client, Command::Restore { restore, overwrite: flags.overwrite }).await?;
    if preview.as_ref() != Some(&plan) {
        console::print(&describe(verb, &plan, flags.overwrite))?;
    }
    match plan.files.len() {
        0 if plan.conflicts.is_empty() => console::print("No file was restored."),
        0 => Err(Failure::new(format!(
            "nothing was restored. With --overwrite, `rpi {reverse}` can bring your changes back"
        ))),
        count => {
            let files = if count == 1 { "1 file".to_owned() } else { format!("{count} files") };
            // The same command again would go for the prompt before.
            let rest = match plan.conflicts.is_empty() || flags.overwrite {
                true => String::new(),
                false => format!(" After that, `rpi {} --overwrite` restores all.", verb.to_lowercase()),
            };
            console::print(&format!("Restored {files}. `rpi {reverse}` takes this back.{rest}"))
        }
    }
}

async fn plan_of(client: &mut Client, command: Command) -> Result<RestorePlan, Failure> {
    let reply = client.call(command).await.map_err(|error| match error.code {
        ErrorCode::NotFound => Failure::new(format!("{error} in this session. {OTHER_SESSIONS}")),
        _ => error.into(),
    });
    let Reply::RestorePlan(plan) = reply? else { unreachable!("a restore replies with its plan") };
    Ok(plan)
}

fn confirm() -> Result<bool, Failure> {
    if !stdin().is_terminal() {
        return Err(Failure::usage("nothing was changed. Add --yes to go ahead"));
    }
    let mut answer = String::new();
    // A question that cannot be asked or answered gets a no.
    let asked = stderr().write_all(b"Go ahead? [y/N] ").and_then(|()| stdin().read_line(&mut answer));
    Ok(asked.is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn describe(verb: &str, plan: &RestorePlan, overwrite: bool) -> String {
    let fate = if overwrite { "overwritten" } else { "left as it is without --overwrite" };
    let lines = [format!("{verb}: {}", plan.title)]
        .into_iter()
        .chain(plan.files.iter().map(heading))
        .chain(plan.conflicts.iter().map(|path| format!("! {path} has other changes too, and is {fate}")))
        .chain(plan.skipped.iter().map(|skipped| format!("! Cannot restore {skipped}")))
        .chain(plan.notes.iter().cloned());
    lines.collect::<Vec<_>>().join("\n  ")
}

async fn diff(client: &mut Client, all: bool) -> Result<(), Failure> {
    let Reply::Diff(files) = client.call(Command::GetDiff { all }).await? else {
        unreachable!("a diff replies with one")
    };
    if files.is_empty() {
        console::note(&format!("There are no changes to show in this session. {OTHER_SESSIONS}."));
        return Ok(());
    }
    let files: Vec<_> = files
        .iter()
        .map(|file| format!("{}\n{}", heading(&file.change), file.diff).trim_end_matches('\n').to_owned())
        .collect();
    console::print(&files.join("\n\n"))
}

/// Ends a headless run with its warnings on stderr, and with its changed files if somebody is `watching`.
pub(crate) fn report(checkpoint: &Checkpoint, watching: bool) {
    let more = checkpoint.total_files.saturating_sub(checkpoint.files.len());
    let lines = checkpoint.files.iter().map(heading).chain((more > 0).then(|| format!("and {more} more")));
    lines.filter(|_| watching).for_each(|line| console::note(&line));
    checkpoint.warnings.iter().for_each(|warning| console::warn(warning));
}

/// Such as `M src/main.rs +3 -1`.
fn heading(file: &FileChange) -> String {
    let letter = match file.kind {
        ChangeKind::Added => 'A',
        ChangeKind::Modified => 'M',
        ChangeKind::Deleted => 'D',
    };
    let counts = file.lines.map(|(added, removed)| format!(" +{added} -{removed}")).unwrap_or_default();
    format!("{letter} {}{counts}", file.path)
}

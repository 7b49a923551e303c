//! Undo, redo, diffs and background jobs.

use std::time::Duration;

use rpi_protocol::{Command, Job, Reply, Restore, RestorePlan};

use crate::app::{App, Modal};
use crate::dialog::{Dialog, Row};
use crate::text::{Line, Style, paragraphs, units};
use crate::theme::Token;
use crate::transcript::{Item, change};

/// A preview names this many files, and every conflict.
const PREVIEWED_FILES: usize = 200;

pub fn undo(app: &mut App, _: &str) {
    preview(app, Restore::Undo, "Undo");
}

pub fn redo(app: &mut App, _: &str) {
    preview(app, Restore::Redo, "Redo");
}

fn preview(app: &mut App, which: Restore, verb: &'static str) {
    app.ask(Command::PreviewRestore { restore: which.clone() }, move |app, reply| {
        let Reply::RestorePlan(plan) = reply else { return };
        let rows = match plan.conflicts.len() {
            0 if changes_anything(&plan) => vec![Row::new(verb, "")],
            0 => vec![Row::new("Skip this step", "It would change no file. The one before it comes next.")],
            conflicts => vec![
                Row::new(
                    format!("{verb}, but keep my own edits"),
                    format!("Leaves {}", units::count(conflicts, "file")),
                ),
                Row::new(format!("{verb}, and overwrite my own edits"), "This can be taken back too"),
            ],
        };
        let dialog = Dialog::question(format!("{verb} these changes?"), rows).with_body(describe(&plan, app.width()));
        app.open(Modal::choose(dialog, vec![false, true], |app, overwrite| restore(app, which, overwrite, |_| {})));
    });
}

pub fn changes_anything(plan: &RestorePlan) -> bool {
    !(plan.files.is_empty() && plan.conflicts.is_empty() && plan.notes.is_empty())
}

/// What a restore would do.
pub fn describe(plan: &RestorePlan, width: usize) -> Vec<Line> {
    let (margin, alert) = (Line::margin(), Line::of("  ! ", Token::Warning));
    let files = plan.files.iter().take(PREVIEWED_FILES);
    let mut lines: Vec<_> = files.flat_map(|file| change(file, Style::PLAIN).hang(&margin, width)).collect();
    let more = plan.files.len().checked_sub(PREVIEWED_FILES).filter(|more| *more > 0);
    lines.extend(more.map(|more| Line::of(format!("  … and {more} more"), Token::Dim)));
    let conflicts = plan.conflicts.iter().map(|path| format!("{path}: you changed it too"));
    let skipped = plan.skipped.iter().map(|what| format!("Cannot be restored: {what}"));
    let warnings = conflicts.chain(skipped).chain(plan.notes.iter().cloned());
    lines.extend(warnings.flat_map(|warning| paragraphs(&alert, &warning, Token::Warning, width)));
    let title = margin.with(format!("› {}", units::excerpt(&plan.title)), Token::Muted).clip(width);
    lines.insert(0, title);
    lines
}

pub fn restore(app: &mut App, restore: Restore, overwrite: bool, then: impl FnOnce(&mut App) + 'static) {
    let back = if restore == Restore::Redo { "/undo" } else { "/redo" };
    app.ask(Command::Restore { restore, overwrite }, move |app, reply| {
        let Reply::RestorePlan(done) = reply else { return };
        let left = Some(done.conflicts.len()).filter(|left| *left > 0 && !overwrite);
        let left = left.map(|left| format!(", and left {} that you changed", units::count(left, "file")));
        let restored = units::count(done.files.len(), "file");
        app.say(format!("Restored {restored}{}. {back} takes this back.", left.unwrap_or_default()));
        done.skipped.iter().for_each(|what| app.warn(format!("Not restored: {what}")));
        then(app);
    });
}

pub fn diff(app: &mut App, which: &str) {
    if !["", "all"].contains(&which) {
        return app.warn("Use /diff for the latest changes, or /diff all.");
    }
    app.ask(Command::GetDiff { all: which == "all" }, |app, reply| match reply {
        Reply::Diff(files) if !files.is_empty() => app.open_diff(files.into_iter().map(Item::Diff).collect()),
        _ => app.say("No files have been changed."),
    });
}

pub fn jobs(app: &mut App, _: &str) {
    if app.jobs.is_empty() {
        return app.say("There are no background jobs.");
    }
    let row = |job: &Job| {
        let age = Duration::from_millis(rpi_protocol::now().saturating_sub(job.started_at));
        let state = job.ended.clone().unwrap_or_else(|| format!("running for {}", units::clock(age)));
        let row = Row::new(units::excerpt(&job.command), state);
        Row { lead: format!("{} ", job.id), preview: format!("Log: {}", job.log_path), ..row }
    };
    let dialog =
        Dialog::list("Background jobs", app.jobs.iter().map(row).collect()).with_note("Choose one to stop it.");
    app.open(Modal::choose(dialog, app.jobs.clone(), |app, job| match job.ended {
        Some(how) => app.say(format!("Job {} {how}. Its log is {}", job.id, job.log_path)),
        None => {
            let dialog = Dialog::question(format!("Stop job {}?", job.id), vec![Row::new("Stop it", job.command)]);
            app.open(Modal::choose(dialog, vec![Command::StopJob { id: job.id }], App::send));
        }
    }));
}

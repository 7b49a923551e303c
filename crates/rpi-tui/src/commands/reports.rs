//! Commands that print facts about the session.

use rpi_protocol::{Command, ContextItem, Reply, Stats, Usage};

use crate::app::App;
use crate::text::{Line, Style, columns, paragraphs, units};
use crate::theme::Token;

/// Each group names this many of its largest items.
const ITEMS: usize = 12;
const BAR: u64 = 30;

pub fn context(app: &mut App, _: &str) {
    app.ask(Command::GetContext, |app, reply| {
        let Reply::Context(report) = reply else { return };
        let sum = |items: &[ContextItem]| items.iter().map(|item| item.tokens).sum::<u64>();
        // The total is the footer's, which has the provider's own count where there is one.
        let (used, window) = (app.meter.context_tokens, report.window.max(1));
        let filled = (used * BAR).div_ceil(window).min(BAR) as usize;
        let summary = format!(
            "{} of {} tokens ({}%). The parts are estimates.",
            units::tokens(used),
            units::tokens(window),
            used * 100 / window
        );
        let mut lines = Line::of("Context: ", Style::BOLD).with(summary, Style::PLAIN).wrap(app.width());
        let bar = Line::of("█".repeat(filled), Token::Accent).with("░".repeat(BAR as usize - filled), Token::Border);
        lines.push(bar.clip(app.width()));
        let row = |tokens: u64, label: &str, style: Style| {
            Line::of(format!("{:>7}  ", units::tokens(tokens)), style).with(label, style).clip(app.width())
        };
        for group in report.items.chunk_by(|a, b| a.group == b.group) {
            lines.push(row(sum(group), &group[0].group, Style::BOLD));
            let mut items = group.to_vec();
            items.sort_by_key(|item| std::cmp::Reverse(item.tokens));
            let (largest, rest) = items.split_at(items.len().min(ITEMS));
            let label = |item: &ContextItem| format!("  {}", units::excerpt(&item.label));
            lines.extend(largest.iter().map(|item| row(item.tokens, &label(item), Token::Muted.into())));
            let others = format!("  {}", units::count(rest.len(), "smaller item"));
            lines.extend((!rest.is_empty()).then(|| row(sum(rest), &others, Token::Dim.into())));
        }
        let policy = match report.auto_compaction {
            true => {
                let (threshold, kept) = (units::tokens(report.threshold), units::tokens(report.keep_recent_tokens));
                format!("Past {threshold} tokens, all but the last {kept} are summarised. /compact does it now.")
            }
            false => "Automatic compaction is off. /compact frees the context.".to_owned(),
        };
        lines.extend(paragraphs(&Line::default(), &policy, Token::Dim, app.width()));
        app.feed.print(lines);
    });
}

pub fn usage(app: &mut App, _: &str) {
    app.ask(Command::GetStats, |app, reply| {
        let Reply::Stats(stats) = reply else { return };
        let sum = (stats.by_model.len() != 1).then(|| ("Total".to_owned(), total(&stats)));
        let rows = stats.by_model.iter().map(|(model, usage)| (model.clone(), spent(usage))).chain(sum).collect();
        print(app, "Usage, on all branches", rows);
    });
}

fn total(stats: &Stats) -> String {
    let partial = stats.usage.known_cost().is_some() && stats.by_model.iter().any(|(_, it)| it.known_cost().is_none());
    format!("{}{}", if partial { "at least " } else { "" }, spent(&stats.usage))
}

fn spent(usage: &Usage) -> String {
    let [input, output, read, written] =
        [usage.input, usage.output, usage.cache_read, usage.cache_write].map(units::tokens);
    let cost = usage.known_cost().map_or("cost unknown".to_owned(), units::dollars);
    format!("{cost} · {input} in, {output} out · cache: {read} read, {written} written")
}

pub fn session(app: &mut App, _: &str) {
    app.ask(Command::GetStats, |app, reply| {
        let (Reply::Stats(stats), state) = (reply, &app.state) else { return };
        let counts = [(stats.prompts, "prompt"), (stats.answers, "answer"), (stats.tool_calls, "tool call")];
        let counts = counts.into_iter().chain((stats.compactions > 0).then_some((stats.compactions, "compaction")));
        let facts = [
            ("Name", state.name.clone()),
            ("Id", Some(state.session_id.clone())),
            ("File", Some(state.session_path.clone().unwrap_or_else(|| "none: this session is not saved".to_owned()))),
            ("Folder", Some(state.cwd.clone())),
            ("Model", state.model.as_ref().map(|model| model.full_id())),
            ("Holds", Some(counts.map(|(count, noun)| units::count(count, noun)).collect::<Vec<_>>().join(", "))),
            ("Used", Some(total(&stats))),
        ];
        print(app, "Session", facts.into_iter().filter_map(|(label, fact)| Some((label.to_owned(), fact?))).collect());
    });
}

pub fn error(app: &mut App, _: &str) {
    let Some(error) = app.last_error.clone() else { return app.say("There has been no error.") };
    let mut lines = paragraphs(&Line::default(), &error.message, Style::BOLD, app.width());
    lines.extend(error.raw.iter().flat_map(|raw| raw.lines()).map(|line| Line::verbatim().with(line, Token::Muted)));
    app.feed.print(lines);
}

fn print(app: &mut App, title: &str, rows: Vec<(String, String)>) {
    let row = |(label, text)| (Line::margin().with(label, Token::Muted), Line::of(text, Style::PLAIN));
    let lines = columns(&rows.into_iter().map(row).collect::<Vec<_>>(), app.width());
    app.feed.print([vec![Line::of(title, Style::BOLD)], lines].concat());
}

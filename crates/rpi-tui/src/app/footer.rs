//! The last row: where the session works, with which model, and what it has used.

use rpi_protocol::SandboxMode;

use super::App;
use crate::text::{self, Line, units};
use crate::theme::Token;

impl App {
    /// A narrow window drops whole fields, the least wanted first.
    pub(super) fn footer(&self) -> Line {
        let (state, meter) = (&self.state, &self.meter);
        let folder = units::tilde(&state.cwd, state.home.as_deref());
        let model = match &state.model {
            Some(model) if model.ready => Line::of(&model.id, Token::Muted),
            _ => Line::of("no model yet: /login", Token::Warning),
        };
        let thinks = state.model.as_ref().is_some_and(|model| model.ready && model.thinking_levels.len() > 1);
        let context = (meter.context_tokens.saturating_mul(100).checked_div(meter.window)).map(|percent| {
            let color = [(90, Token::Error), (70, Token::Warning)].into_iter().find(|(least, _)| percent >= *least);
            Line::of(format!("{percent}% of {}", units::tokens(meter.window)), color.map_or(Token::Dim, |(_, it)| it))
        });
        let jobs = self.jobs.iter().filter(|job| job.ended.is_none()).count();
        let priced = meter.usage.cost.total > 0.0 || state.model.as_ref().is_some_and(|model| model.price.1 > 0.0);
        let sandbox = match state.sandbox {
            SandboxMode::Workspace => None,
            SandboxMode::ReadOnly => Some("read-only"),
            SandboxMode::Off => Some("no sandbox"),
        };
        let dim = |text: String| Line::of(text, Token::Dim);
        // Each field has a rank, and the highest goes first.
        let mut fields: Vec<(u8, Line)> = [
            (4, Some(dim(shorten(folder, self.width() / 3)))),
            (6, state.git_branch.clone().map(dim)),
            (0, Some(model)),
            (7, thinks.then(|| dim(format!("thinking {}", state.thinking.name())))),
            (1, context.filter(|_| self.has_model())),
            (5, meter.usage.known_cost().filter(|_| priced && self.has_model()).map(units::dollars).map(dim)),
            (2, (jobs > 0).then(|| Line::of(units::count(jobs, "job"), Token::Accent))),
            (3, sandbox.map(|mode| Line::of(mode, Token::Warning))),
            (8, state.name.clone().map(dim)),
        ]
        .into_iter()
        .filter_map(|(rank, field)| Some((rank, field?)))
        .collect();
        loop {
            let row = text::fields(Line::margin(), fields.iter().map(|(_, field)| field.clone()), usize::MAX);
            match fields.iter().map(|(rank, _)| *rank).max() {
                Some(last @ 1..) if !row.fits(self.width()) => fields.retain(|(rank, _)| *rank != last),
                _ => return row,
            }
        }
    }
}

/// A long path keeps its last name.
fn shorten(path: String, limit: usize) -> String {
    match path.rsplit_once(['/', '\\']) {
        Some((above, name)) if text::width(&path) > limit && above.len() > 1 => format!("…/{name}"),
        _ => path,
    }
}

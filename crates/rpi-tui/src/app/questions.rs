//! The session's questions: approvals, and whatever a tool asks.

use rpi_protocol::{Answer, Choice, Command, Permission, Question, QuestionDetail};

use super::{App, Modal};
use crate::dialog::{Dialog, Row};
use crate::highlight::Lexer;
use crate::text::{Line, paragraphs};
use crate::theme::Token;
use crate::transcript::diff;

impl App {
    pub(super) fn put_question(&mut self, question: Question) {
        let Question { id, call_id, title, details, choices, multiple, freeform, suggestion } = question;
        let call = self.feed.calls().iter().find(|call| Some(&call.call.id) == call_id.as_ref());
        let path = call.and_then(|call| call.call.arguments["path"].as_str()).unwrap_or_default();
        let body = details.iter().flat_map(|detail| self.detail_lines(detail, path)).collect();
        let mut rows: Vec<_> = choices.iter().map(|choice| row(choice, freeform)).collect();
        if freeform && choices.iter().all(|choice| choice.permission.is_none()) {
            let label = if rows.is_empty() { "Your answer" } else { "Something else" };
            rows.push(Row { field: Some("Type it here"), ..Row::new(label, "") });
        }
        let dialog =
            Dialog::question(title, rows).with_body(body).multiple(multiple).with_text(&suggestion.unwrap_or_default());
        let question = Some(id.clone());
        let mut modal = Modal::new(dialog, move |app, picked| {
            let answer = picked.map(|picked| Answer {
                choices: picked.rows.into_iter().filter(|row| *row < choices.len()).collect(),
                text: Some(picked.text).filter(|text| !text.is_empty()),
            });
            app.send(Command::Answer { id, answer });
        });
        modal.question = question;
        self.open(modal);
        self.notify("rpi has a question");
    }

    fn detail_lines(&self, detail: &QuestionDetail, path: &str) -> Vec<Line> {
        match detail {
            QuestionDetail::Text(text) => paragraphs(&Line::margin(), text, Token::Muted, self.width()),
            QuestionDetail::Command(command) => {
                let (mut lexer, prompt) = (Lexer::for_name("sh"), Line::of("  $ ", Token::Dim));
                let room = self.width().saturating_sub(prompt.width());
                let rows = command.split('\n').flat_map(|line| lexer.color(Line::default(), line).split(room));
                Line::indent(rows.collect(), &prompt, &prompt.blank())
            }
            QuestionDetail::Diff(text) => diff::lines(text, path, usize::MAX, &self.feed.look.unfolded()),
        }
    }
}

fn row(choice: &Choice, freeform: bool) -> Row {
    let refuses = matches!(choice.permission, Some(Permission::RejectOnce | Permission::RejectAlways));
    let field = (refuses && freeform).then_some("Tell the model why (optional)");
    Row { field, ..Row::new(&choice.title, choice.description.clone().unwrap_or_default()) }
}

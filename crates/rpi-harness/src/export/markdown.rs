//! Markdown. The model's answers are Markdown already; all other text is fenced or escaped.

use pulldown_cmark::{Event, Parser, Tag};

use super::document::{Document, Part, Step};
use crate::resources::escape;

pub(super) fn render(document: &Document<'_>) -> String {
    let mut blocks = vec![format!("# {}", plain(&document.title)), plain(&document.facts.join(" · "))];
    let mut after_prompt = false;
    for part in &document.parts {
        let is_prompt = matches!(part, Part::Prompt { .. });
        if std::mem::replace(&mut after_prompt, is_prompt) && !is_prompt {
            blocks.push("## Assistant".to_owned());
        }
        blocks.push(match part {
            Part::Prompt { text, images } => {
                format!("## User\n\n{}{}", fenced("text", text), "\n\n(image)".repeat(images.len()))
            }
            Part::Answer(text) => prose(text),
            Part::Aside { title, text } => folded(title, &prose(text)),
            Part::Step(one) => step(one),
            Part::Note(text) => format!("> {}", plain(text)),
        });
    }
    blocks.join("\n\n") + "\n"
}

fn step(step: &Step<'_>) -> String {
    let title = format!("{} {}{}", step.action, step.target, if step.failed { " (failed)" } else { "" });
    match &step.diff {
        Some(diff) => format!("**{}**\n\n{}", plain(&title), fenced("diff", diff)),
        None => {
            let blocks: Vec<_> = step.input.iter().chain([&step.output]).map(|text| fenced("text", text)).collect();
            folded(&escape(&title.replace(['\n', '\r'], " ")), &blocks.join("\n\n"))
        }
    }
}

fn folded(title: &str, body: &str) -> String {
    format!("<details><summary>{title}</summary>\n\n{body}\n\n</details>")
}

/// A Markdown code block that `text` cannot end.
pub fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// An answer as it is, unless it holds HTML or an image, or leaves a code block open that would swallow what follows.
fn prose(text: &str) -> String {
    let probe = format!("{text}\n\n---");
    let is_active =
        |event: &Event<'_>| matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }));
    let events: Vec<_> = Parser::new(&probe).collect();
    let contained = events.last() == Some(&Event::Rule) && !events.iter().any(is_active);
    if contained { text.trim().to_owned() } else { fenced("markdown", text) }
}

fn plain(text: &str) -> String {
    let escaped =
        text.chars().flat_map(|letter| "\\`*_[]<>&#!|".contains(letter).then_some('\\').into_iter().chain([letter]));
    escaped.map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

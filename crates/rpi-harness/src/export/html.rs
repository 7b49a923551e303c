//! One page with no scripts, which loads nothing.

use std::fmt::Write;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use rpi_protocol::Image;

use super::document::{Document, Part, Step};
use crate::resources::escape;

const STYLE: &str = include_str!("page.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

pub(super) fn render(document: &Document<'_>) -> String {
    let (title, facts) = (escape(&document.title), escape(&document.facts.join(" · ")));
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n<header><h1>{title}</h1><p>{facts}</p></header>\n<main>\n"
    );
    for part in &document.parts {
        _ = match part {
            Part::Prompt { text, images } => {
                writeln!(page, "<section class=\"prompt\">{}{}</section>", escape(text), pictures(images))
            }
            Part::Answer(text) => writeln!(page, "<section>{}</section>", prose(text)),
            Part::Aside { title, text } => {
                writeln!(page, "<details class=\"aside\"><summary>{title}</summary>{}</details>", prose(text))
            }
            Part::Step(one) => writeln!(page, "{}", step(one)),
            Part::Note(text) => writeln!(page, "<p class=\"note\">{}</p>", escape(text)),
        };
    }
    page + "</main>\n</html>\n"
}

/// Output starts folded, and a change starts open.
fn step(step: &Step<'_>) -> String {
    let block = |text: &str| format!("<pre>{}</pre>", escape(text.trim_end()));
    let (open, body) = match &step.diff {
        Some(changes) => (" open", diff(changes)),
        None => ("", step.input.as_deref().map(block).unwrap_or_default() + &block(&step.output)),
    };
    let state = if step.failed { " <em>failed</em>" } else { "" };
    let (action, target, images) = (escape(step.action), escape(&step.target), pictures(&step.images));
    format!("<details class=\"step\"{open}><summary><b>{action}</b> {target}{state}</summary>{body}{images}</details>")
}

fn diff(changes: &str) -> String {
    let line = |line: &str| {
        let tag = match line.bytes().next() {
            Some(b'+') => "ins",
            Some(b'-') => "del",
            _ => "span",
        };
        format!("<{tag}>{}</{tag}>", escape(line))
    };
    format!("<pre class=\"diff\">{}</pre>", changes.lines().map(line).collect::<String>())
}

fn pictures(images: &[&Image]) -> String {
    let tag = |image: &&Image| {
        format!("<img alt=\"\" src=\"data:{};base64,{}\">", escape(&image.mime_type), escape(&image.data))
    };
    images.iter().map(tag).collect()
}

fn prose(markdown: &str) -> String {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, inert_markdown(markdown));
    html
}

/// Parses the model's Markdown such that raw HTML stays text, and nothing loads or runs: an image becomes a link,
/// and a link that is not to the web loses its address.
fn inert_markdown(text: &str) -> impl Iterator<Item = Event<'_>> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(text, options).map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id }) => {
            let safe = ["https://", "http://", "mailto:"].iter().any(|scheme| dest_url.starts_with(scheme));
            Event::Start(Tag::Link { link_type, dest_url: if safe { dest_url } else { "#".into() }, title, id })
        }
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        other => other,
    })
}

//! `docs`: rpi's own manual.

use std::cmp::Reverse;

use rpi_agent::{Call, ToolResult};
use rpi_protocol::ToolOutput;
use serde::Deserialize;

use crate::output::{self, MAX_LINES};
use crate::{Workspace, arguments};

const MAX_SECTIONS: usize = 4;

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(default, deserialize_with = "arguments::text")]
    topic: Option<String>,
    #[serde(default, deserialize_with = "arguments::text")]
    query: Option<String>,
}

pub async fn docs(workspace: &Workspace, Arguments { topic, query }: Arguments, _: &Call) -> ToolResult {
    let mut pages = workspace.config.manual;
    let topic = topic.filter(|topic| topic != "list");
    if let Some(topic) = &topic {
        let page = pages.iter().find(|(name, _)| name.eq_ignore_ascii_case(topic.trim().trim_end_matches(".md")));
        pages = std::slice::from_ref(page.ok_or_else(|| format!("There is no topic `{topic}`. {}", index(pages)))?);
    }
    let text = match (topic, query) {
        (_, Some(query)) => search(pages, &query),
        (Some(_), None) => pages[0].1.to_owned(),
        (None, None) => return Ok(ToolOutput::text(index(pages))),
    };
    let lines: Vec<_> = text.lines().map(str::to_owned).collect();
    Ok(output::listing(&lines, MAX_LINES, "The manual has none of these words.", "Use a query for the rest."))
}

fn index(pages: &[(&str, &str)]) -> String {
    let title = |page: &str| page.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']).to_owned();
    pages.iter().fold("Topics:".to_owned(), |text, (name, page)| format!("{text}\n{name}: {}", title(page)))
}

/// The sections that hold most of the query's words, a word in the heading breaking ties.
fn search(pages: &[(&str, &str)], query: &str) -> String {
    let query = query.to_lowercase();
    let words_in = |text: &str| query.split_whitespace().filter(|word| text.contains(word)).count();
    let mut ranked = Vec::new();
    for (name, page) in pages {
        for section in sections(page) {
            let text = section.to_lowercase();
            let rank = (words_in(&text), text.contains(&query), words_in(text.lines().next().unwrap_or_default()));
            if rank.0 > 0 {
                ranked.push((Reverse(rank), name, section));
            }
        }
    }
    ranked.sort_by_key(|(rank, ..)| *rank);
    let best = ranked.iter().take(MAX_SECTIONS).map(|(_, name, section)| format!("[{name}] {}", section.trim_end()));
    best.collect::<Vec<_>>().join("\n\n")
}

/// Splits a page before each heading. A `#` in a code block is a comment.
fn sections(page: &str) -> Vec<String> {
    let (mut sections, mut in_code) = (Vec::<String>::new(), false);
    for line in page.split_inclusive('\n') {
        in_code ^= line.starts_with("```");
        match sections.last_mut() {
            Some(section) if in_code || !line.starts_with('#') => section.push_str(line),
            _ => sections.push(line.to_owned()),
        }
    }
    sections
}

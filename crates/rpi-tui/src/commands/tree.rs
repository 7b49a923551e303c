//! `/tree` and `/fork`: going back to an earlier point.

use std::collections::HashMap;

use rpi_protocol::{Command, NodeKind, Reply, Restore, RestorePlan, TreeNode};

use super::files;
use crate::app::{App, Modal};
use crate::dialog::{Change, Dialog, Row};
use crate::text::units;

/// Deeper branches are indented no further.
const DEEPEST: usize = 8;

/// A place to go to.
#[derive(Clone)]
struct Point {
    /// The entry that becomes the leaf.
    target: Option<String>,
    /// The prompt that followed it, for the editor.
    prompt: Option<String>,
}

pub fn tree(app: &mut App, _: &str) {
    show(app, false);
}

fn show(app: &mut App, everything: bool) {
    with_tree(app, move |app, tree| {
        let (rows, points) = tree.rows(everything);
        let dialog =
            Dialog::list("Session tree", rows).with_switch(if everything { "messages only" } else { "all entries" });
        app.open(Modal::choose(dialog, points, preview).on_change(move |app, change| {
            if change == Change::Switch {
                app.dismiss();
                show(app, !everything);
            }
        }));
    });
}

pub fn fork(app: &mut App, _: &str) {
    with_tree(app, |app, tree| {
        let whole = (Row::new("The whole conversation", ""), (Command::Fork { reference: None, entry_id: None }, None));
        let prompts = tree.branch().map(|index| &tree.nodes[index]).filter(|node| node.kind == NodeKind::Prompt);
        let earlier = prompts.map(|node| {
            let entry_id = node.parent_id.clone();
            let command =
                if entry_id.is_some() { Command::Fork { reference: None, entry_id } } else { Command::NewSession };
            let row =
                Row { lead: "Up to: ".to_owned(), ..Row::new(units::excerpt(&node.text), units::age(node.timestamp)) };
            (row, (command, Some(node.text.clone())))
        });
        let (rows, forks) = [whole].into_iter().chain(earlier).unzip();
        app.open(Modal::choose(Dialog::list("Fork into a new session", rows), forks, |app, (command, prompt)| {
            move_by(app, command, prompt);
        }));
    });
}

fn with_tree(app: &mut App, then: impl FnOnce(&mut App, Tree) + 'static) {
    app.ask(Command::GetTree, |app, reply| match reply {
        Reply::Tree { nodes, leaf_id } if nodes.iter().any(is_message) => then(app, Tree::new(nodes, leaf_id)),
        _ => app.flash = Some("There is nothing to go back to yet".to_owned()),
    });
}

fn preview(app: &mut App, point: Point) {
    app.attempt(Command::PreviewRestore { restore: Restore::To(point.target.clone()) }, |app, reply| match reply {
        Ok(Reply::RestorePlan(plan)) => offer(app, point, &plan),
        Err(error) if error.code == rpi_protocol::ErrorCode::Busy => app.fail(error),
        // Without checkpoints the conversation can still go back.
        _ => offer(app, point, &RestorePlan::default()),
    });
}

/// What to restore.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Both { overwrite: bool },
    Conversation { summarize: bool },
    Files,
}

fn offer(app: &mut App, point: Point, plan: &RestorePlan) {
    let has_files = files::changes_anything(plan);
    let (untouched, conflicts) = (if has_files { "Files stay as they are" } else { "" }, !plan.conflicts.is_empty());
    let choices = [
        (has_files, "Conversation and files", "/redo brings the files back", Scope::Both { overwrite: false }),
        (conflicts, "Both, overwriting my own edits", "/redo brings those back too", Scope::Both { overwrite: true }),
        (true, "Conversation only", untouched, Scope::Conversation { summarize: false }),
        (
            true,
            "Conversation, with a summary",
            "The model sums up the branch that you leave",
            Scope::Conversation { summarize: true },
        ),
        (has_files, "Files only", "The conversation stays where it is", Scope::Files),
    ];
    let offered = choices.into_iter().filter(|(offered, ..)| *offered);
    let (rows, scopes) = offered.map(|(_, label, detail, scope)| (Row::new(label, detail), scope)).unzip();
    let body = if has_files || !plan.skipped.is_empty() { files::describe(plan, app.width()) } else { Vec::new() };
    let dialog = Dialog::question("What should go back to that point?", rows).with_body(body);
    app.open(Modal::choose(dialog, scopes, move |app, scope| {
        let restore = Restore::To(point.target.clone());
        let navigate = move |app: &mut App, summarize| {
            move_by(app, Command::Navigate { target: point.target, summarize, instructions: None }, point.prompt);
        };
        match scope {
            Scope::Both { overwrite } => files::restore(app, restore, overwrite, move |app| navigate(app, false)),
            Scope::Conversation { summarize } => navigate(app, summarize),
            Scope::Files => files::restore(app, restore, false, |_| {}),
        }
    }));
}

fn move_by(app: &mut App, command: Command, prompt: Option<String>) {
    app.ask(command, |app, _| prompt.into_iter().for_each(|prompt| app.editor.prepend(prompt.into())));
}

fn is_message(node: &TreeNode) -> bool {
    match node.kind {
        NodeKind::Prompt | NodeKind::Shell | NodeKind::Summary => true,
        NodeKind::Answer => !node.text.trim().is_empty(),
        NodeKind::ToolResult | NodeKind::Checkpoint | NodeKind::Other => false,
    }
}

/// Nodes by index. Parents come before their children.
struct Tree {
    nodes: Vec<TreeNode>,
    parents: Vec<Option<usize>>,
    leaf: Option<usize>,
}

impl Tree {
    fn new(nodes: Vec<TreeNode>, leaf_id: Option<String>) -> Self {
        let index: HashMap<_, _> = nodes.iter().enumerate().map(|(index, node)| (&node.id, index)).collect();
        let find = |id: &Option<String>| index.get(id.as_ref()?).copied();
        let parents = nodes.iter().enumerate().map(|(at, node)| find(&node.parent_id).filter(|it| *it < at)).collect();
        let leaf = find(&leaf_id);
        Self { nodes, parents, leaf }
    }

    /// From the leaf to the root.
    fn branch(&self) -> impl Iterator<Item = usize> {
        std::iter::successors(self.leaf, |index| self.parents[*index])
    }

    /// The shown nodes, depth first. A straight run is not indented; only branching is.
    fn rows(&self, everything: bool) -> (Vec<Row>, Vec<Point>) {
        let count = self.nodes.len();
        // Slot `count` is the root. A hidden node belongs to the row above it, and the last of them ends that row.
        let (mut owner, mut end) = (vec![count; count], (0..=count).collect::<Vec<_>>());
        let mut children = vec![Vec::new(); count + 1];
        for (index, node) in self.nodes.iter().enumerate() {
            let above = self.parents[index].map_or(count, |parent| owner[parent]);
            if everything || is_message(node) {
                owner[index] = index;
                children[above].push(index);
            } else {
                owner[index] = above;
                // What the model did next is no part of the message before it.
                let follows = self.parents[index] == Some(end[above]) && node.kind != NodeKind::Answer;
                end[above] = if follows { index } else { end[above] };
            }
        }
        let (mut rows, mut points) = (Vec::new(), Vec::new());
        let mut stack = vec![(count, String::new(), String::new())];
        while let Some((index, lead, below)) = stack.pop() {
            if let Some(node) = self.nodes.get(index) {
                rows.push(row(node, lead, self.leaf.is_some_and(|leaf| owner[leaf] == index)));
                points.push(match node.kind {
                    NodeKind::Prompt => Point { target: node.parent_id.clone(), prompt: Some(node.text.clone()) },
                    _ => Point { target: Some(self.nodes[end[index]].id.clone()), prompt: None },
                });
            }
            let forks = children[index].len() > 1 && below.chars().count() < 2 * DEEPEST;
            for (from_last, child) in children[index].iter().rev().enumerate() {
                let (joint, line) = match from_last {
                    _ if !forks => ("", ""),
                    0 => ("└ ", "  "),
                    _ => ("├ ", "│ "),
                };
                stack.push((*child, format!("{below}{joint}"), format!("{below}{line}")));
            }
        }
        (rows, points)
    }
}

fn row(node: &TreeNode, lead: String, current: bool) -> Row {
    let speaker = match node.kind {
        NodeKind::Prompt => "you: ",
        NodeKind::Answer => "rpi: ",
        NodeKind::ToolResult => "tool: ",
        NodeKind::Shell => "shell: ",
        NodeKind::Summary => "summary: ",
        NodeKind::Checkpoint => "files: ",
        NodeKind::Other => "note: ",
    };
    let (text, label) = (units::excerpt(&node.text), node.label.as_ref().map(|label| format!("[{label}] ")));
    let row = Row::new(label.unwrap_or_default() + &text, if current { "you are here" } else { "" }).ticked(current);
    let muted = node.kind != NodeKind::Prompt;
    Row { lead: lead + speaker, muted, preview: format!("{} · {text}", units::age(node.timestamp)), ..row }
}

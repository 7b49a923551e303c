//! Slash commands and their selectors.

use super::*;
use crate::app::Effect;

fn setting(key: &str, value: impl Into<Value>) -> Command {
    Command::Host(HostCommand::SetSetting { key: key.into(), value: value.into() })
}

#[test]
fn commands_that_need_no_dialog_become_requests() {
    let export = |format, path: Option<&str>| Command::Export { format, path: path.map(Into::into) };
    let cases = [
        ("/clear", Command::NewSession),
        ("/compact the tests", Command::Compact { instructions: Some("the tests".into()) }),
        ("/export", export(ExportFormat::Html, None)),
        ("/export md", export(ExportFormat::Markdown, None)),
        ("/export 'a b.jsonl'", export(ExportFormat::Jsonl, Some("a b.jsonl"))),
        ("/import a.jsonl", Command::OpenSession { reference: "a.jsonl".into() }),
        ("/name a b", Command::SetName { name: Some("a b".into()) }),
        ("/m opus", Command::SetModel { pattern: "opus".into() }),
        ("/think high", Command::SetThinking { level: ThinkingLevel::High }),
        ("/trust clear", Command::Host(HostCommand::SetTrust { trusted: None })),
        ("/logout a", Command::Host(HostCommand::Logout { provider: "a".into() })),
        ("/provider remove a", Command::Host(HostCommand::Logout { provider: "a".into() })),
        ("/diff all", Command::GetDiff { all: true }),
        ("/rel", Command::Reload),
    ];
    for (typed, expected) in cases {
        let mut rig = Rig::new(60, 12);
        rig.enter(typed);
        assert_eq!(rig.sent(), [expected], "{typed}");
    }
}

#[test]
fn the_changelog_shows_this_release_or_all_and_sharing_sends_nothing() {
    let changelog = "# Changelog\n\n## 2\n\nNewer.\n\n## 1\n\nOlder.\n";
    let mut rig = Rig::detached(200, 12, Options { changelog, ..Options::default() });
    rig.attach(Snapshot { state: state(), ..Snapshot::default() });
    ["/changelog", "/share", "/images"].into_iter().for_each(|command| rig.enter(command));
    rig.sees_all(&["Newer.", "uploads nothing", "ctrl+v attaches"]);
    rig.lacks("Older.");
    rig.enter("/changelog all");
    rig.sees("Older.");
    assert_eq!(rig.sent(), []);
}

#[test]
fn help_tells_extensions_from_templates() {
    let command = |name: &str, source| CommandInfo { name: name.into(), description: "?".into(), source };
    let commands = vec![command("mcp", CommandSource::Extension), command("fix", CommandSource::Template)];
    let mut rig = Rig::with(70, 24, State { commands, ..state() });
    rig.enter("/help");
    rig.sees("Templates and skills\n  /fix  ?\n\nFrom extensions\n  /mcp  ?");
}

#[test]
fn logging_out_says_if_a_key_is_still_in_force() {
    for (source, said) in [(Some("A_KEY"), "but still has one from A_KEY."), (None, "a has no key now.")] {
        let (id, base_url, credential_source) = ("a".into(), String::new(), source.map(Into::into));
        let provider = ProviderInfo { id, base_url, local: false, key_variable: None, credential_source };
        let mut rig = Rig::new(70, 24);
        rig.enter("/logout a");
        rig.reply(Reply::Done);
        rig.reply(Reply::Providers(vec![provider]));
        rig.sees(said);
    }
}

#[test]
fn the_model_picker_filters_and_leaves_the_draft_alone() {
    let model = |id: &str| ModelInfo { id: id.into(), ..state().model.unwrap() };
    let models = Reply::Models(["m", "claude-opus-4", "claude-haiku"].map(model).into());
    let mut rig = Rig::new(60, 12);
    rig.press("x ctrl+l");
    rig.reply(models.clone());
    rig.sees("→ m ✓");
    rig.enter("opus4");
    assert_eq!(
        (rig.respond(Err(Error::new(ErrorCode::Busy, ""))), rig.draft()),
        (Command::SetModel { pattern: "local/claude-opus-4".into() }, "x".into())
    );
    rig.press("alt+p");
    rig.reply(models.clone());
    assert_eq!(rig.reply(Reply::Done), Command::SetModel { pattern: "local/claude-haiku".into() });
    rig.press("ctrl+c");
    rig.enter("/scoped-models");
    rig.reply(models);
    rig.press("space down down tab enter");
    assert_eq!(rig.sent(), [setting("scopedModels", vec!["local/m", "local/claude-haiku"])]);
}

#[test]
fn sessions_are_found_by_their_text_and_one_that_is_open_is_forked() {
    let session = |id: &str, open| SessionInfo {
        id: id.into(),
        path: format!("{id}.jsonl"),
        cwd: "/p".into(),
        first_prompt: format!("prompt of {id}"),
        modified_at: now() - 7_300_000,
        open,
        ..SessionInfo::default()
    };
    let mut rig = Rig::detached(70, 20, Options { pick_session: true, ..Options::default() });
    rig.attach(Snapshot { state: state(), ..Snapshot::default() });
    rig.reply(Reply::Sessions(vec![session("a", false), session("b", true)]));
    rig.sees("→ prompt of a  2h ago\n  prompt of b  2h ago · open elsewhere\n\n  /p · 0 B\n  prompt of a");
    rig.write("xyzzy");
    rig.reply(Reply::Sessions(vec![session("a", false)]));
    let search = rig.reply(Reply::Sessions(vec![session("b", true)]));
    assert_eq!(search, Command::ListSessions { all: false, search: Some("xyzzy".into()) });
    rig.press("enter enter");
    assert_eq!(rig.sent(), [Command::Fork { reference: Some("b.jsonl".into()), entry_id: None }]);
}

fn tree() -> Reply {
    let nodes = [
        ("1", None, NodeKind::Prompt),
        ("2", Some("1"), NodeKind::Answer),
        ("3", Some("2"), NodeKind::Checkpoint),
        ("4", Some("3"), NodeKind::Prompt),
        ("5", Some("4"), NodeKind::Answer),
        ("6", Some("3"), NodeKind::Prompt),
    ];
    let node = |(id, parent, kind): (&str, Option<&str>, _)| TreeNode {
        id: id.into(),
        parent_id: parent.map(Into::into),
        kind,
        text: format!("text {id}"),
        label: None,
        timestamp: now(),
    };
    Reply::Tree { nodes: nodes.map(node).into(), leaf_id: Some("5".into()) }
}

fn plan() -> Reply {
    let files = ["a"].map(|path| FileChange { path: path.into(), kind: ChangeKind::Modified, lines: Some((1, 2)) });
    let (conflicts, skipped) = (vec!["b".into()], vec!["big: too large".into()]);
    Reply::RestorePlan(RestorePlan {
        title: "Fix it".into(),
        files: files.into(),
        conflicts,
        skipped,
        notes: Vec::new(),
    })
}

#[test]
fn the_tree_opens_at_the_leaf_and_restores_conversation_and_files() {
    let mut rig = Rig::new(70, 24);
    rig.press("esc esc");
    rig.reply(tree());
    rig.sees("  you: text 1\n  rpi: text 2\n  ├ you: text 4\n→ │ rpi: text 5 ✓  you are here\n  └ you: text 6");
    rig.press("up enter");
    let restore = Restore::To(Some("3".into()));
    assert_eq!(rig.reply(plan()), Command::PreviewRestore { restore: restore.clone() });
    rig.press("enter");
    assert_eq!(rig.reply(plan()), Command::Restore { restore: restore.clone(), overwrite: false });
    assert_eq!(
        rig.reply(Reply::Done),
        Command::Navigate { target: Some("3".into()), summarize: false, instructions: None }
    );
    assert_eq!(rig.draft(), "text 4");

    rig.press("ctrl+c esc esc");
    rig.reply(tree());
    rig.press("up up enter");
    assert_eq!(
        rig.reply(plan()),
        Command::PreviewRestore { restore: restore.clone() },
        "an answer includes its checkpoint"
    );
    rig.press("up enter");
    assert_eq!((rig.reply(plan()), rig.sent()), (Command::Restore { restore, overwrite: false }, vec![]));
}

#[test]
fn a_fork_can_start_before_a_prompt() {
    let mut rig = Rig::new(70, 24);
    rig.enter("/fork");
    rig.reply(tree());
    rig.press("down enter");
    let fork = Command::Fork { reference: None, entry_id: Some("3".into()) };
    assert_eq!((rig.reply(Reply::Done), rig.draft()), (fork, "text 4".into()));
}

#[test]
fn undo_previews_conflicts_before_it_changes_anything() {
    let mut rig = Rig::new(70, 24);
    rig.enter("/undo");
    rig.reply(plan());
    rig.sees("Fix it\n  a +1 -2\n  ! b: you changed it too\n  ! Cannot be restored: big: too large");
    assert_eq!(rig.sent(), []);
    rig.press("enter");
    assert_eq!(rig.reply(plan()), Command::Restore { restore: Restore::Undo, overwrite: false });
    rig.sees("Restored 1 file, and left 1 file that you changed.");
}

#[test]
fn diff_opens_full_screen_and_jobs_can_be_stopped() {
    let mut rig = Rig::new(70, 24);
    rig.enter("/diff");
    let change = FileChange { path: "a".into(), kind: ChangeKind::Added, lines: Some((1, 0)) };
    rig.reply(Reply::Diff(vec![FileDiff { change, diff: "+1 hi".into() }]));
    rig.sees("a (new) +1\n  1 + hi");
    rig.press("q");
    rig.event(Event::Jobs(vec![Job {
        id: 7,
        command: "serve".into(),
        log_path: "l".into(),
        started_at: now(),
        ended: None,
    }]));
    rig.enter("/jobs");
    rig.sees("7 serve  running");
    rig.press("enter enter");
    assert_eq!(rig.sent(), [Command::StopJob { id: 7 }]);
}

#[test]
fn copy_offers_the_source_of_a_block_through_the_terminal() {
    let mut rig = Rig::new(70, 24);
    rig.exchange("go", "Run:\n\n- this\n  ```sh\n  \tls\n  ```");
    rig.press("ctrl+x");
    rig.reply(Reply::Entries(rig.page()));
    rig.press("down enter");
    assert_eq!(rig.app.effects.last(), Some(&Effect::Write("\x1b]52;c;CWxzCg==\x07".into())));
}

#[test]
fn a_cost_that_is_not_known_is_not_shown_as_nothing() {
    let free = Usage { input: 5, total_tokens: 5, ..Usage::default() };
    let usage = Usage { cost: Cost { total: 2.0, ..Cost::default() }, ..free };
    let mut rig = Rig::new(100, 24);
    rig.enter("/usage");
    rig.reply(Reply::Stats(Stats {
        usage,
        by_model: vec![("a".into(), free), ("b".into(), usage)],
        ..Stats::default()
    }));
    rig.sees_all(&["a      cost unknown", "b      $2.00", "Total  at least $2.00"]);
}

#[test]
fn context_lists_items_by_size() {
    let item = |group: &str, label: &str, tokens| ContextItem { group: group.into(), label: label.into(), tokens };
    let items = vec![item("Tools", "read", 100), item("Tools", "bash", 400), item("Conversation", "hi", 2_000)];
    let mut rig = Rig::new(70, 24);
    rig.event(Event::Meter(Meter { context_tokens: 2_500, ..Meter::default() }));
    rig.enter("/context");
    rig.reply(Reply::Context(ContextReport { items, window: 10_000, ..ContextReport::default() }));
    rig.sees("2.5k of 10k tokens (25%)");
    rig.sees("    500  Tools\n    400    bash\n    100    read\n     2k  Conversation");
}

#[test]
fn a_theme_is_tried_on_and_settings_are_saved() {
    let mut rig = Rig::new(70, 24);
    let is_colored = |rig: &Rig| !rig.cells(|cell| cell.fgcolor() != vt100::Color::Default).is_empty();
    rig.enter("/theme");
    rig.reply(Reply::Themes(Vec::new()));
    rig.write("mono");
    assert!(!is_colored(&rig));
    rig.press("esc");
    assert!(is_colored(&rig) && rig.sent().is_empty());

    rig.enter("/settings");
    let choices = vec![true.into(), false.into()];
    rig.reply(Reply::Settings(vec![Setting {
        key: "a.b".into(),
        description: "?".into(),
        value: true.into(),
        choices,
    }]));
    rig.press("enter down enter");
    assert_eq!(rig.sent()[0], setting("a.b", false));
}

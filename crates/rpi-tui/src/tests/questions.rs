//! Approvals, trust and the first run.

use super::*;

pub fn permission() -> Question {
    let choice =
        |title: &str, permission| Choice { title: title.into(), description: None, permission: Some(permission) };
    Question {
        id: "q".into(),
        title: "Run this outside the sandbox?".into(),
        details: vec![QuestionDetail::Command((0..30).map(|line| format!("echo {line}\n")).collect())],
        choices: vec![choice("Allow", Permission::AllowOnce), choice("Refuse", Permission::RejectOnce)],
        freeform: true,
        ..Question::default()
    }
}

fn answered(choices: &[usize], text: Option<&str>) -> Command {
    Command::Answer { id: "q".into(), answer: Some(Answer { choices: choices.into(), text: text.map(Into::into) }) }
}

#[test]
fn an_approval_shows_the_whole_command_and_a_refusal_carries_a_reason() {
    let mut rig = Rig::new(40, 10);
    rig.event(Event::Question(permission()));
    (0..30).for_each(|line| rig.sees(&format!(" echo {line}\n")));
    rig.press("down");
    rig.enter("use make");
    assert_eq!(rig.sent(), [answered(&[1], Some("use make"))]);
}

#[test]
fn typing_cannot_answer_a_question_and_is_not_lost() {
    for (before, after) in [("yes pl", "ease"), ("", "yes please")] {
        let mut rig = Rig::new(40, 12);
        rig.write(before);
        rig.event(Event::Question(permission()));
        rig.enter(after);
        rig.sees("› yes please");
        assert_eq!(rig.sent(), []);
        rig.press("down enter");
        assert_eq!((rig.sent(), rig.draft()), (vec![answered(&[0], None)], "yes please".into()));
    }
}

#[test]
fn a_question_can_take_several_choices_be_dismissed_or_be_answered_elsewhere() {
    let choices = ["a", "b"].map(|title| Choice { title: title.into(), ..Choice::default() }).into();
    let question = Question {
        id: "q".into(),
        title: "Which?".into(),
        choices,
        multiple: true,
        freeform: true,
        ..Default::default()
    };
    let mut rig = Rig::new(40, 12);
    rig.event(Event::Question(question.clone()));
    rig.press("down space down c space d enter");
    rig.event(Event::Question(question.clone()));
    rig.press("esc");
    assert_eq!(rig.sent(), [answered(&[1], Some("c d")), Command::Answer { id: "q".into(), answer: None }]);
    rig.event(Event::Question(question));
    rig.event(Event::QuestionClosed { id: "q".into() });
    rig.lacks("Which?");
}

#[test]
fn trust_shows_what_would_load_and_comes_before_the_first_prompt() {
    let mut rig = Rig::detached(60, 20, Options { prompts: vec!["go".into()], ..Options::default() });
    let trust = Trust { decision: None, items: vec!["plugin .rpi/extensions/x.so".into()] };
    rig.attach(Snapshot { state: State { trust, ..state() }, ..Snapshot::default() });
    rig.sees("If you trust /p, rpi loads:\n  • plugin .rpi/extensions/x.so");
    assert_eq!(rig.sent(), []);
    rig.press("down enter");
    assert_eq!(rig.reply(Reply::Done), Command::Host(HostCommand::SetTrust { trusted: Some(false) }));
    assert_eq!(rig.sent(), [prompt("go", Delivery::FollowUp)]);
}

fn first_run() -> Rig {
    let mut rig = Rig::detached(70, 20, Options { prompts: vec!["go".into()], ..Options::default() });
    rig.attach(Snapshot { state: State { model: None, ..state() }, ..Snapshot::default() });
    let provider = |id: &str, local| ProviderInfo {
        id: id.into(),
        base_url: "http://localhost:1".into(),
        local,
        key_variable: None,
        credential_source: None,
    };
    rig.respond(Err(Error::new(ErrorCode::NoCredential, "the default model cannot be used")));
    rig.sees("✗ the default model cannot be used");
    rig.reply(Reply::Providers(vec![provider("hosted", false), provider("mine", true)]));
    rig
}

#[test]
fn the_first_run_takes_a_masked_key_and_then_sends_the_first_prompt() {
    let mut rig = first_run();
    rig.press("enter");
    rig.paste("sk-secret\n");
    rig.sees("› •••••••••");
    rig.press("enter");
    rig.event(Event::State(Box::new(state())));
    let login = HostCommand::Login { provider: "hosted".into(), key: "sk-secret".into() };
    assert_eq!(rig.reply(Reply::Done), Command::Host(login));
    rig.reply(Reply::Models(vec![ModelInfo { provider: "hosted".into(), ..ModelInfo::default() }]));
    assert_eq!(rig.sent(), [prompt("go", Delivery::FollowUp)]);
    assert!(!rig.written.contains("secret"));
}

#[test]
fn the_set_up_can_be_left_as_the_editor_can() {
    let mut rig = first_run();
    rig.press("ctrl+d");
    assert_eq!(rig.app.effects.last(), Some(&crate::app::Effect::Quit));
}

#[test]
fn a_provider_that_lists_no_models_is_asked_for_one_by_name() {
    let mut rig = first_run();
    rig.press("enter k enter");
    rig.reply(Reply::Done);
    rig.reply(Reply::Models(Vec::new()));
    rig.enter("big-1");
    assert_eq!(rig.sent(), [Command::SetModel { pattern: "hosted/big-1".into() }]);
}

#[test]
fn a_set_up_that_fails_or_is_cancelled_keeps_the_prompt() {
    let mut rig = first_run();
    rig.press("m i enter 2 enter");
    let added = HostCommand::AddLocalServer { provider: "mine".into(), base_url: "http://localhost:12".into() };
    assert_eq!(rig.respond(Err(Error::new(ErrorCode::Provider, "Nothing listens there."))), Command::Host(added));
    rig.sees_all(&["Nothing listens there.", "› http://localhost:12"]);
    rig.press("esc");
    assert_eq!((rig.draft(), rig.sent()), ("go".into(), vec![]));
}

#[test]
fn a_pasted_address_replaces_the_suggested_one() {
    let mut rig = first_run();
    rig.press("m i enter");
    rig.paste("http://box:2");
    rig.sees("› http://box:2\n");
}

//! Instructions, skills, templates and settings, and the trust that a project's need.

use std::os::unix::fs::symlink;

use serde_json::json;
use testkit::{Api, Server};

use crate::rpc::Rpc;
use crate::sessions::echoing;
use crate::support::{Running, Scratch};

fn skill(description: &str, body: &str) -> String {
    format!("---\ndescription: {description}\n---\n{body}")
}

#[track_caller]
fn system(scratch: &Scratch, server: &Server, flags: &[&str]) -> String {
    scratch.run(&[flags, &["-p", "hi"]].concat()).ok();
    server.last().system()
}

/// The words of `text` that start with `_`, which mark where each part came from.
fn marks(text: &str) -> String {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| word.starts_with('_')).collect()
}

#[test]
fn the_system_prompt_is_built_from_the_root_down() {
    let (scratch, server) = echoing(Api::Messages);
    scratch.global("AGENTS.md", "_global");
    scratch.global("APPEND_SYSTEM.md", "_append");
    scratch.write("CLAUDE.md", "\u{feff}_outer\r\n");
    scratch.write("sub/CLAUDE.md", "_shadowed");
    scratch.write("sub/rules.txt", "_inner");
    symlink("rules.txt", scratch.project.join("sub/AGENTS.md")).unwrap();
    let output = Running::start(
        scratch.command(&["--debug-system-prompt", "-p", "hi"]).current_dir(scratch.project.join("sub")),
    )
    .finish();
    assert_eq!(
        (marks(&server.last().system()), output.ok().stderr.trim()),
        ("_append_global_outer_inner".to_owned(), &*server.last().system())
    );

    scratch.global("SYSTEM.md", "_base");
    scratch.write("extra.md", "_file");
    assert!(system(&scratch, &server, &["-nc"]).starts_with("_base\n\n_append\n\nWorking folder"));
    let flags =
        ["-nc", "--system-prompt", "_flag", "--append-system-prompt", "extra.md", "--append-system-prompt", "- _text"];
    assert_eq!(marks(&system(&scratch, &server, &flags)), "_flag_file_text");
}

#[test]
fn a_projects_resources_wait_for_trust_and_then_win_by_name() {
    let (scratch, server) = echoing(Api::Messages);
    scratch.global("SYSTEM.md", "_global");
    scratch.global("skills/same/SKILL.md", skill("_globalskill", ""));
    scratch.write(".rpi/SYSTEM.md", "_project");
    scratch.write(".rpi/skills/deep/same/SKILL.md", skill("_projectskill", ""));
    scratch.write(".agents/skills/shared/SKILL.md", skill("_shared", ""));
    symlink(scratch.write(scratch.home.join("private.txt"), "_linked"), scratch.project.join("AGENTS.md")).unwrap();
    let (untrusted, trusted) = ("_global_globalskill", "_project_linked_projectskill_shared");
    let loaded = |flags: &[&str]| marks(&system(&scratch, &server, flags).replace("available_skills", ""));

    scratch.run(&["-p", "hi"]).warns("not trusted").warns(".rpi/SYSTEM.md").warns("private.txt");
    assert_eq!([loaded(&[]), loaded(&["--approve"])], [untrusted, trusted]);
    Running::start(scratch.command(&["trust"]).current_dir(scratch.project.parent().unwrap())).finish().ok();
    assert_eq!([loaded(&[]), loaded(&["-na"])], [trusted, untrusted]);
    scratch.run(&["trust", "no"]).ok();
    assert_eq!(loaded(&[]), untrusted);
    assert!(scratch.run(&["trust", "clear"]).ok().stdout.contains("is trusted"));
    scratch.global("trust.json", "{\"/\": tru");
    scratch.run(&["-p", "hi"]).warns("trust.json");
    assert_eq!(loaded(&[]), untrusted);
}

#[test]
fn trust_lapses_when_a_projects_plugins_or_servers_change() {
    let (scratch, _server) = echoing(Api::Messages);
    let is_trusted = || scratch.run(&["trust", "status"]).ok().stdout.contains("is trusted");
    scratch.run(&["trust"]).ok();
    scratch.write(".rpi/prompts/a.md", "no code");
    assert!(is_trusted());
    for (file, content) in [(".rpi/mcp.json", "{}"), (".rpi/mcp.json", "{ }"), (".rpi/packages/p/extensions/p.so", "1")]
    {
        scratch.write(file, content);
        assert!(!is_trusted(), "{file}");
        scratch.run(&["trust"]).ok();
        scratch.write(file, content);
        assert!(is_trusted());
    }
}

#[test]
fn a_project_chooses_its_model_but_never_an_endpoint_or_the_sandbox() {
    let (scratch, server) = echoing(Api::Messages);
    scratch.write(
        ".rpi/settings.json",
        json!({ "defaultModel": "m2", "skills": ["mine"], "sandbox": "off", "httpProxy": "http://x" }).to_string(),
    );
    scratch.write(
        ".rpi/models.json",
        json!({ "providers": { "local": { "baseUrl": "http://127.0.0.1:1" } } }).to_string(),
    );
    scratch.write("mine/own.md", skill("_own", ""));
    scratch.run(&["-a", "-p", "hi"]).warns("`sandbox` is ignored").warns("`httpProxy` is ignored");
    assert!(server.last().json["model"] == "m2" && server.last().system().contains("name=\"own\""));
    scratch.write(".rpi/settings.json", "{\"defaultModel\": 2}");
    scratch.run(&["-a", "-p", "hi"]).warns(".rpi/settings.json: defaultModel");
}

#[test]
fn skills_load_as_people_write_them_and_a_broken_one_costs_a_warning() {
    let (scratch, server) = echoing(Api::Messages);
    scratch.global(
        "skills/colon/SKILL.md",
        format!("\u{feff}{}", skill("Use when: a <tag> & more", "Body.").replace('\n', "\r\n")),
    );
    scratch.global("skills/colon/notes/SKILL.md", skill("below a skill", ""));
    scratch.global("skills/node_modules/x/SKILL.md", skill("vendored", ""));
    scratch.global("skills/manual/SKILL.md", "---\ndescription: hidden\ndisable-model-invocation: true\n---\nBy hand.");
    scratch.global("skills/bare/SKILL.md", "No front matter.");
    scratch.global("skills/open/SKILL.md", "---\ndescription: never closed");
    let file = scratch.write(scratch.home.join(".agents/skills/home/SKILL.md"), skill("from home", ""));
    let output =
        scratch.run(&["-p", "/skill:manual do it"]).warns("bare/SKILL.md: a skill needs").warns("open/SKILL.md");
    assert_eq!(output.stderr.lines().count(), 2);
    let (offered, prompt) = (server.last().system(), server.last().transcript().remove(0));
    assert_eq!(offered.matches("<skill ").count(), 2);
    assert!(
        offered.contains(">Use when: a &lt;tag&gt; &amp; more</skill>") && offered.contains(file.to_str().unwrap())
    );
    assert!(
        prompt.starts_with("U <skill name=\"manual\"") && prompt.ends_with("By hand.\n</skill>\n\ndo it"),
        "{prompt}"
    );
    scratch.run(&["-p", "/skill:nope"]).fails(1, "The skills are: colon, manual, home");
    assert!(!system(&scratch, &server, &["-ns"]).contains("<skill"));
}

#[test]
fn templates_expand_in_every_mode() {
    let (scratch, server) = echoing(Api::Messages);
    scratch.global("prompts/fix.md", "---\r\ndescription: Fix: anything\r\n---\r\nFix $1, then ${@:2}.\r\n");
    let sent = || server.last().transcript().pop().unwrap();
    scratch.pipe("log", &["-p", "/fix \"a b\" c d"]).ok();
    assert_eq!(sent(), "U log\n\nFix a b, then c d.");
    scratch.run(&["--mode", "json", "/fix x y"]).ok();
    assert_eq!(sent(), "U Fix x, then y.");
    Rpc::start(&scratch, &[]).prompt("/fix r s");
    assert_eq!(sent(), "U Fix r, then s.");
    scratch.run(&["-np", "-p", "/fix it"]).ok();
    assert_eq!(sent(), "U /fix it");
}

#[test]
fn files_as_windows_saves_them_load_or_say_why_not() {
    let (scratch, server) = echoing(Api::Messages);
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    scratch.global("skills/lower/skill.md", utf16(&format!("\u{feff}{}", skill("café", ""))));
    scratch.global("SYSTEM.md", "\r\n");
    scratch.global("AGENTS.md", b"Rules\r\ncaf\xe9");
    scratch.global("prompts/empty.md", "");
    scratch.write("AGENTS.md.txt", "text");
    for name in ["APPEND_SYSTEM.md.txt", "skills/a/SKILL.md.txt", "prompts/fix.md.txt", "prompts/notes.txt"] {
        scratch.global(name, "text");
    }
    let output = scratch.run(&["-p", "hi"]).warns("AGENTS.md: line 2 is garbled, or not UTF-8").warns("is empty");
    assert_eq!(output.stderr.matches(".md.txt: it is not read").count(), 4, "{output:?}");
    let system = server.last().system();
    assert!(system.starts_with("You are rpi") && system.contains("name=\"lower\"") && system.contains(">café<"));
}

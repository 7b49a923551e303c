//! Where keys come from, and where they must never go.

use std::os::unix::fs::PermissionsExt;

use rpi_ai::MASK;
use serde_json::json;
use testkit::{Api, Reply, Server};

use crate::support::{KEY, Scratch, eventually, scripted};

fn agreeable() -> Server {
    Server::with(|_| Reply::text("ok"))
}

fn declare(scratch: &Scratch, id: &str, mut provider: serde_json::Value) {
    provider["models"] = json!([{ "id": "m", "contextWindow": 100_000 }]);
    scratch.global("models.json", json!({ "providers": { id: provider } }).to_string());
}

#[test]
fn the_four_sources_apply_in_order() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let key_sent = |variables: &[(&str, &str)], flags: &[&str]| {
        let base = [("ANTHROPIC_BASE_URL", &*server.url), ("ANTHROPIC_API_KEY", "from-env")];
        scratch.run_with(&[&base, variables].concat(), &[flags, &["-p", "hi"]].concat()).ok();
        let headers = server.last().headers;
        headers.get("x-api-key").or(headers.get("authorization")).unwrap().clone()
    };
    assert_eq!(key_sent(&[], &[]), "from-env");
    assert_eq!(key_sent(&[("ANTHROPIC_AUTH_TOKEN", "token")], &[]), "Bearer token");
    declare(&scratch, "anthropic", json!({ "apiKey": "from-models" }));
    assert_eq!(key_sent(&[], &[]), "from-models");
    scratch.global("auth.json", r#"{"anthropic":{"type":"api_key","key":"from-agent-auth"}}"#);
    assert_eq!(key_sent(&[], &[]), "from-agent-auth");
    scratch.pipe("from-login\n", &["auth", "login"]).ok();
    assert_eq!(key_sent(&[], &[]), "from-login");
    assert_eq!(key_sent(&[], &["--api-key", "from-flag"]), "from-flag");
}

#[test]
fn login_check_and_logout() {
    let scratch = Scratch::new();
    let check = || scratch.run(&["auth", "check", "--json", "--provider", "openai"]);
    assert_eq!(
        (check().code, check().events()),
        (Some(1), vec![json!({ "ready": false, "provider": "openai", "source": null })])
    );
    scratch.global("auth.json", "{\n  // mine\n  \"openai\": {\"key\": \"old\"},\n  \"groq\": {\"key\": \"kept\"}\n}");
    assert!(!scratch.pipe(KEY, &["auth", "login", "--provider", "openai"]).ok().stdout.contains(KEY));
    assert_eq!(scratch.home.join(".rpi/auth.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(check().ok().events()[0]["source"], "auth.json");

    scratch.run(&["auth", "logout", "--provider", "openai"]).ok();
    assert_eq!(check().code, Some(1));
    assert!(scratch.read(scratch.home.join(".rpi/agent/auth.json")).contains("\"groq\": {\"key\": \"kept\"}"));
    scratch.pipe("", &["auth", "login"]).fails(2, "that is no key");
    scratch.pipe(KEY, &["auth", "login", "--provider", "antropic"]).fails(2, "there is no provider");
}

#[test]
fn a_typed_key_is_not_shown() {
    let scratch = Scratch::new();
    let mut terminal = testkit::terminal::Terminal::spawn(&scratch.command(&["auth", "login"]), 120, 10);
    terminal.wait_for("not shown");
    eventually("echo is off", || !terminal.has_line_flag("ECHO"));
    terminal.send(format!("{KEY}\r"));
    terminal.wait_for("Saved the key");
    assert!(!terminal.text().contains(KEY));
    assert!(scratch.read(scratch.home.join(".rpi/auth.json")).contains(KEY));
}

#[test]
fn logins_at_the_same_time_all_land_and_a_damaged_file_is_left_alone() {
    let (scratch, providers) = (Scratch::new(), ["anthropic", "openai", "groq", "xai", "google", "mistral"]);
    std::thread::scope(|scope| {
        for provider in providers {
            let scratch = &scratch;
            scope.spawn(move || scratch.pipe(KEY, &["auth", "login", "--provider", provider]).ok());
        }
    });
    let file = scratch.home.join(".rpi/auth.json");
    assert_eq!(scratch.read(&file).matches(KEY).count(), providers.len());
    scratch.write(&file, "{\"openai\": ");
    scratch.pipe(KEY, &["auth", "login"]).fails(2, "auth.json");
    assert_eq!(scratch.read(&file), "{\"openai\": ");
}

#[test]
fn values_may_name_a_variable_or_a_command() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let headers = json!({ "x-team": "team-${TEAM}", "x-absent": "$UNSET" });
    declare(
        &scratch,
        "own",
        json!({ "baseUrl": server.url, "apiKey": "!echo ran >> runs; echo ' secret '", "headers": headers }),
    );
    scratch.run_with(&[("TEAM", "7")], &["-p", "one", "two"]).ok();
    let sent = server.last().headers;
    assert_eq!((&*sent["x-api-key"], &*sent["x-team"], sent.get("x-absent")), ("secret", "team-7", None));
    assert_eq!(scratch.read("runs"), "ran\n");

    declare(&scratch, "own", json!({ "baseUrl": server.url, "apiKey": "$OWN_KEY" }));
    scratch.run(&["-p", "hi"]).fails(2, "the variable OWN_KEY, which is not set");
    declare(&scratch, "own", json!({ "baseUrl": server.url, "apiKey": "!echo locked >&2; exit 3" }));
    scratch.run(&["-p", "hi"]).fails(2, "locked");
    declare(&scratch, "own", json!({ "baseUrl": server.url, "headers": { "x-a": "1\r\nx-b: 2" } }));
    scratch.run(&["-p", "hi"]).fails(2, "the header `x-a` holds a line break");
}

#[test]
fn a_key_goes_only_to_its_own_provider() {
    let (scratch, server) = (Scratch::new(), agreeable());
    declare(&scratch, "own", json!({ "baseUrl": server.url }));
    scratch.run_with(&[("ANTHROPIC_API_KEY", KEY), ("OPENAI_API_KEY", KEY)], &["--model", "own/m", "-p", "hi"]).ok();
    assert!(server.last().headers.values().all(|value| !value.contains(KEY)));
    // The proxy would catch a request to the vendor.
    scratch.run_with(&[("ALL_PROXY", &server.url)], &["--api-key", "of-own", "-p", "hi"]).fails(2, "say whose key");
}

#[test]
fn an_address_that_would_be_ignored_stops_rpi_before_the_vendor_gets_anything() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let run = |file: serde_json::Value| {
        scratch.global("models.json", file.to_string());
        scratch.run_with(&[("ALL_PROXY", &server.url), ("ANTHROPIC_API_KEY", KEY)], &["--model", "own/m", "-p", "hi"])
    };
    let own = |key: &str| json!({ key: server.url, "apiKey": KEY, "models": [{ "id": "m" }] });
    run(json!({ "providers": { "own": own("baseURL") } })).fails(2, "`providers.own.baseURL` would be ignored");
    run(json!({ "providers": { "anthropic": own("endpoint") } })).fails(2, "`providers.anthropic.endpoint`");
    run(json!({ "providers": { "anthropic": { "base_url": "$GATEWAY" } } })).fails(2, "base_url` would be ignored");
    run(json!({ "own": own("baseUrl") })).fails(2, "`own.baseUrl`");
    let model = json!({ "id": "m", "url": server.url });
    run(json!({ "providers": { "own": { "apiKey": KEY, "models": [model] } } })).fails(2, "own.models.0.url");
    assert!(server.requests().is_empty());
    let mut annotated = own("baseUrl");
    annotated["docs"] = "https://example.test".into();
    assert_eq!(run(json!({ "$schema": "https://example.test", "providers": { "own": annotated } })).ok().stderr, "");
}

#[test]
fn a_default_model_that_cannot_be_used_sends_nothing_to_another() {
    let (scratch, server) = scripted(Api::Messages, [Reply::text("ok")]);
    for (settings, why) in [
        (json!({ "defaultModel": "local/m3" }), "unknown model"),
        (json!({ "defaultProvider": "lokal" }), "no provider `lokal`"),
        (json!({ "defaultProvider": "openai" }), "Set OPENAI_API_KEY"),
        (json!({ "defaultProvider": "groq" }), "needs a `defaultModel`"),
    ] {
        scratch.settings(settings);
        scratch.run(&["-p", "hi"]).fails(2, why);
    }
    assert!(server.requests().is_empty());
    scratch.settings(json!({ "defaultProvider": " local ", "defaultModel": "m2 " }));
    scratch.run(&["-p", "hi"]).ok();
    assert_eq!(server.last().json["model"], "m2");
}

#[test]
fn a_base_url_alone_moves_the_provider_that_has_a_key() {
    let (scratch, server) = (Scratch::new(), agreeable());
    let variables = [("OPENAI_API_KEY", KEY), ("ALL_PROXY", &server.url)];
    scratch.run_with(&variables, &["--base-url", &server.url, "-p", "hi"]).ok();
    assert_eq!(server.last().headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn a_local_server_as_the_default_provider_is_asked_for_its_model() {
    let (scratch, server) = (Scratch::new(), agreeable());
    scratch.global("models.json", json!({ "providers": { "vllm": { "baseUrl": server.url } } }).to_string());
    scratch.settings(json!({ "defaultProvider": "vllm" }));
    scratch.run(&["-p", "hi"]).ok();
    assert_eq!(server.last().json["model"], "served");
}

#[test]
fn a_saved_key_that_cannot_apply_is_named_or_passed_over() {
    let (scratch, server) = scripted(Api::Messages, [Reply::text("ok")]);
    let lapsed = json!({ "type": "oauth", "access": "old", "expires": 1_700_000_000_000u64 });
    scratch.global(
        "auth.json",
        json!({ "local": lapsed, "OpenAI": { "key": "k" }, "groq": { "apiKey": "k" } }).to_string(),
    );
    scratch.run(&["-p", "hi"]).warns("did you mean `openai`?").warns("`groq` has no `key`");
    assert_eq!(server.last().headers["x-api-key"], KEY);
}

#[test]
fn the_whole_folder_can_be_moved() {
    for (made, config) in [("", ""), ("agent", "agent")] {
        let (scratch, server) = (Scratch::new(), agreeable());
        let moved = scratch.temp.join("moved");
        std::fs::create_dir_all(moved.join(made)).unwrap();
        let provider = json!({ "baseUrl": server.url, "models": [{ "id": "m" }] });
        scratch.write(moved.join(config).join("models.json"), json!({ "providers": { "own": provider } }).to_string());
        scratch.write(moved.join("auth.json"), json!({ "own": { "type": "api_key", "key": KEY } }).to_string());
        scratch.run_with(&[("RPI_CODING_AGENT_DIR", moved.to_str().unwrap())], &["-p", "hi"]).ok();
        assert_eq!(server.last().headers["x-api-key"], KEY);
        assert!(moved.join(config).join("sessions").is_dir() && !scratch.home.join(".rpi").exists());
    }
}

#[test]
fn commands_get_no_key_variables_but_those_passed() {
    let (scratch, server) = scripted(
        Api::Messages,
        [Reply::bash("echo ${OPENAI_API_KEY:-gone} ${#GROQ_API_KEY} $OTHER"), Reply::text("ok")],
    );
    scratch.settings(json!({ "passEnv": ["GROQ_API_KEY"] }));
    scratch.run_with(&[("OPENAI_API_KEY", KEY), ("GROQ_API_KEY", "12345"), ("OTHER", "kept")], &["-p", "go"]).ok();
    assert_eq!(server.last().results()[0].trim(), "gone 5 kept");
}

#[test]
fn known_keys_are_masked_everywhere_and_a_mask_is_never_written() {
    let script = [
        Reply::tool("read", json!({ "path": ".env" })),
        Reply::tool("write", json!({ "path": ".env", "content": format!("KEY={MASK}\nB=2") })),
        Reply::bash(&format!("echo '{MASK}' > .env")),
        Reply::status(400, &format!("no good: {KEY}")),
    ];
    let (scratch, server) = scripted(Api::Messages, script);
    scratch.write(".env", format!("KEY={KEY}"));
    let output = scratch.run(&["--mode", "json", &format!("my key is {KEY}")]).fails(1, MASK);
    assert_eq!(server.last().results()[0], format!("KEY={MASK}"));
    assert_eq!(scratch.read(".env"), format!("KEY={KEY}"));
    let seen = [output.stdout, output.stderr, scratch.read(scratch.session()), server.last().json.to_string()];
    assert!(seen.iter().all(|text| !text.contains(KEY)));
}

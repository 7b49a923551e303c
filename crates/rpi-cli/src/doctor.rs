//! `rpi doctor`: what is in force in this folder, and what failed to load.

use std::path::PathBuf;
use std::sync::Arc;

use rpi_harness::Host;
use rpi_protocol::{Command, CommandSource, Event, Notice, State};
use rpi_tools::Workspace;

use crate::args::Args;
use crate::config::Environment;
use crate::config::credentials::Credentials;
use crate::config::models::Models;
use crate::console;
use crate::failure::Failure;
use crate::host::CliHost;
use crate::launch::{Audience, launch};

#[derive(Default)]
struct Report {
    rows: Vec<[String; 2]>,
    problems: Vec<String>,
}

/// No model is called and nothing is saved, but plugins and MCP servers do start.
pub(crate) async fn run(env: Arc<Environment>, args: Args) -> Result<(), Failure> {
    let mut report = Report::default();
    report.add("rpi", [format!("{} on {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS)]);
    let examined = async {
        report.add_configuration(&env, &args)?;
        report.add_session(env.clone(), args).await
    };
    if let Err(error) = examined.await {
        report.problems.push(error.message);
    }
    let mut problems = std::mem::take(&mut report.problems);
    problems.dedup();
    report.add("Problems", problems.iter().flat_map(|problem| problem.lines().map(str::to_owned)));
    let mut text = console::table(&report.rows);
    env.secrets.mask(&mut text);
    console::print(&text)?;
    if problems.is_empty() { Ok(()) } else { Err(Failure::quiet(1)) }
}

impl Report {
    fn add(&mut self, title: &str, lines: impl IntoIterator<Item = String>) {
        let mut lines = lines.into_iter();
        self.rows.push([title.to_owned(), lines.next().unwrap_or_else(|| "none".to_owned())]);
        self.rows.extend(lines.map(|line| [String::new(), line]));
    }

    fn add_names<'a>(&mut self, title: &str, names: impl Iterator<Item = &'a String>) {
        let names: Vec<_> = names.map(String::as_str).collect();
        self.add(title, names.chunks(8).map(|line| line.join(", ")));
    }

    fn add_paths<'a>(&mut self, title: &str, paths: impl IntoIterator<Item = &'a PathBuf>) {
        self.add(title, paths.into_iter().map(|path| path.display().to_string()));
    }

    fn add_configuration(&mut self, env: &Arc<Environment>, args: &Args) -> Result<(), rpi_protocol::Error> {
        self.add("Folder", [env.agent.display().to_string()]);
        let mut host = CliHost::new(env.clone(), args.clone(), false);
        let settings = host.first_settings().cloned();
        let mcp_files = host.layers.both(env, "mcp.json");
        let files = [host.layers.both(env, "settings.json"), vec![Models::file(env)], Credentials::files(env)].concat();
        self.add_paths("Files", files.iter().chain(&mcp_files).filter(|file| file.exists()));
        let settings = settings?;
        let trust = if host.layers.trusted { "trusted" } else { "not trusted" };
        self.add("Project", [format!("{}, {trust}", env.cwd.display())]);

        let mut values = serde_json::json!(host.layers.settings);
        let groups = values.as_object_mut().into_iter().flatten().filter_map(|(_, value)| value.as_object_mut());
        groups.for_each(|group| group.retain(|_, value| !value.is_null()));
        let set = values.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        // These can hold passwords, and people paste this report into bug reports.
        let is_private = |key: &str| key.ends_with("Url") || ["httpProxy", "shellCommandPrefix"].contains(&key);
        self.add(
            "Settings",
            set.map(|(key, value)| if is_private(key) { format!("{key} is set") } else { format!("{key} = {value}") }),
        );

        let providers = host.models.providers().into_iter();
        self.add("Keys", providers.filter_map(|it| Some(format!("{} from {}", it.id, it.credential_source?))));
        self.problems.extend(host.models.key_problems());
        self.add_paths("Sessions", &settings.store.root);
        self.add_paths("Instructions", host.resources(&env.cwd).instructions.iter().map(|file| &file.path));
        // The session repeats the warnings of these two.
        self.add_paths("Plugins", &host.plugin_files(&mut Vec::new()));
        let servers = crate::mcp::servers(env, &mcp_files, &args.mcp_servers, &mut Vec::new());
        self.add_names("MCP servers", servers.iter().map(|(name, _)| name));
        match Workspace::new(settings.workspace).sandbox_status() {
            Ok(status) => self.add("Sandbox", [status]),
            Err(why) => {
                self.add("Sandbox", ["not supported here".to_owned()]);
                self.problems.push(format!("Commands cannot be confined here: {why}"));
            }
        }
        Ok(())
    }

    async fn add_session(&mut self, env: Arc<Environment>, mut args: Args) -> Result<(), rpi_protocol::Error> {
        args.session.no_session = true;
        let mut client = launch(env, &args, Audience::Nobody).await?.attach();
        self.problems.extend(client.call(Command::CheckModel).await.err().map(|error| error.message));
        // Its answer waits for the tools of plugins and servers.
        client.call(Command::GetContext).await?;
        let State { model, tools, commands, .. } = client.snapshot().await?.state;
        self.add("Model", model.map(|model| format!("{}/{}", model.provider, model.id)));
        self.add_names("Tools", tools.iter().filter(|tool| tool.active).map(|tool| &tool.name));
        use CommandSource::{Extension, Skill, Template};
        for (title, source) in [("Skills", Skill), ("Templates", Template), ("Commands", Extension)] {
            self.add_names(title, commands.iter().filter(|it| it.source == source).map(|it| &it.name));
        }
        client.call(Command::Close).await?;
        while let Some(event) = client.events.try_next() {
            if let Event::Notice(Notice::Warning(warning)) = event {
                self.problems.push(warning);
            }
        }
        Ok(())
    }
}

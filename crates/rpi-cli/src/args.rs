//! The command line. These declarations are also its help.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use clap::error::{ContextKind, ErrorKind};
use clap::{Parser, ValueEnum, value_parser};
use rpi_extensions::mcp::ServerConfig;
use rpi_protocol::{SandboxMode, ThinkingLevel};

use crate::config::Environment;
use crate::dev::{Dev, DevArgs};
use crate::host::plugins::{ForeignFlag, Preloaded};

pub(crate) const DEFAULT_PORT: u16 = 9800;
/// Flags of several letters after one dash, which clap would read as a cluster.
const LONG_SHORTS: [(&str, &str); 9] = [
    ("-xt", "--exclude-tools"),
    ("-nt", "--no-tools"),
    ("-nbt", "--no-builtin-tools"),
    ("-ns", "--no-skills"),
    ("-np", "--no-prompt-templates"),
    ("-nc", "--no-context-files"),
    ("-ne", "--no-extensions"),
    ("-ed", "--extensions-dir"),
    ("-na", "--no-approve"),
];

/// A coding agent for the terminal. Without -p it opens the interactive interface.
#[derive(Debug, Parser)]
#[command(name = "rpi", version, args_conflicts_with_subcommands = true)]
pub(crate) struct CommandLine {
    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,
    #[command(flatten)]
    pub args: Args,
}

#[derive(Clone, Debug, Parser)]
#[command(version, args_override_self = true, disable_version_flag = true)]
pub(crate) struct Args {
    /// Prompts, sent one after another. @FILE attaches a file to the first
    #[arg(value_name = "PROMPT")]
    pub messages: Vec<String>,
    /// Run the prompts, print the last answer and exit
    #[arg(short, long)]
    pub print: bool,
    /// What goes to stdout
    #[arg(long, value_enum, default_value_t)]
    pub mode: Mode,
    /// Whether each delta event repeats the whole message
    #[arg(long, value_enum, default_value_t, value_name = "SHAPE")]
    pub rpc_message_updates: Updates,
    /// Make the final answer JSON that is valid against the schema in this file
    #[arg(long, value_name = "FILE")]
    pub output_schema: Option<PathBuf>,
    /// The MCP servers that an editor passes
    #[arg(skip)]
    pub mcp_servers: BTreeMap<String, ServerConfig>,
    /// Show tool activity on stderr even when that is not a terminal
    #[arg(long)]
    pub verbose: bool,
    /// Changes nothing, since rpi never looks for updates by itself
    #[arg(long, hide = true)]
    offline: bool,
    /// Print the version
    #[arg(short, long, short_alias = 'V', action = clap::ArgAction::Version)]
    version: (),
    #[command(flatten, next_help_heading = "Model")]
    pub model: ModelArgs,
    #[command(flatten, next_help_heading = "Session")]
    pub session: SessionArgs,
    #[command(flatten, next_help_heading = "Tools and safety")]
    pub tools: ToolArgs,
    #[command(flatten, next_help_heading = "Resources")]
    pub resources: ResourceArgs,
    #[command(flatten, next_help_heading = "Plugins")]
    pub plugins: PluginArgs,
    #[command(flatten, next_help_heading = "Remote")]
    pub remote: RemoteArgs,
    /// A preset, the name of a theme file, or its path
    #[arg(long, help_heading = "Interface")]
    pub theme: Option<String>,
    /// Use the terminal's scrollback, or the whole window with the editor at the bottom
    #[arg(long, value_enum, default_value_t, help_heading = "Interface", value_name = "MODE")]
    pub tui_mode: TuiMode,
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct ModelArgs {
    /// An id or a unique part of one, optionally as provider/id and with :level
    #[arg(long)]
    pub model: Option<String>,
    /// Use this provider; without --model, its default model
    #[arg(long)]
    pub provider: Option<String>,
    /// off, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL")]
    pub thinking: Option<ThinkingLevel>,
    /// The key for the starting model's provider
    #[arg(long, value_name = "KEY")]
    pub api_key: Option<String>,
    /// The address of the starting model's provider
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The models to cycle through
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub models: Option<Vec<String>>,
    /// List the known models, or those that match TEXT
    #[arg(long, num_args = 0..=1, default_missing_value = "", value_name = "TEXT")]
    pub list_models: Option<String>,
    /// The longest wait for a response to start (600)
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    pub timeout: Option<u32>,
    /// The longest silence within a response (300; 0 for no limit)
    #[arg(long, value_name = "SECONDS")]
    pub stream_idle_timeout: Option<u32>,
    /// Stop a run after this many answers, with exit code 4
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub max_turns: Option<u32>,
    /// Stop a run once it has cost this much, with exit code 4
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub max_cost: Option<f64>,
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct SessionArgs {
    /// Continue this folder's latest session
    #[arg(short = 'c', long = "continue")]
    pub latest: bool,
    /// Pick a session to continue
    #[arg(short, long)]
    pub resume: bool,
    /// Continue the session with this id, or in this file
    #[arg(long, value_name = "ID|PATH")]
    pub session: Option<String>,
    /// Continue the session with this id, or start it
    #[arg(long, value_name = "ID")]
    pub session_id: Option<String>,
    /// Continue a copy of a session
    #[arg(long, value_name = "ID|PATH")]
    pub fork: Option<String>,
    /// Keep sessions in this folder
    #[arg(long, value_name = "DIR")]
    pub session_dir: Option<PathBuf>,
    /// Save nothing
    #[arg(long)]
    pub no_session: bool,
    /// Name the session
    #[arg(short, long)]
    pub name: Option<String>,
    /// Write a session as HTML. A second argument names the output, and may end in .md or .jsonl
    #[arg(long, value_name = "ID|PATH")]
    pub export: Option<String>,
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct ToolArgs {
    /// Offer only these tools, of read, write, edit, bash, grep, find, ls, docs, task, powershell and any added ones
    #[arg(short, long, value_delimiter = ',', value_name = "A,B")]
    pub tools: Option<Vec<String>>,
    /// Never offer these tools (-xt)
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub exclude_tools: Vec<String>,
    /// Offer no tools (-nt)
    #[arg(long)]
    pub no_tools: bool,
    /// Offer only added tools (-nbt)
    #[arg(long)]
    pub no_builtin_tools: bool,
    /// Where tools may write: workspace (the default), read-only or off
    #[arg(long, value_name = "MODE", value_parser = sandbox_mode)]
    pub sandbox: Option<SandboxMode>,
    /// Let tools write in this folder too
    #[arg(long, value_name = "DIR")]
    pub allow_write: Vec<PathBuf>,
    /// Ask before every command and file change
    #[arg(long)]
    pub permission_gate: bool,
    /// Trust the project's .rpi folder for this run
    #[arg(short, long, overrides_with = "no_approve")]
    pub approve: bool,
    /// Do not trust it for this run (-na)
    #[arg(long)]
    pub no_approve: bool,
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct ResourceArgs {
    /// Replace the base system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub system_prompt: Option<String>,
    /// Add to the system prompt, in place of APPEND_SYSTEM.md
    #[arg(long, value_name = "TEXT|FILE", allow_hyphen_values = true)]
    pub append_system_prompt: Vec<String>,
    /// Print the system prompt to stderr
    #[arg(long)]
    pub debug_system_prompt: bool,
    /// Load this skill, or folder of skills, too
    #[arg(long, value_name = "PATH")]
    pub skill: Vec<PathBuf>,
    /// Load this template, or folder of templates, too
    #[arg(long, value_name = "PATH")]
    pub prompt_template: Vec<PathBuf>,
    /// Find no skills (-ns)
    #[arg(long)]
    pub no_skills: bool,
    /// Find no templates (-np)
    #[arg(long)]
    pub no_prompt_templates: bool,
    /// Load no AGENTS.md or CLAUDE.md (-nc)
    #[arg(long)]
    pub no_context_files: bool,
    /// Find no theme files
    #[arg(long)]
    pub no_themes: bool,
    /// Load no plugins or MCP servers (-ne)
    #[arg(long)]
    pub no_extensions: bool,
    /// Load no global skills, templates or plugins
    #[arg(long, alias = "package-only")]
    pub project_only: bool,
    /// As --project-only, and load only the plugins that flags name
    #[arg(long)]
    pub local_only: bool,
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct PluginArgs {
    /// Load this plugin too
    #[arg(short, long, value_name = "FILE")]
    pub extension: Vec<PathBuf>,
    /// Load the plugins in this folder too (-ed)
    #[arg(long, value_name = "DIR")]
    pub extensions_dir: Vec<PathBuf>,
    #[arg(skip)]
    pub foreign_flags: Vec<ForeignFlag>,
    #[arg(skip)]
    pub preloaded: Preloaded,
    #[arg(skip)]
    pub dev: Option<Arc<Dev>>,
}

impl SessionArgs {
    /// Forgets which session the flags chose, and chooses this one or a new one.
    pub fn select(&mut self, session: Option<String>) {
        (self.latest, self.session, self.session_id, self.fork) = (false, session, None, None);
    }
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct RemoteArgs {
    /// Hold sessions for clients that have the token which this prints
    #[arg(long, conflicts_with_all = ["connect", "print", "messages"])]
    pub server: bool,
    /// The address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", requires = "server")]
    pub bind: IpAddr,
    /// The port to listen on; 0 takes any free one
    #[arg(long, default_value_t = DEFAULT_PORT, requires = "server")]
    pub port: u16,
    /// Work in a session on that server. Tools, limits and resources are the server's to choose
    #[arg(long, value_name = "HOST:PORT", conflicts_with_all = ["ToolArgs", "ResourceArgs", "PluginArgs", "api_key", "base_url", "session_dir", "max_turns", "max_cost", "timeout", "stream_idle_timeout", "models"])]
    pub connect: Option<String>,
    /// The server's token, else RPI_SERVER_TOKEN. Given to --server, it keeps an earlier token valid
    #[arg(long)]
    token: Option<String>,
    #[arg(skip)]
    pub client_has_prompt: bool,
}

impl RemoteArgs {
    pub fn token<'a>(&'a self, env: &'a Environment) -> Option<&'a str> {
        self.token.as_deref().or_else(|| env.get("RPI_SERVER_TOKEN"))
    }
}

#[derive(Clone, Debug, clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Subcommand {
    /// Save, check or remove a provider's key
    Auth {
        #[command(subcommand)]
        action: crate::auth::Action,
    },
    /// List this folder's sessions
    Sessions {
        /// List those of every folder
        #[arg(long)]
        all: bool,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        /// Look in this folder
        #[arg(long, value_name = "DIR")]
        session_dir: Option<PathBuf>,
    },
    /// Install or upgrade a plugin
    Install(crate::packages::InstallArgs),
    /// Remove a plugin
    Uninstall {
        /// As `rpi extension list` shows it
        name: String,
    },
    /// List or update plugins
    #[command(subcommand)]
    Extension(crate::packages::ExtensionAction),
    /// Link plugins into this project, or pack one for release
    #[command(subcommand)]
    Package(crate::packages::PackageAction),
    /// Update rpi itself
    Update(crate::update::UpdateArgs),
    /// Add, list or remove MCP servers
    Mcp {
        #[command(subcommand)]
        action: McpAction,
    },
    /// Build the plugin in this folder, run with it, and reload it when it changes
    Dev(DevArgs),
    /// As dev, with no other plugin
    DevLocal(DevArgs),
    /// Say whether this folder's .rpi resources may load
    Trust {
        #[arg(value_enum, default_value_t)]
        decision: TrustDecision,
    },
    #[command(flatten)]
    Files(crate::undo::Action),
    /// Show the configuration in force, and whatever failed to load
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// A command of rpi 0.16, whose words must not become prompts
    #[command(hide = true)]
    Events { action: Option<String> },
}

#[derive(Clone, Debug, clap::Subcommand)]
pub(crate) enum McpAction {
    /// Add a server, as in: rpi mcp add files -- npx -y @modelcontextprotocol/server-filesystem .
    Add {
        name: String,
        /// Add it to this project, not to the global file
        #[arg(long)]
        project: bool,
        /// A variable for its process
        #[arg(short, long, value_name = "NAME=VALUE")]
        env: Vec<String>,
        /// A header for its requests
        #[arg(short = 'H', long, value_name = "NAME:VALUE")]
        header: Vec<String>,
        /// Its address, or its command and arguments
        #[arg(required = true)]
        target: Vec<String>,
    },
    /// List the configured servers
    List,
    /// Remove a server
    Remove { name: String },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(crate) enum Mode {
    #[default]
    Text,
    Json,
    Rpc,
    Acp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(crate) enum Updates {
    #[default]
    CompactDeltas,
    Snapshot,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(crate) enum TuiMode {
    #[default]
    Regular,
    Fullscreen,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(crate) enum TrustDecision {
    #[default]
    Yes,
    No,
    Clear,
    Status,
}

impl Args {
    /// Whether a prompt goes out at the start, before anybody can read a warning.
    pub fn has_prompt(&self) -> bool {
        !self.messages.is_empty() || self.remote.client_has_prompt
    }
}

impl CommandLine {
    pub fn read(arguments: impl Iterator<Item = OsString>) -> Result<Self, clap::Error> {
        let mut ended = false;
        let arguments = arguments.map(|argument| {
            ended |= argument == "--";
            let long = LONG_SHORTS.iter().find(|(short, _)| !ended && argument == *short);
            long.map_or(argument, |(_, long)| long.into())
        });
        let (mut arguments, mut foreign): (Vec<_>, _) = (arguments.collect(), Vec::new());
        // No subcommand follows a flag, and describing them to clap takes a third of its time.
        if arguments.get(1).is_none_or(|first| first.as_encoded_bytes().starts_with(b"-"))
            && let Ok(args) = Args::try_parse_from(&arguments)
        {
            return Ok(Self { subcommand: None, args });
        }
        let mut first_error = None;
        loop {
            match Self::try_parse_from(&arguments) {
                Ok(line) if line.subcommand.is_some() => return first_error.map_or(Ok(line), Err),
                Ok(mut line) => {
                    line.args.plugins.foreign_flags = foreign;
                    return Ok(line);
                }
                Err(error) => match take_foreign_flag(&mut arguments, &error) {
                    Some(flag) => {
                        foreign.push(flag);
                        first_error.get_or_insert(error);
                    }
                    None => return Err(error),
                },
            }
        }
    }
}

/// Takes out the long flag that `error` is about, with the next argument as its value unless that is a flag or a file.
fn take_foreign_flag(arguments: &mut Vec<OsString>, error: &clap::Error) -> Option<ForeignFlag> {
    let flag = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument)?.to_string();
    let name = flag.strip_prefix("--").filter(|name| !name.is_empty())?.to_owned();
    let at = arguments.iter().position(|it| it.to_str().and_then(|it| it.split('=').next()) == Some(&flag))?;
    let joined = arguments.remove(at).to_str()?.split_once('=').map(|(_, value)| value.to_owned());
    let takes_next = arguments.get(at).and_then(|next| next.to_str()).is_some_and(|next| !next.starts_with(['-', '@']));
    let text = joined.or_else(|| takes_next.then(|| arguments.remove(at).to_string_lossy().into_owned()));
    Some(ForeignFlag { name, value: text.map_or(true.into(), Into::into), complaint: error.to_string() })
}

fn sandbox_mode(name: &str) -> Result<SandboxMode, String> {
    serde_json::from_value(name.into()).map_err(|_| "use workspace, read-only or off".to_owned())
}

fn dollars(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|amount| *amount > 0.0).ok_or_else(|| "use an amount above 0, such as 2.50".to_owned())
}

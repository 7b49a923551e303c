//! Gives a session its settings, resources and models, from the flags and the user's files.

mod commands;
mod extensions;
mod model;
pub(crate) mod plugins;
mod stderr;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use rpi_agent::{BoxFuture, Rules};
use rpi_ai::{HttpProvider, Network, NetworkConfig};
use rpi_extensions::mcp::Mcp;
use rpi_extensions::plugins::Discovered;
use rpi_harness::resources::Resources;
use rpi_harness::{Connection, Extension, Host, HostReply, Settings, Store, WeakSessionHandle};
use rpi_protocol::{Error, ErrorCode, HostCommand, ModelInfo, Preferences};
use rpi_tools::SandboxConfig;
use serde_json::json;

use crate::args::{Args, Mode};
use crate::config::credentials::Credentials;
use crate::config::models::Models;
use crate::config::resources::{self, Layers};
use crate::config::settings::{Keys, QueueMode, SettingsFile};
use crate::config::themes::{self, ThemeWatch};
use crate::config::{Environment, trust};

const MANUAL: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/manual.rs"));
const BASH_TIMEOUT_SECONDS: u32 = 120;

pub(crate) struct CliHost {
    env: Arc<Environment>,
    args: Args,
    /// Whether a person is at the other end, to be asked about trust and shown a theme.
    interactive: bool,
    pub models: Models,
    pub layers: Layers,
    preferences: Preferences,
    theme_watch: Option<ThemeWatch>,
    /// The MCP servers, and the folder that they were started in.
    mcp: Option<(PathBuf, Arc<Mcp>)>,
    plugins: Option<plugins::Loaded>,
    /// Whether somebody can answer a plugin's questions.
    attended: bool,
    /// Settings that were read in order to find the session, kept so that starting it need not read them again.
    read_ahead: Option<Settings>,
}

impl CliHost {
    pub fn new(env: Arc<Environment>, args: Args, interactive: bool) -> Self {
        Self {
            models: Models::new(env.clone()),
            env,
            args,
            interactive,
            layers: Layers::default(),
            preferences: Preferences::default(),
            theme_watch: None,
            mcp: None,
            plugins: None,
            attended: interactive,
            read_ahead: None,
        }
    }

    /// The settings for the folder that rpi was started in.
    pub fn first_settings(&mut self) -> Result<&Settings, Error> {
        let settings = self.settings(&self.env.cwd.clone())?;
        Ok(self.read_ahead.insert(settings))
    }

    pub fn network(&self) -> Network {
        let (flags, settings, usual) = (&self.args.model, &self.layers.settings, NetworkConfig::default());
        let seconds = |count: u32| Duration::from_secs(count.into());
        let idle = flags.stream_idle_timeout.or(settings.stream_idle_timeout);
        let config = NetworkConfig {
            proxy: settings.http_proxy.clone().filter(|proxy| !proxy.trim().is_empty()),
            response_timeout: flags.timeout.map_or(usual.response_timeout, seconds),
            idle_timeout: idle.map_or(usual.idle_timeout, |count| (count > 0).then(|| seconds(count))),
            keep_alive: settings.http_idle_timeout.map_or(usual.keep_alive, Duration::from_millis),
        };
        self.env.network.get_or_init(|| Network::new(config)).clone()
    }

    fn read_layers(&mut self, cwd: &Path, warnings: &mut Vec<String>) -> Result<rpi_protocol::Trust, Error> {
        let global = SettingsFile::read(&SettingsFile::global_path(&self.env), warnings)?;
        let flags = &self.args.tools;
        let trust =
            trust::assess(&self.env, cwd, (flags.approve || flags.no_approve).then_some(flags.approve), warnings);
        if trust.decision.is_none() && !trust.items.is_empty() && !self.interactive {
            let skipped = trust.items.join("; ");
            warnings.push(format!("This folder is not trusted; run `rpi trust` or pass --approve. Skipped: {skipped}"));
        }
        let trusted = trust.decision == Some(true);
        let project = self.env.project_folder(cwd).filter(|_| trusted);
        let (mut settings, mut project_settings) = (global, SettingsFile::default());
        if let Some(path) = project.as_ref().map(|folder| folder.join("settings.json")).filter(|path| path.exists()) {
            match SettingsFile::read(&path, warnings) {
                Ok(own) => (settings, project_settings) = (settings.with_project(&own, &path, warnings), own),
                Err(error) => warnings.push(error.message),
            }
        }
        self.layers = Layers { cwd: cwd.to_owned(), trusted, project, project_settings, settings };
        Ok(trust)
    }

    fn store(&self) -> Store {
        let (env, flags) = (&self.env, &self.args.session);
        let from_variable = env.get("RPI_CODING_AGENT_SESSION_DIR").map(PathBuf::from);
        let custom = flags.session_dir.clone().or(from_variable).or(self.layers.settings.session_dir.clone());
        Store {
            cwd: self.layers.cwd.clone(),
            root_is_custom: custom.is_some(),
            project_root: self
                .layers
                .project
                .as_ref()
                .map(|folder| folder.join("sessions"))
                .filter(|_| custom.is_none()),
            root: (!flags.no_session)
                .then(|| custom.map_or_else(|| env.agent.join("sessions"), |root| env.resolve(&env.cwd, root))),
        }
    }

    /// The environment of whatever a session starts: ours, without the variables that hold keys.
    fn command_variables(&self) -> Vec<(OsString, OsString)> {
        let mut hidden = self.models.survey_keys();
        hidden.retain(|name| !self.layers.settings.pass_env.as_ref().is_some_and(|passed| passed.contains(name)));
        self.env.variables.iter().filter(|(name, _)| !hidden.iter().any(|it| **it == *name)).cloned().collect()
    }

    fn workspace(&self) -> Result<rpi_tools::Config, Error> {
        let (env, settings, flags) = (&self.env, &self.layers.settings, &self.args.tools);
        let timeout = env.number("RPI_BASH_TIMEOUT")?.unwrap_or(BASH_TIMEOUT_SECONDS);
        let allowed = settings.allow_write.iter().flatten().chain(&flags.allow_write);
        let for_saving = env.clone();
        let sandbox = SandboxConfig {
            mode: flags.sandbox.or(settings.sandbox).unwrap_or_default(),
            allow_write: allowed.map(|folder| env.resolve(&env.cwd, folder)).collect(),
            credential_files: [Credentials::files(env), vec![Models::file(env)]].concat(),
            own_dir: Some(env.root.clone()),
            permission_gate: flags.permission_gate || settings.permission_gate == Some(true),
            save_folder: Some(Arc::new(move |folder| {
                // If it cannot be saved, it holds for this session, and the next one asks again.
                let _ = allow_from_now_on(&for_saving, folder);
            })),
        };
        Ok(rpi_tools::Config {
            cwd: self.layers.cwd.clone(),
            home: env.home.clone(),
            temp_dir: std::env::temp_dir(),
            env: self.command_variables(),
            shell_prefix: settings.shell_command_prefix.clone(),
            bash_timeout: (timeout > 0).then(|| Duration::from_secs(timeout.into())),
            secrets: self.env.secrets.clone(),
            sandbox,
            manual: MANUAL,
        })
    }

    fn theme_folders(&self) -> Vec<PathBuf> {
        let folder = |path: PathBuf| path.parent().filter(|_| path.is_file()).map(Path::to_owned).unwrap_or(path);
        let added = self.discovered().themes.into_iter().map(folder).collect();
        if self.args.resources.no_themes { Vec::new() } else { [self.layers.both(&self.env, "themes"), added].concat() }
    }

    fn discovered(&self) -> Discovered {
        self.plugins.as_ref().map(|loaded| loaded.plugins.discovered()).unwrap_or_default()
    }

    fn read_preferences(&mut self, warnings: &mut Vec<String>) {
        let settings = &self.layers.settings;
        let name = self.args.theme.as_ref().or(settings.theme.as_ref()).filter(|_| self.interactive);
        let theme = name.map(|name| themes::find(name, &self.theme_folders(), &self.env.cwd));
        let theme = theme.and_then(|theme| theme.inspect_err(|error| warnings.push(error.message.clone())).ok());
        self.theme_watch = theme.as_ref().and_then(|theme| ThemeWatch::start(theme.file.as_ref()?));
        let keybindings = settings.keybindings.clone().into_iter().flatten().map(|(action, keys)| match keys {
            Keys::One(key) => (action, vec![key]),
            Keys::Several(keys) => (action, keys),
        });
        self.preferences = Preferences {
            theme,
            keybindings: keybindings.collect(),
            scoped_models: self.args.model.models.clone().or(settings.scoped_models.clone()).unwrap_or_default(),
            double_escape: settings.double_escape_action.unwrap_or_default(),
            hide_thinking: settings.hide_thinking_block == Some(true),
            quiet_startup: settings.quiet_startup == Some(true),
            editor_padding: settings.editor_padding_x,
            autocomplete_rows: settings.autocomplete_max_visible,
        };
    }
}

impl Host for CliHost {
    fn settings(&mut self, cwd: &Path) -> Result<Settings, Error> {
        if let Some(settings) = self.read_ahead.take().filter(|_| cwd == self.layers.cwd) {
            return Ok(settings);
        }
        let mut warnings = self.models.reload()?;
        let trust = self.read_layers(cwd, &mut warnings)?;
        self.read_preferences(&mut warnings);
        let (file, flags) = (&self.layers.settings, &self.args);
        let default_tools =
            file.default_tools.clone().unwrap_or_else(|| Settings::DEFAULT_TOOLS.map(str::to_owned).into());
        let rules = Rules {
            retry: file.retry(),
            secrets: self.env.secrets.clone(),
            max_turns: flags.model.max_turns.or(self.env.number("RPI_MAX_TURNS_PER_RUN")?.filter(|most| *most > 0)),
            max_cost: flags.model.max_cost,
        };
        Ok(Settings {
            store: self.store(),
            workspace: self.workspace()?,
            data_dir: Some(self.env.agent.clone()),
            rules,
            compaction: file.compaction(),
            thinking: file.default_thinking_level.unwrap_or_default(),
            thinking_budgets: file.thinking_budgets.clone().unwrap_or_default(),
            default_tools: if flags.tools.no_builtin_tools { Vec::new() } else { default_tools },
            excluded_tools: flags.tools.exclude_tools.iter().map(|name| name.trim().to_owned()).collect(),
            steer_all: file.steering_mode == Some(QueueMode::All),
            follow_up_all: file.follow_up_mode == Some(QueueMode::All),
            trust,
            preferences: self.preferences.clone(),
            warnings,
        })
    }

    fn resources(&mut self, _: &Path) -> Resources {
        let (flags, Discovered { skills, templates, .. }) = (&self.args.resources, self.discovered());
        let mut resources = resources::load(&self.env, &self.layers, flags);
        skills.iter().filter(|_| !flags.no_skills).for_each(|path| resources.load_skills(path));
        templates.iter().filter(|_| !flags.no_prompt_templates).for_each(|path| resources.load_templates(path));
        resources
    }

    fn extensions(&mut self, session: &WeakSessionHandle) -> Vec<Arc<dyn Extension>> {
        self.load_extensions(session)
    }

    fn may_change_provider(&self) -> bool {
        let Args { model, mode, .. } = &self.args;
        let is_named = model.model.is_some() || model.provider.is_some();
        self.attended && (is_named || *mode != Mode::Rpc && !self.args.has_prompt())
    }

    fn connect(&mut self, pattern: Option<&str>) -> Result<Connection, Error> {
        self.adopt_providers()?;
        let (model, thinking, warning) = match pattern {
            Some(pattern) => self.models.find(pattern, |_| true).map(|(model, level)| (model, level, None))?,
            None => self.default_model()?,
        };
        let (credential, warning) = (self.models.credential(&model)?, warning.or_else(|| self.models.caveat(&model)));
        if let Some(provider) = self.plugins.as_ref().and_then(|it| it.plugins.connect(&model, credential.key.clone()))
        {
            return Ok(Connection { provider, thinking, warning });
        }
        let provider = HttpProvider::new(model, &credential, &self.network());
        let provider = provider.map_err(|error| Error::new(ErrorCode::Config, error.message))?;
        Ok(Connection { provider: Box::new(provider), thinking, warning })
    }

    fn models(&mut self) -> Vec<ModelInfo> {
        // A fault in the files is reported when they are read for the settings.
        let _ = self.adopt_providers();
        self.models.infos()
    }

    fn handle(&mut self, command: HostCommand) -> BoxFuture<'static, Result<HostReply, Error>> {
        self.carry_out(command)
    }

    fn poll_preferences(&mut self, context: &mut Context<'_>) -> Poll<Preferences> {
        let Some(watch) = &mut self.theme_watch else { return Poll::Pending };
        watch.poll_change(context).map(|theme| Preferences { theme: Some(theme), ..self.preferences.clone() })
    }
}

fn allow_from_now_on(env: &Environment, folder: &Path) -> Result<(), Error> {
    let mut folders =
        SettingsFile::read(&SettingsFile::global_path(env), &mut Vec::new())?.allow_write.unwrap_or_default();
    folders.push(folder.to_owned());
    let folders: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
    SettingsFile::save(env, "allowWrite", &json!(folders))
}

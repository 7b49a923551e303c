//! Which plugins a session gets, and the flags that belong to them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rpi_extensions::plugins::{Plugins, Setup, libraries_in};
use rpi_harness::{Extension, WeakSessionHandle};
use rpi_protocol::{Error, Notice};
use serde_json::Value;

use super::CliHost;
use super::stderr::Diversion;
use crate::args::{Args, Mode};
use crate::config::Environment;
use crate::config::resources::packages_in;
use crate::console;
use crate::failure::Failure;

/// A flag that rpi does not know, and a plugin may.
#[derive(Clone, Debug)]
pub(crate) struct ForeignFlag {
    pub name: String,
    pub value: Value,
    /// What to say if none does.
    pub complaint: String,
}

/// The plugins that were loaded to check the flags, for the first session to take over.
#[derive(Clone, Default)]
pub(crate) struct Preloaded(Arc<Mutex<Option<Loaded>>>);

impl std::fmt::Debug for Preloaded {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Preloaded")
    }
}

pub(super) struct Loaded {
    pub plugins: Arc<Plugins>,
    /// What they were loaded from, until a session has them.
    fresh: Option<Vec<PathBuf>>,
    _stderr: Option<Diversion>,
}

/// Fails unless a plugin registers each of the foreign flags.
pub(crate) async fn check_flags(env: &Arc<Environment>, args: &Args) -> Result<(), Failure> {
    let only_lists = args.model.list_models.is_some() || args.session.export.is_some();
    let mut host = CliHost::new(env.clone(), args.clone(), !only_lists && crate::opens_interface(env, args));
    host.first_settings()?;
    let plugins = if args.remote.connect.is_none() { host.start_plugins(is_attended(env, args)).await? } else { None };
    let is_known = |flag: &&ForeignFlag| plugins.as_ref().is_some_and(|plugins| plugins.has_flag(&flag.name));
    if let Some(unknown) = args.plugins.foreign_flags.iter().find(|flag| !is_known(flag)) {
        drop(host);
        plugins.iter().flat_map(|plugins| plugins.early_warnings()).for_each(|warning| console::warn(&warning));
        console::note(unknown.complaint.trim_end());
        return Err(Failure::quiet(2));
    }
    // A server's sessions each have an audience of their own.
    *args.plugins.preloaded.0.lock().unwrap_or_else(PoisonError::into_inner) =
        host.plugins.take().filter(|_| !args.remote.server);
    Ok(())
}

fn is_attended(env: &Environment, args: &Args) -> bool {
    matches!(args.mode, Mode::Rpc | Mode::Acp) || crate::opens_interface(env, args)
}

impl CliHost {
    /// Loads the plugins, if there are any, and waits until they have registered.
    pub async fn start_plugins(&mut self, attended: bool) -> Result<Option<Arc<Plugins>>, Error> {
        self.attended = attended;
        self.plugins = self.args.plugins.preloaded.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        let files = self.plugin_files(&mut Vec::new());
        if self.plugins.is_none() && !files.is_empty() {
            let mut loaded = self.new_plugins();
            loaded.plugins.load(loaded.fresh.insert(files).clone(), self.layers.cwd.clone());
            self.plugins = Some(loaded);
        }
        let Some(plugins) = self.plugins.as_ref().map(|loaded| loaded.plugins.clone()) else { return Ok(None) };
        plugins.settled().await;
        // The settings that were read ahead could not know of these.
        if self.adopt_providers()? || !plugins.discovered().themes.is_empty() {
            self.read_ahead = None;
        }
        Ok(Some(plugins))
    }

    /// Loads the plugins for the sake of their models, where there is no session and no runtime.
    pub fn learn_plugin_models(&mut self) -> Result<(), Failure> {
        let plugins = crate::on_runtime(async || Ok(self.start_plugins(false).await?))?;
        plugins.iter().flat_map(|plugins| plugins.early_warnings()).for_each(|warning| console::warn(&warning));
        Ok(())
    }

    pub(super) fn adopt_providers(&mut self) -> Result<bool, Error> {
        self.models.adopt(self.plugins.as_ref().map(|loaded| loaded.plugins.providers()).unwrap_or_default())
    }

    pub(super) fn load_plugins(&mut self, session: &WeakSessionHandle) -> Option<Arc<dyn Extension>> {
        let mut warnings = Vec::new();
        let files = self.plugin_files(&mut warnings);
        warnings.into_iter().for_each(|warning| session.notify(Notice::Warning(warning)));
        self.args.plugins.dev.iter().for_each(|dev| dev.serve(session));
        if self.plugins.is_none() && !files.is_empty() {
            self.plugins = Some(self.new_plugins());
        }
        let Loaded { plugins, fresh, .. } = self.plugins.as_mut()?;
        plugins.attach(session);
        if fresh.take().as_ref() != Some(&files) {
            plugins.load(files, self.layers.cwd.clone());
        }
        Some(plugins.clone())
    }

    fn new_plugins(&self) -> Loaded {
        let flags = self.args.plugins.foreign_flags.iter().map(|flag| (flag.name.clone(), flag.value.clone()));
        let setup = Setup { flags: flags.collect(), attended: self.attended, drawn: self.interactive };
        let owns_screen = self.interactive && !self.args.remote.server;
        let stderr = owns_screen.then(|| Diversion::start(self.env.agent.join("plugins.log"))).flatten();
        Loaded { plugins: Arc::new(Plugins::new(setup)), fresh: None, _stderr: stderr }
    }

    /// The libraries to load, in order.
    pub fn plugin_files(&self, warnings: &mut Vec<String>) -> Vec<PathBuf> {
        let (env, layers, flags, named) = (&self.env, &self.layers, &self.args.resources, &self.args.plugins);
        if flags.no_extensions {
            return Vec::new();
        }
        let mut declared = |base: &Path, path: &PathBuf| {
            let path = env.resolve(base, path);
            warnings.extend(
                (!path.exists()).then(|| format!("{} does not exist, so no plugins come from it", path.display())),
            );
            path
        };
        let mut places = Vec::new();
        if let Some(project) = layers.project.as_ref().filter(|_| !flags.local_only) {
            places.extend(layers.project_settings.extension_dirs.iter().flatten().map(|it| declared(&layers.cwd, it)));
            places.extend(packages_in(project).iter().chain([project]).map(|folder| folder.join("extensions")));
        }
        if !flags.local_only && !flags.project_only {
            let global = env.agent.join("extensions");
            places.extend(layers.settings.extension_dirs.iter().flatten().map(|it| declared(&global, it)));
            places.push(global);
        }
        let listed: Vec<_> = env.get("RPI_EXTENSIONS_DIR").into_iter().flat_map(std::env::split_paths).collect();
        // An empty item must not stand for the working folder, which nobody has trusted.
        let listed = listed.iter().filter(|path| !path.as_os_str().is_empty());
        places.extend(listed.chain(&named.extensions_dir).map(|it| declared(&env.cwd, it)));
        let mut chosen: Vec<_> = named.extension.iter().map(|it| declared(&env.cwd, it)).collect();
        chosen.extend(named.dev.iter().flat_map(|dev| dev.libraries()));

        let expand = |place: &PathBuf| if place.is_file() { vec![place.clone()] } else { libraries_in(place) };
        let chosen: Vec<_> = chosen.iter().flat_map(expand).collect();
        let mut files: Vec<_> = places.iter().flat_map(expand).collect();
        files.retain(|file| chosen.iter().all(|it| it.file_name() != file.file_name()));
        files.extend(chosen);
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
        files
    }
}

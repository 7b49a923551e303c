//! `rpi dev`: runs the agent with the plugin that is being written, and swaps in each new build of it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::time::Duration;

use notify::{RecursiveMode, Watcher};
use rpi_extensions::install::{Build, Package};
use rpi_harness::WeakSessionHandle;
use rpi_protocol::Notice;
use tokio::runtime::Handle;

use crate::args::CommandLine;
use crate::config::Environment;
use crate::console;
use crate::failure::Failure;

/// An editor's save is several changes.
const QUIET: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct DevArgs {
    /// The package to build, in a workspace that has several plugins
    #[arg(short = 'P', long, value_name = "NAME")]
    package: Option<String>,
    /// Build with optimisation
    #[arg(long)]
    release: bool,
    /// Build again only on /reload
    #[arg(long)]
    no_watch: bool,
    /// Flags and prompts for the agent
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "ARGS")]
    rest: Vec<OsString>,
}

pub(crate) struct Dev {
    package: Package,
    release: bool,
    /// Holds a copy of each build, since a path that was loaded once cannot be loaded anew.
    folder: PathBuf,
    rebuild: mpsc::Sender<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    libraries: Vec<PathBuf>,
    session: Option<(WeakSessionHandle, Handle)>,
    /// The next reload is one that a build asked for.
    swapping: bool,
}

impl std::fmt::Debug for Dev {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.package.name)
    }
}

pub(crate) fn run(env: &Environment, mut flags: DevArgs, local_only: bool) -> Result<(), Failure> {
    let rest = flags.take_rest();
    let mut line = CommandLine::read(["rpi".into()].into_iter().chain(rest)).map_err(|error| crate::refuse(&error))?;
    let args = &mut line.args;
    args.resources.local_only |= local_only;
    let package = match Package::at(&env.cwd, flags.package.as_deref()) {
        Ok(package) => package,
        Err(why) if flags.package.is_some() => return Err(Failure::usage(why)),
        Err(why) => {
            console::warn(&format!("{why}. Running without plugins."));
            args.resources.no_extensions = true;
            return crate::dispatch(line);
        }
    };
    let copies =
        std::fs::create_dir_all(&env.agent).and_then(|()| tempfile::TempDir::with_prefix_in("dev-", &env.agent));
    let copies = copies.map_err(|error| Failure::new(format!("cannot write in {}: {error}", env.agent.display())))?;
    let (rebuild, requests) = mpsc::channel();
    let _watcher = (!flags.no_watch).then(|| watch(&package.folder, rebuild.clone())).transpose()?;
    console::note(&format!("Building {}…", package.name));
    let dev =
        Dev { package, release: flags.release, folder: copies.path().to_owned(), rebuild, state: Mutex::default() };
    dev.build().map_err(Failure::new)?;
    let dev = Arc::downgrade(args.plugins.dev.insert(Arc::new(dev)));
    std::thread::spawn(move || keep_building(&dev, &requests));
    crate::dispatch(line)
}

impl DevArgs {
    /// The agent's arguments. Any of our own that stand among them are taken out.
    fn take_rest(&mut self) -> Vec<OsString> {
        let (mut given, mut rest) = (std::mem::take(&mut self.rest).into_iter(), Vec::new());
        while let Some(argument) = given.next() {
            match argument.to_str() {
                Some("--") => rest.extend(&mut given),
                Some("--release") => self.release = true,
                Some("--no-watch") => self.no_watch = true,
                Some("-P" | "--package") => self.package = given.next().and_then(|name| name.into_string().ok()),
                _ => rest.push(argument),
            }
        }
        rest
    }
}

fn watch(folder: &Path, rebuild: mpsc::Sender<()>) -> Result<impl Watcher + use<>, Failure> {
    let is_source = |path: &PathBuf| path.extension().is_some_and(|end| end == "rs" || end == "toml" || end == "json");
    let on_event = move |event: notify::Result<notify::Event>| {
        if event.is_ok_and(|event| !event.kind.is_access() && event.paths.iter().any(is_source)) {
            let _ = rebuild.send(());
        }
    };
    let watcher = notify::recommended_watcher(on_event).and_then(|mut watcher| {
        watcher.watch(folder, RecursiveMode::NonRecursive)?;
        let sources = Some(folder.join("src")).filter(|it| it.is_dir());
        sources.map_or(Ok(()), |it| watcher.watch(&it, RecursiveMode::Recursive)).map(|()| watcher)
    });
    watcher.map_err(|error| Failure::new(format!("cannot watch {}: {error}. Use --no-watch", folder.display())))
}

fn keep_building(dev: &Weak<Dev>, requests: &mpsc::Receiver<()>) {
    while requests.recv().is_ok() {
        while requests.recv_timeout(QUIET).is_ok() {}
        let Some(dev) = dev.upgrade() else { return };
        let (built, name) = (dev.build(), &dev.package.name);
        let Some((session, runtime)) = dev.state().session.clone() else { continue };
        match built {
            Ok(false) => {}
            Ok(true) => {
                dev.state().swapping = true;
                runtime.block_on(session.reload_when_idle());
                session.notify(Notice::Info(format!("Loaded the new build of {name}.")));
            }
            Err(why) => session.notify(Notice::Warning(format!("{why}\nThe last good build of {name} stays loaded."))),
        }
    }
}

impl Dev {
    /// The copies of the last good build.
    pub fn libraries(&self) -> Vec<PathBuf> {
        self.state().libraries.clone()
    }

    /// Called when `session` loads its plugins. If the user asked for that, it is a request to build.
    pub fn serve(&self, session: &WeakSessionHandle) {
        let mut state = self.state();
        let is_reload = state.session.replace((session.clone(), Handle::current())).is_some();
        if !std::mem::take(&mut state.swapping) && is_reload {
            let _ = self.rebuild.send(());
        }
    }

    /// Returns whether the result is new.
    fn build(&self) -> Result<bool, String> {
        let built = self.package.build(Build { release: self.release, locked: false, show_progress: false })?;
        let contents = |files: &[PathBuf]| files.iter().map(|file| std::fs::read(file).ok()).collect::<Vec<_>>();
        if contents(&built) == contents(&self.libraries()) {
            return Ok(false);
        }
        let folder = self.folder.join(rpi_agent::new_id());
        let copy = |file: &PathBuf| {
            let copy = folder.join(file.file_name().unwrap_or_default());
            std::fs::create_dir_all(&folder).and_then(|()| std::fs::copy(file, &copy)).map(|_| copy)
        };
        let copies = built.iter().map(copy).collect::<Result<_, _>>();
        self.state().libraries = copies.map_err(|error| format!("cannot copy the build: {error}"))?;
        Ok(true)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

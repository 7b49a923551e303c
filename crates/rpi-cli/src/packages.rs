//! `rpi install`, `uninstall`, `extension` and `package`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use rpi_ai::{Network, NetworkConfig};
use rpi_extensions::install::{
    Build, Hosts, Installed, Installer, Kind, Link, Package, ProjectPackages, Record, Release, Repository, Route,
};
use rpi_extensions::plugins::libraries_in;

use crate::config::settings::SettingsFile;
use crate::config::{Environment, trust};
use crate::console;
use crate::failure::Failure;

#[derive(Clone, Debug, Args)]
pub(crate) struct InstallArgs {
    /// The plugin's crate
    #[arg(required_unless_present = "path")]
    name: Option<String>,
    /// An exact version; with --build, a Cargo requirement
    #[arg(short = 'V', long, conflicts_with = "path")]
    version: Option<String>,
    /// Take its releases from this repository, now and for updates
    #[arg(long, value_name = "OWNER/REPO", value_parser = Repository::parse, conflicts_with = "compiled")]
    github: Option<Repository>,
    /// Compile it from the Cargo registry
    #[arg(long, group = "compiled")]
    build: bool,
    /// Compile it from this folder
    #[arg(long, value_name = "DIR", group = "compiled")]
    path: Option<PathBuf>,
    /// Compile with its own lock file
    #[arg(long, requires = "compiled")]
    locked: bool,
    /// Reinstall, or downgrade
    #[arg(short, long)]
    force: bool,
}

#[derive(Clone, Debug, Subcommand)]
pub(crate) enum ExtensionAction {
    /// List the installed plugins, and this project's
    List,
    /// Update this project's plugins and the installed ones, or just one
    Update(UpdateArgs),
}

#[derive(Clone, Debug, Subcommand)]
pub(crate) enum PackageAction {
    /// Build a plugin and copy it into this project
    Link {
        /// Its name in the project, if not the crate's
        name: Option<String>,
        /// The same as NAME
        #[arg(long = "name", value_name = "NAME", conflicts_with = "name")]
        named: Option<String>,
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        build: BuildArgs,
        /// Replace a package of the same name
        #[arg(short, long)]
        force: bool,
    },
    /// List this project's packages
    List,
    /// Remove one from this project
    Unlink { name: String },
    /// The same as `rpi extension update`
    Update(UpdateArgs),
    /// Build a plugin, and write its archive and manifest for a release
    Pack {
        #[command(flatten)]
        source: Source,
        /// The repository of the release, if Cargo.toml names none
        #[arg(long, value_name = "OWNER/REPO")]
        github: Option<String>,
        /// Where to write them
        #[arg(long, value_name = "DIR", default_value = "dist")]
        out: PathBuf,
    },
}

#[derive(Clone, Debug, Args)]
pub(crate) struct Source {
    /// The crate's folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    path: PathBuf,
    /// Which crate of a workspace
    #[arg(short = 'P', long)]
    package: Option<String>,
}

#[derive(Clone, Debug, Args)]
pub(crate) struct UpdateArgs {
    /// Update only this one
    name: Option<String>,
    #[command(flatten)]
    build: BuildArgs,
}

#[derive(Clone, Copy, Debug, Default, Args)]
pub(crate) struct BuildArgs {
    /// Build without optimisation
    #[arg(long)]
    debug: bool,
    /// Build with the crate's own lock file
    #[arg(long)]
    locked: bool,
}

impl From<BuildArgs> for Build {
    fn from(flags: BuildArgs) -> Self {
        Self { release: !flags.debug, locked: flags.locked, show_progress: true }
    }
}

/// The registry and GitHub, or the mirrors that the global settings name.
pub(crate) fn hosts(env: &Environment) -> Result<Hosts, Failure> {
    let settings = SettingsFile::read(&SettingsFile::global_path(env), &mut Vec::new())?;
    let public = Hosts::new(Network::new(NetworkConfig { proxy: settings.http_proxy, ..NetworkConfig::default() }));
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style);
    Ok(Hosts {
        registry: settings.registry_url.unwrap_or(public.registry),
        github: settings.github_url.unwrap_or(public.github),
        github_api: settings.github_api_url.unwrap_or(public.github_api),
        network: public.network,
        offline: env.is_on("RPI_OFFLINE"),
        progress: Box::new(move |done, total| {
            bar.set_length(total);
            bar.set_position(done);
            if done == total {
                bar.finish_and_clear();
                bar.reset();
            }
        }),
    })
}

pub(crate) async fn install(env: &Environment, flags: InstallArgs) -> Result<(), Failure> {
    let route = match flags.path {
        Some(folder) => Route::Folder(folder),
        None if flags.build => Route::Registry,
        None => Route::Prebuilt(flags.github),
    };
    let (hosts, build) = (hosts(env)?, BuildArgs { debug: false, locked: flags.locked }.into());
    let installer = Installer { agent_folder: &env.agent, hosts: &hosts, force: flags.force, build };
    report(installer.install(flags.name.as_deref(), flags.version.as_deref(), route).await.map_err(Failure::new)?)
}

pub(crate) fn uninstall(env: &Environment, name: &str) -> Result<(), Failure> {
    let removed = installer(env, &hosts(env)?, BuildArgs::default()).uninstall(name).map_err(Failure::new)?;
    console::print(&if removed { format!("Removed {name}.") } else { format!("{name} is not installed.") })
}

pub(crate) async fn extension(env: &Environment, action: ExtensionAction) -> Result<(), Failure> {
    match action {
        ExtensionAction::List => list(env),
        ExtensionAction::Update(flags) => update(env, flags).await,
    }
}

fn list(env: &Environment) -> Result<(), Failure> {
    let records = installer(env, &hosts(env)?, BuildArgs::default()).list().map_err(Failure::new)?;
    let owned: Vec<_> = records.iter().flat_map(Record::files).collect();
    let by_hand = libraries_in(&env.agent.join("extensions")).into_iter().filter_map(|path| {
        let name = path.file_name()?.to_string_lossy().into_owned();
        (!owned.contains(&name)).then(|| [name, "-".to_owned(), "global".to_owned(), "copied by hand".to_owned()])
    });
    let global = records
        .into_iter()
        .map(|it| [it.name, it.version, "global".to_owned(), it.source.unwrap_or_else(|| "registry".to_owned())]);
    let own =
        links(env)?.into_iter().map(|it| [it.name, it.version, "project".to_owned(), it.source.display().to_string()]);
    let rows: Vec<_> = own.chain(global).chain(by_hand).collect();
    console::print(&if rows.is_empty() { "No plugins are installed.".to_owned() } else { console::table(&rows) })
}

pub(crate) async fn package(env: &Environment, action: PackageAction) -> Result<(), Failure> {
    let find = |source: Source| Package::at(&source.path, source.package.as_deref()).map_err(Failure::new);
    match action {
        PackageAction::Update(flags) => update(env, flags).await,
        PackageAction::Link { name, named, source, build, force } => {
            link(env, &find(source)?, name.or(named).as_deref(), force, build)
        }
        PackageAction::Unlink { name } => {
            trust::keeping(env, || ProjectPackages(&project(env)?).unlink(&name).map_err(Failure::new))?;
            console::print(&format!("Removed {name}."))
        }
        PackageAction::List => {
            let lines: String = links(env)?
                .iter()
                .map(|it| format!("{} {} [{}]\n", it.name, it.version, it.source.display()))
                .collect();
            console::print(if lines.is_empty() { "no project packages" } else { &lines })
        }
        PackageAction::Pack { source, github, out } => {
            console::print(&pack(&find(source)?, github, &out).map_err(Failure::new)?)
        }
    }
}

/// Returns what to do next.
fn pack(package: &Package, github: Option<String>, out: &Path) -> Result<String, String> {
    let repository = github.or(package.repository.clone()).ok_or("Cargo.toml names no repository; pass --github")?;
    let (repository, commit) = (Repository::parse(&repository)?, Package::commit(&package.folder)?);
    let release =
        Release { kind: Kind::Plugin, name: package.name.clone(), version: package.version.clone(), repository };
    let built = package.build(BuildArgs::default().into())?;
    let [archive, manifest] = release.pack(built.first().ok_or("no library was built")?, &commit, out)?;
    Ok(format!("Attach these to a release tagged {}:\n{}\n{}", release.tag(), archive.display(), manifest.display()))
}

/// Goes on past a failure, and reports it at the end.
async fn update(env: &Environment, UpdateArgs { name, build }: UpdateArgs) -> Result<(), Failure> {
    let (hosts, is_wanted) = (hosts(env)?, |candidate: &str| name.as_ref().is_none_or(|name| name == candidate));
    let (installer, mut results) = (installer(env, &hosts, build), Vec::new());
    for old in links(env)?.into_iter().filter(|link| is_wanted(&link.name)) {
        // Building runs the project's code.
        let package = if trust::is_given(env) {
            Package::at(&old.source, old.cargo_package.as_deref())
        } else {
            Err(format!("{} is not built, as this folder is not trusted; run `rpi trust`", old.name))
        };
        results
            .push(package.map_err(Failure::new).and_then(|package| link(env, &package, Some(&old.name), true, build)));
    }
    for old in installer.list().map_err(Failure::new)?.into_iter().filter(|record| is_wanted(&record.name)) {
        results.push(match old.route() {
            Some(route) => installer.install(Some(&old.name), None, route).await.map_err(Failure::new).and_then(report),
            None => console::print(&format!("Skipped {}, which was installed from a folder.", old.name)),
        });
    }
    if results.is_empty() {
        return name.map_or_else(
            || console::print("No plugins are installed."),
            |name| Err(Failure::new(format!("{name} is not installed"))),
        );
    }
    let failed = results.into_iter().filter_map(Result::err).map(Failure::report).count();
    if failed == 0 { Ok(()) } else { Err(Failure::quiet(1)) }
}

fn link(
    env: &Environment,
    package: &Package,
    name: Option<&str>,
    force: bool,
    build: BuildArgs,
) -> Result<(), Failure> {
    let link = trust::keeping(env, || {
        ProjectPackages(&project(env)?).link(package, name, force, build.into()).map_err(Failure::new)
    })?;
    let caveat = if trust::is_given(env) { "" } else { " It loads once you run `rpi trust`." };
    console::print(&format!("Linked {} {}.{caveat}", link.name, link.version))
}

fn links(env: &Environment) -> Result<Vec<Link>, Failure> {
    env.project_folder(&env.cwd).map_or(Ok(Vec::new()), |folder| ProjectPackages(&folder).list().map_err(Failure::new))
}

fn project(env: &Environment) -> Result<PathBuf, Failure> {
    env.project_folder(&env.cwd).ok_or_else(|| Failure::usage("the home folder is no project"))
}

fn installer<'a>(env: &'a Environment, hosts: &'a Hosts, build: BuildArgs) -> Installer<'a> {
    Installer { agent_folder: &env.agent, hosts, force: false, build: build.into() }
}

fn report(installed: Installed) -> Result<(), Failure> {
    console::print(&match installed {
        Installed::Now(record) => format!("Installed {} {}.", record.name, record.version),
        Installed::Already(record) => {
            format!("{} {} is installed already; --force reinstalls it.", record.name, record.version)
        }
    })
}

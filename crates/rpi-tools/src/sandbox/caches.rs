//! The build caches that commands may write. None is a folder of programs on the `PATH`, or of configuration.

use std::fs;
use std::path::PathBuf;

use self::Base::{Cache, Data, Home, Variable};
use crate::Config;

/// The programs that use them, where they lie, and their names. Those of folders end in `/`.
const CACHES: &[(&[&str], Base, &[&str])] = &[
    (&["cargo"], Variable("CARGO_HOME", ".cargo"), &["registry/", "git/", ".package-cache", ".package-cache-mutate"]),
    (&["sccache"], Cache, &["sccache/"]),
    (&["ccache"], Cache, &["ccache/"]),
    (&["npm", "npx"], Home, &[".npm/"]),
    (&["npm", "node-gyp"], Cache, &["node-gyp/"]),
    (&["pnpm"], Data, &["pnpm/store/"]),
    (&["pnpm"], Cache, &["pnpm/", "node/corepack/"]),
    (&["yarn"], Cache, &["yarn/", "node/corepack/"]),
    (&["yarn"], Home, &[".yarn/berry/"]),
    (&["bun", "bunx"], Home, &[".bun/install/cache/"]),
    (&["deno"], Cache, &["deno/"]),
    (&["pip", "pip3"], Cache, &["pip/"]),
    (&["uv", "uvx"], Cache, &["uv/"]),
    (&["poetry"], Cache, &["pypoetry/"]),
    (&["pre-commit"], Home, &[".cache/pre-commit/"]),
    (&["go"], Variable("GOPATH", "go"), &["pkg/"]),
    (&["go"], Cache, &["go-build/"]),
    (&["golangci-lint"], Cache, &["golangci-lint/"]),
    (&["mvn", "mvnw"], Home, &[".m2/repository/", ".m2/wrapper/"]),
    (
        &["gradle", "gradlew"],
        Variable("GRADLE_USER_HOME", ".gradle"),
        &["caches/", "daemon/", "native/", "wrapper/", ".tmp/"],
    ),
    (&["dotnet"], Home, &[".nuget/packages/"]),
    (&["composer"], Cache, &["composer/"]),
    (&["zig"], Home, &[".cache/zig/"]),
];

enum Base {
    Home,
    Cache,
    Data,
    /// A variable, and the folder in the home that stands in for it.
    Variable(&'static str, &'static str),
}

impl Base {
    fn folder(&self, config: &Config) -> Option<PathBuf> {
        let (variable, default) = match self {
            Home => return config.home.clone(),
            Cache => ("XDG_CACHE_HOME", if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" }),
            Data => ("XDG_DATA_HOME", if cfg!(target_os = "macos") { "Library" } else { ".local/share" }),
            Variable(variable, default) => (*variable, *default),
        };
        let given = config.variable(variable).and_then(|value| std::env::split_paths(value).next());
        given.filter(|folder| folder.is_absolute()).or_else(|| Some(config.home.as_ref()?.join(default)))
    }
}

pub fn all(config: &Config) -> impl Iterator<Item = PathBuf> {
    let rows = CACHES.iter().filter_map(|(_, base, names)| Some((base.folder(config)?, names)));
    let moved = ["CARGO_TARGET_DIR", "GOCACHE", "GOMODCACHE", "npm_config_cache", "PIP_CACHE_DIR", "UV_CACHE_DIR"];
    let moved = moved.into_iter().filter_map(|name| config.variable(name)).map(PathBuf::from);
    let is_below_home = |folder: &PathBuf| !config.home.as_ref().is_some_and(|home| home.starts_with(folder));
    rows.flat_map(|(folder, names)| names.iter().map(move |name| folder.join(name)))
        .chain(moved.filter(|folder| folder.is_absolute()).filter(is_below_home))
}

/// Creates the caches of the programs that `command` names, since inside the sandbox they could not. Returns
/// whether it created any.
pub fn create_for(config: &Config, command: &str) -> bool {
    let mut created = false;
    let words: Vec<_> = command.split(|character: char| !character.is_alphanumeric() && character != '-').collect();
    // Where it is not installed, `go` is only a word.
    let is_run = |name: &&str| words.contains(name) && (*name != "go" || config.find_program(name).is_some());
    for (_, base, names) in CACHES.iter().filter(|(programs, ..)| programs.iter().any(is_run)) {
        let Some(folder) = base.folder(config) else { continue };
        for (name, path) in names.iter().map(|name| (name, folder.join(name))).filter(|(_, path)| !path.exists()) {
            // If this fails, the program will say what it lacks.
            created |=
                if name.ends_with('/') { fs::create_dir_all(path) } else { fs::File::create_new(path).map(drop) }
                    .is_ok();
        }
    }
    created
}

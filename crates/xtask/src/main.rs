//! `cargo xtask dist OWNER/REPO` builds a release that updates from that repository, and packs it in `target/dist`.

use std::path::Path;
use std::process::{Command, ExitCode};

use rpi_extensions::install::{Kind, Package, Release, Repository};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match &arguments[..] {
        [task, repository] if task == "dist" => dist(repository),
        _ => Err("usage: cargo xtask dist OWNER/REPO".to_owned()),
    };
    result.inspect_err(|problem| eprintln!("{problem}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn dist(repository: &str) -> Result<(), String> {
    let (root, repository) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), Repository::parse(repository)?);
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--release", "--locked", "--package", "rpi-cli", "--target-dir", "target"]);
    let status =
        build.current_dir(&root).env("RPI_REPOSITORY", repository.url()).status().map_err(|error| error.to_string())?;
    if !status.success() {
        return Err("the build failed".to_owned());
    }
    let version = env!("CARGO_PKG_VERSION").parse().expect("Cargo checks it");
    let release = Release { kind: Kind::Program, name: "rpi-cli".to_owned(), version, repository };
    let executable = root.join(format!("target/release/rpi{}", std::env::consts::EXE_SUFFIX));
    for path in release.pack(&executable, &Package::commit(&root)?, &root.join("target/dist"))? {
        println!("{}", path.display());
    }
    Ok(())
}

//! Installing plugins and updating rpi, from a mirror on loopback.

use std::collections::BTreeMap;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use rpi_extensions::install::{Hosts, Kind, Release, Repository, SelfUpdate, TARGET, Updated};
use serde_json::{Value, json};

use crate::support::{Output, Running, Scratch};

/// Plays the registry and GitHub. A file that starts with `CUT` is sent short.
#[derive(Clone)]
struct Mirror {
    url: String,
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
}

impl Mirror {
    fn start(scratch: &Scratch) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = Self { url: format!("http://{}", listener.local_addr().unwrap()), files: Arc::default() };
        scratch.settings(json!({ "registryUrl": mirror.url, "githubUrl": mirror.url, "githubApiUrl": mirror.url }));
        let files = mirror.files.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                // Downloads are redirected, as GitHub's are.
                let (status, body) = match files.lock().unwrap().get(path.trim_start_matches("/cdn")) {
                    Some(_) if path.starts_with("/me/") => (format!("302 X\r\nlocation: /cdn{path}"), Vec::new()),
                    Some(body) => ("200 X".to_owned(), body.clone()),
                    None => ("404 X".to_owned(), Vec::new()),
                };
                let length = body.len() + usize::from(body.starts_with(b"CUT"));
                let _ = socket.write_all(
                    &[
                        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")
                            .as_bytes(),
                        &body,
                    ]
                    .concat(),
                );
            }
        });
        mirror
    }

    fn put(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.files.lock().unwrap().insert(path.to_owned(), body.into());
    }

    fn list(&self, name: &str, repository: &str, versions: &[&str]) {
        let versions: Value =
            versions.iter().map(|it| json!({ "num": it.trim_end_matches('!'), "yanked": it.ends_with('!') })).collect();
        self.put(
            &format!("/api/v1/crates/{name}"),
            json!({ "crate": { "repository": repository }, "versions": versions }).to_string(),
        );
    }

    /// Publishes `file` in `me/tools`, after `tamper` has had the archive and the manifest.
    fn publish(&self, name: &str, version: &str, file: &Path, tamper: impl FnOnce(&mut Vec<u8>, &mut Value)) {
        let (kind, folder) =
            (if name == "rpi-cli" { Kind::Program } else { Kind::Plugin }, tempfile::tempdir().unwrap());
        let release = Release {
            kind,
            name: name.to_owned(),
            version: version.parse().unwrap(),
            repository: Repository::parse("me/tools").unwrap(),
        };
        let paths = release.pack(file, &"a".repeat(40), folder.path()).unwrap();
        let (mut archive, mut manifest) = (
            std::fs::read(&paths[0]).unwrap(),
            serde_json::from_slice::<Value>(&std::fs::read(&paths[1]).unwrap()).unwrap(),
        );
        let place = format!("/me/tools/releases/download/{}", manifest["tag"].as_str().unwrap());
        tamper(&mut archive, &mut manifest);
        for (path, body) in paths.iter().zip([archive, manifest.to_string().into()]) {
            self.put(&format!("{place}/{}", path.file_name().unwrap().to_str().unwrap()), body);
        }
    }
}

fn library_name() -> String {
    format!("{DLL_PREFIX}demo{DLL_SUFFIX}")
}

/// A library's header, which is all that the installer looks at, and then `mark`.
fn library(scratch: &Scratch, mark: &str) -> PathBuf {
    let mut header = std::fs::read(std::env::current_exe().unwrap()).unwrap()[..32].to_vec();
    if cfg!(target_os = "macos") {
        header[12] = 6;
    }
    scratch.write(scratch.temp.join(library_name()), [&header, mark.as_bytes()].concat())
}

/// `PATH`, led by the toolchain that built this test.
pub fn with_toolchain() -> String {
    format!("{}:{}", Path::new(env!("CARGO")).parent().unwrap().display(), std::env::var("PATH").unwrap())
}

/// Online, and with Cargo.
#[track_caller]
fn rpi(scratch: &Scratch, arguments: &[&str]) -> Output {
    Running::start(scratch.command(arguments).env_remove("RPI_OFFLINE").env("PATH", with_toolchain())).finish()
}

/// Every file of the plugins' folder, and the record.
fn state(scratch: &Scratch) -> BTreeMap<PathBuf, Vec<u8>> {
    let agent = scratch.home.join(".rpi/agent");
    let files = agent.join("extensions").read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    files
        .chain([agent.join("native-packages.json")])
        .filter_map(|path| Some((path.clone(), std::fs::read(path).ok()?)))
        .collect()
}

fn installed(scratch: &Scratch) -> String {
    let library = std::fs::read(scratch.home.join(".rpi/agent/extensions").join(library_name())).unwrap();
    String::from_utf8(library[32..].to_vec()).unwrap()
}

#[test]
fn prebuilt_plugins_are_installed_skipped_upgraded_and_removed() {
    let scratch = Scratch::new();
    let mirror = Mirror::start(&scratch);
    ["1.0.0", "1.1.0"]
        .into_iter()
        .for_each(|version| mirror.publish("demo", version, &library(&scratch, version), |_, _| {}));
    mirror.list("demo", "https://github.com/Me/Tools", &["0.9.0", "1.0.0", "1.1.0", "1.2.0!", "2.0.0-rc.1"]);
    rpi(&scratch, &["install", "demo", "--version", "0.9.0"]).fails(1, "no prebuilt release; --build");
    rpi(&scratch, &["install", "demo", "--version", "1.2.0"]).fails(1, "yanked");
    rpi(&scratch, &["install", "demo", "--version", "1.0.0"]).ok();
    assert!(rpi(&scratch, &["install", "demo", "-V", "1.0.0"]).ok().stdout.contains("installed already"));
    rpi(&scratch, &["extension", "update"]).ok();
    assert_eq!(installed(&scratch), "1.1.0");
    let records: Value = scratch.read(scratch.home.join(".rpi/agent/native-packages.json")).parse().unwrap();
    assert_eq!(
        json!([records[0]["source"], records[0]["artifacts"], records[0]["prebuilt"]["target"]]),
        json!(["prebuilt:https://github.com/me/tools", [library_name()], TARGET])
    );

    rpi(&scratch, &["install", "demo", "--version", "1.0.0"]).fails(1, "--force downgrades");
    rpi(&scratch, &["install", "demo", "--version", "1.0.0", "--force"]).ok();
    assert!(
        installed(&scratch) == "1.0.0"
            && rpi(&scratch, &["extension", "list"]).ok().stdout.starts_with("demo  1.0.0  global")
    );
    mirror.list("demo", "https://github.com/other/tools", &["3.0.0"]);
    rpi(&scratch, &["package", "update", "demo"]).fails(1, "now names another repository");
    scratch.run(&["install", "demo"]).fails(1, "offline");
    rpi(&scratch, &["uninstall", "demo"]).ok();
    assert!(state(&scratch).is_empty());
    rpi(&scratch, &["uninstall", "demo"]).ok();
    rpi(&scratch, &["extension", "update", "demo"]).fails(1, "not installed");
}

#[test]
fn a_chosen_repository_needs_no_registry_and_is_remembered() {
    let scratch = Scratch::new();
    let mirror = Mirror::start(&scratch);
    ["1.0.0", "1.1.0"]
        .into_iter()
        .for_each(|version| mirror.publish("demo", version, &library(&scratch, version), |_, _| {}));
    mirror.put(
        "/repos/me/tools/git/matching-refs/tags/demo-v",
        json!([{ "ref": "refs/tags/demo-v1.1.0" }, { "ref": "refs/tags/demo-vx" }]).to_string(),
    );
    scratch.global(&format!("extensions/{}", library_name()), "mine");
    let install = ["install", "demo", "--github", "me/tools", "--version", "1.0.0"];
    assert!(rpi(&scratch, &["extension", "list"]).ok().stdout.contains("copied by hand"));
    rpi(&scratch, &install).fails(1, "belongs to no package");
    rpi(&scratch, &[&install[..], &["-f"]].concat()).ok();
    rpi(&scratch, &["extension", "update", "demo"]).ok();
    assert_eq!(installed(&scratch), "1.1.0");
    mirror.publish("rival", "1.0.0", &library(&scratch, "rival"), |_, _| {});
    rpi(&scratch, &["install", "rival", "--github", "me/tools", "-V", "1.0.0", "-f"]).fails(1, "belongs to demo");
}

/// Replaces the archive with one that holds this entry, and makes the manifest agree.
fn with_entry(archive: &mut Vec<u8>, manifest: &mut Value, name: &str, kind: tar::EntryType) {
    let mut header = tar::Header::new_old();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(0);
    header.set_cksum();
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    builder.append(&header, &[][..]).unwrap();
    *archive = builder.into_inner().unwrap().finish().unwrap();
    vouch_for(archive, manifest);
}

fn vouch_for(archive: &[u8], manifest: &mut Value) {
    let hash: String = ring::digest::digest(&ring::digest::SHA256, archive)
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    (manifest["targets"][TARGET]["size"], manifest["targets"][TARGET]["sha256"]) = (archive.len().into(), hash.into());
}

#[test]
fn a_zip_archive_is_installed() {
    let scratch = Scratch::new();
    let (mirror, file) = (Mirror::start(&scratch), library(&scratch, "zipped"));
    mirror.publish("demo", "1.0.0", &file, |archive, manifest| {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        zip.start_file(library_name(), zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&std::fs::read(&file).unwrap()).unwrap();
        *archive = zip.finish().unwrap().into_inner();
        manifest["targets"][TARGET]["format"] = "zip".into();
        vouch_for(archive, manifest);
    });
    rpi(&scratch, &["install", "demo", "--github", "me/tools", "--version", "1.0.0"]).ok();
    assert_eq!(installed(&scratch), "zipped");
}

#[test]
fn every_failure_leaves_what_was_there() {
    let scratch = Scratch::new();
    let mirror = Mirror::start(&scratch);
    let install = |version| rpi(&scratch, &["install", "demo", "--github", "me/tools", "--version", version]);
    mirror.publish("demo", "1.0.0", &library(&scratch, "old"), |_, _| {});
    install("1.0.0").ok();
    let before = state(&scratch);
    type Tamper = fn(&mut Vec<u8>, &mut Value);
    let cases: [(Tamper, _); 12] = [
        (|archive, _| archive.push(0), "its size is over"),
        (|archive, _| archive.truncate(20), "size or hash"),
        (|archive, _| archive[20] ^= 1, "size or hash"),
        (|archive, _| *archive = b"CUT".to_vec(), "cannot download"),
        (|_, manifest| manifest["targets"][TARGET]["library"]["sha256"] = "0".into(), "the hash of"),
        (
            |_, manifest| manifest["targets"][TARGET]["library"]["path"] = format!("../x{DLL_SUFFIX}").into(),
            "no acceptable file",
        ),
        (
            |_, manifest| manifest["targets"][TARGET]["url"] = "https://example.test/a.tar.gz".into(),
            "not a file of this release",
        ),
        (|_, manifest| manifest["targets"] = json!({}), "no build for"),
        (|_, manifest| manifest["version"] = "3.0.0".into(), "another release"),
        (|_, manifest| manifest["sdk"]["plugin_abi"] = 5.into(), "ABI 4"),
        (|archive, manifest| with_entry(archive, manifest, "../escape", tar::EntryType::Regular), "`../escape`"),
        (|archive, manifest| with_entry(archive, manifest, "link", tar::EntryType::Symlink), "`link`"),
    ];
    for (tamper, complaint) in cases {
        mirror.publish("demo", "2.0.0", &library(&scratch, "new"), tamper);
        install("2.0.0").fails(1, complaint);
    }
    mirror.publish("demo", "2.0.0", &scratch.write(library_name(), "just text"), |_, _| {});
    install("2.0.0").fails(1, "not built for this system");
    rpi(&scratch, &["install", "../demo"]).fails(1, "no package name");

    mirror.publish("demo", "2.0.0", &library(&scratch, "new"), |_, _| {});
    let agent = scratch.home.join(".rpi/agent");
    let lock = std::fs::File::open(agent.join("native-packages.lock")).unwrap();
    lock.lock().unwrap();
    install("2.0.0").fails(1, "another rpi is installing");
    lock.unlock().unwrap();
    assert_eq!(state(&scratch), before);

    // What a kill leaves once the library is replaced, and the record not yet.
    let file = format!("extensions/{}", library_name());
    std::fs::rename(agent.join(&file), agent.join(format!("extensions/.{}.rpi-backup", library_name()))).unwrap();
    scratch.global(&file, "half done");
    scratch
        .global(".native-packages.json.rpi-journal", json!([[file, true], ["native-packages.json", true]]).to_string());
    assert!(install("1.0.0").ok().stdout.contains("installed already") && state(&scratch) == before);
    scratch.global("native-packages.json", "[{");
    install("2.0.0").fails(1, "native-packages.json");
    assert_eq!(installed(&scratch), "old");
}

fn commit_and_tag(folder: &Path, tag: &str) {
    let git = "git -c user.name=t -c user.email=t@example.test";
    let script = format!("git init -q && git add '*.toml' '*.lock' '*.rs' && {git} commit -qm t && git tag {tag}");
    let mut shell = Command::new("sh");
    assert!(
        shell
            .args(["-c", &script])
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .current_dir(folder)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_build_from_the_registry_uses_the_crates_own_lock_file() {
    let scratch = Scratch::new();
    let publish = |name: &str, version: &str, rest: &str, source: &str| {
        let manifest = format!("[package]\nname = '{name}'\nversion = '{version}'\n{rest}");
        for (file, content) in
            [("Cargo.toml", &*manifest), ("src/lib.rs", source), (".cargo-checksum.json", r#"{"files":{}}"#)]
        {
            scratch.write(format!("registry/{name}-{version}/{file}"), content);
        }
    };
    publish("part", "1.0.0", "", "");
    publish("part", "1.1.0", "", "newer and broken");
    publish("demo", "0.1.0", "[lib]\ncrate-type = ['cdylib']\n[dependencies]\npart = '1'", "");
    let lock = "version = 4\n\n[[package]]\nname = \"demo\"\nversion = \"0.1.0\"\ndependencies = [\n \"part\",\n]\n\n\
        [[package]]\nname = \"part\"\nversion = \"1.0.0\"\nsource = \"registry+https://github.com/rust-lang/crates.io-index\"\n";
    let folder = scratch.project.join("registry");
    let config = format!("[source.crates-io]\nreplace-with = 'own'\n[source.own]\ndirectory = {folder:?}");
    scratch.write(scratch.home.join(".cargo/config.toml"), config);
    // Anything confined could have written this.
    scratch.write(scratch.temp.join(".cargo/config.toml"), "[build]\nrustc-wrapper = '/planted'");

    scratch.run(&["install", "demo", "--build"]).fails(1, "offline");
    rpi(&scratch, &["install", "demo", "--build"]).fails(1, "newer and broken");
    scratch.write("registry/demo-0.1.0/Cargo.lock", lock);
    let leftover = scratch.global("plugin-build/target/leftover", "");
    assert_eq!(rpi(&scratch, &["install", "demo", "--build"]).ok().stdout, "Installed demo 0.1.0.\n");
    assert!(rpi(&scratch, &["extension", "update"]).ok().stdout.contains("installed already"));
    assert!(state(&scratch).len() == 2 && !leftover.exists());
}

/// Only a release build names a repository, so this drives the library. It runs itself again in a scratch home, where
/// Cargo keeps its checkout.
#[tokio::test]
async fn rpi_builds_its_update_from_the_tag() {
    let Some(project) = std::env::var_os("RPI_TEST_PROJECT").map(PathBuf::from) else {
        let scratch = Scratch::new();
        let package = "name = \"rpi-cli\"\nversion = \"2.0.0\"\n";
        scratch.write("me/tools/Cargo.toml", format!("[package]\n{package}[[bin]]\nname = 'rpi'\npath = 'main.rs'"));
        scratch.write("me/tools/Cargo.lock", format!("version = 4\n\n[[package]]\n{package}"));
        let source = r#"fn main() { println!("rpi 2.0.0"); eprintln!(env!("RPI_REPOSITORY")) }"#;
        scratch.write("me/tools/main.rs", source);
        commit_and_tag(&scratch.project.join("me/tools"), "v2.0.0");
        let executable = scratch.write("rpi", "old");
        std::fs::set_permissions(&executable, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", "install::rpi_builds_its_update_from_the_tag"]).env_clear().env("HOME", &scratch.home);
        let output =
            Running::start(again.env("PATH", with_toolchain()).env("RPI_TEST_PROJECT", &scratch.project)).finish();
        assert!(!output.ok().stderr.contains("to your PATH"));
        assert_eq!(Running::start(&mut Command::new(executable)).finish().stderr, "https://github.com/me/tools\n");
        return;
    };
    let hosts = Hosts { github: format!("file://{}", project.display()), ..Hosts::new(rpi_ai::Network::default()) };
    let updater = SelfUpdate {
        hosts: &hosts,
        repository: Repository::parse("me/tools").unwrap(),
        executable: &project.join("rpi"),
        agent_folder: &project.join("agent"),
        running: "1.0.0".parse().unwrap(),
        preview: false,
    };
    assert!(updater.update("3.0.0".parse().unwrap(), false, true).await.unwrap_err().contains("cargo failed"));
    assert_eq!(std::fs::read(updater.executable).unwrap(), b"old");
    assert_eq!(updater.update("2.0.0".parse().unwrap(), false, true).await, Ok(Updated::To("2.0.0".parse().unwrap())));
    assert_eq!(updater.agent_folder.read_dir().unwrap().count(), 0);
}

#[test]
fn a_local_crate_is_installed_linked_and_packed() {
    let scratch = Scratch::new();
    let manifest = "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nrepository = \"https://github.com/me/tools\"\n[lib]\ncrate-type = [\"cdylib\"]\n[workspace]";
    scratch.write("plugin/Cargo.toml", manifest);
    scratch.write("plugin/src/lib.rs", "");
    rpi(&scratch, &["install", "--path", "plugin"]).ok();
    let before = state(&scratch);
    assert!(before.len() == 2 && rpi(&scratch, &["extension", "update"]).ok().stdout.contains("Skipped demo"));

    rpi(&scratch, &["trust"]).ok();
    rpi(&scratch, &["package", "link", "--path", "plugin", "--locked"]).ok();
    rpi(&scratch, &["package", "link", "--path", "plugin"]).fails(1, "--force replaces it");
    assert!(scratch.project.join(".rpi/packages/demo/extensions").join(library_name()).exists());
    scratch.write("plugin/Cargo.toml", manifest.replace("0.1.0", "0.2.0"));
    rpi(&scratch, &["extension", "update", "demo"]).ok();
    assert!(rpi(&scratch, &["package", "list"]).ok().stdout.starts_with("demo 0.2.0 ["));
    rpi(&scratch, &["package", "unlink", ".."]).fails(1, "no package name");
    rpi(&scratch, &["package", "unlink", "demo"]).ok();
    assert_eq!(rpi(&scratch, &["package", "list"]).ok().stdout, "no project packages\n");

    commit_and_tag(&scratch.project, "any");
    rpi(&scratch, &["package", "pack", "--path", "plugin"]).ok();
    assert_eq!(scratch.read("dist/rpi-extension.json").parse::<Value>().unwrap()["tag"], "demo-v0.2.0");
    scratch.write("plugin/src/lib.rs", "broken");
    rpi(&scratch, &["install", "--path", "plugin"]).fails(1, "cargo failed");
    assert_eq!(state(&scratch), before);
}

#[tokio::test]
async fn rpi_updates_itself_only_from_its_own_repository_and_only_to_what_runs() {
    let scratch = Scratch::new();
    assert!(scratch.run(&["update"]).ok().stdout.contains("names no repository"));
    let source = scratch.write("rpi.rs", "fn main() { println!(\"rpi 2.0.0\") }");
    let mut compile = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
    assert!(compile.arg(source).arg("-Cstrip=symbols").current_dir(&scratch.temp).status().unwrap().success());
    let (new, executable, mirror) =
        (scratch.temp.join("rpi"), scratch.write("bin/rpi", "old"), Mirror::start(&scratch));
    std::fs::set_permissions(&executable, new.metadata().unwrap().permissions()).unwrap();
    let [registry, github, github_api] = [(); 3].map(|()| mirror.url.clone());
    let hosts = Hosts { registry, github, github_api, ..Hosts::new(rpi_ai::Network::default()) };
    let repository = Repository::parse("me/tools").unwrap();
    let updater = SelfUpdate {
        hosts: &hosts,
        repository,
        executable: &executable,
        agent_folder: &scratch.home,
        running: "1.0.0".parse().unwrap(),
        preview: false,
    };
    let update = async |version: &str| updater.update(version.parse().unwrap(), true, false).await;

    let releases = json!([{ "tag_name": "v2.0.0" }, { "tag_name": "v4.0.0", "draft": true }, { "tag_name": "v5.0.0", "prerelease": true }]);
    mirror.put("/repos/me/tools/releases?per_page=100", releases.to_string());
    for (listed_for, newest) in [("https://github.com/someone/else", "2.0.0"), ("https://github.com/me/tools", "3.0.0")]
    {
        mirror.list("rpi-cli", listed_for, &["3.0.0"]);
        assert_eq!(updater.newest().await.unwrap().to_string(), newest);
    }
    ["2.0.0", "3.0.0"].into_iter().for_each(|version| mirror.publish("rpi-cli", version, &new, |_, _| {}));
    assert_eq!(update("0.9.0").await, Ok(Updated::AlreadyNewest));
    assert!(update("2.5.0").await.unwrap_err().contains("--build"));
    assert!(update("3.0.0").await.unwrap_err().contains("does not run here as rpi 3.0.0"));
    assert_eq!((&*scratch.read(&executable), scratch.project.join("bin").read_dir().unwrap().count()), ("old", 1));
    assert_eq!(update("2.0.0").await, Ok(Updated::To("2.0.0".parse().unwrap())));
    assert_eq!(std::fs::read(&executable).unwrap(), std::fs::read(&new).unwrap());
}

#[test]
fn records_are_read_as_people_edit_them() {
    let scratch = Scratch::new();
    let entry = "{ \"name\": \"demo\", \"version\": \"1.2.3\", \"source\": \"plugin\", }, // pinned\r\n";
    scratch.global("native-packages.json", format!("\u{feff}[{entry}]"));
    scratch.write(".rpi/packages.json", format!("\u{feff}/* ours */ {{ \"packages\": [{entry}] }}"));
    assert_eq!(scratch.run(&["extension", "list"]).ok().stdout.matches("1.2.3").count(), 2);
}

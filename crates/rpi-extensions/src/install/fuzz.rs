//! The fuzz target for the manifests of releases.

use std::path::{Component, Path};

use super::{Kind, Release, Repository, TARGET};

/// A manifest that is accepted names one plain file in one plain archive of the release that was asked for, and a
/// repository's address leads back to it. `SYSTEM` and `.LIBRARY` in the input stand for this system's spellings.
pub fn manifest(input: &[u8]) {
    let is_plain = |name: &str| {
        matches!(Path::new(name).components().collect::<Vec<_>>()[..], [Component::Normal(only)] if only == name)
            && !name.contains(['%', '?', '#', ':', '\\'])
    };
    let text = String::from_utf8_lossy(input).replace("SYSTEM", TARGET);
    if let Ok(repository) = Repository::parse(&text) {
        assert!(repository.slug().split('/').map(is_plain).eq([true, true]), "{repository:?}");
        assert_eq!(Repository::parse(&repository.url()), Ok(repository));
    }
    let Ok(manifest) = serde_json::from_str(&text.replace(".LIBRARY", std::env::consts::DLL_SUFFIX)) else { return };
    for kind in [Kind::Plugin, Kind::Program] {
        let (version, repository) = (semver::Version::new(1, 2, 3), Repository::parse("me/tool").unwrap());
        if let Ok((_, archive, member)) = (Release { kind, name: "tool".into(), version, repository }).choose(&manifest)
        {
            assert!(is_plain(archive) && is_plain(&member.path), "{archive} {}", member.path);
        }
    }
}

#[test]
fn seeds() {
    testkit::run_seeds("manifest", manifest);
}

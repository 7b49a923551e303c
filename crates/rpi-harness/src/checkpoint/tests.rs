//! Checkpoints and restores, on real folders.

#![cfg(unix)]

use std::collections::{BTreeMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::Arc;

use rpi_protocol::{Entry, EntryBody, Restore};
use serde_json::json;

use super::*;

/// A project, its store, and the log of a session in it.
struct Rig {
    root: PathBuf,
    checkpoints: Checkpoints,
    log: Vec<Arc<Entry>>,
    dir: tempfile::TempDir,
}

/// Every path below a folder, with its mode and its content or target.
type Picture = BTreeMap<PathBuf, (u32, Vec<u8>)>;

impl Rig {
    fn new(setup: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap().join("project");
        fs::create_dir(&root).unwrap();
        let rig = Self { checkpoints: open(&root), root, log: Vec::new(), dir };
        rig.sh(setup);
        rig
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let script = format!(
            "git() {{ command git -c user.name=n -c user.email=n@example.com -c gc.auto=0 -c maintenance.auto=false \"$@\"; }}\n{script}"
        );
        let mut shell = std::process::Command::new("sh");
        let done = shell.args(["-ec", &script]).current_dir(&self.root).env("HOME", self.dir.path()).output().unwrap();
        assert!(done.status.success(), "{script}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    }

    /// A run in which a command does `work`.
    fn run_with(&mut self, work: impl FnOnce(&mut Self)) -> Option<Checkpoint> {
        self.checkpoints.before_any_change("prompt").unwrap();
        work(self);
        let checkpoint = self.checkpoints.finish(&always()).unwrap();
        self.checkpoints.forget_run();
        checkpoint.inspect(|checkpoint| self.append(Checkpoint::CUSTOM_TYPE, json!(checkpoint)))
    }

    fn run(&mut self, script: &str) -> Option<Checkpoint> {
        self.run_with(|rig| _ = rig.sh(script))
    }

    fn append(&mut self, custom_type: &str, data: serde_json::Value) {
        let body = EntryBody::Custom { custom_type: custom_type.to_owned(), data: Some(data) };
        let seq = self.log.len() as u64;
        self.log.push(Arc::new(Entry { id: seq.to_string(), seq, parent_id: None, timestamp: 0, body }));
    }

    fn restore(&mut self, restore: Restore, overwrite: bool) -> RestorePlan {
        let request = History::request(&self.log, &restore).unwrap();
        let (before, preview) = (self.picture(), self.checkpoints.preview(&request).unwrap());
        assert_eq!(self.picture(), before, "a preview changes nothing");
        let (plan, restored) = self.checkpoints.restore(&request, overwrite).unwrap();
        assert!(overwrite || plan == preview, "{preview:#?} became {plan:#?}");
        restored.into_iter().for_each(|restored| self.append(Restored::CUSTOM_TYPE, json!(restored)));
        plan
    }

    fn undo(&mut self) -> RestorePlan {
        self.restore(Restore::Undo, false)
    }

    fn picture(&self) -> Picture {
        let (mut picture, mut folders) = (Picture::new(), vec![self.root.clone()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
                let metadata = path.symlink_metadata().unwrap();
                let content = match fs::read_link(&path) {
                    Ok(target) => target.as_os_str().as_bytes().to_vec(),
                    Err(_) if metadata.is_file() => fs::read(&path).unwrap(),
                    Err(_) => Vec::new(),
                };
                folders.extend(metadata.is_dir().then(|| path.clone()));
                picture.insert(path, (metadata.permissions().mode(), content));
            }
        }
        picture
    }
}

fn open(root: &Path) -> Checkpoints {
    let project = Project { root: root.to_owned(), outer_git_dir: None };
    Checkpoints::new(
        &root.with_file_name("stores"),
        Scope::new(Some(&project), root, Path::new("/tmp"), &[root.join("own")]),
        "id",
    )
}

fn always() -> Activity {
    Activity([0..i64::MAX; 1].into())
}

fn paths(files: &[rpi_protocol::FileChange]) -> Vec<&str> {
    files.iter().map(|file| file.path.as_str()).collect()
}

/// Waits until a file that changes now is clearly newer than all before, and returns the time.
fn tick() -> i64 {
    std::thread::sleep(Duration::from_millis(50));
    now()
}

/// Undo gives back exactly what `setup` made, and redo what `script` made of it.
#[track_caller]
fn check(setup: &str, script: &str) {
    let mut rig = Rig::new(setup);
    let before = rig.picture();
    rig.run(script).expect("a checkpoint");
    let after = rig.picture();
    for (restore, expected) in [(Restore::Undo, &before), (Restore::Redo, &after), (Restore::Undo, &before)] {
        let plan = rig.restore(restore, false);
        assert_eq!((plan.conflicts, plan.skipped), (vec![], vec![]));
        assert_eq!(rig.picture(), *expected);
    }
}

#[test]
fn restores_are_exact() {
    check(r"printf 'a\r\n\0\377' > f; echo '* text eol=lf' > .gitattributes", "echo b > f");
    check("echo a > f", "echo b > f; touch -r . f");
    check("touch f; mkdir d", "chmod 4751 f; chmod 700 d");
    check("mkdir -p a/b/empty; echo x > a/b/f; chmod 750 a/b", "rm -r a");
    check("", "mkdir -p a/b; echo x > a/b/f; ln -s nowhere l");
    check("echo x > f; ln -s f l", "ln -sf g l; mv f g");
    check("mkdir d e; echo x > d/f; echo y > e/f", "rm -r d; ln -s e d");
    check("echo x > f; ln -s f l", "rm f l; mkdir f l; echo y > f/g");
    check("echo .env > .gitignore; echo KEY=1 > .env", "rm .env");
    check("mkdir d; echo x > d/f", "echo y > d/f; chmod 555 d");
    check("git init -q; git init -q nested; echo x > nested/f", "echo y > nested/f");
    check("mkdir src; echo x > src/f", "echo src > .gitignore; echo y > src/f");
    check("echo data > .gitignore; mkdir data; echo x > data/f", "rm .gitignore");
}

#[test]
fn a_file_with_two_names_is_restored_under_both() {
    let mut rig = Rig::new("echo 1 | tee linked plain; ln linked ../twin; echo other > ../other");
    rig.run("echo 2 > linked; ln -f ../other plain");
    rig.undo();
    assert_eq!(rig.sh("cat linked ../twin plain ../other"), "1\n1\n1\nother\n");
    rig.restore(Restore::Redo, false);
    assert_eq!(rig.sh("cat ../twin"), "2\n");
}

#[cfg(target_os = "linux")]
#[test]
fn names_need_not_be_unicode() {
    let mut rig = Rig::new("");
    let file = rig.root.join(std::ffi::OsStr::from_bytes(b"caf\xe9\n"));
    fs::write(&file, "x").unwrap();
    rig.run("rm caf*");
    rig.undo();
    assert_eq!(fs::read(file).unwrap(), b"x");
}

#[test]
fn a_checkpoint_lists_what_changed_and_nothing_else_makes_one() {
    let mut rig = Rig::new("echo target > .gitignore; seq 3 > a; echo x > b; git init -q");
    assert_eq!(
        rig.run("touch a; mkdir target own; echo x > target/f; echo x > own/f; git add a; git commit -qm a"),
        None
    );
    let checkpoint = rig.run(r"seq 2 5 > a; rm b; mkdir d empty; printf '\0' > d/c").unwrap();
    let expected = json!([
        { "path": "a", "kind": "modified", "lines": [2, 1] },
        { "path": "b", "kind": "deleted", "lines": [0, 1] },
        { "path": "d/c", "kind": "added", "lines": null },
        { "path": "empty/", "kind": "added", "lines": null },
    ]);
    assert_eq!((json!(checkpoint.files), checkpoint.total_files), (expected, 4));
    assert_eq!(rig.checkpoints.diff(&[checkpoint.id]).unwrap()[0].diff, "-1 1\n 1 2\n 2 3\n+3 4\n+4 5");
}

#[test]
fn the_users_later_changes_are_kept_unless_they_say_otherwise() {
    let mut rig = Rig::new("echo 1 | tee both theirs mine");
    rig.run("echo 2 | tee both theirs; mkdir new; touch new/theirs");
    rig.sh("echo 3 | tee both mine new/mine");
    let show = |rig: &Rig| rig.sh("cat both theirs mine; ls new");
    assert_eq!((rig.undo().conflicts, show(&rig)), (vec!["both".to_owned()], "3\n1\n3\nmine\n".to_owned()));
    rig.restore(Restore::Redo, false);
    rig.restore(Restore::Undo, true);
    assert_eq!(show(&rig), "1\n1\n3\nmine\n");
    rig.restore(Restore::Redo, false);
    assert_eq!(show(&rig), "3\n2\n3\nmine\ntheirs\n");
}

#[test]
fn a_restore_that_is_all_conflicts_can_be_tried_again() {
    let mut rig = Rig::new("echo 1 > f");
    rig.run("echo 2 > f");
    rig.sh("echo 3 > f");
    rig.undo();
    rig.restore(Restore::Undo, true);
    rig.sh("test $(cat f) = 1; echo 4 > f");
    rig.restore(Restore::Redo, true);
    rig.sh("test $(cat f) = 3");
    rig.undo();
    assert_eq!(rig.sh("cat f"), "4\n");
}

#[test]
fn changes_made_while_no_tool_ran_are_the_users() {
    let mut rig = Rig::new("echo 1 | tee theirs mine shared");
    rig.checkpoints.before_any_change("prompt").unwrap();
    rig.sh("echo 2 > theirs");
    let mut activity = Activity([0..now(); 1].into());
    tick();
    rig.sh("echo 3 | tee mine shared");
    rig.checkpoints.before_change_to(&rig.root.join("shared"), "prompt", &activity).unwrap();
    activity.0.push(tick()..i64::MAX);
    rig.sh("echo 4 > shared");
    let checkpoint = rig.checkpoints.finish(&activity).unwrap().unwrap();
    assert_eq!(paths(&checkpoint.files), ["shared", "theirs"]);
    rig.append(Checkpoint::CUSTOM_TYPE, json!(checkpoint));
    assert_eq!(
        (rig.undo().conflicts, rig.sh("cat theirs mine shared")),
        (vec!["mine".to_owned()], "1\n3\n3\n".to_owned())
    );
}

#[test]
fn what_the_user_saves_between_two_calls_outlives_the_second() {
    let mut rig = Rig::new("echo 1 | tee edited reset rewritten");
    rig.checkpoints.before_any_change("prompt").unwrap();
    let rewritten = rig.root.join("rewritten");
    rig.checkpoints.before_change_to(&rewritten, "prompt", &always()).unwrap();
    rig.sh("echo 2 | tee edited rewritten");
    let mut activity = Activity([0..now(); 1].into());
    tick();
    rig.sh("mkdir d; echo mine | tee edited reset new d/new");
    rig.checkpoints.keep_users_saves(&activity, Duration::MAX).unwrap();
    rig.sh("echo mine > rewritten");
    rig.checkpoints.before_change_to(&rewritten, "prompt", &activity).unwrap();
    activity.0.push(tick()..i64::MAX);
    rig.sh("echo 3 | tee edited rewritten d/new; echo 1 > reset; rm new");
    let checkpoint = rig.checkpoints.finish(&activity).unwrap().unwrap();
    rig.append(Checkpoint::CUSTOM_TYPE, json!(checkpoint));

    let plan = rig.undo();
    assert_eq!((plan.conflicts, plan.skipped, plan.notes.len()), (vec![], vec![], 3));
    assert_eq!(rig.sh("cat edited reset rewritten new d/new"), "mine\n".repeat(5));
    rig.restore(Restore::Redo, false);
    rig.restore(Restore::Undo, true);
    assert_eq!(rig.sh("cat edited reset rewritten new"), "1\n1\n1\nmine\n");
}

#[test]
fn caches_and_new_build_output_are_never_mentioned() {
    let mut rig = Rig::new("echo 'build\ntarget' > .gitignore; mkdir target; touch target/CACHEDIR.TAG");
    let caches = "mkdir -p __pycache__ .mypy_cache; touch __pycache__/a.pyc .mypy_cache/CACHEDIR.TAG";
    let checkpoint = rig.run(&format!("{caches}; mkdir build; rm -r target; touch a.py")).unwrap();
    assert_eq!((paths(&checkpoint.files), &checkpoint.warnings), (vec!["a.py"], &vec![]));
    let plan = rig.undo();
    assert_eq!((paths(&plan.files), &plan.skipped), (vec!["a.py"], &vec![]));
    assert_eq!(rig.run("echo new > __pycache__/a.pyc; rm -r .mypy_cache"), None);
}

#[test]
fn a_file_that_a_tool_writes_is_covered_wherever_it_is() {
    let mut rig = Rig::new("echo build > .gitignore; mkdir build; echo 1 | tee build/f ../outside source");
    let before = rig.picture();
    rig.run_with(|rig| {
        rig.sh("echo 2 > source");
        for file in ["build/f", "build/new/g", "source"]
            .map(|name| rig.root.join(name))
            .into_iter()
            .chain([rig.root.with_file_name("outside")])
        {
            rig.checkpoints.before_change_to(&file, "prompt", &always()).unwrap();
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "3").unwrap();
        }
    });
    rig.undo();
    assert_eq!((rig.picture(), rig.sh("cat ../outside")), (before, "1\n".to_owned()));
}

#[test]
fn what_has_no_copy_is_listed_and_never_deleted() {
    let mut rig = Rig::new("echo data > .gitignore; mkdir data; echo precious > data/f; seq 100 > big; echo 1 > small");
    rig.checkpoints.scope.limits.file = 100;
    tick();
    let checkpoint = rig.run("mv data moved; rm big; seq 200 | tee small new").unwrap();
    assert_eq!(checkpoint.warnings.len(), 2, "{checkpoint:?}");
    let plan = rig.undo();
    let too_large = "it is too large to keep a copy of";
    assert_eq!(
        plan.skipped,
        [
            format!("big: {too_large}"),
            "data: it is ignored, so there is no copy".to_owned(),
            format!("new: {too_large}")
        ]
    );
    assert_eq!(plan.notes, ["What is now at small is kept as small.replaced-1."]);
    assert_eq!(rig.sh("cat small; tail -qn 1 small.replaced-1 new"), "1\n200\n200\n");
    if platform::created(&rig.root.metadata().unwrap()).is_some() {
        assert_eq!(rig.sh("cat moved/f"), "precious\n");
    }
}

#[test]
fn nothing_is_restored_through_a_symlink() {
    let mut rig = Rig::new("mkdir d ../elsewhere; echo 1 > d/f");
    rig.run("rm d/f");
    rig.sh("rmdir d; ln -s ../elsewhere d");
    assert_eq!(rig.restore(Restore::Undo, true).skipped, ["d/f: d is no longer a folder"]);
    assert_eq!(rig.sh("ls ../elsewhere"), "");
}

#[test]
fn git_is_left_alone_but_its_hooks_and_configuration_are_flagged() {
    let mut rig = Rig::new("git init -q; echo 1 > f; git add f; git commit -qm 1");
    assert_eq!(rig.run("echo 2 > f; git commit -qam 2; git branch config").unwrap().warnings, [""; 0]);
    let git = |rig: &Rig| {
        rig.picture().into_iter().filter(|(path, _)| path.starts_with(rig.root.join(".git"))).collect::<Picture>()
    };
    let before = git(&rig);
    rig.undo();
    assert_eq!((git(&rig), rig.sh("cat f")), (before, "1\n".to_owned()));

    let warnings =
        rig.run("mkdir -p .git/hooks; echo evil > .git/hooks/pre-commit; git config core.pager evil").unwrap().warnings;
    assert!(warnings[0].contains(".git/config") && warnings[1].contains(".git/hooks/pre-commit"), "{warnings:?}");
}

#[test]
fn a_destroyed_repository_comes_back() {
    for damage in ["rm -rf .git", "rm -rf .git/objects", "rm -rf .git; git init -q", "rm -rf \"$PWD\""] {
        let mut rig = Rig::new(
            "git init -q; echo 1 > f; git add f; git commit -qm packed; git gc -q; echo 2 > f; git commit -qam loose",
        );
        assert!(rig.run(damage).unwrap().warnings[0].starts_with(".git was destroyed"), "{damage}");
        let plan = rig.restore(Restore::Undo, damage.contains("init"));
        assert!(plan.notes[0].starts_with(".git comes back"), "{plan:?}");
        assert_eq!(rig.sh("git fsck --no-progress; git log --format=%s; git status -s -uno"), "loose\npacked\n");
        rig.restore(Restore::Redo, true);
        rig.sh("git fsck --no-progress");
    }
}

#[test]
fn files_go_to_any_point_of_the_session() {
    let mut rig = Rig::new("echo 0 > f");
    for number in 1..=3 {
        rig.run(&format!("echo {number} > f"));
    }
    let mut go = |restore: Restore| (rig.restore(restore, false), rig.sh("cat f")).1;
    assert_eq!(go(Restore::To(Some("0".to_owned()))), "1\n");
    assert_eq!(go(Restore::To(Some("2".to_owned()))), "3\n");
    assert_eq!(go(Restore::Undo), "2\n");
    assert_eq!(go(Restore::To(None)), "0\n");
    assert_eq!(go(Restore::Redo), "2\n");
    assert_eq!(go(Restore::Undo), "1\n");
}

#[test]
fn a_run_that_crashed_can_be_undone() {
    let mut rig = Rig::new("echo 1 > f");
    rig.checkpoints.before_any_change("prompt").unwrap();
    rig.sh("rm f");
    rig.checkpoints = open(&rig.root);
    let checkpoint = rig.checkpoints.recover().unwrap().unwrap();
    // Another crash, before the session has logged it.
    rig.checkpoints = open(&rig.root);
    assert_eq!(rig.checkpoints.recover().unwrap().as_ref(), Some(&checkpoint));
    rig.append(Checkpoint::CUSTOM_TYPE, json!(checkpoint));
    rig.checkpoints.forget_run();
    assert_eq!(
        (rig.checkpoints.recover().unwrap(), rig.undo().title, rig.sh("cat f")),
        (None, "prompt".to_owned(), "1\n".to_owned())
    );
}

#[test]
fn a_restore_that_crashed_halfway_is_completed_and_can_be_taken_back() {
    let mut rig = Rig::new("echo 1 | tee a b; mkdir c; echo 1 > c/f");
    let before = rig.picture();
    rig.run("echo 2 | tee a b; rm -r c; echo 2 > c");
    rig.sh("echo mine > a");
    let after = rig.picture();
    // The log never hears of this attempt, and the files are put as if it had stopped in the middle.
    rig.checkpoints.restore(&History::request(&rig.log, &Restore::Undo).unwrap(), true).unwrap();
    rig.sh("echo 2 > b; rm -r c; echo torn > .rpi-restore");
    assert!(rig.undo().notes[0].contains("interrupted"));
    assert_eq!(rig.picture(), before);
    rig.restore(Restore::Redo, false);
    assert_eq!(rig.picture(), after);
}

#[test]
fn a_damaged_store_damages_no_file() {
    let mut rig = Rig::new("echo original > f; echo other > g");
    rig.run("echo new | tee f g");
    let pack = rig.checkpoints.dir.join("pack-0");
    let mut bytes = fs::read(&pack).unwrap();
    bytes[0] ^= 1;
    fs::write(&pack, [&bytes[..], b"torn"].concat()).unwrap();
    rig.sh("printf torn | tee -a ../stores/v1/*/index");
    let (plan, _) = rig.checkpoints.restore(&History::request(&rig.log, &Restore::Undo).unwrap(), false).unwrap();
    assert_eq!(
        (plan.skipped, rig.sh("cat f g")),
        (vec!["f: its copy in the checkpoint store is damaged".to_owned()], "new\nother\n".to_owned())
    );
}

#[test]
fn the_store_is_private_deduplicated_and_capped() {
    let mut rig = Rig::new("seq 20000 | tee a b c > d");
    let bytes = |rig: &Rig| Store::open(&rig.checkpoints.dir).unwrap().pack_bytes();
    rig.checkpoints.scope.limits.store = 1 << 20;
    rig.run("cp a e");
    assert!(bytes(&rig) < 120_000);
    assert_eq!(rig.sh("find ../stores -perm /077"), "");

    for number in 0..30 {
        rig.run(&format!("echo {number} >> a"));
        assert!(bytes(&rig) < 1 << 20);
    }
    rig.undo();
    assert_eq!(rig.sh("tail -n 1 a"), "28\n");
    let oldest = History::request(&rig.log[..1], &Restore::Undo).unwrap();
    assert!(rig.checkpoints.preview(&oldest).unwrap_err().to_string().contains("no longer in"));
}

#[test]
fn the_stores_of_abandoned_projects_are_emptied() {
    let mut rig = Rig::new(
        "mkdir -p ../stores/v1/old ../stores/v1/new; cd ../stores/v1; touch old/pack-0 new/pack-0 new/lock; touch -t 200001010000 old/lock",
    );
    rig.run("touch f");
    assert_eq!(rig.sh("cd ../stores/v1; ls old/* new/*"), "new/lock\nnew/pack-0\nold/lock\n");
}

#[test]
fn a_huge_tree_is_covered_in_part_and_says_so() {
    let mut rig = Rig::new("mkdir data src; cd data; touch $(seq 50); echo 1 > ../src/f");
    rig.checkpoints.scope.limits.entries = 20;
    assert!(rig.checkpoints.before_any_change("prompt").unwrap().unwrap().contains("left out: data."));
    assert_eq!(rig.checkpoints.before_any_change("prompt").unwrap(), None);
    rig.run("rm data/*; echo 2 > src/f; touch data/new");
    rig.undo();
    assert_eq!(rig.sh("cat src/f; ls data"), "1\nnew\n");
}

/// Makes a few random changes. Every file's content is new, and is returned.
fn scribble(root: &Path, random: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    let mut written = Vec::new();
    for _ in 0..random.usize(1..4) {
        let mut pick =
            || root.join((0..random.usize(1..4)).map(|_| ["a", "b"][random.usize(..2)]).collect::<PathBuf>());
        let (path, other, content) = (pick(), pick(), random.u64(..).to_le_bytes().to_vec());
        if scan::obstacle(&path).is_some() || scan::obstacle(&other).is_some() {
            continue;
        }
        let remove = || _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // What does not apply to the thing that is there simply fails.
        match random.u8(..8) {
            0 => remove(),
            1 => (remove(), symlink(["a", "nowhere"][random.usize(..2)], &path).unwrap()).0,
            2 => _ = fs::rename(&path, &other),
            3 if !path.is_symlink() => _ = platform::set_mode(&path, [0o700, 0o755][random.usize(..2)]),
            4 => (remove(), fs::create_dir(&path).unwrap()).0,
            _ => {
                if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
                    remove();
                }
                fs::write(&path, &content).unwrap();
                written.push(content);
            }
        }
    }
    written
}

#[test]
fn random_runs_edits_and_restores_never_lose_a_byte() {
    let contents = |picture: &Picture| {
        picture
            .values()
            .map(|(_, content)| content.clone())
            .filter(|content| content.len() == 8)
            .collect::<HashSet<_>>()
    };
    for seed in 0..40 {
        let (mut rig, mut random) = (Rig::new(""), fastrand::Rng::with_seed(seed));
        // What the user has written and no run has seen since.
        let mut mine = HashSet::new();
        for _ in 0..25 {
            let (before, root) = (rig.picture(), rig.root.clone());
            let restore = match random.u8(..10) {
                0..3 => {
                    if rig.run_with(|_| _ = scribble(&root, &mut random)).is_some() {
                        let after = rig.picture();
                        rig.undo();
                        assert_eq!(rig.picture(), before, "seed {seed}: undo");
                        rig.restore(Restore::Redo, false);
                        assert_eq!(rig.picture(), after, "seed {seed}: redo");
                    }
                    assert_eq!(rig.run(""), None, "seed {seed}");
                    mine.clear();
                    continue;
                }
                3..5 => {
                    mine.extend(scribble(&root, &mut random));
                    continue;
                }
                5..7 => Restore::Undo,
                7..9 => Restore::Redo,
                _ => Restore::To(random.choice(&rig.log).map(|entry| entry.id.clone())),
            };
            let (overwrite, entries) = (random.u8(..3) == 0, rig.log.len());
            if History::request(&rig.log, &restore).is_err() {
                continue;
            }
            let reverse = if restore == Restore::Redo { Restore::Undo } else { Restore::Redo };
            rig.restore(restore, overwrite);
            let mut kept = contents(&rig.picture());
            if !overwrite {
                assert!(
                    contents(&before).intersection(&mine).all(|content| kept.contains(content)),
                    "seed {seed}: an edit is gone"
                );
            }
            // Whatever a restore removed, taking it back brings back.
            if rig.log.len() > entries && History::request(&rig.log, &reverse).is_ok() {
                let (log, lost) = (rig.log.len(), &contents(&before) - &kept);
                if !lost.is_empty() && (overwrite || reverse == Restore::Redo) {
                    rig.restore(reverse, true);
                    kept = contents(&rig.picture());
                    assert!(lost.is_subset(&kept) && rig.log.len() > log, "seed {seed}: bytes are lost");
                }
            }
            if overwrite {
                mine.clear();
            }
        }
    }
}

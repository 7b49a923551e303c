//! `posix_spawn`, which is far cheaper than `fork`. The standard library cannot start a session with it.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_short};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::{io, ptr};

use rustix::process::Pid;

use super::Launch;

#[cfg(not(target_vendor = "apple"))]
const SETSID: c_short = libc::POSIX_SPAWN_SETSID;
#[cfg(target_vendor = "apple")]
const SETSID: c_short = 0x400;

/// Starts a process with no stdin, `output` as its stdout and stderr, default signals, and `mark` in its environment.
pub fn in_new_session(launch: &Launch, mark: &str, output: OwnedFd) -> io::Result<Pid> {
    let cwd = CString::new(launch.cwd.as_os_str().as_bytes())?;
    let arguments = c_strings(launch.arguments.iter().map(|argument| argument.as_bytes().to_vec()))?;
    let variables = launch.env.iter().map(|(name, value)| [name.as_bytes(), value.as_bytes()].join(&b'='));
    let variables = c_strings(variables.chain([mark.into()]))?;
    let (argv, envp) = (pointers(&arguments), pointers(&variables));

    let (mut actions, mut attributes, mut signals) =
        (MaybeUninit::uninit(), MaybeUninit::uninit(), MaybeUninit::uninit());
    let (actions, attributes, signals) = (actions.as_mut_ptr(), attributes.as_mut_ptr(), signals.as_mut_ptr());
    let mut pid = 0;
    // SAFETY: Each of the three C objects is initialised before any other use, never moves, and is destroyed only if
    // that succeeded. The strings and the arrays end in NUL and null, and they and `output` outlive the calls.
    unsafe {
        check(libc::posix_spawn_file_actions_init(actions))?;
        let _actions = OnDrop(|| _ = libc::posix_spawn_file_actions_destroy(actions));
        check(libc::posix_spawn_file_actions_adddup2(actions, output.as_raw_fd(), 1))?;
        check(libc::posix_spawn_file_actions_adddup2(actions, output.as_raw_fd(), 2))?;
        check(libc::posix_spawn_file_actions_addopen(actions, 0, c"/dev/null".as_ptr(), libc::O_RDONLY, 0))?;
        check(libc::posix_spawn_file_actions_addchdir_np(actions, cwd.as_ptr()))?;

        check(libc::posix_spawnattr_init(attributes))?;
        let _attributes = OnDrop(|| _ = libc::posix_spawnattr_destroy(attributes));
        libc::sigemptyset(signals);
        check(libc::posix_spawnattr_setsigmask(attributes, signals))?;
        // Rust ignores SIGPIPE, which children would inherit: `yes | head` would then end in an error.
        libc::sigaddset(signals, libc::SIGPIPE);
        check(libc::posix_spawnattr_setsigdefault(attributes, signals))?;
        let flags = SETSID | (libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF) as c_short;
        check(libc::posix_spawnattr_setflags(attributes, flags))?;

        check(libc::posix_spawn(&mut pid, argv[0], actions, attributes, argv.as_ptr(), envp.as_ptr()))?;
    }
    Ok(Pid::from_raw(pid).expect("a new process has an id"))
}

fn c_strings(items: impl Iterator<Item = Vec<u8>>) -> io::Result<Vec<CString>> {
    Ok(items.map(CString::new).collect::<Result<_, _>>()?)
}

fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
}

fn check(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

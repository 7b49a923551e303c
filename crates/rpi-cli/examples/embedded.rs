//! The whole of rpi under another name, with flags of its own: a reviewer that can change nothing.

use std::ffi::OsString;
use std::process::ExitCode;

fn main() -> ExitCode {
    review(std::env::args_os().skip(1))
}

fn review(arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let own = ["reviewer", "--sandbox", "read-only", "--append-system-prompt", "Review the code. Change nothing."];
    rpi_cli::run(own.into_iter().map(OsString::from).chain(arguments))
}

#[test]
fn it_takes_rpis_flags() {
    assert_eq!(review(["--version".into()].into_iter()), ExitCode::SUCCESS);
    assert_eq!(review(["--no-such-flag".into()].into_iter()), ExitCode::from(2));
}

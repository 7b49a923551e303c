//! Builds the manual's pages in, and on Linux lays a release out so that starting it touches few pages.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// What every process runs before and after `main`.
const C_RUNTIME: &str = ".init : { KEEP(*(SORT_NONE(.init))) } .fini : { KEEP(*(SORT_NONE(.fini))) } \
                         .text.entry : { *crt1.o(.text) *crtbegin*.o(.text) }";

fn main() -> io::Result<()> {
    let folder = |name| PathBuf::from(env::var_os(name).expect("Cargo sets it"));
    let (source, out) = (folder("CARGO_MANIFEST_DIR"), folder("OUT_DIR"));
    list_manual(&source.join("../../docs"), &out)?;
    if variable("PROFILE") == "release" && variable("HOST").contains("linux") && variable("HOST") == variable("TARGET")
    {
        lay_out(&source.join("startup-order.txt"), &out)?;
    }
    Ok(())
}

fn list_manual(docs: &Path, out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed={}", docs.display());
    let mut pages: Vec<_> = fs::read_dir(docs)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    pages.retain(|path| path.extension().is_some_and(|end| end == "md"));
    pages.sort();
    let row = |path: &PathBuf| format!("({:?}, include_str!({path:?})),", path.file_stem().unwrap_or_default());
    fs::write(out.join("manual.rs"), format!("&[{}]", pages.iter().map(row).collect::<String>()))
}

/// The kernel maps code in large pieces, so the functions that ordinary runs call go side by side. A name in `order`
/// that no longer exists is harmless.
fn lay_out(order: &Path, out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed={}", order.display());
    let names = fs::read_to_string(order)?;
    let groups = names.split("\n\n").filter(|group| !group.starts_with('#'));
    let section = |name: &str| format!(".text.{name} .text.unlikely.{name}\n");
    let groups = groups.map(|group| group.lines().map(section).collect::<String>());
    // Each group is a section of its own, or a function might be folded into its twin in a later one.
    let sections: String = groups.enumerate().map(|(at, group)| format!(".text.{at} : {{ *({group}) }}\n")).collect();
    let script = out.join("order.ld");
    fs::write(&script, format!("SECTIONS {{ {C_RUNTIME}\n{sections} }} INSERT BEFORE .text;\n"))?;

    let flags = [
        &format!("-T{}", script.display()),
        "-Wl,--icf=all",
        "-Wl,-z,pack-relative-relocs",
        // With the unwinder built in, there is one library less to load.
        "-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state",
    ];
    // Not every linker and C library has each of them.
    for flag in flags {
        if links_and_runs(flag, out)? {
            println!("cargo::rustc-link-arg-bins={flag}");
        }
    }
    Ok(())
}

/// Tries a linker's flag on a program that only unwinds, with the user's own linker and flags.
fn links_and_runs(flag: &str, out: &Path) -> io::Result<bool> {
    let program = "fn main() { std::panic::catch_unwind(|| panic!()).unwrap_err(); }";
    fs::write(out.join("probe.rs"), program)?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.current_dir(out).args(["probe.rs", "-Clink-arg=-Wl,--fatal-warnings", &format!("-Clink-arg={flag}")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let succeeds = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    Ok(succeeds(&mut rustc) && succeeds(&mut Command::new(out.join("probe"))))
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

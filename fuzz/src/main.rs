//! Runs the fuzz target that `FUZZ_TARGET` names. Each lives beside its parser, where ordinary tests compile it too.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match &*std::env::var("FUZZ_TARGET").unwrap_or_default() {
    "edit" => rpi_tools::fuzz::edit,
    "keys" => rpi_tui::fuzz_keys,
    "manifest" => rpi_extensions::install::fuzz::manifest,
    "markdown" => rpi_tui::fuzz_markdown,
    "remote" => rpi_cli::fuzz_remote,
    "rpc" => rpi_cli::fuzz_rpc,
    "session" => rpi_harness::fuzz::session,
    "stream" => rpi_ai::fuzz_stream,
    other => panic!("there is no fuzz target `{other}`"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

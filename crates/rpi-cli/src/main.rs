fn main() -> std::process::ExitCode {
    rpi_cli::run(std::env::args_os())
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc;

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::grow_heaps_in_large_steps();
    rpi_cli::run(std::env::args_os())
}

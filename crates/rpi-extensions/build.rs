//! Names the target, by which releases are chosen.

fn main() {
    println!("cargo::rustc-env=RPI_TARGET={}", std::env::var("TARGET").unwrap_or_default());
    println!("cargo::rerun-if-changed=build.rs");
}

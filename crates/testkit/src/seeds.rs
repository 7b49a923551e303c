//! The fuzzer's seeds, which ordinary tests run too.

use std::fs;
use std::path::Path;

/// Gives a fuzz target each input in `fuzz/seeds/NAME`.
pub fn run_seeds(name: &str, target: fn(&[u8])) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(name);
    for seed in fs::read_dir(folder).expect("the target has seeds") {
        let path = seed.unwrap().path();
        println!("{}", path.display());
        target(&fs::read(path).unwrap());
    }
}

//! Systems that offer no jail.

use std::ffi::OsString;

use super::Policy;

pub enum Jail {}

impl Jail {
    pub fn new(_: &Policy) -> Result<Self, String> {
        Err("rpi has one only for Linux and macOS".to_owned())
    }

    pub async fn run<T>(&self, _: impl FnOnce() -> T) -> T {
        match *self {}
    }

    pub fn wrapper(&self) -> &[OsString] {
        match *self {}
    }
}

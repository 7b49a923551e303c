//! Why the program ends badly, and with which code.

use std::process::ExitCode;

use rpi_protocol::{Error, ErrorCode};

use crate::console;

#[derive(Debug)]
pub(crate) struct Failure {
    code: u8,
    /// `None` where there is nothing more to say.
    message: Option<String>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { code: 1, message: Some(message.into()) }
    }

    /// The command line or the configuration is at fault.
    pub fn usage(message: impl Into<String>) -> Self {
        Self { code: 2, message: Some(message.into()) }
    }

    pub fn quiet(code: u8) -> Self {
        Self { code, message: None }
    }

    /// The code by which shells report death by this signal.
    pub fn signal(number: i32) -> Self {
        Self::quiet(128 + number as u8)
    }

    pub fn is_signal(&self) -> bool {
        self.code > 128
    }

    pub fn report(self) -> ExitCode {
        if let Some(message) = self.message {
            console::note(&format!("error: {message}"));
        }
        ExitCode::from(self.code)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.code {
            ErrorCode::Config | ErrorCode::NoCredential | ErrorCode::Invalid => 2,
            ErrorCode::Vetoed => 3,
            ErrorCode::Limit => 4,
            _ => 1,
        };
        Self { code, message: Some(error.message) }
    }
}

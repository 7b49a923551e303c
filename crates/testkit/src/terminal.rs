//! An emulated terminal with a real program running in it.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Instant;

use portable_pty::{Child, CommandBuilder, ExitStatus, MasterPty, PtySize};

use crate::PATIENCE;

/// What the terminal says when it is asked for its background (black) and its attributes.
const ANSWERS: [(&str, &str); 2] = [("\x1b]11;?", "\x1b]11;rgb:0000/0000/0000\x1b\\"), ("\x1b[c", "\x1b[?62;22c")];
const FRAME_START: &str = "\x1b[?2026h";
const FRAME_END: &str = "\x1b[?2026l";

/// The program is killed when this is dropped.
pub struct Terminal {
    pty: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    output: Receiver<Vec<u8>>,
    emulator: vt100::Parser,
    written: Vec<u8>,
    unanswered: Vec<(&'static str, &'static str)>,
}

impl Terminal {
    /// Runs `command` with only the variables that it sets itself. The terminal calls itself an xterm, because like
    /// xterm it does not reflow.
    pub fn spawn(command: &Command, width: u16, height: u16) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        builder.env("XTERM_VERSION", "emulated");
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)))
            .for_each(|(name, value)| builder.env(name, value));
        command.get_current_dir().into_iter().for_each(|folder| builder.cwd(folder));

        let pair = portable_pty::native_pty_system().openpty(size(width, height)).expect("a pseudo-terminal opens");
        let child = pair.slave.spawn_command(builder).expect("the program starts");
        let (mut reader, keyboard) = (pair.master.try_clone_reader().unwrap(), pair.master.take_writer().unwrap());
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 16_384];
            while let Ok(length @ 1..) = reader.read(&mut buffer)
                && sender.send(buffer[..length].to_vec()).is_ok()
            {}
        });
        let emulator = vt100::Parser::new(height.try_into().unwrap(), width.try_into().unwrap(), 100_000);
        Self { pty: pair.master, keyboard, child, output, emulator, written: Vec::new(), unanswered: ANSWERS.into() }
    }

    /// A terminal that answers no query.
    pub fn mute(mut self) -> Self {
        self.unanswered.clear();
        self
    }

    /// Sends bytes as they are, such as `\r` for Enter.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.keyboard.write_all(bytes.as_ref()).and_then(|()| self.keyboard.flush()).expect("the terminal is open");
    }

    pub fn paste(&mut self, text: &str) {
        self.send(format!("\x1b[200~{text}\x1b[201~"));
    }

    /// Types a line, waits to see it, and presses Enter.
    #[track_caller]
    pub fn enter(&mut self, text: &str) {
        self.send(text);
        self.wait_until(&format!("{text:?} to be typed"), |terminal| terminal.before_cursor().ends_with(text));
        self.send("\r");
    }

    pub fn resize(&mut self, width: u16, height: u16) {
        self.emulator.screen_mut().set_size(height.try_into().unwrap(), width.try_into().unwrap());
        self.pty.resize(size(width, height)).expect("the terminal is open");
    }

    /// Waits until `text` is in the window or the scrollback.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.wait_until(&format!("{text:?}"), |terminal| terminal.text().contains(text));
    }

    /// Waits until `test` passes between two frames.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, test: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while self.is_mid_frame() || !test(self) {
            if let Err(why) = self.read(deadline) {
                panic!("waited for {what} in vain ({why}):\n{}", self.text());
            }
        }
    }

    /// Waits for the program to end, and for all that it wrote.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.read(deadline) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return self.child.wait().expect("the program can be waited for");
                }
                Err(RecvTimeoutError::Timeout) => panic!("the program did not end:\n{}", self.text()),
            }
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().expect("the program has an id")
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    /// The scrollback and the window.
    pub fn text(&self) -> String {
        text_of(self.screen())
    }

    /// The cursor's row, up to the cursor.
    pub fn before_cursor(&self) -> String {
        let (row, column) = self.screen().cursor_position();
        self.screen().contents_between(row, 0, row, column)
    }

    /// Everything that the program has written, control sequences included.
    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.written).into_owned()
    }

    /// The modes that are not as a shell would want them.
    #[cfg(unix)]
    pub fn modes_left_on(&self) -> Vec<&'static str> {
        let (screen, written) = (self.screen(), self.written());
        let unbalanced = |on, off| written.matches(on).count() != written.matches(off).count();
        let modes = [
            ("raw mode", !self.has_line_flag("ICANON")),
            ("hidden cursor", screen.hide_cursor()),
            ("alternate screen", screen.alternate_screen()),
            ("mouse reports", screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None),
            ("bracketed paste", screen.bracketed_paste()),
            ("no wrapping", written.rfind("\x1b[?7l") > written.rfind("\x1b[?7h")),
            ("focus reports", unbalanced("\x1b[?1004h", "\x1b[?1004l")),
            ("wheel as arrows", unbalanced("\x1b[?1007h", "\x1b[?1007l")),
            ("kitty keys", unbalanced("\x1b[>5u", "\x1b[<u")),
            ("xterm keys", unbalanced("\x1b[>4;1m", "\x1b[>4m")),
            ("title", unbalanced("\x1b[22;0t", "\x1b[23;0t")),
        ];
        modes.into_iter().filter_map(|(name, on)| on.then_some(name)).collect()
    }

    /// Whether a local mode of termios is on, such as `ECHO`.
    #[cfg(unix)]
    pub fn has_line_flag(&self, name: &str) -> bool {
        let flags = self.pty.get_termios().expect("the terminal has modes").local_flags;
        flags.iter_names().any(|(flag, _)| flag == name)
    }

    fn is_mid_frame(&self) -> bool {
        let written = self.written();
        written.rfind(FRAME_START) > written.rfind(FRAME_END)
    }

    fn read(&mut self, deadline: Instant) -> Result<(), RecvTimeoutError> {
        let left = deadline.checked_duration_since(Instant::now()).ok_or(RecvTimeoutError::Timeout)?;
        let bytes = self.output.recv_timeout(left)?;
        self.emulator.process(&bytes);
        self.written.extend(bytes);
        while self.unanswered.first().is_some_and(|(query, _)| self.written().contains(query)) {
            // The program may have ended already.
            let _ = self.keyboard.write_all(self.unanswered.remove(0).1.as_bytes());
        }
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) && self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}

/// The rows of a screen's scrollback and window, without blanks at their ends.
pub fn text_of(screen: &vt100::Screen) -> String {
    let mut screen = screen.clone();
    screen.set_scrollback(usize::MAX);
    let mut rows = Vec::new();
    for back in (0..=screen.scrollback()).rev() {
        screen.set_scrollback(back);
        rows.extend(screen.rows(0, u16::MAX).take(if back == 0 { usize::MAX } else { 1 }));
    }
    rows.iter().map(|row| row.trim_end()).collect::<Vec<_>>().join("\n").trim_matches('\n').to_owned()
}

fn size(width: u16, height: u16) -> PtySize {
    PtySize { rows: height, cols: width, ..PtySize::default() }
}

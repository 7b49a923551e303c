//! The loop between the terminal, the session and the [`App`].

use std::io;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use rpi_protocol::{Event, Events};

use crate::app::{App, Effect, Scroll};
use crate::panics::Panics;
use crate::terminal::{ANSWER_WAIT, Input, Terminal};
use crate::{ExitReason, external_editor};

/// After a frame of streamed output, the session's events wait this long. They merge meanwhile, so a fast stream costs
/// a wake-up per frame and not per delta. Keys never wait.
const FRAME: Duration = Duration::from_millis(30);

pub struct EventLoop<'a> {
    pub terminal: &'a mut Terminal,
    pub app: &'a mut App,
    pub events: Events,
    pub panics: &'a Panics,
}

impl EventLoop<'_> {
    pub fn run(mut self) -> io::Result<ExitReason> {
        let waker = self.terminal.waker();
        // Finished lines cannot be coloured anew, so the first of them wait to hear what the background is.
        let (mut resting_until, mut answered) = (Some(Instant::now() + ANSWER_WAIT), false);
        loop {
            let started = Instant::now();
            resting_until = resting_until.filter(|until| *until > started);
            let mut streaming = false;
            if resting_until.is_none() {
                let Some(more) = self.take_events(&waker) else {
                    self.report_panics();
                    self.app.session_ended();
                    return Ok(ExitReason::SessionEnded);
                };
                (streaming, answered) = (more, true);
            }
            self.report_panics();
            self.app.settle();
            if self.carry_out_effects()? {
                return Ok(ExitReason::Quit);
            }
            self.terminal.write(&self.app.draw())?;
            if streaming {
                // However slow a frame is, drawing takes only a part of the time.
                resting_until = Some(started + FRAME.max(3 * started.elapsed()));
            }

            for input in self.terminal.read(resting_until.or(self.app.deadline()))? {
                answered |= input == Input::Answered;
                resting_until = resting_until.filter(|_| !answered);
                match input {
                    Input::Key(key) => self.app.key(key),
                    Input::Paste(text) => self.app.paste(text),
                    Input::Wheel(rows) => self.app.scroll(Scroll::Rows(rows)),
                    Input::Focus(focused) => self.app.set_focus(focused),
                    Input::Background(background) => self.app.set_background(background),
                    Input::Answered => {}
                    Input::Resized => self.app.resize(self.terminal.size()),
                    Input::Suspend => self.app.effects.push(Effect::Suspend),
                    Input::Signal(signal) => return Ok(ExitReason::Signal(signal)),
                }
            }
        }
    }

    /// Returns whether output is streaming, or `None` once the events have ended. A flood is taken in portions.
    fn take_events(&mut self, waker: &Waker) -> Option<bool> {
        let (until, mut streaming) = (Instant::now() + FRAME, false);
        // A rest follows streamed output, and further events must not disturb it.
        let context = |streaming| Context::from_waker(if streaming { Waker::noop() } else { waker });
        while let Poll::Ready(event) = self.events.poll_next(&mut context(streaming)) {
            streaming |= matches!(event, Some(Event::Delta(_) | Event::ToolProgress { .. }));
            self.app.event(event?);
            if Instant::now() > until {
                return Some(true);
            }
        }
        Some(streaming)
    }

    fn report_panics(&mut self) {
        self.panics.take().for_each(|message| self.app.warn(format!("A bug in rpi: {message}")));
    }

    /// Returns whether to quit.
    fn carry_out_effects(&mut self) -> io::Result<bool> {
        for effect in std::mem::take(&mut self.app.effects) {
            match effect {
                Effect::Write(sequence) => self.terminal.write(&sequence)?,
                Effect::Suspend => self.step_aside(|terminal, _| terminal.suspend())?,
                Effect::ExternalEditor => self.step_aside(|terminal, app| {
                    match external_editor::edit(terminal, app.options.editor.as_deref(), &app.editor.draft()) {
                        Ok(draft) => app.editor.set(draft),
                        Err(error) => app.warn(format!("The draft is unchanged: {error}. VISUAL names the editor.")),
                    }
                    Ok(())
                })?,
                Effect::Quit => return Ok(true),
            }
        }
        Ok(false)
    }

    /// Clears the way for another program, and draws afresh wherever it leaves the cursor.
    fn step_aside(&mut self, work: impl FnOnce(&mut Terminal, &mut App) -> io::Result<()>) -> io::Result<()> {
        self.app.save_draft();
        self.terminal.write(&self.app.withdraw())?;
        work(self.terminal, self.app)?;
        self.app.resize(self.terminal.size());
        Ok(())
    }
}

//! Every action that a key can have. This one table feeds dispatch, `/hotkeys` and the manual.

pub struct Binding {
    pub action: Action,
    /// Its name in the `keybindings` setting.
    pub id: &'static str,
    /// The default keys, between spaces.
    pub keys: &'static str,
    pub help: &'static str,
}

/// Makes an enum for each place that takes keys, so that each place matches on its own actions alone.
macro_rules! actions {
    ($($place:ident $title:literal { $($action:ident $id:literal $keys:literal $help:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action { $($place($place),)* }

        impl Action {
            /// The heading that the action is listed under.
            pub fn place(self) -> &'static str {
                match self { $(Self::$place(_) => $title,)* }
            }
        }

        pub const BINDINGS: &[Binding] =
            &[$($(Binding { action: Action::$place($place::$action), id: $id, keys: $keys, help: $help },)*)*];

        $(
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub enum $place { $($action,)* }

            impl From<$place> for Action {
                fn from(action: $place) -> Self {
                    Self::$place(action)
                }
            }

            impl TryFrom<Action> for $place {
                type Error = ();

                fn try_from(action: Action) -> Result<Self, ()> {
                    if let Action::$place(action) = action { Ok(action) } else { Err(()) }
                }
            }
        )*
    };
}

actions! {
    Main "Conversation" {
        Submit "tui.input.submit" "enter" "Send; during a run, steer at the next step",
        FollowUp "app.message.followUp" "alt+enter" "Queue for after the run",
        Dequeue "app.message.dequeue" "alt+up" "Take queued messages back",
        Interrupt "app.interrupt" "esc" "Interrupt; twice when idle and empty, open the session tree",
        Clear "app.clear" "ctrl+c" "Clear the draft, else interrupt; twice when idle, quit",
        Exit "app.exit" "ctrl+d" "Quit when the draft is empty",
        Suspend "app.suspend" "ctrl+z" "Suspend",
        Transcript "app.tools.expand" "ctrl+o" "Open or close the full transcript",
        Search "app.transcript.search" "ctrl+shift+f" "Search the transcript",
        Background "app.tools.background" "ctrl+b" "Send the running command to the background",
        Complete "tui.input.tab" "tab" "Complete a command or path",
        History "app.history.search" "ctrl+r" "Search earlier prompts",
        ExternalEditor "app.editor.external" "ctrl+g" "Edit the draft in your own editor",
        PasteImage "app.clipboard.pasteImage" "ctrl+v alt+v" "Paste an image or text from the clipboard",
        Copy "app.message.copy" "ctrl+x" "Copy the last answer or one of its code blocks",
        SelectModel "app.model.select" "ctrl+l" "Choose a model",
        NextModel "app.model.cycleForward" "ctrl+p" "Next model",
        PreviousModel "app.model.cycleBackward" "ctrl+shift+p alt+p" "Previous model",
        CycleThinking "app.thinking.cycle" "shift+tab" "Next thinking level",
        ToggleThinking "app.thinking.toggle" "ctrl+t" "Show or hide thinking",
    }
    Edit "Editor" {
        Newline "tui.input.newLine" "ctrl+j shift+enter" "New line; a backslash before Enter does the same",
        Left "tui.editor.cursorLeft" "left ctrl+b" "Back a character",
        Right "tui.editor.cursorRight" "right ctrl+f" "Forward a character",
        Up "tui.editor.cursorUp" "up" "Up a row, then to the earlier prompt",
        Down "tui.editor.cursorDown" "down" "Down a row, then to the later prompt",
        WordLeft "tui.editor.cursorWordLeft" "alt+b alt+left ctrl+left" "Back a word",
        WordRight "tui.editor.cursorWordRight" "alt+f alt+right ctrl+right" "Forward a word",
        LineStart "tui.editor.cursorLineStart" "ctrl+a home" "To the start of the line",
        LineEnd "tui.editor.cursorLineEnd" "ctrl+e end" "To the end of the line",
        Start "tui.editor.cursorStart" "ctrl+home alt+<" "To the start of the draft",
        End "tui.editor.cursorEnd" "ctrl+end alt+>" "To the end of the draft",
        Backspace "tui.editor.deleteCharBackward" "backspace shift+backspace ctrl+h" "Delete the character before",
        Delete "tui.editor.deleteCharForward" "delete ctrl+d" "Delete the character after",
        KillWordLeft "tui.editor.deleteWordBackward" "ctrl+w alt+backspace ctrl+backspace" "Cut the word before",
        KillWordRight "tui.editor.deleteWordForward" "alt+d alt+delete" "Cut the word after",
        KillLineStart "tui.editor.deleteToLineStart" "ctrl+u" "Cut to the start of the line",
        KillLineEnd "tui.editor.deleteToLineEnd" "ctrl+k" "Cut to the end of the line",
        Yank "tui.editor.yank" "ctrl+y" "Put back what was cut",
        YankOlder "tui.editor.yankPop" "alt+y" "Swap it for what was cut before",
        Undo "tui.editor.undo" "ctrl+-" "Undo",
        Redo "tui.editor.redo" "alt+- ctrl+shift+z" "Redo",
        Unfold "tui.editor.unfold" "alt+e" "Unfold the nearest paste for editing",
    }
    List "Lists and questions" {
        Up "tui.select.up" "up ctrl+p" "Up",
        Down "tui.select.down" "down ctrl+n" "Down",
        PageUp "tui.select.pageUp" "pageup" "Up a page",
        PageDown "tui.select.pageDown" "pagedown" "Down a page",
        Toggle "tui.select.toggle" "tab space" "Tick a row, or switch what the list shows",
        Accept "tui.select.confirm" "enter" "Accept",
        Cancel "tui.select.cancel" "esc ctrl+c" "Cancel",
    }
    Read "Transcript and diff" {
        Up "tui.altScreen.lineUp" "up k" "Up a row",
        Down "tui.altScreen.lineDown" "down j" "Down a row",
        PageUp "tui.altScreen.pageUp" "pageup b" "Up a page",
        PageDown "tui.altScreen.pageDown" "pagedown space" "Down a page",
        Top "tui.altScreen.top" "home g" "To the top",
        Bottom "tui.altScreen.bottom" "end G" "To the end, and follow new output",
        Previous "tui.altScreen.previousPrompt" "[ left" "To the previous prompt or file",
        Next "tui.altScreen.nextPrompt" "] right" "To the next prompt or file",
        Search "tui.altScreen.search" "/ ctrl+f ctrl+shift+f" "Search",
        NextMatch "tui.altScreen.searchNext" "n enter" "Next match",
        PreviousMatch "tui.altScreen.searchPrevious" "N" "Previous match",
        Close "tui.altScreen.close" "esc q ctrl+c" "Close",
    }
}

impl Action {
    /// Whether one key cannot serve both, because they take keys at the same time.
    pub fn competes_with(self, other: Self) -> bool {
        let at_the_editor = |action| matches!(action, Self::Main(_) | Self::Edit(_));
        self.place() == other.place() || at_the_editor(self) && at_the_editor(other)
    }
}

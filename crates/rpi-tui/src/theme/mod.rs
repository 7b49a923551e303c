//! Themes: a colour for each role that text can have.

mod color;
mod file;

pub use color::Color;

use crate::{Background, Colors, TerminalFacts};

/// The themes that need no file. `auto` suits the terminal's background.
pub const PRESETS: [&str; 4] = ["auto", "dark", "light", "monochrome"];

pub struct Theme {
    /// By token. Empty where there are no colours.
    colors: Vec<Color>,
}

impl Theme {
    /// The chosen theme as this terminal can show it, or what is wrong with it.
    pub fn new(chosen: Option<&rpi_protocol::Theme>, terminal: TerminalFacts) -> Result<Self, String> {
        let colors = match chosen.map(|theme| (theme.name.as_str(), &theme.file)) {
            None | Some(("auto", None)) => preset(terminal.background),
            Some(("dark", None)) => preset(Background::Dark),
            Some(("light", None)) => preset(Background::Light),
            Some(("monochrome", None)) => Vec::new(),
            Some((name, None)) => return Err(format!("There is no theme named `{name}`. /theme lists them.")),
            Some((_, Some(file))) => file::colors(&file.json, terminal.background)
                .map_err(|error| format!("The theme {} cannot be used: {error}.", file.path))?,
        };
        Ok(Self::limited(colors, terminal.colors))
    }

    pub fn automatic(terminal: TerminalFacts) -> Self {
        Self::limited(preset(terminal.background), terminal.colors)
    }

    fn limited(colors: Vec<Color>, depth: Colors) -> Self {
        let colors = match depth {
            Colors::None => Vec::new(),
            Colors::Indexed => colors.into_iter().map(Color::indexed).collect(),
            Colors::True => colors,
        };
        Self { colors }
    }

    pub fn color(&self, token: Token) -> Color {
        self.colors.get(token as usize).copied().unwrap_or(Color::Default)
    }

    /// Whether text in this role should be faint, for lack of a grey.
    pub fn is_faint(&self, token: Token) -> bool {
        use Token::{Dim, MdCodeBlockBorder, MdLinkUrl, SyntaxComment, ThinkingText};
        self.colors.is_empty() && matches!(token, Dim | MdCodeBlockBorder | MdLinkUrl | SyntaxComment | ThinkingText)
    }
}

fn preset(background: Background) -> Vec<Color> {
    TOKENS.iter().map(|(_, shades)| shades[background as usize]).collect()
}

macro_rules! tokens {
    ($($token:ident $name:literal $colors:expr,)*) => {
        /// A role that a theme gives a colour.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Token { $($token,)* }

        /// Each token's name in theme files, and its preset colours.
        pub const TOKENS: &[(&str, Shades)] = &[$(($name, $colors),)*];
    };
}

/// A colour for each [`Background`].
type Shades = [Color; 3];

const fn shades(on_dark: u32, on_light: u32, on_either: u32) -> Shades {
    [Color::hex(on_dark), Color::hex(on_light), Color::hex(on_either)]
}

/// For backgrounds and the text on them, which are readable whatever lies around them.
const fn block(on_dark: u32, on_light: u32) -> Shades {
    shades(on_dark, on_light, on_dark)
}

const TERMINAL: Shades = [Color::Default; 3];
const BLUE: Shades = shades(0x7db4f5, 0x1c5fc2, 0x4f92e6);
const CYAN: Shades = shades(0x6fcfd0, 0x087078, 0x2aa1a8);
const GREEN: Shades = shades(0x8fce87, 0x23742b, 0x45a650);
const ORANGE: Shades = shades(0xf0a875, 0xa84a0a, 0xd67c35);
const PURPLE: Shades = shades(0xc5a3f5, 0x7a3dc0, 0xa77be6);
const RED: Shades = shades(0xf58585, 0xc0262e, 0xe85c5c);
const YELLOW: Shades = shades(0xe8c573, 0x8a6100, 0xb8921f);
const MUTED: Shades = shades(0xa6abb5, 0x555b66, 0x8a909a);
const DIM: Shades = shades(0x80868f, 0x727882, 0x787e88);
const RULE: Shades = shades(0x585e68, 0xb0b5bd, 0x6a707a);
const INK: Shades = block(0xe4e6ea, 0x1f2328);

tokens! {
    Text "text" TERMINAL,
    Accent "accent" BLUE,
    Success "success" GREEN,
    Error "error" RED,
    Warning "warning" YELLOW,
    Muted "muted" MUTED,
    Dim "dim" DIM,
    Border "border" RULE,
    ThinkingText "thinkingText" DIM,
    SelectedBg "selectedBg" block(0x272f4c, 0xdce8fa),
    UserMessageBg "userMessageBg" block(0x2d3038, 0xeeeff2),
    UserMessageText "userMessageText" INK,
    // A dark block on a terminal that may be light would hide its dark cursor.
    EditorBg "editorBg" [Color::hex(0x2d3038), Color::hex(0xeeeff2), Color::Default],
    BashMode "bashMode" ORANGE,
    CustomMessageLabel "customMessageLabel" PURPLE,
    CustomMessageText "customMessageText" MUTED,
    SearchMatchBg "searchMatchBg" block(0xe8c573, 0xffdf70),
    SearchMatchText "searchMatchText" block(0x1f2328, 0x1f2328),
    ToolTitle "toolTitle" TERMINAL,
    ToolOutput "toolOutput" MUTED,
    ToolSuccessBg "toolSuccessBg" block(0x1b3324, 0xe2f7e5),
    ToolErrorBg "toolErrorBg" block(0x3d2125, 0xfde9e9),
    ToolDiffAdded "toolDiffAdded" GREEN,
    ToolDiffRemoved "toolDiffRemoved" RED,
    ToolDiffContext "toolDiffContext" DIM,
    ToolDiffAddedBg "toolDiffAddedBg" block(0x22752e, 0xa9e9b4),
    ToolDiffRemovedBg "toolDiffRemovedBg" block(0x822c2e, 0xf9bcbc),
    MdHeading "mdHeading" BLUE,
    MdLink "mdLink" BLUE,
    MdLinkUrl "mdLinkUrl" DIM,
    MdCode "mdCode" CYAN,
    MdCodeBlock "mdCodeBlock" TERMINAL,
    MdCodeBlockBorder "mdCodeBlockBorder" DIM,
    MdQuote "mdQuote" MUTED,
    MdQuoteBorder "mdQuoteBorder" RULE,
    MdHr "mdHr" RULE,
    MdListBullet "mdListBullet" BLUE,
    SyntaxComment "syntaxComment" DIM,
    SyntaxKeyword "syntaxKeyword" PURPLE,
    SyntaxFunction "syntaxFunction" BLUE,
    SyntaxVariable "syntaxVariable" CYAN,
    SyntaxString "syntaxString" GREEN,
    SyntaxNumber "syntaxNumber" ORANGE,
    SyntaxType "syntaxType" YELLOW,
}

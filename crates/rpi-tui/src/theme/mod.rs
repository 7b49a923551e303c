//! Themes: a colour for each role that text can have.

mod color;
mod file;

pub use color::Color;

use crate::{Colors, TerminalFacts};

/// The themes that need no file. `auto` is `dark` or `light`, whichever suits the background.
pub const PRESETS: [&str; 4] = ["auto", "dark", "light", "monochrome"];

pub struct Theme {
    /// By token. Empty where there are no colours.
    colors: Vec<Color>,
}

impl Theme {
    /// The chosen theme as this terminal can show it, or what is wrong with it.
    pub fn new(chosen: Option<&rpi_protocol::Theme>, terminal: TerminalFacts) -> Result<Self, String> {
        let colors = match chosen.map(|theme| (theme.name.as_str(), &theme.file)) {
            None | Some(("auto", None)) => preset(terminal.light),
            Some(("dark", None)) => preset(false),
            Some(("light", None)) => preset(true),
            Some(("monochrome", None)) => Vec::new(),
            Some((name, None)) => return Err(format!("There is no theme named `{name}`. /theme lists them.")),
            Some((_, Some(file))) => file::colors(&file.json, terminal.light)
                .map_err(|error| format!("The theme {} cannot be used: {error}.", file.path))?,
        };
        Ok(Self::limited(colors, terminal.colors))
    }

    pub fn automatic(terminal: TerminalFacts) -> Self {
        Self::limited(preset(terminal.light), terminal.colors)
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

fn preset(light: bool) -> Vec<Color> {
    TOKENS.iter().map(|(_, on_dark, on_light)| if light { *on_light } else { *on_dark }).collect()
}

macro_rules! tokens {
    ($($token:ident $name:literal $colors:expr,)*) => {
        /// A role that a theme gives a colour.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Token { $($token,)* }

        /// Each token's name in theme files, and its colour on a dark and on a light background.
        pub const TOKENS: &[(&str, Color, Color)] = &[$(($name, $colors.0, $colors.1),)*];
    };
}

const fn pair(on_dark: u32, on_light: u32) -> (Color, Color) {
    (Color::hex(on_dark), Color::hex(on_light))
}

const TERMINAL: (Color, Color) = (Color::Default, Color::Default);
const BLUE: (Color, Color) = pair(0x7db4f5, 0x1c5fc2);
const CYAN: (Color, Color) = pair(0x6fcfd0, 0x087078);
const GREEN: (Color, Color) = pair(0x8fce87, 0x23742b);
const ORANGE: (Color, Color) = pair(0xf0a875, 0xa84a0a);
const PURPLE: (Color, Color) = pair(0xc5a3f5, 0x7a3dc0);
const RED: (Color, Color) = pair(0xf58585, 0xc0262e);
const YELLOW: (Color, Color) = pair(0xe8c573, 0x8a6100);
const MUTED: (Color, Color) = pair(0xa6abb5, 0x555b66);
const DIM: (Color, Color) = pair(0x80868f, 0x727882);
const RULE: (Color, Color) = pair(0x585e68, 0xb0b5bd);
const INK: (Color, Color) = pair(0xe4e6ea, 0x1f2328);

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
    SelectedBg "selectedBg" pair(0x2c3a50, 0xdce8fa),
    UserMessageBg "userMessageBg" pair(0x2d3038, 0xeeeff2),
    UserMessageText "userMessageText" INK,
    BashMode "bashMode" ORANGE,
    CustomMessageLabel "customMessageLabel" PURPLE,
    CustomMessageText "customMessageText" MUTED,
    SearchMatchBg "searchMatchBg" pair(0xe8c573, 0xffdf70),
    SearchMatchText "searchMatchText" pair(0x1f2328, 0x1f2328),
    ToolTitle "toolTitle" TERMINAL,
    ToolOutput "toolOutput" MUTED,
    ToolSuccessBg "toolSuccessBg" pair(0x1b3324, 0xe2f7e5),
    ToolErrorBg "toolErrorBg" pair(0x3d2125, 0xfde9e9),
    ToolDiffAdded "toolDiffAdded" GREEN,
    ToolDiffRemoved "toolDiffRemoved" RED,
    ToolDiffContext "toolDiffContext" DIM,
    ToolDiffAddedBg "toolDiffAddedBg" pair(0x276238, 0xa9e9b4),
    ToolDiffRemovedBg "toolDiffRemovedBg" pair(0x7d2f36, 0xf9bcbc),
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

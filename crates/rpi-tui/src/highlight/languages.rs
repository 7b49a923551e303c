//! What the lexer knows of each language.

use crate::theme::Token;

pub struct Language {
    /// Fence names, extensions and whole file names.
    pub names: &'static str,
    pub flavor: Flavor,
    /// The first that matches wins, so longer marks come first.
    pub regions: &'static [Region],
    pub keywords: &'static str,
    pub any_case: bool,
}

/// How the words that are not keywords are coloured.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    /// Capitalised words are types, and words before a bracket are functions.
    Code,
    /// A command's first word is a function.
    Shell,
    /// What comes before `:` or `=` is a key.
    Data,
    /// Tags and attributes.
    Markup,
    /// Whole lines, by their sign.
    Diff,
}

/// A comment or a string.
pub struct Region {
    pub open: &'static str,
    /// `None` for the end of the line.
    pub close: Option<&'static str>,
    pub token: Token,
    pub escapes: bool,
    pub multiline: bool,
    pub one_character: bool,
}

const fn comment(open: &'static str) -> Region {
    Region { open, close: None, token: Token::SyntaxComment, escapes: false, multiline: false, one_character: false }
}

const fn block(open: &'static str, close: &'static str) -> Region {
    Region { close: Some(close), multiline: true, ..comment(open) }
}

const fn string(quote: &'static str) -> Region {
    Region { close: Some(quote), token: Token::SyntaxString, escapes: true, ..comment(quote) }
}

const fn long(quote: &'static str) -> Region {
    Region { multiline: true, ..string(quote) }
}

const fn raw(open: &'static str, close: &'static str) -> Region {
    Region { token: Token::SyntaxString, ..block(open, close) }
}

const SLASHES: Region = comment("//");
const STARS: Region = block("/*", "*/");
const HASH: Region = comment("#");
const DASHES: Region = comment("--");
const DOUBLE: Region = string("\"");
const SINGLE: Region = string("'");
const TRIPLE: Region = long("\"\"\"");
const CHARACTER: Region = Region { one_character: true, ..SINGLE };

const fn code(names: &'static str, regions: &'static [Region], keywords: &'static str) -> Language {
    Language { names, flavor: Flavor::Code, regions, keywords, any_case: false }
}

const fn other(flavor: Flavor, names: &'static str, regions: &'static [Region], keywords: &'static str) -> Language {
    Language { flavor, ..code(names, regions, keywords) }
}

const fn any_case(language: Language) -> Language {
    Language { any_case: true, ..language }
}

pub static LANGUAGES: &[Language] = &[
    code(
        "rust rs",
        &[SLASHES, STARS, raw("r#\"", "\"#"), long("\""), CHARACTER],
        "as async await break const continue crate dyn else enum extern false fn for if impl in let loop match mod \
         move mut pub ref return self static struct super trait true type unsafe use where while",
    ),
    code(
        "python py pyi python3 starlark bzl",
        &[HASH, TRIPLE, long("'''"), DOUBLE, SINGLE],
        "False None True and as assert async await break case class continue def del elif else except finally for \
         from global if import in is lambda match nonlocal not or pass raise return self try while with yield",
    ),
    code(
        "javascript js jsx mjs cjs typescript ts tsx mts cts",
        &[SLASHES, STARS, DOUBLE, SINGLE, long("`")],
        "abstract as async await break case catch class const continue declare default delete do else enum export \
         extends false finally for from function if implements import in instanceof interface keyof let new null of \
         private protected public readonly return satisfies static super switch this throw true try type typeof \
         undefined var void while yield",
    ),
    code(
        "go golang",
        &[SLASHES, STARS, DOUBLE, CHARACTER, raw("`", "`")],
        "break case chan const continue default defer else fallthrough false for func go goto if import interface map \
         nil package range return select struct switch true type var",
    ),
    code(
        "c h cpp c++ cc cxx hpp hh objc m mm cuda cu glsl",
        &[SLASHES, STARS, DOUBLE, CHARACTER],
        "auto bool break case catch char class const constexpr continue default define delete do double else endif \
         enum explicit extern false float for goto if ifdef ifndef include inline int long namespace new noexcept \
         nullptr operator override pragma private protected public return short signed sizeof static struct switch \
         template this throw true try typedef typename union unsigned using virtual void volatile while",
    ),
    code(
        "java csharp cs c# dart groovy gradle",
        &[SLASHES, STARS, TRIPLE, DOUBLE, SINGLE],
        "abstract async await bool boolean break byte case catch char class const continue default do double else \
         enum extends false final finally float for foreach if implements import in instanceof int interface \
         internal is long namespace new null override package private protected public readonly record return sealed \
         static string struct super switch this throw throws true try using var virtual void while yield",
    ),
    code(
        "kotlin kt kts scala swift",
        &[SLASHES, STARS, TRIPLE, DOUBLE, CHARACTER],
        "as async await break case catch class companion continue data def default defer do else enum extends \
         extension false final finally for fun func guard if import in init interface internal is let match new nil \
         null object override package private protocol public return sealed self static struct super suspend switch \
         this throw throws trait true try val var when where while with",
    ),
    code(
        "zig",
        &[SLASHES, DOUBLE, CHARACTER],
        "and break catch comptime const continue defer else enum errdefer error export extern false fn for if inline \
         null or orelse pub return struct switch test true try undefined union unreachable var while",
    ),
    code(
        "ruby rb gemfile rakefile crystal elixir ex exs",
        &[HASH, TRIPLE, DOUBLE, SINGLE],
        "alias and begin break case class cond def defmodule defp do else elsif end ensure false fn for if import in \
         module next nil not or raise require rescue return self super then true unless until use when while with \
         yield",
    ),
    code(
        "php perl pl",
        &[SLASHES, STARS, HASH, DOUBLE, SINGLE],
        "abstract as break case catch class const continue default echo else elseif elsif extends false final fn for \
         foreach function if implements interface match my namespace new null package private protected public \
         return static sub switch throw trait true try unless use while",
    ),
    code(
        "lua",
        &[block("--[[", "]]"), DASHES, DOUBLE, SINGLE, raw("[[", "]]")],
        "and break do else elseif end false for function goto if in local nil not or repeat return then true until \
         while",
    ),
    code(
        "haskell hs elm",
        &[block("{-", "-}"), DASHES, DOUBLE, CHARACTER],
        "case class data deriving do else if import in instance let module newtype of qualified then type where",
    ),
    code(
        "ocaml ml mli fsharp fs",
        &[block("(*", "*)"), DOUBLE, CHARACTER],
        "and begin do done else end false for fun function if in let match module mutable of open rec sig struct \
         then true try type val when while with",
    ),
    code(
        "r julia jl",
        &[HASH, TRIPLE, DOUBLE, CHARACTER],
        "FALSE NA NULL TRUE begin break else elseif end false for function if import in module next repeat return \
         struct true using while",
    ),
    code(
        "lisp clojure clj scheme scm elisp el",
        &[comment(";"), long("\"")],
        "cond def define defmacro defn defun do false fn if lambda let nil ns true when",
    ),
    code(
        "protobuf proto graphql gql",
        &[SLASHES, STARS, HASH, TRIPLE, DOUBLE],
        "enum fragment import input interface message mutation on oneof option optional package query repeated \
         returns rpc scalar service syntax type union",
    ),
    any_case(code(
        "sql mysql postgresql psql sqlite",
        &[DASHES, STARS, SINGLE],
        "add all alter and as asc begin between by case column commit create default delete desc distinct drop else \
         end exists foreign from group having if in index inner insert into is join key left like limit not null \
         offset on or order outer over primary references returning right select set table then union unique update \
         values view when where with",
    )),
    other(
        Flavor::Shell,
        "sh bash zsh fish shell console makefile make mk",
        &[HASH, long("\""), SINGLE],
        "case do done elif else esac export fi for function if in local return then until while",
    ),
    any_case(other(
        Flavor::Shell,
        "powershell ps1 pwsh",
        &[block("<#", "#>"), HASH, raw("\"", "\""), raw("'", "'")],
        "catch else elseif finally for foreach function if in param return switch throw try while",
    )),
    other(
        Flavor::Shell,
        "dockerfile docker containerfile",
        &[HASH, DOUBLE, SINGLE],
        "ADD ARG AS CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL RUN SHELL USER VOLUME WORKDIR",
    ),
    other(Flavor::Data, "json jsonc json5 jsonl", &[SLASHES, STARS, DOUBLE], "false null true"),
    other(
        Flavor::Data,
        "yaml yml toml ini cfg conf env properties hcl terraform tf nix",
        &[HASH, TRIPLE, DOUBLE, SINGLE],
        "false null true",
    ),
    other(Flavor::Data, "css scss less", &[STARS, DOUBLE, SINGLE], "import important keyframes media"),
    other(Flavor::Markup, "html htm xml svg vue svelte", &[block("<!--", "-->"), DOUBLE], ""),
    other(Flavor::Diff, "diff patch", &[], ""),
];

//! Version 4 of the C interface between rpi and a plugin. Both sides are built from these declarations.
//!
//! Text is UTF-8 with no terminator, and is passed by value. Nothing may unwind across a call.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System, handle_alloc_error};

pub const VERSION: u32 = 4;

/// An opaque `void*`.
pub type Data = usize;

/// A pointer and a length. Whether it is lent or given depends on the call. With length 0 the pointer means nothing.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Str {
    pointer: *const u8,
    length: usize,
}

impl Str {
    pub const EMPTY: Self = Self { pointer: std::ptr::null(), length: 0 };

    /// Valid for as long as `text` is.
    pub fn lend(text: &str) -> Self {
        Self { pointer: text.as_ptr(), length: text.len() }
    }

    /// A copy for [`free`] to release. It comes from the system's allocator, the one that both sides share.
    pub fn give(text: &str) -> Self {
        if text.is_empty() {
            return Self::EMPTY;
        }
        let layout = Layout::for_value(text);
        // SAFETY: the size is not zero, and the copy fills exactly the new block.
        unsafe {
            let pointer = System.alloc(layout);
            if pointer.is_null() {
                handle_alloc_error(layout);
            }
            pointer.copy_from_nonoverlapping(text.as_ptr(), text.len());
            Self { pointer, length: text.len() }
        }
    }

    /// # Safety
    /// Unless it is empty, it must point to that many live bytes.
    pub unsafe fn read(self) -> String {
        if self.length == 0 || self.pointer.is_null() {
            return String::new();
        }
        // SAFETY: the caller's promise.
        String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(self.pointer, self.length) }).into_owned()
    }

    /// Reads it and releases it.
    ///
    /// # Safety
    /// As for [`Self::read`]. It must also be the caller's to release, with this function.
    pub unsafe fn take(self, free: Option<Free>) -> String {
        // SAFETY: the caller's promise.
        unsafe {
            let text = self.read();
            free.filter(|_| self.length > 0).into_iter().for_each(|free| free(self));
            text
        }
    }
}

/// # Safety
/// Unless `text` is empty, it must be a whole block from the system's allocator that nothing else will use.
pub unsafe extern "C" fn free(text: Str) {
    if text.length > 0 && !text.pointer.is_null() {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(text.pointer.cast_mut(), Layout::from_size_align_unchecked(text.length, 1)) }
    }
}

/// The strings are given to the host, which releases them with the plugin's function.
#[repr(C)]
pub struct ToolSchema {
    pub name: Str,
    pub description: Str,
    pub parameters: Str,
}

/// What one poll of a tool's call found. The text is given to the host.
#[repr(C)]
pub struct Step {
    pub tag: u32,
    pub text: Str,
}

impl Step {
    /// The text is empty, or the result so far.
    pub const PENDING: u32 = 0;
    pub const DONE: u32 = 1;
    /// The text is a plain message.
    pub const FAILED: u32 = 2;
}

/// The strings are lent. The first is the JSON payload, or for a tool's event they are the call's id, the tool's name,
/// and its arguments or result.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Event {
    pub tag: u32,
    pub strings: [Str; 3],
    pub is_error: u8,
}

/// Lets a streaming provider learn that its request was interrupted.
#[repr(C)]
pub struct StreamControl {
    pub is_cancelled: unsafe extern "C" fn(Data, u32) -> i32,
    pub wait_cancelled_ms: unsafe extern "C" fn(Data, u32) -> i32,
    pub data: Data,
}

pub type Free = unsafe extern "C" fn(Str);
/// Takes lent JSON, and gives JSON back.
pub type JsonFn = unsafe extern "C" fn(Str, *mut Str, Data) -> i32;
/// Takes the call's id and its arguments, and returns a handle or 0.
pub type Execute = unsafe extern "C" fn(Str, Str, Option<Free>) -> Data;
pub type Partial = unsafe extern "C" fn(Str, Data);
pub type Poll = unsafe extern "C" fn(Data, Option<Partial>, Data) -> Step;
pub type Signal = unsafe extern "C" fn(Data);
pub type SetWaker = unsafe extern "C" fn(Data, Option<Signal>, Data);
pub type Handler = unsafe extern "C" fn(Event, Data) -> i32;
/// Takes the working folder and the reason.
pub type Discover = unsafe extern "C" fn(Str, Str, *mut Str, Data) -> i32;
pub type Finish = unsafe extern "C" fn(Data) -> i32;
pub type Emit = unsafe extern "C" fn(Str, Data) -> i32;
/// The two words after the control are a completion callback and its data, which rpi leaves null.
pub type Stream = unsafe extern "C" fn(Str, Emit, Data, *const StreamControl, usize, Data, *mut Str, Data) -> i32;

pub type RegisterTool = unsafe extern "C" fn(*const ToolSchema, Execute, Poll, Signal, Signal, Option<Free>) -> i32;
pub type RegisterWakingTool =
    unsafe extern "C" fn(*const ToolSchema, Execute, Poll, Signal, Signal, Option<Free>, Option<SetWaker>) -> i32;
pub type RegisterPair = unsafe extern "C" fn(Str, Str) -> i32;
pub type RegisterHook = unsafe extern "C" fn(Str, JsonFn, Option<Free>, Data) -> i32;
pub type RuntimeAction = unsafe extern "C" fn(u32, Str, *mut Str, Data) -> i32;

/// The table that `rpi_plugin_register` gets. It is never moved or freed. Its `register_` functions work only inside
/// that call, and are null where the host lacks the feature.
#[repr(C)]
pub struct Table {
    pub abi_version: u32,
    pub struct_size: u32,
    pub free_string: Free,
    pub register_tool: Option<RegisterTool>,
    pub register_command: Option<unsafe extern "C" fn(Str, Str, JsonFn) -> i32>,
    pub register_shortcut: Option<RegisterPair>,
    pub register_flag: Option<RegisterPair>,
    pub register_provider: Option<unsafe extern "C" fn(Str, Str, Str, JsonFn, Option<Free>, Data) -> i32>,
    pub register_message_renderer: Option<RegisterHook>,
    pub register_markdown_transformer: Option<RegisterHook>,
    pub register_entry_renderer: Option<RegisterHook>,
    pub register_event_handler: Option<unsafe extern "C" fn(u32, Handler, Data) -> i32>,
    pub register_resources_discover: Option<unsafe extern "C" fn(Discover, Option<Free>, Data) -> i32>,
    pub runtime_action: RuntimeAction,
    pub dispatch_event: Option<Handler>,
    pub user_data: Data,
    pub declare: Option<unsafe extern "C" fn(Str) -> i32>,
    pub register_before_agent_start: Option<unsafe extern "C" fn(JsonFn, Option<Free>, Data) -> i32>,
    pub register_oauth_provider: Option<RegisterHook>,
    pub register_streaming_provider: Option<unsafe extern "C" fn(Str, Str, Str, Stream, Option<Free>, Data) -> i32>,
    pub register_tool_with_wake: Option<RegisterWakingTool>,
    pub register_plugin_lifecycle: Option<unsafe extern "C" fn(Option<Signal>, Option<Finish>, Data) -> i32>,
    pub register_tool_prompt: Option<RegisterPair>,
}

#[cfg(target_pointer_width = "64")]
const _: () = {
    assert!(size_of::<Table>() == 176 && std::mem::offset_of!(Table, user_data) == 112);
    assert!(size_of::<Event>() == 64 && size_of::<Step>() == 24);
};

/// What a handler returns to refuse a tool's call, or the start of the interface.
pub const VETO: i32 = 2;
/// What a function returns after it has caught a panic.
pub const PANICKED: i32 = 70;

/// An enum whose variants are numbered from 0 on the wire.
macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[repr(u32)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn from_number(number: u32) -> Option<Self> {
                Self::ALL.get(number as usize).copied()
            }
        }
    };
}

numbered! {
    /// What a plugin can listen for.
    Tag {
        ProjectTrust, ResourcesDiscover, SessionStart, SessionInfoChanged, SessionBeforeSwitch, SessionBeforeFork,
        SessionBeforeCompact, SessionCompact, SessionShutdown, SessionBeforeTree, SessionTree, Context,
        BeforeProviderRequest, BeforeProviderHeaders, AfterProviderResponse, BeforeAgentStart, AgentStart, AgentEnd,
        AgentSettled, TurnStart, TurnEnd, MessageStart, MessageUpdate, MessageEnd, ToolExecutionStart,
        ToolExecutionUpdate, ToolExecutionEnd, ModelSelect, ThinkingLevelSelect, ToolCall, ToolResult, UserBash, Input,
        BeforeTuiStart, UiPromptStart, UiPromptEnd, EditorChange,
    }
}

impl Tag {
    /// Whether its event carries a call's id and a tool's name before its JSON.
    pub fn is_about_a_call(self) -> bool {
        use Tag::*;
        matches!(self, ToolExecutionStart | ToolExecutionUpdate | ToolExecutionEnd | ToolCall | ToolResult)
    }
}

numbered! {
    /// What a plugin can ask of rpi.
    Action {
        SendMessage, SendUserMessage, AppendEntry, SetSessionName, GetActiveTools, SetActiveTools, SetModel,
        GetThinkingLevel, SetThinkingLevel, Compact, GetSystemPrompt, NewSession, Fork, NavigateTree, SwitchSession,
        Reload, GetCliFlag, UiDialog, SetStatus, SetEditorText, GetSessionBranch, StdioLifecycle, UiComponent,
        GetExecutionContext, ChildAgent, SideQuestion,
    }
}

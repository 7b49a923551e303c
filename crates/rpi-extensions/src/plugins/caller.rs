//! Who is asking, when a plugin calls in. A handle is a number that is looked up, so a stale one is only an error.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::hub::Hub;
use super::lock;
use super::tool::Invocation;

static CALLERS: Mutex<BTreeMap<usize, Weak<Caller>>> = Mutex::new(BTreeMap::new());

thread_local! {
    static CURRENT: RefCell<Option<Arc<Caller>>> = const { RefCell::new(None) };
}

/// A plugin in a session, or one call of its tools.
pub(super) struct Caller {
    pub handle: usize,
    pub plugin: String,
    pub hub: Weak<Hub>,
    pub invocation: Option<Invocation>,
}

impl Caller {
    pub fn new(plugin: String, hub: Weak<Hub>, invocation: Option<Invocation>) -> Arc<Self> {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let caller = Arc::new(Self { handle: NEXT.fetch_add(1, Ordering::Relaxed), plugin, hub, invocation });
        lock(&CALLERS).insert(caller.handle, Arc::downgrade(&caller));
        caller
    }

    /// Makes a call into the plugin. What it asks meanwhile on this thread comes from this caller, whichever handle it
    /// shows: many keep the first that they got, and a process can hold several sessions.
    pub fn calling<T>(self: &Arc<Self>, call: impl FnOnce() -> T) -> T {
        let _restore = scopeguard::guard(CURRENT.replace(Some(self.clone())), |outer| CURRENT.set(outer));
        call()
    }

    pub fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    pub fn find(handle: usize) -> Option<Arc<Self>> {
        lock(&CALLERS).get(&handle).and_then(Weak::upgrade)
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        lock(&CALLERS).remove(&self.handle);
    }
}

pub(super) fn wake(handle: usize) {
    if let Some(invocation) = Caller::find(handle).as_ref().and_then(|caller| caller.invocation.as_ref()) {
        invocation.woken.notify_one();
    }
}

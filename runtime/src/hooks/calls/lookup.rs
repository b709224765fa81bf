//! Looking up a name, on one of the threads of the worker's event loop.

use super::{
    caller::{self, Caller},
    real::{self, checked, returned},
};
use crate::{Hooks, blocking::on_own_threads};
use libc::{EAI_SYSTEM, addrinfo, c_char, c_int};
use rustix::io::Errno;
use std::{
    ffi::{CStr, CString},
    mem, ptr,
};

/// The arguments of a lookup. They are copies, since the caller may give up and return.
struct Question {
    host: Option<CString>,
    service: Option<CString>,
    hints: Option<addrinfo>,
}

/// A result, whose list is freed unless somebody takes it.
struct Answer {
    code: c_int,
    errno: Result<c_int, Errno>,
    list: *mut addrinfo,
}

// SAFETY: `getaddrinfo` ignores the pointers in its hints.
unsafe impl Send for Question {}
// SAFETY: the list belongs to this value, and any thread may free it.
unsafe impl Send for Answer {}

impl Question {
    fn ask(self) -> Answer {
        let text = |text: &Option<CString>| text.as_ref().map_or(ptr::null(), |text| text.as_ptr());
        let (hints, mut list) = (self.hints.as_ref().map_or(ptr::null(), ptr::from_ref), ptr::null_mut());
        // SAFETY: each pointer is null, or to a part of `self`.
        let code = unsafe { real::getaddrinfo(text(&self.host), text(&self.service), hints, &mut list) };
        Answer { code, errno: checked(if code == EAI_SYSTEM { -1 } else { 0 }), list }
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        if !self.list.is_null() {
            // SAFETY: `getaddrinfo` made the list, and nobody has taken it.
            unsafe { libc::freeaddrinfo(self.list) };
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    host: *const c_char,
    service: *const c_char,
    hints: *const addrinfo,
    list: *mut *mut addrinfo,
) -> c_int {
    // SAFETY, throughout: the caller keeps libc's contract.
    let Some(_caller) = caller::has_any(Hooks::DNS).then(Caller::get).flatten() else {
        return unsafe { real::getaddrinfo(host, service, hints, list) };
    };
    let copy = |text: *const c_char| (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_owned());
    let question = Question { host: copy(host), service: copy(service), hints: unsafe { hints.as_ref() }.copied() };
    let mut answer = on_own_threads(move || question.ask()).unwrap_or_else(|error| Answer {
        code: EAI_SYSTEM,
        errno: Err(caller::errno(&error)),
        list: ptr::null_mut(),
    });
    if answer.code == 0 {
        unsafe { list.write(mem::take(&mut answer.list)) };
    }
    returned(answer.errno);
    answer.code
}

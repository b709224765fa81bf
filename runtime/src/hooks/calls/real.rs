//! libc's own functions.

use libc::*;
use rustix::io::Errno;
use std::{
    arch::asm,
    mem, ptr,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        $(
            pub(super) unsafe fn $name($($argument: $type),*) -> $output {
                // SAFETY: this is libc's function of that name, and the caller keeps its contract.
                unsafe { mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> $output>(address::$name())($($argument),*) }
            }
        )*

        mod address {
            use super::*;
            $(
                #[inline]
                pub(super) fn $name() -> *mut c_void {
                    static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
                    if ADDRESS.load(Relaxed).is_null() {
                        // SAFETY: the name ends with a zero.
                        ADDRESS.store(unsafe { dlsym(RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()) }, Relaxed);
                    }
                    ADDRESS.load(Relaxed)
                }
            )*
        }

        extern "C" fn find_all() {
            $(address::$name();)*
        }
    };
}

functions! {
    fn accept4(fd: c_int, address: *mut sockaddr, length: *mut socklen_t, flags: c_int) -> c_int;
    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int;
    fn connect(fd: c_int, address: *const sockaddr, length: socklen_t) -> c_int;
    fn getaddrinfo(host: *const c_char, service: *const c_char, hints: *const addrinfo, list: *mut *mut addrinfo) -> c_int;
    fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int;
    fn poll(fds: *mut pollfd, count: nfds_t, millis: c_int) -> c_int;
    fn read(fd: c_int, buffer: *mut c_void, size: size_t) -> ssize_t;
    fn readv(fd: c_int, parts: *const iovec, count: c_int) -> ssize_t;
    fn recv(fd: c_int, buffer: *mut c_void, size: size_t, flags: c_int) -> ssize_t;
    fn recvfrom(fd: c_int, buffer: *mut c_void, size: size_t, flags: c_int, address: *mut sockaddr, length: *mut socklen_t) -> ssize_t;
    fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> ssize_t;
    fn send(fd: c_int, buffer: *const c_void, size: size_t, flags: c_int) -> ssize_t;
    fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> ssize_t;
    fn sendto(fd: c_int, buffer: *const c_void, size: size_t, flags: c_int, address: *const sockaddr, length: socklen_t) -> ssize_t;
    fn sleep(seconds: c_uint) -> c_uint;
    fn usleep(micros: useconds_t) -> c_int;
    fn write(fd: c_int, buffer: *const c_void, size: size_t) -> ssize_t;
    fn writev(fd: c_int, parts: *const iovec, count: c_int) -> ssize_t;
}

// Runs before `main`, since a signal handler or a forked child must not be the first to call `dlsym`.
#[used]
#[unsafe(link_section = ".init_array")]
static FIND_ALL: extern "C" fn() = find_all;

/// Makes a system call. It does without `dlsym`, which may allocate, because allocators call `syscall` as they start.
#[inline]
pub(super) unsafe fn syscall(number: c_long, [a, b, c, d, e, f]: [c_long; 6]) -> Result<c_long, Errno> {
    let result: c_long;
    // SAFETY: this is the kernel's calling convention, and the caller answers for the arguments.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0",
            in("x8") number,
            inlateout("x0") a => result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f,
            options(nostack),
        );
    }
    if (-4095..0).contains(&result) { Err(Errno::from_raw_os_error(-result as i32)) } else { Ok(result) }
}

/// Reads the result of a function of libc.
pub(super) fn checked<T: PartialOrd + Default>(result: T) -> Result<T, Errno> {
    // SAFETY: each thread has an `errno`.
    if result < T::default() { Err(Errno::from_raw_os_error(unsafe { *__errno_location() })) } else { Ok(result) }
}

/// Gives a result as a function of libc does.
pub(super) fn returned<T: From<i8>>(result: Result<T, Errno>) -> T {
    result.unwrap_or_else(|error| {
        // SAFETY: each thread has an `errno`.
        unsafe { *__errno_location() = error.raw_os_error() };
        T::from(-1)
    })
}

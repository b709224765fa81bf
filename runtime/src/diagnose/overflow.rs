//! Naming the coroutine that overflows its stack.

use crate::{sched::worker::Worker, sys};

/// Runs in the handler of a bad memory access, and ends the process if that was an overflow.
pub(crate) fn report(address: usize) {
    if let Some(fiber) = Worker::current().and_then(|worker| worker.running())
        && fiber.stack.overflows_at(address)
        && let Some(name) = fiber.record.name()
    {
        sys::fatal(format_args!(
            "{name} overflowed its stack of {} KiB; look for endless recursion or a large local array, \
             or raise the size with co::set_stack_size",
            fiber.stack_size / 1024
        ));
    }
}

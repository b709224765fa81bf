//! Signals and the log, without a supervisor.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;
use tungstenite::Message;

use crate::program::Program;
use crate::support::*;

#[test]
fn at_sigterm_every_accepted_task_has_run_or_is_named() {
    let mut program = Program::start("");
    program.get("/tasks");
    program.log.wait_for("ran order-0 ");
    program.stop();
    for number in 0..200 {
        assert!(!program.log.with(&format!(" order-{number} ")).is_empty(), "order {number} is lost");
    }
    program.log.wait_for("task order-199 (id 199) had not begun when the server stopped, and will not run");
    assert!(program.log.with("will not run").len() + program.log.with("ran order").len() <= 200);
}

#[test]
fn at_sigterm_websocket_clients_of_a_second_port_get_1001() {
    let mut program = Program::start("");
    let mut browser = tungstenite::client("ws://test/", connect(program.address(1))).unwrap().0;
    program.signal(Signal::TERM);
    let Message::Close(Some(frame)) = browser.read().unwrap() else { panic!("no close frame") };
    assert_eq!(u16::from(frame.code), 1001);
    drop(browser);
    assert!(program.wait().success());
    assert_eq!(program.log.with("on_close"), ["on_close 1"]);
}

#[test]
fn what_a_stop_cuts_off_is_named() {
    let mut program = Program::start("deaf process");
    program.get("/background");
    program.log.wait_for("the process runs");
    program.stop();
    program.log.wait_for("warning: process deaf had not ended when the server stopped");
    assert!(
        program.log.wait_for("started at tests/server/program.rs").ends_with("had not ended when the server stopped")
    );
    assert_eq!(program.log.with("left behind"), [""; 0]);
}

#[test]
fn a_task_failure_that_no_caller_sees_is_logged() {
    let program = Program::start("");
    program.get("/failing");
    program.log.wait_for("task forgotten (id 0) failed: no mailbox");
    program.log.wait_for("the finish callback of task followed failed: no receipt");
    program.log.wait_for("task abandoned failed: no patience");
}

#[test]
fn sigusr1_without_a_supervisor_is_only_logged() {
    let mut program = Program::start("");
    let before = program.get("/");
    program.signal(Signal::USR1);
    program.log.wait_for("SIGUSR1 is ignored: a reload needs a supervisor");
    assert_eq!(program.get("/"), before);
    program.stop();
}

#[test]
fn after_start_has_returned_a_signal_ends_the_process() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut program = Program::start("lingering");
        program.get("/shutdown");
        program.log.wait_for("start has returned");
        program.signal(signal);
        assert_eq!(program.wait().signal(), Some(signal.as_raw()));
    }
}

#[test]
fn an_endless_start_callback_is_named_with_the_place_for_such_loops() {
    let program = Program::start("endless start");
    assert!(program.log.wait_for("on_worker_start has not returned").contains("`Server::process`"));
}

#[test]
fn a_blocked_worker_is_reported_by_the_callback_that_blocks_it() {
    let program = Program::start("");
    program.get("/block");
    assert!(program.log.wait_for("has blocked its worker").contains("on_request at tests/server/program.rs"));
}

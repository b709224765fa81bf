use may_swoole_runtime as co;
use std::{
    env,
    os::unix::process::ExitStatusExt,
    process::{self, Command},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

/// Longer than any test takes, so that a wait which gets this far has failed.
pub const LONG: Duration = Duration::from_secs(120);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Runs `f` in a coroutine, and fails if it does.
#[track_caller]
pub fn run<T>(f: impl FnOnce() -> T) -> T {
    co::run(f).unwrap()
}

#[track_caller]
pub fn go<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> co::JoinHandle<T> {
    co::go(f).unwrap()
}

/// Runs `f` in a coroutine with all hooks on.
#[track_caller]
pub fn hooked<T>(f: impl FnOnce() -> T) -> T {
    run(|| co::with_hooks(co::Hooks::ALL, f))
}

#[track_caller]
pub fn kind<T, E: Into<co::Error>>(result: Result<T, E>) -> co::ErrorKind {
    result.err().expect("the call fails").into().kind()
}

/// Waits until `condition` holds, in a coroutine or on a thread.
#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let poll = || {
        while !condition() && co::sleep(ms(1)).is_ok() {}
    };
    co::timeout(LONG, poll).unwrap();
}

/// Runs `f` in a coroutine of `may`'s own scheduler.
#[allow(unsafe_code)]
pub fn in_may<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> T {
    may::go!(may::coroutine::Builder::new().stack_size(0x8000), f).unwrap().join().unwrap()
}

/// Events in the order in which they happened.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn add(&self, event: impl ToString) {
        self.0.lock().unwrap().push(event.to_string());
    }

    pub fn text(&self) -> String {
        self.0.lock().unwrap().join(", ")
    }
}

pub struct Output {
    pub success: bool,
    pub signal: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.success, "{}\n{}", self.stdout, self.stderr);
        self
    }
}

/// Runs `f` on the main thread of a process of its own, by starting the calling test again. For ids, settings, logs and
/// crashes.
pub fn in_own_process(f: impl FnOnce()) -> Output {
    const CHILD: &str = "MAY_SWOOLE_TEST_CHILD";
    const START: &str = "--- start ---\n";
    if env::var_os(CHILD).is_some() {
        print!("{START}");
        f();
        process::exit(0);
    }
    let output = Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture", "--test-threads=1"])
        .envs([(CHILD, "1"), ("RUST_BACKTRACE", "1")])
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    Output {
        success: output.status.success(),
        signal: output.status.signal(),
        stdout: stdout.split_once(START).expect("the test ran").1.to_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

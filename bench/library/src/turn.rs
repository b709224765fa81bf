//! Runs each turn in a process of its own, so that its peak memory is its own, and checks its result.

use std::io::{BufRead, BufReader, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, io, thread};

use anyhow::{Context, Result, bail, ensure};

use crate::callers::Timed;
use crate::database::Database;
use crate::workload::{Client, Contender, Program, Workload};

const ADDRESS_VARIABLE: &str = "LISTEN_ADDRESS";
const PHP_SETTINGS: [&str; 4] =
    ["-dmemory_limit=-1", "-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=64M"];

#[derive(Clone, Copy)]
pub struct Sample {
    pub seconds: f64,
    pub peak_mib: f64,
}

/// What all turns share.
pub struct Stage {
    pub has_swoole: bool,
    database: Option<Database>,
}

impl Stage {
    pub fn new(workloads: &[Workload]) -> Result<Self> {
        let has = |extension| Command::new("php").args(["--ri", extension]).output().is_ok_and(|o| o.status.success());
        let has_swoole = has("swoole") && has("pdo_mysql");
        let needs_database = workloads.iter().any(|workload| workload.set_up.is_some());
        Ok(Self { has_swoole, database: needs_database.then(Database::start).transpose()? })
    }

    pub fn conditions(&self) -> Result<String> {
        let mut text = format!("{} cores.", thread::available_parallelism()?);
        if let Some(database) = &self.database {
            text += &format!(" Database {}.", database.version()?);
        }
        if !self.has_swoole {
            text += " Swoole and PDO are left out: `php` is missing, or lacks the swoole or pdo_mysql extension.";
        }
        Ok(text)
    }

    pub fn run(&self, workload: &Workload, contender: &Contender) -> Result<Sample> {
        let mut command = match contender.program {
            Program::Php => php("calls.php"),
            Program::PhpScript(script) => php(script),
            Program::PhpServer(_) => php("server.php"),
            Program::Rust(_) | Program::RustServer(..) => {
                let mut command = Command::new(env::current_exe()?);
                command.arg("--turn");
                command
            }
        };
        command.args([workload.name, contender.name, &workload.calls.to_string(), &workload.size.to_string()]);
        command.env("CALLERS", workload.callers.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());

        let database = self.database.as_ref().zip(workload.set_up);
        if let Some((database, set_up)) = database {
            database.prepare(&mut command, |admin| set_up(admin, workload.size))?;
        }
        let (timed, process) = match contender.program {
            Program::Rust(_) | Program::Php | Program::PhpScript(_) => read_timing(command)?,
            Program::RustServer(_, client) | Program::PhpServer(client) => load_server(command, *workload, client)?,
        };
        let checksum = timed.checksum + database.map_or(Ok(0), |(database, _)| database.amount_written())?;
        ensure!(checksum == workload.checksum(), "the checksum is {checksum}, not {}", workload.checksum());
        Ok(Sample { seconds: timed.seconds, peak_mib: process.peak_mib()? })
    }
}

fn php(script: &str) -> Command {
    let mut command = Command::new("php");
    command.args(PHP_SETTINGS).arg(format!("{}/php/{script}", env!("CARGO_MANIFEST_DIR")));
    command
}

/// A child that is killed when it is dropped.
struct Process(Child);

impl Process {
    fn peak_mib(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("the process has ended")?;
        Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn read_timing(mut command: Command) -> Result<(Timed, Process)> {
    let mut process = Process(command.spawn()?);
    let mut line = String::new();
    BufReader::new(process.0.stdout.as_mut().expect("it is piped")).read_line(&mut line)?;
    let parse =
        |(seconds, sum): (&str, &str)| Some(Timed { seconds: seconds.parse().ok()?, checksum: sum.parse().ok()? });
    let timed = line.trim().split_once(' ').and_then(parse).with_context(|| format!("it printed {line:?}"))?;
    Ok((timed, process))
}

fn load_server(mut command: Command, workload: Workload, client: Client) -> Result<(Timed, Process)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut process = Process(command.env(ADDRESS_VARIABLE, address.to_string()).stdout(io::stderr()).spawn()?);
    while TcpStream::connect(address).is_err() {
        ensure!(process.0.try_wait()?.is_none(), "the server ended before it listened");
        thread::sleep(Duration::from_millis(20));
    }
    Ok((client(workload, address)?, process))
}

/// The child's side of a turn.
pub fn run_here(workload: Workload, contender: &str) -> Result<()> {
    match workload.contenders.iter().find(|known| known.name == contender).map(|known| &known.program) {
        Some(Program::Rust(run)) => {
            let Timed { seconds, checksum } = run(workload)?;
            println!("{seconds} {checksum}");
            // Stays until the parent has read its peak memory.
            io::stdin().read_to_end(&mut Vec::new())?;
            Ok(())
        }
        Some(Program::RustServer(serve, _)) => serve(workload, env::var(ADDRESS_VARIABLE)?.parse::<SocketAddr>()?),
        _ => bail!("{} has no Rust contender named {contender}", workload.name),
    }
}

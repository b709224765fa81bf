//! Sends one batch of reads, hands back the replies, and watches for a read that holds up the rest.

use std::{
    pin::{Pin, pin},
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use tokio::time::Sleep;

use super::{FAST, LARGEST_REPLY, Read, SMALL_REPLY, fast_limit, leaves_no_trace};
use crate::{
    Result,
    manager::MysqlManager,
    session::Session,
    timeout::query_timeout,
    wire::{Reply, Traces},
};

/// After this many ticks without a reply, the reads behind the slow one move to other connections.
const STALL_TICKS: u32 = 4;
const STALLED_TICK: Duration = Duration::from_millis(20);

struct Batch<'a> {
    manager: &'a MysqlManager,
    session: &'a mut Session,
    reads: Vec<Read>,
    tick: Pin<&'a mut Sleep>,
    /// Whether a reply has come since the last tick.
    has_progressed: bool,
    silent_ticks: u32,
    was_late: bool,
}

/// Returns whether the batch took longer than one fast read may. Reads that it has not answered are declined.
pub(super) async fn run(
    manager: &MysqlManager,
    session: &mut Session,
    reads: Vec<Read>,
    mut tick: Pin<&mut Sleep>,
) -> bool {
    session.last_used = Instant::now();
    tick.as_mut().reset((session.last_used + fast_limit(manager)).into());
    let mut batch = Batch { manager, session, reads, tick, has_progressed: false, silent_ticks: 0, was_late: false };
    if batch.prepare().await.is_some() {
        batch.execute().await;
    }
    batch.was_late
}

impl Batch<'_> {
    async fn prepare(&mut self) -> Option<()> {
        self.session.trim_prepared().await.ok()?;
        self.session.erase(Traces::STORED_CODE).await.ok()?;
        let mut preparing: Vec<(usize, u64)> = Vec::new();
        for (place, read) in self.reads.iter().enumerate() {
            let statement = &read.request.statement;
            if read.request.is_prepared()
                && self.session.wire.parameter_count(read.request.key).is_none()
                && preparing.iter().all(|(_, key)| *key != read.request.key)
            {
                self.session.wire.queue_prepare(read.request.key, &statement.sql);
                preparing.push((place, read.request.key));
            }
        }
        for &(place, _) in &preparing {
            // A statement that failed to prepare is left out of the batch below.
            let _ = self.next_reply(place).await?;
        }
        if !preparing.is_empty() {
            self.has_progressed = false;
            self.tick.as_mut().reset((Instant::now() + fast_limit(self.manager)).into());
        }
        Some(())
    }

    async fn execute(&mut self) -> Option<()> {
        self.reads.retain(|read| read.is_awaited() && self.session.check_parameters(&read.request).is_ok());
        self.reads.first()?;
        self.reads.iter().for_each(|read| self.session.queue(&read.request));
        let activity = &self.manager.activity;
        activity.shared_batches.fetch_add(1, Relaxed);
        activity.shared_reads.fetch_add(self.reads.len() as u64, Relaxed);

        for place in 0..self.reads.len() {
            let result = self.next_reply(place).await?;
            let read = &mut self.reads[place];
            let is_usable = result.as_ref().is_ok_and(|reply| leaves_no_trace(reply, self.session));
            if is_usable && result.as_ref().is_ok_and(|reply| reply.bytes <= SMALL_REPLY) {
                read.request.statement.note_fit();
            } else {
                read.request.statement.note_unfit();
            }
            // After a stall, running a failed read again would double its wait or undo an operator's KILL.
            let is_final = is_usable || (result.is_err() && self.silent_ticks >= STALL_TICKS);
            if let Some(answer) = read.answer.take().filter(|_| is_final) {
                let _ = answer.send(result);
            }
        }
        Some(())
    }

    /// The reply for the read at `place`, or `None` if the connection must be given up.
    async fn next_reply(&mut self, place: usize) -> Option<Result<Reply>> {
        let request = self.reads[place].request.clone();
        let (mut is_slow, mut stall) = (false, None);
        let result = {
            let mut reply = pin!(self.session.wire.reply_within(request.keep, LARGEST_REPLY));
            loop {
                tokio::select! {
                    biased;
                    result = &mut reply => break result,
                    () = &mut self.tick => self.was_late = true,
                }
                if !std::mem::take(&mut self.has_progressed) {
                    self.silent_ticks += 1;
                    if !std::mem::replace(&mut is_slow, true) {
                        request.statement.note_unfit();
                    }
                }
                let now = Instant::now();
                if self.silent_ticks < STALL_TICKS {
                    self.tick.as_mut().reset((now + FAST).into());
                    continue;
                }
                self.tick.as_mut().reset((now + STALLED_TICK).into());
                if stall.is_none() {
                    request.statement.stalls.fetch_add(1, Relaxed);
                    stall =
                        Some(scopeguard::guard(&request.statement.stalls, |stalls| _ = stalls.fetch_sub(1, Relaxed)));
                    let others = self.reads.iter_mut().enumerate().filter(|(other, _)| *other != place);
                    others.for_each(|(_, read)| read.answer = None);
                    continue;
                }
                let read = &mut self.reads[place];
                let (waited, limit) = (now - read.asked, self.manager.options.query_timeout);
                if waited >= limit || !read.is_awaited() {
                    let _ = read.answer.take()?.send(Err(query_timeout(waited)));
                    return None;
                }
            }
        };
        self.has_progressed = true;
        if self.session.wire.is_broken() {
            request.statement.note_unfit();
            return None;
        }
        Some(result)
    }
}

impl Read {
    fn is_awaited(&self) -> bool {
        self.answer.as_ref().is_some_and(|answer| !answer.is_closed())
    }
}

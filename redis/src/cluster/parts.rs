//! Sends the parts of a call to their nodes, and follows redirections.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use may_swoole_runtime as co;
use redis::{Cmd, Pipeline, RedisError, RedisResult, ServerErrorKind, Value, cluster_routing::Slot};

use super::map;
use crate::{
    command::{Limit, Word},
    error::{ErrorExt, Failure, unsent},
    link::Link,
    links::Links,
    slots::{Slots, announced},
    url::Address,
};

/// A slot that moves can take a `MOVED` and an `ASK`. Any more mean that the nodes are not settled yet.
const ROUNDS_WITHOUT_PAUSE: u32 = 3;
const PAUSE: Duration = Duration::from_millis(10);

/// Commands that go to one node together.
pub(crate) struct Part {
    commands: Vec<Cmd>,
    key: Vec<u8>,
    pub slot: Slot,
    /// A node has named the slot, which was only our guess until then.
    is_slot_certain: bool,
    /// Where it goes, if not to the owner of its slot.
    node: Option<Address>,
    /// Its slot is on the way to `node`, which serves it only after `ASKING`.
    pub is_asking: bool,
    /// The link that gave the replies.
    pub link: Option<Arc<Link>>,
    pub replies: Vec<Value>,
}

/// A node's word that it has not run a command, and that another try may succeed.
pub(crate) enum Refusal {
    Moved(Slot, Address),
    Ask(Slot, Address),
    /// Some of its keys have moved and some have not.
    TryAgain,
}

impl Refusal {
    /// The refusal of a lone command or of a whole transaction. Of any other group, a part may have run.
    pub fn of(commands: &[Cmd], replies: &[Value], node: &Address) -> Option<Self> {
        let is = |command, name: &[u8]| Word::at(command, 0).bytes() == name;
        let ran_nothing = match commands {
            [_] => true,
            [first, inner @ .., last] => {
                is(first, b"MULTI")
                    && is(last, b"EXEC")
                    && !inner.iter().any(|command| is(command, b"EXEC") || is(command, b"DISCARD"))
                    && matches!(replies, [Value::Okay, .., Value::ServerError(_)])
            }
            [] => false,
        };
        replies.iter().filter(|_| ran_nothing).find_map(|reply| Self::in_reply(reply, node))
    }

    pub fn slot(&self) -> Option<Slot> {
        match self {
            Self::Moved(slot, _) | Self::Ask(slot, _) => Some(*slot),
            Self::TryAgain => None,
        }
    }

    fn in_reply(reply: &Value, node: &Address) -> Option<Self> {
        let Value::ServerError(error) = reply else { return None };
        // The text matters, since a script that has written may return an error with the same code.
        if error.code() == "TRYAGAIN" {
            return error.details()?.contains("rehashing of slot").then_some(Self::TryAgain);
        }
        let error = RedisError::from(error.clone());
        let (address, slot) = error.redirect_node()?;
        let (host, port) = address.rsplit_once(':')?;
        let (slot, address) = (Slot::new(slot)?, announced(host, port.parse().ok()?, node));
        Some(if error.code() == Some("ASK") { Self::Ask(slot, address) } else { Self::Moved(slot, address) })
    }
}

impl Part {
    pub(super) fn by_key(commands: Vec<Cmd>, key: Option<&[u8]>) -> Self {
        let key = key.unwrap_or_default().to_vec();
        let slot = Slot::for_key(&key);
        Self {
            commands,
            key,
            slot,
            is_slot_certain: false,
            node: None,
            is_asking: false,
            link: None,
            replies: Vec::new(),
        }
    }

    pub(super) fn at(command: Cmd, node: Address) -> Self {
        Self { node: Some(node), ..Self::by_key(vec![command], None) }
    }

    fn refusal(&self) -> Option<Refusal> {
        Refusal::of(&self.commands, &self.replies, &self.link.as_ref()?.address)
    }

    fn redirect(&mut self, refusal: Refusal, slots: &Slots) -> RedisResult<()> {
        self.replies.clear();
        if let Some(slot) = refusal.slot()
            && std::mem::replace(&mut self.is_slot_certain, true)
            && slot != self.slot
        {
            return Err(several_slots());
        }
        (self.slot, self.node, self.is_asking) = match refusal {
            Refusal::Moved(slot, node) => {
                slots.note_move(slot, node.clone());
                (slot, Some(node), false)
            }
            Refusal::Ask(slot, node) => (slot, Some(node), true),
            Refusal::TryAgain => (self.slot, None, false),
        };
        Ok(())
    }
}

pub(crate) fn several_slots() -> RedisError {
    let advice = "give them one hash tag, as in `{user:7}:name`".to_owned();
    (ServerErrorKind::CrossSlot.into(), "a transaction has keys of several slots", advice).into()
}

/// Gives each part its replies.
pub(super) fn run(links: &Links, slots: &Slots, parts: &mut [Part], limit: Limit) -> RedisResult<()> {
    run_rounds(links, slots, parts, limit).map_err(|error| {
        slots.doubt();
        let has_run = parts.iter().any(|part| !part.replies.is_empty() && part.refusal().is_none());
        if has_run && !error.is_outcome_unknown() {
            Failure::OutcomeUnknown.caused_by("the outcome is unknown, as only some of the commands have run", error)
        } else {
            error
        }
    })?;
    if let [Part { replies, .. }] = parts
        && let Some(Value::ServerError(error)) = replies.last()
        && error.code() == "CLUSTERDOWN"
    {
        slots.doubt();
        return Err(Failure::Unreachable.caused_by("the Redis Cluster is not ready", error.clone()));
    }
    Ok(())
}

fn run_rounds(links: &Links, slots: &Slots, parts: &mut [Part], limit: Limit) -> RedisResult<()> {
    if slots.claim_refresh(limit.started) {
        // The old map may still do for this call, so only a cancel ends it.
        map::refresh(links, slots, limit).or_else(|error| if error.is_unavailable() { Ok(()) } else { Err(error) })?;
    }
    let mut round = 0;
    while parts.iter().any(|part| part.replies.is_empty()) {
        round += 1;
        if round > ROUNDS_WITHOUT_PAUSE {
            let unsettled = || Failure::Busy.timeout("the keys are moving between nodes of the Redis Cluster");
            if Instant::now() + PAUSE * 2 >= limit.deadline {
                return Err(unsettled());
            }
            co::sleep(PAUSE).map_err(|error| unsent(error, unsettled))?;
        }
        for (link, indices) in connect(links, slots, parts, limit)? {
            send(link, parts, &indices, limit)?;
        }
        redirect(links, slots, parts)?;
    }
    Ok(())
}

/// The unanswered parts by their link. All links come first, so that a node that is down leaves everything unsent.
fn connect(links: &Links, slots: &Slots, parts: &[Part], limit: Limit) -> RedisResult<Vec<(Arc<Link>, Vec<usize>)>> {
    let mut groups: Vec<(Arc<Link>, Vec<usize>)> = Vec::new();
    for (index, part) in parts.iter().enumerate().filter(|(_, part)| part.replies.is_empty()) {
        let node = part.node.clone().map_or_else(|| map::owner(links, slots, part.slot, limit), Ok)?;
        let link = match groups.iter().find(|(link, _)| link.address == node) {
            Some((link, _)) => link.clone(),
            None => links.get(Some(&node), limit).or_else(|error| {
                // A replica may have taken over.
                let is_fresh =
                    part.node.is_none() && error.is_unavailable() && map::refresh(links, slots, limit).is_ok();
                let successor = slots.owner(part.slot).filter(|owner| is_fresh && *owner != node);
                successor.map_or(Err(error), |owner| links.get(Some(&owner), limit))
            })?,
        };
        match groups.iter_mut().find(|(known, _)| known.address == link.address) {
            Some((_, indices)) => indices.push(index),
            None => groups.push((link, vec![index])),
        }
    }
    Ok(groups)
}

fn send(link: Arc<Link>, parts: &mut [Part], indices: &[usize], limit: Limit) -> RedisResult<()> {
    let mut pipeline = Pipeline::new();
    for part in indices.iter().map(|&index| &parts[index]) {
        // In the same write, or another coroutine's command could use it up.
        if part.is_asking {
            pipeline.cmd("ASKING");
        }
        part.commands.iter().for_each(|command| _ = pipeline.add_command(command.clone()));
    }
    let mut replies = link.send_all(&pipeline, limit)?.into_iter();
    for &index in indices {
        let part = &mut parts[index];
        part.replies = replies.by_ref().skip(part.is_asking.into()).take(part.commands.len()).collect();
        part.link = Some(link.clone());
    }
    Ok(())
}

/// Readies the refused parts for another round. One that would overtake a later command on its keys keeps its error.
fn redirect(links: &Links, slots: &Slots, parts: &mut [Part]) -> RedisResult<()> {
    if parts.iter().all(|part| part.refusal().is_none()) {
        return Ok(());
    }
    let (mut keys_done, mut later_slots) = (HashSet::new(), HashSet::new());
    for part in parts.iter_mut().rev() {
        let is_last_of_slot = later_slots.insert(part.slot);
        match part.refusal() {
            Some(refusal)
                if !keys_done.contains(&part.key) && (is_last_of_slot || !matches!(refusal, Refusal::TryAgain)) =>
            {
                links.server.count(|counts| &counts.redirections);
                part.redirect(refusal, slots)?;
            }
            _ => _ = keys_done.insert(part.key.clone()),
        }
    }
    Ok(())
}

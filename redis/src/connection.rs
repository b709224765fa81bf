//! What the pool lends: links that one borrower has to itself, and what it has left on them.

use std::{sync::Arc, time::Duration};

use may_swoole_pool::{BoxError, Condition, Manager};
use may_swoole_runtime as co;
use redis::{Pipeline, RedisResult, Value, cluster_routing::Slot, cmd};
use tokio::runtime::Handle;

use crate::{
    cluster::{self, Refusal},
    command::{Effect, Limit},
    error::{Failure, usage},
    link::{Link, Sharing},
    links::Links,
    primary, route,
    server::{Server, Topology},
    session::Session,
    slots::Slots,
};

pub(crate) struct Connection {
    links: Links,
    session: Session,
    /// The link that has the session. Another one cannot take its place.
    pin: Option<Pin>,
}

struct Pin {
    link: Arc<Link>,
    /// In a Cluster, the slot of the first watched key, and whether the node serves it only after `ASKING`.
    slot: Option<(Slot, bool)>,
}

impl Connection {
    /// Returns one reply for each command.
    pub fn run(&mut self, pipeline: &Pipeline, effects: &[Effect]) -> RedisResult<Vec<Value>> {
        let server = self.links.server.clone();
        let limit = Limit::from_now(server.command_timeout.saturating_add(self.time_blocked(effects)));
        if self.pin.as_ref().is_some_and(|pin| !pin.link.is_usable()) {
            return Err(Failure::ConnectionLost.error(format_args!(
                "the borrowed connection to Redis at {} was lost, with its WATCH, MULTI or SELECT, and nothing was sent",
                server.target
            )));
        }
        self.session.check_nesting(effects)?;
        let is_stateless = effects.iter().all(|effect| matches!(effect, Effect::None | Effect::Blocks(_)));
        let is_free = match server.topology {
            Topology::Cluster(_) => !self.session.is_in_multi,
            _ => self.pin.is_none(),
        };
        if is_stateless && is_free {
            return route::each(&self.links, pipeline, limit);
        }
        if matches!(server.topology, Topology::Cluster(_)) && effects.contains(&Effect::Select) {
            return Err(usage("SELECT does not work in a Cluster"));
        }

        let replies = match (&server.topology, &self.pin) {
            (_, Some(pin)) => pin.send(&server, pipeline, effects, limit),
            (Topology::Cluster(slots), None) => self.pin_in_cluster(slots, pipeline, effects, limit),
            (_, None) => self
                .links
                .get(None, limit)
                .and_then(|link| self.pin.insert(Pin { link, slot: None }).send(&server, pipeline, effects, limit)),
        };
        // Commands that got no replies were not sent, or else their link is closed.
        if let Ok(replies) = &replies {
            self.session.note(effects, replies);
        }
        let strays = matches!((&self.pin, &replies), (Some(pin), Ok(replies)) if pin.is_wrong_slot(pipeline, replies));
        let is_pinned = match server.topology {
            Topology::Cluster(_) => self.session.is_in_transaction(),
            _ => !self.session.is_clean(),
        };
        self.pin.take_if(|_| !is_pinned);
        if strays { Err(cluster::several_slots()) } else { replies }
    }

    /// How long Redis may rightly keep silent. Inside `MULTI` nothing blocks.
    fn time_blocked(&self, effects: &[Effect]) -> Duration {
        let time = |effect: &Effect| match effect {
            Effect::Blocks(time) | Effect::AwaitsWrites(time) if !self.session.is_in_multi => *time,
            _ => Duration::ZERO,
        };
        effects
            .iter()
            .take_while(|effect| **effect != Effect::Multi)
            .map(time)
            .fold(Duration::ZERO, Duration::saturating_add)
    }

    fn pin_in_cluster(
        &mut self,
        slots: &Slots,
        pipeline: &Pipeline,
        effects: &[Effect],
        limit: Limit,
    ) -> RedisResult<Vec<Value>> {
        if effects != [Effect::Unwatch] && pipeline.cmd_iter().all(|command| cluster::first_key(command).is_none()) {
            return Err(usage(
                "in a Cluster a key must say which node is meant: WATCH one first, or use one pipeline that has a key",
            ));
        }
        let part = cluster::run_together(&self.links, slots, pipeline, limit)?;
        self.pin = part.link.map(|link| Pin { link, slot: Some((part.slot, part.is_asking)) });
        Ok(part.replies)
    }

    fn has_lost_a_link(&self) -> bool {
        let pinned = self.pin.iter().map(|pin| pin.link.clone());
        self.links.all().into_iter().chain(pinned).any(|link| !link.is_usable())
    }
}

impl Pin {
    /// Whether the node ran nothing because a key is not in the slot of the watched ones.
    fn is_wrong_slot(&self, pipeline: &Pipeline, replies: &[Value]) -> bool {
        let Some((own, _)) = self.slot else { return false };
        let refusal = Refusal::of(&Vec::from_iter(pipeline.cmd_iter().cloned()), replies, &self.link.address);
        refusal.and_then(|refusal| refusal.slot()).is_some_and(|slot| slot != own)
    }

    fn send(&self, server: &Server, pipeline: &Pipeline, effects: &[Effect], limit: Limit) -> RedisResult<Vec<Value>> {
        let Some((slot, is_asking)) = self.slot else {
            let replies = self.link.send_all(pipeline, limit)?;
            primary::check(server, &self.link, &replies)?;
            return Ok(replies);
        };
        if is_asking && matches!(effects, [Effect::Multi | Effect::Watch, ..]) {
            self.link.send(&cmd("ASKING"), limit)?;
        }
        let mut replies = self.link.send_all(pipeline, limit)?;
        // The watched keys are moving, and nothing has run. To the caller that is a change of them, so it starts again.
        if let [Effect::Multi, ..] = effects
            && let Some(refusal) =
                Refusal::of(&Vec::from_iter(pipeline.cmd_iter().cloned()), &replies, &self.link.address)
            && refusal.slot().is_none_or(|refused| refused == slot)
        {
            replies.fill(Value::Okay);
            replies[effects.len() - 1] = Value::Nil;
        }
        Ok(replies)
    }
}

pub(crate) struct Connector(pub Arc<Server>);

impl Connector {
    fn limit(&self) -> Limit {
        // The pool has a limit around each call.
        Limit::from_now(Duration::MAX)
    }
}

impl Manager for Connector {
    type Connection = Connection;

    fn name(&self) -> String {
        self.0.target.to_string()
    }

    /// The background worker serves the links, so they depend on no borrower's worker.
    fn connect(&self) -> Result<Connection, BoxError> {
        let links = Links::new(self.0.clone(), Sharing::Private, co::wait(async { Handle::current() })?);
        // In a Cluster, the borrower's keys will say which nodes it needs.
        if !matches!(self.0.topology, Topology::Cluster(_)) {
            links.get(None, self.limit())?;
        }
        Ok(Connection { links, session: Session::default(), pin: None })
    }

    fn check(&self, connection: &mut Connection) -> Result<(), BoxError> {
        Ok(connection.links.all().iter().try_for_each(|link| link.send(&cmd("PING"), self.limit()).map(drop))?)
    }

    fn is_dead(&self, connection: &mut Connection) -> bool {
        connection.has_lost_a_link()
    }

    fn condition(&self, connection: &mut Connection) -> Condition {
        if connection.session.has_lasting_change || connection.has_lost_a_link() {
            Condition::Broken
        } else if connection.session.is_clean() {
            Condition::Clean
        } else {
            Condition::Dirty
        }
    }

    fn clean(&self, connection: &mut Connection) -> Result<(), BoxError> {
        let (session, pin) = (std::mem::take(&mut connection.session), connection.pin.take());
        let link = pin.ok_or("the connection that had the session is gone")?.link;
        let steps = [
            (session.is_in_multi, cmd("DISCARD")),
            (session.is_watching, cmd("UNWATCH")),
            (session.has_selected, cmd("SELECT").arg(self.0.login().db()).take()),
        ];
        for (_, command) in steps.iter().filter(|(is_needed, _)| *is_needed) {
            link.send(command, self.limit())?.extract_error()?;
        }
        Ok(())
    }
}

//! A lane on each of some agents, and their replies in the order that they come.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use super::LOOK_UP_INTERVAL;
use super::channel::Delivery;
use super::loss::Loss;
use super::remote::Agent;
use crate::base::parallel::lock;
use crate::cluster::protocol::{Message, Order, Reply, Request};
use crate::cluster::waits::Wait;
use crate::cluster::{Interrupt, Waits};

struct Seat {
    agent: Arc<Agent>,
    lane: usize,
    unanswered: usize,
    last_heard: Instant,
    wait: Option<Wait>,
}

impl Seat {
    /// Starts the wait afresh, or ends it if nothing is unanswered.
    fn await_answers(&mut self, unanswered: usize, waits: &Waits) {
        (self.unanswered, self.last_heard) = (unanswered, Instant::now());
        self.wait = (unanswered > 0).then(|| waits.begin(&self.agent.host));
    }
}

pub(super) struct Team<'a> {
    seats: Vec<Seat>,
    inbox: Receiver<Delivery>,
    silence_limit: Duration,
    last_look: Instant,
    interrupt: &'a Interrupt,
    waits: &'a Waits,
    /// Set once an interrupt has stopped the members.
    pub interrupted: bool,
    /// The first member whose agent was lost with a request unanswered.
    pub lost: Option<usize>,
}

impl<'a> Team<'a> {
    pub fn new(
        agents: Vec<Arc<Agent>>,
        silence_limit: Duration,
        interrupt: &'a Interrupt,
        waits: &'a Waits,
    ) -> Self {
        let (sender, inbox) = channel();
        let seat = |(member, agent): (usize, Arc<Agent>)| {
            let mut mailbox = lock(&agent.mailbox);
            let lane = (0..).find(|&lane| !mailbox.listeners.contains_key(&Some(lane))).unwrap_or_default();
            mailbox.listeners.insert(Some(lane), (member, sender.clone()));
            drop(mailbox);
            Seat { agent, lane, unanswered: 0, last_heard: Instant::now(), wait: None }
        };
        let seats = agents.into_iter().enumerate().map(seat).collect();
        Self {
            seats,
            inbox,
            silence_limit,
            last_look: Instant::now(),
            interrupt,
            waits,
            interrupted: false,
            lost: None,
        }
    }

    pub fn ask(&mut self, member: usize, request: Request) {
        let seat = &mut self.seats[member];
        seat.agent.tell(&Order::Do { lane: seat.lane, request });
        if seat.agent.is_lost() {
            self.lost.get_or_insert(member);
        } else {
            seat.await_answers(seat.unanswered + 1, self.waits);
        }
    }

    /// By member; `None` for one that is lost.
    pub fn ask_all(&mut self, mut request: impl FnMut(usize) -> Request) -> Vec<Option<Reply>> {
        (0..self.seats.len()).for_each(|member| self.ask(member, request(member)));
        let mut replies: Vec<Option<Reply>> = self.seats.iter().map(|_| None).collect();
        while let Some((member, reply)) = self.next_reply() {
            replies[member] = reply;
        }
        replies
    }

    pub fn stop_all(&self) {
        for seat in self.seats.iter().filter(|seat| seat.unanswered > 0) {
            seat.agent.tell(&Order::Stop { lane: seat.lane });
        }
    }

    /// A member with its reply, or with `None` when it is lost. Ends once nothing is unanswered.
    pub fn next_reply(&mut self) -> Option<(usize, Option<Reply>)> {
        while self.seats.iter().any(|seat| seat.unanswered > 0) {
            let Ok((member, message)) = self.inbox.recv_timeout(LOOK_UP_INTERVAL) else {
                self.check_deadlines();
                continue;
            };
            let seat = &mut self.seats[member];
            seat.await_answers(seat.unanswered, self.waits);
            match message {
                Some(Message::Reply { reply, .. }) if seat.unanswered > 0 => {
                    seat.await_answers(seat.unanswered - 1, self.waits);
                    return Some((member, Some(reply)));
                }
                None if seat.unanswered > 0 => {
                    seat.await_answers(0, self.waits);
                    self.lost.get_or_insert(member);
                    return Some((member, None));
                }
                _ if self.last_look.elapsed() > LOOK_UP_INTERVAL => self.check_deadlines(),
                _ => {}
            }
        }
        None
    }

    fn check_deadlines(&mut self) {
        // After Ctrl-Z it was the coordinator that was away, and its agents get their full time again.
        let was_suspended =
            std::mem::replace(&mut self.last_look, Instant::now()).elapsed() > self.silence_limit / 2;
        for seat in self.seats.iter_mut().filter(|seat| seat.unanswered > 0) {
            if was_suspended {
                seat.last_heard = Instant::now();
            } else if seat.last_heard.elapsed() > self.silence_limit {
                seat.agent.lose(Loss::Silent);
            }
        }
        if self.interrupt.is_raised() {
            self.interrupted = true;
            self.stop_all();
        }
    }
}

impl Drop for Team<'_> {
    fn drop(&mut self) {
        for seat in &self.seats {
            lock(&seat.agent.mailbox).listeners.remove(&Some(seat.lane));
        }
    }
}

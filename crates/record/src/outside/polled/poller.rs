//! The thread that runs the target and polls its processes.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::mpsc::SyncSender;

use super::image::Image;
use super::process::Process;
use super::{Event, Tick};
use crate::outside::kernel;
use crate::outside::look::Looker;
use crate::outside::ticks::{ROUND_NS, Ticks};
use crate::target::{Requests, Step, Target, now, processes};
use crate::{Error, Run};

pub(super) struct Poller {
    looker: Looker,
    ticks: Ticks,
    processes: BTreeMap<i32, Process>,
    /// The children that attached processes already had, and that are not to be recorded.
    left_out: BTreeSet<i32>,
    follows_children: bool,
    /// When the last tick began. `None` before the first.
    polled_at: Option<u64>,
    events: Vec<Event>,
}

impl Poller {
    pub(super) fn new(run: &Run, looker: Looker, ticks: Ticks) -> Self {
        Self {
            looker,
            ticks,
            processes: BTreeMap::new(),
            left_out: BTreeSet::new(),
            follows_children: !run.no_inherit,
            polled_at: None,
            events: Vec::new(),
        }
    }

    /// Sends the events of each round until the target has ended.
    pub(super) fn run(
        mut self,
        target: &mut Target,
        is_delayed: bool,
        sender: &SyncSender<Vec<Event>>,
    ) -> Result<(), Error> {
        kernel::wake_punctually();
        target.release()?;
        let mut step = if is_delayed { Step::Running } else { Step::WindowOpens };
        let mut is_recording = false;
        loop {
            match (step, target.window_start()) {
                (Step::WindowOpens, Some(start)) => {
                    is_recording = true;
                    self.events.push(Event::WindowOpens(start));
                    let is_alone = target.attached().is_none() && !is_delayed;
                    // A command's totals begin with the window.
                    self.polled_at = is_alone.then_some(start);
                    for pid in if is_alone { vec![target.pid()] } else { target.processes() } {
                        self.processes
                            .insert(pid, Process::new(pid, None, Image::default(), start));
                    }
                    self.tick(target);
                }
                (Step::WindowCloses | Step::Ended, _) if is_recording => {
                    is_recording = false;
                    let end = now();
                    self.tick(target);
                    self.events.push(Event::WindowCloses(end));
                }
                _ => {}
            }
            self.events.push(Event::Round(self.polled_at.filter(|_| is_recording)));
            if sender.send(mem::take(&mut self.events)).is_err() || step == Step::Ended {
                break;
            }
            step = if is_recording {
                self.round(target)?
            } else {
                target.wait(&[], Requests::INTERVAL)?
            };
        }
        let running = self.processes.iter().filter(|(_, process)| process.is_running());
        let pids: Vec<i32> = running.map(|(&pid, _)| pid).collect();
        target.is_outlived_by(pids.into_iter().filter(|&pid| processes::is_running(pid)));
        Ok(())
    }

    /// The last tick comes before the command is reaped, while its totals can still be read.
    fn round(&mut self, target: &mut Target) -> Result<Step, Error> {
        let end = now() + ROUND_NS;
        loop {
            let needs_attention = target.doze(&[], self.ticks.time_left())?;
            self.tick(target);
            if needs_attention || now() >= end {
                return Ok(target.advance());
            }
        }
    }

    fn tick(&mut self, target: &Target) {
        let mut tick = Tick {
            is_punctual: self.ticks.begin(),
            time: now(),
            is_first: self.polled_at.is_none(),
            follows_children: self.follows_children,
            looker: &mut self.looker,
            events: &mut self.events,
            children: Vec::new(),
            was_active: false,
        };
        self.processes.retain(|&pid, process| {
            let is_there = process.poll(&mut tick);
            if !is_there {
                tick.looker.forget_process(pid);
            }
            is_there
        });
        let leaves_out = tick.is_first && target.attached().is_some();
        tick.is_first = false;
        let since = self.polled_at.or(target.window_start()).unwrap_or(tick.time);
        while let Some((pid, parent)) = tick.children.pop() {
            if self.processes.contains_key(&pid) || self.left_out.contains(&pid) {
                continue;
            }
            if leaves_out || pid as u32 == std::process::id() {
                self.left_out.insert(pid);
                continue;
            }
            let image = self.processes.get(&parent.pid).map(|parent| parent.image.clone());
            let mut process = Process::new(pid, Some(parent), image.unwrap_or_default(), since);
            process.poll(&mut tick);
            self.processes.insert(pid, process);
        }
        self.polled_at = Some(tick.time);
        self.ticks.end(tick.was_active);
    }
}

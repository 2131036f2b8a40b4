//! Passes the events of one capture through the stages: track, unwind, locate, tally and name.

mod address_cache;
mod backlog;
mod clock;
mod fold;
mod interpreted;
mod labels;
mod locate;
mod name;
mod origin;
mod period;
mod settings;
mod snapshot;
mod standouts;
mod tally;
mod text;
mod unwind;

use std::cell::RefCell;

use proftally_capture::{
    self as capture, Counter, Definition, FrameId, Frames, InterpretedStack, Label, LabelsId, Map,
    Measure, Metric, Owner, Series, SeriesId, Sink, StackId, Symbols, Task, TaskId, ThreadId,
};
use proftally_symbols::{self as symbols, AddressSpace, During, Machine, Namer};
use proftally_track::{FoldSchedule, OnExec, Resolved, Tracker};
pub use settings::Settings;
pub use snapshot::Observer;
pub use tally::Resolution;

use crate::{Error, Stack};
use backlog::Backlog;
use clock::Clock;
use interpreted::Unwound;
use labels::Labels;
use locate::{Locator, Space};
use snapshot::Watch;
use standouts::Detector;
use tally::{Located, Tally};
use unwind::Unwinder;

/// After every so many measures, the namer hears which files it will need.
const MEASURES_BETWEEN_ANNOUNCEMENTS: u32 = 4096;

/// A sink that turns one capture into [snapshots](Self::snapshot). It only wires the stages.
pub struct Pipeline<'a> {
    settings: Settings<'a>,
    tracker: Tracker<AddressSpace>,
    machine: Machine,
    clock: Clock,
    unwinder: Unwinder,
    backlog: Backlog,
    locator: Locator,
    labels: Labels,
    tally: Tally,
    detector: Option<Detector>,
    namer: &'a mut Namer,
    copy: Option<&'a RefCell<dyn Sink>>,
    watch: Option<Watch<'a>>,
    /// How large the tables of stacks and labels were when they last held only what is in use.
    size_after_sweep: usize,
    folds: FoldSchedule,
    measures_since_announcement: u32,
    /// When the present time step ends. A recorder that keeps only sums is read then.
    step_end: Option<u64>,
}

impl<'a> Pipeline<'a> {
    /// One `namer` can serve several pipelines in turn, and then names each place once for all.
    pub fn new(settings: Settings<'a>, namer: &'a mut Namer) -> Result<Self, Error> {
        let mut machine = Machine::new(&settings.search)?;
        if settings.live {
            machine.assume_this_machine();
        }
        let mut tracker = Tracker::new(OnExec::NewThread);
        // No record names the kernel's idle task.
        tracker.follow(&Task::Name(TaskId { pid: 0, tid: 0 }, b"swapper"));
        let mut tally = Tally::new(&settings);
        Ok(Self {
            step_end: tally.end_of_step(0).filter(|_| settings.live),
            tracker,
            machine,
            clock: Clock::default(),
            unwinder: Unwinder::new(settings.depth),
            backlog: Backlog::new(settings.depth),
            locator: Locator::new(),
            labels: Labels::new(),
            tally,
            detector: settings.standouts.then(Detector::default),
            namer,
            copy: None,
            watch: None,
            size_after_sweep: 0,
            folds: FoldSchedule::default(),
            measures_since_announcement: 0,
            settings,
        })
    }

    /// Passes every event on to `sink`, with call chains in place of stack dumps.
    pub fn copy_to(&mut self, sink: &'a RefCell<dyn Sink>) {
        self.copy = Some(sink);
    }

    fn forward(&mut self, event: impl FnOnce(&mut dyn Sink)) {
        if let Some(copy) = self.copy {
            event(&mut *copy.borrow_mut());
        }
    }

    #[inline(always)]
    fn add(&mut self, measure: &Measure<'_>, located: Located) {
        self.tally.add(measure, located);
        if let Some(detector) = &mut self.detector {
            detector.add(measure, located, &self.locator);
        }
    }

    #[cold]
    fn announce_files(&mut self) {
        self.measures_since_announcement = 0;
        // A program that is being recorded needs the other processors itself.
        if !self.settings.live {
            self.locator.locations.announce(&self.machine, self.namer);
        }
    }

    /// Whether the backlog took the measure. Otherwise it is empty afterwards.
    #[inline(never)]
    fn hold_back(&mut self, measure: &Measure<'_>, owner: Resolved) -> bool {
        // A jitdump's names, a copy and the folding of threads all follow the moment.
        let may_wait =
            !self.machine.has_jitdumps() && self.copy.is_none() && self.settings.folding.is_none();
        let chain = match measure.stack {
            _ if !self.settings.wants_stack_of(measure) => Some(capture::Chain::default()),
            capture::Stack::Chain(chain) => Some(chain),
            _ => None,
        };
        // A sample without a dump waits only behind others.
        if let (true, Some(chain)) = (may_wait, chain)
            && (chain.dump.is_some() || !self.backlog.is_empty())
            && self.backlog.hold(measure, &chain, owner, self.tracker.space(owner.pid))
        {
            if self.backlog.is_full() {
                self.advance_backlog();
            }
            return true;
        }
        self.clear_backlog();
        false
    }

    fn clear_backlog(&mut self) {
        while !self.backlog.is_empty() {
            self.advance_backlog();
        }
    }

    fn advance_backlog(&mut self) {
        let mut cut_hits = 0;
        self.backlog.advance(&self.machine, &mut self.unwinder, |sample| {
            let space = Space::Process { pid: sample.owner.pid, maps: sample.space };
            let stack = self.locator.stack_of_chain(&self.machine, space, &sample.chain);
            let mut measure = *sample.measure;
            let cut = [(Metric::CutStacks, measure.count)];
            if sample.is_cut {
                measure.metrics = &cut;
                cut_hits += measure.count;
            }
            let labels = self.labels.position(None);
            let located = Located { thread: sample.owner.thread, labels, stack };
            self.tally.add(&measure, located);
            if let Some(detector) = &mut self.detector {
                detector.add(&measure, located, &self.locator);
            }
        });
        self.unwinder.cut_hits += cut_hits;
    }

    /// Unwinds a measure's stack dump, and goes on with a measure that has a call chain.
    fn unwind_measure(
        &mut self,
        measure: &Measure<'_>,
        chain: capture::Chain<'_>,
        owner: Resolved,
    ) {
        let maps = &*self.tracker.space(owner.pid);
        let (chain, is_cut) = self.unwinder.call_chain(&self.machine, maps, chain);
        let mut unwound = *measure;
        unwound.stack = capture::Stack::Chain(chain);
        let with_cut;
        if is_cut {
            with_cut = [measure.metrics, &[(Metric::CutStacks, measure.count)]].concat();
            unwound.metrics = &with_cut;
        }
        let space = Space::Process { pid: owner.pid, maps };
        let stack = self.locator.stack_of_chain(&self.machine, space, &chain);
        let labels = self.labels.position(measure.labels);
        let located = Located { thread: owner.thread, labels, stack };
        self.tally.add(&unwound, located);
        if let Some(detector) = &mut self.detector {
            detector.add(&unwound, located, &self.locator);
        }
        if let Some(copy) = self.copy {
            copy.borrow_mut().measure(&unwound);
        }
        self.unwinder.cut_hits += if is_cut { measure.count } else { 0 };
    }

    /// Likewise for a measure that has an interpreter's frames. The copy gets the native ones.
    #[cold]
    fn interpreted_measure(
        &mut self,
        measure: &Measure<'_>,
        chain: capture::Chain<'_>,
        interpreted: &InterpretedStack,
    ) {
        if let (Owner::Task(task), Some(name)) = (measure.owner, &interpreted.thread_name)
            && task.tid != task.pid
        {
            self.tracker.follow(&Task::Name(task, name));
        }
        let owner = self.tracker.resolve(measure.owner);
        let space = &*self.tracker.space(owner.pid);
        let (chain, is_cut, stack_pointers) =
            self.unwinder.call_chain_with_places(&self.machine, space, chain);
        let unwound = Unwound { chain: &chain, space, pid: owner.pid, stack_pointers };
        let stack = self.locator.stack_with_interpreted(&mut self.machine, &unwound, interpreted);
        let cut = [(Metric::CutStacks, measure.count)];
        let metrics =
            [measure.metrics, if is_cut || interpreted.is_cut { &cut } else { &[] }].concat();
        let mut measure = *measure;
        (measure.stack, measure.metrics) = (capture::Stack::Chain(chain), &metrics);
        let located =
            Located { thread: owner.thread, labels: self.labels.position(measure.labels), stack };
        self.tally.add(&measure, located);
        if let Some(detector) = &mut self.detector {
            detector.add(&measure, located, &self.locator);
        }
        if let Some(copy) = self.copy {
            copy.borrow_mut().measure(&measure);
        }
        self.unwinder.cut_hits += if is_cut { measure.count } else { 0 };
    }
}

fn for_symbols<'a>(map: &Map<'a>) -> symbols::Map<'a> {
    let &Map { offset, path, build_id, inode, .. } = map;
    symbols::Map { range: map.range.clone(), offset, path, build_id, inode }
}

impl Sink for Pipeline<'_> {
    fn start(&mut self, clock: u64) {
        self.forward(|copy| copy.start(clock));
        self.clock.start = Some(clock);
        if let Some(window_at) = self.settings.window_at.take() {
            self.settings.window = window_at(clock);
            self.tally.set_steps(&self.settings);
            self.step_end = self.tally.end_of_step(0);
        }
    }

    fn series(&mut self, id: SeriesId, series: &Series) {
        self.clear_backlog();
        self.forward(|copy| copy.series(id, series));
        self.tally.describe(id, series);
        if let Some(detector) = &mut self.detector {
            detector.describe(id, series);
        }
    }

    fn task(&mut self, task: &Task<'_>) {
        self.forward(|copy| copy.task(task));
        if let (Some(note), Task::Exec(task, name)) = (self.settings.note_file, task) {
            note(task.pid, name);
        }
        self.tracker.follow(task);
        self.fold_if_due();
    }

    fn map(&mut self, map: &Map<'_>) {
        if map.pid.is_none() || symbols::is_jitdump(map.path) {
            self.clear_backlog();
        }
        self.forward(|copy| copy.map(map));
        if let (Some(note), Some(pid)) = (self.settings.note_file, map.pid) {
            note(pid, map.path);
        }
        let file = for_symbols(map);
        match map.pid {
            Some(pid) => self.machine.map(self.tracker.space(pid), pid, &file),
            None => self.machine.map_kernel(&file),
        }
    }

    fn symbols(&mut self, symbols: &Symbols<'_>) {
        self.clear_backlog();
        self.forward(|copy| copy.symbols(symbols));
        match symbols {
            Symbols::Kallsyms(text) => self.machine.set_kallsyms(text),
            Symbols::BuildId { path, id } => self.machine.set_build_id(path, id),
            Symbols::Range { pid, range, name } => self.machine.add_name(*pid, range.clone(), name),
            Symbols::Overlay { pid, on_host, in_container } => {
                self.machine.add_overlay(*pid, on_host, in_container);
            }
            Symbols::InUse { map, outer_pid } => {
                if let Some(note) = self.settings.note_file {
                    note(*outer_pid, map.path);
                }
                self.machine.hold(map.pid.unwrap_or(*outer_pid), *outer_pid, &for_symbols(map));
            }
            _ => {}
        }
    }

    fn define_thread(&mut self, id: ThreadId, thread: &capture::Thread<'_>) {
        self.forward(|copy| copy.define_thread(id, thread));
        self.tracker.define(id, thread);
    }

    fn define_frame(&mut self, id: FrameId, frame: &capture::Frame<'_>) {
        self.forward(|copy| copy.define_frame(id, frame));
        self.locator.define_frame(&mut self.machine, id, frame);
    }

    fn define_stack(&mut self, id: StackId, frames: &Frames<'_>) {
        self.forward(|copy| copy.define_stack(id, frames));
        let stack = match *frames {
            Frames::Defined(ids) => self.locator.stack_of_frames(ids),
            Frames::Chain(pid, chain @ capture::Chain { interpreted: Some(interpreted), .. }) => {
                let space = &*self.tracker.space(pid);
                let (chain, _, stack_pointers) =
                    self.unwinder.call_chain_with_places(&self.machine, space, chain);
                let unwound = Unwound { chain: &chain, space, pid, stack_pointers };
                self.locator.stack_with_interpreted(&mut self.machine, &unwound, interpreted)
            }
            Frames::Chain(pid, chain) => {
                self.machine.advance(self.tracker.space(pid), During::ALWAYS);
                let maps = &*self.tracker.space(pid);
                let (chain, _) = self.unwinder.call_chain(&self.machine, maps, chain);
                self.locator.stack_of_chain(&self.machine, Space::Process { pid, maps }, &chain)
            }
            _ => Stack::EMPTY,
        };
        self.locator.define_stack(id, stack);
    }

    fn define_labels(&mut self, id: LabelsId, labels: &[Label<'_>]) {
        self.forward(|copy| copy.define_labels(id, labels));
        let variable_at = |pid, address| self.machine.variable(self.tracker.space(pid), address);
        self.labels.define(id, labels, &self.locator, variable_at);
    }

    fn forget(&mut self, definition: Definition) {
        self.forward(|copy| copy.forget(definition));
        match definition {
            Definition::Thread(id) => {
                self.tracker.undefine(id);
                self.fold_if_due();
            }
            Definition::Stack(id) => self.locator.undefine_stack(id),
            Definition::Labels(id) => self.labels.undefine(id),
            _ => {}
        }
    }

    fn measure(&mut self, measure: &Measure<'_>) {
        let owner = self.tracker.resolve(measure.owner);
        self.measures_since_announcement += 1;
        if self.measures_since_announcement == MEASURES_BETWEEN_ANNOUNCEMENTS {
            self.announce_files();
        }
        let has_dump = matches!(&measure.stack, capture::Stack::Chain(it) if it.dump.is_some());
        if (has_dump || !self.backlog.is_empty()) && self.hold_back(measure, owner) {
            return;
        }
        if self.machine.has_jitdumps() {
            self.machine.advance(self.tracker.space(owner.pid), self.clock.time_of(measure));
        }
        let stack = match &measure.stack {
            _ if !self.settings.wants_stack_of(measure) => Stack::EMPTY,
            capture::Stack::Chain(chain @ capture::Chain { interpreted: Some(frames), .. }) => {
                return self.interpreted_measure(measure, *chain, frames);
            }
            capture::Stack::Chain(chain)
                if (chain.dump.is_some() || chain.link_register.is_some()) =>
            {
                return self.unwind_measure(measure, *chain, owner);
            }
            capture::Stack::Chain(chain) => {
                let space = Space::Process { pid: owner.pid, maps: self.tracker.space(owner.pid) };
                self.locator.stack_of_chain(&self.machine, space, chain)
            }
            capture::Stack::Defined(id) => self.locator.defined_stack(*id),
            capture::Stack::Frames(ids) => self.locator.stack_of_frames(ids),
            _ => Stack::EMPTY,
        };
        let labels = self.labels.position(measure.labels);
        self.add(measure, Located { thread: owner.thread, labels, stack });
        self.forward(|copy| copy.measure(measure));
    }

    fn counter(&mut self, counter: &Counter) {
        self.forward(|copy| copy.counter(counter));
    }

    fn lost(&mut self, series: SeriesId, owner: Owner, count: u64) {
        self.forward(|copy| copy.lost(series, owner, count));
        self.tally.add_lost(series, self.tracker.resolve(owner).thread, count);
    }

    fn next_checkpoint(&self) -> Option<u64> {
        let snapshot = self.watch.as_ref().and_then(Watch::next_time);
        snapshot.into_iter().chain(self.step_end).min()
    }

    fn checkpoint(&mut self, time: u64) {
        self.clock.latest_checkpoint = time;
        if self.settings.live {
            self.step_end = self.tally.end_of_step(time);
        }
        self.show_snapshot(time);
    }

    fn file_closes(&mut self) {
        self.clear_backlog();
    }

    fn is_done(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::is_done)
    }
}

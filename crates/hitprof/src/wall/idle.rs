//! Tells the waits that hold a program up from those in which a thread has nothing to do.
//!
//! The system call alone does not tell. A thread in `poll` may be a server without requests, or a
//! client of a slow server. So a wait of such a kind is idle only where its thread rests, and only
//! while something else accounts for the run's time.

use std::collections::{BTreeMap, HashMap, HashSet};

use proftally_capture::ThreadState;
use proftally_profile::{Entry, Profile, Selection, Sites, Stack, Thread};

use super::tickers::Tickers;

/// This many threads in one wait are a pool.
const SMALLEST_POOL: usize = 3;
/// Functions in which a runtime parks a thread that has no task, by the start of their names.
pub(super) const RUNTIMES: [&str; 5] = ["tokio::", "mio::", "rayon_core::", "runtime.", "uv__"];

/// What a wait that may be idle is for. If nothing else accounts for the time, they are the cause
/// in this order.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Awaited {
    /// Input, from any of several places.
    Events,
    /// Input from a pipe, in a run of several processes.
    Pipe,
    /// Another thread's word.
    Notice,
    /// The time at which a pool looks for work again.
    Clock,
    /// The end of a child or of a thread.
    Relative,
    /// A connection or a signal.
    Caller,
}

/// A thread's waits with one stack and one purpose.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Rest<'a> {
    thread: &'a Thread,
    stack: Stack,
    awaited: Awaited,
}

struct Facts {
    time: u64,
    depth: usize,
    is_in_runtime: bool,
}

pub(super) struct Idleness<'a> {
    has_several_processes: bool,
    /// How many threads waited with each stack.
    threads_at: HashMap<Stack, usize>,
    in_runtime: HashSet<Stack>,
    /// Locks at which a pool lines up to take its turn at waiting for work.
    queues: HashSet<Stack>,
    tickers: Tickers<'a>,
    rests: HashMap<Rest<'a>, Facts>,
    /// The rests that are the cause after all.
    causes: HashSet<Rest<'a>>,
}

impl<'a> Idleness<'a> {
    pub(super) fn new(profile: &'a Profile, selection: &Selection<'a>) -> Self {
        let waits = selection.filter(is_asleep);
        let processes: HashSet<_> =
            selection.entries().map(|entry| entry.thread().process_identity()).collect();
        let visitors: HashSet<_> = waits.entries().map(|it| (it.stack(), it.thread())).collect();
        let mut idleness = Self {
            has_several_processes: processes.len() > 1,
            threads_at: HashMap::new(),
            in_runtime: HashSet::new(),
            queues: HashSet::new(),
            tickers: Tickers::new(selection),
            rests: HashMap::new(),
            causes: HashSet::new(),
        };
        for (stack, _) in visitors {
            *idleness.threads_at.entry(stack).or_default() += 1;
        }
        idleness.read_stacks(profile, &waits);
        idleness.find_rests(selection);
        idleness.find_causes(selection, profile.elapsed());
        idleness
    }

    /// Whether the thread had nothing to do.
    pub(super) fn is_idle(&self, entry: Entry<'a>) -> bool {
        self.rest(entry)
            .is_some_and(|it| self.rests.contains_key(&it) && !self.causes.contains(&it))
    }

    /// Whether a runtime has parked threads, and so may have tasks that wait in none.
    pub(super) fn has_runtime(&self) -> bool {
        self.rests.values().any(|facts| facts.is_in_runtime)
    }

    /// Whether a wait of this length is merely one of many in which its thread rests.
    pub(super) fn is_usual_rest(&self, entry: Entry<'a>, length: u64) -> bool {
        let facts = self.rest(entry).and_then(|rest| self.rests.get(&rest));
        facts.is_some_and(|facts| facts.is_in_runtime || facts.time / 2 >= length)
    }

    fn rest(&self, entry: Entry<'a>) -> Option<Rest<'a>> {
        let awaited = self.awaited(entry)?;
        Some(Rest { thread: entry.thread(), stack: entry.stack(), awaited })
    }

    fn is_pool(&self, stack: Stack) -> bool {
        self.threads_at.get(&stack).is_some_and(|&threads| threads >= SMALLEST_POOL)
    }

    /// `None` for a wait that is never idle, as for a disk, a lock or the clock.
    fn awaited(&self, entry: Entry<'a>) -> Option<Awaited> {
        if !is_asleep(entry) {
            return None;
        }
        let text = |key| entry.text(key).map_or("", |text| &**text);
        let (stack, resource) = (entry.stack(), text("resource"));
        let is_pipe = resource.starts_with("pipe");
        let is_socket = ["tcp", "udp", "unix", "socket"].iter().any(|it| resource.starts_with(it));
        let is_one_peer = is_socket && !resource.contains(", ") && !resource.contains("listening");
        let is_timer = resource.is_empty() && !self.in_runtime.contains(&stack);
        let input =
            if is_pipe && self.has_several_processes { Awaited::Pipe } else { Awaited::Events };
        match text("syscall") {
            "futex" | "futex_waitv" | "futex_wait" => match text("kind") {
                "mutex" | "rwlock" if !self.queues.contains(&stack) => None,
                "join" => Some(Awaited::Relative),
                _ => Some(Awaited::Notice),
            },
            "wait4" | "waitid" | "vfork" | "clone" | "clone3" => Some(Awaited::Relative),
            "pause" | "rt_sigsuspend" if self.has_several_processes => Some(Awaited::Relative),
            "accept" | "accept4" | "pause" | "rt_sigsuspend" | "rt_sigtimedwait" => {
                Some(Awaited::Caller)
            }
            _ if is_for_a_server(resource) => None,
            "poll" | "ppoll" | "select" | "pselect6" | "epoll_wait" | "epoll_pwait"
            | "epoll_pwait2"
                if is_timer =>
            {
                None
            }
            "poll" | "ppoll" | "select" | "pselect6" if is_one_peer && !self.is_pool(stack) => None,
            "poll" | "ppoll" | "select" | "pselect6" | "epoll_wait" | "epoll_pwait"
            | "epoll_pwait2" | "io_uring_enter" => Some(input),
            "read" | "readv" | "recvfrom" | "recvmsg" | "recvmmsg" => {
                let is_file = resource.starts_with('/') || resource.is_empty();
                (!is_file && (!is_socket || self.is_pool(stack))).then_some(input)
            }
            "nanosleep" | "clock_nanosleep" if self.in_runtime.contains(&stack) => {
                Some(Awaited::Caller)
            }
            _ if self.tickers.threads_with(entry) >= SMALLEST_POOL => Some(Awaited::Clock),
            _ => None,
        }
    }

    /// Finds the waits that a runtime makes for itself, and the pools that share a source of work
    /// under a lock, as those with a `Mutex<Receiver>` or an accept mutex do.
    fn read_stacks(&mut self, profile: &'a Profile, waits: &Selection<'a>) {
        let mut sites = Sites::new(profile, None);
        let mut function = |entry: Entry<'a>| Some(&*sites.find(entry.stack())?.1?.function);
        let mut takers = HashSet::new();
        for entry in waits.entries() {
            let Some(function) = function(entry) else { continue };
            let path = function.trim_start_matches('<');
            if RUNTIMES.iter().any(|start| path.starts_with(start)) {
                self.in_runtime.insert(entry.stack());
            }
            let mut frames = entry.locations().flat_map(|location| &location.frames);
            if entry.text("syscall").is_some_and(|name| name.starts_with("accept"))
                || frames.any(|frame| frame.function.contains("mpmc::"))
            {
                takers.insert(function);
            }
        }
        for entry in waits.entries() {
            if function(entry).is_some_and(|function| takers.contains(function)) {
                self.queues.insert(entry.stack());
            }
        }
    }

    /// A thread rests in one place. A like wait elsewhere is in the midst of its work, as for a
    /// connection of a pool, or for a channel within a task.
    fn find_rests(&mut self, selection: &Selection<'a>) {
        let mut lives: HashMap<&Thread, u64> = HashMap::new();
        let mut by_thread: HashMap<&Thread, HashMap<Rest<'a>, Facts>> = HashMap::new();
        for entry in selection.entries() {
            *lives.entry(entry.thread()).or_default() += entry.weight();
            let Some(rest) = self.rest(entry) else { continue };
            let is_in_runtime = self.in_runtime.contains(&rest.stack);
            let depth = entry.locations().filter(|location| !location.is_kernel()).count();
            let facts = Facts { time: 0, depth, is_in_runtime };
            let rests = by_thread.entry(rest.thread).or_default();
            rests.entry(rest).or_insert(facts).time += entry.weight();
        }
        for (thread, mut rests) in by_thread {
            let is_for_work = |rest: &Rest<'_>| {
                !matches!(rest.awaited, Awaited::Relative | Awaited::Pipe)
                    && !self.queues.contains(&rest.stack)
            };
            let for_work = || rests.iter().filter(|(rest, _)| is_for_work(rest)).map(|it| it.1);
            let has_runtime = for_work().any(|facts| facts.is_in_runtime);
            // The loop that takes work is further out than the work, and is no passing wait.
            let longest = for_work().map(|facts| facts.time).max().unwrap_or(0);
            let lasting = for_work().filter(|facts| facts.time >= longest / 20 && facts.depth > 0);
            let outermost = lasting.map(|facts| facts.depth).min().unwrap_or(0);
            let life = lives[thread];
            rests.retain(|rest, facts| {
                let is_outermost = facts.depth <= outermost || facts.time > life / 10 * 9;
                !is_for_work(rest) || facts.is_in_runtime || !has_runtime && is_outermost
            });
            self.rests.extend(rests);
        }
    }

    /// While too little accounts for the run's time, the rests of the next kind are the cause.
    fn find_causes(&mut self, selection: &Selection<'a>, elapsed: Option<u64>) {
        let mut lives: HashMap<&Thread, u64> = HashMap::new();
        let mut busy: HashMap<&Thread, u64> = HashMap::new();
        // By task and then by thread, since a task that execs is a thread for each program.
        let mut asleep: HashMap<_, HashMap<&Thread, u64>> = HashMap::new();
        let task = |thread: &'a Thread| Some((thread.process_identity(), thread.tid?));
        let (mut held_up, mut ticking) = (0, 0);
        for entry in selection.entries() {
            *lives.entry(entry.thread()).or_default() += entry.weight();
            if !self.is_idle(entry) && !self.tickers.is_waking(entry) {
                *busy.entry(entry.thread()).or_default() += entry.weight();
                if is_asleep(entry) {
                    held_up += entry.weight();
                    if let Some(task) = task(entry.thread()) {
                        let programs = asleep.entry(task).or_default();
                        *programs.entry(entry.thread()).or_default() += entry.weight();
                    }
                }
                ticking += if self.tickers.threads_with(entry) > 0 { entry.weight() } else { 0 };
            }
        }
        let longest_life = lives.values().copied().max().unwrap_or(0);
        let run = elapsed.map_or(longest_life, |elapsed| elapsed.min(longest_life));
        let mut all_busy: u64 = busy.values().sum();
        let mut by_kind: BTreeMap<Awaited, Vec<(Rest<'a>, u64)>> = BTreeMap::new();
        for (&rest, facts) in &self.rests {
            let is_parked_pool = rest.awaited == Awaited::Notice
                && (facts.is_in_runtime || self.threads_at[&rest.stack] > 1);
            if rest.awaited != Awaited::Caller && !is_parked_pool {
                by_kind.entry(rest.awaited).or_default().push((rest, facts.time));
            }
        }
        for (awaited, rests) in by_kind {
            let mut found = 0;
            for (rest, time) in rests {
                // A thread's own work does not explain why it waits for the rest of the time.
                let of_others = all_busy - busy.get(rest.thread).copied().unwrap_or(0);
                // Nor does what held up a wrapper script that it has replaced.
                let programs = task(rest.thread).and_then(|task| asleep.get(&task));
                let others = programs.into_iter().flatten().filter(|(it, _)| **it != rest.thread);
                let held_up = held_up - others.map(|(_, time)| time).sum::<u64>();
                // No input comes from a thread that does nothing but sleep.
                let is_input = matches!(awaited, Awaited::Events | Awaited::Pipe);
                let beside = |time: u64| if is_input { time.saturating_sub(ticking) } else { time };
                let (held_up, of_others) = (beside(held_up), beside(of_others));
                let is_explained = match awaited {
                    Awaited::Events => held_up >= run / 20 || of_others >= run / 2,
                    _ => held_up >= run / 20 || of_others >= time / 4,
                };
                if !is_explained {
                    self.causes.insert(rest);
                    found += time;
                }
            }
            held_up += found;
            all_busy += found;
        }
    }
}

/// Whether all the connections in a list of resources are ones that the program has made itself.
fn is_for_a_server(resource: &str) -> bool {
    let has_connection = ["tcp ", "udp "].iter().any(|start| resource.contains(start));
    has_connection
        && ![" (listening)", " from ", " and more"].iter().any(|it| resource.contains(it))
}

fn is_asleep(entry: Entry<'_>) -> bool {
    matches!(entry.state(), Some(ThreadState::Blocked | ThreadState::OffCpu))
}

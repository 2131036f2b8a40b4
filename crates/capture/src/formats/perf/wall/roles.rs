//! What each of a recording's events tells about the scheduler.

use foldhash::HashMap;

use crate::formats::perf::attr::{Flag, TYPE_HARDWARE, TYPE_SOFTWARE, TYPE_TRACEPOINT, field};
use crate::formats::perf::events::Event;
use crate::formats::perf::tracing::{Field, Tracepoint};

const CONTEXT_SWITCHES: u64 = 3;

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// `sched:sched_switch`.
    Switch { prev_pid: Field, prev_state: Field, next_pid: Field },
    /// `context-switches`, which has only the stack of the thread that leaves.
    Leaving,
    /// `sched:sched_waking` or `sched:sched_wakeup`.
    WakeUp { pid: Field },
    /// A clock or cycles, and the nanoseconds between its samples if they are known.
    Running { interval: Option<u64> },
}

pub(super) struct Roles {
    /// By event.
    all: Vec<Option<Role>>,
    /// The times come from switch records. Otherwise they come from `sched:sched_switch`.
    pub(super) has_switch_records: bool,
    pub(super) has_stacks: bool,
}

impl Roles {
    /// `None` if no event tells of switches. The error is a warning.
    pub(super) fn of(
        events: &[Event],
        tracepoints: &HashMap<u64, Tracepoint>,
    ) -> Result<Option<Self>, &'static str> {
        let all: Vec<_> = events.iter().map(|event| role(event, tracepoints)).collect();
        let has_switch_records = events.iter().any(|event| event.attr.is(Flag::ContextSwitch));
        let with_roles = || events.iter().zip(&all).filter(|(_, role)| role.is_some());
        if !has_switch_records {
            let switch = with_roles().find(|(_, role)| matches!(role, Some(Role::Switch { .. })));
            let Some((event, _)) = switch else { return Ok(None) };
            if event.attr.is(Flag::Freq) || event.attr.sample_period > 1 {
                return Err(
                    "only some switches were recorded; record with --switch-events or -c 1",
                );
            }
            if event.follows_tasks {
                return Err(
                    "sched:sched_switch of chosen threads tells when they leave a CPU, but \
                            not when they come back; record with --switch-events or -a",
                );
            }
        }
        let has_stacks = with_roles().any(|(event, role)| {
            event.attr.has(field::CALLCHAIN | field::STACK_USER)
                && !matches!(role, Some(Role::WakeUp { .. }))
        });
        Ok(Some(Self { all, has_switch_records, has_stacks }))
    }

    pub(super) fn get(&self, event: usize) -> Option<Role> {
        *self.all.get(event)?
    }

    pub(super) fn has_wake_ups(&self) -> bool {
        self.all.iter().any(|role| matches!(role, Some(Role::WakeUp { .. })))
    }

    pub(super) fn samples_running(&self) -> bool {
        self.all.iter().any(|role| matches!(role, Some(Role::Running { .. })))
    }

    pub(super) fn samples_leaving(&self) -> bool {
        self.all.iter().any(|role| matches!(role, Some(Role::Switch { .. } | Role::Leaving)))
    }
}

fn role(event: &Event, tracepoints: &HashMap<u64, Tracepoint>) -> Option<Role> {
    let attr = &event.attr;
    if attr.sample_period == 0 {
        return None;
    }
    match attr.kind {
        _ if attr.is_clock() => Some(Role::Running { interval: attr.fixed_period() }),
        // The upper half names the type of core.
        TYPE_HARDWARE if attr.config as u32 == 0 => {
            let interval = attr.is(Flag::Freq).then(|| 1_000_000_000 / attr.sample_period);
            Some(Role::Running { interval })
        }
        TYPE_SOFTWARE if attr.config == CONTEXT_SWITCHES && !attr.is(Flag::ExcludeKernel) => {
            Some(Role::Leaving)
        }
        TYPE_TRACEPOINT if attr.has(field::RAW) => {
            let tracepoint = tracepoints.get(&attr.config)?;
            let field = |name| tracepoint.field(name);
            match tracepoint.name.as_str() {
                "sched:sched_switch" => Some(Role::Switch {
                    prev_pid: field("prev_pid")?,
                    prev_state: field("prev_state")?,
                    next_pid: field("next_pid")?,
                }),
                "sched:sched_waking" | "sched:sched_wakeup" => {
                    Some(Role::WakeUp { pid: field("pid")? })
                }
                _ => None,
            }
        }
        _ => None,
    }
}

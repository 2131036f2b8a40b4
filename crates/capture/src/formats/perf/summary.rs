//! The end of a recording: what was still held back, and what the user should know.

use super::attr::Flag;
use super::session::{Session, Skipped};
use crate::{Damage, Kind, Outcome, Owner, Series};

impl Session<'_> {
    pub(super) fn finish(mut self, damage: Option<Damage>) -> Outcome {
        self.announce();
        self.announce_multiplexing();
        let was_stopped = self.requests.is_done;
        let damage = damage.filter(|_| !was_stopped);
        if !was_stopped {
            self.settle_wall(self.clock.end.saturating_sub(self.clock.start.unwrap_or(0)));
        }
        self.deferred.release_all(self.sink);
        if let Some(off_cpu) = self.off_cpu.take() {
            off_cpu.finish(self.sink);
        }
        if damage.is_none() && !was_stopped {
            self.announce_unsupported();
        }
        let mut warnings = Vec::from_iter(self.newer_than_us());
        let other_losses = self.send_losses();
        let is_partial = other_losses.is_some() && self.counters.is_needed
            || self.skipped.throttles > 0 && self.needs_samples && !self.counters.is_needed
            || self.wall_has_gaps();
        warnings.extend(other_losses);
        warnings.extend(self.wall_warnings());
        warnings.extend(self.skipped.warnings(self.needs.kinds.contains(&Kind::Samples)));
        if self.needs_samples && (self.is_ours || !self.counters.is_needed) {
            warnings.extend(self.multiplexing_warnings());
        }
        if self.counters.is_needed {
            warnings.extend(self.counter_warnings());
        }

        let start = self.clock.start;
        let elapsed = start.map(|start| self.clock.end - start).or(self.clock.stat_elapsed);
        let wall_start = start.zip(self.clock.wall_offset);
        let wall_start =
            wall_start.and_then(|(start, offset)| (i128::from(start) + offset).try_into().ok());
        let holds = self.holds();
        // A wait that is open when the sink stops the read may end in the part that is not read.
        if self.needs_waits && !was_stopped {
            match self.futexes {
                Ok(Some(open)) => warnings.extend(open.finish(elapsed.unwrap_or(0), self.sink)),
                Ok(None) => {}
                Err(warning) => warnings.push(warning.to_owned()),
            }
        }
        self.sink.file_closes();
        let mut outcome = Outcome {
            was_stopped,
            is_partial,
            format: "perf.data",
            holds,
            damage,
            elapsed,
            clock_start: start,
            wall_start,
            periods_of: self.period_of.take().into_iter().collect(),
            blocked_elsewhere: None,
            command: self.command,
            warnings,
        };
        if self.is_partial {
            outcome.note_saved_gap();
        }
        outcome
    }

    fn holds(&self) -> Vec<Kind> {
        let mut events = self.events.all.iter();
        let has_samples = events.any(|event| event.is_sampled() && !event.is_dummy());
        let kinds = [
            (Kind::Samples, has_samples || self.wall.is_some()),
            (Kind::Waits, matches!(self.futexes, Ok(Some(_)))),
            (Kind::Counters, !self.counters.read.is_empty()),
        ];
        kinds.into_iter().filter_map(|(kind, is_held)| is_held.then_some(kind)).collect()
    }

    /// `perf stat` lists the events that it could not open, and never reads them. So do we.
    fn announce_unsupported(&mut self) {
        for event in self.events.all.iter().filter(|event| !event.is_sampled() && !event.is_dummy())
        {
            let was_refused =
                if self.is_ours { event.attr.is(Flag::Disabled) } else { !event.was_opened };
            if was_refused && !self.counters.read.contains(&event.series) {
                self.sink.series(event.series, &Series { unsupported: true, ..event.describe() });
            }
        }
    }

    /// Returns a warning if something other than samples may be among the losses.
    fn send_losses(&mut self) -> Option<String> {
        let futexes = self.futexes.as_ref().ok().and_then(Option::as_ref);
        let needs = |kind| self.needs.kinds.contains(&kind);
        let mut others = 0u64;
        for (index, count) in self.losses.by_event() {
            let event = self.events.all.get(index).filter(|event| !event.is_dummy());
            if let Some(event) = event.filter(|event| event.is_sampled() && needs(Kind::Samples)) {
                self.sink.lost(event.series, Owner::Unknown, count);
            }
            if let Some(futexes) =
                futexes.filter(|all| needs(Kind::Waits) && all.probe(index).is_some())
            {
                self.sink.lost(futexes.series, Owner::Unknown, count);
            }
            if event.is_none() || needs(Kind::Counters) {
                others = others.saturating_add(count);
            }
        }
        (others > 0).then(|| {
            format!(
                "the kernel dropped {others} records, so threads, images or readings may be missing"
            )
        })
    }

    /// The one line on all that was skipped because a later version of perf wrote it.
    fn newer_than_us(&self) -> Option<String> {
        let Skipped { records, record_types, features, .. } = &self.skipped;
        let attrs =
            self.events.all.iter().filter(|event| event.attr.is_from_newer_version()).count();
        let types: Vec<_> = record_types.iter().take(8).map(u32::to_string).collect();
        let parts = [
            (*records > 0)
                .then(|| format!("{records} record(s) of unknown type ({})", types.join(", "))),
            (*features > 0).then(|| format!("{features} unknown feature(s)")),
            (attrs > 0).then(|| format!("the unknown end of {attrs} event attribute(s)")),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| format!("skipped {}", parts.join(", ")))
    }

    fn counter_warnings(&self) -> impl Iterator<Item = String> {
        let warnings = [
            (self.counters.has_inherited && !self.is_ours).then_some(
                "`perf record -s` can give one thread's counts to another or lose them, because \
                 the kernel swaps inherited counters; \
                 `read-values -- COMMAND` counts exactly",
            ),
            self.counters.has_family_totals.then_some(
                "a count from `perf stat` includes the threads and children that its thread started",
            ),
        ];
        warnings.into_iter().flatten().map(str::to_owned)
    }
}

impl Skipped {
    fn warnings(&self, needs_samples: bool) -> impl Iterator<Item = String> {
        let Self { samples_of_no_event: samples, throttles, has_hardware_trace, .. } = *self;
        let warnings = [
            (samples > 0).then(|| format!("skipped {samples} sample(s) that fit none of the file's events")),
            (needs_samples && throttles > 0).then(|| {
                format!("the kernel paused sampling {throttles} time(s), because the rate was too high")
            }),
            (needs_samples && has_hardware_trace).then(|| {
                "the hardware trace is not decoded; `perf inject --itrace` turns it into samples".into()
            }),
        ];
        warnings.into_iter().flatten()
    }
}

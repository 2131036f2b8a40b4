//! What became of a budget, for a person and for JSON.

use proftally_table::{Cell, Column, Content, Summary, Table, counted};

use super::Budget;
use super::culprits::Culprits;
use super::interval::Interval;

#[derive(Clone, Debug)]
pub(crate) struct Verdict {
    pub(super) budget: Budget,
    /// Which of several events it is about.
    pub(super) event: Option<String>,
    pub(super) unit: Content,
    /// The medians.
    pub(super) before: Option<f64>,
    pub(super) after: Option<f64>,
    pub(super) interval: Option<Interval>,
    pub(crate) state: State,
    pub(super) culprits: Culprits,
    /// What else there is to say, such as where to look if no row broke it.
    pub(super) advice: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Kept,
    Broken,
    /// Noise leaves it open. So many runs a side would tell, if any number would.
    Open(Option<usize>),
    /// Too little is known, for this reason.
    Unjudged(String),
}

impl Verdict {
    pub(super) fn new(budget: &Budget, event: Option<&str>) -> Self {
        Self {
            budget: budget.clone(),
            event: event.map(str::to_owned),
            unit: Content::Count,
            before: None,
            after: None,
            interval: None,
            state: State::Kept,
            culprits: Culprits::default(),
            advice: None,
        }
    }

    /// The verdict, and then what it rests on.
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut line = format!("the budget {} {}", self.title(), self.outcome());
        match (self.before, self.after) {
            (Some(before), Some(after)) => {
                line += &format!(": from {} to {}", self.show(before), self.show(after));
            }
            (None, Some(after)) => line += &format!(": it is {}", self.show(after)),
            _ => {}
        }
        line.extend(self.change().map(|change| format!(", {change}")));
        let mut lines = vec![line];
        lines.extend(self.details().into_iter().map(|detail| format!("  {detail}")));
        lines
    }

    /// The rows that broke it, or why there is no answer.
    pub(crate) fn details(&self) -> Vec<String> {
        let sign = if self.before.is_some() { "+" } else { "" };
        let row = |(name, part): &(String, f64)| format!("{sign}{} in {name}", self.show(*part));
        let mut lines: Vec<String> = self.culprits.rows.iter().map(row).collect();
        if self.culprits.more > 0 {
            lines.push(format!("and {}", counted(self.culprits.more as u64, "more row")));
        }
        lines.extend(self.advice.clone());
        let is_measured = self.interval.is_some_and(|interval| interval.is_measured);
        lines.extend(match &self.state {
            State::Open(Some(runs)) if is_measured => {
                Some(format!("about {runs} runs on each side would tell"))
            }
            State::Open(Some(runs)) => Some(format!(
                "it takes at least {runs} runs on each side: use --repeat, and a folder as --baseline"
            )),
            State::Open(None) => Some("the change is too near the limit for more runs to tell".into()),
            State::Unjudged(why) => Some(why.clone()),
            State::Kept | State::Broken => None,
        });
        lines
    }

    pub(crate) fn title(&self) -> String {
        match &self.event {
            Some(event) if event != self.budget.name() => format!("{} of {event}", self.budget),
            _ => self.budget.to_string(),
        }
    }

    /// A row for each verdict, with its figures as a person reads them.
    pub(crate) fn table(verdicts: &[Self]) -> Table {
        let text = |name| Column::statistic(name, Content::Text);
        let figure = |name| Column::statistic(name, Content::Count);
        let budget = Column::key("budget", Content::Text);
        let columns = [text("verdict"), figure("before"), figure("after"), figure("change")];
        let mut table = Table::new([budget].into_iter().chain(columns).collect());
        for verdict in verdicts {
            let show = |value: Option<f64>| value.map(|value| verdict.show(value)).into();
            let (title, word) = (verdict.title().into(), verdict.word().into());
            let (before, after) = (show(verdict.before), show(verdict.after));
            table.push(vec![title, word, before, after, verdict.change().into()]);
        }
        table
    }

    pub(crate) fn summary(&self) -> Summary {
        let percent =
            |pick: fn(Interval) -> f64| self.interval.map(pick).filter(|it| it.is_finite());
        let mut summary = Summary::default();
        summary.set("budget", self.budget.to_string());
        summary.set("event", self.event.clone());
        summary.set("verdict", self.word());
        summary.set("before", self.before.map(|value| self.cell(value)));
        summary.set("after", self.after.map(|value| self.cell(value)));
        summary.set("change_percent", percent(|it| it.middle));
        summary.set("low_percent", percent(|it| it.low));
        summary.set("high_percent", percent(|it| it.high));
        let runs = if let State::Open(runs) = self.state { runs } else { None };
        summary.set("runs_needed", runs.map(|runs| runs as u64));
        let rows = self.culprits.rows.iter().map(|(name, part)| {
            let mut row = Summary::default();
            row.set("name", name.as_str());
            row.set("value", self.cell(*part));
            row
        });
        summary.set_list("rows", rows);
        summary
    }

    fn word(&self) -> &'static str {
        match self.state {
            State::Kept => "kept",
            State::Broken => "broken",
            State::Open(_) => "open",
            State::Unjudged(_) => "unjudged",
        }
    }

    fn outcome(&self) -> &'static str {
        match self.state {
            State::Kept => "is kept",
            State::Broken => "is broken",
            State::Open(_) => "is left open by noise",
            State::Unjudged(_) => "cannot be judged",
        }
    }

    /// Such as `+4.0% (+1.2% to +6.9%)`.
    fn change(&self) -> Option<String> {
        let interval = self.interval.filter(|interval| interval.middle.is_finite())?;
        let [low, middle, high] = [interval.low, interval.middle, interval.high]
            .map(|it| if it.is_finite() { format!("{it:+.1}%") } else { "any growth".to_owned() });
        Some(if low == high { middle } else { format!("{middle} ({low} to {high})") })
    }

    fn cell(&self, value: f64) -> Cell {
        match self.unit {
            Content::Percent | Content::Ratio => value.into(),
            _ => (value.round() as i128).into(),
        }
    }

    fn show(&self, value: f64) -> String {
        self.unit.show(self.cell(value))
    }
}

//! One comparison with peers.

use std::collections::BTreeMap;
use std::fmt;

use xshell::{Shell, cmd};

use super::inputs::Input;
use super::measure::{Cost, by_turns};

/// The peer's heaviest rows that must agree with ours.
const ROWS_CHECKED: usize = 20;

/// Commands are shell scripts, run in `target/bench` with the release builds on the path.
pub(super) struct Case {
    pub(super) name: &'static str,
    pub(super) input: Option<&'static Input>,
    pub(super) ours: &'static str,
    pub(super) peers: &'static [Peer],
    /// Scripts that print our answer and the right one, as `NUMBER NAME` lines.
    pub(super) answers: Option<[&'static str; 2]>,
}

pub(super) struct Peer {
    pub(super) name: &'static str,
    /// The program without which it is skipped.
    pub(super) needs: &'static str,
    pub(super) script: &'static str,
    pub(super) goal: Goal,
}

#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// The peer takes at least this many times as long.
    Faster(f64),
    /// We take at most this many times as long as the peer.
    AtMost(f64),
    /// We take at most this many milliseconds longer.
    AddedMs(f64),
    /// The peer is there for scale.
    None,
}

impl Case {
    /// Prints a line for each peer, and says whether the answers agree.
    pub(super) fn run(&self, shell: &Shell, runs: usize) -> anyhow::Result<bool> {
        if let Some(missing) = self.input.map(|it| it.provide(shell)).transpose()?.flatten() {
            println!("| {} | skipped: no {missing} |", self.name);
            return Ok(true);
        }
        let (peers, absent): (Vec<&Peer>, Vec<&Peer>) =
            self.peers.iter().partition(|it| is_installed(shell, it.needs));
        let floor = self.input.map(|input| format!("cat {}", input.file));
        let scripts = peers.iter().map(|peer| peer.script).chain(floor.as_deref());
        let can_check = absent.iter().all(|peer| peer.name != self.peers[0].name);
        let agree = self.answers.filter(|_| can_check).map(|it| agree(shell, it)).transpose()?;
        let costs =
            by_turns(shell, &[self.ours].into_iter().chain(scripts).collect::<Vec<_>>(), runs)?;

        let ours = Cost::median(&costs[0]);
        let answers = agree.map_or("", |agree| if agree { "agree" } else { "DIFFER" });
        let mut first = [self.name.to_owned(), ours.to_string(), answers.to_owned()];
        let labels =
            peers.iter().map(|peer| (peer.name, peer.goal)).chain([("a plain read", Goal::None)]);
        for ((peer, goal), runs) in labels.zip(&costs[1..]) {
            let cost = Cost::median(runs);
            let [name, own, answers] = std::mem::take(&mut first);
            let bound = match goal {
                _ if !cost.is_lower_bound() => "",
                Goal::Faster(_) => "over ",
                _ => "under ",
            };
            let ratio = goal.show(goal.ratio(ours.seconds, cost.seconds));
            let pairs = costs[0].iter().zip(runs.iter().cycle());
            let ratios = pairs.map(|(ours, peer)| goal.ratio(ours.seconds, peer.seconds));
            let low = ratios.clone().fold(f64::INFINITY, f64::min);
            let high = ratios.fold(f64::NEG_INFINITY, f64::max);
            let verdict = if goal.is_met(ours.seconds, cost.seconds) { "" } else { " **missed**" };
            let memory = match goal {
                Goal::Faster(_) if !cost.is_lower_bound() => {
                    format!("{:.2}", ours.bytes / cost.bytes)
                }
                _ => String::new(),
            };
            println!(
                "| {name} | {own} | {peer} | {cost} | {bound}{ratio} ({low:.2} to {high:.2}) | {goal}{verdict} | {memory} | {answers} |"
            );
        }
        absent
            .iter()
            .for_each(|peer| println!("| | | {} | skipped: no {} |", peer.name, peer.needs));
        Ok(agree != Some(false))
    }
}

impl Goal {
    fn ratio(self, ours: f64, peer: f64) -> f64 {
        match self {
            Self::Faster(_) => peer / ours,
            Self::AddedMs(_) => (ours - peer) * 1e3,
            Self::AtMost(_) | Self::None => ours / peer,
        }
    }

    fn show(self, ratio: f64) -> String {
        match self {
            Self::Faster(_) => format!("{ratio:.1}× faster"),
            Self::AddedMs(_) => format!("{ratio:+.1} ms"),
            Self::AtMost(_) | Self::None => format!("{ratio:.2}× as long"),
        }
    }

    fn is_met(self, ours: f64, peer: f64) -> bool {
        match self {
            Self::Faster(times) => peer >= ours * times,
            Self::AtMost(times) => ours <= peer * times,
            Self::AddedMs(added) => (ours - peer) * 1e3 <= added,
            Self::None => true,
        }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Faster(times) => write!(formatter, "≥ {times}×"),
            Self::AtMost(times) => write!(formatter, "≤ {times}×"),
            Self::AddedMs(added) => write!(formatter, "≤ {added} ms"),
            Self::None => Ok(()),
        }
    }
}

pub(super) fn is_installed(shell: &Shell, program: &str) -> bool {
    let script = format!("command -v {program}");
    cmd!(shell, "sh -c {script}").quiet().ignore_stdout().run().is_ok()
}

fn agree(shell: &Shell, [ours, right]: [&str; 2]) -> anyhow::Result<bool> {
    let (ours, right) = (answer(shell, ours)?, answer(shell, right)?);
    let mut heaviest: Vec<(&String, &u64)> = right.iter().collect();
    heaviest.sort_by_key(|&(_, number)| std::cmp::Reverse(number));
    heaviest.truncate(ROWS_CHECKED);
    let differing: Vec<_> =
        heaviest.iter().filter(|(name, number)| ours.get(*name) != Some(number)).collect();
    for (name, number) in &differing {
        eprintln!("{name}: ours is {:?}, the peer's {number}", ours.get(*name));
    }
    Ok(!heaviest.is_empty() && differing.is_empty())
}

fn answer(shell: &Shell, script: &str) -> anyhow::Result<BTreeMap<String, u64>> {
    let mut sums: BTreeMap<String, u64> = BTreeMap::new();
    for line in cmd!(shell, "sh -ec {script}").ignore_stderr().read()?.lines() {
        if let Some((number, name)) = line.trim().split_once(' ') {
            *sums.entry(name.trim().to_owned()).or_default() += number.parse::<u64>()?;
        }
    }
    Ok(sums)
}

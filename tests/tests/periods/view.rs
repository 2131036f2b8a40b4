//! The live view, as a real terminal shows it.

use proftally_tests::{Run, fixture, peer, scratch, tool_path};
use regex::Regex;
use tempfile::TempDir;

use crate::wait_for;

/// A shell in a tmux server of its own.
struct Terminal(TempDir);

impl Terminal {
    fn running(script: &str) -> Option<Self> {
        peer("tmux")?;
        let terminal = Self(scratch());
        let start = terminal.tmux("-f /dev/null new-session -d -x 100 -y 30 sh -c").arg(script);
        start.env("TOOL", tool_path("alloc-sizes")).env("ROUNDS", fixture("periods/rounds")).ok();
        Some(terminal)
    }

    fn tmux(&self, words: &str) -> Run {
        Run::new("tmux").args("-u -S").arg(self.0.path().join("socket")).args(words)
    }

    /// All that was ever shown and not erased, once that matches `pattern`.
    #[track_caller]
    fn once_it_shows(&self, pattern: &str) -> String {
        let pattern = Regex::new(pattern).unwrap();
        wait_for(|| {
            let text = self.tmux("capture-pane -p -J -S -").ok().stdout;
            if pattern.is_match(&text) { Ok(text) } else { Err(text) }
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux("kill-server").output();
    }
}

#[test]
fn reports_replace_each_other_and_the_last_one_stays() {
    let script = "trap : INT
        $TOOL --every 100ms -- sh -c 'seq -f line-%g 40; sleep 0.3; seq -f line-%g 41 80
                                      exec $ROUNDS work 5000'
        echo status $?; seq -f after-%g 40; sleep 60";
    let Some(terminal) = Terminal::running(script) else { return };
    let periods = |text: &str| text.lines().filter(|line| line.starts_with("period ")).count();
    let text = terminal.once_it_shows(r"(?s)line-80.*period ([4-9]|\d\d+):.*7,003");
    assert_eq!(periods(&text), 1, "{text}");

    terminal.tmux("resize-window -x 60 -y 40").ok();
    terminal.once_it_shows(r"(?s)period .*7,003(.*\n){0,3}\z");
    terminal.tmux("send-keys C-c").ok();
    // These lines scroll the whole screen only if the view has given it back. The last period
    // may have ended before its first round.
    let text = terminal.once_it_shows(r"(?s)period .* allocations.*status 130.*after-40\s*\z");
    // A last period that was cut short at its start is shown below the one before it.
    assert!((1..=2).contains(&periods(&text)), "{text}");
    let lines = text.lines().map(str::trim_end).filter(|line| line.starts_with("line-"));
    assert!(lines.eq((1..=80).map(|number| format!("line-{number}"))), "{text}");
}

//! A report for a pull request: the verdict, the rows, and the command that made it.

use std::env;
use std::io::{self, Write};

use proftally_table::{Content, printable, write_code_block};

use crate::budget::Verdict;
use crate::{Report, Session};

impl Session {
    pub(crate) fn write_markdown(&self, report: &Report, output: &mut dyn Write) -> io::Result<()> {
        writeln!(output, "### {}{}", self.name, self.overall_verdict())?;
        if !self.verdicts.is_empty() {
            writeln!(output)?;
            Verdict::table(&self.verdicts).write_markdown(output)?;
        }
        let mut details = Vec::new();
        for verdict in self.verdicts.iter().filter(|verdict| !verdict.details().is_empty()) {
            details.push(format!("{}:", verdict.title()));
            details.extend(verdict.details().iter().map(|line| format!("  {line}")));
        }
        write_text(&details.join("\n"), output)?;
        for section in &report.sections {
            write_text(&section.headline, output)?;
            if !section.table.is_empty() {
                writeln!(output)?;
                section.table.write_markdown(output)?;
            }
            if let rows @ 1.. = section.table.left_out() {
                writeln!(output, "\n… and {} more.", Content::Count.show(rows as u64))?;
            }
        }
        let warnings = self.warnings.iter().map(|it| format!("warning: {}", printable(it)));
        write_text(&Vec::from_iter(warnings).join("\n"), output)?;
        writeln!(output, "\nTo reproduce it:\n")?;
        write_code_block("sh", &self.command_line(), output)
    }

    fn overall_verdict(&self) -> &'static str {
        if self.command_failure().is_some() {
            ": the command failed"
        } else if self.is_damaged {
            ": a capture is damaged"
        } else if self.is_over_budget {
            ": over budget"
        } else if self.is_unjudged {
            ": a budget cannot be judged"
        } else if self.is_left_open {
            ": noise leaves a budget open"
        } else if self.has_budget {
            ": within budget"
        } else {
            ""
        }
    }

    fn command_line(&self) -> String {
        let mut line = self.name.clone();
        for word in env::args_os().skip(1) {
            let word = word.to_string_lossy();
            let is_plain = |c: char| c.is_alphanumeric() || "%+,-./:=@_".contains(c);
            if !word.is_empty() && word.chars().all(is_plain) {
                line += &format!(" {word}");
            } else {
                line += &format!(" '{}'", word.replace('\'', r"'\''"));
            }
        }
        line
    }
}

/// These sentences can have names from a capture.
fn write_text(text: &str, output: &mut dyn Write) -> io::Result<()> {
    if text.trim().is_empty() {
        return Ok(());
    }
    writeln!(output)?;
    write_code_block("text", text, output)
}

//! What a column is called, how it is displayed, and how its rows are matched.

use std::borrow::Cow;

use crate::Content;

/// What of a key must be equal for the rows of two runs to be the same row.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Matching {
    /// The whole value.
    Exact,
    /// Nothing, since the value differs from run to run.
    Ignored,
    /// The last part of a path.
    FileName,
    /// The same, for a file that holds what the later keys name. If it was renamed, those tell.
    Container,
    /// What this function keeps of a name. `None` is a name that is not known.
    By(fn(&str) -> Option<Cow<'_, str>>),
}

/// A column's name and how it is displayed.
#[derive(Clone, Debug)]
pub struct Column {
    name: String,
    content: Content,
    /// Only keys have one.
    matching: Option<Matching>,
    adds_up: bool,
    pub(crate) heading: Option<String>,
    pub(crate) has_bar: bool,
}

impl Column {
    /// A column that tells rows apart. Ids are ignored in matching, and so are a path's directories.
    pub fn key(name: &str, content: Content) -> Self {
        let matching = match content {
            Content::Id => Matching::Ignored,
            Content::Path => Matching::FileName,
            _ => Matching::Exact,
        };
        Self::statistic(name, content).matched(matching)
    }

    /// A key that repeats the name of the table in each row, for forms that join several tables.
    pub fn table_name(name: &str) -> Self {
        Self::key(name, Content::Text).matched(Matching::Ignored).not_in_text()
    }

    /// A value that cannot be added to another row's, such as a percentile.
    pub fn statistic(name: &str, content: Content) -> Self {
        Self { adds_up: false, ..Self::value(name, content) }
    }

    /// A value that adds up over rows.
    pub fn value(name: &str, content: Content) -> Self {
        let heading = Some(name.to_owned());
        Self {
            name: name.to_owned(),
            content,
            matching: None,
            adds_up: true,
            heading,
            has_bar: false,
        }
    }

    /// Makes it a key that is matched in this way.
    pub fn matched(self, matching: Matching) -> Self {
        Self { matching: Some(matching), ..self }
    }

    /// Gives it another heading in text.
    pub fn headed(self, heading: &str) -> Self {
        Self { heading: Some(heading.to_owned()), ..self }
    }

    /// Leaves it out of text.
    pub fn not_in_text(self) -> Self {
        Self { heading: None, ..self }
    }

    /// Draws a bar beside each value on a terminal.
    pub fn with_bar(self) -> Self {
        Self { has_bar: true, ..self }
    }

    /// Its name in CSV and JSON.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its heading in text.
    pub fn heading(&self) -> &str {
        self.heading.as_deref().unwrap_or(&self.name)
    }

    /// Whether text shows it.
    pub fn is_in_text(&self) -> bool {
        self.heading.is_some()
    }

    /// What it holds.
    pub fn content(&self) -> Content {
        self.content
    }

    /// Whether it tells rows apart.
    pub fn is_key(&self) -> bool {
        self.matching.is_some()
    }

    /// How it is matched, if it is a key.
    pub fn matching(&self) -> Option<Matching> {
        self.matching
    }

    /// Whether the values of several rows can be added.
    pub fn adds_up(&self) -> bool {
        self.adds_up
    }
}

//! Which rule applies to one thing that a call would do, and the rule that would allow just that.

use std::path::{Path, PathBuf};

use simplex_schemas::security::{Patterns, Rights, Rule, Ruling};

use super::patterns::{self, Paths};

#[derive(Clone, Copy)]
pub(super) enum Deed<'a> {
    /// A tool that touches nothing outside the session.
    Use,
    /// One part of a command.
    Run {
        line: &'a str,
        plain: &'a str,
    },
    /// Text that is not taken apart, so no wildcard allows it.
    Whole(&'a str),
    File {
        path: &'a Path,
        writes: bool,
        is_outside: bool,
    },
    /// A file that a command names. Only a rule that lists it applies.
    Names {
        path: &'a Path,
        writes: bool,
    },
    Connect {
        host: &'a str,
        port: u16,
    },
}

/// How a deed is done.
#[derive(Clone, Copy)]
pub(super) struct Means<'a> {
    pub tool: &'a str,
    pub rights: Rights,
    pub secrets: &'a [String],
}

impl<'a> Means<'a> {
    pub fn of(tool: &'a str) -> Self {
        Self { tool, rights: Rights::Sandbox, secrets: &[] }
    }
}

struct Entry {
    rule: Rule,
    read: Paths,
    write: Paths,
}

pub(super) struct Rulebook {
    workspace: PathBuf,
    entries: Vec<Entry>,
}

impl Rulebook {
    pub fn new(rules: &[Rule], workspace: &Path) -> Result<Self, ignore::Error> {
        let mut book = Self { workspace: workspace.to_owned(), entries: Vec::new() };
        book.add(rules).map(|()| book)
    }

    pub fn add(&mut self, rules: &[Rule]) -> Result<(), ignore::Error> {
        let here = &self.workspace;
        for rule in patterns::rules_for(rules, here) {
            let (read, write) = (Paths::new(&rule.read, here)?, Paths::new(&rule.write, here)?);
            self.entries.push(Entry { rule: rule.clone(), read, write });
        }
        Ok(())
    }

    pub fn first(&self, deed: Deed<'_>, means: Means<'_>) -> Option<&Rule> {
        self.entries.iter().find(|entry| entry.applies(deed, means)).map(|entry| &entry.rule)
    }

    /// `None` if no rule can say just that.
    pub fn allowing(&self, deed: Deed<'_>, means: Means<'_>) -> Option<Rule> {
        let (one, any) = (|text: &str| Patterns(vec![text.into()]), Rule::allowing());
        let workspace = Some(self.workspace.clone());
        let rule = match deed {
            Deed::Use => Rule { tool: one(means.tool), workspace, ..any },
            Deed::Run { line: text, .. } | Deed::Whole(text) => Rule {
                exact: one(Some(text).filter(|text| !text.trim().is_empty())?),
                rights: Some(means.rights).filter(|&rights| rights > Rights::Sandbox),
                secret: Patterns(means.secrets.to_vec()),
                workspace,
                ..any
            },
            Deed::File { path, writes, .. } | Deed::Names { path, writes } => {
                let path = globset::escape(path.to_str()?);
                // A pattern's last space would not count.
                let path =
                    one(&path.strip_suffix(' ').map_or(path.clone(), |rest| format!("{rest}[ ]")));
                if writes {
                    Rule { write: path, workspace, ..any }
                } else {
                    Rule { read: path, workspace, ..any }
                }
            }
            Deed::Connect { host, port: 80 | 443 } => Rule {
                host: Patterns([443, 80].map(|port| format!("{host}:{port}")).into()),
                ..any
            },
            Deed::Connect { host, port } => Rule { host: one(&format!("{host}:{port}")), ..any },
        };
        let trial = Self::new(std::slice::from_ref(&rule), &self.workspace).ok()?;
        trial.first(deed, means).is_some().then_some(rule)
    }
}

impl Entry {
    /// A rule that allows reaches past the sandbox only as far as it says in so many words.
    fn applies(&self, deed: Deed<'_>, means: Means<'_>) -> bool {
        let (rule, allows) = (&self.rule, self.rule.decision == Ruling::Allow);
        let is_listed =
            |list: &[String], name: &str| list.iter().any(|p| patterns::wildcard(p, name));
        if !rule.tool.is_empty() && !is_listed(&rule.tool, means.tool) {
            return false;
        }
        let is_for_commands = rule.rights.is_some() || !rule.secret.is_empty();
        let is_for_all = !rule.has_subject() && !is_for_commands;
        let paths = |writes| if writes { &self.write } else { &self.read };
        let matches = |line| rule.command.iter().any(|pattern| patterns::command(pattern, line));
        let fits_means = || {
            let (mut secrets, rights) = (means.secrets.iter(), rule.rights.unwrap_or_default());
            let is_granted = |name: &String| is_listed(&rule.secret, name);
            match allows {
                true => means.rights <= rights && secrets.all(is_granted),
                false => {
                    means.rights >= rights && (rule.secret.is_empty() || secrets.any(is_granted))
                }
            }
        };
        let is_exact = |text: &str| rule.exact.iter().any(|exact| exact == text);
        match deed {
            Deed::Use => is_for_all,
            Deed::Run { line, plain } => {
                let is_it = is_exact(line) || matches(line) || (!allows && matches(plain));
                (is_it || !rule.has_subject()) && fits_means()
            }
            Deed::Whole(text) => {
                (is_exact(text) || (!allows && (matches(text) || !rule.has_subject())))
                    && fits_means()
            }
            Deed::File { path, writes, is_outside: true } if allows => {
                paths(writes).has_by_full_path(path)
            }
            Deed::File { path, writes, .. } => is_for_all || paths(writes).has(path),
            Deed::Names { path, writes } => paths(writes).has(path),
            Deed::Connect { host, port } => rule.host.iter().any(|p| patterns::host(p, host, port)),
        }
    }
}

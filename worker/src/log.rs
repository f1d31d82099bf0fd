//! The session's log. Events are appended, and count once committed: nothing is run, sent or shown
//! on the strength of one before that. Those between two waits share one commit.

use std::{
    cell::{Ref, RefCell},
    path::Path,
};

use jiff::Timestamp;
use rusqlite::Connection;
use simplex_schemas::{
    event::{Delta, Event, Stream},
    id::{InputId, Seq},
    mask::Mask,
    record::{Entry, Head, Record},
};
use simplex_store::{
    Follower, Format, Live, StoreError,
    records::{self, Records},
};
use tokio::sync::watch;

use crate::state::State;

const FORMAT: Format = Format {
    application_id: i32::from_be_bytes(*b"SxWk"),
    migrations: &[&[records::TABLES, "CREATE TABLE inputs (id TEXT PRIMARY KEY) WITHOUT ROWID;"]],
};

pub(crate) struct Log {
    db: Connection,
    mask: Mask,
    head: RefCell<Head>,
    state: RefCell<State>,
    staged: RefCell<Vec<(Record, Event)>>,
    live: watch::Sender<Live>,
}

impl Log {
    /// In memory without a path.
    pub fn open(path: Option<&Path>, mask: Mask) -> Result<Self, StoreError> {
        let db = FORMAT.open(path)?;
        let records = Records { db: &db, log: 0 };
        let (head, state) = (records.head()?, restore(records)?);
        let live = watch::Sender::new(Live::at(head.seq));
        Ok(Self {
            db,
            mask,
            head: head.into(),
            state: state.into(),
            staged: RefCell::default(),
            live,
        })
    }

    /// Not to be held across an `append` or an await.
    pub fn state(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    pub fn records(&self) -> Records<'_> {
        Records { db: &self.db, log: 0 }
    }

    pub fn append(&self, event: Event) -> Result<Seq, StoreError> {
        let record = Record::seal(&event, &self.head.borrow(), Timestamp::now(), &self.mask);
        // The state sees the event as stored, with its secrets masked.
        let Entry { seq, event, .. } = record.entry()?;
        self.head.replace(record.envelope.head());
        self.state.borrow_mut().apply(seq, event.clone());
        self.staged.borrow_mut().push((record, event));
        Ok(seq)
    }

    /// After a failure the state is ahead of the disk, and the log must not be used again.
    pub fn commit(&self) -> Result<(), StoreError> {
        let mut staged = self.staged.borrow_mut();
        if staged.is_empty() {
            return Ok(());
        }
        let change = self.db.unchecked_transaction()?;
        for (record, event) in staged.iter() {
            self.records().insert(record)?;
            if let Event::Input(input) = event {
                change.execute("INSERT INTO inputs VALUES (?)", [input.id.as_str()])?;
            }
        }
        change.commit()?;
        self.live.send_modify(|live| {
            staged.drain(..).for_each(|(record, event)| live.advance(record.envelope.seq, &event));
        });
        Ok(())
    }

    pub fn has_input(&self, id: &InputId) -> Result<bool, StoreError> {
        let is_it =
            |(_, event): &(_, Event)| matches!(event, Event::Input(input) if input.id == *id);
        let mut stored = self.db.prepare_cached("SELECT 1 FROM inputs WHERE id = ?")?;
        Ok(self.staged.borrow().iter().any(is_it) || stored.exists([id.as_str()])?)
    }

    /// Whether a copy that ends at `head` is a copy of this log.
    pub fn contains(&self, head: &Head) -> Result<bool, StoreError> {
        Ok(head.seq == 0
            || self.records().get(head.seq)?.is_some_and(|r| r.envelope.head() == *head))
    }

    pub fn follow(&self, after: Seq) -> Follower {
        Follower::new(self.live.subscribe(), after)
    }

    /// Shows text live, masked across its pieces.
    pub fn streamer(&self, stream: Stream) -> impl Fn(&str) {
        let held = RefCell::new(String::new());
        move |piece| {
            let text = self.mask.apply_piece(&mut held.borrow_mut(), piece);
            if !text.is_empty() {
                let delta = Delta { stream: stream.clone(), start: false, text };
                self.live.send_modify(|live| live.push(delta));
            }
        }
    }

    /// What a stream has shown so far.
    pub fn draft(&self, stream: &Stream) -> String {
        self.live.borrow().draft(stream).to_owned()
    }
}

fn restore(records: Records<'_>) -> Result<State, StoreError> {
    let mut state = State::default();
    let Some(checkpoint) = records.last_of(["compacted", "session_started"])? else {
        return Ok(state);
    };
    let event = |seq| -> Result<Event, StoreError> {
        Ok(records.get(seq)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?.entry()?.event)
    };
    if let Event::Compacted(compacted) = event(checkpoint)? {
        for seq in compacted.kept {
            state.apply(seq, event(seq)?);
        }
    }
    let mut after = checkpoint - 1;
    loop {
        let page = records.page(after)?;
        let Some(last) = page.last() else { return Ok(state) };
        after = last.envelope.seq;
        for record in &page {
            state.apply(record.envelope.seq, record.entry()?.event);
        }
    }
}

#[cfg(test)]
#[path = "log_tests.rs"]
mod tests;

//! Checking a stored log against its own hashes, and against a copy of it.

use simplex_schemas::{
    id::Seq,
    record::{Head, Record},
};

use crate::records::Records;

/// The first thing that is wrong with a log.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Finding {
    #[error("event {0} was altered")]
    Altered(Seq),
    #[error("event {0} is missing")]
    Missing(Seq),
    #[error("event {0} differs from the Hub's copy")]
    Differs(Seq),
    #[error("it ends at event {end}, and the Hub's copy goes on to {copied}")]
    Cut { end: Seq, copied: Seq },
}

/// Returns the log's end. Bodies may have been pruned only where `copy` still has them.
pub fn verify(log: Records<'_>, copy: Option<Records<'_>>) -> Result<Head, Finding> {
    // A copy follows its log, so it is looked at first.
    let copied = copy.and_then(|copy| copy.head().ok()).unwrap_or_default().seq;
    let mut head = Head::default();
    while let Some(record) = read(log, head.seq + 1)? {
        let seq = head.seq + 1;
        let twin = copy.filter(|_| seq <= copied).and_then(|copy| copy.get(seq).ok().flatten());
        if record.envelope.seq != seq {
            return Err(Finding::Missing(seq));
        } else if !(record.is_whole() || (record.is_pruned() && twin.is_some())) {
            return Err(Finding::Altered(seq));
        } else if twin.is_some_and(|twin| twin.envelope != record.envelope) {
            return Err(Finding::Differs(seq));
        } else if record.envelope.prev != head.link {
            // Either this event's link was changed, or the event that it stands for.
            let next = log.get(seq + 1).ok().flatten();
            let is_vouched_for =
                next.is_none_or(|next| next.envelope.prev == record.envelope.head().link);
            return Err(Finding::Altered(if is_vouched_for { head.seq.max(1) } else { seq }));
        }
        head = record.envelope.head();
    }
    if head.seq < copied { Err(Finding::Cut { end: head.seq, copied }) } else { Ok(head) }
}

fn read(log: Records<'_>, seq: Seq) -> Result<Option<Record>, Finding> {
    log.get(seq).map_err(|_| Finding::Altered(seq))
}

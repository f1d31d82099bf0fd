//! Checking a stored log against its own hashes, and against a copy of it.

use simplex_schemas::{
    id::Seq,
    record::{Head, Record},
};

use crate::records::{PRUNABLE, Records};

/// The first thing that is wrong with a log.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Finding {
    #[error("event {0} was altered")]
    Altered(Seq),
    #[error("event {0} or {1} was altered")]
    OneOf(Seq, Seq),
    #[error("event {0} is missing")]
    Missing(Seq),
    #[error("event {0} was altered, here or in the Hub's copy")]
    Differs(Seq),
    #[error("it ends at event {end}, and the Hub's copy goes on to {copied}")]
    Cut { end: Seq, copied: Seq },
}

/// Returns the log's end. Up to the event `pruned`, bulky bodies may be gone.
pub fn verify(log: Records<'_>, pruned: Seq, copy: Option<Records<'_>>) -> Result<Head, Finding> {
    // A copy follows its log, so it is looked at first.
    let copied = copy.and_then(|copy| copy.head().ok()).unwrap_or_default().seq;
    let mut head = Head::default();
    while let Some(record) = read(log, head.seq + 1)? {
        let (seq, envelope) = (head.seq + 1, &record.envelope);
        let twin = copy.filter(|_| seq <= copied).and_then(|copy| copy.get(seq).ok().flatten());
        let may_be_pruned = seq <= pruned && PRUNABLE.contains(&envelope.kind.as_str());
        let is_of_its_type = record.body.starts_with(&format!(r#"{{"type":"{}""#, envelope.kind));
        if envelope.seq != seq {
            return Err(Finding::Missing(seq));
        } else if !((record.is_whole() && is_of_its_type) || (record.is_pruned() && may_be_pruned))
        {
            return Err(Finding::Altered(seq));
        } else if twin.is_some_and(|twin| twin.envelope != *envelope) {
            return Err(Finding::Differs(seq));
        } else if envelope.prev != head.link {
            // Either this event's link was changed, or the event that it stands for.
            return Err(match log.get(seq + 1).ok().flatten() {
                None if seq > 1 => Finding::OneOf(head.seq, seq),
                Some(next) if seq > 1 && next.envelope.prev == envelope.head().link => {
                    Finding::Altered(head.seq)
                }
                _ => Finding::Altered(seq),
            });
        }
        head = envelope.head();
    }
    if head.seq < copied { Err(Finding::Cut { end: head.seq, copied }) } else { Ok(head) }
}

fn read(log: Records<'_>, seq: Seq) -> Result<Option<Record>, Finding> {
    log.get(seq).map_err(|_| Finding::Altered(seq))
}

//! Following a log live. A follower has a position and no queue, so a slow one costs nothing: it
//! reads events from the database, and takes whatever streamed text has gathered meanwhile.

use simplex_schemas::{
    event::{Delta, Event, Stream},
    id::Seq,
    text,
};
use tokio::sync::watch;

/// A draft that reaches twice this keeps only this much of its end.
const DRAFT_BYTES: usize = 512 << 10;
const MAX_DRAFTS: usize = 16;

/// The last committed event's number, and the text that is streaming towards the next events.
#[derive(Default)]
pub struct Live {
    head: Seq,
    drafts: Vec<Draft>,
    opened: u64,
}

struct Draft {
    id: u64,
    stream: Stream,
    /// Bytes dropped from the front of `text`.
    dropped: usize,
    text: String,
}

impl Live {
    pub fn at(head: Seq) -> Self {
        Self { head, ..Self::default() }
    }

    pub fn head(&self) -> Seq {
        self.head
    }

    /// Forgets what was streaming, for a writer that is gone.
    pub fn restart_at(&mut self, head: Seq) {
        self.head = head;
        self.drafts.clear();
    }

    /// Announces a committed event.
    pub fn advance(&mut self, seq: Seq, event: &Event) {
        self.head = seq;
        self.drafts.retain(|draft| !event.ends(&draft.stream));
    }

    pub fn push(&mut self, Delta { stream, start, text }: Delta) {
        if start {
            self.drafts.retain(|draft| draft.stream != stream);
        }
        let index = self.drafts.iter().position(|draft| draft.stream == stream);
        let index = index.unwrap_or_else(|| {
            if self.drafts.len() == MAX_DRAFTS {
                self.drafts.remove(0);
            }
            self.opened += 1;
            self.drafts.push(Draft { id: self.opened, stream, dropped: 0, text: String::new() });
            self.drafts.len() - 1
        });
        let draft = &mut self.drafts[index];
        draft.text += &text;
        if draft.text.len() > 2 * DRAFT_BYTES {
            let kept = text::tail(&draft.text, DRAFT_BYTES).to_owned();
            draft.dropped += draft.text.len() - kept.len();
            draft.text = kept;
        }
    }

    pub fn draft(&self, stream: &Stream) -> &str {
        self.drafts.iter().find(|draft| draft.stream == *stream).map_or("", |draft| &draft.text)
    }
}

pub enum News {
    /// There are events after `Follower::seq`. Read some, and move it.
    Events,
    Deltas(Vec<Delta>),
}

pub struct Follower {
    /// The last event delivered.
    pub seq: Seq,
    live: watch::Receiver<Live>,
    /// Each draft's id, and how many of its bytes were delivered.
    delivered: Vec<(u64, usize)>,
}

impl Follower {
    pub fn new(live: watch::Receiver<Live>, after: Seq) -> Self {
        Self { seq: after, live, delivered: Vec::new() }
    }

    /// Waits for something undelivered; `None` once there can be no more. Safe to cancel.
    pub async fn next(&mut self) -> Option<News> {
        loop {
            if let Some(news) = self.check() {
                return Some(news);
            }
            self.live.changed().await.ok()?;
        }
    }

    fn check(&mut self) -> Option<News> {
        let live = self.live.borrow_and_update();
        if self.seq != live.head {
            // Drafts belong after the head, and nowhere else.
            return (self.seq < live.head).then_some(News::Events);
        }
        let deltas = live.drafts.iter().filter_map(|draft| {
            let delivered = self.delivered.iter().find(|(id, _)| *id == draft.id);
            let from = delivered.and_then(|(_, bytes)| bytes.checked_sub(draft.dropped));
            let text = draft.text[from.unwrap_or(0)..].to_owned();
            let stream = draft.stream.clone();
            (!text.is_empty()).then_some(Delta { stream, start: from.is_none(), text })
        });
        let deltas: Vec<_> = deltas.collect();
        self.delivered = live.drafts.iter().map(|d| (d.id, d.dropped + d.text.len())).collect();
        (!deltas.is_empty()).then_some(News::Deltas(deltas))
    }
}

//! The requests that wait for a run.

use simplex_schemas::{
    event::{Action, Delivery, Event, Input},
    id::{InputId, Seq},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Queued {
    pub input: Input,
    /// Its `input` event, and then those that changed it.
    pub events: Vec<Seq>,
    /// The one of them that has its text.
    pub said_at: Seq,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Queue(Vec<Queued>);

impl Queue {
    pub fn apply(&mut self, seq: Seq, input: Input) {
        match input.action {
            Action::Edit { request, text, delivery } => {
                if let Some(queued) = self.0.iter_mut().find(|queued| queued.input.id == request) {
                    queued.said_at = if text.is_some() { seq } else { queued.said_at };
                    queued.events.push(seq);
                    queued.input.action.edit(text, delivery);
                }
            }
            Action::Withdraw { request } => drop(self.take(&request)),
            ref action if action.is_request() => {
                self.0.push(Queued { input, events: vec![seq], said_at: seq })
            }
            _ => {}
        }
    }

    pub fn take(&mut self, id: &InputId) -> Option<Queued> {
        let at = self.0.iter().position(|queued| queued.input.id == *id)?;
        Some(self.0.remove(at))
    }

    /// The event that begins a run for this request.
    pub fn start(&self, input: InputId) -> Event {
        Event::RunStarted { message: self.said_at(&input), input }
    }

    /// The events by which the messages that steer join the run.
    pub fn steering(&self) -> Vec<Event> {
        self.delivered(Delivery::Steer)
            .map(|input| Event::Steered { message: self.said_at(&input), input })
            .collect()
    }

    fn said_at(&self, id: &InputId) -> Option<Seq> {
        let queued = self.0.iter().find(|queued| queued.input.id == *id)?;
        matches!(queued.input.action, Action::Message { .. }).then_some(queued.said_at)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.0.iter().map(|queued| &queued.input)
    }

    /// The messages that are to be delivered so, oldest first.
    pub fn delivered(&self, how: Delivery) -> impl Iterator<Item = InputId> {
        let is_so = move |input: &&Input| matches!(input.action, Action::Message { delivery, .. } if delivery == how);
        self.inputs().filter(is_so).map(|input| input.id.clone())
    }

    /// The oldest request, but for one that interrupts, and for the `continue` of a run that a
    /// crash cut short.
    pub fn next(&self, is_resuming: bool) -> Option<InputId> {
        let resumption =
            self.inputs().find(|input| is_resuming && input.action == Action::Continue);
        let usual = resumption.or(self.inputs().next()).map(|input| input.id.clone());
        self.delivered(Delivery::Interrupt).next().or(usual)
    }

    pub fn events(&self) -> impl Iterator<Item = Seq> {
        self.0.iter().flat_map(|queued| queued.events.clone())
    }
}

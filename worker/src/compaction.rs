//! Replacing the conversation with a summary. Until the one commit at the end, nothing changes.

use simplex_models::{Eyes, Message};
use simplex_schemas::{
    event::{Compacted, Event, Failure, FailureKind, Purpose, Reply, Stop, Trigger},
    text,
};

use crate::{
    agent::{Agent, Halt},
    attempt::Question,
    context::{self, Context},
    memory::{self, MemoryFiles},
    prompt,
    roles::Chain,
    state::State,
};

/// Up to this window, a summary's length is limited so that it fits beside what it summarises.
const SMALL_WINDOW: u64 = 32_768;
const SMALLEST_PART_BYTES: usize = 512;

impl Agent<'_> {
    pub async fn compact(&self, driver: &Chain, trigger: Trigger) -> Result<(), Halt> {
        self.log.append(Event::CompactionStarted { trigger })?;
        let mut messages = self.log.state().context.messages.clone();
        let resume = (trigger != Trigger::Manual).then(|| {
            // A request that has had no reply yet is not history.
            match messages.pop_if(|_| self.log.state().context.ends_with_request) {
                Some(Message::User(request)) => request.text,
                _ => self.resumption(),
            }
        });
        let earlier = self.log.state().summary.as_ref().map_or(0, |(_, summary)| summary.len());
        let room = memory::room(
            messages.iter().map(context::size).sum::<usize>() + 2 * earlier,
            self.window(),
        );
        let summary =
            self.summarise(driver, messages, trigger, room).await.map_err(|halt| match halt {
                Halt::Failed(failure) => failure
                    .kind
                    .because(format!("Compaction failed, and the history is unchanged. {failure}"))
                    .into(),
                other => other,
            })?;
        self.replace_history(trigger, summary, resume, room)
    }

    /// The message that takes up the open request after a compaction.
    pub fn resumption(&self) -> String {
        let note = prompt::from_worker(&self.setup.settings.prompts.resume);
        let Some(request) = &self.log.state().request else { return note };
        let request = clipped(&request.text, memory::room(usize::MAX, self.window()));
        format!("{note}\n\nThe user's open request:\n\n{request}")
    }

    fn window(&self) -> Option<u64> {
        self.log.state().in_use.as_ref()?.1.context_window
    }

    /// The system prompt with `summary` as its memory.
    fn system_with(&self, summary: Option<&str>, room: usize) -> String {
        let files = MemoryFiles::of(self.setup);
        let memory = summary.map(|summary| memory::section(summary, room, files.as_ref()));
        let State { role, runtime, .. } = &*self.log.state();
        prompt::system(role, runtime, memory.as_deref())
    }

    async fn summarise(
        &self,
        driver: &Chain,
        messages: Vec<Message>,
        trigger: Trigger,
        room: usize,
    ) -> Result<String, Halt> {
        let prompts = &self.setup.settings.prompts;
        let instruction =
            if trigger == Trigger::Manual { &prompts.compact } else { &prompts.auto_compact };
        let instruction = prompt::from_worker(instruction);
        let own = self.roles.named(&self.setup.settings.providers.compact);
        let chain = own.as_ref().unwrap_or(driver);
        self.discover(&chain[0]).await?;
        let window = chain[self.lead(chain)].facts().context_window;
        let mut whole = Context { messages: messages.clone(), ..self.log.state().context.fork() };
        whole.push(Message::user(instruction.clone()));
        let needed = whole.tokens.saturating_add(context::tokens_in(room));
        let fits = trigger != Trigger::Overflow && window.is_none_or(|size| needed <= size);
        if fits && !whole.was_rejected {
            match self.ask_for_summary(chain, whole).await {
                Err(Halt::Failed(failure)) if self.may_be_too_long(&failure) => {}
                // With its tools in view, a model may go on with the task.
                Ok(reply) if !reply.calls.is_empty() => {}
                reply => return Ok(summary_in(reply?)?),
            }
        }
        // No one message is worth more than a few parts.
        let longest = window.map_or(usize::MAX, |tokens| (tokens as usize).saturating_mul(4));
        self.summarise_in_parts(chain, &transcript(&messages, longest), &instruction, room).await
    }

    /// Not every provider words an overflow in a way that we know.
    fn may_be_too_long(&self, failure: &Failure) -> bool {
        failure.kind == FailureKind::ContextOverflow
            || (failure.kind == FailureKind::InvalidRequest
                && self.log.state().context.was_rejected)
    }

    /// For history that does not fit beside the instruction, or that the provider rejects. Each
    /// part's summary is the next one's memory.
    async fn summarise_in_parts(
        &self,
        chain: &Chain,
        transcript: &str,
        instruction: &str,
        room: usize,
    ) -> Result<String, Halt> {
        let mut summary = self.log.state().summary.as_ref().map(|(_, summary)| summary.clone());
        // A third of the window, to begin with.
        let mut part_bytes = chain[self.lead(chain)]
            .facts()
            .context_window
            .map_or(transcript.len(), |tokens| tokens as usize);
        let mut rest = transcript;
        while !rest.is_empty() {
            let part = text::head(rest, part_bytes);
            let message = format!("{instruction}\n\nThe conversation's next part:\n\n{part}");
            let system = self.system_with(summary.as_deref(), room);
            match self.ask_for_summary(chain, Context::alone(system, Message::user(message))).await
            {
                Err(Halt::Failed(failure))
                    if self.may_be_too_long(&failure) && part.len() > SMALLEST_PART_BYTES =>
                {
                    part_bytes = part.len() / 2;
                }
                result => (summary, rest) = (Some(summary_in(result?)?), &rest[part.len()..]),
            }
        }
        Ok(summary.unwrap_or_default())
    }

    async fn ask_for_summary(&self, chain: &Chain, context: Context) -> Result<Reply, Halt> {
        let window = chain[self.lead(chain)].facts().context_window;
        let max_output = window.filter(|&window| window <= SMALL_WINDOW).map(|window| window / 5);
        let question = Question { max_output, ..Question::about(context, Purpose::Summary) };
        self.ask(chain, &question).await
    }

    fn replace_history(
        &self,
        trigger: Trigger,
        summary: String,
        resume: Option<String>,
        room: usize,
    ) -> Result<(), Halt> {
        let (system, tools) = (self.system_with(Some(&summary), room), prompt::tools(self.setup));
        let resumed = resume.as_ref().map_or(0, |text| context::tokens_in(text.len()));
        let (compacted, runtime) = {
            let state = self.log.state();
            let compacted = Compacted {
                trigger,
                summary,
                resume,
                kept: state.still_counting(),
                tokens_before: state.context.tokens,
                tokens_after: context::prompt_tokens(&system, &tools) + resumed,
                spent: state.spent,
            };
            (compacted, state.runtime.clone())
        };
        self.log.append(Event::Compacted(compacted))?;
        self.log.append(Event::Prompt { system, runtime, tools })?;
        self.log.commit()?;
        Ok(memory::save(self.setup, &self.log.state())?)
    }
}

fn summary_in(reply: Reply) -> Result<String, Failure> {
    let is_usable = match reply.stop {
        Stop::End => !reply.text.trim().is_empty(),
        // One that ran on is cut to size anyway. One that reasoning left no room for is not.
        Stop::Length => reply.text.len() >= reply.reasoning.len().clamp(100, 4096),
        Stop::ToolCalls | Stop::Refusal | Stop::Cancelled => false,
    };
    if !is_usable {
        return Err(FailureKind::Compaction.because("The model wrote no whole summary."));
    }
    Ok(reply.text)
}

fn clipped(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!(
        "{}\n[The middle is left out.]\n{}",
        text::head(text, bytes / 2),
        text::tail(text, bytes / 2)
    )
}

fn transcript(messages: &[Message], longest: usize) -> String {
    let turns = messages.iter().map(|message| match message {
        Message::User(said) => format!("User: {}\n\n", said.render(Eyes::NONE).0),
        Message::Tool { content, .. } => {
            format!("Tool output: {}\n\n", content.render(Eyes::NONE).0)
        }
        Message::Assistant(reply) => {
            let calls =
                reply.calls.iter().map(|call| format!("\nCalled {} {}", call.name, call.arguments));
            format!("Assistant: {}{}\n\n", reply.text, calls.collect::<String>())
        }
    });
    turns.map(|turn| clipped(&turn, longest)).collect()
}

//! One task for each session in use, which brings its worker to the phase that the registry wants.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use simplex_manager::{Code, Description, ManageError};
use simplex_schemas::{
    event::{Failure, FailureKind},
    frame::{self, Welcome},
    id::Seq,
    settings::Setup,
};
use simplex_store::{Follower, Live};
use simplex_system::files;
use tokio::sync::watch;

use crate::{
    Hub,
    error::{HubError, Result},
    link::{self, End, Link},
    plan::Plan,
    registry::{Phase, SessionKey, Stored},
    target::{Connection, Target},
    threads::lock,
};

/// Workers in a row that may die without logging anything.
const MAX_LOSSES: u32 = 3;
/// After the Hub's own database has failed, as on a full disk.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Supervisors(Mutex<HashMap<SessionKey, Arc<Slot>>>);

pub(crate) struct Slot {
    pub live: watch::Sender<Live>,
    /// Signals that the registry has something new for this session.
    pub wakes: watch::Sender<()>,
}

pub(crate) async fn wake(hub: &Arc<Hub>, key: SessionKey) -> Result<()> {
    slot(hub, key).await.map(|slot| slot.wakes.send_replace(()))
}

pub(crate) async fn follow(hub: &Arc<Hub>, key: SessionKey, after: Seq) -> Result<Follower> {
    Ok(Follower::new(slot(hub, key).await?.live.subscribe(), after))
}

async fn slot(hub: &Arc<Hub>, key: SessionKey) -> Result<Arc<Slot>> {
    if let Some(slot) = lock(&hub.supervisors.0).get(&key) {
        return Ok(slot.clone());
    }
    // Only a supervisor extends the log, so this holds if there is still none below.
    let head = hub.registry.head(key).await?;
    let mut slots = lock(&hub.supervisors.0);
    let slot = slots.entry(key).or_insert_with(|| {
        let slot = Arc::new(Slot {
            live: watch::Sender::new(Live::at(head.seq)),
            wakes: watch::Sender::new(()),
        });
        tokio::spawn(Supervisor { hub: hub.clone(), key, slot: slot.clone() }.run());
        slot
    });
    Ok(slot.clone())
}

impl From<ManageError> for End {
    fn from(error: ManageError) -> Self {
        Self::Failed(FailureKind::Worker.because(error))
    }
}

fn bad_config(problem: impl std::fmt::Display) -> End {
    End::Failed(FailureKind::Config.because(problem))
}

struct Supervisor {
    hub: Arc<Hub>,
    key: SessionKey,
    slot: Arc<Slot>,
}

impl Supervisor {
    async fn run(self) {
        let mut wakes = self.slot.wakes.subscribe();
        loop {
            match self.settle().await {
                Ok(()) => drop(wakes.changed().await),
                Err(HubError::NotFound(_)) => break,
                Err(error) => {
                    tracing::error!("{error}");
                    let _ = tokio::time::timeout(RETRY_PAUSE, wakes.changed()).await;
                }
            }
        }
        lock(&self.hub.supervisors.0).remove(&self.key);
    }

    /// Returns when the session needs no worker.
    async fn settle(&self) -> Result<()> {
        let (registry, mut losses) = (&self.hub.registry, 0);
        loop {
            let session = registry.stored(self.key).await?;
            let before = registry.head(self.key).await?.seq;
            // A link that was dropped in mid-commit has not announced its last events.
            self.slot.live.send_modify(|live| live.restart_at(before));
            let end = match session.phase {
                Phase::Asleep | Phase::Stopped | Phase::Failed => return Ok(()),
                Phase::Starting | Phase::Awake => self.attend(&session).await,
                Phase::Stopping | Phase::Removing => self.end_worker(&session).await,
            };
            losses = if registry.head(self.key).await?.seq > before { 0 } else { losses + 1 };
            match end.unwrap_or_else(|end| end) {
                End::Failed(failure) => self.fail(&session, failure).await?,
                End::Lost if losses >= MAX_LOSSES => {
                    self.fail(&session, self.keeps_dying(&session).await).await?
                }
                // It may be alive, and if not, its log needs closing off.
                End::Lost => registry.advance(self.key, Phase::Awake, Phase::Starting).await?,
                End::Left => registry.worker_left(self.key).await?,
                End::Hub(error) => return Err(error),
            }
        }
    }

    async fn fail(&self, session: &Stored, failure: Failure) -> Result<()> {
        tracing::warn!(session = %session.id, error = ?failure.message, "the worker failed");
        self.hub.registry.fail(self.key, session.phase, failure).await
    }

    async fn keeps_dying(&self, session: &Stored) -> Failure {
        let described = async { self.target(session).ok()?.inspect().await.ok() };
        let log = described.await.map_or("its log".into(), |found| found.log.display().to_string());
        FailureKind::Worker.because(format!("The worker keeps dying. See {log}."))
    }

    fn target(&self, session: &Stored) -> Result<Target, End> {
        Target::new(&self.hub, &session.copies.launch, &session.id).map_err(bad_config)
    }

    /// Serves the worker, and starts one first if that is wanted.
    async fn attend(&self, session: &Stored) -> Result<End, End> {
        let target = self.target(session)?;
        let mut started = None;
        let mut connection = match target.connect().await {
            Ok(connection) => connection,
            Err(_) if session.phase == Phase::Awake => return Ok(End::Left),
            Err(_) => {
                started = Some(self.start(session, &target).await?);
                target.connect().await.map_err(|_| End::Lost)?
            }
        };
        let setup = match (link::hello(&mut connection).await?, started) {
            (false, _) => None,
            (true, Some(setup)) => Some(setup),
            // An earlier Hub got as far as starting it.
            (true, None) => Some(self.start(session, &target).await?),
        };
        let end = self.serve(session, &target, connection, setup).await?;
        if let End::Failed(Failure { kind: FailureKind::Worker, .. }) = end {
            // One that breaks the protocol must not work on unwatched.
            target.stop().await?;
        }
        Ok(end)
    }

    async fn start(&self, session: &Stored, target: &Target) -> Result<Box<Setup>, End> {
        target.check_can_start().map_err(bad_config)?;
        let Plan { settings, env, .. } = session.copies.plan(&self.hub).map_err(bad_config)?;
        if self.hub.registry.head(self.key).await?.seq == 0 {
            target.prepare().await?;
        }
        let Description { directory, workspace: fresh, .. } = match target.start(&env).await {
            Err(error) if error.code == Code::NotFound => {
                return Err(End::Failed(frame::log_is_lost()));
            }
            started => started?,
        };
        if session.workspace.is_none() {
            self.hub.registry.set_workspace(self.key, fresh.clone()).await?;
        }
        let own = [self.hub.data_dir.clone(), target.root.clone()];
        Ok(Box::new(Setup {
            session: session.id.clone(),
            settings,
            approval: session.approval,
            workspace: session.workspace.clone().unwrap_or(fresh),
            directory: Some(directory),
            private: files::credential_places().into_iter().chain(own).collect(),
        }))
    }

    async fn serve(
        &self,
        session: &Stored,
        target: &Target,
        connection: Connection,
        setup: Option<Box<Setup>>,
    ) -> Result<End, End> {
        let welcome = Welcome {
            key: session.key.clone(),
            head: self.hub.registry.head(self.key).await?,
            setup,
        };
        let stop_timeout = Duration::from_millis(target.stop.stop_timeout_ms);
        Ok(Link { hub: &self.hub, key: self.key, slot: &self.slot, stop_timeout }
            .serve(connection, welcome)
            .await)
    }

    /// By now a worker that was being served has been asked to stop, and has had its time.
    async fn end_worker(&self, session: &Stored) -> Result<End, End> {
        let target = self.target(session)?;
        target.stop().await?;
        if session.phase == Phase::Removing {
            target.remove().await?;
            self.hub.registry.delete(self.key).await?;
        } else {
            self.hub.registry.advance(self.key, Phase::Stopping, Phase::Stopped).await?;
        }
        Ok(End::Left)
    }
}

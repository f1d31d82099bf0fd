//! Changes to the library, and putting them on record.

use std::{io, sync::Arc};

use crate::{
    Hub,
    error::Result,
    registry::{Editor, Happening},
    threads::blocking,
};

impl Hub {
    /// Puts what has changed in the library on record.
    async fn audit_library(self: &Arc<Self>, by: Editor) -> Result<()> {
        let hub = self.clone();
        let revisions = blocking(move || Ok(hub.library.revisions())).await?;
        self.registry.record_library(revisions, by).await
    }

    /// Every change that the API makes to the library goes through here. A client that hangs up
    /// cannot come between the change and its record. `change` can list what else it did.
    pub(crate) async fn edit_library<T: Send + 'static>(
        self: Arc<Self>,
        change: impl FnOnce(&Self, &mut Vec<Happening>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let recorded = async move {
            let (_turn, hub) = (self.editing.lock().await, self.clone());
            self.audit_library(Editor::Disk).await?;
            let (changed, also) = blocking(move || {
                let mut also = Vec::new();
                Ok((change(&hub, &mut also), also))
            })
            .await?;
            for happening in also {
                self.registry.record(happening).await?;
            }
            self.audit_library(Editor::Api).await.and(changed)
        };
        tokio::spawn(recorded).await.map_err(io::Error::other)?
    }

    /// For changes that were made with a text editor.
    pub(crate) async fn notice_edits(self: &Arc<Self>) -> Result<()> {
        let _turn = self.editing.lock().await;
        self.audit_library(Editor::Disk).await
    }
}

//! Which models do what. A role is a chain: a provider, and then its fallbacks.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use simplex_models::Model;
use simplex_schemas::{
    event::{Failure, FailureKind},
    provider::{Provider, Providers},
};

use crate::{state::Chosen, uplink::Uplink};

/// Never empty.
pub(crate) type Chain = Vec<Rc<Model>>;

pub(crate) struct Roles {
    providers: Providers,
    uplink: Rc<Uplink>,
    /// By origin. Each keeps its connection, and what it has encoded.
    models: RefCell<BTreeMap<String, Rc<Model>>>,
}

impl Roles {
    pub fn new(providers: Providers, uplink: Rc<Uplink>) -> Self {
        Self { providers, uplink, models: RefCell::default() }
    }

    /// The user's choice while it stands, and otherwise the worker file's.
    pub fn driver(&self, chosen: Option<&Chosen>) -> Result<Provider, Failure> {
        let Providers { driver, all, .. } = &self.providers;
        let stands = |chosen: &&Chosen| {
            chosen.instead_of == driver.origin() && all.contains_key(&chosen.choice.provider)
        };
        match chosen.filter(stands) {
            Some(chosen) => self.providers.find(&chosen.choice),
            None => Ok(driver.clone()),
        }
        .map_err(|why| FailureKind::Config.because(why))
    }

    pub fn chain(&self, first: &Provider) -> Chain {
        let fallbacks = first.fallbacks.iter().filter_map(|name| self.usable(name));
        [first].into_iter().chain(fallbacks).map(|provider| self.model(provider)).collect()
    }

    /// `None` if the role is not given.
    pub fn named(&self, role: &Option<String>) -> Option<Chain> {
        Some(self.chain(self.usable(role.as_ref()?)?))
    }

    fn usable(&self, name: &str) -> Option<&Provider> {
        self.providers.all.get(name)?.as_ref().ok()
    }

    fn model(&self, provider: &Provider) -> Rc<Model> {
        // Whoever names a model to describe images doubts that the others can see.
        let sees = self.providers.vision.as_ref().is_none_or(|name| {
            *name == provider.name
                || self.usable(name).is_some_and(|p| p.fallbacks.contains(&provider.name))
        });
        let new = || Model::new(provider.clone(), self.uplink.clone(), sees).into();
        self.models.borrow_mut().entry(provider.origin()).or_insert_with(new).clone()
    }
}

//! Asking a server which models it has, and what they can do.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use simplex_schemas::{
    catalogue::{self, Facts, Price},
    config::Plugin,
    event::Failure,
    provider::{Format, Provider},
};
use url::Url;

use crate::{Client, formats::Dialect, ollama};

/// Where llama.cpp, OpenRouter, vLLM, Groq, Mistral, Anthropic and Google put the window.
const WINDOW: [&str; 7] = [
    "/meta/n_ctx",
    "/context_length",
    "/max_model_len",
    "/context_window",
    "/max_context_length",
    "/max_input_tokens",
    "/inputTokenLimit",
];
const MAX_OUTPUT: [&str; 3] =
    ["/top_provider/max_completion_tokens", "/max_tokens", "/outputTokenLimit"];

#[derive(Default, Serialize, Deserialize)]
pub struct Discovered {
    pub(crate) facts: Facts,
    /// The name to send in place of the model's own.
    pub(crate) alias: Option<String>,
    /// For the user.
    pub(crate) remark: Option<String>,
}

pub(crate) fn is_wanted(provider: &Provider) -> bool {
    let is_known = || catalogue::own(provider.plugin.preset().name, &provider.model).is_some();
    match provider.plugin {
        Plugin::Demo => false,
        // To set the window, and for the price.
        Plugin::Ollama | Plugin::Openrouter => true,
        _ => provider.stated.context_window.is_none() && !is_known(),
    }
}

/// The provider's address with `path` in place of `end` and all after it.
pub(crate) fn beside(provider: &Provider, end: &str, path: &str) -> Option<Url> {
    let mut url = provider.address.as_ref()?.url.clone();
    let root = &url.path()[..url.path().rfind(end)?];
    url.set_path(&format!("{root}{path}"));
    url.set_query(None);
    Some(url)
}

impl Client {
    /// Each model's name and what is said of it. Empty if the server keeps no such list.
    pub async fn models(&self, provider: &Provider) -> Result<Vec<(String, Facts)>, Failure> {
        let Some(format) = provider.plugin.preset().format else { return Ok(Vec::new()) };
        let Some(mut url) = beside(provider, Dialect::of(format).path_end, "/models") else {
            return Ok(Vec::new());
        };
        url.set_query(match format {
            Format::Anthropic => Some("limit=1000"),
            Format::Gemini => Some("pageSize=1000"),
            Format::Chat | Format::Responses => None,
        });
        let list = self.look_up(provider, url, None).await?;
        let entries = list["data"].as_array().or(list["models"].as_array()).into_iter().flatten();
        let models = entries.filter_map(|entry| {
            let name =
                entry["id"].as_str().or(entry["name"].as_str())?.trim_start_matches("models/");
            (!ollama::is_alias(name)).then(|| (name.to_owned(), facts(entry)))
        });
        Ok(models.collect())
    }

    /// Fails if the server cannot be asked now.
    pub async fn discover(&self, provider: &Provider) -> Result<Discovered, Failure> {
        if provider.plugin == Plugin::Ollama {
            return ollama::set_window(self, provider).await;
        }
        let models = self.models(provider).await?;
        // OpenRouter has variants such as `:nitro`, and llama.cpp answers to any name.
        let names = [Some(&*provider.model), provider.model.split(':').next()];
        let named = names
            .iter()
            .find_map(|wanted| models.iter().find(|(name, _)| Some(&**name) == *wanted));
        let facts = named.or(models.first().filter(|_| models.len() == 1)).map(|(_, facts)| *facts);
        Ok(Discovered { facts: facts.unwrap_or_default(), ..Discovered::default() })
    }
}

fn facts(entry: &Value) -> Facts {
    let count = |pointers: &[&str]| {
        pointers.iter().find_map(|at| entry.pointer(at)?.as_u64().filter(|&n| n >= 256))
    };
    let inputs = entry["architecture"]["input_modalities"].as_array();
    let images = inputs.map(|inputs| inputs.iter().any(|input| input == "image"));
    Facts {
        context_window: count(&WINDOW),
        max_output: count(&MAX_OUTPUT),
        images: images.or(entry["capabilities"]["image_input"]["supported"].as_bool()),
        reasoning: None,
        price: price(&entry["pricing"]),
    }
}

/// OpenRouter's: dollars a token, as text, and negative where it varies.
fn price(pricing: &Value) -> Option<Price> {
    let rate = |name| {
        let per_token: f64 = pricing.get(name)?.as_str()?.parse().ok()?;
        (0.0..1.0).contains(&per_token).then_some(per_token * 1e6)
    };
    Some(Price {
        input: rate("prompt")?,
        output: rate("completion")?,
        cached: rate("input_cache_read"),
        cache_write: rate("input_cache_write"),
        long: None,
    })
}

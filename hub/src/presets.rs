//! The first-run form: the providers that it offers, and the worker file that it writes.

use serde::{Deserialize, Serialize};
use serde_json::json;
use simplex_schemas::config::{Control, Lookup, Source, WorkerFile};

use crate::{
    Hub,
    error::{HubError, Result},
    library::Kind,
};

const MAX_KEY_BYTES: usize = 4096;

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Preset {
    id: &'static str,
    label: &'static str,
    #[serde(skip)]
    plugin: &'static str,
    base_url: Option<&'static str>,
    /// The form asks for `base_url`, and a key is optional.
    self_hosted: bool,
    pub key_variable: Option<&'static str>,
    model: Option<&'static str>,
}

const fn hosted(
    id: &'static str,
    label: &'static str,
    url: &'static str,
    key: &'static str,
) -> Preset {
    Preset { id, label, base_url: Some(url), key_variable: Some(key), self_hosted: false, ..SERVER }
}

const SERVER: Preset = Preset {
    id: "server",
    label: "Another server",
    plugin: "chat-completions",
    base_url: None,
    self_hosted: true,
    key_variable: None,
    model: None,
};

pub(crate) const PRESETS: [Preset; 8] = [
    Preset {
        plugin: "deepseek",
        model: Some("deepseek-flash"),
        ..hosted("deepseek", "DeepSeek", "https://api.deepseek.com", "DEEPSEEK_API_KEY")
    },
    hosted("openai", "OpenAI", "https://api.openai.com", "OPENAI_API_KEY"),
    hosted("anthropic", "Anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    hosted("openrouter", "OpenRouter", "https://openrouter.ai/api", "OPENROUTER_API_KEY"),
    Preset {
        model: Some("qwen3.8-flash"),
        ..hosted(
            "qwen",
            "Qwen",
            "https://maas.qianwenaiapi.com/compatible-mode",
            "DASHSCOPE_API_KEY",
        )
    },
    Preset { id: "ollama", label: "Ollama", base_url: Some("http://127.0.0.1:11434"), ..SERVER },
    SERVER,
    Preset { id: "demo", label: "Scripted demo", plugin: "demo", self_hosted: false, ..SERVER },
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Form {
    provider: String,
    base_url: Option<String>,
    model: Option<String>,
    context_window: Option<u64>,
    api_key: Option<String>,
}

fn filled(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// Stores the key and writes a worker file, or reuses an identical one. Returns the file's name.
pub(crate) fn add(hub: &Hub, form: &Form) -> Result<String> {
    let preset = PRESETS.iter().find(|preset| preset.id == form.provider);
    let preset = preset.ok_or_else(|| HubError::Invalid("There is no such provider.".into()))?;
    let base_url = filled(&form.base_url).filter(|_| preset.self_hosted).or(preset.base_url);
    let typed = filled(&form.api_key);
    if typed.is_some_and(|key| key.len() > MAX_KEY_BYTES) {
        return Err(HubError::Invalid("That is too long for a key. Copy it again.".into()));
    }
    // A key for one server must never be sent to another.
    let for_server = |url: &str| {
        format!("SERVER_KEY_{}", blake3::hash(url.as_bytes()).to_hex()[..8].to_uppercase())
    };
    let variable = preset.key_variable.map(String::from).or(typed.and(base_url).map(for_server));
    let text = worker_file(hub, preset, form, base_url, variable.as_deref());
    check(hub, &text, typed)?;
    if let (Some(variable), Some(key)) = (&variable, typed) {
        hub.keys.set(variable, key)?;
    }
    for number in 1.. {
        let name =
            if number == 1 { preset.id.to_owned() } else { format!("{}-{number}", preset.id) };
        let path = Kind::Worker.path(&name)?;
        match hub.library.find(Kind::Worker, &path) {
            Ok(None) => hub.library.save(Kind::Worker, &path, &text, Some(""))?,
            Ok(Some(existing)) if existing.text == text => {}
            _ => continue,
        }
        return Ok(name);
    }
    unreachable!("some name is free")
}

/// The shipped worker file with another provider in it. Values go in as JSON, which YAML reads.
fn worker_file(
    hub: &Hub,
    preset: &Preset,
    form: &Form,
    url: Option<&str>,
    key: Option<&str>,
) -> String {
    let lines = [
        Some(format!("plugin: {}", preset.plugin)),
        url.map(|url| format!("endpoint:\n      base_url: {}", json!(url))),
        key.map(|name| format!("  auth:\n        scheme: bearer\n        api_key: ${{{name}}}")),
        filled(&form.model).or(preset.model).map(|model| format!("model: {}", json!(model))),
        form.context_window.map(|tokens| format!("context_window: {tokens}")),
    ];
    let provider: String =
        lines.into_iter().flatten().map(|line| format!("    {line}\n")).collect();
    let template = hub.library.shipped.get("worker/default.yaml").unwrap_or_default();
    let at = |key| template.find(key).unwrap_or(0);
    [&template[..at("    plugin:")], &provider, &template[at("    retry:")..]].concat()
}

/// Speaks of the form's fields, since there is no file yet.
fn check(hub: &Hub, text: &str, typed: Option<&str>) -> Result<()> {
    let lookup = Lookup {
        variable: &|name| typed.map(String::from).or_else(|| hub.keys.get(name)),
        prompt: &|path| hub.library.shipped.prompt(path),
    };
    let file = WorkerFile::parse(Source { name: String::new(), text: text.into() });
    file.and_then(|mut file| file.resolve(Control::Hub, &lookup).map(drop)).map_err(|problem| {
        HubError::Invalid(match problem.key.rsplit('.').next().unwrap_or_default() {
            "api_key" if typed.is_none() => "api_key: is missing. Type the provider's key.".into(),
            field => format!("{field}: {}", problem.message),
        })
    })
}

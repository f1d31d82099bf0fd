//! One entry of `providers`: its keys, its plugin's defaults, and its credentials.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use crate::settings::{Address, ChatEndpoint, Provider, Retry, Wire};

#[derive(Serialize, Deserialize)]
pub(super) struct ProviderKeys {
    pub plugin: Plugin,
    #[serde(default)]
    endpoint: Endpoint,
    model: Option<String>,
    context_window: Option<u64>,
    #[serde(default)]
    config: Map<String, Value>,
    #[serde(default)]
    retry: Retry,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Plugin {
    ChatCompletions,
    Deepseek,
    Demo,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Endpoint {
    base_url: Option<String>,
    request_path: Option<String>,
    auth: Auth,
    extra_headers: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Auth {
    scheme: Option<Scheme>,
    api_key: Option<String>,
    header_name: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scheme {
    Bearer,
    CustomHeader,
    None,
}

/// How a Chat Completions provider differs from the others.
struct Defaults {
    base_url: Option<&'static str>,
    request_path: &'static str,
    api_key: Option<&'static str>,
    windows: &'static [(&'static str, u64)],
}

const GENERIC: Defaults =
    Defaults { base_url: None, request_path: "/v1/chat/completions", api_key: None, windows: &[] };

const DEEPSEEK: Defaults = Defaults {
    base_url: Some("https://api.deepseek.com"),
    request_path: "/chat/completions",
    api_key: Some("${DEEPSEEK_API_KEY}"),
    windows: &[("deepseek-flash", 1_000_000), ("deepseek-v4-pro", 1_000_000)],
};

const DEMO_WINDOW: u64 = 32_000;

/// A key under the provider's own, and what is wrong with it.
pub(super) struct Fault<'a>(pub Vec<&'a str>, pub String);

fn fault<'a>(key: &[&'a str], message: impl ToString) -> Fault<'a> {
    Fault(key.to_vec(), message.to_string())
}

/// Expands `${NAME}` and remembers the secrets that it meets.
pub(super) struct Credentials<'a> {
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub secrets: Vec<String>,
}

impl ProviderKeys {
    pub fn context_window(&self) -> Option<u64> {
        let known =
            self.defaults().windows.iter().find(|(id, _)| self.model.as_deref() == Some(id));
        let demo = (self.plugin == Plugin::Demo).then_some(DEMO_WINDOW);
        self.context_window.or(known.map(|(_, window)| *window)).or(demo)
    }

    /// Checks what needs no variable.
    pub fn check(&self) -> Result<(), Fault<'_>> {
        if self.context_window.is_some_and(|window| window < 1024) {
            return Err(fault(&["context_window"], "too small. Give it in tokens, from 1024."));
        }
        if self.plugin == Plugin::Demo {
            return Ok(());
        }
        if self.model.as_deref().is_none_or(|model| model.trim().is_empty()) {
            return Err(fault(&["model"], "is missing. Add the provider's name for the model."));
        }
        self.config.iter().try_for_each(|(option, value)| {
            self.complaint(option, value).map_or(Ok(()), |m| Err(fault(&["config", option], m)))
        })
    }

    fn complaint(&self, option: &str, value: &Value) -> Option<&'static str> {
        let is_one_of = |value: &Value, choices: &[&str]| choices.iter().any(|c| value == c);
        match (self.plugin, option) {
            (_, "model" | "messages" | "tools" | "stream") => Some("is set by Simplex. Remove it."),
            (Plugin::Deepseek, "n" | "frequency_penalty" | "presence_penalty") => {
                Some("is not supported by DeepSeek. Remove it.")
            }
            (_, "n") if value != 1 => Some("must be 1, since an agent follows one reply."),
            (Plugin::Deepseek, "reasoning_effort")
                if !is_one_of(value, &["low", "high", "max"]) =>
            {
                Some("is not known to DeepSeek. Use `low`, `high` or `max`.")
            }
            (Plugin::Deepseek, "thinking")
                if !is_one_of(&value["type"], &["enabled", "disabled"]) =>
            {
                Some("must be `{type: enabled}` or `{type: disabled}`.")
            }
            _ => None,
        }
    }

    pub fn resolve(
        &self,
        name: &str,
        credentials: &mut Credentials<'_>,
    ) -> Result<Provider, Fault<'_>> {
        let (model, wire) = match self.plugin {
            Plugin::Demo => ("scripted demo".to_owned(), Wire::Demo),
            Plugin::ChatCompletions | Plugin::Deepseek => {
                let endpoint = ChatEndpoint {
                    address: Some(Address {
                        url: self.url()?,
                        headers: self.headers(credentials)?,
                    }),
                    options: self.config.clone(),
                    demands_reasoning: self.plugin == Plugin::Deepseek,
                };
                (self.model.clone().unwrap_or_default(), Wire::Chat(Box::new(endpoint)))
            }
        };
        let context_window = self.context_window();
        Ok(Provider {
            name: name.to_owned(),
            model,
            context_window,
            retry: self.retry,
            wire,
            if_unreachable: String::new(),
        })
    }

    fn defaults(&self) -> &'static Defaults {
        if self.plugin == Plugin::Deepseek { &DEEPSEEK } else { &GENERIC }
    }

    fn url(&self) -> Result<Url, Fault<'_>> {
        let wrong = |message| fault(&["endpoint", "base_url"], message);
        let base = self.endpoint.base_url.as_deref().or(self.defaults().base_url);
        let base = base.ok_or_else(|| wrong("is missing. Add the server's address."))?;
        let path = self.endpoint.request_path.as_deref().unwrap_or(self.defaults().request_path);
        let (base, path) = (base.trim().trim_end_matches('/'), path.trim_start_matches('/'));
        // Providers publish base URLs that already hold the start of the path, or all of it.
        let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
        let repeated = ends.filter(|&end| base.ends_with(&format!("/{}", &path[..end]))).max();
        let joined = match repeated {
            Some(end) => format!("{base}{}", &path[end..]),
            None => format!("{base}/{path}"),
        };
        match Url::parse(&joined) {
            _ if base.contains("${") => Err(wrong("cannot use `${NAME}`. Write the address out.")),
            _ if base.contains(['?', '#']) => Err(wrong("has a query. Move it to `request_path`.")),
            Ok(url) if url.password().is_some() || !url.username().is_empty() => {
                Err(wrong("holds a credential. Move it to `auth` or `extra_headers`."))
            }
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
            _ => Err(wrong(
                "is not a web address. Write it as `https://host` or `http://host:port`.",
            )),
        }
    }

    fn headers(
        &self,
        credentials: &mut Credentials<'_>,
    ) -> Result<Vec<(String, String)>, Fault<'_>> {
        let auth = &self.endpoint.auth;
        let api_key = auth.api_key.as_deref().or(self.defaults().api_key);
        let mut key = || {
            let missing = "is missing. Add `api_key: ${NAME}`, or use `scheme: none`.";
            let key = api_key.ok_or_else(|| missing.to_owned());
            key.and_then(|key| credentials.expand(key, true))
                .map_err(|message| fault(&["endpoint", "auth", "api_key"], message))
        };
        let mut headers = match auth.scheme.or(api_key.map(|_| Scheme::Bearer)) {
            None | Some(Scheme::None) => Vec::new(),
            Some(Scheme::Bearer) => vec![("authorization".into(), format!("Bearer {}", key()?))],
            Some(Scheme::CustomHeader) => {
                let name = header_name(auth.header_name.as_deref().unwrap_or("x-api-key"));
                vec![(name.map_err(|m| fault(&["endpoint", "auth", "header_name"], m))?, key()?)]
            }
        };
        for (written, value) in &self.endpoint.extra_headers {
            let wrong = |message| fault(&["endpoint", "extra_headers", written], message);
            let name = header_name(written).map_err(wrong)?;
            let value = credentials.expand(value, sounds_secret(&name)).map_err(wrong)?;
            headers.push((name, value));
        }
        Ok(headers)
    }
}

fn sounds_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "key", "token", "secret", "pass", "cookie", "sig"]
        .iter()
        .any(|word| name.contains(word))
}

fn header_name(name: &str) -> Result<String, String> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        return Err("is not a header's name. Use letters, digits and `-`.".into());
    }
    Ok(name.to_ascii_lowercase())
}

impl Credentials<'_> {
    pub fn expand(&mut self, template: &str, is_secret: bool) -> Result<String, String> {
        let mut parts = template.trim().split("${");
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, after) = part.split_once('}').ok_or("has `${` without `}`. Close it.")?;
            let value = (self.variable)(name).unwrap_or_default().trim().to_owned();
            if value.is_empty() {
                return Err(format!(
                    "the variable {name} is not set, or is empty. Set it before starting Simplex. \
                     A provider's key can also be typed into a Hub's console."
                ));
            }
            text = text + &value + after;
            if is_secret || sounds_secret(name) {
                self.secrets.push(value);
            }
        }
        if text.chars().any(|c| c.is_control() || (is_secret && !c.is_ascii())) {
            return Err("holds a line break or a special character. Copy it again.".into());
        }
        if is_secret {
            // Of `Bearer KEY`, the key alone is what would turn up elsewhere.
            let key = text.split_whitespace().last().ok_or("is empty. Fill it in.")?;
            self.secrets.push(key.to_owned());
        }
        Ok(text)
    }
}

//! Keys and header values, and the variables in them.

/// Expands `${NAME}` and remembers the secrets that it meets.
pub(super) struct Credentials<'a> {
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub secrets: Vec<String>,
}

pub fn sounds_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "key", "token", "secret", "pass", "cookie", "sig"]
        .iter()
        .any(|word| name.contains(word))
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

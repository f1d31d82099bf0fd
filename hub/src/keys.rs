//! Keys typed into the console. They are kept in one private file, worker files refer to them as
//! `${NAME}`, and no route returns them.

use std::{collections::BTreeMap, env, io, path::PathBuf, sync::Mutex};

use serde::{Deserialize, Serialize};
use simplex_schemas::config::{Problem, Source};
use simplex_system::files;

use crate::threads::lock;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    keys: BTreeMap<String, String>,
}

pub(crate) struct Keys {
    path: PathBuf,
    keys: Mutex<BTreeMap<String, String>>,
}

impl Keys {
    pub fn open(path: PathBuf) -> Result<Self, Problem> {
        let keys = match files::read_source(&path)? {
            None => BTreeMap::new(),
            Some(Source { name, text }) => match serde_json::from_str(&text) {
                Ok(Stored { version: VERSION, keys }) => keys,
                Ok(_) => {
                    return Err(Problem::in_file(
                        name,
                        "is from a newer Simplex. Upgrade this one.",
                    ));
                }
                Err(error) => {
                    let problem =
                        Problem::in_file(name, "is damaged. Remove it, and type the keys again.");
                    return Err(Problem { line: Some(error.line()), ..problem });
                }
            },
        };
        Ok(Self { path, keys: keys.into() })
    }

    /// A typed key, or else the Hub's own environment variable.
    pub fn get(&self, name: &str) -> Option<String> {
        let typed = lock(&self.keys).get(name).cloned();
        typed.or_else(|| env::var(name).ok()).filter(|value| !value.trim().is_empty())
    }

    pub fn set(&self, name: &str, key: &str) -> io::Result<()> {
        let mut keys = lock(&self.keys);
        let mut stored = Stored { version: VERSION, keys: keys.clone() };
        stored.keys.insert(name.into(), key.into());
        files::write_private(&self.path, &serde_json::to_vec_pretty(&stored)?)?;
        *keys = stored.keys;
        Ok(())
    }
}

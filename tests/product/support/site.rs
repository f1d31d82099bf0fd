//! A scratch home, workspace and model, and running `simplex` there.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use tempfile::TempDir;

use super::{Model, Step, Value, json, numbered, of_type, results, say, text, wait_for};

pub struct Site {
    _folder: TempDir,
    root: PathBuf,
    pids: Mutex<Vec<i32>>,
    pub model: Model,
    pub executable: PathBuf,
}

impl Site {
    /// With `worker.yaml` beside the folders `home` and `work`.
    pub fn new() -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let root = folder.path().canonicalize().unwrap();
        let site = Self {
            _folder: folder,
            root,
            pids: Mutex::default(),
            model: Model::start(),
            executable: env::var_os("SIMPLEX_BIN")
                .unwrap_or(env!("CARGO_BIN_EXE_simplex").into())
                .into(),
        };
        for name in ["home", "work"] {
            fs::create_dir(site.path(name)).unwrap();
        }
        site.configure(json!({}));
        site
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Puts a program in `bin`. Another process writes it, or a child that some test is forking would
    /// hold it open, and it could not run.
    pub fn install_script(&self, name: &str, text: &str) {
        self.write("script", text);
        Run::of(
            Command::new("install")
                .arg("-D")
                .args([self.path("script"), self.path("bin").join(name)]),
        )
        .completed();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// A worker file for the scripted model, with `changes` merged in. A null removes a key.
    pub fn worker_file(&self, changes: Value) -> String {
        let provider = json!({
            "plugin": "chat-completions", "endpoint": {"base_url": self.model.url}, "model": "m",
            "retry": {"initial_backoff_ms": 1},
        });
        let mut file = json!({"providers": {"p": provider}, "driver_model": "p"});
        merge(&mut file, changes);
        serde_json::to_string_pretty(&file).unwrap()
    }

    /// One more entry of `providers`, on the same scripted server.
    pub fn provider(&self, plugin: &str, model: &str, changes: Value) -> Value {
        let mut provider = json!({
            "plugin": plugin, "endpoint": {"base_url": self.model.url}, "model": model,
            "retry": {"initial_backoff_ms": 1, "max_attempts": 1},
        });
        merge(&mut provider, changes);
        provider
    }

    pub fn with(changes: Value) -> Self {
        let site = Self::new();
        site.configure(changes);
        site
    }

    pub fn configure(&self, changes: Value) {
        self.write("worker.yaml", self.worker_file(changes));
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.executable);
        command
            .args(arguments)
            .current_dir(self.path("work"))
            .stdin(Stdio::null())
            .process_group(0);
        command.env_clear().env("HOME", self.path("home")).env("PATH", "/usr/bin:/bin");
        command
    }

    /// `simplex run` with `worker.yaml`.
    pub fn worker(&self, arguments: &[&str]) -> Command {
        self.command(&[&["run", "-c", "../worker.yaml"], arguments].concat())
    }

    /// One request in the session `s`, with everything approved.
    pub fn start(&self, prompt: &str) -> Running {
        Running::start(&mut self.worker(&["-s", "s", "--json", "--approval", "approve", prompt]))
    }

    /// As `ask`, with more arguments.
    pub fn ask_with(&self, arguments: &[&str]) -> Run {
        Run::of(
            &mut self
                .worker(&[&["-s", "s", "--json", "--approval", "approve"], arguments].concat()),
        )
    }

    pub fn ask(&self, prompt: &str) -> Run {
        self.start(prompt).finish()
    }

    /// Plays these steps and a final answer, and returns the tools' results.
    #[track_caller]
    pub fn results_of(&self, steps: impl IntoIterator<Item = Step>) -> Vec<String> {
        self.model.will(steps.into_iter().chain([say("done")]));
        results(&self.ask("go").completed().events)
    }

    /// As `results_of`, but every question is answered with no.
    #[track_caller]
    pub fn unattended(&self, steps: impl IntoIterator<Item = Step>) -> Vec<String> {
        self.unattended_with(&[], steps)
    }

    #[track_caller]
    pub fn unattended_with(
        &self,
        env: &[(&str, &str)],
        steps: impl IntoIterator<Item = Step>,
    ) -> Vec<String> {
        self.model.will(steps.into_iter().chain([say("done")]));
        let mut worker = self.worker(&["-s", "s", "--json", "--approval", "deny", "go"]);
        results(&Run::of(worker.envs(env.iter().copied())).completed().events)
    }

    /// Runs a script in the workspace, as its user would.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.path("work")).env("HOME", self.path("home"));
        Run::of(&mut shell).completed().stdout
    }

    /// A file of the session `s`.
    pub fn in_session(&self, name: &str) -> PathBuf {
        self.path("home/.simplex/sessions/s").join(name)
    }

    /// Waits until commands have written `count` process ids to `pids` in the workspace. Returns
    /// them as this machine numbers them, or -1 for one that had ended when it was first looked for.
    pub fn pids(&self, count: usize) -> Vec<i32> {
        let listed = wait_for("process ids", || {
            let listed = fs::read_to_string(self.path("work/pids")).ok()?;
            (listed.lines().count() == count).then_some(listed)
        });
        let mut known = self.pids.lock().unwrap();
        for inner in listed.lines().skip(known.len()) {
            let found = numbered(inner, &self.root).into_iter().find(|pid| !known.contains(pid));
            known.push(found.unwrap_or(-1));
        }
        known.clone()
    }

    /// The files under `folder` that contain `needle`.
    pub fn files_with(&self, folder: impl AsRef<Path>, needle: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().path());
        let has_it = |path: &Path| {
            fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(needle))
        };
        entries
            .flat_map(|path| match path.is_dir() {
                true => self.files_with(&path, needle),
                false => has_it(&path).then_some(path).into_iter().collect(),
            })
            .collect()
    }

    /// The answer of `simplex manage` for the allocations in `root`.
    pub fn manage(&self, root: &Path, arguments: &[&str]) -> Value {
        let output = self
            .command(&[&["manage"], arguments].concat())
            .arg("--root")
            .arg(root)
            .output()
            .unwrap();
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(output.status.success(), answer.get("error").is_none(), "{answer}");
        answer
    }

    pub fn stop_workers(&self, root: &Path) {
        for allocation in self.manage(root, &["list"])["allocations"].as_array().unwrap() {
            self.manage(root, &["stop", "--id", text(&allocation["id"]), "--grace-ms", "500"]);
        }
    }
}

fn merge(into: &mut Value, changes: Value) {
    match changes {
        Value::Object(changes) if into.is_object() => {
            changes.into_iter().for_each(|(key, change)| merge(&mut into[key], change));
        }
        other => *into = other,
    }
}

/// A stream's lines, gathered as they come.
struct Gathered(Arc<Mutex<String>>, JoinHandle<()>);

impl Gathered {
    fn from(stream: impl Read + Send + 'static) -> Self {
        let text = Arc::<Mutex<String>>::default();
        let lines = text.clone();
        let add = move |line: String| *lines.lock().unwrap() += &(line + "\n");
        Self(
            text,
            thread::spawn(move || {
                BufReader::new(stream).lines().map_while(Result::ok).for_each(add)
            }),
        )
    }

    /// `None` if the stream ends without one.
    fn line_with(&self, part: &str) -> Option<String> {
        wait_for(part, || {
            let has_ended = self.1.is_finished();
            let line =
                self.0.lock().unwrap().lines().find(|line| line.contains(part)).map(String::from);
            (has_ended || line.is_some()).then_some(line)
        })
    }

    fn whole(&self) -> String {
        wait_for("output to close", || self.1.is_finished().then(|| self.0.lock().unwrap().clone()))
    }
}

/// Killed when dropped.
pub struct Running {
    child: Child,
    stdout: Gathered,
    stderr: Gathered,
}

pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub events: Vec<Value>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdout = Gathered::from(child.stdout.take().unwrap());
        Self { stderr: Gathered::from(child.stderr.take().unwrap()), stdout, child }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn assert_running(&mut self) {
        if let Some(status) = self.child.try_wait().unwrap() {
            panic!("{status}: {}", self.stderr.whole());
        }
    }

    pub fn wait_for_line(&self, part: &str) -> String {
        self.stdout.line_with(part).unwrap_or_else(|| panic!("no {part}: {}", self.stderr.whole()))
    }

    pub fn wait_for_error(&self, part: &str) {
        self.stderr.line_with(part).unwrap();
    }

    /// Waits until it, and whatever shares its output, has ended.
    pub fn finish(mut self) -> Run {
        let status = wait_for("simplex to exit", || self.child.try_wait().unwrap()).code();
        let stdout = self.stdout.whole();
        let events = stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Run { status, stdout, stderr: self.stderr.whole(), events }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        Running::start(command).finish()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn completed(self) -> Self {
        self.exits(0)
    }

    pub fn ending(&self) -> &Value {
        of_type(&self.events, "run_finished").pop().unwrap()
    }

    /// How the run failed, as `kind: message`.
    pub fn error(&self) -> String {
        let error = &self.ending()["error"];
        format!("{}: {}", text(&error["kind"]), text(&error["message"]))
    }
}

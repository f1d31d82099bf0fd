//! Where machines usually keep credentials, toolchains, caches and devices.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::files::resolve;

const CREDENTIALS: &str = "
    ~/.simplex ~/.ssh ~/.gnupg ~/.aws ~/.azure ~/.kube ~/.docker ~/.config/gcloud ~/.config/gh
    ~/.netrc ~/.git-credentials ~/.config/git/credentials ~/.npmrc ~/.pypirc ~/.pgpass ~/.vault-token
    ~/.terraform.d ~/.password-store ~/.local/share/keyrings ~/.local/share/uv/credentials
    ~/.cargo/credentials ~/.cargo/credentials.toml ~/.gem/credentials ~/.m2/settings.xml
    ~/.gradle/gradle.properties ~/.cache/huggingface/token ~/.cache/huggingface/stored_tokens
    ~/.bashrc ~/.bash_profile ~/.profile ~/.zshrc ~/.zshenv ~/.zprofile ~/.bash_history ~/.zsh_history
    ~/.mozilla ~/.config/google-chrome ~/.config/chromium ~/.cache/mozilla ~/.cache/google-chrome
    ~/.cache/chromium ~/.cache/thunderbird
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/kubernetes
    /etc/rancher /var/lib/docker /var/lib/kubelet /run/secrets";

/// Variables that move a credential elsewhere.
const CREDENTIAL_VARIABLES: &str = "
    KUBECONFIG AWS_SHARED_CREDENTIALS_FILE GOOGLE_APPLICATION_CREDENTIALS DOCKER_CONFIG GNUPGHOME";

/// People's own files, and the sockets of services.
const PRIVATE: &str = "~ /home /root /run /var/tmp /dev";

const TOOLCHAINS: &str = "
    ~/.gitconfig ~/.gitignore ~/.gitignore_global ~/.config/git ~/.rustup ~/.pyenv ~/.nvm ~/.volta
    ~/.asdf ~/.tool-versions ~/.rbenv ~/.rvm ~/.gem ~/.sdkman ~/.ghcup ~/.opam ~/.elan ~/.deno
    ~/.dotnet ~/.conda ~/.virtualenvs ~/.nix-profile ~/.config/go ~/.config/mise ~/.local/bin
    ~/.local/lib ~/.local/pipx ~/.local/share/pipx ~/.local/share/uv ~/.local/share/mise
    ~/.local/share/virtualenvs /etc/resolv.conf";

const TOOLCHAIN_VARIABLES: &str = "
    RUSTUP_HOME GOROOT JAVA_HOME NVM_DIR NODE_PATH VIRTUAL_ENV PYENV_ROOT PYTHONPATH CONDA_PREFIX
    GEM_HOME GEM_PATH DOTNET_ROOT PKG_CONFIG_PATH LD_LIBRARY_PATH SSL_CERT_FILE SSL_CERT_DIR
    CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO PIP_CERT";

const CACHES: &str = "
    ~/.cache ~/.cargo ~/.npm ~/.bun ~/.m2 ~/.gradle ~/.nuget/packages ~/go/pkg ~/.local/share/pnpm";
const CACHE_VARIABLES: &str = "XDG_CACHE_HOME CARGO_HOME CARGO_TARGET_DIR";

const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx";
const GRAPHICS: [&str; 3] = ["nvidia", "dri", "kfd"];

fn listed(paths: &str) -> impl Iterator<Item = PathBuf> {
    paths.split_whitespace().map(|path| resolve(Path::new(""), path.as_ref()))
}

fn named_by(variables: &str) -> impl Iterator<Item = PathBuf> {
    let values = variables.split_whitespace().filter_map(env::var_os);
    values.flat_map(|value| env::split_paths(&value).collect::<Vec<_>>())
}

pub(super) fn credentials() -> impl Iterator<Item = PathBuf> {
    let cargo = named_by("CARGO_HOME")
        .flat_map(|home| ["credentials", "credentials.toml"].map(|name| home.join(name)));
    listed(CREDENTIALS).chain(named_by(CREDENTIAL_VARIABLES)).chain(cargo)
}

pub(super) fn private() -> impl Iterator<Item = PathBuf> {
    listed(PRIVATE)
}

/// A folder of programs needs what is installed beside it, unless that is somebody's project.
pub(super) fn toolchains() -> impl Iterator<Item = PathBuf> {
    let shared: Vec<_> = listed("~/.local ~/.local/share ~/.config").collect();
    let is_installation = move |folder: &&Path| {
        let has = |names: &str| names.split(' ').any(|name| folder.join(name).exists());
        let is_dotted = folder.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        has("lib lib64 libexec versions installs")
            && (is_dotted || !has(".git .env"))
            && !shared.iter().any(|s| s == folder)
    };
    let own = listed("~/bin ~/.local/bin").flat_map(fs::read_dir).flatten().flatten();
    let links = own.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let linked = links.map(|link| link.path()).filter(|link| link.is_file());
    let programs = named_by("PATH").flat_map(move |folder| {
        let is_part = folder.ends_with("bin") || folder.ends_with("shims");
        let whole = folder.parent().filter(|whole| is_part && is_installation(whole));
        whole.map(Path::to_owned).into_iter().chain([folder])
    });
    listed(TOOLCHAINS).chain(named_by(TOOLCHAIN_VARIABLES)).chain(programs).chain(linked)
}

pub(super) fn caches() -> impl Iterator<Item = PathBuf> {
    listed(CACHES).chain(named_by(CACHE_VARIABLES))
}

pub(super) fn devices() -> impl Iterator<Item = PathBuf> {
    let all = fs::read_dir("/dev").into_iter().flatten().flatten();
    let is_graphics = |name: &str| GRAPHICS.iter().any(|start| name.starts_with(start));
    let graphics = all.filter(move |entry| entry.file_name().to_str().is_some_and(is_graphics));
    listed(DEVICES).chain(graphics.map(|entry| entry.path()))
}

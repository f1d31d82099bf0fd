# What a worker runs: its model, limits and storage. A session takes a copy when it is created.
providers:
  primary:
    plugin: deepseek # for another provider, replace all of this down to `retry`: see docs/providers.md
    endpoint:
      base_url: https://api.deepseek.com
      auth:
        api_key: ${DEEPSEEK_API_KEY}
    model: deepseek-flash
    config:
      reasoning_effort: high
    retry:
      max_attempts: 5 # retries after the first attempt, before any fallback
      initial_backoff_ms: 500
      max_backoff_ms: 120000
      keep_trying_ms: 86400000 # wait out an outage of up to a day
    # fallbacks: [other] # providers to try when this one fails
driver_model: primary # see also compact_model, utility_model, modality_assist_model and judge_model

budget: # there can also be one for a session, and for a day
  request: {tokens: 500000000, usd: 100}

# The Hub fills the {{markers}}. Remove their keys to use this file with `simplex run`.
client:
  endpoint: '{{hub.events_endpoint}}'
security:
  confirmation:
    endpoint: '{{hub.confirm_endpoint}}'
    # timeout_ms: 120000 # deny after this long; without it, an approval waits for you
  policy: default # or permissive, strict, read-only, or a file in policies/: see docs/policies.md
  sandbox:
    mounts: [] # more folders for the agent, such as {path: ~/data, access: ro}; or rw
  network:
    registries: false # true lets builds fetch from crates.io, PyPI, npm and the like, unasked
    hosts: [] # others that need not ask, such as github.com

worker:
  # system_prompt_file: prompts/general_agent.yaml # the default is prompts/coding_agent.yaml
  max_exchanges: 10000
  auto_compact_threshold: 75% # of the model's window; or a number of tokens
  max_auto_compactions: 100
  resume_after_crash: true
  environment:
    # workspace: ~/project # the default is a new folder for each session
    hints: [] # facts for the agent, such as "Use pnpm, not npm."
    pass_env: [] # variables that commands get, beyond PATH, HOME and the like

persistence:
  directory: '{{session.directory}}'

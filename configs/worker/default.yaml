# What a worker runs: its model, limits and storage. A session takes a copy when it is created.
providers:
  primary:
    plugin: deepseek # or chat-completions, for any compatible server; or demo
    endpoint:
      base_url: https://api.deepseek.com
      auth:
        scheme: bearer # or custom_header, or none
        api_key: ${DEEPSEEK_API_KEY}
    model: deepseek-flash
    config:
      reasoning_effort: high
    retry:
      max_attempts: 10 # retries after the first attempt
      initial_backoff_ms: 500
      max_backoff_ms: 120000
driver_model: primary

# The Hub fills the {{markers}}. Remove their keys to use this file with `simplex run`.
client:
  endpoint: '{{hub.events_endpoint}}'
security:
  confirmation:
    endpoint: '{{hub.confirm_endpoint}}'
    # timeout_ms: 120000 # deny after this long; without it, an approval waits for you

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

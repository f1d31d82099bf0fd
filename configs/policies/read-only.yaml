# Commands run, but the workspace and all mounts are read-only, and no answer widens that.
extends: default
read_only: true
rules:
  - name: no writes
    decision: deny
    tool: [write_file, edit_file]
    reason: The session is read-only
  - name: no wider rights
    decision: deny
    rights: network
    reason: The session is read-only, so a command runs only where the sandbox can hold it to that

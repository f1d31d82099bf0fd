# Looking around the workspace goes ahead. Every change and every other command asks.
extends: default
sensitive: ['*.pem', '*.key', '*.p12', '*.pfx', .npmrc]
rules:
  - name: superuser
    decision: deny
    command: [sudo *, doas *, su *, pkexec *]
    reason: The policy does not allow becoming another user
  - name: destructive
    decision: deny
    command: [git push* --force*, git push* -f *, git push* +*, git filter-branch *, git filter-repo *]
    reason: The policy does not allow rewriting history
  - name: wider rights
    decision: confirm
    rights: network
    reason: Runs with more rights than the sandbox gives
  - name: output option
    decision: ask
    command: git * --output*
    reason: Writes a file
  - name: looking
    decision: allow
    command:
      - cat *
      - cd *
      - echo *
      - grep *
      - head *
      - ls *
      - pwd
      - tail *
      - wc *
      - < *
      - git diff *
      - git log *
      - git show *
      - git status *
    read: ./**
  - name: commands
    decision: ask
    command: '*'
    reason: Runs a command
  - name: files
    decision: ask
    tool: [read_file, describe_image, grep, glob, write_file, edit_file]

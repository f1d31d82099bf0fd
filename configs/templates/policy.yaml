# What goes ahead, asks or is denied. A worker file names it in `security.policy`.
extends: default # or permissive, strict, read-only, or another of your own
rules: # see docs/policies.md
  - name: ask before pushing
    decision: confirm
    command: git push *

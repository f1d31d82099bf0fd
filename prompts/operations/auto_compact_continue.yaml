sections:
  - name: auto_compact_continue
    text: |
      Go on with the open request from where you stopped, and keep to the user's rules. Do not repeat finished steps, and read a file again when you need its exact text. Do not mention this note.

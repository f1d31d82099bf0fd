# Ordinary work in the workspace goes ahead, since the sandbox confines it and a rewind undoes it.
# Whatever reaches outside asks. The rules here are for what neither covers.
sensitive:
  - .env
  - .env.*
  - '!.env.{example,sample,template,dist}'
  - id_{rsa,ecdsa,ed25519}
  - .netrc
  - credentials.json
  - secrets.{json,toml,yaml,yml}
  - '*.tfstate'
rules:
  - name: superuser
    decision: deny
    command: [sudo *, doas *, su *, pkexec *]
    reason: The policy does not allow becoming another user
  - name: push
    decision: ask
    command: git push *
    reason: Publishes commits
  - name: history
    decision: ask
    command:
      - git branch* -D*
      - git branch* -*d* -*f *
      - git branch* -*d* --force*
      - git branch* -f* -*d*
      - git branch* --force* -*d*
      - git clean* -*x*
      - git clean* -*X*
      - git filter-branch *
      - git filter-repo *
      - git reflog expire *
      - git stash clear
      - git stash drop *
    reason: Deletes what a rewind cannot bring back

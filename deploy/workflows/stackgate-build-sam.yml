# Runs `sam build` for stackgate to plan. Copy to .github/workflows/stackgate-build.yml, and name
# that file under `builds:` in stackgate.yml.
#
# It runs the pull request's code, so give it no secrets and no AWS role. Add no path filter: a
# pull request that needs the build would wait for a run that never starts.
name: stackgate build

on:
  push:
    branches: ["**"]
  pull_request: # for forks, whose pushes run elsewhere

permissions:
  contents: read

env:
  SAM_CLI_TELEMETRY: "0"

jobs:
  build:
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name != github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          # A pull request's default is a merge commit, which is not what is planned.
          ref: ${{ github.event.pull_request.head.sha || github.sha }}
          persist-credentials: false
      # Set up the runtimes of your functions here. `sam build` needs the very version of Python that
      # a function names, unless it is given `--use-container`.
      - run: pipx install aws-sam-cli==1.170.0
      - run: sam build --template-file api/template.yaml
      - uses: actions/upload-artifact@v7
        with:
          name: sam-build
          path: .aws-sam/build
          include-hidden-files: true
          if-no-files-found: error
          overwrite: true

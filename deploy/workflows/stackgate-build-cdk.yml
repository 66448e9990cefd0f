# Synthesizes a CDK app for stackgate to plan. Copy to .github/workflows/stackgate-build.yml, and
# templates/stackgate-images.sh to the repository's root. `stackgate init` drafts both for your layout.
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
      - run: npm ci
      # Lookups are answered from the committed cdk.context.json.
      - run: npx cdk synth --quiet --no-lookups
        # An app that reads CDK_DEFAULT_ACCOUNT or CDK_DEFAULT_REGION needs these:
        # env: {CDK_DEFAULT_ACCOUNT: "111111111111", AWS_REGION: eu-west-1}
      - run: sh stackgate-images.sh cdk.out
      - uses: actions/upload-artifact@v7
        with:
          name: cdk-out
          path: cdk.out
          include-hidden-files: true
          if-no-files-found: error
          overwrite: true

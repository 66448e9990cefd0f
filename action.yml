name: stackgate
description: Plans CloudFormation stacks on a pull request, and applies exactly what was approved.
branding:
  icon: layers
  color: orange

inputs:
  token:
    description: Reads the repository, comments, sets statuses and writes under refs/stackgate/.
    default: ${{ github.token }}
  install:
    description: >-
      `auto` downloads the release of this action's version, or builds the action's source where
      there is none. `release` and `source` do only that. `path` runs the stackgate on PATH.
    default: auto
  sha256:
    description: >-
      The SHA-256 that the release's archive must have. Without it, the release's own SHA256SUMS
      is believed.
    default: ""
  releases-url:
    description: Where releases are downloaded from, if not from this action's own repository.
    default: ""
  notify-slack-url:
    description: A Slack incoming webhook that gets notifications. Give it from a secret.
    default: ""
  notify-slack-events:
    description: Which of applied, failed, paused, emergency and recovered go to Slack. Empty is all.
    default: ""
  notify-webhook-url:
    description: An address that gets notifications as signed JSON. Give it from a secret.
    default: ""
  notify-webhook-secret:
    description: The key that signs them, as the Standard Webhooks specification has it.
    default: ""
  notify-webhook-events:
    description: Which notifications go to that address. Empty is all.
    default: ""

outputs:
  result:
    description: planned, applied, recovered, paused, refused, failed, noted or ignored.
    value: ${{ steps.run.outputs.result }}
  digest:
    description: The plan's digest.
    value: ${{ steps.run.outputs.digest }}
  changes:
    description: The number of members that still have changes to apply.
    value: ${{ steps.run.outputs.changes }}
  create:
    description: The most resources that the plan creates.
    value: ${{ steps.run.outputs.create }}
  update:
    description: The most resources that the plan updates.
    value: ${{ steps.run.outputs.update }}
  replace:
    description: The most resources that the plan replaces.
    value: ${{ steps.run.outputs.replace }}
  delete:
    description: The most resources that the plan deletes.
    value: ${{ steps.run.outputs.delete }}
  unknown:
    description: The number of members whose resources cannot be listed, and so are in no count.
    value: ${{ steps.run.outputs.unknown }}
  plan-file:
    description: The path of the plan, as `stackgate plan --format json` prints it.
    value: ${{ steps.run.outputs.plan-file }}

# Values reach the scripts as variables only: an expression inside `run` would be shell code.
# No step uses another action: a runner fetches those even where it skips them, and an allow-list may refuse.
runs:
  using: composite
  steps:
    - id: install
      name: Install stackgate
      shell: bash
      env:
        STACKGATE_INSTALL: ${{ inputs.install }}
        STACKGATE_SHA256: ${{ inputs.sha256 }}
        STACKGATE_RELEASES_URL: ${{ inputs.releases-url }}
        STACKGATE_ACTION_REPOSITORY: ${{ github.action_repository }}
        STACKGATE_ACTION_REF: ${{ github.action_ref }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action-install"
    # `exec`, so that the signal of a cancelled run reaches stackgate, which then cleans up.
    - id: run
      name: Run stackgate
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        STACKGATE_NOTIFY_SLACK_URL: ${{ inputs.notify-slack-url }}
        STACKGATE_NOTIFY_SLACK_EVENTS: ${{ inputs.notify-slack-events }}
        STACKGATE_NOTIFY_WEBHOOK_URL: ${{ inputs.notify-webhook-url }}
        STACKGATE_NOTIFY_WEBHOOK_SECRET: ${{ inputs.notify-webhook-secret }}
        STACKGATE_NOTIFY_WEBHOOK_EVENTS: ${{ inputs.notify-webhook-events }}
        STACKGATE_PROGRAM: ${{ steps.install.outputs.program }}
      run: exec "$STACKGATE_PROGRAM" action

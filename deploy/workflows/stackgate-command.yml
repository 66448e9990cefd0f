# Obeys /plan, /approve, /apply and the other commands, on pull requests and on issues. Copy to
# .github/workflows/, and set the repository variables STACKGATE_COMMAND_ROLE and AWS_REGION.
#
# A comment runs the default branch's copy of this file, and the role trusts no other. Never check
# out or run the pull request's code here: stackgate fetches its files itself, as data.
#
# Add no `concurrency`. A group keeps one waiting run and cancels the others, which would drop an
# /apply. The runs of one pull request take turns by themselves.
name: stackgate command

on:
  issue_comment:
    types: [created]
  # Plans a pull request or a merge once its build has ended. Name the workflows of `builds:`, if it has any.
  workflow_run:
    workflows: [stackgate build]
    types: [completed]

permissions: {}

jobs:
  command:
    # A command further down is not obeyed, but its writer is told so.
    if: >-
      github.event.workflow_run ||
      startsWith(github.event.comment.body, '/') || contains(github.event.comment.body, '/apply')
    runs-on: ubuntu-latest
    permissions:
      actions: read # to see whether the run that has the pull request's turn is alive
      checks: write
      contents: write # to keep plans and locks under refs/stackgate/
      id-token: write
      issues: write # to answer on an issue, to open an emergency's, and for the edit history of comments
      pull-requests: write
      statuses: write
    steps:
      - uses: OWNER/stackgate/cache@COMMIT # see stackgate-install.yml
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.STACKGATE_COMMAND_ROLE }}
          role-duration-seconds: 21600
          aws-region: ${{ vars.AWS_REGION }}
      - uses: OWNER/stackgate@COMMIT
        # with:
        #   notify-slack-url: ${{ secrets.STACKGATE_SLACK_URL }} # see docs/notifications.md

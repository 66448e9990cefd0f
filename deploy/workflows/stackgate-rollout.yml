# Rolls an image to staging by itself, and to prod after one approval, all on an issue that it opens.
# Copy to .github/workflows/, set the names under `env`, and see docs/issues.md for the rest. Your CI
# starts it with `gh workflow run stackgate-rollout.yml -f image=IMAGE`.
#
# It comments as a GitHub App of your own, which both environments list under `automation`. Keep
# that App's key in the GitHub environment `rollout`, limited to the default branch: any writer can
# read a repository's secrets.
name: stackgate rollout

on:
  workflow_dispatch:
    inputs:
      image:
        description: The image to roll out
        required: true
  issue_comment:
    types: [created]

permissions: {}

env:
  # What to plan, and the SSM parameter that it reads the image from.
  STAGING_STACKS: staging/app
  STAGING_PARAMETER: /staging/app/image
  PROD_STACKS: prod/app
  PROD_PARAMETER: /prod/app/image
  POLL_SECONDS: "10"

jobs:
  rollout:
    if: >-
      github.event_name == 'workflow_dispatch' ||
      (github.event.issue.state == 'open' && !github.event.issue.pull_request &&
      github.event.issue.user.type == 'Bot' && startsWith(github.event.issue.title, 'Roll out ') &&
      (startsWith(github.event.comment.body, '/approve') ||
      startsWith(github.event.comment.body, '/stackgate approve')))
    runs-on: ubuntu-latest
    environment: rollout
    # One image goes to staging at a time, and a newer one replaces one that waits.
    concurrency: stackgate-rollout-${{ github.event.comment.id }}
    timeout-minutes: 60 # the life of an App's token
    permissions:
      id-token: write
    steps:
      - id: app
        uses: actions/create-github-app-token@v2
        with:
          app-id: ${{ vars.ROLLOUT_APP_ID }}
          private-key: ${{ secrets.ROLLOUT_APP_KEY }}
          permission-issues: write
      # Each role needs `ssm:PutParameter` on its one parameter, and nothing else.
      - if: github.event_name == 'workflow_dispatch'
        uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.ROLLOUT_STAGING_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - id: functions
        env:
          # Shared by the steps below. Values reach them as variables only, never as shell code.
          FUNCTIONS: |
            set -o pipefail
            shopt -s inherit_errexit

            # api METHOD ROUTE [JSON]
            api() {
              local options=(--retry 3)
              if [[ $1 == POST ]]; then options=(); fi # a repeat could say a command twice
              curl --silent --show-error --fail --max-time 60 "${options[@]}" --request "$1" \
                --header @<(echo "Authorization: Bearer $TOKEN") \
                --header "Content-Type: application/json" ${3:+--data "$3"} \
                "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/$2"
            }

            # Says a command on the issue, waits for stackgate's answer, and prints its result.
            say() {
              local said id since result=""
              said=$(api POST "issues/$ISSUE/comments" "$(jq -n --arg body "$1" '{body: $body}')")
              id=$(jq .id <<<"$said")
              since=$(jq -r '.created_at | fromdate - 1 | todate' <<<"$said")
              echo "Said $1 on #$ISSUE. If no answer comes, is this App under automation?" >&2
              while [[ -z $result ]]; do
                sleep "$POLL_SECONDS"
                result=$(api GET "issues/$ISSUE/comments?per_page=100&since=$since" |
                  jq -r --arg marker "<!-- stackgate:reply $id -->" '.[] | select(.user.type == "Bot")
                    | .body | select(startswith($marker))
                    | capture("<!-- stackgate:result (?<it>[a-z]+) -->$").it')
              done
              echo "$result"
            }

            fail() {
              echo "::error::$1 Issue #$ISSUE says why."
              exit 1
            }

            # roll PARAMETER STACKS: writes the image, and has it planned.
            roll() {
              local result
              aws ssm put-parameter --name "$1" --value "$IMAGE" --type String --overwrite >/dev/null
              result=$(say "/plan $2")
              for _ in {1..20}; do
                [[ $result == noted ]] || break # it waits for a build of the default branch
                sleep "$((POLL_SECONDS * 6))"
                result=$(say "/plan $2")
              done
              [[ $result == planned ]] || fail "$2 could not be planned."
            }
        run: printenv FUNCTIONS >"$RUNNER_TEMP/rollout.sh"
      - id: staging
        if: github.event_name == 'workflow_dispatch'
        env:
          TOKEN: ${{ steps.app.outputs.token }}
          IMAGE: ${{ inputs.image }}
        run: |
          # shellcheck source=/dev/null
          source "$RUNNER_TEMP/rollout.sh"
          # The AWS CLI would read `file://…` as a path.
          if [[ ! $IMAGE =~ ^[[:alnum:]][[:alnum:]._/:@-]*$ || $IMAGE == *://* ]]; then
            echo "::error::The input is not the name of an image."
            exit 1
          fi
          ISSUE=$(api POST issues "$(jq -n '{title: "Roll out \(env.IMAGE)"[:200]}')" | jq .number)
          echo "issue=$ISSUE" >>"$GITHUB_OUTPUT"
          roll "$STAGING_PARAMETER" "$STAGING_STACKS"
          [[ $(say "/apply $STAGING_STACKS") == applied ]] || fail "Staging was not applied."
      - if: github.event_name == 'workflow_dispatch'
        uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.ROLLOUT_PROD_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - id: prod
        env:
          TOKEN: ${{ steps.app.outputs.token }}
          IMAGE: ${{ inputs.image }}
          ISSUE: ${{ steps.staging.outputs.issue || github.event.issue.number }}
          APPROVER: ${{ github.event.comment.user.login }}
        run: |
          # shellcheck source=/dev/null
          source "$RUNNER_TEMP/rollout.sh"
          if [[ $GITHUB_EVENT_NAME == workflow_dispatch ]]; then
            roll "$PROD_PARAMETER" "$PROD_STACKS"
          else
            # This only keeps strangers from filling the issue: stackgate decides whose approval counts.
            access=$(api GET "collaborators/$(jq -rn 'env.APPROVER | @uri')/permission" | jq -r .permission)
            [[ $access == write || $access == admin ]] || exit 0
          fi
          case $(say "/apply $PROD_STACKS") in
            applied) api PATCH "issues/$ISSUE" '{"state": "closed"}' >/dev/null ;;
            refused | paused) echo "::notice::Prod is not applied yet. Issue #$ISSUE says what it needs." ;;
            *) fail "Prod was not applied." ;;
          esac

# Tests each pull request that changes the agent, and keeps one comment on it up to date.
# Save this as .github/workflows/rsi-test.yml, and replace my_agent with your agent's folder.
# The manual's page on testing changes lists the secrets and the variable that it needs.
name: rsi test

on:
  # Never pull_request_target, which would hand the secrets to a fork's code.
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]
    paths:
      - "my_agent/**" # add the folders of the agent's code and tools

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: rsi-test-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  test:
    # Forks are skipped. So are drafts, because every try makes the next one harder to pass.
    if: github.event.pull_request.head.repo.full_name == github.repository && !github.event.pull_request.draft
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      AGENT: my_agent
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.base_ref }}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install
        env:
          RSI_PACKAGE: ${{ vars.RSI_PACKAGE }}
        run: pip install "${RSI_PACKAGE:?}" # and your agent's own requirements
      - name: Test
        env:
          CHANGE: ${{ github.event.pull_request.head.sha }}
          # The store holds users' text and the count of tries, so it is Postgres and no cache.
          RSI_DATABASE_URL: ${{ secrets.RSI_DATABASE_URL }}
          RSI_REDACTION_KEY: ${{ secrets.RSI_REDACTION_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }} # or your provider's key
        run: |
          touch "$RUNNER_TEMP/verdict.md"
          : "${RSI_DATABASE_URL:?is not set, so the store would be empty}"
          status=0
          rsi test "$AGENT" --ref "$CHANGE" --base HEAD --not-worse 5 --markdown "$RUNNER_TEMP/verdict.md" || status=$?
          if [ "$status" = 4 ]; then
            echo "::warning::rsi test reached no verdict. Its comment says why."
          else
            exit "$status"
          fi
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: rsi comment "$RUNNER_TEMP/verdict.md" --github "$GITHUB_REPOSITORY" --number "$NUMBER" --key "$AGENT" --api-url "$GITHUB_API_URL"

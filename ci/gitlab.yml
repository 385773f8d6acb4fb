# Tests each merge request that changes the agent, and keeps one comment on it up to date.
# Add this job to .gitlab-ci.yml, and replace my_agent with your agent's folder.
# The manual's page on testing changes lists the variables that it needs.
rsi-test:
  image: python:3.11
  timeout: 2h
  interruptible: true
  variables:
    AGENT: my_agent
    GIT_DEPTH: "0"
  rules:
    # Forks are skipped. So are drafts, because every try makes the next one harder to pass.
    - if: $CI_MERGE_REQUEST_SOURCE_PROJECT_ID != $CI_MERGE_REQUEST_PROJECT_ID
      when: never
    - if: $CI_MERGE_REQUEST_DRAFT == "true"
      when: never
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes:
        - my_agent/**/* # add the folders of the agent's code and tools
  allow_failure:
    exit_codes: 4 # no verdict
  before_script:
    - git fetch origin "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - git checkout --detach FETCH_HEAD
    - pip install "${RSI_PACKAGE:?}" # and your agent's own requirements
  script:
    # The store holds users' text and the count of tries, so it is Postgres and no cache.
    - |
      : "${RSI_DATABASE_URL:?is not set, so the store would be empty}"
      verdict=$(mktemp) status=0
      env -u GITLAB_TOKEN rsi test "$AGENT" --ref "$CI_COMMIT_SHA" --base HEAD --not-worse 5 --markdown "$verdict" || status=$?
      rsi comment "$verdict" --gitlab "$CI_MERGE_REQUEST_PROJECT_PATH" --number "$CI_MERGE_REQUEST_IID" --key "$AGENT" --api-url "$CI_API_V4_URL"
      exit "$status"

# yaml-language-server: $schema=schemas/agent.json
name: starter
prompt: prompt.md
rubric: rubric.yaml
traces: traces  # files, folders or patterns: JSON Lines, JSON, CSV, OpenAI chat logs
since: 2024-01-01  # the first week that is observed
cadence: weekly  # or biweekly, monthly

# Any litellm name, such as openai/gpt-4o-mini. `local` needs no key.
# `agent` should be the model that runs in production: edits are tested on it.
models:
  agent: local
  l1: local
  l2: local
  proposer: local
  concurrency: 16

budget:
  calls: 5000  # also: tokens, dollars

# With no repository, a proposal is a patch file. For a pull request or a branch:
# repository: {github: owner/name, base: main}  # reads GITHUB_TOKEN
# repository: {git: ., base: main}

# yaml-language-server: $schema=../../schemas/agent.json
# Infers a member's job preferences. The members are generated from a seed. For a copy that runs:
#   rsi init DIR --example user_understanding
name: user_understanding
prompt: prompt.md
rubric: ../../rubrics/user_understanding.yaml
traces: traces
cadence: biweekly

models:
  agent: {name: local, max_tokens: 2048}
  l1: {name: local, max_tokens: 256}
  l2: {name: local, max_tokens: 256}
  proposer: {name: local, max_tokens: 256}
  concurrency: 64

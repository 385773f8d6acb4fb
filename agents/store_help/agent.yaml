# yaml-language-server: $schema=../../schemas/agent.json
# Answers generated questions about a shop's policies. One line of its prompt is planted as out of
# date. `rsi demo` runs it. For a copy that runs:
#   rsi init DIR --example store_help
name: store_help
prompt: prompt.md
rubric: ../../rubrics/store_help.yaml
traces: traces
cadence: weekly

models:
  agent: {name: local, max_tokens: 96}
  l1: local
  l2: {name: local, max_tokens: 256}
  proposer: {name: local, max_tokens: 256}
  concurrency: 64

# yaml-language-server: $schema=../../schemas/agent.json
# Routes Banking77 messages to one of 20 queues. For a copy that runs:
#   rsi init DIR --example support_routing --data FOLDER_WITH_TRAIN_CSV
name: support_routing
prompt: prompt.md
rubric: ../../rubrics/support_routing.yaml
traces: traces
cadence: weekly

models:
  agent: {name: local, max_tokens: 64}
  l1: local
  l2: {name: local, max_tokens: 256}
  proposer: {name: local, max_tokens: 256}
  concurrency: 64

budget:
  calls: 5000
  rollouts: 800

search:
  issues: 4
  train_rows: 12
  dev_rows: 120

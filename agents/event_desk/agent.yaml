# yaml-language-server: $schema=../../schemas/agent.json
# Finds events and buys tickets, with no runner: each turn is sent again. For a copy that runs:
#   rsi init DIR --example event_desk --data FOLDER_WITH_EVENTS_2_JSONL
name: event_desk
prompt: prompt.md
rubric: ../../rubrics/event_desk.yaml
traces: traces
cadence: weekly

models:
  agent: {name: local, max_tokens: 96}
  l1: local
  l2: {name: local, max_tokens: 256}
  proposer: {name: local, max_tokens: 256}
  concurrency: 48

budget:
  calls: 5000
  rollouts: 200
  traces_per_week: 20  # the local model diagnoses slowly

search:
  issues: 1
  wordings: 2
  dev_rows: 40

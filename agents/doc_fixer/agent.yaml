# yaml-language-server: $schema=../../schemas/agent.json
# Mends Markdown that the linter rumdl rejects. For a copy that runs:
#   rsi init DIR --example doc_fixer
name: doc_fixer
components:
  knowledge: knowledge.md
rubric: ../../rubrics/doc_fixer.yaml
golden: golden.yaml
traces: traces
redact: {enabled: false}  # a stand-in would change the document

# For a model with native tool calling, use agent.py:run_native.
runner: {python: "agent.py:run", workspace: true, tools: live, concurrency: 32}

models:
  agent: {name: local, max_tokens: 200}
  l1: {name: local, max_tokens: 256}
  l2: {name: local, max_tokens: 256}
  proposer: {name: local, max_tokens: 256}
  concurrency: 64

judge: {votes: 1}
search: {issues: 4, wordings: 3, train_rows: 8, dev_rows: 40}
budget: {calls: 10000, rollouts: 600}
